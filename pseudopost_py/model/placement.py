"""Find the row of each of the likelihood's terms. docs/programs.md states the rules."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.language import provenance
from pseudopost_py.language.flow import flow_of
from pseudopost_py.language.nodes import Variable
from pseudopost_py.language.outcomes import left_side
from pseudopost_py.language.reading import Reading
from pseudopost_py.language.sites import Site
from pseudopost_py.model.cells import Cells, OutcomeSample
from pseudopost_py.model.thresholds import ALL_ROWS_SHARE, SERIES_SHARE
from pseudopost_py.model.traced import ADD_LOG_LIK, NoUnits, Traced
from pseudopost_py.numerics.arrays import Bools, Floats, Ints

UNPLACED = -1


class Placement:
    """Assigns the likelihood's terms to the nodes of a graph, whose components are the units.

    The first nodes are the rows of the outcomes. More are added for units that are no row, such as
    the passes of a loop with no outcome in it.

    Attributes
    ----------
    node, done
        Each term's node, and whether a rule has dealt with it. One that is in `shared` or `spread`
        is done, but stays `UNPLACED`.
    shared
        Arrays of (term, node, share), for terms that are divided among several nodes.
    spread
        Terms that are divided equally among a sample's rows or, for None, among all units.
    links
        The edges, as pairs of arrays of nodes.
    extra_units
        Descriptions of the added nodes.
    has_multirow_terms, grouped
        Whether some terms depend on several rows; and whether those are groups, not time steps.
    unlinked
        Whether some such terms were put at their last row, with no edge to their other rows.
    """

    def __init__(
        self, traced: Traced, cells: Cells, reading: Reading, sites: Bools, data: Mapping[str, Any]
    ) -> None:
        self.cells, self.reading, self.data = cells, reading, data
        self.sites, self.replay = traced.rewrite.sites, traced.replay(cells)
        self.terms, self.listed_count = traced.terms(self.replay, sites)
        self.node = np.full(len(self.terms.site), UNPLACED)
        self.done = np.zeros(len(self.node), bool)
        self.node_count = cells.rows
        self.links: list[tuple[Ints, Ints]] = []
        self.shared: list[tuple[Ints, Ints, Floats]] = []
        self.spread: list[tuple[int, OutcomeSample | None]] = []
        self.extra_units: list[str] = []
        self.has_multirow_terms = self.grouped = self.unlinked = False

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
        """Return the indices of the terms in `among`, grouped by site."""
        numbers = np.unique(self.terms.site[among])
        return [(self.sites[n], np.flatnonzero(among & (self.terms.site == n))) for n in numbers]

    def _place(self, terms: Ints | Bools | int, nodes: Ints | int) -> None:
        self.node[terms], self.done[terms] = nodes, True

    def _new_nodes(self, count: int) -> int:
        """Add nodes, and return the number of the first."""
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
        """Refuse an outcome that transformed data builds by repeating responses.

        The copies may be several people who gave one response, or one person's several pairs.
        """
        if self.reading.named:
            return
        for site, _ in self._by_site(~self.done):
            copy = site.expression.children[0].root if site.expression.is_density else None
            if not (copy and copy.block == "transformed data" and copy in self.replay.variables):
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
        """Refuse outcomes of different lengths if one's density uses data as long as the other.

        In `z ~ normal(x[subset], 1)` beside `y ~ normal(x, 1)`, z and y are of the same people.
        """
        variables, containers = self.reading.variables, self.reading.containers

        def row_counts(names: Iterable[str]) -> set[Variable]:
            return {s.variable for name in names for s in variables[name].sizes[:1] if s.variable}

        for site, _ in self._by_site(~self.done):
            lefts = frozenset().union(*(left_side(each, containers) for each in site.densities))
            flow = flow_of(given for each in site.densities for given in each.children[1:])
            used = flow.unpooled & containers
            others = [s for s in self.cells.samples if lefts.isdisjoint(s.outcomes)]
            for other in others if len(others) < len(self.cells.samples) else ():
                theirs = row_counts(other.outcomes) - row_counts(lefts)
                if shared := sorted(name for name in used if row_counts([name]) & theirs):
                    raise NoUnits(
                        f"{self.reading.quoted(site.statement)} uses {listing(shared)}, which has "
                        f"the rows of {listing(other.outcomes)}. So these outcomes of different "
                        "lengths are not separate samples, and it is unclear which rows go "
                        f"together. {ADD_LOG_LIK} It can be updated and power-scaled as it is."
                    )

    def _share_tallies(self) -> None:
        """Divide a term like `n[k] * log(p[k])` among the rows that `n[k]` counted.

        That needs each addition to `n[k]` to come from one row, and the additions to sum to it.
        """
        for number, emission in enumerate(self.terms.emissions):
            if emission.tallied is None:
                continue
            variable, elements, totals = emission.tallied
            terms = np.flatnonzero(self.terms.emission == number)
            tallies = self.replay.tallies[variable]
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
        """Return the terms' provenances, pooled over the summands of a hand-written density.

        In `y[t] * eta - log1p_exp(eta)` the second summand may depend on y[t − 1] alone, or on no
        outcome, yet both belong to row t. Summands are siblings if they are scalars in one pass of
        a loop, or the same element of containers in one statement.
        """
        terms, own = self.terms, self.terms.own.copy()
        bare = np.array([not site.densities for site in self.sites])[terms.site]
        placed = provenance.span(own)[:, 1] >= 0
        inheriting = ~self.done & np.where(terms.length > 1, bare | ~placed, bare & placed)
        if not inheriting.any():
            return own
        statements = {site.statement: site.number for site in self.sites}
        statement = np.array([statements[site.statement] for site in self.sites])[terms.site]
        statement[(terms.length == 1) & (terms.iteration > 0)] = -1
        family = _group_numbers(terms.iteration, statement, terms.length, terms.element)
        common = np.full((family.max() + 1, 4), provenance.ABSENT)
        np.maximum.at(common, family[~self.done], own[~self.done])
        own[inheriting] = common[family[inheriting]]
        return own

    def _by_own_cells(self) -> None:
        """Put each term at the last row that it depends on, and link the rows of a wider term.

        Disjoint blocks of consecutive rows are groups, and are linked throughout. Terms that end in
        the same cell overlap, as pairs do, and link their first and last rows. Terms that each end
        in a cell of their own, as the steps of a time series do, link nothing.
        """
        own = self._with_siblings()
        (first, last), cell = self._rows(own), provenance.span(own)[:, 1]
        placed = ~self.done & (last >= 0)
        self._place(placed, last[placed])
        for site, terms in self._by_site(placed & (first < last)):
            lows, highs, self.has_multirow_terms = first[terms], last[terms], True
            covered = highs[0] - lows.min() + 1
            if (highs == highs[0]).all() and covered > ALL_ROWS_SHARE * self.cells.rows:
                how = "is one term of" if len(terms) == 1 else "has terms that each depend on"
                outcomes = listing(sorted(site.flow.data & self.reading.observed.names))
                raise self.refusal(site, f"{how} all the rows of {outcomes}")
            # In a time series the earlier rows have terms of their own, and in a group they do not.
            self.grouped |= bool(np.isin(lows, last[placed]).mean() < SERIES_SHARE)
            order = np.argsort(lows)
            if (highs[order][:-1] < lows[order][1:]).all():  # Blocks of consecutive rows
                inner = np.concatenate([np.arange(*ends) for ends in zip(lows, highs, strict=True)])
                self.links.append((inner, inner + 1))
            elif len(np.unique(cell[terms])) < len(terms):
                self.links.append((lows, highs))
            else:
                self.unlinked = True

    def _by_position(self) -> None:
        """Place a vector of terms that uses no outcome, such as `-exp(eta)`, by position.

        It lines up with a placed vector of the same length, unless that one is indexed by data that
        it does not use. Failing that, it lines up with the rows of a sample of that length. A
        density outside any loop that still has no place gets new nodes.
        """
        terms, containers = self.terms, self.reading.containers - self.reading.observed.names
        references = self._by_site((self.node >= 0) & (terms.length > 1))
        for site, chosen in self._by_site(~self.done & (terms.length > 1)):
            for reference, placed in references:
                outcome = (
                    reference.expression.children[0]
                    if reference.densities
                    else reference.expression
                )
                if (outcome.flow.data - outcome.flow.values) & containers <= site.flow.data:
                    self._align(chosen[~self.done[chosen]], placed)
            chosen = chosen[~self.done[chosen]]
            for sample in self.cells.samples if site.expression.type.rank < 2 else ():
                alike = chosen[(terms.length[chosen] == sample.length) & (len(sample.shape) == 1)]
                self._place(alike, sample.first + terms.element[alike])
            rest = chosen[~self.done[chosen] & (terms.iteration[chosen] == 0)]
            if len(rest) and site.densities:
                self._place(
                    rest, self._new_nodes(int(terms.length[rest].max())) + terms.element[rest]
                )
                self.extra_units.append(f"the terms of line {self._line(site)}")

    def _align(self, terms: Ints, references: Ints) -> None:
        """Give `terms` the nodes of the `references` with the same loop pass, length and index."""
        keys = self.terms.iteration, self.terms.length, self.terms.element
        labels = _group_numbers(*(key[np.r_[references, terms]] for key in keys))
        nodes = np.full(labels.max() + 1, UNPLACED)
        nodes[labels[: len(references)]] = self.node[references]
        found = nodes[labels[len(references) :]]
        self._place(terms[found >= 0], found[found >= 0])

    def _line(self, site: Site) -> int:
        return self.reading.source.place(site.statement.line).line

    def _by_condition(self) -> None:
        """Put a term under `if (y[i] == 0)` at row i."""
        first, last = self._rows(self.terms.context)
        chosen = ~self.done & (first == last)
        self._place(chosen, last[chosen])

    def _counted_sample(self, site: Site) -> OutcomeSample | None:
        """Return the sample whose rows N counts in a term like `-N * log(sigma)`, if any."""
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
        """Put a term with the rows of the innermost enclosing pass of a loop that has any.

        If that pass has several rows they are linked, as a stratum's rows are by its normaliser in
        a conditional logit. A pass of an outermost loop that has no rows is a unit by itself.
        """
        if self.done.all():
            return
        parent = np.array([each.parent for each in self.replay.iterations])
        # The lowest and highest node in each pass, those in its inner loops included.
        least, most = np.full(len(parent), self.node_count), np.full(len(parent), UNPLACED)
        placed = np.flatnonzero(self.node >= 0)
        ancestors = _ancestors(self.terms.iteration[placed], parent)
        for above in ancestors:
            np.minimum.at(least, above, self.node[placed])
            np.maximum.at(most, above, self.node[placed])
        within = self.terms.iteration.copy()  # Moves outward until the pass has a node.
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
        for above in ancestors if tying.any() else ():
            self.links.append((self.node[placed[tying[above]]], most[above[tying[above]]]))
        self._as_passes(np.flatnonzero(~self.done & (within > 0)), within)

    def _as_passes(self, terms: Ints, within: Ints) -> None:
        """Make pass i of an outermost loop over 1:N row i of a sample of N, or else a new node.

        Loops with the same upper bound share their new nodes.
        """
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
        beyond_rows = self.node[terms] >= self.cells.rows
        extra = terms[beyond_rows]
        numbers = self.terms.site[extra]
        for number in np.unique(numbers):
            self.extra_units.append(
                f"the passes of the loop around line {self._line(self.sites[number])}"
            )

    def _outside_loops(self) -> None:
        """Place what is left: a constant, a single observation, or several identical ones."""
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
                self.extra_units.append(f"the {count} alike of line {self._line(site)}")
            else:
                if site.statement not in singles:
                    singles[site.statement] = self._new_nodes(1)
                    self.extra_units.append(f"the single one of line {self._line(site)}")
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


def _group_numbers(*keys: Ints) -> Ints:
    """Number the distinct combinations of `keys` from 0, faster than `np.unique` along an axis."""
    order = np.lexsort(keys)
    starts = np.diff(np.array(keys)[:, order]).any(axis=0)
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.cumsum(np.r_[0, starts])
    return numbers
