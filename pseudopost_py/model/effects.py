"""Which parameters are random effects, by what the program says of them."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

import numpy as np

from pseudopost_py.language.flow import NameSet, flow_of, union
from pseudopost_py.language.nodes import Node
from pseudopost_py.language.outcomes import running
from pseudopost_py.language.sites import Site
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.model.thresholds import (
    ELEMENTS_TRIED,
    FEWEST_GROUPS,
    FEWEST_PEOPLE,
    FEWEST_UNITS,
    LOCAL_SHARE,
    PERTURBATION,
    POPULATION_SPREAD,
)
from pseudopost_py.numerics.arrays import Bools
from pseudopost_py.numerics.mcmc import spread_over
from pseudopost_py.stan.target import Target

if TYPE_CHECKING:
    from pseudopost_py.model.model import Model

_PRODUCTS = ("*", ".*", "fma", "diag_pre_multiply", "diag_post_multiply", "dot_product")
_JOINS = ("append_row", "append_col", "append_array")


class Effects:
    """Finds the random effects. `sizes` has each parameter's number of unconstrained scalars."""

    def __init__(self, model: Model) -> None:
        self.model = model
        columns = model.program.layout.unconstrained.variables
        self.sizes = {name: len(places) for name, places in columns.items()}
        self.priors = model.sites(~model.likelihood & model.runs)
        self.fitted = model.flow(model.likelihood).parameters & set(self.sizes)

    def _largest(self, names: Iterable[str]) -> NameSet:
        present = [name for name in names if name in self.sizes]
        most = max((self.sizes[name] for name in present), default=0)
        return frozenset(name for name in present if self.sizes[name] == most)

    def _subjects(self, site: Site) -> NameSet:
        """Return the parameters that a prior term is the density of: the largest on its left."""
        return self._largest(site.left_parameters or site.flow.parameters)

    def _with_a_prior(self) -> NameSet:
        return frozenset().union(*map(self._subjects, self.priors))

    def learned(self) -> NameSet:
        """Return the containers whose location or scale is another parameter.

        That is `a` in the centred `a ~ normal(mu, tau)`, and `z` in the non-centred `z ~
        std_normal()` if `tau * z` occurs.
        """
        found = self.centred() | self.non_centred()
        return frozenset(name for name in found if self.sizes[name] > 1)

    def centred(self) -> dict[str, NameSet]:
        """Return the containers whose prior involves other parameters, each with those others."""
        found = dict[str, NameSet]()
        for site in filter(self._has_hyperparameters, self.priors):
            others = site.flow.parameters & set(self.sizes) - self._subjects(site)
            for name in (name for name in self._subjects(site) if self.sizes[name] > 1):
                found[name] = found.get(name, frozenset()) | others
        return found

    def _has_hyperparameters(self, site: Site) -> bool:
        """Say whether a prior involves other parameters, not only as `append_row(a, b)` does."""
        joined = (each.children[0] for each in site.densities)
        beside = flow_of(left for left in joined if left.name in _JOINS).parameters
        return bool((site.flow.parameters & set(self.sizes)) - self._subjects(site) - beside)

    def non_centred(self) -> dict[str, NameSet]:
        """Return the parameters that others multiply before use, each with those others."""
        variables, found = self.model.reading.variables, dict[str, NameSet]()
        standard = {
            name
            for site in self.priors
            if not self._has_hyperparameters(site)
            for name in self._subjects(site)
            if variables[name].is_unbounded
        }
        for node in running(self.model.reading.blocks):
            factors = [each.flow.parameters & set(self.sizes) for each in node.children[:2]]
            if node.name in _PRODUCTS and len(factors) == 2 and all(factors):
                scaled = standard & self._largest(both := factors[0] | factors[1])
                scaled -= factors[0] & factors[1]  # A scale does not depend on what it scales.
                for name in scaled if both - scaled else ():
                    found[name] = found.get(name, frozenset()) | (both - scaled)
        for name in self.sizes:
            multiplier = variables[name].constraints.get("multiplier")
            if multiplier and multiplier.flow.parameters:
                found[name] = found.get(name, frozenset()) | multiplier.flow.parameters
        return found

    def _indexings(self) -> list[Node]:
        """Return the expressions like `a[group]`, in which an array of data indexes a parameter."""
        reading = self.model.reading
        return [
            node
            for node in running(reading.blocks)
            if node.kind == "index"
            and node.children[0].flow.parameters
            and flow_of(node.children[1:]).data & reading.containers
        ]

    def indexed_by_data(self) -> NameSet:
        """Return the parameters that an array of data indexes.

        Of those that make up `r` in `r[group]`, that is the largest: the effects, not their sds.
        """
        made_of = (node.children[0].flow.parameters for node in self._indexings())
        return frozenset().union(*map(self._largest, made_of))

    def indices(self, effects: Collection[str]) -> list[str]:
        """Name the arrays of data that index the `effects`, or what is made from them."""
        own = (
            n for n in self._indexings() if not n.children[0].flow.parameters.isdisjoint(effects)
        )
        used = flow_of(each for node in own for each in node.children[1:]).data
        return sorted(used & self.model.reading.containers)

    def _moves_few(self, name: str, units: Pointwise) -> bool:
        """Say whether most of a parameter's elements each move only a few units."""
        places = self.model.program.layout.unconstrained.variables[name]
        tried = spread_over(places, ELEMENTS_TRIED)
        u = np.tile(self.model.points[0], (1 + len(tried), 1))
        u[1 + np.arange(len(tried)), tried] += PERTURBATION
        before, *after = units.at(u)
        shares = (after != before).mean(axis=1)  # Some basis functions may move no unit.
        return bool(np.median(shares) <= LOCAL_SHARE and shares.max() < 1 - LOCAL_SHARE)

    def per_row(self) -> NameSet:
        """Return the parameters that are declared as long as an outcome, or stand in for one."""
        variables, rows = self.model.reading.variables, self.model.row_counts
        long = (name for name in self.sizes if rows & {size.name for size in variables[name].sizes})
        return frozenset(long) | self._missing_values()

    def _missing_values(self) -> NameSet:
        """Return the parameters that fill gaps in an outcome, or are only predictions."""
        densities = self.model.flow(self.model.likelihood).densities
        lefts = [density.children[0].flow for density in densities]
        filling = union(*(left for left in lefts if left.verbatim)).parameters
        return filling & set(self.sizes) | self.learned() - self._upstream()

    def _upstream(self) -> NameSet:
        """Return the parameters that the likelihood, or another one's density, depends on."""
        return self.fitted.union(*(s.flow.parameters - self._subjects(s) for s in self.priors))

    def random(self, units: Pointwise | None = None, shape: tuple[int, ...] = ()) -> list[str]:
        """Name the random effects: `learned` and local to a few units, or as long as the units.

        `shape` is that of the units. Where `units` cannot be computed, the text alone decides.
        """
        names, learned = self.model.program.parameters, self.learned()
        local = learned & self.indexed_by_data() | self._missing_values()
        if units:
            local |= {name for name in learned - local if self._moves_few(name, units)}
        else:
            local |= learned & self.per_row()
        lengths = {size for size in (*shape, int(np.prod(shape))) if size >= FEWEST_UNITS}
        if len(shape) > 1:  # Along the shorter axes of a table lie items, and not units.
            lengths -= set(sorted(shape)[:-1]) - {max(shape)}
        return [name for name in self.sizes if name in local or lengths & set(names.shape(name))]

    def fixed(self, effects: Collection[str]) -> list[str]:
        """Name the other parameters that an index picks from, if they have enough levels."""
        # An outcome that picks elements, as a pattern of missing answers does, makes no groups.
        picked = self.indexed_by_data().difference(effects)
        indexed = {name for name in picked if set(self.indices([name])) - self.model.observed}
        return [n for n, size in self.sizes.items() if n in indexed and size >= FEWEST_GROUPS]

    def of_a_known_population(self, units: Pointwise, others: Collection[str]) -> list[str]:
        """Name the abilities of a Rasch model, as in `theta[person]` with `theta ~ std_normal()`.

        The program writes them as it would fixed effects. They differ in that their prior has about
        their own spread at the model's points, which must be draws. For a normal prior, the mean of
        −(b − b̄) ∂ log p / ∂b over the elements is the ratio of the two variances. Beside
        `others` that are random effects, fewer levels will do.
        """
        found, model, fewest = [], self.model, FEWEST_GROUPS if others else FEWEST_PEOPLE
        for name in self.fixed(others):
            modelled = self.sizes[name] >= fewest and name in self._with_a_prior()
            if modelled and self._moves_few(name, units):
                places = model.program.layout.unconstrained.variables[name]
                prior = Target([model.term(self.densities_of([name]), jacobian=True)], free=places)
                b, slopes = model.points[:, places], prior.gradient(model.points, strict=False)[1]
                ratio = -np.mean((b - b.mean(axis=1, keepdims=True)) * slopes)
                found += [name] if ratio > POPULATION_SPREAD else []
        return found

    def conditioning(self, effects: Iterable[str]) -> list[str]:
        """Name those of `effects` that the likelihood is conditional on.

        Their densities hold information on the global parameters that the likelihood's terms lack.
        """
        variables = self.model.reading.variables
        modelled = self._with_a_prior() | self._missing_values()
        # A value that is missing tells nothing, unless a bound says that it was censored.
        informative = self._upstream() | {
            name for name in self.sizes if variables[name].constraints
        }
        return [name for name in effects if name in modelled & informative]

    def normalisers(self, effects: Collection[str]) -> Bools:
        """Return the sites like `-J * log(tau)`, which come once for each of the `effects`."""
        variables = self.model.reading.variables
        own = flow_of(variables[name] for name in self.sizes if name in effects).extents
        others = flow_of(variables[name] for name in self.sizes if name not in effects).extents
        return self.model.mask(
            site
            for site in self.priors
            if not site.left_parameters
            and (site.flow.counts & own or site.flow.extents & (own - others))
        )

    def densities_of(self, effects: Collection[str]) -> Bools:
        """Return which sites make up the densities of `effects`."""
        own = self.model.mask(
            site for site in self.priors if self._subjects(site).intersection(effects)
        )
        return own | self.normalisers(effects)
