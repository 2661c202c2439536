"""Writing files so that a reader never sees half of one."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from pseudopost_py.errors import InputError


def write_atomically(path: str | os.PathLike[str], text: str | bytes) -> None:
    """Write `text` (as UTF-8) beside `path`, then move it into place."""
    file = Path(path).expanduser().resolve()
    partial = file.parent / f".{uuid.uuid4().hex}.partial"
    try:
        partial.write_bytes(text.encode() if isinstance(text, str) else text)
        partial.replace(file)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
