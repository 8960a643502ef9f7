"""One eight-bar song, written as various programs export it."""

import mido
import numpy as np
import pytest

from vgmc.score.harmony import Key
from vgmc.score.midi_reader import parse_midi, read_score
from vgmc.score.primer import load_primer
from vgmc.score.quantized import Part

# Each note is (start beat, duration in beats, pitch).
MELODY_PITCHES = [69, 72, 76, 74, 74, 77, 76, 74, 71, 68, 71, 74, 72, 71, 69, 69] * 2
MELODY = [(beat, 0.95, pitch) for beat, pitch in enumerate(MELODY_PITCHES)]
PROGRESSION = [(57, 60, 64), (57, 62, 65), (56, 59, 64), (57, 60, 64)] * 2
CHORDS = [(4 * bar, 3.9, pitch) for bar, chord in enumerate(PROGRESSION) for pitch in chord]
BASS = [(beat, 0.9, (33, 38, 40, 33)[beat // 4 % 4]) for beat in range(32)]
HI_HAT = [(index / 2, 0.25, 42) for index in range(64)]
DRUMS = HI_HAT + [(beat, 0.25, 38 if beat % 2 else 36) for beat in range(32)]
BAND = (MELODY, CHORDS, BASS, DRUMS)
BAND_COUNTS = {Part.DRUMS: 96, Part.BASS: 32, Part.STRINGS: 24, Part.MELODY: 32}
XG_RESET = (0x43, 0x10, 0x4C, 0, 0, 0x7E, 0)


def build_track(notes=(), channel=0, name=None, program=None, bank=None, sysex=None):
    """Return (beat, message) pairs."""
    events = []
    if name is not None:
        events.append((0, mido.MetaMessage("track_name", name=name)))
    if sysex is not None:
        events.append((0, mido.Message("sysex", data=sysex)))
    if bank is not None:
        events.append((0, mido.Message("control_change", channel=channel, control=0, value=bank)))
    if program is not None:
        events.append((0, mido.Message("program_change", channel=channel, program=program)))
    for beat, duration_beats, pitch in notes:
        events.append((beat, mido.Message("note_on", channel=channel, note=pitch, velocity=90)))
        events.append((beat + duration_beats, mido.Message("note_on", channel=channel, note=pitch, velocity=0)))
    return events


def build_tempo_track(bpms_by_beat):
    return [(beat, mido.MetaMessage("set_tempo", tempo=mido.bpm2tempo(bpm))) for beat, bpm in bpms_by_beat.items()]


def build_pitched_gm_tracks():
    return [build_track(BAND[index], index, program=program) for index, program in enumerate((73, 48, 33))]


def transpose_notes(notes, semitones):
    return [(beat, duration_beats, pitch + semitones) for beat, duration_beats, pitch in notes]


def count_notes(path):
    parts, counts = np.unique(load_primer(path).score.notes["part"], return_counts=True)
    return {Part(part): count for part, count in zip(parts.tolist(), counts.tolist(), strict=True)}


@pytest.fixture
def write_midi(tmp_path):
    def write_midi(tracks, convert_beat=lambda beat: 480 * beat):
        file = mido.MidiFile(type=0 if len(tracks) == 1 else 1, ticks_per_beat=480)
        for events in tracks:
            track = file.add_track()
            previous_tick = 0
            for beat, message in sorted(events, key=lambda event: event[0]):
                tick = round(convert_beat(beat))
                track.append(message.copy(time=tick - previous_tick))
                previous_tick = tick
        path = tmp_path / f"{len(list(tmp_path.glob('*.mid')))}.mid"
        file.save(path)
        return path

    return write_midi


@pytest.mark.parametrize(
    "names",
    [
        (None, None, None, None),
        ("Serum", "Omnisphere", "Trilian", "EZdrummer 3"),
        ("Lead", "Strings", "Bass", "Drummer"),
        ("Joy Ride", "Off-beat", "Bass Guitar", "Studio A"),
        tuple(name.encode("shift_jis").decode("latin-1") for name in ("旋律", "弦", "ベース", "ドラム")),
    ],
)
@pytest.mark.parametrize("program", [None, 0])
def test_roles_without_programs_follow_notes(write_midi, names, program):
    tracks = [build_track(notes, name=name, program=program) for notes, name in zip(BAND, names, strict=True)]
    assert count_notes(write_midi(tracks)) == BAND_COUNTS


@pytest.mark.parametrize("semitones", range(-5, 7))
def test_roles_and_key_survive_transposition(write_midi, semitones):
    path = write_midi([*(build_track(transpose_notes(notes, semitones)) for notes in BAND[:3]), build_track(DRUMS)])
    assert count_notes(path) == BAND_COUNTS
    assert load_primer(path).key == Key((9 + semitones) % 12, True)


@pytest.mark.parametrize("shift", range(4))
def test_channel_10_without_programs_follows_notes(write_midi, shift):
    tracks = [build_track(notes, 9 + (index + shift) % 4) for index, notes in enumerate(BAND)]
    assert count_notes(write_midi(tracks)) == BAND_COUNTS


def test_drums_in_separate_unnamed_tracks_are_drums(write_midi):
    drum_tracks = [build_track([note for note in DRUMS if note[2] == pitch]) for pitch in (36, 38, 42)]
    assert count_notes(write_midi([*map(build_track, BAND[:3]), *drum_tracks])) == BAND_COUNTS


def test_sampler_tracks_take_drum_from_name(write_midi):
    names = {36: "BassDrum 1", 38: "snare_top", 42: "Hi-Hats"}
    drum_tracks = [
        build_track([(beat, 0.5, 60) for beat, _, pitch in DRUMS if pitch == drum], name=name)
        for drum, name in names.items()
    ]
    notes = load_primer(write_midi([*map(build_track, BAND[:3]), *drum_tracks])).score.notes
    assert sorted(notes["pitch"][notes["part"] == Part.DRUMS]) == sorted(pitch for _, _, pitch in DRUMS)


@pytest.mark.parametrize(
    ("name", "notes", "expected"),
    [
        ("808 Core Kit", [(beat, 0.25, 38) for beat in range(32)], Part.DRUMS),
        ("808 Bass", [(beat, 0.25, 50) for beat in range(32)], Part.BASS),
        ("Steel Drums", CHORDS, Part.PIANO),
        ("Chatter pad", CHORDS, Part.STRINGS),
        ("Guitar", CHORDS, Part.GUITAR),
        ("Piano Bass", CHORDS, Part.PIANO),
        ("Bass", CHORDS, Part.PIANO),
    ],
)
def test_name_decides_only_plausible_role(write_midi, name, notes, expected):
    path = write_midi([build_track(MELODY), build_track(notes, name=name)])
    assert count_notes(path) == {Part.MELODY: 32, expected: len(notes)}


@pytest.mark.parametrize(
    "setup",
    [
        {"bank": 120},
        {"bank": 127, "sysex": XG_RESET},
        {"bank": 127},
        {"sysex": (0x43, 0x10, 0x4C, 0x08, 10, 0x07, 1)},
        {"sysex": (0x41, 0x10, 0x42, 0x12, 0x40, 0x1A, 0x15, 2, 0x0F)},
    ],
    ids=["gm2", "xg", "xg-without-reset", "xg-part-mode", "gs"],
)
def test_channel_setup_selects_drums(write_midi, setup):
    assert (
        count_notes(write_midi([*build_pitched_gm_tracks(), build_track(DRUMS, 10, program=8, **setup)])) == BAND_COUNTS
    )


@pytest.mark.parametrize(
    ("channel", "setup"),
    [
        (9, {"bank": 121}),
        (9, {"sysex": (0x41, 0x10, 0x42, 0x12, 0x40, 0x10, 0x15, 0, 0x1B)}),
        (1, {"bank": 127}),
        (9, {"name": "Strings"}),
    ],
    ids=["gm2", "gs", "gs-mt32-bank", "name"],
)
def test_channel_setup_keeps_track_pitched(write_midi, channel, setup):
    path = write_midi([build_track(MELODY, program=73), build_track(CHORDS, channel, program=48, **setup)])
    assert count_notes(path) == {Part.MELODY: 32, Part.STRINGS: 24}


def test_general_midi_programs_override_notes(write_midi):
    tracks = [build_track(CHORDS, 0, program=0), build_track(CHORDS, 1, program=25), build_track(MELODY, 2, program=73)]
    assert count_notes(write_midi(tracks)) == {Part.PIANO: 24, Part.GUITAR: 24, Part.MELODY: 32}


def test_program_in_another_track_applies_to_its_channel(write_midi):
    setup = [build_track(channel=channel, program=program)[0] for channel, program in enumerate((73, 25, 33, 122))]
    tracks = [build_track(notes, channel) for notes, channel in zip((*BAND, MELODY), (0, 1, 2, 9, 3), strict=True)]
    assert count_notes(write_midi([setup, *tracks])) == {
        Part.DRUMS: 96,
        Part.BASS: 32,
        Part.GUITAR: 24,
        Part.MELODY: 32,
    }


def test_program_of_one_daw_track_stays_in_that_track(write_midi):
    tracks = [build_track(notes, program=33 if notes is BASS else None) for notes in BAND]
    assert count_notes(write_midi(tracks)) == BAND_COUNTS


@pytest.mark.parametrize("title", ["Night Beat", "Sleigh Ride", "Guitar Song"])
def test_type_0_track_name_is_ignored(write_midi, title):
    path = write_midi([build_track(MELODY + CHORDS, name=title, program=0)])
    assert count_notes(path) == {Part.PIANO: 24, Part.MELODY: 32}


def test_mpe_channels_are_one_instrument(write_midi):
    melody = [event for index, note in enumerate(MELODY) for event in build_track([note], 1 + index % 15)]
    assert count_notes(write_midi([melody, *map(build_track, BAND[1:])])) == BAND_COUNTS


@pytest.mark.parametrize(
    ("index", "pitches", "duration_beats", "program"),
    [
        (0, (13, 22), 0.1, None),
        (0, (13, 22), 0.1, 40),
        (0, (24, 26), 0.1, None),
        (1, (25, 27), 3.9, None),
        (2, (1, 12), 0.1, None),
        (2, (96, 97), 0.1, None),
    ],
)
def test_keyswitches_are_removed(write_midi, index, pitches, duration_beats, program):
    tracks = [build_track(notes, channel, program=program) for channel, notes in enumerate(BAND[:3])]
    expected = load_primer(write_midi(tracks)).score.notes
    tracks[index] += build_track([(4 * bar, duration_beats, pitches[bar % 2]) for bar in range(8)], index)
    assert np.array_equal(load_primer(write_midi(tracks)).score.notes, expected)


def test_low_piano_roots_are_not_keyswitches(write_midi):
    roots = [(4 * bar, 3.9, (33, 26, 28, 33)[bar % 4]) for bar in range(8)]
    assert sum(count_notes(write_midi([build_track(CHORDS + roots)])).values()) == 32


@pytest.mark.parametrize(("division", "ticks_per_second"), [("e728", 1000), ("e350", 80 * 29.97)])
def test_smpte_time_follows_tempo_map(write_midi, division, ticks_per_second):
    tracks = [build_tempo_track({0: 100, 24: 60}), *build_pitched_gm_tracks()]
    path = write_midi(tracks, lambda beat: ticks_per_second * (0.6 * min(beat, 24) + max(beat - 24, 0)))
    content = path.read_bytes()
    path.write_bytes(content[:12] + bytes.fromhex(division) + content[14:])
    primer = load_primer(path)
    assert np.array_equal(primer.score.notes, load_primer(write_midi(tracks)).score.notes)
    assert primer.bpm == 100


@pytest.mark.parametrize("event", ["f0 05 7e 7f 06 01 f7", "f7 01 f8", "ff 01 01 41"])
def test_running_status_continues_after_system_event(tmp_path, event):
    data = bytes.fromhex(f"00 90 3c 40 60 3c 00 00 {event} 00 3e 40 60 3e 00 00 40 40 60 40 00 00 ff 2f 00")
    header = b"MThd" + bytes.fromhex("00000006 0000 0001 0060")
    (tmp_path / "a.mid").write_bytes(header + b"MTrk" + len(data).to_bytes(4) + data)
    assert [note.pitch for note in parse_midi(tmp_path / "a.mid").tracks[0].notes] == [60, 62, 64]


@pytest.mark.parametrize("bpms_by_beat", [{0: 60, 8: 100}, {0: 100, 24: 80, 28: 60}, {0: 180, 4: 100}])
def test_primer_tempo_is_the_prevailing_tempo(write_midi, bpms_by_beat):
    assert load_primer(write_midi([build_tempo_track(bpms_by_beat), *build_pitched_gm_tracks()])).bpm == 100


@pytest.mark.parametrize(
    ("chords", "expected"),
    [
        ([(57, 60, 64), (52, 56, 59), (52, 56, 59), (57, 60, 64)], "A minor"),
        ([(57, 60, 64), (57, 60, 64), (53, 57, 60), (52, 56, 59)], "A minor"),
        ([(57, 61, 64), (50, 54, 57), (52, 56, 59), (57, 61, 64)], "A major"),
    ],
)
def test_key_with_melody_on_fifth_is_the_tonic(write_midi, chords, expected):
    bars = list(enumerate(chords * 2))
    tracks = [
        build_track([(beat, 0.95, 76) for beat in range(32)], 0, program=73),
        build_track([(4 * bar, 3.9, pitch) for bar, chord in bars for pitch in chord], 1, program=48),
        build_track([(4 * bar, 3.9, chord[0] - 12) for bar, chord in bars], 2, program=43),
    ]
    assert str(load_primer(write_midi(tracks)).key) == expected


def test_piano_ostinato_is_not_drums(write_midi):
    ostinato = [(index / 2, 0.48, (35, 37)[index % 2]) for index in range(64)]
    path = write_midi([build_track(MELODY, program=0), build_track(ostinato, program=0)])
    assert count_notes(path) == {Part.MELODY: 32, Part.BASS: 64}


def test_drums_beside_one_pitched_track_are_drums(write_midi):
    assert count_notes(write_midi([build_track(MELODY), build_track(DRUMS)])) == {Part.MELODY: 32, Part.DRUMS: 96}


@pytest.mark.parametrize(
    ("numerator", "denominator", "expected"),
    [(11, 4, "6/4 5/4 6/4 5/4"), (17, 8, "9/8 8/8 9/8 8/8"), (5, 2, "3/2 2/2 3/2 2/2"), (12, 32, "6/16 6/16")],
)
def test_unsupported_metre_keeps_bar_lines(write_midi, numerator, denominator, expected):
    signature = [(0, mido.MetaMessage("time_signature", numerator=numerator, denominator=denominator))]
    metres = read_score(write_midi([signature, build_track(MELODY)])).metres
    assert " ".join(map(str, metres)).startswith(expected)
