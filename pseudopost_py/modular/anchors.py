"""The conditional modes at a few values of φ, from which those at any other are found."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.batched_newton import Modes, newton
from pseudopost_py.numerics.importance import log_sum_exp
from pseudopost_py.numerics.proposals import whitened

MOST_MODES = 6
_NEGLIGIBLE = np.log(1e-4)


def distances(points: Floats, to: Floats) -> Floats:
    """Return squared (points, to) distances, each column in units of its spread in `to`."""
    centre, spread = to.mean(axis=0), to.std(axis=0)
    varies = spread > 1e-12 * np.abs(centre)
    a, b = ((x - centre)[:, varies] / spread[varies] for x in (points, to))
    squares: Floats = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    return squares


def spread_out(phi: Floats, count: int) -> Ints:
    """Return a central row, then each time the row farthest from those so far."""
    scaled = (phi - phi.mean(axis=0)) / np.where(np.ptp(phi, axis=0) > 0, phi.std(axis=0), 1)
    lengths = (scaled**2).sum(axis=1)
    chosen, gaps = [int(lengths.argmin())], np.full(len(phi), np.inf)
    while len(chosen) < min(count, len(phi)):
        gaps = np.minimum(gaps, lengths + lengths[chosen[-1]] - 2 * scaled @ scaled[chosen[-1]])
        gaps[chosen] = -np.inf
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)


class Anchors(NamedTuple):
    """K modes at each of some values of φ; `complete` is false if there are more than K."""

    phi: Floats
    modes: Modes
    complete: bool = True

    def modes_of(self, rows: Conditionals) -> Modes:
        """Return each row's (rows, K) modes, climbing from those of the nearest anchors."""
        gaps, each = distances(rows.phi, self.phi), self.modes.found.shape[1]
        nearest = np.where(self.modes.found, gaps[..., None], np.inf).argmin(axis=1)
        starts = self.modes.take((nearest, np.arange(each)))
        modes = _distinct(_climb(rows, starts.point, starts.root))
        known, reached = self.modes.found.sum(axis=1), modes.found.sum(axis=1)
        if len(short := np.flatnonzero((reached > 0) & (reached < known.max()))):
            fullest = np.where(known == known.max(), gaps[short], np.inf).argmin(axis=1)
            more = _by_offsets(rows.take(short), modes.take(short), self.modes.take(fullest))
            for field, values in zip(modes, more, strict=True):
                field[short] = values
        return modes


def find_anchors(survey: Conditionals, rng: np.random.Generator) -> Anchors | None:
    """Search for modes from many starts, and follow each through `survey`. None if it fails."""
    searched = spread_out(survey.phi, 6 if survey.size <= 10 else 2)
    starts = survey.take(searched).feasible(
        rng.uniform(-0.1, 0.1, (len(searched), survey.size)), rng
    )
    identity = np.tile(np.eye(survey.size), (len(searched), 1, 1))
    first = newton(survey.take(searched).gradient, starts, identity, iterations=60)
    if not first.found.any():
        return None
    best = np.flatnonzero(first.found)[:1]
    modes = _follow(survey, int(searched[best[0]]), first.take(best))
    rows = np.repeat(searched[modes.found[searched, 0]], np.clip(120 // survey.size, 2, 12))
    others = _search(survey.take(rows), modes.take((rows, np.zeros_like(rows))), rng)
    while len(new := _unknown(others, modes.take(rows))) and modes.found.shape[1] < MOST_MODES:
        track = _follow(survey, int(rows[new[0]]), others.take(new[:1]))
        others.found[new[0]] = False
        modes = Anchors(survey.phi, _side_by_side(modes, track)).modes_of(survey)
    mass = modes.log_mass()
    matter = np.flatnonzero((mass > log_sum_exp(mass)[:, None] + _NEGLIGIBLE).any(axis=0))
    return Anchors(survey.phi, modes.take((np.arange(len(survey))[:, None], matter)), not len(new))


def _climb(rows: Conditionals, starts: Floats, roots: Floats) -> Modes:
    """Climb from (rows, k, d) starts, and from a fresh one where a start is outside the support."""
    count, each, size = starts.shape
    rows = rows.take(np.repeat(np.arange(count), each))
    starts, roots = starts.reshape(-1, size), roots.reshape(-1, size, size)
    modes = newton(rows.gradient, starts, roots)
    if len(lost := np.flatnonzero(~np.isfinite(modes.height))):
        moved = rows.take(lost).feasible(starts[lost], np.random.default_rng(0), strict=False)
        again = newton(rows.take(lost).gradient, moved, roots[lost])
        for field, values in zip(modes, again, strict=True):
            field[lost] = values
    return modes.take(np.arange(count * each).reshape(count, each))


def _by_offsets(rows: Conditionals, modes: Modes, pattern: Modes) -> Modes:
    """Recover modes that φ has moved so far that two climbs met, from their usual spacing."""
    each, every = modes.found.shape[1], np.arange(len(rows))
    to, origin = np.nonzero(~np.eye(each, dtype=bool))
    base = modes.point[every, modes.found.argmax(axis=1), None]
    starts = base + pattern.point[:, to] - pattern.point[:, origin]
    both = _side_by_side(modes, _climb(rows, starts, pattern.root[:, to]))
    return both.take((every[:, None], np.argsort(-both.log_mass(), axis=1)[:, :each]))


def _side_by_side(first: Modes, second: Modes) -> Modes:
    return _distinct(Modes(*(np.hstack(pair) for pair in zip(first, second, strict=True))))


def _follow(survey: Conditionals, row: int, mode: Modes) -> Modes:
    """Return (rows, 1) modes, working outward from `row` so as not to jump to another mode."""
    order = np.argsort(distances(survey.phi[[row]], survey.phi)[0], kind="stable")
    order = np.concatenate([[row], order[order != row]])
    modes = mode.take(np.zeros((1, 1), np.intp))
    while (done := len(modes.found)) < len(order):
        more = Anchors(survey.phi[order[:done]], modes).modes_of(
            survey.take(order[done : 8 * done])
        )
        modes = Modes(*(np.concatenate(pair) for pair in zip(modes, more, strict=True)))
    return modes.take(np.argsort(order))


def _search(rows: Conditionals, known: Modes, rng: np.random.Generator) -> Modes:
    """Climb from far around the known modes, from their mirror images and from Stan's inits."""
    noise = rng.standard_normal(known.point.shape)
    noise[1::2] = -noise[::2][: len(rows) // 2]
    away = (known.root @ noise[..., None])[..., 0]
    # On opposite sides in turn, and as far along each axis as a single one would be.
    away /= np.abs(noise).max(axis=1, keepdims=True)
    choices = [
        known.point + 8 * away,
        np.where(noise[:, :1] > 0, -known.point, rng.uniform(-2, 2, noise.shape)),
        known.point + 25 * away,
        known.point + 4 * away,
        known.point + 100 * away,
        4 * noise,
    ]
    starts = np.array([choices[row // 2 % len(choices)][row] for row in range(len(rows))])
    return newton(rows.gradient, starts, known.root, iterations=15)


def _unknown(candidates: Modes, known: Modes) -> Ints:
    """Return the candidates, heaviest first, that matter and are not among their row's modes."""
    gaps = np.linalg.norm(whitened(known, candidates.point[:, None, None]), axis=(2, 3))
    share = candidates.log_mass() - log_sum_exp(known.log_mass())
    new = np.flatnonzero(((gaps > 0.5) | ~known.found).all(axis=1) & (share > _NEGLIGIBLE))
    return new[np.argsort(-share[new])]


def _distinct(modes: Modes) -> Modes:
    """Unmark the modes that repeat an earlier one of their row, and make failed ones harmless."""
    found = modes.found.copy()
    root = np.where(found[..., None, None], modes.root, np.eye(modes.point.shape[-1]))
    modes = modes._replace(root=root, found=found)
    if found.shape[1] > 1:
        same = np.linalg.norm(whitened(modes, modes.point[:, None]), axis=-1) < 0.5
        found &= ~np.triu(same & found[..., None], 1).any(axis=1)
    return modes
