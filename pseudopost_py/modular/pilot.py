"""Long chains at a few values of φ: the standard against which the short cuts are judged."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.improper import check_chains, check_wandering
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import ess, rank_normalised, rhat
from pseudopost_py.stan.target import Chains

FEW_DIVERGENCES = 1e-3
_AT_A_WALL = 0.3
_LENGTH = 160
_ACCEPT = (0.85, 0.95, 0.99)
_MOST_CHECKED = 200
_TIMES_NEEDED = 20


class Pilot(NamedTuple):
    """Two chains a row, one after the other in the (rows, k, d) `draws`.

    Attributes
    ----------
    rhat
        (rows, checked quantities), each between chains that have the same φ.
    time
        The autocorrelation time of the slowest quantity.
    accept
        The acceptance rate that step sizes were adapted to.
    divergent, full_trees
        Shares of the transitions.
    """

    draws: Floats
    rhat: Floats
    time: float
    accept: float
    divergent: float
    full_trees: float

    @property
    def mixed(self) -> bool:
        # One R-hat from two short chains is noisy; their mean over φ is not.
        return bool(self.rhat.mean(axis=0).max() < 1.05 and self.rhat.max() < 1.3)

    @property
    def settled(self) -> bool:
        long_enough = self.draws.shape[1] / 2 > _TIMES_NEEDED * self.time
        return self.mixed and long_enough and not self.needs_shorter_steps

    @property
    def needs_shorter_steps(self) -> bool:
        # A wall, such as an undeclared bound, ends many trajectories however short their steps.
        return FEW_DIVERGENCES <= self.divergent < _AT_A_WALL


def robust_spread(draws: Floats, axis: int) -> Floats:
    """Return the interquartile range, in units that make it a normal's standard deviation."""
    low, high = np.quantile(draws, [0.25, 0.75], axis=axis)
    spread: Floats = np.where(high > low, (high - low) / 1.349, 1e-8 * (np.abs(high) + 1e-8))
    return spread


def pilot_from_modes(
    rows: Conditionals, starts: Floats, roots: Floats, apart: bool, rng: np.random.Generator
) -> Pilot:
    """Run chains from (rows, 2, d) starts, whitened by the (rows, d, d) Laplace `roots`.

    With `apart` there are several modes, so two chains need not agree.
    """
    scale = np.repeat(roots, 2, axis=0)
    pilot = _run(rows, starts, scale, _LENGTH // 2, _LENGTH, _ACCEPT[0], apart, rng)
    if apart and not pilot.settled:  # Chains from scratch could not be spread over the modes.
        return _run(rows, starts, scale, 2 * _LENGTH, 4 * _LENGTH, _ACCEPT[1], apart, rng)
    return pilot


def pilot_from_scratch(rows: Conditionals, has_mode: bool, rng: np.random.Generator) -> Pilot:
    """Run chains as Stan would, and longer or with shorter steps until they can be trusted."""
    if not has_mode and len(rows) > 1:
        # Chains on an improper density are slow, so one row is tried first.
        _lengthened(rows.take(slice(1)), has_mode, 2, rng)
    return _lengthened(rows, has_mode, 3, rng)


def _lengthened(rows: Conditionals, has_mode: bool, rounds: int, rng: np.random.Generator) -> Pilot:
    twice = rows.take(np.repeat(np.arange(len(rows)), 2))
    starts = twice.feasible(rng.uniform(-2, 2, (len(twice), rows.size)), rng)
    scale, level = np.ones((len(twice), rows.size)), 0
    for round_ in range(rounds):
        length = _LENGTH * 3**round_
        pilot = _run(
            rows,
            starts,
            scale[..., None],
            max(300, length // 2),
            length,
            _ACCEPT[level],
            False,
            rng,
        )
        slow = pilot.full_trees > 0.25 and not pilot.mixed and round_ > 0
        if not has_mode:
            spread = np.ptp(pilot.draws, axis=1)
            check_wandering(rows, pilot.draws, slow & (spread > 0.1 * spread.max()))
        if slow or pilot.settled:
            break
        level += pilot.needs_shorter_steps
        starts = pilot.draws[:, length - 1 :: length]
        scale = np.repeat(robust_spread(pilot.draws, 1), 2, axis=0)
    return pilot


def _run(
    rows: Conditionals,
    starts: Floats,
    scale: Floats,
    warmup: int,
    length: int,
    accept: float,
    apart: bool,
    rng: np.random.Generator,
) -> Pilot:
    twice = rows.take(np.repeat(np.arange(len(rows)), 2))
    chains: Chains = twice.nuts(
        starts.reshape(len(twice), rows.size),
        rng,
        "Pilot chains",
        scale=scale,
        warmup=warmup,
        draws=length,
        adapt_metric=True,
        accept=accept,
    )
    check_chains(twice, chains.draws)
    checked = chains.draws[..., :: -(-rows.size // _MOST_CHECKED)]
    watched = np.dstack([checked, twice.log_density(chains.draws)])
    lengths = (length,) if apart else (length, length)
    series = watched.reshape(-1, sum(lengths), watched.shape[-1]).swapaxes(0, 1)
    scores = rank_normalised(series.reshape(len(series), -1))
    both = np.hstack([scores, scores**2])  # Squares show how fast the spread is learnt.
    shape = (2, *series.shape[1:])
    times = (len(both) / ess(both, lengths)).reshape(shape)
    return Pilot(
        draws=chains.draws.reshape(len(rows), 2 * length, rows.size),
        rhat=np.nan_to_num(rhat(both, lengths), nan=1.0).reshape(shape).max(axis=0),
        time=float(np.quantile(times, 0.75, axis=1).max()),
        accept=accept,
        divergent=float(chains.divergences.mean() / length),
        full_trees=float(chains.full_trees.mean() / length),
    )
