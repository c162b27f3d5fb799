"""This module measures how well two trainings of the same architectures agree on their order."""

import numpy as np

from harness.experiments.truth.rows import Agreement, TruthRun
from harness.stats.bootstrap import correlate
from harness.stats.interval import Interval, bootstrap_interval

MIN_RELIABILITY = 0.3
"""Below this Kendall τ, two seeds order more than one pair of networks in three differently."""
GOOD_RELIABILITY = 0.7
"""From this Kendall τ upwards, the report gives no warning about noise."""


def measure_agreement(runs_by_arch: list[list[TruthRun]], saved: Agreement | None) -> Agreement:
    """Measure how well the architectures' first runs agree with their other runs, by Kendall's τ.

    Args:
        runs_by_arch: The same number of successful runs for each architecture.
        saved: The agreement in a saved table, if any. It is reused if it covers as many architectures. One
            that covers more is from a release that counted failed trainings too, and is measured again.
    """
    if saved and saved.architectures == len(runs_by_arch):
        return saved
    return Agreement(
        architectures=len(runs_by_arch),
        accuracy=_mean_kendall(runs_by_arch, "accuracy"),
        auc=_mean_kendall(runs_by_arch, "auc"),
        loss=_mean_kendall(runs_by_arch, "loss"),
    )


def _mean_kendall(runs_by_arch: list[list[TruthRun]], metric: str) -> Interval | None:
    """Return the mean τ, in one metric, between the first run and each other run, with its interval."""
    if len(runs_by_arch) < 2:
        return None
    values_by_run = np.array([[getattr(run, metric) for run in runs] for runs in runs_by_arch], float).T
    kendall = correlate(values_by_run[1:], values_by_run[0])[0]
    return bootstrap_interval(kendall)
