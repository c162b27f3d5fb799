"""Retraining under the paper's recipe, and the batches that it is fed."""

import copy
import itertools
from dataclasses import replace

import cells
import numpy as np
import pytest
import torch
from small_images import context, make_split, retraining_job, search_job

from harness.data.images.splits import Split
from harness.optimizers import OPTIMIZERS
from harness.spaces.nb201.cell import is_connected, live_operations, parse
from harness.spaces.nb201.network import edge_operation
from harness.stats.classification import auc
from harness.training.augmentation import mixup_or_cutmix
from harness.training.batches import BatchLoader
from harness.training.classifier import Classifier
from harness.training.jobs import Diverged
from harness.training.recipes import warm_up_cosine
from harness.training.retraining import Retraining


def shallow_job(**settings):
    """Return a job of three steps an epoch, whose network has one cell in each stage."""
    return replace(retraining_job(**settings), size=(16, 1))


def test_retraining_steps_equal_the_recipe_written_out(monkeypatch):
    mixed_batches = []

    def record_mixed_batch(inputs, targets, rng):
        mixed_batches.append(mixup_or_cutmix(inputs, targets, rng))
        return mixed_batches[-1]

    monkeypatch.setattr("harness.training.recipes.mixup_or_cutmix", record_mixed_batch)
    retraining = Retraining(cells.MIXED, retraining_job(epochs=1), context())
    plain = copy.deepcopy(retraining._model)
    model, _ = retraining.run()

    optimizer = torch.optim.SGD(plain.parameters(), lr=0.001, momentum=0.9, weight_decay=3e-4)
    for inputs, targets in mixed_batches:
        optimizer.zero_grad()
        smoothed_targets = 0.9 * targets + 0.05
        (-smoothed_targets * plain(inputs).log_softmax(1)).sum(1).mean().backward()
        optimizer.step()
    assert len(mixed_batches) == 2  # The third batch has one image, and is skipped.
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=1e-4, atol=1e-7)
    assert retraining._weight_optimizer.param_groups[0]["weight_decay"] == 3e-4


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
def test_retraining_learns_an_easy_set(device):
    model, _ = Retraining(cells.MIXED, shallow_job(epochs=10), replace(context(), device=device)).run()
    test = make_split(40, seed=5)
    assert auc(model.predict(test.images), test.labels) > 0.95


@pytest.mark.gpu
def test_a_gpu_pools_as_the_cpu_does():
    x = torch.randn(2, 4, 6, 6).to(memory_format=torch.channels_last).requires_grad_()
    pool = edge_operation("avg_pool_3x3", 4)
    gradients = [torch.autograd.grad(pool(x.to(device)).square().sum(), x) for device in ("cpu", "cuda")]
    torch.testing.assert_close(*gradients)


def test_a_resumed_retraining_equals_an_unbroken_one():
    job = shallow_job(epochs=3)
    with pytest.raises(KeyboardInterrupt):
        Retraining(cells.MIXED, job, context("broken", stop_at=5)).run()
    # A training that started again would reach step 1, and be stopped.
    resumed, resumed_record = Retraining(cells.MIXED, job, context("broken", stop_at=1)).run()
    unbroken, unbroken_record = Retraining(cells.MIXED, job, context()).run()
    assert resumed_record.model_dump(exclude={"seconds"}) == unbroken_record.model_dump(exclude={"seconds"})
    assert all(map(torch.equal, resumed.state_dict().values(), unbroken.state_dict().values()))


def test_a_retraining_that_diverges_names_the_rate_to_lower():
    with pytest.raises(Diverged, match="lower `retrain_learning_rate`"):
        Retraining(cells.MIXED, shallow_job(learning_rate=1e30), context()).run()


@pytest.mark.parametrize(("keep_epoch", "expected"), [("auc", 3), ("accuracy", 2), ("last", 4)])
def test_retraining_keeps_the_epoch_that_the_job_asks_for_and_the_later_of_equals(
    monkeypatch, keep_epoch, expected
):
    job = replace(shallow_job(epochs=4), keep_epoch=keep_epoch)
    aucs, accuracies = [0.6, 0.9, 0.9, 0.7], [0.8, 0.8, 0.5, 0.6]
    epoch_predictions = []

    def planted_hits(probabilities, targets):
        epoch_predictions.append(probabilities)
        return np.array([accuracies[len(epoch_predictions) - 1]])

    monkeypatch.setattr("harness.training.retraining.correctly_classified", planted_hits)
    monkeypatch.setattr("harness.training.retraining.auc", lambda *_: aucs[len(epoch_predictions) - 1])
    model, trained = Retraining(cells.MIXED, job, context()).run()
    assert trained.best_epoch == expected
    assert (trained.val_accuracy, trained.val_auc) == (accuracies[expected - 1], aucs[expected - 1])
    final_predictions = model.predict(job.val.images)
    matches = [np.array_equal(final_predictions, predictions) for predictions in epoch_predictions]
    assert matches == [epoch == expected for epoch in (1, 2, 3, 4)]


def test_the_papers_rate_warms_up_and_then_follows_a_cosine():
    rates = [warm_up_cosine(0.1, epoch, 300) for epoch in (0, 5, 10, 155, 300)]
    assert rates == pytest.approx([0.001, 0.0505, 0.1, 0.05, 0])


def test_341_cells_have_no_path_and_9445_have_no_dead_edge():
    """The second count is GRAF's (Kadlecová et al., 2024), which includes the empty cell."""
    all_cells = [parse(cell) for cell in cells.ALL]
    assert sum(not is_connected(cell) for cell in all_cells) == 341
    assert sum(len(live_operations(cell)) == 6 - cell.count("none") for cell in all_cells) == 9445


def test_the_random_cell_always_has_a_path():
    method = OPTIMIZERS["random"]()
    drawn = [method.find(search_job(seed=seed), context()).architecture for seed in range(150)]
    assert all(is_connected(parse(cell)) for cell in drawn)
    assert len(set(drawn)) > 140


def test_resnet18_has_the_published_size_for_cifar10():
    with torch.device("meta"):
        model = Classifier("resnet18", (32, 32, 3), 10)
    assert sum(weight.numel() for weight in model.parameters()) == 11_173_962


@pytest.mark.parametrize("flip", [False, True])
def test_augmentation_gives_every_crop_of_the_padded_image_and_nothing_else(flip):
    image = np.random.default_rng(0).integers(1, 256, size=(28, 30, 3), dtype=np.uint8)
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)))
    crops = [padded[y : y + 28, x : x + 30] for y, x in itertools.product(range(9), repeat=2)]
    if flip:
        crops += [crop[:, ::-1] for crop in crops]

    loader = BatchLoader.from_split(
        Split(image[None], np.zeros(1, int)), replace(retraining_job(), flip=flip), "cpu"
    )
    inputs, _ = loader.draw(2000, np.random.default_rng(0))
    drawn = (inputs * 255).round().byte().movedim(1, -1).numpy()
    assert {crop.tobytes() for crop in drawn} == {crop.tobytes() for crop in crops}


def test_an_epoch_shows_each_image_once_with_its_class():
    shades = np.arange(1, 11)
    images = np.ones((10, 8, 8, 1), np.uint8) * shades.astype(np.uint8)[:, None, None, None]
    loader = BatchLoader.from_split(Split(images, shades), retraining_job(), "cpu")
    inputs, targets = zip(*loader.epoch(4, np.random.default_rng(0)), strict=True)
    assert [len(batch) for batch in targets] == [4, 4, 2]
    assert sorted(torch.cat(targets).tolist()) == shades.tolist()
    centre_pixels = torch.cat(inputs)[:, 0, 4, 4]
    assert (centre_pixels * 255).round().tolist() == torch.cat(targets).tolist()


def test_mixed_targets_are_each_images_share_of_the_pixels():
    targets = torch.eye(4)
    images = targets[:, :, None, None].repeat(1, 1, 9, 12)  # Each image fills only its class's channel.
    kinds = set()
    for seed in range(200):
        inputs, shares = mixup_or_cutmix(images, targets, np.random.default_rng(seed))
        torch.testing.assert_close(inputs.mean((2, 3)), shares)
        if shares.amax(1).min() < 0.9:
            kinds.add("cut" if inputs.std((2, 3)).max() > 0.01 else "blend")
    assert kinds == {"cut", "blend"}
