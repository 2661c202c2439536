"""Writing files so that a reader never sees half of one, or half of a set."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pseudopost_py.errors import InputError


def write_atomically(path: str | os.PathLike[str], text: str | bytes) -> None:
    """Write `text` (as UTF-8) beside `path`, then move it into place."""
    write_together({os.fspath(path): text})


def write_together(texts: Mapping[str, str | bytes]) -> None:
    """Write every file or, if one fails, leave them all as they were.

    A file that is replaced keeps its permissions, and a link to it stays a link.
    """
    with ExitStack() as tidy, ExitStack() as undo:
        drafts = []
        for path, text in texts.items():
            with _writing(path):
                file = Path(path).expanduser().resolve()
                draft = tidy.enter_context(_spare_name(file))
                _write_like(file, draft, text.encode() if isinstance(text, str) else text)
            drafts.append((path, file, draft))
        for path, file, draft in drafts:
            with _writing(path):
                # Nothing can fail after the last move, so that one needs no way back.
                if draft != drafts[-1][2] and file.is_file():
                    old = file.replace(tidy.enter_context(_spare_name(file)))
                    undo.callback(old.replace, file)
                is_new = not file.exists()
                draft.replace(file)
                if is_new:
                    undo.callback(file.unlink)
        undo.pop_all()


def _write_like(file: Path, draft: Path, content: bytes) -> None:
    """Give `draft` the permissions of `file` before its content, which may be private."""
    with draft.open("xb") as stream:
        if file.is_file():
            if sys.platform != "win32":
                status = file.stat()
                with suppress(OSError):  # Only a member of the group may do this,
                    os.chown(draft, -1, status.st_gid)
                    os.chown(draft, status.st_uid, -1)  # and only an administrator this.
            with suppress(OSError):  # Some disks have no permissions.
                shutil.copystat(file, draft)
                os.utime(draft)
        stream.write(content)


@contextmanager
def _spare_name(beside: Path) -> Iterator[Path]:
    """Yield an unused name in the same folder, and afterwards delete whatever has it."""
    spare = beside.parent / f".{uuid.uuid4().hex}.partial"
    try:
        yield spare
    finally:
        with suppress(OSError):
            spare.unlink()


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
