"""`compare`: which of several composite or misspecified models predicts new data best."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np
import pandas as pd

from pseudopost_py.adjust.designs import Dependence, Kernel
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.left_out import LeftOut, leave_out, pieces_of
from pseudopost_py.adjust.pseudo_posterior import PseudoPosterior
from pseudopost_py.errors import InputError, in_words, listing, option
from pseudopost_py.findings import Finding, concerning, note, warn, warning
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.progress import showing_progress
from pseudopost_py.results import Options
from pseudopost_py.results.labels import own_coordinate
from pseudopost_py.results.result import table_attributes


def compare(
    models: Mapping[str, PseudoPosterior],
    dependence: Dependence | None = None,
    *,
    progress: bool = True,
) -> pd.DataFrame:
    """Rank fits of the same units by how well they predict a unit or cluster that is left out.

    AIC and DIC charge too little for each parameter of a composite likelihood. This is valid
    whenever the units or clusters are independent. The models must use the same kind of
    likelihood: a pseudo-likelihood cannot be compared with a full or a pairwise one.

    Parameters
    ----------
    models
        A `PseudoPosterior` for each model, by name.
    dependence
        As in `adjust_pseudo_posterior`. Clusters and PSUs are left out whole.

    Returns
    -------
    pandas.DataFrame
        A row for each `model`, the best first. `elpd` is the log predictive density of all units
        and `elpd_diff` its distance from the best, with the design's SEs `se` and `se_diff`.
        `p_eff` is the effective number of parameters, `pareto_k` the highest Pareto k, and `high_k`
        the number of units or clusters whose weights cannot be trusted.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> data, posts = pp.ising_data(pp.bundled_data("ptsd")), {}
    >>> for name, program in ("common", "ising"), ("pairs", "ising_network"):
    ...     model = pp.bundled_model(program)
    ...     fit = model.sample(data, chains=2, seed=1, show_progress=False)
    ...     posts[name] = pp.PseudoPosterior(fit, model=model, data=data)
    >>> pp.compare(posts).model.tolist()
    ['common', 'pairs']
    """
    evidence = _evidence_of(models)
    scores, kernels, findings = dict[str, LeftOut](), list[Kernel](), list[Finding]()
    with showing_progress("Comparing", Options(progress=progress).progress):
        for name, each in evidence.items():
            with each.fit.working():
                findings += _same_units(name, each.fit, *_first(evidence))
                kernels.append(kernel := each.kernel(dependence))
                doubts = list(_doubts(name, each, kernel))
                scores[name] = leave_out(each.fit.log_lik, each.scale.value, kernel)
                findings += concerning(name, [*doubts, *_on_weights(scores[name])])
    table = _table(scores, kernels[0])
    findings += kernels[0].findings
    table.attrs.update(caption=_caption(kernels[0]), **table_attributes(findings))
    warn(findings)
    return table


def _evidence_of(models: Mapping[str, PseudoPosterior]) -> dict[str, Evidence]:
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError('Name at least two models, as in {"small": post1, "large": post2}.')
    for name, post in models.items():
        if not isinstance(post, PseudoPosterior):
            raise InputError(
                f"The model {name!r} is a {type(post).__name__}. Pass `PseudoPosterior(fit)`, or "
                "`PseudoPosterior(fit, model=..., data=...)`."
            )
    return {str(name): post.evidence for name, post in models.items()}


def _first(evidence: Mapping[str, Evidence]) -> tuple[str, Fit]:
    name = next(iter(evidence))
    return name, evidence[name].fit


def _same_units(name: str, fit: Fit, first_name: str, first: Fit) -> list[Finding]:
    """Refuse a fit of other units than the first, as far as that can be seen."""
    both = in_words([first_name, name])
    if fit is first:
        return []
    if fit.log_lik.shape != first.log_lik.shape or list(fit.unit_numbers) != list(
        first.unit_numbers
    ):
        raise InputError(
            f"{both} have different units ({first.log_lik.units} and {fit.log_lik.units}). Fit "
            "both to the same rows, dropping any that either model cannot use."
        )
    if (ids := _ids(fit)) and (others := _ids(first)) and ids != others:
        raise InputError(
            f"The log-likelihoods of {both} have different coordinates. Select the same "
            "observations from both, in the same order."
        )
    if not (fit.program and first.program):
        text = f"Without both programs, it is not checked that {both} are of the same data."
        return [note("same_units", text, "Both `log_lik`s must keep their constants.")]
    ours, theirs = _outcomes(fit), _outcomes(first)
    for outcome in sorted(ours.keys() & theirs.keys()):
        if not np.array_equal(ours[outcome], theirs[outcome], equal_nan=True):
            raise InputError(
                f"`{outcome}` differs between the data of {both}. Predictive densities can be "
                "compared only for the same values in the same order. Transform an outcome within "
                "the program, as `lognormal` does."
            )
    if _magnitude(fit) != _magnitude(first):
        raise InputError(f"{both} have different values of `magnitude_adj`. Fit both with 1.")
    pairs = product(ours.values(), theirs.values())
    if len(ours) == len(theirs) and any(np.array_equal(*p, equal_nan=True) for p in pairs):
        return []
    text = (
        f"{both} are not seen to model the same outcomes: one has {listing(theirs) or 'none'}, "
        f"and the other {listing(ours) or 'none'}."
    )
    return [warning("other_outcomes", text, "The comparison holds only if they do.")]


def _ids(fit: Fit) -> list[list[str]]:
    """Return what a fit from ArviZ calls its units, if it has names for them."""
    axes = fit.draws.coords.get(fit.name_lli or "", {}).values()
    return list(filter(None, map(own_coordinate, axes)))


def _outcomes(fit: Fit) -> dict[str, Floats]:
    data = fit.model.program.data
    known = (name for name in sorted(fit.model.outcomes) if name in data)
    return {name: np.asarray(data[name], dtype=float).ravel() for name in known}


def _magnitude(fit: Fit) -> float:
    """Terms taken from the model block hold this factor, and a `log_lik` does not."""
    return fit.model.magnitude if fit.is_derived else 1.0


def _doubts(name: str, evidence: Evidence, kernel: Kernel) -> Iterator[Finding]:
    yield from evidence.fit.findings
    if doubt := evidence.scale.doubt:
        yield warning("suspect_log_lik", f"The log-likelihood may not be what was fitted: {doubt}.")
    if not (effects := evidence.conditional_on):
        return
    if kernel.kind != "units":
        raise InputError(
            f"The likelihood of {name} is conditional on the random effects {listing(effects)}, "
            "so it cannot predict a new cluster.",
            "Give it a `log_lik` with the effects integrated out. To compare predictions of new "
            f"rows in the same groups, leave {option('dependence')} out.",
        )
    yield note("conditional_elpd", f"It predicts new rows that share their {listing(effects)}.")


def _on_weights(score: LeftOut) -> Iterator[Finding]:
    if high := int((~score.trusted).sum()):
        text = (
            f"{high} of the {len(score.k)} units or clusters are too influential to leave out by "
            f"reweighting (Pareto k reaches {score.k.max():.1f}), so `elpd` is rough and may be "
            "too high."
        )
        yield warning("high_pareto_k", text, "If the difference is close, refit without each.")


def _table(scores: Mapping[str, LeftOut], kernel: Kernel) -> pd.DataFrame:
    elpd = np.column_stack([each.elpd for each in scores.values()])
    totals = elpd.sum(axis=0)
    gaps = elpd - elpd[:, [totals.argmax()]]
    se, se_diff = (np.sqrt(np.maximum(np.diag(kernel.meat(x)), 0)) for x in (elpd, gaps))
    table = pd.DataFrame(
        {
            "model": list(scores),
            "elpd": totals,
            "se": se,
            "elpd_diff": gaps.sum(axis=0),
            "se_diff": se_diff,
            "p_eff": [(each.fitted - each.elpd).sum() for each in scores.values()],
            "pareto_k": [each.k.max() for each in scores.values()],
            "high_k": [int((~each.trusted).sum()) for each in scores.values()],
        }
    )
    return table.sort_values("elpd", ascending=False, kind="stable", ignore_index=True)


def _caption(kernel: Kernel) -> str:
    pieces = pieces_of(kernel)
    piece = "unit" if pieces is None or pieces.codes is None else "cluster"
    return (
        f"Log predictive density with each {piece} left out in turn; higher is better. The SEs "
        f"are for {kernel.description}."
    )
