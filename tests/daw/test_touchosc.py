import json
import runpy
import zlib
from pathlib import Path
from xml.etree import ElementTree

import py2tosc
import pytest
from pythonosc.osc_message_builder import build_msg

from vgmc.control.commands import RunAction, SetParameter
from vgmc.control.osc_receiver import decode
from vgmc.control.router import Router
from vgmc.settings.parameters import DEFAULTS
from vgmc.settings.presets import list_preset_names

DIRECTORY = Path(__file__).parents[2] / "touchosc"
XML = zlib.decompress((DIRECTORY / "vgmc.tosc").read_bytes())
API = [
    "now = 0 function getMillis() return now end",
    "function Color(red, green) return red > 0.8 and 'red' or green > 0.7 and 'lit' or 'dark' end",
    "function sendOSC(...) for _, each in ipairs({...}) do"
    " io.write(type(each) == 'number' and string.format('%f', each) or '\"' .. each .. '\"', ',') end print() end",
    "self = {children = {}, notify = function(_, ...) onReceiveNotify(...) end} root = self",
]


class Tablet:
    """Runs the scripts that the file holds, under Lua, with a mock of TouchOSC's API."""

    def __init__(self, lua):
        self._lua = lua
        self.sent = []
        for line in API:
            lua(line)
        root, *nodes = ElementTree.fromstring(XML).iter("node")
        for properties in map(self._get_properties, nodes):
            frame = ", ".join(f"{part.tag} = {part.text}" for part in properties["frame"])
            script = json.dumps(properties["script"].text if "script" in properties else "")
            lua(
                f"local control = {{name = '{properties['name'].text}', frame = {{{frame}}}, values = {{x = 0}}}} "
                f"control.script = {{self = control, root = root}} load({script}, '', 't', control.script)() "
                "self.children[control.name] = control"
            )
        self._run(f"load({json.dumps(self._get_properties(root)['script'].text)})() init()")

    @staticmethod
    def _get_properties(node):
        return {item.find("key").text: item.find("value") for item in node.find("properties")}

    def _run(self, line):
        for printed in self._lua(line):
            address, *arguments = json.loads(f"[{printed.rstrip(',')}]")
            self.sent.append(build_msg(address, arguments).dgram)

    def change(self, name, **values):
        for key, value in values.items():
            self._run(f"local c = self.children.{name} c.values.{key} = {value} c.script.onValueChanged('{key}')")

    def tap(self, name):
        self.change(name, touch="true", x=1)
        self.change(name, x=0, touch="false")

    def receive(self, address, *arguments):
        values = ", ".join(f"{{value = {json.dumps(item, ensure_ascii=False)}}}" for item in arguments)
        self._run(f"onReceiveOSC({{'{address}', {{{values}}}}})")

    def wait(self, ms):
        self._run(f"now = now + {ms} update()")

    def read_property(self, path):
        return self._lua(f"print(self.children.{path})")[0]


@pytest.fixture
def tablet(lua):
    return Tablet(lua)


def test_layout_is_valid_and_matches_build():
    assert py2tosc.load(DIRECTORY / "vgmc.tosc").validate() == []
    assert zlib.decompress(runpy.run_path(str(DIRECTORY / "build.py"))["build_files"]()["vgmc.tosc"]) == XML


def test_layout_shows_timeout_without_echo(tablet):
    tablet.receive("/vgmc/status", 1, "ok")
    tablet.receive("/vgmc/va", 1.0, 1.0)
    tablet.receive("/vgmc/state/tracks/bass/mute", 1)
    tablet.wait(1000)
    assert (tablet.read_property("status.values.text"), tablet.read_property("play.color")) == (
        "vgmc is connected",
        "lit",
    )
    assert [float(tablet.read_property(f"dot.frame.{axis}")) + 14 for axis in "xy"] == [616, 16]  # the pad's top right
    tablet.wait(2000)
    assert tablet.read_property("status.values.text") == "vgmc is not connected"
    assert [decode(datagram)[0].address for datagram in tablet.sent] == ["/vgmc/do/report"]


def test_presets_paginate(tablet):
    tablet.receive("/vgmc/presets", *(f"scène {number}" for number in range(1, 15)))
    tablet.tap("more")
    tablet.tap("preset_2")
    assert decode(tablet.sent[0]) == [("/vgmc/do/preset", ("scène 14",))]
    assert tablet.read_property("preset_3.visible") == "false"


def test_track_and_tempo_buttons_send_their_addresses(tablet):
    tablet.receive("/vgmc/tempo", 99.6)
    for name in ("hold_bass", "vary_piano", "vary", "hit", "tap", "faster"):
        tablet.tap(name)
    tablet.receive("/vgmc/state/tempo", 102.0)
    tablet.receive("/vgmc/state/tracks/bass/hold", 1)
    assert [tablet.read_property(path) for path in ("tempo_label.values.text", "hold_bass.color")] == ["102 BPM", "lit"]
    for name in ("tempo", "hold_bass"):
        tablet.tap(name)
    messages = [decode(datagram)[0] for datagram in tablet.sent]
    assert [command for message in messages for command in Router().route_osc([message], DEFAULTS)] == [
        SetParameter("tracks.bass.hold", True),
        RunAction("vary", "piano"),
        *map(RunAction, ("vary", "hit", "tap")),
        SetParameter("tempo", 102),
        SetParameter("tempo", None),
        SetParameter("tracks.bass.hold", False),
    ]


def test_layout_controls_running_engine(tablet, connection):
    engine = connection.engine
    connection.exchange_until(
        tablet, lambda: tablet.read_property("preset_1_label.values.text") == list_preset_names()[0], "the presets"
    )
    tablet.change("pad", touch="true", x=0.25, y=1)
    tablet.change("pad", touch="false")
    tablet.tap("mute_bass")
    connection.exchange_until(
        tablet,
        lambda: (tablet.read_property("mute_bass.color"), tablet.read_property("release.color")) == ("red", "lit"),
    )
    assert (engine.state.mood.manual, engine.state.settings.get("tracks.bass.mute")) == ((-0.5, 1), True)

    tablet.change("lift", x=1)
    tablet.change("pad", x=1, y=0.5, touch="true")
    connection.exchange_until(tablet, lambda: engine.state.mood.manual == (1, 0), "the pad")
    tablet.change("pad", touch="false")
    tablet.tap("mute_bass")
    connection.exchange_until(
        tablet,
        lambda: (tablet.read_property("mute_bass.color"), tablet.read_property("release.color")) == ("lit", "dark"),
    )

    slot = f"preset_{list_preset_names().index('film') + 1}"
    for name in (slot, "panic", "stop"):
        tablet.tap(name)
    connection.exchange_until(
        tablet,
        lambda: tablet.read_property(f"{slot}.color") == tablet.read_property("stop.color") == "lit",
        "the preset",
    )
    assert (engine.state.preset, engine.state.playing) == ("film", False)
