"""The checkpoint as a Composer: its token stream is split into beats, with no bars."""

import math
from dataclasses import replace
from pathlib import Path

from vgmc.compose.protocol import REWIND_BEATS, ComposeRequest, Passage
from vgmc.compose.thesis.generation import TokenGenerator
from vgmc.compose.thesis.inference import load_model
from vgmc.compose.thesis.sequence import SamplingParameters, TokenSequence
from vgmc.compose.thesis.tokenizer import SHIFTS_MS, VELOCITIES, TimedNote
from vgmc.mood.types import Mood
from vgmc.score.notes import Note

UNCONDITIONED_TOKENS = 512  # per sequence, in algorithm 5.3
_MAX_NOTE_MS = 8000
_LOOKAHEAD_MS = 4000
_LOOKAHEAD_GROWTH_TOKENS = 8  # per call, in addition to about 30 for a beat; more could miss the deadline
_FADE_BEATS = 4
_FINAL_VELOCITY_GAIN = 0.4


class ThesisComposer:
    """A note's duration is known only once its note-off is sampled, so the tokens run ahead of the passages.

    With `realtime`, that lookahead grows a little in each call, which keeps the latency of a change low, and a note
    that ends beyond it gets an estimated duration. Otherwise generation continues until every note-off.
    """

    def __init__(self, directory: Path, seed: int, realtime: bool = True) -> None:
        model = load_model(directory)
        self._generator = TokenGenerator(model, seed)
        self._is_realtime = realtime
        self._is_conditioned = model.config.mood_width > 0
        self._sequences: list[TokenSequence] = []
        self._beat = 0.0  # where the next passage starts
        self._ended_beat = -math.inf

    def compose(self, request: ComposeRequest) -> Passage:
        start_beat = self._beat
        end_beat = math.floor(self._beat) + 1.0
        mood = request.mood if self._is_conditioned else Mood()
        parameters = SamplingParameters(mood, request.temperature, request.variation)
        if not self._can_continue(request):
            self._start_sequence(start_beat, request, parameters)
        sequence = self._sequences[-1]
        sequence.discard_stale_steps(start_beat, parameters)
        notes = self._generate_notes(sequence, parameters, start_beat, end_beat)
        while sequence.end_ms < sequence.convert_to_ms(end_beat):  # the sequence is full, so start the next
            sequence = self._start_sequence(sequence.convert_to_beat(sequence.end_ms), request, parameters)
            notes += self._generate_notes(sequence, parameters, sequence.start_beat, end_beat)
        last_beat = math.inf if request.end_beat is None else max(end_beat, request.end_beat)
        self._beat = end_beat
        is_final = last_beat == end_beat
        if is_final:
            self._ended_beat = end_beat
        faded = tuple(_apply_fade(note, last_beat) for note in notes)
        return Passage(
            start_beat=start_beat,
            end_beat=end_beat,
            notes=faded,
            bpm=request.bpm or sequence.bpm,
            bar=None,
            final=is_final,
        )

    def rewind(self, beat: float) -> None:
        """Keep the tokens: most changes do not affect SamplingParameters, and resampling is slow."""
        self._beat = min(beat, self._beat)
        self._sequences = [sequence for sequence in self._sequences if sequence.start_beat < self._beat]
        if self._beat < self._ended_beat:
            self._ended_beat = -math.inf

    def _can_continue(self, request: ComposeRequest) -> bool:
        if not self._sequences or self._beat == self._ended_beat:
            return False
        sequence = self._sequences[-1]
        restarts = self._is_conditioned and request.requires_restart(sequence.opening_mood)
        return request.primer == sequence.primer and not restarts

    def _start_sequence(self, beat: float, request: ComposeRequest, parameters: SamplingParameters) -> TokenSequence:
        while len(self._sequences) > 1 and self._sequences[1].start_beat < beat - REWIND_BEATS:
            del self._sequences[0]
        self._sequences.append(TokenSequence(beat, request.primer, parameters))
        return self._sequences[-1]

    def _is_full(self, sequence: TokenSequence) -> bool:
        return not self._is_conditioned and sequence.length - sequence.prompt_length >= UNCONDITIONED_TOKENS

    def _generate_notes(
        self, sequence: TokenSequence, parameters: SamplingParameters, start_beat: float, end_beat: float
    ) -> list[Note]:
        """Return the notes of `sequence` that start in [start_beat, end_beat)."""
        start_ms = sequence.convert_to_ms(start_beat)
        end_ms = sequence.convert_to_ms(end_beat)

        def generate_until(ms: float, max_token_count: float = math.inf) -> None:
            max_length = sequence.length + max_token_count
            while sequence.end_ms < ms and sequence.length < max_length and not self._is_full(sequence):
                self._generator.generate_token(sequence, parameters)

        def decode_recent_notes() -> tuple[list[TimedNote], list[TimedNote]]:
            recent = sequence.decode_from(start_ms - _MAX_NOTE_MS)
            return recent, [note for note in recent if start_ms <= note.start_ms < end_ms]

        lookahead_tokens = sequence.count_steps_from(start_ms) + _LOOKAHEAD_GROWTH_TOKENS
        generate_until(end_ms)
        if self._is_realtime:
            generate_until(end_ms + _LOOKAHEAD_MS, lookahead_tokens - sequence.count_steps_from(end_ms))
        else:
            while not self._is_full(sequence) and any(
                _is_open(note, sequence.end_ms) for note in decode_recent_notes()[1]
            ):
                generate_until(sequence.end_ms + 1)
        recent, passage_notes = decode_recent_notes()
        reference_notes = [] if self._is_full(sequence) else recent  # a full sequence ends its notes
        return [
            _convert_note(sequence, note, _estimate_duration_ms(note, sequence.end_ms, reference_notes))
            for note in passage_notes
        ]


def _is_open(note: TimedNote, generated_ms: int) -> bool:
    return note.end_ms is None and generated_ms - note.start_ms < _MAX_NOTE_MS


def _estimate_duration_ms(note: TimedNote, generated_ms: int, reference_notes: list[TimedNote]) -> int:
    """Without a note-off, use the latest of `reference_notes` on the same track that is at least as long."""
    ms = (generated_ms if note.end_ms is None else note.end_ms) - note.start_ms
    if note.end_ms is None:
        durations_ms = (
            other.end_ms - other.start_ms
            for other in reference_notes[::-1]
            if other.end_ms and other.track == note.track
        )
        ms = next((duration_ms for duration_ms in durations_ms if duration_ms >= ms), ms)
    return min(_MAX_NOTE_MS, max(SHIFTS_MS.step, ms))


def _convert_note(sequence: TokenSequence, note: TimedNote, ms: int) -> Note:
    start_beat = sequence.convert_to_beat(note.start_ms)
    beats = sequence.convert_to_beat(note.start_ms + ms) - start_beat
    return Note(note.track, note.pitch, VELOCITIES[note.track], start_beat, beats)


def _apply_fade(note: Note, last_beat: float) -> Note:
    """Fade out toward `last_beat`, since the network cannot be conditioned on a cadence."""
    remaining_beats = last_beat - note.start_beat
    gain = min(1.0, _FINAL_VELOCITY_GAIN + (1 - _FINAL_VELOCITY_GAIN) * remaining_beats / _FADE_BEATS)
    return replace(note, velocity=round(note.velocity * gain), beats=min(note.beats, remaining_beats))
