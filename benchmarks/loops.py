"""The rise in intensity between the levels of `vgmc loops`, and its seam beside the other bar lines."""

import tempfile
import wave
from pathlib import Path

import numpy as np
import pretty_midi

import vgmc

CASES = [
    ("transformer", "band"),
    ("transformer", "cinematic"),
    ("transformer", "ambient"),
    ("metacompose", "band"),
]
VALENCES = (-0.6, 0.0, 0.6)
SEED_COUNT = 6
FIXED_PARAMETERS = {"melody_track": "separate", "soundfont": "builtin"}


def read_samples(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, 2) / 2**15


def compute_barline_steps(samples, bar_count):
    """Return the step between the two frames at each bar line, over the signal's RMS step. The seam is first."""
    steps = np.abs(samples - np.roll(samples, 1, axis=0)).max(1)
    return steps[np.arange(bar_count) * len(samples) // bar_count] / np.sqrt(np.mean(steps**2))


def measure_case(directory, composer, style):
    note_counts = []
    decibels = []
    barline_steps = []
    melody_intervals = []
    for seed in range(SEED_COUNT):
        parameters = {"composer": composer, "style": style, "valence": VALENCES[seed % len(VALENCES)], "seed": seed}
        manifest = vgmc.render_loops(directory, overwrite=True, **FIXED_PARAMETERS, **parameters).manifest
        signals = [read_samples(directory / level["audio"]) for level in manifest["levels"]]
        note_counts.append([level["notes"] / manifest["bars"] for level in manifest["levels"]])
        decibels.append([20 * np.log10(samples.std()) for samples in signals])
        barline_steps += [compute_barline_steps(samples, manifest["bars"]) for samples in signals]
        instruments = pretty_midi.PrettyMIDI(str(directory / "level-1.mid")).instruments
        melody = next(instrument.notes for instrument in instruments if instrument.name == "melody")
        melody_intervals.append(abs(melody[-1].pitch - melody[0].pitch))
    steps = np.array(barline_steps)
    print(f"{composer}, {style}")
    print(f"  notes a bar {np.mean(note_counts, 0).round()}", end="")
    print(f", smallest ratio {np.exp(np.diff(np.log(note_counts)).min()):.2f}")
    print(f"  RMS dBFS {np.mean(decibels, 0).round()}, smallest rise {np.diff(decibels).min():.1f} dB")
    print(f"  largest step at the seam {steps[:, 0].max():.1f}, at other bar lines {steps[:, 1:].max():.1f}")
    print(f"  melody's semitones across the seam {sorted(melody_intervals)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for case in CASES:
            measure_case(Path(temporary_directory), *case)
