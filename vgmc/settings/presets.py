"""Loads and saves presets: YAML files of the parameters that differ from the defaults."""

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from vgmc.errors import UserError
from vgmc.files import (
    expand_home,
    get_bundled_directory,
    get_user_directory,
    parse_path,
    read_bytes,
    read_text,
    write_atomically,
)
from vgmc.mood.types import LabelledExample, Mood
from vgmc.redaction import quote_value, redact_secrets
from vgmc.score.primer import find_user_primers
from vgmc.settings.parameters import DEFAULTS, PARAMETERS, Scope, Settings, get_parameter
from vgmc.settings.value_types import PathType, is_plain_name, suggest_name, to_text
from vgmc.settings.yaml_comments import copy_comments

_FORMAT_VERSION = 1
_SUFFIXES = (".yaml", ".yml")
_DIRECTORY_FILE_NAME = "preset.yaml"
_MAX_FILE_BYTES = 2**20
_MAX_VALUE_COUNT = 20_000
_CHARACTERS_PER_VALUE = 100  # a long scalar counts as several values, since aliases can repeat it
_TOO_MANY_VALUES = f"It expands to more than {_MAX_VALUE_COUNT:,} values. Write it out without aliases, or shorten it."
_EXAMPLE = "A preset holds lines like `style: ambient`."


@dataclass(frozen=True, kw_only=True)
class Preset:
    name: str
    path: Path
    description: str
    values: dict[str, Any]  # by dotted name, validated, and with paths made absolute
    examples: tuple[LabelledExample, ...] | None  # None if it does not name any

    def apply(self, current: Settings = DEFAULTS) -> Settings:
        """Return `current` with the preset's values, and with the other `Scope.MUSIC` parameters reset."""
        defaults = {name: parameter.default for name, parameter in PARAMETERS.items() if parameter.scope is Scope.MUSIC}
        switched = current.with_values(defaults | self.values)
        return switched if self.examples is None else replace(switched, examples=self.examples)


def find_preset_files() -> dict[str, Path]:
    """Map names to `NAME.yaml` or `NAME/preset.yaml`. The user's presets shadow the bundled ones."""
    paths: dict[str, Path] = {}
    for directory in (get_bundled_directory("presets"), get_user_directory("presets")):
        paths |= {path.stem: path for path in directory.glob("[!.]*") if path.suffix.lower() in _SUFFIXES}
        paths |= {path.parent.name: path for path in directory.glob(f"[!.]*/{_DIRECTORY_FILE_NAME}")}
    return dict(sorted(paths.items(), key=lambda item: item[0].lower()))


def list_preset_names() -> list[str]:
    return list(find_preset_files())


def describe_presets() -> dict[str, str]:
    """Map each preset's name to its description, or to its error message if it is invalid."""
    descriptions = {}
    for name, path in find_preset_files().items():
        try:
            descriptions[name] = _load_file(name, path).description
        except UserError as error:
            descriptions[name] = str(error)
    return descriptions


def load_named_preset(name: str) -> Preset:
    """Load by `name`, never by path. OSC and controllers use this."""
    files = find_preset_files()
    match = (
        name
        if name in files
        else next((known_name for known_name in files if known_name.lower() == name.lower()), None)
    )
    if match is None:
        raise UserError(f"There is no preset named {quote_value(name)}. {suggest_name(name, files)}")
    return _load_file(match, files[match])


def load_preset(name_or_path: str) -> Preset:
    """Load by name, or from a YAML file or a preset's directory."""
    path = parse_path(name_or_path)
    is_known = name_or_path.lower() in map(str.lower, find_preset_files())
    if is_known or not name_or_path or (is_plain_name(name_or_path) and not path.suffix and not path.exists()):
        return load_named_preset(name_or_path)
    file = path / _DIRECTORY_FILE_NAME if path.is_dir() else path
    return _load_file(file.resolve().parent.name if file.name == _DIRECTORY_FILE_NAME else file.stem, file)


def build_settings(preset: str | None, values: Mapping[str, object], base: Settings | None = None) -> Settings:
    """Apply `values` over `preset`, or over `base` or the defaults if `preset` is None."""
    return ((base or DEFAULTS) if preset is None else load_preset(preset).apply()).with_values(values)


def _read_preset_text(path: Path) -> str:
    """Read a preset's file, with tabs and no-break spaces replaced by the spaces that YAML requires."""
    return read_text(path, "preset", _MAX_FILE_BYTES).expandtabs(4).replace("\xa0", " ")


def _load_file(name: str, path: Path) -> Preset:
    text = _read_preset_text(path)
    try:
        table = _parse_yaml(text)
        version = table.pop("version", str(_FORMAT_VERSION))
        description = table.pop("description", "")
        if to_text(version) not in (str(_FORMAT_VERSION), f"{_FORMAT_VERSION}.0"):
            raise UserError(
                f"It is version {quote_value(version)}, and this vgmc reads {_FORMAT_VERSION}. Upgrade vgmc."
            )
        examples = _load_examples(table.pop("examples"), path) if "examples" in table else None
        values = {}
        for key, value in _flatten_tracks(table):
            parameter = get_parameter(redact_secrets(key))
            if parameter.name in values:
                raise UserError(f"It sets {parameter.name} twice. Delete one.")
            parsed = parameter.parse(value)
            values[parameter.name] = (
                _resolve_path(parsed, path) if parsed and isinstance(parameter.value_type, PathType) else parsed
            )
        DEFAULTS.with_values(values)
        return Preset(
            name=name, path=path, description=" ".join(to_text(description).split()), values=values, examples=examples
        )
    except UserError as error:
        raise UserError(f"In the preset {path}: {error}") from None


class _LimitedLoader(yaml.BaseLoader):
    """Stops at `_MAX_VALUE_COUNT` nodes: parsing a megabyte of short values would take 15 seconds."""

    _value_count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._value_count += 1
        if self._value_count > _MAX_VALUE_COUNT:
            raise UserError(_TOO_MANY_VALUES)
        return super().compose_node(parent, index)


def _parse_yaml(text: str) -> dict[str, Any]:
    """Parse `text`, leaving scalars as text. YAML's implicit types would make `off` false and `1:30` 90."""
    try:
        root = yaml.compose(text, _LimitedLoader)
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"It {'is empty' if root is None else 'is not a list of parameters'}. {_EXAMPLE}")
        return _convert_node(root, iter(range(_MAX_VALUE_COUNT)))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"Line {line} is not valid YAML: {str(error.problem)[:100]}. {_EXAMPLE}") from None
    except yaml.YAMLError, RecursionError, ValueError, OverflowError:  # the last two from an escape past Unicode
        raise UserError(f"It is not valid YAML. {_EXAMPLE}") from None


def _convert_node(node: yaml.Node, budget: Iterator[int]) -> Any:
    """Convert `node` to plain data, taking one item of `budget` for each value."""
    extra_count = len(node.value) // _CHARACTERS_PER_VALUE if isinstance(node, yaml.ScalarNode) else 0
    if next(islice(budget, extra_count, None), None) is None:
        raise UserError(_TOO_MANY_VALUES)
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item, budget) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        # JSON escapes an emoji as a surrogate pair, which PyYAML does not join.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    table = {}
    merged = {}
    for key, value in node.value:
        name = to_text(_convert_node(key, budget)).lower()
        converted = _convert_node(value, budget)
        if name in table:
            raise UserError(
                f"Line {key.start_mark.line + 1} sets {redact_secrets(name)[:60]} a second time. Delete one."
            )
        if name == "<<" and isinstance(converted, dict):
            merged = converted
        else:
            table[name] = converted
    return merged | table


def _flatten_tracks(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        name = prefix + key
        if isinstance(value, dict) and name.startswith("tracks"):
            yield from _flatten_tracks(value, f"{name}.")
        else:
            yield name, value


def _load_examples(entries: Any, preset_path: Path) -> tuple[LabelledExample, ...]:
    examples = []
    read_image = cache(lambda image_path: read_bytes(image_path, "taught image", _MAX_FILE_BYTES))
    for entry in entries:
        if not isinstance(entry, dict) or entry.keys() != {"picture", "valence", "arousal"}:
            raise UserError("Write each of the examples like {picture: cave.jpg, valence: -0.5, arousal: 0.2}.")
        image_path = Path(_resolve_path(PathType("an image file").parse(entry["picture"]), preset_path))
        mood = Mood(*(PARAMETERS[axis].value_type.parse(entry[axis]) for axis in ("valence", "arousal")))
        examples.append(LabelledExample(read_image(image_path), mood))
        if not examples[-1].jpeg.startswith(b"\xff\xd8"):
            raise UserError(f"{image_path} is not a JPEG image. Restore it, or remove it from the examples.")
    return tuple(examples)


def _resolve_path(value: str, preset_path: Path) -> str:
    """Resolve a relative path, with either separator, against `preset_path`. Names and URLs are unchanged."""
    if (":" in value and not value.startswith(".")) or PureWindowsPath(value).is_absolute():
        return value
    path = preset_path.resolve().parent / expand_home(value.replace("\\", "/"))
    return value if is_plain_name(value) and not path.suffix else str(path)


_MAX_COPIED_BYTES = 16 * 2**20  # enough for any primer; larger files are referenced by absolute path
_PRIVATE_MODE = 0o600


class PresetExistsError(UserError):
    """Raised by `save_preset` if the name is in use and `overwrite` is false."""


def format_preset(values: dict[str, Any], description: str = "", examples: Sequence[LabelledExample] = ()) -> str:
    table: dict[str, Any] = {"version": _FORMAT_VERSION} | ({"description": description} if description else {})
    for name in filter(values.__contains__, PARAMETERS):
        *path, field_name = name.split(".")
        branch = table
        for part in path:
            branch = branch.setdefault(part, {})
        branch[field_name] = PARAMETERS[name].serialize(values[name])
    if examples:
        table["examples"] = [
            {
                "picture": _build_image_path(example),
                "valence": float(example.mood.valence),
                "arousal": float(example.mood.arousal),
            }
            for example in examples
        ]
    return yaml.safe_dump(table, sort_keys=False, allow_unicode=True, width=120)


def save_preset(name: str, settings: Settings, overwrite: bool = False, description: str = "") -> Path:
    """Save `settings` and copies of its files in the user's presets directory, and return the YAML file's path.

    That file is written last and atomically, so a failure leaves the old preset intact.

    With `overwrite`, the old file's comments, seed and override are kept, and so is its description unless
    `description` is given. A file that holds a URL is readable by its owner only.
    """
    if not is_plain_name(name) or "." in name or name != name.strip():
        raise UserError(f"{name!r} cannot name a preset. Use up to 64 letters, digits, spaces and dashes.")
    file = get_user_directory("presets") / name / _DIRECTORY_FILE_NAME
    old_text = ""
    old_table: dict[str, Any] = {}
    for known_name, path in find_preset_files().items():
        if known_name.lower() == name.lower():
            if not overwrite:
                raise PresetExistsError(f"There is already a preset named {known_name}. Choose another name.")
            file = path if path.is_relative_to(get_user_directory("presets")) else file
            with suppress(UserError):  # a file that is not YAML has nothing to keep
                old_text = _read_preset_text(path)
                old_table = _parse_yaml(old_text)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        values = _parse_session_values(old_table)
        for parameter_name, value in settings.get_differences(DEFAULTS).items():
            if parameter_name in ("primer", "theme") and value and value.lower() in find_user_primers():
                value = str(find_user_primers()[value.lower()])
            if isinstance(PARAMETERS[parameter_name].value_type, PathType) and value and _is_existing_path(value):
                values[parameter_name] = _copy_into_preset(expand_home(value), file.parent)
            elif PARAMETERS[parameter_name].scope is not Scope.SESSION:
                values[parameter_name] = value
        for example in settings.examples:
            image_path = file.parent / _build_image_path(example)
            image_path.parent.mkdir(exist_ok=True)
            with write_atomically(image_path) as temporary_path:
                temporary_path.write_bytes(example.jpeg)
        with suppress(UserError):  # the old description may be a list
            description = description or to_text(old_table.get("description", ""))
        text = format_preset(values, description, settings.examples)
        _write_preset(file, copy_comments(old_text, text) if old_table else text)
    except OSError as error:
        raise UserError(f"Cannot save the preset in {file.parent}: {error.strerror or error}.") from None
    return file


def autosave_examples(settings: Settings) -> str:
    """Save `settings`, except device settings, as a new preset with a timestamp name, and return the name."""
    values = {
        name: value
        for name, value in settings.get_differences(DEFAULTS).items()
        if not PARAMETERS[name].is_device_setting
    }
    name = f"taught-{datetime.now():%Y%m%d-%H%M%S}"
    while name in find_preset_files():
        name += "-2"
    save_preset(name, replace(DEFAULTS.with_values(values), examples=settings.examples))
    return name


def _parse_session_values(table: dict[str, Any]) -> dict[str, Any]:
    """Return the valid `Scope.SESSION` values in `table`. Saving never adds these, so the user typed them."""
    values = {}
    for name in table.keys() & PARAMETERS.keys():
        if PARAMETERS[name].scope is Scope.SESSION:
            with suppress(UserError):
                values[name] = PARAMETERS[name].parse(table[name])
    return values


def _write_preset(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        if redact_secrets(text) != text:  # any part of a URL can be a password or a key
            for private_path in (temporary_path, path):  # the new file inherits the mode of the one that it replaces
                with suppress(FileNotFoundError):
                    private_path.chmod(_PRIVATE_MODE)
        temporary_path.write_text(text, encoding="utf-8")


def _build_image_path(example: LabelledExample) -> str:
    return f"examples/{hashlib.sha256(example.jpeg).hexdigest()[:12]}.jpg"


def _is_existing_path(value: str) -> bool:
    return (not is_plain_name(value) or "." in value) and os.path.exists(expand_home(value))  # noqa: PTH110  (it never raises)


def _copy_into_preset(original: Path, directory: Path) -> str:
    """Copy `original` into `directory` if it is small enough, and return the path to store in the preset."""
    original = original.resolve()
    if original.is_relative_to(directory.resolve()):
        return f"./{original.relative_to(directory.resolve()).as_posix()}"
    if not original.is_file() or original.stat().st_size > _MAX_COPIED_BYTES:
        return str(original)
    copy = directory / original.name
    number = 1
    while copy.exists() and not filecmp.cmp(original, copy, shallow=False):
        number += 1
        copy = directory / f"{original.stem}-{number}{original.suffix}"
    with write_atomically(copy) as temporary_path:
        shutil.copyfile(original, temporary_path)
    return f"./{copy.name}"
