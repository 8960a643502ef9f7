"""Converts an audio file to an osu! beatmap set (.osz) or to a single chart (.osu)."""

import re
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from vgmc.chart.audio import encode_mp3, get_playable_suffix, read_audio, read_tags
from vgmc.chart.beat_grid import Tempo
from vgmc.chart.beat_tracking import estimate_tempos
from vgmc.chart.generator import build_song, generate_hits
from vgmc.chart.midi_input import find_matching_take, read_midi_tempos, render_temporary_wav
from vgmc.chart.model import DEFAULT_MODEL_NAME, AudioEncoding, ChartModel
from vgmc.chart.osu import Chart, format_osu
from vgmc.chart.spectrogram import compute_spectrograms
from vgmc.errors import UserError
from vgmc.files import write_atomically

_MIN_NOTE_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class ChartRequest:
    audio: Path
    stars: Sequence[float]
    bpm: float | None = None
    offset_seconds: float | None = None
    midi: Path | None = None
    title: str | None = None
    artist: str | None = None
    model: str = DEFAULT_MODEL_NAME
    seed: int = 0


def write_beatmap_set(request: ChartRequest, output_path: Path) -> tuple[list[Chart], Path | None]:
    """Write an .osz or .osu file. Returns its charts, and the MIDI file that supplied their tempo, if any."""
    audio_path = request.audio
    is_archive = output_path.suffix.lower() == ".osz"
    if audio_path.suffix.lower() in (".mid", ".midi"):
        if not is_archive:
            raise UserError(f"{audio_path} has no recording for an .osu file to name. Write an .osz instead.")
        with render_temporary_wav(audio_path) as wav_path:
            wav_request = replace(request, audio=wav_path, midi=None if request.bpm else audio_path)
            return write_beatmap_set(wav_request, output_path)
    model = ChartModel(request.model)
    midi_path = request.midi or (find_matching_take(audio_path) if request.bpm is None else None)
    with write_atomically(output_path) as temporary_path, ThreadPoolExecutor(1) as pool:
        samples = read_audio(audio_path)
        suffix = get_playable_suffix(audio_path)
        # MP3 encoding takes about as long as generation, and releases the GIL.
        audio_future = (
            pool.submit(audio_path.read_bytes if suffix else partial(encode_mp3, audio_path)) if is_archive else None
        )
        encoding = model.encode_audio(compute_spectrograms(samples))
        if midi_path:
            tempos = read_midi_tempos(midi_path, request.offset_seconds or 0.0)
        else:
            tempos = estimate_tempos(encoding, request.bpm, request.offset_seconds)
        charts = _generate_charts(request, model, encoding, tempos)
        if audio_future:
            _write_archive(temporary_path, charts, f"audio{suffix or '.mp3'}", audio_future.result())
        else:
            temporary_path.write_bytes(format_osu(charts[0]).encode())
    return charts, midi_path


def _generate_charts(
    request: ChartRequest, model: ChartModel, encoding: AudioEncoding, tempos: tuple[Tempo, ...]
) -> list[Chart]:
    song = build_song(encoding, tempos)
    tags = read_tags(request.audio)
    title = request.title or tags.get("title") or request.audio.stem
    artist = request.artist or tags.get("artist") or "Unknown artist"
    charts = []
    for stars in request.stars:
        hits = generate_hits(model, song, stars, request.seed) if len(song.steps) else None
        if hits is None or len(hits) < _MIN_NOTE_COUNT:
            raise UserError(f"{request.audio} has too few onsets to chart. Give music, or check --bpm and --offset.")
        charts.append(
            Chart(hits, tempos, request.audio.name, title=title, artist=artist, version=f"4K {stars:g} stars")
        )
    return charts


def _write_archive(path: Path, charts: list[Chart], audio_name: str, audio_content: bytes) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        # A bare ZipInfo has a fixed date, which makes the archive reproducible.
        archive.writestr(zipfile.ZipInfo(audio_name), audio_content)
        for chart in charts:
            name = f"{_sanitize_name(chart.artist)} - {_sanitize_name(chart.title)} (vgmc) [{chart.version}].osu"
            archive.writestr(zipfile.ZipInfo(name), format_osu(replace(chart, audio_name=audio_name)))


def _sanitize_name(text: str) -> str:
    """Return `text` as part of a portable file name: no separators or reserved characters, and at most 80 bytes."""
    return re.sub(r"[^\w ()'&,!+-]", "_", text).encode()[:80].decode(errors="ignore").strip()
