"""`vgmc loops`, with its files read back by other libraries. No assertion depends on what a seed happens to give."""

import json
import struct
import wave
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import mido
import numpy as np
import pretty_midi
import pytest
from typer.testing import CliRunner

import vgmc
from vgmc.audio.soundfont import SAMPLE_RATE, render_audio
from vgmc.cli import build_app
from vgmc.compose.protocol import ComposeRequest, Passage
from vgmc.mood.types import Mood
from vgmc.offline.loop_audio import render_loop_audio
from vgmc.offline.loop_composer import plan_loop
from vgmc.score.harmony import Key
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import Bar, Metre, Note, Track

FAST = {"composer": "metacompose", "bars": 1, "tempo": 240, "seed": 1, "soundfont": "builtin"}


@pytest.fixture(scope="module", params=["transformer", "metacompose"])
def directory(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("loops") / "new" / "forest"
    options = f"--valence -0.5 --bars 2 --levels 3 --seed 5 --set composer={request.param} --set melody_track=separate"
    options += " --set soundfont=builtin"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("VGMC_HOME", str(path.parents[1] / "home"))
        result = CliRunner().invoke(build_app(), ["loops", str(path), *options.split()], catch_exceptions=False)
    assert result.exit_code == 0
    return path


@pytest.fixture
def manifest(directory):
    return json.loads((directory / "loops.json").read_text())


def read_samples(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, 2).astype(float)


def read_notes(path):
    return {instrument.name: instrument.notes for instrument in pretty_midi.PrettyMIDI(str(path)).instruments}


def test_loops_share_grid_chords_and_melody(directory, manifest):
    summaries = []
    for level in manifest["levels"]:
        file = mido.MidiFile(directory / level["midi"])
        assert file.length == pytest.approx(manifest["seconds"], abs=1e-4)
        conductor = [message for message in file.tracks[0] if message.is_meta]
        (tempo,) = (message.tempo for message in conductor if message.type == "set_tempo")
        assert mido.tempo2bpm(tempo) == pytest.approx(manifest["tempo"], abs=1e-3)
        (key,) = (message.key for message in conductor if message.type == "key_signature")
        assert key == Key.parse(manifest["key"]).signature
        chords = [message.text for message in conductor if getattr(message, "text", "").startswith("chord ")]
        melody = [(note.pitch, round(note.start, 2)) for note in read_notes(directory / level["midi"])["melody"]]
        assert chords
        summaries.append((chords, melody))
    assert summaries == [summaries[0]] * 3


def test_loops_rise_in_density_and_loudness(directory, manifest):
    counts = [sum(map(len, read_notes(directory / level["midi"]).values())) for level in manifest["levels"]]
    loudnesses = [read_samples(directory / level["audio"]).std() for level in manifest["levels"]]
    assert counts == [level["notes"] for level in manifest["levels"]]
    assert all(lower < upper for values in (counts, loudnesses) for lower, upper in pairwise(values))


def test_loop_chords_end_on_dominant_of_first(manifest):
    key = Key.parse(manifest["key"])
    symbols = manifest["chords"].split()
    assert symbols[0] == key.signature
    assert Key.parse(symbols[-1]).tonic == (key.tonic + 7) % 12


def test_loop_midi_releases_notes_and_pedal(directory, manifest):
    for level in manifest["levels"]:
        for track in mido.MidiFile(directory / level["midi"]).tracks:
            types = [message.type for message in track]
            assert types.count("note_on") == types.count("note_off")
            assert [0, *(message.value for message in track if message.is_cc(64))][-1] == 0


def test_loop_wav_has_exact_length_and_loop_points(directory, manifest):
    frame_count = round(8 * 60 / manifest["tempo"] * 48_000)
    assert manifest["frames"] == frame_count
    for level in manifest["levels"]:
        assert len(read_samples(directory / level["audio"])) == frame_count
        content = (directory / level["audio"]).read_bytes()
        assert int.from_bytes(content[4:8], "little") == len(content) - 8
        name, size, loop_count, direction, start, end = struct.unpack("<4sI28xI8x3I8x", content[-68:])
        assert (name, size, loop_count, direction, start, end) == (b"smpl", 60, 1, 0, 0, frame_count - 1)


def test_render_loop_audio_matches_repeated_playback():
    def build_score(repeat_count):
        writer = ScoreWriter()
        writer.set_tempo(0, 60)
        writer.add_notes(Note(Track.PIANO, 60, 100, 2 * index + 1.501, 0.49) for index in range(repeat_count))
        return writer.to_bytes(2 * repeat_count)

    frame_count = 2 * SAMPLE_RATE
    loop = render_loop_audio(build_score(1), tuple(Track), frame_count, "builtin")
    expected = render_audio(build_score(4), soundfont="builtin")[3 * frame_count : 4 * frame_count]
    head = slice(SAMPLE_RATE // 10)  # only the previous period's tail sounds here
    assert expected[head].std() > 0.1 * expected.std()
    assert np.std(loop[head] - expected[head]) < 0.02 * expected[head].std()
    assert np.abs(loop[0] - loop[-1]).max() <= np.abs(np.diff(loop, axis=0)).max()


def test_plan_loop_resamples_last_bar_until_near_first_pitch():
    class LeapingComposer:
        """Plays one note a bar. After the first, it is 12 semitones higher, less 3 for each variation."""

        beat = 0.0

        def compose(self, request):
            beat = self.beat
            self.beat += 4
            bar = Bar(round(beat / 4), beat, Metre(), Key(), request.constraints.chords, 16)
            note = Note(Track.PIANO, 60, 90, beat, 1, is_melody=True)
            note = replace(note, pitch=72 - 3 * request.variation) if beat else note
            return Passage(beat, self.beat, (note,), 120, bar)

        def rewind(self, beat):
            self.beat = beat

    plan = plan_loop(LeapingComposer, ComposeRequest(Mood()), 3)
    assert [note.pitch for note in plan.melody] == [60, 72, 63]


def test_render_loops_with_progression_fits_bars_and_stems_sum_to_mix(tmp_path):
    options = FAST | {"bars": None, "chords": "Am7 F G/B", "metre": "6/8"}
    result = vgmc.render_loops(tmp_path, levels=1, stems=True, arousal=0.8, **options)
    assert result.manifest["chords"] == " | ".join(["Am7", "F", "G/B"] * 3)
    assert (result.manifest["metre"], result.manifest["frames"]) == ("6/8", 9 * 36_000)
    (level,) = result.manifest["levels"]
    mix = read_samples(tmp_path / level["audio"])
    assert mix.any()
    assert np.abs(sum(read_samples(tmp_path / name) for name in level["stems"].values()) - mix).max() <= 3  # rounding


def test_render_loops_again_backs_up_only_differing_outputs(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    vgmc.render_loops(tmp_path, levels=1, **FAST)
    assert vgmc.render_loops(tmp_path, levels=1, **FAST).notices == ()
    (tmp_path / "level-1.mid").write_text("edited")
    (tmp_path / "level-2.wav").touch()
    backup_notice, stale_notice = vgmc.render_loops(tmp_path, levels=1, **FAST).notices
    assert backup_notice.endswith("level-1.1.mid")
    assert stale_notice.endswith(": level-2.wav")
    assert [(tmp_path / name).read_text() for name in ("level-1.1.mid", "notes.txt")] == ["edited", "mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bars": 0}, "--bars 0 is out of range"),
        ({"bars": 2.5}, "--bars 2.5 is out of range"),
        ({"levels": 9}, "--levels 9 is out of range"),
        ({"valence": 2}, "valence"),
        ({f"tracks.{track}.mute": True for track in Track}, "would be empty.*muted"),
    ],
)
def test_render_loops_with_bad_option_writes_nothing(tmp_path, options, message):
    with pytest.raises(vgmc.UserError, match=message):
        vgmc.render_loops(tmp_path / "loops", **FAST | options)
    assert not list(tmp_path.glob("loops/*"))


def test_render_loops_into_file_raises(tmp_path):
    Path(tmp_path, "loops").touch()
    with pytest.raises(vgmc.UserError, match="Cannot create"):
        vgmc.render_loops(tmp_path / "loops", **FAST)
