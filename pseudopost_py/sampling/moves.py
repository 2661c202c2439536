"""The moves of `temper`: by NUTS, or by Metropolis–Hastings where there is no gradient."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pseudopost_py.model import Term
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import systematic_resample
from pseudopost_py.numerics.regression import standardised
from pseudopost_py.numerics.student import Student
from pseudopost_py.sampling import thresholds as limits
from pseudopost_py.sampling.density import Density, merged
from pseudopost_py.sampling.metric import metric
from pseudopost_py.sampling.nuts import Run, Sampler, Tuning
from pseudopost_py.stan.target import Chains


class NutsMove:
    """Waste-free SMC (Dau & Chopin 2022) along the log densities `old` + β · `change`.

    Each step resamples a few ancestors and keeps every state of a short chain from each. So no
    transition is wasted, no two particles are copies, and the chains show whether the moves mix.
    `run` is the latest step's, and at the end has at least `count` draws. If the modes are known
    to be separate, `within_modes` has their metric, and no chain is run longer in hope of mixing.
    """

    least_ess = 2.0 * limits.ANCESTORS

    def __init__(
        self,
        old: Sequence[Term],
        change: Sequence[Term],
        count: int,
        sampler: Sampler,
        within_modes: Tuning | None = None,
    ) -> None:
        self.old, self.change, self.count, self.sampler = old, change, count, sampler
        self.within_modes = within_modes
        self.run: Run | None = None

    def density(self, beta: float) -> Density:
        """Return the one at β."""
        change = (term._replace(weight=beta * term.weight) for term in self.change)
        return Density(merged(*self.old, *change))

    def __call__(self, beta: float, u: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
        density, size = self.density(beta), self.count if beta == 1 else limits.PARTICLES
        chains = min(limits.ANCESTORS, size // limits.STATES_OF_A_CHAIN)
        starts = _stratified_ancestors(u, log_weights, chains, self.sampler.rng)
        if self.within_modes:
            tuning = self.within_modes._replace(starts=starts)
        elif last := self.run:
            root = metric(u, last.end.roots[0], log_weights)
            tuning = Tuning(starts, root[None], caution=last.end.caution, thin=last.thin)
        else:
            tuning = Tuning(starts, metric(u, metric(u), log_weights)[None])
        launch = partial(self._launch, density, beta == 1)
        length, most = -(-size // chains), 0 if self.within_modes else np.inf
        self.run = self.sampler.until_mixed(density, tuning, length, launch=launch, most_steps=most)
        u = self.run.flat(size)[0]
        return u, u[:, :0] if beta == 1 else self.sampler.map(Density(self.change).log_density, u)

    def _launch(self, density: Density, is_last: bool, tuning: Tuning, length: int) -> Chains:
        """Run the chains on one step size, since each adapting its own would cost most of all."""
        few = tuning.starts[:: max(1, len(tuning.starts) // self.sampler.chain_count)]
        scouts = tuning._replace(starts=few, warmup=limits.SHARED_STEP_WARMUP, adapt_metric=False)
        step = float(np.median(self.sampler.chains(density, scouts, 1).step_size))
        depth = 2 if not is_last and tuning.thin == 1 and step > limits.LONG_STEP else None
        burn_in = tuning.thin * (limits.LAST_BURN_IN if is_last else 1)
        run = self.sampler.chains(density, tuning._replace(warmup=0), burn_in + length, depth, step)
        return run._replace(draws=run.draws[:, burn_in:])


def _stratified_ancestors(
    u: Floats, log_weights: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Resample in order along the first principal axis, which keeps the shares of the modes."""
    z, axis = standardised(u), rng.standard_normal((u.shape[1],))
    for _ in range(8):  # Power iteration.
        axis = z.T @ (z @ axis) / len(z)
    order = np.argsort(z @ axis)
    resampled: Floats = u[order[systematic_resample(log_weights[order], count, rng)]]
    return resampled


class MetropolisMove:
    """Moves from the t distribution `start` toward a `log_density` that has no gradient.

    All the particles are resampled, and take Crank–Nicolson steps under a t fitted to them until
    they have forgotten their copies. `memory` is the correlation that was left the last time.
    """

    least_ess = np.inf

    def __init__(
        self, log_density: Callable[[Floats], Floats], start: Student, rng: np.random.Generator
    ) -> None:
        self.log_density, self.start, self.rng = log_density, start, rng
        self.length, self.moves, self.memory = 1.0, 0, np.inf
        self._ratios: Floats = np.empty(0)

    def first_particles(self, count: int) -> tuple[Floats, Floats]:
        """Return draws from `start`, and the log ratio at each."""
        u = self.start.draw(count, self.rng)
        self._ratios = self._log_ratios(u)
        return u, self._ratios

    def _log_ratios(self, u: Floats) -> Floats:
        return self.log_density(u) - self.start.log_density(u)

    def __call__(self, beta: float, u: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
        kept = systematic_resample(log_weights, len(u), self.rng)
        u, ratios = u[kept], self._ratios[kept]
        copies, guide = standardised(u), Student.fit(u)
        for _ in range(limits.MOST_MOVES):
            trial = guide.crank_nicolson(u, self.length, self.rng)
            new = self._log_ratios(trial)
            gain = beta * (new - ratios) + self.start.log_density(trial) - self.start.log_density(u)
            gain += guide.log_density(u) - guide.log_density(trial)
            accepted = gain > -self.rng.standard_exponential(len(u))
            u[accepted], ratios[accepted] = trial[accepted], new[accepted]
            growth = np.exp(2 * (accepted.mean() - limits.METROPOLIS_ACCEPTANCE))
            self.length, self.moves = min(1.0, self.length * growth), self.moves + 1
            # The highest correlation over the coordinates, less what chance alone would give.
            chance = np.sqrt(2 * np.log(u.shape[1]) / len(u))
            self.memory = (standardised(u) * copies).mean(axis=0).max() - chance
            if self.memory < (limits.MEMORY_AT_THE_END if beta == 1 else limits.MEMORY_ON_THE_WAY):
                break
        self._ratios = ratios
        return u, ratios
