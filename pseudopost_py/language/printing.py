"""From a tree back to Stan text. Every operation is bracketed, so precedence plays no part."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pseudopost_py.language.nodes import Node

Renamed = Mapping[Node, str]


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
    match node.kind:
        case "number" | "string" | "variable" | "omitted" | "empty":
            return name
        case "call":
            return call_text(name, parts)
        case "binary":
            return f"({parts[0]} {name} {parts[1]})"
        case "unary":
            return f"({name}{parts[0]})"
        case "ternary":
            return "({} ? {} : {})".format(*parts)
        case "transpose":
            return f"({parts[0]}')"
        case "slot":
            return parts[0] + name
        case "index":
            return f"{parts[0]}[{', '.join(parts[1:])}]"
        case "range":
            return " : ".join(parts)
        case "tuple":
            return f"({', '.join(parts)})"
        case "array":
            return f"{{{', '.join(parts)}}}"
        case "row" | "sizes":
            return f"[{', '.join(parts)}]"
        case "constraint":
            return f"{name}={parts[0]}"
        case "type":
            count = sum(child.kind == "constraint" for child in node.children)
            return name + f"<{', '.join(parts[:count])}>" * bool(count) + "".join(parts[count:])
        case "array_type":
            return "array{} {}".format(*parts)
        case "tuple_type":
            return f"tuple({', '.join(parts)})"
        case "declaration" | "argument":  # An argument's name may have `data` before it.
            *qualifier, name = name.split()
            return " ".join([*qualifier, parts[0], name])
        case "assign":
            return f"{parts[0]} {name} {parts[1]}"
        case "increment":
            return f"{name} += {parts[0]}"
        case "tilde":
            density = node.children[0]
            outcome, *arguments = (text_of(each, renamed) for each in density.children)
            family = density.name.rpartition("_")[0] if density.is_density else density.name
            truncation = "".join(f" T{limits}" for limits in parts[1:])
            return f"{outcome} ~ {family}({', '.join(arguments)}){truncation}"
        case "perform":
            return parts[0]
    return " ".join([node.kind, *parts])  # return, break, continue


def call_text(name: str, arguments: list[str]) -> str:
    """Return a call, with a bar after the outcome if the function is a probability function."""
    if len(arguments) > 1 and name.endswith(("pdf", "pmf", "cdf")):
        suffix = name.rpartition("_")[2]
        if "_" in name and suffix in ("lpdf", "lupdf", "lpmf", "lupmf", "cdf", "lcdf", "lccdf"):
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
    """Return the children of a compound statement that are not statements."""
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
