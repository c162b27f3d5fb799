"""What each method's proxies cost when nothing else is computed."""

from importlib.metadata import version

import numpy as np

from harness.experiments.sample.measuring import Measurements
from harness.experiments.sample.methods import Method
from harness.experiments.sample.tasks import TimingTask

ENGINE_RELEASE = "0.1.0"
"""The last release that changed how fast proxies are computed. Raising it sets stored timings aside."""


def seconds_per_arch(measurements: Measurements) -> dict[str, float]:
    """By method label. NaN if the timing failed."""
    methods = measurements.experiment.methods
    tasks = {method.label: task for method in methods if (task := _timing(measurements, method))}
    results = measurements.executor.complete(
        list(tasks.values()), measurements.describe("timings"), timed=True
    )
    seconds = {
        its.label: np.nan
        if its.ranker.inputs() or its.ranker.made_elsewhere or its.ranker.reads_curves
        else 0.0
        for its in methods
    }
    return seconds | {label: result.value for label, (result,) in zip(tasks, results, strict=True)}


def _timing(measurements: Measurements, method: Method) -> TimingTask | None:
    """On the sample's first architectures, but for any on which the method's proxies broke down."""
    experiment, settings = measurements.experiment, measurements.experiment.suite.settings
    proxies, key = tuple(method.ranker.inputs()), (method.setup, settings.draws[0])
    sound = [
        arch
        for position, arch in enumerate(experiment.architectures)
        if not any(measurements.scores[key][proxy.name][position].status.breakdown for proxy in proxies)
    ]
    if not (proxies and sound) or measurements.not_applicable(method):
        return None
    timed = tuple(sound[: settings.timed_architectures])
    platform = f"{measurements.executor.device.hardware}, torch {version('torch')}, {ENGINE_RELEASE}"
    return TimingTask(
        experiment.conditions[key], timed, proxies, platform, settings.timeout_seconds * (len(timed) + 1)
    )
