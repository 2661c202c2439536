"""Which of a program's effects are centred, and on what: the funnels that a sampler must follow."""

import numpy as np

from pseudopost_py.errors import PseudopostError
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.model import Model
from pseudopost_py.model.thresholds import MOST_HYPERPARAMETERS, PERTURBATION
from pseudopost_py.numerics.centring import NonCentring
from pseudopost_py.stan.target import Target


def funnels(model: Model) -> NonCentring | None:
    """Return the change of variables for effects like `a ~ normal(mu, tau)`, with no power yet.

    The slope of their density is −(a − m) / τ², so its differences give m's coefficients.
    """
    try:
        effects = Effects(model)
    except PseudopostError:  # A program whose roles are unclear is sampled as it stands.
        return None
    variables, names = model.reading.variables, model.program.layout.unconstrained
    own = {
        name: above
        for name, above in effects.centred().items()
        if variables[name].is_unbounded
        and any(variables[each].is_positive for each in above)
        and len(names.columns_of(above)) <= MOST_HYPERPARAMETERS
    }
    if not (own := {name: above for name, above in own.items() if above.isdisjoint(own)}):
        return None
    rows, columns = names.columns_of(own), names.columns_of(frozenset().union(*own.values()))
    u = np.tile(model.points[0], (2 + len(columns), 1))
    u[1, rows] += PERTURBATION
    u[2 + np.arange(len(columns)), columns] += PERTURBATION
    density = Target([model.term(effects.densities_of(own))], free=rows)
    slopes = density.gradient(u, strict=False)[1]
    changes = (slopes[1:] - slopes[0]).T
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(-changes[:, 1:] / changes[:, :1], posinf=0, neginf=0)
    positive = names.columns_of([name for name in names.variables if variables[name].is_positive])
    is_scale = np.isin(columns, positive) & (ratios != 0)
    return NonCentring(rows, columns, np.where(is_scale, 0, ratios), is_scale, 0 * ratios)
