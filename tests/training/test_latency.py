"""Latency is the calling thread's processor time, however coarse the system's clock is."""

import time

import pytest
import torch

from harness.training.cost import latency_ms


@pytest.mark.parametrize("tick_seconds", [1e-9, 1 / 64])
def test_latency_is_read_from_the_threads_own_clock(monkeypatch, tick_seconds):
    """Each call uses 0.7 ms of a simulated clock, and the first call 100 ms more."""
    thread_counts = []

    def model(_):
        thread_counts.append(torch.get_num_threads())

    def thread_time():
        seconds = 0.0007 * len(thread_counts) + (0.1 if thread_counts else 0)
        return seconds // tick_seconds * tick_seconds

    model.shape = (8, 8, 1)
    monkeypatch.setattr(time, "thread_time", thread_time)
    torch.set_num_threads(2)
    try:
        assert latency_ms(model) == pytest.approx(0.7, rel=0.03)
        assert (set(thread_counts), torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(1)
