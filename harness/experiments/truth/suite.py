"""This module defines the keys of a suite of `kind: truth`, and checks them against each other."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from harness.core.errors import HarnessError
from harness.core.options import Epochs, Seeds
from harness.evaluators.tasks import draw_distinct
from harness.experiments.images.training import Training, TrainingSettings, locate_datasets
from harness.experiments.suite.document import Place
from harness.experiments.suite.kind import Experiment, Suite
from harness.experiments.truth.measuring import tabulate_truth
from harness.experiments.truth.table import TruthTable
from harness.spaces import SPACES
from harness.training.jobs import RecipeName

MAX_ARCHITECTURES = 100_000


def _count_or_list(value: Any) -> int | list[str]:
    """Validate the key `architectures`, which is either a sample size or a list of architectures."""
    if isinstance(value, list) and value:
        return list(map(str, value))
    if type(value) is int and 1 <= value <= MAX_ARCHITECTURES:
        return value
    raise HarnessError(f"must be a count from 1 to {MAX_ARCHITECTURES:,}, or a list; not {value!r:.80}.")


class TruthSettings(TrainingSettings):
    """TruthSettings holds the keys of a truth suite. docs/training.md explains each of them."""

    space: str = "nb201"
    architectures: Annotated[int | list[str], PlainValidator(_count_or_list)] = 100
    longer: Annotated[int, Field(ge=0)] = 0
    seeds: Seeds = [1, 2]
    recipe: RecipeName = "fast"
    retrain_epochs: Epochs = 10


class TruthSuite(Suite[TruthSettings]):
    """A TruthSuite trains a sample of a search space on each image set, to make a benchmark of it.

    Attributes:
        datasets: The name or path of each image set.
        named_architectures: The canonical architectures, if the suite lists them in place of a sample size.
    """

    kind = "truth"
    settings_model = TruthSettings
    table_model = TruthTable

    datasets: list[str]
    named_architectures: list[str]

    def resolve(self, place_of: Callable[[str], Place], full_tier: TruthSettings) -> None:
        """Find the image sets and the space, and check the seeds, architectures and skeleton against them.

        `longer` is the number of architectures that also get a longer training. A suite that sets no skeleton
        gets the space's cheapest.
        """
        settings = self.settings
        self.datasets = locate_datasets(settings, place_of("datasets"))
        with place_of("space").locating_errors():
            space = SPACES[settings.space]
        if len(settings.seeds) < 2:
            raise place_of("seeds").error(
                "list two or more seeds. Their agreement shows whether the table can be trusted."
            )
        if isinstance(settings.architectures, list):
            self.named_architectures = place_of("architectures").resolve_each(
                settings.architectures, lambda text, _: space.canonical(text)
            )
            sample_size = len(settings.architectures)
        else:
            sample_size = settings.architectures
        if settings.longer > sample_size:
            raise place_of("longer").error(f"must be at most `architectures`, {sample_size}.")
        if "skeleton" not in settings.model_fields_set:
            cheapest_skeleton = space.skeletons[-1]
            self.settings = settings.model_copy(update={"skeleton": cheapest_skeleton})
        elif settings.skeleton not in space.skeletons:
            raise place_of("skeleton").error(f"{space.name} has only {' and '.join(space.skeletons)}.")

    def data_names(self) -> list[str]:
        """Return the name or path of each image set. The suite gives one table for each."""
        return self.datasets

    def prepare(self, data_name: str) -> Experiment:
        """Load one image set, and choose the architectures to train on it."""
        space = SPACES[self.settings.space]
        training = Training(self, data_name, space.name)
        if isinstance(self.settings.architectures, int):
            sample = draw_distinct(space, self.settings.architectures)
        else:
            sample = self.named_architectures
        return Experiment(partial(tabulate_truth, training, sample), training.megabytes())
