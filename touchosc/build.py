"""Writes vgmc.tosc, with layout.lua as its script: python touchosc/build.py"""

import uuid
import zlib
from pathlib import Path
from typing import Any

from py2tosc import ButtonType, Control, Document, Shape, Value

from vgmc.score.notes import Track

NOTIFY_ROOT_SCRIPT = "function onValueChanged(key)\n  root:notify(self.name, key)\nend\n"
DARK = (0.3, 0.32, 0.38, 1.0)
LIT = (0.2, 0.75, 0.55, 1.0)
RED = (0.9, 0.25, 0.25, 1.0)
Frame = tuple[int, int, int, int]


def build_control(kind: str, name: str, frame: Frame, **properties: Any) -> Control:
    return Control(kind, id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"vgmc/{name}")), name=name, frame=frame, **properties)


def build_label(name: str, text: str, frame: Frame, kind: str = "LABEL", text_size: int = 18) -> Control:
    values = [Value("text", default=text), Value("touch", default=False)]
    return build_control(kind, name, frame, values=values, background=False, outline=False, text_size=text_size)


def build_button(name: str, text: str, frame: Frame, text_size: int = 18, **properties: Any) -> list[Control]:
    properties = {"color": DARK, "script": NOTIFY_ROOT_SCRIPT, "corner_radius": 4.0} | properties
    return [
        build_control("BUTTON", name, frame, **properties),
        build_label(f"{name}_label", text, frame, text_size=text_size),
    ]


def build_layout() -> Document:
    controls = [
        build_control(
            "XY", "pad", (16, 16, 600, 600), color=LIT, script=NOTIFY_ROOT_SCRIPT, grid_steps_x=2, grid_steps_y=2
        ),
        build_label("excited", "excited", (256, 20, 120, 28)),
        build_label("calm", "calm", (256, 584, 120, 28)),
        build_label("sad", "sad", (20, 286, 60, 28)),
        build_label("happy", "happy", (532, 286, 80, 28)),
        build_control("BOX", "dot", (302, 302, 28, 28), color=(1.0, 0.8, 0.2, 1.0), shape=Shape.CIRCLE, outline=False),
        *build_button("release", "Release", (16, 632, 292, 64)),
        *build_button("lift", "Release on lift", (324, 632, 292, 64), button_type=ButtonType.TOGGLE_PRESS, color=LIT),
        build_label("status", "vgmc is not connected", (16, 704, 992, 56), kind="TEXT"),
        *build_button("play", "Play", (632, 16, 120, 60)),
        *build_button("stop", "Stop", (760, 16, 120, 60)),
        *build_button("panic", "Panic", (888, 16, 120, 60), color=RED),
        *build_button("slower", "−", (632, 84, 56, 60)),
        *build_button("tempo", "Tempo", (696, 84, 120, 60)),
        *build_button("faster", "+", (824, 84, 56, 60)),
        *build_button("tap", "Tap", (888, 84, 120, 60)),
        *build_button("hit", "Hit", (632, 152, 184, 60)),
        *build_button("vary", "Vary all", (824, 152, 184, 60)),
        build_label("mutes", "Tracks: red is muted", (632, 218, 376, 28)),
        build_label("presets", "Presets", (632, 420, 376, 28)),
        *build_button("more", "More", (632, 652, 376, 44)),
    ]
    for index, track in enumerate(Track):
        for row, (command, text) in enumerate([("mute", track.title()), ("hold", "Hold"), ("vary", "Vary")]):
            controls += build_button(
                f"{command}_{track}", text, (632 + 63 * index, 248 + 56 * row, 60, 52), text_size=14
            )
    for slot in range(12):
        frame = (632 + 127 * (slot % 3), 450 + 50 * (slot // 3), 122, 46)
        controls += build_button(f"preset_{slot + 1}", "", frame, text_size=14)
    script = Path(__file__).with_name("layout.lua").read_text()
    root = build_control(
        "GROUP", "vgmc", (0, 0, 1024, 768), color=(0.0, 0.0, 0.0, 1.0), script=script, children=controls
    )
    return Document(root=root)


def build_files() -> dict[str, bytes]:
    return {"vgmc.tosc": zlib.compress(build_layout().dumps(validate=True).encode())}


if __name__ == "__main__":
    for name, content in build_files().items():
        Path(__file__).with_name(name).write_bytes(content)
