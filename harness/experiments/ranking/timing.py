"""This module times each method's proxies alone, without the passes that they share with other methods."""

from importlib.metadata import version

import numpy as np

from harness.experiments.sample.measuring import Measurements
from harness.experiments.sample.methods import Method
from harness.experiments.sample.tasks import TimingTask

ENGINE_RELEASE = "0.2.0"
"""This release was the last to change how fast proxies are computed. Raising it sets stored timings aside."""


def seconds_per_arch(measurements: Measurements) -> dict[str, float]:
    """Return each method's seconds for one architecture, by its display name.

    A method that reads nothing, such as the random baseline, costs 0. The cost is NaN if the timing failed,
    or if the method reads learning curves or scores from elsewhere, whose cost we did not measure.
    """
    seconds = {}
    tasks = {}
    for method in measurements.experiment.methods:
        ranker = method.ranker
        has_cost = ranker.inputs() or ranker.made_elsewhere or ranker.reads_curves
        seconds[method.label] = np.nan if has_cost else 0.0
        if task := _timing_task(measurements, method):
            tasks[method.label] = task
    results = measurements.executor.complete(
        list(tasks.values()), measurements.progress_title("timings"), timed=True
    )
    for name, (result,) in zip(tasks, results, strict=True):
        seconds[name] = result.value
    return seconds


def _timing_task(measurements: Measurements, method: Method) -> TimingTask | None:
    """Return a task that times the method's proxies, or None if there is nothing to time.

    It uses the first architectures of the sample on which none of those proxies broke down. The scores of the
    first draw, under the method's `setup` of batch size and shortcuts, show which those are. `platform` is
    part of the store key, so a timing is not reused on other hardware or software.
    """
    proxies = tuple(filter(measurements.experiment.can_score, method.ranker.inputs()))
    if not proxies or measurements.not_applicable(method):
        return None
    experiment = measurements.experiment
    settings = experiment.suite.settings
    setup_and_draw = method.setup, settings.draws[0]
    scores = measurements.scores[setup_and_draw]
    working = [
        arch
        for position, arch in enumerate(experiment.architectures)
        if not any(scores[proxy.name][position].status.breakdown for proxy in proxies)
    ]
    if not working:
        return None
    timed = tuple(working[: settings.timed_architectures])
    platform = f"{measurements.executor.device.hardware}, torch {version('torch')}, {ENGINE_RELEASE}"
    timeout_seconds = settings.timeout_seconds * (len(timed) + 1)  # One more network is scored to warm up.
    return TimingTask(experiment.conditions[setup_and_draw], timed, proxies, platform, timeout_seconds)
