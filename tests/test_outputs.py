import os
import sys

import pytest

from vgmc.errors import UserError
from vgmc.files import write_atomically
from vgmc.outputs import write_output_directory, write_outputs

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symlinks and named pipes")


def write_files(paths, text, overwrite=False):
    notices = []
    with write_outputs(overwrite, notices.append) as add_output:
        for path in paths:
            add_output(path).write_text(text)
    return notices


def read_tree(directory):
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("*") if path.is_file()}


def test_outputs_identical_content_makes_no_backup(tmp_path):
    write_files([tmp_path / "a.mid"], "one")
    assert write_files([tmp_path / "a.mid"], "one") == []
    assert read_tree(tmp_path) == {"a.mid": "one"}


def test_outputs_backups_share_an_unused_number(tmp_path):
    paths = [tmp_path / "a.mid", tmp_path / "a.csv"]
    write_files(paths, "one")
    write_files(paths[:1], "two")
    assert "a.2.mid" in write_files(paths, "six")[0]
    assert read_tree(tmp_path) == {"a.1.mid": "one", "a.2.mid": "two", "a.2.csv": "one", "a.mid": "six", "a.csv": "six"}


def test_outputs_failure_changes_nothing(tmp_path):
    write_files([tmp_path / "a.mid"], "one")
    with pytest.raises(UserError, match="missing"):
        write_files([tmp_path / "a.mid", tmp_path / "missing/a.wav"], "two")
    assert read_tree(tmp_path) == {"a.mid": "one"}


@posix_only
def test_outputs_symlink_is_written_through(tmp_path):
    (tmp_path / "project").mkdir()
    link = tmp_path / "a.mid"
    link.symlink_to("project/cue.mid")
    write_files([link], "one")
    write_files([link], "two")
    write_files([link], "three", overwrite=True)
    assert read_tree(tmp_path / "project") == {"cue.mid": "three", "cue.1.mid": "one"}
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("four")
    assert link.is_symlink()
    assert (tmp_path / "project/cue.mid").read_text() == "four"


@posix_only
def test_outputs_symlink_to_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "a.mid").symlink_to("pipe")
    with pytest.raises(UserError, match="a device or a pipe"):
        write_files([tmp_path / "a.mid"], "one", overwrite=True)


def test_output_directory_is_backed_up_if_different_unless_overwrite(tmp_path):
    for text, overwrite in (("one", False), ("one", False), ("two", False), ("three", True)):
        with write_output_directory(tmp_path / "v1.5", overwrite, print) as directory:
            (directory / "model.json").write_text(text)
    assert read_tree(tmp_path) == {"v1.5/model.json": "three", "v1.5.1/model.json": "one"}
