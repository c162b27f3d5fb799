"""Makes a found cell's network small enough for a user's limits."""

from dataclasses import replace
from itertools import product

from harness.core.errors import HarnessError
from harness.spaces.base import Limits
from harness.spaces.nb201 import depth_and_stride
from harness.spaces.nb201.cell import KERNEL_SIZES, WIDTH, is_cell, parse, prune, to_text
from harness.training.classifier import Classifier
from harness.training.cost import count
from harness.training.jobs import Job

NARROWEST = 4
SMALLEST_CELL = to_text(["none", "none", "none", "skip_connect", "none", "none"])


def shrink(architecture: str, job: Job, limits: Limits) -> tuple[str, Job]:
    """As they are, if that fits. Else the width and depth with the most parameters that do.

    A cell that is too large even at the narrowest gets cheaper operations.
    """
    if limits.allow(sizes := count(Classifier.of(architecture, job))):
        return architecture, job
    depths = range(1, depth_and_stride(job.skeleton, job.train.images.shape[1:])[0] + 1)
    for cell in _cheaper(architecture) if is_cell(architecture) else ():
        fitting = {}
        for size in product(range(WIDTH, NARROWEST - 1, -1), depths):
            if limits.allow(sizes := count(Classifier.of(cell, replace(job, size=size)))):
                fitting[size] = sizes.params
        if fitting:
            return cell, replace(job, size=max(fitting, key=fitting.__getitem__))
        sizes = count(Classifier.of(cell, replace(job, size=(NARROWEST, 1))))
    raise HarnessError(
        f"the smallest network that this search can give has {sizes.params:,.0f} parameters and "
        f"{sizes.flops:,.0f} FLOPs. Raise --max-params or --max-flops. A smaller --image-size saves FLOPs."
    )


def _cheaper(cell: str) -> list[str]:
    """Without its dead edges; then with 1 × 1 convolutions alone; then with skips in their place."""
    live = prune(parse(cell))
    swapped = (
        [its if name in KERNEL_SIZES else name for name in live] for its in ("nor_conv_1x1", "skip_connect")
    )
    return list(dict.fromkeys(map(to_text, (live, *swapped))))
