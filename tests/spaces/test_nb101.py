"""The nb101 space must match the official table's hashes and sizes, and nasbench-pytorch's network."""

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
from harness.spaces.nb101.listing import enumerate_cells, official_hash, read_order, write_order
from harness.spaces.nb101.parsing import parse

SPACE = SPACES["nb101"]
INCEPTION = nb101("01 02 03 05 16 26 34 46 56", [CONV1, CONV3, CONV3, CONV3, POOL])
SMALL_CELLS = list(enumerate_cells(5).values())


def count_parameters(arch):
    """Count the parameters of a cell's network, which is built without memory for its weights."""
    with torch.device("meta"):
        return sum(weight.numel() for weight in SPACE.network(SPACE.canonical(arch), 10).parameters())


def cell_texts(official_rows):
    """Write the cell of each row of the official sample as JSON. A row has its matrix as a string of bits."""
    texts = []
    for bits, operations in zip(official_rows.adjacency, official_rows.ops, strict=True):
        matrix = np.array(list(bits), int).reshape(math.isqrt(len(bits)), -1)
        texts.append(json.dumps({"matrix": matrix.tolist(), "ops": operations.split(",")}))
    return texts


def test_published_counts_and_hash():
    assert [len(enumerate_cells(size)) for size in (2, 3, 4, 5)] == [1, 7, 91, 2532]
    assert official_hash(parse(INCEPTION)) == "28cfc7874f6d200472e1a9dcd8650aa0"
    assert count_parameters(INCEPTION) == 2_694_282
    assert len(SPACE.layout(INCEPTION).places) == 74
    assert count_parameters(nb101("01", [])) == 882_570


@pytest.mark.parametrize("vertices", [5, pytest.param(7, marks=pytest.mark.slow)])
def test_the_shipped_order_is_that_of_the_hashes(tmp_path, vertices):
    enumerated = [graph.to_text() for _, graph in sorted(enumerate_cells(vertices).items())]
    write_order(tmp_path / "order.parquet", vertices)
    assert read_order(tmp_path / "order.parquet") == enumerated

    shipped_order = read_order()
    assert len(set(shipped_order)) == 423_624
    enumerated_set = set(enumerated)
    assert [arch for arch in shipped_order if arch in enumerated_set] == enumerated
    hashes = [official_hash(parse(arch)) for arch in shipped_order[::2000]]
    assert hashes == sorted(hashes)


def test_sizes_in_bulk_equal_sizes_one_by_one():
    archs = [graph.to_text() for graph in SMALL_CELLS[::7]]
    assert SPACE.sizes_of_many(archs, 10).tolist() == [list(SPACE.sizes(arch, 10)) for arch in archs]
    assert SPACE.sizes_of_many([], 10).shape == (0, 2)


@given(st.sampled_from(SMALL_CELLS), st.randoms())
def test_every_spelling_of_a_cell_gives_the_enumerated_one(graph, rng):
    """The cell gets one vertex that nothing feeds and one that nothing reads, and is then shuffled."""
    size = graph.output + 1
    names = ["input", *graph.operations, "output", CONV3, POOL]
    edges = {*graph.edges, (size, rng.randrange(size)), (rng.randrange(size), size + 1)}
    order = list(range(size + 2))
    rng.shuffle(order)
    written = {
        "ops": [names[vertex] for vertex in order],
        "matrix": [[int((source, target) in edges) for target in order] for source in order],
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


@pytest.mark.parametrize("stride", [20, pytest.param(1, marks=pytest.mark.slow)])
def test_hashes_sizes_and_accuracies_equal_the_official_sample(expected, data_file, stride):
    data_file("nasbench101_accuracies.pkl.gz")
    rows = expected("nb101_sample").iloc[::stride]
    texts = cell_texts(rows)
    graphs = [parse(text) for text in texts]
    archs = [graph.to_text() for graph in graphs]
    assert [official_hash(graph) for graph in graphs] == list(rows.hash)
    assert [json.loads(arch) for arch in archs] == [json.loads(text) for text in texts]
    assert [SPACE.sizes(arch, 10).params for arch in archs] == list(rows.trainable_params)

    truth = BENCHMARKS["nb101/cifar10"].accuracies()
    assert len(truth) == 423_624
    assert truth.index.is_unique
    assert truth.argmax() == 4789
    np.testing.assert_allclose(truth[archs], rows.test_acc, rtol=1e-12)


@pytest.mark.parametrize("stride", [400, pytest.param(1, marks=pytest.mark.slow)])
def test_the_networks_parameter_counts_equal_the_official_sample(expected, stride):
    rows = expected("nb101_sample").iloc[::stride]
    assert [count_parameters(text) for text in cell_texts(rows)] == list(rows.trainable_params)


@pytest.mark.parametrize(
    "arch", [INCEPTION, nb101("01", []), *(graph.to_text() for graph in SMALL_CELLS[40::400])]
)
def test_logits_equal_nasbench_pytorchs(arch):
    nasbench_pytorch = pytest.importorskip(
        "nasbench_pytorch.model", reason="needs `pip install --no-deps nasbench-pytorch`"
    )
    cell = json.loads(SPACE.canonical(arch))
    model = harness.build("nb101", arch)
    reference = nasbench_pytorch.Network((cell["matrix"], cell["ops"]))
    # The reference holds a scalar, or an empty tensor, in the place of each absent layer.
    reference_weights = [weight for weight in reference.parameters() if weight.numel() > 1]
    torch.manual_seed(0)
    with torch.no_grad():
        for reference_weight, weight in zip(reference_weights, model.parameters(), strict=True):
            assert weight.shape == reference_weight.shape
            assert float(weight.std()) == pytest.approx(float(reference_weight.std()), rel=0.1)
            if weight.dim() == 1:  # Scales and biases are moved, so that a swapped batch norm shows.
                weight.add_(0.1 * torch.randn_like(weight))
            reference_weight.copy_(weight)
        images = torch.randn(3, 3, 16, 16)
        torch.testing.assert_close(model(images), reference(images))
