"""The one-time offer to download `clip`. Nothing is downloaded without the user's consent on a terminal."""

import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import typer

from vgmc.cli.common import is_terminal
from vgmc.errors import UserError
from vgmc.files import get_user_directory
from vgmc.models.catalog import CLIP
from vgmc.models.store import get_download_hint, list_downloaded_models
from vgmc.settings.parameters import Settings
from vgmc.vision.source import Source

_OfferState = Literal["declined", "downloading", "finished"]

_ANSWER_TIMEOUT_SECONDS = 30.0  # so that an unattended start in a terminal window still plays
_INSTALLER_NICENESS = 5
_USER_ERROR_STATUS = 2
_FAILURE_MESSAGE = "clip could not be downloaded, so vgmc continues without it. To try again: `vgmc models get clip`."


@contextmanager
def offer_download(settings: Settings, source: Source) -> Generator[None]:
    """Offer and install `clip` before the block analyses the recording `source`. A hint follows if it succeeds."""
    hints: list[str] = []
    is_readable = not source.is_live and (source.kind == "demo" or source.path.exists())  # or else the block fails
    if is_readable and _request_consent(settings, source, hints.append):
        from vgmc.models.installer import install_model

        _save_state("finished")  # Ctrl-C cancels it for later commands too
        try:
            install_model(CLIP, notify=_print_message)
        except UserError:
            _print_message(_FAILURE_MESSAGE)
    yield
    for hint in hints:
        _print_message(hint)


@contextmanager
def offer_background_download(settings: Settings, source: Source, notify: Callable[[str], None]) -> Generator[None]:
    """Offer `clip`, and install it while the block runs. An unfinished download restarts with the next command."""
    if not _request_consent(settings, source, notify):
        yield
        return
    _save_state("downloading")
    notify(f"Downloading clip ({CLIP.download_megabytes} MB). It takes over the video when it is ready.")
    process = _start_installer()
    thread = threading.Thread(target=_report_result, args=(process, notify), name="model download")
    thread.start()
    try:
        yield
    finally:
        process.terminate()
        thread.join()


def _start_installer() -> subprocess.Popen[bytes]:
    """Run `vgmc models get clip` in a low-priority process, where it cannot delay the engine's threads."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "vgmc", "models", "get", CLIP.name],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
    )
    if sys.platform != "win32":
        os.setpriority(os.PRIO_PROCESS, process.pid, _INSTALLER_NICENESS)
    return process


def _report_result(process: subprocess.Popen[bytes], notify: Callable[[str], None]) -> None:
    status = process.wait()
    if status in (0, _USER_ERROR_STATUS):  # any other status is an interruption
        _save_state("finished")
        notify("clip is installed, and `vision: auto` now uses it." if status == 0 else _FAILURE_MESSAGE)


def _request_consent(settings: Settings, source: Source, notify: Callable[[str], None]) -> bool:
    """Return whether to download now. If not, `notify` gets the hint, unless the user declined before."""
    if settings.vision != "auto" or not source.is_video or CLIP.name in list_downloaded_models():
        return False
    state = _load_state()
    if _is_interactive():
        if state == "downloading":
            return True
        answer = None if state else _prompt_user()
        if answer:
            return True
        if answer is False:
            _save_state("declined")
    if state != "declined" and (hint := get_download_hint()):
        notify(hint)
    return False


def _prompt_user() -> bool | None:
    """Return the user's answer, or None at EOF or after the timeout."""
    _print_message(f"The vision model clip reads scenes more accurately than the built-in one ({CLIP.format_size()}).")
    while True:
        typer.echo("Download it from Hugging Face now? [Y/n] ", nl=False, err=True)
        line = sys.stdin.readline() if _wait_for_input(_ANSWER_TIMEOUT_SECONDS) else ""
        if not line:
            _print_message("")
            return None
        if (answer := line.strip().lower()) in ("", "y", "yes", "n", "no"):
            return not answer.startswith("n")


def _wait_for_input(timeout_seconds: float) -> bool:
    if sys.platform == "win32":  # its `select` takes only sockets
        import msvcrt

        deadline_seconds = time.monotonic() + timeout_seconds
        while not msvcrt.kbhit() and time.monotonic() < deadline_seconds:
            time.sleep(0.05)
        return msvcrt.kbhit()
    return bool(select.select([sys.stdin], [], [], timeout_seconds)[0])


def _is_interactive() -> bool:
    """Return whether the standard streams are a terminal that this process can read."""
    if not all(map(is_terminal, (sys.stdin, sys.stdout, sys.stderr))):
        return False
    if sys.platform != "win32":
        with suppress(OSError):  # the terminal is not the controlling one, so job control does not apply
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()  # reading would stop a background job
    return True


def _get_state_path() -> Path:
    return get_user_directory("models") / "clip-offer.txt"


def _load_state() -> str:
    """Return the stored `_OfferState`, or an empty string if the offer has not been answered."""
    try:
        return _get_state_path().read_text(errors="replace").strip()
    except OSError:
        return ""


def _save_state(state: _OfferState) -> None:
    with suppress(OSError):  # a read-only data directory must not stop the command
        _get_state_path().parent.mkdir(parents=True, exist_ok=True)
        _get_state_path().write_text(f"{state}\n")


def _print_message(text: str) -> None:
    typer.echo(text, err=True)
