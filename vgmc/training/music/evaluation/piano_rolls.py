"""Draws a grid of piano rolls."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from vgmc.score.quantized import Part, QuantizedScore

_PART_COLOURS = np.array(["black", "tab:purple", "tab:blue", "tab:green", "tab:orange", "red"])
_DRUM_OFFSET = -28  # semitones, so that drums are drawn beneath the bass


def draw_piano_rolls(scores: dict[str, QuantizedScore], path: Path, column_count: int = 3) -> None:
    """Save one roll for each of `scores`, with its key as the title, as the image `path`."""
    row_count = -(-len(scores) // column_count)
    figure = Figure(figsize=(18, 3.2 * row_count), layout="constrained")
    for number, (title, score) in enumerate(scores.items(), 1):
        axes = figure.add_subplot(row_count, column_count, number)
        notes = score.notes
        heights = notes["pitch"] + _DRUM_OFFSET * (notes["part"] == Part.DRUMS)
        colours = _PART_COLOURS[notes["part"]].tolist()
        axes.vlines(score.barline_steps, 5, 95, colors="0.85", linewidths=0.5)
        axes.hlines(heights, notes["step"], notes["step"] + 0.9 * notes["steps"], colors=colours, snap=False)
        axes.set(title=title, xticks=[], ylim=(5, 95))
    figure.supxlabel("drums black, bass purple, piano blue, guitar green, strings orange, melody red")
    figure.savefig(path, dpi=90)
