"""A DAW on a simulated clock, with a sequencer that follows it."""

import random
from bisect import bisect

from tests.support.fakes import PlaybackSimulator
from vgmc.perform.events import MidiEvent
from vgmc.perform.sync.follower import SyncConfig, SyncFollower
from vgmc.perform.sync.midi_clock import CLOCK, CONTINUE, POSITION, START, STOP
from vgmc.perform.sync.transport import TransportSample
from vgmc.score.notes import Metre, Track

_POLL_INTERVAL_SECONDS = 0.007
_SAMPLE_INTERVAL_SECONDS = 0.05


class DawSimulator(PlaybackSimulator):
    """Sends MIDI clock if `source` is "midi", and otherwise transport samples, each with uniform jitter."""

    def __init__(self, source, jitter_seconds=0.002, seed=0, advance_seconds=0.0, metre=None, composer=None):
        super().__init__(composer=composer)
        self.follower = SyncFollower(self.sequencer, SyncConfig(source, advance_seconds))
        self.metre = metre or Metre()
        self.is_connected = True
        self._source = source
        self._jitter_seconds = jitter_seconds
        self._rng = random.Random(seed)
        self._tick = 0
        self._bpm = 120.0
        self._is_playing = False
        self._sixteenths = []  # the exact time and song position of each sixteenth that was played
        self._tick_seconds = 0.0
        self._sample_seconds = 0.0
        self._pending_messages = []

    def start(self, beat=0):
        self._is_playing = True
        self._tick = round(24 * beat)
        if beat:
            self.jump(beat)
        return self._send_command((CONTINUE if beat else START,))

    def stop(self):
        self._is_playing = False
        return self._send_command((STOP,))

    def jump(self, beat):
        self._tick = round(24 * beat)
        return self._send_command((POSITION, round(4 * beat) % 128, round(4 * beat) // 128))

    def run_beats(self, beats, bpm=None, end_bpm=None):
        """Simulate `beats` beats, ramping from `bpm` to `end_bpm`. The clock also ticks while stopped."""
        start_bpm = bpm or self._bpm
        tick_count = round(24 * beats)
        for index in range(tick_count):
            self._bpm = start_bpm + ((end_bpm or start_bpm) - start_bpm) * index / tick_count
            if self._is_playing and self._tick % 6 == 0:
                self._sixteenths.append((self._tick_seconds, self._tick / 24))
            if self._source == "midi":
                self._enqueue(self._tick_seconds, (CLOCK,))
            next_tick_seconds = self._tick_seconds + 2.5 / self._bpm
            while self._source != "midi" and self._sample_seconds < next_tick_seconds:
                beat = self._tick / 24
                if self._is_playing:
                    beat += (self._sample_seconds - self._tick_seconds) * self._bpm / 60
                self._enqueue(self._sample_seconds, (beat, self._bpm, self._is_playing, self.metre))
                self._sample_seconds += _SAMPLE_INTERVAL_SECONDS
            if self._is_playing:
                self._tick += 1
            self._tick_seconds = next_tick_seconds
            self._run_follower(next_tick_seconds - self._jitter_seconds)
        return self

    def get_note_timings(self, track=Track.PIANO, since_seconds=0.0):
        """Return each note-on's time, the song position of the DAW's nearest sixteenth, and its lateness in seconds."""
        timings = []
        for event in self.events:
            if isinstance(event, MidiEvent) and (event.track, event.kind) == (track, "on"):
                index = bisect(self._sixteenths, (event.seconds,))
                neighbours = self._sixteenths[max(0, index - 1) : index + 1]
                seconds, beat = min(neighbours, key=lambda sixteenth: abs(sixteenth[0] - event.seconds))
                timings.append((event.seconds, beat, event.seconds - seconds))
        return [timing for timing in timings if since_seconds <= timing[0] < self._sixteenths[-1][0] + 0.02]

    def get_max_error_seconds(self, since_seconds=0.0):
        return max(abs(lateness) for *_, lateness in self.get_note_timings(since_seconds=since_seconds))

    def _send_command(self, data):
        """Send the MIDI message `data`, or else an immediate transport sample."""
        self._sample_seconds = self._tick_seconds
        if self._source == "midi":
            self._enqueue(self._tick_seconds - self._jitter_seconds, data)
        return self

    def _enqueue(self, seconds, data):
        if self.is_connected:
            self._pending_messages.append((seconds + self._rng.uniform(-1, 1) * self._jitter_seconds, data))

    def _run_follower(self, end_seconds):
        while self.seconds + _POLL_INTERVAL_SECONDS <= end_seconds:
            self.seconds += _POLL_INTERVAL_SECONDS
            while self._pending_messages and self._pending_messages[0][0] <= self.seconds:
                seconds, data = self._pending_messages.pop(0)
                if self._source == "midi":
                    self.follower.clock.handle_message(seconds, data)
                else:
                    self.follower.transport.add_sample(TransportSample(seconds, *data))
            while passage := self.scheduler.compose_next(self.sequencer.position):
                self.sequencer.schedule(passage)
            self.follower.update(self.seconds)
            self.events += self.sequencer.advance(self.seconds)
