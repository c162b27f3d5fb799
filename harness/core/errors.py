"""This module defines the errors that a user can put right, and recognises faults of the machine."""

import difflib
import re
from collections.abc import Iterable


class HarnessError(ValueError):
    """This ValueError reports a mistake in the input. Its message names the cause and the remedy."""


class MissingDataError(HarnessError):
    """A data file is not on this machine and cannot be downloaded. A suite reports it as "not run"."""


class WriteError(HarnessError):
    """One of our files cannot be written, as on a full disk. It stops the run, and is no task's result."""


_OUT_OF_MEMORY = re.compile(
    r"can't allocate memory|not enough memory|bad_alloc|out ?of ?memory|alloc(ation)?_?failed"
    # A GPU's libraries cannot start, or find no algorithm whose workspace fits.
    r"|(cu|hip)(blas|dnn|solver|sparse)_status_not_initialized|(cublas|cudnn|cusolver\w*)create"
    r"|unable to find (a valid cudnn algorithm|an engine)",
    re.IGNORECASE,
)
_DEVICE_FAULT = re.compile(
    r"(CU|HIP)(BLAS|DNN|SOLVER|SPARSE)_STATUS_(INTERNAL_ERROR|EXECUTION_FAILED)|(CUDA|HIP) error"
)


def is_out_of_memory(error: BaseException | str) -> bool:
    """Tell whether an error, or its message, says that the machine or the GPU ran out of memory."""
    # torch raises most of these as a bare RuntimeError, so only the message shows what happened.
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def is_device_fault(error: BaseException | str) -> bool:
    """Tell whether an error comes from the state of the machine, and not from the work that was run.

    Such an error is a lack of memory, or a failure that the GPU's driver or libraries report.
    """
    return is_out_of_memory(error) or bool(_DEVICE_FAULT.search(str(error)))


def unknown_name_error(kind: str, name: object, valid: Iterable[str]) -> HarnessError:
    """Return the error to raise for a misspelt name. It suggests the nearest valid name, and lists them all.

    Args:
        kind: The noun for what was named, such as "proxy".
        name: The name that the user wrote.
        valid: The names that exist.

    Example:
        >>> print(unknown_name_error("proxy", "snipp", ["snip", "grasp"]))
        unknown proxy 'snipp'. Did you mean 'snip'? Valid: snip, grasp.
    """
    choices = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return HarnessError(f"unknown {kind} {name!r}.{suggestion} Valid: {', '.join(choices)}.")
