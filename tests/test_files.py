import sys
from pathlib import Path

import pytest

from vgmc.errors import UserError
from vgmc.files import get_user_directory, write_atomically


def write_new_text(path):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_write_keeps_file_mode(tmp_path):
    (path := tmp_path / "show.yaml").touch(0o600)
    write_new_text(path)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_write_locked_file_keeps_content(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError(13, "Access is denied")

    (path := tmp_path / "score.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", raise_permission_error)
    with pytest.raises(UserError, match=r"score\.csv.*Close the program"):
        write_new_text(path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports it as a missing path")
def test_write_rejects_overlong_name(tmp_path):
    with pytest.raises(UserError, match="Check its name"):
        write_new_text(tmp_path / ("a" * 300))


def test_user_directory_expands_tilde(monkeypatch):
    monkeypatch.setenv("VGMC_HOME", "~/shows")
    assert get_user_directory("takes") == Path.home() / "shows/takes"
