"""The manual's examples run, and its links lead somewhere."""

import io
import re
import runpy
import shlex
from inspect import getdoc, signature
from pathlib import Path

import pandas as pd
import pytest
import typer

import harness
from harness.cli import app
from harness.commands.loading import load_tiers
from harness.commands.report import frames, read_results
from harness.core.csv_escaping import to_csv
from harness.experiments.images.training import TrainingSettings
from harness.experiments.ranking.suite import RankingSettings
from harness.experiments.ranking.table import PAIR_COLUMNS, RANKING_COLUMNS, SEED_COLUMNS
from harness.experiments.search.benchmark.settings import BenchmarkSearchSettings
from harness.experiments.search.columns import RUN_COLUMNS, SEARCH_COLUMNS
from harness.experiments.search.experiment import SearchSettings
from harness.experiments.selection.table import SELECTION_COLUMNS
from harness.experiments.suite.includes import Header
from harness.experiments.truth.suite import TruthSettings
from harness.experiments.truth.table import TruthTable
from harness.optimizers import OPTIMIZERS
from harness.papers.section import VERDICT_COLUMNS
from harness.plugins.loading import plugged_in
from harness.report.published import published
from harness.spaces import SPACES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*PAGES, *sorted(ROOT.glob("docs/*/*.md"))]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text(encoding="utf-8"))]


def test_the_python_examples_run(capsys):
    for block in blocks("python"):
        exec(block, {})
    assert re.search(r"accuracy +params +flops", capsys.readouterr().out)  # The lookup in data.md.


def test_the_example_suites_are_valid():
    assert blocks("yaml")
    Path("mine.py").write_text(blocks("python")[0])  # The README's plug-in.
    for example in blocks("yaml"):
        Path("mine.yaml").write_text(example)
        with plugged_in():
            assert set(load_tiers("mine.yaml")) >= {"full", "quick"}


def test_the_example_commands_are_understood(command):
    """Most examples need minutes or a user's files. The guides run the same commands on small ones."""
    examples = blocks("sh") + blocks("bash", ALL_PAGES)
    lines = [line for block in examples for line in block.replace("\\\n", "").splitlines()]
    calls = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("nas-harness")]
    assert len(calls) > 10
    assert [call for call in calls if command(*call, "--help")[0]] == []
    assert command("run", "--no-such-flag", "--help")[0] == 2


def test_the_readmes_proxy_joins_a_table(write_suite):
    Path("mine.py").write_text(blocks("python")[0])
    table = harness.run(write_suite(plugins=["mine.py"], methods=["mine"]), out=None)["ranking"]
    assert table.set_index("method").failed["mine"] == 0


def subcommands():
    commands = dict(typer.main.get_command(app).commands)
    return commands | {f"data {name}": command for name, command in commands.pop("data").commands.items()}


def test_the_command_reference_has_every_option_with_its_help():
    hook = runpy.run_path(ROOT / "tools/manual/command_reference.py")["on_page_markdown"]
    page = hook((ROOT / "docs/reference/commands.md").read_text(encoding="utf-8"))
    sections = dict(section.split("\n", 1) for section in page.split("\n## ")[1:])
    for name, command in subcommands().items():
        flags = [flag for option in command.params for flag in option.opts if flag.startswith("--")]
        assert re.findall(r"^`(--[a-z-]+).*`\n: +[A-Z]", sections[name], re.MULTILINE) == flags
    assert "nas-harness export MODEL --out FILE.onnx [OPTIONS]" in sections["export"]
    assert "Default: `reports/latest`." in sections["run"]


def test_the_python_reference_has_every_public_name_and_argument():
    page = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^::: harness\.(\w+)$", page, re.MULTILINE)) == set(harness.__all__)
    for name in set(harness.__all__) - {"HarnessError"}:
        function = getattr(harness, name)
        explained = re.findall(r"^ {4}(\w+): ", getdoc(function), re.MULTILINE)
        assert explained == list(signature(function).parameters), name


def test_the_interface_page_has_every_environment_variable():
    page = (ROOT / "docs/interface.md").read_text(encoding="utf-8")
    code = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("harness/**/*.py"))
    assert set(re.findall(r"NAS_HARNESS_\w+", page)) == set(re.findall(r"NAS_HARNESS_\w+", code))


def test_the_sites_navigation_has_every_page():
    listed = re.findall(
        r": (?!repository/)(\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE
    )
    assert sorted(ROOT / "docs" / name for name in listed) == sorted(ROOT.glob("docs/**/*.md"))


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ("suites", [*Header.model_fields, *RankingSettings.model_fields]),
        (
            "selection",
            [
                *(name for name, method in OPTIMIZERS.items() if method.is_sequential),
                *(re.sub("_(low|high)$", "", name) for name in SELECTION_COLUMNS),
            ],
        ),
        ("columns", VERDICT_COLUMNS),
        ("search", SearchSettings.model_fields.keys() - TrainingSettings.model_fields),
        ("search-methods selection", OPTIMIZERS),
        ("search", BenchmarkSearchSettings.model_fields),
        (
            "training",
            [
                *TruthSettings.model_fields,
                *(name for columns in TruthTable.columns.values() for name in columns),
            ],
        ),
        (
            "search-methods selection",
            [option for searcher in OPTIMIZERS.values() for option in searcher.model_fields],
        ),
        (
            "columns search",
            [re.sub("_(std|low|high|source)$", "", name) for name in SEARCH_COLUMNS | RUN_COLUMNS],
        ),
        (
            "columns",
            [
                re.sub("_(low|high|source)$", "", name)
                for name in RANKING_COLUMNS | PAIR_COLUMNS | SEED_COLUMNS
            ],
        ),
    ],
)
def test_every_key_option_and_column_is_explained(pages, names):
    text = "".join((ROOT / f"docs/{page}.md").read_text(encoding="utf-8") for page in pages.split())
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("space", SPACES)
def test_each_spaces_example_builds(space):
    page = (ROOT / "docs/spaces.md").read_text(encoding="utf-8")
    example = re.search(rf"### {space}\n\n```text\n(.*)", page)[1]
    assert list(harness.build(space, example).parameters())


def anchors(page):
    """Return the anchors of a page's headings, with those that the site generates for the reference."""
    text = page.read_text(encoding="utf-8")
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    if page.name == "commands.md":
        titles += subcommands()
    slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return slugs + re.findall(r"^::: (.*)", text, re.MULTILINE)


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            assert anchor in anchors(target)


def test_the_readmes_table_and_figure_are_the_reference_reports():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    table = pd.read_csv(ROOT / "reports/cpu/tables/ranking.csv").query("benchmark == 'nb201/cifar10'")
    measured = {
        f"| `{r.method}` | {r.labels} | {r.kendall:.3f} [{r.kendall_low:.3f}, {r.kendall_high:.3f}] |"
        for r in table[table.suite.isin(["nb201", "rankers"]) & (table.split != "architecture")].itertuples()
    }
    shown = re.findall(r"^\| `.*", readme, re.MULTILINE)
    assert (len(shown), set(shown) - measured) == (7, set())
    assert re.findall(r"!\[.*\]\((.*)/", readme) == ["reports/cpu/figures"]


def test_the_reference_reports_learned_rankers_saw_no_equivalent_of_what_judges_them():
    learned = pd.read_csv(ROOT / "reports/cpu/tables/ranking.csv").query("labels > 0")
    is_named = learned.method.str.contains("[split=architecture]", regex=False)
    assert set(learned.split[~is_named]) == {"function"}


def test_the_changelog_and_the_citation_have_this_release():
    assert f"## {harness.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert f"\nversion: {harness.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")


def readme_rows(heading):
    """Return the entries of each row in the README's table under a heading, without the rows' names."""
    section = (ROOT / "README.md").read_text(encoding="utf-8").partition(heading)[2].partition("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[entry.strip() for entry in line.split("|")[2:-1]] for line in lines[1:]]


def test_the_readmes_cifar_searches_are_the_reference_reports():
    table = pd.read_csv(ROOT / "reports/cpu/tables/search.csv").set_index(["suite", "method"])
    best_one_shot = "beta-darts[alpha_rate=0.003, strength=0.5, restarts=5]"
    methods = ["bayes-halving", best_one_shot, "zero-cost", "random-search", "darts2"]
    rows = table.loc["nb201-search"].loc[[*methods, "zo-darts+[alpha_rate=0.003]"]].itertuples()
    assert readme_rows("### Searching on CIFAR-10") == [
        [f"{row.cost_trainings:.2g}", f"{100 * row.accuracy:.2f} ± {100 * row.accuracy_std:.2f}"]
        for row in rows
    ]


def test_the_readmes_medical_searches_are_the_reference_reports():
    table = pd.read_csv(ROOT / "reports/cpu/tables/search.csv")
    table = table[table.suite.str.fullmatch(r"zo-darts-plus(-\w+mnist)?")].set_index(["method", "dataset"])
    datasets = ["breastmnist", "pneumoniamnist", "organamnist"]

    def accuracy(row):
        deviation = f" ± {row.accuracy_std:.3f}" if pd.notna(row.accuracy_std) else " from one run"
        return f"{row.accuracy:.3f}{deviation}" + (f", {row.failed} failed" if row.failed else "")

    expected = [
        [
            f"{table.search_seconds[method, 'pneumoniamnist']:.0f}",
            *(accuracy(table.loc[method, dataset]) for dataset in datasets),
        ]
        for method in ("darts2", "milenas", "zo-darts", "zo-darts+", "random")
    ]
    resnet = [f"{published(dataset, 'ResNet-18 at 28 px', 'accuracy').value:.3f}" for dataset in datasets]
    assert readme_rows("### Searching on medical images") == [*expected, ["", *resnet]]


def test_the_reference_report_copies_no_other_groups_accuracies():
    scores = pd.read_csv(ROOT / "reports/cpu/tables/scores.csv")
    assert (set(scores.benchmark), list(scores.filter(like="lookup"))) == ({"nb201/organamnist"}, [])


def test_the_reference_report_is_small_and_its_tables_follow_from_its_results():
    folder = ROOT / "reports/cpu"
    for name, frame in frames(read_results(folder)).items():
        saved = pd.read_csv(folder / f"tables/{name}.csv")
        pd.testing.assert_frame_equal(saved, pd.read_csv(io.StringIO(to_csv(frame))))
    assert sum(path.stat().st_size for path in folder.rglob("*.*") if path.suffix != ".pdf") < 16e6
