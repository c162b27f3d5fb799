"""These tests compare reports, and asv's result files, with copies that were changed on purpose."""

import json
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from blank_figures import save_blank_figures

import harness
from harness.core.files import shipped_folder
from harness.proxies import PROXIES


@pytest.fixture
def compare(command):
    """Copy the shipped baseline to base/ and new/, and return a function that compares the two."""
    for name in ("base", "new"):
        shutil.copytree(shipped_folder("baselines") / "quickstart", name)

    def run(*options):
        code, printed, errors = command("compare", "base", "new", *options)
        return code, printed + errors

    return run


def shift_columns(kind, method, **shifts):
    """Add to the given columns of one method's row, in the new report's CSV file of that kind."""
    table = pd.read_csv(f"new/tables/{kind}.csv")
    for column, shift in shifts.items():
        table.loc[table.method == method, column] += shift
    table.to_csv(f"new/tables/{kind}.csv", index=False)


def change_provenance(edit):
    """Rewrite the new report's provenance.json, after `edit` has changed its content in place."""
    provenance = json.loads(Path("new/provenance.json").read_bytes())
    edit(provenance)
    Path("new/provenance.json").write_text(json.dumps(provenance))


@pytest.mark.parametrize(
    ("kind", "method", "shifts", "options", "code", "text"),
    [
        ("ranking", "snip", {"kendall": -0.005, "seconds_per_arch": 9}, [], 0, "no regression"),
        ("ranking", "snip", {"kendall": -0.02}, [], 0, "snip, kendall | moved"),
        ("ranking", "snip", {"kendall": -0.02}, ["--strict"], 1, "snip, kendall | regression"),
        ("ranking", "snip", {"spearman": -0.2}, [], 1, "snip, spearman | regression"),
        ("ranking", "snip", {"spearman": 0.2}, [], 0, "comparison: improved, with no regression"),
        ("ranking", "snip", {"spearman": 0.2}, ["--either-way"], 1, "snip, spearman | regression"),
        ("ranking", "snip", {"spearman": -0.2}, ["--tolerance", 0.3], 0, "more than 0.3"),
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
    shift_columns(kind, method, **shifts)
    exit_code, printed = compare(*options)
    assert exit_code == code
    assert text in printed


def test_an_improvement_hides_neither_another_rows_regression_nor_another_tables_protocol(compare):
    shift_columns("ranking", "snip", kendall=0.3)
    change_provenance(lambda provenance: provenance["searches"][0].update(epochs=500))
    code, printed = compare()
    assert (code, printed.splitlines()[0]) == (2, "# nas-harness comparison: could not compare")
    shift_columns("ranking", "meco", kendall=-0.2)
    code, printed = compare()
    assert (code, printed.splitlines()[0]) == (1, "# nas-harness comparison: regression")
    assert printed.index("meco, kendall | regression") < printed.index("snip, kendall | improved")


def test_a_new_row_is_escaped_and_only_a_vanished_one_is_a_regression(compare):
    table = pd.read_csv("new/tables/ranking.csv")
    pd.concat([table, table[:1].assign(method="<script>")]).to_csv("new/tables/ranking.csv")
    assert compare()[0] == 0
    assert "&lt;script&gt;" in Path("reports/comparison/comparison.html").read_text(encoding="utf-8")
    table[table.method != "zen"].to_csv("new/tables/ranking.csv")
    code, printed = compare()
    assert code == 1
    assert "zen | vanished" in printed


@pytest.mark.parametrize("key", ["images_digest", "truth_checksum", "sample_digest", "seeds"])
def test_other_data_or_protocol_is_not_comparable(compare, key):
    shift_columns("ranking", "snip", kendall=0.5)
    change_provenance(lambda provenance: provenance["tables"][0].update({key: "other"}))
    code, printed = compare()
    assert code == 2
    assert f"the runs differ in {key}" in printed


def test_a_table_that_is_in_only_one_report_is_named_with_the_reason(compare):
    change_provenance(lambda provenance: provenance.update(searches=[]))
    code, printed = compare()
    assert code == 1
    assert "digits | vanished" in printed
    skipped = {"suite": "quickstart", "benchmark": "digits", "reason": ""}
    change_provenance(lambda provenance: provenance.update(not_run=[skipped]))
    code, printed = compare()
    assert code == 2
    assert "data was missing" in printed
    change_provenance(lambda provenance: provenance["tables"][0].update(suite="another"))
    code, printed = compare()
    assert code == 2
    assert "no table in common" in printed
    assert "appeared" in printed


def test_a_single_search_on_another_processor_proves_nothing(compare):
    shift_columns("search", "darts2", accuracy=-0.3)
    change_provenance(lambda provenance: provenance["searches"][0].update(trained_on=["another"]))
    code, printed = compare()
    assert code == 0
    assert "other hardware" in printed


@pytest.mark.parametrize("file", ["provenance.json", "tables/ranking.csv"])
def test_a_damaged_or_absent_file_cannot_be_compared(compare, file):
    Path("new", file).write_text("[1, 2]")
    code, printed = compare()
    assert code == 2
    assert "damaged" in printed
    Path("new", file).unlink()
    assert compare()[0] == 2


def test_a_planted_change_to_a_proxy_is_flagged(write_suite, command, monkeypatch):
    """The planted change keeps the batch norms in synflow, a mistake that other libraries have made."""
    save_blank_figures(monkeypatch)
    suite = write_suite(architectures=8, methods=["synflow"], timed_architectures=1)
    harness.run(suite, out="base", store="base-store", workers=1)
    monkeypatch.setitem(PROXIES, "synflow", replace(PROXIES["synflow_bn"], name="synflow"))
    harness.run(suite, out="new", store="new-store", workers=1)
    code, printed, _ = command("compare", "base", "new", "--strict")
    assert code == 1
    assert "synflow, kendall | regression" in printed
    assert "params" not in printed


def write_asv_file(name, seconds, cpu="one", tau=0.5):
    """Write a result file as asv 0.6 does, with null for a failed benchmark and NaN for a skipped one."""
    columns = ["result", "params", "version", "stats_q_25", "stats_q_75"]
    quartiles = [[None if seconds is None else seconds * share, None] for share in (0.95, 1.05)]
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
def test_a_change_in_speed_gets_its_verdict_and_exit_code(compare, new, code, text):
    exit_code, printed = compare("--asv", write_asv_file("base.json", 1), write_asv_file("new.json", **new))
    assert exit_code == code
    assert text in printed


def test_the_start_up_benchmark_leaves_standard_output_to_asv(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.overheads import StartUp

    exec(textwrap.dedent(StartUp().timeraw_help()))
    assert capsys.readouterr().out == ""
