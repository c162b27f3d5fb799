"""This module makes image sets and jobs that are small enough to search and train on in a test."""

import os
import zlib
from pathlib import Path

import numpy as np
import torch
import yaml
from architectures import TRANSNAS
from PIL import Image

from harness.data.images.image_sets import load_pool
from harness.data.images.splits import Split
from harness.optimizers.base import SearchJob
from harness.training.jobs import Context, Job


def make_split(count, shape=(8, 8, 1), seed=0):
    """Make noisy images of two alternating classes, of which class 1 is the brighter."""
    targets = np.arange(count) % 2
    noise = np.random.default_rng(seed).integers(140, size=(count, *shape))
    return Split((noise + 100 * targets[:, None, None, None]).astype(np.uint8), targets)


def write_npz(path="own.npz", shape=(8, 8, 1), **replaced):
    """Write three splits in MedMNIST's layout. A keyword replaces an array, or removes it with None."""
    arrays = {}
    for seed, (name, count) in enumerate({"train": 16, "val": 8, "test": 12}.items()):
        split = make_split(count, shape, seed)
        arrays[f"{name}_images"] = split.images[..., 0] if shape[2] == 1 else split.images
        arrays[f"{name}_labels"] = split.labels[:, None].astype(np.uint8)
    np.savez(path, **{name: array for name, array in (arrays | replaced).items() if array is not None})
    return path


def write_image(path, seed=None, pixels=None, **options):
    """Write an image and return its pixels. By default they are noise, seeded by `seed` or by the path."""
    if pixels is None:
        rng = np.random.default_rng(zlib.crc32(os.fsencode(path)) if seed is None else seed)
        pixels = rng.integers(256, size=(8, 8), dtype=np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return pixels


def search_job(epochs=4, seed=1, learning_rate=0.1):
    """Make a search of three steps an epoch, the last of which has a short batch."""
    return SearchJob(make_split(14), make_split(6, seed=1), 2, True, epochs, 4, learning_rate, seed)


def retraining_job(epochs=4, seed=1, learning_rate=0.1):
    return Job(make_split(17), make_split(6, seed=1), 2, True, epochs, 8, learning_rate, seed)


def digits(size, dtype=torch.float32, side=32):
    """Return the inputs and targets of a batch of digits, as tensors."""
    batch = load_pool("digits").batch(size, 0, side)
    return torch.tensor(batch.inputs, dtype=dtype), torch.tensor(batch.targets)


TRANSFORMERS = {"autoformer", "pit"}


def batch(space, dtype=torch.float32, size=4):
    """Return a batch of digits that are as small as the space's networks allow, since that is quick."""
    if space in TRANSFORMERS:
        side = 224
    elif space == "macro":  # Its networks halve the side three times.
        side = 16
    elif space in TRANSNAS:  # Their stem alone halves it twice.
        side = 64
    else:
        side = 12
    return digits(size, dtype, side)


SMALL = {"epochs": 5, "retrain_epochs": 2, "batch_size": 4}


def write_search(**keys):
    """Write a small search suite, in which `keys` replace the defaults, and return its path."""
    suite = {"kind": "search", "datasets": [write_npz()], "seeds": [1], "methods": ["darts1"]}
    Path("small.yaml").write_text(yaml.safe_dump(suite | SMALL | keys))
    return "small.yaml"


def context(name="unbroken", stop_at=None, conditions="here"):
    """Make a job's context, with the checkpoint NAME.pt. It presses Ctrl-C after `stop_at` steps."""

    def update(done, total, status=""):
        if done == stop_at:
            raise KeyboardInterrupt

    return Context("cpu", Path(f"{name}.pt"), conditions, update)
