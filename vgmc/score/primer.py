"""Primers: a few bars that set the key, metre, tempo and groove, and that the composer continues."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from vgmc.errors import UserError
from vgmc.files import get_bundled_directory, get_user_directory, parse_path
from vgmc.score.harmony import Key, estimate_opening_key
from vgmc.score.midi_reader import read_score
from vgmc.score.notes import Metre
from vgmc.score.quantized import QuantizedScore

MIDI_SUFFIXES = (".mid", ".midi", ".kar", ".rmi")
_KEY_BARS = 16  # minimum bars for key estimation, where the file has them


@dataclass(frozen=True)
class Primer:
    name: str
    key: Key
    metre: Metre
    bpm: float
    score: QuantizedScore = field(compare=False, repr=False)
    content: bytes = field(repr=False)  # so that primers compare by their notes, across processes too


def _find_named_primers() -> dict[str, Path]:
    directories = (get_bundled_directory("primers"), get_user_directory("primers"))
    paths = (path for directory in directories for path in sorted(directory.glob("*")))
    return {path.stem: path for path in paths if path.suffix.lower() in MIDI_SUFFIXES}


def find_user_primers() -> dict[str, Path]:
    """Return the paths of the user's primers, by lower-case name."""
    return {
        name.lower(): path
        for name, path in _find_named_primers().items()
        if path.parent == get_user_directory("primers")
    }


def list_primer_names() -> list[str]:
    """Return the sorted names of the shipped primers and the user's."""
    return sorted(_find_named_primers())


def load_primer(name_or_path: str | Path, start: int | None = None, bars: int = 8) -> Primer:
    """Read `bars` bars from bar `start` (counted from 1), or else from the first full bar past any count-in."""
    path = resolve_primer_path(str(name_or_path))
    score = read_score(path)
    start_index = _find_opening_bar(score) if start is None else start - 1
    if not 0 <= start_index < len(score.metres) or not len(
        score.slice_bars(start_index, start_index + bars).pitched_notes
    ):
        raise UserError(
            f"{path} has no pitched notes in the {bars} bars from primer_start {start}."
            f" Choose a bar from {_find_opening_bar(score) + 1} to {len(score.metres)} where there are some."
        )
    return build_primer(path.stem, score, start_index, bars)


def resolve_primer_path(name: str) -> Path:
    """Resolve `name`, a primer's name or a file path. Raises UserError for an unknown name."""
    path = parse_path(name)
    paths_by_name = {stem.lower(): primer for stem, primer in _find_named_primers().items()}
    if name.lower() in paths_by_name:  # takes precedence over a file of that name, so that OSC cannot select files
        return paths_by_name[name.lower()]
    if path.exists() or path.suffix or path.name != name:
        return path
    matches = get_close_matches(name.lower(), paths_by_name, n=1)
    hint = (
        f"Did you mean {matches[0]!r}?"
        if matches
        else f"Give a MIDI file, or one of: {', '.join(list_primer_names())}."
    )
    raise UserError(f"There is no primer named {name!r}. {hint}")


def _find_opening_bar(score: QuantizedScore) -> int:
    """Return the index of the first bar with pitched notes, or of the next if that bar is a pick-up."""
    first_step = score.pitched_notes["step"][0]
    index = int(np.searchsorted(score.barline_steps, first_step, side="right")) - 1
    if index + 1 >= len(score.metres) or not len(score.slice_bars(index + 1, index + 2).pitched_notes):
        return index
    bar_steps = score.metres[index].steps
    is_late = first_step - score.barline_steps[index] >= bar_steps / 2
    # Notation programs export a pick-up as a bar with its own, shorter time signature.
    is_short = all(bar_steps < metre.steps for metre in score.metres[index + 1 : index + 3])
    return index + 1 if is_late or is_short else index


def build_primer(name: str, source: QuantizedScore, start_index: int, bar_count: int) -> Primer:
    score = source.slice_bars(start_index, start_index + bar_count)
    score = score.slice_bars(0, int(score.note_bar_indices[-1]) + 1)
    key_chroma = source.slice_bars(start_index, start_index + max(bar_count, _KEY_BARS)).compute_chroma()
    return Primer(
        name=name,
        key=estimate_opening_key(key_chroma, len(score.metres)),
        metre=next((metre for metre in score.metres if metre.steps >= Metre(3, 8).steps), Metre()),
        bpm=_compute_bpm(score),
        score=score,
        content=score.notes.tobytes(),
    )


def _compute_bpm(score: QuantizedScore) -> float:
    """Return the median tempo over the notes of `score`, which a slow introduction or a ritardando does not move."""
    bpm = np.quantile(score.bpms[score.note_bar_indices], 0.5, method="higher")
    return round(float(np.clip(bpm, 30, 300)), 2)
