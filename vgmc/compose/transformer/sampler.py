"""Samples a bar's notes from the network, with guidance, under the encoding's masks and the bar's constraints."""

from collections.abc import Sequence

import numpy as np

from vgmc.compose.form import FormPosition
from vgmc.compose.styles import PITCH_RANGES, STYLE_SPECS, compute_tempo
from vgmc.compose.transformer.bar_state import BarState
from vgmc.compose.transformer.encoding import (
    BAR_LINE,
    COUNTS,
    EVENT_SIZES,
    KIT_INDICES,
    LENGTHS,
    MASKED,
    NO_PART,
    PITCH_COUNT,
    Condition,
    Event,
    EventRow,
)
from vgmc.compose.transformer.inference import Network
from vgmc.compose.transformer.priming import compute_primer_biases, find_quoted_pitches
from vgmc.compose.transformer.repetition import MAX_REPEATED_NOTES, compute_pitch_penalties
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.part_assignment import MAX_POLYPHONY
from vgmc.score.quantized import Part

_MONOPHONIC_PARTS = (Part.BASS, Part.MELODY)
_GUIDANCE = np.array([0.5, 0.5, 0.5, 0.5, 0.0])  # for each field of an event
_TEMPERATURES = np.array([0.85, 0.85, 1.0, 0.85, 1.0])  # at 1, rhythms recur less than they do in real songs
_LOG_MIN_P = np.full(len(Event), np.log(0.01), np.float32)
_MAX_SILENCE_SECONDS = 1.5
_PITCH_CLASSES = np.arange(PITCH_COUNT) % 12
_LAST_CHORD_DRUMS = (36, 49)  # kick and crash
# Logit biases, in nats.
_NON_CHORD_PENALTIES = np.array([0, 5.0, 3.5, 3.5, 3.5, 1.5, 0])[:, None]  # for each part, under a requested chord
_MISSING_TONE_BONUS = 3.0  # for a tone of a requested chord, and each pitched note that the chord has had without it
_NON_MODAL_PENALTY = 8.0
_AVOIDED_ONSET_PENALTY = 4.0


class NoteSampler:
    """Tracks the notes of one `BarState`, and samples the next."""

    def __init__(self, state: BarState, history: Sequence[BarState]) -> None:
        self._state = state
        self._constraints = constraints = state.constraints
        self._fixed_events = [event for event in constraints.fixed_events if event[Event.ONSET] >= state.start_onset]
        planned_counts = COUNTS[state.conditions[Condition.COUNT : Condition.METRE]]
        # A part may exceed its planned count, but not without limit.
        self._remaining_counts = np.where(planned_counts > 0, 2 * planned_counts + 4, 0)
        self._remaining_counts[list(constraints.fixed_parts)] = 0
        self._awaited_parts = set(constraints.required_parts)
        if state.request.muted_tracks:  # the other parts may be inaudible, so one anchor must keep to its plan
            self._awaited_parts.update([part for part in sorted(constraints.anchor_parts) if planned_counts[part]][:1])
        self._max_silence_steps = int(_MAX_SILENCE_SECONDS * compute_tempo(state.request) / 60 * STEPS_PER_BEAT)
        class_bias, self._onset_bias = compute_primer_biases(state, history)
        bias = -compute_pitch_penalties(history)
        bias[Part.BASS : NO_PART] += class_bias[_PITCH_CLASSES]
        self._pitch_biases = [self._build_pitch_bias(half) + bias * (not constraints.spells_chords) for half in (0, 1)]
        self._melody_pitches: list[int] = []
        chords = state.bar.chords if constraints.spells_chords else (None, None)
        self._missing_tones = [
            {(tone - state.transposition) % 12 for tone in chord.pitch_classes} if chord else set() for chord in chords
        ]
        self._pitched_counts = [0, 0]
        self._end_onsets = [-state.bar.metre.steps] * len(Part)  # where each part's notes stop sounding
        for bar in history[-2:]:
            for event in bar.events:
                self._record_note(event, bar.start_step - state.start_step)
        self._last_event: EventRow = (-1, 0, 0, 0, 0)
        self._chord_size = 0  # notes of the last event's part at its onset
        for event in state.events:
            self.add_event(event)
        conditions, continuous = state.build_guidance_inputs()
        guidance = state.request.guidance * _GUIDANCE
        mixes = np.column_stack([1 + guidance, -guidance]) / (_TEMPERATURES[:, None] * state.request.temperature)
        self.continuous = continuous[:1]
        self._inputs = {
            "conditions": conditions,
            "feeling": continuous,
            "mixes": mixes.astype(np.float32),
            "floors": _LOG_MIN_P,
            "length_bias": np.zeros(len(LENGTHS), np.float32),
        }

    def add_event(self, event: EventRow) -> None:
        onset, part = event[:2]
        self._record_note(event, 0)
        self._chord_size = self._chord_size + 1 if event[:2] == self._last_event[:2] else 1
        self._last_event = event
        self._awaited_parts.discard(part)
        if onset >= self._state.start_onset:
            if part != Part.DRUMS:
                self._missing_tones[self._get_chord_index(onset)].discard(event[Event.PITCH] % 12)
                self._pitched_counts[self._get_chord_index(onset)] += 1
            self._remaining_counts[part] -= 1
        if event in self._fixed_events:
            self._fixed_events.remove(event)

    def sample_event(self, network: Network, min_onset: int, rng: np.random.Generator) -> EventRow | None:
        """Return the next note at or after `min_onset`, or None if the bar is complete."""
        fixed_event = self._fixed_events[0] if self._fixed_events else None
        half = self._get_chord_index(min_onset)  # a note in the other half would lie beyond the passage
        pitch_bias = np.stack([self._pitch_biases[half]] * 2)
        for tone in self._missing_tones[half]:
            pitch_bias[:, Part.PIANO : Part.MELODY, tone::12] += _MISSING_TONE_BONUS * (1 + self._pitched_counts[half])
        recent_pitches = self._melody_pitches[-MAX_REPEATED_NOTES:]
        if len(recent_pitches) == MAX_REPEATED_NOTES and len(set(recent_pitches)) == 1:
            pitch_bias[:, Part.MELODY, recent_pitches[0]] = MASKED
        if primer := self._state.request.primer:
            pitch_bias[:, Part.MELODY, find_quoted_pitches(primer, self._state.events)] = MASKED
        # Row 1 is for a note at the last event's onset, where a part's pitches must rise.
        pitch_bias[1, self._last_event[Event.PART], : self._last_event[Event.PITCH] + 1] = MASKED
        part_bias = self._build_part_mask(min_onset, pitch_bias[1], fixed_event)
        onset_bias = part_bias.max(1)
        onset_bias[:BAR_LINE] += self._onset_bias
        inputs = {
            "onset_bias": onset_bias,
            "part_bias": part_bias,
            "pitch_bias": pitch_bias.reshape(-1, PITCH_COUNT),
            "now": np.array([self._last_event[Event.ONSET]]),
            "noise": rng.gumbel(size=(1, sum(EVENT_SIZES))).astype(np.float32),
        }
        event = tuple(network.run_note_heads(self._inputs | inputs)[0].tolist())
        if fixed_event and event[:2] >= fixed_event[:2]:  # nothing that the network puts before it remains
            return fixed_event
        return None if event[Event.ONSET] == BAR_LINE else self._clip_to_chord(event)

    def _record_note(self, event: EventRow, step_offset: int) -> None:
        onset, part, pitch, length, _ = event
        if part == Part.MELODY:
            self._melody_pitches.append(pitch)
        self._end_onsets[part] = max(self._end_onsets[part], step_offset + onset + int(LENGTHS[length]))

    def _get_chord_index(self, onset: int) -> int:
        """Return 1 in the second half of a bar with two chords, and otherwise 0."""
        bar = self._state.bar
        return 0 if onset < bar.metre.second_chord_step or bar.chords[0] == bar.chords[1] else 1

    def _build_pitch_bias(self, half: int) -> np.ndarray:
        """Return [parts + 1, pitches] for a half bar: ranges, its chord and the mode."""
        state = self._state
        mask = np.full((NO_PART + 1, PITCH_COUNT), MASKED, np.float32)
        for part, (low, high) in PITCH_RANGES.items():
            mask[part, low - state.transposition : high - state.transposition + 1] = 0
        chord = state.bar.chords[half]
        assert chord is not None
        sounding_classes = (_PITCH_CLASSES + state.transposition) % 12
        is_chord_tone = np.isin(sounding_classes, chord.pitch_classes)
        is_last_bar = state.form_position == FormPosition.LAST
        if self._constraints.spells_chords:
            mask[:, ~is_chord_tone] += MASKED if is_last_bar else -_NON_CHORD_PENALTIES
        if is_last_bar or chord.bass is not None:
            mask[Part.BASS, sounding_classes != (chord.root if chord.bass is None else chord.bass)] = MASKED
            mask[Part.PIANO : Part.MELODY, : PITCH_RANGES[Part.BASS][1] - 6 - state.transposition] = MASKED
        if state.bar.key.church_mode:
            mask[:, ~(is_chord_tone | np.isin(_PITCH_CLASSES, state.bar.key.intervals))] -= _NON_MODAL_PENALTY
        drum_pitches = _LAST_CHORD_DRUMS if is_last_bar else STYLE_SPECS[state.request.style].drum_pitches
        mask[Part.DRUMS, KIT_INDICES[list(drum_pitches)]] = 0
        return mask

    def _build_part_mask(self, min_onset: int, pitch_bias: np.ndarray, fixed_event: EventRow | None) -> np.ndarray:
        """Return [onsets, parts + 1]. Events are ordered by onset, then part, then pitch."""
        metre = self._state.bar.metre
        last_onset, last_part = self._last_event[:2]
        is_last_bar = self._state.form_position == FormPosition.LAST
        max_onset = 0 if is_last_bar else metre.steps - 1
        mask = np.full((BAR_LINE + 1, NO_PART + 1), MASKED, np.float32)
        mask[max(min_onset, last_onset) : max_onset + 1, :NO_PART] = np.where(self._remaining_counts > 0, 0, MASKED)
        mask[BAR_LINE, NO_PART] = 0
        if last_onset >= 0:
            is_full = self._chord_size >= MAX_POLYPHONY[Part(last_part)] or pitch_bias[last_part].max() < MASKED / 2
            mask[last_onset, : last_part + 1 if is_full else last_part] = MASKED
        if not is_last_bar:
            for part in _MONOPHONIC_PARTS:
                mask[: min(max(self._end_onsets[part], 0), BAR_LINE), part] = MASKED
        for position in self._constraints.avoided_positions:
            mask[position] -= _AVOIDED_ONSET_PENALTY if position[0] else 0
        if fixed_event:
            mask[fixed_event[:2]] = 0
        # A required part must enter by the middle of the bar, and some part must before a silence grows too long.
        deadline = min(max(metre.second_chord_step, min_onset), max_onset)
        if awaited_parts := [part for part in self._awaited_parts if mask[deadline, part] > MASKED / 2]:
            mask[deadline + 1 :] = mask[deadline, min(awaited_parts) + 1 :] = MASKED
        deadline = max(max(self._end_onsets) + self._max_silence_steps, min_onset)
        if deadline <= max_onset and mask[: deadline + 1].max() > MASKED / 2:
            mask[deadline + 1 :] = MASKED
        return mask

    def _clip_to_chord(self, event: EventRow) -> EventRow:
        """Under fixed chords, end a note with its chord, since the network cannot fit the next one to it."""
        onset, part, pitch, length, velocity = event
        bar = self._state.bar
        is_chord_changing = self._get_chord_index(onset) == 0 and bar.chords[0] != bar.chords[1]
        remaining_steps = (bar.metre.second_chord_step if is_chord_changing else bar.metre.steps) - onset
        if self._constraints.chords[1] is not None and LENGTHS[length] > remaining_steps:
            length = int(LENGTHS.searchsorted(remaining_steps, "right")) - 1
        return onset, part, pitch, length, velocity
