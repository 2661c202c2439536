"""`Traced`: one run of a program, with the origin of each of its terms."""

from collections.abc import Container, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import InputError
from pseudopost_py.language.provenance import overall
from pseudopost_py.language.reading import deep_recursion
from pseudopost_py.language.replay import Emission, Replay, outcome_shapes
from pseudopost_py.language.rewrite import Rewrite
from pseudopost_py.model.cells import Cells, numbered
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.stan.program import Program

ADD_LOG_LIK = "Give the program a `log_lik` with an entry for each independent unit."


class NoUnits(InputError):
    """The likelihood is not a sum over independent units."""


class Terms(NamedTuple):
    """Some terms of a run, as parallel arrays.

    Attributes
    ----------
    position
        A term's place among those that the evaluator lists.
    emission
        The execution of its site that made it, as an index into `emissions`.
    element, length
        Its place among the terms of that execution, and their number.
    iteration
        The pass of a loop that it was made in, as an index into `Replay.iterations`.
    own, context
        The (terms, 4) provenance of the term, and of the conditions and factors around it.
    """

    position: Ints
    site: Ints
    emission: Ints
    element: Ints
    length: Ints
    iteration: Ints
    own: Ints
    context: Ints
    emissions: Sequence[Emission]


class Traced:
    """Runs a program once at `point`, with logging. Only the outcomes in `followed` get cells."""

    def __init__(
        self, program: Program, rewrite: Rewrite, point: Floats, followed: Container[str]
    ) -> None:
        self.rewrite = rewrite
        weights = rewrite.splitting(np.ones(len(rewrite.sites), bool))
        # A row for each term: its site, its position in the log, and its element.
        self._entries, log = program.trace(point, weights)
        shapes, self._log = outcome_shapes(log, rewrite.outcomes)
        pairs = zip(rewrite.outcomes, shapes, strict=True)
        self.shapes = {outcome: shape for outcome, shape in pairs if outcome.name in followed}

    def replay(self, cells: Cells) -> Replay:
        try:
            with deep_recursion():
                return Replay(self.rewrite.steps, self._log, cells.provenances, cells.per_row)
        except (LookupError, ValueError) as error:  # Some operation has been given a wrong shape.
            raise NoUnits(
                "The rows of the outcomes could not be followed through the program. Give it a "
                "`log_lik` with an entry for each independent unit."
            ) from error

    @cached_property
    def counts(self) -> Ints:
        """The number of terms that each site makes."""
        emissions = self.replay(numbered({})).emissions
        each = [emissions[step].unsplit for step in self._entries[:, 1].tolist()]
        weights = [1 if count is None else count for count in each]
        return np.bincount(self.sites, weights, len(self.rewrite.sites)).astype(int)

    @property
    def sites(self) -> Ints:
        """The site of each of the run's terms."""
        return self._entries[:, 0]

    def listed(self, sites: Bools) -> Ints:
        """Return those of the run's terms that the evaluator lists when it splits `sites`."""
        switches = np.array([site.switch for site in self.rewrite.sites])
        return np.flatnonzero(np.isin(switches, switches[sites])[self.sites])

    def terms(self, replay: Replay, sites: Bools) -> tuple[Terms, int]:
        """Return the terms of `sites`, and how many the evaluator lists when it splits those."""
        listed = self._entries[self.listed(sites)]
        position = np.flatnonzero(sites[listed[:, 0]])
        site, step, index = listed[position].T
        steps, emission = np.unique(step, return_inverse=True)
        emissions = [replay.emissions[each] for each in steps.tolist()]
        counts = np.zeros(len(steps), np.intp)
        np.maximum.at(counts, emission, index + 1)
        # An execution has a provenance for each of its terms, or else one that they all share.
        owns = [
            each.own if len(each.own) == count else overall(each.own)[None]
            for each, count in zip(emissions, counts.tolist(), strict=True)
        ]
        lengths = np.array([len(own) for own in owns])
        at = (np.cumsum(lengths) - lengths)[emission] + np.minimum(index, lengths[emission] - 1)
        iteration = np.array([each.iteration for each in emissions])[emission]
        context = np.array([each.context for each in emissions])[emission]
        own = np.concatenate(owns)[at]
        found = position, site, emission, index, counts[emission], iteration, own, context
        return Terms(*found, emissions), len(listed)
