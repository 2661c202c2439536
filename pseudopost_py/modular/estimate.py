"""Module one's point estimate of φ, at which module two's learning rate is found."""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import minimize

from pseudopost_py.findings import warn
from pseudopost_py.model import Effects
from pseudopost_py.modular.joint import Joint
from pseudopost_py.modular.module_two import ModuleTwo
from pseudopost_py.modular.thresholds import TYPICAL_MODE
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import robust_spread
from pseudopost_py.results.options import DEFAULT_DRAWS
from pseudopost_py.sampling import Sampler


def module_one_estimate(two: ModuleTwo, sampler: Sampler) -> Floats:
    """Return the unconstrained mode on the parameters' own scale, as Stan's optimiser finds it.

    Under a flat prior that is the maximum likelihood estimate. The joint mode of random effects
    and their scale is degenerate, so there, or if the mode is not typical, it is the median.
    """
    assert two.partition is not None
    joint = Joint.of(two, None, sampler)
    fit = joint.sample(0, DEFAULT_DRAWS, sampler)
    warn(fit.findings)
    median, spread = np.median(fit.u, axis=0), robust_spread(fit.u, 0)
    if not joint.separable() or Effects(two.partition.model).learned().intersection(two.shared):
        return median
    first = joint.module_one()
    first = replace(first, terms=[first.terms[0]._replace(jacobian=False)])

    def loss(z: Floats) -> tuple[float, Floats]:
        values, slopes = first.gradient((median + spread * z)[None])
        return -float(values[0]), -spread * np.nan_to_num(slopes[0])

    # Unlike Newton's method, this also ends where the mode is on a bound, as for a count of 0.
    found = minimize(loss, np.zeros_like(median), jac=True, method="L-BFGS-B", tol=1e-13)
    mode: Floats = median + spread * found.x
    values = joint.draws(np.vstack([mode, fit.u]), (1 + len(fit.u),)).values(two.shared)
    gaps = np.abs(values[0] - np.median(values, axis=0))
    return mode if (gaps <= TYPICAL_MODE * values[1:].std(axis=0) + 1e-12).all() else median
