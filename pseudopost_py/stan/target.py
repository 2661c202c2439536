"""`Target`: a density put together from Stan programs, to evaluate or to sample with NUTS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.centring import NonCentring
from pseudopost_py.stan.program import Program, checked, row_inputs


class Term(NamedTuple):
    """`weight` times a program's log density at `coordinates` (default: the first d).

    `weights` are those within a rewritten program, as `Rewrite.weights` lays them out.
    """

    program: Program
    weight: float = 1.0
    jacobian: bool = True
    coordinates: Ints | None = None
    weights: Floats | None = None


class Factor(NamedTuple):
    """`weight` times an unnormalised normal log density, or a t one if `df` is finite.

    `slope` adds the linear term slope · (x − mean), without the weight. With a matrix S of
    `log_scales`, x is the coordinates times exp(S · the whole point).
    """

    coordinates: Ints
    mean: Floats
    precision: Floats
    df: float = np.inf
    weight: float = 1.0
    slope: Floats | None = None
    log_scales: Floats | None = None


class Chains(NamedTuple):
    """NUTS output: `draws` is (chains, draws, free); the rest has one value a chain."""

    draws: Floats
    step_size: Floats
    divergences: Floats
    acceptance: Floats
    leapfrog_steps: Floats
    full_trees: Floats


@dataclass(frozen=True)
class Target:
    """A sum of terms and perhaps a factor, over one vector of unconstrained coordinates.

    The programs must come from one another by `with_data`. A target pickles.

    Attributes
    ----------
    free
        The coordinates that gradients and NUTS concern; the others stay as each row has them.
        Default: all.
    constants
        Keep what `~` drops. Needed to compare values across data sets or across `given`, and
        faster when no gradient is wanted. Without it, values equal `lp__`.
    """

    terms: Sequence[Term]
    factor: Factor | None = None
    free: Ints | None = None
    constants: bool = False

    def log_density(self, x: Floats, *, given: Floats | None = None, strict: bool = True) -> Floats:
        """Return the log density of each row. A rejected row raises, or is −inf if not `strict`."""
        return _density(self._run("density", x, given, 1, strict)[:, 0])

    def gradient(
        self, x: Floats, *, given: Floats | None = None, strict: bool = True
    ) -> tuple[Floats, Floats]:
        """Return the log densities and the (rows, free) gradients; NaN ones for a rejected row."""
        values = self._run("gradient", x, given, 1 + len(self._free(x)), strict)
        return _density(values[:, 0]), values[:, 1:]

    def sample(
        self,
        starts: Floats,
        *,
        seeds: ArrayLike,
        draws: int,
        warmup: int,
        scale: Floats | None = None,
        funnels: NonCentring | None = None,
        adapt_metric: bool = False,
        step_size: float = 1.0,
        accept: float = 0.8,
        max_depth: int = 10,
        given: Floats | None = None,
        strict: bool = True,
        progress: Callable[[int], object] | None = None,
    ) -> Chains:
        """Run one chain of Stan's NUTS from each row of `starts`, on all cores.

        Parameters
        ----------
        seeds
            One for each chain; see `row_seeds`.
        warmup
            Iterations that adapt each chain's step size, and with `adapt_metric` a diagonal metric
            on top of `scale`. With none, `step_size` is used as it is.
        scale
            A root L of the expected covariance L Lᵀ of the free coordinates: (free,) if diagonal,
            (free, free), or (chains, free, free) or (chains, free, 1) for one a chain.
        funnels
            A change of variables for the chains, to which `scale` then refers.
        progress
            Called, from any thread, with the number of chains just finished.
        """
        size = len(self._free(starts))
        scale = np.ones(size) if scale is None else scale
        if (scale.shape[-2:] if scale.ndim > 1 else (*scale.shape, 1)) not in {
            (size, size),
            (size, 1),
        }:
            raise ValueError(f"A scale of shape {scale.shape} does not fit {size} coordinates.")
        settings: dict[str, Any] = {
            "draws": draws,
            "warmup": warmup,
            "adapt_metric": adapt_metric,
            "step_size": step_size,
            "accept": accept,
            "max_depth": max_depth,
        }
        own = {"scales": scale.reshape(len(starts), -1)} if scale.ndim == 3 else {}
        if not own:
            settings["scales"] = scale.ravel()
        if funnels:
            settings, starts = settings | funnels._asdict(), funnels.forward(starts)
        width = 5 + draws * size
        values = self._run("sample", starts, given, width, strict, settings, seeds, own, progress)
        points = values[:, 5:].reshape(len(starts), draws, size)
        return Chains(funnels.back(points) if funnels else points, *values[:, :5].T)

    def _free(self, x: Floats) -> Ints:
        return np.arange(x.shape[-1]) if self.free is None else self.free

    def _run(
        self,
        verb: str,
        x: Floats,
        given: Floats | None,
        width: int,
        strict: bool,
        settings: dict[str, Any] | None = None,
        seeds: ArrayLike = 0,
        per_row: dict[str, Floats] | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Floats:
        programs = [term.program for term in self.terms]
        factor = self.factor or Factor(np.empty(0, np.intp), np.empty(0), np.empty((0, 0)))
        places = {
            f"term{t}": np.arange(term.program.size)
            if term.coordinates is None
            else term.coordinates
            for t, term in enumerate(self.terms)
        } | {"free": self._free(x), "factor": factor.coordinates}
        if any(np.max(place, initial=-1) >= x.shape[-1] for place in places.values()):
            raise ValueError(f"Points with {x.shape[-1]} coordinates are too short for the target.")
        shared = {
            **places,
            **{
                f"weights{t}": () if term.weights is None else term.weights
                for t, term in enumerate(self.terms)
            },
            **(settings or {}),
            "terms": [(t.program.loadable.handle, t.weight, t.jacobian) for t in self.terms],
            "constants": self.constants,
            "mean": factor.mean,
            "precision": factor.precision,
            "df": factor.df,
            "weight": factor.weight,
            **({} if factor.slope is None else {"slope": factor.slope}),
            **({} if factor.log_scales is None else {"log_scales": factor.log_scales}),
        }
        varying = any(program.varying for program in programs)
        rows = row_inputs(x, x.shape[-1], given, varying, seeds) | (per_row or {})
        needed = [program.loadable for program in programs]
        return checked(programs[0].pool.map(verb, needed, rows, shared, width, progress), strict)


def _density(values: Floats) -> Floats:
    return np.where(np.isnan(values), -np.inf, values)
