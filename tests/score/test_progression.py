import pytest

from vgmc.errors import UserError
from vgmc.score.harmony import Chord, Key
from vgmc.score.progression import Progression


def format_bars(text, key="C major"):
    progression = Progression.parse(text)
    bars = (progression.get_chords(index, Key.parse(key)) for index in range(len(progression.bars)))
    return [" ".join(dict.fromkeys(chord.format_symbol(Key.parse(key)) for chord in bar)) for bar in bars]


@pytest.mark.parametrize(
    "text",
    [
        "Am F C G",
        " am, F, C, G ",
        "Am-F-C-G",
        "Am - F - C - G",
        "|: Amin | F | Cmaj | G :|",
        "A- F C G",
        "vi IV I V",
        "vi–IV–I–V",
    ],
)
def test_common_spellings_are_equivalent(text):
    assert format_bars(text) == ["Am", "F", "C", "G"]


def test_bar_lines_allow_two_chords_and_repeats():
    assert format_bars("Am F | % | C C G G | G") == ["Am F", "Am F", "C G", "G"]


def test_qualities_and_slash_chords():
    assert format_bars("CM7 CΔ B♭7 F#ø Bo7 Gsus Dadd2 D/F# C6/9 E-7 Cm(maj7)") == (
        ["Cmaj7", "Cmaj7", "Bb7", "F#m7b5", "Bdim7", "Gsus4", "Dadd9", "D/F#", "C6/9", "Em7", "Cmmaj7"]
    )


def test_numerals_follow_mode():
    assert format_bars("i VI bVII V7 iiø vii°", "A minor") == ["Am", "F", "G", "E7", "Bm7b5", "G#dim"]
    assert format_bars("i IV", "D dorian") == ["Dm", "G"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Am F C G", "A minor"), ("C G Am F", "C major"), ("Dm7 G7 Cmaj7 Cmaj7", "C major"), ("Em Am B7 Em", "E minor")],
)
def test_key_is_inferred(text, expected):
    assert str(Progression.parse(text).infer_key()) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Am H", "'H' is not a chord"),
        ("Cfoo", "unknown quality"),
        ("C F G | C", "3 chords"),
        ("|", "1 to 256"),
        ("V/V", "ambiguous"),
    ],
)
def test_invalid_progression_names_cause(text, message):
    with pytest.raises(UserError, match=message):
        Progression.parse(text)


@pytest.mark.parametrize(
    ("pitches", "expected"),
    [([64, 67, 72], "C"), ([57, 60, 64, 67], "Am7"), ([48, 58, 64], "C7"), ([50, 55, 57], "Dsus4"), ([43], "G5")],
)
def test_chord_is_recognised_in_any_inversion(pitches, expected):
    assert Chord.from_pitches(pitches).format_symbol(Key()) == expected


@pytest.mark.parametrize(("text", "signature"), [("D dorian", "Am"), ("Bb lydian", "F"), ("F# phrygian", "Bm")])
def test_church_mode_has_parent_signature(text, signature):
    assert (str(Key.parse(text)), Key.parse(text).signature) == (text, signature)
