"""Encodes directories of MIDI files as labelled events, cached in one compressed file."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from rich.progress import track

from vgmc.compose.form import FormPosition
from vgmc.compose.labeller import WINDOW_BARS, compute_window_descriptors
from vgmc.compose.transformer.encoding import STYLES, Condition, decode_bars, encode_score
from vgmc.csv_table import Row, TableFormat, read_table
from vgmc.errors import UserError
from vgmc.files import get_user_directory, write_atomically
from vgmc.parsing import parse_number
from vgmc.score.midi_reader import read_score
from vgmc.score.notes import Metre, Style
from vgmc.score.primer import MIDI_SUFFIXES
from vgmc.score.quantized import Part, QuantizedScore
from vgmc.score.transposition import estimate_chords, transpose_to_c

STYLE_BARS = 8  # each window of this many bars has one style
_CACHE_VERSION = 2
_MIN_ON_GRID = 0.66  # below this fraction of onsets, a file's bar lines are rarely its music's
_PARALLEL_MINOR_PROBABILITY = 0.2
_MANIFEST_STYLES: tuple[Style, ...] = ("game", "cinematic")
_MANIFEST_FORMAT = TableFormat(description="manifest", columns=("path", "split"))


@dataclass(frozen=True)
class Song:
    path: Path
    is_validation: bool
    style: Style | None = None  # None leaves it to the instruments


@dataclass(frozen=True, eq=False, kw_only=True)
class Corpus:
    """The bars of all songs, concatenated."""

    events: np.ndarray  # [events, 5]
    sizes: np.ndarray  # [bars], in events
    conditions: np.ndarray  # [bars, CONDITION_COUNT]
    steps: np.ndarray  # [bars]
    bpms: np.ndarray  # [bars]
    descriptors: np.ndarray  # [bars, 8], the labeller's input for each bar's window
    song_bars: np.ndarray  # [songs]
    is_validation: np.ndarray  # [songs]

    @cached_property
    def bar_offsets(self) -> np.ndarray:
        """The index of each bar's first event, and the event count."""
        return np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])

    @cached_property
    def song_offsets(self) -> np.ndarray:
        """The index of each song's first bar, and the bar count."""
        return np.concatenate([[0], np.cumsum(self.song_bars)])

    @cached_property
    def song_indices(self) -> np.ndarray:
        """The song of each bar."""
        return np.repeat(np.arange(len(self.song_bars)), self.song_bars)

    def decode_bars(self, start: int, stop: int) -> QuantizedScore:
        bars = [self.events[self.bar_offsets[bar] + 1 : self.bar_offsets[bar + 1]] for bar in range(start, stop)]
        metres = [Metre(int(steps) // 3, 16) for steps in self.steps[start:stop]]
        return decode_bars(bars, metres, float(np.median(self.bpms[start:stop])))


def list_songs(directory: Path) -> list[Song]:
    """Return the songs of `manifest.csv` with its split or, without one, every MIDI file with a tenth held out."""
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory. Give a directory of .mid files.")

    def parse_row(row: Row) -> Song | None:
        style = row.get("style", "").lower()
        if parse_number(row.get("on_grid") or "1") < _MIN_ON_GRID:
            return None
        song_style = next((name for name in _MANIFEST_STYLES if name == style), None)
        return Song(directory / row["path"], row["split"].lower() == "validation", song_style)

    if (directory / "manifest.csv").is_file():
        return [song for song in read_table(directory / "manifest.csv", _MANIFEST_FORMAT, parse_row) if song]
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in MIDI_SUFFIXES)
    if not paths:
        raise UserError(f"There are no MIDI files in {directory}. Give a directory of .mid files.")
    return [Song(path, index % 10 == 9) for index, path in enumerate(paths)]


def load_corpus(directories: Sequence[Path], warn: Callable[[str], None]) -> tuple[Corpus, str]:
    """Return the corpus of `directories`, which is cached until their files change, and those files' fingerprint."""
    songs = [song for directory in directories for song in list_songs(directory)]
    listing = [(song.path.name, song.is_validation, song.style, _get_file_stamp(song.path)) for song in songs]
    fingerprint = hashlib.sha256(ascii((_CACHE_VERSION, listing)).encode()).hexdigest()[:16]
    cache_path = get_user_directory("training") / f"corpus-{fingerprint}.npz"
    if not cache_path.exists():
        corpus, errors = encode_songs(songs)
        for error in errors:
            warn(f"Skipped: {error}")
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(cache_path) as temporary_path:
            np.savez_compressed(temporary_path, **{field.name: getattr(corpus, field.name) for field in fields(corpus)})
    with np.load(cache_path) as arrays:
        return Corpus(**arrays), fingerprint


def encode_songs(songs: list[Song]) -> tuple[Corpus, list[str]]:
    """Return the corpus, and an error message for each song that was skipped."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results = list(track(pool.map(_encode_song, songs, chunksize=16), "Reading MIDI", len(songs), transient=True))
    corpora = [result for result in results if isinstance(result, Corpus)]
    errors = [result for result in results if isinstance(result, str)]
    if all(corpus.is_validation[0] for corpus in corpora):
        raise UserError(f"None of the files can be trained on. {errors[0] if errors else 'All are held out.'}")
    names = [field.name for field in fields(Corpus)]
    return Corpus(**{name: np.concatenate([getattr(corpus, name) for corpus in corpora]) for name in names}), errors


def classify_style(window: QuantizedScore, song_style: Style | None) -> Style:
    """Sparse, sustained music without a drum kit is ambient. Otherwise `song_style` holds, or the programs decide."""
    notes = window.pitched_notes
    if not len(notes):
        return song_style or "band"
    step_seconds = window.seconds / window.barline_steps[-1]
    has_kit = len(window.notes) - len(notes) > len(window.metres)
    onset_rate = len(np.unique(notes["step"])) / window.seconds
    if not has_kit and onset_rate < 3 and notes["steps"].mean() * step_seconds > 0.9:
        return "ambient"
    programs = notes["program"]
    is_orchestral = ((programs >= 40) & (programs < 62) & (programs != 54)) | ((programs >= 68) & (programs < 75))
    return song_style or ("cinematic" if is_orchestral.mean() > 0.6 else "band")


def _get_file_stamp(path: Path) -> tuple[int, int]:
    return (path.stat().st_size, int(path.stat().st_mtime)) if path.exists() else (0, 0)


def _trim_silence(score: QuantizedScore) -> QuantizedScore:
    """Remove the bars without pitched notes at either end, such as a count-in."""
    bars = score.note_bar_indices[score.notes["part"] != Part.DRUMS]
    return score.slice_bars(int(bars[0]), int(bars[-1]) + 1)


def _insert_parallel_minor(
    score: QuantizedScore, minor: np.ndarray, rng: np.random.Generator
) -> tuple[QuantizedScore, np.ndarray]:
    """Move random major passages to the parallel minor, and return the score and each bar's mode.

    Songs rarely change mode, and the network must learn to do so while keeping its material.
    """
    is_window_moved = np.cumsum(rng.random(len(minor) // WINDOW_BARS + 1) < 0.35) % 2 == 1
    is_bar_moved = np.repeat(is_window_moved, WINDOW_BARS)[: len(minor)] & ~minor
    notes = score.notes.copy()
    is_on_dominant = (estimate_chords(score, minor)[score.note_bar_indices] == 7).all(1)  # which keeps its leading note
    pitch_classes = notes["pitch"] % 12
    is_lowered = np.isin(pitch_classes, (4, 9)) | ((pitch_classes == 11) & ~is_on_dominant)
    notes["pitch"] -= is_lowered & is_bar_moved[score.note_bar_indices] & (notes["part"] != Part.DRUMS)
    notes = notes[np.unique(notes[["step", "part", "pitch"]], return_index=True)[1]]
    return score.with_notes(notes), minor | is_bar_moved


def _encode_song(song: Song) -> Corpus | str:
    """Return a corpus of one song, or an error message."""
    try:
        score, keys = transpose_to_c(_trim_silence(read_score(song.path)))
    except UserError as error:
        return str(error)
    bar_count = len(score.metres)
    if bar_count < 2:
        return f"{song.path} is shorter than two bars."
    minor = keys >= 12
    rng = np.random.default_rng(zlib.crc32(song.path.name.encode(errors="replace")))
    if not song.is_validation and rng.random() < _PARALLEL_MINOR_PROBABILITY:
        score, minor = _insert_parallel_minor(score, minor, rng)
    encoded = encode_score(score, minor)
    for start in range(0, bar_count, STYLE_BARS):
        style = classify_style(score.slice_bars(start, start + STYLE_BARS), song.style)
        encoded.conditions[start : start + STYLE_BARS, Condition.STYLE] = STYLES.index(style)
    cadence = [FormPosition.THIRD_LAST, FormPosition.SECOND_LAST, FormPosition.LAST]
    encoded.conditions[-3:, Condition.FORM_POSITION] = cadence[-bar_count:]
    encoded.conditions[0, Condition.FORM_POSITION] = FormPosition.FIRST
    return Corpus(
        events=encoded.events,
        sizes=np.diff(encoded.offsets).astype(np.uint16),
        conditions=encoded.conditions,
        steps=encoded.steps,
        bpms=score.bpms.astype(np.float32),
        descriptors=np.repeat(compute_window_descriptors(score), WINDOW_BARS, axis=0)[:bar_count].astype(np.float32),
        song_bars=np.array([bar_count]),
        is_validation=np.array([song.is_validation]),
    )
