"""An ordinary Stan fit of one density, run until its draws are nearly independent."""

import numpy as np

from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.improper import check_chains
from pseudopost_py.modular.pilot import robust_spread
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.maps import covariance
from pseudopost_py.numerics.mcmc import ess, rank_normalised

CHAINS = 4
_MOST_THINNING = 10
_MOST_VALUES = 1 << 26


def short_run(chains: Conditionals, starts: Floats, rng: np.random.Generator) -> Floats:
    """Return where a short warm-up takes each start."""
    ends = chains.nuts(starts, rng, warmup=100, draws=1, adapt_metric=True, max_depth=7).draws[:, 0]
    return np.where(np.isnan(ends), starts, ends)


def fit(
    chains: Conditionals, starts: Floats, watched: Ints, count: int, rng: np.random.Generator
) -> tuple[Floats, int]:
    """Return `count` or more draws of the `watched` coordinates, and the number of divergences.

    A scout runs from each start, and `CHAINS` of them go on. They run again, thinner or with
    shorter steps, if they mix slowly or diverge.
    """
    each = max(250, -(-count // CHAINS))
    most = int(np.clip(_MOST_VALUES // (CHAINS * each * chains.size), 1, _MOST_THINNING))
    # Unthinned, NUTS learns spreads more slowly than its effective sample sizes admit.
    thin, accept = min(2, most), 0.8
    run = chains.nuts(starts, rng, "Scout chains", warmup=300, draws=100, adapt_metric=True)
    check_chains(chains, run.draws)
    draws, chains = run.draws[_in_the_bulk(chains, run.draws)], chains.take(slice(CHAINS))
    for _ in range(2):
        run = chains.nuts(
            np.resize(draws[:, -1], (CHAINS, chains.size)),
            rng,
            "Joint fit",
            scale=_metric_root(draws),
            warmup=500,
            draws=each * thin,
            adapt_metric=True,
            accept=accept,
        )
        check_chains(chains, run.draws)
        draws = run.draws[:, thin - 1 :: thin]
        kept = draws[..., watched].reshape(CHAINS * each, len(watched))
        time = len(kept) / ess(rank_normalised(kept), (each,) * CHAINS).min()
        divergent = int(run.divergences.sum())
        if (time < 2 or thin == most) and not divergent:
            break
        thin, accept = int(np.clip(thin * time / 1.2, thin, most)), 0.98 if divergent else accept
    return kept, divergent


def _in_the_bulk(chains: Conditionals, draws: Floats) -> Ints:
    """Return the chains, lightest and heaviest in turn, that are not caught in a negligible mode.

    A chain's mean log density plus its entropy estimates the log mass of its mode. Modes that do
    matter keep their chains, so that R-hat shows them.
    """
    mass = chains.log_density(draws).mean(axis=1) + np.log(robust_spread(draws, 1)).sum(axis=1)
    order = np.argsort(-mass)
    order = order[mass[order] > mass.max() - 12 - 3 * np.sqrt(chains.size)]
    return np.column_stack([order, order[::-1]]).ravel()[: len(order)]


def _metric_root(draws: Floats) -> Floats:
    """Return the spread within chains: dense if there are draws enough, else diagonal."""
    offsets = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, draws.shape[-1])
    spread = np.median(robust_spread(draws, 1), axis=0)
    if len(spread) > min(100, len(offsets) / 20):
        return spread
    scaled = covariance(np.clip(offsets / spread, -5, 5))
    return spread[:, None] * np.linalg.cholesky(scaled + 1e-3 * np.eye(len(spread)))
