"""`Passes`: the rounds of fits over all the shards, and the draws that come of them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from pseudopost_py.errors import ComputationError, listing, option
from pseudopost_py.findings import concerning, note, warning
from pseudopost_py.model import Effects
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.progress import stage
from pseudopost_py.results import Posterior
from pseudopost_py.sampling import Sampler
from pseudopost_py.sampling.importance import Resampled
from pseudopost_py.sampling.parallel import run_tasks
from pseudopost_py.sampling.thresholds import MOST_DENSE_METRIC
from pseudopost_py.shards import combine as rules
from pseudopost_py.shards import thresholds as limits
from pseudopost_py.shards.ep import ExpectationPropagation, skewed_noise
from pseudopost_py.shards.exact import ExactWeighting
from pseudopost_py.shards.shard import Job, Natural, ShardFit, fit_shard
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import check_enough
from pseudopost_py.updating.prior import coordinate_labels
from pseudopost_py.updating.result import Outcome
from pseudopost_py.updating.thresholds import DRAWS_PER_COORDINATE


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
        self.weighting = ExactWeighting(batches, count, sampler)
        check_enough(count, len(self.shared.names))

    def in_one_pass(self, combine: str) -> Outcome:
        fits, origin = self._fit_separately(1 / len(self.batches), self.count, is_last=True)
        if combine == "consensus":
            outcome = self._outcome(combine, rules.consensus(fits, origin), fits)
            outcome.history = tuple(fit.moments for fit in fits)
        else:
            normal, between = rules.meta(fits, origin)
            noise = self.sampler.rng.standard_normal((self.count, len(origin)))
            outcome = self._outcome(combine, rules.matched(noise, normal, origin), fits)
            outcome.diagnostics["heterogeneity"] = pd.Series(np.diag(between) ** 0.5, self.labels)
            pooled = origin + normal.mean
            outcome.history = tuple(rules.seen_from(pooled, fit.moments, between) for fit in fits)
        return self._with_disagreement(outcome, fits, origin)

    def by_ep(self, most: int) -> Outcome:
        """Take the cheapest route to the exact posterior, or else EP's own approximation."""
        if not self.has_local:
            route = self._by_surrogate if Effects(self.shared.model).random() else self._by_modes
            if outcome := route(most):
                return outcome
        count = max(min(self.count, limits.FIRST_DRAWS), limits.DRAWS_PER_SHARED * len(self.labels))
        fits, origin = self._fit_separately(1.0, count, is_last=False)
        ep = ExpectationPropagation(self.batches, fits, origin, self.sampler)
        # Weights make the last step exact when nothing is local, so the sites need only be close.
        ep.run(self._fit, count, self.count if self.has_local else count, most)
        outcome = self._from_moments(ep) if self.has_local else self._by_importance_sampling(ep)
        return self._with_disagreement(_traced(outcome, ep.trace, ep.converged), fits, origin)

    def _by_modes(self, most: int) -> Outcome | None:
        """Run EP on Laplace fits. That finds the joint mode, from which weights do the rest."""
        if len(self.labels) > MOST_DENSE_METRIC:
            return None
        try:
            fits, origin = self._fit_separately(1.0, 0, is_last=False, by_mode=True)
            ep = ExpectationPropagation(self.batches, fits, origin, self.sampler)
            ep.run(partial(self._fit, by_mode=True), 0, 0, most)
        except ComputationError:  # Sampling will succeed, or else say what is wrong.
            return None
        if not ep.converged or (drawn := self.weighting.of_the_mode(ep.moments)) is None:
            return None
        return self._with_disagreement(_traced(self._exact(drawn), ep.trace), fits, origin)

    def _by_surrogate(self, most: int) -> Outcome | None:
        """For shards of the same groups, whose effects and their sd are far from jointly normal."""
        count = max(limits.FIRST_DRAWS, DRAWS_PER_COORDINATE * len(self.labels))
        fits, origin = self._fit_separately(1.0, count, is_last=False)
        if (refined := self.weighting.of_a_surrogate(fits[0].end, most)) is None:
            return None
        outcome = _traced(self._exact(refined.drawn), refined.trace)
        outcome.diagnostics["divergences"] = refined.run.verdict.divergences
        outcome.findings += refined.run.findings()
        # No normal can divide this prior out, so the shards seem a little more alike than they are.
        margins = [rules.margins(fit.moments, origin) for fit in fits]
        return self._with_disagreement(outcome, fits, origin, margins)

    def _fit(
        self, jobs: Sequence[Job], label: str, may_be_last: bool, by_mode: bool = False
    ) -> list[ShardFit]:
        report = self.report if may_be_last else None
        jobs = [job._replace(report=report, reported=self.count, by_mode=by_mode) for job in jobs]
        with stage(label):
            fits = run_tasks(fit_shard, jobs, executor=self.sampler.executor, name="Shard")
        self.local = tuple(fit.posterior for fit in fits if fit.posterior)
        return fits

    def _fit_separately(
        self, share: float, count: int, is_last: bool, by_mode: bool = False
    ) -> tuple[list[ShardFit], Floats]:
        """Fit each shard with a `share` of the prior; return an origin near them all too."""
        jobs = [
            Job(batch, share, count, own, keep_draws=is_last)
            for batch, own in zip(self.batches, self.sampler.spawn(len(self.batches)), strict=True)
        ]
        fits = self._fit(jobs, "Separate fits", is_last, by_mode)
        return fits, np.median([fit.moments.mean for fit in fits], axis=0)

    def _from_moments(self, ep: ExpectationPropagation) -> Outcome:
        """Return draws with EP's mean, covariance and skewness."""
        noise = skewed_noise(ep.moments, self.count, self.sampler.rng)
        outcome = self._outcome("ep", rules.matched(noise, ep.product, ep.origin), ep.fits)
        outcome.history = (ep.moments,)
        outcome.diagnostics["skewness"] = pd.Series(np.diag(ep.moments.coskewness), self.labels)
        return outcome

    def _by_importance_sampling(self, ep: ExpectationPropagation) -> Outcome:
        found = self.weighting.of_the_moments(ep.moments)
        if isinstance(found, Resampled):
            return self._exact(found)
        outcome = self._from_moments(ep)
        text = (
            "Importance weights could not correct EP's normal approximation, so the posterior is "
            "far from normal and this result is rough."
        )
        rough = warning("ep_not_corrected", text, "Use fewer shards, or one fit.")
        outcome.diagnostics |= found.diagnostics
        outcome.findings += [rough, found.described()]
        return outcome

    def _exact(self, drawn: Resampled) -> Outcome:
        outcome = self._outcome("ep", drawn.u, [])
        outcome.lp = drawn.lp
        outcome.diagnostics |= drawn.weights.diagnostics | drawn.diagnostics
        corrected = note("ep_corrected", "Weights corrected it to the exact posterior.")
        outcome.findings += [corrected, drawn.weights.described(), *drawn.findings]
        return outcome

    def _outcome(self, method: str, x: Floats, fits: Sequence[ShardFit]) -> Outcome:
        outcome = Outcome(method, self.shared.program, self.shared.completed(x), (len(x),))
        outcome.diagnostics["divergences"] = sum(fit.divergences for fit in fits)
        for number, fit in enumerate(fits, 1):
            outcome.findings += concerning(f"Shard {number}", fit.findings)
        return outcome

    def _with_disagreement(
        self,
        outcome: Outcome,
        fits: Sequence[ShardFit],
        origin: Floats,
        sites: Sequence[Natural] = (),
    ) -> Outcome:
        """Add each shard's own fit, and whether they differ by more than chance."""
        sites = sites or [rules.likelihood_summary(fit, origin) for fit in fits]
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


def _traced(outcome: Outcome, rows: list[dict[str, float]], converged: bool = True) -> Outcome:
    trace = pd.DataFrame(rows)
    outcome.diagnostics |= {"converged": converged, "iterations": len(trace), "trace": trace}
    if converged:
        found = note("ep_converged", f"EP converged in {len(trace)} iterations.")
    else:
        found = warning(
            "ep_not_converged",
            f"EP did not converge in {len(trace)} iterations: the last would change the "
            f"posterior by {trace.change.iloc[-1]:.2g} standard deviations.",
            "Raise `max_iterations`, or use fewer and larger shards.",
        )
    outcome.findings.insert(0, found)
    return outcome
