"""Role assignment on General MIDI files with programs, names and channels removed, beside a rule on register alone.

Pass the directory of a corpus with a manifest.csv. --fit instead fits vgmc/score/role_classifier.json to the training
split, and overwrites it.
"""

import argparse
import csv
import json
import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

from vgmc.errors import UserError
from vgmc.score.midi_channels import ChannelMode
from vgmc.score.midi_reader import read_instruments
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import Part
from vgmc.score.role_classifier import WEIGHTS_PATH, compute_features
from vgmc.score.roles import Instrument, find_roles

type LabelledSong = list[tuple[np.ndarray, Part]]


def load_songs(directory: Path, is_training: bool, count: int) -> Iterator[LabelledSong]:
    """Yield the notes and true role of each instrument, for a seeded sample of files that set programs."""
    with (directory / "manifest.csv").open(encoding="utf-8") as file:
        paths = [row["path"] for row in csv.DictReader(file) if (row["split"] == "train") == is_training]
    for path in random.Random(0).sample(paths, min(count, len(paths))):
        with suppress(UserError):
            instruments, _ = read_instruments(directory / path)
            # Without names, and with a program or a drum channel, the true role does not depend on the classifier.
            instruments = [
                replace(instrument, name="")
                for instrument in instruments
                if instrument.program is not None or instrument.channel_mode != ChannelMode.MELODIC
            ]
            if any(instrument.program for instrument in instruments):
                pairs = zip(instruments, find_roles(instruments), strict=True)
                if song := [(instrument.notes, role) for instrument, role in pairs if role is not None]:
                    yield song


def select_excerpt(song: LabelledSong, rng: np.random.Generator) -> LabelledSong:
    """Return 32 beats of `song`, as a loop exported from a DAW would hold."""
    bar_steps = 4 * STEPS_PER_BEAT
    start_step = rng.choice(np.concatenate([notes["step"] for notes, _ in song])) // bar_steps * bar_steps
    excerpt = [
        (notes[(notes["step"] >= start_step) & (notes["step"] < start_step + 8 * bar_steps)], role)
        for notes, role in song
    ]
    return [(notes, role) for notes, role in excerpt if len(notes)]


def augment_song(song: LabelledSong, rng: np.random.Generator) -> LabelledSong:
    """Transpose the pitched notes, and give the drums one length, as a step sequencer does."""
    transposition = rng.integers(-3, 4)
    drum_steps = rng.choice([1, 2, 3, 3, 6])
    result = []
    for source_notes, role in song:
        notes = source_notes.copy()
        if role == Part.DRUMS:
            notes["steps"] = drum_steps
        else:
            notes["pitch"] = np.clip(notes["pitch"] + transposition, 0, 127)
        result.append((notes, role))
    return result


def fit_weights(songs: list[LabelledSong]) -> None:
    rng = np.random.default_rng(0)
    rows = []
    labels = []
    for song in songs:
        for variant in (song, select_excerpt(song, rng), augment_song(select_excerpt(song, rng), rng)):
            for features, (notes, role) in zip(compute_features([notes for notes, _ in variant]), variant, strict=True):
                if len(notes) >= 8:
                    rows.append(features)
                    labels.append(role)
    model = MLPClassifier(hidden_layer_sizes=(32,), alpha=0.003, learning_rate_init=0.003, random_state=0)
    model.fit([list(features.values()) for features in rows], labels)
    names = ("hidden_weights", "output_weights", "hidden_biases", "output_biases")
    arrays = zip(names, model.coefs_ + model.intercepts_, strict=True)
    weights = {"features": list(rows[0])} | {name: array.round(3).tolist() for name, array in arrays}
    WEIGHTS_PATH.write_text(json.dumps(weights) + "\n", encoding="utf-8")


def print_accuracy(title: str, songs: list[LabelledSong]) -> None:
    """Print confusion matrices of notes, with true roles as rows, for the classifier and for the baseline."""
    confusions = {"register alone": np.zeros((5, 5)), "classifier": np.zeros((5, 5))}
    for song in songs:
        instruments = [Instrument(notes=notes) for notes, _ in song]
        as_pianos = [replace(instrument, program=1) for instrument in instruments]
        for confusion, inputs in zip(confusions.values(), (as_pianos, instruments), strict=True):
            for (notes, expected_role), role in zip(song, find_roles(inputs), strict=True):
                confusion[expected_role, role] += len(notes)
    for method, confusion in confusions.items():
        print(f"{title}, {len(songs)} files, {method}: % of each role's notes")
        for role, row in zip(Part, confusion, strict=False):
            print(f"  {role.name.lower():8}", *(f"{value:5.1f}" for value in 100 * row / row.sum()))
        print(f"  pitched notes read as drums: {confusion[1:, 0].sum() / confusion[1:].sum():.1%}")
        print(f"  accompaniment in its own role: {confusion.diagonal()[2:].sum() / confusion[2:].sum():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    if arguments.fit:
        fit_weights(list(load_songs(arguments.directory, is_training=True, count=2500)))
        return
    songs = list(load_songs(arguments.directory, is_training=False, count=300))
    rng = np.random.default_rng(0)
    print_accuracy("Whole songs", songs)
    print_accuracy("Eight bars", [select_excerpt(song, rng) for song in songs])


if __name__ == "__main__":
    main()
