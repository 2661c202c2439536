"""A Stan program on data: its terms, their roles, its units and its shared parameters.

The methods reach Stan's evaluator only through the names here.
"""

from pseudopost_py.model.all_terms import NoGroups
from pseudopost_py.model.compiling import load_program
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.groups import Groupings, Groups
from pseudopost_py.model.loss import Loss
from pseudopost_py.model.model import Model, ObservedLike
from pseudopost_py.model.partition import ModulePartition
from pseudopost_py.model.points import PointLike
from pseudopost_py.model.sharing import Shared, SharedLike, shape_difference
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.program import Program, RejectedRow, row_seeds
from pseudopost_py.stan.source import ModelLike, Source
from pseudopost_py.stan.target import Factor, Term

__all__ = [
    "DataLike",
    "Effects",
    "Factor",
    "Groupings",
    "Groups",
    "Loss",
    "Model",
    "ModelLike",
    "ModulePartition",
    "NoGroups",
    "ObservedLike",
    "PointLike",
    "Program",
    "RejectedRow",
    "Shared",
    "SharedLike",
    "Source",
    "Term",
    "as_data",
    "load_program",
    "row_seeds",
    "shape_difference",
]
