"""Runs every measure of a music model."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from vgmc.compose.protocol import ComposeRequest
from vgmc.compose.transformer.encoding import STYLES
from vgmc.errors import UserError
from vgmc.models import store
from vgmc.outputs import write_outputs
from vgmc.score.notes import Style
from vgmc.score.primer import load_primer
from vgmc.training.music.corpus import Corpus, list_songs, load_corpus
from vgmc.training.music.evaluation import controllability, originality, realism
from vgmc.training.music.evaluation.features import compute_independent_features
from vgmc.training.music.evaluation.onnx_loss import compute_onnx_loss
from vgmc.training.music.evaluation.piano_rolls import draw_piano_rolls
from vgmc.training.music.evaluation.samples import NINE_MOODS, Piece, generate_piece, sample_excerpts
from vgmc.training.music.labeller import RATINGS_FILE, fit_labeller
from vgmc.training.music.network import MusicTransformer
from vgmc.training.music.train import sample_validation_batches
from vgmc.training.music.trainer import compute_validation_loss

type Figures = Iterator[tuple[str, Any]]

_PIECE_SECONDS = 60
_SEED_COUNTS: dict[Style, int] = {"band": 10, "game": 3, "cinematic": 3, "ambient": 3}  # for each mood
_FIRST_SEED = 1000
_PRIMER_COUNT = 45
_LOSS_SEQUENCE_EVENTS = 4096
_LOSS_EVENTS = 16 * _LOSS_SEQUENCE_EVENTS  # for each style


def write_report(
    directories: Sequence[Path],
    *,
    name: str,
    output_directory: Path,
    long_minutes: float,
    overwrite: bool,
    log: Callable[[str], None],
) -> None:
    """Write `figures.json` and each style's piano rolls for the model `name`, and log each figure as it is measured."""
    model_directory = store.find_model("music", name)
    corpus, _ = load_corpus(directories, log)
    if corpus.is_validation.sum() <= controllability.DISTRACTOR_COUNT:
        raise UserError("The corpus holds out too few songs to measure against. Give 110 songs or more.")
    output_directory.mkdir(parents=True, exist_ok=True)
    pieces = {style: _generate_mood_grid(name, count, style=style) for style, count in _SEED_COUNTS.items()}
    with write_outputs(overwrite, log) as add_output:
        for style in STYLES:
            scores = {
                f"valence {piece.request.mood.valence:+}, arousal {piece.request.mood.arousal:+}": (
                    piece.score.slice_bars(0, 16)
                )
                for piece in pieces[style][: len(NINE_MOODS)]
            }
            draw_piano_rolls(scores, add_output(output_directory / f"rolls-{style}.png"))
    figures = {}
    for title, figure in chain(
        _measure_losses(model_directory, corpus),
        _measure_control(directories, name, pieces["band"]),
        _compare_with_corpus(corpus, pieces),
        _measure_endurance(name, long_minutes),
    ):
        figures[title] = json.loads(json.dumps(figure, default=float), parse_float=lambda text: round(float(text), 3))
        log(f"{title}: {figures[title]}")
    with write_outputs(overwrite, log) as add_output:
        add_output(output_directory / "figures.json").write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")


def _generate_mood_grid(name: str, seed_count: int, seconds: float = _PIECE_SECONDS, **fields: Any) -> list[Piece]:
    moods = enumerate(NINE_MOODS * seed_count, _FIRST_SEED)
    return [generate_piece(name, seed, seconds, ComposeRequest(mood, **fields)) for seed, mood in moods]


def _measure_losses(model_directory: Path, corpus: Corpus) -> Figures:
    network = MusicTransformer.load(model_directory)
    yield "notes seen", store.read_manifest(model_directory, "notes_seen")[0]
    batches = {style: sample_validation_batches(corpus, _LOSS_SEQUENCE_EVENTS, _LOSS_EVENTS, style) for style in STYLES}
    batches = {style: style_batches for style, style_batches in batches.items() if style_batches}
    yield "held-out nats an event", {style: compute_validation_loss(network, batches[style]).sum() for style in batches}
    batch = next(iter(batches.values()))[0]
    note_loss = compute_validation_loss(network, [batch])[:-1].sum()
    yield "nats added by int8", compute_onnx_loss(model_directory, batch) - note_loss


def _measure_control(directories: Sequence[Path], name: str, pieces: list[Piece]) -> Figures:
    yield "control", controllability.measure_control(pieces)
    yield "control at 120 BPM", controllability.measure_control(_generate_mood_grid(name, 4, bpm=120.0))
    for directory in directories:
        if (directory / RATINGS_FILE).exists():
            labeller, correlations = fit_labeller(directory, compute_independent_features)
            control = controllability.measure_control(pieces, labeller)
            yield "control by an independent labeller", control | {"its r with listeners": correlations}
    yield "jumps followed by the second bar", controllability.measure_jumps(name, range(_FIRST_SEED, _FIRST_SEED + 24))
    primed_pieces = list(_generate_primed_pieces(directories, name))
    yield "primers matched", controllability.measure_primer_match(primed_pieces)
    yield "control with primers", controllability.measure_control(primed_pieces)


def _compare_with_corpus(corpus: Corpus, pieces: dict[Style, list[Piece]]) -> Figures:
    real = sample_excerpts(corpus, "band", is_validation=True, max_count=1500)
    # Extreme moods are themselves easy to tell from average songs, so real excerpts in those moods are the baseline.
    same_moods = [
        piece
        for mood in NINE_MOODS
        for piece in sample_excerpts(corpus, "band", is_validation=False, max_count=10, bar_count=24, mood=mood)
    ]
    yield "control of real excerpts, chosen by their first bars", controllability.measure_control(same_moods)
    for title, candidates in (("generated", pieces["band"]), ("real excerpts in the same moods", same_moods)):
        yield f"realism AUC, {title}", realism.measure_realism(real, candidates)
        yield f"10th, 50th and 90th percentiles, {title}", realism.compute_feature_percentiles(candidates)
    for style in ("band", "game"):
        excerpts = sample_excerpts(
            corpus, style, is_validation=False, max_count=1000, bar_count=realism.STATIC_BASS_BARS
        )
        rates = {"generated": realism.measure_static_bass(pieces[style]), "real": realism.measure_static_bass(excerpts)}
        yield f"static bass in {style}", rates
    all_pieces = list(chain(*pieces.values()))
    yield "style accuracy", realism.measure_style_accuracy(corpus, all_pieces)
    references = originality.extract_corpus_melodies(corpus, is_validation=False)
    melodies = [originality.extract_melody(piece.score) for piece in all_pieces]
    held_out = originality.extract_corpus_melodies(corpus, is_validation=True)
    runs, held_out_runs = np.split(
        originality.find_longest_shared_runs(melodies + held_out, references), [len(melodies)]
    )
    yield (
        "longest melody shared with training, notes",
        {
            "generated, median and maximum": [np.median(runs), runs.max()],
            "held out, median and 95th percentile": np.percentile(held_out_runs, [50, 95]).tolist(),
        },
    )


def _measure_endurance(name: str, minutes: float) -> Figures:
    results = [controllability.measure_endurance(piece.score) for piece in _generate_mood_grid(name, 1, 60 * minutes)]
    worst = {key: (max if "longest" in key else min)(result[key] for result in results) for key in results[0]}
    yield f"{minutes:g} minutes at each mood", worst


def _generate_primed_pieces(directories: Sequence[Path], name: str) -> Iterator[Piece]:
    paths = [song.path for directory in directories for song in list_songs(directory) if song.is_validation]
    for index, path in enumerate(paths[:: max(1, len(paths) // _PRIMER_COUNT)][:_PRIMER_COUNT]):
        try:
            primer = load_primer(path)
        except UserError:
            continue
        request = ComposeRequest(NINE_MOODS[index % len(NINE_MOODS)], primer=primer)
        yield generate_piece(name, _FIRST_SEED + index, _PIECE_SECONDS / 2, request)
