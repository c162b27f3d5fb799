"""Each paper's document shows the right figure in the right place, on made-up results."""

from pathlib import Path

import pytest
from blank_figures import save_blank_figures
from tables import ranking, results_of, row, search, search_row

from harness.commands.report import render, write_report
from harness.core.outputs import RECORD
from harness.experiments.suite.includes import shipped_suites
from harness.papers.documents import paper_documents
from harness.report.paper import DASH, render_paper
from harness.report.results import NotRun
from harness.stats.interval import Interval


def around(value, margin=0.01):
    return Interval(value=value, low=value - margin, high=value + margin)


def dagger(proxy="snip", tau=0.4, **fields):
    return row(f"parzc-dagger:{proxy}", tau, control=proxy, **fields)


def document_of(*tables):
    (document,) = paper_documents(results_of(*tables))
    return document


def entries(document, caption):
    """Return the entries of the one grid whose caption has these words, by line name and then by header."""
    sections = [*document.tables, *document.details]
    (grid,) = [grid for section in sections for grid in section.grids if caption in grid.caption]
    return {line[0]: dict(zip(grid.headers, line, strict=True)) for line in grid.rows}


@pytest.mark.parametrize(
    "table",
    [
        ranking([row("snip", 0.5)]),
        ranking([dagger()], development=True),
        ranking([dagger()], batch_size=None),
        ranking([dagger()], benchmark="macro/cifar10"),
        search([search_row("zo-darts+", 0.8)], dataset="digits"),
        search([search_row("resnet18", 0.8)]),
    ],
)
def test_results_that_are_not_about_a_paper_give_no_document(table):
    assert paper_documents(results_of(table)) == []


def test_a_column_joins_the_suites_on_its_largest_sample_and_no_others():
    snip = row("snip", 0.5, shipped=True).model_copy(update={"spearman": around(0.7)})
    document = document_of(
        ranking([dagger(tau=0.9), row("zen", 0.9)], suite="small"),
        ranking([snip, dagger()], architectures=2000),
        ranking([row("meco", 0.75)], architectures=2000, suite="same"),
        ranking([row("nwot", 0.9)], architectures=2000, suite="other", batch_size=64),
        ranking([row("fisher", 0.9)], architectures=5000, suite="without-parzc"),
    )
    lines = entries(document, "in percent")
    assert lines["snip"]["NB201 C10"] == "70.0 / 50.0*"
    assert lines["meco"]["NB201 C10"] == "75.0 / 75.0"
    assert lines["ParZC† of snip"]["NB201 C10"] == "40.0 / 40.0"
    assert (lines["Architectures"]["NB201 C10"], lines["snip"]["NDS ENAS"]) == ("2,000", DASH)
    assert not {"zen", "nwot", "fisher"} & lines.keys()
    with_intervals = entries(document, "ρ on NAS-Bench")["snip"]
    assert with_intervals["NB201 C10"] == "0.700 [0.690, 0.710]*"
    assert with_intervals["NB201 C10, published"].startswith("0.58 (")


def test_parzc_is_shown_at_the_authors_labels_and_its_published_figure_beside_the_papers_split():
    rows = [row("parzc", tau, labels, n=100) for labels, tau in {78: 0.9, 156: 0.6, 781: 0.8}.items()]
    rows += [
        row("parzc-graph", 0.7, 156, n=1200, split="function"),
        row("parzc-graph[split=architecture]", 0.75, 156, n=2000 - 156, split="architecture"),
    ]
    document = document_of(ranking(rows, architectures=2000))
    lines = entries(document, "in percent")
    assert lines["ParZC, mixer alone"]["NB201 C10"] == "60.0 / 60.0"
    assert lines["ParZC, published"]["NB201 C10"].startswith("90.4 / 70.6 (")
    lines = entries(document, "τ on NAS-Bench")
    assert lines["ParZC with graph encoder"]["NB201 C10, published"] == DASH
    as_published = lines["ParZC with graph, papers' split"]
    assert (as_published["NB201 C10"][:5], as_published["NB201 C10, published"][:5]) == ("0.750", "0.706")
    (by_labels,) = document.tables[2].grids
    taus = {line[1]: line[3][:5] for line in by_labels.rows if line[0] == "NB201 C10"}
    assert taus == {"78": "0.900", "156": "0.600", "781": "0.800"}


def test_the_dagger_and_the_ablations_show_their_paired_changes():
    rows = [
        row("snip", 0.5),
        dagger(kendall_change=around(-0.1)),
        row("parzc", 0.7, 78),
        row("parzc[mixer=none]", 0.65, 78, kendall_change=around(-0.05)),
    ]
    document = document_of(ranking(rows))
    line = entries(document, "reweighted")["NB201 C10: snip"]
    assert (line["Raw τ"][:5], line["ParZC† τ"][:5], line["Effect"]) == ("0.500", "0.400", "lowers τ")
    lines = entries(document, "Variants")
    assert lines["without mixing between depths"]["Change in τ"] == "-0.050 [-0.060, -0.040]"
    assert lines["without the Bayesian layers"]["τ"] == DASH


def test_the_conditions_name_other_weights_and_batches():
    texts, _ = render_paper(document_of(ranking([dagger()], init="orthogonal", batch_seeds=[3, 4])))
    assert "drawn by orthogonal" in texts["tables/parzc.md"]
    assert "Seeds of the batch: 3, 4." in texts["tables/parzc.md"]


def test_the_search_tables_prefer_the_papers_suite_and_state_its_departures():
    rows = [
        search_row("zo-darts+", 0.85, over={"darts2": around(0.05)}),
        search_row("darts2", 0.8, seconds=250, pass_ratio=3),
        search_row("random", 0.72),
    ]
    ours = search(rows, suite="zo-darts-plus", skeleton="compact", majority=0.731)
    larger = search([search_row("zo-darts+", 0.99)])
    elsewhere = search([search_row("milenas", 0.9, time_ratio=None, pass_ratio=None)], dataset="octmnist")
    document = document_of(ours, larger, elsewhere)

    lines = entries(document, "Test accuracy")
    assert lines["ZO-DARTS+"]["BreastMNIST"] == "0.850 ± 0.000 [0.830, 0.870]"
    assert lines["A random cell"]["BreastMNIST"].endswith("†")
    assert lines["The majority class"]["BreastMNIST"] == "0.731"
    assert (lines["MiLeNAS"]["BreastMNIST"], lines["MiLeNAS"]["OCTMNIST"][:5]) == (DASH, "0.900")
    resnet = lines["ResNet-18 at 28 px, published (1)"]
    assert list(resnet.values())[1:] == ["0.863", "0.854", "0.935", "0.782", "0.743"]
    assert entries(document, "minus")["DARTS, second order"]["BreastMNIST"].startswith("+0.050")
    ratio = entries(document, "multiple")["DARTS, second order"]
    assert (ratio["BreastMNIST"], ratio["Published"]) == ("2.50 [2.50, 2.50]; passes 3.00", "3.00 (1)")
    (note,) = [note for note in document.tables[0].notes if note.startswith("On BreastMNIST")]
    assert "0.013 below" in note
    assert "compact skeleton" in note


def test_a_search_with_one_successful_run_has_no_interval_and_is_not_named_as_the_best():
    lucky = search_row("milenas", 0.9)
    for run in lucky.runs[1:]:
        run.accuracy = None
    table = search([search_row("zo-darts+", 0.85, over={"milenas": around(-0.05)}), lucky])
    document = document_of(table)
    assert entries(document, "Test accuracy")["MiLeNAS"]["BreastMNIST"].endswith("from one run, 2 failed")
    assert entries(document, "minus")["MiLeNAS"]["BreastMNIST"] == "-0.050 from one run"
    assert any("Only one run of milenas" in note for note in table.section().notes)
    notes = " ".join(document.tables[0].notes)
    assert "0.850 (ZO-DARTS+)" in notes
    assert "left out of the mean" in notes


@pytest.mark.parametrize(("test_digest", "expected"), [("same", "0.880"), ("other", DASH)])
def test_resnet_comes_from_its_own_part_only_if_that_saw_the_same_images(test_digest, expected):
    digests = {"train": "same", "test": "same"}
    searches = search([search_row("zo-darts+", 0.85)], suite="zo-darts-plus", digests=digests)
    resnet = search(
        [search_row("resnet18", 0.88)],
        suite="zo-darts-plus-resnet18",
        recipe="fast",
        digests=digests | {"test": test_digest},
    )
    document = document_of(searches, resnet)
    assert entries(document, "Test accuracy")["ResNet-18, our training"]["BreastMNIST"][:5] == expected
    assert entries(document, "minus")["ResNet-18, our training"]["BreastMNIST"] == DASH
    assert any("recipe fast" in note for note in document.tables[0].notes) == (expected != DASH)


def test_a_suites_name_stays_text_and_the_dash_has_one_footnote():
    texts, _ = render_paper(document_of(ranking([dagger()], suite=r"<b>\input{x}--y")))
    assert r"\<b\>\\input{x}" in texts["tables/parzc.md"]
    assert r"\textless{}b\textgreater{}\textbackslash{}input\{x\}-{}-y" in texts["tables/parzc.tex"]
    assert [text.count("A dash") for text in texts.values()] == [1, 1]


def test_a_report_writes_the_documents_and_their_figure_and_later_removes_them(tmp_path, monkeypatch):
    save_blank_figures(monkeypatch)
    searched = search_row("zo-darts+", 0.8)
    found = searched.runs[0].found
    found.epochs, found.probabilities = 1, [[[0.2] * 5] * 6]
    write_report(results_of(search([searched]), **{"nas-harness": "0"}), tmp_path)
    text = (tmp_path / "tables/zo-darts-plus.md").read_text(encoding="utf-8")
    figure = "../figures/zo-darts-plus-epochs-breastmnist"
    assert f"]({figure}.svg)" in text
    assert f"{{{figure}.pdf}}" in (tmp_path / "tables/zo-darts-plus.tex").read_text(encoding="utf-8")
    assert (tmp_path / f"tables/{figure}.svg").exists()

    (tmp_path / RECORD).unlink()  # The documents are then recognised by their content.
    write_report(results_of(), tmp_path)
    assert list(tmp_path.glob("tables/zo-darts-plus.*")) == []


def test_a_papers_suite_prints_its_tables_last_after_a_short_account_of_missing_data():
    names = ["nb101/cifar10", "nds/darts", "nds/enas", "breastmnist", "organamnist"]
    missing = [NotRun(suite="parzc", benchmark=name, reason="A long reason.") for name in names]
    text = render(results_of(ranking([dagger()], suite="parzc-nb201"), *missing))
    account, _, rest = text[text.index("Not run") :].partition("\n\n")
    assert len(account.splitlines()) <= 10
    assert f"nas-harness data fetch {' '.join(names)}\n" in account
    assert rest.startswith("ParZC: Methods by benchmarks")
    assert "Methods by benchmarks" not in render(results_of(ranking([dagger()])))
    assert render(results_of(*missing)).count("A long reason.") == len(names)


def test_tox_runs_each_shipped_suite_in_one_of_its_two_environments():
    text = (Path(__file__).parents[2] / "tox.ini").read_text(encoding="utf-8")
    suites = []
    for environment in ("paper-tables", "studies"):
        _, _, command = text.partition(f"[testenv:{environment}]")[2].partition("nas-harness run")
        suites += command.partition("{posargs}")[0].replace("\\", "").split()
    assert sorted(suites) == sorted(shipped_suites())
