"""Which terms are likelihood and which are prior. docs/programs.md states the rules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from pseudopost_py.language.flow import Flow, NameSet, flow_of
from pseudopost_py.language.nodes import CDF_SUFFIXES, Node
from pseudopost_py.language.outcomes import left_side, truncations
from pseudopost_py.language.reading import Reading
from pseudopost_py.language.sites import Site


class Role(Enum):
    """`DOUBT` is for a term that could as well be either."""

    LIKELIHOOD = auto()
    PRIOR = auto()
    DOUBT = auto()


class Roles:
    """The role of each site, given the `observed` variables and the sites that run on these data.

    A first pass judges each site by its densities and by its dependence on observed data. A second
    judges those that are left, such as `-N * log(sigma)`, by the sites around them.

    Attributes
    ----------
    of
        The role by site.
    rows
        The integers in the data that count the outcomes' rows.
    """

    def __init__(
        self, reading: Reading, sites: Sequence[Site], running: Iterable[Site], observed: NameSet
    ) -> None:
        self.reading, self.observed = reading, observed
        self._truncations = truncations(reading.blocks)
        self._densities = [density for site in sites for density in site.densities]
        firsts = [size for name in observed for size in reading.variables[name].sizes[:1]]
        self.rows = flow_of(firsts).counts
        first_pass = {site: self._by_observed(site) for site in sites}
        self._likelihood = [site for site in running if first_pass[site] is Role.LIKELIHOOD]
        self._likelihood_flow = flow_of(s for s in sites if first_pass[s] is Role.LIKELIHOOD)
        self._others = [site for site in sites if first_pass[site] is not Role.LIKELIHOOD]
        self._siblings: dict[Node, list[tuple[Site, Role | None]]] = defaultdict(list)
        for site, role in first_pass.items():
            self._siblings[site.statement].append((site, role))
        self.of = {site: role or self._by_context(site) for site, role in first_pass.items()}
        if not self._likelihood:  # A likelihood may be written as `theta ~ my_loss(y)`.
            own = (s for s in sites if s.expression.body and self._uses_observed(s.flow))
            self.of |= dict.fromkeys(own, Role.LIKELIHOOD)

    def _uses_observed(self, flow: Flow) -> bool:
        """Say whether a value depends on an outcome. An observed N does not count as a size."""
        return bool(self.observed & (flow.data & self.reading.containers | flow.values))

    def _of_density(self, density: Node) -> Role | None:
        """Return the role that a density has by its left side, if that settles it."""
        left, containers = density.children[0].flow, self.reading.containers
        if density in self._truncations or not density.flow.parameters:
            return None
        if left.parameters:
            return self._of_density_of_parameters(density)
        if self._uses_observed(left):
            return Role.LIKELIHOOD
        if left_side(density, containers) & containers:  # The user has named other outcomes.
            return Role.LIKELIHOOD if self._uses_observed(density.flow) else Role.PRIOR
        if density.calls(*CDF_SUFFIXES):  # It truncates a prior, or censors or truncates data.
            return Role.PRIOR if self._truncates_a_prior(density) else Role.LIKELIHOOD
        # No parameter is discrete, so `1 ~ bernoulli(psi)` can only be an observation.
        return Role.LIKELIHOOD if density.calls("pmf") and not left.values else None

    def _of_density_of_parameters(self, density: Node) -> Role | None:
        """Judge a density whose left side has a parameter: `theta ~ ...` or `y - mu ~ ...`."""
        left = density.children[0].flow
        data = left.verbatim or left.elementwise
        if data & self.observed or (self.reading.named and left.values & self.observed):
            return Role.LIKELIHOOD
        if repeated := self._data_of_reversed_density(density):
            if not self.reading.named:
                return Role.DOUBT
            return Role.LIKELIHOOD if repeated & self.observed else Role.PRIOR
        inner = density.flow.densities - {density}
        if density.body and any(self._of_density(each) is Role.LIKELIHOOD for each in inner):
            return None  # The user's own density holds a likelihood, so its parts decide.
        unclear = self._other_samples(left._replace(values=data)) and not self.reading.named
        return Role.DOUBT if unclear else Role.PRIOR

    def _data_of_reversed_density(self, density: Node) -> NameSet:
        """Return `y` for `mu ~ normal(y, 1)`, where a scalar has a density for each element of y.

        A symmetric density lets a likelihood be written that way round.
        """
        left, *given = density.children
        if density.body or not left.type.is_scalar:
            return frozenset()
        is_fixed = not self._uses_a_local(left)
        varying = [
            each for each in given if each.type.rank or (is_fixed and self._uses_a_local(each))
        ]
        return flow_of(varying).unpooled & self.reading.containers

    def _uses_a_local(self, expression: Node) -> bool:
        """Say whether an expression may differ between the passes of a loop."""
        used = (each.variable for each in expression.walk() if each.variable)
        return any(self.reading.variables.get(each.name) is not each for each in used)

    def _truncates_a_prior(self, tail: Node) -> bool:
        """Say whether some prior has the family and the parameters of this `_lcdf` or `_lccdf`."""

        def form(density: Node) -> tuple[str, NameSet]:
            given = flow_of(density.children[1:])
            return density.name.rpartition("_")[0], given.parameters

        priors = (each for each in self._densities if not each.children[0].flow.values)
        return any(each.children[0].flow.parameters and form(each) == form(tail) for each in priors)

    def _by_observed(self, site: Site) -> Role | None:
        """Return the role that the observed variables give a site, or None if it has none."""
        roles = {self._of_density(density) for density in site.densities} - {None}
        if len(roles) > 1:
            return Role.LIKELIHOOD if self.reading.named else Role.DOUBT
        if roles:
            return roles.pop()
        if site.densities and site.densities <= self._truncations:
            return None
        if site.route.density:
            return self._of_density(site.route.density) or self._by_dependence(site)
        return self._by_dependence(site)

    def _by_dependence(self, site: Site) -> Role | None:
        """Judge a term by whether it depends on an outcome, where no density settles its role."""
        if not self._uses_observed(site.flow):
            return None
        # Beside a density of y, a penalty that uses sd(y) may be a prior scaled to the data.
        pooled = self.observed & site.flow.summaries and not self.observed & site.flow.elementwise
        direct = self._uses_observed(site.statement.flow) or site.statement.flow.extents & self.rows
        modelled = any(self._of_density(each) is Role.LIKELIHOOD for each in self._densities)
        # The members of a tuple are not told apart, and only some of them may be outcomes.
        tupled = all(self.reading.variables[n].type.slots for n in self.observed & site.flow.data)
        unclear = (tupled or (pooled and not direct)) and modelled and site.flow.parameters
        return Role.DOUBT if unclear and not self.reading.named else Role.LIKELIHOOD

    def _sized_by(self, names: Iterable[str], counts: NameSet) -> NameSet:
        """Return those of the variables that have a size computed from one of `counts`."""
        variables = self.reading.variables
        return frozenset(
            name for name in names if any(s.flow.counts & counts for s in variables[name].sizes)
        )

    def _other_samples(self, flow: Flow) -> NameSet:
        """Return the containers in `flow` that could be outcomes, though they are not observed.

        That excludes those as long as a parameter in it, like `scales` in `beta ./ scales`.
        """
        data = flow.values & self.reading.containers - self.observed
        sizes = flow_of(self.reading.variables[name] for name in flow.parameters).extents
        return data - self._sized_by(data, sizes - self.rows)

    def _by_context(self, site: Site) -> Role:
        """Judge a term that depends on nothing observed, such as `-N * log(sigma)`.

        It is likelihood if it is the rest of a density that is written out by hand. That shows in
        its being there once for each row, and in involving the likelihood's parameters.
        """
        flow, siblings = site.flow, self._siblings[site.statement]
        beside = [other for other, role in siblings if role is Role.LIKELIHOOD]
        beside_prior = any(role is Role.PRIOR for _, role in siblings)
        # A constant or a truncation goes with the rest of its statement.
        if not flow.parameters or (site.densities and (beside or beside_prior)):
            return Role.LIKELIHOOD if beside and not beside_prior else Role.PRIOR
        if "use_priors" in flow.data:
            return Role.PRIOR
        row_data = self._sized_by(flow.data & self.reading.containers, self.rows)
        row_parameters = self._sized_by(flow.parameters, self.rows)
        fitted = flow.parameters & self._likelihood_flow.parameters
        per_row = bool((flow.counts | flow.extents) & self.rows and fitted)
        # A penalty may grow with the rows too, as `N * lambda * abs(beta)` does.
        times_row_count = flow.counts & self.rows and not site.densities
        may_be_penalty = times_row_count and flow.values - flow.counts - self._likelihood_flow.data
        if any(not other.densities for other in beside):  # Its statement has a bare loss.
            if row_data or (per_row and row_parameters <= self._parameters_with_a_prior()):
                return Role.DOUBT if may_be_penalty and not row_data else Role.LIKELIHOOD
            unclear = not self.rows or self._other_samples(flow)
            return Role.DOUBT if unclear else Role.PRIOR
        by_hand = any(not other.densities for other in self._likelihood)
        if row_data or self._other_samples(flow):
            settled = self.reading.named and not (row_data and by_hand)
            return Role.PRIOR if settled else Role.DOUBT
        if not per_row or row_parameters or beside_prior:
            return Role.PRIOR
        # It could also be the normaliser of a hand-written density of per-row random effects.
        effects = [s for s in self._others if self._sized_by(s.flow.parameters, self.rows)]
        if any(other.statement is site.statement for other in effects):
            return Role.PRIOR
        if any(other.flow.parameters & flow.parameters for other in effects):
            return Role.PRIOR if self.reading.named and not by_hand else Role.DOUBT
        # A built-in density needs no such term unless truncated.
        if times_row_count and not by_hand:
            return Role.PRIOR if self.reading.named else Role.DOUBT
        return Role.DOUBT if may_be_penalty else Role.LIKELIHOOD

    def may_be_a_density_of_effects(self, site: Site) -> bool:
        """Say whether a term involves a parameter for each row that has no other density."""
        return bool(
            self._sized_by(site.flow.parameters, self.rows) - self._parameters_with_a_prior()
        )

    def _parameters_with_a_prior(self) -> NameSet:
        priors = (each for each in self._densities if self._of_density(each) is Role.PRIOR)
        return flow_of(each.children[0] for each in priors).parameters
