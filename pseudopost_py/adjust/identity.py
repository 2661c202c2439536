"""Refuse a model or data set that is not the one fitted."""

import numpy as np

from pseudopost_py.adjust.log_lik import Outline
from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.draws.loss import UnitTerms
from pseudopost_py.draws.table import Draws
from pseudopost_py.draws.unconstrain import ROUNDING, fixed_sums, unconstrain_rounded, unit_vectors
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

_NEW_SIMPLEX_TRANSFORM = (2, 37)


def _refusal(evidence: str, program: Program, draws: Draws) -> InputError:
    hint = ""
    if draws.seed is None and program.has_rng:
        hint = (
            " If `transformed data` draws random numbers, pass the Stan CSV files for their seed."
        )
    return InputError(
        f"`model` and `data` do not match the fit: {evidence}. Pass the program and the data that "
        f"were fitted.{hint}"
    )


def jittered(program: Program, values: Floats) -> Floats:
    """Return the unconstrained form of `values` rounded differently, to show what rounding does."""
    # Rounding on another grid keeps order and symmetry. Exact entries, as on a diagonal, stay.
    fraction, exponent = np.frexp(values)
    moved = np.ldexp(np.round(fraction * 2**18) / 2**18, exponent)
    moved = np.where(np.ptp(values, axis=0) > 0, moved, values)
    return unconstrain_rounded(program, moved)


def compare_log_lik(
    units: UnitTerms, draws: Draws, saved: Outline, u: Floats, near: Floats
) -> None:
    """Recompute `log_lik` at a few draws; `near` holds those draws `jittered`."""
    fresh = units.at(u[saved.rows])
    blur = np.abs(units.at(near) - fresh).max(axis=0)
    other = units.at(u[saved.rows], seed=1) if units.program.has_rng else fresh
    random = np.abs(other - fresh).max(axis=0)
    allowed = 10 * (blur + random) + ROUNDING * np.abs(fresh) + 1e-4 * saved.sd + 1e-12
    if (wrong := ~(np.abs(fresh - saved.samples) <= allowed)).any():
        row, unit = np.argwhere(wrong)[0]
        raise _refusal(
            f"recomputing `{units.name}` gives {fresh[row, unit]:.6g} for unit {unit + 1} in draw "
            f"{saved.rows[row] + 1}, where the fit has {saved.samples[row, unit]:.6g}",
            units.program,
            draws,
        )


def lp_is_comparable(program: Program, draws: Draws) -> bool:
    """Say whether the fit's `lp__` should equal this CmdStan's, up to a constant."""
    if "lp__" not in draws.names.position or unit_vectors(program):
        return False
    return (draws.stan_version or ()) >= _NEW_SIMPLEX_TRANSFORM or not fixed_sums(program)


def compare_lp(program: Program, draws: Draws, rows: Ints, u: Floats, near: Floats) -> None:
    """Recompute `lp__`, which also covers the priors and any factor on the likelihood."""
    target = Target([Term(program)])
    fresh, saved = target.log_density(u[rows], strict=False), draws.values("lp__")[rows, 0]
    with np.errstate(invalid="ignore"):
        blur = np.abs(target.log_density(near, strict=False) - fresh).max()
        gap = np.ptp(fresh - saved)
    # A value near its bound has few figures of distance left, and the Jacobian is its logarithm.
    allowed = 10 * blur + 2 * ROUNDING * np.abs(saved).max() + 1e-3
    if not np.isfinite(fresh).all() or gap > allowed:
        raise _refusal(
            f"recomputing `lp__` at a few draws misses the fit's by up to {gap:.3g}, beyond a "
            "constant, so the priors, weights or `magnitude_adj` differ",
            program,
            draws,
        )


def compare_gradient(program: Program, draws: Draws, gradients: Floats) -> None:
    """With nothing saved to recompute: over draws from a density, its gradient has mean zero."""
    off = np.abs(gradients.mean(axis=0))
    error = mcse_mean(gradients, draws.chain_lengths)
    if not (off <= np.maximum(6 * error, 0.2 * gradients.std(axis=0))).all():
        raise _refusal(
            "the gradient of the log density does not average zero over the draws (if the program "
            "has undeclared bounds, keep `lp__` in the fit so that it can be compared instead)",
            program,
            draws,
        )


def compare_shapes(units: UnitTerms, draws: Draws, saved: int) -> None:
    """Refuse data with another number of units."""
    if saved != len(units.columns):
        evidence = (
            f"`{units.name}` has {saved} entries in the fit, {len(units.columns)} in the model"
        )
        raise _refusal(evidence, units.program, draws)
