"""Share the work on many rows of a density among workers, which cannot affect the result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pseudopost_py.sampling.density import Density
from pseudopost_py.sampling.nuts import Sampler
from pseudopost_py.sampling.parallel import run_tasks
from pseudopost_py.stan.workers import cores

_BATCH_VALUES = 1 << 21  # 16 MB, of which weighing makes several copies
_FEWEST_ROWS, _MOST_ROWS = 16, 250  # of a batch: enough to vectorise, and few enough to share out
_MOST_TASKS = 64  # Each carries a copy of the program, its data and the function.


def in_batches[Output](
    function: Callable[[Density, Sampler], Output],
    rows: Density,
    values_a_row: int,
    sampler: Sampler,
) -> list[Output]:
    """Return `function` of each batch of rows. The size of the job alone fixes the batches."""
    step = int(np.clip(_BATCH_VALUES // values_a_row, _FEWEST_ROWS, _MOST_ROWS))
    pieces = [rows.take(slice(at, at + step)) for at in range(0, len(rows), step)]
    batches = list(zip(pieces, sampler.spawn(len(pieces)), strict=True))
    each = -(-len(batches) // (_MOST_TASKS if sampler.executor else min(4 * cores(), _MOST_TASKS)))
    tasks = [(function, batches[at : at + each]) for at in range(0, len(batches), each)]
    groups = run_tasks(_run, tasks, executor=sampler.executor, name="Batch")
    return [result for group in groups for result in group]


def _run(task: tuple[Callable[..., Any], list[tuple[Density, Sampler]]]) -> list[Any]:
    function, batches = task
    with batches[0][0].program:
        return [function(*batch) for batch in batches]
