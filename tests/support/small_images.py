"""Image sets small enough to search in a test. Class 1 is the brighter."""

import os
import zlib
from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image

from harness.data.images.image_sets import load_pool
from harness.data.images.splits import Split
from harness.optimizers.base import SearchJob
from harness.training.jobs import Context, Job


def make_split(count, shape=(8, 8, 1), seed=0):
    labels = np.arange(count) % 2
    noise = np.random.default_rng(seed).integers(140, size=(count, *shape))
    return Split((noise + 100 * labels[:, None, None, None]).astype(np.uint8), labels)


def write_npz(path="own.npz", shape=(8, 8, 1), **replaced):
    arrays = {}
    for seed, (name, count) in enumerate({"train": 16, "val": 8, "test": 12}.items()):
        split = make_split(count, shape, seed)
        arrays[f"{name}_images"] = split.images[..., 0] if shape[2] == 1 else split.images
        arrays[f"{name}_labels"] = split.labels[:, None].astype(np.uint8)
    np.savez(path, **{name: array for name, array in (arrays | replaced).items() if array is not None})
    return path


def write_image(path, seed=None, pixels=None, **options):
    """Noise that its seed, or else its path, decides. Returns the pixels."""
    if pixels is None:
        random = np.random.default_rng(zlib.crc32(os.fsencode(path)) if seed is None else seed)
        pixels = random.integers(256, size=(8, 8), dtype=np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return pixels


def search_job(epochs=4, seed=1, learning_rate=0.1):
    """Three steps an epoch, the last with a short batch."""
    return SearchJob(make_split(14), make_split(6, seed=1), 2, True, epochs, 4, learning_rate, seed)


def retraining_job(epochs=4, seed=1, learning_rate=0.1):
    return Job(make_split(17), make_split(6, seed=1), 2, True, epochs, 8, learning_rate, seed)


def digits(size, dtype=torch.float32, side=32):
    batch = load_pool("digits").batch(size, 0, side)
    return torch.tensor(batch.inputs, dtype=dtype), torch.tensor(batch.targets)


TRANSFORMERS = {"autoformer", "pit"}


def batch(space, dtype=torch.float32, size=4):
    """Convolutional networks take any size, and small images are quick. macro halves its side three times."""
    return digits(size, dtype, 224 if space in TRANSFORMERS else 16 if space == "macro" else 12)


SMALL = {"epochs": 5, "retrain_epochs": 2, "batch_size": 4}


def write_search(**keys):
    suite = {"kind": "search", "datasets": [write_npz()], "seeds": [1], "methods": ["darts1"]}
    Path("small.yaml").write_text(yaml.safe_dump(suite | SMALL | keys))
    return "small.yaml"


def context(name="unbroken", stop_at=None, conditions="here"):
    def update(done, total, status=""):
        if done == stop_at:
            raise KeyboardInterrupt

    return Context("cpu", Path(f"{name}.pt"), conditions, update)
