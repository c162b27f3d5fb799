"""The search loop, retraining, and their batches and checkpoints."""

import copy
import itertools
from dataclasses import replace
from pathlib import Path

import cells
import entmax
import numpy as np
import pytest
import torch
from small_images import context, make_split, retraining_job, search_job

from harness.core.errors import HarnessError
from harness.data.images.splits import Split
from harness.optimizers import OPTIMIZERS
from harness.optimizers.one_shot.bilevel import Rule
from harness.optimizers.one_shot.search_loop import Search, leading_cell, weight_rate
from harness.spaces.nb201.cell import is_connected, live_operations, parse
from harness.spaces.nb201.network import edge_operation
from harness.stats.classification import auc
from harness.training.batches import Feed, mix
from harness.training.classifier import Classifier
from harness.training.jobs import Diverged
from harness.training.recipes import retraining_rate
from harness.training.retraining import Retraining


@pytest.mark.parametrize(
    ("name", "options", "passes_per_step", "epochs"),
    [
        ("darts1", {}, 2, 5),
        ("darts2", {}, 5, 5),
        ("milenas", {}, 3, 5),
        ("milenas", {"order": 2}, 8, 5),
        ("zo-darts", {}, 2.1, 5),
        ("zo-darts+", {}, 2.1, 4),
        ("zo-darts+", {"random_sign": True}, 0, 4),
    ],
)
def test_counted_passes(name, options, passes_per_step, epochs):
    searcher = OPTIMIZERS[name](**options)
    found, steps = searcher.find(search_job(epochs=5), context()), 3 * epochs
    assert (found.epochs, found.passes) == (epochs, int(passes_per_step * steps))
    assert found.alpha_steps == (steps // 10 if name.startswith("zo") else steps)
    assert np.sum(found.probabilities, -1) == pytest.approx(np.ones((epochs, 6)))
    assert searcher.relative_cost() == pytest.approx(passes_per_step * epochs / 5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("darts2", {}),
        ("gdas", {"gradient": "rotation"}),
        ("zo-darts", {"round_steps": 4, "twin": "authors"}),
        ("zo-darts-steady", {"idle_rounds": 1, "directions": 2}),
        ("zo-darts+", {"round_steps": 4, "stop": 1.0, "skip_zeros": True, "alpha_rate": 0.3}),
    ],
)
def test_a_resumed_search_equals_an_unbroken_one(name, options):
    """It is killed in its third epoch. The second ended in the middle of a round."""
    recipe = OPTIMIZERS[name](**options).recipe(4)
    with pytest.raises(KeyboardInterrupt):
        Search(recipe, search_job(), context("broken", stop_at=8)).run()
    # A search that started again would pass step 1, and be stopped.
    resumed = Search(recipe, search_job(), context("broken", stop_at=1, conditions="there"))
    unbroken = Search(recipe, search_job(), context())
    clocks = {"seconds", "busy_core_seconds", "timed_on"}
    records = [search.run().model_dump(exclude=clocks) for search in (resumed, unbroken)]
    assert records[0] == records[1]
    assert torch.equal(resumed.state.alpha, unbroken.state.alpha)
    assert all(map(torch.equal, resumed.state.weights, unbroken.state.weights))
    assert resumed.found.timed_on == ["here", "there"]


@pytest.mark.parametrize(
    ("name", "rate"),
    [("darts1", 3e-4), ("darts2", 3e-4), ("milenas", 3e-4), ("zo-darts", 0.015), ("zo-darts+", 0.015)],
)
def test_each_method_has_its_papers_optimiser_and_mixing(name, rate):
    search = Search(OPTIMIZERS[name]().recipe(5), search_job(epochs=5), context())
    (group,) = search.state.optimiser.param_groups
    assert (group["lr"], group["betas"], group["weight_decay"]) == (rate, (0.5, 0.999), 1e-3)
    last, alpha = search.run().probabilities[-1], search.state.alpha
    # The last of 12 steps is in the eighth tenth of the 15 that the budget has.
    expected = entmax.sparsemax(alpha / (1.5 * 0.75**7)) if name == "zo-darts+" else alpha.softmax(1)
    torch.testing.assert_close(torch.tensor(last), expected)


def test_the_two_losses_read_the_two_halves():
    seen, job = {"train": set(), "valid": set()}, search_job(epochs=8)
    # Each image is one shade, which names it through any crop.
    train, val = (
        replace(
            split,
            images=np.ones_like(split.images) * np.arange(len(split), dtype=np.uint8)[:, None, None, None]
            + first,
        )
        for split, first in ((job.train, 1), (job.val, 101))
    )

    class Reading(Rule):
        def step(self, state, problem):
            for name, shades in seen.items():
                getattr(problem, name)(state.weights.values, state.alpha)
                shades.update(batches.pop())

    def supernet(images, weights, probabilities, skip_zeros):
        batches.append((255 * images.amax((1, 2, 3))).round().tolist())
        return weights[:2].expand(len(images), 2) * probabilities.sum()

    job, batches = replace(job, train=train, val=val), []
    search = Search(replace(OPTIMIZERS["darts1"]().recipe(8), rule=Reading()), job, context())
    search.supernet = supernet
    search.run()
    assert list(seen.values()) == [set(half.images.ravel().tolist()) for half in job.halves()]
    assert sorted([*seen["train"], *seen["valid"]]) == [*range(1, 15), *range(101, 107)]


def test_retraining_steps_equal_the_recipe_written_out(monkeypatch):
    job, fed = retraining_job(epochs=1), []
    monkeypatch.setattr("harness.training.recipes.mix", lambda *a: fed.append(mix(*a)) or fed[-1])
    retraining = Retraining(cells.MIXED, job, context())
    plain = copy.deepcopy(retraining._model)
    model, _ = retraining.run()
    optimiser = torch.optim.SGD(plain.parameters(), lr=0.001, momentum=0.9, weight_decay=3e-4)
    for inputs, targets in fed:
        optimiser.zero_grad()
        (-(0.9 * targets + 0.05) * plain(inputs).log_softmax(1)).sum(1).mean().backward()
        optimiser.step()
    assert len(fed) == 2
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=1e-4, atol=1e-7)
    assert retraining._optimiser.param_groups[0]["weight_decay"] == 3e-4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_searches_retrains_and_pools_as_the_cpu_does():
    on_gpu = replace(context("gpu"), device="cuda")
    found = [OPTIMIZERS["darts1"]().find(search_job(1), where) for where in (context(), on_gpu)]
    assert np.array(found[1].probabilities) == pytest.approx(np.array(found[0].probabilities), abs=1e-3)
    model, _ = Retraining(
        cells.MIXED, retraining_job(epochs=15), replace(on_gpu, checkpoint=Path("r.pt"))
    ).run()
    test = make_split(40, seed=5)
    assert auc(model.predict(test.images), test.labels) > 0.95

    x = torch.randn(2, 4, 6, 6).to(memory_format=torch.channels_last).requires_grad_()
    pool = edge_operation("avg_pool_3x3", 4)
    gradients = [torch.autograd.grad(pool(x.to(device)).square().sum(), x) for device in ("cpu", "cuda")]
    torch.testing.assert_close(*gradients)


def test_a_resumed_retraining_equals_an_unbroken_one():
    with pytest.raises(KeyboardInterrupt):
        Retraining(cells.MIXED, retraining_job(), context("broken", stop_at=8)).run()
    (resumed, record), (unbroken, same) = (
        Retraining(cells.MIXED, retraining_job(), where).run()
        for where in (context("broken", stop_at=1), context())
    )
    assert record.model_dump(exclude={"seconds"}) == same.model_dump(exclude={"seconds"})
    assert all(map(torch.equal, resumed.state_dict().values(), unbroken.state_dict().values()))
    assert torch.load("broken.pt")["state"]["scores"] == torch.load("unbroken.pt")["state"]["scores"]


def test_a_damaged_checkpoint_starts_again_and_a_later_one_is_refused(capsys):
    search = lambda: OPTIMIZERS["darts1"]().find(search_job(1), context())  # noqa: E731
    first, data = search(), Path("unbroken.pt").read_bytes()
    middle = len(data) // 2
    for damaged in (data[:middle], data[:middle] + bytes(8) + data[middle + 8 :]):
        Path("unbroken.pt").write_bytes(damaged)
        assert search().probabilities == first.probabilities
        assert "unbroken.pt is damaged" in capsys.readouterr().err
    torch.save({"format": 2}, "unbroken.pt")
    with pytest.raises(HarnessError, match="Upgrade"):
        search()


def test_divergence_is_named():
    with pytest.raises(Diverged, match="epoch 1; lower `learning_rate`"):
        OPTIMIZERS["zo-darts+"](round_steps=1).find(search_job(learning_rate=1e30), context())
    with pytest.raises(Diverged, match="lower `retrain_learning_rate`"):
        Retraining(cells.MIXED, retraining_job(learning_rate=1e30), context()).run()


def test_retraining_keeps_the_epoch_with_the_best_validation_auc(monkeypatch):
    job, predictions, planted = retraining_job(), [], iter([0.6, 0.9, 0.9, 0.7])

    def record(probabilities, labels):
        predictions.append(probabilities)
        return next(planted)

    monkeypatch.setattr("harness.training.retraining.auc", record)
    model, trained = Retraining(cells.MIXED, job, context()).run()
    assert (trained.best_epoch, trained.val_auc) == (3, 0.9)
    assert [np.array_equal(model.predict(job.val.images), p) for p in predictions] == [
        False,
        False,
        True,
        False,
    ]


def test_retraining_learns_an_easy_set():
    model, _ = Retraining(cells.MIXED, retraining_job(epochs=15), context()).run()
    test = make_split(40, seed=5)
    assert auc(model.predict(test.images), test.labels) > 0.95


def test_the_schedules():
    assert [weight_rate(0.1, epoch, 50) for epoch in (0, 25, 50)] == pytest.approx([0.1, 0.0505, 0.001])
    rates = [retraining_rate(0.1, epoch, 300) for epoch in (0, 5, 10, 155, 300)]
    assert rates == pytest.approx([0.001, 0.0505, 0.1, 0.05, 0])


def test_the_leading_cell_may_be_all_none_and_ties_go_to_the_first():
    assert leading_cell(torch.zeros(6, 5)) == cells.EMPTY
    assert parse(leading_cell(torch.eye(5)[[1, 2, 3, 4, 0, 1]])) == (
        "skip_connect",
        "nor_conv_1x1",
        "nor_conv_3x3",
        "avg_pool_3x3",
        "none",
        "skip_connect",
    )


def test_341_cells_have_no_path_and_random_never_draws_one():
    assert sum(not is_connected(parse(cell)) for cell in cells.ALL) == 341
    drawn = [
        OPTIMIZERS["random"]().find(search_job(seed=seed), context()).architecture for seed in range(150)
    ]
    assert all(is_connected(parse(cell)) for cell in drawn)
    assert len(set(drawn)) > 140


def test_9445_cells_have_no_dead_edge():
    """The count is GRAF's (Kadlecová et al., 2024), which includes the empty cell."""
    whole = [ops for ops in map(parse, cells.ALL) if len(live_operations(ops)) == 6 - ops.count("none")]
    assert len(whole) == 9445


def test_resnet18_has_the_published_size():
    """11,173,962 is the count for CIFAR-10."""
    assert (
        sum(weight.numel() for weight in Classifier("resnet18", (32, 32, 3), 10).parameters()) == 11_173_962
    )


@pytest.mark.parametrize("flip", [False, True])
def test_augmentation_gives_every_crop_of_the_padded_image_and_nothing_else(flip):
    image = np.random.default_rng(0).integers(1, 256, size=(28, 30, 3), dtype=np.uint8)
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)))
    crops = [padded[y : y + 28, x : x + 30] for y, x in itertools.product(range(9), repeat=2)]
    expected = {crop.tobytes() for crop in crops + [crop[:, ::-1] for crop in crops] * flip}
    inputs, _ = Feed.of(
        Split(image[None], np.zeros(1, int)), replace(retraining_job(), flip=flip), "cpu"
    ).draw(2000, np.random.default_rng(0))
    assert {crop.tobytes() for crop in (inputs * 255).round().byte().movedim(1, -1).numpy()} == expected


def test_an_epoch_shows_each_image_once_with_its_label():
    images = np.arange(1, 11, dtype=np.uint8)[:, None, None, None].repeat(8, 1).repeat(8, 2)
    batches = list(
        Feed.of(Split(images, np.arange(1, 11)), retraining_job(), "cpu").epoch(4, np.random.default_rng(0))
    )
    inputs, labels = map(torch.cat, zip(*batches, strict=True))
    assert ([len(batch[1]) for batch in batches], sorted(labels.tolist())) == ([4, 4, 2], list(range(1, 11)))
    assert (inputs[:, 0, 4, 4] * 255).round().tolist() == labels.tolist()


def test_mixed_targets_are_each_images_share_of_the_pixels():
    targets, kinds = torch.eye(4), set()
    for seed in range(200):
        inputs, shares = mix(
            targets[:, :, None, None].repeat(1, 1, 9, 12), targets, np.random.default_rng(seed)
        )
        torch.testing.assert_close(inputs.mean((2, 3)), shares)
        if shares.amax(1).min() < 0.9:
            kinds.add("cut" if inputs.std((2, 3)).max() > 0.01 else "blend")
    assert kinds == {"cut", "blend"}
