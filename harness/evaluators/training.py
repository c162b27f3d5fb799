"""The evaluator that trains architectures on images."""

from dataclasses import replace
from functools import cached_property

from harness.core.hashing import digest
from harness.core.status import Status
from harness.evaluators.base import FULL_EPOCHS, SHORT_EPOCHS, Evaluator, Trial
from harness.evaluators.tasks import TRAINING_VERSION, trained_of
from harness.execution.reads import noting_files
from harness.execution.store import Store
from harness.execution.task import Result
from harness.spaces.sizes import Limits
from harness.training.flops import cell_flops, mean_flops
from harness.training.jobs import Context, Diverged, Job, has_path

TRIALS_FOLDER = "trials"


def within_limits(arch: str, job: Job, limits: Limits) -> tuple[str, Job]:
    """Return the architecture and the job as they are trained, shrunk if the network would pass a limit.

    `limits` are the user's upper bounds on the network's parameters and FLOPs. `Limits()` sets none.
    """
    if limits == Limits():
        return arch, job
    from harness.training.shrinking import shrink

    return shrink(arch, job, limits)


class TrainingEvaluator(Evaluator):
    """This evaluator trains each architecture from scratch, and stores the result.

    A search that was killed is resumed by running it again from its start. The evaluator then answers from
    its store, and takes up the interrupted training from its checkpoint. Searches under the same seed share
    their trainings in the same way.

    Args:
        job: The images and the schedule of a full training.
        context: Where the search runs. The store is kept beside its checkpoint.
        limits: A network that would pass them is shrunk first, as the final model will be.
    """

    def __init__(self, job: Job, context: Context, limits: Limits) -> None:
        """Keep the job of a full training, where it runs, and the bounds on a network's size."""
        self._job, self._context, self._limits = job, context, limits
        self.timed_on: list[str] = []
        """The trainings so far were timed under these conditions."""

    def evaluate(self, arch: str, short: bool = False) -> Trial:
        """Train the architecture, or load its stored training, and return the trial.

        A network over the user's size limits is shrunk first. A cell whose input cannot reach its output gets
        an accuracy of 0 without training. The cost is in full trainings of the space's mean network.
        """
        from harness.core.randomness import default_torch_settings

        if not has_path(arch):
            return Trial(architecture=arch, short=short, val_accuracy=0, seconds=0)
        epochs = self._job.epochs
        if short:
            epochs = max(1, round(epochs * SHORT_EPOCHS / FULL_EPOCHS))
        # A plug-in may be the caller, and neither its noted files nor its torch settings concern a training.
        with noting_files(None), default_torch_settings():
            network, job = within_limits(arch, replace(self._job, epochs=epochs), self._limits)
            result = self._load_or_train(network, job)
        if result.hardware not in self.timed_on:
            self.timed_on.append(result.hardware)
        cost = cell_flops(network, job) / mean_flops(self._job) * epochs / self._job.epochs
        trained = trained_of(result)
        if trained is None:  # It diverged, so it ranks last.
            return Trial(architecture=arch, short=short, val_accuracy=0, cost_trainings=cost)
        return Trial(
            architecture=arch,
            short=short,
            val_accuracy=100 * trained.val_accuracy,
            seconds=trained.seconds,
            cost_trainings=cost,
        )

    @cached_property
    def _store(self) -> Store:
        """Open the store of trials, which all searches with checkpoints in the same folder share."""
        return Store(self._context.checkpoint.parent / TRIALS_FOLDER)

    def _load_or_train(self, arch: str, job: Job) -> Result:
        """Return the stored result of this training, or else run it from any checkpoint and store it.

        A training that diverged is stored too, as an error, so that it is not tried again.
        """
        from harness.training.retraining import Retraining

        parameters = {"task": "trial", "architecture": arch, "version": TRAINING_VERSION, **job.parameters()}
        key = digest(parameters)
        if stored := self._store.load([key]):
            return stored[key]
        # The search's key is in the name, because another worker may be training the same architecture.
        checkpoint = self._context.checkpoint.with_stem(f"{self._context.checkpoint.stem}-{key}")
        try:
            _, trained = Retraining(arch, job, replace(self._context, checkpoint=checkpoint)).run()
            result = Result(Status.OK, trained.val_accuracy, details=trained.model_dump_json())
        except Diverged as error:
            result = Result(Status.ERROR, reason=str(error))
        result = replace(result, device=self._context.device, hardware=self._context.conditions)
        self._store.save([(parameters, result)])
        checkpoint.unlink(missing_ok=True)
        return result
