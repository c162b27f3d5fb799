"""The nb201 space must match NAS-Bench-201's texts, parameter counts and network."""

import ast
import copy
import itertools

import cells
import pytest
import torch

import harness
from harness.spaces import SPACES
from harness.spaces.nb201.cell import KERNEL_SIZES, all_cells, from_naslib, to_text

SPACE = SPACES["nb201"]


def count_parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_every_cell_keeps_its_text_and_has_one_naslib_code():
    assert [SPACE.canonical(arch) for arch in cells.ALL] == cells.ALL
    assert {from_naslib(codes) for codes in itertools.product(range(5), repeat=6)} == set(cells.ALL)
    assert sorted(all_cells()) == sorted(cells.ALL)
    assert len(set(cells.ALL)) == 15_625


def test_naslib_edge_order():
    assert from_naslib((4, 0, 3, 1, 4, 3)) == (
        "|avg_pool_3x3~0|+|skip_connect~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|nor_conv_1x1~2|"
    )


def test_naslib_codes_match_the_published_table(expected):
    table = expected("nb201")
    assert [from_naslib(ast.literal_eval(codes)) for codes in table.naslib_tuple] == list(table.arch_str)


def test_spaces_and_the_order_of_inputs_do_not_matter():
    shuffled = (
        " |nor_conv_3x3~0| + |avg_pool_3x3~1|nor_conv_1x1~0|+|skip_connect~2|skip_connect~0|nor_conv_3x3~1|\r"
    )
    assert SPACE.canonical(shuffled) == cells.MIXED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (cells.MIXED.replace("avg_pool", "avgpool"), "edge 1→2.*Did you mean 'avg_pool_3x3'"),
        (cells.MIXED.replace("~2", "~3"), "vertex 3"),
        (cells.MIXED.replace("avg_pool_3x3~1|", ""), "vertex 2"),
        ("|none~0|", "not an nb201 architecture"),
        ("", "not an nb201 architecture"),
    ],
)
def test_a_bad_architecture_names_the_place(text, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.build("nb201", text)


@pytest.mark.parametrize(
    ("operations", "count"),
    [
        (["skip_connect"] * 6, 73_306),
        (["nor_conv_3x3"] * 6, 1_531_546),
        (["nor_conv_3x3", "none"] * 3, 802_426),
    ],
)
def test_published_parameter_counts(operations, count):
    assert count_parameters(harness.build("nb201", to_text(operations))) == count


@pytest.mark.parametrize(("task", "classes"), [("cifar10", 10), ("cifar100", 100), ("imagenet16", 120)])
def test_parameter_counts_equal_the_official_table(expected, task, classes):
    table = expected("nb201")
    # A count depends only on how many of each convolution a cell has, so one cell stands for each mix.
    convolution_counts = [table.arch_str.str.count(name) for name in KERNEL_SIZES]
    for position, (_, group) in enumerate(table.groupby(convolution_counts)):
        arch = group.arch_str.iloc[0]
        (official_count,) = set(group[f"{task}_params"])
        assert SPACE.sizes(arch, classes).params == official_count
        if position % 7 == 1:  # Building takes time, so only some mixes are built.
            assert count_parameters(harness.build("nb201", arch, classes)) == official_count


@pytest.mark.parametrize("arch", [*cells.NAMED.values(), *cells.ALL[700::3000]])
def test_logits_equal_the_official_network(arch):
    models = pytest.importorskip("xautodl.models", reason="needs `pip install --no-deps xautodl`")
    official = models.get_cell_based_tiny_net(
        {"name": "infer.tiny", "C": 16, "N": 5, "arch_str": arch, "num_classes": 7}
    )
    model = harness.build("nb201", arch, classes=7)
    torch.manual_seed(0)
    with torch.no_grad():
        for official_weight, weight in zip(official.parameters(), model.parameters(), strict=True):
            assert official_weight.shape == weight.shape
            if weight.dim() == 1:  # Scales and biases are moved, so that a swapped norm or dead branch shows.
                weight.add_(0.1 * torch.randn_like(weight))
            official_weight.copy_(weight)
        images = torch.randn(3, 3, 32, 32)
        for training in (True, False):
            _, official_logits = official.train(training)(images)
            torch.testing.assert_close(model.train(training)(images), official_logits)


def test_weights_depend_on_the_architecture_and_seed_alone():
    def stem_weights(arch, seed):
        return next(harness.build("nb201", arch, seed=seed).parameters())

    first = stem_weights(cells.MIXED, 0)
    rng_state = torch.get_rng_state()
    assert not torch.equal(first, stem_weights(cells.MIXED, 1))
    assert not torch.equal(first, stem_weights(cells.DEEP, 0))
    assert torch.equal(rng_state, torch.get_rng_state())
    torch.rand(5)
    assert torch.equal(first, stem_weights(cells.MIXED, 0))


@pytest.mark.parametrize("arch", cells.NAMED.values(), ids=cells.NAMED)
def test_the_layout_has_one_place_for_each_node(arch):
    layout = SPACE.layout(arch)
    modules = harness.build("nb201", arch).modules()
    nodes = [module for module in modules if isinstance(module, torch.nn.Conv2d | torch.nn.Linear)]
    assert len(set(layout.places)) == len(nodes) == 8 + 15 * arch.count("conv")
    assert layout.stages == (19,)
    assert layout.slots == 6
    assert layout.places[-1] == (0, 18, 0)


def test_a_convolution_sits_in_its_edges_slot():
    assert [slot for _, segment, slot in SPACE.layout(cells.MIXED).places if segment == 1] == [0, 1, 4]


def test_a_copy_of_the_space_lays_out_a_shallower_network():
    shallow = copy.copy(SPACE)
    shallow.cells_per_stage = 1
    modules = SPACE.network_for_images(cells.MIXED, (8, 8, 1), 2, "compact").modules()
    nodes = [module for module in modules if isinstance(module, torch.nn.Conv2d | torch.nn.Linear)]
    assert len(shallow.layout(cells.MIXED).places) == len(nodes)
