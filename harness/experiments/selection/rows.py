"""A row of a selection table."""

from pydantic import BaseModel

from harness.stats.interval import Interval


class Pick(BaseModel):
    """The accuracy, in percent, of what one method picks within one budget. Failed runs are left out."""

    method: str
    budget: int
    seeds: int
    failed: int
    accuracy: Interval | None
    shipped: bool = False
    train_seconds: float | None = None
    """What the benchmark's authors spent on the networks that a run trains."""
    quantities: dict[str, float] = {}
    """The pick's mean of each that is limited."""
