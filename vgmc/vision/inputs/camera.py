"""Cameras and capture cards. They can be selected by name, because indices change when devices are reconnected."""

import os
import sys
import time
from dataclasses import dataclass

import cv2
from cv2_enumerate_cameras import enumerate_cameras

from vgmc.errors import UserError
from vgmc.vision.frame import Frames, create_bgr_frame

# DirectShow, unlike Media Foundation, also lists OBS's virtual camera.
_BACKEND = {"win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}.get(sys.platform, cv2.CAP_V4L2)
_PERMISSION_HINT = {
    "win32": "let desktop apps use it in Settings > Privacy & security > Camera",
    "darwin": "let your terminal use it in System Settings > Privacy & Security > Camera",
}.get(sys.platform)


@dataclass(frozen=True, slots=True)
class Camera:
    index: int
    name: str
    path: str


def list_cameras() -> list[Camera]:
    """List the cameras without opening any: probing freezes some capture cards."""
    if sys.platform == "darwin":
        return _list_macos_cameras()
    cameras = (Camera(info.index, info.name, info.path or "") for info in enumerate_cameras(_BACKEND))
    return sorted(cameras, key=lambda camera: camera.index)


def refresh_cameras() -> None:
    """On macOS, run the main thread's run loop once by listing the cameras, so that new ones are detected."""
    if sys.platform == "darwin":
        list_cameras()


def find_camera(query: str) -> Camera:
    """Find the camera whose index, name or part of a name is `query`. An empty `query` matches the first."""
    cameras = list_cameras()
    matches = (
        [camera for camera in cameras if str(camera.index) == query]
        or [camera for camera in cameras if camera.name.casefold() == query.casefold()]
        or [camera for camera in cameras if query.casefold() in camera.name.casefold() and not _is_index(query)]
    )
    if matches:
        return matches[0]
    if not cameras:
        raise UserError("No camera is connected. Plug one in.")
    names = ", ".join(f"camera:{camera.name}" for camera in cameras)
    raise UserError(f"No camera matches {query!r}. Plug it in, or choose from: {names}.")


def iter_camera_frames(query: str) -> Frames:
    camera = find_camera(query)
    if _PERMISSION_HINT is None and not os.access(camera.path, os.R_OK | os.W_OK):
        raise UserError(f"You may not use {camera.name}. Add yourself to the `video` group, and log in again.")
    capture = cv2.VideoCapture(camera.index, _BACKEND)
    try:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, 640)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 360)
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # cheap cards are very slow without it
        has_frame, pixels = capture.read()
        if not has_frame:
            cause = "busy or forbidden" if _PERMISSION_HINT else "busy"
            fix = f", or {_PERMISSION_HINT}" if _PERMISSION_HINT else ""
            raise UserError(f"{camera.name} is {cause}. Close the program that is using it{fix}.")
        while has_frame:
            yield create_bgr_frame(time.perf_counter(), pixels)
            has_frame, pixels = capture.read()
    finally:
        capture.release()


def _list_macos_cameras() -> list[Camera]:
    """Index the devices as OpenCV does: video and muxed ones, by unique ID. `enumerate_cameras` lists another set."""
    import AVFoundation

    AVFoundation.NSRunLoop.currentRunLoop().runUntilDate_(AVFoundation.NSDate.date())  # delivers connection events
    devices = [
        device
        for media_type in (AVFoundation.AVMediaTypeVideo, AVFoundation.AVMediaTypeMuxed)
        for device in AVFoundation.AVCaptureDevice.devicesWithMediaType_(media_type)
    ]
    devices.sort(key=lambda device: str(device.uniqueID()))
    return [Camera(index, str(device.localizedName()), str(device.uniqueID())) for index, device in enumerate(devices)]


def _is_index(query: str) -> bool:
    """`camera:2` must not open a C920 because of its name, while `camera:920` should."""
    return query.isdigit() and len(query) <= 2
