"""An average of restarts equals the searches that it is made of, and resumes after an interruption."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from small_images import context, search_job

from harness.core.hashing import derive_seed
from harness.optimizers import OPTIMIZERS
from harness.spaces.nb201.cell import CANDIDATES, to_text

TIMINGS = {"seconds", "busy_core_seconds"}


def beta_darts(restarts):
    return OPTIMIZERS["beta-darts"](alpha_rate=0.1, strength=0.5, cells_per_stage=1, restarts=restarts)


def test_restarts_average_the_probabilities_and_add_up_the_cost():
    job = search_job(epochs=2)
    jobs = [replace(job, seed=derive_seed("restart", job.seed, restart)) for restart in range(3)]
    singles = [beta_darts(1).find(single, context(f"single-{single.seed}")) for single in jobs]
    found = beta_darts(3).find(job, context())

    assert len({single.architecture for single in singles}) > 1
    expected = sum(np.array(single.probabilities) for single in singles) / 3
    np.testing.assert_allclose(found.probabilities, expected)
    assert found.architecture == to_text([CANDIDATES[column] for column in expected[-1].argmax(1)])
    assert found.passes == 3 * singles[0].passes
    one_cost = beta_darts(1).cost_trainings(singles[0], job, job)
    assert beta_darts(3).cost_trainings(found, job, job) == pytest.approx(3 * one_cost)


def test_an_interrupted_restart_resumes_and_leaves_one_checkpoint():
    job = search_job(epochs=2)
    with pytest.raises(KeyboardInterrupt):  # This is the second search's second epoch.
        beta_darts(2).find(job, context("resumed", stop_at=3 * job.steps_per_epoch + 1))
    # Stopping at the first step would raise again, if a finished search were repeated.
    resumed = beta_darts(2).find(job, context("resumed", stop_at=1))
    unbroken = beta_darts(2).find(job, context())
    assert resumed.model_dump(exclude=TIMINGS) == unbroken.model_dump(exclude=TIMINGS)
    assert sorted(path.name for path in Path().glob("*.pt")) == ["resumed.pt", "unbroken.pt"]
