"""One line on stderr that says what a long call is doing.

A thread of its own redraws the line, so the clock runs even while one Stan chain takes minutes.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tqdm import tqdm

QUIET_SECONDS = 3.0  # Calls that end sooner than this show nothing.
REDRAW_SECONDS = 1.0


@dataclass
class _Stage:
    label: str
    total: int | None
    done: int = 0

    def advance(self, count: int) -> None:
        self.done += count

    def __str__(self) -> str:
        return f"{self.label} {self.done}/{self.total}" if self.total else self.label


_stages: ContextVar[list[_Stage] | None] = ContextVar("stages", default=None)


@contextmanager
def showing_progress(title: str, wanted: bool) -> Iterator[None]:
    """Show the stages of the work within. An enclosing call keeps the say over whether to."""
    if _stages.get() is not None:
        yield
        return
    stages, finished = [_Stage(title, None)], threading.Event()
    token = _stages.set(stages)
    drawing = threading.Thread(target=_redraw, args=(stages, finished), daemon=True)
    if wanted:
        drawing.start()
    try:
        yield
    finally:
        _stages.reset(token)
        finished.set()
        if wanted:
            drawing.join()


@contextmanager
def stage(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Name a part of the work; yield a function that counts its finished steps, of `total`."""
    stages, own = _stages.get() or [], _Stage(label, total)
    stages.append(own)
    try:
        yield own.advance
    finally:
        stages[:] = [each for each in stages if each is not own]


def say_above_progress(line: str) -> None:
    """Print to stderr without breaking the progress line."""
    tqdm.write(line, file=sys.stderr)


def _redraw(stages: list[_Stage], finished: threading.Event) -> None:
    began = time.monotonic()
    if finished.wait(QUIET_SECONDS):
        return
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tqdm(bar_format="{desc}", leave=False) as line:
        while not finished.is_set():
            elapsed = time.monotonic() - began
            doing = " > ".join(map(str, stages))
            line.set_description_str(f"[{tqdm.format_interval(elapsed)}] {doing}")
            # A log keeps every redrawing, so there they grow ever rarer.
            finished.wait(REDRAW_SECONDS if is_watched else elapsed)
