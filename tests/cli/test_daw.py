import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from vgmc.cli.daw import command
from vgmc.errors import UserError

ROOT = Path(__file__).parents[2]
FILES = {
    "reaper": ["README.md", "vgmc.RPP", "vgmc.RTrackTemplate", "vgmc_tracks.lua"],
    "max_for_live": ["README.md", "vgmc.amxd", "vgmc.maxpat"],
    "touchosc": ["README.md", "layout.lua", "vgmc.tosc"],
}


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def test_daw_from_wheel_writes_every_file(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site", [name for name in wheel.namelist() if not name.endswith((".onnx", ".npz"))])
    (tmp_path / "site/vgmc/reaper/README.md").write_bytes(b"from the wheel")
    subprocess.run([sys.executable, "-m", "vgmc", "daw", tmp_path / "my daw/files"], cwd=tmp_path / "site", check=True)
    expected = {f"{host}/{name}": (ROOT / host / name).read_bytes() for host in FILES for name in FILES[host]}
    assert read_tree(tmp_path / "my daw/files") == expected | {"reaper/README.md": b"from the wheel"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_daw_edited_file_is_backed_up_unless_overwrite(tmp_path, capsys, overwrite):
    command(tmp_path)
    bundled = read_tree(tmp_path)
    (tmp_path / "reaper/vgmc.RPP").write_bytes(b"my song")
    (tmp_path / "touchosc/vgmc.tosc").unlink()
    command(tmp_path, overwrite)
    command(tmp_path, overwrite)
    assert read_tree(tmp_path) == bundled | ({} if overwrite else {"reaper/vgmc.1.RPP": b"my song"})
    assert ("vgmc.1.RPP" in capsys.readouterr().out) != overwrite


def test_daw_rejects_file_as_directory(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(UserError, match=r"Cannot write in .*notes"):
        command(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"
