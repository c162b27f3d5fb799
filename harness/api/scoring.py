"""These public functions build untrained networks, and compute their zero-cost proxies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.options import check_arguments
from harness.plugins.function import PluginFunction
from harness.plugins.loading import plugged_in
from harness.plugins.proxies import as_proxy
from harness.proxies import PROXIES, Score
from harness.spaces import SPACES
from harness.spaces.base import check_init
from harness.spaces.printed import architecture_text

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn


MAX_CLASSES = 1_000_000


def build(space: str, arch: object, classes: int = 10, *, seed: int = 0, init: str = "default") -> nn.Module:
    """Build the untrained network of an architecture.

    Args:
        space: The name of a search space, such as "nb201".
        arch: The architecture, in any spelling that the space accepts.
        classes: The number of outputs.
        seed: The seed of the weights. They are the weights that a suite scores under the same seed.
        init: "default" for the space's own initialisation, or one of torch's, such as "kaiming_normal".

    Returns:
        A plain torch module that maps (B, 3, H, W) images to (B, classes) logits.

    Examples:
        >>> import harness, torch
        >>> model = harness.build("nb201", "|none~0|+|none~0|none~1|+|nor_conv_1x1~0|none~1|none~2|")
        >>> model(torch.zeros(2, 3, 32, 32)).shape
        torch.Size([2, 10])
    """
    if not 1 <= classes <= MAX_CLASSES:
        raise HarnessError(f"classes must be from 1 to {MAX_CLASSES:,}, not {classes}.")
    with plugged_in(mentioned=space):
        search_space = SPACES[space]
    text = architecture_text(arch)
    for assumption in search_space.assumptions([text]):
        warn(assumption)
    return search_space.build(search_space.canonical(text), classes, seed, check_init(init))


def score(
    space: str,
    archs: str | Path | Iterable[object],
    proxies: str | Callable[..., Any] | Sequence[str | Callable[..., Any]],
    *,
    images: str | Path = "digits",
    batch_size: int = 16,
    seed: int = 0,
    batch_seed: int | None = None,
    init: str = "default",
    precision: str = "float32",
    skeleton: str = "paper",
    workers: int | None = None,
    device: str = "auto",
    plugins: Sequence[str | Path] = (),
) -> pd.DataFrame:
    """Compute zero-cost proxies of architectures on worker processes, as `nas-harness score` does.

    Nothing is kept in the store, so every call computes its scores.

    Args:
        space: The name of a search space, such as "nb201".
        archs: One architecture or several, in any spelling that the space accepts. A `Path` names a file that
            lists architectures. These are scored after the ones that you give directly.
        proxies: One proxy or a list of them. A proxy is a name or a function.
        images: The image set, .npz file or folder from which the batch is drawn.
        batch_size: The number of images in the batch.
        seed: The seed of the weights and of the batch.
        batch_seed: A separate seed for the batch. The default is `seed`.
        init: "default" for the space's own initialisation, or one of torch's, such as "kaiming_normal".
        precision: "float32", or "bf16", which can be faster but is not exact.
        skeleton: "paper", or "compact", which is faster but is not exact.
        workers: The number of worker processes. By default it follows the machine's cores and memory.
        device: "auto", "cpu", or a GPU such as "cuda".
        plugins: Python files to load first, if they define a proxy or the space.

    Returns:
        A row for each architecture, in the order given, with its canonical text in the column `arch` and a
        column for each proxy. A failed score is NaN, and a warning gives its reason.

    Examples:
        >>> import harness
        >>> scores = harness.score("nb201", [0, 6111], ["params", "snip"], workers=1)
        >>> list(scores.columns), len(scores)
        (['arch', 'params', 'snip'], 2)
    """
    from harness.commands.score import ScoreRequest, find_proxies, list_architectures, score_architectures
    from harness.data.images.image_sets import load_pool
    from harness.experiments.sample.settings import Shortcuts
    from harness.experiments.sample.tasks import ScoringConditions

    numbers = {"batch_size": batch_size, "seed": seed, "batch_seed": batch_seed}
    request = check_arguments(ScoreRequest, numbers | {"precision": precision, "skeleton": skeleton})
    shortcuts = Shortcuts(request.precision, request.skeleton)
    entries = list(proxies) if isinstance(proxies, Iterable) and not isinstance(proxies, str) else [proxies]
    with plugged_in(plugins, [space, entries]):
        search_space = SPACES[space]
        resolved = find_proxies(entries)
        architectures = list_architectures(search_space, archs)
        if not resolved:
            raise HarnessError(f"there is no proxy to compute. Choose from {', '.join(PROXIES)}.")
        pool = load_pool(str(images))
        conditions = ScoringConditions.draw(
            search_space, pool, batch_size, seed, batch_seed, check_init(init), shortcuts
        )
        return score_architectures(conditions, pool.origin, architectures, resolved, workers, device)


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

    Examples:
        >>> import harness, torch
        >>> model = torch.nn.Linear(4, 3)
        >>> scores = harness.score_model(model, torch.randn(8, 4), torch.randint(3, (8,)), ["params", "snip"])
        >>> int(scores["params"].value), scores["snip"].status == "ok"
        (15, True)
    """
    from harness.proxies.engine.arguments import check_and_score

    entries = [proxies] if isinstance(proxies, str) or callable(proxies) else list(proxies)
    with plugged_in(mentioned=entries):
        resolved = [
            as_proxy(PluginFunction(entry)) if callable(entry) else PROXIES[entry] for entry in entries
        ]
    return check_and_score(model, inputs, targets, resolved, seed, loss, output)
