"""The transformer as a `Composer`: it plans each bar, writes it a pulse at a time, and can roll any of it back."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vgmc.compose.arrangement import advance_arrangement
from vgmc.compose.form import ROUND_BARS, FormPosition, find_form_position, get_section_name
from vgmc.compose.keys import select_key
from vgmc.compose.protocol import ComposeRequest, Passage
from vgmc.compose.styles import compute_tempo, select_melody_track
from vgmc.compose.transformer.bar_state import BarState
from vgmc.compose.transformer.constraints import VELOCITY_OFFSETS, set_constraints
from vgmc.compose.transformer.encoding import (
    BAR_EVENT,
    BAR_TICKS,
    LENGTHS,
    MIDI_PITCHES,
    STYLES,
    VELOCITIES,
    Condition,
    Event,
    EventRow,
    encode_metre,
)
from vgmc.compose.transformer.inference import CachePosition, Network
from vgmc.compose.transformer.planner import compute_mood_offset, sample_plan
from vgmc.compose.transformer.priming import prefill_primer
from vgmc.compose.transformer.repetition import is_looping
from vgmc.compose.transformer.sampler import NoteSampler
from vgmc.score.harmony import Chord
from vgmc.score.notes import PHRASE_BARS, STEPS_PER_BEAT, Bar, Note, Track
from vgmc.score.quantized import Part

_MAX_STATES = 400  # over two rounds, with a change on every beat
_DRUM_BEATS = 0.25


class TransformerComposer:
    def __init__(self, directory: Path, seed: int) -> None:
        self._network = Network(directory)
        self._seed = seed % 2**64
        self._states: list[BarState] = []
        self._step = 0  # where the next passage starts
        self._sampler: NoteSampler | None = None  # of the last state

    def compose(self, request: ComposeRequest) -> Passage:
        rng = np.random.default_rng([self._seed, request.variation, self._step])
        state = self._update_state(request, rng)
        self._sampler = self._sampler or NoteSampler(state, self._get_history(state))
        metre = state.bar.metre
        start_onset = self._step - state.start_step
        grid_steps = STEPS_PER_BEAT // 4 if request.is_urgent else round(metre.pulse_beats * STEPS_PER_BEAT)
        is_final = state.form_position == FormPosition.LAST
        stop_onset = metre.steps if is_final else min(metre.steps, (start_onset // grid_steps + 1) * grid_steps)
        first_index = len(state.events)
        # A note beyond the passage is discarded. The next passage samples again from the same distribution.
        while (event := self._sampler.sample_event(self._network, start_onset, rng)) and event[0] < stop_onset:
            self._append_event(state, event, self._sampler.continuous)
            self._sampler.add_event(event)
            state.events.append(event)
        start_beat = self._step / STEPS_PER_BEAT
        self._step = state.start_step + stop_onset
        notes = _decode_notes(state, state.events[first_index:])
        state.notes += notes
        return Passage(start_beat, self._step / STEPS_PER_BEAT, notes, compute_tempo(request), state.bar, is_final)

    def rewind(self, beat: float) -> None:
        step = round(beat * STEPS_PER_BEAT)
        if step >= self._step:
            return
        self._step = step
        self._sampler = None
        while self._states and self._states[-1].start_step + self._states[-1].start_onset >= step:
            self._network.roll_back(self._states.pop().cache_before)
        if self._states:
            state = self._states[-1]
            state.events = [event for event in state.events if state.start_step + event[Event.ONSET] < step]
            state.notes = [note for note in state.notes if round(note.start_beat * STEPS_PER_BEAT) < step]
            event_count = sum(event[Event.ONSET] >= state.start_onset for event in state.events)
            position = state.cache_before_notes
            self._network.roll_back(CachePosition(position.length + event_count, position.start))

    def _update_state(self, request: ComposeRequest, rng: np.random.Generator) -> BarState:
        """Return the state for the next passage, after planning a new one at a bar line or a change of request."""
        previous = self._states[-1] if self._states else None
        if previous is None or self._step >= previous.start_step + previous.bar.metre.steps:
            state = self._start_bar(previous, request)
        elif previous.form_position != FormPosition.LAST and _differs_in_mid_bar(request, previous.request):
            state = self._split_bar(previous, request)
        else:
            return previous
        history = self._get_history(state)
        set_constraints(state, history)
        if previous and state.cache_after_bar_event == previous.cache_after_bar_event:
            # Notes of the bar's chords still sound, so only a request's own chords replace them.
            chords = zip(request.constraints.chords, previous.bar.chords, strict=True)
            state.constraints = replace(state.constraints, chords=tuple(new or old for new, old in chords))
        sample_plan(self._network, state, history, rng)
        first, second = (
            fixed_chord or Chord.from_index(index, state.transposition)
            for fixed_chord, index in zip(state.constraints.chords, state.conditions.tolist(), strict=False)
        )
        state.bar = replace(state.bar, chords=(first, second))
        state.cache_before_notes = self._network.position
        self._states = [*self._states[-_MAX_STATES:], state]
        self._sampler = None
        return state

    def _start_bar(self, previous: BarState | None, request: ComposeRequest) -> BarState:
        metre = request.effective_metre
        beat = self._step / STEPS_PER_BEAT
        index_in_piece = 0
        clock = (0, 0)
        if previous:
            clock = (previous.clock[0] + previous.bar.metre.steps, previous.clock[1] + BAR_TICKS)
            is_new_piece = previous.form_position == FormPosition.LAST or request.primer != previous.request.primer
            if not is_new_piece and not request.requires_restart(previous.request.mood):
                index_in_piece = previous.index_in_piece + 1
        bar = Bar(
            number=previous.bar.number + 1 if previous else 0,
            start_beat=beat,
            metre=metre,
            key=select_key(request, self._seed, (previous.request, previous.bar.key) if previous else None),
            chords=(None, None),
            phrase_end_beat=beat + (PHRASE_BARS - index_in_piece % PHRASE_BARS) * metre.beats,
            section=get_section_name(index_in_piece),
        )
        previous_position = previous.form_position if previous else None
        previous_arrangement = previous.arrangement if previous and index_in_piece else None
        state = BarState(
            bar=bar,
            request=request,
            arrangement=advance_arrangement(previous_arrangement, request, bar),
            form_position=find_form_position(beat, metre.beats, request.end_beat, previous_position),
            melody_track=select_melody_track(request, bar.section),
            index_in_piece=index_in_piece,
            clock=clock,
            cache_before=self._network.position,
        )
        state.mood_offset = compute_mood_offset(state, self._get_history(state))
        self._append_bar_line(state)
        return state

    def _split_bar(self, previous: BarState, request: ComposeRequest) -> BarState:
        state = replace(
            previous,
            request=replace(request, primer=previous.request.primer),
            start_onset=self._step - previous.start_step,
            cache_before=self._network.position,
            conditions=previous.conditions.copy(),
            events=list(previous.events),
            notes=list(previous.notes),
        )
        state.conditions[Condition.STYLE] = STYLES.index(request.style)
        if request.requires_restart(previous.request.mood):
            phrase_end_beat = state.bar.start_beat + PHRASE_BARS * state.bar.metre.beats
            key = select_key(state.request, self._seed, (previous.request, previous.bar.key))
            state.bar = replace(state.bar, key=key, phrase_end_beat=phrase_end_beat, section=get_section_name(0))
            state.index_in_piece = 0
            self._append_bar_line(state)
        state.mood_offset = compute_mood_offset(state, self._get_history(state))
        return state

    def _append_bar_line(self, state: BarState) -> None:
        """Prefill the primer at the start of each round, set the bar's given conditions, and append its bar event."""
        request = state.request
        if state.index_in_piece == 0:
            self._network.clear_context()
        is_phrase_start = state.index_in_piece % PHRASE_BARS == 0
        position = FormPosition.WITHIN
        if request.primer and state.index_in_piece % ROUND_BARS == 0:
            state.clock = prefill_primer(self._network, request.primer, request.style, state.clock)
        elif state.index_in_piece == 0 or (is_phrase_start and is_looping(self._get_history(state))):
            position = FormPosition.FIRST  # in training it starts another song, so it brings new material
        state.conditions[Condition.METRE] = encode_metre(state.bar.metre)
        state.conditions[Condition.MINOR] = bool(state.bar.key.minor)
        state.conditions[Condition.FORM_POSITION] = state.form_position if state.form_position.is_cadence else position
        state.conditions[Condition.STYLE] = STYLES.index(request.style)
        state.conditions[Condition.HALF] = state.bar.metre.second_chord_step
        self._append_event(state, BAR_EVENT, state.build_guidance_inputs()[1][:1])
        state.cache_after_bar_event = self._network.position

    def _append_event(self, state: BarState, event: EventRow, continuous: np.ndarray) -> None:
        onset = 0 if event == BAR_EVENT else event[Event.ONSET]
        clocks = [state.clock[0] + onset, state.clock[1] + onset * BAR_TICKS // state.bar.metre.steps]
        self._network.append_events(np.array([event]), state.conditions[None], continuous, np.array([clocks]))

    def _get_history(self, state: BarState) -> list[BarState]:
        """Return the last state of each earlier bar of the piece that `state` is in."""
        numbers = range(state.bar.number - state.index_in_piece, state.bar.number)
        return list({other.bar.number: other for other in self._states if other.bar.number in numbers}.values())


def _differs_in_mid_bar(request: ComposeRequest, previous: ComposeRequest) -> bool:
    fields = ("mood", "style", "temperature", "guidance", "constraints", "muted_tracks")
    return any(getattr(request, name) != getattr(previous, name) for name in fields)


def _decode_notes(state: BarState, events: list[EventRow]) -> tuple[Note, ...]:
    """Convert `events` to notes on tracks. Where the melody doubles a note of its own track, the melody is kept."""
    last_chord_beats = state.bar.metre.beats
    if state.request.end_beat is not None and state.request.end_beat > state.bar.start_beat:
        last_chord_beats = max(1.0, state.request.end_beat - state.bar.start_beat)
    notes = {}
    for onset, part, pitch, length, velocity in events:
        track = state.melody_track if part == Part.MELODY else Track[Part(part).name]
        beats = last_chord_beats if state.form_position == FormPosition.LAST else int(LENGTHS[length]) / STEPS_PER_BEAT
        notes[onset, track, pitch] = Note(
            track=track,
            pitch=int(MIDI_PITCHES[pitch]) + (0 if part == Part.DRUMS else state.transposition),
            velocity=int(VELOCITIES[velocity]) + VELOCITY_OFFSETS[part],
            start_beat=(state.start_step + onset) / STEPS_PER_BEAT,
            beats=_DRUM_BEATS if part == Part.DRUMS else beats,
            is_melody=part == Part.MELODY,
        )
    return tuple(notes.values())
