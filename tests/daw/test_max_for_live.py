import json
import runpy
from itertools import combinations
from pathlib import Path

import py2max
import pytest
from py2max.lint import lint
from py2max.maxref import get_object_info

from tests.daw.patcher import Patcher
from vgmc.control.osc_receiver import decode
from vgmc.score.notes import Track
from vgmc.settings.presets import list_preset_names

DIRECTORY = Path(__file__).parents[2] / "max_for_live"
DEVICE = (DIRECTORY / "vgmc.amxd").read_bytes()
PATCHER = json.loads(DEVICE[32:-1])["patcher"]
BOXES = [item["box"] for item in PATCHER["boxes"]]


@pytest.fixture
def device():
    return Patcher(PATCHER)


def pop_sent_messages(device):
    messages = [(message.address, *message.arguments) for datagram in device.sent for message in decode(datagram)]
    device.sent.clear()
    return messages


def get_status(device):
    (comment,) = (box for box in device.find_boxes("comment") if box.text == "vgmc is not connected")
    return " ".join(comment.received[-1][1:]) if comment.received else comment.text


def test_device_container_matches_source_and_build():
    assert DEVICE[:28] == b"ampf\4\0\0\0mmmmmeta\4\0\0\0\1\0\0\0ptch"
    assert int.from_bytes(DEVICE[28:32], "little") == len(DEVICE) - 32
    assert DEVICE[32:] == (DIRECTORY / "vgmc.maxpat").read_text().encode() + b"\0"
    assert runpy.run_path(str(DIRECTORY / "build.py"))["build_files"]()["vgmc.amxd"] == DEVICE
    assert PATCHER["project"]["amxdtype"] == 1835887981


def test_objects_match_max_reference():
    findings = lint(py2max.Patcher.from_dict(json.loads(json.dumps(PATCHER))))
    assert [str(finding) for finding in findings if finding.code != "W-OFFCANVAS"] == []  # the window scrolls
    for name, *words in (box["text"].split() for box in BOXES if box["maxclass"] == "newobj"):
        for attribute in (word[1:] for word in words if word.startswith("@")):
            assert attribute in get_object_info(name)["attributes"]


def test_presentation_fits_without_overlap():
    rects = [box["presentation_rect"] for box in BOXES if box.get("presentation")]
    assert all(x + width <= PATCHER["devicewidth"] and y + height <= 169 for x, y, width, height in rects)
    for one, other in combinations(rects, 2):
        assert any(one[n] + one[n + 2] <= other[n] or other[n] + other[n + 2] <= one[n] for n in (0, 1)), (one, other)


def test_midi_passes_through_and_driven_parameters_are_hidden(device):
    cords = [(line["patchline"]["source"][0], line["patchline"]["destination"][0]) for line in PATCHER["lines"]]
    assert (device.find_boxes("midiin")[0].id, device.find_boxes("midiout")[0].id) in cords
    parameters = {box.id: box.parameter for box in device.boxes.values() if box.parameter}
    assert all(parameters[target]["parameter_invisible"] == 2 for _, target in cords if target in parameters)
    assert len({item["parameter_longname"] for item in parameters.values()}) == len(parameters)
    automated = {item["parameter_longname"] for item in parameters.values() if not item["parameter_invisible"]}
    assert automated == {
        "Valence",
        "Arousal",
        "Valence Override",
        "Arousal Override",
        "Follow Live",
        "Tempo",
        "Tempo Override",
        *(f"{track.title()} Hold" for track in Track),
    }


def test_load_sends_sync_but_no_override(device):
    assert {message[0] for message in pop_sent_messages(device)} == {"/vgmc/set/sync", "/vgmc/transport"}
    assert not device.find_boxes("udpreceive")[0].received
    device.move("From vgmc", 9100.0)
    assert device.find_boxes("udpreceive")[0].received == [("port", 9100)]


def test_track_and_tempo_controls_send_their_addresses(device):
    pop_sent_messages(device)
    moves = [("Bass Hold", 1), ("Bass Hold", 0), ("Piano Vary", "bang"), ("Hit", "bang"), ("Tap", "bang")]
    for name, value in [*moves, ("Tempo", 90.0), ("Tempo Override", 1), ("Tempo Override", 0)]:
        device.move(name, value)
    assert pop_sent_messages(device) == [
        ("/vgmc/set/tracks/bass/hold", 1),
        ("/vgmc/set/tracks/bass/hold", 0),
        ("/vgmc/do/vary", "piano"),
        ("/vgmc/do/hit",),
        ("/vgmc/do/tap",),
        ("/vgmc/set/tempo", 90),
        ("/vgmc/set/tempo", "auto"),
    ]


def test_transport_sends_periodically_and_on_change(device):
    device.bpm = 90.0
    device.metre = (6, 8)
    device.wait(10)
    for playing, beats in [(1, 0.0), (1, 16.0), (1, 4.0), (0, 4.0)]:
        pop_sent_messages(device)
        device.playing = playing
        device.beats = beats
        device.wait(5)
        assert pop_sent_messages(device) == [("/vgmc/transport", playing, pytest.approx(beats, abs=0.01), 90.0, 6, 8)]
    device.playing = 1
    device.wait(30)
    pop_sent_messages(device)
    device.wait(1000)
    assert len(pop_sent_messages(device)) == 20
    device.move("Follow Live", 0)
    device.wait(200)
    assert pop_sent_messages(device) == [("/vgmc/set/sync", "internal")]


def test_mapped_parameter_scales_to_limits(device):
    picker = device.find_boxes("live.map")[1]
    remote = device.find_boxes("live.remote~")[1]
    device.move("Arousal Map", 1)
    device.emit(picker, 1, "id", 7)
    device.move("Arousal Min", 80)
    device.move("Arousal Max", 40)
    device.receive("/vgmc/va", -1.0, 0.5)
    device.move("Arousal Unmap", 1)
    assert picker.received == [("mapping", 1), ("unmap",)]
    assert remote.received == [("right", "id", 7), (pytest.approx(0.5),), ("right", "id", 0)]


def test_reconnect_shows_status_and_resends_override(device):
    device.move("Valence", 0.25)
    device.move("Valence Override", 1)
    device.receive("/vgmc/status", 0, "ok")
    assert get_status(device) == "vgmc is connected"
    device.wait(2600)
    assert get_status(device) == "vgmc is not connected"
    pop_sent_messages(device)
    device.receive("/vgmc/presets", "default", "film")
    assert sorted(pop_sent_messages(device)) == [("/vgmc/set/sync", "osc"), ("/vgmc/set/valence", 0.25)]


def test_device_controls_running_engine(device, connection):
    engine = connection.engine
    (menu,) = device.find_boxes("umenu")
    device.bpm = 93.0
    device.metre = (3, 4)
    connection.exchange_until(
        device, lambda: menu.items == list_preset_names() and engine.state.settings.sync == "osc", "the presets"
    )
    connection.exchange_until(device, lambda: "MIDI" in get_status(device), "vgmc's warning that it has no ports")
    device.playing = 1
    connection.exchange_until(
        device, lambda: engine.state.position.running and engine.state.position.beat > 1, "the music"
    )
    connection.exchange_until(device, lambda: engine.state.position.bar.metre.beats == 3, "the metre")
    device.playing = 0
    connection.exchange_until(device, lambda: not engine.state.position.running, "the stop")

    device.move("Arousal", 0.75)
    device.move("Arousal Override", 1)
    connection.exchange_until(
        device, lambda: device.get_control("Arousal In").received[-1] == ("set", 0.75), "the override"
    )
    assert engine.state.settings.valence is None
    device.move("Arousal Override", 0)
    device.move("Arousal", -1.0)
    device.emit(menu, 1, "film")
    connection.exchange_until(device, lambda: menu.received[-1:] == [("setsymbol", "film")], "the preset")
    assert (engine.state.settings.arousal, engine.state.settings.sync) == (None, "osc")
