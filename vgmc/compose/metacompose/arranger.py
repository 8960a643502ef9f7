"""The paper's real-time performer: arranges one bar on five tracks, for one mood."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vgmc.compose.metacompose.composition import BAR_COUNT, Accompaniment
from vgmc.compose.metacompose.form import Role
from vgmc.compose.metacompose.harmonization import BarOutline, Harmony
from vgmc.compose.metacompose.rhythm import EIGHTH, SIXTEENTH, Rhythm, build_euclidean_rhythm, get_pulse_steps
from vgmc.compose.protocol import ComposeRequest
from vgmc.score.notes import Style, Track
from vgmc.score.quantized import Part

_PIANO = Track.PIANO
_GUITAR = Track.GUITAR
_STRINGS = Track.STRINGS
# The tracks of the melody, the arpeggio and the chords: in a theme, and in an episode.
_TRACK_ASSIGNMENTS: dict[Style, tuple[tuple[Track, Track, Track], ...]] = {
    "band": ((_PIANO, _GUITAR, _STRINGS), (_GUITAR, _PIANO, _STRINGS)),
    "game": ((_GUITAR, _PIANO, _STRINGS), (_PIANO, _GUITAR, _STRINGS)),
    "cinematic": ((_STRINGS, _PIANO, _GUITAR), (_PIANO, _GUITAR, _STRINGS)),
    "ambient": ((_PIANO, _GUITAR, _STRINGS), (_GUITAR, _PIANO, _STRINGS)),
}
_MIN_DRUM_AROUSAL: dict[Style, float] = {"band": -0.3, "game": -0.4, "cinematic": 0.25, "ambient": np.inf}
_ENERGY_OFFSETS = dict(zip(Role, (0.0, -0.1, 0.1, 0.15, 0.0, -0.3), strict=True))
_MIN_BASS_PITCH = 31  # G1
# Semitones from the outline's centre down to each part's lowest pitch.
_CHORD_OFFSET = 17
_ARPEGGIO_OFFSET = 20
# The fraction of a bar's eighths that each part plays, at these energies.
_ENERGIES = (-1.0, -0.5, 0.0, 0.5, 1.0)
_ARPEGGIO_DENSITIES = (0.5, 0.62, 0.88, 1.0, 1.0)
_BASS_DENSITIES = (0.1, 0.2, 0.45, 0.7, 1.0)
_CHORD_DENSITIES = (0.1, 0.1, 0.2, 0.38, 0.55)
_PEDALLING_ENERGY = -0.3
_DOUBLING_ENERGY = -0.15
_PHRASE_VELOCITY_OFFSETS = (-2, 1, 4, -2)  # for each bar
KICK = 36
RIM = 37
SNARE = 38
CLOSED_HAT = 42
OPEN_HAT = 46
CRASH = 49
RIDE = 51
_TOMS = (50, 47, 45, 41)  # from the highest
_BACKBEAT_ENERGY = 0.0
_DRIVING_ENERGY = 0.6
_REGULAR_KICK_VALENCE = 0.3


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    melody: Track | None
    arpeggio: Track
    chords: Track
    energy: float  # arousal, adjusted for the style and the section
    has_drums: bool


def select_ensemble(request: ComposeRequest, role: Role) -> Ensemble:
    """Assign tracks and energy.

    The melody has its own track, so that it stands out and is identified in a primer. Valence has no effect, or happy
    music would be busier.
    """
    style = request.style
    arousal = request.mood.arousal
    melody, arpeggio, chords = _TRACK_ASSIGNMENTS[style][1 if role in (Role.EPISODE, Role.SECOND_EPISODE) else 0]
    if request.melody_track:  # the track that would have had the melody takes over its accompaniment
        arpeggio, chords = (melody if track == request.melody_track else track for track in (arpeggio, chords))
        melody = request.melody_track
    energy = (0.6 * arousal - 0.35 if style == "ambient" else arousal) + _ENERGY_OFFSETS[role]

    def is_alone(track: Track) -> bool:
        return request.muted_tracks >= {Track.BASS, arpeggio, chords, melody} - {track}

    return Ensemble(
        melody=None if role == Role.INTERLUDE and not is_alone(melody) else melody,
        arpeggio=arpeggio,
        chords=chords,
        energy=energy,
        has_drums=arousal >= _MIN_DRUM_AROUSAL[style]
        or is_alone(Track.DRUMS)
        or Part.DRUMS in request.constraints.required_parts,
    )


@dataclass(frozen=True, slots=True)
class BarNote:
    """A note, in steps from its bar line."""

    track: Track
    pitch: int
    velocity: float
    onset: int
    steps: float
    is_melody: bool = False


@dataclass(frozen=True, kw_only=True)
class BarContext:
    """The inputs of one bar's arrangement."""

    outline: BarOutline
    accompaniment: Accompaniment
    ensemble: Ensemble
    valence: float
    bar: int  # of the section

    @property
    def syncopation(self) -> float:
        """The inverse of the paper's regularity: it rises as valence falls."""
        return max(0.0, 0.3 * self.accompaniment.rotation + 0.2 - 0.5 * self.valence)

    def build_rhythm(self, densities: tuple[float, ...]) -> Rhythm:
        """Return a Euclidean rhythm, with `densities` interpolated at the energy, plus each chord change."""
        energy = self.ensemble.energy + 0.15 * self.accompaniment.density_offset
        density = float(np.interp(energy, _ENERGIES, densities))
        onsets = build_euclidean_rhythm(density, self.outline.metre, self.syncopation)
        return tuple(sorted({*onsets, *self.outline.change_steps}))

    def iterate_spans(self, densities: tuple[float, ...]) -> Iterator[tuple[int, int, Harmony]]:
        """Yield the onset, the steps until the next onset, and the harmony of each note of `build_rhythm`."""
        for onset, end in pairwise((*self.build_rhythm(densities), self.outline.metre.steps)):
            yield onset, end - onset, self.outline.get_harmony(onset)

    def compute_velocity(self, base_velocity: float, onset: int) -> float:
        """Add accents and phrasing to `base_velocity`. The sequencer scales the result by arousal."""
        accent = 4 if onset == 0 else 0 if onset % get_pulse_steps(self.outline.metre) == 0 else -6
        return base_velocity + accent + _PHRASE_VELOCITY_OFFSETS[self.bar % len(_PHRASE_VELOCITY_OFFSETS)]

    @property
    def legato(self) -> float:
        """The fraction of the inter-onset interval for which a note is held."""
        return float(np.interp(self.ensemble.energy, (0.0, 1.0), (1.0, 0.75)))


def arrange_pitched_parts(context: BarContext) -> list[BarNote]:
    return [*_arrange_bass(context), *_arrange_chords(context), *_arrange_arpeggio(context), *_arrange_melody(context)]


def arrange_final_chord(outline: BarOutline, ensemble: Ensemble, steps: float) -> list[BarNote]:
    tones = outline.harmonies[0].tones
    notes = [BarNote(Track.BASS, _get_bass_pitch(outline.harmonies[0]), 82, 0, steps)]
    for track, offset in ((ensemble.chords, _CHORD_OFFSET), (ensemble.arpeggio, _ARPEGGIO_OFFSET)):
        notes += [BarNote(track, pitch, 68, 0, steps) for pitch in _voice_tones_above(outline.centre - offset, tones)]
    return notes + [
        BarNote(ensemble.melody, pitch, 90, 0, steps, is_melody=True) for *_, pitch in outline.melody if ensemble.melody
    ]


def _voice_tones_above(min_pitch: int, tones: tuple[int, ...]) -> list[int]:
    """Place `tones` in the octave from `min_pitch`. Using one `min_pitch` for all chords minimizes voice movement."""
    return [min_pitch + (tone - min_pitch) % 12 for tone in tones]


def _get_bass_pitch(harmony: Harmony) -> int:
    chord = harmony.chord
    return _voice_tones_above(_MIN_BASS_PITCH, (chord.root if chord.bass is None else chord.bass,))[0]


def _arrange_melody(context: BarContext) -> Iterator[BarNote]:
    track = context.ensemble.melody
    outline = context.outline
    for onset, steps, pitch in outline.melody if track else ():
        assert track is not None
        velocity = context.compute_velocity(92 + 0.6 * (pitch - outline.centre), onset)
        yield BarNote(track, pitch, velocity, onset, steps * (1 + context.legato) / 2, is_melody=True)


def _arrange_bass(context: BarContext) -> Iterator[BarNote]:
    """Bass and drums carry the paper's rhythm strength, so their velocity rises with arousal."""
    pattern = context.accompaniment.bass_line
    outline = context.outline
    index = 0
    for onset, steps, harmony in context.iterate_spans(_BASS_DENSITIES):
        index = 0 if onset in outline.change_steps else index + 1
        root = _get_bass_pitch(harmony)
        fifth = _voice_tones_above(root, harmony.tones)[2] if harmony.chord.bass is None else root
        pitch = (root, fifth, root + 12)[pattern[index % len(pattern)]]
        velocity = context.compute_velocity(80 + 8 * context.ensemble.energy, onset)
        yield BarNote(Track.BASS, pitch, velocity, onset, steps * context.legato)


def _arrange_chords(context: BarContext) -> Iterator[BarNote]:
    min_pitch = context.outline.centre - _CHORD_OFFSET
    for onset, steps, harmony in context.iterate_spans(_CHORD_DENSITIES):
        pitches = _voice_tones_above(min_pitch, harmony.tones)
        if harmony.added_tone is not None:  # on top, since a low added tone sounds muddy
            pitches += _voice_tones_above(min_pitch + 7, (harmony.added_tone,))
        for pitch in pitches:
            velocity = context.compute_velocity(60, onset)
            yield BarNote(context.ensemble.chords, pitch, velocity, onset, steps * context.legato)


def _arrange_arpeggio(context: BarContext) -> Iterator[BarNote]:
    outline = context.outline
    ensemble = context.ensemble
    pattern = context.accompaniment.arpeggio
    is_solo = ensemble.melody is None  # it then plays in the melody's register
    min_pitch = outline.centre - _ARPEGGIO_OFFSET + (12 if is_solo else 0)
    spans = list(context.iterate_spans(_ARPEGGIO_DENSITIES))
    pitches = []
    for index, (onset, _, harmony) in enumerate(spans):
        voicing = sorted(
            _voice_tones_above(min_pitch, harmony.tones) + _voice_tones_above(min_pitch + 12, harmony.tones)
        )
        voice_index = pattern[(index + (3 * context.bar if is_solo else 0)) % len(pattern)]
        is_doubled = ensemble.energy > _DOUBLING_ENERGY and onset % get_pulse_steps(outline.metre) == 0
        doubling = [voicing[voice_index - 1 if voice_index else 1]] if is_doubled else []
        pitches.append([voicing[voice_index], *doubling])
    for index, (onset, steps, harmony) in enumerate(spans):
        for pitch in pitches[index]:
            duration_steps = steps * context.legato
            if ensemble.energy < _PEDALLING_ENERGY:  # as if pedalled: until it is struck again or the chord changes
                later = zip(spans[index + 1 :], pitches[index + 1 :], strict=True)
                ends = (
                    start
                    for (start, _, later_harmony), later_pitches in later
                    if pitch in later_pitches or later_harmony != harmony
                )
                duration_steps = next(ends, outline.metre.steps) - onset
            velocity = context.compute_velocity(76 if is_solo else 68, onset)
            yield BarNote(ensemble.arpeggio, pitch, velocity, onset, duration_steps)


def arrange_drums(context: BarContext, style: Style) -> list[BarNote]:
    """Return a Euclidean kick under a backbeat. Arousal sets its strength, and valence its regularity."""
    metre = context.outline.metre
    energy = context.ensemble.energy
    hits = list(_generate_groove(context, style))
    if context.bar == BAR_COUNT - 1 and energy >= _BACKBEAT_ENERGY:
        start = max(0, metre.steps - get_pulse_steps(metre) * (2 if energy > _DRIVING_ENERGY else 1))
        roll = range(start, metre.steps, SIXTEENTH)
        hits = [hit for hit in hits if hit[0] < start or hit[1] == KICK]
        hits += [(onset, _TOMS[index * len(_TOMS) // len(roll)], 72 + 2 * index) for index, onset in enumerate(roll)]
    if context.bar == 0 and energy > _BACKBEAT_ENERGY:
        hits.append((0, CRASH, 78))
    return [build_drum_note(pitch, velocity + 8 * energy, onset) for onset, pitch, velocity in hits]


def build_drum_note(pitch: int, velocity: float, onset: int) -> BarNote:
    return BarNote(Track.DRUMS, pitch, velocity, onset, SIXTEENTH)


def _generate_groove(context: BarContext, style: Style) -> Iterator[tuple[int, int, int]]:
    """Yield the onset, pitch and velocity of each hit."""
    metre = context.outline.metre
    energy = context.ensemble.energy
    pulse = get_pulse_steps(metre)
    is_driving = energy > _DRIVING_ENERGY
    backbeats = range(pulse, metre.steps, pulse if metre.steps == 3 * pulse else 2 * pulse)
    if context.valence > _REGULAR_KICK_VALENCE:
        kicks = tuple(range(0, metre.steps, pulse if is_driving else (3 if metre.steps == 3 * pulse else 2) * pulse))
    else:
        kicks = build_euclidean_rhythm(0.62 if is_driving else 0.38, metre, context.syncopation)
    yield from ((onset, KICK, 90 if onset == 0 else 80) for onset in kicks if onset not in backbeats or is_driving)
    if style == "cinematic":
        toms = build_euclidean_rhythm(0.88 if is_driving else 0.62, metre, context.accompaniment.rotation)
        yield from ((onset, _TOMS[2 if onset % pulse else 3], 60 if onset % pulse else 76) for onset in toms)
        return
    yield from ((onset, SNARE, 82) if energy > _BACKBEAT_ENERGY else (onset, RIM, 70) for onset in backbeats)
    cymbal = RIDE if context.accompaniment.density_offset < -0.4 and style == "band" else CLOSED_HAT
    interval_steps = SIXTEENTH if is_driving and cymbal == CLOSED_HAT else EIGHTH if energy > -0.2 else pulse
    for onset in range(0, metre.steps, interval_steps):
        is_open_hat = context.bar % 2 and onset == metre.steps - EIGHTH and energy > _BACKBEAT_ENERGY
        yield onset, OPEN_HAT if is_open_hat else cymbal, 40 if onset % EIGHTH else 52 if onset % pulse else 64
