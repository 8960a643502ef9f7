"""Examples from MIDI files: a passage of each, rendered with random instruments, with rule-derived charts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import mido
import numpy as np

from vgmc.audio import soundfont as font
from vgmc.chart.audio import build_audio_frame, convert_to_mono
from vgmc.chart.beat_grid import Tempo, build_steps
from vgmc.chart.difficulty import compute_star_rating
from vgmc.chart.encoding import encode_hits
from vgmc.chart.spectrogram import SAMPLE_RATE, compute_spectrograms
from vgmc.errors import UserError
from vgmc.progress import ProgressCallback
from vgmc.score.midi_reader import read_score
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import Part, QuantizedScore
from vgmc.training.chart.dataset import Example, load_cached_examples
from vgmc.training.chart.labels import derive_hits
from vgmc.training.music.corpus import list_songs

_PASSAGE_SECONDS = 20
_CHARTS_PER_PASSAGE = 6
_SONGS_PER_RENDER = 12
_DRUM_CHANNEL = 9
_PROGRAMS = {
    Part.DRUMS: (0, 8, 16, 24, 25, 32),
    Part.BASS: tuple(range(32, 40)),
    Part.PIANO: (0, 1, 4, 5, 7, 11, 17, 81, 90),
    Part.GUITAR: (24, 25, 27, 28, 29, 30, 30, 84),
    Part.STRINGS: (48, 49, 50, 52, 61, 62, 89, 90, 95),
    Part.MELODY: (0, 11, 30, 40, 52, 53, 53, 54, 54, 56, 65, 73, 80, 81, 81, 85),
}


@dataclass(frozen=True, eq=False)
class Passage:
    notes: np.ndarray  # of NOTE, from a bar line
    tempo: Tempo
    gains: np.ndarray  # by Part


def load_synthetic_examples(
    directory: Path, max_songs: int, soundfonts: Sequence[Path], progress: ProgressCallback, *, is_validation: bool
) -> list[Example]:
    """Return an example from each of up to `max_songs` songs in the training or validation split of `directory`."""
    paths = [song.path for song in list_songs(directory) if song.is_validation == is_validation]
    paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:max_songs]]
    examples = []
    for group_index, start in enumerate(range(0, len(paths), _SONGS_PER_RENDER)):
        progress(start, len(paths))
        group = paths[start : start + _SONGS_PER_RENDER]
        soundfont = soundfonts[group_index % len(soundfonts)]
        examples += load_cached_examples([*group, soundfont], partial(_build_examples, group, soundfont, group_index))
    return examples


def _build_examples(paths: list[Path], soundfont: Path, seed: int) -> Iterator[Example]:
    rng = np.random.default_rng(seed)
    passages = []
    for path in paths:
        with suppress(UserError):  # skip corrupt files
            if passage := _sample_passage(read_score(path), rng):
                passages.append(passage)
    for passage, samples in zip(passages, _render_passages(passages, soundfont, rng), strict=False):
        yield _build_example(passage, samples, rng)


def _sample_passage(score: QuantizedScore, rng: np.random.Generator) -> Passage | None:
    """Sample a passage, usually sped up to game tempos. Returns None if it changes metre or has under 40 notes."""
    first_bar = int(rng.integers(max(1, len(score.metres) - 12)))
    beats = score.metres[first_bar].beats
    bpm = float(score.bpms[first_bar]) * rng.uniform(0.95, 1.5)
    bpm = bpm if 70 <= bpm <= 220 else rng.uniform(90, 200)
    bars = score.slice_bars(first_bar, min(len(score.metres), first_bar + int(_PASSAGE_SECONDS * bpm / 60 / beats) + 1))
    if beats not in (3, 4) or any(metre.beats != beats for metre in bars.metres) or len(bars.notes) < 40:
        return None
    gains = np.clip(rng.lognormal(0, 0.3, len(Part)), 0.4, 1.6)
    if rng.random() <= 0.08:
        gains[Part.DRUMS] = 0
    return Passage(bars.notes, Tempo(rng.uniform(0.05, 0.7), bpm, int(beats)), gains)


def _render_passages(passages: Sequence[Passage], soundfont: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield mono audio for each of `passages`. They render as one file, since a large SoundFont loads slowly."""
    events = [
        (ms + index * _PASSAGE_SECONDS * 1000, message)
        for index, passage in enumerate(passages)
        for ms, message in _generate_midi_messages(passage, rng)
    ]
    events.append((len(passages) * _PASSAGE_SECONDS * 1000 + 100, [0x80, 0, 0]))
    events.sort(key=lambda event: event[0])
    file = mido.MidiFile(ticks_per_beat=500)  # a tick is a millisecond
    deltas = np.diff([0, *(ms for ms, _ in events)]).tolist()
    file.add_track().extend(
        mido.Message.from_bytes(data, delta) for (_, data), delta in zip(events, deltas, strict=True)
    )
    mono = convert_to_mono([build_audio_frame(font.synthesize(file, soundfont) / np.float32(2**15), font.SAMPLE_RATE)])
    for samples in mono[: len(passages) * _PASSAGE_SECONDS * SAMPLE_RATE].reshape(len(passages), -1):
        yield _simulate_mastering(samples, rng)


def _build_example(passage: Passage, samples: np.ndarray, rng: np.random.Generator) -> Example:
    steps = build_steps([passage.tempo], _PASSAGE_SECONDS)
    difficulties = (np.arange(_CHARTS_PER_PASSAGE) + rng.random(_CHARTS_PER_PASSAGE)) / _CHARTS_PER_PASSAGE
    charts = [derive_hits(passage.notes, passage.gains, steps, difficulty, rng) for difficulty in difficulties]
    actions = np.array([encode_hits(hits, steps) for hits in charts], np.uint8)
    stars = np.array([compute_star_rating(hits) for hits in charts])
    return Example(spectrograms=compute_spectrograms(samples), steps=steps, actions=actions, stars=stars)


def _generate_midi_messages(passage: Passage, rng: np.random.Generator) -> Iterator[tuple[int, list[int]]]:
    """Yield (milliseconds, MIDI bytes) for `passage`, with random programs, timing jitter and transposition."""
    step_ms = 60_000 / passage.tempo.bpm / STEPS_PER_BEAT
    last_ms = _PASSAGE_SECONDS * 1000 - 1
    jitter_ms = rng.uniform(0, 7)
    transposition = int(rng.integers(-3, 4))
    for part in Part:
        notes = passage.notes[passage.notes["part"] == part]
        if not len(notes):
            continue
        channel = _DRUM_CHANNEL if part == Part.DRUMS else int(part)
        program = notes["program"][0] if rng.random() < 0.35 else rng.choice(_PROGRAMS[part])
        volume = 64 * (passage.gains[part] * (1.6 if part in (Part.DRUMS, Part.MELODY) else 1)) ** 0.5
        yield 0, [0xC0 | channel, int(program)]
        for control, value in {7: round(volume), 91: int(rng.integers(90)), 120: 0}.items():
            yield 0, [0xB0 | channel, control, value]
        if part == Part.DRUMS:
            pitches = np.where(notes["pitch"] == 38, rng.choice([38, 38, 39, 40]), notes["pitch"])
        else:
            pitches = notes["pitch"] + transposition
        starts = passage.tempo.seconds * 1000 + notes["step"] * step_ms + rng.normal(0, jitter_ms, len(notes))
        ends = starts + np.maximum(30, notes["steps"] * step_ms - 25)
        for start, end, pitch, velocity in zip(starts, ends, pitches.tolist(), notes["velocity"].tolist(), strict=True):
            if start < last_ms - 1:
                yield round(start), [0x90 | channel, pitch, min(127, velocity + 15)]
                yield round(min(end, last_ms)), [0x80 | channel, pitch, 0]


def _simulate_mastering(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add noise and soft clipping, since mastered recordings are denser than a synthesiser's output."""
    samples = samples / max(1e-6, samples.std()) + rng.normal(0, 10 ** rng.uniform(-3, -1), len(samples))
    return np.tanh(samples * rng.uniform(0.1, 0.9)).astype(np.float32)
