import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from vgmc.cli.common import is_terminal, parse_settings
from vgmc.errors import UserError


def run_vgmc(*arguments):
    return subprocess.run([sys.executable, "-m", "vgmc", *arguments], capture_output=True, text=True)


def test_settings_precedence():
    settings = parse_settings("film", ["primer=waltz", "smoothing=5"], primer="chase", seed=0, source=None, osc_out=[])
    assert (settings.primer, settings.smoothing, settings.style, settings.seed) == ("chase", 5, "cinematic", 0)
    assert (settings.source, settings.format_value("osc_out")) == ("demo", "127.0.0.1:9000")


def test_repeatable_flag_accepts_off():
    assert parse_settings(osc_out=["off"]).osc_out == ()


def test_set_without_value_is_rejected():
    with pytest.raises(UserError, match="--set style has no value"):
        parse_settings(None, ["style"])


def test_presets_lists_and_prints_loadable_preset(tmp_path):
    assert "open-world" in run_vgmc("presets").stdout
    (tmp_path / "copy.yaml").write_text(run_vgmc("presets", "film").stdout)
    assert parse_settings(str(tmp_path / "copy.yaml")) == parse_settings("film")


def test_missing_preset_exits_with_status_2():
    result = run_vgmc("presets", "flim")
    assert (result.returncode, result.stderr) == (2, "vgmc: There is no preset named 'flim'. Did you mean film?\n")


def test_version_prints_installed_version():
    result = run_vgmc("--version")
    assert (result.returncode, result.stdout) == (0, f"vgmc {version('vgmc')}\n")


def test_null_device_is_not_a_terminal():
    """On Windows it passes `isatty`, so a start without a console would open the screen."""
    with Path(os.devnull).open() as stream:
        assert not is_terminal(stream)
    assert not is_terminal(None)


def test_devices_prints_no_native_errors(monkeypatch):
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "vgmc-test-absent")
    result = run_vgmc("devices", "--midi-api", "jack")
    assert "no jack MIDI system" in result.stdout
    assert result.stderr == ""
