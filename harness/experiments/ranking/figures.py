"""This module draws the figures of one ranking table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from harness.experiments.ranking import scatters
from harness.experiments.ranking.content import plain_name, starred_name
from harness.experiments.ranking.data import RankingData
from harness.experiments.ranking.rows import Importance, Row
from harness.report.pictures import (
    MARKERS,
    PALETTE,
    Picture,
    figure_with_axes,
    join_lines,
    label_inches,
    label_rows,
    short_label,
)
from harness.report.published import published
from harness.stats.interval import Interval, interval_ends

COLOURS = dict(zip(("training-free", "learned", "reweighted", "partly trained"), PALETTE, strict=False))
TauCurve = dict[int, Interval]
"""A TauCurve maps a count of labels, or of epochs, to the τ that a method reaches with it."""


def draw(table: RankingData, stem: str) -> list[Picture]:
    """Draw every figure that the table has data for. Their file names begin with `stem`."""
    pictures = []

    def add(figure: Figure, suffix: str, caption: str) -> None:
        pictures.append(Picture.of(figure, f"{stem}-{suffix}", caption))

    add(_plot_intervals(table), "intervals", "Kendall τ of each method with its 95% interval, best first.")
    label_curves, epoch_curves = _tau_curves(table)
    if label_curves:
        caption = "Held-out Kendall τ against the number of trained architectures, with 95% intervals."
        add(_plot_tau_curves(table, label_curves, "Labels"), "labels", caption)
    if epoch_curves:
        caption = f"Kendall τ against the number of epochs seen, out of {table.epochs}, with 95% intervals."
        add(_plot_tau_curves(table, epoch_curves, "Epochs seen"), "epochs", caption)
    if any(row.precision != "float32" or row.skeleton != "paper" for row in table.rows):
        caption = "Kendall τ against the seconds per architecture. A line joins the settings of one method."
        add(_plot_costs(table), "cost", caption)
    pictures.extend(scatters.draw(table, stem))
    for number, importance in enumerate(table.importances, start=1):
        caption = (
            f"The importance of each depth segment to {importance.method} with {importance.labels} labels: "
            "how far its ranks move when that segment is shuffled between architectures. The 95% intervals "
            "are over seeds, and the dashed line marks equal shares."
        )
        add(_plot_importance(table, importance), f"importance-{number}", caption)
    if table.node_spreads:
        caption = (
            f"The standard deviation of a node's value over {len(table.draws)} draws of weights and batch, "
            "as a share of its mean magnitude. The 95% intervals are over architectures."
        )
        add(_plot_node_spreads(table), "node-spread", caption)
    return pictures


def _tau_curves(table: RankingData) -> tuple[dict[str, TauCurve], dict[str, TauCurve]]:
    """Return each learned ranker's τ by label count, and each curve reader's τ by the epochs that it saw.

    A curve reader ranks from the first `epochs` of each training. That option is cut from its name, so that
    its rows with different epochs form one curve.
    """
    label_curves: dict[str, TauCurve] = defaultdict(dict)
    epoch_curves: dict[str, TauCurve] = defaultdict(dict)
    for row in sorted(table.rows, key=lambda row: (row.epochs, row.labels)):
        if row.kendall and row.epochs:
            name_without_epochs = re.sub(r"(, )?epochs=\d+(, )?", "", plain_name(row)).replace("[]", "")
            epoch_curves[name_without_epochs][row.epochs] = row.kendall
        elif row.kendall and row.labels:
            label_curves[row.method][row.labels] = row.kendall
    return label_curves, epoch_curves


def _plot_intervals(table: RankingData) -> Figure:
    """Plot each row's τ as a dot on a horizontal bar, with a cross at any published figure."""
    rows = table.best_first()
    names = [short_label(starred_name(row)) for row in rows]
    figure, axes = _new_figure(table, height=1.3 + 0.2 * len(rows), width=max(5.6, 2.9 + label_inches(names)))
    taus_by_kind: dict[str, dict[int, Interval]] = defaultdict(dict)
    published_points = []
    for y, row in enumerate(rows):
        if row.kendall is None:
            reason = " not applicable" if row.not_applicable else " undefined"
            axes.text(0, y, reason, va="center", color="grey")
            continue
        taus_by_kind[_kind_of_method(row)][y] = row.kendall
        published_tau = published(table.benchmark, table.published_name(row) or "", "kendall", row.labels)
        if published_tau:
            published_points.append((published_tau.value, y))
    # All rows of one kind share one line and one set of markers, which keeps the files small.
    for kind, taus in taus_by_kind.items():
        bars = join_lines([(end, y) for end in interval_ends(tau)] for y, tau in taus.items())
        axes.plot(*bars, color=COLOURS[kind], linewidth=1.5)
        values = [tau.value for tau in taus.values()]
        axes.plot(values, list(taus), "o", color=COLOURS[kind], markersize=4.5, label=kind)
    if published_points:
        axes.plot(*np.transpose(published_points), "x", color="black", markersize=4.5, label="published")
    label_rows(axes, names)
    axes.set_xlabel("Kendall τ")
    axes.axvline(0, color="grey", linewidth=0.8, zorder=1)
    if taus_by_kind:
        figure.legend(loc="outside lower center", ncols=4, handletextpad=0)
    return figure


def _kind_of_method(row: Row) -> str:
    """Return the key of COLOURS under which the legend lists the row.

    A method with `epochs` saw the start of each training. A training-free method that has a control is a
    variant of another, such as a proxy with reweighted nodes, and is listed as "reweighted".
    """
    if row.labels:
        return "learned"
    if row.epochs:
        return "partly trained"
    return "reweighted" if row.control else "training-free"


def _plot_tau_curves(table: RankingData, curves: Mapping[str, TauCurve], x_title: str) -> Figure:
    """Plot each method's τ against a count on a log axis, over a band for the best training-free method."""
    figure, axes = _new_figure(table, height=3.4 + 0.1 * len(curves))
    for position, (method, curve) in enumerate(curves.items()):
        colour = PALETTE[1 + position % (len(PALETTE) - 1)]  # The first colour is that of the band.
        marker = MARKERS[position % len(MARKERS)]
        # Each curve is shifted a little, so that intervals at the same count do not hide each other.
        shift = 1.02 ** (position - (len(curves) - 1) / 2)
        x = [count * shift for count in curve]
        values = [tau.value for tau in curve.values()]
        axes.plot(x, values, marker=marker, markersize=4, color=colour, label=method)
        axes.vlines(x, *_lows_and_highs(curve.values()), color=colour, linewidth=1)
    best = next((row for row in table.best_first() if row.training_free), None)
    if best and best.kendall:
        colour = COLOURS["training-free"]
        legend_entry = f"best training-free: {best.method}"
        axes.axhline(best.kendall.value, color=colour, linestyle="--", label=legend_entry)
        axes.axhspan(*interval_ends(best.kendall), color=colour, alpha=0.1, linewidth=0)
    counts = sorted({count for curve in curves.values() for count in curve})
    axes.set(xscale="log", xlim=(counts[0] / 1.3, counts[-1] * 1.3), xlabel=x_title, ylabel="Kendall τ")
    axes.set_xticks(counts, map(str, counts))
    axes.set_xticks([], minor=True)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _plot_costs(table: RankingData) -> Figure:
    """Plot τ against seconds, with a colour for each method and a marker for each precision and skeleton."""
    figure, axes = _new_figure(table, height=4.4)
    settings = list(dict.fromkeys((row.precision, row.skeleton) for row in table.rows))
    for (name, rows), colour in zip(_timed_rows_by_method(table).items(), cycle(PALETTE)):
        seconds = [row.seconds_per_arch or 0 for row in rows]
        taus = [row.kendall for row in rows if row.kendall]
        values = [tau.value for tau in taus]
        axes.plot(seconds, values, color=colour, linewidth=1, label=name)
        axes.vlines(seconds, *_lows_and_highs(taus), color=colour, linewidth=1, alpha=0.3)
        for row, x, y in zip(rows, seconds, values, strict=True):
            marker = MARKERS[settings.index((row.precision, row.skeleton))]
            axes.plot(x, y, marker, color=colour, markersize=4.5)
    for marker, setting in zip(MARKERS, settings, strict=False):  # Empty plots add the markers to the legend.
        axes.plot([], [], marker, color="grey", label=", ".join(setting))
    axes.set(xscale="log", xlabel="Seconds for one architecture", ylabel="Kendall τ")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _timed_rows_by_method(table: RankingData) -> dict[str, list[Row]]:
    """Group the timed rows that differ only in precision or skeleton, cheapest first.

    Methods with a single setting are left out, unless no method has more.
    """
    rows_by_method = defaultdict(list)
    for row in sorted(table.rows, key=lambda row: row.seconds_per_arch or 0):
        if row.kendall and row.seconds_per_arch:
            name_without_setting = re.sub(r"\[(precision|skeleton)=[^]]*]", "", plain_name(row))
            rows_by_method[name_without_setting].append(row)
    with_several_settings = {name: rows for name, rows in rows_by_method.items() if len(rows) > 1}
    return with_several_settings or rows_by_method


def _plot_importance(table: RankingData, importance: Importance) -> Figure:
    """Plot each depth segment's share of a ranker's importance as a bar, with a dashed line at equal shares.

    A segment's importance is how far the ranks move when its features are shuffled between architectures.
    """
    figure, axes = _new_figure(table, height=3)
    depths = range(len(importance.shares))
    axes.bar(depths, [share.value for share in importance.shares], color=COLOURS["learned"], alpha=0.6)
    axes.vlines(depths, *_lows_and_highs(importance.shares), color="black", linewidth=1)
    axes.axhline(1 / len(depths), color="grey", linestyle="--", linewidth=0.8)
    _set_depth_axes(axes, len(depths), "Share of importance")
    return figure


def _plot_node_spreads(table: RankingData) -> Figure:
    """Plot, for each proxy, how much its node values vary between draws, against the segment's depth.

    A band shows the intervals. A segment with no measured spread is skipped.
    """
    figure, axes = _new_figure(table, height=3.3)
    for spread, colour, marker in zip(table.node_spreads, cycle(PALETTE), cycle(MARKERS)):
        shares = {depth: share for depth, share in enumerate(spread.by_depth) if share}
        depths = list(shares)
        values = [share.value for share in shares.values()]
        lows, highs = _lows_and_highs(shares.values())
        axes.plot(depths, values, marker=marker, markersize=3.5, color=colour, label=spread.proxy)
        axes.fill_between(depths, lows, highs, color=colour, alpha=0.15, linewidth=0)
    _set_depth_axes(axes, len(table.node_spreads[0].by_depth), "Standard deviation / mean magnitude")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _lows_and_highs(intervals: Iterable[Interval]) -> tuple[list[float], list[float]]:
    bounds = [interval_ends(interval) for interval in intervals]
    return [low for low, _ in bounds], [high for _, high in bounds]


def _set_depth_axes(axes: Axes, segment_count: int, y_title: str) -> None:
    axes.set(xlabel="Depth segment, from the stem to the head", ylabel=y_title, ylim=(0, None))
    axes.set_xticks(range(0, segment_count, 1 + segment_count // 20))


def _new_figure(table: RankingData, height: float, width: float = 5.6) -> tuple[Figure, Axes]:
    """Return a figure, sized in inches, whose title names the table's benchmark and sample size."""
    return figure_with_axes(f"{table.benchmark}, {table.architectures:,} architectures", height, width)
