"""MIDI input for charts: timing points from a tempo map, and audio for a take that has no recording."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from itertools import pairwise
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vgmc.chart.audio import MAX_AUDIO_SECONDS
from vgmc.chart.beat_grid import MAX_BPM, MIN_BPM, Tempo
from vgmc.errors import UserError
from vgmc.score import midi_reader
from vgmc.score.notes import Track

_MAX_BEAT_COUNT = 30_000
_TOLERANCE_SECONDS = 0.001


def find_matching_take(audio: Path) -> Path | None:
    """Return the vgmc take with the stem of `audio`, if any. Other MIDI files may not match its tempo."""
    path = audio.with_suffix(".mid")
    with suppress(UserError):
        if _is_take(path):
            return path
    return None


@contextmanager
def render_temporary_wav(take: Path) -> Generator[Path]:
    """Yield the path of a temporary WAV file of `take`, rendered with the monitor's SoundFont."""
    from vgmc.audio.soundfont import render_audio
    from vgmc.offline.soundtrack import write_wavs

    if not _is_take(take):
        raise UserError(f"{take} is MIDI, but not a vgmc take. Give a recording of it, and this file as --midi.")
    if midi_reader.parse_midi(take).to("second").end() > MAX_AUDIO_SECONDS:
        raise UserError(f"{take} is over an hour long. Cut it into songs, and chart event.")
    with TemporaryDirectory() as directory:
        path = Path(directory, take.name).with_suffix(".wav")
        write_wavs({path: render_audio(take)})
        yield path


def read_midi_tempos(path: Path, start_seconds: float = 0.0) -> tuple[Tempo, ...]:
    """Return a Tempo for each change of beat duration or metre in `path`, which starts at `start_seconds`."""
    score = midi_reader.parse_midi(path)
    end = min(score.end() / score.tpq, _MAX_BEAT_COUNT) + 1
    beat_seconds = {0.0: 0.5} | {event.time / score.tpq: event.mspq / 1e6 for event in score.tempos}
    change_beats = np.array([*sorted(beat for beat in beat_seconds if beat < end), end + 1])
    times = start_seconds + np.cumsum([0, *np.diff(change_beats) * [beat_seconds[beat] for beat in change_beats[:-1]]])
    metres = {0.0: 4.0} | {
        event.time / score.tpq: 4 * event.numerator / event.denominator
        for event in score.time_signatures
        if event.numerator and event.denominator
    }
    tempos: list[Tempo] = []
    for first_beat, stop in pairwise([*sorted(beat for beat in metres if beat < end), end]):
        beats_per_bar = max(0.5, metres[first_beat])
        for barline_beat in np.arange(first_beat, stop, beats_per_bar):
            for beat_index in range(ceil(min(beats_per_bar, stop - barline_beat))):
                beat = barline_beat + beat_index
                start, next_start = np.interp([beat, beat + 1], change_beats, times).tolist()
                if not 60 / MAX_BPM / 1.01 <= next_start - start <= 60 / MIN_BPM * 1.01:
                    raise UserError(f"{path} has a tempo outside {MIN_BPM} to {MAX_BPM} BPM. Give --bpm instead.")
                tempo = Tempo(start, 60 / (next_start - start), ceil(beats_per_bar), beat_index)
                if not tempos or not _is_on_grid(tempos[-1], tempo):
                    tempos.append(tempo)
    return tuple(tempos)


def _is_take(path: Path) -> bool:
    with suppress(UnicodeDecodeError):
        return {track.name for track in midi_reader.parse_midi(path).tracks} <= set(Track)
    return False


def _is_on_grid(previous: Tempo, tempo: Tempo) -> bool:
    """Return whether the grid of `previous` has the first beat of `tempo`, with equal start, end and index."""
    beats = round((tempo.seconds - previous.seconds) * previous.bpm / 60)
    errors = previous.seconds + np.array([beats, beats + 1]) * 60 / previous.bpm - tempo.seconds - [0, 60 / tempo.bpm]
    has_same_metre = (
        previous.beats_per_bar == tempo.beats_per_bar
        and (previous.beat_index + beats) % previous.beats_per_bar == tempo.beat_index
    )
    return has_same_metre and bool(np.abs(errors).max() < _TOLERANCE_SECONDS)
