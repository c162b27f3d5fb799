"""What must hold for every registered space, proxy, ranker and benchmark."""

import io
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from architectures import EXAMPLES
from plain_proxies import assert_equals_plain, layers
from sklearn.metrics import roc_auc_score
from small_images import TRANSFORMERS, batch, context, digits, make_split, retraining_job

import harness
from harness.data.benchmarks.registry import BENCHMARKS
from harness.data.images.image_sets import IMAGE_SETS
from harness.experiments.selection.tasks import Querying
from harness.optimizers.sequential import Evolution
from harness.proxies import PROXIES, Nodes
from harness.proxies.engine import score_network
from harness.proxies.engine.probe import FALLBACKS
from harness.rankers import RANKERS, Evidence, Learned
from harness.spaces import SPACES
from harness.training.classifier import save_classifier
from harness.training.retraining import Retraining

READ_NO_NETWORK = {"lookup", "last-epoch", "timemixer"}
CASES = [
    pytest.param(name, arch, id=f"{name}-{n}") for name in SPACES for n, arch in enumerate(EXAMPLES[name])
]


@cache
def all_scores(space, arch):
    return harness.score_model(harness.build(space, arch), *batch(space), list(PROXIES))


def score_of(space, arch, proxy):
    known = all_scores(space, arch).get(proxy.name)
    return known or score_network(harness.build(space, arch), *batch(space), [proxy], 0)[proxy.name]


@pytest.mark.parametrize(("space", "arch"), CASES)
def test_spellings_agree_and_the_seed_fixes_the_weights(space, arch):
    canonical = SPACES[space].canonical(arch)
    assert SPACES[space].canonical(canonical) == SPACES[space].canonical(f" {arch}\r\n") == canonical
    first, same, other = (
        torch.cat([weight.flatten() for weight in harness.build(space, text, seed=seed).parameters()])
        for text, seed in ((arch, 0), (canonical, 0), (arch, 1))
    )
    assert (torch.equal(first, same), torch.equal(first, other)) == (True, False)


@pytest.mark.parametrize(("space", "arch"), CASES)
def test_a_network_gives_logits_and_each_node_has_a_place(space, arch):
    model, side = harness.build(space, arch, classes=7), SPACES[space].image_size
    assert model(torch.randn(2, 3, side, side)).shape == (2, 7)
    layout = SPACES[space].layout(SPACES[space].canonical(arch))
    assert len(set(layout.places)) == len(layout.places) == len(layers(model))
    assert all(
        segment < layout.stages[stage] and slot < layout.slots for stage, segment, slot in layout.places
    )
    depths = [place[:2] for place in layout.places]
    assert depths == sorted(depths)
    assert SPACES[space].megabytes(arch, 64) > SPACES[space].megabytes(arch, 2) > 0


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


@pytest.mark.parametrize(("space", "arch"), CASES)
def test_every_proxy_equals_its_plain_twin(space, arch):
    model = harness.build(space, arch).double()
    assert_equals_plain(model, *batch(space, torch.float64), tolerance=1e-6)
    assert_equals_plain(model, *batch(space, torch.float64, size=20), tolerance=0, names=["swap"])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("space", "arch"), CASES)
def test_a_gpu_gives_the_cpus_scores(space, arch):
    model, (x, y) = harness.build(space, arch).double(), batch(space, torch.float64, size=20)
    on_cpu = harness.score_model(model, x, y, list(PROXIES))
    on_gpu = harness.score_model(model.cuda(), x.cuda(), y.cuda(), list(PROXIES))
    assert [score.reason for score in on_gpu.values()] == [score.reason for score in on_cpu.values()]
    expected = {name: score.value for name, score in on_cpu.items()}
    assert {name: s.value for name, s in on_gpu.items()} == pytest.approx(expected, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", PROXIES)
def test_a_score_is_the_same_alone_and_has_a_value_or_a_reason(space, name):
    arch = EXAMPLES[space][0]
    together = all_scores(space, arch)[name]
    alone = harness.score_model(harness.build(space, arch), *batch(space), name)[name]
    np.testing.assert_equal(vars(alone), vars(together))
    meaningless = {"nwot", "zen", "meco", "az_progressivity"} if space in TRANSFORMERS else {"dss"}
    meaningless |= {"vkdnw"} if space in TRANSFORMERS else set()
    if name in meaningless or (name == "swap_cell" and space != "nds"):
        assert (alone.status, bool(alone.reason)) == ("not applicable", True)
    elif name.startswith("swap"):  # Four images allow only 16 patterns.
        assert "raise the batch size" in alone.reason
    else:
        assert (alone.status, alone.nodes is None) == ("ok", PROXIES[name].nodes is Nodes.NONE)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", [name for name in RANKERS if name not in READ_NO_NETWORK])
def test_every_ranker_takes_networks_of_different_shapes(space, name):
    options = {"proxy": "snip", "steps": 30, "text": "log(snip) * depth"}
    ranker = RANKERS[name](**{key: its for key, its in options.items() if key in RANKERS[name].model_fields})
    archs = [SPACES[space].canonical(arch) for arch in EXAMPLES[space]]
    if (name, SPACES[space].token_graph(archs[0])) == ("parzc-graph", None):
        with pytest.raises(harness.HarnessError, match="Use parzc"):
            ranker.check(Evidence(SPACES[space], archs, {}))
        return
    scores = {its.name: [score_of(space, arch, its) for arch in EXAMPLES[space]] for its in ranker.inputs()}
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
def test_the_score_command(command, space):
    code, printed, _ = command(
        "score", space, *EXAMPLES[space], "--proxies", "params", "--format", "csv", "--workers", 1
    )
    counts = [sum(p.numel() for p in harness.build(space, arch).parameters()) for arch in EXAMPLES[space]]
    assert (code, list(pd.read_csv(io.StringIO(printed)).params)) == (0, counts)


def test_every_benchmark_names_a_space_and_an_image_set():
    assert all(
        benchmark.space in ("", *SPACES) and benchmark.images in IMAGE_SETS
        for benchmark in BENCHMARKS.values()
    )


@pytest.mark.parametrize("name", SPACES)
def test_samples_and_mutants_are_valid_varied_and_near_their_parents(name):
    space, random = SPACES[name], np.random.default_rng(0)
    parents = [space.sample(random) for _ in range(40)]
    children = [space.mutate(parent, random) for parent in parents]
    assert list(map(space.canonical, parents + children)) == parents + children
    assert (len(set(parents)) > 35, parents[0]) == (True, space.sample(np.random.default_rng(0)))
    old, new = np.split(Evolution().encode(Evidence(space, parents + children, {})), 2)
    to_parent, to_stranger = ((new != others).sum(1) for others in (old, np.roll(old, 1, axis=0)))
    assert 1 == to_parent.min() <= to_parent.mean() < 0.7 * to_stranger.mean()


@pytest.mark.parametrize("name", SPACES)
def test_evolution_finds_a_planted_best_among_its_descendants(name):
    """Accuracy falls with each mutation from the best. Chance would find it in one run of five."""
    space, random = SPACES[name], np.random.default_rng(0)
    steps = {space.sample(random): 0}
    while len(steps) < 200:
        parent = list(steps)[random.integers(len(steps))]
        steps.setdefault(space.mutate(parent, random), steps[parent] + 1)
    features, heights = Evolution().encode(Evidence(space, list(steps), {})), -np.array(list(steps.values()))
    courses = [
        Querying(Evolution(), features, heights, "", 40, seed).run("cpu")[0].values for seed in range(30)
    ]
    assert np.mean([0 in course for course in courses]) > 0.4


@pytest.mark.parametrize("space", SPACES)
def test_the_trainer_takes_its_network_and_keeps_the_curve(space):
    job = replace(retraining_job(epochs=2, learning_rate=0.01), train=make_split(4), space=space)
    model, trained = Retraining(SPACES[space].canonical(EXAMPLES[space][0]), job, context()).run()
    save_classifier(model, Path("model.safetensors"))
    probabilities = harness.load_model(".").predict(job.val.images)
    assert len(trained.curve) == 2
    best = [
        np.mean(probabilities.argmax(1) == job.val.labels),
        roc_auc_score(job.val.labels, probabilities[:, 1]),
    ]
    assert trained.curve[trained.best_epoch - 1] == pytest.approx(best)


@pytest.mark.parametrize(("space", "arch"), CASES)
def test_no_shipped_space_falls_back_from_the_fast_kernels(space, arch):
    before = FALLBACKS.copy()
    scores = harness.score_model(harness.build(space, arch), *batch(space), list(PROXIES))
    assert (before, [name for name, score in scores.items() if score.status.breakdown]) == (FALLBACKS, [])


@pytest.mark.parametrize(
    ("kernel", "space"),
    [("Convolution", "nb101"), ("BatchNorm", "nds"), ("WindowMean", "nb201"), ("Attention", "pit")],
)
def test_a_broken_kernel_is_counted_and_logged_once(kernel, space, monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError(f"planted in {kernel}")

    model, inputs = harness.build(space, EXAMPLES[space][0]), batch(space)
    sound = harness.score_model(model, *inputs, "snip")["snip"].value
    monkeypatch.setattr(f"harness.proxies.engine.fast_path.{kernel}.apply", broken)
    for _ in range(2):
        assert harness.score_model(model, *inputs, "snip")["snip"].value == pytest.approx(sound, rel=1e-3)
    assert (FALLBACKS[f"planted in {kernel}"], caplog.text.count(f"planted in {kernel}")) == (2, 1)
