"""`Reading`: the static analysis of a program, which needs no data and is done once."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache

from pseudopost_py.errors import InputError, listing
from pseudopost_py.language.dataflow import analyse_flow
from pseudopost_py.language.nodes import Node, Variable
from pseudopost_py.language.outcomes import Observed, find_observed
from pseudopost_py.language.resolving import resolve
from pseudopost_py.language.rewrite import Rewrite, rewrite
from pseudopost_py.stan.cache import stanc_info
from pseudopost_py.stan.source import Source
lazy from pseudopost_py.language.parsing import parse

# A generated program may add up thousands of predictors in one expression, which is a tree as deep.
_DEEPEST = 50_000


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Let the walks over a syntax tree go as deep as the tree does."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEPEST))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class Reading:
    """A program's variables, its data flow, and its rewrite. Get one from `read`.

    Attributes
    ----------
    variables
        Those of every block but the model block, by name.
    containers
        The names of the data and transformed data that are not scalars.
    named
        Whether the user said what is `observed`.
    """

    def __init__(self, source: Source, observed: tuple[str, ...] | None) -> None:
        stanc_info(source)  # Stan's own message is the better one for a faulty program.
        self.source, self.named = source, observed is not None
        with deep_recursion():
            self.blocks = parse(source)
            self.variables = resolve(self.blocks)
            derived = self.in_block("transformed data")
            data = self.in_block("data") | derived
            for name in set(observed or ()) - set(data):
                raise InputError(
                    f"`observed` takes variables of the data block, which has "
                    f"{listing(self.in_block('data'), 40)}; {name!r} is not one."
                )
            self.containers = frozenset(name for name in data if not data[name].type.is_scalar)
            as_data = [derived[name] for name in observed or () if name in derived]
            analyse_flow(self.blocks, self.containers, as_data)
        self.observed = (
            find_observed(self.blocks, self.containers)
            if observed is None
            else Observed(frozenset(observed))
        )

    def in_block(self, block: str) -> dict[str, Variable]:
        return {name: each for name, each in self.variables.items() if each.block == block}

    def _rewrite(self, *, fine: bool) -> Rewrite:
        with deep_recursion():
            return rewrite(self, fine=fine)

    @cached_property
    def fine(self) -> Rewrite:
        """The program split into single terms."""
        return self._rewrite(fine=True)

    @cached_property
    def coarse(self) -> Rewrite:
        """The program split only into summands, for when the fine form does not compile."""
        return self._rewrite(fine=False)

    def text(self, statement: Node) -> str:
        """Return a statement as the user wrote it, on one line."""
        lines = self.source.code[slice(*statement.span)].split("\n")
        return " ".join(" ".join(line.partition("//")[0] for line in lines).split())

    def quoted(self, statement: Node) -> str:
        """Return a statement with its file and line, for a message."""
        return f"`{self.text(statement)}` ({self.source.place(statement.line)})"


@lru_cache(maxsize=64)
def read(source: Source, observed: tuple[str, ...] | None) -> Reading:
    """Return the reading of a program, taking `observed` for its outcomes if they are given."""
    return Reading(source, observed)
