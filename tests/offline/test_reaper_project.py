"""REAPER projects, read back with the `rpp` parser and compared with the score as pretty_midi reads it."""

import io
import sys
import wave
from itertools import accumulate
from pathlib import Path

import mido
import numpy as np
import pretty_midi
import pytest
import rpp
from typer.testing import CliRunner

import vgmc
from vgmc.cli import build_app
from vgmc.offline.reaper_project import format_media_path, format_project
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import Metre, Note, Track


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_tracks(project):
    return {track.find("NAME")[1]: track for track in project.findall("TRACK")}


def read_note_ons(project, track):
    """Return each note's time and pitch, using only the project's own tempo points."""
    point_seconds, bpms = np.array([point[1:3] for point in project.find("TEMPOENVEX").findall("PT")], float).T
    point_seconds = np.append(point_seconds, point_seconds[-1] + 1000)
    point_beats = np.cumsum([0, *(np.diff(point_seconds) * bpms / 60)])
    source = track.find("ITEM").find("SOURCE")
    events = source.findall("E")
    beats = np.array(list(accumulate(int(event[1]) for event in events))) / int(source.find("HASDATA")[2])
    timed_events = zip(np.interp(beats, point_beats, point_seconds), events, strict=True)
    return [(seconds, int(event[3], 16)) for seconds, event in timed_events if event[2].startswith("9")]


def test_render_reaper_with_video_matches_score(write_video):
    Path("edit").mkdir()
    quote = "'" if sys.platform == "win32" else '"'  # Windows allows no double quote in a file name
    video_path = write_video(Path(f"the {quote}cut{quote} 2 é.mp4"), [np.zeros((64, 64, 3), np.uint8)] * 60)
    Path("curve.csv").write_text("time,valence,arousal\n0,0,-0.5\n2,0.5,0.9\n6,0.5,0.9\n")
    arguments = ["render", str(video_path), "-o", "score.mid", "--curve", "curve.csv", "--reaper", "edit/film.RPP"]
    CliRunner().invoke(build_app(), [*arguments, "--set", "vision=builtin"], catch_exceptions=False)
    project = rpp.loads(Path("edit/film.RPP").read_text(encoding="utf-8"))
    tracks = get_tracks(project)
    assert list(tracks) == ["video", "guide mix", "drums", "piano", "strings", "bass", "guitar"]
    video, guide = (tracks[name].find("ITEM") for name in ("video", "guide mix"))
    assert video.find("SOURCE").attrib == ["VIDEO"]
    assert video.find("SOURCE").find("FILE")[1] == f"../{video_path}"
    assert float(video.find("LENGTH")[1]) == pytest.approx(6)
    assert guide.find("SOURCE").find("FILE")[1] == "film-guide.wav"
    with wave.open("edit/film-guide.wav") as file:
        assert float(guide.find("LENGTH")[1]) == pytest.approx(file.getnframes() / file.getframerate())
    for instrument in pretty_midi.PrettyMIDI("score.mid").instruments:
        expected = sorted((note.pitch, note.start) for note in instrument.notes)
        notes = sorted((pitch, seconds) for seconds, pitch in read_note_ons(project, tracks[instrument.name]))
        assert np.allclose(notes, expected, atol=1e-5)


def test_render_reaper_with_audio_uses_it_as_guide_and_backs_up_edited_project():
    Path("a.rpp").write_text("edited")
    rendered = vgmc.render(output="a.mid", mood=(0, 0), duration=1, audio="mix.wav", reaper="a.rpp")
    assert sorted(path.name for path in rendered.files) == ["a.mid", "a.rpp", "mix.wav"]
    assert Path("a.1.rpp").read_text() == "edited"
    tracks = get_tracks(rpp.loads(Path("a.rpp").read_text()))
    assert "video" not in tracks
    assert tracks["guide mix"].find("ITEM").find("SOURCE").find("FILE")[1] == "mix.wav"


def test_render_reaper_with_wrong_suffix_raises():
    with pytest.raises(vgmc.UserError, match=r"must end in \.rpp"):
        vgmc.render(output="a.mid", mood=(0, 0), duration=1, reaper="a.txt")


def test_format_project_with_metre_changes_writes_points_as_reaper_does():
    writer = ScoreWriter()
    writer.set_tempo(0, 120)
    writer.add_barline(0, Metre(4, 4))
    writer.set_tempo(4, 60)
    writer.add_barline(4, Metre(5, 8))
    writer.set_tempo(5, 100)
    writer.add_marker(6, "hit")
    writer.add_barline(6.5, Metre(4, 4))
    writer.add_notes([Note(Track.MELODY, 72, 90, 6, 1)])
    project = rpp.loads(format_project(writer.to_bytes(8), [], Path("a.rpp")).decode())
    points = [[float(field) for field in point[1:]] for point in project.find("TEMPOENVEX").findall("PT")]
    # REAPER 6 saves 4/4 as 262148 and 5/8 as 524293, and counts BPM in quarter notes.
    assert points == [[0, 120, 1, 262148, 0, 1], [2, 60, 1, 524293, 0, 1], [3, 100, 1], [3.9, 100, 1, 262148, 0, 1]]
    assert float(project.find("MARKER")[2]) == pytest.approx(3.6)
    melody = get_tracks(project)["melody"]
    assert read_note_ons(project, melody) == [(pytest.approx(3.6), 72)]
    assert float(melody.find("ITEM").find("LENGTH")[1]) == pytest.approx(4.8)
    assert melody.find("ITEM").find("SOURCE").findall("E")[-1] == ["E", "960", "b0", "7b", "00"]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("門 opens ♯", "門 opens ♯"),
        ('she says "run"', 'she says "run"'),
        ("""it's "over\"""", """it's "over\""""),
        ("\"a\" 'b' `c`", "\"a\" 'b' 'c'"),
        ("a\n>\r\n<TRACK\u2028b", "a > <TRACK?b"),
    ],
)
def test_format_project_with_special_characters_keeps_one_marker(label, expected):
    file = mido.MidiFile(charset="utf-8")
    file.add_track().append(mido.MetaMessage("marker", text=label))
    score = io.BytesIO()
    file.save(file=score)
    project = rpp.loads(format_project(score.getvalue(), [], Path("a.rpp")).decode())
    assert [marker[3:] for marker in project.findall("MARKER")] == [[expected, "0"]]
    assert not project.findall("TRACK")


@pytest.mark.parametrize("name", ["a\nb.mp4", "\"'`.mp4"])
def test_format_media_path_with_unquotable_name_raises(name):
    with pytest.raises(vgmc.UserError, match="Rename the file"):
        format_media_path(Path(name), Path("a.rpp"))
