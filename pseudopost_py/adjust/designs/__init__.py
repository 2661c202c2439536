"""How units depend on each other. Each design is a `Dependence`, which makes a `Kernel`."""

from pseudopost_py.adjust.designs.choice import kernel_for
from pseudopost_py.adjust.designs.cluster import Cluster
from pseudopost_py.adjust.designs.frequency import Frequency
from pseudopost_py.adjust.designs.kernel import Dependence, Kernel
from pseudopost_py.adjust.designs.replicates import ReplicateWeights
from pseudopost_py.adjust.designs.survey import Survey
from pseudopost_py.adjust.designs.time_series import HAC

__all__ = [
    "HAC",
    "Cluster",
    "Dependence",
    "Frequency",
    "Kernel",
    "ReplicateWeights",
    "Survey",
    "kernel_for",
]
