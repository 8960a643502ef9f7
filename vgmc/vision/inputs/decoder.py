"""Decodes files, images and streams with PyAV."""

import errno
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import av
from av.container import InputContainer

from vgmc.audio.track_decoder import list_audio_streams
from vgmc.errors import UserError
from vgmc.mood.timecode import Timebase, is_timecode, snap_frame_rate
from vgmc.mood.types import READINGS_PER_SECOND
from vgmc.vision.frame import MAX_PIXELS, Frame, Frames, validate_size
from vgmc.vision.inputs.conversion import RgbConverter
from vgmc.vision.inputs.hls import HlsFetcher
from vgmc.vision.inputs.tls import DEFAULT_TLS_OPTIONS, build_tls_options, create_ssl_context, validate_certificate

_TEXT_AS_VIDEO = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg would draw a text file as a terminal
# Opening a file decodes a frame. This limit stops a decompression bomb, but lets a large photo's size be reported.
_DECODER_LIMIT = {"max_pixels": str(3 * MAX_PIXELS)}
_MAX_SINGLE_THREAD_PIXEL_RATE = 1280 * 720 * 30
_LOGIN_FIX = "Check the name and password. In a password, write / as %2F, ? as %3F and # as %23."
_STREAM_TIMEOUTS = (6.0, 3.0)  # seconds to connect, and to wait for data
_STREAM_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000", "overrun_nonfatal": "1", **_DECODER_LIMIT}


class VideoFile:
    """A video or image file. Construction raises UserError unless a frame decodes. Times are from the file's start."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as container:
            stream = _find_video_stream(container, str(path))
            self.duration = _get_duration(container, stream)
            frame_rate = stream.guessed_rate or stream.average_rate
            self.timebase = Timebase(
                snap_frame_rate(float(frame_rate)) if frame_rate else None, find_timecode(container)
            )
        with closing(self.iter_frames()) as frames:
            first_frame = next(frames, None)
        if first_frame is None:
            raise UserError(f"{path} cannot be decoded: it is damaged, cut short or far beyond 8K. Export it again.")
        self.first_frame = first_frame

    def iter_frames(self, start_seconds: float = 0.0, is_late: Callable[[], bool] | None = None) -> Frames:
        with closing(self._iter_from_keyframe(start_seconds, is_late)) as frames:
            start_frame = None
            for frame in frames:
                if frame.seconds <= start_seconds:
                    start_frame = frame
                    continue
                if start_frame:
                    yield start_frame
                start_frame = None
                yield frame
            if start_frame:
                yield start_frame

    def _iter_from_keyframe(self, seconds: float, is_late: Callable[[], bool] | None) -> Frames:
        """Yield frames from a keyframe before `seconds`. If the seek finds none (an unindexed file), retry earlier."""
        frame = None
        with self._open() as container, suppress(av.FFmpegError):  # a truncated file plays to its last frame
            stream = _find_video_stream(container, str(self.path))
            stream.codec_context.thread_type = "NONE" if is_late and _is_light_to_decode(stream) else "AUTO"
            origin = (container.start_time or 0) / av.time_base
            _seek(container, stream, origin, seconds)
            packets = container.demux(stream)
            if is_late:
                packets = _select_realtime_packets(packets, stream, origin, is_late)
            for frame in _assign_timestamps(_decode_packets(packets, stream), stream, origin):
                yield frame
        if frame is None and seconds > 0:
            yield from self._iter_from_keyframe(seconds * 0.9 - 10, is_late)

    def _open(self) -> InputContainer:
        try:
            # The prefix and the pattern option make a colon or a percent sign in the name literal.
            options = {"pattern_type": "none", **_DECODER_LIMIT}
            return av.open(f"file:{self.path}", options=options)
        except OSError as error:
            raise UserError(
                f"Cannot read {self.path}: {error.strerror}. Check that it is complete and readable."
            ) from error
        except av.FFmpegError as error:
            raise UserError(f"{self.path} is not a video or image, or is cut short. Give another file.") from error


def iter_stream_frames(
    url: str, label: str, ca_file: str | None = None, on_audio_packet: Callable[[av.Packet], None] | None = None
) -> Frames:
    """Yield frames from `url` until it fails. Errors name `label`, as FFmpeg's would quote the URL's password.

    `on_audio_packet` receives each packet of the stream's default audio track.
    """
    tls_options = build_tls_options(ca_file)
    try:
        with _open_stream(url, label, tls_options) as container:
            stream = _find_video_stream(container, label)
            packets = _demux_with_audio(container, stream, on_audio_packet)
            frames = _assign_timestamps(_decode_packets(packets, stream), stream, 0.0)
            # Recordings and playlists arrive in bursts. Other streams are real-time, and pacing would add latency.
            yield from (
                _pace_frames(frames) if container.duration or container.format.name in ("hls", "dash") else frames
            )
    except av.FFmpegError as error:
        if error.errno == errno.EIO:
            validate_certificate(url, label, tls_options)
        reason = "no answer" if isinstance(error, av.ExitError) else error.strerror
        fix = _LOGIN_FIX if isinstance(error, av.HTTPUnauthorizedError) else "Check the address and the sender."
        raise UserError(f"Cannot reach {label}: {reason}. {fix}") from None


def _open_stream(url: str, label: str, tls_options: dict[str, str]) -> InputContainer:
    open_url = partial(av.open, url, "r", options=_STREAM_OPTIONS | tls_options)
    if not url.startswith("https:") or tls_options == DEFAULT_TLS_OPTIONS:
        return open_url(timeout=_STREAM_TIMEOUTS)
    if ".m3u" not in url.lower():
        with suppress(av.InvalidDataError):  # it may still be a playlist whose segments failed to open
            return open_url(timeout=_STREAM_TIMEOUTS)
    # The fetcher has its own timeout. FFmpeg's would count the download of a whole segment as one read.
    return open_url(format="hls", io_open=HlsFetcher(label, create_ssl_context(tls_options)))


def _find_video_stream(container: InputContainer, label: str) -> av.VideoStream:
    for stream in container.streams.video:
        codec = stream.codec_context
        if codec is None or codec.name in _TEXT_AS_VIDEO or stream.disposition & av.stream.Disposition.attached_pic:
            continue
        validate_size(label, codec.width, codec.height)
        codec.options = dict(_DECODER_LIMIT)
        return stream
    raise UserError(f"{label} holds no video that vgmc can decode. Give a video or an image.")


def find_timecode(container: InputContainer) -> str | None:
    """Return the start timecode. QuickTime stores it on a stream, MXF on the container, and Matroska in upper case."""
    for metadata in (*(stream.metadata for stream in container.streams), container.metadata):
        if is_timecode(timecode := metadata.get("timecode") or metadata.get("TIMECODE", "")):
            return timecode
    return None


def _get_duration(container: InputContainer, stream: av.VideoStream) -> float | None:
    if stream.duration and stream.time_base:
        offset_seconds = float((stream.start_time or 0) * stream.time_base) - (container.start_time or 0) / av.time_base
        return max(0.0, offset_seconds) + float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration else None


def _is_light_to_decode(stream: av.VideoStream) -> bool:
    """Return whether one thread decodes `stream` in real time with room to spare. More threads cost more CPU."""
    frame_rate = float(stream.guessed_rate or math.inf)
    return stream.codec_context.width * stream.codec_context.height * frame_rate <= _MAX_SINGLE_THREAD_PIXEL_RATE


def _seek(container: InputContainer, stream: av.VideoStream, origin: float, seconds: float) -> None:
    """Seek to a keyframe before `seconds`. A file that is not seekable is decoded from its start."""
    # Transport streams have no index, so a seek ends between keyframes.
    seconds -= 10 if container.format.name in ("mpegts", "mpeg") else 0
    if seconds > 0 and stream.time_base:
        with suppress(av.FFmpegError):
            container.seek(int((origin + seconds) / stream.time_base), stream=stream)


def _demux_with_audio(
    container: InputContainer, stream: av.VideoStream, on_audio_packet: Callable[[av.Packet], None] | None
) -> Iterator[av.Packet]:
    """Yield the packets of `stream`, and pass those of the first audio stream to `on_audio_packet`."""
    for packet in container.demux(stream, *(list_audio_streams(container)[:1] if on_audio_packet else ())):
        if on_audio_packet and isinstance(packet.stream, av.AudioStream):
            on_audio_packet(packet)
        else:
            yield packet


def _select_realtime_packets(
    packets: Iterator[av.Packet], stream: av.VideoStream, origin: float, is_late: Callable[[], bool]
) -> Iterator[av.Packet]:
    """Yield `packets`, dropping those up to the next keyframe once `is_late()`.

    The decoder is set to skip each frame that no reading displays and no other frame refers to.
    """
    is_dropping = False
    for packet in packets:
        is_droppable = bool(packet.size) and not packet.is_keyframe
        is_dropping = is_droppable and (is_dropping or is_late())
        if not is_dropping:
            is_unused = is_droppable and _is_between_readings(packet, origin)
            stream.codec_context.skip_frame = "NONREF" if is_unused else "DEFAULT"
            yield packet


def _is_between_readings(packet: av.Packet, origin: float) -> bool:
    """Return whether the frame in `packet` starts after one reading's time and ends by the next."""
    if packet.pts is None or not packet.duration or not packet.time_base:
        return False
    first_index, end_index = (
        math.ceil((float(timestamp * packet.time_base) - origin - 1e-6) * READINGS_PER_SECOND)
        for timestamp in (packet.pts, packet.pts + packet.duration)
    )
    return first_index == end_index


def _decode_packets(packets: Iterator[av.Packet], stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in packets:
        with suppress(av.FFmpegError):  # skip a corrupt packet
            yield from stream.decode(packet)


def _assign_timestamps(av_frames: Iterator[av.VideoFrame], stream: av.VideoStream, origin: float) -> Iterator[Frame]:
    """Yield frames with increasing timestamps, even where the stream's are missing or restart."""
    max_gap_seconds = 30.0 if stream.container.format.name == "mpegts" else 3600.0
    converter = None
    previous_seconds = None
    for av_frame in av_frames:
        converter = converter or RgbConverter(av_frame, stream)
        duration_seconds = (
            float(av_frame.duration * av_frame.time_base) if av_frame.duration and av_frame.time_base else 0.04
        )
        expected_seconds = 0.0 if previous_seconds is None else previous_seconds + duration_seconds
        seconds = expected_seconds if av_frame.time is None else av_frame.time - origin
        if previous_seconds is None:
            seconds = seconds if seconds > 0.25 else 0.0  # audio often starts a few frames earlier
        elif not -1 < seconds - previous_seconds < max_gap_seconds:
            origin = origin + seconds - expected_seconds
            seconds = expected_seconds
        elif seconds <= previous_seconds:
            seconds = previous_seconds + 0.001
        previous_seconds = seconds
        yield Frame(seconds, partial(converter.convert, av_frame), duration_seconds)


def _pace_frames(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Yield `frames` in real time."""
    origin = None
    for frame in frames:
        now = time.perf_counter()
        if origin is None or abs(origin + frame.seconds - now) > 3:
            origin = now - frame.seconds
        time.sleep(max(0.0, origin + frame.seconds - now))
        yield frame
