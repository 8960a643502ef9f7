"""Seven days on a simulated clock, through the real mood pipeline, scheduler, composer and sequencer. Linux only.

Every beat of the week is performed. To keep the run to minutes, the composer writes for the first minutes of every
third hour, and its last phrase is looped until the next. The mood is read once a second while it loops.
"""

import math
import os
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from live import BPM, get_memory_megabytes

from vgmc.compose.registry import open_composer
from vgmc.mood.pipeline import MoodPipeline
from vgmc.mood.types import Mood
from vgmc.offline.renderer import play_until
from vgmc.perform.events import MidiEvent, PulseEvent
from vgmc.perform.sequencer import Sequencer
from vgmc.pipeline.configs import build_compose_request, build_sequencer_config
from vgmc.pipeline.scheduler import CompositionScheduler
from vgmc.score.notes import Metre
from vgmc.settings.parameters import DEFAULTS
from vgmc.training.music.evaluation.controllability import measure_control, measure_endurance
from vgmc.training.music.evaluation.samples import Piece, quantize_notes

DAY_SECONDS = 24 * 3600
SAMPLE_EVERY_SECONDS = 3 * 3600
STEADY_SECONDS = 96
CALMING_SECONDS = 32


class WeekSimulator:
    def __init__(self, composer_name):
        self.settings = DEFAULTS.with_values({"tempo": BPM})
        self.mood_pipeline = MoodPipeline(self.settings)
        self.sequencer = Sequencer(build_sequencer_config(self.settings))
        self.composer = open_composer(composer_name, 1)
        self.scheduler = CompositionScheduler(self, build_compose_request(self.settings, Mood(), None))
        self.rng = np.random.default_rng(0)
        self.active_notes = Counter()
        self.passages = []
        self.seconds = 0
        self.drift_seconds = 0.0
        self.vamp_count = 0

    def compose(self, request):
        self.passages.append(self.composer.compose(request))
        return self.passages[-1]

    def rewind(self, beat):
        self.composer.rewind(beat)

    def play(self, seconds, scene, override=None):
        """Simulate `seconds` of noisy readings around the mood `scene`."""
        for axis in ("valence", "arousal"):
            self.mood_pipeline.set_override(axis, override and getattr(override, axis), self.seconds)
        for _ in range(seconds):
            self.mood_pipeline.add_reading(Mood(*(scene + self.rng.normal(0, 0.02, 2))), self.seconds)
            mood = self.mood_pipeline.advance(self.seconds)
            self.scheduler.set_request(build_compose_request(self.settings, mood.held, None))
            self.sequencer.set_mood(mood.expression)
            self.seconds += 1
            for event in play_until(self.scheduler, self.sequencer, self.seconds):
                self.check_event(event)

    def check_event(self, event):
        if isinstance(event, PulseEvent):
            self.drift_seconds = max(self.drift_seconds, abs(event.seconds - event.beat * 60 / BPM))
            self.vamp_count += event.vamp
        elif isinstance(event, MidiEvent) and event.kind != "control":
            self.active_notes[event.track, event.number] += 1 if event.kind == "on" else -1
            assert self.active_notes[event.track, event.number] in (0, 1)

    def sample_piece(self):
        """Return a piece composed at a random mood, and then loop a calm phrase until the next sample."""
        mood = Mood(*self.rng.uniform(-0.9, 0.9, 2))
        scene = self.rng.uniform(-0.5, 0.5, 2)
        self.scheduler.set_looping(False)
        self.play(8, scene, mood)
        self.passages.clear()
        self.play(STEADY_SECONDS, scene, mood)
        barline_beat = self.passages[0].bar.end_beat
        notes = [note for passage in self.passages for note in passage.notes if note.start_beat >= barline_beat]
        notes = [replace(note, start_beat=note.start_beat - barline_beat) for note in notes]
        bars = math.ceil((self.passages[-1].end_beat - barline_beat) / Metre().beats)
        score = quantize_notes(notes, [Metre()] * bars, [BPM] * bars)
        self.play(CALMING_SECONDS, scene, Mood(0, -0.9))
        self.scheduler.set_looping(True)
        while remaining_seconds := -self.seconds % SAMPLE_EVERY_SECONDS:
            self.play(min(remaining_seconds, 60), self.rng.uniform(-0.5, 0.5, 2))
        return Piece(build_compose_request(self.settings, mood, None), score)


def main(composer_name):
    simulator = WeekSimulator(composer_name)
    pieces = []
    for day in range(1, 8):
        today = [simulator.sample_piece() for _ in range(DAY_SECONDS // SAMPLE_EVERY_SECONDS)]
        pieces += today
        silence, distinct, in_scale = np.array([list(measure_endurance(piece.score).values()) for piece in today]).T
        print(
            f"Day {day}: {get_memory_megabytes(os.getpid(), 'Anonymous'):.1f} MB,"
            f" drift {1000 * simulator.drift_seconds:.6f} ms,"
            f" longest silence {silence.max():.1f} s, min distinct bars in 32: {distinct.min():.0f},"
            f" min fraction in scale {in_scale.min():.2f}",
            flush=True,
        )
    for name, part in (("first", pieces[: len(pieces) // 2]), ("second", pieces[len(pieces) // 2 :])):
        print(f"Control in the {name} half:", {key: round(float(r), 2) for key, r in measure_control(part).items()})
    simulator.sequencer.stop()
    for event in simulator.sequencer.advance(simulator.seconds):
        simulator.check_event(event)
    print(f"Stuck notes: {simulator.active_notes.total()}. Beats vamped: {simulator.vamp_count}.")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "transformer")
