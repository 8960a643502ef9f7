"""Progressions, modes, themes, held tracks and mutes, with each composer that has bars."""

from dataclasses import replace

import numpy as np
import pytest

from vgmc.compose.protocol import ComposeRequest, Constraints
from vgmc.compose.registry import open_composer
from vgmc.mood.types import Mood
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import DEFAULT_TRACKS, Track
from vgmc.score.progression import Progression
from vgmc.score.theme import load_theme

BUSY = ComposeRequest(Mood(0.6, 0.8))
CALM = ComposeRequest(Mood(-0.6, -0.8))


@pytest.fixture(params=["transformer", "metacompose"])
def composer(request):
    return open_composer(request.param, 3)


def compose_until(composer, request, beat):
    passages = [composer.compose(request)]
    while passages[-1].end_beat < beat:
        passages.append(composer.compose(request))
    return passages


def collect_notes(passages):
    return [note for passage in passages for note in passage.notes]


def collect_pattern(notes, track, start_beat):
    """The onsets and pitches of `track` in the four bars from `start_beat`."""
    notes = [note for note in notes if note.track == track and 0 <= note.start_beat - start_beat < 16]
    return sorted((round(note.start_beat - start_beat, 3), note.pitch) for note in notes)


def compute_chord_time(notes, get_chord):
    """The fraction of pitched sounding time on the chord that `get_chord` gives for each beat."""
    return np.mean(
        [
            note.pitch % 12 in get_chord(beat).pitch_classes
            for note in notes
            for beat in np.arange(note.start_beat, note.start_beat + note.beats - 1e-6, 1 / 12) + 1e-6
            if note.track != Track.DRUMS
        ]
    )


@pytest.mark.parametrize("request_", [BUSY, CALM])
@pytest.mark.parametrize("text", ["Am F C G", "Dm7 G7 | Cmaj7 | Esus4 E | F#m7b5 Bb"])
def test_progression_has_four_fifths_of_sounding_time(composer, request_, text):
    progression = Progression.parse(text)
    passages = compose_until(composer, replace(request_, chords=progression), 32)

    def get_chord(beat):
        return progression.get_chords(int(beat // 4), Key())[int(beat % 4 // 2)]

    assert [passage.bar.chords for passage in passages[::4]] == list(progression.bars) * 2
    assert compute_chord_time(collect_notes(passages), get_chord) >= 0.8


@pytest.mark.parametrize("request_", [BUSY, CALM])
def test_extensions_and_slash_bass_sound(composer, request_):
    notes = collect_notes(
        compose_until(composer, replace(request_, chords=Progression.parse("Cmaj7 G/B Dsus2 F7")), 16)
    )
    bars = [[note for note in notes if note.start_beat // 4 == bar and note.track != Track.DRUMS] for bar in range(4)]
    classes = [{note.pitch % 12 for note in bar} for bar in bars]
    assert 11 in classes[0] and 4 in classes[2] and 3 in classes[3]
    assert min(note.pitch for note in bars[1]) % 12 == 11


def test_numerals_follow_key(composer):
    request = replace(BUSY, chords=Progression.parse("i VI III VII"), key=Key.parse("E"))
    bars = [passage.bar for passage in compose_until(composer, request, 16)[::4]]
    assert [bar.chords[0].format_symbol(bar.key) for bar in bars] == ["Em", "C", "G", "D"]


def test_chord_constraint_applies_in_mid_bar(composer):
    chord = Chord.parse("Ebm")
    compose_until(composer, BUSY, 8)
    composer.rewind(5.25)
    passages = compose_until(composer, replace(BUSY, constraints=Constraints(chords=(chord, chord))), 12)
    assert passages[0].bar.chords == (chord, chord)
    assert compute_chord_time(collect_notes(passages), lambda beat: chord) >= 0.8


@pytest.mark.parametrize(("key", "characteristic"), [("D dorian", 11), ("E phrygian", 5), ("F lydian", 11)])
def test_church_mode_keeps_to_its_scale(composer, key, characteristic):
    passages = compose_until(composer, replace(BUSY, key=Key.parse(key)), 32)
    classes = np.array([note.pitch % 12 for note in collect_notes(passages) if note.track != Track.DRUMS])
    assert str(passages[-1].bar.key) == key
    assert np.isin(classes, Key().intervals).mean() > 0.98
    assert characteristic in classes


def test_theme_is_quoted_in_minor_and_returns_within_a_minute(composer):
    theme = load_theme("anthem")
    request = ComposeRequest(Mood(-0.7, -0.5), key=Key.parse("D"), bpm=90.0, theme=theme)
    melody = [note for note in collect_notes(compose_until(composer, request, 100)) if note.is_melody]
    lowered = {6: 5, 11: 10, 1: 0}  # D major to D minor
    expected = [
        (4 * bar + onset / 12, lowered.get(pitch % 12, pitch % 12))
        for bar in range(8)
        for onset, _, pitch in theme.bars[bar]
    ]
    played = {(note.start_beat, note.pitch % 12) for note in melody}
    starts = [start for start in range(0, 69, 4) if all((start + beat, pitch) in played for beat, pitch in expected)]
    assert starts[0] == 0 and 32 < starts[1] <= 90


def test_theme_is_harmonised(composer):
    passages = compose_until(composer, replace(BUSY, theme=load_theme("anthem")), 32)
    melody = [note for note in collect_notes(passages) if note.is_melody]
    assert compute_chord_time(melody, lambda beat: passages[min(int(beat), 31)].bar.chords[int(beat % 4 // 2)]) > 0.65


@pytest.mark.parametrize("track", [Track.DRUMS, Track.BASS, Track.PIANO])
def test_held_track_repeats_while_others_continue(composer, track):
    notes = collect_notes(compose_until(composer, BUSY, 16))
    notes += collect_notes(compose_until(composer, replace(BUSY, held_tracks=frozenset({track})), 48))
    phrases = [collect_pattern(notes, track, beat) for beat in (0, 16, 32)]
    assert phrases[0] and phrases == phrases[:1] * 3
    assert any(collect_pattern(notes, other, 0) != collect_pattern(notes, other, 32) for other in Track)


@pytest.mark.parametrize("track", [Track.DRUMS, Track.BASS, Track.GUITAR])
def test_varied_track_changes_while_others_repeat(composer, track):
    notes = collect_notes(compose_until(composer, BUSY, 16))
    notes += collect_notes(compose_until(composer, replace(BUSY, track_variation=(track, 1)), 32))
    assert [other for other in Track if collect_pattern(notes, other, 0) != collect_pattern(notes, other, 16)] == [
        track
    ]


@pytest.mark.parametrize("solo", [Track.DRUMS, Track.BASS, Track.PIANO, Track.GUITAR, Track.STRINGS])
def test_only_unmuted_track_plays_in_every_bar(composer, solo):
    notes = collect_notes(
        compose_until(composer, replace(CALM, style="cinematic", muted_tracks=frozenset(DEFAULT_TRACKS) - {solo}), 24)
    )
    assert {note.start_beat // 4 for note in notes if note.track == solo} == set(range(6))


def test_melody_track_has_the_melody(composer):
    notes = collect_notes(compose_until(composer, replace(BUSY, melody_track=Track.STRINGS), 48))
    assert {note.track for note in notes if note.is_melody} == {Track.STRINGS}
