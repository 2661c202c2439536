"""Are the draws that the user brought module one's, or those of the full joint posterior?

Draws that satisfy Stein's identities for the joint density, and not for module one's, came from the
full fit. Draws that satisfy them for neither may be right: module one may be another program.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pseudopost_py.draws import Draws
from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.model import Model, ModulePartition, Term
from pseudopost_py.model.declared import multiple
from pseudopost_py.model.identity import comparable_lp, compare_lp
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.module_two import ModuleTwo
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.numerics.stein import Stein
from pseudopost_py.sampling import Density


def refuse_by_saved_density(two: ModuleTwo, upstream: Draws) -> None:
    """Refuse a fit whose `lp__` is this program's log density, with module two in it."""
    if not _may_feed_back(two) or upstream.origin == "cut":
        return
    program, parameters = two.program, list(two.program.parameters.variables)
    if set(parameters) - set(upstream.variables) or comparable_lp(program, upstream) is None:
        return
    rows = evenly(len(upstream), min(len(upstream), limits.FEWEST_FOR_STEIN))
    some = upstream.take([*parameters, "lp__"], rows)
    some = replace(some, stan_version=upstream.stan_version, origin=upstream.origin)
    try:
        u = unconstrain_draws(program, some)
    except InputError:
        return
    try:
        compared = compare_lp(program, some, u)
    except InputError:  # It may still be the full fit, at another learning rate.
        lp, readings = some.values("lp__")[:, 0], possible_partitions(two)
        compared = next(filter(None, (_rate_in(lp, each, u) for each in readings)), None)
    if compared is not None:
        raise _full_fit("its `lp__` is the log density of both modules")


def _rate_in(lp: Floats, partition: ModulePartition, u: Floats) -> float | None:
    """Return the positive rate at which `lp` is the joint density, if there is one."""
    off, on = (Density([partition.joint(rate)]).log_density(u) for rate in (0, 1))
    return multiple(lp - off, on - off) if np.isfinite(on).all() else None


def check_draws(two: ModuleTwo, rows: Density, eta: Floats) -> list[Finding]:
    """Judge φ from the (rows, d) draws of η that were made for it.

    With those, φ from the full posterior makes a sample of the joint density.
    """
    if not _may_feed_back(two) or len(rows) < limits.FEWEST_FOR_STEIN:
        return []
    kept = evenly(len(rows), min(len(rows), limits.MOST_FOR_STEIN))
    u = whole_points(rows.take(kept), eta[kept])
    held = np.setdiff1d(np.arange(u.shape[1]), rows.coordinates)
    if not (partitions := list(possible_partitions(two))):
        return []
    term = two.partition.joint(two.division.weight) if two.partition else Term(two.program)
    joint = _stein([term], u, held)
    firsts = [module_one_identities(partition, u, held) for partition in partitions]
    # Module one must miss by more than the joint density could have, unseen.
    as_blunt = (first._replace(error=np.maximum(first.error, joint.error)) for first in firsts)
    errors = limits.STEIN_ERRORS
    if not joint.fails(errors) and all(first.fails(errors) for first in as_blunt):
        raise _full_fit("its draws follow the density of both modules, and not module one's")
    found = [] if two.partition else _unshared(two, partitions)
    if all(first.fails(errors) for first in firsts):
        text = (
            "The upstream draws do not look like the posterior of this program's module one. That "
            "is as it should be if they come from another model or other data."
        )
        found.append(note("other_module_one", text))
    return found


def _unshared(two: ModuleTwo, partitions: list[ModulePartition]) -> list[Finding]:
    """Warn of a parameter that both modules involve under every reading, and `shared` omits."""
    linked = (each.involvement.variables(each.linked) for each in partitions)
    if not (omitted := sorted(frozenset.intersection(*linked).difference(two.shared))):
        return []
    text = f"Both modules involve {listing(omitted)}, which is not shared, so feedback reaches it."
    advice = f"Add it to {option('shared')}, or name module two's outcomes in {option('suspect')}."
    return [warning("not_shared", text, advice)]


def whole_points(rows: Density, eta: Floats) -> Floats:
    """Return the unconstrained (φ, η) for one η a row, also where η is empty."""
    return rows.whole(eta)[0] if rows.size else rows.fixed


def possible_partitions(two: ModuleTwo) -> Iterator[ModulePartition]:
    """Yield the readings of a joint program in which module one has all the shared parameters."""
    if two.partition:
        yield two.partition
    if two.partition or not _may_feed_back(two):
        return
    with suppress(InputError, ComputationError):
        model = Model(two.program)
        eta = two.program.parameters.variables.keys() - set(two.shared)
        sites = model.sites(model.likelihood & model.runs)
        informing = {n for s in sites if s.flow.parameters & eta for n in model.outcomes_of(s)}
        has_trusted = informing < set(model.outcomes)
        for suspect in [sorted(informing)] if has_trusted else [[n] for n in model.outcomes]:
            with suppress(InputError):
                partition = ModulePartition(model, suspect)
                if set(partition.shared).issuperset(two.shared):
                    yield partition


def module_one_identities(partition: ModulePartition, u: Floats, held: Ints) -> Stein:
    """Return module one's identities for the `held` coordinates of the points u."""
    found = _stein(partition.module_one, u, held, controlled=False)
    if not partition.auxiliary.any():
        return found
    # The auxiliary coordinates of these points have seen module two, so they would fail the test.
    tied = partition.involvement.interacting(partition.module_one, partition.auxiliary)[held]
    return found._replace(mean=np.where(np.tile(tied, 2), 0, found.mean))


def _stein(terms: list[Term], u: Floats, held: Ints, *, controlled: bool = True) -> Stein:
    """With `controlled`, η's gradient, of mean zero given any φ, is regressed out as noise."""
    slopes = np.nan_to_num(Density(terms).slopes(u))
    own, others = slopes[:, held], np.delete(slopes, held, axis=1)
    if controlled and 0 < others.shape[1] < len(u) / limits.DRAWS_PER_CONTROL:
        scaled = others / np.maximum(others.std(axis=0), np.finfo(float).tiny)
        own = own - scaled @ np.linalg.lstsq(scaled - scaled.mean(axis=0), own)[0]
    return Stein.of(own, u[:, held])


def _may_feed_back(two: ModuleTwo) -> bool:
    if two.partition:
        return bool(two.partition.linked.any())
    return all(name in two.program.info["parameters"] for name in two.shared)


def _full_fit(evidence: str) -> InputError:
    return InputError(
        f"`upstream` is the full joint posterior: {evidence}. Module two has already fed back into "
        "it, so the result would not be a cut.",
        f"Pass a fit of module one alone, or leave it out and name module two's outcomes in "
        f"{option('suspect')}.",
    )
