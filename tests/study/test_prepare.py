"""`vgmc study prepare`, and the orders that it samples."""

import json
import shutil
from collections import Counter
from itertools import pairwise

import av
import mido
import numpy as np
import pytest

from vgmc.errors import UserError
from vgmc.study.counterbalancing import read_orders, sample_orders


def decode_audio(path):
    with av.open(path) as video:
        return np.concatenate([frame.to_ndarray()[0] for frame in video.decode(audio=0)])


def compute_power_fractions(samples):
    """Return the fractions of power in the soundtrack's tone, the effects' tone and the remainder."""
    power = np.abs(np.fft.rfft(samples)) ** 2
    hertz = np.fft.rfftfreq(len(samples), 1 / 48_000)
    tones = [power[np.abs(hertz - tone) < 20].sum() / power.sum() for tone in (3000, 7000)]
    return [*tones, 1 - sum(tones)]


def read_video_stream(path):
    with av.open(path) as video:
        return video.streams.video[0].codec_context.name, [bytes(packet) for packet in video.demux(video=0)]


@pytest.mark.parametrize("number", [1, 2])
def test_prepare_versions_differ_only_in_audio(study_directory, number):
    videos = {letter: study_directory / "clips" / f"n{letter}{number}.mp4" for letter in "abcd"}
    assert read_video_stream(videos["a"])[0] == "h264"
    assert all(read_video_stream(video) == read_video_stream(videos["a"]) for video in videos.values())
    assert compute_power_fractions(decode_audio(videos["c"])) == pytest.approx([1, 0, 0], abs=0.02)
    assert compute_power_fractions(decode_audio(videos["d"])) == pytest.approx([0, 1, 0], abs=0.02)
    for letter in "ab":  # the effects, under music as loud as the soundtrack was
        assert compute_power_fractions(decode_audio(videos[letter])) == pytest.approx([0, 0.5, 0.5], abs=0.05)


def test_prepare_only_conditioned_music_follows_video(study_directory):
    def read_markers(name):
        return [
            message.text
            for message in mido.MidiFile(study_directory / "music" / name).tracks[0]
            if message.type == "marker" and message.text.startswith("valence")
        ]

    assert read_markers("nb1.mid") == read_markers("nb2.mid") != read_markers("na1.mid") != read_markers("na2.mid")


def test_prepare_same_seed_reproduces_music(run_study, clips_directory, study_directory, tmp_path):
    shutil.copy(clips_directory / "1 bars.mp4", tmp_path)
    output_directory = tmp_path / "output_directory"
    options = ["--seed", 5, "--set", "vision=builtin", "--set", "tempo=150", "--unconditioned", "metacompose"]
    assert "fewer than four clips" in run_study("prepare", tmp_path, "-o", output_directory, *options)
    assert (output_directory / "music/na1.mid").read_bytes() == (study_directory / "music/na1.mid").read_bytes()
    assert b'"composer": "metacompose"' in (output_directory / "music/nb1.mid").read_bytes()
    assert not decode_audio(output_directory / "clips/nd1.mp4").any()  # as no effects were given
    manifest = json.loads((output_directory / "study.json").read_text())
    assert (manifest["seed"], manifest["unconditioned"], manifest["clips"]) == (5, "metacompose", {"1": "1 bars.mp4"})
    assert list(read_orders(output_directory / "orders.csv").values()) == sample_orders(1, 96, 5)


@pytest.mark.parametrize("name", ["annotations", "notes"])
def test_prepare_over_other_data_is_refused_despite_overwrite(
    run_study, clips_directory, study_directory, tmp_path, name
):
    directory = shutil.copytree(study_directory, tmp_path / "used")
    (directory / name).mkdir(exist_ok=True)
    with pytest.raises(UserError, match="holds traces or other files"):
        run_study("prepare", clips_directory, "-o", directory, "--overwrite")
    assert len(read_orders(directory / "orders.csv")) == 3


def test_prepare_invalid_input_writes_nothing(run_study, clips_directory, tmp_path, write_video):
    def assert_rejected(cause, *options):
        previous_paths = sorted(tmp_path.rglob("*"))
        with pytest.raises(UserError, match=cause):
            run_study("prepare", tmp_path, "--set", "vision=builtin", *options)
        assert sorted(tmp_path.rglob("*")) == previous_paths

    assert_rejected("holds no videos")
    (tmp_path / "a.mp4").write_text("not a video")
    assert_rejected("a.mp4 is not a video")
    write_video(tmp_path / "a.mp4", [np.zeros((16, 16, 3), np.uint8)] * 5)
    assert_rejected("a.mp4 lasts 0.5 s")
    shutil.copy(clips_directory / "1 bars.mp4", tmp_path / "a.mp4")
    assert_rejected("no composer named 'nobody'", "--unconditioned", "nobody")
    (tmp_path / "effects").mkdir()
    (tmp_path / "effects/b.wav").write_text("not a sound")
    assert_rejected("has nothing named a")
    (tmp_path / "effects/b.wav").rename(tmp_path / "effects/a.wav")
    assert_rejected("a.wav is not an audio")


@pytest.mark.parametrize(("clip_count", "seed"), [(4, 0), (5, 1), (10, 2), (40, 3)])
def test_sample_orders_is_counterbalanced(clip_count, seed):
    orders = sample_orders(clip_count, 48, seed)
    assert orders == sample_orders(clip_count, 96, seed)[:48] != sample_orders(clip_count, 48, seed + 1)
    assert len({order.sorting[:4] for order in orders[:24]}) == 24
    for block in (orders[first : first + 4] for first in range(0, 48, 4)):
        assert len({(position, order.sorting[position]) for order in block for position in range(4)}) == 16
        assert len({pair for order in block for pair in pairwise(order.sorting[:4])}) == 12
        assert len({clip for order in block for clip in order.clips}) == 16
        assert sorted(order.sorting[5:] for order in block) == ["av", "av", "va", "va"]
    assert all(len({clip[2:] for clip in order.clips}) == 4 for order in orders)
    use_counts = Counter(clip for order in orders for clip in order.clips)
    assert len(use_counts) == 4 * clip_count and max(use_counts.values()) - min(use_counts.values()) <= 1
