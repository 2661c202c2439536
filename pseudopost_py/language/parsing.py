"""From Stan text to a tree of `Node`."""

import io
from functools import cache
from importlib import resources

import lark

from pseudopost_py.errors import InputError
from pseudopost_py.language.nodes import Node
from pseudopost_py.stan.cache import remembered
from pseudopost_py.stan.source import Source


@cache
def _parser() -> lark.Lark:
    grammar = (resources.files(__package__) / "stan.lark").read_text("utf-8")

    def tables() -> bytes:  # Cached: building the LALR tables takes longer than most adjustments.
        saved = io.BytesIO()
        lark.Lark(grammar, parser="lalr", propagate_positions=True).save(saved)
        return saved.getvalue()

    return lark.Lark.load(io.BytesIO(remembered("grammar", lark.__version__ + grammar, tables)))


def parse(source: Source) -> dict[str, Node]:
    """Return the program's blocks by name."""
    try:
        tree = _parser().parse(source.code)
    except lark.UnexpectedInput as error:
        raise InputError(
            f"Cannot read the Stan program at {source.place(max(1, error.line))}:\n"
            f"{error.get_context(source.code)}"
        ) from None
    return {section.name: section for section in _nodes(tree, 1)[0].children}


def _nodes(tree: lark.Tree[lark.Token], line: int) -> list[Node]:
    """Convert Lark's tree, and reduce equivalent syntax to one form."""
    meta = tree.meta
    line, span = (line, (0, 0)) if meta.empty else (meta.line, (meta.start_pos, meta.end_pos))
    children: list[Node] = []
    for child in tree.children:
        children += _nodes(child, line) if isinstance(child, lark.Tree) else []
    name = " ".join(child for child in tree.children if isinstance(child, lark.Token))
    node = Node(str(tree.data), children, name, line, span)
    match node.kind:
        case "declaration":  # `real a = 1, b;` becomes `real a; a = 1; real b;`.
            declared, *names = children
            return [part for each in names for part in _declared(declared, each, node)]
        case "profile":
            return children
        case "assign" if children[0].kind == "variable" and children[0].name == "target":
            node.kind, node.name, node.children = "increment", "target", children[1:]
        case "tilde":  # The outcome becomes the density's first argument.
            outcome, density, *truncation = children
            density.children.insert(0, outcome)
            node.name, node.children = "", [density, *truncation]
    return [node]


def _declared(declared: Node, declarator: Node, whole: Node) -> list[Node]:
    name, line, span = declarator.name, whole.line, whole.span
    found = [Node("declaration", [declared.copy()], name, line, span)]
    for value in declarator.children:
        found.append(Node("assign", [Node("variable", [], name, line), value], "=", line, span))
    return found
