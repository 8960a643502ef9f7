import pickle
import random

import mido
import numpy as np
import pytest

from vgmc.errors import UserError
from vgmc.files import get_bundled_directory
from vgmc.score.harmony import Key
from vgmc.score.notes import Metre
from vgmc.score.primer import list_primer_names, load_primer
from vgmc.score.quantized import KIT, Part

SCALE = [62, 64, 66, 67, 69, 67, 66, 64]


def write_midi(path, tracks, metre=(4, 4), bpm=100):
    """Each track is (name, channel, program, notes), and each note (beat, beats, pitch)."""
    file = mido.MidiFile(ticks_per_beat=96)
    file.add_track().extend(
        [
            mido.MetaMessage("time_signature", numerator=metre[0], denominator=metre[1]),
            mido.MetaMessage("set_tempo", tempo=mido.bpm2tempo(bpm)),
        ]
    )
    for name, channel, program, notes in tracks:
        track = file.add_track(name)
        previous_tick = 0
        track.append(mido.Message("program_change", channel=channel, program=program))
        edges = [(beat, 80, pitch) for beat, _, pitch in notes] + [(b + n, 0, pitch) for b, n, pitch in notes]
        for beat, velocity, pitch in sorted(edges):
            tick = round(96 * beat)
            track.append(
                mido.Message("note_on", channel=channel, note=pitch, velocity=velocity, time=tick - previous_tick)
            )
            previous_tick = tick
    file.save(path)
    return path


def build_melody(start=0, count=32):
    return [(start + beat, 1, SCALE[beat % 8]) for beat in range(count)]


def build_chords(start=0):
    return [(start + 4 * bar, 4, pitch) for bar in range(8) for pitch in (50, 54, 57)]


@pytest.mark.parametrize("name", list_primer_names())
def test_shipped_primer_matches_its_meta_events(name):
    meta_messages = {
        message.type: message for message in mido.MidiFile(get_bundled_directory("primers") / f"{name}.mid").tracks[0]
    }
    primer = load_primer(name)
    signature = meta_messages["time_signature"]
    assert primer.key.signature == meta_messages["key_signature"].key
    assert primer.metre == Metre(signature.numerator, signature.denominator)
    assert primer.bpm == pytest.approx(mido.tempo2bpm(meta_messages["set_tempo"].tempo), abs=0.01)
    assert len(primer.score.metres) == 8
    assert Part.MELODY in primer.score.notes["part"]


def test_load_primer_assigns_parts_by_role(tmp_path):
    bass = [(beat, 2, 38) for beat in range(0, 32, 2)]
    drums = [(beat, 0.25, pitch) for beat in range(32) for pitch in (35, 36, 63, 70)]
    tracks = [
        ("", 0, 65, build_melody()),
        ("", 1, 89, build_chords()),
        ("", 2, 81, bass),
        ("", 9, 0, drums),
        ("", 3, 122, build_melody()),
    ]
    notes = load_primer(write_midi(tmp_path / "song.mid", tracks)).score.notes
    pitches_by_part = {Part(part): set(notes["pitch"][notes["part"] == part]) for part in set(notes["part"])}
    assert pitches_by_part == {
        Part.MELODY: set(SCALE),
        Part.STRINGS: {50, 54, 57},
        Part.BASS: {38},
        Part.DRUMS: {36, 42},
    }
    assert pitches_by_part[Part.DRUMS] <= set(KIT)


def test_load_primer_skips_count_in_and_pick_up(tmp_path):
    clicks = ("", 9, 0, [(beat, 0.25, 37) for beat in range(8)])
    plain = load_primer(write_midi(tmp_path / "a.mid", [("", 0, 73, build_melody()), ("", 1, 0, build_chords())]))
    late = write_midi(
        tmp_path / "b.mid", [clicks, ("", 0, 73, [(11, 1, 61), *build_melody(12)]), ("", 1, 0, build_chords(12))]
    )
    assert np.array_equal(load_primer(late).score.notes, plain.score.notes)
    assert plain.key == Key(2, False)


def test_load_primer_quantizes_keeping_triplets(tmp_path):
    played = [(0.04, 0.4, 62), (0.46, 0.4, 64), (1, 0.3, 66), (4 / 3, 0.3, 67), (5 / 3, 0.3, 69), (2.27, 1, 62)]
    notes = load_primer(write_midi(tmp_path / "a.mid", [("", 0, 0, played)])).score.notes
    assert notes["step"].tolist() == [0, 6, 12, 16, 20, 27]


@pytest.mark.parametrize(
    ("signature", "expected"), [((5, 4), "5/4"), ((7, 8), "7/8"), ((12, 8), "12/8"), ((8, 4), "4/4")]
)
def test_load_primer_unusual_metre(tmp_path, signature, expected):
    assert str(load_primer(write_midi(tmp_path / "a.mid", [("", 0, 0, build_melody())], signature)).metre) == expected


@pytest.mark.parametrize(("pick_up", "metre"), [((3, 4), (4, 4)), ((2, 4), (3, 4)), ((4, 8), (6, 8))])
def test_load_primer_ignores_pick_up_signature(tmp_path, pick_up, metre):
    file = mido.MidiFile(write_midi(tmp_path / "a.mid", [("", 0, 0, build_melody())], pick_up))
    ticks = round(96 * Metre(*pick_up).beats)
    file.tracks[0].insert(2, mido.MetaMessage("time_signature", numerator=metre[0], denominator=metre[1], time=ticks))
    file.save(tmp_path / "a.mid")
    assert load_primer(tmp_path / "a.mid").metre == Metre(*metre)


def test_load_primer_selects_bar_range(tmp_path):
    path = write_midi(tmp_path / "a.mid", [("", 0, 0, build_melody())])
    assert load_primer(path, 2, 1).score.notes["pitch"].tolist() == SCALE[4:]
    with pytest.raises(UserError, match="primer_start 40"):
        load_primer(path, 40)


def test_user_primer_name_is_case_insensitive(home):
    (home / "primers").mkdir(parents=True)
    write_midi(home / "primers" / "Mine.MID", [("", 0, 0, build_melody())])
    assert "Mine" in list_primer_names()
    assert load_primer("mine") == pickle.loads(pickle.dumps(load_primer("Mine")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "Cannot read"), (b"", "is empty"), (b"time,valence", "not a MIDI file"), (b"MThd" + bytes(2**24), "16 MB")],
    ids=["missing", "empty", "text", "huge"],
)
def test_load_primer_invalid_file_names_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.mid").write_bytes(content)
    with pytest.raises(UserError, match=cause) as error:
        load_primer(tmp_path / "bad.mid")
    assert "bad.mid" in str(error.value)


def test_load_primer_drums_only_or_unknown_name_raises(tmp_path):
    with pytest.raises(UserError, match="no pitched notes"):
        load_primer(write_midi(tmp_path / "a.mid", [("", 9, 0, [(0, 1, 36)])]))
    with pytest.raises(UserError, match="Did you mean 'waltz'"):
        load_primer("walz")


def test_load_primer_corrupted_file_loads_or_raises(tmp_path):
    content = (get_bundled_directory("primers") / "waltz.mid").read_bytes()
    rng = random.Random(0)
    opened_count = 0
    for _ in range(150):
        damaged = bytearray(content)
        for _ in range(2):
            damaged[rng.randrange(60 if rng.random() < 0.3 else len(content))] = rng.randrange(256)
        (tmp_path / "a.mid").write_bytes(damaged)
        try:
            opened_count += len(load_primer(tmp_path / "a.mid").score.pitched_notes) > 0
        except UserError as error:
            assert "a.mid" in str(error)
    assert 0 < opened_count < 150


@pytest.mark.parametrize(
    ("name", "metre", "bpm"),
    [
        ("velocity-above-127", "4/4", 97),
        ("controller-255", "4/4", 100),
        ("bad-key-signature", "4/4", 127),
        ("short-last-track", "4/4", 104),
        ("six-eight", "6/8", 90),
        ("changing-metre", "6/8", 100),
        ("rubato-one-track", "4/4", 60),
        ("very-short-waltz", "3/4", 125),
    ],
)
def test_load_primer_real_file(shared_data, name, metre, bpm):
    primer = load_primer(shared_data / "ordinary-midi" / f"{name}.mid")
    assert (str(primer.metre), round(primer.bpm)) == (metre, bpm)


@pytest.mark.parametrize(("name", "cause"), [("cut-short", "cut short"), ("not-midi", "not a MIDI file")])
def test_load_primer_real_invalid_file_raises(shared_data, name, cause):
    with pytest.raises(UserError, match=cause):
        load_primer(shared_data / "ordinary-midi" / f"{name}.mid")
