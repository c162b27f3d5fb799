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


def published(benchmark: str, method: str, metric: str) -> Published | None:
    return _figures().get((benchmark, method, metric))


def published_columns(benchmark: str, method: str, *metrics: str) -> dict[str, float | str]:
    columns: dict[str, float | str] = {}
    for its in filter(None, (published(benchmark, method, metric) for metric in metrics)):
        columns |= {f"published_{its.metric}": its.value, f"published_{its.metric}_source": its.source}
    return columns


def published_methods(benchmark: str) -> list[str]:
    return list(dict.fromkeys(method for subject, method, _ in _figures() if subject == benchmark))


def figures_from(name: str) -> list[Published]:
    return [figure for figure in _figures().values() if figure.source == source(name)]


@cache
def source(name: str) -> str:
    return next(
        f"{row['citation']}. {row['caveat']}" for row in _rows("sources.csv") if row["source"] == name
    )


@cache
def _figures() -> dict[tuple[str, str, str], Published]:
    return {
        (key := (row["benchmark"], row["method"], row["metric"])): Published(
            *key, float(row["value"]), source(row["source"])
        )
        for row in [*_rows("published-ranking.csv"), *_rows("published-search.csv")]
    }


def _rows(filename: str) -> list[dict[str, str]]:
    return list(csv.DictReader((shipped("baselines") / filename).read_text(encoding="utf-8").splitlines()))
