"""Searches and trainings that rest on users' code are redone, from the start, once that code has changed."""

from dataclasses import replace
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
from harness.experiments.search.tasks import SearchTask, TrialSettings
from harness.optimizers import OPTIMIZERS
from harness.plugins.loading import plugged_in
from harness.spaces import SPACES
from harness.spaces.sizes import Limits
from harness.training.resumable import complete_in_process, complete_on_workers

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

@harness.rule(discretize=lambda alpha, evaluate: [int(factor())] * 6)
def discretising(train_loss, valid_loss, weights, alpha):
    return alpha

@harness.proxy
def proxy(model, inputs, targets):
    return factor()

@harness.space(image_size=2)
def space(arch, classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LeakyReLU(), torch.nn.Linear(12, classes),
                               torch.nn.Dropout(factor() / 4))
"""


def training_task(folder):
    job = replace(retraining_job(), space="space", own_space=SPACES["space"])
    return AccuracyTask(folder, "any", job, make_split(4))


def search_task(name, folder, **options):
    return SearchTask(
        folder, OPTIMIZERS[name](**options), search_job(), TrialSettings(retraining_job(), 1, Limits())
    )


@pytest.fixture
def counted_starts(monkeypatch):
    """Replace the tasks' work with a result that counts the tasks that have begun without a checkpoint."""
    Path("mine.py").write_text(PLUGIN)
    Path("late.json").write_text("1")
    monkeypatch.setenv("FACTOR", "1")
    started_tasks = []

    def work(task, context):
        if not context.checkpoint.exists():
            started_tasks.append(task)
            context.checkpoint.parent.mkdir(parents=True, exist_ok=True)
            context.checkpoint.touch()
        return Result(Status.OK, len(started_tasks))

    monkeypatch.setattr(SearchTask, "work", work)
    monkeypatch.setattr(AccuracyTask, "work", work)


def in_a_suite(make_task):
    worker_pool = LocalPool(choose_device("cpu"), 1)
    with plugged_in("mine.py"), Executor(worker_pool, Store(Path("store"))) as executor:
        return complete_on_workers(executor, "suite", [make_task(executor.checkpoints)], "stage")[0].value


def in_the_search_command(make_task):
    with plugged_in("mine.py"):
        return complete_in_process(choose_device("cpu"), [make_task(Path("checkpoints"))], "stage")[0].value


@pytest.mark.parametrize(
    ("run", "make_task"),
    [
        (in_a_suite, training_task),
        (in_a_suite, partial(search_task, "rule")),
        (in_the_search_command, partial(search_task, "discretising")),
        (in_the_search_command, partial(search_task, "zero-cost", proxies=["proxy"])),
    ],
    ids=["a space", "a rule", "a discretisation in the command", "a proxy in the command"],
)
def test_long_work_is_redone_only_when_its_code_changes(counted_starts, monkeypatch, run, make_task):
    assert [run(make_task), run(make_task)] == [1, 1]
    monkeypatch.setenv("FACTOR", "2")
    assert [run(make_task), run(make_task)] == [2, 2]
    Path("late.json").write_text("2")  # No short call shows this.
    assert run(make_task) == 3


def test_a_rule_that_is_not_repeatable_keeps_its_searches(counted_starts):
    assert [in_a_suite(partial(search_task, "unseeded")) for _ in range(2)] == [1, 1]
