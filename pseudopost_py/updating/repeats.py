"""Find what a batch of new data repeats of the old: rows, or groups that are said to be new.

Equal rows alone prove nothing: binary items have few patterns, and a design may be used again. So
rows count as repeated only where chance cannot explain how they match.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from pseudopost_py.draws import Draws
from pseudopost_py.errors import InputError, listing
from pseudopost_py.findings import Finding, warning
from pseudopost_py.model import Effects, Model, Shared, shape_difference
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.regression import standardised
from pseudopost_py.sampling import Density
from pseudopost_py.updating.thresholds import ALIKE_EFFECTS, BEYOND_CHANCE, SAME_OUTCOMES


def refuse_repeats(old: Model, new: Model) -> None:
    """Compare the rows of each sample, with all the data that its likelihood uses."""
    for names, count, outcomes, design in _samples(old, new):
        rows, is_old = outcomes * (1 + design.max()) + design, np.arange(len(design)) < count
        surprisal = -np.log(np.bincount(outcomes)[outcomes] / len(outcomes))
        if (
            _overlap(rows, np.where(np.diff(outcomes, prepend=-1), surprisal, 0), count)
            or _paired_across(outcomes, is_old)
            or (_too_alike(outcomes, is_old) and _too_alike(rows, is_old))
            or (
                _paired_across(rows, is_old) and _same_outcomes(design, outcomes, surprisal, is_old)
            )
        ):
            raise InputError(
                f"`new_data` repeats rows of {listing(names)} that are in `data`, so they would "
                "count twice. If it holds all the rows so far, pass it as `all_data`. Otherwise "
                "take the old rows out of it."
            )


def repeated_groups(old: Draws, shared: Shared, u: Floats) -> list[Finding]:
    """Warn of local effects that seem to be the old ones, given the draws u of the update.

    They then have the same shape. Also, some have no rows in the batch, or the estimates agree.
    """
    model, program, found = shared.model, shared.program, []
    slopes = Density([model.term(model.likelihood)]).slopes(u[:1])[0]
    for name in Effects(model).indexed_by_data().intersection(shared.local_variables):
        columns = program.parameters.variables[name]
        if not shape_difference(old.names, scalars := program.parameters.take(columns)):
            means = [old.values(scalars).mean(axis=0), program.constrain(u, columns).mean(axis=0)]
            ranks = standardised(np.argsort(np.argsort(means)).T.astype(float))
            alike = ranks.prod(axis=1).sum() > ALIKE_EFFECTS * np.sqrt(len(columns) - 1)
            found += [name] * bool(
                alike or not slopes[program.layout.unconstrained.variables[name]].all()
            )
    text = (
        f"`shared` omits {listing(sorted(found))}, so the batch's groups were taken to be new. But "
        "they look like the old ones, and then this result is wrong."
    )
    advice = "If they are the old groups, leave `shared` out."
    return [warning("old_groups", text, advice)] if found else []


def _samples(old: Model, new: Model) -> Iterator[tuple[list[str], int, Ints, Ints]]:
    """Yield outcomes that share rows, the number of old rows, and codes for old and new rows.

    Equal codes mean equal values: one set is for the outcomes, and one for the other data.
    """
    variables, used = new.reading.variables, new.flow(new.likelihood).data
    sizes = {n: [size.variable or size for size in variables[n].sizes] for n in sorted(used)}
    outcomes = [name for name in new.outcomes if sizes.get(name)]
    for size in {id(sizes[name][0]): sizes[name][0] for name in outcomes}.values():
        tables = {}
        for name in (name for name in sizes if any(size is each for each in sizes[name])):
            axis = [size is each for each in sizes[name]].index(True)
            parts = [np.asarray(each.program.data.get(name, ())) for each in (old, new)]
            if all(part.size and part.dtype.kind in "biuf" for part in parts):
                before, after = (np.moveaxis(part, axis, 0) for part in parts)
                if before.shape[1:] == after.shape[1:]:
                    count, tables[name] = len(before), np.concatenate([before, after])
        if own := [name for name in outcomes if name in tables]:
            others = [table for name, table in tables.items() if name not in own]
            constant = np.zeros(len(tables[own[0]]))
            yield own, count, _codes([tables[name] for name in own]), _codes([constant, *others])


def _codes(tables: list[Floats]) -> Ints:
    """Number the distinct rows, to single precision, as a file that was saved again has them."""
    table = np.hstack([each.reshape(len(each), -1).astype(np.float32) for each in tables])
    codes: Ints = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(table), index=False))[0]
    return codes


def _overlap(rows: Ints, evidence: Floats, count: int) -> bool:
    """Say whether one data set ends in a run of rows that the other starts with, or contains.

    A row's `evidence` is its outcome's surprisal, or nothing if that is as in the row before, since
    sorted data have long runs of one outcome.
    """
    for own, other in (slice(count), slice(count, None)), (slice(count, None), slice(count)):
        from_the_end = np.cumsum(evidence[own][::-1])
        length = 1 + np.searchsorted(from_the_end, BEYOND_CHANCE + np.log(len(rows)))
        text, within = _spelled(rows[own]), _spelled(rows[other])
        ending = _spelled(rows[own][-length:])
        if length <= len(from_the_end) and (at := within.find(ending)) >= 0:
            before = within[: at + len(ending)]
            if before.endswith(text) or text.endswith(before):
                return True
    return False


def _spelled(codes: Ints) -> str:
    """Write codes as text, in which a run is found in linear time."""
    return f",{','.join(map(str, codes.tolist()))},"


def _paired_across(codes: Ints, is_old: Bools) -> bool:
    """Test the values that occur exactly twice, in whatever order the rows are.

    In fresh data the two are at most as likely to lie in different batches as in the same one.
    """
    codes = pd.factorize(codes)[0]
    pairs, in_old = np.bincount(codes) == 2, np.bincount(codes, is_old)
    across, chance = (in_old[pairs] == 1).sum(), 2 * is_old.mean() * (1 - is_old.mean())
    return bool(across and special.bdtrc(across - 1, pairs.sum(), chance) < np.exp(-BEYOND_CHANCE))


def _too_alike(codes: Ints, is_old: Bools) -> bool:
    """Test the counts of the common values by the lower tail of Pearson's χ².

    Whole numbers are often equal by chance, so each square has the variance of rounding added.
    """
    codes, share = pd.factorize(codes)[0], is_old.mean()
    totals, in_old = np.bincount(codes), np.bincount(codes, is_old)
    variances = totals * share * (1 - share)
    terms = (((in_old - share * totals) ** 2 + 1 / 12) / variances)[variances >= 1]
    return bool(
        len(terms) > 1 and special.chdtr(len(terms) - 1, terms.sum()) < np.exp(-BEYOND_CHANCE)
    )


def _same_outcomes(design: Ints, outcomes: Ints, surprisal: Floats, is_old: Bools) -> bool:
    """Say whether rows that alone have a design in each batch also have the same outcomes."""
    is_paired = (np.bincount(design, is_old) == 1) & (np.bincount(design, ~is_old) == 1)
    rows = np.flatnonzero(is_paired[design])
    first, second = rows[np.argsort(design[rows], kind="stable")].reshape(-1, 2).T
    agreeing = surprisal[first][outcomes[first] == outcomes[second]].sum()
    total = (surprisal[first] + surprisal[second]).sum() / 2
    return bool(agreeing > max(BEYOND_CHANCE, SAME_OUTCOMES * total))
