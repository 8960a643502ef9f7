import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vgmc.errors import UserError
from vgmc.mood.types import LabelledExample, Mood
from vgmc.score.primer import list_primer_names
from vgmc.score.progression import Progression
from vgmc.settings.parameters import DEFAULTS, PARAMETERS
from vgmc.settings.presets import (
    PresetExistsError,
    describe_presets,
    list_preset_names,
    load_named_preset,
    load_preset,
    save_preset,
)

SHOW = DEFAULTS.with_values(
    {
        "calibration": "-0.2..0.4, 0..0.5",
        "max_drift": "off",
        "key": "Bb minor",
        "metre": "6/8",
        "tracks.bass.channel": 9,
        "tracks.bass.mute": True,
        "source": "camera:Cam Link",
        "region": "0 10% 100% 80%",
        "osc_in": "off",
        "osc_out": "9100, 9200",
        "midi_in": ["Keys, 49"],
        "mappings": "cc 1 channel 2 -> tempo 60..90 inverted, /pad -> va, program 3 -> preset film",
    }
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "mine.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_preset(str(tmp_path / "mine.yaml"))

    return load


def test_bundled_presets_are_distinct_without_device_settings():
    presets = [load_named_preset(name) for name in list_preset_names()]
    assert {"thesis", "open-world", "film", "installation"} <= set(list_preset_names())
    assert all(
        preset.description and not any(PARAMETERS[name].is_device_setting for name in preset.values)
        for preset in presets
    )
    assert {preset.apply().primer for preset in presets} <= {None, *list_primer_names()}
    assert len({(preset.apply().composer, preset.apply().primer) for preset in presets}) == len(presets)


def test_apply_resets_only_music_parameters():
    switched = load_named_preset("ballroom").apply(SHOW.with_values({"valence": 0.5}))
    assert (switched.tempo, switched.key, switched.get("tracks.bass.mute")) == (150, None, False)
    assert (switched.source, switched.mappings, switched.osc_out) == (SHOW.source, SHOW.mappings, SHOW.osc_out)
    assert (switched.get("tracks.bass.channel"), switched.valence) == (9, 0.5)


def test_save_round_trips_except_override(home):
    file = save_preset("My show", SHOW.with_values({"valence": 0.5}), description="Act 1: [dawn]")
    assert file.is_relative_to(home)
    assert load_named_preset("my SHOW").apply() == SHOW
    assert load_named_preset("My show").description == "Act 1: [dawn]"
    assert "temperature" not in file.read_text()


def test_saved_preset_moves_with_primer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tune.mid").write_bytes(b"first")
    directory = save_preset("show", DEFAULTS.with_values({"primer": "tune.mid"})).parent
    shutil.move(directory, tmp_path / "usb")
    Path("tune.mid").unlink()
    assert Path(load_preset("usb").apply().primer).read_bytes() == b"first"


@pytest.mark.parametrize("name", ["mine", "riff 12:30"])
def test_saved_preset_moves_with_named_primer(home, tmp_path, name):
    (home / "primers").mkdir(parents=True)
    (home / "primers" / f"{name}.mid").write_bytes(b"tune")
    shutil.move(save_preset("show", DEFAULTS.with_values({"primer": name})).parent, tmp_path / "usb")
    shutil.rmtree(home)
    assert Path(load_preset(str(tmp_path / "usb")).apply().primer).read_bytes() == b"tune"


def test_examples_survive_move_and_switch(tmp_path):
    examples = (LabelledExample(b"\xff\xd8cave", Mood(-0.5, 0.2)), LabelledExample(b"\xff\xd8field", Mood(0.9, -0.1)))
    shutil.move(save_preset("taught", replace(DEFAULTS, examples=examples)).parent, tmp_path / "usb")
    assert load_named_preset("film").apply(load_preset(str(tmp_path / "usb")).apply()).examples == examples
    next((tmp_path / "usb" / "examples").iterdir()).unlink()
    with pytest.raises(UserError, match="Cannot open the taught image"):
        load_preset(str(tmp_path / "usb"))


def test_overwrite_keeps_bundled_preset_and_old_primer(tmp_path):
    bundled = load_named_preset("film")
    with pytest.raises(PresetExistsError):
        save_preset("Film", SHOW)
    for content in b"first", b"second":
        (tmp_path / "tune.mid").write_bytes(content)
        directory = save_preset("film", DEFAULTS.with_values({"primer": tmp_path / "tune.mid"}), overwrite=True).parent
    assert Path(load_named_preset("film").apply().primer).read_bytes() == b"second"
    assert (directory / "tune.mid").read_bytes() == b"first"
    assert load_preset(str(bundled.path)) == bundled


def test_failed_save_keeps_old_preset(monkeypatch):
    save_preset("show", SHOW)

    def write_to_full_disk(path, text, encoding):
        path.write_bytes(text[:5].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", write_to_full_disk)
    with pytest.raises(UserError, match="No space left"):
        save_preset("show", DEFAULTS, overwrite=True)
    assert load_named_preset("show").apply() == SHOW


@pytest.mark.parametrize("name", ["", "../up", "a/b", "show.yaml", " x"])
def test_save_rejects_path_as_name(name):
    with pytest.raises(UserError, match="cannot name a preset"):
        save_preset(name, DEFAULTS)


def test_load_named_rejects_path(load):
    with pytest.raises(UserError, match="no preset named"):
        load_named_preset(str(load("style: game").path))


def test_misspelt_name_suggests_closest():
    with pytest.raises(UserError, match="Did you mean open-world"):
        load_preset("openworld")


@pytest.mark.parametrize(
    "content",
    [
        "version: 1\ncalibration: off\nsmoothing: 2.5\ntracks:\n  bass:\n    mute: true\n",
        "\ufeffCalibration: OFF\r\nsmoothing: 2,5\r\ntracks.bass.mute: yes\r\n",
        "calibration: 'off'\nsmoothing: 2.5 s\ntracks:\n\tBass:\n\t\tmute: on\n".encode("utf-16"),
        "# café\n---\ncalibration: false\nsmoothing: 2.5\ntracks: {bass: {mute: 1}}".encode("cp1252"),
    ],
)
def test_load_accepts_encodings_and_layouts(load, content):
    assert load(content).values == {"calibration": "off", "smoothing": 2.5, "tracks.bass.mute": True}


def test_paths_resolve_against_preset_directory(load, tmp_path):
    values = load("primer: tunes\\a.mid\nsource: camera:Cam 2.0").values
    assert values == {"primer": str(tmp_path / "tunes" / "a.mid"), "source": "camera:Cam 2.0"}


NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("time,valence,arousal", "not a list of parameters"),
        (b"MThd\0\0\0\6", "not text"),
        ("style: game\nkey: [C", "Line 2 is not valid YAML"),
        ("style: game\nstyle: band", "Line 2 sets style a second time"),
        ("version: 2", "Upgrade vgmc"),
        ("smothing: 2", "Did you mean smoothing"),
        ("tempo: !!python/object/apply:time.time []", "single value"),
        ("mappings: [{form: cc 1, to: arousal}]", "Did you mean from"),
        pytest.param(NESTED_ALIASES, "without aliases", id="aliases"),
        pytest.param("a: &a [*a]", "not valid YAML", id="loop"),
        pytest.param("#" * 2**21, "over 1 MB", id="large"),
    ],
)
def test_invalid_preset_names_file_and_cause(load, content, cause):
    with pytest.raises(UserError, match=rf"mine\.yaml.*{cause}"):
        load(content)


def test_invalid_preset_is_listed_with_error():
    save_preset("broken", DEFAULTS).write_text("style: polka")
    assert "polka" in describe_presets()["broken"]
    assert "Zumerle" in describe_presets()["thesis"]


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(PARAMETERS)), st.text("01.,:-[]{}~/>*&!' aé", max_size=12))
def test_random_value_is_rejected_or_round_trips(load, name, text):
    try:
        loaded = load(f"{name}: {text}").apply()
    except UserError as error:
        assert "mine.yaml" in str(error)
    else:
        save_preset("copy", loaded, overwrite=True)
        assert set(load_named_preset("copy").apply().get_differences(loaded)) <= {"valence", "arousal", "seed"}


@pytest.fixture
def write_own_preset(home):
    def write(text):
        (home / "presets").mkdir(parents=True)
        (home / "presets/show.yaml").write_text(text)
        (home / "presets/show.yaml").chmod(0o644)

    return write


def test_save_overwrite_keeps_typed_text(write_own_preset):
    write_own_preset(
        "# Foyer\ndescription: 'Act #1'\nseed: 7\nstyle: game  # not band\n# too slow\ntempo: 60\n"
        "mappings:\n  - cc 1 -> arousal  # wheel\n# the neighbours\ntracks.drums.mute: on\n# end"
    )
    for _ in range(2):
        path = save_preset("Show", load_named_preset("show").apply().with_values({"tempo": "auto"}), overwrite=True)
        assert path.read_text() == (
            "# Foyer\nversion: 1\ndescription: 'Act #1'\nstyle: game  # not band\nseed: 7\n"
            "tracks:\n  drums:\n    # the neighbours\n    mute: true\n"
            "# wheel\nmappings:\n- from: cc 1\n  to: arousal\n# too slow\n# end\n"
        )


@pytest.mark.parametrize("name", ["film", "thesis"])
def test_save_over_bundled_preset_keeps_description(name):
    bundled = load_named_preset(name)
    save_preset(name, bundled.apply(), overwrite=True)
    assert load_named_preset(name).description == bundled.description


@pytest.mark.parametrize(("text", "description"), [("description: A\nstyle: polka", "A"), ("key: [C", "")])
def test_save_over_invalid_preset_succeeds(write_own_preset, text, description):
    write_own_preset(text)
    save_preset("show", DEFAULTS, overwrite=True)
    assert load_named_preset("show").description == description


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize(
    ("name", "old_text", "source", "expected_mode"),
    [
        ("new", "style: game", "rtsp://me:secret@127.0.0.1/", 0o600),
        ("show", "style: game", "rtmp://127.0.0.1/live/secret", 0o600),
        ("show", "style: game  # rtsp://me:secret@127.0.0.1/", "demo", 0o600),
        ("show", "style: game", "camera:Cam Link", 0o644),
    ],
)
def test_save_with_url_is_private(write_own_preset, name, old_text, source, expected_mode):
    write_own_preset(old_text)
    assert save_preset(name, DEFAULTS.with_values({"source": source}), True).stat().st_mode & 0o777 == expected_mode


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Am F C G", "Am F C G"),
        ("[Am, F, C, G]", "Am F C G"),
        ("\n  - Am F\n  - C", "Am F | C"),
        ("[[Am, F], [C, G]]", "Am F | C G"),
        ("[Am F C G]", "Am F C G"),
        ("[Am F | C G, F]", "Am F | C G | F"),
        ("|\n  Am F | C G\n  F | E7\n", "Am F | C G | F | E7"),
        ("[F#m, D]  # verse", "F#m D"),
    ],
)
def test_preset_chords_accept_text_and_lists(text, expected, tmp_path):
    (tmp_path / "song.yaml").write_text(f"chords: {text}")
    assert load_preset(str(tmp_path / "song.yaml")).apply().chords == Progression.parse(expected)
