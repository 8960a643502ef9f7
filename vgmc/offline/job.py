"""One render, from input files to output files. `vgmc render` and `vgmc.render` share it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from vgmc.compose.registry import find_composer
from vgmc.errors import UserError
from vgmc.files import parse_path, validate_output_path
from vgmc.mood.curve import Curve
from vgmc.mood.timecode import parse_frame_rate
from vgmc.offline.curve_builder import (
    build_render_curve,
    choose_curve_path,
    find_score_path,
    load_input_curve,
    parse_mood,
)
from vgmc.offline.reaper_project import build_guide_item, build_video_item, format_project
from vgmc.offline.redo import parse_redo
from vgmc.offline.renderer import recompose, render_score
from vgmc.offline.score_file import ScoreFile
from vgmc.offline.silent_tracks import describe_silent_tracks
from vgmc.offline.stored_settings import parse_stored_settings, serialize_settings
from vgmc.outputs import Notify, write_outputs
from vgmc.parsing import parse_duration
from vgmc.pipeline.configs import load_selected_primer, resolve_seed
from vgmc.pipeline.cue_sheet import has_cue_sheet, list_cue_files, save_cue_sheet
from vgmc.progress import ProgressFactory
from vgmc.redaction import sanitize_text
from vgmc.score.notes import Track
from vgmc.score.primer import resolve_primer_path
from vgmc.settings.parameters import Settings, get_parameter
from vgmc.settings.presets import build_settings
from vgmc.vision.source import parse_source

_MAX_AUDIO_SECONDS = 2 * 3600  # audio is rendered in memory, at about 3 GB per hour


type _PathArgument = str | PathLike[str]


class RenderJob:
    """The parsed options of `vgmc render`. `values` are parameter values, which override those of `preset`."""

    def __init__(
        self,
        *,
        output: _PathArgument,
        source: str | None,
        mood: str | Sequence[float] | None,
        curve: _PathArgument | None,
        duration: float | str | None,
        fps: float | str | None,
        audio: _PathArgument | None,
        stems: bool,
        video: _PathArgument | None,
        original_volume: float,
        reaper: _PathArgument | None,
        redo: str | None,
        tracks: str | None,
        overwrite: bool,
        preset: str | None,
        values: Mapping[str, object],
    ) -> None:
        self.output = parse_path(output)
        self.source = None if source is None else parse_source(source)
        self.mood = None if mood is None else parse_mood(mood)
        self.curve = None if curve is None else parse_path(curve)
        self.seconds = parse_duration(duration)
        self.frame_rate = None if fps is None else parse_frame_rate(fps)
        self.reaper = None if reaper is None else parse_path(reaper)
        guide_path = self.reaper and self.reaper.parent / f"{self.reaper.stem}-guide.wav"
        self.audio = guide_path if audio is None else parse_path(audio)
        self.stems = stems
        self.video = None if video is None else parse_path(video)
        self.original_volume = original_volume
        self.redo = parse_redo(redo, tracks)
        self.overwrite = overwrite
        self.preset = preset
        self.values = values
        if self.mood and self.curve:
            raise UserError("--mood and --curve both give the mood. Leave one out.")
        if stems and not self.audio:
            raise UserError("--stems goes with --audio FILE.wav.")
        if self.video and not (self.source and self.source.kind == "file"):
            raise UserError("--video needs a video file as INPUT. Give a curve with --curve.")
        if not 0 <= original_volume <= 1:
            raise UserError("--original-volume is out of range. Give a number from 0 to 1.")

    def get_stem_paths(self, settings: Settings) -> dict[Track, Path]:
        if not (self.audio and self.stems):
            return {}
        return {track: self.audio.with_stem(f"{self.audio.stem}-{track}") for track in settings.active_tracks}


@dataclass(frozen=True)
class RenderResult:
    files: tuple[Path, ...]  # the score first
    seed: int
    curve: Curve = field(repr=False)  # as it was played
    notices: tuple[str, ...] = ()  # such as backups that were made, and columns that were ignored


def run_job(
    job: RenderJob,
    show_progress: ProgressFactory = lambda _: nullcontext(lambda *_: None),
    log: Callable[[str], None] = lambda _: None,
) -> RenderResult:
    for path, suffixes in (
        (job.output, (".mid", ".midi")),
        (job.reaper, (".rpp",)),
        (job.audio, (".wav",)),
        (job.video, (".mp4", ".mov", ".mkv")),
    ):
        validate_output_path(path, suffixes)
    notices: list[str] = []

    def notify(message: str) -> None:
        notices.append(message)
        log(message)

    previous_path, previous_score = _read_previous_score(job, notify)
    base_settings = (
        parse_stored_settings(previous_score.stored_settings, previous_path, job.values)
        if previous_score and previous_path and not job.preset
        else None
    )
    settings = build_settings(job.preset, job.values, base_settings)
    source_path = job.source.path if job.source and not job.source.is_live else None
    input_curve = load_input_curve(job.source, job.mood or job.curve, job.frame_rate, settings, notify)
    midi_paths = [resolve_primer_path(name) for name in (settings.primer, settings.theme) if name]
    input_paths = (source_path, job.curve, *midi_paths, *(list_cue_files(input_curve) if input_curve else ()))
    inputs = [parse_path(path) for path in input_paths if path]
    outputs = [path for path in (job.output, job.audio, job.video, *job.get_stem_paths(settings).values()) if path]
    outputs += [job.reaper] if job.reaper else []
    for path in outputs:
        validate_output_path(path, inputs=inputs)
    find_composer(settings.composer)
    primer = load_selected_primer(settings)
    with write_outputs(job.overwrite, notify) as add_output:
        # Every output is opened before the work, and none replaces a file until all have been written.
        temporary_paths = {path: add_output(path) for path in outputs}
        with show_progress("Analyzing") as progress:
            curve = build_render_curve(job.source, input_curve, job.seconds, settings, progress, notify)
        if (job.audio or job.video) and curve.seconds > _MAX_AUDIO_SECONDS:
            raise UserError("--audio, --video and --reaper take up to two hours. Render the score alone.")
        seed = resolve_seed(settings.seed, previous_score.seed if previous_score and not job.redo else None)
        if previous_score and job.redo:
            log(f"Seed {previous_score.seed}; this redo is --seed {seed}")
            if names := sorted({get_parameter(name).name for name in job.values} & {"tempo", "metre", "key"}):
                notify(f"--redo keeps the score's tempo, metre and key, so it ignores {', '.join(names)}.")
            score = recompose(previous_score, job.redo, curve, settings, primer, seed + 1, notify)
        else:
            log(f"Seed {seed}" + (f" (other settings are from {previous_path})" if previous_score else ""))
            sounding_tracks: set[Track] = set()
            with show_progress("Composing") as progress:
                stored_settings = serialize_settings(settings)
                score = render_score(
                    curve,
                    settings,
                    primer,
                    seed,
                    progress=progress,
                    stored_settings=stored_settings,
                    on_note=sounding_tracks.add,
                )
            if not sounding_tracks and any(point.cue.values or point.cue.event for point in curve.points):
                raise UserError("The score would be empty. Check the curve's events, and each track's mute and solo.")
            _report_silent_tracks(job, settings, sounding_tracks, notify)
        temporary_paths[job.output].write_bytes(score)
        if job.audio or job.video:
            playable_score = ScoreFile(score).serialize_for_synthesis() if job.redo else score
            _write_audio(job, playable_score, curve.seconds, settings, temporary_paths)
        if job.reaper:
            temporary_paths[job.reaper].write_bytes(_build_reaper_project(job, score, curve.seconds, temporary_paths))
        if job.source or job.curve:
            curve_path = choose_curve_path(curve, job.output, inputs)
            outputs.insert(1, curve_path)
            if not has_cue_sheet(curve_path, curve):  # an equal curve may have the user's own columns and comments
                save_cue_sheet(curve, add_output(curve_path), curve_path.parent)
    return RenderResult(tuple(outputs), seed, curve, tuple(notices))


def _read_previous_score(job: RenderJob, notify: Notify) -> tuple[Path | None, ScoreFile | None]:
    """Return the score whose seed and settings `job` reuses: the one to redo, or the one beside its curve."""
    if job.redo:
        score = ScoreFile.read(job.output)
        score.validate_editable(job.redo.tracks, job.output)
        return job.output, score
    curve_path = job.source.path if job.source and job.source.kind == "curve" else job.curve
    if curve_path and curve_path.name and (score_path := find_score_path(curve_path)).is_file():
        try:
            return score_path, ScoreFile.read(score_path)
        except UserError as error:
            notify(sanitize_text(f"The seed and settings of {score_path.name} are not reused. {error}"))
    return None, None


def _report_silent_tracks(job: RenderJob, settings: Settings, sounding_tracks: set[Track], notify: Notify) -> None:
    """Raise UserError for a score without notes. Call `notify` for a solo track or a stem without notes."""
    solo_tracks = {track for track in settings.active_tracks if settings.tracks[track].solo}
    if not sounding_tracks:
        raise UserError(
            f"The score would be empty. {describe_silent_tracks(solo_tracks or settings.active_tracks, settings)}"
        )
    if silent_tracks := (solo_tracks or set(job.get_stem_paths(settings))) - sounding_tracks:
        notify(describe_silent_tracks(silent_tracks, settings))


def _build_reaper_project(job: RenderJob, score: bytes, seconds: float, temporary_paths: dict[Path, Path]) -> bytes:
    assert job.reaper and job.audio
    media_items = [build_guide_item(job.audio, temporary_paths[job.audio])]
    if job.source and job.source.kind == "file":
        media_items.insert(0, build_video_item(job.source.path, seconds, job.original_volume))
    return format_project(score, media_items, job.reaper)


def _write_audio(
    job: RenderJob, score: bytes, seconds: float, settings: Settings, temporary_paths: dict[Path, Path]
) -> None:
    from vgmc.audio.buffers import copy_to_buffer, sum_signals
    from vgmc.audio.soundfont import render_audio
    from vgmc.offline.soundtrack import write_scored_video, write_wavs  # a score alone needs no video library

    stems = {
        temporary_paths[path]: copy_to_buffer(render_audio(score, [track], settings.soundfont))
        for track, path in job.get_stem_paths(settings).items()
    }
    music = sum_signals(stems.values()) if stems else render_audio(score, soundfont=settings.soundfont)
    if job.audio:
        write_wavs({temporary_paths[job.audio]: music, **stems})
    if job.video and job.source:
        write_scored_video(
            job.source.path, music, seconds, job.original_volume, temporary_paths[job.video], settings.ducking
        )
