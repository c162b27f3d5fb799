"""These helpers write architectures of every space. The small `EXAMPLES` together use every kind of layer."""

import json

import cells
import pytest

import harness
from harness.spaces import SPACES
from harness.spaces.nds.genotype import OPERATIONS

CONV3, CONV1, POOL = "conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3"


def nb101(edges, operations):
    """Write a cell from its inner vertices' operations, and edges such as "01 12" for 0→1 and 1→2."""
    size = len(operations) + 2
    matrix = [[0] * size for _ in range(size)]
    for source, target in edges.split():
        matrix[int(source)][int(target)] = 1
    return json.dumps({"matrix": matrix, "ops": ["input", *operations, "output"]})


def nds(normal, normal_concat, reduce, reduce_concat, width, depth):
    genotype = {
        "normal": normal,
        "normal_concat": normal_concat,
        "reduce": reduce,
        "reduce_concat": reduce_concat,
    }
    return json.dumps({"genotype": genotype, "width": width, "depth": depth})


def autoformer(width=12, heads=(3, 4), ratios=(3.5, 2), depth=None):
    return json.dumps(
        {"hidden_dim": width, "depth": depth or len(heads), "num_heads": heads, "mlp_ratio": ratios}
    )


def pit(depth=(1, 1, 1), heads=(1, 2, 4), base=4):
    return json.dumps({"base_dim": base, "mlp_ratio": 2, "depth": depth, "num_heads": heads})


def every_operation(half, depth):
    """Write an NDS architecture with half 0 or half 1 of the sixteen operations, each at both strides."""
    names = list(OPERATIONS)[half::2]
    normal = list(zip(names, [0, 1, 2, 0, 3, 1, 4, 2], strict=True))
    reduce = [(name, position % 2) for position, name in enumerate(names)]
    return nds(normal, [3, 5], reduce, [2, 3, 4, 5], width=4, depth=depth)


EXAMPLES = {
    "nb201": [cells.MIXED, cells.DEEP],
    # Three vertices share the output's width unevenly, and one of them is read with a channel cut off.
    "nb101": [
        nb101("01 02 04 13 14 24 34", [CONV1, POOL, CONV1]),
        nb101("01 02 03 14 24 34", [POOL, CONV3, POOL]),
    ],
    "nds": [every_operation(0, depth=3), every_operation(1, depth=6)],
    "macro": ["10000000", "01000000"],
    "autoformer": [autoformer(), autoformer(8, [2], [4])],
    "pit": [pit(), pit((1, 2, 1), (1, 1, 2))],
    "transnas-micro": ["16-41414-1_00_120", "16-41414-0_20_301"],
    "transnas-macro": ["16-3112-basic", "16-31114-basic"],
}
TRANSNAS = {"transnas-micro", "transnas-macro"}
SPACES_WITH_SLOW_MARKS = [
    pytest.param(name, marks=pytest.mark.slow) if name in TRANSNAS else name for name in SPACES
]
"""TransNAS's networks have no kind of layer that the others lack, so their costly tests run on request."""


SEP3, SEP5, SEP7, SKIP = "sep_conv_3x3", "sep_conv_5x5", "sep_conv_7x7", "skip_connect"
MAX, AVG, DIL_SEP, ROW7 = "max_pool_3x3", "avg_pool_3x3", "dil_sep_conv_3x3", "conv_7x1_1x7"


def pairs(names, sources):
    """Pair each operation of an NDS cell with its source, which is one digit of the text `sources`."""
    return list(zip(names, map(int, sources), strict=True))


DARTS = nds(
    pairs([SEP3] * 5 + [SKIP, SKIP, "dil_conv_3x3"], "01011002"),
    [2, 3, 4, 5],
    pairs([MAX, MAX, SKIP, MAX, MAX, SKIP, SKIP, MAX], "01210221"),
    [2, 3, 4, 5],
    width=36,
    depth=20,
)


def count_parameters(arch):
    """Count the parameters of an NDS architecture, by building its network."""
    return sum(weight.numel() for weight in harness.build("nds", arch).parameters())


def job(arch, error, extra_parameters=0):
    """Return a record in the format of NDS's files, whose last test error is `error` percent."""
    return {
        "net": json.loads(arch) | {"aux": True, "drop_prob": 0.2},
        "params": count_parameters(arch) + extra_parameters,
        "train_ep_loss": [2.3, float("nan")],
        "test_ep_top1": [50.0, 1.0, error],
    }
