"""The errors that a user can put right."""

import difflib
from collections.abc import Iterable


class HarnessError(ValueError):
    """Bad input. The message names the cause and the remedy, and is all that the command prints."""


class MissingDataError(HarnessError):
    """A data file is not on this machine and cannot be downloaded. A suite reports it as "not run"."""


def is_out_of_memory(error: BaseException) -> bool:
    # On the CPU, torch raises a bare RuntimeError.
    signs = ("can't allocate memory", "not enough memory", "bad_alloc", "out of memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def unknown(kind: str, name: object, valid: Iterable[str]) -> HarnessError:
    """The error for a misspelt name, with the nearest valid one."""
    choices = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return HarnessError(f"unknown {kind} {name!r}.{guess} Valid: {', '.join(choices)}.")
