"""`Sampler`: Stan's NUTS on a `Density`, run again with more care until it has converged."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.draws.summary import convergence_findings
from pseudopost_py.findings import Finding
from pseudopost_py.model import row_seeds
from pseudopost_py.model.points import partial_point
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.centring import NonCentring
from pseudopost_py.numerics.convergence import Convergence, checked_columns, judge
from pseudopost_py.numerics.mcmc import robust_spread
from pseudopost_py.numerics.regression import spread_out
from pseudopost_py.progress import stage
from pseudopost_py.sampling import thresholds as limits
from pseudopost_py.sampling.density import Density
from pseudopost_py.sampling.improper import check_chains
from pseudopost_py.sampling.metric import metric, metric_of_chains
from pseudopost_py.sampling.parallel import run_tasks
from pseudopost_py.sampling.settings import NutsSettings
from pseudopost_py.stan.names import variable_of
from pseudopost_py.stan.target import Chains

_TASKS = 16  # Each task on an executor carries a copy of the program and its data.


class Tuning(NamedTuple):
    """How to run chains.

    Attributes
    ----------
    starts
        (chains, d), with the chains of one row of the density next to each other.
    roots
        The metric for each row of the density, or for each chain; see `metric`.
    caution
        How many times the target acceptance rate has been raised.
    thin
        How many transitions go to each draw.
    funnels
        For a single density, the change of variables that the metric refers to.
    """

    starts: Floats
    roots: Floats
    warmup: int = limits.STEP_WARMUP
    adapt_metric: bool = False
    caution: int = 0
    thin: int = 1
    funnels: NonCentring | None = None

    def seen(self, u: Floats) -> Floats:
        """Return points as the chains see them."""
        return self.funnels.forward(u) if self.funnels else u


class Run(NamedTuple):
    """(chains, length, d) draws, the verdict on some of their coordinates, and how to go on.

    `checked` has the variable of each of those coordinates. `full_trees` is the share of
    transitions that reached the greatest depth.
    """

    draws: Floats
    verdict: Convergence
    checked: list[str]
    thin: int
    full_trees: float
    end: Tuning

    def flat(self, count: int) -> tuple[Floats, tuple[int, ...]]:
        """Return the last `count` draws, chain after chain, and the length of each chain."""
        parts = np.array_split(np.arange(count), min(count, len(self.draws)))
        kept = [chain[-len(part) :] for chain, part in zip(self.draws, parts, strict=False)]
        return np.concatenate(kept), tuple(map(len, kept))

    @property
    def has_separate_modes(self) -> bool:
        """Whether chains that are long enough to tell have stayed apart."""
        return bool(self.verdict.rhat.max() > limits.SEPARATE_MODES > self.verdict.rhat_limit)

    def findings(self) -> list[Finding]:
        advice = "The posterior may have several modes or a funnel; do not rely on this result."
        return convergence_findings(self.verdict, self.checked, advice)


@dataclass(frozen=True)
class Sampler:
    """Evaluates and samples densities. The results do not depend on `executor`."""

    rng: np.random.Generator
    settings: NutsSettings = field(default_factory=NutsSettings)
    executor: Executor | None = None

    @property
    def chain_count(self) -> int:
        return self.settings.chains or limits.CHAINS

    def spawn(self, count: int) -> list[Sampler]:
        """Return samplers for separate tasks, each with random numbers of its own."""
        return [Sampler(rng, self.settings) for rng in self.rng.spawn(count)]

    def map(self, function: Callable[[Floats], Floats], u: Floats) -> Floats:
        """Apply a picklable function of rows, such as a single density's `log_density`."""
        if self.executor is None:
            return function(u)
        parts = np.array_split(u, min(_TASKS, len(u)))
        return np.concatenate(run_tasks(function, parts, executor=self.executor))

    def starts(
        self,
        density: Density,
        count: int,
        centre: Floats | float = 0.0,
        radius: Floats | float = limits.INIT_RADIUS,
        jitter: float = 0.0,
    ) -> Floats:
        """Return `count` points with a finite gradient: within `radius` of `centre`, or `inits`."""
        inits, shape = self.settings.inits, (count, density.size)
        if isinstance(inits, float):
            centre, radius = 0.0, max(inits, jitter)
        centres, noise = np.full(shape, centre), self.rng.uniform(-1, 1, shape)
        offsets = radius * noise
        if isinstance(inits, tuple):
            beside, given = density.take(slice(1)).whole(np.full(density.size, np.nan))
            beside = beside[0, : density.program.size]
            named = [partial_point(density.program, i, "inits", beside, given[0]) for i in inits]
            chosen = np.resize(np.array(named)[:, density.coordinates], shape)
            centres = np.where(np.isnan(chosen), centres, chosen)
            offsets = np.where(np.isnan(chosen), offsets, jitter * noise)
        return density.feasible(centres + offsets, self.rng, centres, radius)

    def chains(
        self,
        density: Density,
        tuning: Tuning,
        length: int,
        depth: int | None = None,
        step: float = 1,
    ) -> Chains:
        """Run each chain for `length` transitions. Without warm-up, `step` is its step size."""
        count, settings = len(tuning.starts), self.settings
        common = {
            "draws": length,
            "warmup": tuning.warmup and (settings.iter_warmup or tuning.warmup),
            "adapt_metric": tuning.adapt_metric,
            "accept": settings.acceptances[min(tuning.caution, len(settings.acceptances) - 1)],
            "max_depth": min(depth or settings.max_treedepth, settings.max_treedepth),
            "step_size": step,
            "funnels": tuning.funnels,
        }
        each, seeds = density.repeated(count), row_seeds(self.rng, count)

        def task(rows: Ints) -> tuple[Density, Floats, dict[str, Any]]:
            roots = tuning.roots
            scale = roots[0] if len(roots) == 1 else roots[rows * len(roots) // count]
            own = {"seeds": seeds[rows], "scale": scale}
            return each.take(rows), tuning.starts[rows], common | own

        if self.executor is None:
            with stage("Chain", count) as advance:
                return _chains(task(np.arange(count)), advance)
        tasks = [task(rows) for rows in np.array_split(np.arange(count), min(_TASKS, count))]
        done = run_tasks(_chains, tasks, executor=self.executor, name="Chain")
        return Chains(*map(np.concatenate, zip(*done, strict=True)))

    def warm_up(self, density: Density, tuning: Tuning) -> Tuning:
        """Bring chains from afar to the bulk of a single density, and learn its covariance.

        `chain_count` of them go on, taken from those that are not caught in a negligible mode.
        """
        with stage("Warm-up"):
            for depth in limits.SCOUT_DEPTHS:
                scouting = tuning._replace(adapt_metric=True)
                chains = self.chains(density, scouting, limits.SCOUT_DRAWS, depth)
                check_chains(density, chains.draws)
                kept = _in_modes_that_matter(density, chains.draws)
                run = _judged(density, tuning, Chains(*(each[kept] for each in chains)))
                tuning = run.end._replace(starts=chains.draws[:, -1], warmup=limits.SCOUT_WARMUP)
                if run.verdict.ess.min() > limits.SCOUT_ESS:
                    break
        return run.end._replace(starts=np.resize(run.end.starts, (self.chain_count, density.size)))

    def until_mixed(
        self,
        density: Density,
        tuning: Tuning,
        length: int,
        longest_time: float = np.inf,
        launch: Callable[[Tuning, int], Chains] | None = None,
        most_steps: float = np.inf,
    ) -> Run:
        """Return `length` draws from each chain, from the first run that converges, or the last.

        Divergences call for shorter steps. Slow mixing, or an autocorrelation time above
        `longest_time`, calls for a new metric and a longer, thinned run. `launch` stands in for
        `chains` where they are run in a way of their own. A run that took more than `most_steps`
        gradients a draw is the last.
        """
        launch = launch or partial(self.chains, density)
        most_thin = min(limits.MOST_THINNING, limits.MOST_VALUES // (length * tuning.starts.size))
        for attempt in range(limits.ROUNDS):
            with stage(f"Sampling, attempt {attempt + 1}" if attempt else "Sampling"):
                chains = launch(tuning, length * tuning.thin)
            check_chains(density, chains.draws)
            run = _judged(density, tuning, chains)
            at_a_wall = chains.divergences.mean() > limits.AT_A_WALL * length * tuning.thin
            diverges = run.verdict.diverges and not at_a_wall
            shorter_steps = diverges and tuning.caution + 1 < len(self.settings.acceptances)
            slow = not run.verdict.mixed or run.verdict.time > longest_time
            hopeless = attempt > 0 and (run.full_trees > limits.SATURATED or run.thin >= most_thin)
            hopeless |= attempt > 0 and run.has_separate_modes
            is_dear = chains.leapfrog_steps.mean() > most_steps * length
            if is_dear or not (shorter_steps or (slow and not hopeless)):
                break
            tuning = run.end._replace(caution=tuning.caution + shorter_steps, thin=run.thin)
            if slow:
                thin = max(run.thin, min(limits.LENGTHENING * run.thin, most_thin))
                tuning = tuning._replace(warmup=limits.METRIC_WARMUP, adapt_metric=True, thin=thin)
        return run

    def sample(
        self,
        density: Density,
        tuning: Tuning,
        count: int,
        longest_time: float = np.inf,
        most_steps: float = np.inf,
    ) -> Run:
        """Return at least `count` draws of a single density, from chains that are warm."""
        length = max(limits.FEWEST_ITERATIONS, -(-count // len(tuning.starts)))
        return self.until_mixed(density, tuning, length, longest_time, most_steps=most_steps)

    def sample_again(self, density: Density, tuning: Tuning, count: int) -> Run:
        """Like `sample`, in place of a refit: it gives up before it has cost more than one."""
        return self.sample(density, tuning, count, most_steps=limits.STEPS_OF_A_REFIT)

    def near(
        self,
        density: Density,
        centre: Floats | float = 0.0,
        radius: Floats | float = limits.INIT_RADIUS,
        funnels: NonCentring | None = None,
    ) -> Tuning:
        """Return warm chains for a density whose mass may lie within `radius` of `centre`."""
        starts = self.starts(density, self.chain_count, centre, radius)
        roots = np.broadcast_to(radius / 2, density.size)[None, :, None]
        return self.warm_up(density, Tuning(starts, roots, limits.SCOUT_WARMUP, funnels=funnels))

    def after(self, density: Density, u: Floats, funnels: NonCentring | None) -> Tuning:
        """Return warm chains for a single density, given the draws `u` of one that is like it.

        They start far apart, so that R-hat can show several modes. The draws supply the metric.
        """
        chosen = np.resize(u[spread_out(u, self.chain_count)], (self.chain_count, density.size))
        starts = self.starts(density, len(chosen), chosen, u.std(axis=0) * limits.BESIDE_A_DRAW)
        funnels = funnels and funnels.fitted(u)
        w = funnels.forward(u) if funnels else u
        return self.resumed(density, Tuning(starts, metric(w, metric(w))[None], funnels=funnels))

    def resumed(self, density: Density, tuning: Tuning) -> Tuning:
        """Return warm chains for a single density, given those of one that is like it.

        They keep their metric, unless a short trial finds another shape, or a bulk far off.
        """
        tuning = tuning._replace(warmup=limits.TRIAL_LENGTH)
        with stage("Warm-up"):
            trial = self.chains(density, tuning, limits.TRIAL_LENGTH, limits.SCOUT_DEPTHS[1])
        check_chains(density, trial.draws)
        tuning = tuning._replace(starts=trial.draws[:, -1])
        steps_suit = np.median(trial.step_size) * density.size**0.25 > limits.SUITABLE_STEP
        if steps_suit and _has_settled(density, trial.draws, tuning):
            return tuning
        return self.warm_up(density, tuning._replace(warmup=limits.SCOUT_WARMUP))


def _chains(
    task: tuple[Density, Floats, dict[str, Any]], advance: Callable[[int], None] | None = None
) -> Chains:
    density, starts, settings = task
    return density.nuts(starts, progress=advance, **settings)


def _judged(density: Density, tuning: Tuning, chains: Chains) -> Run:
    """Thin the chains, judge them, and learn each row's metric from them."""
    draws = chains.draws[:, tuning.thin - 1 :: tuning.thin]
    by_row = draws.reshape(len(density), -1, *draws.shape[1:])
    names = density.program.layout.unconstrained.take(density.coordinates)
    columns = checked_columns(names.variables.values())
    values = by_row[..., columns].reshape(len(density), -1, len(columns)).swapaxes(0, 1)
    transitions = chains.draws.shape[0] * chains.draws.shape[1]
    lengths = (draws.shape[1],) * by_row.shape[1]
    verdict = judge(values, lengths, int(chains.divergences.sum()), transitions)
    effective = float(np.median(verdict.ess))
    previous = tuning.roots[np.arange(len(density)) * len(tuning.roots) // len(density)]
    if (funnels := tuning.funnels) and not funnels.powers.any():  # These are the first draws.
        funnels = funnels.fitted(draws.reshape(-1, density.size))
        roots = [metric_of_chains(funnels.forward(draws), None, effective)]
    else:
        pairs = zip(tuning.seen(by_row), previous, strict=True)
        roots = [metric_of_chains(*pair, effective) for pair in pairs]
    end = Tuning(draws[:, -1], np.array(roots), caution=tuning.caution, funnels=funnels)
    checked = [variable_of(name) for name in names.take(columns)]
    return Run(draws, verdict, checked, tuning.thin, chains.full_trees.sum() / transitions, end)


def _has_settled(density: Density, draws: Floats, tuning: Tuning) -> bool:
    """Say whether (chains, length, d) draws keep one height, and have the shape of the metric."""
    heights = density.log_density(draws[:, :: draws.shape[1] // 4])
    w, root = tuning.seen(draws), tuning.roots[0]
    offsets = (w - w.mean(axis=1, keepdims=True)).reshape(-1, density.size).T
    spread = (np.linalg.solve(root, offsets) if root.shape[1] > 1 else offsets / root).std(axis=1)
    is_level = np.ptp(heights) < limits.NEGLIGIBLE_LOG_MASS + 4 * np.sqrt(density.size)
    return bool(is_level and spread.max() < limits.SUITABLE_METRIC * spread.min())


def _in_modes_that_matter(density: Density, draws: Floats) -> Ints:
    """Return the chains that are not caught in a mode of negligible mass.

    A chain's mean log density plus its entropy estimates the log mass of its mode. The chains come
    from both ends of that ranking in turn, so that the first few cover every mode that is left,
    and R-hat can show them.
    """
    entropy = np.log(robust_spread(draws, 1)).sum(axis=1)
    mass = density.log_density(draws[:, ::4]).mean(axis=1) + entropy
    order = np.argsort(-mass)
    order = order[mass[order] > mass.max() - limits.NEGLIGIBLE_LOG_MASS - 3 * np.sqrt(density.size)]
    return np.column_stack([order, order[::-1]]).ravel()[: len(order)]
