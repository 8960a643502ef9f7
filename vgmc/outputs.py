"""The overwrite rule of every command: an existing output that differs moves to `NAME.1.EXT`, unless `overwrite`."""

import filecmp
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from vgmc.errors import UserError
from vgmc.files import create_temporary_file, replace_file, resolve_symlink
from vgmc.redaction import sanitize_text

Notify = Callable[[str], None]
"""Receives a message for the user."""


@contextmanager
def write_outputs(overwrite: bool, notify: Notify) -> Generator[Callable[[Path], Path]]:
    """Yield `add_output`, which takes an output's path and returns the temporary path to write it to.

    No output changes unless the block succeeds. Call `add_output` before slow work: it raises UserError for a path
    that is not writable. The backups of one block share a number, so that `score.2.csv` belongs to `score.2.mid`.
    """
    temporary_paths: dict[Path, Path] = {}
    with ExitStack() as stack:

        def add_output(path: Path) -> Path:
            target = resolve_symlink(path)
            if any(target.resolve() == other.resolve() for other in temporary_paths):
                raise UserError(f"{path} is the same file as another output. Give each output its own name.")
            temporary_paths[target] = stack.enter_context(create_temporary_file(path))
            return temporary_paths[target]

        yield add_output
        changed_paths = [path for path, temporary in temporary_paths.items() if not _is_identical(path, temporary)]
        backup_paths = _choose_backup_paths([path for path in changed_paths if path.exists() and not overwrite])
        for path in changed_paths:
            replace_file(path, temporary_paths[path], backup_paths.get(path))
            if path in backup_paths:
                notify(_format_backup_notice(path, backup_paths[path]))


@contextmanager
def write_output_directory(directory: Path, overwrite: bool, notify: Notify) -> Generator[Path]:
    """Yield an empty directory, which becomes `directory` if the block succeeds. A backup is named `NAME.1`."""
    target = directory.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=target.parent) as temporary_directory:
            new_directory = Path(temporary_directory, "new")
            new_directory.mkdir()
            yield new_directory
            if _is_identical(target, new_directory):
                return
            if target.exists() and any(target.iterdir()) and not overwrite:
                backup_path = _choose_backup_paths([target])[target]
                target.rename(backup_path)
                notify(_format_backup_notice(target, backup_path))
            elif target.exists():
                target.rename(Path(temporary_directory, "old"))
            new_directory.rename(target)
    except OSError as error:
        raise UserError(
            f"Cannot write {directory}: {error.strerror}. It needs a writable disk with free space."
        ) from error


def _is_identical(path: Path, other_path: Path) -> bool:
    """Compare two files, or two directory trees, by content. An unreadable or missing one is not identical."""
    try:
        if not other_path.is_dir():
            filecmp.clear_cache()  # it is keyed by size and modification time, which two quick writes can share
            return filecmp.cmp(path, other_path, shallow=False)
        names = {child.name for directory in (path, other_path) for child in directory.iterdir()}
        return all(_is_identical(path / name, other_path / name) for name in names)
    except OSError:
        return False


def _choose_backup_paths(paths: Sequence[Path]) -> dict[Path, Path]:
    """Map each of `paths` to its backup path, with the lowest number that is unused for all of them."""
    candidates = ({path: _build_backup_path(path, number) for path in paths} for number in count(1))
    return next(
        backup_paths
        for backup_paths in candidates
        if not any(path.exists(follow_symlinks=False) for path in backup_paths.values())
    )


def _build_backup_path(path: Path, number: int) -> Path:
    return path.with_name(f"{path.name}.{number}") if path.is_dir() else path.with_stem(f"{path.stem}.{number}")


def _format_backup_notice(path: Path, backup_path: Path) -> str:
    return sanitize_text(f"Moved the previous {path} to {backup_path.name}")
