"""This benchmark fits a ranker, on random features of NAS-Bench-201's shape."""

from . import Timed


class ParzcFit(Timed):
    """Fit ParZC to 78 labels, and predict 500 architectures."""

    def setup(self):
        """Make random features and 78 labels, and warm the ranker up, before asv times its fit.

        The features have the shape (architectures, segments, features of a segment).
        """
        import numpy as np

        from harness.rankers.parzc import Parzc

        rng = np.random.default_rng(0)
        self.features = rng.random((500, 19, 12), np.float32)
        self.accuracies = rng.random(78)
        self.ranker = Parzc(members=1, steps=200)
        self.ranker.warm_up()

    def time_fit(self):
        """Fit the ranker to the 78 labelled architectures and predict all of them, for asv to time."""
        self.ranker.predict(self.features[:78], self.accuracies, self.features, seed=0)

    def peakmem_fit(self):
        """Repeat the timed fit. The prefix `peakmem_` makes asv record the peak memory instead."""
        self.time_fit()
