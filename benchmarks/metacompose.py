"""MetaCompose: control of the mood, evolution against random search, and CPU time.

Give a corpus directory with listener_ratings.csv to also evaluate with a second labeller. Moods are model-labelled.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.random_search import EVALUATION_COUNT, search_randomly
from vgmc.compose.labeller import load_shipped_labeller
from vgmc.compose.metacompose import evolution, generator
from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.registry import open_composer
from vgmc.mood.types import Mood
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import Metre
from vgmc.score.primer import load_primer
from vgmc.score.quantized import Part
from vgmc.training.music.evaluation import controllability, samples
from vgmc.training.music.evaluation.features import compute_independent_features
from vgmc.training.music.labeller import fit_labeller

NAME = "metacompose"
SEEDS = range(1000, 1008)  # held out from tuning
METRES = [Metre.parse(text) for text in ("4/4", "3/4", "6/8", "7/8", "12/8")]
# The paper's kinds: two large and four small on one axis, and four on both. In steps of 0.8.
TRANSITIONS = (
    ((-1, 0), (1, 0)),
    ((0, 1), (0, -1)),
    ((0, 0), (1, 0)),
    ((0, 0), (-1, 0)),
    ((0, 0), (0, 1)),
    ((0, 0), (0, -1)),
    ((-1, -1), (1, 1)),
    ((-1, 1), (1, -1)),
    ((1, 1), (0, 0)),
    ((1, -1), (0, 0)),
)


def print_metrics(title, metrics):
    print(f"{title:44}", *(f"{name} {value:.2f} " for name, value in metrics.items()))


def estimate_mood(score):
    mood = load_shipped_labeller().estimate_mood(score)
    return np.array([mood.valence, mood.arousal])


def generate_mood_grid(**settings):
    return [
        samples.generate_piece(NAME, seed, 60, ComposeRequest(mood, **settings))
        for seed in SEEDS
        for mood in samples.NINE_MOODS
    ]


def measure_static_moods(corpus):
    pieces = generate_mood_grid()
    results = np.array([estimate_mood(piece.score) for piece in pieces]).reshape(len(SEEDS), 3, 3, 2)
    for mood, (valence, arousal) in zip(samples.NINE_MOODS, results.mean(0).reshape(-1, 2), strict=True):
        print_metrics(f"({mood.valence}, {mood.arousal}) reads as", {"valence": valence, "arousal": arousal})
    gap = {"highest neutral": results[:, :, 1, 0].max(), "lowest positive": results[:, :, 2, 0].min()}
    print_metrics("valence of single pieces", gap)
    print_metrics("control", controllability.measure_control(pieces))
    print_metrics("control at 120 BPM", controllability.measure_control(generate_mood_grid(bpm=120.0)))
    if corpus:
        print_metrics(
            "control by a second labeller",
            controllability.measure_control(pieces, fit_labeller(corpus, compute_independent_features)[0]),
        )


def measure_transitions():
    for ends in TRANSITIONS:
        old, new = (ComposeRequest(Mood(0.8 * valence, 0.8 * arousal)) for valence, arousal in ends)
        scores = [samples.generate_score(NAME, seed, 100, lambda bar: old if bar < 14 else new) for seed in SEEDS]  # noqa: B023
        valence, arousal = np.mean(
            [estimate_mood(item.slice_bars(14, 28)) - estimate_mood(item.slice_bars(0, 14)) for item in scores], axis=0
        )
        print_metrics(f"{ends[0]} to {ends[1]} moves", {"valence": valence, "arousal": arousal})
    print_metrics(
        "jumps followed by the second bar", {"fraction": controllability.measure_jumps(NAME, range(1000, 1024))}
    )


def compare_with_random_search(count=200):
    scores = np.zeros((2, count, 3))  # a search that finds no feasible melody scores 0
    for number in range(count):
        rng = np.random.default_rng(SEEDS[0] + number)
        draft = generator.sample_draft(METRES[number % len(METRES)], number % 2 == 0, 1.0, rng)
        problem = generator.build_problem(draft, generator.MAX_DEVIATION)
        for row, search in enumerate((evolution.evolve, search_randomly)):
            if len(feasible := search(problem, rng)):
                scores[row, number] = problem.evaluate(evolution.select_best_genome(problem, feasible)[None])[0]
    for title, search_scores in zip(("evolution", "random search"), scores, strict=True):
        feasible_scores = search_scores[search_scores.any(1)]
        means = dict(zip(("leaps countered", "leaps in chord", "first notes"), feasible_scores.mean(0), strict=True))
        print_metrics(f"{title}, {EVALUATION_COUNT} melodies", {"feasible": len(feasible_scores) / count} | means)
    margins = (scores[0] - scores[1]).sum(1)
    print_metrics(
        f"on the objectives' sum, of {count} drafts", {"won": np.mean(margins > 0), "lost": np.mean(margins < 0)}
    )


def measure_generation(count=250):
    seconds = []
    known = ()
    violation_count = 0
    for number in range(count):
        start_seconds = time.process_time()
        theme = generator.generate_composition((SEEDS[0], number), METRES[number % len(METRES)], known)
        seconds.append(time.process_time() - start_seconds)
        known = (*known[-63:], theme)
        for item in (theme, generator.generate_variation((SEEDS[0], number), theme)):
            violation_count += evolution.count_violations(np.array([item.melody]))[0] > 0
    print_metrics("ms for a new composition", {"median": 1000 * np.median(seconds), "max": 1000 * max(seconds)})
    print(f"{violation_count} of {2 * count} themes and variations break a constraint")


def measure_passages(count=2000):
    """Restart at a random mood every five bars, which is the worst case for the archive."""
    composer = open_composer(NAME, SEEDS[-1] + 1)
    rng = np.random.default_rng(0)
    seconds = np.zeros(count)
    played_seconds = 0.0
    for number in range(count):
        if number % 20 == 0:
            request = ComposeRequest(Mood(*rng.uniform(-1, 1, 2)), transition="restart")
        start_seconds = time.process_time()
        passage = composer.compose(request)
        seconds[number] = time.process_time() - start_seconds
        played_seconds += (passage.end_beat - passage.start_beat) * 60 / passage.bpm
    maxima = {"first": seconds[0], "max after a jump": seconds[20::20].max(), "max": seconds[1:].max()}
    print_metrics("ms for a beat", {name: 1000 * value for name, value in maxima.items()})
    print_metrics("load", {"% of a core": 100 * seconds.sum() / played_seconds})


def measure_primer_round_trip():
    """Each theme is written as a MIDI file, as `prime` writes it, and read back."""
    matches = []
    for seed, mood in ((seed, mood) for seed in SEEDS for mood in samples.NINE_MOODS):
        composer = open_composer(NAME, seed)
        writer = ScoreWriter()
        notes = [note for _ in range(32) for note in composer.compose(ComposeRequest(mood)).notes]
        writer.add_notes(notes)
        with tempfile.TemporaryDirectory() as directory:
            writer.save(Path(directory) / "theme.mid")
            results = load_primer(Path(directory) / "theme.mid").score.notes
        expected_melody = [note.pitch % 12 for note in notes if note.is_melody]
        matches.append((results["pitch"][results["part"] == Part.MELODY] % 12).tolist() == expected_melody)
    print(f"{sum(matches)} of {len(matches)} themes keep their whole melody as a primer's")


if __name__ == "__main__":
    measure_passages()
    measure_generation()
    compare_with_random_search()
    measure_static_moods(Path(sys.argv[1]) if sys.argv[1:] else None)
    measure_transitions()
    measure_primer_round_trip()
