"""`UpdatedPosterior`, and the `Outcome` of a method that it is made from."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.draws import Draws, InMemory
from pseudopost_py.errors import check_count, listing
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.model import Program
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.results import Hash, Options, Posterior
from pseudopost_py.results.columns import declared_bounds, output, reported_by_default
from pseudopost_py.sampling import Density, Run
from pseudopost_py.sampling.importance import Resampled
from pseudopost_py.stan.names import Names
from pseudopost_py.updating.moments import Approximation, History
from pseudopost_py.updating.thresholds import FEWEST_DRAWS, LARGE_ERROR, NOISE_MARGIN, ROUGHEST_LP


class WeightedDraws(NamedTuple):
    """Draws of the parameters, and perhaps `lp__`, with unnormalised log weights."""

    draws: Draws
    log_weights: Floats


@dataclass(eq=False, repr=False, kw_only=True)
class UpdatedPosterior(Posterior):
    """The `Posterior` of an update. Pass it whole to the next one, which uses what it remembers.

    Attributes
    ----------
    particles
        After `psis`, the weighted draws before resampling, so that chains resample only once.
    moments
        The best normal approximation known, if better than the draws alone give.
    history
        The normal approximations that earlier steps rested on, whose errors remain.
    """

    particles: WeightedDraws | None = None
    moments: Approximation | None = None
    history: tuple[Approximation, ...] = ()


@dataclass
class Outcome:
    """Unconstrained draws of a program, and all that a method has to say of them.

    `lp` is their log density, by which a later update checks its `data`.
    """

    method: str
    program: Program
    u: Floats
    chain_lengths: tuple[int, ...]
    diagnostics: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    lp: Floats | None = None
    particles: WeightedDraws | None = None
    moments: Approximation | None = None
    history: tuple[Approximation, ...] = ()

    @classmethod
    def sampled(cls, method: str, program: Program, run: Run, count: int) -> Outcome:
        diagnostics = {"divergences": run.verdict.divergences}
        return cls(method, program, *run.flat(count), diagnostics, run.findings())

    @classmethod
    def proposed(cls, method: str, program: Program, drawn: Resampled) -> Outcome:
        k, size = float(drawn.weights.k), float(drawn.weights.ess)
        text = f"Proposals at the new mode are worth {size:.0f} draws, with Pareto k {k:.2f}."
        diagnostics = {"proposal_k": k, "proposal_ess": size} | drawn.diagnostics
        findings = [note("moved_proposal", text), *drawn.findings]
        return cls(method, program, drawn.u, (len(drawn.u),), diagnostics, findings, drawn.lp)

    @property
    def inherited(self) -> History:
        return History.at(self.history, self.program.layout.unconstrained, self.u)

    def relative_errors(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each mean's Monte Carlo error over all steps, and its bias, in posterior sds."""
        sd = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        noise, bias = self.inherited(values)
        return np.hypot(mcse_mean(values, self.chain_lengths), noise) / sd, bias / sd

    @property
    def worst_error(self) -> float:
        """The largest stated error of an unconstrained mean, by which methods are compared."""
        return float(np.hypot(*self.relative_errors(self.u)).max())

    def posterior[Kind: UpdatedPosterior](
        self,
        kind: type[Kind],
        options: Options,
        columns: Ints,
        title: str,
        sentences: Sequence[str],
        inputs: Sequence[Hash],
        origin: str = "update",
    ) -> Kind:
        """Run the program's other blocks on the draws, and keep these `columns` of its output."""
        program, rng = self.program, options.new_sampler(stream_of(self.u[:8])).rng
        values, findings = output(Density.of(program), self.u, columns, rng)
        names, own = program.names.take(columns), columns < len(program.parameters)
        if self.history:
            findings += self._error_findings(names, values[:, own])
        reported, left_out = (
            (options.named, []) if options.named else reported_by_default(program, names)
        )
        # That of a rough approximation would fail a later check of `data`.
        lp = self.lp if sum(step.roughness for step in self.history) < ROUGHEST_LP else None
        return kind(
            sample=with_lp(names, values, lp, self.chain_lengths, program.seed, origin),
            reported=reported,
            method=self.method,
            diagnostics=self.diagnostics,
            findings=(*self.findings, *findings, *left_out),
            title=title,
            sentences=sentences,
            inputs=inputs,
            ci_level=options.ci_level,
            seed=options.seed,
            inherited=self.inherited if self.history else None,
            particles=self.particles,
            moments=self.moments,
            history=self.history,
            labels=options.naming,
            bounds=declared_bounds(program, names),
        )

    def _error_findings(self, names: Names, parameters: Floats) -> list[Finding]:
        noise, bias = self.relative_errors(parameters)
        total = bias + NOISE_MARGIN * noise
        text = (
            f"Over all steps, no mean should be off by more than {total.max():.2f} standard "
            f"deviations: up to {bias.max():.2f} from non-normality, and {NOISE_MARGIN} Monte "
            f"Carlo errors of up to {noise.max():.2f}."
        )
        found = [note("errors_of_means", text)]
        if len(large := np.flatnonzero(np.hypot(bias, noise) > LARGE_ERROR)):
            text = (
                f"The normal approximation may have moved {listing(names.take(large), 5)} by up "
                f"to {total.max():.2g} posterior standard deviations: it fits the draws poorly, "
                "or is used far out in its tail, or rests on too few draws."
            )
            advice = "See the diagnostics `approximation_error` and `mcse`."
            found.append(warning("large_approximation_error", text, advice))
        return found


def with_lp(
    names: Names,
    values: Floats,
    lp: Floats | None,
    chain_lengths: tuple[int, ...],
    seed: int,
    origin: str = "update",
) -> Draws:
    """Return draws that keep their log density, if it is known."""
    if lp is not None:
        names, values = Names([*names, "lp__"]), np.column_stack([values, lp])
    return Draws(names, InMemory(values), chain_lengths, seed=seed, origin=origin)


def draws_wanted(options: Options, default: int) -> int:
    """Return how many draws a method is to make."""
    check_count("draws", count := options.draws or default, FEWEST_DRAWS)
    return count


def stream_of(past: Floats) -> int:
    """Choose a random stream by a step's input, so that chained steps' errors are independent."""
    return zlib.crc32(np.ascontiguousarray(past).tobytes())
