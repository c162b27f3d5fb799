"""This module holds the public functions, which users call as `harness.build`, `harness.run` and so on.

Each function imports its implementation when it is called, so that a caller waits only for what it uses.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core import defaults
from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.files import user_path
from harness.core.options import check_arguments
from harness.plugins.function import PluginFunction
from harness.plugins.loading import plugged_in
from harness.plugins.proxies import as_proxy
from harness.proxies import PROXIES, Score
from harness.spaces import SPACES
from harness.spaces.base import check_init
from harness.spaces.printed import architecture_text
from harness.spaces.sizes import Limits

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn

    from harness.commands.benchmark import BenchmarkLookup
    from harness.commands.fit import Fitted
    from harness.commands.search.running import SearchResult
    from harness.training.classifier import Classifier

MAX_CLASSES = 1_000_000


def build(space: str, arch: object, classes: int = 10, *, seed: int = 0, init: str = "default") -> nn.Module:
    """Build the untrained network of an architecture.

    Args:
        space: The name of a search space, such as "nb201".
        arch: The architecture, in any spelling that the space accepts.
        classes: The number of outputs.
        seed: The seed of the weights. They are the weights that a suite scores under the same seed.
        init: "default" draws the weights in the space's way. Others are torch's, such as "kaiming_normal".

    Returns:
        A plain torch module that maps (B, 3, H, W) images to (B, classes) logits.

    Example:
        >>> import torch
        >>> model = build("nb201", "|none~0|+|none~0|none~1|+|nor_conv_1x1~0|none~1|none~2|")
        >>> model(torch.zeros(2, 3, 32, 32)).shape
        torch.Size([2, 10])
    """
    if not 1 <= classes <= MAX_CLASSES:
        raise HarnessError(f"classes must be from 1 to {MAX_CLASSES:,}, not {classes}.")
    with plugged_in():
        search_space = SPACES[space]
    text = architecture_text(arch)
    for assumption in search_space.assumptions([text]):
        warn(assumption)
    return search_space.build(search_space.canonical(text), classes, seed, check_init(init))


def score_model(
    model: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    proxies: str | Callable[..., Any] | Sequence[str | Callable[..., Any]],
    *,
    seed: int = 0,
    loss: Callable[[Any, Tensor], Tensor] | None = None,
    output: int | str | Callable[[Any], Any] | None = None,
) -> dict[str, Score]:
    """Compute zero-cost proxies of any torch module on one batch. The module is left as it was.

    Args:
        model: The network to score.
        inputs: A batch of shape (B, ...).
        targets: The (B,) class numbers, or whatever `loss` takes.
        proxies: One proxy or a list of them. A proxy is a name or a function.
        seed: The seed of dropout, and of the random draws of a proxy such as zen.
        loss: A function of the output and the targets. The default is cross-entropy.
        output: The index, key or function that picks the logits, if the module returns several things.

    Returns:
        A score for each proxy, by name. A proxy that fails gets a status and a reason, and raises nothing.

    Example:
        >>> import torch
        >>> model = torch.nn.Linear(4, 3)
        >>> scores = score_model(model, torch.randn(8, 4), torch.randint(3, (8,)), ["params", "snip"])
        >>> int(scores["params"].value), scores["snip"].status == "ok"
        (15, True)
    """
    from harness.proxies.engine.arguments import check_and_score

    entries = [proxies] if isinstance(proxies, str) or callable(proxies) else proxies
    with plugged_in():
        resolved = [
            as_proxy(PluginFunction(entry)) if callable(entry) else PROXIES[entry] for entry in entries
        ]
    return check_and_score(model, inputs, targets, resolved, seed, loss, output)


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

    Example:
        >>> organamnist = benchmark("nb201/organamnist")
        >>> best = organamnist.table()["val_accuracy"].idxmax()
        >>> list(organamnist.query(best).index)
        ['accuracy', 'val_accuracy', 'seconds', 'params']
    """
    from harness.commands.benchmark import BenchmarkLookup
    from harness.commands.sources import load_truths

    with plugged_in(plugins):
        (truth,) = load_truths([name], space, column)
    return BenchmarkLookup(truth, [measures] if isinstance(measures, str) else measures)


def evaluate(
    scores: pd.DataFrame | str | Path,
    truth: pd.DataFrame | str | Path | Sequence[pd.DataFrame | str | Path],
    *,
    space: str | None = None,
    column: str | None = None,
    pairs: bool = False,
    out: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
) -> pd.DataFrame:
    """Measure how well scores that you already have rank architectures, as `nas-harness evaluate` does.

    Args:
        scores: A table or its path, with a column `arch` and one column for each method. Higher is better.
        truth: A benchmark's name or a table of accuracies, or a list of these.
        space: The space of your table of accuracies. By default it is recognised from the architectures.
        column: The column of accuracies in that table. By default it is recognised from its name.
        pairs: If true, return the test of every pair of methods in place of the ranking table.
        out: The folder for a full report. By default none is written.
        plugins: Python files to load first, if one of them defines the space.

    Returns:
        The ranking table, with a row for each method and truth, or the table of pairs.

    Example:
        >>> import pandas as pd
        >>> scores = pd.DataFrame({"arch": ["a", "b", "c"], "mine": [0.1, 0.7, 0.4]})
        >>> truth = pd.DataFrame({"arch": ["a", "b", "c"], "accuracy": [80.0, 93.0, 91.0]})
        >>> float(evaluate(scores, truth).set_index("method").loc["mine", "kendall"])
        1.0
    """
    from harness.commands.evaluate import evaluate_scores
    from harness.commands.report import frames

    truths = truth if isinstance(truth, list | tuple) else [truth]
    folder = None if out is None else user_path(out)
    with plugged_in(plugins):
        results = evaluate_scores(scores, truths, space, column, folder)
    return frames(results)["pairs" if pairs else "ranking"]


def sample(benchmark: str | Path, architectures: int | str = "all", *, sample_seed: int = 0) -> list[str]:
    """List the architectures that a suite draws from a benchmark, so that you can score the same ones.

    Args:
        benchmark: A benchmark's name, or the path of a table of accuracies.
        architectures: The suite's key of this name, which is a count or "all".
        sample_seed: The suite's key of this name, which seeds the draw.

    Returns:
        The canonical text of each architecture.

    Example:
        >>> len(sample("nb201/organamnist", 5))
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

    Example:
        >>> table = benchmark("nb201/organamnist").table()
        >>> ranker = fit(table[:20])
        >>> ranker.predict(table.index[20:23]).shape
        (3,)
    """
    from harness.commands.fit import Fitted
    from harness.commands.sources import load_truths

    with plugged_in(plugins):
        (labels,) = load_truths([truth], space, column)
        return Fitted(labels, method, None if images is None else str(images))


def run(
    suite: str | Path | Sequence[str | Path],
    *,
    tier: str | None = None,
    out: str | Path | None = defaults.OUT,
    store: str | Path = defaults.STORE,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    keep: bool = False,
    reuse: bool = False,
) -> dict[str, pd.DataFrame]:
    """Run suites and write their report, as `nas-harness run` does.

    Args:
        suite: A shipped suite's name or a YAML file, or a list of these.
        tier: The size at which to run, such as "quick", "cpu" or "full". By default the suite chooses.
        out: The folder for the report. With None, no report is written.
        store: The folder that keeps every result, so that a later run computes only what is missing.
        workers: The number of worker processes. By default it follows the machine's cores and memory.
        device: "auto", "cpu", or a GPU such as "cuda".
        scheduler: The address of a Dask scheduler, to run on its cluster.
        keep: If true, the report keeps the tables of other suites that are already in `out`.
        reuse: If true, results that ship with the package are used in place of computing them.

    Returns:
        The tables of the report's CSV files, by name, such as "ranking" and "scores".

    Example:
        >>> suite = Path("sizes.yaml")
        >>> _ = suite.write_text("{benchmarks: [nb201/cifar10-analog], architectures: 5, methods: [params]}")
        >>> sorted(run(suite, out=None, workers=1)["ranking"]["method"])
        ['flops', 'params', 'random']
    """
    from harness.commands.report import frames
    from harness.commands.run import run_suites

    suites = [suite] if isinstance(suite, str | Path) else suite
    folder = None if out is None else user_path(out)
    return frames(run_suites(suites, tier, folder, user_path(store), workers, device, scheduler, keep, reuse))


def search(
    images: str | Path,
    method: str = "zo-darts+",
    *,
    options: dict[str, Any] | None = None,
    epochs: int = 50,
    budget: int | None = None,
    retrain_epochs: int | None = None,
    batch_size: int | None = None,
    retrain_batch_size: int | None = None,
    train_images: int | None = None,
    image_size: int | None = None,
    recipe: str | None = None,
    skeleton: str | None = None,
    max_params: float | None = None,
    max_flops: float | None = None,
    overwrite: bool = False,
    seed: int = 1,
    out: str | Path | None = None,
    device: str = "auto",
    plugins: Sequence[str | Path] = (),
) -> SearchResult:
    """Search for a cell on an image set, then train and test its network, as `nas-harness search` does.

    An argument that is None takes the command's default.

    Args:
        images: "digits", a MedMNIST set such as "breastmnist", an .npz file, or a folder of images.
        method: The name of an optimizer, a proxy or a ranker. `nas-harness list searches` shows the first.
        options: The optimizer's options, by name.
        epochs: The number of epochs for which a one-shot method searches.
        budget: The number of trainings that a sequential method may spend. The default is 20.
        retrain_epochs: The number of epochs for which the network that is found is trained.
        batch_size: The batch size of the search.
        retrain_batch_size: The batch size of the final training.
        train_images: At most this many training images are used.
        image_size: The images are resized to this side, in pixels.
        recipe: The training recipe: "fast" for small budgets, or "paper" for 300 epochs.
        skeleton: "compact" has one cell a stage, and "paper" has three.
        max_params: The network may have at most this many parameters.
        max_flops: The network may take at most this many multiply-accumulates for one image.
        overwrite: If true, another search's model in `out` is replaced. Otherwise it is kept.
        seed: The seed of the search and of the final training.
        out: The folder for the model and its report. The default is under reports/search.
        device: "auto", "cpu", or a GPU such as "cuda".
        plugins: Python files to load first, if one of them defines the method.

    Returns:
        The cell, its test accuracy, the costs, and the path of the weights. A search that fails gets a status
        and a reason, and raises nothing.

    Example:
        >>> result = search("digits", "random", retrain_epochs=1, train_images=64, out="found")
        >>> result.status == "ok", result.weights.name
        (True, 'model.safetensors')
    """
    from harness.commands.search.running import search_images

    suite_keys = {
        "budget": budget,
        "epochs": epochs,
        "batch_size": batch_size,
        "train_images": train_images,
        "image_size": image_size,
        "recipe": recipe,
        "skeleton": skeleton,
        "retrain_epochs": retrain_epochs,
        "retrain_batch_size": retrain_batch_size,
    }
    folder = None if out is None else user_path(out)
    limits = check_arguments(Limits, {"max_params": max_params, "max_flops": max_flops})
    with plugged_in(plugins):
        return search_images(
            str(images), method, options or {}, seed, folder, device, limits, overwrite, **suite_keys
        )


def load_model(path: str | Path) -> Classifier:
    """Load the network that `search` trained.

    Args:
        path: The model's file, or the search's folder.

    Returns:
        A torch module in evaluation mode on the CPU. It maps (N, C, H, W) images in [0, 1] to logits, and its
        `predict(images)` maps paths or images to probabilities.

    Example:
        >>> import torch
        >>> _ = search("digits", "random", retrain_epochs=1, train_images=64, out="found")
        >>> load_model("found")(torch.zeros(1, 1, 8, 8)).shape
        torch.Size([1, 10])
    """
    from harness.training.classifier import load_classifier

    path = user_path(path)
    return load_classifier(path / defaults.MODEL_FILE if path.is_dir() else path)
