"""The text report, and the CSV of each trace's metrics."""

import csv
import io
import math
from collections.abc import Sequence

from vgmc.study.data_files import QUESTIONS, Votes
from vgmc.study.directory import CONDITIONS
from vgmc.study.metrics import METRICS, StudyResults, TraceMetrics
from vgmc.study.statistics import ALPHA, Comparison, count_votes

_LEGEND = f"""\
DTW and RMSE are distances between a trace and the prediction, in z-scores: lower is closer.
PCC, absolute is the thesis's PCC, the mean of |r|. Unrelated series score well above 0 on it.
PCC, signed is the mean of r, and is above 0 only if the prediction moves with the viewers.
Normality is D'Agostino and Pearson's test. Under {ALPHA} a group is NOT normal: use Kruskal-Wallis, not ANOVA.
A dash means that there are too few traces, or that they do not vary."""


def format_report(results: StudyResults, comparisons: dict[str, Comparison]) -> str:
    clips = {trace.name.clip for trace in results.trace_metrics}
    counts = f"Traces: {len(results.trace_metrics)}. Clips: {len(clips)}. Questionnaires: {len(results.votes)}."
    sections = ["\n".join([counts, *results.notices]), _LEGEND]
    sections += [_format_means(title, comparison) for title, comparison in comparisons.items()]
    sections += [_format_tests(title, comparison) for title, comparison in comparisons.items()]
    for title, comparison in comparisons.items():
        sections += [_format_tukey(title, comparison, metric) for metric in METRICS if comparison[metric].contrasts]
    if results.votes:
        sections.append(_format_questionnaire(results.votes))
    return "\n\n".join(sections) + "\n"


def format_metrics_csv(traces: Sequence[TraceMetrics]) -> str:
    """Return a row for each trace. Rows start with `annotations/`, so that no clip name is read as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["file", "condition", "axis", "annotator", "dtw", "rmse", "pcc_absolute", "pcc_signed"])
    for trace in traces:
        name = trace.name
        cells = ("" if math.isnan(value) else f"{value:.6f}" for value in trace.values.values())
        writer.writerow([f"annotations/{name}", name.condition, name.axis, name.participant, *cells])
    return text.getvalue()


def _format_means(title: str, comparison: Comparison) -> str:
    groups = comparison[METRICS[0]].groups
    rows = [["", *groups], ["Traces", *(str(group.count) for group in groups.values())]]
    for metric, result in comparison.items():
        rows.append([metric, *(_format_number(group.mean) for group in result.groups.values())])
        rows.append(["  SEM", *(_format_number(group.standard_error) for group in result.groups.values())])
    return _format_table(title, rows)


def _format_tests(title: str, comparison: Comparison) -> str:
    rows = [["", *comparison[METRICS[0]].groups, "ANOVA", "Kruskal-Wallis"]]
    for metric, result in comparison.items():
        normality = (group.normality_p for group in result.groups.values())
        rows.append([metric, *map(_format_p_value, (*normality, result.anova_p, result.kruskal_p))])
    return _format_table(f"{title}: p of each group's normality, and of a difference between them", rows)


def _format_tukey(title: str, comparison: Comparison, metric: str) -> str:
    rows = [["", "Difference", "95% from", "to", "p"]]
    for contrast in comparison[metric].contrasts:
        cells = map(_format_number, (contrast.difference, *contrast.confidence_interval))
        rows.append([f"{contrast.second} - {contrast.first}", *cells, _format_p_value(contrast.p)])
    return _format_table(f"{title}: Tukey's test of {metric}", rows)


def _format_questionnaire(votes: Sequence[Votes]) -> str:
    rows = [["", *CONDITIONS.values(), "p"]]
    for question in QUESTIONS:
        counts, p_value = count_votes(votes, question)
        rows.append([question, *map(str, counts), _format_p_value(p_value)])
    return _format_table("Questionnaire: votes, and the chi-squared p against an even split", rows)


def _format_table(title: str, rows: list[list[str]]) -> str:
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "   ".join([label.ljust(label_width), *map(str.rjust, cells, widths, strict=True)]) for label, *cells in rows
    ]
    return "\n".join([title, "-" * max(len(title), len(lines[0])), *lines])


def _format_number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:z.3f}"


def _format_p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else _format_number(value)
