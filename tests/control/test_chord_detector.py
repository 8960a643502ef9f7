"""Chords and taps as people play them. A score is words: `+60` and `-60` for keys, `down` and `up`, or seconds."""

import pytest

from vgmc.control.chord_detector import ChordDetector
from vgmc.control.tap_tempo import TapTempo
from vgmc.score.harmony import Key


def detect_chords(score, channel=0):
    detector = ChordDetector()
    seconds = 0.0
    symbols = []
    for word in score.split():
        if "." in word:
            seconds += float(word)
            continue
        if word in ("down", "up"):
            data = (0xB0 + channel, 64, 127 if word == "down" else 0)
        else:
            data = (0x90 + channel, int(word[1:]), 90 if word[0] == "+" else 0)
        if chord := detector.handle_message(data, seconds):
            symbols.append(chord.format_symbol(Key()))
    return symbols


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ("+64 +67 +72", "C"),
        ("+64 +69 +72", "Am"),
        ("+40 +47 +52", "E5"),
        ("+48 0.08 +55 0.08 +64 0.08 +71", "Cmaj7"),
        ("+60 +64 +67 +71 0.05 -60 0.01 -64 -67 -71", "Cmaj7"),  # released from the bottom
        ("+60 +64 +67 1.0 +69 0.04 -67", "Am"),  # legato, with common tones
        ("+60 +64 +67 1.0 +62 +65 +69 0.03 -60 -64 -67", "Dm"),
        ("down +60 0.1 -60 0.1 +63 0.1 -63 0.1 +67 0.1 -67", "Cm"),
        ("down +60 +64 +67 0.2 -60 -64 -67 1.0 +62 +65 +69", "Dm"),  # the pedal stays down
        ("down +60 +64 +67 1.0 +62 +65 +69 0.03 -60 -64 -67 0.1 up 0.1 down", "Dm"),
        ("down +60 +64 +67 0.2 -60 -64 -67 1.0 +62 0.1 -62 +66 0.1 -66 +69", "D"),
        ("down +38 0.2 -38 0.4 +65 +69 +72", "Dm7"),  # the pedal holds the bass
        ("+60 +64 +67 0.5 -60 -64 -67 0.5 +62 0.2 +65 -62 0.2 +69 -65", "C"),  # a legato melody
    ],
)
def test_chord_detector_names_last_chord(score, expected):
    assert detect_chords(score)[-1] == expected


def test_chord_detector_ignores_drum_pads_and_octaves():
    assert detect_chords("+36 +38 +42", channel=9) == detect_chords("+36 +48 +60") == []


def test_tap_tempo_averages_uneven_taps_and_restarts():
    tap_tempo = TapTempo()
    tempos = [tap_tempo.add_tap(seconds) for seconds in (0, 0.52, 0.99, 1.51, 2, 2.75, 3.5, 9, 9.5)]
    assert tempos[:2] + tempos[5:] == [None, None, None, pytest.approx(80), None, None]
    assert tempos[4] == pytest.approx(120, abs=1)
