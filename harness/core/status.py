"""Every result has a status, which says how its computation ended."""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    DEGENERATE = "degenerate"
    """The definition has no finite value here, as for a cell whose output is cut off from its input."""
    NOT_APPLICABLE = "not applicable"
    ERROR = "error"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    OUT_OF_MEMORY = "out of memory"

    @property
    def is_transient(self) -> bool:
        """Tell whether the fault may lie with the machine, so that another try could succeed."""
        return self in (Status.TIMEOUT, Status.CRASHED, Status.OUT_OF_MEMORY)

    @property
    def passing(self) -> bool:
        """Return `is_transient`. The plug-in files that `discover` wrote in release 0.1.0 use this name."""
        return self.is_transient

    @property
    def breakdown(self) -> bool:
        """Tell whether the computation went wrong, as opposed to finding that there is no value."""
        return self.is_transient or self is Status.ERROR
