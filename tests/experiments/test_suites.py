"""These tests load suite files, and check that each mistake is reported with its file and line."""

from pathlib import Path

import cells
import numpy as np
import pytest

from harness.commands.loading import load_suite, load_tiers
from harness.core.errors import HarnessError
from harness.experiments.sample.experiment import draw_architectures, draw_labelled
from harness.experiments.search.benchmark.suite import BenchmarkSearchSuite
from harness.experiments.suite.includes import shipped_suites

TEXT = """\
name: mine
kind: ranking
benchmarks: [nb201/cifar10]
architectures: all
labels: [78, 156]
methods:
  - synflow
  - {name: nwot, batch_size: 64}
  - {name: parzc-dagger, proxy: snip, frequency: 1e-1}
  - parzc
tiers:
  quick: {architectures: 250, seeds: [0, 1], labels: [78]}
  cpu:
    architectures: 2000
"""


def load(text=TEXT, tier=None, encoding="utf-8"):
    """Write a suite file of one part, and load one tier of it."""
    Path("mine.yaml").write_bytes(text.encode(encoding))
    (suite,) = load_suite("mine.yaml", tier)
    return suite


def test_a_tier_overrides_fields_and_quick_is_the_default():
    quick, cpu, full = load(), load(tier="cpu"), load(tier="full")
    assert [suite.settings.architectures for suite in (quick, cpu, full)] == [250, 2000, "all"]
    assert [suite.methods[3].labels for suite in (quick, cpu)] == [(78,), (78, 156)]
    assert load(TEXT.partition("tiers")[0]).tier == "full"


def test_controls_and_baselines_are_added():
    assert [(method.label, method.batch_size) for method in load().methods] == [
        ("synflow", 16),
        ("nwot", 64),
        ("parzc-dagger:snip[frequency=0.1]", 16),
        *[(name, 16) for name in ("parzc", "snip", "params", "flops", "random")],
    ]


def test_one_proxy_at_two_batch_sizes_gets_two_display_names():
    assert [method.label for method in load(TEXT.replace("synflow", "nwot")).methods[:2]] == [
        "nwot",
        "nwot[batch_size=64]",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_gives_the_same_suite(encoding):
    assert vars(load(TEXT.replace("\n", "\r\n"), encoding=encoding)) == vars(load())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("benchmarks:", "benchmark:", r"line 3 \(benchmark\).*Did you mean 'benchmarks'"),
        ("nb201/cifar10", "nb210/cifar10", r"line 3 \(benchmarks\[0\]\).*Did you mean 'nb201/cifar10'"),
        ("- synflow", "- synflo", r"line 7 \(methods\[0\]\).*Did you mean 'synflow'"),
        ("- parzc\n", "- parzc-dagger:snipp\n", "line 10.*Did you mean 'snip'"),
        ("- parzc\n", "- parzc-dagger\n", r"line 10 \(methods\[3\].proxy\).*required"),
        ("- parzc\n", "- parzc-dagger:nwot\n", "line 10.*nwot has no per-node values"),
        ("- parzc\n", "- synflow\n", "line 10.*listed twice"),
        ("- parzc\n", "- parzc-dagger: snip\n", "line 10.*such as snip or parzc-dagger:snip"),
        ("kind: ranking", "kind: !!bool x", "not valid YAML"),
        ("kind: ranking", "images: ~nobody-at-all/own.npz", "line 2.*no file"),
        ("- parzc\n", "- 7\n", "line 10.*a method is a name"),
        ("batch_size: 64", "batchsize: 64", "line 8.*Did you mean 'batch_size'"),
        ("batch_size: 64", "batch_size: 1", "line 8.*greater than or equal to 2"),
        ("batch_size: 64", "labels: [5]", "line 8.*training-free"),
        ("frequency", "frequence", "line 9.*Did you mean 'frequency'"),
        ("    architectures: 2000", "    architecture: 2000", r"line 14 \(tiers.cpu.architecture\)"),
        ("2000", "20000", "line 14.*only 15,625"),
        ("2000", "157", "line 14.*156 labels leave"),
        ("2000", "yes", "line 14.*'all' or a count"),
        ("seeds: [0, 1]", "seeds: [1, 1]", "line 12.*listed twice"),
        ("seeds: [0, 1]", "seeds: 5", "line 12.*valid list"),
        ("  cpu:", "  full:", "line 13.*top level"),
        ("kind: ranking", "labels: [5]", 'line 5.*duplicate key "labels"'),
        ("kind: ranking", "kind: rank", "line 2.*'ranking'"),
        ("kind: ranking", "images: cifar", "line 2.*Did you mean 'cifar10'"),
        ("kind: ranking", "images: own.npz", "line 2.*no file"),
        ("kind: ranking", "kind: [", "line .*not valid YAML"),
        ("kind: ranking", "kind: !!python/name:os.getcwd", "line 2.*not valid YAML"),
        ("kind: ranking", "kind: &loop [*loop]", "aliases"),
        (TEXT, "", "empty"),
        (TEXT, "- snip", "key: value"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_in_any_tier_is_named_with_its_place(old, new, message):
    with pytest.raises(HarnessError, match=f"mine.yaml.*{message}"):
        load(TEXT.replace(old, new))


SEARCH = """\
---
kind: search
datasets: [BreastMNIST]
methods: [darts2, {name: zo-darts+, twin: authors, skip_zeros: true}]
tiers:
  quick: {epochs: 5}
  cpu: {retrain_epochs: 40}
"""


def test_a_file_may_have_a_search_part_with_the_papers_protocol_and_controls():
    Path("file.yaml").write_text(TEXT + SEARCH + "---\n")
    ranking, search = load_suite("file.yaml", "cpu")
    assert ranking.name == "mine"
    assert search.name == "mine"
    assert search.datasets == ["breastmnist"]
    assert search.settings.epochs == 50
    assert search.settings.retrain_epochs == 40
    assert search.settings.seeds == [1, 2, 3]
    assert [method.label for method in search.methods] == [
        "darts2",
        "zo-darts+[twin=authors, skip_zeros]",
        "zo-darts+[random_sign]",
        "random",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("darts2", "dart2", r"line 18 \(methods\[0\]\).*Did you mean 'darts2'"),
        ("darts2", "darts2, darts2", "line 18.*listed twice"),
        ("darts2", "[darts2]", "line 18.*a method is a name"),
        ("darts2", "{name: darts2, twin: authors}", "line 18.*unknown key 'twin'"),
        ("darts2", "{name: darts2, alpha_rate: 0}", "line 18.*greater than 0"),
        ("authors", "author", "line 18.*'matched' or 'authors'"),
        ("BreastMNIST", "chestmnist", "line 17.*multi-label"),
        ("BreastMNIST", "organmnist3d", "line 17.*3D"),
        ("BreastMNIST", "cifar100", "line 17.*only supplies proxy batches"),
        ("BreastMNIST", "brestmnist", "line 17.*Did you mean 'breastmnist'"),
        ("BreastMNIST", "own.npz", "line 17.*no image file"),
        ("BreastMNIST", "BreastMNIST, breastmnist", "line 17.*listed twice"),
        ("epochs: 5", "epochs: 0", "line 20.*greater than or equal to 1"),
        ("epochs: 5", "labels: [5]", "line 20.*unknown key 'labels'"),
        ("kind: search", "", "line 17.*Add `kind: search`"),
        ("  quick: {epochs: 5}", "", "line 19.*first part's tiers"),
    ],
)
def test_a_mistake_in_a_search_part_is_named_with_its_place(old, new, message):
    with pytest.raises(HarnessError, match=f"mine.yaml.*{message}"):
        load(TEXT + SEARCH.replace(old, new))


def test_a_misspelt_suite_or_tier_gets_a_suggestion():
    with pytest.raises(HarnessError, match="Did you mean 'quickstart'"):
        load_suite("quikstart")
    with pytest.raises(HarnessError, match="Did you mean 'quick'"):
        load(tier="quik")


@pytest.mark.parametrize("name", shipped_suites())
def test_shipped_tiers_never_change_what_a_method_is(name):
    tiers = load_tiers(name)
    assert set(tiers) == {"quick", "cpu", "full"}

    def methods_of(part):
        if isinstance(part, BenchmarkSearchSuite):  # Its methods' lengths and rates suit each tier's budget.
            return {method.name for method in part.methods}
        return {(method.label, getattr(method, "batch_size", 0)) for method in getattr(part, "methods", [])}

    for quick, cpu, full in zip(tiers["quick"], tiers["cpu"], tiers["full"], strict=True):
        assert methods_of(quick) <= methods_of(cpu) <= methods_of(full)


def test_samples_nest_and_development_cells_are_never_reported():
    reported = draw_architectures(cells.ALL, 2000, seed=0, development=False)
    assert draw_architectures(cells.ALL[::-1], 100, seed=0, development=False) == reported[:100]
    assert not set(reported) & set(draw_architectures(cells.ALL, 13_625, seed=0, development=True))
    assert np.mean([arch.count("none") for arch in reported]) == pytest.approx(6 / 5, abs=0.07)


def test_label_draws_nest_and_differ_by_seed():
    few, many, other = (draw_labelled(cells.ALL[:500], *draw) for draw in ((20, 0), (80, 0), (20, 1)))
    assert few.sum() == 20
    assert many.sum() == 80
    assert (few & many).sum() == 20
    assert (few & other).sum() < 6


@pytest.mark.parametrize("levels", [50, pytest.param(100_000, marks=pytest.mark.slow)])
def test_deep_nesting_is_refused_with_the_limit(levels):
    Path("deep.yaml").write_text("methods: " + "[" * levels)
    with pytest.raises(HarnessError, match="limit of 20 levels"):
        load_suite("deep.yaml")


def test_yes_is_true_and_y_is_text():
    suite = load("name: y\nimportance: yes\ndevelopment: off\n" + TEXT.partition("kind: ranking")[2])
    assert suite.name == "y"
    assert suite.settings.importance
    assert not suite.settings.development


def test_an_including_file_overrides_the_included_one_in_every_tier():
    Path("base.yaml").write_text(TEXT)
    text = "include: base.yaml\nlabels: [20]\ntiers: {cpu: {seeds: [7]}, tiny: {architectures: 30}}"
    Path("own.yaml").write_text(text)
    tiers = {tier: suite for tier, (suite,) in load_tiers("own.yaml").items()}
    assert {
        tier: (suite.settings.architectures, suite.settings.seeds[0]) for tier, suite in tiers.items()
    } == {
        "full": ("all", 0),
        "quick": (250, 0),
        "cpu": (2000, 7),
        "tiny": (30, 0),
    }
    assert {(suite.name, *suite.settings.labels) for suite in tiers.values()} == {("own", 20)}


def test_an_include_takes_the_part_of_its_name_or_kind_and_else_the_first():
    assert list(load("include: nds\nname: darts").benchmarks) == ["darts/swap"]
    assert load("include: quickstart\nkind: search").datasets == ["digits"]
    assert list(load("include: quickstart").benchmarks) == ["nb201/cifar10-analog"]


def test_paths_start_from_the_file_that_has_them():
    Path("sub").mkdir()
    Path("sub/own.npz").touch()
    Path("sub/base.yaml").write_text("kind: search\ndatasets: [own.npz]\nmethods: [darts1]")
    assert load("include: sub/base.yaml").datasets == [str(Path("sub/own.npz").resolve())]


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("include: mine.yaml", r"base.yaml, line 1 \(include\): mine.yaml would include itself"),
        ("include: nb210", "base.yaml, line 1.*Did you mean 'nb201'"),
        (TEXT.replace("synflow", "synflo"), "base.yaml, line 7.*Did you mean 'synflow'"),
    ],
)
def test_a_mistake_in_an_included_file_is_named_with_its_place(base, message):
    Path("base.yaml").write_text(base)
    with pytest.raises(HarnessError, match=message):
        load("include: base.yaml")


@pytest.mark.parametrize(
    ("name", "needed_file"),
    [("nb201-search", "cifar-10-batches-bin/data_batch_1.bin"), ("zo-darts-plus", "organamnist.npz")],
)
def test_the_quick_searches_are_long_enough_for_every_method(name, needed_file, data_folder, data_file):
    """Preparing an experiment raises an error if a method would never move α."""
    data_file(needed_file)
    for suite in load_suite(name, "quick"):
        for data_name in suite.data_names():
            assert suite.prepare(data_name).task_megabytes > 0
