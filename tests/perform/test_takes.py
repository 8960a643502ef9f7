import mido
import pytest

from tests.support.fakes import BUSY, CALM, FakeComposer, PlaybackSimulator
from vgmc.compose.protocol import ComposeRequest
from vgmc.errors import UserError
from vgmc.mood.curve_file import read_curve
from vgmc.perform.events import MidiEvent, Position
from vgmc.perform.note_tracker import KeyboardCapture
from vgmc.perform.recorder import EventHistory
from vgmc.perform.takes import Take, reserve_path
from vgmc.score.notes import Metre, Track


def read_note_on_times(path, channel):
    """Return the time in seconds of each note-on on `channel`, by the file's tempo map."""
    seconds = 0.0
    times = []
    for message in mido.MidiFile(path):
        seconds += message.time
        if message.type == "note_on" and message.channel == channel:
            times.append(seconds)
    return times


def test_take_tempo_glide_preserves_note_times(tmp_path):
    simulator = PlaybackSimulator().run(2.2)
    simulator.scheduler.set_request(ComposeRequest(BUSY, bpm=171))
    take = Take(tmp_path / "take.mid")
    take.add(simulator.run(20).events)
    take.save()
    expected_times = [
        event.seconds
        for event in simulator.events
        if isinstance(event, MidiEvent) and (event.track, event.kind) == (Track.PIANO, "on")
    ]
    assert read_note_on_times(take.path, 0) == pytest.approx(expected_times, abs=1e-6)
    changes = [(point.seconds, point.mood) for point in read_curve(tmp_path / "take.csv").points if point.change]
    assert changes == [(0, CALM), (2.5, BUSY)]
    markers = [message.text for message in mido.MidiFile(take.path).tracks[0] if message.type == "marker"]
    assert markers == ["valence +0.00 arousal -0.25", "valence +0.00 arousal +0.50"]


def test_history_keeps_five_minutes_from_barline(tmp_path):
    history = EventHistory()
    history.add(PlaybackSimulator(composer=FakeComposer(Metre(3, 4))).run(400.7).events)
    take = Take(tmp_path / "kept.mid")
    take.add(history.get_events())
    take.save()
    assert 300 <= mido.MidiFile(take.path).length < 303.1
    assert read_note_on_times(take.path, 2)[:3] == [0, 1.5, 3]


def test_take_existing_files_are_not_overwritten(tmp_path):
    (tmp_path / "take.mid").write_text("mine")
    (tmp_path / "take-2.csv").write_text("mine")
    assert [Take(tmp_path / "take.mid").path.name for _ in range(2)] == ["take-3.mid", "take-4.mid"]
    assert (tmp_path / "take.mid").read_text() == (tmp_path / "take-2.csv").read_text() == "mine"
    assert reserve_path(tmp_path / "set 1.csv").name == "set 1.csv.mid"


@pytest.mark.parametrize("name", [".", "missing/take.mid"])
def test_take_unwritable_path_raises(tmp_path, name):
    with pytest.raises(UserError, match="Cannot record"):
        Take(tmp_path / name)


def capture_notes(positions):
    keyboard = KeyboardCapture()
    for pitch, position in enumerate(positions, 60):
        keyboard.handle_message((0x90, pitch, 100), position)
        keyboard.handle_message((0x90, pitch, 0), position.extrapolate(position.seconds + 0.2))
    return keyboard


def test_keyboard_while_stopped_starts_at_first_note_after_pause():
    keyboard = capture_notes([Position(seconds) for seconds in (1, 10.2, 10.7, 11.7)])
    assert [note.start_beat for note in keyboard.get_notes(Position(12))] == pytest.approx([0, 1, 3])
    assert keyboard.get_notes(Position(60)) == []


def test_keyboard_during_playback_keeps_bar_position():
    position = PlaybackSimulator().run(2.5).sequencer.position
    keyboard = capture_notes([position.extrapolate(seconds) for seconds in (2.5, 3, 4)])
    assert [note.start_beat for note in keyboard.get_notes(position.extrapolate(5))] == pytest.approx([1, 2, 4])
