import json
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.core.files import shipped
from harness.proxies import PROXIES


@pytest.fixture
def compare(command):
    """Compares the shipped baseline, in base/, with a copy of it in new/."""
    for name in ("base", "new"):
        shutil.copytree(shipped("baselines") / "quickstart", name)

    def run(*options):
        code, printed, errors = command("compare", "base", "new", *options)
        return code, printed + errors

    return run


def change(kind, method, **shifts):
    table = pd.read_csv(f"new/tables/{kind}.csv")
    for column, shift in shifts.items():
        table.loc[table.method == method, column] += shift
    table.to_csv(f"new/tables/{kind}.csv", index=False)


def change_provenance(edit):
    provenance = json.loads(Path("new/provenance.json").read_bytes())
    edit(provenance)
    Path("new/provenance.json").write_text(json.dumps(provenance))


@pytest.mark.parametrize(
    ("kind", "method", "shifts", "options", "code", "text"),
    [
        ("ranking", "snip", {"kendall": -0.005, "seconds_per_arch": 9}, [], 0, "no regression"),
        ("ranking", "snip", {"kendall": -0.02}, [], 0, "snip, kendall | moved"),
        ("ranking", "snip", {"kendall": -0.02}, ["--strict"], 1, "snip, kendall | regression"),
        ("ranking", "snip", {"spearman": 0.2}, [], 1, "snip, spearman | regression"),
        ("ranking", "snip", {"spearman": 0.2}, ["--tolerance", 0.3], 0, "more than 0.3"),
        ("ranking", "snip", {"kendall": float("nan")}, [], 1, "undefined"),
        ("ranking", "snip", {"failed": 1}, [], 1, "snip, failed | regression"),
        ("ranking", "snip", {"kendall": -0.5, "batch_size": 48}, [], 2, "differ in batch_size"),
        ("search", "darts2", {"auc": -0.3}, [], 1, "darts2, auc | regression"),
        ("search", "darts2", {"passes": 1}, [], 1, "darts2, passes | regression"),
    ],
)
def test_drift_is_judged_by_the_tolerance_and_the_interval(
    compare, kind, method, shifts, options, code, text
):
    change(kind, method, **shifts)
    exited, printed = compare(*options)
    assert (exited, text in printed) == (code, True)


def test_rows_that_appear_or_vanish_and_users_text(compare):
    table = pd.read_csv("new/tables/ranking.csv")
    pd.concat([table, table[:1].assign(method="<script>")]).to_csv("new/tables/ranking.csv")
    assert compare()[0] == 0
    assert "&lt;script&gt;" in Path("reports/comparison/comparison.html").read_text(encoding="utf-8")
    table[table.method != "zen"].to_csv("new/tables/ranking.csv")
    code, printed = compare()
    assert (code, "zen | vanished" in printed) == (1, True)


@pytest.mark.parametrize("key", ["images_digest", "truth_checksum", "sample_digest", "seeds"])
def test_other_data_or_protocol_is_not_comparable(compare, key):
    change("ranking", "snip", kendall=-0.5)
    change_provenance(lambda provenance: provenance["tables"][0].update({key: "other"}))
    code, printed = compare()
    assert (code, f"the runs differ in {key}" in printed) == (2, True)


def test_a_single_search_on_another_processor_proves_nothing(compare):
    change("search", "darts2", accuracy=-0.3)
    change_provenance(lambda provenance: provenance["searches"][0].update(trained_on=["another"]))
    code, printed = compare()
    assert (code, "other hardware" in printed) == (0, True)


@pytest.mark.parametrize("file", ["provenance.json", "tables/ranking.csv"])
def test_a_damaged_or_absent_file_cannot_be_compared(compare, file):
    Path("new", file).write_text("[1, 2]")
    code, printed = compare()
    assert (code, "damaged" in printed) == (2, True)
    Path("new", file).unlink()
    assert compare()[0] == 2


def test_a_planted_change_to_a_proxy_is_flagged(write_suite, command, monkeypatch):
    """synflow gets its batch norms back, a slip that other libraries have made."""
    suite = write_suite(architectures=30, methods=["synflow"], timed_architectures=1)
    harness.run(suite, out="base", store="base-store", workers=1)
    monkeypatch.setitem(PROXIES, "synflow", replace(PROXIES["synflow_bn"], name="synflow"))
    harness.run(suite, out="new", store="new-store", workers=1)
    code, printed, _ = command("compare", "base", "new")
    assert (code, "synflow, kendall | regression" in printed, "params" in printed) == (1, True, False)


def asv_file(name, seconds, cpu="one", tau=0.5):
    """In asv 0.6's format: null for a benchmark that raised, and NaN for one that was skipped."""
    columns = ["result", "params", "version", "stats_q_25", "stats_q_75"]
    quartiles = [[seconds and seconds * share, None] for share in (0.95, 1.05)]
    results = {
        "a.B.time_c": [[seconds, float("nan")], [["'x'", "'y'"]], "v1", *quartiles],
        "a.B.track_d": [[tau], [], "v1"],
    }
    Path(name).write_text(json.dumps({"params": {"cpu": cpu}, "result_columns": columns, "results": results}))
    return name


@pytest.mark.parametrize(
    ("new", "code", "text"),
    [
        ({"seconds": 1.2}, 0, "2 same"),
        ({"seconds": 2}, 1, "time_c('x') | regression | 1 s | 2 s | × 2.00"),
        ({"seconds": 0.5}, 0, "improved"),
        ({"seconds": None}, 2, "broken"),
        ({"seconds": 2, "cpu": "two"}, 0, "not comparable: other hardware"),
        ({"seconds": 1, "tau": 0.55}, 1, "track_d | regression"),
    ],
)
def test_speed(compare, new, code, text):
    exited, printed = compare("--asv", asv_file("base.json", 1), asv_file("new.json", **new))
    assert (exited, text in printed) == (code, True)


def test_the_start_up_benchmark_leaves_standard_output_to_asv(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.overheads import StartUp

    exec(textwrap.dedent(StartUp().timeraw_help()))
    assert capsys.readouterr().out == ""
