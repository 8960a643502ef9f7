import re
from itertools import product

import numpy as np
import pytest

from vgmc.errors import UserError
from vgmc.perform.events import Position
from vgmc.score.harmony import NO_CHORD, SCALES, Chord, Key, estimate_bar_keys, match_chords
from vgmc.score.notes import Bar, Metre


def build_chroma(*pitches):
    return np.bincount(np.array(pitches, int) % 12, minlength=12).astype(np.float32)


@pytest.mark.parametrize(
    ("text", "key"),
    [("C", Key(0, None)), ("f# minor", Key(6, True)), ("Bbm", Key(10, True)), ("E flat Major", Key(3, False))],
)
def test_key_parse_accepts_common_spellings(text, key):
    assert Key.parse(text) == key == Key.parse(str(key))


def test_key_parse_invalid_text_raises():
    with pytest.raises(UserError, match="not a key"):
        Key.parse("H dur")


def test_match_chords_bare_fifth_follows_key():
    halves = np.array([build_chroma(55, 59, 62), build_chroma(57, 60, 64), build_chroma(52, 59), build_chroma()])
    indices = match_chords(
        halves, np.array([build_chroma(43), build_chroma(45), build_chroma(40), build_chroma()]), SCALES[[0] * 4]
    )
    assert [Chord.from_index(index).format_symbol(Key()) for index in indices[:3]] == ["G", "Am", "Em"]
    assert indices[3] == NO_CHORD
    assert Chord.from_index(indices[1], 5).to_index(5) == indices[1]


def test_estimate_bar_keys_ignores_single_outlier_bar():
    progression_in_c = [
        build_chroma(0, 0, 4, 7),
        build_chroma(5, 9, 0),
        build_chroma(7, 11, 2),
        build_chroma(0, 0, 4, 7),
    ] * 4
    bars = np.array(progression_in_c + [np.roll(bar, 2) for bar in progression_in_c])
    bars[6] = build_chroma(1, 5, 8)
    keys = estimate_bar_keys(bars)
    assert set(keys[:13]) == {0}
    assert set(keys[18:]) == {2}


@pytest.mark.parametrize(
    ("key_name", "expected"),
    [
        ("F# minor", "F#m G#dim A Bm C# C#sus4 D E E#dim G"),
        ("F minor", "Fm Gdim Ab Bbm C Db Eb Gb"),
        ("Eb minor", "Ebm Gb Abm Bb Cb Db"),
        ("G# minor", "G#m A#dim B C#m D# E F# Gdim"),
        ("B major", "B C#m D#m E F# G#m A#dim D# G A"),
        ("Db major", "Db Ebm Fm Gb Ab Bbm Cdim A"),
        ("C major", "Db Eb Ab Bb Fm C#dim F#dim G#dim"),
    ],
)
def test_format_symbol_spells_root_for_key(key_name, expected):
    for symbol in expected.split():
        root, quality = re.fullmatch(r"([A-G][#b]?)(.*)", symbol).groups()
        assert Chord(Key.parse(root).tonic, quality).format_symbol(Key.parse(key_name)) == symbol


def test_format_symbol_preserves_root_in_every_key():
    for tonic, is_minor, index in product(range(12), (False, True), range(NO_CHORD)):
        chord = Chord.from_index(index)
        root = chord.format_symbol(Key(tonic, is_minor)).removesuffix(chord.quality)
        assert Key.parse(root).tonic == chord.root


def test_position_chord_symbol_uses_bar_key():
    bar = Bar(0, 0.0, Metre(), Key.parse("F# minor"), (Chord(1), None), 16.0)
    assert [Position(beat=beat, bar=bar).chord_symbol for beat in (0, 2)] == ["C#", None]
