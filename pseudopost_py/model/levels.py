"""`Levels`: how a program's likelihood depends on the elements of its indexed parameters."""

from math import prod
from typing import NamedTuple

import numpy as np

from pseudopost_py.language.nodes import Variable
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.model import Model
from pseudopost_py.model.thresholds import PERTURBATION
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.stan.target import Target

_ARITHMETIC = 1e-11  # The same sum, from factors that are rounded otherwise, agrees to this share.


class Levels(NamedTuple):
    """What the text says of the likelihood on any data, for its unconstrained `coordinates`.

    Attributes
    ----------
    factor, level
        For an element of a parameter that one array of data indexes, as in `a[county]`: a number
        for that array, and the element's level. For any other, both are −1.
    log_scales
        A (coordinates, d) matrix S. The likelihood sees a non-centred effect z only as τ z, which
        is z · exp(S u). Where it sees τ in no other way, τ is not among the `coordinates`.
    is_scale
        Marks the other positive parameters, such as a residual sd.
    """

    coordinates: Ints
    factor: Ints
    level: Ints
    log_scales: Floats
    is_scale: Bools

    @classmethod
    def of(cls, model: Model) -> Levels:
        effects, program, variables = Effects(model), model.program, model.reading.variables
        places, scaled = program.layout.unconstrained.variables, effects.non_centred()
        factor, level = np.full((2, program.size), -1)
        log_scales, factors = np.zeros((program.size, program.size)), dict[object, int]()
        for name in sorted(effects.indexed_by_data() & effects.fitted | set(scaled)):
            shape = program.parameters.shape(name)
            if not (shape and variables[name].is_unbounded and prod(shape) == len(places[name])):
                continue
            subscripts, longest = _subscripts(variables[name], shape), int(np.argmax(shape))
            if len(index := effects.indices([name])) == 1:
                factor[places[name]] = factors.setdefault((*index, max(shape)), len(factors))
                level[places[name]] = subscripts[longest]
            for scale in (each for each in scaled.get(name, ()) if variables[each].is_positive):
                along = [axis for axis, size in enumerate(shape) if size == len(places[scale])]
                if along or len(places[scale]) == 1:
                    which = subscripts[along[0]] if along else 0
                    log_scales[places[name], places[scale][which]] = 1
        names = program.layout.unconstrained
        kept = np.setdiff1d(names.columns_of(effects.fitted), _absorbed(model, log_scales))
        positive = names.columns_of([name for name in places if variables[name].is_positive])
        return cls(kept, factor[kept], level[kept], log_scales[kept], np.isin(kept, positive))

    def seen(self, u: Floats) -> Floats:
        """Return the values that the likelihood sees at the points u."""
        scaled: Floats = u[:, self.coordinates] * np.exp(u @ self.log_scales.T)
        return scaled

    @property
    def may_interact(self) -> Bools:
        """Say which pairs of coordinates a row may involve. It has one level of each factor."""
        pairs: Bools = (self.factor[:, None] != self.factor) | (self.level[:, None] == self.level)
        return pairs


def _absorbed(model: Model, log_scales: Floats) -> Ints:
    """Return the scales τ for which the likelihood is the same at (c τ, z / c)."""
    scales = np.flatnonzero(log_scales.any(axis=0))
    u = np.tile(model.points[0], (1 + len(scales), 1))
    u[1:] *= np.exp(-PERTURBATION * log_scales[:, scales].T)
    u[1 + np.arange(len(scales)), scales] += PERTURBATION
    likelihood = Target([model.term(model.likelihood)], constants=True)
    values = likelihood.log_density(u, strict=False)
    return np.compress(np.isclose(values[1:], values[0], rtol=_ARITHMETIC, atol=0), scales)


def _subscripts(parameter: Variable, shape: tuple[int, ...]) -> Ints:
    """Return each coordinate's (axes, coordinates) subscripts.

    Stan unconstrains an array element by element, and a matrix column by column.
    """
    arrays = parameter.type.dims
    order = [*range(arrays), *reversed(range(arrays, len(shape)))]
    return np.indices([shape[axis] for axis in order]).reshape(len(shape), -1)[np.argsort(order)]
