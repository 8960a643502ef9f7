"""A contiguous token sequence that starts with a primer, aligned to the engine's beats."""

from bisect import bisect_left
from dataclasses import dataclass

from vgmc.compose.thesis.tokenizer import START, TimedNote, Token, decode_notes, encode_primer
from vgmc.mood.types import Mood
from vgmc.score.primer import Primer

_DEFAULT_BPM = 120.0  # without a primer, a beat is only a unit of time
_HISTORY_STEPS = 8192  # covers a context window and the longest rewind


def get_reference_bpm(primer: Primer | None) -> float:
    """Return the tempo that converts a sequence's milliseconds to beats."""
    return primer.bpm if primer else _DEFAULT_BPM


@dataclass(frozen=True, slots=True)
class SamplingParameters:
    """The fields of a ComposeRequest that can change from one token to the next."""

    mood: Mood
    temperature: float
    variation: int


@dataclass(frozen=True, slots=True)
class SequenceStep:
    token: Token
    ms: int  # from the start of the sequence; negative in the primer
    parameters: SamplingParameters
    narrow_step_count: int = 0  # consecutive steps with a small nucleus, including this one


class TokenSequence:
    """The primer's tokens are the prompt: they are context, and are not played."""

    def __init__(self, start_beat: float, primer: Primer | None, parameters: SamplingParameters) -> None:
        self.start_beat = start_beat
        self.primer = primer
        self.opening_mood = parameters.mood
        self.bpm = get_reference_bpm(primer)
        self.steps: list[SequenceStep] = []
        tokens = encode_primer(primer) if primer else [START]
        now_ms = -sum(token.ms for token in tokens)
        for token in tokens:
            self.steps.append(SequenceStep(token, now_ms, parameters))
            now_ms += token.ms
        self.prompt_length = self.length = len(tokens)  # includes steps that have been evicted from `steps`

    @property
    def end_ms(self) -> int:
        return self.steps[-1].ms + self.steps[-1].token.ms

    def convert_to_beat(self, ms: float) -> float:
        return self.start_beat + ms * self.bpm / 60_000

    def convert_to_ms(self, beat: float) -> float:
        return (beat - self.start_beat) * 60_000 / self.bpm

    def count_steps_from(self, ms: float) -> int:
        """Return the number of steps at or after `ms`."""
        return len(self.steps) - bisect_left(self.steps, ms, key=lambda step: step.ms)

    def append_step(self, step: SequenceStep) -> None:
        self.steps.append(step)
        self.length += 1
        if len(self.steps) > 2 * _HISTORY_STEPS:
            del self.steps[:-_HISTORY_STEPS]

    def discard_stale_steps(self, beat: float, parameters: SamplingParameters) -> None:
        """Truncate at the first step from `beat` on that was not sampled with `parameters`.

        A time shift that crosses `beat` is kept.
        """
        start_index = len(self.steps) - min(
            self.length - self.prompt_length, self.count_steps_from(self.convert_to_ms(beat))
        )
        stale_index = next(
            (index for index in range(start_index, len(self.steps)) if self.steps[index].parameters != parameters),
            len(self.steps),
        )
        self.length -= len(self.steps) - stale_index
        del self.steps[stale_index:]

    def decode_from(self, from_ms: float) -> list[TimedNote]:
        steps = self.steps[-max(1, self.count_steps_from(from_ms)) :]
        return decode_notes((step.token for step in steps), steps[0].ms)
