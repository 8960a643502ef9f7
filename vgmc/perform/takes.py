"""Records takes: the MIDI as played, with its mood curve."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from vgmc.errors import UserError
from vgmc.files import get_user_directory, parse_path, write_atomically
from vgmc.mood.curve import Point
from vgmc.mood.curve_file import COLUMNS, format_curve_row
from vgmc.mood.types import Mood
from vgmc.perform.events import Event, PulseEvent
from vgmc.perform.recorder import EventHistory, Recorder

_AUTOSAVE_INTERVAL_SECONDS = 2.0
_MAX_TAKE_SECONDS = 4 * 3600  # a longer take continues in a new file, which bounds the time of each save


def build_dated_path(directory_name: str, stem: str) -> Path:
    """Return a timestamped MIDI file path in the subdirectory `directory_name` of the user directory."""
    directory = get_user_directory(directory_name)
    with suppress(OSError):  # `reserve_path` reports it
        directory.mkdir(parents=True, exist_ok=True)
    return directory / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}.mid"


def reserve_path(requested_path: Path) -> Path:
    """Create an empty file at `requested_path`, or at `NAME-2` and so on if it or its curve exists. Return its path."""
    if (requested_path := parse_path(requested_path)).is_dir():
        raise UserError(f"Cannot record to {requested_path}: it is a directory. Give a name such as take.mid.")
    if requested_path.suffix.lower() not in (".mid", ".midi"):
        requested_path = requested_path.with_name(f"{requested_path.name}.mid")
    for number in count(1):
        path = requested_path if number == 1 else requested_path.with_stem(f"{requested_path.stem}-{number}")
        try:
            if not path.with_suffix(".csv").exists():
                path.touch(exist_ok=False)
                break
        except FileExistsError:
            continue
        except OSError as error:
            raise UserError(f"Cannot record to {path}: {error.strerror}. Choose a writable directory.") from error
    return path


class Take:
    """A MIDI file and its mood curve. Each `save` replaces both atomically, so they stay readable after a crash."""

    def __init__(self, requested_path: Path, seed: int | None = None) -> None:
        self.path = reserve_path(requested_path)
        self._recorder = Recorder(seed)
        self._rows: list[str] = [",".join(COLUMNS) + "\n"]
        self._pulse: PulseEvent | None = None
        self._save_new_file(self.path)

    @property
    def seconds(self) -> float:
        return self._recorder.seconds

    def add(self, events: Sequence[Event]) -> None:
        for event in events:
            self._recorder.add((event,))
            if isinstance(event, PulseEvent):
                is_change = self._pulse is None or event.composed_mood != self._pulse.composed_mood
                mood = event.composed_mood if is_change else event.expression_mood
                self._rows.append(self._format_row(mood, is_change))
                self._pulse = event

    def save(self) -> None:
        self._write_files(self.path)

    def save_in(self, directory: Path) -> None:
        """Save in `directory`, and update `path`. On UserError, `path` is unchanged and no new file remains."""
        with suppress(OSError):  # `reserve_path` reports it
            directory.mkdir(parents=True, exist_ok=True)
        path = reserve_path(directory / self.path.name)
        self._save_new_file(path)
        self.path = path

    def _save_new_file(self, path: Path) -> None:
        try:
            self._write_files(path)
        except UserError:
            path.unlink(missing_ok=True)
            raise

    def _write_files(self, path: Path) -> None:
        try:
            self._recorder.save(path)
            if self._pulse:
                last_row = self._format_row(self._pulse.expression_mood, is_change=False)
                with write_atomically(path.with_suffix(".csv")) as temporary_path:
                    temporary_path.write_text("".join([*self._rows, last_row]), encoding="utf-8")
        except OSError as error:
            raise UserError(f"Cannot save the take {path}: {error.strerror}. Make room on that disk.") from error

    def _format_row(self, mood: Mood, is_change: bool) -> str:
        rounded = Mood(round(mood.valence, 3) + 0.0, round(mood.arousal, 3) + 0.0)
        return format_curve_row(Point(round(self.seconds, 3), rounded, is_change))


class TakeRecorder:
    """Owns the take being recorded, and the history of recent events."""

    def __init__(self) -> None:
        self.take: Take | None = None
        self.warning: str | None = None
        self.history = EventHistory()
        self._requested_path = Path()
        self._seed = 0
        self._last_autosave_seconds = 0.0
        self._is_saved = True
        self._saved_take_seconds = 0.0  # the duration of the take's file

    def add(self, events: Sequence[Event]) -> None:
        self.history.add(events)
        if self.take:
            self.take.add(events)
            self._is_saved = False

    def start(self, seed: int, path: Path | None = None) -> Path:
        """Start a take at `path`, or in the user directory, from the start of the current bar. Return its path."""
        self._requested_path = path or build_dated_path("takes", "take")
        self._seed = seed
        self.take = Take(self._requested_path, seed)
        self.take.add(self.history.get_current_bar())
        self._is_saved = False
        self._saved_take_seconds = 0.0
        return self.take.path

    def finish(self) -> Path | None:
        """Save and close the take, and return its path. If saving raises UserError, the take stays open."""
        if self.take is None:
            return None
        if not self._is_saved:
            self.take.save()
        path = self.take.path
        self.take = None
        self.warning = None
        return path

    def finish_in_fallback_directory(self) -> Path:
        """Finish a take whose own path cannot be written: save it in the user's `takes` directory, or else in the
        temporary directory. Raise UserError if neither can be written."""
        take = self.take
        assert take is not None
        self.take = None
        self.warning = None
        with suppress(UserError):
            take.save_in(get_user_directory("takes"))
            return take.path
        with suppress(UserError, FileNotFoundError):  # `gettempdir` finds no writable directory
            take.save_in(Path(tempfile.gettempdir()))
            return take.path
        raise UserError(
            f"The take {take.path} is incomplete: its last {take.seconds - self._saved_take_seconds:.0f} s could not "
            "be saved there or in any fallback directory. Free some disk space before recording again."
        )

    def autosave(self, seconds: float) -> None:
        """Save the take if a save is due at time `seconds`. A failure sets `warning`."""
        if self.take is None or self._is_saved or seconds - self._last_autosave_seconds < _AUTOSAVE_INTERVAL_SECONDS:
            return
        self._last_autosave_seconds = seconds
        try:
            self.take.save()
            self._is_saved = True
            self.warning = None
            self._saved_take_seconds = self.take.seconds
            if self.take.seconds > _MAX_TAKE_SECONDS:
                self.start(self._seed, self._requested_path)
        except UserError as error:
            self.warning = str(error)


def save_history(history: EventHistory, seed: int) -> Path:
    """Save `history` as a take, and return its path."""
    events = history.get_events()
    if not any(isinstance(event, PulseEvent) for event in events):
        raise UserError("There is nothing to keep yet. Play some music first.")
    take = Take(build_dated_path("takes", "kept"), seed)
    take.add(events)
    take.save()
    return take.path
