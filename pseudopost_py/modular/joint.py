"""`Joint`: the program with both modules, sampled with module two tempered."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pseudopost_py.draws import Draws, InMemory
from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.findings import Finding, concerning
from pseudopost_py.model import ModulePartition, Program, Term
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.module_two import ModuleTwo
from pseudopost_py.modular.rate import DataRate, Rate, SuspectRate
from pseudopost_py.modular.sharing import MODULE_TWO, coordinates
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import evenly, robust_spread
from pseudopost_py.progress import stage
from pseudopost_py.sampling import Density, Run, Sampler, Tuning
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
    """`held` are the coordinates of φ, and `points` a few random ones with a finite density."""

    two: ModuleTwo
    rate: Rate
    held: Ints
    points: Floats

    @classmethod
    def of(cls, two: ModuleTwo, rate: DataRate | None, sampler: Sampler) -> Joint:
        """Without a `rate` in the data, module two is the terms of the suspect outcomes."""
        program, partition = two.program, two.partition
        held = np.flatnonzero(partition.held) if partition else coordinates(program, two.shared)[1]
        whole = Density([Term(program)], name="The joint program")
        points = sampler.starts(whole, _PROBES, radius=1.0, jitter=0.1)
        if partition:
            return cls(two, SuspectRate(two.division.weight, partition), held, points)
        assert rate is not None
        joint = cls(two, rate, held, points)
        rate.check(joint.probes, joint.eta)
        if not len(rate.acts_on(joint.probes, joint.eta)):
            raise InputError(
                f"`{rate.name}` multiplies a term that involves only the shared variables. `rate` "
                "must name module two's rate, not module one's."
            )
        return joint

    @property
    def program(self) -> Program:
        return self.two.program

    @property
    def free(self) -> Ints:
        """The coordinates of η."""
        return np.setdiff1d(np.arange(self.program.size), self.held)

    @property
    def eta(self) -> Floats:
        return self.points[:, self.free]

    @property
    def probes(self) -> Density:
        """The conditionals at the φ of `points`."""
        return self.rows(self.points[:, self.held])

    def rows(self, u: Floats, gamma: float = 1.0) -> Density:
        """Return the conditionals at unconstrained values of φ, with module two tempered."""
        rows = Density([Term(self.program)], None, self.free, u, u[:, :0], MODULE_TWO)
        return self.rate.at(rows, gamma)

    def completed(self, u: Floats, point: int = 0) -> Floats:
        """Return whole points with these values of φ, and the η of one of `points`."""
        whole: Floats = np.tile(self.points[point], (len(u), 1))
        whole[:, self.held] = u
        return whole

    def draws(self, u: Floats, lengths: tuple[int, ...]) -> Draws:
        """Return unconstrained values of φ as draws of the shared variables."""
        names = self.program.parameters
        columns = names.select(self.two.shared)
        values = self.program.constrain(self.completed(u), columns, strict=False)
        return Draws(names.take(columns), InMemory(values), lengths)

    def separable(self) -> bool:
        """Say whether η and φ are independent at rate 0, so that any fixed η gives module one."""
        if partition := self.two.partition:
            return not partition.auxiliary.any()
        grid = np.broadcast_to(self.eta, (len(self.eta), *self.eta.shape))
        values = self.rows(self.points[:, self.held], 0).log_density(grid)
        if not np.isfinite(values).all():
            return False
        interaction = values - values[:1] - values[:, :1] + values[0, 0]
        return bool(np.abs(interaction).max() <= 1e-12 * np.abs(values).max() + 1e-12)

    def module_one(self, point: int = 0) -> Density:
        """Return the density of φ, and of as much of η as has to be integrated out of it."""
        free: Ints
        if partition := self.two.partition:
            terms, free = partition.module_one, np.flatnonzero(partition.held | partition.auxiliary)
        else:
            terms = list(self.rate.at(Density.of(self.program), 0).terms)
            free = self.held if self.separable() else np.arange(self.program.size)
        fixed = np.delete(self.points[[point]], free, axis=1)
        return Density(terms, None, free, fixed, name="Module one")

    def module_one_given(self, u: Floats) -> Density:
        """Return module one at values of φ, as a function of what is to be integrated out."""
        first = self.module_one()
        free = np.setdiff1d(first.coordinates, self.held)
        fixed = np.delete(self.completed(u), free, axis=1)
        return replace(first, free=free, fixed=fixed, given=u[:, :0])

    def sample(self, gamma: float, count: int, sampler: Sampler) -> JointFit:
        """Draw φ from π(φ) π(η̃|φ) exp(ν L + γ ν′ M), with at least `count` draws in all."""
        count = max(count, limits.FEWEST_JOINT_DRAWS)
        if gamma:
            return self._phi(*self.tempered_run(gamma, count, sampler), count)
        if self.two.partition:
            return self._fit_module_one(self.two.partition, count, sampler)
        try:
            if not self.separable():
                check_tails(self.rows(self.points[:1, self.held], 0), self.eta[:1])
            return self._phi(first := self.module_one(), self._run(first, 0, count, sampler), count)
        except Improper as error:
            cause = "With module two's rate at 0 the program is improper, so it is not module one."
            raise Improper(cause, ask_for_modules()) from error

    def tempered_run(self, gamma: float, count: int, sampler: Sampler) -> tuple[Density, Run]:
        """Return the density of (φ, η̃) at a positive γ, and its chains."""
        name = f"The joint fit at gamma {gamma:g}"
        density = self.rate.at(Density([Term(self.program)], name=name), gamma)
        if len(self.free):
            check_tails(self.rows(self.points[:1, self.held], gamma), self.eta[:1])
        return density, self._run(density, gamma, count, sampler)

    def _phi(self, density: Density, run: Run, count: int) -> JointFit:
        u, lengths = run.flat(count)
        phi = u[:, np.searchsorted(density.coordinates, self.held)]
        return JointFit(phi, lengths, concerning(density.name, run.findings()))

    def _run(self, density: Density, gamma: float, count: int, sampler: Sampler) -> Run:
        with stage(density.name):
            tuning = self._warm_chains(density, gamma, sampler)._replace(thin=limits.JOINT_THINNING)
            return sampler.sample(density, tuning, count, limits.JOINT_TIME)

    def _fit_module_one(self, partition: ModulePartition, count: int, sampler: Sampler) -> JointFit:
        """Fit it with η held, at a value that rules out no φ.

        The program's checks still run on what it computes from η, as on `real<lower=0> rate = phi
        + eta`. One that failed would be a wall that module two has put in module one.
        """
        point = 0
        for _ in range(2):
            first = self.module_one(point)
            check_tails(first, self.points[[point]][:, first.coordinates])
            fit = self._phi(first, self._run(first, 0, count, sampler), count)
            centre, some = fit.u.mean(axis=0), fit.u[evenly(count, limits.WALL_PROBES)]
            outer, whole = centre + limits.WALL_STRETCH * (some - centre), Density(first.terms)
            allowed = np.array(
                [np.isfinite(whole.log_density(self.completed(outer, k))) for k in range(_PROBES)]
            )
            if (allowed[point] == allowed.any(axis=0)).all():
                return fit
            point = int(allowed.sum(axis=1).argmax())
        raise InputError(
            "Module one cannot be fitted apart: the program rejects some of its values because of "
            f"{listing(sorted(partition.own))}, by a `reject` or by the bounds of a transformed "
            f"parameter. Remove that check, or pass module one's draws as {option('upstream')}."
        )

    def _warm_chains(self, density: Density, gamma: float, sampler: Sampler) -> Tuning:
        """Scout with twice the chains, since a conflict between the modules makes false modes."""
        starts = sampler.starts(density, 2 * sampler.chain_count, radius=1.0)
        tuning = Tuning(starts, np.ones((1, density.size, 1)), SCOUT_WARMUP, adapt_metric=True)
        if gamma:  # Half of them come by way of what is nearly the cut.
            mild, half = self.rate.at(density, gamma / 100), starts[::2]
            ends = sampler.chains(mild, tuning._replace(starts=half), 1, SCOUT_DEPTHS[1]).draws[
                :, 0
            ]
            starts[::2] = np.where(np.isnan(ends), half, ends)
        return sampler.warm_up(density, tuning)

    def check_has_module_one(self, upstream: Density, sampler: Sampler) -> None:
        """Refuse a program whose module one plainly differs from the φ of `upstream`'s rows."""
        theirs = upstream.fixed
        try:
            own = self.sample(0, 2 * limits.FEWEST_JOINT_DRAWS, sampler).u
            own = own[:, ~np.isin(self.held, upstream.coordinates)]
        except ComputationError:
            if not self.separable():
                return  # It is η's prior that is improper, so nothing can be told.
            own = np.full_like(theirs, np.nan)
        slack, spread = (
            limits.OTHER_MODULE_ONE + 6 / np.sqrt(len(theirs)),
            robust_spread(theirs, 0),
        )
        shift = (np.median(own, axis=0) - np.median(theirs, axis=0)) / spread
        if not (np.abs([shift, np.log(robust_spread(own, 0) / spread)]) < slack).all():
            raise InputError(
                "With module two switched off, `model` does not give the shared variables the "
                "distribution that `upstream` has. It must be the joint program of both modules, "
                "or module two alone with the shared variables declared in `data`."
            )
