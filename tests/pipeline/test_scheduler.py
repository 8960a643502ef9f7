import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fakes import BUSY, CALM, FakeComposer, PlaybackSimulator, find_stuck_notes, get_pitch
from vgmc.compose.protocol import ComposeRequest
from vgmc.mood.types import Mood
from vgmc.offline.renderer import play_until
from vgmc.perform.events import FinishedEvent, MidiEvent, PulseEvent
from vgmc.perform.recorder import Recorder
from vgmc.perform.sequencer import Sequencer, SequencerConfig, TrackConfig
from vgmc.pipeline.scheduler import CompositionScheduler
from vgmc.score.harmony import Chord
from vgmc.score.notes import DEFAULT_TRACKS, Metre, Track


def find_first_busy_beat(simulator):
    return next(beat for beat, pitch in simulator.get_note_ons(Track.PIANO) if pitch == get_pitch(BUSY))


def get_played_bars(simulator):
    return [pitch - 24 for _, pitch in simulator.get_note_ons(Track.BASS)]


def has_every_sixteenth(simulator):
    beats = [beat for beat, _ in simulator.get_note_ons(Track.PIANO)]
    return beats == [index / 4 for index in range(len(beats))]


@pytest.mark.parametrize(("quantize", "expected_beat"), [("now", 5.25), ("beat", 6), ("bar", 8), ("phrase", 16)])
def test_change_starts_at_quantize_point(quantize, expected_beat):
    simulator = PlaybackSimulator(quantize).run(2.6)  # beat 5.2
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    simulator.run(8)
    assert find_first_busy_beat(simulator) == expected_beat
    assert all(pitch == get_pitch(BUSY) for beat, pitch in simulator.get_note_ons(Track.PIANO) if beat >= expected_beat)
    assert has_every_sixteenth(simulator)


def test_change_in_six_eight_starts_on_dotted_quarter():
    simulator = PlaybackSimulator(composer=FakeComposer(Metre(6, 8))).run(1.6)
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    assert find_first_busy_beat(simulator.run(2)) == 4.5


@pytest.mark.parametrize(("quantize", "spacing"), [("now", 0.25), ("beat", 1), ("bar", 4)])
def test_frequent_changes_rewind_once_per_point(quantize, spacing):
    simulator = PlaybackSimulator(quantize).run(1)
    for step in range(400):
        simulator.scheduler.set_request(ComposeRequest(Mood(0, math.sin(step))))
        simulator.run(0.01)
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    simulator.run(3)
    rewinds = simulator.composer.rewinds
    assert len(rewinds) == len(set(rewinds)) > 0
    assert all(beat % spacing == 0 for beat in rewinds)
    assert simulator.get_note_ons(Track.PIANO)[-1][1] == get_pitch(BUSY)
    assert has_every_sixteenth(simulator)
    assert not any(event.vamp for event in simulator.events if isinstance(event, PulseEvent))


def test_loop_repeats_phrase_then_resumes():
    simulator = PlaybackSimulator().run(11)  # in bar 5, of the phrase 4 to 7
    simulator.scheduler.set_looping(True)
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    simulator.run(16)
    assert {pitch for _, pitch in simulator.get_note_ons(Track.PIANO)} == {get_pitch(CALM)}
    simulator.scheduler.set_looping(False)
    simulator.run(4)
    assert get_played_bars(simulator) == [0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7, 4, 5, 8, 9]
    assert find_first_busy_beat(simulator) == 56
    assert has_every_sixteenth(simulator)


def test_ending_under_frequent_changes_finishes_then_restarts():
    simulator = PlaybackSimulator("phrase").run(2.5)
    for step in range(100):
        simulator.scheduler.set_request(ComposeRequest(Mood(0, math.sin(step)), end_beat=10))
        simulator.run(0.1)
    assert simulator.events[-1] == FinishedEvent(pytest.approx(6.0625), 12.125)
    assert not find_stuck_notes(simulator.events)
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    simulator.run(1)
    assert simulator.get_note_ons(Track.BASS)[-1] == (16, 27)


def test_late_composer_repeats_last_bar():
    simulator = PlaybackSimulator().run(3).run(8, is_composing=False).run(4)
    assert has_every_sixteenth(simulator)
    assert len(get_played_bars(simulator)) == 8
    assert get_played_bars(simulator)[:7] == [0, 1, 2, 2, 2, 2, 6]


def test_new_composer_joins_on_barline():
    simulator = PlaybackSimulator().run(2.2)
    simulator.scheduler = CompositionScheduler(
        FakeComposer(Metre(3, 4)), ComposeRequest(BUSY), ahead_beats=4, lead_seconds=0.05
    )
    simulator.run(4)
    assert simulator.get_note_ons(Track.BASS) == [(0, 24), (4, 25), (8, 24), (11, 25)]
    assert find_first_busy_beat(simulator) == 8


def test_change_while_stopped_applies_from_first_note():
    simulator = PlaybackSimulator()
    simulator.sequencer.stop()
    simulator.run(1).scheduler.set_request(ComposeRequest(BUSY))
    simulator.run(1).sequencer.play()
    assert find_first_busy_beat(simulator.run(1)) == 0


def test_barless_composer_supports_changes_and_loops():
    simulator = PlaybackSimulator("bar", FakeComposer(has_bars=False)).run(9)
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    simulator.run(2).scheduler.set_looping(True)
    simulator.run(10).scheduler.set_looping(False)
    assert find_first_busy_beat(simulator.run(3)) == 20
    assert has_every_sixteenth(simulator)


def render_with_seed(seed):
    composer = FakeComposer()
    scheduler = CompositionScheduler(composer, ComposeRequest(CALM))
    sequencer = Sequencer(SequencerConfig(humanize=1), seed)
    events = list(play_until(scheduler, sequencer, 2.0))
    scheduler.set_request(ComposeRequest(BUSY, end_beat=12))
    events += play_until(scheduler, sequencer, math.inf)
    recorder = Recorder(seed)
    recorder.add(events)
    return composer, events, recorder.writer.to_bytes()


def test_simulated_clock_is_deterministic_without_rewinds():
    composer, events, content = render_with_seed(1)
    assert composer.rewinds == []
    assert (
        next(event.seconds for event in events if isinstance(event, PulseEvent) and event.composed_mood == BUSY) == 2.0
    )
    assert isinstance(events[-1], FinishedEvent)
    assert render_with_seed(1)[2] == content
    assert render_with_seed(2)[1] != events


def build_config(track, track_config, bpm):
    return SequencerConfig({**SequencerConfig().tracks, track: track_config}, humanize=1, bpm=bpm)


TRACK_CONFIGS = st.builds(
    TrackConfig, mute=st.booleans(), solo=st.booleans(), low=st.integers(0, 70), transpose=st.integers(-48, 48)
)
MOODS = st.builds(Mood, st.just(0.0), st.floats(-1, 1))
OPERATIONS = st.one_of(
    st.tuples(
        st.just("set_request"), MOODS, st.sampled_from(["now", "beat", "bar", "phrase"]), st.none() | st.floats(0, 8)
    ),
    st.tuples(st.just("set_looping"), st.booleans()),
    st.tuples(
        st.just("configure"),
        st.builds(build_config, st.sampled_from(DEFAULT_TRACKS), TRACK_CONFIGS, st.none() | st.floats(30, 300)),
    ),
    st.tuples(st.just("set_mood"), MOODS),
    st.tuples(st.sampled_from(["play", "stop", "panic", "stall", "replace", "play_hit"])),
    st.tuples(
        st.just("force_chord"),
        st.none() | st.builds(Chord, st.integers(0, 11)),
        st.integers(0, 64).map(lambda n: n / 4),
    ),
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([Metre(), Metre(6, 8), Metre(7, 8)]), st.lists(st.tuples(OPERATIONS, st.floats(0, 3)), max_size=16)
)
def test_random_operations_leave_no_stuck_notes(metre, operations):
    simulator = PlaybackSimulator(composer=FakeComposer(metre))
    request = ComposeRequest(CALM)
    for (name, *arguments), seconds in operations:
        if name == "set_request":
            mood, quantize, end = arguments
            request = ComposeRequest(mood, end_beat=None if end is None else simulator.sequencer.position.beat + end)
            simulator.scheduler.set_request(request, quantize)
        elif name == "set_looping":
            simulator.scheduler.set_looping(*arguments)
        elif name == "replace":
            simulator.scheduler = CompositionScheduler(FakeComposer(metre), request, ahead_beats=4, lead_seconds=0.05)
        elif name != "stall":
            getattr(simulator.sequencer, name)(*arguments)
        simulator.run(seconds, is_composing=name != "stall")
    simulator.scheduler.set_looping(False)
    simulator.scheduler.set_request(replace(request, mood=BUSY, end_beat=None), "beat")
    simulator.sequencer.configure(SequencerConfig())
    simulator.sequencer.force_chord(None, 0)
    simulator.sequencer.play()
    simulator.run(12).sequencer.stop()
    last = [event for event in simulator.run(0.01).events if isinstance(event, MidiEvent) and event.kind == "on"][-1]
    assert (last.number, last.seconds) == (get_pitch(BUSY), pytest.approx(simulator.seconds, abs=0.3))
    assert not find_stuck_notes(simulator.events)
    for times in ([event.seconds for event in simulator.events], [event.beat for event in simulator.events]):
        assert times == sorted(times)


@pytest.mark.parametrize("has_bars", [True, False])
def test_slow_composer_still_plays_between_repeats(has_bars):
    simulator = PlaybackSimulator(composer=FakeComposer(has_bars=has_bars)).run(1)
    for _ in range(80):  # a beat of music, which lasts 0.5 s, takes 0.8 s to compose
        passage = simulator.scheduler.compose_next(simulator.sequencer.position)
        simulator.run(0.8, is_composing=False)
        if passage:
            simulator.sequencer.schedule(passage)
    composed_beats = [event.beat for event in simulator.events if isinstance(event, PulseEvent) and not event.vamp]
    assert sum(beat > 64 for beat in composed_beats) >= 12
    assert has_every_sixteenth(simulator)
    assert all(beat % 4 == 0 for beat, _ in simulator.get_note_ons(Track.BASS)) or not has_bars


@pytest.mark.parametrize(("max_compose_seconds", "expected_beats"), [(0.0, [2, 3, 4]), (1.6, [4, 4, 4])])
def test_lookahead_grows_back_after_change(max_compose_seconds, expected_beats):
    simulator = PlaybackSimulator().run(2.1)
    assert simulator.composer.beat == 9
    simulator.scheduler.record_compose_time(max_compose_seconds)
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    lookaheads = [simulator.run(4).composer.beat - simulator.sequencer.position.beat for _ in range(3)]
    assert [math.floor(beats) for beats in lookaheads] == expected_beats
