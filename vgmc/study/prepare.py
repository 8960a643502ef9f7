"""Builds a study from a directory of clips: four versions and a prediction of each, and the presentation orders."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from vgmc.audio.soundfont import find_soundfont, render_audio
from vgmc.compose.registry import list_composer_names
from vgmc.errors import UserError
from vgmc.files import parse_path
from vgmc.models.store import find_vision_model
from vgmc.mood.curve import Curve, Point
from vgmc.mood.playable_curve import resize_curve
from vgmc.mood.types import Mood
from vgmc.offline.curve_builder import add_cuts, segment_readings
from vgmc.offline.renderer import render_score
from vgmc.offline.stored_settings import serialize_settings
from vgmc.pipeline.configs import load_selected_primer
from vgmc.progress import ProgressCallback
from vgmc.settings.parameters import DEFAULTS, PARAMETERS, Settings
from vgmc.study.counterbalancing import format_orders, sample_orders
from vgmc.study.data_files import format_prediction
from vgmc.study.directory import Study, create_file, format_clip_name, list_files
from vgmc.study.stimuli import analyze_clip, is_silent, load_audio, mix_soundtrack, validate_clip, write_stimulus
from vgmc.vision.source import VIDEO_SUFFIXES

_PREPARED_NAMES = {"clips", "music", "predictions", "orders.csv", "study.json"}


@dataclass(frozen=True, kw_only=True)
class StudyConfig:
    settings: Settings
    unconditioned_composer: str  # for the music that ignores the video
    seed: int
    participant_count: int


@dataclass(frozen=True)
class SourceClip:
    clip: Path
    effects: Path | None  # the clip's audio without its music


def find_source_clips(directory: Path) -> list[SourceClip]:
    clips = [path for path in list_files(directory) if path.suffix.lower() in VIDEO_SUFFIXES]
    if not clips:
        cause = "holds no videos" if directory.is_dir() else "is not a directory"
        raise UserError(f"{directory} {cause}. Give a directory with the study's clips in it.")
    effects = {path.stem: path for path in list_files(directory / "effects")}
    for clip in clips:
        validate_clip(clip)
        if effects and clip.stem not in effects:
            raise UserError(
                f"{directory / 'effects'} has nothing named {clip.stem}. Give every clip's effects, or none."
            )
    return [SourceClip(clip, effects.get(clip.stem)) for clip in clips]


def prepare_study(
    sources: list[SourceClip], directory: Path, config: StudyConfig, progress: ProgressCallback
) -> list[Path]:
    """Write a study into the empty `directory`. Returns the clips whose own audio is silent."""
    for composer in (config.settings.composer, config.unconditioned_composer):
        if composer not in list_composer_names():
            raise UserError(
                f"There is no composer named {composer!r}. Choose from: {', '.join(list_composer_names())}."
            )
    find_soundfont(config.settings.soundfont)
    silent_clips = []
    study = Study(directory)
    for number, source in enumerate(sources, 1):
        progress(number - 1, len(sources))
        if not _write_versions(study, number, source, config):
            silent_clips.append(source.clip)
    create_file(study.orders_path, format_orders(sample_orders(len(sources), config.participant_count, config.seed)))
    create_file(study.directory / "study.json", json.dumps(_build_manifest(sources, config), indent=2) + "\n")
    return silent_clips


def validate_output_directory(directory: Path) -> None:
    """Raise UserError unless `directory` is missing, empty, or holds only what `prepare_study` writes.

    Participants' data and unrelated files are not an output, so the overwrite rule never moves or deletes them.
    """
    if not parse_path(directory).exists():
        return
    names = {path.name for path in directory.glob("[!.]*")}
    if not directory.is_dir() or (any(directory.glob("*")) and names != _PREPARED_NAMES):
        raise UserError(
            f"{directory} already exists, and holds traces or other files. Choose another directory with -o."
        )


def _write_versions(study: Study, number: int, source: SourceClip, config: StudyConfig) -> bool:
    """Write the four videos and predictions of clip `number`. Returns whether the clip has audible audio."""
    settings = config.settings
    readings, cuts, seconds = analyze_clip(source.clip, settings)
    original = load_audio(source.clip, seconds)
    effects = load_audio(source.effects, seconds)
    soundtracks = {"c": original, "d": effects}
    for letter, curve, version_settings in (
        ("a", segment_readings(add_cuts(readings, cuts), settings), settings),
        ("b", Curve((Point(0.0, Mood(), change=True),)), replace(settings, composer=config.unconditioned_composer)),
    ):
        path = study.directory / "music" / f"{format_clip_name(letter, number)}.mid"
        seed = (config.seed + number) % 2**32
        path.parent.mkdir(exist_ok=True)
        stored_settings = serialize_settings(version_settings)
        path.write_bytes(
            render_score(
                resize_curve(curve, seconds),
                version_settings,
                load_selected_primer(version_settings),
                seed,
                stored_settings=stored_settings,
            )
        )
        soundtracks[letter] = mix_soundtrack(render_audio(path, soundfont=settings.soundfont), effects, original)
    video_path = source.clip
    for letter, samples in soundtracks.items():
        name = format_clip_name(letter, number)
        write_stimulus(video_path, samples, study.get_video_path(name))
        create_file(study.get_prediction_path(name), format_prediction(readings))
        video_path = study.get_video_path(name)  # later versions copy this stream, so all four are identical
    return not is_silent(original)


def _build_manifest(sources: list[SourceClip], config: StudyConfig) -> dict[str, object]:
    """Return the content of `study.json`, for a paper's method section. vgmc does not read it."""
    settings = config.settings
    differences = (
        replace(settings, primer=settings.primer and Path(settings.primer).name).get_differences(DEFAULTS).items()
    )
    return {
        "seed": config.seed,
        "vision": find_vision_model(config.settings.vision).name,
        "composer": config.settings.composer,
        "unconditioned": config.unconditioned_composer,
        "settings": {
            name: PARAMETERS[name].format(value)
            for name, value in differences
            if not PARAMETERS[name].is_device_setting
        },
        "clips": {number: source.clip.name for number, source in enumerate(sources, 1)},
    }
