"""The mode of an updated posterior, from which importance sampling can propose."""

from functools import partial

from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.regression import spread_out
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.sampling.importance import has_a_valley
from pseudopost_py.sampling.metric import metric
from pseudopost_py.sampling.thresholds import MOST_DENSE_METRIC
from pseudopost_py.updating import thresholds as limits


def single_mode(density: Density, old: Floats, sampler: Sampler) -> tuple[Floats, Floats] | None:
    """Climb from the `old` draws; return the mode and a root of the covariance there.

    Return None if there is no mode, or if some old draws may lie at another.
    """
    if density.size > MOST_DENSE_METRIC:
        return None
    root = metric(old, metric(old))
    mode = density.climb(old.mean(axis=0)[None], root[None], limits.NEWTON_ITERATIONS)
    outlying = old[spread_out(old, limits.OUTLYING_DRAWS)]
    log_density = partial(sampler.map, density.log_density)
    if not mode.found[0] or has_a_valley(log_density, outlying, mode.point[0]):
        return None
    return mode.point[0], mode.root[0]
