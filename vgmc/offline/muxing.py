"""Writes a video file with new audio tracks, keeping its codec tag, aspect ratio, timecode and length."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from fractions import Fraction
from heapq import merge
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Disposition
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from vgmc.audio.soundfont import SAMPLE_RATE
from vgmc.vision.inputs.decoder import VideoFile, find_timecode

_COPIED_CODECS = {
    "mov": {"h264", "hevc", "prores", "dnxhd"},
    "mp4": {"h264", "hevc", "av1", "vp9"},
    "matroska": {"h264", "hevc", "av1", "vp9"},
}
_BT709 = 1  # its code for the matrix, the primaries and the transfer alike
_VIDEO_TIME_BASE = Fraction(1, 90_000)


@dataclass(frozen=True)
class AudioTrack:
    samples: np.ndarray  # float32 [frames, 2] at SAMPLE_RATE
    metadata: Mapping[str, str] = field(default_factory=dict)


def open_video(video_path: Path) -> InputContainer:
    return av.open(f"file:{video_path}")


def mux_video(video_path: Path, audio_tracks: Iterable[AudioTrack], seconds: float, path: Path, may_copy: bool) -> None:
    """Write the first `seconds` of the video of `video_path` to `path`. The first of `audio_tracks` is the default.

    The video is copied if `may_copy` and the container of `path` can hold it, and otherwise encoded.
    """
    with open_video(video_path) as source, av.open(f"file:{path}", "w") as target:
        source_stream = next(
            stream for stream in source.streams.video if not stream.disposition & Disposition.attached_pic
        )
        if may_copy and _can_copy(video_path, source, source_stream, target.format.name):
            video_packets = _copy_video(source, source_stream, target)
        else:
            video_packets = _encode_video(video_path, source_stream, target)
        if timecode := find_timecode(source):
            target.streams.video[0].metadata["timecode"] = timecode
        # Each track is encoded before the next is mixed, so that memory does not grow with the number of tracks.
        audio_packets = [_encode_audio(track, target) for track in audio_tracks]
        for packet in merge(video_packets, *audio_packets, key=_get_packet_seconds):
            if _get_packet_seconds(packet) < seconds:
                target.mux(packet)


def _can_copy(video_path: Path, source: InputContainer, stream: av.VideoStream, target_format: str) -> bool:
    is_indexed = "mp4" in source.format.name or "matroska" in source.format.name
    if not is_indexed or stream.codec_context.codec.canonical_name not in _COPIED_CODECS[target_format]:
        return False
    if target_format != "matroska":
        return True
    # A trimmed MP4 starts with frames that its edit list hides. Matroska has no edit list, and would show them.
    with open_video(video_path) as probe:
        return not next(probe.demux(probe.streams[stream.index])).is_discard


def _get_packet_seconds(packet: av.Packet) -> float:
    return float((packet.dts if packet.dts is not None else packet.pts or 0) * packet.time_base)


def _copy_video(source: InputContainer, source_stream: av.VideoStream, target: OutputContainer) -> Iterator[av.Packet]:
    """Add a copy of `source_stream` to `target`, and return its packets, timed from the start of `source`."""
    stream = target.add_stream_from_template(source_stream, opaque=True)
    if aspect_ratio := source_stream.sample_aspect_ratio:  # the container's, which overrides the bitstream's
        stream.codec_context.sample_aspect_ratio = aspect_ratio
    if target.format.name != "matroska":
        codec = source_stream.codec_context
        if "mp4" in source.format.name and codec.codec_tag.isalnum():
            stream.codec_context.codec_tag = codec.codec_tag
        elif codec.codec.canonical_name == "hevc":
            stream.codec_context.codec_tag = "hvc1"  # QuickTime does not play FFmpeg's default, hev1
    origin = round((source.start_time or 0) / av.time_base / (source_stream.time_base or 1))

    def generate_packets() -> Iterator[av.Packet]:
        for packet in source.demux(source_stream):
            if packet.size and packet.pts is not None:
                packet.pts -= origin
                packet.dts = None if packet.dts is None else packet.dts - origin
                packet.stream = stream
                yield packet

    return generate_packets()


def _encode_video(video_path: Path, source_stream: av.VideoStream, target: OutputContainer) -> Iterator[av.Packet]:
    """Add an H.264 stream to `target`, upright and with square pixels, and return its packets."""
    video = VideoFile(video_path)
    max_side = max(source_stream.codec_context.width, source_stream.codec_context.height)
    height, width = (length // 2 * 2 for length in video.first_frame.get_pixels(max_side).shape[:2])
    stream = target.add_stream("libx264", source_stream.guessed_rate or 30, {"crf": "18", "preset": "veryfast"})
    context = stream.codec_context
    context.width = width
    context.height = height
    context.pix_fmt = "yuv420p"
    context.thread_type = "FRAME"  # unlike slices, frames are encoded while the next ones are decoded and converted
    context.time_base = _VIDEO_TIME_BASE
    # Untagged, FFmpeg would write BT.601, and players would read an HD video as BT.709.
    context.colorspace = context.color_primaries = context.color_trc = _BT709
    context.color_range = ColorRange.MPEG
    context.sample_aspect_ratio = Fraction(1)
    reformatter = VideoReformatter()

    def generate_packets() -> Iterator[av.Packet]:
        with closing(video.iter_frames()) as frames:
            for frame in frames:
                image = av.VideoFrame.from_ndarray(frame.get_pixels(max_side), "rgb24")
                image = reformatter.reformat(
                    image, width, height, "yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
                )
                image.pts = round(frame.seconds / _VIDEO_TIME_BASE)
                image.time_base = _VIDEO_TIME_BASE
                yield from stream.encode(image)
        yield from stream.encode()

    return generate_packets()


def _encode_audio(track: AudioTrack, target: OutputContainer) -> list[av.Packet]:
    """Add an AAC stream to `target`, and return its packets."""
    stream = target.add_stream("aac", SAMPLE_RATE, layout="stereo", bit_rate=256_000)
    stream.metadata.update(track.metadata)
    stream.disposition = Disposition.default if len(target.streams.audio) == 1 else Disposition(0)
    packets = []
    for start in range(0, len(track.samples), SAMPLE_RATE):
        frame = av.AudioFrame.from_ndarray(track.samples[start : start + SAMPLE_RATE].reshape(1, -1), "flt", "stereo")
        frame.sample_rate = SAMPLE_RATE
        frame.pts = start
        frame.time_base = Fraction(1, SAMPLE_RATE)
        packets += stream.encode(frame)
    return packets + stream.encode()
