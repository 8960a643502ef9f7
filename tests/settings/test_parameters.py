import pickle
from pathlib import Path

import pytest

from vgmc.errors import UserError
from vgmc.score.harmony import Key
from vgmc.score.notes import Metre, Track
from vgmc.settings import reference
from vgmc.settings.parameters import DEFAULTS, PARAMETERS
from vgmc.settings.value_types import Address


def test_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "parameters.md"
    assert page.read_text(encoding="utf-8") == reference.format_markdown(), (
        "vgmc presets --markdown > docs/parameters.md"
    )


def test_defaults_round_trip():
    for parameter in PARAMETERS.values():
        forms = parameter.default, parameter.format(parameter.default), parameter.serialize(parameter.default)
        assert [parameter.parse(form) for form in forms] == [parameter.default] * 3, parameter.name


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("valence", "-0,5", -0.5),
        ("valence", "unset", None),
        ("Min-Duration", "1:30", 90),
        ("min_duration", "4 s", 4),
        ("tempo", "120 bpm", 120),
        ("tempo", "AUTO", None),
        ("style", " Ambient", "ambient"),
        ("key", "f#m", Key(6, True)),
        ("meter", "6/8", Metre(6, 8)),
        ("primer_bars", "4.0", 4),
        ("calibration", "-0.2..0.4, 0..0.5", ((-0.2, 0.4), (0, 0.5))),
        ("tracks.bass.mute", "Yes", True),
        ("osc_in", "0.0.0.0:9100", Address("0.0.0.0", 9100)),
        ("osc_out", "9100, desk.local:8000", (Address("127.0.0.1", 9100), Address("desk.local", 8000))),
        ("osc_out", "off", ()),
        ("region", "0, 10%, 1, 0.5", (0, 0.1, 1, 0.5)),
    ],
)
def test_parse_accepts_typed_variants(name, text, value):
    settings = DEFAULTS.with_values({name: text})
    assert settings.get(name) == value
    assert DEFAULTS.with_values({name: settings.format_value(name)}) == DEFAULTS.with_values({name: value}) == settings


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tempreature", 1, "Did you mean temperature"),
        ("tracks.bas.gain", 1, "Did you mean tracks.bass.gain"),
        ("temperature", 9, "temperature: 9 is not a number from 0.5 to 1.5"),
        ("tempo", "nan", "30 to 300 BPM. It can also be auto"),
        ("primer_bars", 2.5, "whole number"),
        ("style", "ambiant", "Did you mean ambient"),
        ("style", ["band"], "single value"),
        ("key", "H", "not a key"),
        ("calibration", "1..0, 0..1", "a range for valence"),
        ("region", "0, 0, 1280, 720", "as fractions"),
        ("composer", "../model", "is not transformer, metacompose, or a model's name"),
        ("osc_in", "70000", "1 to 65535"),
        ("tracks.piano.low", 120, "span an octave"),
        ("mappings", "cc 1 -> arosal", "Did you mean arousal"),
        ("mappings", "cc 200 -> arousal", "0 to 127"),
        ("mappings", "cc 1 -> tempo 0..1", "30 to 300"),
        ("mappings", "/x -> source", "device and port settings"),
    ],
)
def test_parse_invalid_value_explains_error(name, value, message):
    with pytest.raises(UserError, match=message):
        DEFAULTS.with_values({name: value})


def test_with_values_returns_picklable_copy():
    settings = pickle.loads(pickle.dumps(DEFAULTS.with_values({"tracks.bass.gain": 0.5})))
    assert settings.get_differences(DEFAULTS) == {"tracks.bass.gain": 0.5}
    assert DEFAULTS.tracks[Track.BASS].gain == 1


@pytest.mark.parametrize(
    "value",
    ["36=60, 42=off", "42 -> OFF; 36:60", {"36": "60", "42": "off"}, ["36=60", "42=none"], "36=1,42=off,36=60,"],
)
def test_drum_map_accepts_typed_variants(value):
    settings = DEFAULTS.with_values({"drum_map": value})
    assert settings.format_value("drum_map") == "36=60, 42=off"
    assert DEFAULTS.with_values({"drum_map": settings.drum_map}) == settings


@pytest.mark.parametrize("value", ["36", "36=128", "kick=36", {"36": ["1"]}])
def test_drum_map_invalid_value_shows_example(value):
    with pytest.raises(UserError, match="like 36=60"):
        DEFAULTS.with_values({"drum_map": value})
