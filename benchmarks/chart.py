"""The chart model against community charts: onset F1, tempo estimation, and star ratings.

An installed chart model named `control`, from `vgmc train chart --control`, is also scored.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import rosu_pp_py

from vgmc.chart.audio import read_audio
from vgmc.chart.beat_grid import Tempo
from vgmc.chart.beat_tracking import estimate_tempos
from vgmc.chart.encoding import HIT_DTYPE, get_context_frames
from vgmc.chart.generator import build_song, compute_onset_logits, generate_hits, sample_hits
from vgmc.chart.model import ChartModel
from vgmc.chart.osu import Chart, format_osu, read_osu
from vgmc.chart.spectrogram import compute_spectrograms
from vgmc.models.store import list_models
from vgmc.training.chart.evaluation import compute_f1_at_equal_density, compute_onset_f1, is_within_span

SONGS_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "charts"
TARGET_STARS = (1.5, 2, 2.5, 3, 3.5, 4)
SUBDIVISION_PHASES = ((0,), (0, 3), (0, 1, 3, 5))  # beats, eighths and sixteenths
PHASE_RANKS = np.array([4, 1, 0, 2, 0, 1])
BEAT_RANKS = np.array([0.3, 0, 0.2, 0.1])


def compute_rosu_rating(chart):
    return rosu_pp_py.Difficulty().calculate(rosu_pp_py.Beatmap(content=format_osu(chart))).stars


def read_ssc(path):
    """Yield the four-panel charts of a StepMania file with one tempo. Holds count as taps."""
    text = re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
    offset, bpm = (float(re.search(tag, text)[1]) for tag in (r"#OFFSET:([^;]+);", r"#BPMS:[^=]+=([^;]+);"))
    for name, notes in re.findall(r"dance-single;.*?#DIFFICULTY:(\w+);.*?#NOTES:([^;]*);", text, re.DOTALL):
        hits = [
            (ms := round(1000 * ((bar_index + row_index / len(rows)) * 240 / bpm - offset)), key, ms)
            for bar_index, rows in enumerate(bar.split() for bar in notes.split(","))
            for row_index, row in enumerate(rows)
            for key, symbol in enumerate(row)
            if symbol in "124"
        ]
        yield Chart(np.array(hits, HIT_DTYPE), (Tempo(-offset, bpm),), "audio.ogg", version=name)


def get_onsets(hits):
    """Return the onset times in seconds, and the chord size at each."""
    times, chord_sizes = np.unique(hits["ms"], return_counts=True)
    return times / 1000, chord_sizes


def score_baselines(song, reference):
    """Return the F1 of spectral flux, of the grid with strong beats first, and of the best grid in hindsight."""
    steps = song.steps
    flux = song.encoding.flux
    frames = get_context_frames(steps.seconds + song.lag_seconds + 0.01, len(flux))
    frames = np.concatenate([frames, np.maximum(frames[:, 1:] - 1, 0)], 1)
    ranks = PHASE_RANKS[steps.phases] + BEAT_RANKS[steps.beat_indices % 4]
    grid_f1 = compute_f1_at_equal_density(ranks, steps, reference)
    masks = (np.isin(steps.phases, phases) & is_within_span(steps, reference) for phases in SUBDIVISION_PHASES)
    return {
        "flux": compute_f1_at_equal_density(flux[frames].max(1), steps, reference),
        "grid": grid_f1,
        "best": max(grid_f1, *(compute_onset_f1(steps.seconds[mask], reference) for mask in masks)),
    }


def score_model(model, song, chart):
    """Return the onset F1 and, given the onsets of `chart`, the correlation of the model's chord sizes with its own."""
    steps = song.steps
    reference, chord_sizes = get_onsets(chart.hits)
    logits, contexts = compute_onset_logits(model, song, compute_rosu_rating(chart))
    expected_sizes = np.bincount(steps.find_nearest(reference), chord_sizes, len(steps))
    hits = sample_hits(model, contexts, steps, expected_sizes > 0, density_bias=0, seed=0)
    sampled_sizes = np.bincount(steps.find_nearest(hits["ms"] / 1000), minlength=len(steps))
    sizes = np.array([expected_sizes, sampled_sizes])[:, expected_sizes > 0]
    return compute_f1_at_equal_density(logits, steps, reference), np.corrcoef(sizes)[0, 1] if sizes.std(1).all() else 0


def format_row(label, scores):
    return f"{label:22}" + "".join(f"{score:9.3f}" for score in scores)


def measure_accuracy():
    model = ChartModel()
    control_model = ChartModel("control") if "control" in list_models("chart") else None
    rows = {"osu!mania": [], "StepMania": []}
    tempo_reports = []
    for directory in sorted(SONGS_DIRECTORY.iterdir()):
        charts = [("osu!mania", read_osu(path)) for path in directory.glob("*.osu")]
        charts += [("StepMania", chart) for path in directory.glob("*.ssc") for chart in read_ssc(path)]
        samples = read_audio(directory / "audio.ogg")
        spectrograms = compute_spectrograms(samples)
        encoding = model.encode_audio(spectrograms)
        # The reversed control changes only the network's audio features: the grid, lag and silence mask stay true.
        reversed_features = model.encode_audio(compute_spectrograms(samples[::-1])).features
        reversed_encoding = replace(encoding, features=reversed_features)
        control_encoding = control_model and control_model.encode_audio(spectrograms)
        tempos = estimate_tempos(encoding)
        estimated_song = build_song(encoding, tempos)
        for game, chart in sorted(charts, key=lambda entry: compute_rosu_rating(entry[1])):
            song = build_song(encoding, chart.tempos)
            reference, _ = get_onsets(chart.hits)
            row = {"stars": compute_rosu_rating(chart)} | score_baselines(song, reference)
            unaided_onsets, _ = get_onsets(generate_hits(model, estimated_song, row["stars"]))
            row["unaided"] = compute_onset_f1(unaided_onsets, reference + song.lag_seconds)
            row["reversed"], _ = score_model(model, replace(song, encoding=reversed_encoding), chart)
            row["model"], row["chords"] = score_model(model, song, chart)
            if control_model:
                control_song = replace(song, encoding=control_encoding)
                row["control"], row["c.chords"] = score_model(control_model, control_song, chart)
            if not any(rows.values()):
                print(f"{'':22}" + "".join(f"{title:>9}" for title in row))
            rows[game].append(list(row.values()))
            print(format_row(f"{directory.name} {chart.version}", row.values()))
        expected = chart.tempos[0]
        beats = (tempos[0].seconds - expected.seconds - song.lag_seconds) * expected.bpm / 60
        generated = [Chart(generate_hits(model, estimated_song, stars), tempos, "audio.ogg") for stars in TARGET_STARS]
        ratings = " ".join(f"{compute_rosu_rating(chart):.2f}" for chart in generated)
        tempo_reports.append(
            f"{directory.name}: {tempos[0].bpm:g} BPM for {expected.bpm:g}, in {len(tempos)} timing points; downbeat "
            f"{round(beats) % 4} beats and {(beats - round(beats)) * 60_000 / expected.bpm:+.0f} ms from the chart's, "
            f"after a lag of {1000 * song.lag_seconds:.0f} ms; stars {ratings}"
        )
    for game, scores in (rows | {"all": rows["osu!mania"] + rows["StepMania"]}).items():
        print(format_row(f"mean, {game}", np.mean(scores, 0)))
    print(*tempo_reports, sep="\n")


if __name__ == "__main__":
    if not SONGS_DIRECTORY.is_dir():
        sys.exit(f"The reference charts are not in {SONGS_DIRECTORY}.")
    measure_accuracy()
