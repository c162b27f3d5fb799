"""Where a resumable task keeps its checkpoint, and when that is deleted."""

from pathlib import Path

from harness.core.status import Status
from harness.execution.task import Result
from harness.training.resumable import Resumable


class TouchCheckpoint(Resumable):
    def parameters(self):
        return [{"task": "touch"}]

    def work(self, context):
        context.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        context.checkpoint.touch()
        return Result(Status.OK, reason=str(context.checkpoint))


def test_a_checkpoint_beside_the_store_stays_until_the_task_is_tidied():
    task = TouchCheckpoint(Path("checkpoints"))
    task.run("cpu")
    assert task.checkpoint.exists()
    task.clean_up()
    assert not task.checkpoint.exists()


def test_a_task_on_another_machine_checkpoints_in_its_cache_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("NAS_HARNESS_CACHE", str(tmp_path / "cache"))
    (result,) = TouchCheckpoint(Path("checkpoints")).for_remote_worker().run("cpu")
    checkpoint = Path(result.reason)
    assert checkpoint.is_relative_to(tmp_path / "cache")
    assert not checkpoint.exists()
