"""The exported network in onnxruntime, with a sliding KV cache that can be rolled back."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, OrtValue

from vgmc.compose.transformer.encoding import BAR_EVENT, HEAD_SIZE, KV_HEADS, NO_PART, Event, compute_rotation
from vgmc.errors import UserError
from vgmc.models.onnx_session import get_cache_dtype, open_session
from vgmc.models.store import read_manifest
from vgmc.score.quantized import Part

FORMAT_VERSION = 2
GRAPH_FILES = ("trunk.onnx", "note.onnx", "plan.onnx")
OUTPUT_SUFFIX = "_after"  # of the graph output that is a cache with the new events in it
_MAX_ROLLBACK_EVENTS = 2048  # four bars of the highest density, and a primer
_SLIDE_EVENTS = 1024  # the cache slides by this many rows when it is full
_VIEW_STRIDE = 16  # the view of the cache that a layer reads advances by this many rows
_PREFILL_CHUNK = 64


def get_cache_names(layer: int) -> tuple[str, str]:
    return f"keys{layer}", f"values{layer}"


def get_extent_names(window: int) -> tuple[str, str]:
    """Return the names of the inputs for the last cache row in use and the row count, for layers with `window`."""
    return f"last{window}", f"rows{window}"


@dataclass(frozen=True, slots=True)
class CachePosition:
    length: int = 0  # events appended
    start: int = 0  # the first event that is still in the context


class CachedTrunk:
    """The trunk's graph, bound to a KV cache that it updates in place."""

    def __init__(self, session: InferenceSession, windows: list[int], row_count: int) -> None:
        self._session = session
        self._binding = session.io_binding()
        self._windows = windows
        # The graph reads a cache from its first row, so it gets a view that starts at a later row.
        # Such a view ends inside the next cache, where the graph never reads; the last one needs a spare.
        self.cache = np.zeros((2 * len(windows) + 1, KV_HEADS, row_count, HEAD_SIZE), get_cache_dtype(session))
        self._inputs: dict[str, np.ndarray] = {}
        self._hidden = np.zeros((1, 0, 0), np.float32)
        self._view_starts = dict.fromkeys(windows, -1)
        self._extents = {window: np.zeros(2, np.int32) for window in windows}
        for window, extent in self._extents.items():
            for name, view in zip(get_extent_names(window), np.split(extent, 2), strict=True):
                self._bind_input(name, view)

    def run(self, inputs: dict[str, np.ndarray], row: int, context_length: int) -> np.ndarray:
        """Return the hidden states of events that are cached from `row` on, after `context_length` earlier rows."""
        event_count = len(inputs["events"])
        if event_count != self._hidden.shape[1]:
            self._inputs = {name: array[None].copy() for name, array in inputs.items()}
            for name, array in self._inputs.items():
                self._bind_input(name, array)
            output = self._session.get_outputs()[0]
            self._hidden = np.zeros((1, event_count, output.shape[-1]), np.float32)
            self._binding.bind_ortvalue_output(output.name, OrtValue.ortvalue_from_numpy(self._hidden))
        for name, array in inputs.items():
            self._inputs[name][0] = array
        for window, extent in self._extents.items():
            start = max(row - context_length, (row - window + 1) // _VIEW_STRIDE * _VIEW_STRIDE)
            if start != self._view_starts[window]:
                self._bind_views(window, start)
            extent[:] = row + event_count - start - 1, row + event_count - start
        self._session.run_with_iobinding(self._binding)
        return self._hidden[0]

    def _bind_views(self, window: int, start: int) -> None:
        self._view_starts[window] = start
        views = self.cache.reshape(-1)[start * HEAD_SIZE :][: self.cache[1:].size].reshape(-1, 2, *self.cache[:1].shape)
        for layer in (layer for layer, layer_window in enumerate(self._windows) if layer_window == window):
            for name, view in zip(get_cache_names(layer), views[layer], strict=True):
                self._binding.bind_ortvalue_output(name + OUTPUT_SUFFIX, self._bind_input(name, view))

    def _bind_input(self, name: str, array: np.ndarray) -> OrtValue:
        """Bind `array` without copying it."""
        value = OrtValue.ortvalue_from_numpy(array)
        self._binding.bind_ortvalue_input(name, value)
        return value


class Network:
    def __init__(self, directory: Path) -> None:
        version, width, windows = read_manifest(directory, "version", "width", "windows")
        if version == 1:
            raise UserError(
                f"The model in {directory} has format 1. To export it again from its weights, run"
                f' vgmc train export "{directory.name}".'
            )
        if version != FORMAT_VERSION:
            raise UserError(f"The model in {directory} was made by a newer vgmc. Upgrade to play it.")
        trunk, self._note_heads, self._plan_heads = (open_session(directory / name) for name in GRAPH_FILES)
        self.window: int = max(windows)
        row_count = self.window + _MAX_ROLLBACK_EVENTS + _SLIDE_EVENTS
        self._trunk = CachedTrunk(trunk, windows, row_count)
        self._hidden = np.zeros((row_count, width), np.float32)
        self._events = np.zeros((row_count, len(Event)), np.int64)
        self._latest_notes = np.zeros((row_count, len(Part), len(Event)), np.int64)
        self._evicted_count = 0  # events that have left the front of those arrays
        self.position = CachePosition()

    def clear_context(self) -> None:
        self.position = CachePosition(self.position.length, self.position.length)

    def roll_back(self, position: CachePosition) -> None:
        self._evicted_count = min(self._evicted_count, position.length)
        self.position = CachePosition(position.length, max(position.start, self._evicted_count))

    def append_events(
        self, events: np.ndarray, conditions: np.ndarray, continuous: np.ndarray, clocks: np.ndarray
    ) -> None:
        """Add `events` to the context. `clocks` has their steps and bar ticks, [events, 2]."""
        for start in range(0, len(events), _PREFILL_CHUNK):
            rows = slice(start, start + _PREFILL_CHUNK)
            self._append_chunk(events[rows], conditions[rows], continuous[rows], clocks[rows])

    def run_note_heads(self, inputs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the sampled next event, and the logits of all its fields, concatenated: [2, sum(EVENT_SIZES)]."""
        row = self._get_last_row(self.position)
        return self._note_heads.run(None, {"hidden": self._hidden[row], "latest": self._latest_notes[row], **inputs})

    def run_plan_heads(self, position: CachePosition, conditions: np.ndarray, continuous: np.ndarray) -> np.ndarray:
        """Return [2, fields, 49] logits for two rows of conditions, from the bar event just before `position`."""
        inputs = {"hidden": self._hidden[self._get_last_row(position)], "conditions": conditions, "feeling": continuous}
        return self._plan_heads.run(None, inputs)[0]

    def _get_last_row(self, position: CachePosition) -> slice:
        stop = max(1, position.length - self._evicted_count)
        return slice(stop - 1, stop)

    def _append_chunk(
        self, events: np.ndarray, conditions: np.ndarray, continuous: np.ndarray, clocks: np.ndarray
    ) -> None:
        length = self.position.length
        if length - self._evicted_count + len(events) > len(self._events):
            self._slide_cache()
        start = length - self._evicted_count
        stop = start + len(events)
        context_length = min(start, length - self.position.start)
        self._events[start:stop] = events
        inputs = {
            "events": events,
            "previous": self._events[start - 1 : stop - 1] if context_length else np.vstack([BAR_EVENT, events[:-1]]),
            "conditions": conditions,
            "feeling": continuous,
            "rotation": compute_rotation(np.concatenate([clocks, length + np.arange(len(events))[:, None]], 1)),
        }
        self._hidden[start:stop] = self._trunk.run(inputs, start, context_length)
        for row, event in enumerate(events.tolist(), start):
            self._latest_notes[row] = self._latest_notes[row - 1] if context_length or row > start else BAR_EVENT
            if event[Event.PART] != NO_PART:
                self._latest_notes[row, event[Event.PART]] = event
        self.position = CachePosition(length + len(events), self.position.start)

    def _slide_cache(self) -> None:
        self._trunk.cache[..., :-_SLIDE_EVENTS, :] = self._trunk.cache[..., _SLIDE_EVENTS:, :]
        for array in (self._hidden, self._events, self._latest_notes):
            array[:-_SLIDE_EVENTS] = array[_SLIDE_EVENTS:]
        self._evicted_count += _SLIDE_EVENTS
