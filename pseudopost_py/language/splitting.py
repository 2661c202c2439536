"""Split an expression that is added to the target into its terms.

The recursion distributes over signs, sums and scalar factors, and inlines the user's functions. So
`-0.5 * (dot_self(y - mu) + square(mu))` becomes two sites with the factor −0.5: one has a term for
each element of `square(y - mu)`, and the other a single term.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from pseudopost_py.language import assignments
from pseudopost_py.language.accumulators import can_accumulate
from pseudopost_py.language.dataflow import is_sum
from pseudopost_py.language.densities import element_text, elementwise, operation, term_text
from pseudopost_py.language.flow import Flow, flow_of
from pseudopost_py.language.nodes import INT, REAL, Node
from pseudopost_py.language.printing import Line, braced, text_of
from pseudopost_py.language.provenance import NOTHING, Provenance, overall
from pseudopost_py.language.replay import Emission, Replay
from pseudopost_py.language.resolving import passed_to
from pseudopost_py.language.sites import ROUTE_ARGUMENTS, Route, Site
from pseudopost_py.language.tracing import Probe

if TYPE_CHECKING:
    from pseudopost_py.language.statements import Rewriter


class Splitter:
    """Writes the Stan that sends the terms of one `statement` along a route."""

    def __init__(self, rewriter: Rewriter, statement: Node) -> None:
        self.rewriter, self.statement, self.line = rewriter, statement, statement.line

    def split(self, node: Node, route: Route) -> list[Line]:
        """Return the Stan that emits the terms of `node`. What cannot be split becomes one site."""
        first = node.children[0] if node.children else node
        if node.kind == "unary" and node.name != "!":
            return self.split(first, _negated(route) if node.name == "-" else route)
        if node.kind == "binary" and node.name in ("+", "-") and self._has_summands(node):
            second = _negated(route) if node.name == "-" else route
            return self.split(first, route) + self.split(node.children[1], second)
        if not self.rewriter.fine or not node.type.is_numeric:
            return self.leaf(node, route)
        # Within a loop, a sum with no outcome or density in it is a predictor, and stays whole.
        if is_sum(node) and (
            not route.depth or node.flow.densities or self.rewriter.uses_outcome(node)
        ):
            return self._sum(node, route)
        if node.kind == "binary" and (lines := self._product(node, route)):
            return lines
        if node.kind == "ternary" and not first.flow.parameters:
            arms = [partial(self.split, arm) for arm in node.children[1:]]
            return self.rewriter.branch(first, arms, _with_flow(route, first, direct=False))
        if _reads_accumulator(node):
            return self._copy_ledger(node, route)
        if self._can_inline(node, route):
            return self._inline(node, route)
        return self.density(node, route) if node.is_density else self.leaf(node, route)

    def _has_summands(self, node: Node) -> bool:
        """Say whether to split `a + b`: scalars always, containers only if they hold densities."""
        ranks = {child.type.rank for child in node.children}
        return ranks == {0} or (len(ranks) == 1 and bool(node.flow.densities))

    def _sum(self, node: Node, route: Route) -> list[Line]:
        if node.name == "sum":
            return self.split(node.children[0], route)
        if node.name == "mean":
            count = operation("num_elements", node.children[0])
            count.flow = Flow(counts=count.flow.extents)
            return self._scaled(count, "/", partial(self.split, node.children[0]), route)
        vectors = [
            c if c.type.base == "vector" else operation("to_vector", c) for c in node.children
        ]
        if node.name == "dot_self":
            return self.leaf(operation("square", *vectors), route)
        if node.name == "squared_distance":
            return self.leaf(operation("square", operation("-", *vectors)), route)
        weighted = self._weighted(node.children, route)
        return weighted or self.leaf(operation(".*", *vectors), route)

    def _product(self, node: Node, route: Route) -> list[Line]:
        """Distribute a scalar factor over a sum, or weights over a container of densities."""
        left, right = node.children
        if node.name == ".*" and left.type.rank == right.type.rank == 1:
            return self._weighted(node.children, route)
        if node.name not in ("*", ".*", "/", "./") or node.type == INT:
            return []
        # `n[k] * bernoulli_lpmf(...)` stays whole.
        if node.flow.densities and self._tally_in(node):
            return []
        orders = [(left, right), (right, left)] if "*" in node.name else [(left, right)]
        options = [pair for pair in orders if pair[1].type.is_scalar and self._distributes(*pair)]
        if not options:
            return []
        summed, factor = max(options, key=lambda pair: bool(pair[0].flow.densities))
        return self._scaled(factor, node.name[-1], partial(self.split, summed), route)

    def _distributes(self, summed: Node, factor: Node) -> bool:
        """Say whether to distribute `factor` over the terms of `summed`."""
        if summed.flow.densities or factor.flow.densities:
            return bool(summed.flow.densities) and not factor.flow.densities
        if summed.type.rank or not summed.flow.summed or self.rewriter.uses_outcome(factor):
            return False
        # In `y[i] * (a + b)` the sum is a predictor, and its parts are no terms.
        weighted = bool(factor.flow.data & self.rewriter.containers)
        return self.rewriter.uses_outcome(summed) or (bool(summed.flow.parameters) and not weighted)

    def _scaled(
        self, factor: Node, operator: str, inner: Callable[[Route], list[Line]], route: Route
    ) -> list[Line]:
        """Store the route's factor times or over `factor`, and write `inner` with that factor."""
        name = self.rewriter.fresh_name()
        lines, route = self.rewriter.trace_context(factor, _with_flow(route, factor, direct=True))
        lines.append(Line(f"real {name} = {route.factor} {operator} {text_of(factor)};", self.line))
        return braced("", lines + inner(route._replace(factor=name)), self.line)

    def _weighted(self, pair: list[Node], route: Route) -> list[Line]:
        """Split `w .* lp` or `dot_product(w, lp)` if `lp` is an accumulator; else return []."""
        for terms, weights in pair, pair[::-1]:
            if can_accumulate(terms.variable):
                name = self.rewriter.fresh_name()
                copy = f"vector[size({terms.name})] {name} = to_vector({text_of(weights)});"
                route = _with_flow(route, weights, direct=True)
                route = route._replace(factor=f"{route.factor} * {name}[pseudopost_i]")
                return braced(
                    "", [Line(copy, self.line), *self._copy_ledger(terms, route)], self.line
                )
        return []

    def _copy_ledger(self, node: Node, route: Route) -> list[Line]:
        """Copy the terms of an accumulator, or of one element of it, to the route's ledger."""
        read = node.children[0] if node.kind == "index" else node
        source = self.rewriter.accumulators.use(read, route._replace(flow=self._flow(route)))
        at = text_of(node.children[1]) if node.kind == "index" else "0"
        at = "pseudopost_i" if node.type.rank else at
        element = at if route.element == "-1" else route.element
        arguments = f"{route.ledger}, {element}, {source}, {at}, {route.factor}"
        lines = [Line(f"pseudopost_copy({arguments});", self.line)]
        self.rewriter.made.append(None)
        if node.type.rank:
            return braced(f"for (pseudopost_i in 1 : size({node.name}))", lines, self.line)
        return lines

    def _can_inline(self, call: Node, route: Route) -> bool:
        """Say whether to split the result of a user's function inside a copy of that function."""
        if not (call.body and call.type == REAL and call.flow.summed):
            return False
        branches = call.body.find("if", "while")
        if any(each.children[0].flow.parameters and each.find("return") for each in branches):
            return False
        if route.padded and all(each.type.is_scalar for each in passed_to(call)):
            return False
        # Unless it calls other densities, a density of a scalar is one term. So is one of
        # parameters that uses arrays of data, which may be a likelihood, as `beta ~ loss(y)` is.
        outcome = call.children[0] if call.is_density else None
        of_parameters_alone = not call.flow.data & self.rewriter.containers
        divisible = outcome is None or (
            outcome.type.rank and (outcome.flow.values or of_parameters_alone)
        )
        return bool(divisible or len(call.flow.densities) > 1)

    def _inline(self, call: Node, route: Route) -> list[Line]:
        inner = route.within_function()._replace(
            returns="terms",
            flow=self._flow(route),
            density=call if call.is_density else route.density,
        )
        probe = Probe(self.rewriter, self.line)
        lines = probe.finish(probe.binding(call))
        name = self.rewriter.copy_of(call, inner, ROUTE_ARGUMENTS)
        arguments = ", ".join([route.element, route.factor, *map(text_of, passed_to(call))])
        self.rewriter.made.append(None)
        return [*lines, Line(f"{name}({arguments});", self.line)]

    def _flow(self, route: Route) -> Flow:
        return route.flow | self.statement.flow

    def _site(self, node: Node, route: Route, single: bool) -> Site:
        flow = node.flow | self._flow(route)
        number, switch = len(self.rewriter.sites), self.rewriter.switch(route.owner)
        self.rewriter.sites.append(site := Site(number, switch, self.statement, node, flow, route))
        self.rewriter.made.append(site if single and route.element == "0" else None)
        return site

    def leaf(self, node: Node, route: Route, value: str | None = None) -> list[Line]:
        """Make a term of each scalar in an expression; `value` holds it if it has been computed."""
        site, probe = self._site(node, route, not node.type.rank), Probe(self.rewriter, self.line)
        read, tally = probe.of(node), self._tally_in(node)
        if tally:
            places = assignments.element_numbers(probe, tally)
            probe.log(text_of(tally))

        def step(replay: Replay) -> None:
            own, tallied = read(replay), None
            if tally and tally.root:
                elements = places(replay).ravel()
                tallied = tally.root, elements, replay.reals(len(elements))
            record_emission(replay, route, own, tallied=tallied)

        return [*probe.finish(step), add_line(site, route, value or text_of(node))]

    def _tally_in(self, node: Node) -> Node | None:
        """Return the `n[k]` of `n[k] * f(theta)`, if `n` is a tally and `f` uses no outcome."""
        is_product = node.kind == "binary" and node.name in ("*", ".*")
        factors = node.children if is_product else [node]
        observed = [each for each in factors if self.rewriter.uses_outcome(each)]
        if len(observed) != 1 or observed[0].type.rank != node.type.rank or node.has_effects:
            return None
        if is_product and node.name == "*" and all(each.type.rank for each in node.children):
            return None
        read = observed[0]
        if read.name == "to_vector" and read.children[0].type.rank == 1:
            read = read.children[0]
        if read.root is None or not assignments.is_tally(read.root):
            return None
        self.rewriter.tallies.add(read.root)
        return read

    def density(self, call: Node, route: Route, limits: list[Node] | None = None) -> list[Line]:
        """Make a term of each element of a density, truncated at `limits` if those are given."""
        name, arguments, vectorised = elementwise(call)
        outcome, bounds = arguments[0], limits or [Node("omitted")] * 2
        many = [each for each, over in zip(arguments, vectorised, strict=True) if over]
        # In `mu ~ normal(y, 1)` the left side cannot say which row a term is of.
        is_reversed = outcome.flow.parameters and not (outcome.flow.values or any(vectorised[:1]))
        by_element = bool(many) and (bool(limits) or (self.rewriter.fine and not is_reversed))
        site, probe = self._site(call, route, not by_element), Probe(self.rewriter, self.line)
        site.flow |= flow_of(bounds)
        read = probe.of(outcome)
        counted = bool(many) and not by_element and not call.has_effects
        if counted:  # `explain_model` reports its number of terms all the same.
            probe.log_integer(f"size({text_of(many[0])})")

        def step(replay: Replay) -> None:
            own = overall(read(replay), by_element and vectorised[0])
            record_emission(replay, route, own, unsplit=replay.integer() if counted else None)

        lines, (lower, upper) = probe.finish(step), map(text_of, bounds)
        if not by_element:
            texts = [text_of(each) for each in call.children]
            value = term_text(call.name, texts, lower, upper, outcome.type)
            return [*lines, add_line(site, route, value)]
        passed = [*arguments, *(bound for bound in bounds if bound.kind != "omitted")]
        helper = self._loop_over(site, name, passed, vectorised, bool(lower), bool(upper))
        given = ", ".join([route.element, route.factor, *map(text_of, passed)])
        return [*lines, Line(f"{helper}({given});", self.line)]

    def _loop_over(
        self, site: Site, name: str, passed: list[Node], over: tuple[bool, ...], *limited: bool
    ) -> str:
        """Define a function that loops over a density's terms, so that its arguments run once.

        `passed` is the density's arguments and then its truncation limits. `over` marks the
        vectorised arguments, and `limited` says whether there is a lower and an upper limit.
        """
        names = [f"pseudopost_{number}" for number in range(len(passed))]
        declared = [f"{node.type} {each}" for node, each in zip(passed, names, strict=True)]
        singles = [
            element_text(each, node.type) if many else each
            for each, node, many in zip(names, passed, over, strict=False)
        ]
        spare = iter(names[len(over) :])
        lower, upper = (next(spare) if present else "" for present in limited)
        lengths = [f"size({each})" for each, many in zip(names, over, strict=False) if many]
        if name == "categorical_logit_glm_lpmf" and over[1]:
            lengths, singles[1] = [f"rows({names[1]})"], f"{names[1]}[i]"
        route = site.route.within_function()
        term = add_line(site, route, term_text(name, singles, lower, upper, REAL), "i - 1")
        counts = [f"int n = {lengths[0]};", *(f"if (n == 1) n = {each};" for each in lengths[1:])]
        body = [Line(text, self.line) for text in counts]
        body += braced("for (i in 1 : n)", [term], self.line)
        return self.rewriter.define([*ROUTE_ARGUMENTS, *declared], body, self.line)


def record_emission(
    replay: Replay, route: Route, own: Provenance = NOTHING, **details: Any
) -> None:
    """Record that a site has just run; `details` are the optional fields of `Emission`."""
    context, iteration = replay.context(route.contexts), replay.current[route.depth]
    own = own.reshape(-1, 4).copy()  # It may be a view of a variable that changes later.
    replay.emissions[replay.position] = Emission(own, context, iteration, **details)


def add_line(site: Site, route: Route, value: str, index: str = "0") -> Line:
    """Return the statement that puts `value` in the route's ledger."""
    arguments = f"{route.ledger}, {route.element}, {site.number}, {index}, {route.factor}, {value}"
    return Line(f"pseudopost_add({arguments});", site.statement.line)


def _reads_accumulator(node: Node) -> bool:
    if node.kind == "index" and node.type.is_scalar and len(node.children) == 2:
        node = node.children[0]
    return can_accumulate(node.variable)


def _negated(route: Route) -> Route:
    return route._replace(factor=f"(-{route.factor})")


def _with_flow(route: Route, node: Node, *, direct: bool) -> Route:
    flow = node.flow._replace(summed=False) if direct else node.flow.indirect()
    return route._replace(flow=route.flow | flow)
