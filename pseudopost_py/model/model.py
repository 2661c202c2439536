"""`Model`: a Stan program on one data set, read as a sum of terms."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.language.flow import Flow, NameSet, union
from pseudopost_py.language.outcomes import left_side
from pseudopost_py.language.reading import Reading, read
from pseudopost_py.language.rewrite import Rewrite
from pseudopost_py.language.sites import Site
from pseudopost_py.model.compiling import R_CONVENTIONS, load_program
from pseudopost_py.model.declared import Agreement, agreement, multiple
from pseudopost_py.model.likelihood import (
    NoLikelihood,
    find_roles,
    no_likelihood,
    observed_in,
    unclear,
)
from pseudopost_py.model.pointwise import Declared, Derived, Pointwise
from pseudopost_py.model.traced import NoUnits, Traced
from pseudopost_py.model.units import find_units
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.mcmc import spread_over
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.program import Program, RejectedRow
from pseudopost_py.stan.source import ModelLike
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.stan.workers import RejectedData

ObservedLike = str | Sequence[str] | None

POINTS = 16
"""At how many points identities between sums of terms are checked."""

# Where no draws are at hand, points are sought as Stan seeks its initial values, around zero and
# then around the first one found. Each search has its radius and its number of tries.
_SEARCHES = ((0.5, POINTS), (2.0, 100), (0.01, 100))
# Sums of the same terms in another order agree to this share of their size.
_ARITHMETIC = 1e-9


class Model:
    """A program with its data. Like `Program`, it pickles and is a context manager.

    Attributes
    ----------
    named
        What the user passed as `observed`.
    name_lli
        The variable that declares the units, if the program has it.
    saved
        For a program without that variable: the sum of the user's own `log_lik` at `points`.
    """

    def __init__(
        self,
        program: Program,
        named: tuple[str, ...] | None = None,
        name_lli: str | None = "log_lik",
    ) -> None:
        self.program, self.named, self.name_lli = program, named, name_lli
        self.saved: Floats | None = None

    @classmethod
    def open(
        cls,
        model: ModelLike,
        data: DataLike | None,
        seed: int | None = None,
        observed: ObservedLike = None,
        name_lli: str | None = "log_lik",
        about: str = "`data`",
    ) -> Self:
        """Compile a program and give it its data, which messages call `about`."""
        named = None if observed is None else outcome_names(observed)
        program = load_program(model, data, seed, named)
        if data is None and (inputs := program.info["inputs"].keys() - R_CONVENTIONS):
            raise InputError(
                f"The model needs its data ({listing(sorted(inputs))}), which a fit does not keep. "
                f"Pass them as {option('data')}."
            )
        return cls(_loaded(program, about), named, name_lli)

    def on(self, data: DataLike, about: str) -> Self:
        """Return the same program, in the same processes, on these data alone."""
        given, known = R_CONVENTIONS | as_data(data), self.program.data
        if missing := [name for name in known if name not in given and np.size(known[name])]:
            raise InputError(f"{about} has no {listing(missing)}, which the model needs.")
        return type(self)(_loaded(self.program.with_data(given), about), self.named, self.name_lli)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.program.close()

    def __getstate__(self) -> dict[str, Any]:
        # What refers to the syntax tree is worked out again on need.
        return {k: v for k, v in vars(self).items() if k not in ("reading", "rewrite", "traced")}

    @cached_property
    def reading(self) -> Reading:
        return read(self.program.source, self.named)

    @cached_property
    def rewrite(self) -> Rewrite:
        fine = self.reading.fine
        return fine if fine.source == self.program.rewritten else self.reading.coarse

    def sites(self, chosen: Bools) -> list[Site]:
        return [site for site in self.rewrite.sites if chosen[site.number]]

    def mask(self, sites: Iterable[Site]) -> Bools:
        """Return which of all the sites these are."""
        return np.isin(np.arange(len(self.rewrite.sites)), [site.number for site in sites])

    def flow(self, chosen: Bools) -> Flow:
        """Return all that some sites depend on."""
        return union(*(site.flow for site in self.sites(chosen & self.runs)))

    def quoted(self, sites: Sequence[Site]) -> str:
        """Return the statements of some sites with their files and lines, for a message."""
        return listing(dict.fromkeys(self.reading.quoted(site.statement) for site in sites), 4)

    def term(self, weights: Floats | Bools, *, jacobian: bool = False) -> Term:
        """Return the part of the target that has these weights on the sites."""
        return Term(self.program, 1.0, jacobian, None, self.rewrite.weights(weights))

    @staticmethod
    def rows_checked(count: int) -> Ints:
        """Return which of so many draws `near` takes."""
        return spread_over(np.arange(count), POINTS)

    def near(self, draws: Floats) -> None:
        """Make the checks at some of these unconstrained draws, unless they have begun."""
        if "points" not in vars(self):
            self.points = draws[self.rows_checked(len(draws))]

    @cached_property
    def points(self) -> Floats:
        """Unconstrained points where the density is finite, if any can be found."""
        rng, size, whole = np.random.default_rng(0), self.program.size, Target([Term(self.program)])
        found = np.empty((0, size))
        for radius, tries in _SEARCHES:
            u = (found[0] if len(found) else 0) + rng.uniform(-radius, radius, (tries, size))
            found = np.vstack([found, u[np.isfinite(whole.log_density(u, strict=False))]])
            if len(found) >= POINTS:
                break
        return found[:POINTS] if len(found) else u[:POINTS]

    @cached_property
    def totals(self) -> Floats:
        """The (points, sites) sums of terms, once they are known to add up to the target.

        Points that Stan rejects are dropped.
        """
        if not (count := len(self.rewrite.sites)):
            raise NoLikelihood("The model adds nothing to its target, so it has no likelihood.")
        weights = self.rewrite.splitting(np.ones(count, bool))
        totals = self.program.sums(self.points, weights, count)
        if not (defined := ~np.isnan(totals).any(axis=1)).any():
            try:
                self.program.sums(self.points[:1], weights, count, strict=True)
                reason = "the target is not a number"
            except RejectedRow as error:
                reason = error.reason
            raise ComputationError(f"Stan rejects all the parameters that were tried: {reason}")
        self.points, totals = self.points[defined], totals[defined]
        whole = Target([Term(self.program, jacobian=False)], constants=True).log_density(
            self.points
        )
        finite = np.isfinite(whole)
        gap, size = (totals[finite].sum(axis=1) - whole[finite]), np.abs(totals[finite]).sum(axis=1)
        if finite.any() and not np.ptp(gap) <= _ARITHMETIC * (1 + size.max()):
            raise ComputationError(
                f"The terms of {self.program.source.place(1).file} do not add up to its target. "
                "That happens if it computes with `target()`, adds to the target from a recursive "
                "function, or drops constants within a mixture.",
                f"Leave {option('model')} out, or change that.",
            )
        return totals

    @cached_property
    def runs(self) -> Bools:
        """Which sites make terms on these data."""
        runs: Bools = (self.totals != 0).any(axis=0)
        return runs

    @cached_property
    def declared(self) -> Declared | None:
        """The program's own `log_lik`."""
        name, names = self.name_lli, self.program.names.variables
        if name and name in names:
            return Declared(self.program, name)
        if name not in (None, "log_lik") and self.saved is None:
            raise InputError(
                f"The model has no `{name}`; it has {listing(names, 40)}. Leave `name_lli` out to "
                "take the units from the model block."
            )
        return None

    @cached_property
    def declared_total(self) -> Floats | None:
        """The sum at `points` of the program's `log_lik`, or of the one that the user gave."""
        self.totals  # noqa: B018  It settles the points.
        return self.declared.total(self.points) if self.declared else self.saved

    @cached_property
    def observed(self) -> NameSet:
        return observed_in(self)

    @cached_property
    def roles(self) -> tuple[Bools, Bools]:
        """Which sites are known to be likelihood, and which of the others are in doubt."""
        return find_roles(self)

    @property
    def likelihood(self) -> Bools:
        """Which sites are likelihood; the others are prior. Refuses a program that is unclear."""
        chosen, doubtful = self.roles
        if doubtful.any():
            raise unclear(self, doubtful)
        return chosen

    def outcomes_of(self, site: Site) -> list[str]:
        """Name the observed variables that a site's terms are of."""
        lefts = (left_side(each, self.reading.containers) for each in site.densities)
        found = frozenset().union(*lefts) & self.observed or site.flow.data & self.observed
        if not found and self.roles[0][site.number]:  # A normaliser, or what `log_lik` has settled
            beside = (s.flow for s in self.rewrite.sites if s.statement is site.statement)
            found = union(*beside).data & self.observed
            if not (found or site.densities):
                found = site.flow.values & self.reading.containers
        return [name for name in self.reading.variables if name in found]

    @property
    def outcomes(self) -> list[str]:
        """The observed variables that the likelihood is of."""
        found = {
            name
            for site in self.sites(self.likelihood & self.runs)
            for name in self.outcomes_of(site)
        }
        return [name for name in self.reading.variables if name in found]

    @property
    def row_counts(self) -> set[str]:
        """The integers that the outcomes are declared as long as, such as N."""
        sizes = (size for name in self.outcomes for size in self.reading.variables[name].sizes[:1])
        return {size.name for size in sizes if size.variable}

    @cached_property
    def traced(self) -> Traced:
        followed = self.flow(self.likelihood).data
        traced = Traced(self.program, self.rewrite, self.points[0], followed)
        # In `(y - u[group] * beta) ~ ...` both are observed, but the rows are those of the longer.
        residuals = [each for each in traced.shapes if each.name in self.reading.observed.residuals]
        longest = max((traced.shapes[each][0] for each in residuals), default=0)
        for outcome in (each for each in residuals if traced.shapes[each][0] < longest):
            del traced.shapes[outcome]
        return traced

    @cached_property
    def derived(self) -> Derived:
        """The units that the model block implies. Raises `NoUnits` if there are none."""
        return self.units_of(self.likelihood)

    def derived_like(self, u: Floats, entries: Floats) -> Derived | None:
        """Return `derived` if it has these (points, units) values at u, but for constants."""
        with suppress(NoUnits):
            if self.derived.size == entries.shape[1]:
                ours, theirs = (each - each[0] for each in (self.derived.at(u), entries))
                return self.derived if multiple(ours.ravel(), theirs.ravel()) else None
        return None

    @property
    def magnitude(self) -> float:
        """The factor that R's `magnitude_adj` puts on the likelihood's terms."""
        is_used = "magnitude_adj" in self.flow(self.likelihood).values
        return float(self.program.data["magnitude_adj"]) if is_used else 1.0

    def units_of(self, sites: Bools) -> Derived:
        """Return the units of some of the likelihood's sites."""
        if not (sites & self.runs).any():
            raise no_likelihood(self)
        if not self.rewrite.fine:
            raise NoUnits(
                "The program could not be split into single terms. Give it a `log_lik` with an "
                "entry for each independent unit."
            )
        if not (self.reading.observed.names or any(s.densities for s in self.sites(sites))):
            raise NoUnits(
                "No data are on the left of a density, so it is unclear what a unit is. Name the "
                f"outcomes with {option('observed')}, from: {listing(sorted(self.observed))}."
            )
        units = find_units(self.traced, self.reading, sites, self.program.data)
        return Derived(self.program, units, self.rewrite.splitting(sites), len(sites))

    @cached_property
    def agreement(self) -> Agreement:
        """How the declared units, if there are any, stand to the likelihood's terms."""
        if self.declared_total is None:
            return Agreement(self.likelihood)
        return agreement(self, self.declared_total)

    @property
    def pointwise(self) -> Pointwise:
        """The units of the whole likelihood: as declared, once checked, or else as implied."""
        return self.declared if self.declared and not self.agreement.partial else self.derived

    def checked(self) -> Self:
        """Return the model, once its roles are clear and any `log_lik` agrees with them."""
        self.likelihood, self.agreement  # noqa: B018
        return self

    def summary(self, units: Pointwise | None = None) -> str:
        """State the reading, as every result does."""
        lines = sorted(
            {
                self.program.source.place(s.statement.line)
                for s in self.sites(self.likelihood & self.runs)
            }
        )
        main = self.program.source.place(1).file
        where = listing((f"line {at.line}" if at.file == main else str(at) for at in lines), 4)
        text = f"Read as the likelihood of {listing(self.outcomes) or 'fixed outcomes'} ({where})"
        with suppress(InputError):  # A likelihood without units can still be updated.
            units = units or (self.pointwise if self.saved is None else None)
        return f"{text}, in {units.size} units: {units.description}." if units else f"{text}."


def outcome_names(observed: str | Sequence[str], argument: str = "observed") -> tuple[str, ...]:
    """Return the names that the user gave as `argument`, once each and in order."""
    names = [observed] if isinstance(observed, str) else observed
    if (
        not isinstance(names, list | tuple | set)
        or not names
        or not all(isinstance(n, str) for n in names)
    ):
        raise InputError(f'`{argument}` must name the outcomes, like ["y"]; got {observed!r:.60}.')
    return tuple(sorted(set(names)))


def _loaded(program: Program, about: str) -> Program:
    """Have Stan read the data, so that a complaint can say which they were."""
    try:
        program.layout  # noqa: B018
    except RejectedData as error:
        program.close()
        raise RejectedData(error.reason, about) from error
    return program
