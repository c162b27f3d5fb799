import json
import math

import numpy as np
import pytest
import torch
from architectures import CONV1, CONV3, POOL, nb101
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.spaces import SPACES
from harness.spaces.nb101.cell import parse
from harness.spaces.nb101.listing import enumerate_cells, official_hash, read_order, write_order

SPACE = SPACES["nb101"]
INCEPTION = nb101("01 02 03 05 16 26 34 46 56", [CONV1, CONV3, CONV3, CONV3, POOL])
SMALL = list(enumerate_cells(5).values())


def count_parameters(arch):
    with torch.device("meta"):
        return sum(weight.numel() for weight in SPACE.network(SPACE.canonical(arch), 10).parameters())


@pytest.fixture
def sample(expected):
    table = expected("nb101_sample")
    matrices = [
        np.array(list(bits), int).reshape(math.isqrt(len(bits)), -1).tolist() for bits in table.adjacency
    ]
    texts = [
        json.dumps({"matrix": m, "ops": ops.split(",")}) for m, ops in zip(matrices, table.ops, strict=True)
    ]
    return table.assign(arch=texts)


def test_published_counts_and_hash():
    assert [len(enumerate_cells(size)) for size in (2, 3, 4, 5)] == [1, 7, 91, 2532]
    assert official_hash(parse(INCEPTION)) == "28cfc7874f6d200472e1a9dcd8650aa0"
    assert (count_parameters(INCEPTION), len(SPACE.layout(INCEPTION).places)) == (2_694_282, 74)
    assert count_parameters(nb101("01", [])) == 882_570


@pytest.mark.parametrize("vertices", [5, pytest.param(7, marks=pytest.mark.slow)])
def test_the_shipped_order_is_that_of_the_hashes(tmp_path, vertices):
    listed = [graph.to_text() for _, graph in sorted(enumerate_cells(vertices).items())]
    write_order(tmp_path / "order.parquet", vertices)
    shipped = read_order()
    assert read_order(tmp_path / "order.parquet") == listed == list(filter(set(listed).__contains__, shipped))
    hashes = [official_hash(parse(arch)) for arch in shipped[::1000]]
    assert (len(set(shipped)), hashes) == (423_624, sorted(hashes))


@given(st.sampled_from(SMALL), st.randoms())
def test_every_spelling_of_a_cell_gives_the_enumerated_one(graph, random):
    """In any order of vertices, with one more that nothing feeds and one that nothing reads."""
    size = graph.output + 1
    names, order = ["input", *graph.operations, "output", CONV3, POOL], list(range(size + 2))
    edges = {*graph.edges, (size, random.randrange(size)), (random.randrange(size), size + 1)}
    random.shuffle(order)
    written = {
        "ops": [names[v] for v in order],
        "matrix": [[int((x, y) in edges) for y in order] for x in order],
    }
    assert SPACE.canonical(json.dumps(written)) == SPACE.canonical(str(written)) == graph.to_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nb101("01 12 21 23", [CONV1, CONV1]), "cycle: "),
        (nb101("01 11 12", [CONV1]), "cycle: 1→1"),
        (nb101("01 02 03 04 12 13 14 23 24 34", [CONV1] * 3), "10 edges.*allows 9"),
        (nb101("01 12 23 34 45 56 67", [POOL] * 6), "8 vertices.*allows 7"),
        (nb101("01", [CONV1]), "no path"),
        (nb101("01 12", ["conv3x3"]), "Did you mean 'conv3x3-bn-relu'"),
        (nb101("01 12", ["input"]), "one input and one output"),
        ('{"matrix": [[0,1],[0]], "ops": ["input","output"]}', "must be 2 × 2"),
        ('{"matrix": [[0,2],[0,0]], "ops": ["input","output"]}', "at matrix.0.1"),
        ('{"matrix": [[0,1],[0,0]], "op": ["input","output"]}', "Did you mean 'ops'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_cell_is_refused(text, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.build("nb101", text)


def test_hashes_and_accuracies_equal_the_official_sample(sample, data_file):
    data_file("nasbench101_accuracies.pkl.gz")
    graphs = [parse(arch) for arch in sample.arch]
    assert [official_hash(graph) for graph in graphs] == list(sample.hash)
    assert [json.loads(graph.to_text()) for graph in graphs] == list(map(json.loads, sample.arch))
    truth = BENCHMARKS["nb101/cifar10"].accuracies()
    assert (len(truth), truth.index.is_unique, truth.argmax()) == (423_624, True, 4789)
    np.testing.assert_allclose(truth[[graph.to_text() for graph in graphs]], sample.test_acc, rtol=1e-12)


@pytest.mark.parametrize("stride", [40, pytest.param(1, marks=pytest.mark.slow)])
def test_parameter_counts_equal_the_official_sample(sample, stride):
    some = sample.iloc[::stride]
    assert list(map(count_parameters, some.arch)) == list(some.trainable_params)


@pytest.mark.parametrize("arch", [INCEPTION, nb101("01", []), *(graph.to_text() for graph in SMALL[40::400])])
def test_logits_equal_nasbench_pytorchs(arch):
    peer = pytest.importorskip(
        "nasbench_pytorch.model", reason="needs `pip install --no-deps nasbench-pytorch`"
    )
    written, ours = json.loads(SPACE.canonical(arch)), harness.build("nb101", arch)
    theirs = peer.Network((written["matrix"], written["ops"]))
    # It holds a scalar, or an empty tensor, in the place of each absent layer.
    weights = [weight for weight in theirs.parameters() if weight.numel() > 1]
    torch.manual_seed(0)
    with torch.no_grad():
        for other, own in zip(weights, ours.parameters(), strict=True):
            assert (own.shape, float(own.std())) == (other.shape, pytest.approx(float(other.std()), rel=0.1))
            other.copy_(own.add_(0.1 * torch.randn_like(own)) if own.dim() == 1 else own)
        images = torch.randn(3, 3, 16, 16)
        torch.testing.assert_close(ours(images), theirs(images))
