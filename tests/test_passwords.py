"""A URL with a password, well formed or mistyped, must never appear in output, whichever input it is given to."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from vgmc.cli import build_app
from vgmc.control.osc_receiver import OscMessage
from vgmc.control.router import Router
from vgmc.errors import UserError
from vgmc.files import parse_path
from vgmc.offline.stored_settings import serialize_settings
from vgmc.settings.parameters import DEFAULTS, PARAMETERS
from vgmc.settings.presets import load_preset
from vgmc.vision.source import parse_source

URL = "rtsp://admin:hunter2@a.invalid/?hunter2"
RENDER = "render --mood=0,0 --duration 1 -o a.mid"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_rejected_without_password(action):
    with pytest.raises(UserError) as error:
        action()
    assert "ter2" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        f'"{URL}"',
        f"<{URL}>",
        f"source={URL}",
        f"camera:{URL}",
        f"screen:{URL}",
        f"{URL}\n2",
        *(URL.replace("://", typo) for typo in (":/", "//", ":", ":\\\\", ";//")),
        URL.removeprefix("rtsp://"),
    ],
)
def test_mistyped_url_is_redacted(text):
    assert_rejected_without_password(lambda: parse_source(text))


@pytest.mark.parametrize(
    "line",
    [
        *(f"{RENDER} --{option} URL" for option in ("preset", "primer", "set", "audio", "duration", "mood", "redo")),
        f"{RENDER} --set URL=1",
        f"{RENDER} --audio a.wav --set soundfont=URL",
        f"{RENDER} --redo 0-1 --tracks URL",
        "render -o a.mid --curve URL",
        "render -o a.mid URL",
        "render -o URL",
        "render a.mp4 -o a.mid --video URL",
        "analyze URL -o a.csv",
        "analyze demo -o URL",
    ],
)
def test_url_in_option_is_redacted(line):
    arguments = line.replace("URL", URL).split()
    assert_rejected_without_password(lambda: CliRunner().invoke(build_app(), arguments, catch_exceptions=False))


def test_url_in_parameter_is_redacted():
    for name in {*PARAMETERS} - {"source", "primer", "theme", "soundfont", "ca_file"}:
        assert_rejected_without_password(lambda name=name: DEFAULTS.with_values({name: URL}))


@pytest.mark.parametrize(
    "text", ["URL: 1", "URL: 1\nURL: 2", "version: URL", "source:URL\nstyle: band", "region: [URL]", 'source: "URL\\0"']
)
def test_url_in_preset_is_redacted(text):
    Path("show.yaml").write_text(text.replace("URL", URL))
    assert_rejected_without_password(lambda: load_preset("show.yaml"))


@pytest.mark.parametrize(
    "address", ["/vgmc/set/source", "/vgmc/set/key", "/vgmc/set/primer", "/other", f"/vgmc/do/{URL}"]
)
def test_url_in_osc_is_redacted(address):
    router = Router()
    assert router.route_osc([OscMessage(address, (URL,))], DEFAULTS) == []
    assert "ter2" not in f"{router.last_osc} {router.osc_error}"


def test_stored_and_printed_settings_omit_source():
    settings = DEFAULTS.with_values({"source": URL})
    assert "ter2" not in serialize_settings(settings) + repr(settings)


@pytest.mark.parametrize("name", ["C:/music/a.mid", "C:\\music\\a.mid", "me@home.mid", "part 1: rain.mid", "~a.mid"])
def test_ordinary_name_is_not_a_url(name):
    assert parse_path(name) == Path(name)
