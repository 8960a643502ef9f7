"""An interpreter for a Max patcher's messages, written from the object reference and not verified against Max.

A message is a tuple of atoms. Outlets fire from right to left. An object that is not known here is an error.
"""

from collections import defaultdict
from contextlib import suppress

from pythonosc.osc_message_builder import build_msg

BANG = ("bang",)


def parse_atoms(text):
    def parse_atom(word):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(word)
        return word

    return tuple(map(parse_atom, text.split()))


class Box:
    def __init__(self, box):
        self.id = box["id"]
        self.text = box.get("text", "")
        self.kind, *self.arguments = parse_atoms(self.text) if box["maxclass"] == "newobj" else (box["maxclass"],)
        self.parameter = box.get("saved_attribute_attributes", {}).get("valueof", {})
        self.stored = [*self.arguments] or [0]
        self.received = []
        self.items = []
        self.due_ms = None


class Patcher:
    def __init__(self, patcher):
        self.boxes = {item["box"]["id"]: Box(item["box"]) for item in patcher["boxes"]}
        self._cords = defaultdict(list)
        for line in patcher["lines"]:
            self._cords[tuple(line["patchline"]["source"])].append(line["patchline"]["destination"])
        self.sent = []
        self.ms = 0
        self.playing = 0
        self.beats = 0.0
        self.bpm = 120.0
        self.metre = (4, 4)
        for box in self.boxes.values():
            if box.parameter.get("parameter_initial_enable"):
                self.emit(box, 0, *box.parameter["parameter_initial"])

    def find_boxes(self, kind):
        return [box for box in self.boxes.values() if box.kind == kind]

    def get_control(self, name):
        return next(box for box in self.boxes.values() if box.parameter.get("parameter_longname") == name)

    def move(self, name, value):
        self.emit(self.get_control(name), 0, value)

    def receive(self, *message):
        self.emit(*self.find_boxes("udpreceive"), 0, *message)

    def wait(self, ms):
        for _ in range(ms):
            self.ms += 1
            self.beats += self.playing * self.bpm / 60_000
            for box in [box for box in self.boxes.values() if box.due_ms == self.ms]:
                box.due_ms = self.ms + box.arguments[0] if box.kind == "metro" else None
                self.emit(box, 0, *BANG)

    def emit(self, box, outlet, *message):
        for target, inlet in self._cords[box.id, outlet]:
            for output in self._handle_message(self.boxes[target], inlet, message or BANG):
                self.emit(self.boxes[target], *output)

    def _handle_message(self, box, inlet, message):
        """Yields (outlet, *atoms)."""
        first = message[0]
        arguments = box.arguments
        stored = box.stored
        match box.kind:
            case "message":
                yield 0, *parse_atoms(box.text.replace("$1", str(first)))
            case "t":
                for outlet, kind in reversed(list(enumerate(arguments))):
                    yield outlet, *{"b": BANG, "l": message, "f": message[:1]}.get(kind, (kind,))
            case "route" | "sel" if first in arguments:
                yield arguments.index(first), *(message[1:] if box.kind == "route" else BANG)
            case "route" | "sel":
                yield len(arguments), *message
            case "prepend":
                yield 0, *arguments, *message
            case "iter":
                yield from ((0, item) for item in message)
            case "unpack":
                yield from reversed([(n, type(kind)(message[n])) for n, kind in enumerate(arguments)])
            case "pack" | "scale" if inlet:
                index = inlet - 1 if box.kind == "scale" else inlet
                stored[index] = type(arguments[index])(first)
            case "pack":
                yield 0, *stored
            case "scale":
                yield 0, stored[2] + (first - stored[0]) / (stored[1] - stored[0]) * (stored[3] - stored[2])
            case "i" | "f":
                stored[0] = stored[0] if message == BANG else {"i": int, "f": float}[box.kind](first)
                yield from [] if inlet else [(0, stored[0])]
            case "/" | "-" if inlet:
                stored[0] = first
            case "/" | "-":
                yield 0, type(arguments[0])(first / stored[0] if box.kind == "/" else first - stored[0])
            case "round":
                yield 0, round(first)
            case "split":
                yield int(not arguments[0] <= first <= arguments[1]), first
            case "change":
                previous = stored[0]
                stored[0] = first
                yield from [(1, 1)] if first and not previous else []
                yield from [(0, first)] if first != previous else []
            case "gate" if inlet:
                yield from [(0, *message)] if stored[0] else []
            case "gate":
                stored[0] = first
            case "onebang":
                is_open = stored[0]
                stored[0] = inlet
                yield from [(0, *BANG)] if is_open and not inlet else []
            case "speedlim":
                yield 0, *message
            case "delay" | "metro":
                box.due_ms = self.ms + arguments[0] if first else None
                yield from [(0, *BANG)] if first and box.kind == "metro" else []
            case "transport":
                yield from [(5, *self.metre), (4, self.bpm)]
            case "plugsync~":
                yield from [(6, self.beats), (0, self.playing)]
            case "udpsend" if first != "port":
                self.sent.append(build_msg(first, list(message[1:])).dgram)
            case "umenu" if first in ("clear", "append"):
                box.items = [*box.items, message[1]] if first == "append" else []
            case "umenu" | "comment" | "udpsend" | "udpreceive":
                box.received.append(message)
            case "live.numbox" | "live.text" | "live.map" | "live.remote~":
                box.received.append(message if not inlet else ("right", *message))
            case _:
                raise NotImplementedError(box.kind)
