"""Inference with a chart model's three ONNX graphs: the audio encoder, the onset GRU and the action GRU."""

from dataclasses import dataclass

import numpy as np

from vgmc.chart.beat_grid import GridSteps
from vgmc.chart.encoding import encode_rhythm, get_context_frames
from vgmc.chart.spectrogram import compute_flux, is_audible
from vgmc.models import store
from vgmc.models.onnx_session import open_session

DEFAULT_MODEL_NAME = "autoosu"
GRAPH_FILE_NAMES = ("listener.onnx", "onsets.onnx", "actions.onnx")
_BLOCK_FRAMES = 4096
_MARGIN_FRAMES = 260  # the encoder's receptive field on each side


@dataclass(frozen=True, eq=False, kw_only=True)
class AudioEncoding:
    features: np.ndarray  # [frames, features]
    beat_probabilities: np.ndarray  # [frames, 2]: of a beat, and of a downbeat
    flux: np.ndarray  # [frames]
    is_audible: np.ndarray  # [frames]


class ChartModel:
    def __init__(self, name: str = DEFAULT_MODEL_NAME) -> None:
        directory = store.find_model("chart", name)
        self._encoder, self._onsets, self._actions = (open_session(directory / graph) for graph in GRAPH_FILE_NAMES)

    def encode_audio(self, spectrograms: np.ndarray) -> AudioEncoding:
        outputs = []
        for start in range(0, len(spectrograms), _BLOCK_FRAMES):
            margin = min(start, _MARGIN_FRAMES)
            block = spectrograms[None, start - margin : start + _BLOCK_FRAMES + _MARGIN_FRAMES].astype(np.float32)
            outputs.append([array[0, margin:][:_BLOCK_FRAMES] for array in self._encoder.run(None, {"spectra": block})])
        features, logits = map(np.concatenate, zip(*outputs, strict=True))
        return AudioEncoding(
            features=features,
            beat_probabilities=(1 + np.tanh(logits / 2)) / 2,  # a sigmoid that cannot overflow
            flux=compute_flux(spectrograms),
            is_audible=is_audible(spectrograms),
        )

    def predict_onsets(self, encoding: AudioEncoding, steps: GridSteps, stars: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each step's onset logit, and its context vector for `predict_action`."""
        features = encoding.features[get_context_frames(steps.seconds, len(encoding.features))]
        inputs = {"sound": features.reshape(len(steps), -1)} | encode_rhythm(steps, stars)
        logits, contexts = self._onsets.run(None, {name: array[None] for name, array in inputs.items()})
        return logits[0], contexts[0]

    def predict_action(
        self, context: np.ndarray, previous_action: int, key_state: np.ndarray, is_onset: bool, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one step's 256 action logits and the GRU's next hidden state. `state` is None at the first step."""
        if state is None:
            state = np.zeros(self._actions.get_inputs()[-1].shape, np.float32)
        inputs = {
            "context": context[None, None],
            "previous": np.array([[previous_action]], np.int64),
            "fingers": key_state[None, None],
            "is_onset": np.array([[is_onset]], np.float32),
            "state": state,
        }
        logits, next_state = self._actions.run(None, inputs)
        return logits[0, 0], next_state
