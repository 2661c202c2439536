"""Run independent tasks on this machine's cores, or on the user's executor."""

import pickle
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any

from pseudopost_py.errors import ComputationError, InputError, StanError
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.progress import stage
from pseudopost_py.stan.workers import Allowance, cores

_allowances: dict[str, Allowance] = {}


def as_executor(executor: object) -> Executor | None:
    """Check `executor=`. A Dask client stands for its own executor."""
    if executor is None or isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):
        return as_executor(executor.get_executor())
    raise InputError(
        "`executor` must be a concurrent.futures.Executor or a Dask client, not "
        f"{type(executor).__name__}. Leave it out to use this machine's cores."
    )


def run_tasks[Task, Output](
    function: Callable[[Task], Output],
    tasks: Sequence[Task],
    *,
    executor: Executor | None = None,
    name: str = "Task",
) -> list[Output]:
    """Return `function(task)` for each task, in order.

    The function and the tasks must pickle. Each task gets its own copy of them, so programs in it
    have their own evaluators, built in the cache of the machine that runs it. On an executor a
    task uses one core. With none, threads drive the evaluators and share out this machine's cores.

    Parameters
    ----------
    name
        What a task is called in errors and in the progress line, such as `"Shard"`.

    Raises
    ------
    PseudopostError
        Naming the task that failed. The others are then cancelled, as they are on Ctrl-C.
    """
    executor, count = as_executor(executor), len(tasks)
    threads = max(1, min(cores(), count))
    token, allowance = uuid.uuid4().hex, Allowance(1 if executor else cores() // threads)
    futures: dict[Future[Output], int] = {}
    results: dict[int, Output] = {}
    with ExitStack() as stack:
        runner = executor or stack.enter_context(ThreadPoolExecutor(threads))
        advance = stack.enter_context(stage(name, count))
        _allowances[token] = allowance
        index = 0
        try:
            for index, task in enumerate(tasks):
                # As bytes: a scheduler that unpickled a program would have to compile it.
                futures[runner.submit(_run, token, pickle.dumps((function, task)))] = index
            for future in as_completed(futures):
                index = futures[future]
                results[index] = future.result()
                advance(1)
        except Exception as error:
            raise _named(error, f"{name} {index + 1} of {count}") from error
        finally:
            for future in futures:
                future.cancel()
            _allowances.pop(token).end()
    return [results[index] for index in range(count)]


def _run(token: str, payload: bytes) -> Any:
    """Run one task; in the caller's own process, under the allowance that the caller can end."""
    with ExitStack() as stack:
        if (allowance := _allowances.get(token)) is None:
            stack.callback((allowance := Allowance(1)).end)
        with allowance.applied(), single_threaded_blas():
            function, task = pickle.loads(payload)
            return function(task)


def _named(error: Exception, name: str) -> Exception:
    for kind in InputError, StanError, ComputationError:
        if isinstance(error, kind):
            return kind(f"{name} failed: {error}")
    return ComputationError(f"{name} failed: {type(error).__name__}: {error}")
