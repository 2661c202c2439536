"""Find the variables that a sharded fit can report: functions of the shared parameters alone."""

from collections.abc import Sequence

import numpy as np

from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.stan.names import Names
from pseudopost_py.updating.shared import Shared

_PROBES = 64


def global_columns(shards: Sequence[Shared], x: Floats, wanted: Ints) -> Ints:
    """Keep the `wanted` columns of the first shard that no local parameter or shard's data moves.

    They are compared at some of the draws x. A variable that is constant there proves nothing by
    agreeing, as an indicator of the local parameters might, and is left out.
    """
    rng, first = np.random.default_rng(0), shards[0]
    x, names = x[:: max(1, len(x) // _PROBES)], first.program.names

    def values(shard: Shared, scalars: Names) -> Floats:
        u = rng.standard_normal((len(x), shard.program.size)) * rng.uniform(0, 2, (len(x), 1))
        u[:, shard.coordinates] = x
        columns = np.array([shard.program.names.position[name] for name in scalars], np.intp)
        return shard.program.constrain(u, columns, seeds=np.arange(len(x)), strict=False)

    derived = names.take(wanted[wanted >= len(first.program.parameters)])
    expected = values(first, derived)
    kept = np.ones(len(derived), bool)
    for shard in shards:
        kept &= np.array([name in shard.program.names.position for name in derived], bool)
        found = values(shard, derived.take(np.flatnonzero(kept)))
        kept[kept] = ~(np.abs(found - expected[:, kept]) > 0).any(axis=0)
    varies = np.fmax.reduce(expected, axis=0) > np.fmin.reduce(expected, axis=0)
    whole = [c for c in derived.variables.values() if kept[c].all() and varies[c].any()]
    chosen = [names.position[derived[column]] for columns in whole for column in columns]
    return np.concatenate([first.columns, np.array(chosen, np.intp)])
