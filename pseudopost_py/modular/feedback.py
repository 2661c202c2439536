"""log m(w|φ), the feedback that the cut removes, as a function to evaluate at any φ."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.modular.anchors import Anchors, find_anchors
from pseudopost_py.modular.batches import in_batches
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.plan import MOST_FOR_LAPLACE
from pseudopost_py.modular.weighing import Weighed
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import log_sum_exp
from pseudopost_py.numerics.proposals import Proposal, t_noise

_SURVEY = 64
_COUNTS = (16, 64, 256, 1024)
_SMALL_ERROR = 0.03


class Integral(NamedTuple):
    """∫ of a conditional's density over η: Laplace's value, corrected by importance sampling.

    Every φ gets the same (k, d) `noise`. That makes the estimate a fixed, smooth function of φ,
    and cancels the part of its error that does not depend on φ.
    """

    anchors: Anchors
    noise: Floats

    def redrawn(self, count: int, rng: np.random.Generator) -> "Integral":
        half = t_noise(rng, (count // 2, self.noise.shape[1]))
        return self._replace(noise=np.stack([half, -half], axis=1).reshape(count, -1))

    def log_values(self, rows: Conditionals) -> Floats:
        """Return (rows, 2): the corrected value, and Laplace's. They are NaN without a mode."""
        modes = self.anchors.modes_of(rows)
        found = np.flatnonzero(modes.found.any(axis=1))
        rows, proposal, count = rows.take(found), Proposal.at(modes.take(found)), len(self.noise)
        points = proposal.points(
            np.broadcast_to(self.noise, (len(rows), *self.noise.shape)),
            np.broadcast_to((np.arange(count) + 0.5) / count, (len(rows), count)),
        )
        values = np.full((len(modes.found), 2), np.nan)
        values[found, 0] = log_sum_exp(Weighed.at(rows, proposal, points).log_weights) - np.log(
            count
        )
        with_constants = proposal.modes._replace(height=rows.log_density(proposal.modes.point))
        values[found, 1] = log_sum_exp(with_constants.log_mass())
        return values


class Part(NamedTuple):
    """`power` times the log integral of the conditionals that `rows` makes from values of φ."""

    power: float
    rows: Callable[[Floats], Conditionals]
    integral: Integral

    @classmethod
    def of(
        cls,
        power: float,
        rows: Callable[[Floats], Conditionals],
        phi: Floats,
        advice: str,
        rng: np.random.Generator,
    ) -> "Part":
        """Find the modes around the draws `phi`; `advice` ends the error if there are none."""
        survey = rows(_survey(phi))
        anchors = find_anchors(survey, rng) if survey.size <= MOST_FOR_LAPLACE else None
        if anchors is None or not anchors.complete or not anchors.modes.found.any(axis=1).all():
            raise ComputationError(
                "m(w|φ) comes from a Laplace fit, which needs module two to be smooth, with a few "
                f"modes and at most {MOST_FOR_LAPLACE} parameters; here it is not. {advice}"
            )
        return cls(power, rows, Integral(anchors, np.empty((0, survey.size))))


class Feedback(NamedTuple):
    """A sum of parts. The errors are standard deviations over φ of what is wrong with that sum."""

    parts: Sequence[Part]
    error: float
    laplace_error: float

    @classmethod
    def calibrated(cls, parts: Sequence[Part], phi: Floats, rng: np.random.Generator) -> "Feedback":
        """Use the fewest points at which independent estimates of the sum agree around `phi`."""
        for count in _COUNTS:
            trials = [
                [part._replace(integral=part.integral.redrawn(count, rng)) for part in parts]
                for _ in range(4)
            ]
            sums = np.array([_sum(trial, _survey(phi)) for trial in trials])
            sums -= sums.mean(axis=1, keepdims=True)
            error = float(np.sqrt(sums[..., 0].var(axis=0, ddof=1).mean()))
            if error < _SMALL_ERROR:
                break
        return cls(trials[0], error, float(np.std(sums[..., 0].mean(axis=0) - sums[0, :, 1])))

    def log_values(self, phi: Floats, executor: Executor | None) -> Floats:
        """Return the sum at each row of `phi`; NaN where module two has no mode."""
        total, unused = np.zeros(len(phi)), np.random.default_rng(0)
        for power, rows, integral in self.parts:
            count, size = integral.noise.shape
            function, width = partial(_integrate, integral), size * (count + size)
            values = in_batches(function, rows(phi), width, unused, executor, "m(w|φ)")
            total += power * np.concatenate(values)
        return total


def _survey(phi: Floats) -> Floats:
    return phi[:: -(-len(phi) // _SURVEY)]


def _sum(parts: Sequence[Part], phi: Floats) -> Floats:
    terms = [part.power * part.integral.log_values(part.rows(phi)) for part in parts]
    total: Floats = np.sum(terms, axis=0)
    return total


def _integrate(integral: Integral, rows: Conditionals, _: np.random.Generator) -> Floats:
    return integral.log_values(rows)[:, 0]
