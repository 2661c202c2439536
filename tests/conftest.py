import os
import signal
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and the tests that send it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of reference data that cannot be redistributed; tests skip without it."""
    folder = os.environ.get("PSEUDOPOST_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PSEUDOPOST_REFERENCE_DATA does not name a folder")
    return Path(folder)
