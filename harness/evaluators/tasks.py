"""The tasks that train one network and test it once. Only experiments run them, and never an optimizer."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.core.status import Status
from harness.data.images.splits import Split
from harness.execution.task import Parameters, Result
from harness.spaces import Space
from harness.training.jobs import Context, Diverged, Job, Trained
from harness.training.rehearsals import NetworkRehearsal, Rehearsal
from harness.training.resumable import Complete, Resumable

TRAINING_VERSION = 1
"""Raise this version when a training's results change, so that stored ones are not reused."""


@dataclass(frozen=True, eq=False)
class TrainTask(Resumable):
    """This task trains a network from scratch, and then predicts the test split once.

    The result's `values` are the flattened (test images, classes) probabilities, and its `details` are a
    `Trained` record as JSON.
    """

    architecture: str
    job: Job
    test: Split
    model_file: Path | None = None
    """The trained network is saved to this file, if one is given."""

    def parameters(self) -> list[Parameters]:
        """Return what the key of the one result is made of: the network, the test images and the job."""
        network = {"architecture": self.architecture, "version": TRAINING_VERSION, "test": self.test.digest}
        return [{"task": "retrain", **network, **self.job.parameters()}]

    def rehearsals(self) -> list[Rehearsal]:
        """Return a rehearsal of the network if it is from a plug-in's space, which is `job.own_space`."""
        return [NetworkRehearsal(self.job.own_space, self.architecture)] if self.job.own_space else []

    def work(self, context: Context) -> Result:
        """Train the network from scratch, save it if a file is given, and predict the test images.

        The result has the validation AUC as its value, then the flattened test probabilities, and the
        training's record as JSON. `Diverged` names the setting that the user should lower.
        """
        from harness.training.classifier import save_classifier
        from harness.training.retraining import Retraining

        retraining = Retraining(self.architecture, self.job, context)
        model, trained = retraining.run()
        if self.model_file:
            save_classifier(model, self.model_file)
        # A saved model is tested as its user will load it, in float32.
        with nullcontext() if self.model_file else retraining.recipe.autocast():
            probabilities = model.predict(self.test.images).ravel()
        if not np.isfinite(probabilities).all():
            raise Diverged(trained.best_epoch, "retrain_learning_rate")
        return Result(Status.OK, trained.val_auc, probabilities, details=trained.model_dump_json())


class AccuracyTask(TrainTask):
    """This task trains and tests like a `TrainTask`, but stores only the test metrics, to save space.

    The result's `value` is the test accuracy, and its `values` are the log loss and the AUC.
    """

    def parameters(self) -> list[Parameters]:
        """Key the result like a training's, but under its own task name, as it holds only test metrics."""
        return [parameters | {"task": "grade"} for parameters in super().parameters()]

    def work(self, context: Context) -> Result:
        """Train and test the network, and replace its test probabilities with metrics, to save space.

        The result's `value` becomes the test accuracy, and its `values` the log loss and the AUC.
        """
        from harness.stats.classification import auc, correctly_classified, log_loss

        tested = super().work(context)
        assert tested.values is not None
        probabilities = tested.values.reshape(len(self.test), -1)
        labels = self.test.labels
        metrics = np.array([log_loss(probabilities, labels), auc(probabilities, labels)])
        return replace(
            tested, value=float(correctly_classified(probabilities, labels).mean()), values=metrics
        )


def stopping_at_faults(complete: Complete) -> Complete:
    """Wrap `complete`, so that a fault of the machine stops the run and is never taken for a result.

    A crash in a plug-in is not such a fault. It may come every time, so it counts as a failed run.

    `complete` runs tasks and returns their results, and `stage` names that work in messages.
    """

    def checked(tasks: Sequence[Resumable], stage: str) -> list[Result]:
        results = complete(tasks, stage)
        faults = []
        for task, result in zip(tasks, results, strict=True):
            is_plugin_crash = result.status is Status.CRASHED and any(task.plugin_code())
            if result.status.is_transient and not is_plugin_crash:
                faults.append(result)
        if faults:
            raise HarnessError(
                f"{stage}: {len(faults):,} of {len(tasks):,} did not finish ({faults[0].status}: "
                f"{faults[0].reason}). The others are stored, and the same command resumes. If memory ran "
                "short, free some or lower the batch size."
            )
        return results

    return checked


def trained_of(result: Result) -> Trained | None:
    """Return the record of the training behind a result, or None if the training failed."""
    return Trained.model_validate_json(result.details) if result.details else None


def trained_on(results: Iterable[Result]) -> list[str]:
    """List the machines that trained these networks, each with its precision unless that was float32."""
    machines = set()
    for result in results:
        if trained := trained_of(result):
            precision = "" if trained.precision == "float32" else f" in {trained.precision}"
            machines.add(result.machine + precision)
    return sorted(machines)


def draw_distinct(space: Space, count: int) -> list[str]:
    """Draw `count` different architectures, always in the same order, so a larger draw extends a smaller."""
    rng = np.random.default_rng(derive_seed("truth"))
    drawn: dict[str, None] = {}
    for _ in range(20 * count):
        drawn[space.sample(rng)] = None
        if len(drawn) == count:
            return list(drawn)
    raise HarnessError(f"{space.name} gave only {len(drawn):,} distinct architectures. Ask for fewer.")
