"""These functions find the cause of an exception, and turn it into a score's status and reason."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from harness.core.errors import HarnessError, is_device_fault, is_out_of_memory
from harness.core.status import Status
from harness.proxies.base import Degenerate, NotApplicable


class UnsupportedPass(NotApplicable):
    """The network works on the user's batch, but raises `error` in a pass that a proxy has altered."""

    def __init__(self, error: Exception) -> None:
        """Explain that a proxy does not apply, because the network raised `error` in the proxy's own pass."""
        super().__init__(
            "the network runs on your batch, but not with the images, weights or gradients that this proxy "
            f"needs ({_describe(error)})"
        )


def _describe(error: BaseException) -> str:
    """Return an exception's type and the first line of its message."""
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line:.300}"


@contextmanager
def reporting_user_errors(code_name: str) -> Iterator[None]:
    """Turn an exception from the user's code into a HarnessError that names that code, such as "the loss".

    Use it only where that code runs on the user's batch, so that a failure is the user's to put right.
    """
    try:
        yield
    except Exception as error:
        if not is_user_code_error(error):
            raise
        raise HarnessError(f"{code_name} fails on this batch with {_describe(error)}") from error


def is_user_code_error(error: Exception) -> bool:
    """Return whether an exception is neither a fault of the machine nor one that the engine can explain.

    The engine explains a HarnessError, and a score that is degenerate or not applicable. Whatever is left
    would get the status ERROR, and is put down to the user's code.
    """
    if isinstance(error, HarnessError):
        return False
    status, _ = status_and_reason(error)
    return status is Status.ERROR


def status_and_reason(error: Exception) -> tuple[Status, str]:
    """Return the status and the reason of a score whose computation raised `error`.

    CRASHED and OUT_OF_MEMORY are transient faults, whereas ERROR is a failure that would happen again.
    """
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
    status = Status.CRASHED if is_transient else Status.ERROR
    return status, reason
