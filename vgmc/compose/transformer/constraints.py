"""The constraints on a bar, encoded: the request's own, then those of the cadence, the theme and the style."""

from collections.abc import Sequence

import numpy as np

from vgmc.compose.arrangement import resolve_constraints
from vgmc.compose.form import SECTION_BARS, THEME_BARS, FormPosition
from vgmc.compose.keys import get_cadence_chords, get_modal_chord
from vgmc.compose.part_selection import select_parts
from vgmc.compose.transformer.bar_state import BarConstraints, BarState
from vgmc.compose.transformer.encoding import (
    KIT_INDICES,
    LENGTHS,
    NO_PITCH,
    PITCH_COUNT,
    VELOCITIES,
    Event,
    EventRow,
    quantize,
)
from vgmc.score.harmony import Chord
from vgmc.score.notes import PHRASE_BARS, STEPS_PER_BEAT, Note
from vgmc.score.part_assignment import fold_pitches
from vgmc.score.quantized import Part

VELOCITY_OFFSETS = (0, 2, -8, -8, -10, 12)  # for each part, so that the melody stands out on a shared track


def set_constraints(state: BarState, history: Sequence[BarState]) -> None:
    """Set `state.constraints`, and the track of a fixed melody. `history` has the earlier bars of the piece."""
    source = history[-PHRASE_BARS] if len(history) >= PHRASE_BARS else None
    requested = resolve_constraints(
        state.arrangement,
        state.request.constraints,
        bar=state.bar,
        position=state.form_position,
        melody_track=state.melody_track,
        source=(source.bar, source.notes) if source else None,
    )
    state.melody_track = next((note.track for note in requested.notes if note.is_melody), state.melody_track)
    fixed_parts = set(requested.fixed_parts)
    fixed_events = [_encode_note(note, state) for note in requested.notes]
    form_chords = (None, None) if Part.MELODY in fixed_parts else _get_form_chords(state, history)
    states_tonic = state.form_position == FormPosition.LAST or (_is_new_key(state, history) and all(form_chords))
    varied_track = state.arrangement.varied_track
    parts = select_parts(
        state.request,
        requested,
        melody_track=state.melody_track,
        forced_parts=[Part.BASS, Part.MELODY] if states_tonic else [Part[varied_track.name]] if varied_track else [],
        previous_bars=[bar.notes for bar in history[-SECTION_BARS:]],
    )
    is_modal_chord = bool(state.bar.key.church_mode and form_chords[1])
    if not any(requested.chords) and not fixed_parts and (theme := _find_theme_bar(state, history)):
        form_chords = [Chord.from_index(index, state.transposition) for index in theme.conditions[:2].tolist()]
        if Part.MELODY not in parts.silent:
            fixed_parts.add(Part.MELODY)
            fixed_events += [event for event in theme.events if event[Event.PART] == Part.MELODY]
    avoided_notes = [note for note in source.notes if note.track == varied_track] if source else []
    state.constraints = BarConstraints(
        chords=tuple(own or form for own, form in zip(requested.chords, form_chords, strict=True)),
        spells_chords=any(requested.chords) or states_tonic or is_modal_chord,
        fixed_parts=frozenset(fixed_parts),
        fixed_events=tuple(sorted(event for event in fixed_events if event[Event.PART] in fixed_parts)),
        required_parts=parts.required - fixed_parts,
        silent_parts=parts.silent - fixed_parts,
        anchor_parts=parts.anchors,
        avoided_positions=frozenset(
            (round(note.start_beat * STEPS_PER_BEAT) - history[-PHRASE_BARS].start_step, Part.from_note(note))
            for note in avoided_notes
        ),
    )


def _get_form_chords(state: BarState, history: Sequence[BarState]) -> Sequence[Chord | None]:
    """Return the chords of a cadence, or the tonic where a key must be established."""
    key = state.bar.key
    if cadence_chords := get_cadence_chords(key, state.form_position):
        return cadence_chords
    if _is_new_key(state, history):
        return key.get_triad(0), key.get_triad(0)
    if key.church_mode:  # the network knows only major and minor, so each phrase states the tonic and the modal chord
        if state.index_in_piece % PHRASE_BARS == PHRASE_BARS - 1:
            return get_modal_chord(key), get_modal_chord(key)
        return None if state.index_in_piece % PHRASE_BARS else key.get_triad(0), None
    return None if history else key.get_triad(0), None


def _is_new_key(state: BarState, history: Sequence[BarState]) -> bool:
    return any(bar.bar.key != state.bar.key for bar in history[-2:])


def _find_theme_bar(state: BarState, history: Sequence[BarState]) -> BarState | None:
    """Return the first statement of this bar of the A theme that suits the present mood, mode and metre."""
    if state.bar.section != "A" or state.request.theme or state.form_position.is_cadence:
        return None
    for bar in history:
        if (
            bar.index_in_piece % SECTION_BARS == state.index_in_piece % SECTION_BARS
            and bar.index_in_piece // THEME_BARS == state.index_in_piece // THEME_BARS
            and bar.bar.section == "A"
            and bar.bar.metre == state.bar.metre
            and bar.request.variation == state.request.variation
            and state.matches_mood(bar)
        ):
            return bar
    return None


def _encode_note(note: Note, state: BarState) -> EventRow:
    part = Part.from_note(note)
    pitch = fold_pitches(np.array(note.pitch - state.transposition), NO_PITCH + 1, PITCH_COUNT - 1)
    return (
        min(round(note.start_beat * STEPS_PER_BEAT), state.bar.metre.steps - 1),
        part,
        int(KIT_INDICES[note.pitch] if part == Part.DRUMS else pitch),
        0 if part == Part.DRUMS else int(quantize(note.beats * STEPS_PER_BEAT, LENGTHS)),
        int(quantize(note.velocity - VELOCITY_OFFSETS[part], VELOCITIES)),
    )
