"""One pass of the rewrite over the statements of a program."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

from pseudopost_py.language import assignments
from pseudopost_py.language.accumulators import Accumulators, Owner
from pseudopost_py.language.densities import operation
from pseudopost_py.language.flow import NameSet
from pseudopost_py.language.nodes import Node, Variable
from pseudopost_py.language.printing import Line, braced, heading_of, heads_of, text_of
from pseudopost_py.language.provenance import joined
from pseudopost_py.language.replay import RETURNED, Iteration, Replay, Step
from pseudopost_py.language.resolving import assigned_by
from pseudopost_py.language.signatures import normalised
from pseudopost_py.language.sites import Route, Site
from pseudopost_py.language.splitting import Splitter, add_line, record_emission
from pseudopost_py.language.tracing import Probe


class Rewriter:
    """Rewrites statements, and collects the sites, trace steps and new functions that they need.

    Attributes
    ----------
    accumulators, traced_variables, tallies
        What earlier passes have found, which this one adds to.
    made
        An entry for each place that emits terms, for padding a branch with zeros. It is the site if
        that makes exactly one term, and None if no single zero can replace it.
    """

    def __init__(
        self,
        outcomes: Sequence[Variable],
        containers: NameSet,
        accumulators: Accumulators,
        traced_variables: set[Variable],
        tallies: set[Variable],
        *,
        fine: bool,
    ) -> None:
        self.outcomes, self.containers, self.fine = outcomes, containers, fine
        self.accumulators, self.traced_variables, self.tallies = (
            accumulators,
            traced_variables,
            tallies,
        )
        self.sites: list[Site] = []
        self.steps: list[Step] = []
        self.functions: list[Line] = []
        self.switches: dict[Owner, int] = {}
        self.made: list[Site | None] = []
        self._renamed: dict[Node, str] = {}
        self._names = (f"pseudopost_{number}_" for number in count())

    def uses_outcome(self, node: Node) -> bool:
        return any(outcome.name in node.flow.data for outcome in self.outcomes)

    def trace_variable(self, variable: Variable) -> None:
        """Have the next pass trace the assignments to a variable."""
        if variable not in self.outcomes:
            self.traced_variables.add(variable)

    def switch(self, owner: Owner) -> int:
        """Return the number of the switch that decides whether `owner` runs whole or split."""
        return self.switches.setdefault(self.accumulators.representative(owner), len(self.switches))

    def fresh_name(self, suffix: str = "x") -> str:
        return next(self._names) + suffix

    def define(
        self, arguments: Sequence[str], body: list[Line], line: int, like: Node | None = None
    ) -> str:
        """Add a function and return its name. It is void, or returns what the `_lp` `like` does."""
        name = self.fresh_name("lp" if like else "f")
        result = text_of(like.children[0]) if like else "void"
        self.functions += braced(f"{result} {name}({', '.join(arguments)})", body, line)
        return name

    def copy_of(self, call: Node, route: Route, extra: Sequence[str] = ()) -> str:
        """Add a rewritten copy of the function that `call` calls, for that call alone."""
        assert call.body is not None
        _, *arguments, body = call.body.children
        like = call.body if route.returns == "value" else None
        for node in body.walk():  # Only the model block and densities may drop constants.
            node.name = normalised(node.name)
        declared = [*extra, *map(text_of, arguments)]
        return self.define(declared, self.statements(body.children, route), body.line, like)

    def statements(self, nodes: Sequence[Node], route: Route) -> list[Line]:
        return [line for node in nodes for line in self.statement(node, route)]

    def statement(self, node: Node, route: Route) -> list[Line]:
        if node.kind == "block":
            return braced("", self.statements(node.children, route), node.line)
        compound = node.kind in ("if", "for", "foreach", "while")
        lines = self._inline_lp_functions(heads_of(node) if compound else node.children, route)
        match node.kind:
            case "if":
                arms = [partial(self.statement, arm) for arm in node.children[1:]]
                return lines + self.branch(node.children[0], arms, route)
            case "for" | "foreach" | "while":
                return lines + self._loop(node, route)
            case "declaration":
                return lines + self._declaration(node, route)
            case "assign":
                return lines + self._assignment(node, route)
            case "increment" | "tilde" if node.name != "jacobian":
                return lines + self._increment(node, route)
            case "return" if route.returns != "value":
                return lines + self._return(node, route)
        return [*lines, self._as_written(node)]

    def _as_written(self, node: Node) -> Line:
        return Line(f"{text_of(node, self._renamed)};", node.line)

    def _inline_lp_functions(self, expressions: Sequence[Node], route: Route) -> list[Line]:
        """Make copies of the `_lp` functions that are called, whose increments are sites too."""
        lines = []
        for call in (node for expression in expressions for node in expression.walk()):
            if call.body and call.calls("_lp"):
                probe = Probe(self, call.line)
                lines += probe.finish(probe.binding(call))
                self._renamed[call] = self.copy_of(call, route)
        return lines

    def trace_context(self, node: Node, route: Route) -> tuple[list[Line], Route]:
        """Trace a condition or a factor; return the route of the code that it governs."""
        if not self.uses_outcome(node):
            return [], route
        probe = Probe(self, node.line)
        lines = assignments.trace_context(probe, node)
        return lines, route._replace(contexts=(*route.contexts, probe.number))

    def branch(
        self, condition: Node, arms: Sequence[Callable[[Route], list[Line]]], route: Route
    ) -> list[Line]:
        """Return `if (condition) ... else ...`, with zeros for the terms of the arm not taken."""
        traced, route = self.trace_context(condition, route)
        route = route._replace(padded=route.padded or bool(condition.flow.parameters))
        steps, boundaries, bodies = len(self.steps), [len(self.made)], []
        for arm in arms:
            bodies.append(arm(route))
            boundaries.append(len(self.made))
        then, otherwise = bodies[0], [line for body in bodies[1:] for line in body]
        if route.padded and None not in self.made[boundaries[0] :]:
            then = then + self._zeros(self.made[boundaries[1] :], route)
            otherwise = self._zeros(self.made[boundaries[0] : boundaries[1]], route) + otherwise
        lines = traced if len(self.steps) > steps else []
        lines += braced(f"if ({text_of(condition, self._renamed)})", then, condition.line)
        return lines + (braced("else", otherwise, condition.line) if otherwise else [])

    def _zeros(self, sites: Sequence[Site | None], route: Route) -> list[Line]:
        lines = []
        for site in filter(None, sites):
            traced = Probe(self, site.statement.line).finish(partial(record_emission, route=route))
            zero = add_line(site, site.route._replace(factor="1.0"), "0.0")
            lines += braced(f"if (pseudopost_splits({site.switch}))", [*traced, zero], zero.origin)
        return lines

    def _loop(self, node: Node, route: Route) -> list[Line]:
        before, start, made = list[Line](), list[Line](), len(self.made)
        if node.kind == "foreach" and node.variable in self.traced_variables:
            before, start = assignments.trace_foreach(Probe(self, node.line), node)
        body = self.statement(node.children[-1], route._replace(depth=route.depth + 1))
        if len(self.made) > made:
            self.made.append(None)
            start += self._iteration(node, route.depth)
        return before + braced(heading_of(node, self._renamed), start + body, node.line)

    def _iteration(self, loop: Node, depth: int) -> list[Line]:
        """Trace the start of a pass of a loop; for an outermost `for`, its index and bound too."""
        probe = Probe(self, loop.line)
        numbered = not depth and loop.kind == "for" and not loop.children[1].has_effects
        for text in (loop.name, text_of(loop.children[1])) if numbered else ():
            probe.log_integer(text)

        def step(replay: Replay) -> None:
            label = (probe.number, replay.integer(), replay.integer()) if numbered else ()
            replay.current[depth + 1] = len(replay.iterations)
            replay.iterations.append(Iteration(replay.current[depth], *label))

        return probe.finish(step)

    def _accumulates(self, variable: Variable | None, route: Route) -> bool:
        return variable in self.accumulators.onward and route.returns != "provenance"

    def _declaration(self, node: Node, route: Route) -> list[Line]:
        variable, lines = node.variable, [self._as_written(node)]
        assert variable is not None
        if variable in self.traced_variables:
            lines += assignments.trace_declaration(Probe(self, node.line), variable)
        if self._accumulates(variable, route):
            clear = Line(f"pseudopost_clear({self.accumulators.ledger(variable)}, -1);", node.line)
            lines += braced(f"if (pseudopost_splits({self.switch(variable)}))", [clear], node.line)
        return lines

    def _assignment(self, node: Node, route: Route) -> list[Line]:
        left, traced, original = node.children[0], [], [self._as_written(node)]
        if left.root in self.tallies and node.name == "+=":
            traced += assignments.trace_tally(Probe(self, node.line), node, route.contexts)
        for variable in filter(self.traced_variables.__contains__, assigned_by(left)):
            probe = Probe(self, node.line)
            traced += assignments.trace_assignment(probe, node, variable, route.contexts)
        if left.root is None or not self._accumulates(left.root, route):
            return traced + original
        switch = self.switch(left.root)
        if not self.accumulators.is_needed(left.root):
            original = braced(f"if (pseudopost_whole({switch}))", original, node.line)
        split = self._accumulation(node, left.root, route)
        return braced(f"if (pseudopost_splits({switch}))", split, node.line) + traced + original

    def _accumulation(self, node: Node, variable: Variable, route: Route) -> list[Line]:
        """Do to a variable's ledger what an assignment does to its value."""
        (left, right), ledger = node.children, self.accumulators.ledger(variable)
        element = text_of(left.children[1]) if left.kind == "index" else str(-left.type.rank)
        route = self.accumulators.onward[variable]._replace(
            owner=variable,
            ledger=ledger,
            element=element,
            factor="(-1.0)" if node.name == "-=" else "1.0",
            depth=route.depth,
            contexts=route.contexts,
            padded=route.padded,
        )
        splitter = Splitter(self, node)
        rereads = right.mentions(variable)
        if node.name in ("+=", "-=") and not rereads:
            return splitter.split(right, route)
        self.made.append(None)
        clear = Line(f"pseudopost_clear({ledger}, {element});", node.line)
        if node.name == "=" and not rereads:
            return [clear, *splitter.split(right, route)]
        # The new terms use the old ones, as in `lp *= 2`, so they are built in the scratch ledger.
        value = right if node.name == "=" else operation(node.name[:-1], left, right)
        return [
            Line(f"pseudopost_clear({ledger + 1}, 0);", node.line),
            *splitter.split(value, route._replace(ledger=ledger + 1, factor="1.0")),
            clear,
            Line(f"pseudopost_copy({ledger}, 0, {ledger + 1}, 0, 1.0);", node.line),
        ]

    def _increment(self, node: Node, route: Route) -> list[Line]:
        """Write a `~` or `target +=` both as it is and split, for its switch to choose between."""
        value, *truncation = node.children
        route = route._replace(owner=node)
        splitter, line, text = Splitter(self, node), node.line, text_of(value, self._renamed)
        lines, switch = [], self.switch(node)
        whole, split = f"pseudopost_whole({switch})", f"pseudopost_splits({switch})"
        if value.has_effects:  # It runs once, whatever the switch says.
            name = self.fresh_name()
            lines = [Line(f"real {name} = {f'sum({text})' if value.type.rank else text};", line)]
            text, terms = name, splitter.leaf(value, route, name)
        elif truncation:
            terms = splitter.density(value, route, truncation[0].children)
        else:
            terms = splitter.split(value, route)
        original = Line(f"target += pseudopost_weigh({switch}, {text});", line)
        # A truncated `~`, or one within a function, has no equivalent expression to multiply by a
        # weight. So it runs as written only at weight 1.
        if truncation or (
            node.kind == "tilde" and not value.has_effects and value.calls("_lpdf", "_lpmf")
        ):
            whole, split = f"pseudopost_unweighted({switch})", f"!pseudopost_skips({switch})"
            original = self._as_written(node)
        lines += braced(f"if ({whole})", [original], line)
        return braced("", lines + braced(f"else if ({split})", terms, line), line)

    def _return(self, node: Node, route: Route) -> list[Line]:
        if route.returns == "terms":
            lines = Splitter(self, node).split(node.children[0], route)
        else:
            probe = Probe(self, node.line)
            read = probe.of(node.children[0])

            def step(replay: Replay) -> object:
                replay.result = joined(read(replay), replay.context(route.contexts))
                return RETURNED

            lines = probe.finish(step)
        self.made += [None] * (route.returns == "terms")
        return [*lines, Line("return;", node.line)]
