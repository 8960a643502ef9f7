"""The Python API. Each function imports what it needs only when it runs, so that `import vgmc` is instant."""

import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vgmc.engine.engine import Engine
    from vgmc.mood.curve import Curve
    from vgmc.offline.job import RenderResult
    from vgmc.offline.loop_job import LoopsResult

PathOrName = str | os.PathLike[str]
"""A path, or what the command line takes in its place, such as `demo` or a preset's name."""


def analyze(source: PathOrName, *, preset: PathOrName | None = None, **parameters: object) -> Curve:
    """Return the readings of a video, an image or `demo`: ten a second, before calibration and smoothing."""
    from vgmc.offline.curve_builder import analyze_with_settings
    from vgmc.settings.presets import build_settings
    from vgmc.vision.source import parse_source

    settings = build_settings(None if preset is None else _to_argument(preset), parameters)
    return analyze_with_settings(parse_source(_to_argument(source)), settings).build_curve().round_values()


def render(
    source: PathOrName | None = None,
    *,
    output: PathOrName,
    mood: Sequence[float] | None = None,
    duration: float | str | None = None,
    curve: PathOrName | None = None,
    fps: float | str | None = None,
    audio: PathOrName | None = None,
    stems: bool = False,
    video: PathOrName | None = None,
    original_volume: float = 0.4,
    reaper: PathOrName | None = None,
    redo: str | None = None,
    tracks: str | None = None,
    overwrite: bool = False,
    preset: PathOrName | None = None,
    **parameters: object,
) -> RenderResult:
    """Score a video, a curve CSV or one (valence, arousal), as `vgmc render` does with the options of these names."""
    from vgmc.offline.job import RenderJob, run_job

    job = RenderJob(
        output=output,
        source=None if source is None else _to_argument(source),
        mood=mood,
        curve=curve,
        duration=duration,
        fps=fps,
        audio=audio,
        stems=stems,
        video=video,
        original_volume=original_volume,
        reaper=reaper,
        redo=redo,
        tracks=tracks,
        overwrite=overwrite,
        preset=None if preset is None else _to_argument(preset),
        values=parameters,
    )
    return run_job(job)


def render_loops(
    directory: PathOrName,
    *,
    bars: int | None = None,
    levels: int = 3,
    stems: bool = False,
    overwrite: bool = False,
    preset: PathOrName | None = None,
    **parameters: object,
) -> LoopsResult:
    """Write loops for a game in `directory`, as `vgmc loops` does. `valence` is one of the `parameters`."""
    from vgmc.files import parse_path
    from vgmc.offline.loop_job import write_loops
    from vgmc.settings.presets import build_settings

    settings = build_settings(None if preset is None else _to_argument(preset), parameters)
    return write_loops(
        parse_path(directory), settings, bar_count=bars, level_count=levels, stems=stems, overwrite=overwrite
    )


@contextmanager
def play(
    source: PathOrName | None = None,
    *,
    preset: PathOrName | None = None,
    record: PathOrName | None = None,
    paused: bool = False,
    **parameters: object,
) -> Generator[Engine]:
    """Play live, in the background, for as long as the `with` block lasts. It yields the running engine."""
    from vgmc.engine.engine import Engine
    from vgmc.files import parse_path
    from vgmc.settings.presets import build_settings, load_preset

    preset = None if preset is None else _to_argument(preset)
    settings = build_settings(preset, parameters | ({} if source is None else {"source": _to_argument(source)}))
    record_path = None if record is None else parse_path(record)
    with Engine(settings, preset and load_preset(preset).name, record_path, paused) as engine:
        yield engine


def _to_argument(value: PathOrName) -> str:
    """Return `value` as command-line text. A Path is always a file, even one named `demo`."""
    return value if isinstance(value, str) else str(Path(value).expanduser().absolute())
