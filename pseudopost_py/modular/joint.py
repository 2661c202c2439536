"""`Joint`: the program with both modules, sampled with module two tempered."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pseudopost_py.draws import Draws, InMemory
from pseudopost_py.errors import ComputationError, InputError, option
from pseudopost_py.findings import Finding, concerning
from pseudopost_py.model import Program, Term
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.rate import Rate
from pseudopost_py.modular.sharing import MODULE_TWO, coordinates
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import robust_spread
from pseudopost_py.progress import stage
from pseudopost_py.sampling import Density, Sampler, Tuning
from pseudopost_py.sampling.improper import Improper, check_tails
from pseudopost_py.sampling.thresholds import SCOUT_DEPTHS, SCOUT_WARMUP

_PROBES = 8


def ask_for_modules() -> str:
    return (
        "Give module two's parameters a proper prior, or pass module one's draws as "
        f"{option('upstream')} and a program of module two alone, with the shared variables in "
        f"`data`, as {option('module_two')}."
    )


class JointFit(NamedTuple):
    """Draws of φ, chain after chain, on the unconstrained scale, and what is wrong with them."""

    u: Floats
    chain_lengths: tuple[int, ...]
    findings: list[Finding]


class Joint(NamedTuple):
    """`probes` are the conditionals at a few random φ, whose coordinates are `held`.

    `eta` is (probes, d): a point at which each has a finite density.
    """

    shared: tuple[str, ...]
    rate: Rate
    held: Ints
    probes: Density
    eta: Floats

    @classmethod
    def of(cls, program: Program, shared: tuple[str, ...], rate: Rate, sampler: Sampler) -> "Joint":
        free, held = coordinates(program, shared)
        whole = Density([Term(program)], name="The joint program")
        u = sampler.starts(whole, _PROBES, radius=1.0, jitter=0.1)
        probes = Density([Term(program)], None, free, u[:, held], u[:, :0], MODULE_TWO)
        rate.check(probes, u[:, free])
        if not len(rate.acts_on(probes, u[:, free])):
            raise InputError(
                f"`{rate.name}` multiplies a term that involves only the shared variables. `rate` "
                "must name module two's rate, not module one's."
            )
        return cls(shared, rate, held, probes, u[:, free])

    def rows(self, u: Floats, gamma: float = 1.0) -> Density:
        """Return the conditionals at unconstrained values of φ, with module two tempered."""
        rows = replace(self.probes, fixed=u, given=u[:, :0])
        return rows if gamma == 1 else rows.with_data(self.rate.times(gamma))

    def draws(self, u: Floats, lengths: tuple[int, ...]) -> Draws:
        """Return unconstrained values of φ as draws of the shared variables."""
        names = self.probes.program.parameters
        columns, eta = names.select(self.shared), np.tile(self.eta[0], (len(u), 1))
        values = self.rows(u).constrain(eta, columns, np.random.default_rng(0))
        return Draws(names.take(columns), InMemory(values), lengths)

    def separable(self) -> bool:
        """Say whether η and φ are independent at rate 0, so that any fixed η gives module one."""
        grid = np.broadcast_to(self.eta, (len(self.eta), *self.eta.shape))
        values = self.rows(self.probes.fixed, 0).log_density(grid)
        if not np.isfinite(values).all():
            return False
        interaction = values - values[:1] - values[:, :1] + values[0, 0]
        return bool(np.abs(interaction).max() <= 1e-12 * np.abs(values).max() + 1e-12)

    def sample(self, gamma: float, count: int, sampler: Sampler) -> JointFit:
        """Draw φ from π(φ) π(η̃|φ) exp(ν L + γ ν′ M), with at least `count` draws in all."""
        probes, name = self.rows(self.probes.fixed, gamma), f"The joint fit at gamma {gamma:g}"
        density = Density(probes.terms, name=name)
        try:
            if gamma == 0 and self.separable():
                density = replace(density, free=self.held, fixed=self.eta[:1])
            else:
                check_tails(probes.take(slice(1)), self.eta[:1])
            with stage(name):
                tuning = self._warm_chains(density, gamma, sampler)._replace(
                    thin=limits.JOINT_THINNING
                )
                count = max(count, limits.FEWEST_JOINT_DRAWS)
                run = sampler.sample(density, tuning, count, limits.JOINT_TIME)
        except Improper as error:
            if gamma:
                raise
            cause = (
                f"With `{self.rate.name}` at 0 the program is improper, so it is not module one."
            )
            raise Improper(cause, ask_for_modules()) from error
        u, lengths = run.flat(count)
        phi = u[:, np.searchsorted(density.coordinates, self.held)]
        return JointFit(phi, lengths, concerning(name, run.findings()))

    def _warm_chains(self, density: Density, gamma: float, sampler: Sampler) -> Tuning:
        """Scout with twice the chains, since a conflict between the modules makes false modes."""
        starts = sampler.starts(density, 2 * sampler.chain_count, radius=1.0)
        tuning = Tuning(starts, np.ones((1, density.size, 1)), SCOUT_WARMUP, adapt_metric=True)
        if gamma:  # Half of them come by way of what is nearly the cut.
            mild, half = density.with_data(self.rate.times(gamma / 100)), starts[::2]
            ends = sampler.chains(mild, tuning._replace(starts=half), 1, SCOUT_DEPTHS[1]).draws[
                :, 0
            ]
            starts[::2] = np.where(np.isnan(ends), half, ends)
        return sampler.warm_up(density, tuning)

    def check_has_module_one(self, upstream: Floats, sampler: Sampler) -> None:
        """Refuse a program whose φ at rate 0 plainly differs from the unconstrained `upstream`."""
        try:
            own = self.sample(0, 2 * limits.FEWEST_JOINT_DRAWS, sampler).u
        except ComputationError:
            if not self.separable():
                return  # It is η's prior that is improper, so nothing can be told.
            own = np.full_like(upstream, np.nan)
        slack, spread = (
            limits.OTHER_MODULE_ONE + 6 / np.sqrt(len(upstream)),
            robust_spread(upstream, 0),
        )
        shift = (np.median(own, axis=0) - np.median(upstream, axis=0)) / spread
        if not (np.abs([shift, np.log(robust_spread(own, 0) / spread)]) < slack).all():
            raise InputError(
                f"With `{self.rate.name}` at 0, `model` does not give the shared variables the "
                "distribution that `upstream` has. It must be the joint program of both modules, "
                "or module two alone with the shared variables declared in `data`."
            )
