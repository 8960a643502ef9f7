"""A keyboard's chords, hits and late changes, through the scheduler and the sequencer."""

from dataclasses import replace

import pytest

from tests.support.fakes import BUSY, CALM, FakeComposer, PlaybackSimulator, find_stuck_notes, get_pitch
from vgmc.compose.protocol import ComposeRequest, Constraints
from vgmc.perform.events import MidiEvent
from vgmc.perform.sequencer import Sequencer, SequencerConfig, TrackConfig
from vgmc.perform.timeline import ScheduledPassage
from vgmc.pipeline.scheduler import CompositionScheduler
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import Bar, Metre, Note, Track

BAR = Bar(0, 0, Metre(), Key(), (Chord(0), Chord(0)), 16)
PAD = (*(Note(Track.STRINGS, pitch, 80, 0, 4) for pitch in (60, 64, 67)), Note(Track.BASS, 36, 80, 0, 4))


def build_chord_request(symbol):
    chord = Chord.parse(symbol)
    return ComposeRequest(CALM, constraints=Constraints(chords=(chord, chord)))


def play_change(seconds, config=None, chord=None, **fields):
    """Play `PAD`, schedule a change to beat 1 at `seconds`, and return the pitches that sound before beat 2."""
    sequencer = Sequencer(config or SequencerConfig())
    opening = ScheduledPassage(0, 4, PAD, 120, BAR, CALM)
    sequencer.schedule(opening)
    events = sequencer.advance(seconds)
    sequencer.force_chord(chord and Chord.parse(chord), 1)
    sequencer.schedule(replace(opening, **{"start_beat": 1, "notes": ()} | fields))
    return sorted(pitch for _, pitch in find_stuck_notes(events + sequencer.advance(0.9)))


def test_forced_chord_revoices_clashing_notes():
    assert play_change(0.3, chord="Am") == [33, 60, 64, 69]
    assert play_change(0.3) == [36, 60, 64, 67]


def test_forced_chord_compares_untransposed_pitches():
    config = SequencerConfig(
        {Track.STRINGS: TrackConfig(transpose=2), Track.PIANO: TrackConfig(), Track.BASS: TrackConfig(mute=True)}
    )
    assert play_change(0.3, config, chord="Am") == [62, 66, 71]


def test_forced_chord_sounds_in_rest():
    sequencer = Sequencer(SequencerConfig())
    sequencer.schedule(ScheduledPassage(0, 4, (Note(Track.PIANO, 60, 80, 0, 0.25),), 120, BAR, CALM))
    sequencer.advance(0.3)
    sequencer.force_chord(Chord.parse("G"), 0.75)
    assert find_stuck_notes(sequencer.advance(0.38)) == {(Track.PIANO, 59)}
    assert sequencer.position.chord_symbol == "G"


@pytest.mark.parametrize("beat", [4, 4.25, 5])
def test_forced_chord_applies_without_composer(beat):
    simulator = PlaybackSimulator().run(2.02)
    simulator.sequencer.force_chord(Chord.parse("Eb"), beat)
    simulator.run(6, is_composing=False)
    notes = simulator.get_note_ons(Track.PIANO) + simulator.get_note_ons(Track.BASS)
    assert {pitch % 12 for start_beat, pitch in notes if start_beat >= max(beat, 4.01)} == {3, 10}
    assert {pitch for start_beat, pitch in simulator.get_note_ons(Track.PIANO) if start_beat < beat} == {57}
    simulator.sequencer.stop()
    assert not find_stuck_notes(simulator.run(0.01).events)


def test_forced_chord_prefers_composed_notes():
    notes = (Note(Track.STRINGS, 72, 80, 1, 2), Note(Track.BASS, 45, 80, 1, 2))
    assert play_change(0.3, chord="Am", notes=notes) == [45, 60, 64, 72]


@pytest.mark.parametrize(
    ("seconds", "can_start_late", "is_played"), [(0.53, True, True), (0.53, False, False), (0.7, True, False)]
)
def test_late_change_plays_first_note_only_if_slightly_late(seconds, can_start_late, is_played):
    pitches = play_change(seconds, notes=(Note(Track.GUITAR, 52, 80, 1, 2),), can_start_late=can_start_late)
    assert (52 in pitches) == is_played


@pytest.mark.parametrize("phase", range(0, 125, 9))
def test_quantize_now_starts_on_next_sixteenth_at_latest(phase):
    simulator = PlaybackSimulator("now").run(2 + phase / 1000)
    beat = simulator.sequencer.position.beat
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    simulator.run(1)
    assert simulator.scheduler.latest_change.beat <= beat + 0.25
    beats = [round(beat * 4) for beat, _ in simulator.get_note_ons(Track.PIANO)]
    assert beats == list(range(len(beats)))  # no sixteenth is lost or doubled
    assert simulator.get_note_ons(Track.PIANO)[-1][1] == get_pitch(BUSY)


@pytest.mark.parametrize(("compose_seconds", "expected_beat"), [(0.0, 4.5), (0.05, 4.25)])
def test_request_delayed_by_composing_starts_on_missed_sixteenth(compose_seconds, expected_beat):
    simulator = PlaybackSimulator("now")
    simulator.scheduler = CompositionScheduler(FakeComposer(), ComposeRequest(CALM), "now", lead_seconds=0.02)
    simulator.run(2.155).scheduler.record_compose_time(compose_seconds)  # 30 ms after a sixteenth
    simulator.scheduler.set_request(ComposeRequest(BUSY))
    assert simulator.run(1).scheduler.latest_change.beat == expected_beat


def test_rolled_chord_is_corrected_on_same_beat():
    simulator = PlaybackSimulator("beat").run(2.25)
    for symbol in ("F", "Fmaj7"):
        simulator.scheduler.set_request(build_chord_request(symbol))
        simulator.run(0.08)
        assert simulator.scheduler.latest_change.beat == 5
    simulator.run(0.2)
    assert simulator.sequencer.next_passage.forced_chord == Chord.parse("Fmaj7")


def test_change_of_key_is_reported_at_barline():
    simulator = PlaybackSimulator("beat").run(2.25)
    simulator.scheduler.set_request(ComposeRequest(CALM, key=Key(2)))
    change = simulator.run(0.04).scheduler.latest_change
    assert (change.beat, change.field_names) == (8, ("key",))


@pytest.mark.parametrize(
    ("composer", "expected_beat"),
    [(FakeComposer(), 5), (FakeComposer(Metre(6, 8)), 4.5), (FakeComposer(has_bars=False), 5)],
)
def test_hit_plays_once_on_next_pulse(composer, expected_beat):
    simulator = PlaybackSimulator(composer=composer).run(2.1)
    simulator.sequencer.play_hit()
    simulator.run(3)
    assert simulator.get_note_ons(Track.DRUMS) == [(expected_beat, 36), (expected_beat, 49)]
    simulator.sequencer.play_hit()
    simulator.sequencer.stop()
    simulator.sequencer.play()
    simulator.run(3)
    assert (
        sum(
            isinstance(event, MidiEvent) and event.kind == "on" and event.track == Track.DRUMS
            for event in simulator.events
        )
        == 2
    )
