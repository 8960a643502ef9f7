"""The sound's part of the readings of files, streams and input devices."""

import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import islice

import av
import numpy as np
import pytest

from tests.support import peers
from vgmc.mood.types import Mood
from vgmc.settings.parameters import DEFAULTS
from vgmc.vision.live_analysis import LiveAnalyzer
from vgmc.vision.offline_analysis import analyze_source
from vgmc.vision.source import parse_source
from vgmc.vision.types import Reading, VisionSettings

RATE = 48_000
QUIET_THEN_LOUD = [0.005] * 3 + [0.15] * 2


@pytest.fixture
def write_film(tmp_path, scenes):
    """Returns a function that writes a still scene, with one second of noise for each of `amplitudes`."""

    def write(amplitudes, name="film.mkv", layout="stereo", audio_delay_seconds=0):
        rng = np.random.default_rng(0)
        image = av.VideoFrame.from_ndarray(np.ascontiguousarray(scenes[0][::4, ::4]), "rgb24")
        with av.open(tmp_path / name, "w") as container:
            video = container.add_stream("libx264", 10, width=image.width, height=image.height)
            audio = container.add_stream("aac", RATE, layout=layout)
            for second, amplitude in enumerate(amplitudes):
                for index in range(10):
                    image.pts = 10 * second + index
                    container.mux(video.encode(image))
                if second >= audio_delay_seconds:
                    samples = np.tile(rng.normal(0, amplitude, RATE), (audio.cctx.layout.nb_channels, 1))
                    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32), "fltp", layout)
                    frame.sample_rate = RATE
                    frame.pts = second * RATE
                    container.mux(audio.encode(frame))
            container.mux([*video.encode(), *audio.encode()])
        return tmp_path / name

    return write


def analyze_file(path, **settings):
    return analyze_source(parse_source(str(path)), VisionSettings("builtin", **settings)).readings


def get_offsets(readings):
    return np.array([reading.sound for reading in readings])


@pytest.mark.parametrize(("name", "layout"), [("film.mkv", "stereo"), ("film.mp4", "5.1"), ("film.ts", "mono")])
def test_file_loud_passage_raises_only_arousal(write_film, name, layout):
    path = write_film(QUIET_THEN_LOUD, name, layout)
    readings = analyze_file(path)
    assert get_offsets(readings)[:23].max() < -0.1
    assert get_offsets(readings)[31:].min() > 0.2
    for reading, muted in zip(readings, analyze_file(path, audio="off"), strict=True):
        assert muted.sound is None
        assert reading.mood == Mood(muted.mood.valence, pytest.approx(muted.mood.arousal + reading.sound))


def test_file_12_db_quieter_reads_the_same(write_film):
    quieter = analyze_file(write_film([amplitude / 4 for amplitude in QUIET_THEN_LOUD], "quieter.mkv"))
    assert get_offsets(quieter) == pytest.approx(get_offsets(analyze_file(write_film(QUIET_THEN_LOUD))), abs=0.02)


def test_file_silent_track_changes_nothing(write_film):
    path = write_film([0, 0])
    assert [replace(reading, sound=None) for reading in analyze_file(path)] == list(analyze_file(path, audio="off"))


def test_file_steady_noise_changes_little(write_film):
    assert np.abs(get_offsets(analyze_file(write_film([0.1] * 4)))).max() < 0.1


def test_file_without_track_has_no_sound(open_analyzer, video_path):
    assert analyze_file(video_path)[0].sound is None
    assert open_analyzer(video_path).read().sound is None


def test_file_late_track_stays_in_sync(write_film):
    offsets = get_offsets(analyze_file(write_film([0.1] * 4, audio_delay_seconds=2)))
    assert not offsets[:14].any()
    assert offsets[21:].min() > 0.1


def test_live_file_follows_seek_and_pause(open_analyzer, write_film):
    analyzer = open_analyzer(write_film(QUIET_THEN_LOUD), vision="builtin")
    offsets = get_offsets(islice(analyzer, 45))
    assert np.abs(offsets[10:30]).max() < 0.05
    assert offsets[32:].min() > 0.25
    analyzer.pause()
    assert analyzer.read().sound == offsets[-1]
    analyzer.pause(False)
    analyzer.seek(1.5)
    assert analyzer.read().sound < -0.1
    analyzer.configure(replace(analyzer.settings, audio="off"))
    assert analyzer.read().sound is None


def test_stream_track_moves_arousal(write_film, tmp_path, wait_until):
    write_film([0.003, 0.2, 0.2])
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        source = parse_source(f"http://127.0.0.1:{server.server_port}/film.mkv")
        with LiveAnalyzer(source, VisionSettings("builtin")) as analyzer:
            assert wait_until(analyzer, lambda reading: (reading.sound or 0) > 0.15).mood
        server.shutdown()


def test_missing_device_is_reported_and_video_continues(open_analyzer, video_path):
    reading = open_analyzer(video_path, audio="no such input").read()
    assert "'no such input'" in reading.status
    assert reading.mood and reading.sound is None


def test_device_sound_reaches_osc(harness):
    harness.start_jack()
    osc = harness.start_osc_dump()
    vgmc = harness.start_vgmc("demo", "--set=audio=capture", "--set=monitor=off", "--set=composer=metacompose")
    harness.wait_for_vgmc(vgmc)
    harness.send_osc("/vgmc/do/stop")
    harness.start("jack_metro", "-b", "300", "-D", "150")
    harness.wait_for_ports("vgmc audio:capture0", "metro:300_bpm")
    peers.wait_until(lambda: len(peers.get_osc_messages(osc, "/vgmc/sound")) > 10, "readings")
    assert set(peers.get_osc_messages(osc, "/vgmc/sound")) == {(0,)}
    harness.connect("metro:300_bpm", "vgmc audio:capture0")
    peers.wait_until(lambda: max(peers.get_osc_messages(osc, "/vgmc/sound"))[0] > 0.1, "the sound's part")


def test_add_sound_leaves_taught_mood():
    reading = Reading(0, mood=Mood(0.1, 0.2), example_weight=1).add_sound(0.4)
    assert (reading.mood, reading.sound) == (Mood(0.1, 0.2), 0)


def test_audio_on_names_no_device():
    assert DEFAULTS.with_values({"audio": "On"}).audio == "auto"
