"""The figures of one ranking table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from harness.experiments.ranking import scatters
from harness.experiments.ranking.content import best_first, plain_name, published_name, row_name
from harness.experiments.ranking.rows import Importance, Row
from harness.report.pictures import (
    MARKERS,
    PALETTE,
    Picture,
    canvas,
    joined,
    label_inches,
    label_rows,
    short_label,
)
from harness.report.published import published
from harness.stats.interval import Interval, ends

if TYPE_CHECKING:
    from harness.experiments.ranking.table import RankingTable

COLOURS = dict(zip(("training-free", "learned", "reweighted", "partly trained"), PALETTE, strict=False))
Line = dict[int, Interval]


def draw(table: RankingTable, stem: str) -> list[Picture]:
    pictures = [
        Picture.of(_intervals(table), f"{stem}-intervals", "Kendall τ with its 95% interval, best first.")
    ]
    by_labels, by_epochs = defaultdict[str, Line](dict), defaultdict[str, Line](dict)
    for row in sorted(table.rows, key=lambda row: (row.epochs, row.labels)):
        if row.kendall and row.epochs:
            by_epochs[re.sub(r"(, )?epochs=\d+(, )?", "", plain_name(row)).replace("[]", "")][row.epochs] = (
                row.kendall
            )
        elif row.kendall and row.labels:
            by_labels[row.method][row.labels] = row.kendall
    if by_labels:
        caption = "Held-out Kendall τ against the number of trained architectures, with 95% intervals."
        pictures.append(Picture.of(_lines(table, by_labels, "Labels"), f"{stem}-labels", caption))
    if by_epochs:
        caption = f"Kendall τ against the epochs seen, of {table.epochs}, with 95% intervals."
        pictures.append(Picture.of(_lines(table, by_epochs, "Epochs seen"), f"{stem}-epochs", caption))
    if any(row.precision != "float32" or row.skeleton != "paper" for row in table.rows):
        caption = (
            "Kendall τ against the seconds for one architecture. A line joins the settings of one method."
        )
        pictures.append(Picture.of(_costs(table), f"{stem}-cost", caption))
    pictures += scatters.draw(table, stem)
    for position, importance in enumerate(table.importances, start=1):
        caption = (
            f"How far the ranks of {importance.method}, with {importance.labels} labels, move when one "
            "segment is shuffled between architectures. 95% intervals over seeds; dashed: equal shares."
        )
        pictures.append(Picture.of(_importance(table, importance), f"{stem}-importance-{position}", caption))
    if table.node_spreads:
        caption = (
            f"A node value's standard deviation over {len(table.draws)} initialisations and "
            "batches, as a share of its mean size. 95% intervals over architectures."
        )
        pictures.append(Picture.of(_node_spreads(table), f"{stem}-node-spread", caption))
    return pictures


def _intervals(table: RankingTable) -> Figure:
    """Draw each kind of row with one line and one set of markers, which keeps the files small."""
    rows = best_first(table)
    names = [short_label(row_name(row)) for row in rows]
    figure, axes = _canvas(table, height=1.3 + 0.2 * len(rows), width=max(5.6, 2.9 + label_inches(names)))
    by_kind, published_points = defaultdict(list), []
    for y, row in enumerate(rows):
        if row.kendall is None:
            axes.text(
                0, y, " not applicable" if row.not_applicable else " undefined", va="center", color="grey"
            )
            continue
        by_kind[_kind(row)].append((y, row.kendall.value, *ends(row.kendall)))
        if other := published(table.benchmark, published_name(table, row) or "", "kendall", row.labels):
            published_points.append((other.value, y))
    for kind, points in by_kind.items():
        ys, values, *_ = zip(*points, strict=True)
        bars = joined([(low, y), (high, y)] for y, _, low, high in points)
        axes.plot(*bars, color=COLOURS[kind], linewidth=1.5)
        axes.plot(values, ys, "o", color=COLOURS[kind], markersize=4.5, label=kind)
    if published_points:
        axes.plot(*np.transpose(published_points), "x", color="black", markersize=4.5, label="published")
    label_rows(axes, names)
    axes.set_xlabel("Kendall τ")
    axes.axvline(0, color="grey", linewidth=0.8, zorder=1)
    if by_kind:
        figure.legend(loc="outside lower center", ncols=4, handletextpad=0)
    return figure


def _kind(row: Row) -> str:
    if row.labels:
        return "learned"
    if row.epochs:
        return "partly trained"
    return "reweighted" if row.control else "training-free"


def _lines(table: RankingTable, curves: Mapping[str, Line], quantity: str) -> Figure:
    figure, axes = _canvas(table, height=3.4 + 0.1 * len(curves))
    for position, (method, points) in enumerate(curves.items()):
        colour, marker = PALETTE[1 + position % (len(PALETTE) - 1)], MARKERS[position % len(MARKERS)]
        x = [labels * 1.02 ** (position - (len(curves) - 1) / 2) for labels in points]  # Side by side.
        axes.plot(
            x, [tau.value for tau in points.values()], marker=marker, markersize=4, color=colour, label=method
        )
        axes.vlines(x, *zip(*map(ends, points.values()), strict=True), color=colour, linewidth=1)
    best = next((row for row in best_first(table) if row.training_free), None)
    if best and best.kendall:
        colour = COLOURS["training-free"]
        axes.axhline(
            best.kendall.value, color=colour, linestyle="--", label=f"best training-free: {best.method}"
        )
        axes.axhspan(*ends(best.kendall), color=colour, alpha=0.1, linewidth=0)
    counts = sorted({count for points in curves.values() for count in points})
    axes.set(xscale="log", xlim=(counts[0] / 1.3, counts[-1] * 1.3), xlabel=quantity, ylabel="Kendall τ")
    axes.set_xticks(counts, map(str, counts))
    axes.set_xticks([], minor=True)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _costs(table: RankingTable) -> Figure:
    points: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(table.rows, key=lambda row: row.seconds_per_arch or 0):
        if row.kendall and row.seconds_per_arch:
            points[re.sub(r"\[(precision|skeleton)=[^]]*]", "", plain_name(row))].append(row)
    varied = {name: rows for name, rows in points.items() if len(rows) > 1} or points
    figure, axes = _canvas(table, height=4.4)
    settings = list(dict.fromkeys((row.precision, row.skeleton) for row in table.rows))
    for (name, rows), colour in zip(varied.items(), cycle(PALETTE)):
        line = [(row.seconds_per_arch, row.kendall.value, *ends(row.kendall)) for row in rows if row.kendall]
        seconds, taus, lows, highs = zip(*line, strict=True)
        axes.plot(seconds, taus, color=colour, linewidth=1, label=name)
        axes.vlines(seconds, lows, highs, color=colour, linewidth=1, alpha=0.3)
        for row, x, y in zip(rows, seconds, taus, strict=True):
            axes.plot(
                x, y, MARKERS[settings.index((row.precision, row.skeleton))], color=colour, markersize=4.5
            )
    for marker, setting in zip(MARKERS, settings, strict=False):
        axes.plot([], [], marker, color="grey", label=", ".join(setting))
    axes.set(xscale="log", xlabel="Seconds for one architecture", ylabel="Kendall τ")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _importance(table: RankingTable, importance: Importance) -> Figure:
    figure, axes = _canvas(table, height=3)
    depths = range(len(importance.shares))
    axes.bar(depths, [share.value for share in importance.shares], color=COLOURS["learned"], alpha=0.6)
    axes.vlines(depths, *zip(*map(ends, importance.shares), strict=True), color="black", linewidth=1)
    axes.axhline(1 / len(depths), color="grey", linestyle="--", linewidth=0.8)
    _label_depths(axes, len(depths), "Share of importance")
    return figure


def _node_spreads(table: RankingTable) -> Figure:
    figure, axes = _canvas(table, height=3.3)
    for spread, colour, marker in zip(table.node_spreads, cycle(PALETTE), cycle(MARKERS)):
        points = [(depth, its.value, *ends(its)) for depth, its in enumerate(spread.by_depth) if its]
        depths, values, lows, highs = zip(*points, strict=True)
        axes.plot(depths, values, marker=marker, markersize=3.5, color=colour, label=spread.proxy)
        axes.fill_between(depths, lows, highs, color=colour, alpha=0.15, linewidth=0)
    _label_depths(axes, len(table.node_spreads[0].by_depth), "Standard deviation / mean size")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _label_depths(axes: Axes, segments: int, quantity: str) -> None:
    axes.set(xlabel="Depth segment, from the stem to the head", ylabel=quantity, ylim=(0, None))
    axes.set_xticks(range(0, segments, 1 + segments // 20))


def _canvas(table: RankingTable, height: float, width: float = 5.6) -> tuple[Figure, Axes]:
    return canvas(f"{table.benchmark}, {table.architectures:,} architectures", height, width)
