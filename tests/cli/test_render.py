"""`vgmc render`, with its files read back by other libraries."""

import subprocess
import sys
import wave
from pathlib import Path

import av
import mido
import numpy as np
import pretty_midi
import pytest
from typer.testing import CliRunner

from tests.support.peers import require_program
from vgmc.cli import build_app
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.mood.curve_file import read_curve

CURVE = (
    "time,valence,arousal,change,cut\n0,-0.7,-0.8,1,\n9.3,0.7,0.9,1,0.9\n12,0.7,0.9,,0.4\n19.1,0,0,1,0.8\n27,0,0,,\n"
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("curve.csv").write_text(CURVE)


def render(line, *extra_arguments):
    return (
        CliRunner()
        .invoke(build_app(), ["render", *line.split(), *map(str, extra_arguments)], catch_exceptions=False)
        .output
    )


def read_notes(path, start=0.0, end=np.inf, track=None):
    tracks = [item for item in pretty_midi.PrettyMIDI(path).instruments if track in (None, item.name)]
    named_notes = ((item.name, note) for item in tracks for note in item.notes if start <= note.start < end)
    return sorted(
        (round(note.start, 4), name, note.pitch, round(note.end, 4), note.velocity) for name, note in named_notes
    )


def write_test_video(name, codec, sound_codec, seconds=4):
    """Two shots, over a 3 kHz tone."""
    video_filter = (
        f"testsrc2=s=160x120:r=25:d={seconds / 2}[a];mandelbrot=s=160x120:r=25,trim=end={seconds / 2}[b];[a][b]concat"
    )
    inputs = ["-f", "lavfi", "-i", video_filter, "-f", "lavfi", "-i", f"sine=3000:d={seconds}"]
    subprocess.run(
        [require_program("ffmpeg"), "-v", "error", *inputs, "-c:v", codec, "-c:a", sound_codec, name], check=True
    )


def test_render_is_type_1_quantized_and_reproducible():
    seed = render("curve.csv -o a.mid --set humanize=0 --primer waltz").split()[1]
    render(f"curve.csv -o b.mid --set humanize=0 --primer waltz --seed {seed}")
    assert Path("a.mid").read_bytes() == Path("b.mid").read_bytes()
    file = mido.MidiFile("a.mid")
    conductor = {
        kind: [item for item in file.tracks[0] if item.type == kind] for kind in ("text", "marker", "time_signature")
    }
    assert (file.type, [track.name for track in file.tracks[1:]]) == (
        1,
        ["drums", "piano", "strings", "bass", "guitar"],
    )
    assert conductor["text"][0].text == f"vgmc seed {seed}"
    assert sum(marker.text.startswith("valence") for marker in conductor["marker"]) == 3
    assert [(item.numerator, item.denominator) for item in conductor["time_signature"]] == [(3, 4)]
    for track in file.tracks[1:]:
        starts = np.cumsum([item.time for item in track])[[item.type == "note_on" for item in track]]
        assert len(starts) and not (starts % (file.ticks_per_beat // 12)).any()


def test_render_aligns_downbeats_to_cuts():
    render("curve.csv -o a.mid --seed 1")
    score = pretty_midi.PrettyMIDI("a.mid")
    for cut in (9.3, 19.1):
        assert np.abs(score.get_downbeats() - cut).min() < 0.01
    assert max(note[3] for note in read_notes("a.mid")) == pytest.approx(27, abs=0.01)
    assert read_notes("a.mid")[-1][0] == pytest.approx(
        max(beat for beat in score.get_downbeats() if beat < 26.4), abs=0.03
    )
    assert len(read_notes("a.mid", 9.3, 18.3)) > 4 * len(read_notes("a.mid", 0, 9))
    assert read_notes("a.mid", 9.3, 10, "drums") and not read_notes("a.mid", 0, 9.3, "drums")


def test_render_keeps_fixed_tempo():
    render("curve.csv -o a.mid --set tempo=100")
    assert pretty_midi.PrettyMIDI("a.mid").get_tempo_changes()[1].tolist() == [100]


def test_curve_edit_keeps_earlier_notes():
    render("curve.csv -o a.mid")
    edited = Path("a.csv").read_text().replace("19.1,0.0,0.0", "19.1,-0.9,0.5")
    Path("a.csv").write_text(edited)
    render("a.csv -o b.mid")
    assert [note[:3] for note in read_notes("a.mid", 0, 19.1)] == [note[:3] for note in read_notes("b.mid", 0, 19.1)]
    assert read_notes("a.mid", 19.1) != read_notes("b.mid", 19.1)
    assert "a.1.csv" in render("curve.csv -o a.mid")
    assert Path("a.1.csv").read_text() == edited


@pytest.mark.parametrize("overwrite", [False, True])
def test_render_existing_outputs_are_backed_up_unless_overwrite(overwrite):
    names = ["a.mid", "a.csv", "a.wav", "a-bass.wav"]
    for name in names:
        Path(name).write_text(name)
    render("curve.csv --duration 2 -o a.mid --audio a.wav --stems" + (" --overwrite" if overwrite else ""))
    backups = {path.name.replace(".1", ""): path.read_text() for path in Path().glob("*.1.*")}
    assert backups == ({} if overwrite else {name: name for name in names})
    assert read_notes("a.mid")


def test_typed_curve_plays_last_mood_and_is_kept():
    Path("typed.csv").write_text(typed := "time;valence;arousal\n0;0;-0,9\n0:06;0,5;0,9\n")
    render("typed.csv -o typed.mid")
    assert Path("typed.csv").read_text() == typed
    assert read_notes("typed.mid", 7, 12, "drums") and not read_notes("typed.mid", 0, 6, "drums")


@pytest.mark.parametrize("tracks", [None, "bass"])
def test_redo_keeps_notes_outside_span(tracks):
    render("curve.csv -o a.mid --seed 3")
    Path("old.mid").write_bytes(Path("a.mid").read_bytes())
    render("curve.csv -o a.mid --redo 0:11-0:17 --seed 4", *(["--tracks", tracks] if tracks else []))
    assert read_notes("a.mid", 0, 11) == read_notes("old.mid", 0, 11)
    assert read_notes("a.mid", 17) == read_notes("old.mid", 17)
    assert read_notes("a.mid", 11, 17, "bass") not in ([], read_notes("old.mid", 11, 17, "bass"))
    assert (read_notes("a.mid", track="piano") == read_notes("old.mid", track="piano")) == bool(tracks)


def test_redo_ignores_other_tempo_key_and_metre():
    render("--mood=0.5,0 --duration 10 -o a.mid --set tempo=100 --set key=D --set metre=3/4")
    Path("b.mid").write_bytes(Path("a.mid").read_bytes())
    redo = "--mood=0.5,0 --duration 10 --redo 3-6 --seed 5"
    render(f"{redo} -o a.mid")
    assert "ignores key, metre, tempo" in render(f"{redo} -o b.mid --set tempo=90 --set key=A --set metre=4/4")
    assert read_notes("a.mid") == read_notes("b.mid") != read_notes("a.1.mid")


def test_played_curve_reproduces_score():
    Path("tune.mid").write_bytes((get_bundled_directory("primers") / "quest.mid").read_bytes())
    Path("c.csv").write_text(typed := "time,valence,arousal\n0,0,0\n4,0,0.1\n4.5,0,0.3\n5,0,0.5\n9,0,0.5\n")
    render("c.csv -o c.mid --set style=game --set valence=0.9 --primer", Path("tune.mid").absolute())
    first = Path("c.mid").read_bytes()
    assert str(Path.cwd()).encode() not in first
    assert first.count(b"valence +0.90 arousal") == 4
    render("c.played.csv -o c.mid")
    assert (Path("c.mid").read_bytes(), Path("c.csv").read_text()) == (first, typed)


def test_render_never_overwrites_named_primer(home):
    (home / "primers").mkdir(parents=True)
    (home / "primers" / "mine.mid").write_bytes((get_bundled_directory("primers") / "quest.mid").read_bytes())
    with pytest.raises(UserError, match="is an input"):
        render("--mood=0,0 --duration 3 --primer mine -o", home / "primers" / "mine.mid")


def test_audio_is_unclipped_sum_of_stems():
    render("--mood=0.8,1 --duration 5 -o a.mid --audio a.wav --stems --seed 1")

    def read_samples(name):
        with wave.open(name) as file:
            return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(float)

    mix = read_samples("a.wav")
    stems = [read_samples(str(path)) for path in Path().glob("a-*.wav")]
    assert 16_000 < np.abs(mix).max() < 32_000
    assert len(stems) == 5 and all(np.abs(stem).max() > 100 for stem in stems)
    assert np.abs(mix - sum(stems)).max() <= 3  # each file is rounded to 16 bits


@pytest.mark.parametrize(
    ("name", "codec", "sound_codec", "volume"), [("in.mkv", "libx264", "aac", 0.4), ("in.avi", "mpeg4", "mp2", 0)]
)
def test_video_score_matches_its_curve(name, codec, sound_codec, volume):
    write_test_video(name, codec, sound_codec)
    render(f"{name} -o a.mid --video out.mp4 --original-volume {volume} --set vision=builtin --seed 2")
    render(f"{name} --curve a.csv -o b.mid")
    assert any(point.cut for point in read_curve(Path("a.csv")).points)
    assert Path("a.mid").read_bytes() == Path("b.mid").read_bytes()
    with av.open("out.mp4") as film:
        assert sum(1 for _ in film.decode(video=0)) == 100
    with av.open("out.mp4") as film:
        sound = np.concatenate([frame.to_ndarray()[0] for frame in film.decode(audio=0)])
    assert len(sound) / 48_000 == pytest.approx(4, abs=0.1)
    spectrum = np.abs(np.fft.rfft(sound[48_000:144_000])) / 48_000  # in bins of half a hertz
    assert (spectrum[6000] > 0.015) == bool(volume)
    assert spectrum[100:2000].max() > 0.003


def test_reencoded_video_declares_colourspace():
    green = ["-f", "lavfi", "-i", "color=0x20C040:s=64x48:d=0.4,format=rgb24", "-c:v", "png", "in.mov"]
    subprocess.run([require_program("ffmpeg"), "-v", "error", *green], check=True)
    render("in.mov -o a.mid --video out.mp4 --set vision=builtin --seed 2")
    as_hd = ["-vf", "scale=in_color_matrix=bt709", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
    pixels = subprocess.check_output([require_program("ffmpeg"), "-v", "error", "-i", "out.mp4", *as_hd])
    assert list(pixels[:3]) == pytest.approx([0x20, 0xC0, 0x40], abs=4)
    with av.open("out.mp4") as film:
        assert film.streams.video[0].codec_context.colorspace == 1  # BT.709


def test_real_video_score_matches_duration(shared_data):
    render("-o a.mid --set vision=builtin --seed 1", shared_data / "clips" / "luanti-tides.mp4")
    with av.open(shared_data / "clips" / "luanti-tides.mp4") as film:
        assert max(note[3] for note in read_notes("a.mid")) == pytest.approx(film.duration / 1e6, abs=0.15)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "nothing to score"),
        ("missing.mp4", "missing.mp4"),
        ("empty.mp4", "empty.mp4"),
        ("empty.csv", "empty.csv"),
        ("old.mid", "is an input"),
        ("camera", "not a recording"),
        ("--mood=0,0", "--duration"),
        ("--mood=2,0 --duration 5", "from -1 to 1"),
        ("--mood=nan,0 --duration 5", "--mood=nan,0"),
        ("--mood=0,0 --duration 0", "--duration 0"),
        ("--mood=0,0 --duration 90000", "24 hours"),
        ("curve.csv --primer curve.csv", "not a MIDI file"),
        ("curve.csv --preset empty.yaml", "empty.yaml"),
        ("curve.csv --set composer=nobody", "no music model"),
        ("curve.csv --audio nowhere/a.wav", "nowhere"),
        ("curve.csv --audio a.mp3", r"\.wav"),
        ("curve.csv --video a.mp4", "needs a video file"),
        ("curve.csv --redo 5-9", "old.mid is not a MIDI file"),
        ("curve.csv --redo 9", "not a span"),
    ],
)
def test_render_bad_input_keeps_output(line, cause):
    for name in ("empty.mp4", "empty.csv", "empty.yaml"):
        Path(name).touch()
    Path("old.mid").write_text("original")
    previous_paths = sorted(Path().iterdir())
    with pytest.raises(UserError, match=cause):
        render(f"-o old.mid {line}")
    assert Path("old.mid").read_text() == "original"
    assert sorted(Path().iterdir()) == previous_paths


def test_render_prints_one_error_and_imports_no_torch():
    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "vgmc", "render", *arguments, "-o", "a.mid"]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.returncode, result.stderr.splitlines()

    status, lines = run("missing.webm")
    assert (status, len([line for line in lines if not line.startswith("import time")])) == (2, 1)
    status, lines = run("--mood=0,0", "--duration", "3")
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert status == 0 and "onnxruntime" in imported and not imported & {"torch", "sklearn", "scipy", "matplotlib"}
