"""Rewrite a program so that its target is a stream of weighted terms.

Each increment keeps its original form, for gradients and NUTS, beside one that is split into terms
and can be traced. A switch chooses between them at run time; see stan/terms.hpp.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from pseudopost_py.language.accumulators import Accumulators
from pseudopost_py.language.nodes import REAL, Node, Type, Variable
from pseudopost_py.language.printing import Line, braced, lines_of, text_of
from pseudopost_py.language.replay import Step, logged_dims
from pseudopost_py.language.sites import Route, Site
from pseudopost_py.language.statements import Rewriter
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.cache import cpp_file
from pseudopost_py.stan.program import WEIGHTS
from pseudopost_py.stan.source import Source

if TYPE_CHECKING:
    from pseudopost_py.language.reading import Reading

_REWRITTEN = ("transformed data", "transformed parameters", "model")
_BLOCKS = (
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)
_SUMMABLE = [Type(*each) for each in product(("real", "vector", "row_vector", "matrix"), range(5))]
# Without overloads for these, Stan would copy an integer array to reals.
_INTEGERS = [Type("int", dims) for dims in range(1, 5)]
# The functions of stan/terms.hpp, without their prefix `pseudopost_`.
_EXTERNAL = [
    *(f"int {name}()" for name in ("sampling", "tracing", "pending")),
    *(f"int {name}(int number)" for name in ("splits", "whole", "unweighted", "skips", "asks")),
    "void adopt(data array[] real weights)",
    "void clear(int ledger, int element)",
    "void copy(int ledger, int element, int source, int at, real factor)",
    "real total(int switches, real like)",
    *(f"real weigh(int number, {each} x)" for each in _SUMMABLE),
    *(
        f"void add(int ledger, int element, int site, int i, real f, {each} x)"
        for each in _SUMMABLE
    ),
    "void mark(int count, int a, int b, int c, int d)",
    *(f"void log({each} x)" for each in [*_INTEGERS, *_SUMMABLE]),
    *(f"void shape(int rank, {each} x)" for each in [*_INTEGERS, *_SUMMABLE]),
]


@dataclass(frozen=True, eq=False)
class Rewrite:
    """A rewritten program.

    Attributes
    ----------
    switches
        The number of switches.
    steps, outcomes
        The functions that replay the log of a traced run, and the variables that it traces.
    fine
        Whether statements were split into elements, and not only into summands.
    stretched
        The parameters whose scale depends on another parameter, as in `real<multiplier=tau> a` or
        `real<lower=0, upper=tau> a`. The log of that scale is a part of the log Jacobian, and can
        be added to the target by itself.
    """

    source: Source
    sites: list[Site]
    switches: int
    steps: list[Step]
    outcomes: list[Variable]
    fine: bool
    stretched: list[Variable]

    def weights(self, of_sites: Floats | Bools, widths_of: Container[str] = ()) -> Floats:
        """Return the run-time weights of the switches, the sites and the `stretched` parameters.

        A switch whose sites have one weight gets that weight, and its statement runs as written.
        Any other gets NaN, which splits the statement.
        """
        least, most = np.full(self.switches, np.inf), np.zeros(self.switches)
        switch = [site.switch for site in self.sites]
        np.minimum.at(least, switch, of_sites)
        np.maximum.at(most, switch, of_sites)
        widths = [each.name in widths_of for each in self.stretched]
        return np.concatenate([np.where(least < most, np.nan, most), of_sites, widths])

    def splitting(self, sites: Bools) -> Floats:
        """Return the weights under which the evaluator lists the terms of `sites` and adds none."""
        weights = self.weights(np.zeros(len(self.sites)))
        weights[[site.switch for site in self.sites if sites[site.number]]] = np.nan
        return weights


def rewrite(reading: Reading, *, fine: bool) -> Rewrite:
    """Split a program into single terms whose outcomes are traced or, unless `fine`, summands."""
    source, blocks = reading.source, reading.blocks
    observed = (each for name, each in reading.variables.items() if name in reading.observed.names)
    outcomes = [each for each in observed if fine and each.type.is_numeric and each.type.rank]
    containers = reading.containers.intersection(reading.in_block("data"))
    accumulators, traced, tallies = Accumulators(), set[Variable](), set[Variable]()
    learnt = None
    # How a variable is used decides what its earlier assignments become. Iterate to a fixed point.
    while learnt != (learnt := (accumulators.state(), len(traced), len(tallies))):
        rewriter = Rewriter(outcomes, containers, accumulators, traced, tallies, fine=fine)
        bodies = {
            name: rewriter.statements(block.children, Route())
            if name in _REWRITTEN
            else [line for child in block.children for line in lines_of(child)]
            for name, block in blocks.items()
        }
    stretched = [each for each in reading.in_block("parameters").values() if _varying_width(each)]
    before, after = _additions(rewriter, stretched, "transformed parameters" in blocks)
    bodies["functions"] = bodies.get("functions", []) + rewriter.functions
    lines = []
    for name in _BLOCKS:
        first, last = ([Line(text, 1) for text in each.get(name, [])] for each in (before, after))
        lines += braced(name, first + bodies.get(name, []) + last, 1)
    rewritten = replace(
        source,
        code="\n".join(text for text, _ in lines),
        # The optimiser would take the external functions for pure ones.
        stanc_flags=(
            *(flag for flag in source.stanc_flags if not flag.startswith(("--O", "--allow-undef"))),
            "--allow-undefined",
        ),
        user_header=f"{cpp_file('terms.hpp')}\n#line 1\n{source.user_header}",
        places=tuple(source.place(origin) for _, origin in lines),
    )
    switches = len(rewriter.switches)
    return Rewrite(rewritten, rewriter.sites, switches, rewriter.steps, outcomes, fine, stretched)


def _varying_width(parameter: Variable) -> list[Node]:
    """Return [lower, upper] or [0, multiplier] if that depends on a parameter; otherwise []."""
    given = parameter.constraints
    ends = [given[end] for end in ("lower", "upper") if end in given]
    if "multiplier" in given:
        ends = [Node("number", name="0", type=REAL), given["multiplier"]]
    known = parameter.type.is_numeric and all(end.type.is_numeric for end in ends)
    return ends if known and len(ends) == 2 and any(end.flow.parameters for end in ends) else []


def _additions(
    rewriter: Rewriter, stretched: list[Variable], has_transformed: bool
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Return what goes before, and what after, the contents of each block."""
    switches = len(rewriter.switches)
    count = switches + len(rewriter.sites)
    widths, signatures = [], set()
    for parameter in stretched:
        lower, upper = ends = _varying_width(parameter)
        size = f"num_elements({parameter.name})" if parameter.type.rank else "1"
        call = f"pseudopost_widths({size}, {text_of(lower)}, {text_of(upper)})"
        widths.append(f"if (pseudopost_asks({count})) target += {call};")
        types = [str(end.type).replace("int", "real") for end in ends]
        signatures.add("real widths(int count, {} a, {} b)".format(*types))
        count += 1
    shapes = [
        f"pseudopost_shape({logged_dims(each.type)}, {each.name});" for each in rewriter.outcomes
    ]
    before = {
        "functions": [
            each.replace(" ", " pseudopost_", 1) + ";" for each in [*_EXTERNAL, *sorted(signatures)]
        ],
        "transformed data": [f"pseudopost_adopt({WEIGHTS});"],
        "transformed parameters" if has_transformed else "model": ["pseudopost_clear(0, -1);"],
    }
    after = {
        "data": [f"array[pseudopost_sampling() * {count}] real {WEIGHTS};"],
        "model": [
            *widths,
            f"if (pseudopost_tracing()) {{ {' '.join(shapes)} }}",
            "if (pseudopost_pending()) {",
            "  real pseudopost_zero = 0;",
            f"  target += pseudopost_total({switches}, pseudopost_zero);",
            "}",
        ],
    }
    return before, after
