"""The built wheel, away from the checkout."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import mido
import pytest

from vgmc.engine.logs import log_native_stderr
from vgmc.errors import UserError
from vgmc.installation import get_extra_advice, require_cpp_runtime

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", output_directory]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    return next(output_directory.glob("*.whl"))


def test_wheel_contains_every_data_file_within_size_limit(wheel_path):
    expected = {
        "vgmc/" + path.relative_to(ROOT).as_posix().removeprefix("vgmc/")
        for name in ("vgmc", "presets", "primers", "reaper", "max_for_live", "touchosc")
        for path in (ROOT / name).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and path.name != ".DS_Store"
    }
    assert expected <= set(zipfile.ZipFile(wheel_path).namelist())
    assert wheel_path.stat().st_size < 90e6


@pytest.mark.parametrize(
    ("installer", "platform", "python", "expected"),
    [
        ("pip", "linux", "/my env/python", "'/my env/python' -m pip install"),
        ("uv", "darwin", "/env/python", "uv pip install --python /env/python"),
        ("pip", "win32", r"C:\env\python.exe", r"C:\env\python.exe -m pip install"),
        ("pip", "win32", r"C:\my env\python.exe", r"& 'C:\my env\python.exe' -m pip install"),
    ],
)
def test_extra_advice_suits_installer(wheel_path, tmp_path, monkeypatch, installer, platform, python, expected):
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(tmp_path, [name for name in wheel.namelist() if ".dist-info/" in name])
    (next(tmp_path.glob("*.dist-info")) / "INSTALLER").write_text(f"{installer}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("vgmc.installation.sys", SimpleNamespace(platform=platform, executable=python))
    assert re.fullmatch(rf'Run: {re.escape(expected)} "matplotlib\S+" "scipy\S+"', get_extra_advice("study"))


def test_missing_cpp_runtime_is_named(monkeypatch):
    monkeypatch.setattr("vgmc.installation.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("ctypes.WinDLL", Mock(side_effect=FileNotFoundError), raising=False)
    with pytest.raises(UserError, match=r"Visual C\+\+ Redistributable"):
        require_cpp_runtime()


def test_native_stderr_goes_to_log(home, capfd):
    with log_native_stderr():
        os.write(2, b"from a library")
        print("from vgmc", file=sys.stderr)
    assert capfd.readouterr().err.strip() == "from vgmc"
    assert (home / "logs/workers.log").read_text() == "from a library"


def test_wheel_renders_with_bundled_preset(wheel_path, tmp_path, scenes):
    zipfile.ZipFile(wheel_path).extractall(tmp_path / "site")
    cv2.imwrite(str(tmp_path / "site/a.png"), scenes[0])
    code = "import vgmc; vgmc.render('a.png', output='a.mid', duration=2, preset='ballroom'); print(vgmc.__file__)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    assert Path(loaded.strip()).is_relative_to(tmp_path.resolve())
    signatures = [item for item in mido.MidiFile(tmp_path / "site/a.mid") if item.type == "time_signature"]
    assert signatures[0].numerator == 3


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "vgmc", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in loaded
    assert not loaded & {"numpy", "av", "cv2", "onnxruntime", "textual", "rich.console", "yaml", "mido", "torch"}


def test_imported_libraries_are_declared():
    def normalize_name(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = (item for name, extra in project["optional-dependencies"].items() if name != "test" for item in extra)
    declared = {*map(normalize_name, [*project["dependencies"], *extras])}
    providers = packages_distributions()
    source = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "vgmc").rglob("*.py"))
    imported = set(re.findall(r"^ *(?:import (?=[\w.]+(?: as \w+)?$)|from (?=[\w.]+ import ))(\w+)", source, re.M))
    libraries = imported & set(providers) - sys.stdlib_module_names - {"vgmc"}
    assert "numpy" in libraries
    assert not {name for name in libraries if not declared & {*map(normalize_name, providers[name])}}
