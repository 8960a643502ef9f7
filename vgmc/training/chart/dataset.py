"""Training examples, their disk cache, and loading them from an osu! Songs directory."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vgmc.chart.audio import read_audio
from vgmc.chart.beat_grid import GridSteps, build_steps
from vgmc.chart.beat_tracking import estimate_lag
from vgmc.chart.difficulty import compute_star_rating
from vgmc.chart.encoding import PRESS_COUNTS, encode_hits
from vgmc.chart.osu import Chart, UnsupportedModeError, read_osu
from vgmc.chart.spectrogram import FRAME_RATE, compute_flux, compute_spectrograms
from vgmc.errors import UserError
from vgmc.files import get_user_directory
from vgmc.progress import ProgressCallback

CROP_FRAMES = 512  # the length of a training crop, and therefore the minimum length of an example
_MAX_STARS = 6
_MIN_ON_GRID_FRACTION = 0.8


@dataclass(frozen=True, eq=False, kw_only=True)
class Example:
    """One song, and the charts that share one beat grid."""

    spectrograms: np.ndarray
    steps: GridSteps  # in the audio's time
    actions: np.ndarray  # [charts, steps]
    stars: np.ndarray  # [charts]


def load_cached_examples(sources: Sequence[Path], build: Callable[[], Iterable[Example]]) -> list[Example]:
    """Return the result of `build`, cached on disk by the path, size and modification time of `sources`."""
    key = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in sources if path.exists()]
    directory = get_user_directory("training") / "chart" / hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    if not (directory / "done").exists():
        directory.mkdir(parents=True, exist_ok=True)
        for index, example in enumerate(build()):
            _save_example(example, directory / f"{index:02}.npz")
        (directory / "done").touch()
    return [_load_example(path) for path in sorted(directory.glob("*.npz"))]


def _save_example(example: Example, path: Path) -> None:
    steps = example.steps
    np.savez(
        path,
        spectra=example.spectrograms,
        seconds=steps.seconds,
        numbers=steps.beat_indices,
        phases=steps.phases,
        bpms=steps.bpms,
        actions=example.actions,
        stars=example.stars,
    )


def _load_example(path: Path) -> Example:
    with np.load(path) as data:
        steps = GridSteps(
            seconds=data["seconds"], beat_indices=data["numbers"], phases=data["phases"], bpms=data["bpms"]
        )
        return Example(spectrograms=data["spectra"], steps=steps, actions=data["actions"], stars=data["stars"])


def find_chart_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix.lower() == ".osu" and path.is_file())


def load_songs(
    chart_paths: Sequence[Path], max_songs: int, progress: ProgressCallback, warn: Callable[[str], None]
) -> list[list[Example]]:
    """Return, for each of up to `max_songs` songs, an example per beat grid. Other game modes are skipped silently."""
    charts_by_audio: dict[Path, dict[Path, Chart]] = defaultdict(dict)
    for path in chart_paths:
        try:
            chart = read_osu(path)
            charts_by_audio[_find_audio(path, chart.audio_name)][path] = chart
        except UnsupportedModeError:
            continue
        except UserError as error:
            warn(f"Skipped: {error}")
    songs: list[list[Example]] = []
    for audio_path, charts in charts_by_audio.items():
        progress(len(songs), min(max_songs, len(charts_by_audio)))
        try:
            if len(songs) < max_songs:
                songs.append(_load_song(audio_path, charts))
        except UserError as error:
            warn(f"Skipped: {error}")
    return songs


def _find_audio(chart_path: Path, audio_name: str) -> Path:
    """Find `audio_name` beside `chart_path`. The match is case-insensitive, as in osu! on Windows."""
    for path in chart_path.parent.iterdir():
        if path.name.casefold() == audio_name.casefold():
            return path
    raise UserError(f"{chart_path} refers to {audio_name!r}, which is not in its directory. Download that song again.")


def _load_song(audio_path: Path, charts: dict[Path, Chart]) -> list[Example]:
    def build_examples() -> list[Example]:
        spectrograms = compute_spectrograms(read_audio(audio_path))
        charts_by_tempos = defaultdict(list)
        for chart in charts.values():
            charts_by_tempos[chart.tempos].append(chart)
        return [example for group in charts_by_tempos.values() if (example := _build_example(spectrograms, group))]

    if examples := load_cached_examples([audio_path, *charts], build_examples):
        return examples
    cause = f"is under 6 s long, or has only charts that are over {_MAX_STARS} stars or off its beat grid"
    raise UserError(f"{audio_path} {cause}. Check its timing in osu!'s editor.")


def _build_example(spectrograms: np.ndarray, charts: Sequence[Chart]) -> Example | None:
    """Combine `charts`, which share their timing points. Drops those that are too hard or too far off the grid."""
    steps = build_steps(charts[0].tempos, len(spectrograms) / FRAME_RATE)
    if not len(steps) or len(spectrograms) < CROP_FRAMES:
        return None
    actions = np.array([encode_hits(chart.hits, steps) for chart in charts], np.uint8)
    stars = np.array([compute_star_rating(chart.hits) for chart in charts])
    min_press_counts = [_MIN_ON_GRID_FRACTION * len(chart.hits) for chart in charts]
    is_usable = (stars <= _MAX_STARS) & (PRESS_COUNTS[actions].sum(1) >= min_press_counts)
    if not is_usable.any():
        return None
    steps = replace(steps, seconds=steps.seconds + estimate_lag(compute_flux(spectrograms), steps))
    return Example(spectrograms=spectrograms, steps=steps, actions=actions[is_usable], stars=stars[is_usable])
