"""Keep BLAS threads from competing with the evaluator processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from threadpoolctl import get_cached_controller

_lock = Lock()
_limits: list[Any] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Run BLAS on one thread: its idle threads spin, and so hold cores that Stan could use.

    The limit is process-wide: the first of overlapping callers sets it, and the last lifts it.
    """
    with _lock:
        _limits.append(None if _limits else _limit())
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                with limit:  # Leaving the block restores the number of threads.
                    pass


def _limit() -> Any:
    """Set the limit so that any thread can lift it.

    threadpoolctl gives OpenBLAS to the thread that sets a limit, and ignores every other thread
    until that one leaves a `with` block. The empty block here changes nothing else.
    """
    controller = get_cached_controller().select(user_api="blas")
    limit = controller.limit(limits=1)
    with controller.limit():
        return limit
