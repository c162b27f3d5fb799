"""The public functions."""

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
from harness.spaces.base import Limits, check_init
from harness.spaces.printed import text_of

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn

    from harness.commands.search.running import SearchResult
    from harness.commands.suggest import Fitted
    from harness.training.classifier import Classifier

MAX_CLASSES = 1_000_000


def build(space: str, arch: object, classes: int = 10, *, seed: int = 0, init: str = "default") -> nn.Module:
    """The untrained network, which maps images to logits. Its weights are those scored under `seed`."""
    if not 1 <= classes <= MAX_CLASSES:
        raise HarnessError(f"classes must be from 1 to {MAX_CLASSES:,}, not {classes}.")
    with plugged_in():
        chosen = SPACES[space]
    text = text_of(arch)
    for assumption in chosen.assumptions([text]):
        warn(assumption)
    return chosen.build(chosen.canonical(text), classes, seed, check_init(init))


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
    """Zero-cost scores of any module, by proxy name. The module is left as it was.

    `inputs` is (B, ...) and `targets` (B,) class numbers, or whatever loss(output, targets) takes. `output`
    picks a part of what the module returns. `seed` fixes dropout and zen's draws. A proxy is a name or a
    function. One that fails gets a status and a reason, and raises nothing.
    """
    from harness.proxies.engine.arguments import check_and_score

    listed = [proxies] if isinstance(proxies, str) or callable(proxies) else proxies
    with plugged_in():
        chosen = [as_proxy(PluginFunction(entry)) if callable(entry) else PROXIES[entry] for entry in listed]
    return check_and_score(model, inputs, targets, chosen, seed, loss, output)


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
    """`nas-harness evaluate`: the ranking table or, with `pairs`, the test of every pair of methods."""
    from harness.commands.evaluate import evaluate_scores
    from harness.commands.report import frames

    truths = truth if isinstance(truth, list | tuple) else [truth]
    with plugged_in(plugins):
        results = evaluate_scores(scores, truths, space, column, None if out is None else user_path(out))
    return frames(results)["pairs" if pairs else "ranking"]


def sample(benchmark: str | Path, architectures: int | str = "all", *, sample_seed: int = 0) -> list[str]:
    """The architectures that a suite with these keys draws from a benchmark."""
    from harness.commands.sources import load_truths
    from harness.experiments.sample.experiment import draw_architectures
    from harness.experiments.sample.settings import SampleRequest

    arguments = {"architectures": architectures, "sample_seed": sample_seed}
    wanted = check_arguments(SampleRequest, arguments).architectures
    with plugged_in():
        population = load_truths([benchmark], None, None)[0].accuracies.index
    if (count := len(population) if wanted == "all" else wanted) > len(population):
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
    """Fit a learned ranker to the accuracies in `truth`.

    `method` is a name, or a dictionary of `name` and options, as in a suite. The result's `predict(archs)`
    gives an array of scores, higher for better.
    """
    from harness.commands.sources import load_truths
    from harness.commands.suggest import Fitted

    with plugged_in(plugins):
        return Fitted(load_truths([truth], space, column)[0], method, None if images is None else str(images))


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
    """`nas-harness run`, for one suite or several. With `out` None it writes no report.

    Returns the tables of the report's CSV files, by name.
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
    """`nas-harness search`. A search that fails gets a status and a reason, and raises nothing."""
    from harness.commands.search.running import search_images

    suite_keys = {
        "budget": budget,
        "epochs": epochs,
        "batch_size": batch_size,
        "train_images": train_images,
        "image_size": image_size,
        "recipe": recipe,
        "skeleton": skeleton,
    }
    suite_keys |= {"retrain_epochs": retrain_epochs, "retrain_batch_size": retrain_batch_size}
    folder = None if out is None else user_path(out)
    limits = check_arguments(Limits, {"max_params": max_params, "max_flops": max_flops})
    with plugged_in(plugins):
        return search_images(
            str(images), method, options or {}, seed, folder, device, limits, overwrite, **suite_keys
        )


def load_model(path: str | Path) -> Classifier:
    """The network that `search` trained, in evaluation mode on the CPU. `path` is its file or its folder."""
    from harness.training.classifier import load_classifier

    file = user_path(path)
    return load_classifier(file / defaults.MODEL_FILE if file.is_dir() else file)
