"""Training one network, and testing it once."""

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

RETRAINING_VERSION = 1


@dataclass(frozen=True, eq=False)
class TrainTask(Resumable):
    """Retrains, then predicts the test split once. The values are probabilities, the details `Trained`."""

    architecture: str
    job: Job
    test: Split
    model_file: Path | None = None
    """Where to save the trained network, if anywhere."""

    def parameters(self) -> list[Parameters]:
        own = {"architecture": self.architecture, "version": RETRAINING_VERSION, "test": self.test.digest}
        return [{"task": "retrain", **own, **self.job.parameters()}]

    def rehearsals(self) -> list[Rehearsal]:
        return [NetworkRehearsal(self.job.own_space, self.architecture)] if self.job.own_space else []

    def work(self, context: Context) -> Result:
        from harness.training.classifier import save_classifier
        from harness.training.retraining import Retraining

        retraining = Retraining(self.architecture, self.job, context)
        model, trained = retraining.run()
        if self.model_file:
            save_classifier(model, self.model_file)
        # A saved model is tested as its user will load it, in float32.
        with nullcontext() if self.model_file else retraining.recipe.precision():
            probabilities = model.predict(self.test.images).ravel()
        if not np.isfinite(probabilities).all():
            raise Diverged(trained.best_epoch, "retrain_learning_rate")
        return Result(Status.OK, trained.val_auc, probabilities, details=trained.model_dump_json())


class AccuracyTask(TrainTask):
    """The same with the test accuracy as its value, and the loss and AUC in place of the probabilities."""

    def parameters(self) -> list[Parameters]:
        return [its | {"task": "grade"} for its in super().parameters()]

    def work(self, context: Context) -> Result:
        from harness.stats.classification import auc, correct, log_loss

        tested = super().work(context)
        assert tested.values is not None
        probabilities, labels = tested.values.reshape(len(self.test), -1), self.test.labels
        figures = np.array([log_loss(probabilities, labels), auc(probabilities, labels)])
        return replace(tested, value=float(correct(probabilities, labels).mean()), values=figures)


def stopping_at_faults(complete: Complete) -> Complete:
    """Wrap `complete`, so that a fault of the machine stops the run and is never taken for a result.

    A crash in a user's own network or rule is not one. It may come every time, so it counts as a failed run.
    """

    def checked(tasks: Sequence[Resumable], stage: str) -> list[Result]:
        results = complete(tasks, stage)
        faults = [
            result
            for task, result in zip(tasks, results, strict=True)
            if result.status.is_transient
            and not (result.status is Status.CRASHED and any(task.plugin_code()))
        ]
        if faults:
            raise HarnessError(
                f"{stage}: {len(faults):,} of {len(tasks):,} did not finish ({faults[0].status}: "
                f"{faults[0].reason}). The others are stored, and the same command resumes. If memory ran "
                "short, free some or lower the batch size."
            )
        return results

    return checked


def trained_of(result: Result) -> Trained | None:
    return Trained.model_validate_json(result.details) if result.details else None


def trained_on(results: Iterable[Result]) -> list[str]:
    return sorted({f"{its.machine}{_precision(trained)}" for its in results if (trained := trained_of(its))})


def _precision(trained: Trained) -> str:
    return f" in {trained.precision}" * (trained.precision != "float32")


def draw_distinct(space: Space, count: int) -> list[str]:
    """A larger draw extends a smaller one."""
    random, drawn = np.random.default_rng(derive_seed("truth")), dict[str, None]()
    for _ in range(20 * count):
        drawn[space.sample(random)] = None
        if len(drawn) == count:
            return list(drawn)
    raise HarnessError(f"{space.name} gave only {len(drawn):,} distinct architectures. Ask for fewer.")
