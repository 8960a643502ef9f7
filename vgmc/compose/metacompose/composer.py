"""MetaCompose as a Composer. Each bar is planned at its bar line, then arranged pulse by pulse for the latest mood."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from vgmc.compose.arrangement import (
    Arrangement,
    advance_arrangement,
    resolve_constraints,
)
from vgmc.compose.form import FormPosition, find_form_position
from vgmc.compose.keys import find_fixed_key, get_cadence_chords
from vgmc.compose.metacompose import arranger, form, harmonization
from vgmc.compose.metacompose.composition import Accompaniment
from vgmc.compose.metacompose.harmonization import Tonality, select_tonality
from vgmc.compose.metacompose.rhythm import get_pulse_steps
from vgmc.compose.protocol import ComposeRequest, Constraints, Passage
from vgmc.compose.styles import compute_tempo
from vgmc.score.harmony import Chord
from vgmc.score.notes import PHRASE_BARS, STEPS_PER_BEAT, Bar, Note, Track
from vgmc.score.quantized import Part

_MAX_HISTORY_BARS = 64  # exceeds the longest rewind, even in bars of one beat
_MAX_HISTORY_NOTES = 256


@dataclass(frozen=True, kw_only=True)
class _BarPlan:
    """One bar, with all the state that the next depends on, including the archive, so that a rewind is exact."""

    bar: Bar
    position: form.SectionPosition
    form_position: FormPosition
    tonality: Tonality
    outline: harmonization.BarOutline
    accompaniment: Accompaniment
    arrangement: Arrangement
    constraints: Constraints
    start_step: int  # later than the bar line if the chords were replaced in mid-bar
    notes: list[Note] = field(default_factory=list)  # those that have been returned

    @property
    def barline_step(self) -> int:
        return round(self.bar.start_beat * STEPS_PER_BEAT)


class MetaComposer:
    def __init__(self, seed: int) -> None:
        self._seed = seed % 2**64
        self._plans: list[_BarPlan] = []
        self._step = 0  # where the next passage starts
        self._bass_spans: deque[tuple[int, float]] = deque(maxlen=_MAX_HISTORY_NOTES)  # start and end steps
        self._previous_request: ComposeRequest | None = None
        self._is_scene_turn = False

    def compose(self, request: ComposeRequest) -> Passage:
        previous = self._plans[-1] if self._plans else None
        if previous is None or self._step >= previous.barline_step + previous.bar.metre.steps:
            self._plans = [*self._plans[-_MAX_HISTORY_BARS:], self._plan_bar(previous, request)]
        elif any(request.constraints.chords) and request.constraints.chords != previous.bar.chords:
            self._plans.append(_replace_chords(previous, request.constraints.chords, self._step))
        plan = self._plans[-1]
        metre = plan.bar.metre
        start = self._step - plan.barline_step
        is_last = plan.form_position == FormPosition.LAST
        pulse = get_pulse_steps(metre)
        stop = metre.steps if is_last else min(metre.steps, (start // pulse + 1) * pulse)
        bar_notes = sorted(
            (note for note in _apply_constraints(plan, request) if start <= note.onset < stop),
            key=lambda note: note.onset,
        )
        notes = tuple(
            _convert_note(note, plan.barline_step) for note in bar_notes if self._accept_note(note, plan.barline_step)
        )
        plan.notes.extend(notes)
        start_beat = self._step / STEPS_PER_BEAT
        self._step = plan.barline_step + stop
        if request == self._previous_request:  # the first passage after a change must not be delayed
            self._precompute(plan.position.section, request)
        self._previous_request = request
        return Passage(
            start_beat=start_beat,
            end_beat=self._step / STEPS_PER_BEAT,
            notes=notes,
            bpm=compute_tempo(request),
            bar=plan.bar,
            final=is_last,
        )

    def rewind(self, beat: float) -> None:
        self._step = min(self._step, round(beat * STEPS_PER_BEAT))
        self._previous_request = None
        self._plans = [plan for plan in self._plans if plan.start_step < self._step]
        for plan in self._plans[-1:]:
            plan.notes[:] = [note for note in plan.notes if round(note.start_beat * STEPS_PER_BEAT) < self._step]
        while self._bass_spans and self._bass_spans[-1][0] >= self._step:
            self._bass_spans.pop()

    def _plan_bar(self, previous: _BarPlan | None, request: ComposeRequest) -> _BarPlan:
        beat = self._step / STEPS_PER_BEAT
        number = previous.bar.number + 1 if previous else 0
        previous_form_position = previous.form_position if previous else None
        is_new_piece = previous_form_position == FormPosition.LAST
        position = form.advance_position(self._seed, previous.position if previous else None, request, is_new_piece)
        composition = form.select_composition(self._seed, position.section, request)
        is_new_primer = previous is None or request.primer != previous.position.section.scene.context.primer
        tonality = select_tonality(self._seed, number, previous.tonality if previous else None, request, is_new_primer)
        if key := find_fixed_key(request, tonality.key, previous.bar.key if previous else None):
            tonality = select_tonality(
                self._seed, number, previous.tonality if previous else None, replace(request, key=key), is_new_primer
            )
        metre = composition.metre
        form_position = find_form_position(beat, metre.beats, request.end_beat, previous_form_position)
        if not form_position.is_cadence:
            outline = harmonization.harmonize_bar(composition, position.bar, tonality, request)
        else:
            outline = harmonization.harmonize_cadence(form_position, composition, tonality)
        phrase_end = beat + (PHRASE_BARS - position.bar % PHRASE_BARS) * metre.beats
        first, second = outline.harmonies
        bar = Bar(
            number=number,
            start_beat=beat,
            metre=metre,
            key=tonality.key,
            chords=(first.chord, second.chord),
            phrase_end_beat=phrase_end,
            section=position.section.role.name.lower().replace("_", " "),
        )
        arrangement = advance_arrangement(previous.arrangement if previous and not is_new_piece else None, request, bar)
        source = next((plan for plan in reversed(self._plans) if plan.bar.number == number - PHRASE_BARS), None)
        constraints = resolve_constraints(
            arrangement,
            request.constraints,
            bar=bar,
            position=form_position,
            melody_track=arranger.select_ensemble(request, form.Role.THEME).melody or Track.PIANO,
            source=(source.bar, source.notes) if source else None,
        )
        chords = constraints.chords
        if not any(chords) and Part.MELODY in constraints.fixed_parts:
            chords = harmonization.harmonize_notes(constraints.notes, metre, tonality)
        elif not any(chords) and tonality.church_mode:
            chords = get_cadence_chords(tonality.key, form_position) or chords
        plan = _BarPlan(
            bar=bar,
            position=position,
            form_position=form_position,
            tonality=tonality,
            outline=outline,
            accompaniment=composition.accompaniment,
            arrangement=arrangement,
            constraints=constraints,
            start_step=self._step,
        )
        return _replace_chords(plan, chords, self._step)

    def _accept_note(self, note: arranger.BarNote, barline_step: int) -> bool:
        """Reject a bass note that overlaps the previous one after a mid-bar change, since the bass is monophonic."""
        if note.track != Track.BASS:
            return True
        start, end = self._bass_spans[-1] if self._bass_spans else (-1, 0.0)
        if start >= barline_step and end > barline_step + note.onset:
            return False
        self._bass_spans.append((barline_step + note.onset, barline_step + note.onset + note.steps))
        return True

    def _precompute(self, section: form.Section, request: ComposeRequest) -> None:
        """Evolve the next section or the next scene's theme into the generator's cache, before a bar line needs it."""
        self._is_scene_turn = not self._is_scene_turn  # alternate, so that no passage waits for both
        if self._is_scene_turn:
            form.create_scene(self._seed, section.archive, request)
        else:
            form.select_composition(self._seed, form.build_next_section(self._seed, section, request), request)


def _replace_chords(plan: _BarPlan, chords: tuple[Chord | None, Chord | None], start_step: int) -> _BarPlan:
    outline = harmonization.impose_chords(plan.outline, chords)
    first, second = outline.harmonies
    bar = replace(plan.bar, chords=(first.chord, second.chord))
    return replace(plan, bar=bar, outline=outline, start_step=start_step, notes=list(plan.notes))


def _apply_constraints(plan: _BarPlan, request: ComposeRequest) -> list[arranger.BarNote]:
    """Return the bar's arranged notes, with those of fixed parts replaced and those of silent parts removed."""
    notes = _arrange_bar(plan, request)
    if variation := plan.arrangement.request.track_variation:
        track, count = variation
        varied_notes = _arrange_bar(_vary_plan(plan, count), request)
        notes = [note for note in notes if note.track != track] + [note for note in varied_notes if note.track == track]
    constraints = plan.constraints
    excluded_parts = constraints.fixed_parts | request.constraints.silent_parts
    notes = [
        note
        for note in notes
        if Part[note.track.name] not in excluded_parts and not (note.is_melody and Part.MELODY in excluded_parts)
    ]
    for note in constraints.notes:
        onset = round(note.start_beat * STEPS_PER_BEAT)
        notes.append(
            arranger.BarNote(note.track, note.pitch, note.velocity, onset, note.beats * STEPS_PER_BEAT, note.is_melody)
        )
    return list({(note.track, note.pitch, note.onset): note for note in notes}.values())


def _vary_plan(plan: _BarPlan, count: int) -> _BarPlan:
    """Return `plan` with other figures, alternately denser and sparser, and its melody's pitches in retrograde."""
    rng = np.random.default_rng(count)
    accompaniment = original = plan.accompaniment
    while accompaniment.arpeggio == original.arpeggio or accompaniment.bass_line == original.bass_line:
        accompaniment = Accompaniment.sample(rng)
    accompaniment = replace(accompaniment, density_offset=2.0 if count % 2 else -2.0)
    melody = plan.outline.melody
    pitches = [pitch for *_, pitch in melody][:: -1 if count % 2 else 1]
    melody = tuple((onset, length, pitch) for (onset, length, _), pitch in zip(melody, pitches, strict=True))
    return replace(plan, accompaniment=accompaniment, outline=replace(plan.outline, melody=melody))


def _arrange_bar(plan: _BarPlan, request: ComposeRequest) -> list[arranger.BarNote]:
    is_cadence = plan.form_position.is_cadence
    ensemble = arranger.select_ensemble(request, form.Role.THEME if is_cadence else plan.position.section.role)
    if plan.form_position == FormPosition.LAST:
        beats = (request.end_beat or 0.0) - plan.bar.start_beat
        steps = max(1.0, beats) * STEPS_PER_BEAT if beats > 0 else plan.bar.metre.steps
        crash = [
            arranger.build_drum_note(pitch, 84, 0) for pitch in (arranger.KICK, arranger.CRASH) if ensemble.has_drums
        ]
        return arranger.arrange_final_chord(plan.outline, ensemble, steps) + crash
    bar_context = arranger.BarContext(
        outline=plan.outline,
        accompaniment=plan.accompaniment,
        ensemble=ensemble,
        valence=request.mood.valence,
        bar=plan.position.bar,
    )
    drum_notes = arranger.arrange_drums(bar_context, request.style) if ensemble.has_drums else []
    return arranger.arrange_pitched_parts(bar_context) + drum_notes


def _convert_note(note: arranger.BarNote, barline_step: int) -> Note:
    start_beat = (barline_step + note.onset) / STEPS_PER_BEAT
    beats = note.steps / STEPS_PER_BEAT
    return Note(note.track, note.pitch, round(note.velocity), start_beat, beats, note.is_melody)
