"""These tests check that no command changes a file that it did not write."""

import json
import os
import shutil
import sys
from itertools import product
from pathlib import Path

import cells
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from small_images import write_npz
from snapshots import snapshot

import harness
from harness.core.outputs import RECORD
from harness.execution.worker import Worker
from harness.spaces import SPACES
from harness.spaces.nb201.cell import to_text
from harness.training.batches import BatchLoader

REPORT_FILES = [
    "report.md",
    "report.html",
    "results.json",
    "provenance.json",
    "tables/scores.csv",
    "tables/paper.tex",
]
SEARCH_FILES = [
    "report.html",
    "cell.pdf",
    "search.json",
    "model.safetensors",
    "checkpoints/model.safetensors",
]
COMPARISON_FILES = ["comparison.md", "comparison.html"]
DISCOVERY_FILES = ["suite.yaml", "discovered.py", "fitted.txt"]
UNRELATED_FILES = [
    "notes.md",
    "figures/overview.pdf",
    "tables/mine.csv",
    "checkpoints/last.pt",
    "earlier-1/cell.pdf",
]
EVALUATE = ["evaluate", "scores.csv", "--truth", "truth.csv"]
SEARCH = ["search", "images.npz", "--method", "random", "--retrain-epochs", 1]


@pytest.fixture(autouse=True)
def _inputs(write_suite):
    for name, column in (("scores.csv", "mine"), ("truth.csv", "accuracy")):
        pd.DataFrame({"arch": cells.ALL[-4:], column: [50, 70, 60, 80]}).to_csv(name, index=False)
    write_suite(benchmarks=["truth.csv"], methods=["params"], architectures=4)
    write_npz("images.npz")


@pytest.fixture
def blank_figures(monkeypatch):
    """Save every figure as an empty picture, since drawing would take most of a test's time."""
    blank = b'<svg xmlns="http://www.w3.org/2000/svg"></svg>'
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **options: file.write(blank))


@pytest.fixture(scope="module")
def _report_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache") / "report"


@pytest.fixture
def copy_report(_report_cache, command, blank_figures):
    """Return a function that puts the report of EVALUATE in a folder. The command runs once for all tests."""

    def copy(folder):
        if not _report_cache.exists():
            assert command(*EVALUATE, "--out", _report_cache)[0] == 0
        shutil.copytree(_report_cache, folder)

    return copy


def write_users_files(folder, names):
    """Write files that no command wrote under these names, and return a snapshot of the folder."""
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(json.dumps({"mine": name}))
    return snapshot(folder)


@pytest.mark.parametrize(
    ("arguments", "outputs"),
    [
        (["run", "small.yaml"], REPORT_FILES),
        (["report", "first"], REPORT_FILES),
        (EVALUATE, REPORT_FILES),
        (["compare", "first", "first"], COMPARISON_FILES),
        (SEARCH, SEARCH_FILES),
    ],
)
def test_among_random_files_a_command_names_those_in_its_way_and_leaves_all_as_they_were(
    arguments, outputs, command, copy_report, monkeypatch
):
    if "first" in arguments:
        copy_report("first")
    names = sorted({*REPORT_FILES, *SEARCH_FILES, *COMPARISON_FILES, *DISCOVERY_FILES, *UNRELATED_FILES})
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "run", lambda *_: pytest.fail("work began before the refusal"))
        patch.setattr(BatchLoader, "epoch", lambda *_: pytest.fail("work began before the refusal"))
        for seed in range(2):
            rng = np.random.default_rng(seed)
            out = f"out-{seed}"
            users_files = write_users_files(out, [*rng.choice(names, 16), rng.choice(outputs)])
            code, printed, errors = command(*arguments, "--out", out)
            assert (code, printed, snapshot(out)) == (2, "", users_files)
            named_in_error = {name for name in users_files if str(Path(out, name)) in errors}
            assert named_in_error == users_files.keys() & outputs
    users_files = write_users_files("shared", set(names) - set(outputs))
    assert command(*arguments, "--out", "shared")[0] == 0
    assert snapshot("shared").items() > users_files.items()


def test_discover_refuses_the_place_of_its_suite_and_its_report_before_any_work(command):
    pd.DataFrame({"arch": cells.ALL[::400], "accuracy": np.arange(40) + 50}).to_csv("many.csv", index=False)
    users_files = write_users_files("out", [*DISCOVERY_FILES, "report.md"])
    code, _, errors = command("discover", "many.csv", "--out", "out")
    assert (code, snapshot("out"), Path(".nas-harness").exists()) == (2, users_files, False)
    assert all(word in errors for word in [*users_files, "--overwrite"])


def test_discover_overwrites_when_told_and_judges_on_no_function_that_it_fitted(command, blank_figures):
    without_convolutions = [
        to_text(edges) for edges in product(["none", "skip_connect", "avg_pool_3x3"], repeat=6)
    ]
    pd.DataFrame({"arch": without_convolutions[::30], "accuracy": np.arange(25) + 50}).to_csv(
        "many.csv", index=False
    )
    write_users_files("out", ["suite.yaml", "report.md"])
    assert command("discover", "many.csv", "--proposals", 1, "--out", "out", "--overwrite")[0] == 0
    fitted = set(map(SPACES["nb201"].equivalence_key, Path("out/fitted.txt").read_text().split()))
    judged = pd.read_csv("out/tables/scores.csv").arch
    assert fitted.isdisjoint(map(SPACES["nb201"].equivalence_key, judged))
    assert len(judged) < 12  # So some of the 12 that were held out were equivalent to a fitted one.


def test_discover_refuses_a_table_whose_architectures_all_compute_one_function(command):
    disconnected = [arch for arch in cells.ALL if arch.endswith("|none~0|none~1|none~2|")]
    pd.DataFrame({"arch": disconnected[:20], "accuracy": np.arange(20) + 50}).to_csv("dead.csv", index=False)
    code, _, errors = command("discover", "dead.csv", "--out", "out")
    assert (code, "only 0 of the 10" in errors, Path("out").exists()) == (2, True, False)


def test_a_command_never_replaces_its_own_input(command, copy_report, write_suite):
    copy_report("out")
    before = snapshot("out")
    table = "out/tables/scores.csv"
    suite = write_suite(benchmarks=[table], methods=["params"], architectures=4)
    for arguments in (["evaluate", "scores.csv", "--truth", table], ["run", suite]):
        code, _, errors = command(*arguments, "--out", Path("out").absolute())
        assert (code, "scores.csv (an input" in errors, snapshot("out")) == (2, True, before)

    Path("tables").mkdir()
    shutil.copy("scores.csv", "tables")
    with pytest.raises(harness.HarnessError, match="an input"):
        harness.evaluate("tables/scores.csv", "truth.csv", out=".")


def test_a_users_overview_figure_is_in_the_way_only_of_a_report_that_has_one(command):
    shutil.copy("truth.csv", "other.csv")
    write_users_files("out", ["figures/overview.pdf"])
    code, _, errors = command(*EVALUATE, "--truth", "other.csv", "--out", "out")
    assert (code, "overview.pdf" in errors) == (2, True)


def test_report_renews_the_pages_from_edited_results_and_leaves_those_alone(command, copy_report):
    copy_report("out")
    edited = Path("out/results.json").read_text(encoding="utf-8").replace('"mine"', '"renamed"')
    Path("out/results.json").write_text(edited, encoding="utf-8")
    assert command("report", "out")[0] == 0
    assert "renamed" in Path("out/report.md").read_text(encoding="utf-8")
    assert "results.json (edited" in command(*EVALUATE, "--out", "out")[2]


def test_a_folder_without_its_record_is_recognised_but_a_users_file_in_it_is_not(command):
    command_and_output_by_folder = {
        "report": (EVALUATE, "tables/scores.csv"),
        "comparison": (["compare", "report", "report"], "comparison.md"),
        "search": (SEARCH, "cell.svg"),
    }
    for out, (arguments, name) in command_and_output_by_folder.items():
        assert command(*arguments, "--out", out)[0] == 0
        Path(out, RECORD).unlink()
        Path(out, name).write_text('<svg width="10mm"/>' if name.endswith(".svg") else "arch,mine\n")
        code, _, errors = command(*arguments, "--out", out)
        assert code == 2
        assert str(Path(out, name)) in errors
        assert errors.count(out + os.sep) == 1  # No other file is named.


def test_a_report_of_the_first_release_is_replaced_and_a_copy_of_it_is_kept(command, blank_figures):
    heading = {"format": 1, "created": "2026-12-27T07:36:13+00:00", "versions": {"nas-harness": "0.1.0"}}
    old_report = {
        "results.json": json.dumps(heading),
        "provenance.json": json.dumps(heading | {"figures": ["a-intervals.svg", "a-intervals.pdf"]}),
        "report.md": "# nas-harness report\n\nA note that the user added.",
        "report.html": '<!doctype html>\n<html lang="en">\n<head>\n<title>nas-harness report</title>',
        "figures/a-intervals.svg": '<svg width="403.2pt" height="216pt" viewBox="0 0 403.2 216">',
        "tables/ranking.tex": "% Needs \\usepackage{booktabs,adjustbox}.\n\n\\begin{table}",
        "tables/ranking.csv": "suite,benchmark,method,labels,n,seeds,failed,kendall\n",
        "tables/pairs.csv": "suite,benchmark,method,labels,other,other_labels\n",
        "tables/selection.csv": "suite,benchmark,method,budget,n,seeds\n",
        "tables/search.csv": "suite,dataset,method,seeds,search_seconds\n",
        "tables/search_runs.csv": "suite,dataset,method,seed,status,cell\n",
        "tables/verdicts.csv": "claim,source,published,measured,verdict,reason,protocol,topic\n",
        "tables/not_run.csv": "suite,benchmark,reason\nnds,nds/darts,missing\n",
    }
    users_files = write_users_files("out", ["figures/mine.svg", "tables/mine.csv"])
    for name, text in old_report.items():
        Path("out", name).write_bytes(text.encode())
    assert command(*EVALUATE, "--out", "out")[0] == 0
    assert snapshot("out/.nas-harness-replaced-1") == {
        name: text.encode() for name, text in old_report.items()
    }
    assert snapshot("out").items() > users_files.items()
    assert not Path("out/figures/a-intervals.svg").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only valid names")
def test_names_that_are_not_utf_8_reach_the_outputs_as_escapes(command, blank_figures):
    sys.stderr.reconfigure(errors="backslashreplace")  # Python's stderr does this, and pytest's does not.
    name = os.fsdecode(b"caf\xe9")
    for source in ("truth.csv", "small.yaml", "images.npz"):
        shutil.copy(source, name + Path(source).suffix)
    for arguments in (["evaluate", f"{name}.csv", "--truth", f"{name}.csv"], ["run", f"{name}.yaml"]):
        assert command(*arguments, "--out", name)[0] == 0
        assert pd.read_csv(Path(name, "tables/ranking.csv")).suite[0].startswith(r"caf\xe9")
    assert command("compare", name, name, "--out", name)[0] == 0
    result = harness.search(f"{name}.npz", "random", retrain_epochs=1, out=Path(name, "search"))
    assert r"caf\xe9" in (result.folder / "report.html").read_text(encoding="utf-8")
    assert harness.load_model(result.folder).architecture == result.cell
