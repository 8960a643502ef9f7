"""The decode loop: top-p sampling of one token at a time, with a new prefill whenever the KV cache is full."""

import numpy as np

from vgmc.compose.thesis.inference import CachedModel
from vgmc.compose.thesis.sequence import SamplingParameters, SequenceStep, TokenSequence
from vgmc.mood.types import Mood
from vgmc.score.midi_writer import beats_to_ticks

_TEMPERATURE = 1.2
_TOP_P = 0.7
_MAX_NARROW_NUCLEUS_SIZE = 2
# In the published rule, consecutive steps with a small nucleus raise the temperature. These values are vgmc's own.
_MAX_NARROW_STEPS = 3
_TEMPERATURE_GAIN_PER_STEP = 0.05
_MAX_TEMPERATURE_GAIN = 3.0
MAX_TOKENS_PER_BEAT = 192  # over six times the usual; beyond it only time shifts are sampled, so time advances


class TokenGenerator:
    def __init__(self, model: CachedModel, seed: int) -> None:
        self._model = model
        self._seed = seed % 2**64
        kinds = np.array([token.kind for token in model.tokens])
        self._default_mask = np.where(kinds == "special", -np.inf, 0)
        self._time_shift_mask = np.where(kinds == "shift", 0, -np.inf)
        self._sequence: TokenSequence | None = None  # the sequence in the KV cache
        self._context_start = 0  # index of its first cached step

    def generate_token(self, sequence: TokenSequence, parameters: SamplingParameters) -> None:
        """Sample one token, and append it to `sequence`."""
        recent_steps = sequence.steps[-MAX_TOKENS_PER_BEAT:]
        is_at_token_limit = (
            len(recent_steps) == MAX_TOKENS_PER_BEAT and sequence.end_ms - recent_steps[0].ms < 60_000 / sequence.bpm
        )
        mask = self._time_shift_mask if is_at_token_limit else self._default_mask
        logits = self._compute_logits(sequence, parameters.mood) + mask
        seed = [self._seed, parameters.variation, beats_to_ticks(sequence.start_beat), sequence.length]
        quantile = np.random.default_rng(seed).random()
        index, narrow_step_count = sample_token(
            logits, parameters.temperature, sequence.steps[-1].narrow_step_count, quantile
        )
        sequence.append_step(SequenceStep(self._model.tokens[index], sequence.end_ms, parameters, narrow_step_count))

    def _compute_logits(self, sequence: TokenSequence, mood: Mood) -> np.ndarray:
        model = self._model
        context_length = sequence.length - self._context_start
        prefill_length = min(sequence.length, model.config.window // 3)
        # A rollback shortens the context, which is reused unless it is under a quarter of a prefill.
        if sequence is self._sequence and prefill_length // 4 < context_length <= model.config.window:
            model.length = min(model.length, context_length - 1)
        else:
            self._sequence = sequence
            self._context_start = sequence.length - prefill_length
            context_length = prefill_length
            model.length = 0
        return model.append_tokens([step.token for step in sequence.steps[model.length - context_length :]], mood)[-1]


def sample_token(logits: np.ndarray, temperature: float, narrow_step_count: int, quantile: float) -> tuple[int, int]:
    """Return a token index by top-p sampling, and the updated `narrow_step_count`.

    `temperature` scales the published value, masked `logits` are -inf, and `quantile` is uniform in [0, 1).
    """
    gain = min(_MAX_TEMPERATURE_GAIN, 1 + _TEMPERATURE_GAIN_PER_STEP * max(0, narrow_step_count - _MAX_NARROW_STEPS))
    order = np.argsort(-logits, kind="stable")
    scores = logits[order].astype(np.float64) / (_TEMPERATURE * temperature * gain)
    cumulative_mass = np.exp(scores - scores[0]).cumsum()
    nucleus_size = int(np.searchsorted(cumulative_mass, _TOP_P * cumulative_mass[-1])) + 1
    index = order[np.searchsorted(cumulative_mass, quantile * cumulative_mass[nucleus_size - 1])]
    return int(index), narrow_step_count + 1 if nucleus_size <= _MAX_NARROW_NUCLEUS_SIZE else 0
