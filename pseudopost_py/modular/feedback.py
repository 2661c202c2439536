"""log m(w|φ), the feedback that the cut removes, as a function to evaluate at any φ.

m(w|φ) is the integral of module two over η. It is found by importance sampling from the Laplace
fit, with common random numbers: every φ gets the same noise. That makes the estimate a fixed,
smooth function of φ, and cancels the part of its error that does not depend on φ.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError, option
from pseudopost_py.findings import Finding, warning
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.modes import Anchors, find_anchors
from pseudopost_py.modular.weighing import Weighed
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import log_sum_exp
from pseudopost_py.numerics.proposals import Proposal
from pseudopost_py.numerics.student import t_noise
from pseudopost_py.progress import stage
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.sampling.batches import in_batches


class Integral(NamedTuple):
    """`power` times the log integral of the conditionals that `rows` makes from values of φ."""

    power: float
    rows: Callable[[Floats], Density]
    anchors: Anchors
    noise: Floats

    @classmethod
    def of(
        cls,
        power: float,
        rows: Callable[[Floats], Density],
        phi: Floats,
        advice: str,
        sampler: Sampler,
    ) -> Integral:
        """Find the modes around the draws `phi`; `advice` ends the error if there are none."""
        survey = rows(_survey(phi))
        anchors = find_anchors(survey, sampler) if survey.size <= limits.MOST_FOR_LAPLACE else None
        if anchors is None or not anchors.complete or not anchors.modes.found.any(axis=1).all():
            raise ComputationError(
                "m(w|φ) comes from a Laplace fit, which needs module two to be smooth, with a few "
                f"modes and at most {limits.MOST_FOR_LAPLACE} parameters; here it is not.",
                advice,
            )
        return cls(power, rows, anchors, np.empty((0, survey.size)))

    def redrawn(self, count: int, rng: np.random.Generator) -> Integral:
        """Return it with `count` new points of noise, in antithetic pairs."""
        half = t_noise(rng, (count // 2, self.noise.shape[1]))
        return self._replace(noise=np.stack([half, -half], axis=1).reshape(count, -1))

    def log_values(self, phi: Floats, sampler: Sampler | None = None) -> Floats:
        """Return (rows, 2): the value, and Laplace's alone. They are NaN where there is no mode."""
        function, (count, size) = partial(_integrate, self.anchors, self.noise), self.noise.shape
        if sampler is None:
            return self.power * function(self.rows(phi), None)
        parts = in_batches(function, self.rows(phi), size * (count + size), sampler)
        return self.power * np.concatenate(parts)


class Feedback(NamedTuple):
    """A sum of integrals. The errors are standard deviations over φ of what is wrong with it."""

    integrals: Sequence[Integral]
    error: float
    laplace_error: float

    @classmethod
    def calibrated(
        cls, integrals: Sequence[Integral], phi: Floats, rng: np.random.Generator
    ) -> Feedback:
        """Use the fewest points at which four independent estimates agree around `phi`."""
        for count in limits.INTEGRAL_POINTS:
            trials = [[each.redrawn(count, rng) for each in integrals] for _ in range(4)]
            values = [[each.log_values(_survey(phi)) for each in trial] for trial in trials]
            sums = np.sum(values, axis=1)
            sums -= sums.mean(axis=1, keepdims=True)
            error = float(np.sqrt(sums[..., 0].var(axis=0, ddof=1).mean()))
            if error < limits.SMALL_LOG_M_ERROR:
                break
        return cls(trials[0], error, float(np.std(sums[..., 0].mean(axis=0) - sums[0, :, 1])))

    def log_values(self, phi: Floats, sampler: Sampler) -> Floats:
        """Return the sum at each row of `phi`; NaN where module two has no mode."""
        with stage("m(w|φ)"):
            total: Floats = np.sum(
                [e.log_values(phi, sampler)[:, 0] for e in self.integrals], axis=0
            )
        return total

    def checked_log_values(self, phi: Floats, sampler: Sampler, advice: str) -> Floats:
        values = self.log_values(phi, sampler)
        if np.isnan(values).any() or not self.error < limits.HOPELESS_LOG_M_ERROR:
            raise ComputationError(
                "m(w|φ) cannot be computed at every draw of the shared variables: module two has "
                "no mode there, or is far from normal.",
                advice,
            )
        return values

    @property
    def diagnostics(self) -> dict[str, float]:
        return {"log_m_error": self.error, "log_m_laplace_error": self.laplace_error}

    def findings(self, advice: str) -> list[Finding]:
        text = (
            f"The log weights have an error of about {self.error:.2f}, as module two is far from "
            "normal; means may be off by that many standard deviations."
        )
        return [warning("log_m_error", text, advice)] * (self.error > limits.LARGE_LOG_M_ERROR)


def use_power() -> str:
    return f"{option('kind', 'power')} on the joint program needs no m(w|φ)."


def _survey(phi: Floats) -> Floats:
    return phi[:: -(-len(phi) // limits.SURVEY)]


def _integrate(anchors: Anchors, noise: Floats, rows: Density, _: Sampler | None) -> Floats:
    modes, count = anchors.modes_of(rows), len(noise)
    found = np.flatnonzero(modes.found.any(axis=1))
    rows, proposal = rows.take(found), Proposal.at(modes.take(found))
    points = proposal.points(
        np.broadcast_to(noise, (len(rows), *noise.shape)),
        np.broadcast_to((np.arange(count) + 0.5) / count, (len(rows), count)),
    )
    values = np.full((len(modes.found), 2), np.nan)
    values[found, 0] = log_sum_exp(Weighed.at(rows, proposal, points).log_weights) - np.log(count)
    with_constants = proposal.modes._replace(height=rows.log_density(proposal.modes.point))
    values[found, 1] = log_sum_exp(with_constants.log_mass())
    return values
