"""A truth suite's keys, checked as a whole."""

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
    if isinstance(value, list) and value:
        return list(map(str, value))
    if type(value) is int and 1 <= value <= MAX_ARCHITECTURES:
        return value
    raise HarnessError(f"must be a count from 1 to {MAX_ARCHITECTURES:,}, or a list; not {value!r:.80}.")


class TruthSettings(TrainingSettings):
    """docs/training.md explains each."""

    space: str = "nb201"
    architectures: Annotated[int | list[str], PlainValidator(_count_or_list)] = 100
    longer: Annotated[int, Field(ge=0)] = 0
    seeds: Seeds = [1, 2]
    recipe: RecipeName = "fast"
    retrain_epochs: Epochs = 10


class TruthSuite(Suite[TruthSettings]):
    kind, settings_model, table_model = "truth", TruthSettings, TruthTable
    datasets: list[str]
    listed: list[str]
    """The architectures, if the suite names them."""

    def resolve(self, place: Callable[[str], Place], whole: TruthSettings) -> None:
        settings = self.settings
        self.datasets = locate_datasets(settings, place("datasets"))
        with place("space").blamed():
            space = SPACES[settings.space]
        if len(settings.seeds) < 2:
            raise place("seeds").error("list two or more. Their agreement shows if the table can be trusted.")
        if isinstance(wanted := settings.architectures, list):
            self.listed = place("architectures").each(wanted, lambda text, _: space.canonical(text))
        if settings.longer > (count := wanted if isinstance(wanted, int) else len(wanted)):
            raise place("longer").error(f"must be at most `architectures`, {count}.")
        if "skeleton" not in settings.model_fields_set:
            self.settings = settings.model_copy(update={"skeleton": space.skeletons[-1]})
        elif settings.skeleton not in space.skeletons:
            raise place("skeleton").error(f"{space.name} has only {' and '.join(space.skeletons)}.")

    def subjects(self) -> list[str]:
        return self.datasets

    def prepare(self, subject: str) -> Experiment:
        space = SPACES[self.settings.space]
        training = Training(self, subject, space.name)
        wanted = self.settings.architectures
        sample = draw_distinct(space, wanted) if isinstance(wanted, int) else self.listed
        return Experiment(partial(tabulate_truth, training, sample), training.megabytes())
