"""The constraints on one bar, and what the composer has planned and written for it."""

from dataclasses import dataclass, field

import numpy as np

from vgmc.compose.arrangement import Arrangement
from vgmc.compose.form import FormPosition
from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.styles import STYLE_SPECS, compute_tempo
from vgmc.compose.transformer.encoding import CONDITION_COUNT, EventRow, encode_continuous_conditions
from vgmc.compose.transformer.inference import CachePosition
from vgmc.score.harmony import Chord
from vgmc.score.notes import STEPS_PER_BEAT, Bar, Note, Track
from vgmc.score.transposition import compute_transposition

_SAME_MOOD_DISTANCE = 0.45


@dataclass(frozen=True, kw_only=True)
class BarConstraints:
    chords: tuple[Chord | None, ...]  # for each half of the bar
    spells_chords: bool  # whether the notes are biased toward every tone of the chords
    fixed_parts: frozenset[int]
    fixed_events: tuple[EventRow, ...]
    required_parts: frozenset[int]
    silent_parts: frozenset[int]
    anchor_parts: frozenset[int]  # at least one of these must play
    avoided_positions: frozenset[tuple[int, int]]  # the onset and part of each earlier note of a varied track


@dataclass(kw_only=True)
class BarState:
    """A change of request in mid-bar adds another state for the same bar, with a later `start_onset`."""

    bar: Bar
    request: ComposeRequest
    arrangement: Arrangement
    form_position: FormPosition
    melody_track: Track
    index_in_piece: int  # bars since the opening, the last restart or a new primer
    clock: tuple[int, int]  # steps and bar ticks at the bar line; prefilled primers advance it too
    start_onset: int = 0
    cache_before: CachePosition  # the context without this state
    cache_after_bar_event: CachePosition = field(default_factory=CachePosition)
    cache_before_notes: CachePosition = field(default_factory=CachePosition)
    conditions: np.ndarray = field(default_factory=lambda: np.zeros(CONDITION_COUNT, np.int64))
    mood_offset: np.ndarray = field(default_factory=lambda: np.zeros(2))  # the feedback term
    constraints: BarConstraints = field(init=False)  # built from the fields above
    notes: list[Note] = field(default_factory=list)  # `events`, decoded
    events: list[EventRow] = field(default_factory=list)  # the bar's notes so far, from the bar line on

    @property
    def start_step(self) -> int:
        return round(self.bar.start_beat * STEPS_PER_BEAT)

    @property
    def transposition(self) -> int:
        return compute_transposition(self.bar.key.tonic)

    @property
    def target_mood(self) -> np.ndarray:
        """The requested valence and arousal, with arousal scaled into the style's range."""
        mood = self.request.mood
        return np.array([mood.valence, (mood.arousal + 1) * (STYLE_SPECS[self.request.style].max_arousal + 1) / 2 - 1])

    def matches_mood(self, other: BarState) -> bool:
        is_near = other.request.mood.compute_distance(self.request.mood) < _SAME_MOOD_DISTANCE
        return is_near and other.bar.key.intervals == self.bar.key.intervals

    def build_guidance_inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the discrete and the continuous conditions, each as a row with the mood above one without it."""
        moods = np.tile(self.target_mood + self.mood_offset, (2, 1))
        continuous = encode_continuous_conditions(moods, np.full(2, compute_tempo(self.request)))
        continuous[1, :3] = 0
        return np.tile(self.conditions, (2, 1)), continuous
