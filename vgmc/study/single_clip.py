"""Creates a minimal study, so that one clip can be annotated without `vgmc study prepare`."""

import hashlib
from pathlib import Path

from vgmc.errors import UserError
from vgmc.files import write_atomically
from vgmc.settings.parameters import DEFAULTS
from vgmc.study.data_files import format_prediction
from vgmc.study.directory import Study, create_file
from vgmc.study.stimuli import analyze_clip, load_audio, validate_clip, write_stimulus


def create_single_clip_study(clip: Path, output_directory: Path | None) -> Study:
    """Return the study that contains `clip`, or add `clip` and its prediction to the one in `output_directory`."""
    name = clip.stem
    study = Study(clip.absolute().parent.parent)
    is_in_study = study.get_video_path(name) == clip.absolute() and study.get_prediction_path(name).exists()
    if output_directory is None and is_in_study:
        return study
    validate_clip(clip)
    study = Study(output_directory or clip.with_name(f"{name}-study"))
    video_path = study.get_video_path(name)
    prediction_path = study.get_prediction_path(name)
    digest_path = video_path.with_suffix(".sha256")  # keeps the traces of two clips of one name from being pooled
    with clip.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if video_path.exists():
        if not (video_path.samefile(clip) or (digest_path.exists() and digest_path.read_text() == digest)):
            raise UserError(f"{study.directory} has another clip named {name}. Rename this one, or use another -o.")
        if prediction_path.exists():
            return study
    readings, _, seconds = analyze_clip(clip, DEFAULTS)
    try:
        if not prediction_path.exists():
            create_file(prediction_path, format_prediction(readings))
        if not video_path.exists():
            video_path.parent.mkdir(exist_ok=True)
            digest_path.write_text(digest)
            with write_atomically(video_path) as temporary_path:
                write_stimulus(clip, load_audio(clip, seconds), temporary_path)
    except OSError as error:
        raise UserError(f"Cannot write in {study.directory}: {error.strerror}. Choose another with -o.") from error
    return study
