"""A method that came after the first release leaves its name to the users who had it."""

from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.proxies import PROXIES
from harness.rankers import RANKERS, SEQUENTIAL
from harness.searchers import SEARCHERS

RELEASED = """params flops l2_norm plain grad_norm snip grasp fisher synflow synflow_bn zico dss
jacov epe_nas nwot zen meco swap az_expressivity az_progressivity az_trainability
random parzc gp lookup evolution darts1 darts2 milenas resnet18"""


def test_each_later_name_that_a_function_could_have_yields():
    methods = {**PROXIES, **RANKERS, **SEQUENTIAL, **SEARCHERS}
    held = {name for name, its in methods.items() if name.isidentifier() and not its.yields_name}
    assert held == set(RELEASED.split())


@pytest.mark.parametrize("name", ["vkdnw", "jdr"])
def test_a_plug_in_keeps_it(name, write_suite, command):
    source = f"import harness\n@harness.ranker(proxies=['params'])\ndef {name}(scores): return -scores.params"
    Path("own.py").write_text(source)
    taus = harness.run(write_suite(plugins=["own.py"], methods=[name]), out=None)["ranking"].set_index(
        "method"
    )
    assert taus.kendall[name] == pytest.approx(-taus.kendall["params"])
    assert ("vkdnw" in PROXIES, "vkdnw" in RANKERS) == (True, False)
    assert command("list", "--plugin", "own.py")[0] == 0


def test_so_does_a_column_of_scores(write_suite):
    cells = harness.sample("nb201/cifar10-analog", 10)
    pd.DataFrame({"arch": cells, "vkdnw": range(10), "snip": range(10)}).to_csv("own.csv", index=False)
    table = harness.run(write_suite(methods=["own.csv"]), out=None)["ranking"]
    assert list(table.method[:2]) == ["vkdnw", "snip (own.csv)"]
