"""Which data a program observes: those whose values reach the left side of a density."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pseudopost_py.language.assignments import is_tally
from pseudopost_py.language.flow import NameSet, flow_of
from pseudopost_py.language.nodes import CDF_SUFFIXES, Node


class Observed(NamedTuple):
    """The observed variables. Those in `residuals` are seen only as in `(y - mu) ~ ...`."""

    names: NameSet
    residuals: NameSet = frozenset()


def running(blocks: Mapping[str, Node]) -> Iterator[Node]:
    """Yield every node that runs for the log density, those of the functions called too."""
    for name in "transformed parameters", "model":
        yield from blocks[name].walk(into_calls=True) if name in blocks else ()


def left_side(density: Node, containers: NameSet) -> NameSet:
    """Name the data that are a density's outcome, preferring containers to scalars."""
    flow = density.children[0].flow
    if flow.parameters:  # In `beta / sd(y) ~ ...`, y is only a scale and no outcome.
        found = flow.verbatim or flow.elementwise
    else:  # An outcome may also be coded by a branch, as in `z[i] = y[i] > 0 ? 1 : 0`.
        found = flow.elementwise & containers or flow.values or flow.data & containers
    return found & containers or found


def find_observed(blocks: Mapping[str, Node], containers: NameSet) -> Observed:
    """Return the data that are certainly observed. `model.roles` deals with doubtful terms."""
    increments = [node for node in running(blocks) if node.kind in ("increment", "tilde")]
    target = flow_of(each.children[0] for each in increments)
    certain: NameSet = frozenset()
    residuals: list[NameSet] = []
    for density in target.densities - truncations(blocks):
        flow, found = density.children[0].flow, left_side(density, containers)
        if not density.flow.parameters or (density.calls(*CDF_SUFFIXES) and not found & containers):
            continue
        if flow.verbatim or not flow.parameters:
            certain |= found
        elif found:
            residuals.append(found)
    # `(y - mu) ~` cannot be told from `(theta - prior_mean) ~`, unless it is the only candidate.
    if not certain and any(each & containers for each in residuals):
        residuals = [each for each in residuals if each & containers]
    if not certain and residuals and frozenset.intersection(*residuals):
        names = frozenset().union(*residuals)
        return Observed(names, names)
    used = target.data & containers
    tallies = [read.variable for read in running(blocks) if read.variable]
    if not certain and len(used) == 1 and any(is_tally(v) and used <= v.flow.data for v in tallies):
        return Observed(used)  # These data enter only by a table of counts, such as `n[y[i]] += 1`.
    return Observed(certain)


def truncations(blocks: Mapping[str, Node]) -> frozenset[Node]:
    """Return the calls that truncate a density: the second in `normal_lpdf() - normal_lccdf()`."""
    found: set[Node] = set()
    for node in running(blocks):
        if node.kind == "binary" and node.name == "-":
            density, mass = (child.flow.densities for child in node.children)
            if any(not each.calls(*CDF_SUFFIXES) for each in density):
                found |= {each for each in mass if each.calls(*CDF_SUFFIXES)}
    return frozenset(found)
