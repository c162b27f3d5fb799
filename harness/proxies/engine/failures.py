"""Tells whose fault an exception is, and turns it into a score's status and reason."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from harness.core.errors import HarnessError, is_device_fault, is_out_of_memory
from harness.core.status import Status
from harness.proxies.base import Degenerate, NotApplicable


class UnsupportedPass(NotApplicable):
    """The network works on the user's batch, but raises `error` in a proxy's own pass."""

    def __init__(self, error: Exception) -> None:
        super().__init__(
            "the network runs on your batch, but not with the images, weights or gradients that this proxy "
            f"needs ({describe(error)})"
        )


def describe(error: BaseException) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line:.300}"


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """For the user's own code on the user's own batch, where a failure is the user's to put right."""
    try:
        yield
    except Exception as error:
        if not is_networks_own(error):
            raise
        raise HarnessError(f"{culprit} fails on this batch with {describe(error)}") from error


def is_networks_own(error: Exception) -> bool:
    """Whether the network's code raised it, for a cause that is neither the machine nor one that we name."""
    return not isinstance(error, HarnessError) and status_and_reason(error)[0] is Status.ERROR


def status_and_reason(error: Exception) -> tuple[Status, str]:
    if isinstance(error, Degenerate):
        return Status.DEGENERATE, str(error)
    if isinstance(error, NotApplicable):
        return Status.NOT_APPLICABLE, str(error)
    if isinstance(error, ValueError) and "more than 1 value per channel" in str(error):
        return Status.DEGENERATE, "a batch norm sees one value; raise the batch size"
    if isinstance(error, torch.linalg.LinAlgError | np.linalg.LinAlgError):
        return Status.DEGENERATE, "the features have no spectrum; look for values that are not finite"
    reason = str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
    cause = error.__cause__ or error
    if is_out_of_memory(cause):
        return Status.OUT_OF_MEMORY, reason
    # A user's proxy may lack a file or a package today, and have it tomorrow.
    is_transient = isinstance(cause, torch.AcceleratorError | OSError | ImportError) or is_device_fault(cause)
    return Status.CRASHED if is_transient else Status.ERROR, reason
