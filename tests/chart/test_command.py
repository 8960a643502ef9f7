import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest
import rosu_pp_py
import typer

from tests.support.peers import require_program
from vgmc.audio.soundfont import render_audio
from vgmc.chart.audio import read_audio, read_tags
from vgmc.chart.osu import read_osu
from vgmc.cli.chart import command
from vgmc.errors import UserError


def run_chart(*arguments):
    app = typer.Typer()
    app.command()(command)
    typer.main.get_command(app)(list(map(str, arguments)), standalone_mode=False)


def extract_archive(path):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(path.with_suffix(""))
    return sorted(path.with_suffix("").iterdir(), key=lambda entry: (entry.suffix == ".osu", entry.name))


def test_chart_archive_has_audio_and_difficulties(song_path, tmp_path):
    expected_stars = (1.5, 2.5, 4)
    run_chart(song_path, "-o", tmp_path / "level.osz", *(f"--difficulty={stars}" for stars in expected_stars))
    audio, *charts = extract_archive(tmp_path / "level.osz")
    for stars, path in zip(expected_stars, charts, strict=True):
        beatmap = rosu_pp_py.Beatmap(path=str(path))
        assert (beatmap.mode, beatmap.cs, round(beatmap.bpm)) == (rosu_pp_py.GameMode.Mania, 4, 140)
        assert rosu_pp_py.Difficulty().calculate(beatmap).stars == pytest.approx(stars, abs=0.5)
        assert read_osu(path).audio_name == audio.name == "audio.mp3"
    original = read_audio(song_path)
    copy = read_audio(audio)
    assert np.corrcoef(original, copy[: len(original)])[0, 1] > 0.95  # complete, and not shifted by the encoder's delay


@pytest.mark.parametrize(("suffix", "is_copied"), [(".mp3", True), (".ogg", True), (".flac", False), (".opus", False)])
def test_chart_any_format_gives_same_grid(suffix, is_copied, samples, write_audio, tmp_path):
    source = write_audio(tmp_path / f"song{suffix}", samples[: 7 * 48_000])
    run_chart(source, "-o", tmp_path / "level.osz")
    audio, path = extract_archive(tmp_path / "level.osz")
    (tempo,) = read_osu(path).tempos
    assert tempo.bpm == pytest.approx(140, abs=0.5)
    assert (tempo.seconds - 0.3 + 0.1) % (60 / 140) == pytest.approx(0.1, abs=0.03)
    assert (audio.read_bytes() == source.read_bytes()) == is_copied


def test_chart_explicit_grid_and_seed_reproduce(song_path, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        run_chart(song_path, "-o", tmp_path / f"{name}.osu", "--bpm", 140, "--offset", 310, "--seed", seed)
    chart = read_osu(tmp_path / "a.osu")
    assert [(tempo.seconds, tempo.bpm) for tempo in chart.tempos] == [(0.31, pytest.approx(140))]
    assert chart.audio_name == "song.wav"
    assert (tmp_path / "a.osu").read_bytes() == (tmp_path / "b.osu").read_bytes() != (tmp_path / "c.osu").read_bytes()


def test_chart_matching_take_supplies_tempo(build_take, write_audio, tmp_path, capsys):
    bpms = np.linspace(110, 150, 16)
    (tmp_path / "take.mid").write_bytes(build_take(bpms))
    run_chart(write_audio(tmp_path / "take.wav", render_audio(tmp_path / "take.mid")), "-o", tmp_path / "take.osu")
    assert "take.mid" in capsys.readouterr().out
    chart = read_osu(tmp_path / "take.osu")
    beats = np.cumsum([0, *60_000 / bpms])
    assert [tempo.bpm for tempo in chart.tempos] == pytest.approx(bpms, abs=0.01)
    assert np.mean([np.abs(chart.hits["ms"] - ms).min() <= 1 for ms in beats[:-1]]) > 0.8


def test_chart_midi_input_is_rendered(build_take, tmp_path):
    (tmp_path / "set.mid").write_bytes(build_take([97] * 8))
    run_chart(tmp_path / "set.mid", "-o", tmp_path / "level.osz")
    audio, path = extract_archive(tmp_path / "level.osz")
    chart = read_osu(path)
    assert (chart.title, chart.tempos[0].seconds, round(chart.tempos[0].bpm, 2)) == ("set", 0, 97)
    assert read_audio(audio).std() > 0.01


def test_chart_title_stays_text(samples, write_audio, tmp_path):
    title = "../../夜 //x\r\n[HitObjects]\n64,192,1,1,0"
    source = write_audio(tmp_path / "50% [a]: b.flac", samples[: 4 * 48_000], title=title, artist="AC/DC\\..")
    run_chart(source, "-o", tmp_path / "level.osz")
    with zipfile.ZipFile(tmp_path / "level.osz") as archive:
        assert not set("".join(archive.namelist())) & set('/\\:*?"<>|\r\n')
    chart = read_osu(extract_archive(tmp_path / "level.osz")[1])
    assert (chart.title, chart.artist) == ("../../夜 / /x  [HitObjects] 64,192,1,1,0", "AC/DC\\..")
    assert chart.hits["ms"].min() > 1


def test_chart_truncated_audio_is_charted(samples, write_audio, tmp_path):
    path = write_audio(tmp_path / "song.flac", samples)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    run_chart(path, "-o", tmp_path / "song.osu")
    assert 4000 < read_osu(tmp_path / "song.osu").hits["ms"].max() < 7000


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("silent.wav", [], "is silent"),
        ("short.wav", [], "only 1.0 s"),
        ("words.mp3", [], "is not audio"),
        ("empty.ogg", [], "is not audio"),
        ("image.png", [], "no audio"),
        ("missing.wav", [], "no such file"),
        ("take.mid", [], "Write an .osz"),
        ("", [], "is a directory"),
        (None, ["--difficulty", "nan"], "--difficulty"),
        (None, ["--bpm", "0"], "--bpm"),
        (None, ["--offset", "inf"], "--offset"),
        (None, ["--model", "other"], "no chart model"),
        (None, ["--midi", "missing.mid"], "missing.mid"),
        (None, ["--difficulty", "2", "--difficulty", "3"], "one difficulty"),
        (None, ["-o", "level.zip"], ".osz or .osu"),
    ],
)
def test_chart_invalid_input_keeps_output(name, options, message, song_path, samples, write_audio, tmp_path):
    write_audio(tmp_path / "silent.wav", np.zeros((4 * 48_000, 2)))
    write_audio(tmp_path / "short.wav", samples[:48_000])
    (tmp_path / "words.mp3").write_text("These are the lyrics.\n" * 99)
    (tmp_path / "empty.ogg").touch()
    cv2.imwrite(str(tmp_path / "image.png"), np.zeros((8, 8), np.uint8))
    (output := tmp_path / "level.osu").write_text("mine")
    previous_paths = sorted(tmp_path.iterdir())
    with pytest.raises(UserError, match=message):
        run_chart(song_path if name is None else tmp_path / name, "-o", output, *options)
    assert (output.read_text(), sorted(tmp_path.iterdir())) == ("mine", previous_paths)


def test_chart_imports_no_extras(song_path, tmp_path):
    script = f"""
import sys, pathlib, vgmc.cli.train, vgmc.cli.chart
assert "numpy" not in sys.modules
vgmc.cli.chart.command(pathlib.Path({str(song_path)!r}), pathlib.Path({str(tmp_path / "a.osu")!r}))
assert not {{"torch", "scipy", "rosu_pp_py", "vgmc.training"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_chart_existing_output_is_backed_up(song_path, tmp_path):
    (tmp_path / "level.osu").write_text("edited")
    run_chart(song_path, "-o", tmp_path / "level.osu", "--bpm", 140)
    assert (tmp_path / "level.1.osu").read_text() == "edited"
    assert len(read_osu(tmp_path / "level.osu").hits)


@pytest.mark.parametrize(("encoding", "expected"), [("utf-8", "夜の歌"), ("shift_jis", None)])
def test_read_tags_omits_tag_that_is_not_utf8(tmp_path, encoding, expected):
    placeholder = b"x" * 9
    path = tmp_path / "night.wav"
    arguments = ["-f", "lavfi", "-i", "sine=d=0.1", "-metadata", b"title=" + placeholder, path]
    subprocess.run([require_program("ffmpeg"), "-v", "error", *arguments], check=True)
    path.write_bytes(path.read_bytes().replace(placeholder, "夜の歌".encode(encoding).ljust(9, b"\0")))
    assert read_tags(path).get("title") == expected
