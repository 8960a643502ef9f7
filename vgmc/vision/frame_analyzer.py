"""Frames to readings, for both live and offline analysis. It reads no clock."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import mean

import numpy as np

from vgmc.models.store import find_vision_model
from vgmc.mood.types import READINGS_PER_SECOND, Mood
from vgmc.vision.estimator import Estimator, InferenceResult
from vgmc.vision.few_shot import FewShotCorrector
from vgmc.vision.frame import Frame
from vgmc.vision.motion import (
    MIN_CUT_STRENGTH,
    MOTION_AROUSAL,
    MotionMeter,
    compute_frame_distance,
    compute_pixel_difference,
    downscale,
)
from vgmc.vision.preprocessing import BlankFrameDetector, FrameCropper, resize_to_square
from vgmc.vision.types import Reading, VisionSettings

BLANK_STATUS = "The video is black or has no signal, so the mood is held. Check the cable, lens cap or sender."
_STEP_SECONDS = 1 / READINGS_PER_SECOND
_EPSILON_SECONDS = 1e-6
_MAX_CUT_BUDGET = 3.0
_AVERAGED_INTERVALS = 2  # of the model's inference interval: the output varies between similar frames of one shot
_MAX_INTERVALS = 2  # between inferences while the view changes less than a cut would change it
_MAX_THREADS = 4  # more would only wait for the decoder
_MIN_DIFFERENCE = 0.1  # below this difference inference is skipped, as noise alone varies the output


class FrameMeasurer:
    """Crops one source's frames, and measures their motion, cuts and blankness. It loads no network."""

    def __init__(self, settings: VisionSettings, is_still: bool = False) -> None:
        """`is_still` marks the source as an image file, which is not mistaken for a lost signal."""
        self.settings = settings
        self.reset(is_still)

    def reset(self, is_still: bool = False) -> None:
        """Discard all history, as for a new source."""
        self.image: np.ndarray | None = None
        """The last frame, cropped."""
        self.is_blank = False
        self.meter = MotionMeter()
        self.cropper = FrameCropper(self.settings.region)
        self._is_still = is_still
        self._blank_detector = BlankFrameDetector(is_still)
        self._frame: Frame | None = None
        self._small_image = np.zeros(0)

    def measure_frame(self, frame: Frame | None, seconds: float, is_playing: bool = True) -> Reading:
        """Return the reading of `frame` without its mood, which is the expensive part."""
        if frame is None:
            self.image = None
            self._frame = None
            self.meter = MotionMeter()
            return Reading(seconds)
        cut = 0.0
        is_new = frame is not self._frame
        if is_new or self.image is None:
            self._frame = frame
            self.image = self.cropper.crop(frame)
            self._small_image = downscale(self.image)
        if is_playing or is_new:
            cut = self.meter.update(self._small_image, _STEP_SECONDS)
        reading = Reading(seconds, motion=self.meter.motion, cut=cut)
        self.is_blank = self._blank_detector.is_blank(
            self._small_image, self.meter.has_moved, _STEP_SECONDS if is_playing else 0.0
        )
        return replace(reading, status=BLANK_STATUS) if self.is_blank else reading


class FrameAnalyzer(FrameMeasurer):
    """Also estimates the mood, one frame per reading."""

    def __init__(self, settings: VisionSettings, is_still: bool = False) -> None:
        super().__init__(settings, is_still)
        self.estimator = Estimator(find_vision_model(settings.vision))
        self._corrector = FewShotCorrector(self.estimator)
        self._corrector.set_examples(settings.examples)
        self._executor = ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS), "inference")

    def reset(self, is_still: bool = False) -> None:
        super().reset(is_still)
        self._inference: Future[InferenceResult] | None = None
        self._shot_inferences: tuple[Future[InferenceResult], ...] = ()  # one for each recent reading of this shot
        self._inferred_image = self._small_image
        self._elapsed_seconds = 0.0
        self._cut_budget = _MAX_CUT_BUDGET
        self._has_cut = False

    def configure(self, settings: VisionSettings) -> None:
        """Apply `settings`, or raise UserError and keep the previous ones. `auto` is resolved again."""
        directory = find_vision_model(settings.vision)
        estimator = self.estimator if directory.name == self.estimator.name else Estimator(directory)
        corrector = self._corrector if estimator is self.estimator else FewShotCorrector(estimator)
        corrector.set_examples(settings.examples)
        has_new_region = settings.region != self.settings.region
        if estimator is not self.estimator:
            self._inference = None
        self.settings = settings
        self.estimator = estimator
        self._corrector = corrector
        if has_new_region:
            self.reset(self._is_still)

    def analyze_frame(self, frame: Frame | None, seconds: float, is_playing: bool = True) -> Reading:
        """Return the reading of `frame`. With `is_playing` false, as in a pause, the motion is not updated."""
        return self.submit_inference(self.measure_frame(frame, seconds, is_playing))()

    def submit_inference(self, reading: Reading) -> Callable[[], Reading]:
        """Start inference on the frame last measured. The returned function waits, and adds the mood to `reading`."""
        if self.image is None or self.is_blank:
            self._inference = None
            return lambda: reading
        self._has_cut |= reading.cut > 0
        if self._has_cut or self._inference is None:
            self._shot_inferences = ()
        window_length = math.ceil(_AVERAGED_INTERVALS * self.estimator.interval_seconds * READINGS_PER_SECOND)
        inferences = (*self._shot_inferences, self._schedule_inference(self.image))[-window_length:]
        self._shot_inferences = inferences
        return partial(self._complete_reading, reading, inferences)

    def _complete_reading(self, reading: Reading, inferences: Sequence[Future[InferenceResult]]) -> Reading:
        """Return `reading` with the mean mood of `inferences`, plus its motion, corrected by the examples."""
        results = [inference.result() for inference in inferences]
        valence = mean(result.mood.valence for result in results)  # exact, so that a still image reads constant
        arousal = mean(result.mood.arousal for result in results) + MOTION_AROUSAL * reading.motion
        mood, weight = self._corrector.correct_mood(Mood(valence, arousal).clip(), results[-1].features)
        return replace(reading, mood=mood, example_weight=weight)

    def _schedule_inference(self, image: np.ndarray) -> Future[InferenceResult]:
        """Return the latest inference, starting one at the model's rate, or after a cut while the budget allows."""
        interval = self.estimator.interval_seconds
        self._elapsed_seconds += _STEP_SECONDS
        self._cut_budget = min(_MAX_CUT_BUDGET, self._cut_budget + _STEP_SECONDS / interval / 2)
        is_due = self._inference is not None and self._is_inference_due()
        if self._inference and not is_due and not (self._has_cut and self._cut_budget >= 1):
            return self._inference
        if self._inference is not None and not is_due:
            self._cut_budget -= 1
        excess_seconds = self._elapsed_seconds - interval  # carried over where `interval` is not a multiple of the step
        self._elapsed_seconds = excess_seconds if 0 < excess_seconds < _STEP_SECONDS - _EPSILON_SECONDS else 0.0
        previous = self._inference if self.estimator.is_temporal and not self._has_cut else None
        self._inference = self._executor.submit(_run_inference, self.estimator, resize_to_square(image), previous)
        self._inferred_image = self._small_image
        self._has_cut = False
        return self._inference

    def _is_inference_due(self) -> bool:
        """Return whether the view has changed enough for the time since the last inference."""
        interval_count = (self._elapsed_seconds + _EPSILON_SECONDS) / self.estimator.interval_seconds
        if interval_count < 1 or compute_pixel_difference(self._inferred_image, self._small_image) <= _MIN_DIFFERENCE:
            return False
        return (
            interval_count >= _MAX_INTERVALS
            or self.estimator.is_temporal  # its filters were trained at a fixed interval
            or compute_frame_distance(self._inferred_image, self._small_image) > MIN_CUT_STRENGTH
        )


def _run_inference(
    estimator: Estimator, image: np.ndarray, previous: Future[InferenceResult] | None
) -> InferenceResult:
    return estimator.predict_mood(image, previous.result() if previous else None)
