import struct
import subprocess
from itertools import pairwise

import cv2
import numpy as np
import pytest

from vgmc.vision.inputs.decoder import VideoFile
from vgmc.vision.offline_analysis import analyze_source
from vgmc.vision.source import parse_source
from vgmc.vision.types import VisionSettings

VIDEO_SECONDS = {
    "av1_video.mkv": 5.0,
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4": 4.0,
    "bear-vp9-odd-dimensions.webm": 1.0,
    "dolbyVision-hdr.MOV": 0.1,
    "hdr10-av1.mp4": 4.2,
    "no-initial-keyframe.ts": 0.5,
    "no_duration.webm": 4.9,
    "sample.avi": 4.1,
    "sample.flv": 1.0,
    "sample_fragmented.mp4": 1.0,
    "sample_rotate_and_reflect.mp4": 1.0,
    "sar_2x1.mp4": 5.0,
    "sd-hls0000000000.ts": 2.5,
}


def compute_difference(actual, expected):
    return cv2.absdiff(
        *(cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA) for image in (actual, expected))
    ).mean()


def decode_with_ffmpeg(ffmpeg, path):
    scale = ["-vf", "scale=iw*sar:ih", "-frames:v", "1", "-pix_fmt", "rgb24", "-f", "image2pipe", "-c:v", "png", "-"]
    png = subprocess.check_output([*ffmpeg, "-i", path, *scale])
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize(("name", "seconds"), VIDEO_SECONDS.items())
def test_analyze_real_files_times_increase(shared_data, name, seconds):
    analysis = analyze_source(parse_source(str(shared_data / "ordinary-video" / name)), VisionSettings())
    times = [point.seconds for point in analysis.build_curve().points]
    assert all(previous < current for previous, current in pairwise(times))
    assert analysis.duration - times[0] == pytest.approx(seconds, abs=0.11)


@pytest.mark.parametrize("name", ["sample_rotate_and_reflect.mp4", "dolbyVision-hdr.MOV", "sar_2x1.mp4"])
def test_orientation_and_aspect_match_ffmpeg(shared_data, ffmpeg, name):
    path = shared_data / "ordinary-video" / name
    actual = VideoFile(path).first_frame.get_pixels(360)
    expected = decode_with_ffmpeg(ffmpeg, path)
    assert actual.shape[0] / actual.shape[1] == pytest.approx(expected.shape[0] / expected.shape[1], rel=0.02)
    assert compute_difference(actual, expected) < 5


@pytest.mark.parametrize("matrix", ["bt709", "smpte170m"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
def test_downscale_keeps_colors(tmp_path, ffmpeg, matrix, levels):
    path = tmp_path / "green.mkv"
    filters = f"format=rgb24,scale=out_color_matrix={matrix}:out_range={levels},format=yuv420p"
    tags = ["-colorspace", matrix, "-color_range", levels, "-frames:v", "1", "-c:v", "ffv1"]
    subprocess.check_call([*ffmpeg, "-f", "lavfi", "-i", "color=0x20c840:s=1280x718", "-vf", filters, *tags, path])
    assert np.abs(VideoFile(path).first_frame.get_pixels(355) - np.array([0x20, 0xC8, 0x40])).max() <= 4


@pytest.mark.parametrize("rate", ["30000/1001", "50"])
def test_realtime_decoding_skips_only_unread_frames(tmp_path, ffmpeg, rate):
    path = tmp_path / "b-frames.mp4"
    encoder = ["-pix_fmt", "yuv420p", "-x264-params", "bframes=3:b-adapt=0"]
    subprocess.check_call([*ffmpeg, "-f", "lavfi", "-i", f"testsrc=s=160x90:r={rate}:d=2", *encoder, path])
    all_frames = list(VideoFile(path).iter_frames())
    realtime_frames = list(VideoFile(path).iter_frames(is_late=lambda: False))
    assert len(realtime_frames) < 0.8 * len(all_frames)
    for step in range(20):
        actual, expected = (
            [frame for frame in frames if frame.seconds <= step / 10 + 1e-6][-1]
            for frames in (realtime_frames, all_frames)
        )
        assert np.array_equal(actual.get_pixels(90), expected.get_pixels(90))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_follows_exif_orientation(tmp_path, scenes, orientation):
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
    jpeg = cv2.imencode(".jpg", scenes[0])[1].tobytes()
    path = tmp_path / "photo.jpg"
    path.write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:])
    assert (
        compute_difference(VideoFile(path).first_frame.get_pixels(360), cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) < 3
    )


def test_hdr10_tone_maps_to_original(tmp_path, ffmpeg, video_path, scenes):
    to_hdr = "zscale=tin=bt709:pin=bt709:min=170m:t=smpte2084:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le"
    tags = ["-color_trc", "smpte2084", "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    subprocess.check_call(
        [*ffmpeg, "-i", video_path, "-vf", to_hdr, *tags, "-frames:v", "1", "-c:v", "ffv1", tmp_path / "hdr.mkv"]
    )
    assert compute_difference(VideoFile(tmp_path / "hdr.mkv").first_frame.get_pixels(360), scenes[0]) < 15


def test_concatenated_recordings_times_increase(tmp_path, scenes, write_video):
    part = write_video(tmp_path / "part.ts", [scenes[0]] * 20).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    times = [frame.seconds for frame in VideoFile(tmp_path / "joined.ts").iter_frames()]
    assert times == pytest.approx(np.arange(40) / 10)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_seek_returns_displayed_frame(tmp_path, write_video, suffix):
    path = write_video(tmp_path / f"count{suffix}", [np.full((32, 32, 3), n, np.uint8) for n in range(200)])
    for seconds in (0.25, 13.75, 19.95, 60):
        frame = next(VideoFile(path).iter_frames(seconds))
        assert frame.seconds == pytest.approx(min(19.9, seconds - 0.05))
        assert frame.get_pixels(32).mean() == pytest.approx(frame.seconds * 10, abs=2.5)


def test_truncated_file_plays_to_last_frame(tmp_path, scenes, write_video):
    content = write_video(tmp_path / "whole.mkv", [scenes[0]] * 60).read_bytes()
    (tmp_path / "half.mkv").write_bytes(content[: len(content) // 2])
    assert 2 <= analyze_source(parse_source(str(tmp_path / "half.mkv")), VisionSettings()).duration <= 4
