"""The units that a path predicts: entries of a generated quantity, or an outcome's own terms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pseudopost_py.draws import Draws
from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.model import ModulePartition, ObservedLike, Program
from pseudopost_py.model.declared import multiple
from pseudopost_py.model.model import outcome_names
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.model.suspects import sites_of
from pseudopost_py.model.traced import NoUnits
from pseudopost_py.modular.semi_modular import Modules
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.sampling import Density
from pseudopost_py.stan.names import Names, name_list


@dataclass(frozen=True)
class Scored(ABC):
    """Units of one module, whose log densities count `rate` times in the target.

    `places` are their positions among all the units that are predicted.
    """

    in_module_two: bool
    rate: float
    places: Ints

    @property
    def size(self) -> int:
        return len(self.places)

    @property
    def kept(self) -> list[str]:
        """What a posterior must keep for `at_draws`."""
        return []

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def at_draws(self, draws: Draws, rows: Ints) -> Floats:
        """Return the (units, rows) log densities at some `rows` of the draws."""

    @abstractmethod
    def given(self, rows: Density, eta: Floats) -> Floats:
        """Return them as (units, draws of φ, draws of η)."""


@dataclass(frozen=True)
class Entries(Scored):
    names: Names

    @property
    def kept(self) -> list[str]:
        return list(self.names)

    @property
    def description(self) -> str:
        return f"{self.size} entries of {listing(self.names.variables)}"

    def at_draws(self, draws: Draws, rows: Ints) -> Floats:
        return draws.values(self.names)[rows].T

    def given(self, rows: Density, eta: Floats) -> Floats:
        columns = rows.program.names.select(self.names)
        return np.moveaxis(rows.constrain(eta, columns, np.random.default_rng(0)), 2, 0)


@dataclass(frozen=True)
class OutcomeTerms(Scored):
    units: Pointwise

    @property
    def description(self) -> str:
        return self.units.description

    def at_draws(self, draws: Draws, rows: Ints) -> Floats:
        return self.units.at(unconstrain_draws(self.units.program, draws)[rows]).T

    def given(self, rows: Density, eta: Floats) -> Floats:
        return self.units.at(rows.whole(eta)[0]).T.reshape(-1, *eta.shape[:2])


def computed(program: Program, name_lli: str | Sequence[str] | None) -> list[str]:
    """Return the variables in `name_lli`; none if that is the default, and the program lacks it."""
    known = [*program.info["transformed parameters"], *program.info["generated quantities"]]
    if name_lli is None or (name_lli == "log_lik" and name_lli not in known):
        return []
    names = name_list(name_lli)
    if missing := [name for name in names if name not in known]:
        raise InputError(
            f"The model computes no {listing(missing)}; it has {listing(known, 40) or 'nothing'}. "
            "Set `name_lli` to a generated quantity with each unit's log density, or to None."
        )
    return names


def find_scored(
    modules: Modules, predict: ObservedLike, name_lli: str | Sequence[str] | None, rate_one: float
) -> list[Scored]:
    """Return the units to predict, module by module. Raises `NoUnits` if the outcomes have none."""
    partition, names = modules.two.partition, computed(modules.two.program, name_lli)
    if not partition:
        if predict is not None:
            raise InputError(f"`predict` goes with {option('suspect')}. Otherwise use `name_lli`.")
        return _by_rate(modules, names, rate_one) if names else []
    if predict is None and name_lli is None:
        return []
    if predict is None and names:
        if found := _by_terms(partition, names, modules.rate.value):
            return found
        if name_lli != "log_lik":
            raise InputError(
                f"The entries of {listing(names)} do not add up to either module's likelihood, or "
                "to each in turn. Name the outcomes to score in `predict` instead."
            )
    return _by_outcomes(partition, predict, modules.rate.value)


def _by_outcomes(partition: ModulePartition, predict: ObservedLike, weight: float) -> list[Scored]:
    """By default, a module whose likelihood has no units is left out."""
    model, found, refusal = partition.model, list[Scored](), None
    chosen = model.likelihood
    if predict is not None:
        chosen = sites_of(model, outcome_names(predict, "predict"))
    for second, sites in (False, chosen & partition.trusted), (True, chosen & partition.loss):
        try:
            if (sites & model.runs).any():
                units = model.units_of(sites)
                places = sum(each.size for each in found) + np.arange(units.size)
                found.append(OutcomeTerms(second, weight if second else 1, places, units))
        except NoUnits as error:
            refusal = error
    if refusal and (predict is not None or not found):
        raise refusal
    return found


def _entries(names: Names, second: Bools, rates: Sequence[float]) -> list[Scored]:
    places = [np.flatnonzero(~second), np.flatnonzero(second)]
    return [
        Entries(bool(k), rates[k], at, names.take(at)) for k, at in enumerate(places) if len(at)
    ]


def _by_rate(modules: Modules, variables: list[str], rate_one: float) -> list[Scored]:
    """Module two's entries are those that move with the parameters that the rate acts on."""
    program, joint = modules.two.program, modules.joint
    if joint is None:  # The layout needs a value of the shared data.
        assert modules.upstream is not None
        program = modules.two.given(modules.upstream.take(modules.two.shared, np.arange(1))).program
    columns = program.names.select(variables)
    second = np.ones(len(columns), bool) if joint is None else _move_with_loss(modules, columns)
    return _entries(program.names.take(columns), second, [rate_one, modules.rate.value])


def _move_with_loss(modules: Modules, columns: Ints) -> Bools:
    assert modules.joint is not None
    probes, eta = modules.joint.probes, np.repeat(modules.joint.eta[:, None], 2, axis=1)
    eta[:, 1, modules.rate.acts_on(probes, eta[:, 0])] += 0.01
    values = probes.constrain(eta, columns, np.random.default_rng(0))
    change = np.abs(values[:, 1] - values[:, 0])
    moved: Bools = np.nansum(change, axis=0) > 0
    return moved


def _by_terms(partition: ModulePartition, variables: list[str], weight: float) -> list[Scored]:
    """Divide the entries so that each part is a multiple of a module's terms; none if that fails.

    The entries of one module come first, and those of the other follow.
    """
    model = partition.model
    totals = [model.totals[:, each].sum(axis=1) for each in (partition.trusted, partition.loss)]
    columns = model.program.names.select(variables)
    heads = model.program.constrain(model.points, columns, strict=False).cumsum(axis=1)
    for lead in 0, 1:
        for last in reversed(range(len(columns))):
            rates = [1.0, 1.0]
            factors = [multiple(totals[lead], heads[:, last])]
            if factors[0] and last + 1 < len(columns):
                factors.append(multiple(totals[1 - lead], heads[:, -1] - heads[:, last]))
            if all(factors):
                for module, factor in zip((lead, 1 - lead), factors, strict=False):
                    rates[module] = (factor or 1) * (weight if module else 1)
                second = (np.arange(len(columns)) <= last) == bool(lead)
                return _entries(model.program.names.take(columns), second, rates)
    return []
