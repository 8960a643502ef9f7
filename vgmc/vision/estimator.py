"""ONNX inference of valence and arousal from an image."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vgmc.errors import UserError
from vgmc.models.onnx_session import open_session
from vgmc.models.store import MANIFEST
from vgmc.mood.types import Mood

FORMAT_VERSION = 1
GRAPH = "model.onnx"


@dataclass(frozen=True, slots=True)
class InferenceResult:
    mood: Mood
    features: np.ndarray
    """Centred on the mean of typical images, so that the cosine between two measures their similarity."""
    state: list[np.ndarray]
    """The state of each temporal filter."""


class Estimator:
    """Runs the model in `directory`. Its graph takes `pixels`, and, if it is temporal, `carry` and each `past`."""

    def __init__(self, directory: Path) -> None:
        self.name = directory.name
        try:
            manifest = json.loads((directory / MANIFEST).read_bytes())
            if manifest["version"] > FORMAT_VERSION:
                raise UserError(f"The model in {directory} comes from a newer vgmc. Update vgmc.")
            self.interval_seconds = 1 / float(manifest["looks_per_second"])
            self.min_similarity, self.full_similarity = (float(value) for value in manifest["likeness"])
            if not (0 < self.interval_seconds < math.inf and -1 <= self.min_similarity < self.full_similarity <= 1):
                raise ValueError("a number is out of range")
        except (OSError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
            raise UserError(f"{directory / MANIFEST} is damaged. Install or train that model again.") from error
        self._session = open_session(directory / GRAPH)
        self._past_inputs = [node for node in self._session.get_inputs() if node.name.startswith("past")]
        self.is_temporal = bool(self._past_inputs)

    def predict_mood(self, image: np.ndarray, previous: InferenceResult | None = None) -> InferenceResult:
        """Run on an `image` from `resize_to_square`: as a still, or as the frame after the result `previous`."""
        inputs = {"pixels": image[None]}
        if self.is_temporal:
            state = previous.state if previous else [np.zeros(past.shape, np.float32) for past in self._past_inputs]
            inputs |= {past.name: value for past, value in zip(self._past_inputs, state, strict=True)}
            inputs["carry"] = np.array(previous is not None, np.float32)
        try:
            mood, features, *state = self._session.run(None, inputs)
            valence, arousal = np.asarray_chkfinite(mood[0]).tolist()
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(f"The model {self.name} gives no mood for an image. Install or train it again.") from error
        return InferenceResult(Mood(valence, arousal), features[0], state)
