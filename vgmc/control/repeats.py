"""Distinguishes a held button, whose sender repeats its value on every frame, from separate presses."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

_REPEAT_TIMEOUT_SECONDS = 0.1  # longer than a video frame, and shorter than a double tap
_STREAM_TIMEOUT_SECONDS = 2.0  # for a sender that is known to repeat, so that its dropped frames are no presses
_MIN_STREAM_REPEATS = 4


class _ButtonState(NamedTuple):
    value: bool | str
    seconds: float
    repeat_count: int
    is_streaming: bool


class RepeatDetector:
    """Compares each button message with the previous one. `clock` returns monotonic seconds."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._states: dict[Hashable, _ButtonState] = {}

    def check_repeat(self, button: Hashable, value: bool | str) -> bool:
        """Record a message from `button`, and return whether it only repeats the previous message.

        `value` is True for down, False for up, or the text that was sent. A sender counts as streaming once it has
        repeated a release, which event-based senders never do, or has repeated a press `_MIN_STREAM_REPEATS` times.
        """
        now_seconds = self._clock()
        previous = self._states.get(button)
        if previous is None or now_seconds - previous.seconds > _STREAM_TIMEOUT_SECONDS:
            self._states[button] = _ButtonState(value, now_seconds, 0, False)
            return False
        is_recent = now_seconds - previous.seconds < _REPEAT_TIMEOUT_SECONDS
        is_repeat = value == previous.value and (is_recent or previous.is_streaming or value is False)
        repeat_count = previous.repeat_count + 1 if is_repeat else 0
        is_streaming = previous.is_streaming or (is_repeat and value is False) or repeat_count >= _MIN_STREAM_REPEATS
        self._states[button] = _ButtonState(value, now_seconds, repeat_count, is_streaming)
        return is_repeat
