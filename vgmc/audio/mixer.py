"""Plays MIDI events from a sample bank, one audio block at a time."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vgmc.audio.reverb import Reverb
from vgmc.audio.sample_bank import NOTE_FRAMES, SampleBank
from vgmc.audio.soundfont import MIX, SAMPLE_RATE, SAMPLE_VELOCITY
from vgmc.perform.events import MidiEvent
from vgmc.score.notes import SUSTAIN_CC, Track

LATENCY_SECONDS = 0.04  # an event delivered within this time still plays at its exact frame
_MAX_LATENESS_SECONDS = 0.25
_MAX_VOICE_COUNT = 48
_RELEASE_SECONDS = dict.fromkeys(Track, 0.08) | {Track.STRINGS: 0.15, Track.BASS: 0.03}  # time constants
_LOOP_FRAMES = 2 * SAMPLE_RATE
_CROSSFADE_FRAMES = SAMPLE_RATE // 4
_EXPRESSION_CC = 11
_MASTER_GAIN = 10.0
_REVERB_GAIN = 1.4
_PAN_ANGLES = np.array([MIX[track].pan / 256 * math.pi for track in Track])
_REVERB_SENDS = [_REVERB_GAIN * MIX[track].reverb / 127 for track in Track]
# [3, tracks]: left and right, with equal-power panning, and the reverb's input
_BUS_GAINS = np.array([2**0.5 * np.cos(_PAN_ANGLES), 2**0.5 * np.sin(_PAN_ANGLES), _REVERB_SENDS], np.float32)
_ROWS = {track: row for row, track in enumerate(Track)}


@dataclass(slots=True, kw_only=True)
class _Voice:
    track: Track
    pitch: int
    waveform: np.ndarray
    rate: float
    gain: float
    start_frame: int
    is_looped: bool
    is_key_down: bool = True
    end_frame: float = math.inf  # of its note-off, or of the pedal's release after that


class Mixer:
    """`add` and `mix` may be called from two threads."""

    def __init__(self, bank: SampleBank) -> None:
        self.volume = 1.0
        self.bank = bank  # sounding notes keep their samples when it is replaced
        self._events: deque[MidiEvent] = deque()
        self._voices: list[_Voice] = []
        self._frame = 0
        self._pedalled_tracks: set[Track] = set()
        self._reverb = Reverb()
        self._target_levels = np.ones(len(Track), np.float32)  # each track's level, from its expression controller
        self._levels = np.zeros(len(Track), np.float32)

    def add(self, events: Iterable[MidiEvent]) -> None:
        self._events.extend(events)

    def mix(self, seconds: float, frame_count: int) -> np.ndarray:
        """Return the block that starts at time `seconds`: float32 [frame_count, 2], within ±1."""
        while self._events:
            lateness_seconds = seconds - self._events[0].seconds - LATENCY_SECONDS
            if -lateness_seconds * SAMPLE_RATE >= frame_count:
                break
            event = self._events.popleft()
            if lateness_seconds < _MAX_LATENESS_SECONDS or event.kind != "on":
                self._apply_event(event, self._frame + max(0, round(-lateness_seconds * SAMPLE_RATE)))
        tracks = np.zeros((len(Track), frame_count), np.float32)
        self._voices = [voice for voice in self._voices[-_MAX_VOICE_COUNT:] if self._render_voice(voice, tracks)]
        levels = self._target_levels * np.float32(self.volume**2 * _MASTER_GAIN)
        tracks *= np.linspace(self._levels, levels, frame_count, axis=1, dtype=np.float32)  # a step would click
        self._levels = levels
        self._frame += frame_count
        buses = _BUS_GAINS @ tracks
        return np.tanh(buses[:2] + self._reverb.process(buses[2])).T

    def _apply_event(self, event: MidiEvent, frame: int) -> None:
        track = event.track
        if event.kind == "control":
            if event.number == _EXPRESSION_CC:
                self._target_levels[_ROWS[track]] = (event.value / 127) ** 2
            elif event.number == SUSTAIN_CC:
                self._set_pedal(track, event.value >= 64, frame)
            return
        for voice in self._voices:
            if (voice.track, voice.pitch) == (track, event.number) and track != Track.DRUMS:
                voice.is_key_down = False
                if event.kind == "on" or track not in self._pedalled_tracks:
                    voice.end_frame = min(voice.end_frame, frame)
        if event.kind == "on" and (sample := self.bank.get_sample(track, event.number)):
            waveform, rate = sample
            gain = (event.value / SAMPLE_VELOCITY) ** 2 / 2**15
            self._voices.append(
                _Voice(
                    track=track,
                    pitch=event.number,
                    waveform=waveform,
                    rate=rate,
                    gain=gain,
                    start_frame=frame,
                    is_looped=self.bank.is_sustained(track),
                )
            )

    def _set_pedal(self, track: Track, is_down: bool, frame: int) -> None:
        if is_down:
            self._pedalled_tracks.add(track)
            return
        self._pedalled_tracks.discard(track)
        for voice in self._voices:
            if voice.track == track and not voice.is_key_down:
                voice.end_frame = min(voice.end_frame, frame)

    def _render_voice(self, voice: _Voice, tracks: np.ndarray) -> bool:
        """Add `voice` to its row of `tracks`, and return whether it continues into the next block."""
        start_offset = max(0, voice.start_frame - self._frame)
        frames = np.arange(self._frame + start_offset, self._frame + tracks.shape[1], dtype=np.float64)
        if not len(frames):
            return True
        positions = (frames - voice.start_frame) * voice.rate
        if voice.is_looped:
            samples = _interpolate_looped(voice.waveform, positions)
        elif positions[-1] < len(voice.waveform) - 1:
            if voice.rate == 1:  # every drum, and every fourth pitch
                samples = voice.waveform[int(positions[0]) :][: len(positions)].astype(np.float32)
            else:
                samples = _interpolate(voice.waveform, positions)
            if positions[-1] > NOTE_FRAMES - 2 * _CROSSFADE_FRAMES:
                samples *= np.minimum(1, (NOTE_FRAMES - positions) / (2 * _CROSSFADE_FRAMES))
        else:
            return False
        final_decay = 0.0
        if frames[-1] > voice.end_frame:
            decay = np.maximum(0, frames - voice.end_frame) / (_RELEASE_SECONDS[voice.track] * SAMPLE_RATE)
            samples = samples * np.exp(-decay)
            final_decay = decay[-1]
        tracks[_ROWS[voice.track], start_offset:] += samples * voice.gain
        return final_decay < 5


def _interpolate(waveform: np.ndarray, positions: np.ndarray) -> np.ndarray:
    indices = positions.astype(np.intp)
    left_values = waveform.take(indices).astype(np.float32)
    return left_values + (waveform[1:].take(indices) - left_values) * (positions - indices).astype(np.float32)


def _interpolate_looped(waveform: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Read `waveform` at `positions` with a sustain loop, which crossfades from its end to its middle."""
    end = NOTE_FRAMES - 2
    if positions[-1] < end - _CROSSFADE_FRAMES:
        return _interpolate(waveform, positions)
    positions = np.where(positions < end, positions, end - _LOOP_FRAMES + (positions - end) % _LOOP_FRAMES)
    loop_weight = np.clip((positions - end) / _CROSSFADE_FRAMES + 1, 0, 1)
    loop_values = _interpolate(waveform, np.maximum(0, positions - _LOOP_FRAMES))
    return _interpolate(waveform, positions) * np.sqrt(1 - loop_weight) + loop_values * np.sqrt(loop_weight)
