"""`Joint`: the program with both modules, sampled with module two tempered."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pseudopost_py.draws.summary import sampling_problems
from pseudopost_py.draws.table import Draws, InMemory
from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.improper import Improper, check_axes
from pseudopost_py.modular.long_chains import CHAINS, fit, short_run
from pseudopost_py.modular.pilot import robust_spread
from pseudopost_py.modular.rate import Rate
from pseudopost_py.modular.sharing import coordinates
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.program import Program

ASK_FOR_MODULES = (
    "Give module two's parameters a proper prior, or pass module one's draws as `upstream=` and a "
    "program of module two alone, with the shared variables in `data`, as `module_two=`."
)


class Tempered(NamedTuple):
    """Draws of φ, chain after chain, on the unconstrained scale, and what is wrong with them."""

    u: Floats
    problems: tuple[str, ...]


class Joint(NamedTuple):
    """`probes` holds a few random φ, at which `eta`, a (probes, d) array, has a finite density."""

    shared: tuple[str, ...]
    rate: Rate
    probes: Conditionals
    eta: Floats

    @classmethod
    def of(
        cls, program: Program, shared: tuple[str, ...], rate: Rate, rng: np.random.Generator
    ) -> "Joint":
        program = program.with_data(rate.times(1))
        free, held = coordinates(program, shared)
        whole = _chains(program, np.arange(program.size), np.zeros((2 * CHAINS, program.size)))
        u = whole.feasible(rng.uniform(-1, 1, (len(whole), program.size)), rng)
        probes = Conditionals(program, free, held, u[:, held], whole.given, whole.numbers)
        rate.check(probes, u[:, free])
        if not len(rate.acts_on(probes, u[:, None, free])):
            raise InputError(
                f"`{rate.name}` multiplies a term that involves only the shared variables. `rate` "
                "must name module two's rate, not module one's."
            )
        return cls(shared, rate, probes, u[:, free])

    def rows(self, u: Floats, gamma: float = 1.0) -> Conditionals:
        """Return the conditionals at unconstrained values of φ, with module two tempered."""
        rows = replace(self.probes, fixed=u, given=u[:, :0], numbers=np.arange(len(u)))
        return rows if gamma == 1 else rows.with_data(self.rate.times(gamma))

    def draws(self, u: Floats, lengths: tuple[int, ...]) -> Draws:
        """Return unconstrained values of φ as draws of the shared variables."""
        names = self.probes.program.parameters
        columns = names.select(self.shared)
        eta = np.broadcast_to(self.eta[0], (len(u), 1, self.probes.size))
        values = self.rows(u).constrain(eta, columns, np.random.default_rng(0))[:, 0]
        return Draws(names.take(columns), InMemory(values), lengths)

    def separable(self) -> bool:
        """Say whether η and φ are independent at rate 0, so that any fixed η gives module one."""
        grid = np.broadcast_to(self.eta, (len(self.eta), *self.eta.shape))
        values = self.rows(self.probes.fixed, 0).log_density(grid)
        if not np.isfinite(values).all():
            return False
        interaction = values - values[:1] - values[:, :1] + values[0, 0]
        return bool(np.abs(interaction).max() <= 1e-12 * np.abs(values).max() + 1e-12)

    def sample(self, gamma: float, count: int, rng: np.random.Generator) -> Tempered:
        """Draw φ from π(φ) π(η̃|φ) exp(ν L + γ ν′ M), with at least `count` draws in all."""
        probes = self.rows(self.probes.fixed, gamma)
        u = np.empty((len(probes), probes.program.size))
        u[:, probes.held], u[:, probes.free] = probes.fixed, self.eta
        alone = gamma == 0 and self.separable()
        moving = probes.held if alone else np.arange(u.shape[1])
        chains, starts = _chains(probes.program, moving, u), u[:, moving]
        try:
            if not alone:
                check_axes(probes.take(slice(1)), self.eta[:1])
            if gamma:  # Half the chains come by way of the cut, since a conflict makes false modes.
                mild = chains.take(slice(CHAINS)).with_data(self.rate.times(gamma / 100))
                starts[:CHAINS] = short_run(mild, starts[:CHAINS], rng)
            draws, divergent = fit(chains, starts, np.searchsorted(moving, probes.held), count, rng)
        except Improper as error:
            if gamma == 0:
                raise Improper(
                    f"With `{self.rate.name}` at 0 the program is improper, so it is not "
                    f"module one. {ASK_FOR_MODULES}"
                ) from error
            raise
        phi = self.draws(draws, (len(draws) // CHAINS,) * CHAINS)
        found = sampling_problems(phi, phi.names.variables)
        if divergent:
            found.append(f"{divergent} transitions diverged. Reparameterise the model.")
        return Tempered(draws, tuple(f"The joint fit at gamma {gamma:g}: {each}" for each in found))

    def check_has_module_one(self, upstream: Floats, rng: np.random.Generator) -> None:
        """Refuse a program whose φ at rate 0 plainly differs from `upstream` (u)."""
        try:
            own = self.sample(0, 2000, rng).u
        except ComputationError:
            if not self.separable():
                return  # It is η's prior that is improper, so nothing can be told.
            own = np.full_like(upstream, np.nan)
        slack, spread = 0.3 + 6 / np.sqrt(len(upstream)), robust_spread(upstream, 0)
        shift = (np.median(own, axis=0) - np.median(upstream, axis=0)) / spread
        if not (np.abs([shift, np.log(robust_spread(own, 0) / spread)]) < slack).all():
            raise InputError(
                f"With `{self.rate.name}` at 0, `model` does not give the shared variables the "
                "distribution that `upstream` has. It must be the joint program of both modules, "
                "or module two alone with the shared variables declared in `data`."
            )


def _chains(program: Program, moving: Ints, u: Floats) -> Conditionals:
    """Return a row for each chain, in which the coordinates that are not `moving` stay at `u`."""
    still = np.setdiff1d(np.arange(program.size), moving)
    return Conditionals(program, moving, still, u[:, still], u[:, :0], np.zeros(len(u), np.intp))
