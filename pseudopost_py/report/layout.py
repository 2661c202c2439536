"""Where a network's nodes, edges and labels go. Arrays in, arrays out, and no random numbers."""

from itertools import combinations

import numpy as np
lazy from scipy import optimize
lazy from scipy.sparse import csgraph

from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.blas import single_threaded_blas

# In units of a strong edge's length: how far a node is kept from other nodes, and from the edges
# of others. The penalty is large enough to prevail over the stress wherever there is room.
_NODE_ROOM, _EDGE_ROOM, _PENALTY = 0.8, 0.25, 30.0
_COMPRESSION = 0.8  # This power of the paths lets long chains curve, and so fit the page.
_AXES_TRIED = 4  # Each pair of this many principal coordinates is a start.
_STEPS, _SWEEPS = 300, 4  # Of the optimiser, and of the labels making way for each other.
_BENDS = (0.04, -0.04, 0.08, -0.08, 0.13, -0.13, 0.2, -0.2, 0.3, -0.3)  # As shares of the length.
_ALONG = np.linspace(0, 1, 25)[:, None]


def ring(count: int, slots: int | None = None) -> Floats:
    """Return places on the unit circle, clockwise from the top."""
    angles = np.pi / 2 - 2 * np.pi * np.arange(count) / (slots or count)
    return np.column_stack([np.cos(angles), np.sin(angles)])


@single_threaded_blas()
def stress_layout(count: int, edges: Ints, lengths: Floats) -> Floats:
    """Return places whose distances are near those along the edges (Kamada and Kawai's layout).

    Of several starts, the one with the fewest crossings is kept, and then its nodes are moved
    clear of each other and of the edges.
    """
    graph = np.zeros((count, count))
    graph[*edges.T] = lengths
    if not len(edges) or (len(edges) == count * (count - 1) // 2 and not np.ptp(lengths)):
        # No item differs from another. No three diagonals of an odd regular polygon meet.
        return ring(count, count | 1)
    paths = csgraph.shortest_path(graph, directed=False)
    joined = np.isfinite(paths)
    paths **= _COMPRESSION
    # Unconnected parts are drawn in gently, so that they neither drift off nor look connected.
    paths[~joined] = max(2, 0.4 * paths[joined].max())
    weights = np.where(joined, 1, 0.15) / (paths + np.eye(count)) ** 2
    tried = [_minimised(start, paths, weights, edges[:0]) for start in _starts(paths)]
    best = min(tried, key=lambda found: (crossings(found[0], edges), round(found[1], 3)))[0]
    places = _minimised(best, paths, weights, edges)[0]
    places -= places.mean(axis=0)
    turned: Floats = places @ np.linalg.svd(places, full_matrices=False)[2].T  # Long side across.
    turned[:, turned[0] * (-1, 1) < 0] *= -1  # The first item goes to the upper left.
    return turned


def _starts(paths: Floats) -> list[Floats]:
    """Return classical scalings, nudged so that no two nodes start in one place."""
    centring = np.eye(len(paths)) - 1 / len(paths)
    values, vectors = np.linalg.eigh(-centring @ paths**2 @ centring / 2)
    axes = (vectors * np.sqrt(np.abs(values)))[:, ::-1][:, :_AXES_TRIED]
    return [axes[:, pair] + 0.1 * ring(len(paths)) for pair in combinations(range(len(axes.T)), 2)]


def _minimised(start: Floats, paths: Floats, weights: Floats, edges: Ints) -> tuple[Floats, float]:
    def loss(flat: Floats) -> tuple[float, Floats]:
        places = flat.reshape(-1, 2)
        stress, crowding = _stress(places, paths, weights), _crowding(places, edges)
        return stress[0] + crowding[0], (stress[1] + crowding[1]).ravel()

    found = optimize.minimize(
        loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}
    )
    return found.x.reshape(-1, 2), float(found.fun)


def _stress(places: Floats, paths: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return Σ w (distance − path)² with a penalty on close nodes, and its gradient."""
    gaps = places[:, None] - places
    distances = np.linalg.norm(gaps, axis=2)
    errors = distances - paths
    close = np.minimum(distances - _NODE_ROOM, 0) * (paths > 0)
    slopes = 2 * (weights * errors + _PENALTY * close) / np.maximum(distances, 1e-9)
    value = np.sum(weights * errors**2 + _PENALTY * close**2) / 2
    return float(value), np.einsum("ij,ijk->ik", slopes, gaps)


def _crowding(places: Floats, edges: Ints) -> tuple[float, Floats]:
    """Return the penalty on nodes that lie near the edges of others, and its gradient."""
    along, gaps, distances = _from_edges(places, edges)
    edge, node = np.nonzero(distances < _EDGE_ROOM)
    close, share = distances[edge, node] - _EDGE_ROOM, along[edge, node, None]
    push = gaps[edge, node] * (2 * _PENALTY * close / np.maximum(close + _EDGE_ROOM, 1e-9))[:, None]
    gradient = np.zeros_like(places)
    for moved, factor in (node, 1), (edges[edge, 0], share - 1), (edges[edge, 1], -share):
        np.add.at(gradient, moved, factor * push)
    return float(_PENALTY * close @ close), gradient


def _from_edges(places: Floats, edges: Ints) -> tuple[Floats, Floats, Floats]:
    """Return `_from_segments` for each edge and node; an edge's own nodes are infinitely far."""
    along, gaps = _from_segments(places, places[edges[:, 0]], places[edges[:, 1]])
    distances = np.hypot(gaps[..., 0], gaps[..., 1])
    np.put_along_axis(distances, edges, np.inf, axis=1)
    return along, gaps, distances


def _from_segments(points: Floats, starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """Return how far along each segment it is nearest to each point, and the step from there."""
    spans, offsets = ends - starts, points - starts[:, None]
    squares = np.maximum((spans**2).sum(axis=1, keepdims=True), 1e-18)
    along = np.clip(np.einsum("epk,ek->ep", offsets, spans) / squares, 0, 1)
    return along, offsets - along[..., None] * spans[:, None]


def crossings(places: Floats, edges: Ints) -> int:
    """Count the pairs of edges that cross."""
    starts = places[edges[:, 0]]
    spans, offsets = (places[edges[:, 1]] - starts)[:, None], places - starts[:, None]
    sides = np.sign(spans[..., 0] * offsets[..., 1] - spans[..., 1] * offsets[..., 0])
    np.put_along_axis(sides, edges, 0, axis=1)
    sides = sides.astype(np.int8)
    straddles: Bools = sides[:, edges[:, 0]] * sides[:, edges[:, 1]] < 0
    return int(np.sum(straddles & straddles.T)) // 2


def routes(places: Floats, edges: Ints, room: float) -> list[Floats]:
    """Return each edge's line: straight, or the flattest arc that keeps `room` from other nodes."""
    lines = list(places[edges])
    for at in np.flatnonzero(_from_edges(places, edges)[2].min(axis=1) < room):
        (start, end), others = lines[at], np.delete(places, edges[at], axis=0)
        bow = 4 * _ALONG * (1 - _ALONG) * (end - start)[::-1] * (-1, 1)
        arcs = [(1 - _ALONG) * start + _ALONG * end + bend * bow for bend in _BENDS]
        gaps = [
            np.linalg.norm(_from_segments(others, a[:-1], a[1:])[1], axis=2).min() for a in arcs
        ]
        lines[at] = arcs[np.argmax(np.minimum(gaps, room))]
    return lines


def label_places(places: Floats, sizes: Floats, lines: list[Floats], radius: float) -> Floats:
    """Return the centre of each node's label, whose box has the width and height in `sizes`.

    A label goes where it covers no other label or node, and as little of the `lines` as it can.
    """
    directions = ring(16)
    sides = np.clip(2 * directions, -1, 1)
    spots = places[:, None] + 1.3 * radius * directions + sides * sizes[:, None] / 2
    ink = _dotted(lines, radius)
    fixed = np.zeros(spots.shape[:2])
    for node, half in enumerate(sizes / 2):
        others = np.delete(places, node, axis=0)
        outward = directions @ (places[node] - places.mean(axis=0)) / np.ptp(places)
        fixed[node] = _covered(spots[node], half, ink) - outward
        fixed[node] += 1000 * _covered(spots[node], half + radius, others)
        # A label that also touches another node could be read as that one's.
        fixed[node] += 20 * _covered(spots[node], half + 2.5 * radius, others)
    centres = spots[np.arange(len(places)), fixed.argmin(axis=1)]
    for node in _SWEEPS * list(range(len(places))):
        reach = np.delete(sizes + sizes[node], node, axis=0) / 2
        overlaps = _covered(spots[node], reach, np.delete(centres, node, axis=0))
        centres[node] = spots[node, np.argmin(fixed[node] + 1000 * overlaps)]
    return centres


def _covered(centres: Floats, reach: Floats, points: Floats) -> Ints:
    """Count the points in the box around each centre."""
    counts: Ints = (np.abs(centres[:, None] - points) < reach).all(axis=2).sum(axis=1)
    return counts


def _dotted(lines: list[Floats], step: float) -> Floats:
    """Return points along the lines, about `step` apart."""
    dots = [np.empty((0, 2))]
    for line in lines:
        at = np.linspace(0, len(line) - 1, 2 + int(np.linalg.norm(line[-1] - line[0]) / step))
        dots.append(np.column_stack([np.interp(at, range(len(line)), axis) for axis in line.T]))
    return np.concatenate(dots)
