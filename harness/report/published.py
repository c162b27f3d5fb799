"""Other people's figures, from baselines/, to stand beside ours."""

import csv
from dataclasses import dataclass
from functools import cache

from harness.core.files import shipped


@dataclass(frozen=True)
class Published:
    benchmark: str
    method: str
    metric: str
    value: float
    source: str
    """The citation, and how its protocol differs."""
    labels: int = 0


def published(benchmark: str, method: str, metric: str, labels: int = 0) -> Published | None:
    return _figures().get((benchmark, method, metric, labels))


def published_rankers(benchmark: str) -> list[Published]:
    """The Kendalls of those that learn."""
    return [
        its
        for its in _figures().values()
        if (its.benchmark, its.metric) == (benchmark, "kendall") and its.labels
    ]


def published_columns(benchmark: str, method: str, *metrics: str, labels: int = 0) -> dict[str, float | str]:
    columns: dict[str, float | str] = {}
    for its in filter(None, (published(benchmark, method, metric, labels) for metric in metrics)):
        columns |= {f"published_{its.metric}": its.value, f"published_{its.metric}_source": its.source}
    return columns


def published_methods(benchmark: str) -> list[str]:
    return list(dict.fromkeys(method for subject, method, *_ in _figures() if subject == benchmark))


def figures_from(name: str) -> list[Published]:
    return [figure for figure in _figures().values() if figure.source == source(name)]


@cache
def source(name: str) -> str:
    return next(
        f"{row['citation']}. {row['caveat']}" for row in _rows("sources.csv") if row["source"] == name
    )


@cache
def _figures() -> dict[tuple[str, str, str, int], Published]:
    figures = {}
    for row in [*_rows("published-ranking.csv"), *_rows("published-search.csv")]:
        names, labels = (row["benchmark"], row["method"], row["metric"]), int(row.get("labels") or 0)
        figures[*names, labels] = Published(*names, float(row["value"]), source(row["source"]), labels)
    return figures


def _rows(filename: str) -> list[dict[str, str]]:
    return list(csv.DictReader((shipped("baselines") / filename).read_text(encoding="utf-8").splitlines()))
