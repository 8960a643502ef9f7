"""Few-shot correction: frames that resemble a labelled example take its mood."""

import re
from collections.abc import Sequence

import cv2
import numpy as np

from vgmc.errors import UserError
from vgmc.mood.types import LabelledExample, Mood
from vgmc.vision.estimator import Estimator
from vgmc.vision.frame import validate_size
from vgmc.vision.preprocessing import resize_to_square

_JPEG_SIZE = re.compile(rb"\xff[\xc0-\xc2\xc9\xca]\0[\x0b\x11\x14]\x08(..)(..)", re.DOTALL)  # the frame header
_SAME_VIEW_SIMILARITY = 0.97
_TEMPERATURE = 0.05  # an example this much less similar than the nearest has 1/e of its weight


def create_example(image: np.ndarray, mood: Mood) -> LabelledExample:
    _, jpeg = cv2.imencode(
        ".jpg", cv2.cvtColor(resize_to_square(image), cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92]
    )
    return LabelledExample(jpeg.tobytes(), mood.clip())


class FewShotCorrector:
    """Nearest-neighbour regression on the features that `estimator` computes for the examples."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator
        self._embeddings: dict[bytes, np.ndarray] = {}
        self._features = self._moods = np.zeros((0, 0))

    def set_examples(self, examples: Sequence[LabelledExample]) -> None:
        """Replace the examples. Only new images run through the network."""
        numbers = {example.jpeg: number for number, example in enumerate(examples, 1)}
        self._embeddings = {
            jpeg: self._embeddings[jpeg] if jpeg in self._embeddings else self._embed(jpeg, number)
            for jpeg, number in numbers.items()
        }
        # A newer example of the same view replaces the older one.
        distinct: list[LabelledExample] = []
        for example in reversed(examples):
            if all(
                self._embeddings[example.jpeg] @ self._embeddings[newer.jpeg] < _SAME_VIEW_SIMILARITY
                for newer in distinct
            ):
                distinct.append(example)
        self._features = np.array([self._embeddings[example.jpeg] for example in distinct])
        self._moods = np.array([(example.mood.valence, example.mood.arousal) for example in distinct])

    def correct_mood(self, mood: Mood, features: np.ndarray) -> tuple[Mood, float]:
        """Return `mood` blended with the examples nearest to `features`, and the examples' weight, from 0 to 1."""
        if not len(self._moods):
            return mood, 0.0
        similarities = self._features @ _normalize(features)
        low = self._estimator.min_similarity
        high = self._estimator.full_similarity
        weight = float(np.clip((similarities.max() - low) / (high - low), 0, 1))
        example_mood = np.average(
            self._moods, axis=0, weights=np.exp((similarities - similarities.max()) / _TEMPERATURE)
        )
        valence, arousal = weight * example_mood + (1 - weight) * np.array([mood.valence, mood.arousal])
        return Mood(float(valence), float(arousal)), weight

    def _embed(self, jpeg: bytes, number: int) -> np.ndarray:
        for height, width in _JPEG_SIZE.findall(jpeg):  # OpenCV would allocate gigabytes for a forged size
            validate_size(f"The image of taught example {number}", int.from_bytes(width), int.from_bytes(height))
        pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
        if pixels is None:
            raise UserError(f"The image of taught example {number} is damaged. Remove it from the preset.")
        return _normalize(
            self._estimator.predict_mood(resize_to_square(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))).features
        )


def _normalize(features: np.ndarray) -> np.ndarray:
    return features / (np.linalg.norm(features) + 1e-9)
