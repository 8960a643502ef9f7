"""The engine with its real workers and composer, but no MIDI system."""

import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import contextmanager

import mido
import pytest
from pythonosc.udp_client import SimpleUDPClient

from tests.support.peers import TIMEOUT_SECONDS, find_free_port, get_worker_pids, wait_until
from vgmc.control.osc_receiver import decode
from vgmc.engine import resources
from vgmc.engine.actions import HANDLERS
from vgmc.engine.engine import Engine
from vgmc.engine.workers.messages import PlayerReport
from vgmc.errors import UserError
from vgmc.mood.types import Mood
from vgmc.score.harmony import Key
from vgmc.score.notes import Track
from vgmc.score.primer import load_primer
from vgmc.settings.mappings import ACTIONS
from vgmc.settings.parameters import DEFAULTS
from vgmc.settings.presets import PresetExistsError
from vgmc.ui.headless import StatusPrinter


def build_settings(**values):
    devices = {"source": "none", "midi_api": "jack", "monitor": "off", "osc_in": find_free_port(), "osc_out": "off"}
    return DEFAULTS.with_values(devices | {"tempo": 300, "seed": 1} | values)


@pytest.fixture(autouse=True)
def no_jack(monkeypatch):
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "vgmc-test-absent")


def send_osc(engine, address, *arguments):
    with SimpleUDPClient(*engine.state.osc_in) as client:
        client.send_message(address, list(arguments))


def wait_for_beats(engine, beats):
    end_beat = engine.state.position.beat + beats
    wait_until(lambda: engine.state.position.beat > end_beat, "the music")


def test_engine_without_midi_system_warns_and_runs_actions(home):
    with Engine(build_settings(arousal=0.5)) as engine:
        wait_for_beats(engine, 5)
        assert "no jack MIDI system" in engine.state.warnings[0]
        assert "Nothing can be heard" in engine.state.warnings[1]
        engine.do("record")
        engine.do("loop")
        take = engine.state.take
        wait_until(lambda: engine.state.position.beat > 17)
        assert engine.state.looping
        engine.do("prime")
        assert not engine.state.looping
        assert len(load_primer(engine.state.settings.primer).score.pitched_notes) > 8
        assert engine.state.settings.primer_bars == DEFAULTS.primer_bars
        send_osc(engine, "/vgmc/set/tempoo", 90)
        wait_until(
            lambda: any("tempoo" in line for line, _ in StatusPrinter().collect_new_messages(engine.state)),
            "the error message",
        )
        engine.do("keep")
        engine.do("end")
        wait_until(lambda: not engine.state.playing, "the cadence")
        engine.do("play")
        wait_for_beats(engine, 2)
    (kept,) = (home / "takes").glob("kept-*.mid")
    assert 3 < mido.MidiFile(kept).length < mido.MidiFile(take).length
    assert str(take) in engine.state.notices[-1].text


def test_rejected_settings_change_nothing_and_presets_switch(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as occupied_socket, Engine(build_settings()) as engine:
        occupied_socket.bind(("127.0.0.1", 0))
        previous_state = engine.state
        for name, value in [
            ("source", str(tmp_path / "missing.mp4")),
            ("primer", "missing"),
            ("composer", "missing"),
            ("vision", "missing"),
            ("soundfont", "missing.sf2"),
            ("osc_in", occupied_socket.getsockname()[1]),
        ]:
            with pytest.raises(UserError):
                engine.update({"style": "game", name: value})
            assert (engine.state.settings, engine.state.osc_in) == (previous_state.settings, previous_state.osc_in)
        engine.update({"style": "ambient", "monitor_volume": 0.1, "tracks.piano.solo": True})
        engine.save_preset("mine")
        with pytest.raises(PresetExistsError):
            engine.save_preset("mine")
        engine.load_preset("thesis")
        engine.set("monitor_volume", 0.2)
        assert (engine.state.preset, engine.state.settings.transition) == ("thesis", "restart")
        send_osc(engine, "/vgmc/do/preset", "missing")
        send_osc(engine, "/vgmc/do/preset", "mine")
        wait_until(lambda: engine.state.preset == "mine")
        assert (engine.state.settings.style, engine.state.settings.monitor_volume) == ("ambient", 0.2)
        wait_for_beats(engine, 1)
        start_beat = engine.state.position.beat
        wait_for_beats(engine, 4)
        assert {note.track for note in engine.state.notes if note.start_beat > start_beat} <= {Track.PIANO}


def test_learned_override_times_out_to_osc_source():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        with Engine(build_settings(source="osc", osc_out=listener.getsockname()[1], override_timeout=0.5)) as engine:
            send_osc(engine, "/vgmc/video/va", -0.5, 0.25)
            wait_until(lambda: engine.state.mood.held == Mood(-0.5, 0.25))
            engine.learn("arousal")
            send_osc(engine, "/fader", 0.0)
            wait_until(lambda: engine.state.settings.mappings)
            send_osc(engine, "/fader", 1.0)
            for value in (1, "unset"):
                while decode(listener.recv(2**16)) != [("/vgmc/state/arousal", (value,))]:
                    pass
            assert engine.state.mood.held == Mood(-0.5, 0.25)


def test_curve_source_seeks_repeats_and_ends(tmp_path):
    (tmp_path / "curve.csv").write_text("time,valence,arousal\n0,-0.5,0\n100,0.5,0.5\n200,0.5,0.5\n")
    with Engine(build_settings(source=str(tmp_path / "curve.csv"), repeat=True), paused=True) as engine:
        assert engine.state.mood.held == Mood(-0.5, 0)
        engine.seek(150)
        wait_until(lambda: engine.state.mood.held == Mood(0.5, 0.5))
        assert engine.state.source.seconds == 150
        engine.do("play")
        engine.seek(199.9)
        wait_until(lambda: engine.state.mood.held == Mood(-0.5, 0), "the repeat")
        engine.set("repeat", False)
        engine.seek(199)
        wait_until(lambda: engine.state.source.ended and not engine.state.playing, "the end")
        assert engine.state.notes
        engine.set("source", "none")
        wait_for_beats(engine, 6)


def test_cue_sheet_source_sets_parameters_and_silences(tmp_path):
    rows = "0,0,0.9,,200,\n50,,,silence,,\n100,,,,,D minor\n200,,,end,,\n300,,,,,\n"
    (tmp_path / "sheet.csv").write_text(f"time,valence,arousal,event,tempo,key,tempi\n{rows}")
    with Engine(build_settings(source=str(tmp_path / "sheet.csv"), composer="metacompose"), paused=True) as engine:
        assert any("'tempi'" in notice.text for notice in engine.state.notices)
        assert engine.state.source.duration == 200
        engine.seek(60)
        wait_until(lambda: engine.settings.tempo == 200)
        engine.do("play")
        wait_for_beats(engine, 2)
        assert not engine.state.notes
        engine.seek(99.9)
        wait_until(lambda: engine.settings.format_value("key") == "D minor" and engine.state.notes)
        engine.seek(0)
        wait_until(lambda: engine.settings.key is None)


def test_example_survives_vision_restart_until_removed(tmp_path, write_video, scenes):
    video_path = write_video(tmp_path / "video.mp4", [scenes[0]] * 20)
    with Engine(build_settings(source=str(video_path), calibration="off"), paused=True) as engine:
        engine.set_thumbnail_size((64, 64))
        wait_until(lambda: engine.state.mood.video and engine.state.source.thumbnail is not None)
        original_mood = engine.state.mood.video
        with pytest.raises(UserError, match="Set the mood"):
            engine.do("teach")
        engine.update({"valence": -0.9, "arousal": 0.9})
        engine.do("teach")
        wait_until(lambda: engine.state.mood.video.valence < -0.7, "the example")
        assert [example.mood for example in engine.state.settings.examples] == [Mood(-0.9, 0.9)]
        os.kill(get_worker_pids("vision")[0], signal.SIGTERM)
        engine.set_thumbnail_size((32, 32))
        wait_until(lambda: engine.state.source.thumbnail.shape[1] == 32, "a new vision worker")
        assert engine.state.mood.video.valence < -0.7
        engine.do("unteach")
        wait_until(lambda: engine.state.mood.video.valence == pytest.approx(original_mood.valence, abs=0.05))


def test_osc_transport_drives_curve_tempo_and_metre(tmp_path):
    curve = tmp_path / "curve.csv"
    curve.write_text("time,valence,arousal\n0,0,0.5\n600,0,0.5\n")
    with Engine(build_settings(source=str(curve), sync="osc", tempo=60), paused=True) as engine:
        wait_until(lambda: any("No /vgmc/transport" in warning for warning in engine.state.warnings))
        send_osc(engine, "/vgmc/transport", 0, 0.0, 240.0, 7, 8)
        wait_until(lambda: engine.state.position.bpm == 240)
        assert engine.state.source.seconds == 0
        send_osc(engine, "/vgmc/transport", 1, 0.0, 240.0, 7, 8)
        wait_until(lambda: (bar := engine.state.position.bar) and str(bar.metre) == "7/8" and engine.state.notes)
        wait_until(lambda: engine.state.source.seconds > 0)
        send_osc(engine, "/vgmc/transport", 0, 9.0, 240.0, 7, 8)
        wait_until(lambda: engine.state.is_waiting and engine.state.source.paused and not engine.state.position.running)
        send_osc(engine, "/vgmc/set/sync", "internal")
        wait_until(lambda: engine.state.position.running and not engine.state.source.paused)
        assert engine.state.leader is None


def test_link_without_extra_raises(monkeypatch):
    monkeypatch.setitem(sys.modules, "aalink", None)
    with Engine(build_settings()) as engine, pytest.raises(UserError, match="link extra"):
        engine.set("sync", "link")
    assert engine.state.settings.sync == "internal"


def test_new_composer_joins_on_barline_in_key():
    with Engine(build_settings(key="F# minor", valence=-0.6)) as engine:
        wait_for_beats(engine, 5)
        key = engine.state.position.bar.key
        for composer in ("metacompose", "transformer"):
            engine.update({"composer": composer, "key": "auto"})
            first_bar = wait_until(
                lambda: (bar := engine.state.position.bar).number == 0 and bar, f"{composer} to join"
            )
            assert (first_bar.start_beat % 4, first_bar.key) == (0, key)
            wait_until(lambda: engine.state.position.bar.number > 0)


def test_same_seed_repeats_until_varied():
    def play_notes(should_vary):
        with Engine(build_settings(composer="metacompose", arousal=0.5, humanize=0)) as engine:
            wait_until(lambda: engine.state.position.beat > 4)
            if should_vary:
                send_osc(engine, "/vgmc/do/vary")
            wait_until(lambda: engine.state.position.beat > 17)
            notes = sorted((round(note.start_beat, 2), note.track, note.pitch) for note in engine.state.notes)
        return [note for note in notes if 12 <= note[0] < 16]

    assert play_notes(False) == play_notes(False) != play_notes(True)


def test_close_with_unwritable_take_saves_it_in_fallback_directory(tmp_path, home):
    drive = tmp_path / "drive"
    drive.mkdir()
    with Engine(build_settings(composer="metacompose", arousal=0.5), record=drive / "set.mid") as engine:
        wait_for_beats(engine, 1)
        shutil.rmtree(drive)
        wait_for_beats(engine, 2)
    take = home / "takes" / "set.mid"
    assert str(take) in engine.state.notices[-1].text
    assert sum(message.type == "note_on" for message in mido.MidiFile(take)) == len(engine.state.notes) > 0
    assert take.with_suffix(".csv").exists()


def test_osc_in_changes_rebind_reliably():
    first_port = find_free_port()
    second_port = find_free_port()
    with Engine(build_settings(composer="metacompose", osc_in=first_port), paused=True) as engine:
        for address in [f"0.0.0.0:{first_port}", f"127.0.0.1:{second_port}", f"127.0.0.1:{first_port}"] * 5:
            engine.set("osc_in", address)
            assert str(engine.state.osc_in) == address
        send_osc(engine, "/vgmc/set/tempo", 90)
        wait_until(lambda: engine.state.settings.tempo == 90)


def test_handlers_match_actions():
    assert HANDLERS.keys() == ACTIONS.keys()


def test_blocked_settings_change_keeps_relaying_passages(monkeypatch):
    """Changes from MIDI, OSC and the API each block while they load a primer, a source or a host."""

    @contextmanager
    def block_loader(name):
        load = getattr(resources, name)
        has_entered = threading.Event()
        may_return = threading.Event()

        def load_after_release(*arguments):
            has_entered.set()
            may_return.wait(TIMEOUT_SECONDS)
            has_entered.clear()
            return load(*arguments)

        monkeypatch.setattr(resources, name, load_after_release)
        try:
            yield
            wait_until(has_entered.is_set, name)
            expected_number = engine.state.position.bar.number + 3  # beyond the lookahead; a vamp keeps its number
            wait_until(lambda: engine.state.position.bar.number >= expected_number, "newly composed bars")
            assert has_entered.is_set()
        finally:
            may_return.set()

    with Engine(build_settings(composer="metacompose", metre="3/4", mappings="note 60 -> prime")) as engine:
        wait_for_beats(engine, 3)
        with block_loader("load_selected_primer"), engine.lock:
            report = PlayerReport(
                position=engine.music.position, sync_status=None, events=[], midi_input=[(0x90, 60, 100)]
            )
            engine.music._handle_player_report(report)
        wait_until(lambda: engine.state.settings.primer, "the primer")
        with block_loader("load_selected_primer"):
            send_osc(engine, "/vgmc/set/primer_bars", 2)
        wait_until(lambda: engine.state.settings.primer_bars == 2, "the primer's length")
        with block_loader("load_source"):
            threading.Thread(target=engine.set, args=("source", "osc")).start()
        wait_until(lambda: engine.state.settings.source == "osc", "the source")
        with block_loader("OscSender"):
            threading.Thread(target=engine.set, args=("osc_out", find_free_port())).start()
        wait_until(lambda: engine.state.settings.osc_out, "the OSC target")


def test_keyboard_chord_stays_until_chords_changes():
    with Engine(build_settings(composer="metacompose", chords="keyboard", key="C major")) as engine:
        wait_for_beats(engine, 1)
        assert any("no MIDI input is open" in warning for warning in engine.state.warnings)
        midi_input = [(0x90, pitch, velocity) for velocity in (90, 0) for pitch in (58, 63, 66)]
        with engine.lock:
            report = PlayerReport(position=engine.music.position, sync_status=None, events=[], midi_input=midi_input)
            engine.music._handle_player_report(report)
        wait_until(lambda: engine.state.position.chord_symbol == "Ebm", "the chord")
        send_osc(engine, "/vgmc/do/hit")
        wait_until(lambda: any((note.track, note.pitch) == (Track.DRUMS, 49) for note in engine.state.notes), "the hit")
        wait_for_beats(engine, 5)
        assert (
            engine.state.position.chord_symbol == engine.state.passages[-1].forced_chord.format_symbol(Key()) == "Ebm"
        )
        engine.set("chords", "G")
        wait_until(lambda: engine.state.position.chord_symbol == "G", "the progression")
        with pytest.raises(UserError, match="Did you mean bass"):
            engine.do("vary", "bas")
