"""What a scored video keeps of its source, as ffprobe reports it."""

import json
import subprocess

import numpy as np
import pytest

from tests.support.peers import require_program
from vgmc.audio.soundfont import SAMPLE_RATE
from vgmc.offline.soundtrack import write_scored_video

VIDEO = "-f lavfi -i testsrc2=s=160x90:r=25:d=2"
HEVC = f"{VIDEO} -c:v libx265 -preset ultrafast -x265-params log-level=none"
MUSIC_HZ = 440


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_ffmpeg(arguments):
    return subprocess.check_output([require_program("ffmpeg"), "-v", "error", *arguments.split()])


def score_video(source, output, seconds=2, original_volume=0.4, ducking_db=0.0):
    """Returns the streams of `output`."""
    tone = np.sin(2 * np.pi * MUSIC_HZ * np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE, dtype=np.float32)
    write_scored_video(source, np.stack([tone, tone], axis=1), seconds, original_volume, output, ducking_db)
    command = [require_program("ffprobe"), "-v", "error", "-count_frames", "-show_streams", "-of", "json", output]
    return json.loads(subprocess.check_output(command))["streams"]


@pytest.mark.parametrize(
    ("encoding", "source", "output", "expected"),
    [
        (f"{HEVC} -tag:v hvc1", "in.mov", "out.mp4", "hvc1"),
        (HEVC, "in.mkv", "out.mov", "hvc1"),
        (f"{VIDEO} -c:v prores -profile:v 1", "in.mov", "out.mov", "apcs"),
    ],
)
def test_scored_video_keeps_codec_tag(encoding, source, output, expected):
    run_ffmpeg(f"{encoding} {source}")
    video = score_video(source, output)[0]
    assert (video["codec_tag_string"], video["nb_read_frames"]) == (expected, "50")


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_scored_video_keeps_container_aspect_ratio(output):
    run_ffmpeg(f"{VIDEO} plain.mp4")
    run_ffmpeg("-i plain.mp4 -c copy -aspect 64:27 wide.mkv")
    assert score_video("wide.mkv", output)[0]["display_aspect_ratio"] == "64:27"


@pytest.mark.parametrize(
    ("codec", "rate", "timecode", "output"),
    [("libx264", "30000/1001", "01:00:00;02", "out.mov"), ("mjpeg", "25", "10:00:00:24", "out.mp4")],
)
def test_scored_video_keeps_timecode(codec, rate, timecode, output):
    run_ffmpeg(f"{VIDEO} -r {rate} -c:v {codec} -timecode {timecode} reel.mov")
    assert score_video("reel.mov", output)[0]["tags"]["timecode"] == timecode


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_scored_video_keeps_trim(output):
    run_ffmpeg(f"{VIDEO} whole.mp4")
    run_ffmpeg("-ss 1 -i whole.mp4 -c copy trimmed.mp4")
    assert score_video("trimmed.mp4", output, seconds=1)[0]["nb_read_frames"] == "25"


def test_scored_video_keeps_every_audio_track_with_default_first():
    tones = "-f lavfi -i sine=3000:d=2 -f lavfi -i sine=7000:d=2 -map 0 -map 1 -map 2 -c:a pcm_s16le"
    tags = "-disposition:a:0 0 -disposition:a:1 default -metadata:s:a:0 language=deu -metadata:s:a:1 language=eng"
    run_ffmpeg(f"{VIDEO} {tones} {tags} capture.mkv")
    _, *streams = score_video("capture.mkv", "out.mp4")
    assert [(stream["tags"]["language"], stream["disposition"]["default"]) for stream in streams] == [
        ("eng", 1),
        ("deu", 0),
    ]
    for index, expected_hz in enumerate((7000, 3000)):
        samples = np.frombuffer(run_ffmpeg(f"-i out.mp4 -map 0:a:{index} -ac 1 -f f32le -"), np.float32)
        spectrum = np.abs(np.fft.rfft(samples[:SAMPLE_RATE])) / SAMPLE_RATE
        assert [hz for hz in (MUSIC_HZ, 3000, 7000) if spectrum[hz] > 0.005] == [MUSIC_HZ, expected_hz]
    assert len(score_video("capture.mkv", "alone.mp4", original_volume=0)) == 2


@pytest.mark.parametrize(("ducking_db", "film_gain", "expected_db"), [(12, 1, -12), (0, 1, 0), (12, 0.02, 0)])
def test_scored_video_ducks_score_only_under_film_sound(ducking_db, film_gain, expected_db):
    run_ffmpeg(f"{VIDEO} -f lavfi -i sine=3000:d=1 -af volume={film_gain},adelay=1000 -c:a pcm_s16le film.mkv")
    score_video("film.mkv", "out.mp4", ducking_db=ducking_db)
    samples = np.frombuffer(run_ffmpeg("-i out.mp4 -ac 1 -f f32le -"), np.float32)
    alone, together = (np.abs(np.fft.rfft(samples[start:][: SAMPLE_RATE // 2])) for start in (4800, 52800))
    assert 20 * np.log10(together[MUSIC_HZ // 2] / alone[MUSIC_HZ // 2]) == pytest.approx(expected_db, abs=0.5)
    assert (together[1500] > together[MUSIC_HZ // 2]) == (expected_db < 0)
