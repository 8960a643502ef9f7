"""Data directories, size-limited reads and atomic writes."""

import codecs
import errno
import os
import shutil
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from vgmc.errors import UserError
from vgmc.redaction import quote_value, redact_secrets

_PACKAGE_DIRECTORY = Path(__file__).parent
_MAX_NAME_LENGTH = 255
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def get_user_directory(name: str) -> Path:
    """Return the user's `presets`, `primers`, `models`, `takes` or `logs` directory. It may not exist yet."""
    return expand_home(os.environ.get("VGMC_HOME") or platformdirs.user_data_dir("vgmc", appauthor=False)) / name


def get_bundled_directory(name: str) -> Path:
    """Return the data directory `name`: inside the package in a wheel, and beside it in a checkout."""
    return _PACKAGE_DIRECTORY / name if (_PACKAGE_DIRECTORY / name).is_dir() else _PACKAGE_DIRECTORY.parent / name


def expand_home(text: str) -> Path:
    """Expand a leading `~/` only, so that `~take.mid` stays a file name."""
    return Path(text).expanduser() if text.startswith(("~/", "~\\")) else Path(text)


def parse_path(name: str | os.PathLike[str]) -> Path:
    """Convert the user's `name` to a path, which need not exist.

    Raises UserError if `stat` fails for another reason, or if `name` is a URL, which may contain credentials.
    """
    text = os.fspath(name)
    path = Path(text)
    try:
        with suppress(RuntimeError):  # the home directory is unknown
            path = expand_home(text)
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        if any(len(part) > _MAX_NAME_LENGTH for part in path.parts):  # which Windows reports as missing
            raise UserError(f"Cannot use {quote_value(text)}: the name is too long.") from None
        has_existing_parent = path.parent.name and path.parent.is_dir()
        if redact_secrets(text) != text and not has_existing_parent:
            raise UserError(
                f"{redact_secrets(text)} is not a file. Only the source can be a URL, and it starts like rtsp://."
            ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "no file can have that name"
        raise UserError(f"Cannot use {quote_value(text)}: {cause}. Check its name and permissions.") from None
    return path


def read_bytes(path: Path, description: str, max_bytes: int) -> bytes:
    """Read up to `max_bytes`, or raise UserError. `description` names the file's type in messages."""
    try:
        with parse_path(path).open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UserError(
            f"Cannot open the {description} {path}: {error.strerror}. Check its name and directory."
        ) from None
    if len(data) > max_bytes:
        raise UserError(f"{path} is over {max_bytes // 2**20} MB, too large for a {description}. Is it the right file?")
    return data


def read_text(path: Path, description: str, max_bytes: int) -> str:
    """Decode as UTF-16 if there is a byte order mark for it, or else as UTF-8. Invalid bytes are replaced."""
    data = read_bytes(path, description, max_bytes)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise UserError(
            f"{path} is not a {description}, as it is not text. Choose another file, or save it as UTF-8 text."
        )
    return text


def validate_output_path(path: Path | None, suffixes: Sequence[str] = (), inputs: Sequence[Path] = ()) -> None:
    """Raise UserError unless `path` is None, or has one of `suffixes` and is not one of `inputs`."""
    if path is None:
        return
    parse_path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise UserError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")
    if path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in inputs):
        raise UserError(f"{path} is an input, and would be overwritten. Choose another name.")


def resolve_symlink(path: Path) -> Path:
    """Return the file that a write to `path` changes: a symlink's target, or else `path` itself."""
    return path.resolve() if parse_path(path).is_symlink() else path


@contextmanager
def write_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary path that replaces `path`, or its symlink's target, if the block succeeds.

    It keeps no backup: for an output that the user names, use `vgmc.outputs.write_outputs`.
    """
    if path.name.startswith(".") and path.name.endswith(f".{os.getpid()}{path.suffix}"):  # already a temporary path
        yield path
        return
    with create_temporary_file(path) as temporary_path:
        yield temporary_path
        replace_file(resolve_symlink(path), temporary_path)


@contextmanager
def create_temporary_file(path: Path) -> Generator[Path]:
    """Yield an empty file with the suffix of `path`, in its target's directory, and delete it afterwards.

    Raises UserError if `path` cannot be written, or if the disk fills up inside the block.
    """
    target = resolve_symlink(path)
    if target.exists() and not target.is_file():
        file_type = "a directory" if target.is_dir() else "a device or a pipe"
        raise UserError(f"Cannot write {path}: it is {file_type}. Give the name of a file.")
    temporary_path = target.with_name(f".{target.stem}.{os.getpid()}{path.suffix}")
    try:
        temporary_path.touch()
    except OSError as error:
        remedy = (
            "Make room on that disk" if error.errno in _DISK_FULL_ERRNOS else "Choose an existing, writable directory"
        )
        raise UserError(f"Cannot write {path}: {error.strerror}. {remedy}.") from error
    try:
        yield temporary_path
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRNOS:
            raise
        raise UserError(f"Cannot write {path}: {error.strerror}. Make room on that disk.") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_file(path: Path, temporary_path: Path, backup_path: Path | None = None) -> None:
    """Rename `temporary_path` to `path`, keeping the old file's mode. The old file moves to `backup_path`, if given."""
    with suppress(OSError):
        if os.access(path, os.W_OK):
            shutil.copymode(path, temporary_path)  # a private file stays private
    try:
        if backup_path:
            path.rename(backup_path)
        temporary_path.replace(path)
    except PermissionError as error:  # raised on Windows while another program has `path` open
        raise UserError(f"Cannot replace {path}: {error.strerror}. Close the program that has it open.") from error
