"""One set of loops, from options to output files. `vgmc loops` and `vgmc.render_loops` share it."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from vgmc.audio.buffers import sum_signals
from vgmc.audio.soundfont import SAMPLE_RATE, find_soundfont
from vgmc.compose.form import SECTION_BARS
from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.registry import find_composer, open_composer
from vgmc.errors import UserError
from vgmc.files import parse_path, validate_output_path
from vgmc.mood.types import Mood
from vgmc.offline.loop_audio import append_loop_points, render_loop_audio
from vgmc.offline.loop_composer import LoopPlan, plan_loop
from vgmc.offline.loop_levels import Level, compute_arousals, render_levels
from vgmc.offline.silent_tracks import describe_silent_tracks
from vgmc.offline.soundtrack import write_wavs
from vgmc.outputs import write_outputs
from vgmc.pipeline.configs import (
    build_compose_request,
    build_sequencer_config,
    load_selected_primer,
    load_selected_theme,
    resolve_seed,
)
from vgmc.progress import ProgressFactory
from vgmc.redaction import quote_value
from vgmc.score.notes import Track
from vgmc.score.primer import resolve_primer_path
from vgmc.settings.parameters import Settings

_MANIFEST_NAME = "loops.json"
_MAX_BARS = 64
_MAX_LEVELS = 8


@dataclass(frozen=True, kw_only=True)
class LoopsResult:
    files: tuple[Path, ...]  # the manifest first
    seed: int
    manifest: dict[str, Any]  # the content of loops.json
    notices: tuple[str, ...]


@dataclass(frozen=True)
class _LevelFiles:
    midi: Path
    audio: Path
    stems: dict[Track, Path]

    @property
    def paths(self) -> list[Path]:
        return [self.midi, self.audio, *self.stems.values()]


def write_loops(
    directory: Path,
    settings: Settings,
    *,
    bar_count: int | None,
    level_count: int,
    stems: bool,
    overwrite: bool,
    show_progress: ProgressFactory = lambda _: nullcontext(lambda *_: None),
    log: Callable[[str], None] = lambda _: None,
) -> LoopsResult:
    """Write `level_count` loops and their manifest in `directory`, which is created if necessary.

    A `bar_count` of None is one section, extended to fit the progression and the theme.
    """
    notices: list[str] = []

    def notify(message: str) -> None:
        notices.append(message)
        log(message)

    _validate_count("--levels", level_count, _MAX_LEVELS)
    if level_count > 1 and settings.arousal is not None:
        notify(f"arousal={settings.arousal:g} is not used: each level has its own. It applies with --levels 1.")
    arousals = compute_arousals(level_count) if level_count > 1 else [settings.arousal or 0.0]
    mood = Mood(settings.valence or 0.0, (arousals[0] + arousals[-1]) / 2)
    request = build_compose_request(settings, mood, load_selected_primer(settings), theme=load_selected_theme(settings))
    bar_count = _resolve_bar_count(bar_count, request, notify)
    find_composer(settings.composer)
    find_soundfont(settings.soundfont)
    stem_tracks = settings.active_tracks if stems else ()
    level_files = [_name_level_files(directory, number, stem_tracks) for number in range(1, level_count + 1)]
    manifest_path = directory / _MANIFEST_NAME
    paths = [manifest_path, *(path for files in level_files for path in files.paths)]
    inputs = [parse_path(resolve_primer_path(name)) for name in (settings.primer, settings.theme) if name]
    for path in paths:
        validate_output_path(path, inputs=inputs)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create {directory}: {error.strerror}. Give a writable directory.") from error
    with write_outputs(overwrite, notify) as add_output:
        temporary_paths = {path: add_output(path) for path in paths}
        seed = resolve_seed(settings.seed)
        log(f"Seed {seed}")
        create_composer = partial(open_composer, settings.composer, seed, realtime=False)
        with show_progress("Composing") as progress:
            plan = plan_loop(create_composer, request, bar_count)
            config = build_sequencer_config(settings)
            levels = render_levels(create_composer, plan, arousals, config=config, seed=seed, progress=progress)
        if not any(level.tracks for level in levels):
            raise UserError(f"The loops would be empty. {describe_silent_tracks(settings.active_tracks, settings)}")
        manifest = _build_manifest(plan, levels, level_files, seed)
        temporary_paths[manifest_path].write_text(json.dumps(manifest, indent=2) + "\n")
        signals: dict[Path, np.ndarray] = {}
        with show_progress("Rendering audio") as progress:
            for level_index, (level, files) in enumerate(zip(levels, level_files, strict=True)):
                temporary_paths[files.midi].write_bytes(level.score)
                signals |= _render_signals(level, files, manifest["frames"], settings.soundfont)
                progress(level_index + 1, level_count)
        write_wavs({temporary_paths[path]: signal for path, signal in signals.items()})
        for path in signals:
            append_loop_points(temporary_paths[path], manifest["frames"])
    for message in _describe_sparse_levels(levels, settings):
        notify(message)
    if stale_names := _find_stale_names(directory, paths):
        notify(f"These files are from an earlier run, and are not part of this set: {', '.join(stale_names)}")
    return LoopsResult(files=tuple(paths), seed=seed, manifest=manifest, notices=tuple(notices))


def _validate_count(option: str, count: object, max_count: int) -> None:
    if type(count) is not int or not 1 <= count <= max_count:
        raise UserError(f"{option} {quote_value(count)} is out of range: it must be an integer from 1 to {max_count}.")


def _resolve_bar_count(bar_count: int | None, request: ComposeRequest, notify: Callable[[str], None]) -> int:
    progression_bars = len(request.chords.bars) if request.chords else 1
    theme_bars = len(request.theme.bars) if request.theme else 0
    if bar_count is None:
        bar_count = min(_MAX_BARS, math.ceil(max(SECTION_BARS, theme_bars) / progression_bars) * progression_bars)
    _validate_count("--bars", bar_count, _MAX_BARS)
    if bar_count % progression_bars:
        notify(f"--bars {bar_count} is not a multiple of the progression's {progression_bars} bars, and truncates it.")
    if bar_count < theme_bars:
        notify(f"--bars {bar_count} is less than the theme's {theme_bars} bars, and truncates it.")
    return bar_count


def _name_level_files(directory: Path, number: int, stem_tracks: Sequence[Track]) -> _LevelFiles:
    stems = {track: directory / f"level-{number}-{track}.wav" for track in stem_tracks}
    return _LevelFiles(directory / f"level-{number}.mid", directory / f"level-{number}.wav", stems)


def _render_signals(
    level: Level, files: _LevelFiles, frame_count: int, soundfont: str | None
) -> dict[Path, np.ndarray]:
    """Return the samples of each WAV file of `level`, by path."""
    if not files.stems:
        return {files.audio: render_loop_audio(level.score, tuple(Track), frame_count, soundfont)}
    stems = {
        path: render_loop_audio(level.score, [track], frame_count, soundfont) for track, path in files.stems.items()
    }
    return {files.audio: sum_signals(stems.values()), **stems}


def _build_manifest(
    plan: LoopPlan, levels: Sequence[Level], level_files: Sequence[_LevelFiles], seed: int
) -> dict[str, Any]:
    assert plan.request.bpm
    first_bar = plan.bars[0]
    seconds = plan.bars[-1].end_beat * 60 / plan.request.bpm
    return {
        "format": 1,
        "seed": seed,
        "valence": plan.request.mood.valence,
        "tempo": plan.request.bpm,
        "metre": str(first_bar.metre),
        "key": str(first_bar.key),
        "chords": " | ".join(
            " ".join(chord.format_symbol(bar.key) for chord in dict.fromkeys(bar.chords) if chord) for bar in plan.bars
        ),
        "bars": len(plan.bars),
        "beats": plan.bars[-1].end_beat,
        "seconds": seconds,
        "sample_rate": SAMPLE_RATE,
        "frames": round(seconds * SAMPLE_RATE),
        "levels": [
            {
                "arousal": level.arousal,
                "notes": level.note_count,
                "midi": files.midi.name,
                "audio": files.audio.name,
                "stems": {track.value: path.name for track, path in files.stems.items()},
            }
            for level, files in zip(levels, level_files, strict=True)
        ],
    }


def _describe_sparse_levels(levels: Sequence[Level], settings: Settings) -> Iterator[str]:
    if not levels[0].tracks:
        yield f"Level 1 is silent. {describe_silent_tracks(settings.active_tracks, settings)}"
    for number, (lower, upper) in enumerate(pairwise(levels), 2):
        if upper.note_count <= lower.note_count:
            yield (
                f"Level {number} has no more notes than level {number - 1} ({upper.note_count} and {lower.note_count})."
                " Try fewer --levels, or another style or --seed."
            )


def _find_stale_names(directory: Path, paths: Sequence[Path]) -> list[str]:
    """Return the names of the levels and stems in `directory` that are neither among `paths` nor backups."""
    candidates = (path for suffix in ("mid", "wav") for path in directory.glob(f"level-[1-9]*.{suffix}"))
    return sorted(path.name for path in candidates if path not in paths and len(path.suffixes) == 1)
