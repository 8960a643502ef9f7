"""Locks the sequencer to the tempo and bar lines of an external sync source."""

import math
from dataclasses import dataclass, replace

from vgmc.perform.events import Position, ceil_to_grid
from vgmc.perform.sequencer import Sequencer
from vgmc.perform.sync.midi_clock import MidiClockReceiver
from vgmc.perform.sync.transport import SyncStatus, TransportSample, TransportSmoother
from vgmc.score.notes import Metre

_JUMP_THRESHOLD_BEATS = 0.2  # a smaller position error is corrected by waiting or catching up
_MAX_LATE_START_SECONDS = 0.07  # a start message always arrives late, and a late downbeat is better than none
_STOP_DEBOUNCE_SECONDS = 0.06  # a looping DAW may stop and restart at the loop point


@dataclass(frozen=True)
class SyncConfig:
    source: str = "internal"  # or midi, osc or link
    advance_seconds: float = 0.0  # how far the sequencer runs ahead of the source


class SyncFollower:
    """Starts and stops the sequencer, with any sync source. Call `update` before each `Sequencer.advance`.

    The sequencer's beat is the source's plus an offset. At a jump the offset changes, so that the music moves forward
    to the same position within its own bar, and never rewinds."""

    def __init__(self, sequencer: Sequencer, config: SyncConfig, previous_position: Position | None = None) -> None:
        """`previous_position` is the last position of a crashed player, from which MIDI clock is resumed."""
        self.clock = MidiClockReceiver()
        self.transport = TransportSmoother()
        self.status: SyncStatus | None = None  # None with the internal clock
        self._sequencer = sequencer
        self._config = SyncConfig()
        self._is_play_requested = True
        self._offset_beats: float | None = None
        self._start_seconds = -math.inf
        self._last_playing_seconds = -math.inf
        if previous_position and previous_position.running and config.source == "midi":
            beat = previous_position.beat - (previous_position.bar.start_beat if previous_position.bar else 0.0)
            seconds = previous_position.seconds + config.advance_seconds
            self.clock = MidiClockReceiver(TransportSample(seconds, beat, previous_position.bpm, playing=True))
        self.configure(config)

    @property
    def is_waiting_for_clock(self) -> bool:
        return self._config.source == "midi" and self.status is not None and self.status.state != "playing"

    def configure(self, config: SyncConfig) -> None:
        previous_source = self._config.source
        self._config = config
        if config.source == previous_source:
            return
        self.transport = TransportSmoother()
        self._offset_beats = None
        self.status = None if config.source == "internal" else SyncStatus()
        self._sequencer.is_externally_synced = self.status is not None
        if self._is_play_requested and not self.status:
            self._sequencer.play()

    def play(self) -> None:
        self._is_play_requested = True
        if self._config.source == "midi":
            self.clock.force_start(self._sequencer.position.seconds)
        elif not self.status:
            self._sequencer.play()

    def stop(self) -> None:
        """Stop until `play`, or until the source's next start."""
        self._is_play_requested = False
        self._sequencer.stop()

    def update(self, seconds: float) -> None:
        """Apply the source's state at time `seconds` to the sequencer."""
        if self.status is None:
            return
        source = self.clock if self._config.source == "midi" else self.transport
        status = source.get_status(seconds)
        position = self._sequencer.position
        if (sample := source.sample) and status.state == "playing":
            if self.status.state != "playing":
                self._is_play_requested = True
                self._start_seconds = sample.seconds
            self._last_playing_seconds = seconds
            is_due = seconds + self._config.advance_seconds >= self._start_seconds
            if self._is_play_requested and (position.running or is_due):
                self._align_sequencer(sample, status.bpm or sample.bpm, seconds)
        elif self.status.state == "playing" and seconds - self._last_playing_seconds < _STOP_DEBOUNCE_SECONDS:
            self._sequencer.skip_time(seconds - position.seconds)
            status = replace(status, state="playing")
        else:
            self._sequencer.stop()
            self._sequencer.align(seconds, position.beat, status.bpm or position.bpm)
        self.status = status

    def _align_sequencer(self, sample: TransportSample, bpm: float, seconds: float) -> None:
        position = self._sequencer.position.extrapolate(seconds)
        passage = self._sequencer.next_passage
        if not (position.running or passage):
            return
        bar = passage.bar if passage else position.bar
        metre = bar.metre if bar else sample.metre or Metre()
        # Bar lines coincide at this offset, modulo the bar length.
        aligned_offset = (bar.start_beat if bar else 0.0) - sample.barline_beat
        source_beat = sample.get_beat_at(seconds + self._config.advance_seconds)
        offset = self._offset_beats
        if not position.running:
            entry_beat = self._compute_entry_beat(source_beat, bpm)
            offset = ceil_to_grid(position.beat - entry_beat, metre.beats, aligned_offset)
            self._sequencer.start_at(entry_beat + offset)
            self._sequencer.is_bpm_provisional = self._config.source == "midi"
        elif (
            offset is None
            or abs(source_beat + offset - position.beat) > _JUMP_THRESHOLD_BEATS
            or (metre == sample.metre and abs(math.remainder(offset - aligned_offset, metre.beats)) > 1e-3)
        ):
            offset = ceil_to_grid(position.beat - _JUMP_THRESHOLD_BEATS - source_beat, metre.beats, aligned_offset)
            if source_beat + offset > position.beat + _JUMP_THRESHOLD_BEATS:
                self._sequencer.start_at(self._compute_entry_beat(source_beat, bpm) + offset)
        self._offset_beats = offset
        self._sequencer.align(seconds, source_beat + offset, bpm)

    def _compute_entry_beat(self, beat: float, bpm: float) -> float:
        """Return `beat` rounded down if that integer beat is recent enough to play late, and otherwise `beat`."""
        integer_beat = math.floor(beat + 1e-6)
        max_late_seconds = _MAX_LATE_START_SECONDS + max(0.0, self._config.advance_seconds)
        return integer_beat if (beat - integer_beat) * 60 / bpm < max_late_seconds else beat
