"""How far two trainings of the same architectures agree on their order."""

import numpy as np

from harness.experiments.truth.rows import Agreement, TruthRun
from harness.stats.bootstrap import correlate
from harness.stats.interval import Interval, interval


def measure_agreement(architectures: list[list[TruthRun]], saved: Agreement | None) -> Agreement:
    """Return the mean τ of each architecture's first run with its others. All the runs must have ended well.

    A `saved` figure stands if it covers as many architectures. One that covers more counted failures too.
    """
    if saved and saved.architectures == len(architectures):
        return saved

    def kendall(measure: str) -> Interval | None:
        if len(architectures) < 2:
            return None
        by_seed = np.array([[getattr(run, measure) for run in runs] for runs in architectures], float).T
        return interval(correlate(by_seed[1:], by_seed[0])[0])

    return Agreement(
        architectures=len(architectures),
        accuracy=kendall("accuracy"),
        auc=kendall("auc"),
        loss=kendall("loss"),
    )
