"""Checks the video source, cameras, screens, the audio device and the SoundFont. Media libraries load lazily."""

import sys
import threading
import time

from vgmc.doctor.results import CheckResult, CheckResults, run_checks
from vgmc.engine.monitor_controller import MonitorController
from vgmc.engine.source_controller import load_source
from vgmc.errors import UserError
from vgmc.pipeline.configs import build_sequencer_config
from vgmc.score.notes import Track
from vgmc.settings.parameters import Settings
from vgmc.vision.types import VisionSettings

_FRAME_TIMEOUT_SECONDS = 5.0  # a camera's first frames are black


def check_video(settings: Settings) -> CheckResults:
    return run_checks(lambda: _check_source(settings), _list_video_devices)


def check_sound(settings: Settings) -> CheckResults:
    return run_checks(
        lambda: _check_output_device(settings),
        lambda: _check_soundfont(settings),
        lambda: _check_silenced_tracks(settings),
    )


def _check_source(settings: Settings) -> CheckResults:
    from vgmc.vision.live_analysis import LiveAnalyzer

    source = load_source(settings).source
    if not source.is_video:
        yield CheckResult("ok", f"The source is {source.label}, which needs no video.")
        return
    with LiveAnalyzer(source, VisionSettings(settings.vision, settings.region, ca_file=settings.ca_file)) as analyzer:
        deadline_seconds = time.perf_counter() + _FRAME_TIMEOUT_SECONDS
        reading = next(
            reading for reading in analyzer if reading.mood or reading.ended or time.perf_counter() > deadline_seconds
        )
    if reading.mood:
        yield CheckResult("ok", f"The source {source.label} delivers video.")
    elif source.is_live:
        yield CheckResult("problem", f"The source {source.label} delivers no video. {reading.status}".strip())
    else:
        yield CheckResult("note", f"The source {source.label} starts blank. The mood is neutral until it has content.")


def _list_video_devices() -> CheckResults:
    """List cameras and screens without opening them, which would freeze some capture cards."""
    from vgmc.vision.inputs.camera import list_cameras
    from vgmc.vision.inputs.screen import list_screens

    names = ", ".join(camera.name for camera in list_cameras())
    yield CheckResult("ok", f"Cameras: {names}.") if names else CheckResult("note", "No camera is connected.")
    try:
        yield CheckResult("ok", f"Screens: {', '.join(f'{width}x{height}' for width, height in list_screens())}.")
    except UserError as error:
        yield CheckResult("note", str(error))


def _check_output_device(settings: Settings) -> CheckResults:
    from vgmc.audio.output_device import OutputDevice

    is_on = MonitorController(settings, threading.RLock()).is_on
    try:
        with OutputDevice(settings.monitor_device) as device:
            yield CheckResult("ok", f"The monitor {'plays' if is_on else 'is off, and would play'} on {device.name}.")
    except UserError as error:
        if is_on:
            raise
        yield CheckResult("note", f"The monitor is off. If it were on: {error}")


def _check_soundfont(settings: Settings) -> CheckResults:
    from vgmc.audio.soundfont import find_soundfont, render_scale

    path = find_soundfont(settings.soundfont)
    if not render_scale(path, Track.PIANO, pitches=[60], seconds=0.2, gap_seconds=0.0).any():
        raise UserError(f"The SoundFont {path} makes no sound for the piano. Give a General MIDI .sf2 file.")
    advice = ""
    if settings.soundfont is None and path == find_soundfont("builtin") and sys.platform == "linux":
        advice = " For better instruments, install FluidR3: `sudo apt install fluid-soundfont-gm`."
    yield CheckResult("ok", f"The SoundFont {path.name} plays.{advice}")


def _check_silenced_tracks(settings: Settings) -> CheckResults:
    config = build_sequencer_config(settings)
    if tracks := [track for track in config.tracks if not config.is_audible(track)]:
        text = f"Silenced by mute, solo or gain: {', '.join(tracks)}."
        yield (
            CheckResult("problem", f"{text} Unmute one.")
            if len(tracks) == len(config.tracks)
            else CheckResult("note", text)
        )
