"""Scores that are read back: after a DAW, without notes, and with a primer elsewhere."""

import shutil
from pathlib import Path

import mido
import pretty_midi
import pytest

import vgmc
from vgmc.files import get_bundled_directory
from vgmc.score.harmony import Chord

OPTIONS = {"mood": (0.5, 0.8), "duration": 6, "output": "score.mid"}


@pytest.fixture(scope="module")
def original_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "score.mid"
    vgmc.render(**OPTIONS | {"output": path}, seed=1, composer="metacompose", humanize=0)
    return path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, original_path):
    monkeypatch.chdir(tmp_path)
    shutil.copy(original_path, "score.mid")


def edit_score(*edits):
    file = mido.MidiFile("score.mid")
    for edit in edits:
        edit(file)
    file.save("score.mid")


def find_track(file, name):
    return next(track for track in file.tracks if track.name == name)


def read_notes(name):
    [instrument] = [track for track in pretty_midi.PrettyMIDI("score.mid").instruments if track.name == name]
    return sorted((round(note.start, 2), note.pitch) for note in instrument.notes)


def redo_bass(**options):
    return vgmc.render(**OPTIONS, redo="2-4", seed=2, **{"tracks": "bass"} | options)


def add_track(file):
    notes = [
        mido.Message("note_on", channel=2, note=80, time=2000),
        mido.Message("note_off", channel=2, note=80, time=9),
    ]
    file.tracks.insert(1, mido.MidiTrack([mido.MetaMessage("track_name", name="Flute"), *notes]))


def reverse_tracks(file):
    file.tracks[1:] = file.tracks[:0:-1]


def change_resolution(file):
    file.ticks_per_beat *= 2
    for track in file.tracks:
        track[:] = [message.copy(time=message.time * 2) for message in track]


def drop_messages(message_type):
    def edit(file):
        for track in file.tracks:
            placeholder = mido.MetaMessage("marker")
            track[:] = [placeholder.copy(time=item.time) if item.type == message_type else item for item in track]

    return edit


def move_to_first_channel(file):
    for track in file.tracks:
        track[:] = [message.copy(channel=0) if hasattr(message, "channel") else message for message in track]


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("Bass", [change_resolution, reverse_tracks, add_track, drop_messages("key_signature")]),
        ("Low end", [add_track]),
        ("Low end", [drop_messages("program_change")]),
        ("04 Bass DI", [drop_messages("program_change"), move_to_first_channel]),
    ],
)
def test_redo_after_daw_gives_the_same_notes(original_path, name, edits):
    previous_notes = read_notes("bass")
    redo_bass()
    expected = read_notes("bass")
    assert expected != previous_notes
    shutil.copy(original_path, "score.mid")
    edit_score(lambda file: setattr(find_track(file, "bass"), "name", name), *edits)
    other_tracks = [track for track in mido.MidiFile("score.mid").tracks if track.name != name]
    redo_bass()
    assert read_notes(name) == expected
    assert [track for track in mido.MidiFile("score.mid").tracks if track.name != name] == other_tracks


def test_redo_after_daw_renders_renamed_tracks_to_audio(original_path):
    redo_bass(audio="expected.wav")
    shutil.copy(original_path, "score.mid")
    edit_score(lambda file: setattr(find_track(file, "piano"), "name", "Keys"), add_track)
    redo_bass(audio="actual.wav")
    assert Path("actual.wav").read_bytes() == Path("expected.wav").read_bytes()


def merge_tracks(file):
    file.tracks[:] = [mido.merge_tracks(file.tracks)]
    file.type = 0


def edit_grid(file):
    changes = {
        "set_tempo": {"tempo": 750_000},
        "key_signature": {"key": "F#"},
        "time_signature": {"numerator": 3},
    }
    file.tracks[0][:] = [item.copy(**changes.get(item.type, {})) for item in file.tracks[0]]


def test_redo_follows_tempo_metre_and_key_of_file():
    edit_score(edit_grid)
    vgmc.render(**OPTIONS | {"duration": 12}, redo="0-4.5", seed=2)
    score = pretty_midi.PrettyMIDI("score.mid")
    assert score.get_tempo_changes()[1].tolist() == [80]
    notes = [note for track in score.instruments if not track.is_drum for note in track.notes if note.start < 4.49]
    assert {(note.pitch - 6) % 12 for note in notes} <= {0, 2, 4, 5, 7, 9, 11}
    assert {0, 2.25} <= {start for start, _ in read_notes("bass")}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (merge_tracks, "type 0"),
        (drop_messages("text"), "dropped its text events"),
        (lambda file: setattr(file, "ticks_per_beat", -6360), "SMPTE"),
        (lambda file: file.tracks.remove(find_track(file, "bass")), "no bass track"),
        (lambda file: file.tracks.append(find_track(file, "bass")), "several tracks that could be the bass"),
    ],
)
def test_redo_unusable_score_names_the_cause(edit, cause):
    edit_score(edit)
    content = Path("score.mid").read_bytes()
    with pytest.raises(vgmc.UserError, match=cause):
        redo_bass()
    assert Path("score.mid").read_bytes() == content


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"tracks.bass.mute": True}, "bass: muted"),
        ({"tracks.piano.solo": True}, "bass: silenced by the solo on piano"),
        ({"tracks.bass.gain": 0}, "bass: the gain is 0"),
    ],
)
def test_redo_without_notes_names_the_cause(original_path, parameters, cause):
    with pytest.raises(vgmc.UserError, match=cause):
        redo_bass(**parameters)
    assert Path("score.mid").read_bytes() == original_path.read_bytes()


def test_redo_with_one_silent_track_keeps_its_notes():
    expected = read_notes("drums")
    rendered = redo_bass(tracks="bass,drums", **{"tracks.drums.mute": True})
    assert "No notes in drums: muted" in rendered.notices[0]
    assert read_notes("drums") == expected


def test_render_without_notes_names_the_cause():
    with pytest.raises(vgmc.UserError, match=r"would be empty\. No notes in drums: the gain is 0"):
        parameters = {"composer": "metacompose", "tracks.drums.gain": 0, "tracks.drums.solo": True}
        vgmc.render(mood=(0, -1), duration=2, output="calm.mid", **parameters)
    assert not Path("calm.mid").exists()


@pytest.fixture
def primer_path():
    """Renders primed.mid and primed.csv from a primer in another directory."""
    Path("client/secret-film").mkdir(parents=True)
    path = (get_bundled_directory("primers") / "waltz.mid").copy("client/secret-film/tune.mid")
    Path("moods.csv").write_text("time,valence,arousal\n0,0.5,0.8\n4,0.5,0.8\n")
    vgmc.render("moods.csv", output="primed.mid", primer=str(path), composer="metacompose")
    return Path(path)


def test_score_hides_primer_directories_and_survives_their_removal(primer_path):
    content = Path("primed.mid").read_bytes()
    assert b"client" not in content and b"secret" not in content
    shutil.rmtree("client")
    vgmc.render("primed.csv", output="again.mid")
    assert Path("again.mid").read_bytes() == content
    vgmc.render("primed.csv", output="primed.mid", redo="1-3")
    assert Path("primed.1.mid").read_bytes() == content


def test_score_on_another_machine_needs_its_primer(primer_path, monkeypatch, tmp_path):
    monkeypatch.setenv("VGMC_HOME", str(tmp_path / "second"))
    with pytest.raises(vgmc.UserError, match=r"primer 'tune\.mid' is missing"):
        vgmc.render("primed.csv", output="again.mid")
    vgmc.render("primed.csv", output="given.mid", primer=str(primer_path))
    monkeypatch.setenv("VGMC_HOME", str(tmp_path / "third"))
    primer_path.move_into("client")
    vgmc.render("primed.csv", output="found.mid")
    assert Path("given.mid").read_bytes() == Path("found.mid").read_bytes() == Path("primed.mid").read_bytes()


def test_score_with_relative_primer_path_of_0_5_0_is_reproduced(primer_path):
    expected = Path("primed.mid").read_bytes()
    file = mido.MidiFile("primed.mid")
    [settings_event] = [
        item for item in file.tracks[0] if item.type == "text" and item.text.startswith("vgmc settings")
    ]
    settings_event.text = 'vgmc settings {"composer": "metacompose", "primer": "./client/secret-film/tune.mid"}'
    file.save("primed.mid")
    vgmc.render("primed.csv", output="again.mid")
    assert Path("again.mid").read_bytes() == expected


def test_redo_replaces_pedal_and_chord_markers_with_the_notes():
    options = OPTIONS | {"mood": (0.2, -0.2), "duration": 20}
    vgmc.render(**options, seed=1, composer="metacompose")
    vgmc.render(**options, seed=2, redo="3-14")
    chord = None
    is_pedal_down = False
    sustained_pitches = []
    sustained_seconds = 0
    for message in mido.MidiFile("score.mid"):
        if message.time and sustained_pitches:
            assert {pitch % 12 for pitch in sustained_pitches} <= set(chord.pitch_classes)
            sustained_seconds += message.time
        if message.type == "marker" and message.text.startswith("chord "):
            chord = Chord.parse(message.text.removeprefix("chord "))
        elif message.is_cc(64):
            is_pedal_down = message.value > 0
            sustained_pitches = []
        elif message.type == "note_off" and message.channel == 0 and is_pedal_down:
            sustained_pitches.append(message.note)
    assert sustained_seconds > 3
    assert not is_pedal_down


def test_redo_separate_melody_track_keeps_the_others():
    with pytest.raises(vgmc.UserError, match="has no melody track"):
        vgmc.render(**OPTIONS, redo="1-5", tracks="melody")
    options = OPTIONS | {"duration": 12}
    vgmc.render(**options, seed=1, composer="metacompose", melody_track="separate")
    *previous_tracks, previous_melody = mido.MidiFile("score.mid").tracks
    vgmc.render(**options, seed=5, redo="1-10", tracks="melody")
    *tracks, melody = mido.MidiFile("score.mid").tracks
    assert (melody.name, {message.channel for message in melody if message.type == "note_on"}) == ("melody", {4})
    assert melody != previous_melody
    assert tracks == previous_tracks
