"""Writes vgmc.amxd, and the same patcher as readable JSON in vgmc.maxpat: python max_for_live/build.py"""

import json
import struct
from pathlib import Path
from typing import Any, NamedTuple

from vgmc.score.notes import Track
from vgmc.settings.parameters import TEMPO_RANGE
from vgmc.settings.value_types import DEFAULT_OSC_IN, DEFAULT_OSC_OUT

WIDTH = 660
STATUS_WIDTH = 412
HEIGHT = 169
AUTOMATED = 0
STORED = 1
HIDDEN = 2  # parameters that the patch sets are hidden, or they would flood Live's undo history
FLOAT = 0
ENUM = 2
AS_INT = 0
AS_FLOAT = 1
AS_PERCENT = 5
NOT_CONNECTED = "vgmc is not connected"
Rect = tuple[int, int, int, int]


class Port(NamedTuple):
    box: str
    number: int = 0

    def at(self, number: int) -> Port:
        return Port(self.box, number)


class Patch:
    """Lays boxes out from top to bottom in creation order, with one column per section."""

    def __init__(self) -> None:
        self.boxes: list[dict[str, Any]] = []
        self.lines: list[dict[str, Any]] = []
        self.parameters: dict[str, list[Any]] = {}
        self._x = -260
        self._y = 0

    def add_section(self, title: str) -> None:
        self._x = self._x + 280
        self._y = 200
        self.add_box("comment", 1, 0, text=title)

    def add_box(self, max_class: str, inlets: int, outlets: int, rect: Rect | None = None, **attributes: Any) -> Port:
        name = f"obj-{len(self.boxes) + 1}"
        size = rect[2:] if rect else (260, 20)
        box = {
            "id": name,
            "maxclass": max_class,
            "numinlets": inlets,
            "numoutlets": outlets,
            "outlettype": [""] * outlets,
        }
        box |= {"patching_rect": [self._x, self._y, min(260, size[0]), size[1]], **attributes}
        self.boxes.append(box | ({"presentation": 1, "presentation_rect": list(rect)} if rect else {}))
        self._y += size[1] + 12
        return Port(name)

    def add_object(self, text: str, inlets: int = 1, outlets: int = 1, **attributes: Any) -> Port:
        return self.add_box("newobj", inlets, outlets, text=text, **attributes)

    def add_message(self, text: str) -> Port:
        return self.add_box("message", 2, 1, text=text)

    def add_label(self, text: str, rect: Rect) -> Port:
        return self.add_box("comment", 1, 0, rect, text=text)

    def add_control(self, max_class: str, name: str, rect: Rect, value: dict[str, Any], **attributes: Any) -> Port:
        value = {"longname": name, "shortname": name, "initial_enable": 1, **value}
        saved = {"valueof": {f"parameter_{key}": attribute for key, attribute in value.items()}}
        port = self.add_box(max_class, 1, 2, rect, parameter_enable=1, varname=name, saved_attribute_attributes=saved)
        self.boxes[-1] |= attributes
        self.parameters[port.box] = [name, name, 0]
        return port

    def add_button(
        self, name: str, text: str, rect: Rect, visibility: int, initial: int = 0, is_toggle: bool = True
    ) -> Port:
        value = {"type": ENUM, "enum": ["off", "on"], "mmax": 1, "initial": [initial], "invisible": visibility}
        value["initial_enable"] = int(visibility != HIDDEN)
        return self.add_control("live.text", name, rect, value, text=text, texton=text, mode=int(is_toggle))

    def connect(self, *ports: Port) -> None:
        """Chain `ports`: the first is an outlet, and each later box continues from its left outlet."""
        source = ports[0]
        for target in ports[1:]:
            self.lines.append({"source": list(source), "destination": list(target)})
            source = target.at(0)


def build_range(low: float, high: float, initial: float, visibility: int, style: int) -> dict[str, Any]:
    return {"type": FLOAT, "mmin": low, "mmax": high, "initial": [initial], "invisible": visibility, "unitstyle": style}


def add_port(patch: Patch, name: str, default: int, top: int, udp_object: Port) -> None:
    patch.add_label(name, (300, top, 66, 18))
    box = patch.add_control("live.numbox", name, (366, top + 1, 46, 15), build_range(1, 65535, default, STORED, AS_INT))
    patch.connect(
        box,
        patch.add_object("round", 2),
        patch.add_object(f"change {default}", 1, 3),
        patch.add_message("port $1"),
        udp_object,
    )


def add_status(patch: Patch, status: Port, send: Port) -> None:
    patch.add_section("Connected while /vgmc/status keeps coming")
    display = patch.add_label(NOT_CONNECTED, (4, 128, STATUS_WIDTH, 38))
    received = patch.add_object("t l b 1", 1, 3)
    timeout = patch.add_object("delay 2500", 2)
    connected = patch.add_object("change", 1, 3)
    patch.connect(status, received)
    patch.connect(received.at(2), connected)
    patch.connect(received.at(1), timeout, patch.add_message("0"), connected)
    patch.connect(timeout, patch.add_message(f"set {NOT_CONNECTED}"), display)
    patch.connect(connected.at(1), patch.add_object("t b"), patch.add_message("/vgmc/do/report"), send)
    playing = patch.add_object("route 0 1", 3, 3)
    health = patch.add_object("route ok", 2, 2)
    patch.connect(received, playing, health, patch.add_message("set vgmc is connected"), display)
    patch.connect(playing.at(1), health)
    patch.connect(health.at(1), patch.add_object("prepend set"), display)


def add_presets(patch: Patch, names: Port, current: Port, send: Port) -> Port:
    """Add the preset menu. Returns the outlet that bangs whenever vgmc sends its presets, as it does at startup."""
    patch.add_section("Presets, as vgmc lists them")
    list_received = patch.add_object("t b l clear", 1, 3)
    menu = patch.add_box("umenu", 1, 3, (300, 22, 112, 20), items=[])
    patch.add_label("Preset", (300, 4, 112, 18))
    patch.connect(names, list_received)
    patch.connect(list_received.at(2), menu)
    patch.connect(list_received.at(1), patch.add_object("iter"), patch.add_object("prepend append"), menu)
    patch.connect(current, patch.add_object("prepend setsymbol"), menu)
    patch.connect(menu.at(1), patch.add_object("prepend /vgmc/do/preset"), send)
    return list_received


def add_switch(patch: Patch, button: Port, reported: Port) -> Port:
    """Return a box that bangs outlet 0 when `button` turns on or is on at a report, and outlet 1 when it turns off."""
    changed = patch.add_object("change", 1, 3)
    stored = patch.add_object("i", 2)
    selector = patch.add_object("sel 1 0", 3, 3)
    patch.connect(button, changed, selector)
    patch.connect(button, stored.at(1))
    patch.connect(reported, stored, patch.add_object("sel 1", 2, 2), patch.add_message("1"), selector)
    return selector


def add_override(
    patch: Patch, name: str, *, dial_range: dict[str, Any], left: int, release_word: str, reported: Port, send: Port
) -> None:
    """Add a dial that sets the parameter `name` while its switch is on. Turning it off sends `release_word`."""
    patch.add_section(f"{name} override")
    address = f"/vgmc/set/{name.lower()}"
    dial = patch.add_control("live.dial", name, (left + 8, 28, 48, 48), dial_range)
    button = patch.add_button(f"{name} Override", "Override", (left + 62, 44, 56, 18), AUTOMATED)
    switched = add_switch(patch, button, reported)
    value = patch.add_object("f", 2)
    gate = patch.add_object("gate", 2)
    patch.connect(
        dial, patch.add_object("speedlim 20", 2), value, gate.at(1), patch.add_object(f"prepend {address}"), send
    )
    engaged = patch.add_object("t b 1", 1, 2)
    released = patch.add_object("t b 0", 1, 2)
    patch.connect(switched, engaged, value)
    patch.connect(switched.at(1), released, patch.add_message(f"{address} {release_word}"), send)
    patch.connect(engaged.at(1), gate)
    patch.connect(released.at(1), gate)


def add_action(patch: Patch, name: str, text: str, rect: Rect, message: str, send: Port) -> None:
    """Add a button that sends `message`. It is hidden from Live, so that loading a set does not press it."""
    patch.connect(patch.add_button(name, text, rect, HIDDEN, is_toggle=False), patch.add_message(message), send)


def add_tracks(patch: Patch, left: int, reported: Port, send: Port) -> None:
    for index, track in enumerate(Track):
        patch.add_section(f"Hold and vary the {track} track")
        top = 6 + 26 * index
        name = track.title()
        patch.add_label(name, (left, top, 46, 18))
        switched = add_switch(
            patch, patch.add_button(f"{name} Hold", "Hold", (left + 46, top, 32, 18), AUTOMATED), reported
        )
        patch.connect(switched, patch.add_message(f"/vgmc/set/tracks/{track}/hold 1"), send)
        patch.connect(switched.at(1), patch.add_message(f"/vgmc/set/tracks/{track}/hold 0"), send)
        add_action(patch, f"{name} Vary", "Vary", (left + 80, top, 32, 18), f"/vgmc/do/vary {track}", send)


def add_map(patch: Patch, axis: str, left: int, value: Port) -> None:
    patch.add_section(f"{axis}, shown and mapped to a parameter in Live")
    patch.add_label(axis, (left + 4, 4, 58, 18))
    meter = build_range(-1, 1, 0, HIDDEN, AS_FLOAT)
    display = patch.add_control("live.numbox", f"{axis} In", (left + 66, 6, 72, 15), meter, ignoreclick=1)
    patch.connect(value, patch.add_object("prepend set"), display)
    button = patch.add_button(f"{axis} Map", "Map", (left + 8, 86, 110, 16), HIDDEN)
    unmap = patch.add_button(f"{axis} Unmap", "X", (left + 122, 86, 16, 16), HIDDEN, is_toggle=False)
    persistence = {"saved_object_attributes": {"_persistence": 1}}  # Live stores the target with the set
    picker = patch.add_object("live.map @strict 1", 1, 5, **persistence)
    scale = patch.add_object("scale -1. 1. 0. 1.", 6)
    remote = patch.add_object("live.remote~ @normalized 1 @smoothing 30", 2, **persistence)
    patch.connect(button, patch.add_object("prepend mapping"), picker)
    patch.connect(picker.at(3), patch.add_object("prepend set"), button)
    patch.connect(picker.at(1), remote.at(1))
    target_name = patch.add_object("route <none>", 2, 2)
    patch.connect(picker.at(2), target_name, patch.add_message("text Map"), button)
    patch.connect(target_name.at(1), patch.add_object("prepend text"), button)
    patch.connect(unmap, patch.add_message("unmap"), picker)
    patch.connect(unmap, patch.add_message("id 0"), remote.at(1))
    patch.connect(value, scale, remote)
    for end, (name, percent) in enumerate([("Min", 0), ("Max", 100)]):
        rect = (left + 8 + 67 * end, 106, 63, 15)
        limit = build_range(0, 100, percent, STORED, AS_PERCENT)
        patch.connect(
            patch.add_control("live.numbox", f"{axis} {name}", rect, limit),
            patch.add_object("/ 100.", 2),
            scale.at(3 + end),
        )


def add_transport(patch: Patch, reported: Port, send: Port) -> None:
    patch.add_section("Transport: every 50 ms, and at once on a start, stop or jump")
    button = patch.add_button("Follow Live", "Follow Live", (300, 52, 112, 18), AUTOMATED, initial=1)
    switched = add_switch(patch, button, reported)
    patch.connect(switched, patch.add_message("/vgmc/set/sync osc"), send)
    patch.connect(switched.at(1), patch.add_message("/vgmc/set/sync internal"), send)
    poll = patch.add_object("t b b b", 1, 3)
    transport = patch.add_object("transport", 2, 9)
    host = patch.add_object("plugsync~", 1, 9)  # Live's own position; `transport` may drift after a tempo change
    due = patch.add_object("onebang 1", 2, 2)
    packed = patch.add_object("pack /vgmc/transport 0 0. 120. 4 4", 6)
    patch.connect(button, patch.add_object("metro 5", 2), poll, due, packed, send)
    patch.connect(button, patch.add_object("metro 50", 2), due.at(1))
    patch.connect(poll.at(2), transport)
    patch.connect(poll.at(1), host)
    beats = host.at(6)
    metre = patch.add_object("unpack 4 4", 1, 2)
    patch.connect(host, packed.at(1))
    patch.connect(beats, packed.at(2))
    patch.connect(transport.at(4), packed.at(3))
    patch.connect(transport.at(5), metre, packed.at(4))
    patch.connect(metre.at(1), packed.at(5))
    transport_changed = patch.add_object("t b")
    beat_copies = patch.add_object("t f f", 1, 2)
    step = patch.add_object("- 0.", 2)
    step_filter = patch.add_object("split 0. 0.1", 3, 2)  # 5 ms at Live's fastest tempo is 0.083 beats
    patch.connect(host, patch.add_object("change", 1, 3), transport_changed, due.at(1))
    patch.connect(beats, beat_copies, step.at(1))
    patch.connect(beat_copies.at(1), step, step_filter)
    patch.connect(step_filter.at(1), transport_changed)


def build_device() -> Patch:
    patch = Patch()
    patch.add_section("MIDI passes through; OSC in and out")
    patch.connect(patch.add_object("midiin"), patch.add_object("midiout", 1, 0))
    receive = patch.add_object(f"udpreceive {DEFAULT_OSC_OUT.port}")
    send = patch.add_object("udpsend {} {}".format(*DEFAULT_OSC_IN), 1, 0)
    routes = patch.add_object("route /vgmc/va /vgmc/status /vgmc/presets /vgmc/state/preset", 5, 5)
    mood = patch.add_object("unpack 0. 0.", 1, 2)
    patch.connect(receive, routes, mood)
    add_port(patch, "From vgmc", DEFAULT_OSC_OUT.port, 84, receive)
    add_port(patch, "To vgmc", DEFAULT_OSC_IN.port, 104, send)
    add_status(patch, routes.at(1), send)
    reported = add_presets(patch, routes.at(2), routes.at(3), send)
    for index, axis in enumerate(["Valence", "Arousal"]):
        add_map(patch, axis, 146 * index, mood.at(index))
        mood_range = build_range(-1, 1, 0, AUTOMATED, AS_FLOAT)
        add_override(
            patch, axis, dial_range=mood_range, left=146 * index, release_word="unset", reported=reported, send=send
        )
    add_transport(patch, reported, send)
    tempo_range = build_range(TEMPO_RANGE.minimum, TEMPO_RANGE.maximum, 120, AUTOMATED, AS_INT)
    add_override(patch, "Tempo", dial_range=tempo_range, left=416, release_word="auto", reported=reported, send=send)
    for index, (text, action) in enumerate([("Tap", "tap"), ("Hit", "hit"), ("Vary all", "vary")]):
        add_action(patch, text, text, (424, 84 + 26 * index, 110, 18), f"/vgmc/do/{action}", send)
    add_tracks(patch, 542, reported, send)
    return patch


def build_patcher(patch: Patch) -> dict[str, Any]:
    project = {"version": 1, "creationdate": 3881692800, "modificationdate": 3881692800, "viewrect": [0, 0, 300, 500]}
    project |= {"autoorganize": 1, "hideprojectwindow": 1, "showdependencies": 1, "autolocalize": 0}
    project |= {"contents": {"patchers": {}}, "layout": {}, "searchpath": {}, "detailsvisible": 0, "readonly": 0}
    project |= {"amxdtype": int.from_bytes(b"mmmm"), "devpathtype": 0, "devpath": ".", "sortmode": 0, "viewmode": 0}
    return {
        "fileversion": 1,
        "appversion": {"major": 8, "minor": 6, "revision": 0, "architecture": "x64", "modernui": 1},
        "classnamespace": "box",
        "rect": [40, 80, 1200, 800],
        "openrect": [0, 0, WIDTH, HEIGHT],
        "devicewidth": WIDTH,
        "openinpresentation": 1,
        "default_fontname": "Arial Bold",
        "default_fontsize": 10,
        "description": "Shows, maps and overrides vgmc's mood, and has it follow Live.",
        "boxes": [{"box": box} for box in patch.boxes],
        "lines": [{"patchline": line} for line in patch.lines],
        "parameters": patch.parameters | {"inherited_shortname": 1},
        "dependency_cache": [],
        "latency": 0,
        "project": project,
        "autosave": 0,
    }


def build_files() -> dict[str, bytes]:
    entries = []
    for key, value in build_patcher(build_device()).items():  # a line for each box and cord, for readable diffs
        is_long = key in ("boxes", "lines")
        text = "[\n  {}\n ]".format(",\n  ".join(map(json.dumps, value))) if is_long else json.dumps(value)
        entries.append(f' "{key}": {text}')
    source = ('{"patcher": {\n' + ",\n".join(entries) + "\n}}\n").encode()
    header = struct.pack("<4sI4s4sII4sI", b"ampf", 4, b"mmmm", b"meta", 4, 1, b"ptch", len(source) + 1)
    return {"vgmc.maxpat": source, "vgmc.amxd": header + source + b"\0"}


if __name__ == "__main__":
    for name, content in build_files().items():
        Path(__file__).with_name(name).write_bytes(content)
