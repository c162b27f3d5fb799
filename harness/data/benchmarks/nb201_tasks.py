"""NAS-Bench-201 trains every cell on three image sets, which it calls tasks."""

from typing import NamedTuple

from harness.spaces.sizes import Sizes

CELL_COUNT = 15_625
FULL_EPOCHS = 200


class Nb201Task(NamedTuple):
    title: str
    proxy_images: str
    """Proxy batches come from the image set of this name."""
    images_per_epoch: int
    """The training that gives the validation accuracy sees this many images in an epoch."""
    classes: int | None = None
    """The number of classes is set only if the proxy images have another number."""
    countable_sizes: tuple[str, ...] = Sizes._fields
    """The space gives these sizes correctly for the task's networks."""


NB201_TASKS = {
    # CIFAR-10's validation accuracy comes from a training on half of its 50,000 training images.
    "cifar10": Nb201Task("CIFAR-10", "cifar10", 25_000),
    "cifar100": Nb201Task("CIFAR-100", "cifar100", 50_000),
    # ImageNet16-120 has no open download, and ParZC's authors also score it on CIFAR-10's images.
    # The space counts FLOPs at 32 pixels, which is wrong for this task's 16.
    "imagenet16": Nb201Task("ImageNet16-120", "cifar10", 151_700, classes=120, countable_sizes=("params",)),
}
