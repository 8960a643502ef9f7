"""A fake composer whose notes encode their bar and mood, and simulated playback."""

from vgmc.compose.protocol import ComposeRequest, Passage
from vgmc.mood.types import Mood
from vgmc.perform.events import MidiEvent, ceil_to_grid
from vgmc.perform.sequencer import Sequencer, SequencerConfig
from vgmc.pipeline.scheduler import CompositionScheduler
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import Bar, Metre, Note, Track

CALM = Mood(0, -0.25)
BUSY = Mood(0, 0.5)


def get_pitch(mood):
    return 60 + round(12 * mood.arousal)


class FakeComposer:
    """Piano sixteenths whose pitch is the arousal, and on each bar line a bass note that counts the bars."""

    def __init__(self, metre=None, has_bars=True):
        self.metre = metre or Metre()
        self.has_bars = has_bars
        self.beat = 0.0
        self.rewinds = []

    def compose(self, request):
        start_beat = self.beat
        bar_beats = self.metre.beats
        number = int(start_beat // bar_beats)
        bar = Bar(
            number, number * bar_beats, self.metre, Key(), (Chord(0), Chord(7)), (number // 4 + 1) * 4 * bar_beats
        )
        self.beat = min(bar.end_beat, ceil_to_grid(start_beat + 0.01, self.metre.pulse_beats, bar.start_beat))
        sixteenths = range(round(4 * start_beat), round(4 * self.beat))
        notes = [Note(Track.PIANO, get_pitch(request.mood), 80, sixteenth / 4, 0.375) for sixteenth in sixteenths]
        if start_beat == bar.start_beat:
            notes.insert(0, Note(Track.BASS, 24 + number % 64, 80, start_beat, bar_beats))
        final = request.end_beat is not None and self.beat == bar.end_beat >= request.end_beat
        return Passage(start_beat, self.beat, tuple(notes), request.bpm or 120.0, bar if self.has_bars else None, final)

    def rewind(self, beat):
        assert beat % 0.25 == 0
        assert 0 <= beat <= self.beat <= beat + 16
        self.beat = beat
        self.rewinds.append(beat)


class PlaybackSimulator:
    """Steps a scheduler and a sequencer as the live processes do."""

    def __init__(self, quantize="beat", composer=None, config=None):
        self.composer = composer or FakeComposer()
        self.scheduler = CompositionScheduler(
            self.composer, ComposeRequest(CALM), quantize, ahead_beats=4, lead_seconds=0.05
        )
        self.sequencer = Sequencer(config or SequencerConfig())
        self.events = []
        self.seconds = 0.0

    def run(self, seconds, is_composing=True):
        end_seconds = self.seconds + seconds
        while self.seconds < end_seconds - 1e-9:
            while is_composing and (passage := self.scheduler.compose_next(self.sequencer.position)):
                self.sequencer.schedule(passage)
            self.seconds = min(end_seconds, self.seconds + 0.04)
            self.events += self.sequencer.advance(self.seconds)
        return self

    def get_note_ons(self, track):
        return [
            (event.beat, event.number)
            for event in self.events
            if isinstance(event, MidiEvent) and (event.track, event.kind) == (track, "on")
        ]


def find_stuck_notes(events):
    """Return the notes left on, and assert that each key's note-ons and note-offs alternate."""
    active_notes = set()
    for event in events:
        if isinstance(event, MidiEvent) and event.kind != "control":
            key = event.track, event.number
            assert (key in active_notes) == (event.kind == "off"), event
            active_notes ^= {key}
    return active_notes
