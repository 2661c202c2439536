"""`Closure`: the parameters that module one needs, and the prior terms that are theirs.

Module one needs the elements in its likelihood, and whatever their priors and bounds are made of.
A prior term is that of the parameters on its left side. docs/cut.md states the rules.
"""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.language.flow import NameSet, flow_of
from pseudopost_py.language.nodes import CDF_SUFFIXES, Node
from pseudopost_py.language.sites import Site
from pseudopost_py.model.involvement import Involvement
from pseudopost_py.numerics.arrays import Bools


class Closure:
    """Starts from the coordinates `needed`, and follows their priors upward.

    Attributes
    ----------
    needed
        The unconstrained coordinates of φ.
    priors
        The sites of their prior.
    auxiliary
        Coordinates of η whose density is in one site with that of φ, as when `a ~ normal(mu, tau)`
        has groups of both modules. Module one integrates them out.
    """

    def __init__(self, involvement: Involvement, needed: Bools) -> None:
        self.involvement, self.model = involvement, (model := involvement.model)
        self.needed, self.auxiliary = needed.copy(), np.zeros_like(needed)
        self._sites = [s for s in model.sites(~model.likelihood) if involvement.parameters([s])]
        self._involved = cache(lambda site: involvement.of([site]))
        lefts = (self._lefts(s) for s in self._sites if _densities(s) and model.runs[s.number])
        self._with_a_density = frozenset().union(*(each for each in lefts if len(each) == 1))
        count = -1
        while count < (count := int(self.needed.sum())):
            bounds = involvement.in_constraints_of(self.variables) - self.variables
            self.needed |= involvement.coordinates(bounds)
            for site in self._sites:
                if _densities(site) or not site.densities:
                    self.needed |= self._parents(site) if self._is_of_phi(site) else False
        verdicts = {site: self._is_of_phi(site) for site in self._sites}
        if unclear := [s for s in self._sites if verdicts[s] is None and model.runs[s.number]]:
            raise self._joint_prior(unclear[0])
        self._of_eta = [s for s in self._sites if not verdicts[s] and self._runs(s)]
        self.priors = [s for s in self._sites if verdicts[s] and not self._normalises(s)]
        for site in self.priors:
            self.auxiliary |= self._integrated(site)

    @property
    def variables(self) -> NameSet:
        """The parameters of which module one needs any element."""
        return self.involvement.variables(self.needed)

    def _lefts(self, site: Site) -> NameSet:
        """Name the parameters on the left of a site's densities; without any, all that it has."""
        lefts = flow_of(each.children[0] for each in _densities(site)).parameters
        return (lefts or site.flow.parameters).intersection(self.involvement.places)

    def _sides(self, site: Site) -> tuple[NameSet, NameSet]:
        """Split a site's left side into the parameters that module one needs and the others."""
        lefts, of_phi = self._lefts(site), set[str]()
        for name in lefts & self.variables:
            at = self.involvement.places[name]
            used = self.needed[at] if self.needed[at].all() else self._involved(site)[at]
            if (used & self.needed[at]).any() or not used.any():
                of_phi.add(name)
        return frozenset(of_phi), lefts - of_phi

    def _is_of_phi(self, site: Site) -> bool | None:
        """Say whether a site is part of the prior of φ; None if that is unclear.

        With both modules on its left, as in `eta - phi ~ ...`, it is the density of the one that
        has no other.
        """
        of_phi, others = self._sides(site)
        if not of_phi or not others:
            return bool(of_phi)
        if site.densities and not _densities(site):  # It truncates a density that involves η.
            return False
        if self._separates(site):
            return True
        phi_lacks, others_lack = (bool(each - self._with_a_density) for each in (of_phi, others))
        if phi_lacks != others_lack:
            return phi_lacks
        # Under a flat prior on φ, a difference or a ratio is the density of a parameter that is as
        # long and has no other term at all.
        lacking, sizes = others - self._with_a_density, self.involvement.coordinates
        running = filter(self._runs, self._sites)
        elsewhere = (self._lefts(s) for s in running if s.statement is not site.statement)
        alone = lacking and not lacking & frozenset().union(*elsewhere)
        is_as_long = sizes(lacking).sum() >= sizes(of_phi).sum()
        return False if _is_of_a_function(site) and alone and is_as_long else None

    def _separates(self, site: Site) -> bool:
        """Say whether a site is a function of φ plus one of η, as `[a, b] ~ normal(0, 1)` is."""
        lefts = self._lefts(site)
        is_list = len(lefts) == 1 or (_densities(site) and not _is_of_a_function(site))
        if not is_list or self.involvement.parameters([site]) - lefts:
            return False
        return not self._interacting(site, self.needed).any()

    def _interacting(self, site: Site, coordinates: Bools) -> Bools:
        return self.involvement.interacting([self.involvement.term([site])], coordinates)

    def _parents(self, site: Site) -> Bools:
        """Return the coordinates that a site's density of φ is conditional on."""
        of_phi, whole = self._sides(site)[0], self.involvement.coordinates
        if self.needed[whole(self.involvement.parameters([site]))].all():
            return self.needed
        if self.needed[own := whole(of_phi)].all() and not self._separates(site):
            return self._involved(site)
        return self._interacting(site, own & self.needed) & ~own

    def _integrated(self, site: Site) -> Bools:
        """Return the coordinates of η that a site ties to φ, if they can be integrated out.

        That takes a normalised density of elements that are independent, given φ.
        """
        whole, variables = self.involvement.coordinates, self.model.reading.variables
        if self.needed[whole(self.involvement.parameters([site]))].all() or self._separates(site):
            return np.zeros_like(self.needed)
        rest, lefts = self._involved(site) & ~self.needed, self._lefts(site)
        names = self.involvement.variables(rest)
        if names and not (
            names <= lefts
            and _is_plain(site)
            and all(variables[name].is_unbounded for name in names)
            and not self._interacting(site, whole(lefts) & self.needed)[rest].any()
        ):
            raise split_variable(lefts | names, f"{self.model.quoted([site])} ties them together")
        return rest

    def _normalises(self, site: Site) -> bool:
        """Say whether a term of φ alone is the normalising constant of a density of η.

        Such are `-normal_lccdf(phi | 0, 1)` for a bound at φ, and the `-log(tau)` of a density that
        is written out. Left in module one, they would be feedback.
        """
        if _densities(site) or not self._runs(site):
            return False
        own, involvement = site.flow.parameters, self.involvement
        eta = frozenset(involvement.places) - self.variables
        bounded = {name for name in eta if involvement.in_constraints_of([name]) & own}
        rivals = [each for each in self._of_eta if each.flow.parameters & (own | bounded)]
        # A normalising constant depends on nothing that its density does not.
        given = involvement.parameters(rivals) | involvement.in_constraints_of(bounded)
        if involvement.parameters([site]) - given:
            return False
        if site.densities:
            return self._truncates(site, rivals)
        stretched = (each.name for each in self.model.rewrite.stretched if not each.is_unbounded)
        uniform = bounded.intersection(stretched) - self._with_a_density
        if not (uniform or any(map(_lacks_its_constant, rivals))):
            return False
        return self._completes_eta(site, list(filter(_lacks_its_constant, rivals)), eta)

    def _completes_eta(self, site: Site, rivals: Sequence[Site], eta: NameSet) -> bool:
        """Say whose a bare term is, by the elements that it counts or else by its statement."""
        variables, own = self.model.reading.variables, self.involvement.parameters([site])
        counted = [
            bool(site.flow.counts & flow_of(variables[name] for name in names).extents)
            for names in (eta, self.variables)
        ]
        if sum(counted) == 1:
            return counted[0]
        beside = (s for s in self._sites if s.statement is site.statement and s is not site)
        owners = {s in rivals for s in beside if s.flow.parameters > own and _lacks_its_constant(s)}
        plain = (self._lefts(s) for s in self._sites if _is_plain(s) and self._runs(s))
        # If the parameter has no density of its own, this term may well be that.
        if owners == {False} or (owners == {True} and own <= frozenset().union(*plain)):
            return owners.pop()
        raise self._unclear_constant(site)

    def _runs(self, site: Site) -> bool:
        return bool(self.model.runs[site.number])

    def _truncates(self, site: Site, rivals: Sequence[Site]) -> bool:
        """Say whether a `_lcdf` or `_lccdf` term goes with one of the densities `rivals`."""
        forms = set(map(_form, site.densities))
        alike = [s for s in self._sites if self._runs(s) and forms & set(map(_form, _densities(s)))]
        alike = [s for s in alike if not self._lefts(s) & site.flow.parameters]
        beside = [each for each in alike if each.statement is site.statement]
        owners = {each in rivals for each in beside or alike}
        if len(owners) != 1:
            raise self._unclear_constant(site)
        return owners.pop()

    def _unclear_constant(self, site: Site) -> InputError:
        return InputError(
            f"It is unclear whether {self.model.quoted([site])} is part of the prior of "
            f"{listing(sorted(site.flow.parameters))}, or normalises a prior in module two. Write "
            "either prior with one of Stan's densities, and any truncation as `T[lower, upper]`."
        )

    def _joint_prior(self, site: Site) -> InputError:
        of_phi, others = map(sorted, self._sides(site))
        return InputError(
            f"It is unclear whether {self.model.quoted([site])} is the prior of {listing(of_phi)}, "
            f"in module one, or of {listing(others)}. Write it as a density of one given the "
            f"other. Or pass {option('shared', others)}, if module one is to fix that too."
        )


def split_variable(names: Collection[str], reason: str) -> InputError:
    """Return the refusal of parameters that cannot be divided between the modules."""
    return InputError(
        f"Module one needs only some elements of {listing(sorted(names))}, but {reason}. Declare "
        f"each module's elements as a parameter of its own. Or pass "
        f"{option('shared', sorted(names))}, if module one is to fix them all."
    )


def _densities(site: Site) -> list[Node]:
    """Return a site's densities, or the user's own that it is part of, but no truncations."""
    found = [site.route.density] if site.route.density else site.densities
    return [each for each in found if not each.calls(*CDF_SUFFIXES)]


def _is_plain(site: Site) -> bool:
    """Say whether a site is a density of one parameter, or some of its elements, as declared."""
    roots = [each.children[0].root for each in _densities(site)]
    return bool(roots) and all(root and root.block == "parameters" for root in roots)


def _is_of_a_function(site: Site) -> bool:
    """Say whether a density's left side combines its parameters, and does not merely list them."""
    lefts = [each.children[0] for each in _densities(site)]
    return len(lefts) == 1 and (lefts[0].kind == "binary" or lefts[0].type.is_scalar)


def _lacks_its_constant(site: Site) -> bool:
    """Say whether a site is written out, or is the density of a function of its parameter."""
    return not _is_plain(site) and bool(_densities(site) or not site.densities)


def _form(density: Node) -> tuple[str, NameSet]:
    """Return a density's family and the parameters that it is conditional on."""
    return density.name.rpartition("_")[0], flow_of(density.children[1:]).parameters
