"""Evaluator processes, and the sharing of a batch of rows among them."""

import io
import os
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.errors import InputError, StanError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.cache import evaluator
from pseudopost_py.stan.source import Source

_CHUNK_VALUES = 1 << 20  # Keeps one request and its reply to about 8 MB.
_CHUNK_SECONDS = 0.1  # Short enough for prompt progress, and long beside a round trip.
_WORTH_SHARING_SECONDS = 0.002  # The least work that repays a thread for another process.
_TIMED_PART = 32  # One row in this many is timed, so that little of a batch runs serially.
_FEWEST_TIMED = 4  # One row alone times poorly, so this many are, if that is a quarter at most.
_CHUNKS_EACH = 4  # Several chunks for each process let them finish at about the same time.
_SAMPLING_CHUNKS_EACH = 32  # Runs of NUTS vary far more in length, so they need more chunks.


class Allowance:
    """The cores that each of some parallel tasks may use, and a way to end their evaluators."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self._ended = False
        self._processes: list[subprocess.Popen[bytes]] = []

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Govern the evaluators that this thread starts."""
        token = _allowance.set(self)
        try:
            yield
        finally:
            _allowance.reset(token)

    def adopt(self, process: subprocess.Popen[bytes]) -> None:
        self._processes.append(process)
        if self._ended:
            process.kill()

    def end(self) -> None:
        """Kill the evaluators, and any started later, so that their tasks stop with an error."""
        self._ended = True
        for process in self._processes:
            process.kill()


_allowance: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def cores() -> int:
    """Return a task's allowance, `$PSEUDOPOST_WORKERS`, or the cores that this process may use."""
    if allowance := _allowance.get():
        return allowance.cores
    chosen = os.environ.get("PSEUDOPOST_WORKERS")
    if chosen:
        if not chosen.isdigit() or not int(chosen):
            raise InputError(f"PSEUDOPOST_WORKERS must be a positive whole number, not {chosen!r}.")
        return int(chosen)
    return os.process_cpu_count() or 1


@dataclass(eq=False, repr=False)
class Loadable:
    """A data set as JSON. Workers drop their copy once this object is garbage collected."""

    handle: int
    text: bytes
    seed: int


class RejectedData(InputError):
    """Stan refused the data that a message calls `about`; `reason` is Stan's own message."""

    def __init__(self, reason: str, about: str = "`data`") -> None:
        super().__init__(f"Stan rejected {about}: {reason}")
        self.reason, self.about = reason, about

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.about)


class Rejection(NamedTuple):
    """The first row that Stan rejected, and why."""

    row: int
    message: str


class Worker:
    """One evaluator process; wire.hpp describes the protocol."""

    def __init__(self, executable: Path) -> None:
        try:
            # In its own group, Ctrl-C reaches only Python, which then ends it.
            self.process = subprocess.Popen(
                [executable],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
        except OSError as error:
            raise StanError(
                f"Cannot start the Stan evaluator: {error}. Delete {executable.parent} to rebuild."
            ) from error
        self.executable = executable
        self.loaded: dict[int, weakref.ref[Loadable]] = {}
        self.stop = weakref.finalize(self, _stop, self.process, os.getpid())
        if allowance := _allowance.get():
            allowance.adopt(self.process)

    def ask(self, verb: str, arrays: Mapping[str, Any], text: bytes = b"") -> tuple[Floats, str]:
        """Send one request; return the reply's values and text."""
        send, replies = self.process.stdin, self.process.stdout
        assert send is not None and isinstance(replies, io.BufferedReader)
        rows = {key: np.array(a, np.float64, order="C", ndmin=2) for key, a in arrays.items()}
        shapes = " ".join(f"{key} {a.shape[0]} {a.shape[1]}" for key, a in rows.items())
        try:
            header = f"{verb} {len(text)} {shapes}\n".encode()
            send.write(b"".join([header, text, *(a.data for a in rows.values())]))
            send.flush()
            height, width, length = map(int, replies.readline().split())
            values = np.empty((height, width))
            if values.size and replies.readinto(values.data) < values.nbytes:
                raise EOFError
            return values, replies.read(length).decode(errors="replace")
        except (OSError, ValueError, EOFError) as error:
            self.stop()
            raise StanError(
                f"The Stan evaluator died (exit status {self.process.returncode}). The program may "
                "have crashed or run out of memory, or the process was killed."
            ) from error

    def load(self, needed: Sequence[Loadable]) -> None:
        """Build the model on each data set that this process has not yet seen."""
        for handle in [handle for handle, data in self.loaded.items() if data() is None]:
            self.ask("drop", {"program": handle})
            del self.loaded[handle]
        for data in needed:
            if data.handle not in self.loaded:
                _, complaint = self.ask(
                    "load", {"program": data.handle, "seed": data.seed}, data.text
                )
                if complaint:
                    raise RejectedData(_rejection(complaint).message)
                self.loaded[data.handle] = weakref.ref(data)


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's evaluators alone.
        return
    process.kill()
    with suppress(BrokenPipeError), process:  # Leaving it closes the pipes and waits.
        pass


def _rejection(text: str, offset: int = 0) -> Rejection:
    row, _, message = text.partition(" ")
    return Rejection(int(row) + offset, message.removeprefix("Exception: ").strip())


class Pool:
    """The processes of one program. They start when needed, and again after `close`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._reset()

    def _reset(self) -> None:
        self._workers: list[Worker] = []
        self._lock = threading.RLock()
        self._owner = os.getpid()
        self._load_seconds = 0.0

    def _own(self) -> threading.RLock:
        """Return the lock. A forked child first forgets the processes of its parent."""
        if self._owner != os.getpid():
            self._reset()
        return self._lock

    def close(self) -> None:
        """End the processes."""
        with self._own():
            while self._workers:
                self._workers.pop().stop()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._own():
            try:
                yield
            except InputError:
                raise
            except BaseException:  # A reply may be half read, so the pipes cannot be used again.
                self.close()
                raise

    def _first(self, needed: Sequence[Loadable]) -> Worker:
        """Return the first process with `needed` loaded. `_share` uses the time that this takes."""
        executable = None if self._workers else evaluator(self._source)
        start = time.perf_counter()
        if executable:
            self._workers.append(Worker(executable))
        fresh = any(data.handle not in self._workers[0].loaded for data in needed)
        self._workers[0].load(needed)
        if fresh:
            self._load_seconds = time.perf_counter() - start
        return self._workers[0]

    def ask(self, verb: str, data: Loadable, **arrays: Floats) -> tuple[Floats, str]:
        """Put one question about a program to one process."""
        with self._guarded():
            return self._first([data]).ask(verb, {"program": data.handle, **arrays})

    def map(
        self,
        verb: str,
        needed: Sequence[Loadable],
        per_row: Mapping[str, Floats],
        shared: Mapping[str, Any],
        width: int,
        progress: Callable[[int], object] | None = None,
    ) -> tuple[Floats, Rejection | None]:
        """Evaluate every row. The values do not depend on how the rows are shared out."""
        count = len(per_row["points"])
        out = np.empty((count, width))
        rejections: list[Rejection] = []

        def run(worker: Worker, start: int, stop: int) -> None:
            part = {key: rows[start:stop] for key, rows in per_row.items()}
            values, text = worker.ask(verb, {**shared, **part, "width": width})
            if text.startswith("-"):
                raise StanError(f"The Stan evaluator failed: {_rejection(text).message}")
            if text:
                rejections.append(_rejection(text, start))
            out[start:stop] = values
            if progress:
                progress(stop - start)

        most = max(1, _CHUNK_VALUES // (width + sum(rows.shape[1] for rows in per_row.values())))
        if count:
            with self._guarded():
                self._share(run, needed, count, most, verb == "sample")
        return out, min(rejections, default=None)

    def _share(
        self,
        run: Callable[[Worker, int, int], None],
        needed: Sequence[Loadable],
        count: int,
        most: int,
        slow: bool,
    ) -> None:
        """Run `count` rows in chunks of at most `most`, on as many processes as are worth starting.

        The first few rows are timed to decide that. `slow` rows, runs of NUTS, always use all
        cores.
        """
        first = self._first(needed)
        if slow:
            done, used = 0, min(cores(), count)
            size = max(1, min(most, count // (_SAMPLING_CHUNKS_EACH * used)))
        else:
            done = min(most, max(1, count // _TIMED_PART, min(count // 4, _FEWEST_TIMED)))
            start = time.perf_counter()
            run(first, 0, done)
            each = (time.perf_counter() - start) / done
            ready = len(self._workers) > 1 and all(
                data.handle in self._workers[1].loaded for data in needed
            )
            entry_cost = _WORTH_SHARING_SECONDS + (0 if ready else self._load_seconds)
            used = max(1, min(cores(), count - done, int(each * (count - done) / entry_cost)))
            size = max(1, min(most, int(_CHUNK_SECONDS / each)))
            if used > 1:
                size = min(size, -(-(count - done) // (_CHUNKS_EACH * used)))
        chunks = iter(range(done, count, size))  # Taking the next one is atomic.

        def drain(worker: Worker) -> None:
            worker.load(needed)
            for start in chunks:
                run(worker, start, min(start + size, count))

        if used == 1:
            drain(first)
            return
        self._workers += [Worker(first.executable) for _ in range(used - len(self._workers))]
        with ThreadPoolExecutor(used) as threads:
            try:
                jobs = [threads.submit(drain, worker) for worker in self._workers[:used]]
                for job in wait(jobs, return_when=FIRST_EXCEPTION).done:
                    job.result()
            except BaseException:
                for worker in self._workers:
                    worker.process.kill()  # Wakes the threads, which would otherwise be waited for.
                raise
