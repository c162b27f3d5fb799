"""The transformer spaces must match ViT-Bench-101's records, and torch's own encoder layer."""

import json

import numpy as np
import pytest
import torch
from architectures import autoformer, pit
from scipy.stats import kendalltau
from torch import nn

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.spaces import SPACES

WIDTH_KEYS = {"autoformer": "hidden_dim", "pit": "base_dim"}


def count_parameters(space, arch):
    """Count the parameters of a network for 100 classes, which is built without memory for its weights."""
    with torch.device("meta"):
        return sum(weight.numel() for weight in SPACES[space].network(arch, 100).parameters())


def architectures_of(space, table):
    """Return the canonical text of each of ViT-Bench-101's records."""
    records = table[[WIDTH_KEYS[space], "depth", "num_heads", "mlp_ratio"]].to_dict("records")
    return [SPACES[space].canonical(json.dumps(record, default=np.ndarray.tolist)) for record in records]


def test_the_first_records_parameter_counts():
    ratios = [3.5, 4, 3.5, 4, 3.5, 3.5, 4, 3.5, 4, 4, 4, 3.5]
    heads = [4, 4, 3, 4, 3, 3, 4, 4, 3, 3, 3, 4]
    assert count_parameters("autoformer", autoformer(192, heads, ratios)) == 5_321_956
    assert count_parameters("pit", SPACES["pit"].example) == 893_828


@pytest.mark.parametrize(("space", "records"), [("autoformer", 200), ("pit", 100)])
@pytest.mark.parametrize("stride", [25, pytest.param(1, marks=pytest.mark.slow)])
def test_every_records_parameter_count(expected, space, records, stride):
    """The formula is checked on every record, and the network on one record in each `stride`."""
    table = expected(f"vitbench101_{space}")
    archs = architectures_of(space, table)
    counts = list(table.derived_params_c100)
    assert len(archs) == records
    assert [SPACES[space].sizes(arch, 100).params for arch in archs] == counts
    assert [count_parameters(space, arch) for arch in archs[::stride]] == counts[::stride]


@pytest.mark.parametrize(("space", "taus"), [("autoformer", [-0.324, 0.548]), ("pit", [0.716, 0.817])])
def test_the_accuracies_and_their_kendall_with_params(expected, data_file, space, taus):
    data_file(f"gt_{space}.pth")
    table = expected(f"vitbench101_{space}")[:100]
    archs = architectures_of(space, table)
    for task, name in {"cifar100": "c100", "flowers": "flower", "chaoyang": "chaoyang"}.items():
        for suffix, training in {"": "base", "-kd": "kd"}.items():
            truth = BENCHMARKS[f"{space}/{task}{suffix}"].accuracies()
            assert dict(truth) == dict(zip(archs, table[f"{name}_{training}_acc"], strict=True))
    counts = [SPACES[space].sizes(arch, 100).params for arch in archs]
    truths = (BENCHMARKS[f"{space}/cifar100{suffix}"].accuracies()[archs] for suffix in ("", "-kd"))
    assert [kendalltau(counts, truth).statistic for truth in truths] == pytest.approx(taus, abs=5e-4)


def test_a_block_equals_torchs_encoder_layer():
    attention, mlp = harness.build("autoformer", autoformer(12, [3], [3.5])).blocks
    reference = nn.TransformerEncoderLayer(12, 3, 42, 0, "gelu", 1e-6, batch_first=True, norm_first=True)
    layers = [attention.qkv, attention.projection, mlp.up, mlp.down, attention.norm, mlp.norm]
    with torch.no_grad():
        weights = nn.ModuleList(layers).parameters()
        for weight, reference_weight in zip(weights, reference.parameters(), strict=True):
            reference_weight.copy_(weight.normal_())
    tokens = torch.randn(2, 5, 12)
    torch.testing.assert_close(mlp(attention(tokens)), reference(tokens), rtol=1e-4, atol=1e-4)


def test_flops_count_attention_as_in_deit():
    """DeiT-Tiny has 1.26 G with its norms; the products alone are worked out here."""
    model = harness.build("autoformer", autoformer(192, [3] * 12, [4] * 12), classes=1000)
    images, targets = torch.zeros(1, 3, 224, 224), torch.zeros(1, dtype=int)
    score = harness.score_model(model, images, targets, "flops")["flops"]
    assert score.value == 196 * 768 * 192 + 12 * (197 * 12 * 192**2 + 2 * 197**2 * 192) + 192_000
    assert score.value == pytest.approx(1.26e9, rel=0.01)


@pytest.mark.parametrize(
    ("space", "text", "message"),
    [
        ("autoformer", autoformer(ratios=[4]), "They have 2 and 1"),
        ("autoformer", autoformer(depth=3), "depth is 3"),
        ("autoformer", autoformer(12 * 10**6), "hidden_dim: must be less than or equal to 768"),
        ("autoformer", autoformer(ratios=[4, 1e9]), "mlp_ratio.1: must be less than or equal to 8"),
        ("autoformer", autoformer(heads=[0, 3]), "num_heads.0"),
        ("pit", pit(depth=[1, 1]), "each of the 3 stages"),
        ("pit", pit(heads=[2, 3, 6]), "must divide the next"),
        ("pit", pit(depth=[1, 10**9, 1]), "36 blocks"),
        ("pit", pit(base=10**6), "768 for base_dim"),
        ("pit", autoformer(), "unknown key 'hidden_dim'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_architecture_is_refused(space, text, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.build(space, text)
