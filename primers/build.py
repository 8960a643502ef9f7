"""Writes the shipped primers, which are this file's own eight-bar pieces: python primers/build.py"""

from dataclasses import dataclass
from pathlib import Path

import mido
import pretty_midi

TICKS_PER_SIXTEENTH = 120  # in a sixteenth
DRUMS = {"kick": 36, "rim": 37, "snare": 38, "tom": 43, "hat": 42, "ride": 51}
# Track name, channel and program. The melody is a track of its own, so that it is read as one.
VOICES = {"melody": ("Melody", 4, 73), "piano": ("Piano", 0, 0), "strings": ("Strings", 1, 48)}
VOICES |= {"bass": ("Bass", 2, 33), "guitar": ("Guitar", 3, 25), "drums": ("Drums", 9, 0)}
MIN_PITCHES = {"bass": 33, "piano": 48, "guitar": 47, "strings": 55}


@dataclass
class Piece:
    """A melody is notes with lengths in sixteenths. Patterns have a character for each sixteenth of a bar:
    X strikes the chord, 1, 3, 5 and 8 play that degree of it, - holds and . rests.
    """

    key: str
    metre: tuple[int, int]
    bpm: int
    chords: str
    melody: str
    patterns: dict[str, str]


PIECES = {
    "anthem": Piece(
        "D", (4, 4), 118, "D A Bm G D A G A",
        "A4:4 D5:6 E5:2 F#5:4 E5:6 C#5:2 A4:6 r:2 B4:4 D5:6 E5:2 F#5:2 A5:2 G5:6 F#5:2 D5:6 r:2"
        " A4:4 D5:6 E5:2 F#5:4 A5:6 G5:2 E5:4 C#5:4 D5:4 B4:2 D5:2 G5:4 F#5:4 E5:12 r:4",
        {"piano": "X-----X-----X---", "guitar": "X-X-X-X-X-X-X-X-", "strings": "X---------------",
         "bass": "1---1-1-1---1-5-",
         "kick": "x.....x.x.......", "snare": "....x.......x...", "hat": "x.x.x.x.x.x.x.x."},
    ),
    "chase": Piece(
        "Em", (4, 4), 148, "Em Em C D Em Em Am B",
        "E5:3 E5:3 F#5:2 G5:3 F#5:3 E5:2 B4:6 D5:2 B4:4 r:4 E5:3 E5:3 F#5:2 G5:3 A5:3 G5:2 F#5:6 D5:2 A4:4 r:4"
        " E5:3 E5:3 F#5:2 G5:3 F#5:3 E5:2 B5:6 A5:2 G5:4 E5:4 C5:3 E5:3 A5:2 G5:3 F#5:3 E5:2 D#5:6 F#5:2 B4:4 r:4",
        {"guitar": "X-.X-.X-X-.X-.X-", "strings": "1-5-8-5-1-5-8-5-", "bass": "1-1-1-1-1-1-1-1-",
         "kick": "x..x..x.x..x....", "snare": "....x.......x...", "hat": "x.x.x.x.x.x.x.x."},
    ),
    "drift": Piece(
        "F", (4, 4), 68, "F F Bb Bb Dm C Bb F",
        "C5:12 A4:4 G4:8 A4:8 D5:12 C5:4 F5:8 D5:8 A4:12 C5:4 E5:8 G4:8 F4:4 A4:4 D5:8 C5:16",
        {"piano": "1---5---8-------", "strings": "X---------------", "bass": "1---------------"},
    ),
    "lament": Piece(
        "Cm", (4, 4), 72, "Cm Fm Cm G Ab Fm G Cm",
        "G4:4 C5:6 D5:2 Eb5:4 C5:6 Ab4:2 F4:8 Eb4:4 G4:4 Eb5:6 D5:2 D5:6 C5:2 B4:6 r:2"
        " C5:4 Eb5:6 F5:2 G5:4 F5:6 Eb5:2 C5:4 Ab4:4 G4:4 B4:4 F5:6 D5:2 C5:12 r:4",
        {"piano": "1-5-8-5-3-5-8-5-", "strings": "X---------------", "bass": "1-----------5---"},
    ),
    "lullaby": Piece(
        "G", (6, 8), 78, "G Em C D G C D G",
        "B4:4 D5:2 B4:4 A4:2 G4:4 B4:2 E5:6 E5:4 D5:2 C5:4 G4:2 A4:10 r:2"
        " B4:4 D5:2 G5:4 F#5:2 E5:4 C5:2 G4:4 E5:2 D5:4 C5:2 A4:4 F#4:2 G4:10 r:2",
        {"guitar": "1-5-8-3-8-5-", "piano": "X-----......", "bass": "1-----5-----"},
    ),
    "quest": Piece(
        "Dm", (4, 4), 108, "Dm C Bb C Dm F Gm A",
        "D5:6 A4:2 D5:2 E5:2 F5:4 E5:6 C5:2 G4:8 F4:4 Bb4:4 D5:3 C5:1 D5:4 E5:12 r:4"
        " F5:6 E5:2 D5:2 F5:2 A5:4 A5:6 G5:2 F5:4 C5:4 D5:4 G5:4 F5:3 E5:1 D5:4 E5:8 C#5:4 r:4",
        {"strings": "X---X-XXX---X-X-", "piano": "1-------5-------", "bass": "1-----1-1---5---",
         "kick": "x.......x.......", "snare": "....x.xx....x.x.", "tom": "..............x."},
    ),
    "sneak": Piece(
        "Am", (4, 4), 96, "Am Am Dm Am F Dm E Am",
        "r:2 E4:2 A4:1 r:1 B4:2 C5:1 r:2 B4:1 A4:2 r:2 r:2 C5:1 D5:1 E5:3 C5:1 A4:4 r:4"
        " r:2 A4:2 D5:1 r:1 E5:2 F5:1 r:2 E5:1 D5:2 r:2 r:2 E5:1 D5:1 C5:3 B4:1 A4:4 r:4"
        " r:2 A4:2 C5:1 r:1 E5:2 F5:3 E5:1 C5:2 r:2 r:2 D5:1 E5:1 F5:3 D5:1 A4:4 r:4"
        " r:2 G#4:2 B4:1 r:1 D5:2 E5:3 D5:1 B4:2 G#4:2 A4:6 r:10",
        {"guitar": "....X..X....X...", "piano": "......X-......X.", "bass": "1-.1..5-1-.1..3-",
         "kick": "x..x....x..x....", "rim": "....x.......x...", "hat": "x.x.x.xxx.x.x.xx"},
    ),
    "waltz": Piece(
        "Bb", (3, 4), 132, "Bb Bb Eb Bb Gm Cm F Bb",
        "F4:4 Bb4:4 D5:4 F5:6 Eb5:2 D5:4 G5:6 F5:2 Eb5:4 D5:8 r:4"
        " D5:4 Bb4:2 C5:2 D5:4 Eb5:6 D5:2 C5:4 A4:4 C5:2 Eb5:2 D5:2 C5:2 Bb4:8 r:4",
        {"piano": "....X--.X--.", "strings": "X-----------", "bass": "1-------....",
         "kick": "x...........", "ride": "....x...x..."},
    ),
}  # fmt: skip


def parse_melody(text):
    start = 0
    for token in text.split():
        name, length = token.split(":")
        if name != "r":
            yield start, int(length), pretty_midi.note_name_to_number(name)
        start += int(length)


def expand_pattern(voice, pattern, chords):
    for bar, chord in enumerate(chords.split()):
        min_pitch = MIN_PITCHES.get(voice, 0)
        root = min_pitch + (pretty_midi.note_name_to_number(chord.removesuffix("m") + "4") - min_pitch) % 12
        degrees = {"1": root, "3": root + (3 if chord.endswith("m") else 4), "5": root + 7, "8": root + 12}
        close_chord = [min_pitch + 5 + (degrees[degree] - min_pitch - 5) % 12 for degree in "135"]
        for step, symbol in enumerate(pattern):
            if symbol not in "-.":
                length = len(pattern[step + 1 :]) - len(pattern[step + 1 :].lstrip("-")) + 1
                pitches = [DRUMS[voice]] if symbol == "x" else close_chord if symbol == "X" else [degrees[symbol]]
                yield from ((bar * len(pattern) + step, length, pitch) for pitch in pitches)


def build_midi_file(piece):
    notes = {"melody": list(parse_melody(piece.melody))}
    for voice, pattern in piece.patterns.items():
        notes.setdefault("drums" if voice in DRUMS else voice, []).extend(expand_pattern(voice, pattern, piece.chords))
    scheduler = [
        mido.MetaMessage("set_tempo", tempo=mido.bpm2tempo(piece.bpm)),
        mido.MetaMessage("time_signature", numerator=piece.metre[0], denominator=piece.metre[1]),
        mido.MetaMessage("key_signature", key=piece.key),
    ]
    file = mido.MidiFile(ticks_per_beat=4 * TICKS_PER_SIXTEENTH, tracks=[mido.MidiTrack(scheduler)])
    for voice, voice_notes in notes.items():
        name, channel, program = VOICES[voice]
        track = file.add_track(name)
        previous_step = 0
        track.append(mido.Message("program_change", channel=channel, program=program))
        offs = [(start + length, 0, pitch) for start, length, pitch in voice_notes]
        ons = [(start, 76 if start % 4 else 86, pitch) for start, _, pitch in voice_notes]
        for step, velocity, pitch in sorted(offs + ons):
            track.append(
                mido.Message(
                    "note_on",
                    channel=channel,
                    note=pitch,
                    velocity=velocity,
                    time=(step - previous_step) * TICKS_PER_SIXTEENTH,
                )
            )
            previous_step = step
    return file


if __name__ == "__main__":
    for title, piece in PIECES.items():
        build_midi_file(piece).save(Path(__file__).with_name(f"{title}.mid"))
