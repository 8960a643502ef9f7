"""Themes: a melody from a MIDI file, to be quoted in any key, mode and metre."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vgmc.score.harmony import Key
from vgmc.score.midi_reader import read_score
from vgmc.score.notes import STEPS_PER_BEAT, Metre, Note, Track
from vgmc.score.primer import build_primer, resolve_primer_path
from vgmc.score.quantized import Part, QuantizedScore

_MAX_BARS = 17  # sixteen and a pick-up
_EXCERPT_BARS = 8  # taken from a longer melody
_CENTRE_PITCH = 72
_VELOCITY = 94
_SIXTEENTH_STEPS = STEPS_PER_BEAT // 4


@dataclass(frozen=True)
class Theme:
    name: str
    key: Key
    metres: tuple[Metre, ...]
    bars: tuple[tuple[tuple[int, int, int], ...], ...]  # each note's onset and length in steps, and its pitch

    def get_notes(self, bar_index: int, key: Key, metre: Metre, track: Track) -> tuple[Note, ...]:
        """Return a bar of the theme, timed from its bar line. Each note keeps its scale degree in `key`."""
        mean_pitch = np.mean([pitch for bar in self.bars for *_, pitch in bar])
        transposition = key.tonic - self.key.tonic
        transposition += 12 * round((_CENTRE_PITCH - mean_pitch - transposition) / 12)
        alterations = dict(
            zip(self.key.intervals, np.subtract(key.intervals, self.key.intervals).tolist(), strict=True)
        )
        stretch = metre.steps / self.metres[bar_index].steps
        grid_steps = 1 if stretch == 1 else _SIXTEENTH_STEPS

        def convert_to_beat(step: int) -> float:
            return round(step * stretch / grid_steps) * grid_steps / STEPS_PER_BEAT

        notes = {}
        for onset, length, pitch in self.bars[bar_index]:
            start_beat = convert_to_beat(onset)
            beats = convert_to_beat(onset + length) - start_beat
            pitch += transposition + alterations.get((pitch - self.key.tonic) % 12, 0)
            if start_beat < metre.beats:
                beats = max(beats, grid_steps / STEPS_PER_BEAT)
                notes[start_beat] = Note(track, pitch, _VELOCITY, start_beat, beats, is_melody=True)
        return tuple(notes.values())


def load_theme(name_or_path: str | Path) -> Theme:
    """Return the melody of a primer or a MIDI file, from its first bar. Without a melody part, the top line serves."""
    path = resolve_primer_path(str(name_or_path))
    source = read_score(path)
    melody_bars = source.with_notes(_select_melody(source)).note_bar_indices
    bar_count = int(melody_bars[-1] - melody_bars[0]) + 1
    primer = build_primer(
        path.stem, source, int(melody_bars[0]), bar_count if bar_count <= _MAX_BARS else _EXCERPT_BARS
    )
    score = primer.score
    notes = _select_melody(score)
    lengths = np.minimum(notes["steps"], np.diff(notes["step"], append=score.barline_steps[-1]))
    bar_indices = np.searchsorted(score.barline_steps, notes["step"], side="right") - 1
    rows = np.column_stack([notes["step"] - score.barline_steps[bar_indices], lengths, notes["pitch"]])
    bars = tuple(tuple(map(tuple, rows[bar_indices == index].tolist())) for index in range(bar_indices[-1] + 1))
    return Theme(primer.name, primer.key, score.metres, bars)


def _select_melody(score: QuantizedScore) -> np.ndarray:
    notes = score.notes[score.notes["part"] == Part.MELODY]
    if len(notes):
        return notes
    notes = np.sort(score.pitched_notes, order=["step", "pitch"])
    return notes[np.diff(notes["step"], append=-1) != 0]
