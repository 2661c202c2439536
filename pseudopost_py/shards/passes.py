"""`Passes`: the rounds of fits over all the shards, and the draws that come of them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from pseudopost_py.errors import listing, option
from pseudopost_py.findings import concerning, note, warning
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.student import Student
from pseudopost_py.progress import stage
from pseudopost_py.results import Posterior
from pseudopost_py.sampling import Sampler, Weights
from pseudopost_py.sampling.parallel import run_tasks
from pseudopost_py.shards import combine as rules
from pseudopost_py.shards import thresholds as limits
from pseudopost_py.shards.ep import ExpectationPropagation, skewed_noise
from pseudopost_py.shards.shard import Job, ShardFit, fit_shard, log_factor
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import check_enough
from pseudopost_py.updating.prior import coordinate_labels
from pseudopost_py.updating.result import Outcome


class Passes:
    """Makes `count` draws of the shared parameters. `local` has each shard's last `report`."""

    def __init__(
        self,
        batches: Sequence[Batch],
        count: int,
        sampler: Sampler,
        report: Callable[[Outcome], Posterior],
    ) -> None:
        self.batches, self.count, self.sampler = batches, count, sampler
        self.shared = batches[0].shared
        self.labels = coordinate_labels(self.shared.names, self.shared.scalars)
        self.has_local = any(len(batch.shared.local) for batch in batches)
        self.report = report if self.has_local else None
        self.local: tuple[Posterior, ...] = ()
        check_enough(count, len(self.shared.names))

    def in_one_pass(self, combine: str) -> Outcome:
        fits, origin = self._fit_separately(1 / len(self.batches), self.count, is_last=True)
        if combine == "consensus":
            outcome = self._outcome(combine, rules.consensus(fits, origin), fits)
        else:
            normal, between = rules.meta(fits, origin)
            noise = self.sampler.rng.standard_normal((self.count, len(origin)))
            outcome = self._outcome(combine, rules.matched(noise, normal, origin), fits)
            outcome.diagnostics["heterogeneity"] = pd.Series(np.diag(between) ** 0.5, self.labels)
        outcome.history = tuple(fit.moments for fit in fits)
        return self._with_disagreement(outcome, fits, origin)

    def by_ep(self, most: int) -> Outcome:
        few = min(self.count, limits.FIRST_DRAWS)
        count = max(few, limits.DRAWS_PER_SHARED * len(self.labels))
        fits, origin = self._fit_separately(1.0, count, is_last=False)
        ep = ExpectationPropagation(self.batches, fits, origin, self.sampler)
        # Weights make the last step exact when nothing is local, so the sites need only be close.
        ep.run(self._fit, count, self.count if self.has_local else few, most)
        if self.has_local:
            jobs = [job._replace(report=self.report) for job in ep.jobs(self.count)]
            outcome = self._from_moments(ep, self._fit(jobs, "Local parameters"))
        else:
            outcome = self._by_importance_sampling(ep)
        trace = pd.DataFrame(ep.trace)
        outcome.diagnostics |= {"converged": ep.converged, "iterations": len(trace), "trace": trace}
        if ep.converged:
            found = note("ep_converged", f"EP converged in {len(trace)} iterations.")
        else:
            found = warning(
                "ep_not_converged",
                f"EP did not converge in {len(trace)} iterations: the last would change the "
                f"posterior by {trace.change.iloc[-1]:.2g} standard deviations.",
                "Raise `max_iterations`, or use fewer and larger shards.",
            )
        outcome.findings.insert(0, found)
        return self._with_disagreement(outcome, fits, origin)

    def _fit(self, jobs: Sequence[Job], label: str) -> list[ShardFit]:
        with stage(label):
            fits = run_tasks(fit_shard, jobs, executor=self.sampler.executor, name="Shard")
        self.local = tuple(fit.posterior for fit in fits if fit.posterior)
        return fits

    def _fit_separately(
        self, share: float, count: int, is_last: bool
    ) -> tuple[list[ShardFit], Floats]:
        """Fit each shard with a `share` of the prior; return an origin near them all too."""
        jobs = [
            Job(
                batch,
                share,
                count,
                own,
                report=self.report if is_last else None,
                keep_draws=is_last,
            )
            for batch, own in zip(self.batches, self.sampler.spawn(len(self.batches)), strict=True)
        ]
        fits = self._fit(jobs, "Separate fits")
        return fits, np.median([fit.moments.mean for fit in fits], axis=0)

    def _from_moments(self, ep: ExpectationPropagation, fits: Sequence[ShardFit]) -> Outcome:
        """Return draws with EP's mean, covariance and skewness."""
        noise = skewed_noise(ep.moments, self.count, self.sampler.rng)
        outcome = self._outcome("ep", rules.matched(noise, ep.product, ep.origin), fits)
        outcome.history = (ep.moments,)
        outcome.diagnostics["skewness"] = pd.Series(np.diag(ep.moments.coskewness), self.labels)
        return outcome

    def _by_importance_sampling(self, ep: ExpectationPropagation) -> Outcome:
        """Weight draws from a t around EP's normal by the exact posterior, summed over shards."""
        proposal = Student(ep.moments.mean, ep.moments.root)
        u = proposal.draw(limits.PROPOSALS_PER_DRAW * self.count, self.sampler.rng)
        tasks = [(batch, shard == 0, u) for shard, batch in enumerate(self.batches)]
        with stage("Final weights"):
            factors = run_tasks(log_factor, tasks, executor=self.sampler.executor, name="Shard")
        weights = Weights.of(np.sum(factors, axis=0) - proposal.log_density(u))
        if weights.trusted(limits.LEAST_ESS_SHARE * self.count):
            outcome = self._outcome("ep", u[weights.resample(self.count, self.sampler.rng)], [])
            found = note("ep_corrected", "Weights corrected it to the exact posterior.")
        else:
            outcome = self._from_moments(ep, ep.fits)
            found = warning(
                "ep_not_corrected",
                "Importance weights could not correct EP's normal approximation, so the posterior "
                "is far from normal and this result is rough.",
                "Use fewer shards, or one fit.",
            )
        outcome.diagnostics |= weights.diagnostics
        outcome.findings += [found, weights.described()]
        return outcome

    def _outcome(self, method: str, x: Floats, fits: Sequence[ShardFit]) -> Outcome:
        outcome = Outcome(method, self.shared.program, self.shared.completed(x), (len(x),))
        outcome.diagnostics["divergences"] = sum(fit.divergences for fit in fits)
        for number, fit in enumerate(fits, 1):
            outcome.findings += concerning(f"Shard {number}", fit.findings)
        return outcome

    def _with_disagreement(
        self, outcome: Outcome, fits: Sequence[ShardFit], origin: Floats
    ) -> Outcome:
        """Add each shard's own fit, and whether they differ by more than chance."""
        sites = [rules.likelihood_summary(fit, origin) for fit in fits]
        table = rules.disagreement(sites, self.labels)
        own = [
            pd.DataFrame({"shard": k, "param": self.labels, "mean": each.mean, "sd": each.sd})
            for k, each in enumerate((fit.moments for fit in fits), 1)
        ]
        outcome.diagnostics |= {"disagreement": table, "shards": pd.concat(own, ignore_index=True)}
        if len(apart := table[table.p_value < limits.DISAGREEMENT_LEVEL / len(table)]):
            found = (note if outcome.method == "meta" else warning)(
                "shards_disagree",
                f"The shards disagree about {listing(apart.param, 5)} (I² up to "
                f"{apart.i2.max():.0%}). One value may not fit them all.",
                "See the diagnostic `disagreement`, and consider a local parameter or "
                f"{option('combine', 'meta')}.",
            )
            outcome.findings.append(found)
        return outcome
