"""Share the work on many conditionals among workers, which cannot affect the result."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

import numpy as np

from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.parallel import run_tasks
from pseudopost_py.stan.workers import cores

Result = TypeVar("Result")
Batch = tuple[Conditionals, np.random.Generator]

_VALUES_AT_ONCE = 1 << 21
_MOST_TASKS = 64


def in_batches(
    function: Callable[[Conditionals, np.random.Generator], Result],
    rows: Conditionals,
    values_a_row: int,
    rng: np.random.Generator,
    executor: Executor | None,
    label: str,
) -> list[Result]:
    """Return `function` of each batch of rows, with random numbers of its own.

    The size of the job alone fixes the batches. They are then grouped into few tasks, since each
    task carries a copy of the program, its data and `function`.
    """
    step = int(np.clip(_VALUES_AT_ONCE // values_a_row, 16, 250))
    starts = range(0, len(rows), step)
    pieces = (rows.take(slice(at, at + step)) for at in starts)
    batches = list(zip(pieces, rng.spawn(len(starts)), strict=True))
    each = -(-len(batches) // (_MOST_TASKS if executor else min(4 * cores(), _MOST_TASKS)))
    tasks = [(function, batches[at : at + each]) for at in range(0, len(batches), each)]
    groups = run_tasks(_run, tasks, executor=executor, name="Batch", progress=label)
    return [result for group in groups for result in group]


def _run(task: tuple[Callable[..., Any], list[Batch]]) -> list[Any]:
    function, batches = task
    with batches[0][0].program:
        return [function(*batch) for batch in batches]
