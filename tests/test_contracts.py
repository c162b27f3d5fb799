"""Every registered space, proxy, ranker and benchmark keeps these contracts."""

import io
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from architectures import EXAMPLES, SPACES_WITH_SLOW_MARKS, TRANSNAS
from plain_proxies import ALL_BUT_VKDNW, assert_equals_plain, layers
from sklearn.metrics import roc_auc_score
from small_images import TRANSFORMERS, batch, context, digits, make_split, retraining_job
from table_search import table_trials

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import IMAGE_SETS
from harness.optimizers import Evolution
from harness.proxies import PROXIES, Nodes
from harness.proxies.engine import score_network
from harness.proxies.engine.probe import FALLBACKS
from harness.rankers import RANKERS, Evidence, Learned
from harness.spaces import SPACES
from harness.training.classifier import save_classifier
from harness.training.retraining import Retraining

RANKERS_WITHOUT_NETWORKS = {"lookup", "last-epoch", "timemixer"}
CASES = [
    pytest.param(name, arch, id=f"{name}-{n}") for name in SPACES for n, arch in enumerate(EXAMPLES[name])
]
SLOW_REFERENCE_CASES = {"nb201-1", "nb101-1", "macro-1", "pit-1"}
"""The plain reference proxies are slow, and the other examples already have these ones' kinds of layer."""
REFERENCE_CASES = [
    pytest.param(*case.values, id=case.id, marks=pytest.mark.slow)
    if case.id in SLOW_REFERENCE_CASES or case.values[0] in TRANSNAS
    else case
    for case in CASES
]
FALLBACK_CASES = [
    pytest.param(*case.values, id=case.id, marks=pytest.mark.slow)
    if case.id in ("transnas-micro-1", "transnas-macro-1")
    else case
    for case in CASES
]
QUICK_SPACES = {"nds", "autoformer"}
"""Every proxy applies to at least one of these two spaces."""


@cache
def scores_and_fallbacks(space, arch):
    """Compute all proxies together. Return their scores, and the fast kernels' fallbacks along the way."""
    fallbacks_before = FALLBACKS.copy()
    scores = harness.score_model(harness.build(space, arch), *batch(space), list(PROXIES))
    return scores, FALLBACKS - fallbacks_before


def all_scores(space, arch):
    scores, _ = scores_and_fallbacks(space, arch)
    return scores


def score_of(space, arch, proxy):
    """Return a proxy's score, from the cache unless it is an unregistered one that only a ranker reads."""
    if proxy.name in PROXIES:
        return all_scores(space, arch)[proxy.name]
    return score_network(harness.build(space, arch), *batch(space), [proxy], 0)[proxy.name]


def flat_weights(space, arch, seed):
    return torch.cat([weight.flatten() for weight in harness.build(space, arch, seed=seed).parameters()])


@pytest.mark.parametrize(("space", "arch"), CASES)
def test_spellings_agree_and_the_seed_fixes_the_weights(space, arch):
    canonical = SPACES[space].canonical(arch)
    assert SPACES[space].canonical(canonical) == SPACES[space].canonical(f" {arch}\r\n") == canonical
    weights = flat_weights(space, arch, seed=0)
    assert torch.equal(weights, flat_weights(space, canonical, seed=0))
    assert not torch.equal(weights, flat_weights(space, arch, seed=1))


@pytest.mark.parametrize(("space", "arch"), CASES)
def test_a_network_gives_logits_and_each_node_has_a_place(space, arch):
    model = harness.build(space, arch, classes=7)
    side = SPACES[space].image_size
    assert model(torch.randn(2, 3, side, side)).shape == (2, 7)
    layout = SPACES[space].layout(SPACES[space].canonical(arch))
    assert len(set(layout.places)) == len(layout.places) == len(layers(model))
    assert all(
        segment < layout.stages[stage] and slot < layout.slots for stage, segment, slot in layout.places
    )
    depths = [place[:2] for place in layout.places]
    assert depths == sorted(depths)
    assert SPACES[space].scoring_megabytes(arch, 64) > SPACES[space].scoring_megabytes(arch, 2) > 0


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", "null", '{"depth": NaN}', "{1: {2}}", "[" * 5000, "-" * 5000 + "1", "x" * 10**6, "\0"],
    ids=lambda text: repr(text[:14]),
)
def test_nonsense_gets_a_short_error(space, text):
    with pytest.raises(harness.HarnessError) as refusal:
        harness.build(space, text)
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize(("space", "arch"), REFERENCE_CASES)
def test_every_proxy_equals_its_plain_reference(space, arch):
    model = harness.build(space, arch).double()
    names = [name for name in ALL_BUT_VKDNW if name not in SPACES[space].undefined_proxies]
    assert_equals_plain(model, *batch(space, torch.float64), tolerance=1e-6, names=names)
    assert_equals_plain(model, *batch(space, torch.float64, size=20), tolerance=0, names=["swap"])


@pytest.mark.gpu
@pytest.mark.parametrize(("space", "arch"), CASES)
def test_a_gpu_gives_the_cpus_scores(space, arch):
    model = harness.build(space, arch).double()
    inputs, targets = batch(space, torch.float64, size=20)
    on_cpu = harness.score_model(model, inputs, targets, list(PROXIES))
    on_gpu = harness.score_model(model.cuda(), inputs.cuda(), targets.cuda(), list(PROXIES))
    assert [score.reason for score in on_gpu.values()] == [score.reason for score in on_cpu.values()]
    expected = {name: score.value for name, score in on_cpu.items()}
    gpu_values = {name: score.value for name, score in on_gpu.items()}
    assert gpu_values == pytest.approx(expected, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    "space", [name if name in QUICK_SPACES else pytest.param(name, marks=pytest.mark.slow) for name in SPACES]
)
@pytest.mark.parametrize("name", PROXIES)
def test_a_score_is_the_same_alone_and_with_every_other_proxy(space, name):
    arch = EXAMPLES[space][0]
    alone = harness.score_model(harness.build(space, arch), *batch(space), name)[name]
    np.testing.assert_equal(vars(alone), vars(all_scores(space, arch)[name]))


@pytest.mark.parametrize("space", SPACES)
def test_every_score_has_a_value_or_a_reason(space):
    if space in TRANSFORMERS:
        not_applicable = {"nwot", "zen", "meco", "az_progressivity", "vkdnw"}
    else:
        not_applicable = {"dss"}
    if space != "nds":
        not_applicable.add("swap_cell")
    scores = all_scores(space, EXAMPLES[space][0])
    for name, proxy in PROXIES.items():
        score = scores[name]
        if name in not_applicable:
            assert score.status == "not applicable", name
            assert score.reason, name
        elif name in SPACES[space].undefined_proxies:  # The checks of a user's model must agree.
            assert score.status == "degenerate", name
        elif name.startswith("swap"):  # Four images allow only 16 patterns.
            assert "batch size" in score.reason, name
        else:
            assert score.status == "ok", name
            assert (score.nodes is None) == (proxy.nodes is Nodes.NONE), name


@pytest.mark.parametrize("space", SPACES_WITH_SLOW_MARKS)
@pytest.mark.parametrize("name", [name for name in RANKERS if name not in RANKERS_WITHOUT_NETWORKS])
def test_every_ranker_takes_networks_of_different_shapes(space, name):
    options = {"proxy": "snip", "steps": 12, "text": "log(snip) * depth"}
    if space in TRANSNAS:  # The default of parzc has synflow_bn.
        options["proxies"] = ["l2_norm", "synflow"]
    ranker_class = RANKERS[name]
    ranker = ranker_class(
        **{key: value for key, value in options.items() if key in ranker_class.model_fields}
    )
    archs = [SPACES[space].canonical(arch) for arch in EXAMPLES[space]]
    if name == "parzc-graph" and SPACES[space].token_graph(archs[0]) is None:
        with pytest.raises(harness.HarnessError, match="Use parzc"):
            ranker.check(Evidence(SPACES[space], archs, {}))
        return
    scores = {
        proxy.name: [score_of(space, arch, proxy) for arch in EXAMPLES[space]] for proxy in ranker.inputs()
    }
    evidence = Evidence(SPACES[space], archs, scores)
    if isinstance(ranker, Learned):
        features = ranker.encode(evidence)
        for accuracies in (np.array([1.0, 2]), np.array([2.0, 1])):
            assert ranker.predict(features, accuracies, features, 0).argmax() == accuracies.argmax()
    elif name == "vkdnw-agg" and space in TRANSFORMERS:
        assert np.isnan(ranker.rank(evidence, 0)).all()
    else:
        assert np.isfinite(ranker.rank(evidence, 0)).tolist() == [True, True]


@pytest.mark.parametrize(("space", "arch"), CASES)
def test_the_closed_form_sizes_are_the_networks(space, arch):
    images = digits(2, side=SPACES[space].image_size)
    scores = harness.score_model(harness.build(space, arch, classes=7), *images, ["params", "flops"])
    assert SPACES[space].sizes(arch, 7) == (scores["params"].value, scores["flops"].value)


@pytest.mark.parametrize("space", SPACES)
def test_the_score_command_counts_the_networks_parameters(command, space):
    code, printed, _ = command(
        "score", space, *EXAMPLES[space], "--proxies", "params", "--format", "csv", "--workers", 1
    )
    counts = [len(flat_weights(space, arch, seed=0)) for arch in EXAMPLES[space]]
    assert code == 0
    assert list(pd.read_csv(io.StringIO(printed)).params) == counts


def test_every_benchmark_names_a_space_and_an_image_set():
    assert all(
        benchmark.space in ("", *SPACES) and benchmark.images in IMAGE_SETS
        for benchmark in BENCHMARKS.values()
    )


@pytest.mark.parametrize("name", SPACES)
def test_samples_and_mutants_are_valid_varied_and_near_their_parents(name):
    space = SPACES[name]
    rng = np.random.default_rng(0)
    parents = [space.sample(rng) for _ in range(40)]
    children = [space.mutate(parent, rng) for parent in parents]
    assert list(map(space.canonical, parents + children)) == parents + children
    assert len(set(parents)) > 35
    assert parents[0] == space.sample(np.random.default_rng(0))
    parent_codes, child_codes = np.split(Evolution().encode(Evidence(space, parents + children, {})), 2)
    distance_to_parent = (child_codes != parent_codes).sum(1)
    distance_to_stranger = (child_codes != np.roll(parent_codes, 1, axis=0)).sum(1)
    assert distance_to_parent.min() == 1
    assert distance_to_parent.mean() < 0.7 * distance_to_stranger.mean()


@pytest.mark.parametrize("name", SPACES)
def test_evolution_finds_a_planted_best_among_its_descendants(name):
    """Accuracy falls with each mutation from the best. Chance would find the best in one run of five."""
    space = SPACES[name]
    rng = np.random.default_rng(0)
    mutations_from_best = {space.sample(rng): 0}
    while len(mutations_from_best) < 200:
        parent = list(mutations_from_best)[rng.integers(len(mutations_from_best))]
        mutations_from_best.setdefault(space.mutate(parent, rng), mutations_from_best[parent] + 1)
    archs = list(mutations_from_best)
    accuracies = [90.0 - mutations for mutations in mutations_from_best.values()]
    features = Evolution().encode(Evidence(space, archs, {}))
    found_best = []
    for seed in range(30):
        trials = table_trials(Evolution(), archs, accuracies, 40, seed, features=features, space=name)
        found_best.append(any(trial.architecture == archs[0] for trial in trials))
    assert np.mean(found_best) > 0.4


@pytest.mark.parametrize("space", SPACES_WITH_SLOW_MARKS)
def test_the_trainer_takes_its_network_and_keeps_the_curve(space):
    job = replace(retraining_job(epochs=2, learning_rate=0.01), train=make_split(4), space=space)
    model, trained = Retraining(SPACES[space].canonical(EXAMPLES[space][0]), job, context()).run()
    save_classifier(model, Path("model.safetensors"))
    probabilities = harness.load_model(".").predict(job.val.images)
    assert len(trained.curve) == 2
    accuracy_and_auc = [
        np.mean(probabilities.argmax(1) == job.val.labels),
        roc_auc_score(job.val.labels, probabilities[:, 1]),
    ]
    assert trained.curve[trained.best_epoch - 1] == pytest.approx(accuracy_and_auc)


@pytest.mark.parametrize(("space", "arch"), FALLBACK_CASES)
def test_no_shipped_space_falls_back_from_the_fast_kernels(space, arch):
    scores, fallbacks = scores_and_fallbacks(space, arch)
    assert not fallbacks
    assert [name for name, score in scores.items() if score.status.breakdown] == []


@pytest.mark.parametrize(
    ("kernel", "space"),
    [("Convolution", "nb101"), ("BatchNorm", "nds"), ("WindowMean", "nb201"), ("Attention", "pit")],
)
def test_a_broken_kernel_is_counted_and_logged_once(kernel, space, monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError(f"planted in {kernel}")

    model = harness.build(space, EXAMPLES[space][0])
    inputs = batch(space)
    expected = harness.score_model(model, *inputs, "snip")["snip"].value
    monkeypatch.setattr(f"harness.proxies.engine.fast_path.{kernel}.apply", broken)
    for _ in range(2):
        assert harness.score_model(model, *inputs, "snip")["snip"].value == pytest.approx(expected, rel=1e-3)
    assert FALLBACKS[f"planted in {kernel}"] == 2
    assert caplog.text.count(f"planted in {kernel}") == 1
