"""Checks that the selected models and primer load, and that this machine runs them fast enough."""

import time
from itertools import islice

from vgmc.compose.registry import open_composer
from vgmc.doctor.results import CheckResult, CheckResults, run_checks
from vgmc.models.store import get_download_hint
from vgmc.mood.types import READINGS_PER_SECOND, Mood
from vgmc.pipeline.configs import build_compose_request, load_selected_primer
from vgmc.settings.parameters import Settings
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings

_BUSY_MOOD = Mood(0.0, 0.9)  # the highest note density
_MUSIC_SECONDS = 12
_VIDEO_SECONDS = 3
_MAX_CPU_LOAD = 0.7  # of one core; recomposing after a mood change needs the remainder
_SLEEP_COUNT = 200
_SLEEP_SECONDS = 0.001
_MAX_LATENESS_SECONDS = 0.003


def check_models(settings: Settings) -> CheckResults:
    return run_checks(lambda: _check_composer(settings), lambda: _check_estimator(settings))


def check_timing() -> CheckResults:
    """Measure how late `time.sleep` returns, which bounds the accuracy of MIDI output."""
    delays_seconds = []
    for _ in range(_SLEEP_COUNT):
        due_seconds = time.perf_counter() + _SLEEP_SECONDS
        time.sleep(_SLEEP_SECONDS)
        delays_seconds.append(time.perf_counter() - due_seconds)
    p95_seconds = sorted(delays_seconds)[_SLEEP_COUNT * 95 // 100]
    text = f"95% of timers fire within {1000 * p95_seconds:.1f} ms."
    if p95_seconds <= _MAX_LATENESS_SECONDS:
        yield CheckResult("ok", text)
    else:
        yield CheckResult("note", f"{text} Notes may be as late: close busy programs, and turn off power saving.")


def _check_composer(settings: Settings) -> CheckResults:
    composer = open_composer(settings.composer, 0)
    request = build_compose_request(settings, _BUSY_MOOD, load_selected_primer(settings))
    composer.compose(request)  # the first passage also reads the primer
    start_cpu_seconds = time.process_time()
    played_seconds = 0.0
    while played_seconds < _MUSIC_SECONDS:
        passage = composer.compose(request)
        played_seconds += (passage.end_beat - passage.start_beat) * 60 / passage.bpm
    cpu_load = (time.process_time() - start_cpu_seconds) / played_seconds
    yield _evaluate_cpu_load(
        f"The composer {settings.composer} plays busy music", cpu_load, "Choose another, or a slower tempo."
    )


def _check_estimator(settings: Settings) -> CheckResults:
    from vgmc.vision.frame_analyzer import FrameAnalyzer
    from vgmc.vision.inputs.demo import Demo  # imported lazily: these load OpenCV

    if advice := get_download_hint():
        yield CheckResult("note", advice)
    if not parse_source(settings.source).is_video:
        return
    analyzer = FrameAnalyzer(VisionSettings(settings.vision, examples=settings.examples))
    start_cpu_seconds = time.process_time()
    for frame in islice(Demo().iter_frames(36.0), _VIDEO_SECONDS * READINGS_PER_SECOND):
        analyzer.analyze_frame(frame, frame.seconds)
    cpu_load = (time.process_time() - start_cpu_seconds) / _VIDEO_SECONDS
    yield _evaluate_cpu_load(
        f"The estimator {analyzer.estimator.name} reads the demo", cpu_load, "Set vision to builtin."
    )


def _evaluate_cpu_load(description: str, cpu_load: float, advice: str) -> CheckResult:
    text = f"{description} in {cpu_load:.0%} of one core."
    if cpu_load > _MAX_CPU_LOAD:
        return CheckResult("problem", f"{text} That is too slow. {advice}")
    return CheckResult("ok", text)
