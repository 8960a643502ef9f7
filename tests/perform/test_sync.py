"""Following a DAW and leading one, on a simulated clock."""

from itertools import pairwise

import mido
import pytest

from tests.support.daw import DawSimulator
from tests.support.fakes import BUSY, CALM, FakeComposer, PlaybackSimulator, find_stuck_notes, get_pitch
from vgmc.compose.protocol import ComposeRequest
from vgmc.engine.sync_controller import ExternalTempo
from vgmc.perform.events import MidiEvent, Position, PulseEvent
from vgmc.perform.sequencer import Sequencer, SequencerConfig
from vgmc.perform.sync.follower import SyncConfig, SyncFollower
from vgmc.perform.sync.midi_clock import CLOCK, CONTINUE, POSITION, START, STOP, MidiClockReceiver, MidiClockSender
from vgmc.perform.sync.transport import SyncStatus, TransportSample
from vgmc.perform.takes import Take
from vgmc.pipeline.scheduler import CompositionScheduler
from vgmc.score.notes import Metre, Track

for_each_source = pytest.mark.parametrize("source", ["midi", "osc"])


def get_downbeats(daw):
    """Return the DAW's song position, in beats, at request of the music's bar lines."""
    return [beat for _, beat, _ in daw.get_note_timings(Track.BASS)]


def is_monotonic(daw):
    return all(earlier < later for (earlier, _), (later, _) in pairwise(daw.get_note_ons(Track.PIANO)))


@for_each_source
@pytest.mark.parametrize(("bpm", "seed"), [(48, 1), (93.5, 2), (120, 3), (200, 4)])
def test_follower_locks_to_jittery_clock(source, bpm, seed):
    daw = DawSimulator(source, seed=seed).start().run_beats(48, bpm)
    assert [beat for _, beat, _ in daw.get_note_timings()] == [index / 4 for index in range(192)]
    assert get_downbeats(daw) == list(range(0, 48, 4))
    assert daw.get_max_error_seconds(since_seconds=4 * 60 / bpm) < 0.003
    tempos = [event.bpm for event in daw.events if isinstance(event, PulseEvent)]
    assert tempos[8:] == pytest.approx([bpm] * len(tempos[8:]), rel=0.002)


@for_each_source
@pytest.mark.parametrize(("first_bpm", "last_bpm", "beats"), [(120, 140, 16), (90, 150, 32), (140, 100, 16)])
def test_follower_tracks_tempo_ramp(source, first_bpm, last_bpm, beats):
    daw = (
        DawSimulator(source)
        .start()
        .run_beats(8, first_bpm)
        .run_beats(beats, first_bpm, last_bpm)
        .run_beats(8, last_bpm)
    )
    assert daw.get_max_error_seconds(since_seconds=4 * 60 / first_bpm) < 0.003
    assert daw.sequencer.position.bpm == pytest.approx(last_bpm, abs=0.5)


@for_each_source
@pytest.mark.parametrize("bpm", [70, 123, 180])
def test_follower_tempo_step_drops_no_notes(source, bpm):
    daw = DawSimulator(source).start().run_beats(8, 120).run_beats(8, bpm)
    assert daw.get_max_error_seconds(since_seconds=4 + 60 / bpm) < 0.003
    assert len(daw.get_note_timings()) == 64


@for_each_source
def test_follower_stopped_source_is_silent(source):
    daw = DawSimulator(source).run_beats(4)
    assert not daw.events
    daw.start().run_beats(5.5).stop().run_beats(8)
    assert max(event.seconds for event in daw.events if getattr(event, "kind", "") == "on") < 2 + 2.76
    assert not find_stuck_notes(daw.events)
    assert daw.follower.status.state == "stopped"
    assert get_downbeats(daw.start().run_beats(8)) == [0, 4, 0, 4]
    assert is_monotonic(daw)


@for_each_source
@pytest.mark.parametrize("beat", [6.25, 7, 4002])
def test_follower_mid_bar_start_keeps_bar_position(source, beat):
    daw = DawSimulator(source).run_beats(1).start(beat).run_beats(8)
    assert daw.get_note_timings()[0][1] <= beat + 0.25
    assert [beat % 4 for beat in get_downbeats(daw)] == [0, 0]


@for_each_source
@pytest.mark.parametrize("stops", [False, True])
@pytest.mark.parametrize("advance_seconds", [0, 0.04])
def test_follower_loop_is_seamless(source, stops, advance_seconds):
    daw = DawSimulator(source, advance_seconds=advance_seconds).start()
    for _ in range(3):
        daw.run_beats(8)
        daw.stop().start(4) if stops else daw.jump(4)
    daw.run_beats(3.9)
    assert [beat for beat, _ in daw.get_note_ons(Track.PIANO)] == [index / 4 for index in range(112)]
    bass = [event for event in daw.events if isinstance(event, MidiEvent) and event.track == Track.BASS]
    assert all(event.beat % 4 == 0 for event in bass if event.kind == "off")
    assert all(abs(lateness + advance_seconds) < 0.003 for *_, lateness in daw.get_note_timings(since_seconds=2))


@for_each_source
@pytest.mark.parametrize("target", [0, 1.5, 5.25, 5.75, 33])
def test_follower_jump_realigns_without_rewind(source, target):
    daw = DawSimulator(source).start().run_beats(5.5).jump(target).run_beats(10)
    assert len(get_downbeats(daw)) >= 4
    assert all(beat % 4 == 0 for beat in get_downbeats(daw))
    assert is_monotonic(daw)
    assert daw.get_max_error_seconds(since_seconds=3.25) < 0.003
    assert not find_stuck_notes(daw.stop().run_beats(1).events)


@for_each_source
@pytest.mark.parametrize("advance_seconds", [-0.05, 0.05])
def test_follower_latency_shifts_every_note(source, advance_seconds):
    daw = DawSimulator(source, advance_seconds=advance_seconds).start().run_beats(12)
    assert daw.get_note_ons(Track.PIANO)[0][0] == 0
    assert all(abs(lateness + advance_seconds) < 0.003 for *_, lateness in daw.get_note_timings(since_seconds=2))


@for_each_source
def test_follower_aligns_other_metres_and_barless_music(source):
    waltz = DawSimulator(source, metre=Metre(3, 4), composer=FakeComposer(Metre(3, 4))).start(10).run_beats(9)
    assert get_downbeats(waltz) == [12, 15, 18]
    assert get_downbeats(DawSimulator(source, composer=FakeComposer(has_bars=False)).start(2).run_beats(9)) == [4, 8]


def test_follower_counts_bars_from_metre_change():
    daw = DawSimulator("osc", composer=FakeComposer(Metre(3, 4))).start().run_beats(8)
    daw.metre = Metre(3, 4)
    daw.run_beats(7).jump(12).run_beats(6)
    assert get_downbeats(daw)[-4:] == [11, 14, 14, 17]


@for_each_source
def test_follower_mood_change_keeps_tempo(source):
    daw = DawSimulator(source).start().run_beats(4, 100)
    daw.scheduler.set_request(ComposeRequest(BUSY, bpm=180))
    daw.sequencer.set_mood(BUSY)
    note_ons = [
        event
        for event in daw.run_beats(8).events
        if isinstance(event, MidiEvent) and (event.track, event.kind) == (Track.PIANO, "on")
    ]
    assert (note_ons[0].number, note_ons[-1].number) == (get_pitch(CALM), get_pitch(BUSY))
    assert note_ons[0].value < note_ons[-1].value
    assert daw.get_max_error_seconds(since_seconds=2.4) < 0.003


@for_each_source
def test_follower_stop_holds_until_play_or_start(source):
    daw = DawSimulator(source).start().run_beats(2)
    daw.follower.stop()
    assert not daw.run_beats(3).sequencer.position.running
    daw.follower.play()
    assert get_downbeats(daw.run_beats(4)) == [0, 8]
    daw.follower.stop()
    assert get_downbeats(daw.stop().run_beats(1).start().run_beats(1)) == [0, 8, 0]


def test_follower_lost_clock_resumes_in_phase():
    daw = DawSimulator("midi").start().run_beats(9)
    daw.is_connected = False
    assert not find_stuck_notes(daw.run_beats(4).events)
    assert daw.follower.status.state == "absent"
    daw.is_connected = True
    assert get_downbeats(daw.run_beats(8)) == [0, 4, 8, 16, 20]
    assert daw.get_max_error_seconds(since_seconds=8) < 0.003


def test_follower_restart_resumes_running_song():
    daw = DawSimulator("midi").start().run_beats(9)
    previous_position = daw.sequencer.position
    daw.is_connected = False
    daw.run_beats(2)
    daw.sequencer = Sequencer(SequencerConfig(), start=previous_position.extrapolate(daw.seconds))
    daw.scheduler = CompositionScheduler(FakeComposer(), ComposeRequest(CALM), ahead_beats=4)
    daw.follower = SyncFollower(daw.sequencer, SyncConfig("midi"), previous_position)
    daw.is_connected = True
    assert get_downbeats(daw.run_beats(10))[-2:] == [16, 20]
    assert daw.get_max_error_seconds(since_seconds=7.5) < 0.003


def test_follower_internal_source_plays_alone():
    daw = DawSimulator("midi").run_beats(1)
    daw.follower.configure(SyncConfig())
    assert len(daw.run_beats(4).get_note_ons(Track.PIANO)) >= 16


def send_ticks(clock, times, port="daw"):
    for seconds in times:
        clock.handle_message(seconds, (CLOCK,), port)


def test_clock_receiver_follows_last_started_port():
    clock = MidiClockReceiver()
    send_ticks(clock, (index / 48 for index in range(48)), "keys")
    assert clock.get_status(1) == SyncStatus("unstarted", 120)
    clock.force_start(1)
    send_ticks(clock, [1], "keys")
    assert (clock.get_status(1).state, clock.sample.beat) == ("playing", 0)
    clock.handle_message(1, (STOP,), "keys")
    clock.handle_message(1, (START,), "daw")
    for index in range(41):
        send_ticks(clock, [1 + index / 40])
        send_ticks(clock, [1.01 + index / 40], "keys")
    assert (clock.get_status(2), clock.sample.beat) == (SyncStatus("playing", 100), 40 / 24)


def test_clock_receiver_tick_burst_keeps_phase():
    clock = MidiClockReceiver()
    clock.handle_message(0, (START,))
    for index in range(300):
        send_ticks(clock, [max(index, 207 if index >= 200 else 0) / 48], "")
        assert clock.sample.get_beat_at(index / 48) == pytest.approx(index / 24, abs=0.002)


@pytest.mark.parametrize("frames", [256, 512, 1024])
def test_clock_receiver_block_quantized_ticks_give_true_tempo(frames):
    clock = MidiClockReceiver()
    block_seconds = frames / 48000
    for index in range(1000):
        send_ticks(clock, [index / 48 // block_seconds * block_seconds])
        assert index < 200 or clock.get_status(index / 48).bpm == 120


def test_smoother_delayed_sample_keeps_phase():
    transport = DawSimulator("osc").follower.transport
    for index in range(40):
        transport.add_sample(TransportSample(index / 20 + 0.045 * (index == 20), index / 10, 120, True))
        assert transport.sample.get_beat_at(index / 20) == pytest.approx(index / 10)


def test_external_tempo_updates_once_per_bar():
    external_tempo = ExternalTempo()
    requests = []
    for beat in range(12):
        external_tempo.update(
            SyncStatus("playing", 100 + beat, Metre(3 + beat // 6, 4)), Position(beat=beat, running=True)
        )
        requests.append(external_tempo.apply(ComposeRequest(CALM, bpm=60)))
    assert [request.bpm for request in requests] == [100] * 4 + [104] * 4 + [108] * 4
    assert [request.metre.numerator for request in requests] == [3] * 6 + [4] * 6
    assert external_tempo.update(None, Position())
    assert external_tempo.apply(ComposeRequest(CALM, bpm=60)) == ComposeRequest(CALM, bpm=60)


def test_clock_sender_stays_aligned_with_notes():
    simulator = PlaybackSimulator()
    clock = MidiClockSender()
    sent = []

    def run_with_clock(seconds):
        for _ in range(round(seconds / 0.004)):
            while passage := simulator.scheduler.compose_next(simulator.sequencer.position):
                simulator.sequencer.schedule(passage)
            sent.extend(clock.advance(simulator.sequencer.position))
            sent.extend(clock.advance(simulator.run(0.004).sequencer.position))

    run_with_clock(1)
    simulator.scheduler.set_request(ComposeRequest(CALM, bpm=170))
    run_with_clock(1.5)
    simulator.sequencer.stop()
    run_with_clock(0.5)
    simulator.sequencer.play()
    run_with_clock(1)
    assert [data for _, data in sent if data != (CLOCK,)] == [(START,), (STOP,), (POSITION, 32, 0), (CONTINUE,)]
    receiver = MidiClockReceiver()
    times = {}
    for seconds, data in sent:
        receiver.handle_message(seconds, data)
        if data == (CLOCK,):
            times[receiver.sample.beat] = seconds
    note_ons = [event for event in simulator.events if isinstance(event, MidiEvent) and event.kind == "on"]
    assert [times[event.beat] for event in note_ons] == pytest.approx([event.seconds for event in note_ons], abs=1e-4)


def test_clock_sender_position_request_drops_no_ticks():
    clock = MidiClockSender()
    receiver = MidiClockReceiver()
    clock.advance(Position(running=True))
    clock.advance(Position(seconds=0.55, beat=1.1, running=True))
    clock.request_position()
    messages = clock.advance(Position(seconds=1, beat=2, running=True))
    assert [data for _, data in messages if data != (CLOCK,)] == [(STOP,), (POSITION, 5, 0), (CONTINUE,)]
    assert [data for _, data in messages].count((CLOCK,)) == 48 - 26
    for seconds, data in sorted(messages, key=lambda message: message[0]):
        receiver.handle_message(seconds, data)
    assert (receiver.sample.playing, receiver.sample.beat) == (True, 2)


def test_take_provisional_tempo_is_corrected(tmp_path):
    daw = DawSimulator("midi").start().run_beats(4, 80)
    take = Take(tmp_path / "take.mid")
    take.add(daw.events)
    take.save()
    midi_file = mido.MidiFile(take.path)
    tempos = [mido.tempo2bpm(message.tempo) for message in midi_file if message.type == "set_tempo"]
    assert tempos == pytest.approx([80] * len(tempos), abs=1)
    assert take.seconds == pytest.approx(midi_file.length, abs=0.01)
