"""A built-in name always means the built-in method."""

from pathlib import Path

import pandas as pd
import pytest

import harness


@pytest.mark.parametrize("name", ["snip", "vkdnw", "jdr"])
def test_a_plug_in_with_a_built_in_name_is_asked_for_another(name, write_suite):
    source = f"import harness\n@harness.ranker(proxies=['params'])\ndef {name}(scores): return -scores.params"
    Path("own.py").write_text(source)
    with pytest.raises(harness.HarnessError, match="Rename"):
        harness.run(write_suite(plugins=["own.py"], methods=[name]), out=None)


def test_a_column_of_scores_with_a_built_in_name_is_shown_with_its_file(write_suite):
    cells = harness.sample("nb201/cifar10-analog", 10)
    pd.DataFrame({"arch": cells, "mine": range(10), "vkdnw": range(10)}).to_csv("own.csv", index=False)
    table = harness.run(write_suite(methods=["own.csv"]), out=None)["ranking"]
    assert list(table.method[:2]) == ["mine", "vkdnw (own.csv)"]
