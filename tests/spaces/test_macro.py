"""The macro space must match NAS-Bench-Macro's table, and must not take mere numbers for its own."""

import json
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.tables.headers import recognise_space
from harness.spaces import SPACES

SPACE = SPACES["macro"]


def test_there_are_3969_distinct_networks():
    archs = SPACE.candidates([], None)
    assert len(archs) == 6561
    assert len({SPACE.equivalence_key(arch) for arch in archs}) == 3969


def test_sizes_and_equal_networks_are_the_benchmarks(data_file):
    table = pd.DataFrame(json.loads(data_file("nas-bench-macro_cifar10.json").read_text())).T
    published_sizes = list(zip(table.params, table.flops, strict=True))
    assert [SPACE.sizes(arch, 10) for arch in table.index] == published_sizes
    truth = BENCHMARKS["macro/cifar10"].accuracies()
    assert (truth.max(), truth["22212220"]) == pytest.approx((93.127, 93.127), abs=1e-3)
    assert (truth.groupby(SPACE.equivalence_key).nunique() == 1).all()


@pytest.mark.parametrize("spelling", ["02012100", 2012100, 2012100.0, (0, 2, 0, 1, 2, 1, 0, 0), "'02012100'"])
def test_other_spellings_give_the_same_network(spelling):
    assert str(harness.build("macro", spelling)) == str(harness.build("macro", "02012100"))


@pytest.mark.parametrize(
    "text", ["02012103", "0201210", "020121000", "[0, 1]", "-1", "[10, 1, 1, 1, 1, 1, 1, 1]"]
)
def test_a_bad_architecture_is_refused(text):
    with pytest.raises(harness.HarnessError, match="eight digits"):
        SPACE.canonical(text)


@pytest.mark.parametrize(
    ("column", "space"),
    [
        ("02012100 22212220 11111221 00011110", SPACE),
        ("20211012 20211013 20211020 20211021", None),
        ("00000000 00000001 00000002 00000010", None),
        ("10000000 20000000 12000000", None),
    ],
)
def test_mere_numbers_are_not_taken_for_it(column, space):
    assert recognise_space(column.split()) is space


def test_a_plug_in_may_not_take_the_name(command):
    Path("plugin.py").write_text(
        "import harness, torch\n@harness.space()\n"
        "def macro(arch, classes):\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, classes))\n"
    )
    code, _, errors = command("score", "macro", "any", "--proxies=params", "--plugin=plugin.py")
    assert code == 2
    assert "rename" in errors.lower()
