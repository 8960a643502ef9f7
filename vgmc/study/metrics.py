"""Loads a study, and compares each trace with its clip's prediction by the thesis's procedure."""

import math
from dataclasses import dataclass

import numpy as np

from vgmc.errors import UserError
from vgmc.study.data_files import (
    MIN_PRESS_INTERVAL_SECONDS,
    QUESTIONS,
    Prediction,
    Trace,
    Votes,
    read_prediction,
    read_trace,
    read_votes,
    sample_trace,
)
from vgmc.study.directory import Study, TraceName, list_files

METRICS = ("DTW", "RMSE", "PCC, absolute", "PCC, signed")
_GRID_HZ = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class TraceMetrics:
    name: TraceName
    seconds: np.ndarray
    annotated: np.ndarray  # the trace's z-score at each of `seconds`
    predicted: np.ndarray  # the prediction's
    values: dict[str, float]  # by metric; the correlation of a constant series is NaN


@dataclass(frozen=True)
class StudyResults:
    trace_metrics: list[TraceMetrics]
    votes: list[Votes]
    notices: list[str]  # excluded data, with the reason


def load_results(study: Study) -> StudyResults:
    notices: list[str] = []
    trace_metrics = _compute_metrics(_load_traces(study, notices))
    return StudyResults(trace_metrics, _load_votes(study, notices), notices)


def _load_traces(study: Study, notices: list[str]) -> list[tuple[TraceName, Trace, Prediction]]:
    """Return each usable trace with its prediction, and append to `notices` for the others."""
    records = []
    predictions: dict[str, Prediction] = {}
    for path in list_files(study.annotations_directory):
        name = TraceName.parse(path.name)
        if name is None:
            notices.append(f"Excluded, as it is not named like na1_valence_annotator1.csv: {path.name}")
            continue
        if name.clip not in predictions:
            predictions[name.clip] = read_prediction(study.get_prediction_path(name.clip))
        trace = read_trace(path, predictions[name.clip].clip_seconds)
        if not any(press.step for press in trace):
            # The thesis's tables include its one single-row file. vgmc writes two rows for a trace without presses.
            if len(trace) != 1:
                notices.append(f"Excluded, as it has no key press: {path.name}")
                continue
            notices.append(f"Counted as flat, as in the thesis, since it is a single row of 0: {path.name}")
        records.append((name, trace, predictions[name.clip]))
    if not records:
        raise UserError(
            f"{study.annotations_directory} has no trace with a key press. Collect some with `vgmc study annotate`."
        )
    if drafts := list_files(study.drafts_directory):
        notices.append(f"Excluded, as incomplete or duplicate: {len(drafts)} in {study.drafts_directory.name}")
    return records


def _load_votes(study: Study, notices: list[str]) -> list[Votes]:
    """Return every participant's votes, and append to `notices` for empty cells and files that are not CSV."""
    all_votes = []
    for path in study.list_questionnaires():
        if path.suffix.lower() != ".csv":
            notices.append(f"Excluded, as it is not a CSV file: {path.name}")
            continue
        file_votes = read_votes(path)
        all_votes += file_votes
        if empty_count := sum(len(QUESTIONS) - len(votes) for votes in file_votes):
            notices.append(f"Empty cells, counted as unanswered: {empty_count} in {path.name}")
    return all_votes


def _compute_metrics(records: list[tuple[TraceName, Trace, Prediction]]) -> list[TraceMetrics]:
    """Standardise traces with one mean and deviation over all clips and axes, and predictions with another pair."""
    trace_samples = [_sample_for_standardization(trace, prediction.clip_seconds) for _, trace, prediction in records]
    trace_mean = np.mean([samples.mean() for samples in trace_samples])
    trace_deviation = np.concatenate(trace_samples).std() or 1.0
    moods = np.concatenate(list({name.clip: prediction.moods for name, _, prediction in records}.values()))
    mood_mean = moods.mean()
    mood_deviation = moods.std() if np.ptp(moods) else 1.0
    results = []
    for name, trace, prediction in records:
        seconds = np.arange(round(prediction.seconds[-1] * _GRID_HZ) + 1) / _GRID_HZ
        annotated = sample_trace(trace, seconds)
        if any(press.step for press in trace):  # the thesis keeps a constant trace at 0
            annotated = (annotated - trace_mean) / trace_deviation
        predicted = (prediction.sample_axis(name.axis, seconds) - mood_mean) / mood_deviation
        pcc = np.corrcoef(annotated, predicted)[0, 1] if np.ptp(annotated) and np.ptp(predicted) else math.nan
        rmse = np.sqrt(np.mean((annotated - predicted) ** 2))
        values = dict(zip(METRICS, (compute_dtw(annotated, predicted), rmse, abs(pcc), pcc), strict=True))
        results.append(
            TraceMetrics(name=name, seconds=seconds, annotated=annotated, predicted=predicted, values=values)
        )
    return results


def _sample_for_standardization(trace: Trace, clip_seconds: float) -> np.ndarray:
    """Sample `trace` every 200 ms and at each press."""
    ticks = np.arange(round(clip_seconds / MIN_PRESS_INTERVAL_SECONDS) + 1) * MIN_PRESS_INTERVAL_SECONDS
    return sample_trace(trace, np.union1d(ticks.round(6), [press.seconds for press in trace]))


def compute_dtw(first: np.ndarray, second: np.ndarray) -> float:
    """Return the square root of the minimum sum of squared differences over all alignments, with no window."""
    path_costs = np.cumsum((first[0] - second) ** 2)  # of reaching each cell of the current row
    for value in first[1:]:
        costs = (value - second) ** 2
        path_costs[1:] = np.minimum(path_costs[1:], path_costs[:-1])
        # A path enters the row at one cell and continues along it, so a cumulative minimum computes the whole row.
        prefix_sums = np.cumsum(costs)
        path_costs = prefix_sums + np.minimum.accumulate(path_costs + costs - prefix_sums)
    return math.sqrt(max(0.0, path_costs[-1]))
