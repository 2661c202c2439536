"""Outputs keep their permissions, and are written all or none."""

from pathlib import Path

import pytest

import pseudopost_py as pp
from pseudopost_py.files import write_atomically, write_together


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path, mode):
    file, link = tmp_path / "a.csv", tmp_path / "link.csv"
    file.write_text("old")
    file.chmod(mode)
    link.symlink_to(file)
    write_atomically(link, "new")
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == ("new", mode, True)


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    write_atomically(tmp_path / "new", "")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize("bad", ["folder", "absent/c"])
def test_one_failure_leaves_every_file_as_it_was(tmp_path, bad):
    (tmp_path / "folder").mkdir()
    (tmp_path / "a").write_text("old")
    before = (tmp_path / "a").stat().st_mtime_ns
    with pytest.raises(pp.InputError, match=f"Cannot write .*{bad}"):
        write_together({str(tmp_path / name): "new" for name in ("a", "b", bad, "d")})
    assert (contents(tmp_path), (tmp_path / "a").stat().st_mtime_ns) == ({"a": "old"}, before)
    write_together({str(tmp_path / name): "new" for name in "ab"})
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_so_does_ctrl_c(tmp_path, monkeypatch):
    def replace(draft, file, move=Path.replace):
        if file.name == "b":
            raise KeyboardInterrupt
        return move(draft, file)

    (tmp_path / "a").write_text("old")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        write_together({str(tmp_path / name): "new" for name in "ab"})
    assert contents(tmp_path) == {"a": "old"}
