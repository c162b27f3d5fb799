"""Makes the network of a found cell small enough for a user's limits on parameters and FLOPs."""

from dataclasses import replace
from itertools import product

from harness.core.errors import HarnessError
from harness.spaces.nb201 import depth_and_stride
from harness.spaces.nb201.cell import KERNEL_SIZES, WIDTH, is_cell, parse, prune, to_text
from harness.spaces.sizes import Limits, Sizes
from harness.training.classifier import Classifier
from harness.training.cost import count_sizes
from harness.training.jobs import Job

MIN_WIDTH = 4
SMALLEST_CELL = to_text(["none", "none", "none", "skip_connect", "none", "none"])


def shrink(architecture: str, job: Job, limits: Limits) -> tuple[str, Job]:
    """Return an architecture and a job whose network is within the limits.

    They come back unchanged if their network fits. Otherwise the job gets the width and depth with the most
    parameters that fit. A cell that is too large at every size gets cheaper operations.

    Raises:
        HarnessError: Not even the smallest network fits.
    """
    smallest_sizes = _network_sizes(architecture, job)
    if limits.allow(smallest_sizes):
        return architecture, job
    if is_cell(architecture):
        for cell in _cheaper_cells(architecture):
            size = _largest_fitting_size(cell, job, limits)
            if size is not None:
                return cell, replace(job, size=size)
            smallest_sizes = _network_sizes(cell, replace(job, size=(MIN_WIDTH, 1)))
    raise HarnessError(
        f"the smallest network that this search can give has {smallest_sizes.params:,.0f} parameters and "
        f"{smallest_sizes.flops:,.0f} FLOPs. Raise --max-params or --max-flops. "
        "A smaller --image-size saves FLOPs."
    )


def _largest_fitting_size(cell: str, job: Job, limits: Limits) -> tuple[int, int] | None:
    """Return the (width, cells per stage) with the most parameters that fits, or None if none does."""
    max_depth, _ = depth_and_stride(job.skeleton, job.train.images.shape[1:])
    widths = range(WIDTH, MIN_WIDTH - 1, -1)
    depths = range(1, max_depth + 1)
    params_of_size = {}
    for size in product(widths, depths):
        sizes = _network_sizes(cell, replace(job, size=size))
        if limits.allow(sizes):
            params_of_size[size] = sizes.params
    return max(params_of_size, key=lambda size: params_of_size[size], default=None)


def _cheaper_cells(cell: str) -> list[str]:
    """Return the cell without its dead edges, then with 1 × 1 convolutions only, then with skips instead."""
    live_operations = prune(parse(cell))
    cells = [to_text(live_operations)]
    for replacement in ("nor_conv_1x1", "skip_connect"):
        operations = [replacement if name in KERNEL_SIZES else name for name in live_operations]
        cells.append(to_text(operations))
    return list(dict.fromkeys(cells))


def _network_sizes(architecture: str, job: Job) -> Sizes:
    """Build the network that the job would train, and count its parameters and FLOPs."""
    return count_sizes(Classifier.for_job(architecture, job))
