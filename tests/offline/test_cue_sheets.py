"""Cue sheets, rendered through the API and read back by other libraries."""

import subprocess
from pathlib import Path

import mido
import numpy as np
import pretty_midi
import pytest

import vgmc
from tests.support.peers import require_program
from vgmc.files import get_bundled_directory

FRAME_SECONDS = 1 / 30
SHEET = """time,valence,arousal,event,label,key,tracks.drums.mute,metre
0,0.6,0.8,,Überfall 追跡,C major,,
3.37,,,hit,=door,,,
4.11,,,hit,,,,
7.23,,,silence,,,,
9.05,-0.5,0.7,,,F# minor,,3/4
11.4,,,,,,on,
15.3,,,end,Out,,,
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def render_sheet(text, *source, **options):
    Path("sheet.csv").write_text(text, encoding="utf-8")
    return vgmc.render(*source, curve="sheet.csv", output="a.mid", **{"seed": 1, "composer": "metacompose"} | options)


def read_notes(path="a.mid", track=None):
    instruments = pretty_midi.PrettyMIDI(path).instruments
    return [note for instrument in instruments if track in (None, instrument.name) for note in instrument.notes]


def read_markers():
    messages = list(mido.MidiFile("a.mid", charset="utf-8"))
    times = np.cumsum([message.time for message in messages])
    return {message.text: time for message, time in zip(messages, times, strict=True) if message.type == "marker"}


def assert_cues_are_played():
    notes = read_notes()
    for seconds in (3.37, 4.11):
        hit_notes = [note for note in notes if abs(note.start - seconds) < FRAME_SECONDS and note.velocity == 127]
        assert len(hit_notes) >= 10
    assert not [note for note in notes if note.end > 7.23 + FRAME_SECONDS and note.start < 9.05 - FRAME_SECONDS]
    assert min(note.start for note in notes if note.start > 8) == pytest.approx(9.05, abs=FRAME_SECONDS)
    assert 9 < max(note.start for note in read_notes(track="drums")) < 11.4
    assert max(note.end for note in notes) == pytest.approx(15.3, abs=0.002)


@pytest.mark.parametrize("options", [{"composer": "transformer"}, {}, {"tempo": 97}])
def test_cue_sheet_lands_within_one_frame(options):
    assert not render_sheet(SHEET, **options).notices
    assert_cues_are_played()
    score = pretty_midi.PrettyMIDI("a.mid")
    assert [(key.key_number, key.time) for key in score.key_signature_changes] == [
        (0, 0),
        (18, pytest.approx(9.05, abs=FRAME_SECONDS)),
    ]
    metre = score.time_signature_changes[-1]
    assert (metre.numerator, metre.time) == (3, pytest.approx(9.05, abs=FRAME_SECONDS))
    labels = {"Überfall 追跡": 0, "=door": 3.37, "Out": 15.3}
    assert {text: read_markers()[text] for text in labels} == pytest.approx(labels, abs=FRAME_SECONDS)
    vgmc.render("a.csv", output="b.mid")
    assert Path("b.mid").read_bytes() == Path("a.mid").read_bytes()
    assert ",'=door," in Path("a.csv").read_text(encoding="utf-8")


def test_cue_sheet_redo_keeps_cues():
    render_sheet(SHEET, tempo=97)
    vgmc.render("a.csv", output="a.mid", redo="1-16", seed=2)
    assert Path("a.mid").read_bytes() != Path("a.1.mid").read_bytes()
    assert_cues_are_played()


def test_redo_follows_consecutive_short_bars():
    render_sheet("time,valence,arousal,key\n0,0,0.8,C\n0.17,,,D\n0.88,,,E\n4,,,\n", tempo=180)
    vgmc.render("a.csv", output="a.mid", redo="0-4", seed=2)
    assert any(note.start == pytest.approx(0.88, abs=FRAME_SECONDS) for note in read_notes(track="bass"))


def test_tempo_column_is_exact():
    render_sheet("time,valence,arousal,BPM\n0,0,0,120\n5.31,,,90\n9,,,\n")
    times, tempos = pretty_midi.PrettyMIDI("a.mid").get_tempo_changes()
    assert tempos == pytest.approx([120, 90], abs=0.001)
    assert times == pytest.approx([0, 5.31], abs=FRAME_SECONDS)


def test_chords_column_starts_at_its_row():
    render_sheet("time,valence,arousal,chords,composer\n0,0,0.5,C,\n4.4,,,F#m,transformer\n9,,,,\n")
    pitch_classes = [(note.start > 4.38, note.pitch % 12) for note in read_notes(track="bass")]
    assert pitch_classes[0] == (False, 0)
    assert next(pitch_class for is_later, pitch_class in pitch_classes if is_later) == 6


def test_file_column_is_relative_to_each_sheet():
    Path("tunes").mkdir()
    Path("out").mkdir()
    (get_bundled_directory("primers") / "quest.mid").copy("tunes/hero.mid")
    Path("tunes/sheet.csv").write_text("time,valence,arousal,theme\n0,0,0,\n3,,,hero.mid\n8,,,\n")
    vgmc.render("tunes/sheet.csv", output="out/a.mid", composer="metacompose")
    assert ",../tunes/hero.mid\n" in Path("out/a.csv").read_text()
    vgmc.render("out/a.csv", output="b.mid")
    assert Path("b.mid").read_bytes() == Path("out/a.mid").read_bytes()
    with pytest.raises(vgmc.UserError, match="is an input"):
        vgmc.render("tunes/sheet.csv", output="tunes/hero.mid")


def test_timecode_without_video_counts_from_its_hour():
    render_sheet("timecode,valence,arousal,label\n10:00:02:12,0,0,A\n10:00:04:00,,,\n", fps=24)
    assert read_markers()["A"] == pytest.approx(2.5, abs=0.002)


def test_cue_sheet_without_moods_takes_them_from_video():
    inputs = ["-f", "lavfi", "-i", "testsrc2=s=160x120:r=30000/1001:d=4", "-timecode", "00:59:59;00"]
    subprocess.run([require_program("ffmpeg"), "-v", "error", *inputs, "-c:v", "mpeg4", "in.mov"], check=True)
    sheet = "time,event,label\n01:00:00;00,silence,A\n01:00:01;15,,\n01:00:02;15,end,\n"
    curve = render_sheet(sheet, "in.mov", vision="builtin").curve
    assert (len(curve.points) > 35, curve.seconds) == (True, pytest.approx(4, abs=0.05))
    assert read_markers()["A"] == pytest.approx(1.001, abs=0.002)
    assert min(note.start for note in read_notes() if note.end > 1.01) == pytest.approx(2.5025, abs=FRAME_SECONDS)
    assert max(note.end for note in read_notes()) == pytest.approx(3.5035, abs=0.002)
    vgmc.render("a.csv", output="b.mid")
    assert Path("b.mid").read_bytes() == Path("a.mid").read_bytes()


@pytest.mark.parametrize(
    ("columns", "rows", "notice"),
    [
        ("tempi", "1,,,90", "'tempi' of sheet.csv is ignored. Did you mean tempo?"),
        ("smoothing", "1,,,2", "give it with --set"),
        ("event", "1,,,silence\n1.1,,,", "lasts only until the next row"),
        ("event", "1,,,end\n1.5,,,hit", "the cues from 1.5 s on are not played"),
    ],
)
def test_cue_sheet_likely_mistake_gives_notice(columns, rows, notice):
    [actual] = render_sheet(f"time,valence,arousal,{columns}\n0,0,0,\n{rows}\n2,,,\n").notices
    assert notice in actual


@pytest.mark.parametrize(
    ("columns", "row", "cause"),
    [
        ("tempo", "1,,,fast", "line 3: Cannot set tempo"),
        ("event", "1,,,bang", "line 3: 'bang' is not an event"),
        ("tempo,bpm", "1,,,90,90", "two columns give the tempo"),
        ("label", "00:00:01:00,,,", "line 3: .* needs a frame rate"),
        ("event", "0,,,silence\n2,,,", "would be empty. Check the curve's events"),
        ("theme", "1,,,gone.mid", "gone.mid"),
        ("melody_track", "1,,,separate", "melody track cannot be added"),
    ],
)
def test_cue_sheet_invalid_names_cause(columns, row, cause):
    with pytest.raises(vgmc.UserError, match=cause):
        render_sheet(f"time,valence,arousal,{columns}\n0,0,0\n{row}\n")
