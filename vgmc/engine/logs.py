"""The files in the user's `logs` directory: vgmc.log for the engine, workers.log for the workers' output."""

import logging
import os
import sys
from collections.abc import Generator
from contextlib import contextmanager, redirect_stderr, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import BinaryIO

from vgmc.files import get_user_directory
from vgmc.redaction import sanitize_text

logger = logging.getLogger("vgmc")
_MAX_LOG_BYTES = 2**20


class _QuietHandler(RotatingFileHandler):
    def format(self, record: logging.LogRecord) -> str:
        """Remove control characters, since logs quote file names and are read in a terminal."""
        return sanitize_text(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore write errors, which the base class would print over the screen."""


def get_log_path() -> Path:
    return get_user_directory("logs") / "vgmc.log"


def configure_logging() -> None:
    for old_handler in logger.handlers:
        old_handler.close()
    logger.handlers = [logging.NullHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    with suppress(OSError):
        get_log_path().parent.mkdir(parents=True, exist_ok=True)
        handler = _QuietHandler(get_log_path(), "a", _MAX_LOG_BYTES, 3, "utf-8", errors="replace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
        logger.handlers = [handler]


@contextmanager
def log_exceptions(context: str) -> Generator[None]:
    """Log and suppress any exception, so that a bug in `context` does not stop the music."""
    try:
        yield
    except Exception:
        logger.exception("Unhandled exception in %s.", context)


def open_worker_log() -> BinaryIO:
    """Open workers.log for appending, or the null device if that fails."""
    try:
        get_log_path().parent.mkdir(parents=True, exist_ok=True)
        return get_log_path().with_name("workers.log").open("ab")
    except OSError:
        return Path(os.devnull).open("wb")


def redirect_output() -> None:
    """Redirect descriptors 1 and 2 to workers.log, since native libraries bypass `sys.stderr`."""
    with open_worker_log() as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    # On Windows the previous streams call the console API, which fails on a file.
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)


@contextmanager
def log_native_stderr() -> Generator[None]:
    """Redirect descriptor 2 to workers.log within the block, while `sys.stderr` keeps its destination."""
    with (
        open_worker_log() as log,
        os.fdopen(os.dup(2), "w", 1, errors="backslashreplace") as original,
        redirect_stderr(original),
    ):
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


def truncate_output() -> None:
    """Truncate workers.log above `_MAX_LOG_BYTES`: a missing device's driver logs every retry."""
    with suppress(OSError):
        if os.fstat(2).st_size > _MAX_LOG_BYTES:
            os.ftruncate(2, 0)
