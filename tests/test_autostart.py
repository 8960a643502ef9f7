"""The autostart files, run against a mock of vgmc that prints its arguments."""

import configparser
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from vgmc.cli import build_app

DIRECTORY = Path(__file__).parents[1] / "autostart"


def assert_plays_headless(arguments):
    name, *rest = arguments
    options = get_command(build_app()).commands[name].make_context(name, rest).params
    assert (name, options["headless"], options["preset"]) == ("run", True, "show")


def test_systemd_unit_restarts_valid_command():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DIRECTORY / "vgmc.service")
    assert unit["Service"]["Restart"] == "always"
    assert_plays_headless(shlex.split(unit["Service"]["ExecStart"])[1:])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_macos_script_restarts_only_after_failure(tmp_path):
    programs = tmp_path / "a home" / "vgmc" / ".venv" / "bin"
    programs.mkdir(parents=True)
    scripts = {"vgmc": 'echo "$@"; test -e ran || { touch ran; exit 1; }', "caffeinate": 'shift; "$@"', "sleep": ""}
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    environment = {"HOME": str(tmp_path / "a home"), "PATH": f"{programs}:/usr/bin:/bin"}
    output = subprocess.check_output([DIRECTORY / "vgmc.command"], cwd=tmp_path, env=environment, text=True, timeout=30)
    first, second = output.splitlines()
    assert first == second
    assert_plays_headless(first.split())


def test_windows_script_has_crlf_and_valid_command():
    lines = (DIRECTORY / "vgmc.cmd").read_bytes().decode("ascii").split("\r\n")
    assert_plays_headless(lines[lines.index(":play") + 1].split()[1:])
