"""The settings that a score was rendered with. It stores them, so that an edit or a redo reuses them.

A score is passed on to other people, so a file such as the primer is stored as its name and SHA-256, never as a
path. A copy in the user's directory, under that digest, lets this machine find it again.
"""

import hashlib
import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from vgmc.errors import UserError
from vgmc.files import get_user_directory, parse_path, read_bytes, write_atomically
from vgmc.pipeline.cue_sheet import ANALYSIS_PARAMETERS
from vgmc.redaction import quote_value
from vgmc.score.primer import resolve_primer_path
from vgmc.settings.parameters import DEFAULTS, PARAMETERS, Settings, get_parameter
from vgmc.settings.value_types import PathType

_ARCHIVE_DIRECTORY = "score-primers"
_MAX_FILE_BYTES = 128 * 2**20


def serialize_settings(settings: Settings) -> str:
    """Return the musical settings that differ from the defaults, as JSON, and archive each file that they name."""
    values = {}
    for name, value in settings.get_differences(DEFAULTS).items():
        parameter = PARAMETERS[name]
        if name != "seed" and name not in ANALYSIS_PARAMETERS and not parameter.is_device_setting:
            is_path = (
                isinstance(parameter.value_type, PathType) and value and resolve_primer_path(value) == parse_path(value)
            )
            values[name] = _archive_file(parse_path(value), name) if is_path else parameter.serialize(value)
    return json.dumps(values)


def parse_stored_settings(stored_settings: str, score_path: Path, overridden_names: Collection[str] = ()) -> Settings:
    """Return the settings stored in the score at `score_path`. A file in `overridden_names` is not looked for."""
    overridden = {get_parameter(name).name for name in overridden_names}
    try:
        values = dict(json.loads(stored_settings))
        for name, value in values.items():
            if isinstance(value, dict) and isinstance(get_parameter(name).value_type, PathType):
                values[name] = None if name in overridden else str(_find_file(value, name, score_path))
            elif name == "primer" and str(value).startswith("./"):  # as 0.5.0 stored it
                values[name] = str((score_path.parent / value).absolute())
        return DEFAULTS.with_values(values)
    except (ValueError, TypeError, KeyError, RecursionError, UserError) as error:
        raise UserError(f"Cannot use the settings stored in {score_path}: {error} Or give a --preset.") from None


def _archive_file(path: Path, parameter_name: str) -> dict[str, str]:
    content = read_bytes(path, parameter_name, _MAX_FILE_BYTES)
    digest = hashlib.sha256(content).hexdigest()
    archive_path = get_user_directory(_ARCHIVE_DIRECTORY) / digest / path.name
    with suppress(OSError, UserError):  # without the copy, `_find_file` may have to ask for the file
        archive_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(archive_path) as temporary_path:
            temporary_path.write_bytes(content)
    return {"name": path.name, "sha256": digest}


def _find_file(reference: dict[str, Any], parameter_name: str, score_path: Path) -> Path:
    """Look in the archive, then beside the score, then in the subdirectories beside the score."""
    name = reference["name"]
    digest = reference["sha256"]
    if Path(name).name != name or not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise UserError(f"the reference to its {parameter_name} is damaged.")
    score_directory = score_path.absolute().parent
    for directory in (
        get_user_directory(_ARCHIVE_DIRECTORY) / digest,
        score_directory,
        *sorted(score_directory.glob("*/")),
    ):
        with suppress(OSError, UserError):
            path = directory / name
            if path.is_file() and hashlib.sha256(read_bytes(path, "file", _MAX_FILE_BYTES)).hexdigest() == digest:
                return path
    raise UserError(
        f"its {parameter_name} {quote_value(name)} is missing or has changed."
        f" Put it beside the score, or add --set {parameter_name}=FILE."
    )
