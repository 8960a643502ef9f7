"""The current frame of a file, a polled device or a threaded stream."""

import threading
from collections.abc import Callable
from contextlib import closing

from vgmc.errors import UserError
from vgmc.vision.frame import Clip, Frame, Frames

Clock = Callable[[], float]

_RETRY_SECONDS = 1.0
_STALE_SECONDS = 2.5
_LATE_SECONDS = 1.0


class FrameSource:
    """A source with one constant frame. Subclasses update `frame`, and set `status` to the reason when it is None."""

    def __init__(self, frame: Frame | None, clock: Clock) -> None:
        self.frame = frame
        self.status = ""
        self.seconds = 0.0
        self.duration: float | None = None
        self.ended = False
        self._clock = clock
        self._origin_seconds = clock()

    def advance(self) -> None:
        self.seconds = self._clock() - self._origin_seconds

    def resume(self) -> None:
        """Continue after a pause, during which `advance` was not called."""

    def seek(self, seconds: float) -> None:
        """Jump to `seconds`, if the source is a recording."""

    def close(self) -> None:
        """Release the file or device."""


class Playhead:
    """Steps through a clip's frames by their timestamps."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self.frame: Frame | None = None
        self.next_frame = next(frames, None)

    def move_to(self, seconds: float) -> list[Frame]:
        """Advance to `seconds`, and return the last frames passed, at most 12."""
        passed_frames: list[Frame] = []
        while self.next_frame and self.next_frame.seconds <= seconds + 1e-6:
            self.frame = self.next_frame
            self.next_frame = next(self.frames, None)
            passed_frames = [*passed_frames[-11:], self.frame]
        return passed_frames

    @property
    def end_seconds(self) -> float | None:
        """The clip's end, or None until the last frame is current."""
        if self.next_frame:
            return None
        return self.frame.seconds + self.frame.duration_seconds if self.frame else 0.0


class FileFrameSource(FrameSource):
    """A recording, paced in real time. If decoding falls behind, it skips to the next keyframe."""

    def __init__(self, clip: Clip, clock: Clock) -> None:
        super().__init__(None, clock)
        self.duration = clip.duration
        self._clip = clip
        self._playhead: Playhead | None = None
        self._start(0.0)

    def advance(self) -> None:
        super().advance()
        self._update_frame()

    def resume(self) -> None:
        self._origin_seconds = self._clock() - self.seconds

    def seek(self, seconds: float) -> None:
        self.close()
        self._start(min(max(0.0, seconds), self.duration or seconds))

    def close(self) -> None:
        if self._playhead:
            self._playhead.frames.close()
        self._playhead = None

    def _start(self, seconds: float) -> None:
        self.seconds = seconds
        self.status = ""
        try:
            self._playhead = Playhead(self._clip.iter_frames(seconds, self._is_late))
        except UserError as error:  # the file was removed after it was opened
            self.status = str(error)
        self.resume()
        self._update_frame()

    def _update_frame(self) -> None:
        if self._playhead is None:
            self.frame = None
            self.ended = self.seconds >= (self.duration or 0) + _RETRY_SECONDS
            return
        self._playhead.move_to(self.seconds)
        self.frame = self._playhead.frame
        end_seconds = self._playhead.end_seconds
        self.ended = end_seconds is not None and self.seconds >= end_seconds
        if self.ended and end_seconds:
            self.seconds = self.duration = end_seconds

    def _is_late(self) -> bool:
        frame = self._playhead.frame if self._playhead else None
        if not frame:
            return False
        return self._clock() - self._origin_seconds - frame.seconds - frame.duration_seconds > _LATE_SECONDS


class PolledFrameSource(FrameSource):
    """A live source that captures a frame on request."""

    def __init__(self, connect: Callable[[], Frames], clock: Clock) -> None:
        super().__init__(None, clock)
        self._connect = connect
        self._frames = connect()
        self._retry_seconds = 0.0

    def advance(self) -> None:
        super().advance()
        if self.seconds >= self._retry_seconds:
            try:
                self.frame = next(self._frames)
                self.status = ""
            except UserError as error:
                self.frame = None
                self.status = str(error)
                self._frames = self._connect()
                self._retry_seconds = self.seconds + _RETRY_SECONDS

    def close(self) -> None:
        self._frames.close()


class ThreadedFrameSource(FrameSource):
    """A live source with its own frame rate. A thread reads it, keeps only the newest frame, and reconnects."""

    def __init__(
        self,
        connect: Callable[[], Frames],
        label: str,
        clock: Clock,
        connect_on_caller: bool = False,
        on_missing: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_missing`, and with `connect_on_caller` the first connection, run on the calling thread.

        On macOS only the main thread can request camera access or detect a new camera.
        """
        super().__init__(None, clock)
        self._connect = connect
        self._label = label
        self._on_missing = on_missing
        self._newest: tuple[Frame | None, float] = (None, 0.0)
        self._error_message = f"Connecting to {label}."
        self._closed = threading.Event()
        frames = connect()
        if connect_on_caller:
            self._read_frame(frames)
        self._thread = threading.Thread(
            target=self._read_until_closed, args=(frames,), name="video source", daemon=True
        )
        self._thread.start()

    def advance(self) -> None:
        super().advance()
        frame, arrival_seconds = self._newest
        self.frame = frame if self._clock() - arrival_seconds < _STALE_SECONDS else None
        self.status = "" if self.frame else self._error_message or f"{self._label} has stalled. Waiting for it."
        if self.frame is None:
            self._on_missing()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(0.5)  # long enough to free a working camera; a dead stream times out by itself

    def _read_until_closed(self, frames: Frames) -> None:
        while not self._closed.is_set():
            with closing(frames):
                while not self._closed.is_set() and self._read_frame(frames):
                    pass
            self._closed.wait(_RETRY_SECONDS)
            frames = self._connect()

    def _read_frame(self, frames: Frames) -> bool:
        try:
            self._newest = (next(frames), self._clock())
            self._error_message = ""
            return True
        except UserError as error:
            self._error_message = str(error)
        except Exception:  # a driver may raise anything when its device is unplugged
            self._error_message = self._error_message or f"Lost {self._label}. Reconnecting."
        self._newest = (None, 0.0)
        return False
