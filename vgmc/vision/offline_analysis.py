"""Analysis of files and directories as fast as they decode. The same input and settings give the same readings."""

import csv
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path
from statistics import fmean

import numpy as np

from vgmc.audio.sound_analysis import analyze_track
from vgmc.errors import UserError
from vgmc.mood.curve import Curve, Point
from vgmc.mood.playable_curve import MAX_DURATION_SECONDS
from vgmc.mood.types import READINGS_PER_SECOND, Mood
from vgmc.progress import ProgressCallback
from vgmc.vision.frame import Clip, Frame, Frames, resize
from vgmc.vision.frame_analyzer import FrameAnalyzer, FrameMeasurer
from vgmc.vision.inputs.decoder import VideoFile
from vgmc.vision.inputs.demo import Demo
from vgmc.vision.inputs.frame_sources import Playhead
from vgmc.vision.motion import compute_frame_distance, downscale
from vgmc.vision.source import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Source, parse_source, validate_source
from vgmc.vision.types import Reading, VisionSettings

_THUMBNAIL_SIZE = (48, 36)
_FADE_READING_COUNT = 30  # a slow fade, and the time until the estimator has caught up
_TAIL_SECONDS = 1.0
_FRAMES_AHEAD = 6
_READINGS_AHEAD = 30  # enough to keep the inference threads busy


@dataclass(frozen=True, slots=True)
class Cut:
    seconds: float
    """The time of the new shot's first frame."""
    strength: float


@dataclass(frozen=True, slots=True)
class Analysis:
    duration: float | None
    """Measured from the frames. None for an image, which has one reading."""
    readings: tuple[Reading, ...]
    """Ten a second, from 0."""
    cuts: tuple[Cut, ...]

    def build_curve(self) -> Curve:
        """Return the readings as a curve. A blank span holds the previous mood, or at the start takes the first one."""
        readings = _replace_fades(self.readings)
        held = next((reading for reading in readings if reading.mood), Reading(0.0))
        points = []
        for reading in readings:
            if reading.mood or reading.status:
                held = reading if reading.mood else held
                points.append(Point(reading.seconds, held.mood or Mood(), example_weight=held.example_weight))
        return Curve(tuple(points) or (Point(0.0, Mood()),))


def _replace_fades(readings: Sequence[Reading]) -> list[Reading]:
    """Give the readings of each fade from or to a blank frame the mood of its shot, as a dim frame reads as sad.

    A fade is a boundary of a blank span that has no cut. It is taken to last _FADE_READING_COUNT, or until a cut.
    """
    output = list(readings)
    for index, (previous, current) in enumerate(pairwise(readings), 1):
        if current.cut or bool(previous.mood) == bool(current.mood):
            continue
        direction = 1 if current.mood else -1
        indices = [index if current.mood else index - 1]
        while len(indices) <= _FADE_READING_COUNT and 0 <= (next_index := indices[-1] + direction) < len(readings):
            if not readings[next_index].mood or readings[max(next_index, indices[-1])].cut:
                break
            indices.append(next_index)
        for fade_index in indices:
            output[fade_index] = replace(readings[indices[-1]], seconds=readings[fade_index].seconds)
    return output


def analyze_source(
    source: Source, settings: VisionSettings, progress: ProgressCallback | None = None, moods: bool = True
) -> Analysis:
    """Analyse a recording or an image. With `moods` false, find only the cuts and the duration, with no network.

    `progress` receives the seconds analysed, and the duration in the file's header.
    """
    clip = open_clip(source)
    analyzer = FrameAnalyzer(settings) if moods else FrameMeasurer(settings)
    return analyze_clip(clip, analyzer, source.kind == "image", progress)


def measure_duration(source: Source) -> float | None:
    """Return the duration that `analyze_source` would find for the file `source`, by decoding only its end."""
    clip = open_clip(source)
    with closing(clip.iter_frames(max(0.0, (clip.duration or 0.0) - _TAIL_SECONDS))) as frames:
        playhead = Playhead(frames)
        playhead.move_to(MAX_DURATION_SECONDS)
        return playhead.end_seconds


def open_clip(source: Source) -> Clip:
    if source.kind not in ("file", "image", "demo"):
        raise UserError(f"{source.label} is not a recording. Give a video file, an image or demo.")
    validate_source(source)
    clip: Clip = Demo() if source.kind == "demo" else VideoFile(source.path)
    _validate_duration(clip.duration, source.label)
    return clip


def _validate_duration(seconds: float | None, label: str) -> None:
    if (seconds or 0) > MAX_DURATION_SECONDS:
        raise UserError(f"{label} lasts more than 24 hours. Split it first.")


def analyze_clip(
    clip: Clip, analyzer: FrameMeasurer, is_still: bool, progress: ProgressCallback | None = None
) -> Analysis:
    """Like `analyze_source`, with an `analyzer` that can be reused so that its model loads once."""
    analyzer.reset(is_still)
    readings = []
    cuts = []
    pending: deque[Callable[[], Reading]] = deque()
    with closing(_prefetch_frames(clip)) as frames:
        playhead = Playhead(frames)
        for step in count():
            seconds = step / READINGS_PER_SECOND
            passed_frames = playhead.move_to(seconds)
            previous_image = analyzer.meter.last_image
            end_seconds = playhead.end_seconds
            if step and (is_still or (end_seconds is not None and seconds >= end_seconds - 1e-6)):
                break
            # The header may understate the duration.
            _validate_duration(playhead.next_frame.seconds if playhead.next_frame else end_seconds, "The video")
            reading = replace(analyzer.measure_frame(playhead.frame, seconds), duration=clip.duration)
            if isinstance(analyzer, FrameAnalyzer):
                pending.append(analyzer.submit_inference(reading))
            if len(pending) > _READINGS_AHEAD:
                readings.append(pending.popleft()())
            if reading.cut and previous_image is not None:
                cuts.append(Cut(_find_cut_seconds(previous_image, passed_frames, analyzer), reading.cut))
            if progress:
                progress(seconds, clip.duration)
    readings += (get_result() for get_result in pending)
    if readings and not is_still and isinstance(clip, VideoFile) and analyzer.settings.audio != "off":
        offsets = analyze_track(clip.path, [reading.seconds for reading in readings])
        readings = list(map(Reading.add_sound, readings, offsets, strict=True)) if offsets else readings
    return Analysis(None if is_still else end_seconds or seconds, tuple(readings), tuple(cuts))


def _prefetch_frames(clip: Clip) -> Frames:
    """Yield the frames of `clip`, decoded ahead on another thread."""
    with closing(clip.iter_frames()) as frames, ThreadPoolExecutor(1) as decoder:

        def decode_frame() -> Frame | None:
            return next(frames, None)

        futures = deque(decoder.submit(decode_frame) for _ in range(_FRAMES_AHEAD))
        while frame := futures.popleft().result():
            futures.append(decoder.submit(decode_frame))
            yield frame


def _find_cut_seconds(previous_image: np.ndarray, passed_frames: list[Frame], analyzer: FrameMeasurer) -> float:
    """Return the time of the new shot's first frame in `passed_frames`. A reading's time is up to 100 ms later."""
    images = [previous_image, *(downscale(analyzer.cropper.crop(frame)) for frame in passed_frames)]
    return passed_frames[int(np.argmax([compute_frame_distance(*pair) for pair in pairwise(images)]))].seconds


def list_media_files(directory: Path) -> list[Path]:
    """List images and videos in `directory`, recursively, without hidden files such as macOS's `._` ones."""
    files = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )
    if not files:
        raise UserError(f"{directory} contains no images or videos. Give another directory, or one file.")
    return files


def analyze_files(
    directory: Path, paths: list[Path], analyzer: FrameAnalyzer, progress: ProgressCallback
) -> tuple[dict[str, tuple[Mood, np.ndarray]], list[UserError]]:
    """Return the mood and thumbnail of each of `paths`, by its path within `directory`, and the errors of the rest.

    Raises the first UserError if no file can be read.
    """
    results = {}
    errors = []
    for index, path in enumerate(paths):
        progress(index, len(paths))
        try:
            results[path.relative_to(directory).as_posix()] = _analyze_file(path, analyzer)
        except UserError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    return results, errors


def write_mood_table(moods: dict[str, Mood], output_path: Path) -> None:
    """Write `moods`, keyed by relative path, as the CSV `path,valence,arousal`."""
    with output_path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("path", "valence", "arousal"))
        for name, mood in moods.items():
            path = f"./{name}" if name[0] in "=+-@" else name  # a spreadsheet would run it as a formula
            writer.writerow((path, f"{mood.valence:z.3f}", f"{mood.arousal:z.3f}"))


def _analyze_file(path: Path, analyzer: FrameAnalyzer) -> tuple[Mood, np.ndarray]:
    """Return the mean mood of the file at `path` (neutral if it is blank), and a thumbnail."""
    source = parse_source(str(path.absolute()))
    readings = analyze_clip(open_clip(source), analyzer, source.kind == "image").readings
    moods = [reading.mood for reading in readings if reading.mood] or [Mood()]
    mean = Mood(fmean(mood.valence for mood in moods), fmean(mood.arousal for mood in moods))
    return mean, resize(np.zeros((1, 1, 3), np.uint8) if analyzer.image is None else analyzer.image, _THUMBNAIL_SIZE)
