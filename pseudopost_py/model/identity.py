"""Are these the program and the data that were fitted?"""

import numpy as np

from pseudopost_py.draws.table import Draws
from pseudopost_py.draws.unconstrain import (
    ROUNDING,
    declared_as,
    parameter_values,
    unconstrain_rounded,
    unit_vectors,
)
from pseudopost_py.errors import InputError
from pseudopost_py.findings import Finding, warning
from pseudopost_py.model.pointwise import Declared
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import mcse_mean, spread_over
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

# CmdStan 2.37 changed the transform of these types, and with it their share of `lp__`.
_NEW_TRANSFORMS = (2, 37)
_CHANGED_TYPES = ("simplex", "row_stochastic_matrix", "column_stochastic_matrix")
_DRAWS_CHECKED = 8
# Rounding the draws once more shows the size of its effect; this many times that is allowed.
_ROUNDING_MARGIN = 10
# An update's `lp__` may be a polynomial's, with an error of 0.005 in the bulk.
_POLYNOMIAL_LP = 0.1
# Beyond Monte Carlo error, draws may be this far off centre, and their curvature off by this share,
# as those of an approximate update are.
_SHIFT_IN_SDS, _CURVATURE_ERROR = 0.2, 0.1
# What chance can do: the shift is tested in each of thousands of coordinates, the curvature once.
_SHIFT_IN_MCSES, _CURVATURE_IN_MCSES = 6, 4


class OtherFit(InputError):
    """The draws are not of this program on these data."""


def _refusal(evidence: str, program: Program, draws: Draws) -> OtherFit:
    hint = ""
    if draws.origin == "update":
        hint = " In a chain of updates, `data` is everything that the previous step had seen."
    elif draws.seed is None and program.has_rng:
        hint = (
            " If `transformed data` draws random numbers, pass the Stan CSV files for their seed."
        )
    return OtherFit(
        f"`model` and `data` do not match the fit: {evidence}. Pass the program and the data that "
        f"were fitted.{hint}"
    )


def rounded_again(program: Program, values: Floats) -> Floats:
    """Return `values`, unconstrained, after rounding them anew to show what rounding does."""
    # Rounding on another grid keeps order and symmetry. Exact entries, as on a diagonal, stay.
    fraction, exponent = np.frexp(values)
    moved = np.ldexp(np.round(fraction * 2**18) / 2**18, exponent)
    moved = np.where(np.ptp(values, axis=0) > 0, moved, values)
    return unconstrain_rounded(program, moved)


def saved_lp(draws: Draws) -> Floats | None:
    """Return the draws' `lp__`, if they have one that can be a log density."""
    lp = draws.values("lp__")[:, 0] if "lp__" in draws.names.position else np.zeros(1)
    finite = lp[np.isfinite(lp)]
    return lp if len(finite) and np.ptp(finite) > 0 else None


def comparable_lp(program: Program, draws: Draws) -> Floats | None:
    """Return the draws' `lp__`, if it should equal this CmdStan's up to a constant."""
    ours = draws.origin != "mcmc" or (draws.stan_version or ()) >= _NEW_TRANSFORMS
    # The length behind a unit vector is part of `lp__`, and is not saved.
    if unit_vectors(program) or (not ours and declared_as(program, *_CHANGED_TYPES)):
        return None
    return saved_lp(draws)


def compare_lp(program: Program, draws: Draws, u: Floats) -> float | None:
    """Return how far `lp__` strays from the log density at the unconstrained draws u, if known.

    Refuses more than rounding explains. This covers the priors and any factor too.
    """
    if (lp := comparable_lp(program, draws)) is None:
        return None
    rows = spread_over(np.flatnonzero(np.isfinite(lp)), _DRAWS_CHECKED)
    near = rounded_again(program, parameter_values(program, draws)[rows])
    target = Target([Term(program)])
    fresh, saved = target.log_density(u[rows], strict=False), lp[rows]
    with np.errstate(invalid="ignore"):
        blur = np.abs(target.log_density(near, strict=False) - fresh).max()
        gap = float(np.ptp(fresh - saved))
    # Ties among the saved values show a last digit that is coarser than the sixth.
    usual, distinct = ROUNDING * np.abs(saved).max(), np.unique(lp[np.isfinite(lp)])
    last_digit = max(usual, np.diff(distinct).min() if 2 * len(distinct) < len(lp) else 0)
    # A value near its bound has few figures of distance left, and the Jacobian is its logarithm.
    allowed = _ROUNDING_MARGIN * blur * last_digit / usual + 2 * last_digit + 1e-3
    allowed += _POLYNOMIAL_LP if draws.origin in ("update", "shards") else 0
    if not np.isfinite(fresh).all() or gap > allowed:
        raise _refusal(
            f"recomputing `lp__` at a few draws misses the fit's by up to {gap:.3g}, beyond a "
            "constant, so the data, priors, weights or `magnitude_adj` differ",
            program,
            draws,
        )
    return gap


def compare_log_lik(
    units: Declared, draws: Draws, u: Floats, rows: Ints, saved: Floats, sd: Floats
) -> None:
    """Recompute `log_lik`, of which `saved` has the draws `rows`, and `sd` each entry's spread."""
    program = units.program
    if saved.shape[1] != units.size:
        sizes = f"{saved.shape[1]} entries in the fit, {units.size} in the model"
        raise _refusal(f"`{units.name}` has {sizes}", program, draws)
    fresh, near = units.at(u[rows]), rounded_again(program, parameter_values(program, draws)[rows])
    blur = np.abs(units.at(near) - fresh).max(axis=0)
    allowed = _ROUNDING_MARGIN * blur + ROUNDING * np.abs(fresh) + 1e-4 * sd + 1e-12
    if (wrong := ~(np.abs(fresh - saved) <= allowed)).any():
        row, unit = np.argwhere(wrong)[0]
        raise _refusal(
            f"recomputing `{units.name}` gives {fresh[row, unit]:.6g} for unit {unit + 1} in draw "
            f"{rows[row] + 1}, where the fit has {saved[row, unit]:.6g}",
            program,
            draws,
        )


def compare_gradient(program: Program, draws: Draws, gradients: Floats) -> None:
    """With nothing saved to recompute, use that a density's gradient has mean zero under it."""
    off = np.abs(gradients.mean(axis=0))
    error = mcse_mean(gradients, draws.chain_lengths)
    if not (
        off <= np.maximum(_SHIFT_IN_MCSES * error, _SHIFT_IN_SDS * gradients.std(axis=0))
    ).all():
        raise _refusal(
            "the gradient of the log density does not average zero over the draws (if the program "
            "has undeclared bounds, keep `lp__` in the fit so that it can be compared instead)",
            program,
            draws,
        )


def curvature_findings(program: Program, u: Floats, log_weights: Floats) -> list[Finding]:
    """For weighted draws without `lp__`, test Stein's identity E[(u − ū) · ∇ log p] = −d."""
    weights = np.exp(log_weights - log_weights.max())
    rows = spread_over(np.flatnonzero(weights > 0), 32 * _DRAWS_CHECKED)
    gradients = Target([Term(program)]).gradient(u[rows], strict=False)[1]
    centred = u[rows] - np.average(u, axis=0, weights=weights)
    terms = -(centred * gradients).mean(axis=1) * weights[rows] / weights[rows].mean()
    allowed = _CURVATURE_ERROR + _CURVATURE_IN_MCSES * terms.std() / len(rows) ** 0.5
    if unit_vectors(program) or abs(terms.mean() - 1) < allowed:
        return []
    text = (
        "The draws do not look like this model's posterior on `data`: its curvature is "
        f"{terms.mean():.2g} times what their spread implies."
    )
    advice = "Check that `data` is what the fit saw. An undeclared bound has the same effect."
    return [warning("other_data", text, advice)]
