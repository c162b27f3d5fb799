"""What the `search` command does to learn from few images: shifts, CutMix and weight averaging."""

import copy
from dataclasses import replace
from itertools import product

import cells
import numpy as np
import pytest
import torch
from small_images import context, make_split, retraining_job, write_npz

from harness.commands.search.experiment import OneSearch
from harness.optimizers import RandomCell
from harness.spaces.sizes import Limits
from harness.training.augmentation import shift_slightly, sometimes_cutmix
from harness.training.recipes import FastRecipe
from harness.training.retraining import Retraining


def fast_job(**changes):
    return replace(retraining_job(learning_rate=0.005), recipe="fast", skeleton="compact", **changes)


@pytest.mark.parametrize(("shape", "reach"), [((8, 8, 1), 0), ((28, 28, 1), 2), ((14, 40, 3), 1)])
def test_a_shift_is_a_crop_of_the_image_with_its_border_repeated(shape, reach):
    height, width, channels = shape
    image = np.random.default_rng(0).random((channels, height, width), np.float32)
    padded = np.pad(image, ((0, 0), (reach, reach), (reach, reach)), mode="edge")
    corners = product(range(2 * reach + 1), repeat=2)
    crops = {padded[:, top : top + height, left : left + width].tobytes() for top, left in corners}
    shifted = shift_slightly(torch.tensor(image).expand(400, -1, -1, -1), np.random.default_rng(1))
    assert {result.numpy().tobytes() for result in shifted} == crops


def test_cutmix_gives_each_class_the_share_of_the_pixels_that_show_it():
    classes = torch.arange(4)
    images, targets = classes.float()[:, None, None, None].expand(4, 1, 10, 12), torch.eye(4)
    rng, untouched_count = np.random.default_rng(0), 0
    for _ in range(200):
        mixed, mixed_targets = sometimes_cutmix(images, targets, rng)
        shares = (mixed.flatten(1)[:, :, None] == classes).float().mean(1)
        torch.testing.assert_close(mixed_targets, shares)
        untouched_count += mixed is images
    assert 80 < untouched_count < 120


@pytest.mark.parametrize("augment", [False, True])
def test_the_fast_recipe_augments_only_if_the_job_asks(augment):
    batch = torch.rand(8, 1, 28, 28), torch.arange(8) % 2
    inputs, _ = FastRecipe(fast_job(shift_and_mix=augment), "cpu").mix_batch(batch, np.random.default_rng(0))
    assert torch.equal(inputs, batch[0]) != augment


def test_averaging_gives_the_mean_of_the_last_quarters_weights_with_their_own_statistics(monkeypatch):
    weights_by_epoch = []
    train_epoch = Retraining._train_epoch

    def train_and_record(retraining, epoch):
        train_epoch(retraining, epoch)
        weights_by_epoch.append(copy.deepcopy(dict(retraining._model.named_parameters())))

    monkeypatch.setattr(Retraining, "_train_epoch", train_and_record)
    job = fast_job(epochs=12, batch_size=17, flip=False, shift_and_mix=True, keep_epoch="average")
    model, trained = Retraining(cells.MIXED, job, context()).run()

    for name, weight in model.named_parameters():
        torch.testing.assert_close(weight, sum(weights[name] for weights in weights_by_epoch[-3:]) / 3)
    stem, norm = (
        next(layer for layer in model.modules() if isinstance(layer, kind))
        for kind in (torch.nn.Conv2d, torch.nn.BatchNorm2d)
    )
    features = stem(torch.tensor(job.train.images).movedim(-1, 1) / 255)
    torch.testing.assert_close(norm.running_mean, features.mean((0, 2, 3)))
    assert trained.best_epoch == 12
    assert trained.val_accuracy == np.mean(model.predict(job.val.images).argmax(1) == job.val.labels)


def test_a_training_that_is_resumed_while_it_averages_equals_an_unbroken_one():
    job = fast_job(epochs=8, batch_size=17, shift_and_mix=True, keep_epoch="average")
    with pytest.raises(KeyboardInterrupt):
        Retraining(cells.MIXED, job, context("broken", stop_at=8)).run()
    resumed, _ = Retraining(cells.MIXED, job, context("broken", stop_at=1)).run()
    unbroken, _ = Retraining(cells.MIXED, job, context()).run()
    assert all(map(torch.equal, resumed.state_dict().values(), unbroken.state_dict().values()))


@pytest.mark.parametrize(
    ("image_count", "keys", "epochs", "is_augmented"),
    [
        (500, {}, 120, True),
        (1500, {}, 81, True),
        (2100, {}, 60, False),
        (500, {"epochs": 5}, 30, False),
        (500, {"retrain_epochs": 200}, 200, True),
        (500, {"recipe": "paper"}, 300, False),
    ],
)
def test_the_command_augments_and_averages_if_it_passes_over_the_images_often(
    image_count, keys, epochs, is_augmented
):
    train = make_split(image_count, seed=7)
    images = write_npz(train_images=train.images[..., 0], train_labels=train.labels)
    job = OneSearch(images, RandomCell(), 1, keys, Limits()).training_job(1)
    assert (job.epochs, job.shift_and_mix, job.keep_epoch == "average") == (
        epochs,
        is_augmented,
        is_augmented,
    )
