"""Screen capture."""

import ctypes
import os
import sys
import time

import mss
import numpy as np

from vgmc.errors import UserError
from vgmc.vision.frame import Frames, create_bgr_frame

_CORE_GRAPHICS_PATH = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"


def list_screens() -> list[tuple[int, int]]:
    """Return the width and height of screen:1, screen:2 and so on."""
    with _connect() as display:
        return [(monitor["width"], monitor["height"]) for monitor in display.monitors[1:]]


def iter_screen_frames(number: int) -> Frames:
    """Yield a new capture of screen `number` on each request."""
    if sys.platform == "darwin":
        _require_macos_permission()
    try:
        with _connect() as display:
            if number >= len(display.monitors):
                raise UserError(f"There is no screen:{number}. Plug it in, or pick one that `vgmc devices` lists.")
            while True:
                screenshot = display.grab(display.monitors[number])
                pixels = np.frombuffer(screenshot.raw, np.uint8).reshape(screenshot.height, screenshot.width, 4)
                yield create_bgr_frame(time.perf_counter(), pixels)
    except (mss.ScreenShotError, AssertionError) as error:  # mss asserts when the X server goes away
        raise UserError(f"Cannot capture screen:{number}. Check that it is on and unlocked.") from error


def _require_macos_permission() -> None:
    """Raise UserError without the Screen Recording permission, as macOS would return only the wallpaper."""
    request_access = ctypes.CDLL(_CORE_GRAPHICS_PATH).CGRequestScreenCaptureAccess  # it prompts only the first time
    request_access.restype = ctypes.c_bool
    if not request_access():
        raise UserError(
            "macOS denies screen capture. Allow your terminal under System Settings > Privacy & Security > "
            "Screen Recording, then restart the terminal."
        )


def _connect() -> mss.MSS:
    if sys.platform == "linux" and os.environ.get("XDG_SESSION_TYPE") == "wayland":
        raise UserError("Wayland lets no program capture the screen. Start OBS's virtual camera, and use camera:OBS.")
    if sys.platform == "win32":
        from mss.windows import gdi

        gdi.CAPTUREBLT = 0  # with this flag, the cursor flickers on each capture
    try:
        return mss.MSS()
    except mss.ScreenShotError as error:
        if "libxcb" in str(error) and "not found" in str(error):
            packages = "libxcb1 libxcb-randr0 libxcb-render0 libxcb-shm0 libxcb-xfixes0"
            raise UserError(f"Screen capture needs X11's libraries. On Debian: sudo apt install {packages}") from error
        raise UserError("There is no screen to capture. Run vgmc from a desktop session.") from error
