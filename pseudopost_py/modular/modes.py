"""The modes of η given φ, by continuation.

They are sought from many starts at a few values of φ, the *anchors*. At any other φ, Newton's
method then starts from the modes of the nearest anchor.
"""

from typing import NamedTuple

import numpy as np

from pseudopost_py.modular.thresholds import MOST_MODES, NEGLIGIBLE_MODE, SAME_MODE
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.importance import log_sum_exp
from pseudopost_py.numerics.newton import Modes
from pseudopost_py.numerics.regression import spread_out, varies
from pseudopost_py.progress import stage
from pseudopost_py.sampling import Density, Sampler


def distances(points: Floats, to: Floats) -> Floats:
    """Return squared (points, to) distances, each column in units of its spread in `to`."""
    centre, spread = to.mean(axis=0), to.std(axis=0)
    moves = varies(spread, centre)
    a, b = ((x - centre)[:, moves] / spread[moves] for x in (points, to))
    squares: Floats = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    return squares


class Anchors(NamedTuple):
    """K modes at each of some values of φ; `complete` is false if there are more than K."""

    phi: Floats
    modes: Modes
    complete: bool = True

    def modes_of(self, rows: Density) -> Modes:
        """Return each row's (rows, K) modes, climbing from those of the nearest anchors."""
        gaps, each = distances(rows.conditions, self.phi), self.modes.found.shape[1]
        nearest = np.where(self.modes.found, gaps[..., None], np.inf).argmin(axis=1)
        starts = self.modes.take((nearest, np.arange(each)))
        modes = _distinct(_climb(rows, starts.point, starts.root))
        known, reached = self.modes.found.sum(axis=1), modes.found.sum(axis=1)
        if len(short := np.flatnonzero((reached > 0) & (reached < known.max()))):
            fullest = np.where(known == known.max(), gaps[short], np.inf).argmin(axis=1)
            more = _recover_merged(rows.take(short), modes.take(short), self.modes.take(fullest))
            for field, values in zip(modes, more, strict=True):
                field[short] = values
        return modes


@stage("Searching for modes")
def find_anchors(survey: Density, sampler: Sampler) -> Anchors | None:
    """Search for modes from many starts, and follow each through `survey`. None if it fails."""
    searched, rng = spread_out(survey.conditions, 6 if survey.size <= 10 else 2), sampler.rng
    starts = sampler.starts(survey.take(searched), len(searched), radius=0.1)
    first = survey.take(searched).climb(
        starts, np.tile(np.eye(survey.size), (len(starts), 1, 1)), 60
    )
    if not first.found.any():
        return None
    best = np.flatnonzero(first.found)[:1]
    modes = _follow(survey, int(searched[best[0]]), first.take(best))
    rows = np.repeat(searched[modes.found[searched, 0]], np.clip(120 // survey.size, 2, 12))
    others = _search(survey.take(rows), modes.take((rows, np.zeros_like(rows))), rng)
    while len(new := _new_modes(others, modes.take(rows))) and modes.found.shape[1] < MOST_MODES:
        track = _follow(survey, int(rows[new[0]]), others.take(new[:1]))
        others.found[new[0]] = False
        modes = Anchors(survey.conditions, _union(modes, track)).modes_of(survey)
    mass = modes.log_mass()
    matter = np.flatnonzero(
        (mass > log_sum_exp(mass)[:, None] + np.log(NEGLIGIBLE_MODE)).any(axis=0)
    )
    return Anchors(
        survey.conditions, modes.take((np.arange(len(survey))[:, None], matter)), not len(new)
    )


def _climb(rows: Density, starts: Floats, roots: Floats) -> Modes:
    """Climb from (rows, k, d) starts, and from a fresh one where a start is outside the support."""
    count, each, size = starts.shape
    rows = rows.repeated(count * each)
    starts, roots = starts.reshape(-1, size), roots.reshape(-1, size, size)
    modes = rows.climb(starts, roots)
    if len(lost := np.flatnonzero(~np.isfinite(modes.height))):
        moved = rows.take(lost).feasible(starts[lost], np.random.default_rng(0), strict=False)
        again = rows.take(lost).climb(moved, roots[lost])
        for field, values in zip(modes, again, strict=True):
            field[lost] = values
    return modes.take(np.arange(count * each).reshape(count, each))


def _recover_merged(rows: Density, modes: Modes, pattern: Modes) -> Modes:
    """Where two climbs ended at one mode, start again at the offsets between `pattern`'s."""
    each, every = modes.found.shape[1], np.arange(len(rows))
    to, origin = np.nonzero(~np.eye(each, dtype=bool))
    base = modes.point[every, modes.found.argmax(axis=1), None]
    starts = base + pattern.point[:, to] - pattern.point[:, origin]
    both = _union(modes, _climb(rows, starts, pattern.root[:, to]))
    return both.take((every[:, None], np.argsort(-both.log_mass(), axis=1)[:, :each]))


def _union(first: Modes, second: Modes) -> Modes:
    return _distinct(Modes(*(np.hstack(pair) for pair in zip(first, second, strict=True))))


def _follow(survey: Density, row: int, mode: Modes) -> Modes:
    """Return (rows, 1) modes, working outward from `row` so as not to jump to another mode."""
    order = np.argsort(distances(survey.conditions[[row]], survey.conditions)[0], kind="stable")
    order = np.concatenate([[row], order[order != row]])
    modes = mode.take(np.zeros((1, 1), np.intp))
    while (done := len(modes.found)) < len(order):
        more = Anchors(survey.conditions[order[:done]], modes).modes_of(
            survey.take(order[done : 8 * done])
        )
        modes = Modes(*(np.concatenate(pair) for pair in zip(modes, more, strict=True)))
    return modes.take(np.argsort(order))


def _search(rows: Density, known: Modes, rng: np.random.Generator) -> Modes:
    """Climb from far around the known modes, from their mirror images and from Stan's inits."""
    noise = rng.standard_normal(known.point.shape)
    noise[1::2] = -noise[::2][: len(rows) // 2]
    away = (known.root @ noise[..., None])[..., 0]
    # Starts come in opposite pairs, scaled so that their largest coordinate is one sd.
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
    return rows.climb(starts, known.root, iterations=15)


def _new_modes(candidates: Modes, known: Modes) -> Ints:
    """Return the candidates that have mass and are not yet known, in falling order of mass."""
    gaps = np.linalg.norm(known.whitened(candidates.point[:, None, None]), axis=(2, 3))
    share = candidates.log_mass() - log_sum_exp(known.log_mass())
    new = np.flatnonzero(
        ((gaps > SAME_MODE) | ~known.found).all(axis=1) & (share > np.log(NEGLIGIBLE_MODE))
    )
    return new[np.argsort(-share[new])]


def _distinct(modes: Modes) -> Modes:
    """Mark a row's repeated modes as not found, and give failed ones an invertible root."""
    found = modes.found.copy()
    root = np.where(found[..., None, None], modes.root, np.eye(modes.point.shape[-1]))
    modes = modes._replace(root=root, found=found)
    if found.shape[1] > 1:
        same = np.linalg.norm(modes.whitened(modes.point[:, None]), axis=-1) < SAME_MODE
        found &= ~np.triu(same & found[..., None], 1).any(axis=1)
    return modes
