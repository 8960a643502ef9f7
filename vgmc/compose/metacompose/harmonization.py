"""Converts one bar of a composition to pitches: the mode, chords and register for the requested valence."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vgmc.compose.form import FormPosition
from vgmc.compose.metacompose.composition import BAR_COUNT, DOMINANT, SUBDOMINANT, TONIC, Composition, is_in_chord
from vgmc.compose.metacompose.rhythm import EIGHTH, get_pulse_steps, round_second_chord_step
from vgmc.compose.protocol import ComposeRequest
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import PHRASE_BARS, STEPS_PER_BEAT, Metre, Note, Track

Mode = tuple[int, ...]
PHRYGIAN = (0, 1, 3, 5, 7, 8, 10)
AEOLIAN = (0, 2, 3, 5, 7, 8, 10)
DORIAN = (0, 2, 3, 5, 7, 9, 10)
MIXOLYDIAN = (0, 2, 4, 5, 7, 9, 10)
IONIAN = (0, 2, 4, 5, 7, 9, 11)
# In order of valence: each mode raises one note of the one before.
_MODES = (PHRYGIAN, AEOLIAN, DORIAN, MIXOLYDIAN, IONIAN)
_MODE_THRESHOLDS = (-0.9, -0.3, 0.12, 0.35)
_MIN_VALENCE_CHANGE = 0.1  # hysteresis: a smaller change keeps the mode and register
_TONICS = (2, 9, 4, 7, 0, 5)
_MELODY_RANGE = (55, 88)
_MELODY_CENTRE = 71  # at neutral valence
_CENTRE_SHIFT = 5  # semitones per unit of valence
_MIN_CENTRE = 67  # close voicings sound muddy below this
_QUALITIES = {(4, 7): "", (3, 7): "m", (3, 6): "dim"}
_BRIGHTNESS = {"": 1.0, "m": -1.0, "dim": 0.0}
# Faster music is perceived as happier, so arousal biases the harmony toward minor.
_AROUSAL_COMPENSATION = 0.25
_SUBSTITUTION_COST = 0.3
_DIMINISHED_COST = 3.0
_REPETITION_COST = 0.3
_NON_CHORD_TONE_COST = 1.5
_MAJOR_BIAS_GAIN = 0.3  # above this, extreme moods use only three chords
_ADDED_TONE_THRESHOLDS = (0.95, 0.45, 0.85, np.inf)  # of absolute valence, for each bar of a phrase
_CADENCES = {
    FormPosition.THIRD_LAST: (SUBDOMINANT, 5, 3),
    FormPosition.SECOND_LAST: (DOMINANT, 1, -1),
    FormPosition.LAST: (TONIC, 0, 0),
}


@dataclass(frozen=True)
class Tonality:
    tonic: int
    mode: Mode
    valence: float  # at which the mode was selected
    church_mode: str = ""  # the mode's name, if it was requested

    @property
    def key(self) -> Key:
        return Key(self.tonic, self.mode[2] == AEOLIAN[2], self.church_mode)

    def get_pitch(self, degree: int) -> int:
        """Return the pitch of scale `degree`, in semitones above the C below the tonic."""
        octave, index = divmod(degree, len(self.mode))
        return self.tonic + 12 * octave + self.mode[index]


def select_tonality(
    seed: int, bar_number: int, previous: Tonality | None, request: ComposeRequest, is_new_primer: bool
) -> Tonality:
    """Return the tonality of bar `bar_number`. `is_new_primer` means that `request.primer` changes at this bar."""
    requested_key = request.key
    valence = request.mood.valence
    primer = request.primer
    has_changed = previous is None or abs(valence - previous.valence) >= _MIN_VALENCE_CHANGE
    if requested_key and requested_key.minor is not None:
        return _convert_key(requested_key, valence if has_changed or previous is None else previous.valence)
    opening_key = request.opening_key
    if previous is None and opening_key and (requested_key is None or requested_key.tonic == opening_key.tonic):
        return _convert_key(opening_key, valence)
    tonic = (
        primer.key.tonic if primer and is_new_primer else previous.tonic if previous else _TONICS[seed % len(_TONICS)]
    )
    tonic = requested_key.tonic if requested_key else tonic
    if previous and not has_changed:
        if opening_key and bar_number < PHRASE_BARS:  # after a composer switch, the mode is kept for a phrase
            return replace(previous, tonic=tonic)
        valence = previous.valence
    return Tonality(tonic, _MODES[bisect(_MODE_THRESHOLDS, valence)], valence)


def _convert_key(key: Key, valence: float) -> Tonality:
    return Tonality(key.tonic, key.intervals, valence, key.church_mode)


@dataclass(frozen=True)
class Harmony:
    chord: Chord
    tones: tuple[int, ...]  # pitch classes: the root, the third or suspension, the fifth, and any extensions
    added_tone: int | None = None  # a pitch class that only the held chords play

    @classmethod
    def from_chord(cls, chord: Chord) -> Harmony:
        tones = chord.pitch_classes
        return cls(chord, tones if len(tones) > 2 else (chord.root, *tones))


@dataclass(frozen=True)
class BarOutline:
    """The harmony and melody of a bar. They are fixed at the bar line, whatever the mood does within the bar."""

    metre: Metre
    harmonies: tuple[Harmony, Harmony]
    melody: tuple[tuple[int, int, int], ...]  # onset and length in steps, and pitch
    centre: int  # the pitch that the accompaniment keeps beneath

    def get_harmony(self, step: int) -> Harmony:
        return self.harmonies[0 if step < round_second_chord_step(self.metre) else 1]

    @property
    def change_steps(self) -> tuple[int, ...]:
        """The steps at which a chord begins."""
        return (0,) if self.harmonies[0] == self.harmonies[1] else (0, round_second_chord_step(self.metre))


def harmonize_bar(composition: Composition, bar: int, tonality: Tonality, request: ComposeRequest) -> BarOutline:
    metre = composition.metre
    onsets = composition.rhythms[bar]
    base, centre = _select_register(composition, tonality)
    lengths = np.diff([*onsets, metre.steps]).tolist()
    if bar % PHRASE_BARS == PHRASE_BARS - 1 and lengths[-1] > 2 * EIGHTH:
        lengths[-1] -= EIGHTH  # a rest at the phrase end
    pitches = [base + tonality.get_pitch(degree) for degree in composition.melody[composition.get_note_slice(bar)]]
    roots = _reharmonize(composition, tonality, _compute_major_bias(request))[2 * bar : 2 * bar + 2]
    first, second = (_build_harmony(root, bar, tonality, request) for root in roots)
    return BarOutline(metre, (first, second), tuple(zip(onsets, lengths, pitches, strict=True)), centre)


def harmonize_cadence(position: FormPosition, composition: Composition, tonality: Tonality) -> BarOutline:
    """Return a subdominant, dominant or tonic bar. The dominant is major in every mode, under the leading note."""
    metre = composition.metre
    root, *degrees = _CADENCES[position]
    base, centre = _select_register(composition, tonality)
    base += 12 * round((centre - base - tonality.get_pitch(2)) / 12)
    chord = _build_triad(root, tonality)
    pitches = [base + tonality.get_pitch(degree) for degree in degrees]
    if root == DOMINANT:
        chord = Chord(chord.root)
        pitches = [base + tonality.tonic + 2, base + tonality.tonic - 1]
    boundary_steps = (
        (0, metre.steps) if position == FormPosition.LAST else (0, round_second_chord_step(metre), metre.steps)
    )
    melody = tuple(
        (start, end - start, pitch) for (start, end), pitch in zip(pairwise(boundary_steps), pitches, strict=False)
    )
    return BarOutline(metre, (Harmony.from_chord(chord), Harmony.from_chord(chord)), melody, centre)


def impose_chords(outline: BarOutline, chords: tuple[Chord | None, Chord | None]) -> BarOutline:
    """Replace the chords of `outline`. Melody notes on a pulse or over an eighth move to the nearest chord tone."""
    first, second = (
        Harmony.from_chord(chord) if chord else old for chord, old in zip(chords, outline.harmonies, strict=True)
    )
    imposed = replace(outline, harmonies=(first, second))
    melody = []
    for onset, length, pitch in outline.melody:
        harmony = imposed.get_harmony(onset)
        is_exposed = onset % get_pulse_steps(outline.metre) == 0 or length > EIGHTH
        if is_exposed and harmony.chord != outline.get_harmony(onset).chord:
            candidates = (pitch + move for move in (0, -1, 1, -2, 2, -3, 3))
            pitch = next(other for other in candidates if other % 12 in harmony.tones)
        melody.append((onset, length, pitch))
    return replace(imposed, melody=tuple(melody))


def harmonize_notes(notes: Sequence[Note], metre: Metre, tonality: Tonality) -> tuple[Chord, Chord]:
    """Return the diatonic triad that contains most of `notes` in each half of a bar. Primary triads win ties."""
    triads = [_build_triad(root, tonality) for root in (TONIC, DOMINANT, SUBDOMINANT, 5, 1, 2, 6)]

    def select_triad(start_beat: float, end_beat: float) -> Chord:
        durations = np.zeros(12)
        for note in notes:
            if note.track != Track.DRUMS:
                durations[note.pitch % 12] += np.ptp(
                    np.clip([note.start_beat, note.start_beat + note.beats], start_beat, end_beat)
                )
        return max(
            (triad for triad in triads if triad.quality != "dim"),
            key=lambda triad: durations[list(triad.pitch_classes)].sum(),
        )

    half_beat = round_second_chord_step(metre) / STEPS_PER_BEAT
    return select_triad(0, half_beat), select_triad(half_beat, metre.beats)


def _select_register(composition: Composition, tonality: Tonality) -> tuple[int, int]:
    """Return the C that the whole melody is counted from, which keeps its contour, and the accompaniment's ceiling."""
    pitches = np.array([tonality.get_pitch(degree) for degree in composition.melody])
    target_pitch = _MELODY_CENTRE + _CENTRE_SHIFT * tonality.valence

    def compute_cost(base: int) -> tuple[int, float]:
        excess = max(0, _MELODY_RANGE[0] - base - int(pitches.min()), base + int(pitches.max()) - _MELODY_RANGE[1])
        return excess, abs(base + pitches.mean() - target_pitch)

    base = min(range(36, 96, 12), key=compute_cost)
    middle = base + pitches.mean()
    return base, max(_MIN_CENTRE, round(min(middle + 1, (middle + 2 * target_pitch) / 3)))


def _compute_major_bias(request: ComposeRequest) -> float:
    """Return the preference for major chords, which is negative for a preference for minor ones."""
    return request.guidance * (request.mood.valence - _AROUSAL_COMPENSATION * request.mood.arousal)


def _build_triad(root: int, tonality: Tonality) -> Chord:
    low, third, fifth = (tonality.get_pitch(root + interval) for interval in (0, 2, 4))
    return Chord(low % 12, _QUALITIES[third - low, fifth - low])


def _reharmonize(composition: Composition, tonality: Tonality, major_bias: float) -> list[int]:
    """Return a root for each half bar. A chord may be replaced by one a third away, which shares two tones."""
    metre = composition.metre
    half = round_second_chord_step(composition.metre)
    durations = np.diff([*composition.onsets, BAR_COUNT * metre.steps])
    sounding = np.repeat(composition.melody, durations).reshape(BAR_COUNT, -1)
    qualities = [_build_triad(root, tonality).quality for root in range(7)]
    roots: list[int] = []
    for bar, (first, second) in enumerate(composition.chords):
        spans = (
            [(first, sounding[bar])]
            if first == second
            else [(first, sounding[bar, :half]), (second, sounding[bar, half:])]
        )
        for original_root, degrees in spans:
            costs = {
                root: _NON_CHORD_TONE_COST
                * (1 - (is_in_chord(degrees, root).mean() + is_in_chord(degrees[0], root)) / 2)
                + (_SUBSTITUTION_COST if root != original_root else 0)
                + (_DIMINISHED_COST if qualities[root] == "dim" else 0)
                + (_REPETITION_COST if roots[-1:] == [root] else 0)
                - _MAJOR_BIAS_GAIN * major_bias * _BRIGHTNESS[qualities[root]]
                for root in (original_root, (original_root + 2) % 7, (original_root - 2) % 7)
            }
            is_structural_tonic = original_root == TONIC and bar in (0, PHRASE_BARS, BAR_COUNT - 1)
            roots += [TONIC if is_structural_tonic else min(costs, key=costs.__getitem__)] * (2 // len(spans))
    return roots


def _build_harmony(root: int, bar: int, tonality: Tonality, request: ComposeRequest) -> Harmony:
    """Return the triad on `root`, coloured by valence.

    At neutral valence the tonic is a sus4. Low valence adds a tone a semitone from a chord tone; high adds a ninth.
    """
    triad = Harmony.from_chord(_build_triad(root, tonality))
    valence = request.guidance * request.mood.valence
    if tonality.mode == DORIAN and not tonality.church_mode and root == TONIC:
        return Harmony.from_chord(replace(triad.chord, quality="sus4"))
    if abs(valence) < _ADDED_TONE_THRESHOLDS[bar % PHRASE_BARS]:
        return triad
    if valence > 0:
        return triad if triad.chord.quality else replace(triad, added_tone=tonality.get_pitch(root + 1) % 12)
    candidates = (tonality.get_pitch(root + interval) % 12 for interval in (1, 5, 6, 3))
    added_tone = next(pitch for pitch in candidates if any((pitch - tone) % 12 in (1, 11) for tone in triad.tones))
    return replace(triad, added_tone=added_tone)
