import pytest

from tests.support.fakes import find_stuck_notes
from vgmc.mood.types import Mood
from vgmc.perform.events import MidiEvent, Position, PulseEvent
from vgmc.perform.sequencer import Sequencer, SequencerConfig, TrackConfig
from vgmc.perform.timeline import ScheduledPassage
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import DEFAULT_TRACKS, Bar, Metre, Note, Track


def build_passage(start, end, *notes, bpm=60.0, mood=None, chord=None):
    bar = Bar(0, start // 4 * 4, Metre(), Key(), (chord, chord), 16)
    return ScheduledPassage(start, end, notes, bpm, bar, mood or Mood())


def build_piano_note(pitch, start, beats=1.0):
    return Note(Track.PIANO, pitch, 80, start, beats)


def build_sequencer(*passages, config=None):
    sequencer = Sequencer(config or SequencerConfig())
    for passage in passages:
        sequencer.schedule(passage)
    return sequencer


def get_note_events(events):
    return [
        (event.seconds, event.kind, event.number)
        for event in events
        if isinstance(event, MidiEvent) and event.kind != "control"
    ]


def build_config(**track_configs):
    return SequencerConfig(tracks={track: track_configs.get(track, TrackConfig()) for track in DEFAULT_TRACKS})


def test_sequencer_retriggered_pitch_is_released_first():
    events = build_sequencer(build_passage(0, 4, build_piano_note(60, 0, 2), build_piano_note(60, 1, 2))).advance(3.5)
    assert get_note_events(events) == [(0, "on", 60), (1, "off", 60), (1, "on", 60), (3, "off", 60)]


def test_schedule_replaces_only_future_part_of_span():
    sequencer = build_sequencer(build_passage(0, 4, *(build_piano_note(60, beat, 0.5) for beat in range(4))))
    events = sequencer.advance(1.2)
    sequencer.schedule(build_passage(1, 3, build_piano_note(70, 1, 0.5), build_piano_note(70, 2, 0.5)))
    events += sequencer.advance(3.9)
    assert [(seconds, pitch) for seconds, kind, pitch in get_note_events(events) if kind == "on"] == [
        (0, 60),
        (1, 60),
        (2, 70),
        (3, 60),
    ]


def test_sequencer_tempo_glides_to_target():
    sequencer = build_sequencer(build_passage(0, 1), *(build_passage(beat, beat + 1, bpm=120) for beat in range(1, 40)))
    tempos = [event.bpm for event in sequencer.advance(15) if isinstance(event, PulseEvent)]
    assert tempos == sorted(tempos)
    assert tempos[0] == 60 < tempos[1] < 100
    assert tempos[-1] == 120


@pytest.mark.parametrize(
    ("track_config", "pitch", "expected_pitch"),
    [
        (TrackConfig(low=48, high=59), 30, 54),
        (TrackConfig(low=48, high=59), 72, 48),
        (TrackConfig(low=48, high=59), 59, 59),
        (TrackConfig(transpose=12), 120, 120),
        (TrackConfig(transpose=-2), 60, 58),
    ],
)
def test_map_pitch_folds_by_octaves(track_config, pitch, expected_pitch):
    assert track_config.map_pitch(pitch) == expected_pitch


def test_map_pitch_drops_out_of_range_drum():
    assert TrackConfig(low=38).map_pitch(36, is_drum=True) is None


def test_sequencer_folded_unison_plays_once():
    sequencer = build_sequencer(
        build_passage(0, 4, build_piano_note(48, 0), build_piano_note(60, 0)),
        config=build_config(piano=TrackConfig(low=55)),
    )
    assert get_note_events(sequencer.advance(2)) == [(0, "on", 60), (1, "off", 60)]


@pytest.mark.parametrize(
    "config", [build_config(piano=TrackConfig(mute=True)), build_config(bass=TrackConfig(solo=True))]
)
def test_configure_silenced_track_releases_notes(config):
    sequencer = build_sequencer(build_passage(0, 4, build_piano_note(60, 0, 4), build_piano_note(62, 1)))
    events = sequencer.advance(0.5)
    sequencer.configure(config)
    assert get_note_events(events + sequencer.advance(3)) == [(0, "on", 60), (0.5, "off", 60)]


def test_set_mood_changes_expression_immediately():
    sequencer = build_sequencer(build_passage(0, 4, build_piano_note(60, 0), build_piano_note(62, 1)))
    neutral_values = {
        (event.track, event.kind, event.number): event.value
        for event in sequencer.advance(0.5)
        if isinstance(event, MidiEvent)
    }
    sequencer.set_mood(Mood(0.5, 1))
    controls = sequencer.advance(0.5)
    assert {event.number for event in controls} == {1, 11, 74}
    assert all(
        event.seconds == 0.5 and event.value > neutral_values[event.track, event.kind, event.number]
        for event in controls
    )
    assert sequencer.advance(1)[-1].value > neutral_values[Track.PIANO, "on", 60] == 80


def test_sequencer_uses_configured_controller_numbers():
    config = SequencerConfig(dynamics_cc=None, expression_cc=2, brightness_cc=None)
    events = build_sequencer(build_passage(0, 4), config=config).advance(1)
    assert {event.number for event in events if isinstance(event, MidiEvent)} == {2}


def test_set_mood_arousal_drop_suppresses_drums():
    drums = [Note(Track.DRUMS, 36, 80, beat, 0.25) for beat in range(2)]
    sequencer = build_sequencer(build_passage(0, 4, *drums, mood=Mood(0, 0.8)))
    assert len(get_note_events(sequencer.advance(0.5))) == 2
    sequencer.set_mood(Mood(0, -0.8))
    assert get_note_events(sequencer.advance(2)) == []


def test_play_after_stop_starts_at_next_barline():
    sequencer = build_sequencer(
        build_passage(0, 4, build_piano_note(60, 0, 4), build_piano_note(61, 2)),
        build_passage(4, 8, build_piano_note(62, 4)),
    )
    events = sequencer.advance(1)
    sequencer.stop()
    events += sequencer.advance(10)
    assert not find_stuck_notes(events)
    sequencer.play()
    assert get_note_events(sequencer.advance(10.5)) == [(10, "on", 62)]


def test_long_stall_resumes_where_it_stopped():
    sequencer = build_sequencer(build_passage(0, 4, *(build_piano_note(60 + beat, beat, 0.25) for beat in range(4))))
    sequencer.advance(0.5)
    sequencer.handle_stall(100)
    assert get_note_events(sequencer.advance(101)) == [(101, "on", 61)]


def test_short_stall_keeps_beat_grid_and_drops_expired_notes():
    notes = build_piano_note(60, 0.75, 0.25), build_piano_note(61, 1, 2), build_piano_note(62, 2)
    sequencer = build_sequencer(build_passage(0, 4, *notes))
    sequencer.advance(0.5)
    sequencer.handle_stall(0.7)
    assert get_note_events(sequencer.advance(2)) == [(1, "on", 61), (2, "on", 62)]


@pytest.mark.parametrize(("metre", "second_beat"), [("4/4", 2), ("3/4", 2), ("6/8", 1.5), ("5/4", 3)])
def test_position_chord_changes_at_half_bar(metre, second_beat):
    bar = Bar(0, 12, Metre.parse(metre), Key(), (Chord(0), Chord(7)), 16)
    chords = [Position(beat=12 + second_beat + offset, bar=bar).chord for offset in (-0.1, 0)]
    assert chords == [Chord(0), Chord(7)]
