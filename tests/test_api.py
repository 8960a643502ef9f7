"""The Python API, as a script uses it."""

import re
import subprocess
import sys
from pathlib import Path

import mido
import numpy as np
import pytest
from typer.testing import CliRunner

import vgmc
from vgmc.cli import build_app

ROOT = Path(__file__).parents[1]
UNGUARDED_SCRIPT = """
import sys, time, vgmc

print("the top of the script")
devices = {"osc_in": "off", "osc_out": "off", "midi_api": "jack"}
with vgmc.play("none", preset="ballroom", record="take.mid", seed=5, **devices) as live:
    live.set("arousal", 0.75)
    while len(live.state.notes) < 3:
        time.sleep(0.05)
    print(live.state.preset, live.state.seed, live.state.mood.held.arousal)
print(sys.modules["__main__"].__spec__)
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "vgmc-test-absent")


def test_import_loads_no_library():
    code = "import sys; before = {*sys.modules}; import vgmc; print(*{*sys.modules} - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"vgmc"}


def test_render_matches_command_silently(capfd):
    parameters = {"seed": 4, "tempo": 90, "tracks.bass.mute": True}
    rendered = vgmc.render(output=Path("a.mid"), mood=np.array([0.5, 0.25]), duration=4, preset="action", **parameters)
    assert capfd.readouterr() == ("", "")
    line = "-o b.mid --mood=0.5,0.25 --duration 4 --preset action --seed 4 --set tempo=90 --set tracks.bass.mute=on"
    CliRunner().invoke(build_app(), ["render", *line.split()], catch_exceptions=False)
    assert Path("a.mid").read_bytes() == Path("b.mid").read_bytes()
    assert (rendered.files, rendered.seed, rendered.curve.seconds) == ((Path("a.mid"),), 4, 4)


def test_analyze_matches_command(scenes, write_video):
    video_path = write_video(Path("demo.mp4"), scenes).rename("demo")  # as a Path, this is no keyword
    curve = vgmc.analyze(video_path, vision="builtin")
    CliRunner().invoke(build_app(), ["analyze", "./demo", "-o", "a.csv"], catch_exceptions=False)
    rows = [[point.seconds, point.mood.valence, point.mood.arousal] for point in curve.points]
    assert len(rows) == 4
    assert rows == np.loadtxt("a.csv", delimiter=",", skiprows=1).tolist()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"mood": 0.5}, "not a valence and an arousal"),
        ({"mood": (0, float("nan"))}, "not a valence and an arousal"),
        ({"duration": -1}, "not a duration"),
        ({"original_volume": 2}, "from 0 to 1"),
        ({"stile": "game"}, "Did you mean style"),
        ({"output": "a\0.mid"}, "no file can have that name"),
    ],
)
def test_invalid_argument_raises_user_error(arguments, expected_message):
    with pytest.raises(vgmc.UserError, match=expected_message):
        vgmc.render(**{"output": "a.mid", "mood": (0, 0), "duration": 2} | arguments)
    assert not list(Path().glob("*.mid"))


def test_script_without_main_guard_runs_once():
    Path("show.py").write_text(UNGUARDED_SCRIPT)
    result = subprocess.run([sys.executable, "show.py"], capture_output=True, text=True, timeout=120)
    assert (result.stdout.splitlines(), result.stderr) == (["the top of the script", "ballroom 5 0.75", "None"], "")
    assert sum(message.type == "note_on" for message in mido.MidiFile("take.mid")) >= 3


def test_documented_curve_example_renders():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(next(block for block in blocks if "write_text" in block), {})
    assert sum(message.type == "marker" and "valence" in message.text for message in mido.MidiFile("rise.mid")) == 3
