"""The proxy engine: its time and memory on each space, and the Kendall that it gives."""

from . import Timed

NDS_CELL = [["sep_conv_3x3", 0], ["dil_conv_3x3", 1], ["skip_connect", 0], ["max_pool_3x3", 2]]
ARCHITECTURES = {
    "nb201": "|nor_conv_3x3~0|+|nor_conv_1x1~0|avg_pool_3x3~1|+|skip_connect~0|none~1|nor_conv_3x3~2|",
    "nb101": {
        "matrix": [[0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]],
        "ops": ["input", "conv3x3-bn-relu", "maxpool3x3", "output"],
    },
    "nds": {
        "genotype": {
            "normal": NDS_CELL,
            "normal_concat": [2, 3],
            "reduce": NDS_CELL,
            "reduce_concat": [2, 3],
        },
        "width": 16,
        "depth": 5,
    },
    "autoformer": {"hidden_dim": 96, "depth": 3, "num_heads": [3, 4, 3], "mlp_ratio": [3.5, 4, 3]},
    "pit": {"base_dim": 16, "depth": [1, 2, 1], "num_heads": [1, 2, 4], "mlp_ratio": 4},
}
PROXIES = ["grad_norm", "snip", "plain", "fisher", "grasp", "jacov", "synflow"]


def _digits(size, side):
    import torch

    from harness.data.images.image_sets import load_pool

    batch = load_pool("digits").batch(size, seed=0, side=side)
    return torch.tensor(batch.inputs), torch.tensor(batch.targets)


def _score(space, arch, batch, proxies):
    import harness

    scores = harness.score_model(harness.build(space, arch), *batch, proxies)
    for name, score in scores.items():
        if score.status.breakdown:
            raise RuntimeError(f"{name} broke down, so its time means nothing: {score.reason}")
    return scores


class Engine(Timed):
    params, param_names = list(ARCHITECTURES), ["space"]

    def setup(self, space):
        from harness.spaces import SPACES

        self.batch = _digits(16 if space in ("nb201", "nds") else 4, SPACES[space].image_size)
        _score(space, ARCHITECTURES[space], self.batch, ["snip"])

    def time_seven_proxies(self, space):
        _score(space, ARCHITECTURES[space], self.batch, PROXIES)

    def peakmem_seven_proxies(self, space):
        _score(space, ARCHITECTURES[space], self.batch, PROXIES)


class Correlation:
    """On 40 fixed cells of the quickstart's benchmark."""

    params, param_names, unit, timeout = ["snip", "synflow", "nwot", "jacov"], ["proxy"], "Kendall τ", 300

    def setup_cache(self):
        import numpy as np
        from scipy.stats import kendalltau

        from harness.data.benchmarks.registry import BENCHMARKS
        from harness.experiments.sample.experiment import draw_architectures

        truth, batch = BENCHMARKS["nb201/cifar10-analog"].accuracies(), _digits(8, 32)
        cells = draw_architectures(truth.index, 40, seed=0, development=False)
        scores = [_score("nb201", cell, batch, self.params) for cell in cells]
        values = {
            name: np.nan_to_num([its[name].value for its in scores], nan=-np.inf) for name in self.params
        }
        return {name: float(kendalltau(values[name], truth[cells]).statistic) for name in self.params}

    def track_kendall(self, taus, proxy):
        return taus[proxy]
