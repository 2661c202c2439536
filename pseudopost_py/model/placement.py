"""Find the row of each of the likelihood's terms. docs/programs.md states the rules."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.language import provenance
from pseudopost_py.language.flow import flow_of, union
from pseudopost_py.language.nodes import Variable
from pseudopost_py.language.outcomes import left_side
from pseudopost_py.language.reading import Reading
from pseudopost_py.language.sites import Site
from pseudopost_py.model.cells import Cells, Sample
from pseudopost_py.model.traced import NoUnits, Traced
from pseudopost_py.numerics.arrays import Bools, Floats, Ints

UNPLACED = -1


class Placement:
    """A graph whose nodes are the rows, and such units as are no row. Its components are the units.

    Attributes
    ----------
    node
        Of each term, unless it is in one of the next two.
    shared
        Arrays of (term, node, share), for terms that belong to several nodes.
    spread
        Terms that every row of a sample, or every unit, has an equal part of.
    links
        Pairs of arrays of nodes that are one unit.
    others
        What the nodes beyond the rows are, in words.
    spanning, grouped
        Whether some terms are of several rows; and whether such a term then stands for them all.
    unlinked
        Whether some such terms are at their last row alone, with no link to the others.
    """

    def __init__(
        self, traced: Traced, cells: Cells, reading: Reading, sites: Bools, data: Mapping[str, Any]
    ) -> None:
        self.cells, self.reading, self.data = cells, reading, data
        self.sites, self.replay = traced.rewrite.sites, traced.replay(cells)
        self.terms, self.listed = traced.terms(self.replay, sites)
        self.node = np.full(len(self.terms.site), UNPLACED)
        self.done = np.zeros(len(self.node), bool)
        self.node_count = cells.rows
        self.links: list[tuple[Ints, Ints]] = []
        self.shared: list[tuple[Ints, Ints, Floats]] = []
        self.spread: list[tuple[int, Sample | None]] = []
        self.others: list[str] = []
        self.spanning = self.grouped = self.unlinked = False

    def are_multivariate(self) -> bool:
        """Say whether every term is a density of several cells."""
        first, last = -self.terms.own[:, 0], self.terms.own[:, 1]
        densities = all(site.expression.is_density for site, _ in self._by_site(~self.done))
        return densities and bool((first < last).all())

    def place_terms(self) -> None:
        """Apply the rules in turn, each to the terms that the earlier ones left."""
        self._refuse_repeated_cells()
        self._refuse_overlapping_samples()
        self._share_tallies()
        self._by_own_cells()
        self._by_position()
        self._by_condition()
        self._by_iteration()
        self._outside_loops()

    def _by_site(self, among: Bools) -> list[tuple[Site, Ints]]:
        numbers = np.unique(self.terms.site[among])
        return [(self.sites[n], np.flatnonzero(among & (self.terms.site == n))) for n in numbers]

    def _place(self, terms: Ints | Bools | int, nodes: Ints | int) -> None:
        self.node[terms], self.done[terms] = nodes, True

    def _new_nodes(self, count: int) -> int:
        self.node_count += count
        return self.node_count - count

    def _rows(self, of: Ints) -> tuple[Ints, Ints]:
        """Return the first and last row of each provenance; the last is negative if it has none."""
        span = provenance.span(of)
        return -span[..., 0] // self.cells.per_row, span[..., 1] // self.cells.per_row

    def refusal(self, site: Site, problem: str) -> NoUnits:
        return NoUnits(
            f"{self.reading.quoted(site.statement)} {problem}, so the likelihood has no "
            "independent units. If the data do have such units, give the program a `log_lik` with "
            "an entry for each. It can be updated and power-scaled as it is."
        )

    def _refuse_repeated_cells(self) -> None:
        """Copies of a response may be several people who gave it, or one person's pairs."""
        for site, _ in () if self.reading.named else self._by_site(~self.done):
            copy = site.expression.children[0].root if site.expression.is_density else None
            if (
                copy is None
                or copy.block != "transformed data"
                or copy not in self.replay.variables
            ):
                continue
            first, last = self.replay.variables[copy].reshape(-1, 4)[:, :2].T
            cells = last[(last >= 0) & (last == -first)]
            if len(np.unique(cells)) < len(cells):
                sources = sorted(copy.flow.values & self.reading.observed.names)
                raise InputError(
                    f"The outcome of {self.reading.quoted(site.statement)} repeats values of "
                    f"{listing(sources)}. If each copy is another unit, as when response patterns "
                    f"are expanded by their counts, pass `observed={[copy.name]}`. If copies "
                    f"belong to the unit that they came from, pass `observed={sources}`."
                )

    def _refuse_overlapping_samples(self) -> None:
        """Samples are not separate if one uses the other's rows, as a subset of its people does."""
        variables, containers = self.reading.variables, self.reading.containers

        def counts(names: Iterable[str]) -> set[Variable]:
            return {s.variable for name in names for s in variables[name].sizes[:1] if s.variable}

        for site, _ in self._by_site(~self.done):
            lefts = frozenset().union(*(left_side(each, containers) for each in site.densities))
            flow = union(*(given.flow for each in site.densities for given in each.children[1:]))
            used = flow.unpooled & containers
            others = [s for s in self.cells.samples if lefts.isdisjoint(s.outcomes)]
            for other in others if len(others) < len(self.cells.samples) else ():
                theirs = counts(other.outcomes) - counts(lefts)
                if shared := sorted(name for name in used if counts([name]) & theirs):
                    raise NoUnits(
                        f"{self.reading.quoted(site.statement)} uses {listing(shared)}, which has "
                        f"the rows of {listing(other.outcomes)}. So these outcomes of different "
                        "lengths are not separate samples, and it is unclear which rows go "
                        "together. Give the program a `log_lik` with an entry for each independent "
                        "unit. It can be updated and power-scaled as it is."
                    )

    def _share_tallies(self) -> None:
        """A term that is a count times a value goes to the rows that were counted."""
        for number, emission in enumerate(self.terms.emissions):
            if emission.tallied is None:
                continue
            variable, elements, totals = emission.tallied
            terms, tallies = (
                np.flatnonzero(self.terms.emission == number),
                self.replay.tallies[variable],
            )
            element, amount, source = (np.array([t[k] for t in tallies]) for k in range(3))
            first, last = self._rows(source.reshape(-1, 4))
            added = np.bincount(element.astype(int), amount, elements.max() + 1)[elements]
            cancels = np.isin(element[amount != 0], elements[totals == 0]).any()
            if (first != last).any() or cancels or not np.allclose(added, totals):
                continue
            order = np.argsort(element, kind="stable")
            starts, ends = np.searchsorted(element[order], [elements, elements + 1])
            for term in terms[totals[self.terms.element[terms]] != 0]:
                at = self.terms.element[term]
                own = order[starts[at] : ends[at]]
                self.shared.append((np.full(len(own), term), last[own], amount[own] / totals[at]))
            self.done[terms] = True

    def _with_siblings(self) -> Ints:
        """Return the provenances, with the parts of a density that is written by hand made alike.

        In `y[t] * eta - log1p_exp(eta)` the second part may depend on y[t − 1] alone, or on no
        outcome. Parts are siblings if they are scalars of one pass of a loop, or elements in the
        same place of one statement's containers.
        """
        terms, own = self.terms, self.terms.own.copy()
        bare = np.array([not site.densities for site in self.sites])[terms.site]
        placed = provenance.span(own)[:, 1] >= 0
        takers = ~self.done & np.where(terms.length > 1, bare | ~placed, bare & placed)
        if not takers.any():
            return own
        statements = {site.statement: site.number for site in self.sites}
        statement = np.array([statements[site.statement] for site in self.sites])[terms.site]
        statement[(terms.length == 1) & (terms.iteration > 0)] = -1
        keys = np.column_stack([terms.iteration, statement, terms.length, terms.element])
        order = np.lexsort(keys.T)
        family = np.empty(len(own), np.intp)
        family[order] = np.cumsum(np.r_[0, np.diff(keys[order], axis=0).any(axis=1)])
        common = np.full((family.max() + 1, 4), provenance.ABSENT)
        np.maximum.at(common, family[~self.done], own[~self.done])
        own[takers] = common[family[takers]]
        return own

    def _by_own_cells(self) -> None:
        """A term of several rows goes to the last, if it is the only one there to end in that cell.

        That suits a group, and one step of a time series. Otherwise the terms overlap, as pairs
        do, and the rows that they tie together are one unit.
        """
        own = self._with_siblings()
        (first, last), cell = self._rows(own), provenance.span(own)[:, 1]
        placed = ~self.done & (last >= 0)
        self._place(placed, last[placed])
        for site, terms in self._by_site(placed & (first < last)):
            lows, highs, self.spanning = first[terms], last[terms], True
            if (highs == highs[0]).all() and 2 * (highs[0] - lows.min() + 1) > self.cells.rows:
                how = "is one term of" if len(terms) == 1 else "has terms that each depend on"
                raise self.refusal(site, f"{how} all the rows of {self._outcomes_of(site)}")
            # In a time series the earlier rows have terms of their own, and in a group they do not.
            self.grouped |= bool(np.isin(lows, last[placed]).mean() < 0.5)
            order = np.argsort(lows)
            if (highs[order][:-1] < lows[order][1:]).all():  # Blocks of consecutive rows
                inner = np.concatenate([np.arange(*ends) for ends in zip(lows, highs, strict=True)])
                self.links.append((inner, inner + 1))
            elif len(np.unique(cell[terms])) < len(terms):
                self.links.append((lows, highs))
            else:
                self.unlinked = True

    def _outcomes_of(self, site: Site) -> str:
        return listing(sorted(site.flow.data & self.reading.observed.names))

    def _by_position(self) -> None:
        """A vector of terms without cells is in the order of others, or of the rows, if as long.

        Those others must be picked out by no index that the vector does not use too.
        """
        terms, containers = self.terms, self.reading.containers - self.reading.observed.names
        leaders = self._by_site((self.node >= 0) & (terms.length > 1))
        for site, chosen in self._by_site(~self.done & (terms.length > 1)):
            for leader, led in leaders:
                outcome = leader.expression.children[0] if leader.densities else leader.expression
                if (outcome.flow.data - outcome.flow.values) & containers <= site.flow.data:
                    self._follow(chosen[~self.done[chosen]], led)
            chosen = chosen[~self.done[chosen]]
            for sample in self.cells.samples if site.expression.type.rank < 2 else ():
                alike = chosen[(terms.length[chosen] == sample.length) & (len(sample.shape) == 1)]
                self._place(alike, sample.first + terms.element[alike])
            rest = chosen[~self.done[chosen] & (terms.iteration[chosen] == 0)]
            if len(rest) and site.densities:
                self._place(rest, self._new_nodes(terms.length[rest].max()) + terms.element[rest])
                self.others.append(f"the terms of line {self._line(site)}")

    def _follow(self, terms: Ints, leaders: Ints) -> None:
        """Place `terms` as the leaders in the same pass of a loop, and the same position, are."""
        keys = np.column_stack([self.terms.iteration, self.terms.length, self.terms.element])
        labels = np.unique(keys[np.r_[leaders, terms]], axis=0, return_inverse=True)[1].ravel()
        nodes = np.full(labels.max() + 1, UNPLACED)
        nodes[labels[: len(leaders)]] = self.node[leaders]
        found = nodes[labels[len(leaders) :]]
        self._place(terms[found >= 0], found[found >= 0])

    def _line(self, site: Site) -> int:
        return self.reading.source.place(site.statement.line).line

    def _by_condition(self) -> None:
        """A term under `if (y[i] == 0)` is of row i."""
        first, last = self._rows(self.terms.context)
        chosen = ~self.done & (first == last)
        self._place(chosen, last[chosen])

    def _counted_sample(self, site: Site) -> Sample | None:
        """Return the sample whose every row has an equal part of a term like `-N * log(sigma)`."""
        if site.flow.data & self.reading.containers:
            return None
        counts = site.route.flow.counts if site.densities else site.flow.counts
        for sample in self.cells.samples:
            sizes = [s for name in sample.outcomes for s in self.reading.variables[name].sizes]
            own = counts <= flow_of(sizes).counts
            if own and any(len(sizes) == 1 or self.data[name] in sample.shape for name in counts):
                return sample
        return None

    def _by_iteration(self) -> None:
        """Join a term to the rows of the innermost pass of a loop that has any.

        They then are one unit, as a stratum's rows are through its normaliser in a conditional
        logit. A pass of an outermost loop that has no rows is a unit by itself.
        """
        if self.done.all():
            return
        iterations = self.replay.iterations
        parent = np.array([each.parent for each in iterations])
        least, most = np.full(len(parent), self.node_count), np.full(len(parent), UNPLACED)
        placed = np.flatnonzero(self.node >= 0)
        for above in _ancestors(self.terms.iteration[placed], parent):
            np.minimum.at(least, above, self.node[placed])
            np.maximum.at(most, above, self.node[placed])
        within = self.terms.iteration.copy()
        while (rising := (most[within] < 0) & (parent[within] > 0)).any():
            within[rising] = parent[within[rising]]
        for site, terms in self._by_site(~self.done & ((least != most)[within] | (within == 0))):
            if sample := self._counted_sample(site):
                self.spread += [(term, sample) for term in terms]
                self.done[terms] = True
        joining = ~self.done & (within > 0) & (most[within] >= 0)
        self._place(joining, most[within[joining]])
        tying = np.zeros(len(parent), bool)
        tying[within[joining]] = (least != most)[within[joining]]
        for above in _ancestors(self.terms.iteration[placed], parent) if tying.any() else ():
            self.links.append((self.node[placed[tying[above]]], most[above[tying[above]]]))
        self._as_passes(np.flatnonzero(~self.done & (within > 0)), within)

    def _as_passes(self, terms: Ints, within: Ints) -> None:
        """Loops of equal length share their rows, with each other and with outcomes as long."""
        rows = {
            sample.length: sample.first for sample in self.cells.samples if len(sample.shape) == 1
        }
        nodes: dict[object, int] = {}
        for term, number in zip(terms.tolist(), within[terms].tolist(), strict=True):
            each = self.replay.iterations[number]
            if each.last in rows and each.value > 0:
                self._place(term, rows[each.last] + each.value - 1)
                continue
            key = (each.last, each.value) if each.loop else number
            if key not in nodes:
                nodes[key] = self._new_nodes(1)
            self._place(term, nodes[key])
        for number in np.unique(self.terms.site[terms[self.node[terms] >= self.cells.rows]]):
            self.others.append(
                f"the passes of the loop around line {self._line(self.sites[number])}"
            )

    def _outside_loops(self) -> None:
        """What is left is a constant, a single observation, or some identical ones."""
        singles: dict[object, int] = {}
        for site, terms in self._by_site(~self.done):
            counts, flow = site.route.flow.counts, site.flow
            is_observation = site.densities or flow.values & self.reading.observed.names
            if not flow.parameters:
                self.spread += [(term, None) for term in terms]
            elif flow.summaries or len(counts) > 1 or len(terms) > 1 or not is_observation:
                raise self.refusal(site, "has a term that belongs to no one row")
            elif counts and site.densities:  # As in `N_censored * normal_lccdf(U | mu, sigma)`
                count = int(self.data[next(iter(counts))])
                nodes = self._new_nodes(count) + np.arange(count)
                self.shared.append((np.repeat(terms, count), nodes, np.ones(count) / count))
                self.others.append(f"the {count} alike of line {self._line(site)}")
            else:
                if site.statement not in singles:
                    singles[site.statement] = self._new_nodes(1)
                    self.others.append(f"the single one of line {self._line(site)}")
                self._place(terms, singles[site.statement])
        if singles and len(singles) == len(self.used()):
            problem = "has a single number for its outcome, or takes all the data in one term"
            raise self.refusal(self.sites[self.terms.site[self.node.argmax()]], problem)

    def used(self) -> Ints:
        """Return the nodes that have a term, or are linked to one."""
        ends = [end for link in self.links for end in link]
        nodes = [self.node[self.node >= 0], *(each[1] for each in self.shared), *ends]
        return np.flatnonzero(np.bincount(np.concatenate(nodes), minlength=self.node_count))


def _ancestors(iterations: Ints, parent: Ints) -> list[Ints]:
    """Return the iterations themselves, then their parents, and so on to the outermost loop."""
    levels = [iterations]
    while parent[levels[-1]].any():
        levels.append(parent[levels[-1]])
    return levels
