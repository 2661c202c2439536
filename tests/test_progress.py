import threading

import pytest

from pseudopost_py import progress
from pseudopost_py.progress import showing_progress, stage


@pytest.fixture
def drawn(monkeypatch):
    """The lines that get drawn, with no wait before the first; and a way to wait for one."""
    lines, seen = [], threading.Condition()

    def record(_, line):
        with seen:
            lines.append(line)
            seen.notify_all()

    def wait_for(words, seconds=30):
        with seen:
            return seen.wait_for(lambda: any(words in line for line in lines), seconds)

    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0.01)
    monkeypatch.setattr(progress.tqdm, "set_description_str", record)
    return wait_for


def test_long_work_shows_its_stages_and_counts(drawn):
    with showing_progress("Updating", True), stage("Chain", 4) as advance:
        advance(3)
        assert drawn("Updating > Chain 3/4")


def test_the_outer_call_can_silence_the_inner_ones(drawn):
    with showing_progress("Path", False), showing_progress("Cut", True):
        assert not drawn("", 0.2)


def test_short_work_prints_nothing_and_an_error_leaves_no_thread(capsys):
    before = set(threading.enumerate())
    with pytest.raises(KeyError), showing_progress("Adjusting", True):
        raise KeyError
    assert capsys.readouterr() == ("", "")
    assert set(threading.enumerate()) <= before
