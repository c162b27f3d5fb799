"""This benchmark fits a ranker, on random features of NAS-Bench-201's shape."""

from . import Timed


class ParzcFit(Timed):
    """Fit ParZC to 78 labels, and predict 500 architectures."""

    def setup(self):
        import numpy as np

        from harness.rankers.parzc import Parzc

        rng = np.random.default_rng(0)
        self.features = rng.random((500, 19, 12), np.float32)
        self.accuracies = rng.random(78)
        self.ranker = Parzc(members=1, steps=200)
        self.ranker.warm_up()

    def time_fit(self):
        self.ranker.predict(self.features[:78], self.accuracies, self.features, seed=0)

    def peakmem_fit(self):
        self.time_fit()
