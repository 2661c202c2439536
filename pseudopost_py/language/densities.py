"""Write a vectorised or truncated density as the Stan for one of its terms."""

from pseudopost_py.language.flow import flow_of
from pseudopost_py.language.nodes import Node, Type
from pseudopost_py.language.printing import call_text
from pseudopost_py.language.resolving import OPERATORS
from pseudopost_py.language.signatures import normalised, result_of, vectorised_arguments


def operation(name: str, *operands: Node) -> Node:
    """Return a new node for an operator or a built-in function."""
    result = result_of(OPERATORS.get(name, name), tuple(each.type for each in operands))
    kind, flow = "binary" if name in OPERATORS else "call", flow_of(operands)
    return Node(kind, list(operands), name, operands[0].line, type=result, flow=flow)


def elementwise(call: Node) -> tuple[str, list[Node], tuple[bool, ...]]:
    """Return a density's name, its arguments, and which of those have an element for each term."""
    name, arguments = normalised(call.name), call.children
    whole = name, arguments, (False,) * len(arguments)
    if call.body or not all(each.type.is_numeric for each in arguments):
        return whole
    if name == "categorical_logit_glm_lpmf":
        outcome, x = (each.type.rank for each in arguments[:2])
        return name, arguments, (outcome == 1, x == 2, False, False)
    if "_glm_" in name:
        name, arguments = _with_linear_predictor(name, arguments)
    vectorised = vectorised_arguments(name, tuple(each.type for each in arguments))
    return (name, arguments, vectorised) if vectorised else whole


def _with_linear_predictor(name: str, arguments: list[Node]) -> tuple[str, list[Node]]:
    """Replace the x, alpha and beta of a GLM by alpha + x * beta."""
    family = name.replace("_id_glm", "").replace("_glm", "")
    at = 2 if family == "binomial_logit_lpmf" else 1
    before, (x, *rest) = arguments[:at], arguments[at:]
    if family == "ordered_logistic_lpmf":
        return family, [*before, operation("*", x, rest[0]), *rest[1:]]
    return family, [*before, operation("+", rest[0], operation("*", x, rest[1])), *rest[2:]]


def element_text(name: str, declared: Type) -> str:
    """Return element i of an argument. Stan repeats an array that holds a single vector."""
    return f"{name}[size({name}) == 1 ? 1 : i]" if declared.rank > 1 else f"{name}[i]"


def term_text(name: str, arguments: list[str], lower: str, upper: str, outcome: Type) -> str:
    """Return one term, truncated at `lower` and `upper` where those are not empty."""
    density = call_text(name, arguments)
    if not (lower or upper):
        return density

    def tail(suffix: str, at: str) -> str:
        return call_text(f"{name.rpartition('_')[0]}_{suffix}", [at, *arguments[1:]])

    below = f"({lower} - 1)" if name.endswith("pmf") else lower
    if lower and upper:
        mass = f"log_diff_exp({tail('lcdf', upper)}, {tail('lcdf', below)})"
    else:
        mass = tail("lccdf", below) if lower else tail("lcdf", upper)
    least, most = (
        f"{end}({arguments[0]})" if outcome.rank else arguments[0] for end in ("min", "max")
    )
    outside = [f"{least} < {lower}"] * bool(lower) + [f"{most} > {upper}"] * bool(upper)
    return f"({' || '.join(outside)} ? negative_infinity() : {density} - {mass})"
