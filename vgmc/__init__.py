"""A live instrument that watches video, reads its mood and composes to five MIDI ports. See docs/python.md."""

import os

from vgmc.api import analyze, play, render, render_loops
from vgmc.errors import UserError

__all__ = ["UserError", "analyze", "play", "render", "render_loops"]

# Both libraries send telemetry unless these are set before they are imported. Worker processes inherit them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
