"""From a tree back to Stan text. Every operation is bracketed, so precedence plays no part."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pseudopost_py.language.nodes import CDF_SUFFIXES, PDF_SUFFIXES, Node

Renamed = Mapping[Node, str]

# By kind of node. {0}, {1} and {2} are its children, and {all} lists them with commas.
_TEMPLATES = {
    **dict.fromkeys(("number", "string", "variable", "omitted", "empty"), "{name}"),
    **dict.fromkeys(("row", "sizes"), "[{all}]"),
    "binary": "({0} {name} {1})",
    "unary": "({name}{0})",
    "ternary": "({0} ? {1} : {2})",
    "transpose": "({0}')",
    "slot": "{0}{name}",
    "range": "{0} : {1}",
    "tuple": "({all})",
    "array": "{{{all}}}",
    "constraint": "{name}={0}",
    "array_type": "array{0} {1}",
    "tuple_type": "tuple({all})",
    "assign": "{0} {name} {1}",
    "increment": "{name} += {0}",
    "perform": "{0}",
}


class Line(NamedTuple):
    """A line of Stan, and the line of the source that it stands for."""

    text: str
    origin: int


def text_of(node: Node, renamed: Renamed | None = None) -> str:
    """Return an expression, a type, or a simple statement without its semicolon.

    `renamed` gives other names to some calls.
    """
    parts = [text_of(child, renamed) for child in node.children]
    name = (renamed or {}).get(node, node.name)
    if template := _TEMPLATES.get(node.kind):
        return template.format(*parts, name=name, all=", ".join(parts))
    match node.kind:
        case "call":
            return call_text(name, parts)
        case "index":
            return f"{parts[0]}[{', '.join(parts[1:])}]"
        case "type":
            count = sum(child.kind == "constraint" for child in node.children)
            return name + f"<{', '.join(parts[:count])}>" * bool(count) + "".join(parts[count:])
        case "declaration" | "argument":  # An argument's name may have `data` before it.
            *qualifier, name = name.split()
            return " ".join([*qualifier, parts[0], name])
        case "tilde":
            density = node.children[0]
            outcome, *arguments = (text_of(each, renamed) for each in density.children)
            family = density.name.rpartition("_")[0] if density.is_density else density.name
            truncation = "".join(f" T{limits}" for limits in parts[1:])
            return f"{outcome} ~ {family}({', '.join(arguments)}){truncation}"
    return " ".join([node.kind, *parts])  # return, break, continue


def call_text(name: str, arguments: list[str]) -> str:
    """Return a call, with a bar after the outcome if the function is a probability function."""
    if len(arguments) > 1 and name.endswith((*PDF_SUFFIXES, *CDF_SUFFIXES, "_cdf")):
        return f"{name}({arguments[0]} | {', '.join(arguments[1:])})"
    return f"{name}({', '.join(arguments)})"


def heading_of(node: Node, renamed: Renamed | None = None) -> str:
    """Return what stands before the braces of a function, a loop or a branch."""
    parts = [text_of(child, renamed) for child in heads_of(node)]
    match node.kind:
        case "function":
            return f"{parts[0]} {node.name}({', '.join(parts[1:])})"
        case "for" | "foreach":
            return f"for ({node.name} in {' : '.join(parts)})"
    return f"{node.kind} ({parts[0]})"


def heads_of(node: Node) -> list[Node]:
    """Return the condition of a branch, the range of a loop, or the signature of a function."""
    return node.children[:1] if node.kind == "if" else node.children[:-1]


def braced(heading: str, body: Iterable[Line], origin: int) -> list[Line]:
    """Return `heading { body }`."""
    inner = [Line(f"  {text}", at) for text, at in body]
    return [Line(f"{heading} {{".lstrip(), origin), *inner, Line("}", origin)]


def lines_of(node: Node) -> list[Line]:
    """Return a statement, a function or a block of the program, unchanged in meaning."""
    match node.kind:
        case "block" | "section":
            body = [line for child in node.children for line in lines_of(child)]
            return braced(node.name, body, node.line)
        case "function" if node.children[-1].kind == "empty":
            return [Line(f"{heading_of(node)};", node.line)]
        case "if":
            then, *otherwise = map(lines_of, node.children[1:])
            rest = [line for body in otherwise for line in braced("else", body, node.line)]
            return braced(heading_of(node), then, node.line) + rest
        case "function" | "for" | "foreach" | "while":
            return braced(heading_of(node), lines_of(node.children[-1]), node.line)
    return [Line(f"{text_of(node)};", node.line)]
