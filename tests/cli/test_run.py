import sys

import pytest

from tests.support.peers import find_free_port
from vgmc.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "vgmc-test-absent")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)

    def run(*arguments):
        options = ["--osc-in", "off", "--osc-out", str(find_free_port()), "--midi-api", "jack"]
        monkeypatch.setattr(sys, "argv", ["vgmc", "run", *options, *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr()

    return run


@pytest.mark.parametrize("content", [None, b"", b"\x00\x01 not this kind of file \xff"])
@pytest.mark.parametrize(
    "arguments", [["bad.mp4"], ["bad.csv"], ["none", "--primer", "bad.mid"], ["none", "--preset", "bad.yaml"]]
)
def test_run_bad_file_prints_one_error_and_no_take(run, tmp_path, arguments, content):
    if content is not None:
        (tmp_path / arguments[-1]).write_bytes(content)
    status, output = run(*arguments, "--record", "take.mid")
    assert (status, output.out, len(output.err.splitlines())) == (2, "", 1)
    assert arguments[-1] in output.err
    assert not list(tmp_path.glob("take*"))


@pytest.mark.parametrize("duration", ["0", "-3", "soon", "nan"])
def test_run_invalid_duration_is_rejected(run, duration):
    status, output = run("none", f"--duration={duration}")
    assert status == 2
    assert "--duration" in output.err


def test_run_without_terminal_is_headless(run):
    status, output = run("none", "--duration", "0.3", "--seed", "7")
    assert status == 0
    assert "Playing none with seed 7" in output.out


@pytest.mark.parametrize(
    "arguments", [["none", "rtsp://me:hunter2@cam/"], ["--rtsp://me:hunter2@cam/"], ["\x1b[2J.mp4"]]
)
def test_run_error_omits_password_and_escapes(run, arguments):
    status, output = run(*arguments)
    assert status == 2
    assert output.err
    assert "hunter2" not in output.err
    assert "\x1b" not in output.err
