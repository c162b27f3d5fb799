"""A number that no run could honour is refused at once, and the message gives the limit."""

import pytest

import harness
from harness.commands.loading import load_suite

THOUSAND_SEEDS = list(range(1000))


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({"seeds": [10**30]}, "9223372036854775807"),
        ({"sample_seed": 10**30}, "9223372036854775807"),
        ({"proxy_seeds": THOUSAND_SEEDS, "batch_seeds": THOUSAND_SEEDS}, "limit is 1,000"),
        ({"proxy_seeds": THOUSAND_SEEDS, "seeds": THOUSAND_SEEDS}, "limit is 10,000"),
        ({"methods": [{"name": "parzc", "steps": 10**12, "labels": [4]}]}, "1000000"),
    ],
)
def test_a_ranking_suite_refuses_a_huge_number(write_suite, keys, limit):
    with pytest.raises(harness.HarnessError, match=limit):
        load_suite(write_suite(**keys))


@pytest.mark.parametrize(
    ("kind", "key", "limit"),
    [
        ("search", "epochs: 1000000000000", "100000"),
        ("search", "retrain_epochs: 1000000000000", "100000"),
        ("truth", "retrain_epochs: 1000000000000", "100000"),
        ("truth", f"seeds: [1, {10**30}]", "9223372036854775807"),
    ],
)
def test_a_suite_that_trains_refuses_a_huge_number(tmp_path, kind, key, limit):
    path = tmp_path / "huge.yaml"
    path.write_text(f"kind: {kind}\ndatasets: [digits]\n{key}\n")
    with pytest.raises(harness.HarnessError, match=rf"\b{limit}\b"):
        load_suite(path)


def test_the_python_functions_refuse_a_huge_number():
    with pytest.raises(harness.HarnessError, match=r"\b100000\b"):
        harness.search("digits", epochs=10**12)
    with pytest.raises(harness.HarnessError, match="1,000,000"):
        harness.build("macro", "22212220", classes=10**12)
