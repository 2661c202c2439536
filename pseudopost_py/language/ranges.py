"""The bounds that a variable is declared with, or that follow from how it is computed."""

from collections.abc import Mapping
from itertools import product
from math import inf, isnan
from typing import Any, NamedTuple

from pseudopost_py.language.dataflow import is_rearrangement
from pseudopost_py.language.nodes import Node, Variable


class Range(NamedTuple):
    lower: float = -inf
    upper: float = inf


ANY, POSITIVE, UNIT, SIGNED_UNIT = Range(), Range(0, inf), Range(0, 1), Range(-1, 1)
_OF_TYPES = {
    **dict.fromkeys(("simplex", "row_stochastic_matrix", "column_stochastic_matrix"), UNIT),
    **dict.fromkeys(("unit_vector", "corr_matrix", "cholesky_factor_corr"), SIGNED_UNIT),
    "positive_ordered": POSITIVE,
}
_OF_FUNCTIONS = {
    **dict.fromkeys(("exp", "exp2", "sqrt", "inv_sqrt", "square", "inv_square"), POSITIVE),
    **dict.fromkeys(("abs", "hypot", "log1p_exp", "sd", "variance", "dot_self", "norm2"), POSITIVE),
    **dict.fromkeys(("inv_logit", "inv_cloglog", "Phi", "Phi_approx", "softmax"), UNIT),
    **dict.fromkeys(("tanh", "sin", "cos", "erf"), SIGNED_UNIT),
}
POSITIVE_DIAGONAL = ("cov_matrix", "cholesky_factor_cov", "cholesky_factor_corr")


class Ranges:
    """Interval arithmetic on a program with these `data`. A range holds for every element."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.data, self._known = data, dict[Variable, Range]()

    def of(self, variable: Variable) -> Range:
        if variable not in self._known:
            # Ends the recursion for a variable that is computed from itself.
            self._known[variable] = ANY
            self._known[variable] = self._of(variable) if variable.type.is_numeric else ANY
        return self._known[variable]

    def _of(self, variable: Variable) -> Range:
        if variable.block == "data" and variable.type.is_scalar and variable.name in self.data:
            return Range(float(self.data[variable.name]), float(self.data[variable.name]))
        given = {name: self._value(bound) for name, bound in variable.constraints.items()}
        known = [Range(given.get("lower", ANY).lower, given.get("upper", ANY).upper)]
        known += [_OF_TYPES.get(base, ANY) for base in variable.bases]
        if variable.writes and all(write.name == "=" for write in variable.writes):
            known.append(_hull([self._value(write.children[1]) for write in variable.writes]))
        return Range(max(each.lower for each in known), min(each.upper for each in known))

    def _value(self, node: Node) -> Range:
        if not node.type.is_numeric or node.body:
            return ANY
        if node.variable:
            return self.of(node.variable)
        if node.kind == "number":
            return Range(float(node.name), float(node.name))
        if node.kind == "call" and (node.name in _OF_FUNCTIONS or node.name.endswith("_cdf")):
            return _OF_FUNCTIONS.get(node.name, UNIT)
        if node.kind == "index" or node.name in ("mean", "min", "max"):
            return _hull([self._value(c) for c in node.children[: 1 + (node.kind == "call")]])
        if node.kind == "ternary":
            return _hull([self._value(child) for child in node.children[1:]])
        if is_rearrangement(node) and node.children:
            return _hull([self._value(child) for child in node.children])
        if node.name == "multiply_lower_tri_self_transpose" and (factor := node.children[0].root):
            return SIGNED_UNIT if factor.bases == ["cholesky_factor_corr"] else ANY
        return self._arithmetic(node, [self._value(child) for child in node.children])

    def _arithmetic(self, node: Node, operands: list[Range]) -> Range:
        elementwise = node.name == ".*" or not all(child.type.rank for child in node.children)
        positive = all(each.lower >= 0 for each in operands)
        match node.kind, node.name:
            case "unary", "-":
                return Range(-operands[0].upper, -operands[0].lower)
            case "binary", "+":
                return _hull([Range(*map(sum, zip(*operands, strict=True)))])
            case "binary", "-":
                (a, b), (c, d) = operands
                return _hull([Range(a - d, b - c)])
            case "binary", "*" | ".*" if elementwise:
                ends = [0.0 if 0 in (x, y) else x * y for x, y in product(*operands)]
                return Range(min(ends), max(ends))
            case "binary", "^" | ".^":
                return POSITIVE if operands[0].lower >= 0 or operands[1] == (2, 2) else ANY
            case "binary", "*" | "./":
                return POSITIVE if positive else ANY
            case "call", "sum" | "inv" | "pow" | "prod" | "cumulative_sum":
                return POSITIVE if positive else ANY
            case "binary", "/":
                return POSITIVE if positive and node.children[1].type.is_scalar else ANY
        return ANY


def _hull(ranges: list[Range]) -> Range:
    """Return the smallest interval that holds them all. A NaN end, from ∞ − ∞, gives no bound."""
    if any(isnan(end) for each in ranges for end in each):
        return ANY
    return Range(min(each.lower for each in ranges), max(each.upper for each in ranges))
