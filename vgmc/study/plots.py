"""The report's figures."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vgmc.study.data_files import QUESTIONS, Votes
from vgmc.study.directory import AXES, CONDITIONS, OTHER_CONDITION
from vgmc.study.metrics import METRICS, StudyResults, TraceMetrics
from vgmc.study.statistics import Comparison, count_votes

# Okabe and Ito's colour-blind-safe palette.
_COLOURS = dict(zip(CONDITIONS.values(), ("#0072b2", "#56b4e9", "#e69f00", "#999999"), strict=True))
_COLOURS[OTHER_CONDITION] = "#009e73"
_CLIPS_PER_FIGURE = 10


def build_figures(results: StudyResults, comparisons: dict[str, Comparison]) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with the stem of its file name."""
    yield "measures", _plot_means(comparisons)
    if results.votes:
        yield "questionnaire", _plot_votes(results.votes)
    all_clips = dict.fromkeys(trace.name.clip for trace in results.trace_metrics)
    for number, clips in enumerate(batched(all_clips, _CLIPS_PER_FIGURE, strict=False), 1):
        yield f"traces-{number}", _plot_traces(results.trace_metrics, clips)


def _plot_means(comparisons: dict[str, Comparison]) -> Figure:
    figure = Figure((13, 1 + 2 * len(comparisons)), layout="constrained")
    figure.suptitle("Traces against predictions: the mean, and one standard error each way")
    grid = figure.subplots(len(comparisons), len(METRICS), sharex="col", sharey="row", squeeze=False)
    for row, (title, comparison) in zip(grid, comparisons.items(), strict=True):
        for axes, (metric, result) in zip(row, comparison.items(), strict=True):
            for index, (label, group) in enumerate(result.groups.items()):
                colour = _COLOURS.get(label, "k")
                axes.errorbar(group.mean, index, xerr=group.standard_error, fmt="o", capsize=4, color=colour)
            axes.set_yticks(range(len(result.groups)), result.groups)
            axes.set_ylim(len(result.groups) - 0.5, -0.5)
            axes.set_title(metric if title == next(iter(comparisons)) else "")
        row[0].set_ylabel(title.replace(", ", ",\n"))
        row[-1].axvline(0, color="0.7", linewidth=1, zorder=0)
    return figure


def _plot_votes(votes: Sequence[Votes]) -> Figure:
    figure = Figure((9, 4.5), layout="constrained")
    axes = figure.subplots()
    ticks = np.arange(len(QUESTIONS))
    counts = np.array([count_votes(votes, question)[0] for question in QUESTIONS])
    for index, condition in enumerate(CONDITIONS.values()):
        bars = axes.bar(ticks + (index - 1.5) * 0.2, counts[:, index], 0.2, label=condition, color=_COLOURS[condition])
        axes.bar_label(bars)
    axes.set_xticks(ticks, list(QUESTIONS))
    axes.set_ylabel("Votes")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=len(CONDITIONS), frameon=False)
    return figure


def _plot_traces(all_traces: Sequence[TraceMetrics], clips: Sequence[str]) -> Figure:
    """Plot a row for each of `clips`. Margins are fixed, since a layout engine takes seconds for so many subplots."""
    height = 1.2 + 1.6 * len(clips)
    figure = Figure((12, height))
    figure.subplots_adjust(left=0.05, bottom=0.6 / height, right=0.98, top=1 - 0.4 / height, wspace=0.1, hspace=0.55)
    figure.supxlabel("Seconds. In z-scores: the prediction is black, and each viewer's trace is coloured.", size=10)
    for row, clip in zip(figure.subplots(len(clips), len(AXES), squeeze=False), clips, strict=True):
        for axes, axis in zip(row, AXES, strict=True):
            traces = [trace for trace in all_traces if (trace.name.clip, trace.name.axis) == (clip, axis)]
            axes.set_visible(bool(traces))
            if not traces:
                continue
            condition = traces[0].name.condition
            for trace in traces:
                axes.step(trace.seconds, trace.annotated, where="post", color=_COLOURS[condition], alpha=0.7)
            axes.step(traces[0].seconds, traces[0].predicted, where="post", color="k")
            axes.set_title(f"{clip} ({condition}), {axis}", loc="left", y=1, size=10, parse_math=False)
    return figure
