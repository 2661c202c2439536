"""What every family returns, and the options that they share."""

from pseudopost_py.results.hashes import Hash, hash_of, hash_of_blocks
from pseudopost_py.results.labels import Defaults, Labels, LabelsLike
from pseudopost_py.results.options import Options, Params, SamplerLike
from pseudopost_py.results.posterior import Posterior
from pseudopost_py.results.result import PSIS, STAN, Account, Reportable, Result

__all__ = [
    "PSIS",
    "STAN",
    "Account",
    "Defaults",
    "Hash",
    "Labels",
    "LabelsLike",
    "Options",
    "Params",
    "Posterior",
    "Reportable",
    "Result",
    "SamplerLike",
    "hash_of",
    "hash_of_blocks",
]
