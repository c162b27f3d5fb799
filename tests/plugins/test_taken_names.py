"""A built-in name always means the built-in method."""

from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.plugins.loading import plugged_in


@pytest.mark.parametrize("name", ["snip", "jdr", "evolution"])
def test_a_plug_in_with_a_built_in_name_is_asked_for_another(name, write_suite):
    source = f"import harness\n@harness.ranker(proxies=['params'])\ndef {name}(scores): return -scores.params"
    Path("mine.py").write_text(source)
    with pytest.raises(harness.HarnessError, match="Rename"):
        harness.run(write_suite(plugins=["mine.py"], methods=[name]), out=None)


def test_an_optimizer_cannot_take_a_proxys_name():
    Path("mine.py").write_text("import harness\n@harness.optimizer\ndef snip(search): ...")
    with pytest.raises(harness.HarnessError, match="Rename"), plugged_in("mine.py"):
        pass


def test_a_column_of_scores_with_a_built_in_name_is_shown_with_its_file(write_suite):
    cells = harness.sample("nb201/cifar10-analog", 10)
    pd.DataFrame({"arch": cells, "mine": range(10), "vkdnw": range(10)}).to_csv("scores.csv", index=False)
    table = harness.run(write_suite(methods=["scores.csv"], seeds=[0], timed_architectures=1), out=None)[
        "ranking"
    ]
    assert list(table.method[:2]) == ["mine", "vkdnw (scores.csv)"]
