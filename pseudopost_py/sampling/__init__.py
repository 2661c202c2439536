"""Drawing from a density: Stan's NUTS until it mixes, importance weights, and tempering."""

from pseudopost_py.sampling.density import Density
from pseudopost_py.sampling.nuts import Run, Sampler, Tuning
from pseudopost_py.sampling.weights import Weights

__all__ = ["Density", "Run", "Sampler", "Tuning", "Weights"]
