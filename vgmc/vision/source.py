"""Parses and validates a SOURCE string. Importing this loads no video library."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from vgmc.errors import UserError
from vgmc.files import parse_path
from vgmc.redaction import quote_value, redact_url

SourceKind = Literal["file", "image", "stream", "camera", "screen", "curve", "demo", "osc", "none"]

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".avif", ".heic", ".tga"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf"}
    | {".ogv", ".ts", ".webm", ".wmv"}
)
STREAM_SCHEMES = ("http", "https", "rtmp", "rtmps", "rtp", "rtsp", "rtsps", "tcp", "udp")
_URL = re.compile(r"([a-z][a-z0-9+.-]{1,30})://(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Source:
    """`target` is the path, URL, camera or screen number. It may hold a password: show and log only `label`."""

    kind: SourceKind
    label: str
    target: str = field(default="", repr=False)

    @property
    def path(self) -> Path:
        return Path(self.target)

    @property
    def is_video(self) -> bool:
        """Whether the source has frames to analyse. The other kinds supply moods directly, or none."""
        return self.kind not in ("curve", "osc", "none")

    @property
    def is_live(self) -> bool:
        return self.kind in ("stream", "camera", "screen")


def parse_source(text: str) -> Source:
    """Parse `text` without opening it. A file named like a keyword is written as `./demo`."""
    keyword, _, rest = (part.strip() for part in text.partition(":"))
    match keyword.lower(), rest:
        case "", "":
            raise UserError("The source is empty. Give a file, a URL, camera, screen, demo, osc or none.")
        case "demo", "":
            return Source("demo", "demo")
        case "osc", "":
            return Source("osc", "osc")
        case "none", "":
            return Source("none", "none")
        case "camera" | "screen", _ if ":/" in text:
            raise UserError(
                f"{quote_value(text)} is not a {keyword.lower()}. Give a stream's URL alone, as in rtsp://HOST."
            )
        case "camera", _:
            return Source("camera", f"camera:{rest}" if rest else "camera", rest)
        case "screen", _:
            if rest and not re.fullmatch(r"[1-9][0-9]?", rest):
                raise UserError(
                    f"{quote_value(text)} is not a screen. They count from screen:1; `vgmc devices` lists them."
                )
            return Source("screen", f"screen:{rest}" if rest else "screen", rest or "1")
    if url := _URL.fullmatch(text.strip()):
        return _parse_stream(url[1].lower(), url[2])
    path = parse_path(text)
    suffix = path.suffix.lower()
    kind: SourceKind = "curve" if suffix == ".csv" else "image" if suffix in IMAGE_SUFFIXES else "file"
    return Source(kind, path.name or text, str(path))


def validate_source(source: Source) -> None:
    """Raise UserError if a file is missing, empty or undecodable. Live sources pass, as they may connect later."""
    if source.kind not in ("file", "image", "curve"):
        return
    path = source.path
    try:
        if path.is_dir():
            raise UserError(f"{path} is a directory. Give one video, image or curve file.")
        size = path.stat().st_size
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Give a file, a URL, camera, screen, demo, osc or none.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its name and permissions.") from error
    if size == 0:
        raise UserError(f"{path} is empty. Copy or export it again.")
    if path.suffix.lower() == ".heic":  # FFmpeg would give one tile of it
        raise UserError(f"{path} is a HEIC photo, which vgmc cannot read. Export it as a JPEG.")
    if source.kind != "curve":
        from vgmc.vision.inputs.decoder import VideoFile

        VideoFile(path)


def _parse_stream(scheme: str, rest: str) -> Source:
    label = redact_url(scheme, rest)
    if scheme == "srt":  # PyAV's wheels are built without it
        raise UserError(f"{label} is SRT, which vgmc cannot open. Relay it to udp:// with srt-live-transmit or ffmpeg.")
    if scheme not in STREAM_SCHEMES or not rest or not rest.isprintable():
        raise UserError(f"{label} is not a stream that vgmc opens. Use a complete URL of: {', '.join(STREAM_SCHEMES)}.")
    return Source("stream", label, f"{scheme}://{rest}")
