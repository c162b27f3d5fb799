"""Arithmetic on an Interval moves its ends with its value."""

from harness.stats.interval import Interval


def test_an_interval_is_shifted_and_mirrored():
    figure = Interval(value=2, low=1, high=4)
    assert figure - 1 == Interval(value=1, low=0, high=3)
    assert -figure == Interval(value=-2, low=-4, high=-1)


def test_missing_ends_stay_missing():
    figure = Interval(value=2, low=None, high=None)
    assert -(figure - 1) == Interval(value=-1, low=None, high=None)
