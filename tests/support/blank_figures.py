"""Saving figures takes most of the time of a small report, so tests that never look at them skip it."""

from matplotlib.figure import Figure


def save_blank_figures(monkeypatch):
    """Make every figure's files empty. The code that draws the figures still runs."""
    monkeypatch.setattr(Figure, "savefig", lambda *args, **kwargs: None)
