"""These public functions look up known accuracies, judge scores by them, and fit rankers to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.core.options import check_arguments
from harness.plugins.loading import plugged_in

if TYPE_CHECKING:
    import pandas as pd

    from harness.commands.benchmark import BenchmarkLookup
    from harness.commands.fit import Fitted


def benchmark(
    name: str | Path | pd.DataFrame,
    *,
    space: str | None = None,
    column: str | None = None,
    measures: str | Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
) -> BenchmarkLookup:
    """Open a benchmark, to look up the accuracy, cost and size of its architectures.

    Args:
        name: A built-in benchmark such as "nb201/cifar10", or a table of your own as a path or a DataFrame.
        space: The space of your table. By default it is recognised from the architectures.
        column: The column of accuracies in your table. By default it is recognised from its name.
        measures: Further recorded figures to add as columns, such as "raspi4_latency" or "curve".
        plugins: Python files to load first, if one of them defines the space.

    Returns:
        An object whose `table()` is a DataFrame indexed by architecture, and whose `query(arch)` is one row.

    Examples:
        >>> import harness
        >>> organamnist = harness.benchmark("nb201/organamnist")
        >>> best = organamnist.table()["val_accuracy"].idxmax()
        >>> list(organamnist.query(best).index)
        ['accuracy', 'val_accuracy', 'seconds', 'params']
    """
    from harness.commands.benchmark import BenchmarkLookup
    from harness.commands.sources import load_truths

    with plugged_in(plugins, space):
        (truth,) = load_truths([name], space, column)
    return BenchmarkLookup(truth, [measures] if isinstance(measures, str) else measures)


def evaluate(
    scores: pd.DataFrame | str | Path,
    truth: pd.DataFrame | str | Path | Sequence[pd.DataFrame | str | Path],
    *,
    space: str | None = None,
    column: str | None = None,
    pairs: bool = False,
    classes: Mapping[str, str] | None = None,
    out: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
) -> pd.DataFrame:
    """Measure how well scores that you already have rank architectures, as `nas-harness evaluate` does.

    Given a model that `search` saved, it gives that model's verdict on other labelled images.

    Args:
        scores: A table or its path, with a column `arch` and one column for each method. Higher is better.
            Or the path of a saved model's file or folder.
        truth: A benchmark's name or a table of accuracies, or a list of these. For a model, each is a folder
            of labelled images, an .npz file or a built-in set's name.
        space: The space of your table of accuracies. By default it is recognised from the architectures.
        column: The column of accuracies in that table. By default it is recognised from its name.
        pairs: If true, return the test of every pair of methods in place of the ranking table.
        classes: For a model, this maps a class of the images to the model's name for it. Mapping a class to
            an empty name leaves it out.
        out: The folder for a full report. By default none is written.
        plugins: Python files to load first, if one of them defines the space.

    Returns:
        The ranking table, with a row for each method and truth, or the table of pairs. For a model, a table
        with a row for each figure of its verdict.

    Examples:
        >>> import harness, pandas as pd
        >>> scores = pd.DataFrame({"arch": ["a", "b", "c"], "mine": [0.1, 0.7, 0.4]})
        >>> truth = pd.DataFrame({"arch": ["a", "b", "c"], "accuracy": [80.0, 93.0, 91.0]})
        >>> float(harness.evaluate(scores, truth).set_index("method").loc["mine", "kendall"])
        1.0
    """
    from harness.commands.evaluate import evaluate_scores
    from harness.commands.report import frames
    from harness.commands.sources import evaluates_model

    truths = truth if isinstance(truth, list | tuple) else [truth]
    folder = None if out is None else user_path(out)
    if evaluates_model(scores, any([space, column, pairs, plugins]), bool(classes)):
        from harness.commands.verdict.command import as_frame, evaluate_model

        if not all(isinstance(images, str | Path) for images in truths):
            raise HarnessError("a model's truth must be the path or the name of a set of labelled images.")
        renamed = {str(theirs): str(own) for theirs, own in (classes or {}).items()}
        return as_frame(evaluate_model(user_path(scores), list(map(str, truths)), renamed, folder))
    with plugged_in(plugins, space):
        results = evaluate_scores(scores, truths, space, column, folder)
    return frames(results)["pairs" if pairs else "ranking"]


def sample(benchmark: str | Path, architectures: int | str = "all", *, sample_seed: int = 0) -> list[str]:
    """List the architectures that a suite draws from a benchmark, so that you can score the same ones.

    Args:
        benchmark: A benchmark's name, or the path of a table of accuracies.
        architectures: The size of the sample, or "all", as in a suite.
        sample_seed: The seed of the draw, as in a suite.

    Returns:
        The canonical text of each architecture.

    Examples:
        >>> import harness
        >>> len(harness.sample("nb201/organamnist", 5))
        5
    """
    from harness.commands.sources import load_truths
    from harness.experiments.sample.experiment import draw_architectures
    from harness.experiments.sample.settings import SampleRequest

    request = check_arguments(SampleRequest, {"architectures": architectures, "sample_seed": sample_seed})
    with plugged_in():
        (truth,) = load_truths([benchmark], None, None)
    population = truth.accuracies.index
    count = len(population) if request.architectures == "all" else request.architectures
    if count > len(population):
        raise HarnessError(f"{benchmark} has only {len(population):,} architectures.")
    return draw_architectures(population, count, sample_seed, development=False)


def fit(
    truth: pd.DataFrame | str | Path,
    method: str | Mapping[str, Any] = "gp",
    *,
    space: str | None = None,
    column: str | None = None,
    images: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
) -> Fitted:
    """Fit a learned ranker to known accuracies, so that it can predict the order of other architectures.

    Args:
        truth: A table of architectures and accuracies, its path, or a benchmark's name.
        method: The ranker's name, or a dictionary of `name` and options, as in a suite.
        space: The space of the table. By default it is recognised from the architectures.
        column: The column of accuracies in the table. By default it is recognised from its name.
        images: The images on which proxies are computed, if the ranker reads any.
        plugins: Python files to load first, if they define the ranker or the space.

    Returns:
        An object whose `predict(archs)` gives an array of scores. Higher is better.

    Examples:
        >>> import harness
        >>> table = harness.benchmark("nb201/organamnist").table()
        >>> ranker = harness.fit(table[:20])
        >>> ranker.predict(table.index[20:23]).shape
        (3,)
    """
    from harness.commands.fit import Fitted
    from harness.commands.sources import load_truths

    with plugged_in(plugins, [method, space]):
        (labels,) = load_truths([truth], space, column)
        return Fitted(labels, method, None if images is None else str(images))
