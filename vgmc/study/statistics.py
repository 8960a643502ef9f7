"""Significance tests between groups of traces. A statistic is NaN where the sample is too small."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from vgmc.study.data_files import Votes
from vgmc.study.directory import AXES, CONDITIONS, OTHER_CONDITION, TraceName
from vgmc.study.metrics import METRICS, TraceMetrics

ALPHA = 0.05
_MIN_NORMALITY_SAMPLE_SIZE = 20  # scipy's kurtosis test is invalid below this
_MIN_EXPECTED_VOTES = 5  # the conventional bound for a chi-squared test


@dataclass(frozen=True, kw_only=True)
class GroupSummary:
    count: int
    mean: float
    standard_error: float
    normality_p: float  # D'Agostino and Pearson's test; a small value rejects normality


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """Tukey's HSD for the mean of group `second` minus the mean of group `first`."""

    first: str
    second: str
    difference: float
    confidence_interval: tuple[float, float]
    p: float


@dataclass(frozen=True, kw_only=True)
class MetricComparison:
    groups: dict[str, GroupSummary]
    anova_p: float = math.nan
    kruskal_p: float = math.nan
    contrasts: tuple[Contrast, ...] = ()  # empty unless the ANOVA is significant


type Comparison = dict[str, MetricComparison]  # by metric


def compare_groups(traces: Sequence[TraceMetrics]) -> dict[str, Comparison]:
    """Return the thesis's tables 5.4 to 5.7, by title."""
    conditions = [*CONDITIONS.values(), OTHER_CONDITION]
    subsets = {axis.title(): [trace for trace in traces if trace.name.axis == axis] for axis in AXES}
    comparisons = {
        f"{title}, by condition": _compare_metrics(subset, conditions, lambda name: name.condition)
        for title, subset in (subsets | {"Both axes": list(traces)}).items()
        if subset
    }
    comparisons["All conditions, by axis"] = _compare_metrics(traces, list(subsets), lambda name: name.axis.title())
    return comparisons


def _compare_metrics(
    traces: Sequence[TraceMetrics], labels: list[str], get_label: Callable[[TraceName], str]
) -> Comparison:
    groups = {label: [trace for trace in traces if get_label(trace.name) == label] for label in labels}
    return {
        metric: _test_groups({label: _collect_values(group, metric) for label, group in groups.items() if group})
        for metric in METRICS
    }


def _collect_values(traces: Sequence[TraceMetrics], metric: str) -> np.ndarray:
    values = np.array([trace.values[metric] for trace in traces])
    return values[~np.isnan(values)]


def _test_groups(groups: dict[str, np.ndarray]) -> MetricComparison:
    testable = {label: values for label, values in groups.items() if len(values) > 1}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # scipy warns of nearly equal values
        summaries = {label: _summarize_group(values) for label, values in groups.items()}
        if len(testable) < 2 or not any(np.ptp(values) for values in testable.values()):
            return MetricComparison(groups=summaries)
        anova_p = stats.f_oneway(*testable.values()).pvalue
        return MetricComparison(
            groups=summaries,
            anova_p=anova_p,
            kruskal_p=stats.kruskal(*testable.values()).pvalue,
            contrasts=_compute_contrasts(testable) if anova_p < ALPHA else (),
        )


def _summarize_group(values: np.ndarray) -> GroupSummary:
    count = len(values)
    return GroupSummary(
        count=count,
        mean=values.mean() if count else math.nan,
        standard_error=stats.sem(values) if count > 1 else math.nan,
        normality_p=stats.normaltest(values).pvalue if count >= _MIN_NORMALITY_SAMPLE_SIZE else math.nan,
    )


def _compute_contrasts(groups: dict[str, np.ndarray]) -> tuple[Contrast, ...]:
    tukey = stats.tukey_hsd(*groups.values())
    interval = tukey.confidence_interval(1 - ALPHA)
    return tuple(
        Contrast(
            first=first,
            second=second,
            difference=tukey.statistic[row, column],
            confidence_interval=(interval.low[row, column], interval.high[row, column]),
            p=tukey.pvalue[row, column],
        )
        for (column, first), (row, second) in combinations(enumerate(groups), 2)
    )


def count_votes(all_votes: Sequence[Votes], question: str) -> tuple[list[int], float]:
    """Return each condition's votes on `question`, and the chi-squared p-value against a uniform distribution."""
    counter = Counter(votes.get(question) for votes in all_votes)
    counts = [counter[condition] for condition in CONDITIONS.values()]
    return counts, stats.chisquare(counts).pvalue if np.mean(counts) >= _MIN_EXPECTED_VOTES else math.nan
