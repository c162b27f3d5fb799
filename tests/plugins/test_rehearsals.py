"""Searches and trainings that rest on users' code are redone, from the start, once that code has changed."""

from functools import partial
from pathlib import Path

import pytest
from small_images import make_split, retraining_job, search_job

from harness.core.status import Status
from harness.evaluators.tasks import AccuracyTask
from harness.execution.executor import Executor
from harness.execution.machine import choose_device
from harness.execution.store import Store
from harness.execution.task import Result
from harness.execution.worker_pool import LocalPool
from harness.experiments.search.measuring import SearchTask
from harness.optimizers import OPTIMIZERS
from harness.plugins.loading import plugged_in
from harness.spaces import SPACES
from harness.training.jobs import Job
from harness.training.resumable import complete_here, complete_on_workers

PLUGIN = """\
import json, os, torch, harness

STEPS = []
LATE_FACTOR = json.load(open("late.json"))

def factor():
    return float(os.environ["FACTOR"])

@harness.rule
def rule(train_loss, valid_loss, weights, alpha):
    STEPS.append(1)
    loss = valid_loss(weights, alpha) + factor() * train_loss(weights, alpha)
    return torch.autograd.grad(loss, alpha)[0] * (LATE_FACTOR if len(STEPS) > 1 else 1)

@harness.rule
def unseeded(train_loss, valid_loss, weights, alpha):
    return alpha * float.fromhex(os.urandom(6).hex())

@harness.proxy
def proxy(model, inputs, targets):
    return factor()

@harness.space(image_size=2)
def space(arch, classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LeakyReLU(), torch.nn.Linear(12, classes),
                               torch.nn.Dropout(factor() / 4))
"""


def training(folder):
    job = Job(**vars(retraining_job()) | {"space": "space", "own_space": SPACES["space"]})
    return AccuracyTask(folder, "any", job, make_split(4))


def search(name, folder, **options):
    return SearchTask(folder, OPTIMIZERS[name](**options), search_job())


@pytest.fixture
def starts(monkeypatch):
    """Counts the tasks that begin without a checkpoint. Their real work is left out."""
    Path("own.py").write_text(PLUGIN)
    Path("late.json").write_text("1")
    monkeypatch.setenv("FACTOR", "1")
    begun = []

    def work(task, context):
        if not context.checkpoint.exists():
            begun.append(task)
            context.checkpoint.parent.mkdir(parents=True, exist_ok=True)
            context.checkpoint.touch()
        return Result(Status.OK, len(begun))

    monkeypatch.setattr(SearchTask, "work", work)
    monkeypatch.setattr(AccuracyTask, "work", work)
    return begun


def in_a_suite(make):
    worker_pool = LocalPool(choose_device("cpu"), 1)
    with plugged_in("own.py"), Executor(worker_pool, Store(Path("store"))) as executor:
        return complete_on_workers(executor, "suite", [make(executor.checkpoints)], "stage")[0].value


def in_the_search_command(make):
    with plugged_in("own.py"):
        return complete_here(choose_device("cpu"), [make(Path("checkpoints"))], "stage")[0].value


@pytest.mark.parametrize(
    ("run", "make"),
    [
        (in_a_suite, training),
        (in_a_suite, partial(search, "rule")),
        (in_the_search_command, partial(search, "rule")),
        (in_the_search_command, partial(search, "zero-cost", proxies=["proxy"])),
    ],
    ids=["a space", "a rule", "a rule in the command", "a proxy in the command"],
)
def test_long_work_is_redone_only_when_its_code_changes(starts, monkeypatch, run, make):
    assert [run(make), run(make)] == [1, 1]
    monkeypatch.setenv("FACTOR", "2")
    assert [run(make), run(make)] == [2, 2]
    Path("late.json").write_text("2")  # No short call shows this.
    assert run(make) == 3


def test_a_rule_that_is_not_repeatable_keeps_its_searches(starts):
    assert [in_a_suite(partial(search, "unseeded")) for _ in range(2)] == [1, 1]
