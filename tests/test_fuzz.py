"""Seeded fuzzing of every parser: each result is valid, or a UserError. Set FUZZ_ROUNDS=5000 for a longer run."""

import io
import json
import os
import random
import shutil
from pathlib import Path

import mido
import pytest
from pythonosc.osc_message_builder import OscMessageBuilder

import vgmc
from vgmc.control.commands import SetParameter
from vgmc.control.osc_receiver import decode
from vgmc.control.router import Router
from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.mood.playable_curve import load_playable_curve
from vgmc.offline.redo import Redo, select_new_notes, splice_notes
from vgmc.offline.score_file import ScoreFile
from vgmc.offline.stored_settings import parse_stored_settings
from vgmc.perform.events import Position
from vgmc.perform.note_tracker import KeyboardCapture
from vgmc.perform.sync.midi_clock import MidiClockReceiver
from vgmc.score.notes import Metre
from vgmc.score.primer import load_primer, resolve_primer_path
from vgmc.settings.parameters import DEFAULTS, PARAMETERS
from vgmc.settings.presets import format_preset, load_preset
from vgmc.vision.frame_analyzer import FrameAnalyzer
from vgmc.vision.offline_analysis import open_clip
from vgmc.vision.source import parse_source, validate_source
from vgmc.vision.types import VisionSettings

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
TOKENS = [
    *(bytes([byte]) for byte in b"\0\xff\x7f\x80\n\r\t \"',:;-./[]{}&*!|#~%\\?@"),
    *(
        word.encode()
        for word in ("nan", "1e999", "9" * 5000, "²", "٣", "İ", "\u2028", "../", "~x/", "->", "<<: ", "a" * 300)
    ),
    *(b'"\\Uffffffff"', b'"\\ud800"', b"!!python/object/apply:os.mkdir [ran]", b"\xff\xff\xff\xff", b"\0\0\0\0"),
]
PRESET = b"""version: 1
description: "A show"
key: F# minor
metre: 6/8
calibration: {valence: [-0.2, 0.4], arousal: [0, 0.5]}
region: 0, 10%, 1, 0.8
drum_map: {36: 60, 42: off}
osc_out: [127.0.0.1:9000, 9002]
primer: ./tune.mid
min_duration: 1:30
tracks: {bass: &low {low: 28, high: 60}, guitar: {<<: *low, mute: on}}
mappings:
  - {from: cc 1 channel 2, to: arousal, range: [0, 0.5], invert: yes}
  - /pad 2 -> valence -1..0 inverted
  - note 36 -> preset film
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate_mutations(sample, rounds=ROUNDS, keeps_length=False):
    rng = random.Random(len(sample))
    for _ in range(rounds):
        data = bytearray(sample)
        for _ in range(rng.choice([1, 1, 2, 4])):
            index, source_index = (rng.randrange(len(data) + 1) for _ in range(2))
            piece = rng.choice(
                [rng.choice(TOKENS), rng.choice(TOKENS), rng.randbytes(1), data[source_index : source_index + 9]]
            )
            piece = piece[:4] if keeps_length else piece
            data[index : index + (len(piece) if keeps_length else rng.choice([0, 1, 1, 5]))] = piece
        yield bytes(data)


def collect_accepted(read, name, sample, **options):
    """Return the results of `read` for the mutations that it accepts. Each error must be short and encodable."""
    results = []
    for data in generate_mutations(sample, **options):
        Path(name).write_bytes(data)
        try:
            results.append(read(Path(name)))
        except UserError as error:
            assert len(str(error).encode()) < 700
    assert results
    return results


def test_presets():
    for preset in collect_accepted(lambda path: load_preset(str(path)), "show.yaml", PRESET):
        Path("again.yaml").write_text(format_preset(preset.values, preset.description), encoding="utf-8")
        assert load_preset("again.yaml").apply() == preset.apply()
    assert not Path("ran").exists()


def test_preset_tag_runs_no_code():
    Path("show.yaml").write_text("description: !!python/name:os.mkdir\nstyle: !!python/object/apply:os.mkdir [ran]")
    with pytest.raises(UserError, match="Cannot set style"):
        load_preset("show.yaml")
    assert not Path("ran").exists()


def test_parameter_text():
    settings = load_sample_settings()
    for name, parameter in PARAMETERS.items():
        for data in generate_mutations(settings.format_value(name).encode(), ROUNDS // 5):
            try:
                value = parameter.parse(data.decode(errors="replace"))
            except UserError as error:
                assert len(str(error)) < 700
            else:
                assert parameter.parse(parameter.serialize(value)) == value


def load_sample_settings():
    Path("show.yaml").write_bytes(PRESET)
    return load_preset("show.yaml").apply()


@pytest.mark.parametrize(
    "sample", [b"~/a.mid", b"camera:2", b"screen:1", b"waltz", b"rtsp://me:pw@a.invalid:554/b?c=d"]
)
def test_source_preset_and_primer_names(sample):
    for data in generate_mutations(sample, ROUNDS // 3):
        for read in (
            lambda text: validate_source(parse_source(text)),
            load_preset,
            lambda text: resolve_primer_path(text).exists(),
        ):
            try:
                read(data.decode(errors="surrogateescape"))
            except UserError as error:
                assert len(str(error)) < 1500


@pytest.mark.parametrize(
    "sample",
    [
        b"time,valence,arousal,change,cut\n0,-0.7,-0.8,1,\n9.3,0.7,0.9,1,0.9\n0:12,0,0,,yes\n",
        b"# typed\r\nTime (s);V;A\r\n0;0;0\r\n0,5;0,5;-1\r\n1;1;1\r\n",
    ],
)
def test_curves(sample):
    for curve in collect_accepted(lambda path: load_playable_curve(path, DEFAULTS), "moods.csv", sample):
        times = [point.seconds for point in curve.points]
        assert times == sorted(times) and 0 <= times[0] <= times[-1] <= 24 * 3600
        assert all(point.mood == point.mood.clip() for point in curve.points)


@pytest.mark.parametrize("name", ["waltz", "chase"])
def test_primers(name):
    sample = (get_bundled_directory("primers") / f"{name}.mid").read_bytes()
    for primer in collect_accepted(load_primer, "tune.mid", sample, rounds=ROUNDS // 3, keeps_length=True):
        notes = primer.score.notes
        assert 30 <= primer.bpm <= 300 and 0 <= notes["pitch"].min() <= notes["pitch"].max() < 128
        assert notes["steps"].min() > 0 and notes["step"].max() < primer.score.barline_steps[-1]


def test_scores_to_redo():
    vgmc.render(output="original.mid", mood=(0, -1), duration=2, seed=1, style="ambient", tempo=100)

    def redo(path):
        score = ScoreFile.read(path)
        parse_stored_settings(score.stored_settings, path)
        span = Redo.parse("0.5-1", "drums,piano,strings,bass,guitar")
        score.validate_editable(span.tracks, path)
        score.estimate_chords(0, Metre(), None)
        assert score.build_tempo_map().find_bar(4).end_beat > 4
        return splice_notes(score, score, select_new_notes(score, score, span), span)

    for content in collect_accepted(redo, "score.mid", Path("original.mid").read_bytes(), keeps_length=True):
        assert len(mido.MidiFile(file=io.BytesIO(content)).tracks) >= 5


def test_videos(scenes, write_video):
    reader = FrameAnalyzer(VisionSettings())
    sample = write_video(Path("original.mkv"), [scene[:32, :32].copy() for scene in scenes]).read_bytes()

    def duration(path):
        clip = open_clip(parse_source(str(path)))
        return max(frame.seconds for frame in clip.iter_frames() if reader.cropper.crop(frame).ndim == 3)

    assert min(collect_accepted(duration, "film.mkv", sample, rounds=ROUNDS // 5, keeps_length=True)) >= 0


@pytest.mark.parametrize(
    "message",
    [
        ("/vgmc/set/va", 0.5, -0.25),
        ("/vgmc/set/norm/tracks/bass/gain", 1),
        ("/vgmc/set/key", "F#", "minor"),
        ("/vgmc/set/primer", "waltz"),
        ("/vgmc/transport", 1, 8.0, 120.0, 6, 8),
        ("/pad", 0.5, 0.5),
    ],
)
def test_osc(message):
    builder = OscMessageBuilder(message[0])
    router = Router()
    settings = load_sample_settings()
    for argument in message[1:]:
        builder.add_arg(argument)
    datagram = builder.build().dgram
    bundle = b"#bundle\0" + bytes(8) + len(datagram).to_bytes(4) + datagram
    for data in (*generate_mutations(datagram), *generate_mutations(bundle, keeps_length=True)):
        for command in router.route_osc(decode(data), settings):
            if isinstance(command, SetParameter):
                assert not PARAMETERS[command.name].is_device_setting
                assert settings.with_values({command.name: command.value}).get(command.name) == command.value
        assert (router.last_osc or "").isprintable()


def test_learned_osc_address_round_trips():
    for data in generate_mutations(b"/1/fader1\0\0\0,f\0\0\x3f\0\0\0", keeps_length=True):
        router = Router()
        router.learn("guidance")
        for command in router.route_osc(decode(data), DEFAULTS):
            Path("learnt.yaml").write_text(format_preset({command.name: command.value}), encoding="utf-8")
            assert load_preset("learnt.yaml").values == {command.name: command.value}


def test_midi_input():
    rng = random.Random(0)
    seconds = 0.0
    settings = load_sample_settings()
    clock = MidiClockReceiver()
    router = Router()
    keyboard = KeyboardCapture()
    for _ in range(20 * ROUNDS):
        seconds += rng.choice([0, 0, 1e-6, 0.02, 0.02, 0.02, 3])
        status = rng.choice([0xF8, 0xF8, 0xF8, 0xF2, 0xFA, 0xFB, 0xFC, 0x90, 0xB1, rng.randrange(128, 256)])
        data = (status, *(rng.choice([0, 1, 36, 127]) for _ in range(rng.choice([0, 1, 2, 2]))))
        clock.handle_message(seconds, data, rng.choice("aaab"))
        keyboard.handle_message(data, Position(seconds))
        for command in router.route_midi(data, settings):
            assert not isinstance(command, SetParameter) or 0 <= command.value <= 0.5
        assert clock.sample is None or 0 < clock.sample.bpm < 10_000
    assert all(note.beats > 0 for note in keyboard.get_notes(Position(seconds)))


@pytest.mark.parametrize("change", [{"looks_per_second": 1e999}, {"likeness": [0.5, 0.5]}, {"version": "1"}, None])
def test_invalid_vision_model_is_rejected(change, home, scenes, write_video):
    bundled = Path(vgmc.__file__).parent / "models"
    directory = home / "models/vision/mine"
    directory.mkdir(parents=True)
    manifest = json.loads((bundled / "vision/builtin/model.json").read_bytes())
    (directory / "model.json").write_text(json.dumps(manifest | (change or {})))
    shutil.copy(
        bundled / ("vision/builtin/model.onnx" if change else "music/transformer/plan.onnx"), directory / "model.onnx"
    )
    with pytest.raises(UserError, match="Install or train"):
        vgmc.analyze(write_video(Path("film.mp4"), scenes), vision="mine")
