"""`fit_shards`: fit a model to data that are too large for one run, a shard at a time."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pseudopost_py.draws.posterior import Posterior
from pseudopost_py.errors import InputError, check_choice, listing
from pseudopost_py.model.batch import global_variables, omitted_problems
from pseudopost_py.model.model import Model, ObservedLike
from pseudopost_py.model.sharing import SharedLike
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.numerics.importance import k_threshold, psis, systematic_resample, weights_ess
from pseudopost_py.parallel import run_tasks
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.source import ModelLike
from pseudopost_py.updating import combine as rules
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.ep import Propagation, skewed_noise
from pseudopost_py.updating.moments import check_enough
from pseudopost_py.updating.prior import coordinate_labels
from pseudopost_py.updating.result import (
    DEFAULT_DRAWS,
    Outcome,
    Settings,
    UpdatedPosterior,
    check_count,
)
from pseudopost_py.updating.shard import (
    Job,
    ShardFit,
    checked_batches,
    fit_shard,
    log_factor,
    refuse_empty,
)

COMBINERS = ("ep", "consensus", "meta")
_PROPOSALS_PER_DRAW = 3
_PROPOSAL_DF = 7


@dataclass(eq=False, repr=False, kw_only=True)
class ShardedPosterior(UpdatedPosterior):
    """The `Posterior` of the shared parameters, and of what depends on them alone.

    Attributes
    ----------
    local : tuple of Posterior
        For a model with local parameters, each shard's draws of all its variables. After `ep`
        they are informed by all the data; otherwise by that shard alone.
    """

    local: tuple[Posterior, ...] = ()


def fit_shards(
    shards: Sequence[DataLike],
    *,
    model: ModelLike,
    observed: ObservedLike = None,
    shared: SharedLike = None,
    combine: str = "ep",
    draws: int | None = None,
    max_iterations: int = 20,
    params: str | Sequence[str] | None = None,
    name_lli: str | None = "log_lik",
    ci_level: float = 0.90,
    executor: Executor | None = None,
    seed: int = 0,
) -> ShardedPosterior:
    """Fit each shard of the data, and combine the fits so that the prior counts once.

    Parameters
    ----------
    shards
        Stan data, as mappings or JSON paths, that are independent given the shared parameters.
        See `split_data`.
    model
        A `CmdStanModel` or a `.stan` path.
    shared
        The global parameters of a hierarchical model. Default: all parameters.
    combine
        `"ep"` refits the shards in the light of one another until they agree on the posterior.
        `"consensus"` fits each once and weights by precision. `"meta"` does a random-effects
        meta-analysis, which is wider where the shards disagree.
    draws
        How many to return. Default: 4000. More also make `ep` more precise.
    max_iterations
        The limit for `ep`.
    observed, params, name_lli
        As for `update_posterior`.
    executor
        Any `concurrent.futures.Executor`, or a Dask client. Default: this machine's cores.

    Returns
    -------
    ShardedPosterior
        Its diagnostics include `"disagreement"`, `"shards"`, `"mcse"`, and for `ep` `"converged"`
        and `"iterations"`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> shards = pp.split_data(pp.simulate_groups(40, 20), 4, size="N")
    >>> pp.fit_shards(shards, model=pp.bundled_model("logistic")).diagnostics["converged"]
    True
    """
    check_choice("combine", combine, COMBINERS)
    check_count("max_iterations", max_iterations, 1)
    settings = Settings(draws, params, name_lli, ci_level, executor, seed)
    if (
        isinstance(shards, Mapping | str)
        or not hasattr(shards, "__iter__")
        or not (shards := list(shards))
    ):
        raise InputError("`shards` must be a list of Stan data sets; `split_data` makes one.")
    given = [as_data(shard) for shard in shards]
    refuse_empty(given)
    data = [shard | {"use_priors": 1} for shard in given]  # The prior must count, once.
    with (
        single_threaded_blas(),
        Model.open(model, data[0], None, observed, name_lli, "shard 1") as first,
    ):
        wanted = settings.columns(first.program)
        run = _Run(checked_batches(first, data, shared), settings)
        outcome = run.by_ep(max_iterations) if combine == "ep" else run.in_one_pass(combine)
        reported = first.program.names.columns_of(global_variables([b.shared for b in run.batches]))
        columns = np.union1d(run.shared.columns, np.intersect1d(wanted, reported))
        outcome.notes.append(f"Shard 1: {first.summary()}")
        outcome.problems += omitted_problems(run.shared)
        result = outcome.posterior(ShardedPosterior, settings, "shards", columns)
    outcome.warn()
    result.local = run.local
    return result


class _Run:
    """The passes over the shards."""

    def __init__(self, batches: Sequence[Batch], settings: Settings) -> None:
        self.batches, self.settings, self.shared = batches, settings, batches[0].shared
        self.rng, self.count = settings.sampler().rng, settings.draws or DEFAULT_DRAWS
        self.has_local = any(len(batch.shared.local) for batch in batches)
        self.reporting = replace(settings, executor=None) if self.has_local else None
        self.local: tuple[Posterior, ...] = ()
        check_enough(self.count, len(self.shared.names))

    def fit(self, jobs: Sequence[Job], label: str) -> list[ShardFit]:
        executor = self.settings.executor
        fits = run_tasks(fit_shard, jobs, executor=executor, name="Shard", progress=label)
        self.local = tuple(fit.posterior for fit in fits if fit.posterior)
        return fits

    def alone(self, share: float, count: int, last: bool) -> tuple[list[ShardFit], Floats]:
        """Fit each shard with a `share` of the prior; return an origin near them all too."""
        seeds = self.rng.integers(2**63, size=len(self.batches))
        settings = self.reporting if last else None
        jobs = [
            Job(batch, share, count, int(seed), settings=settings, keep_draws=last)
            for batch, seed in zip(self.batches, seeds, strict=True)
        ]
        fits = self.fit(jobs, "Shards")
        return fits, np.median([fit.moments.mean for fit in fits], axis=0)

    def in_one_pass(self, combine: str) -> Outcome:
        share = 1 / len(self.batches)
        fits, origin = self.alone(share, self.count, last=True)
        if combine == "consensus":
            outcome = self._outcome(combine, rules.consensus(fits, origin), fits)
        else:
            normal, between = rules.meta(fits, origin)
            noise = self.rng.standard_normal((self.count, len(origin)))
            outcome = self._outcome(combine, rules.matched(noise, normal, origin), fits)
            outcome.diagnostics["heterogeneity"] = pd.Series(np.diag(between) ** 0.5, self._labels)
        outcome.history = tuple(fit.moments for fit in fits)
        self._compare(outcome, fits, origin)
        return outcome

    def by_ep(self, most: int) -> Outcome:
        count = max(min(self.count, 1000), 40 * len(self.shared.names))
        fits, origin = self.alone(1.0, count, last=False)
        ep = Propagation(self.batches, fits, origin, self.rng)
        # Weights make the last step exact when nothing is local, so the sites need only be close.
        ep.run(self.fit, count, self.count if self.has_local else min(self.count, 1000), most)
        last = ep.fits
        if self.has_local:
            jobs = [job._replace(settings=self.reporting) for job in ep.jobs(self.count)]
            last = self.fit(jobs, "Local parameters")
        outcome = (None if self.has_local else self._corrected(ep)) or self._as_it_is(ep, last)
        trace = pd.DataFrame(ep.trace)
        outcome.diagnostics |= {"converged": ep.converged, "iterations": len(trace), "trace": trace}
        if ep.converged:
            outcome.notes.insert(0, f"EP converged in {len(trace)} iterations.")
        else:
            outcome.problems.append(
                f"EP did not converge in {len(trace)} iterations: the last would change the "
                f"posterior by {trace.change.iloc[-1]:.2g} standard deviations. Raise "
                "`max_iterations`, or use fewer and larger shards."
            )
        self._compare(outcome, fits, origin)
        return outcome

    def _as_it_is(self, ep: Propagation, fits: Sequence[ShardFit]) -> Outcome:
        x = rules.matched(skewed_noise(ep.moments, self.count, self.rng), ep.product, ep.origin)
        outcome = self._outcome("ep", x, fits)
        outcome.history = (ep.moments,)
        outcome.diagnostics["skewness"] = pd.Series(np.diag(ep.moments.coskewness), self._labels)
        if not self.has_local:
            outcome.problems.append(
                "Importance weights could not correct EP's normal approximation, so the posterior "
                "is far from normal and this result is rough. Use fewer shards, or one fit."
            )
        return outcome

    def _corrected(self, ep: Propagation) -> Outcome | None:
        """Weigh draws from a t around EP's normal by the exact posterior, summed over shards."""
        count, size = _PROPOSALS_PER_DRAW * self.count, len(ep.origin)
        df = _PROPOSAL_DF + size
        z = self.rng.standard_normal((count, size)) / np.sqrt(
            self.rng.chisquare(df, (count, 1)) / df
        )
        u = ep.moments.mean + z @ ep.moments.root.T
        tasks = [(batch, shard == 0, u) for shard, batch in enumerate(self.batches)]
        lp = np.sum(
            run_tasks(log_factor, tasks, executor=self.settings.executor, name="Shard"), axis=0
        )
        smoothed = psis(lp + (df + size) / 2 * np.log1p((z**2).sum(axis=1) / df))
        worth = float(weights_ess(smoothed.log_weights))
        if not (smoothed.k < k_threshold(count) and worth > self.count / 10):
            return None
        rows = systematic_resample(smoothed.log_weights, self.count, self.rng)
        outcome = self._outcome("ep", u[rows], [])
        outcome.diagnostics |= {"pareto_k": float(smoothed.k), "weights_ess": worth}
        outcome.notes.append(
            f"Weights corrected it to the exact posterior (Pareto k {smoothed.k:.2f})."
        )
        return outcome

    def _outcome(self, method: str, x: Floats, fits: Sequence[ShardFit]) -> Outcome:
        outcome = Outcome(method, self.shared.program, self.shared.completed(x), (len(x),))
        outcome.diagnostics["divergences"] = sum(fit.divergences for fit in fits)
        outcome.problems += [
            f"Shard {k}: {p}" for k, fit in enumerate(fits, 1) for p in fit.problems
        ]
        return outcome

    @property
    def _labels(self) -> list[str]:
        return coordinate_labels(self.shared.names, self.shared.scalars)

    def _compare(self, outcome: Outcome, fits: Sequence[ShardFit], origin: Floats) -> None:
        """Report each shard's own fit, and whether they differ by more than chance."""
        table = rules.disagreement(
            [rules.likelihood_summary(fit, origin) for fit in fits], self._labels
        )
        own = [
            pd.DataFrame(
                {"shard": k, "param": self._labels, "mean": f.moments.mean, "sd": f.moments.sd}
            )
            for k, f in enumerate(fits, 1)
        ]
        outcome.diagnostics |= {"disagreement": table, "shards": pd.concat(own, ignore_index=True)}
        if len(apart := table[table.p_value < 1e-3 / len(table)]):
            (outcome.notes if outcome.method == "meta" else outcome.problems).append(
                f"The shards disagree about {listing(apart.param, 5)} (I² up to "
                f"{apart.i2.max():.0%}). One value may not fit them all: see the diagnostic "
                '`disagreement`, and consider a local parameter or `combine="meta"`.'
            )
