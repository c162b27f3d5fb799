"""The keys under which the released main stored each kind of task. A changed key orphans users' results."""

from dataclasses import dataclass
from pathlib import Path

import cells
import numpy as np
import pytest
from table_search import table_task

from harness.core.hashing import digest
from harness.data.images.pool import Batch
from harness.data.images.splits import Split
from harness.evaluators.tasks import AccuracyTask, TrainTask
from harness.experiments.sample.tasks import FitTask, ScoreTask, ScoringConditions, TimingTask
from harness.experiments.search.tasks import SearchTask, TrialSettings
from harness.optimizers import OPTIMIZERS
from harness.optimizers.base import SearchJob
from harness.proxies import PROXIES, Score
from harness.rankers import RANKERS, Evidence
from harness.spaces import SPACES
from harness.spaces.sizes import Limits
from harness.training.jobs import Job

# No input is drawn or computed by a network, so the keys are the same on every machine.
NUMBERS = np.arange(4.0)
BATCH = Batch(np.ones((4, 3, 2, 2), np.float32), np.arange(4), 10)
SPLIT = Split(np.ones((4, 8, 8, 1), np.uint8), np.arange(4))
SCHEDULE = (SPLIT, SPLIT, 4, True, 5, 2, 0.1, 1)


def score(space):
    return ScoreTask(ScoringConditions(SPACES[space], BATCH, "pool", 0), "arch", (PROXIES["snip"],), 60)


def fit(name, **options):
    return FitTask(RANKERS[name](**options), np.eye(4), NUMBERS < 2, NUMBERS[:2], 0)


def fit_on_features(name):
    """A fit's key holds its features to the last bit, so this also freezes their arithmetic."""
    ranker, space, architectures = RANKERS[name](), SPACES["nb201"], sorted(cells.ALL)[::250]
    scores = []
    for position, arch in enumerate(architectures):
        nodes = (np.arange(len(space.layout(arch).places)) + position) % 7 + 1.0
        scores.append(Score(nodes.sum(), nodes))
    features = ranker.encode(Evidence(space, architectures, {p.name: scores for p in ranker.inputs()}))
    return FitTask(ranker, features, np.arange(len(architectures)) < 4, NUMBERS, 0)


def select(name, **options):
    architectures = sorted(cells.ALL)[::4000]
    features = OPTIMIZERS["evolution"]().encode(Evidence(SPACES["nb201"], architectures, {}))
    return table_task(OPTIMIZERS[name](**options), architectures, NUMBERS, budget=3, features=features)


def search(name, **options):
    trials = TrialSettings(Job(*SCHEDULE), budget=3, limits=Limits())
    return SearchTask(Path(), OPTIMIZERS[name](**options), SearchJob(*SCHEDULE), trials)


def timing():
    return TimingTask(score("nb201").conditions, ("arch",), (PROXIES["snip"],), "a processor", 60)


def retrain(architecture, **options):
    return TrainTask(Path(), architecture, Job(*SCHEDULE, **options), SPLIT)


def grade(**options):
    """Return the training task of a `truth` suite."""
    return AccuracyTask(Path(), cells.MIXED, Job(*SCHEDULE, **options), SPLIT)


KEYS = {
    "a5c4cac885e477acbc9ae4e690227bf9": lambda: score("nb201"),
    "a29701219ed6493927472b73f43269ad": lambda: score("nb101"),
    "b7e244d97f0ba78cb9461dc08f9915b0": lambda: score("nds"),
    "92328399b4c70f38455cf9a38d76786d": lambda: score("autoformer"),
    "7be93d89aa3b0a5120ab12605a73a9d4": lambda: score("pit"),
    "62f85b852627ea7f6afd2f23a73459da": lambda: timing(),
    "917e2d022c254b652414b998bf7aa9a3": lambda: fit("parzc"),
    "235c6baf60b745ae48f92a6376924c2e": lambda: fit("parzc", loss="mse", steps=9),
    "ead906da916b131c88f60e3714f4da03": lambda: fit("gp"),
    "9cec11682ab186efceab2f0aa580a43f": lambda: fit("gp", proxies=[]),
    "5b62f634be14b2ba9bfd7cc5c12b6a69": lambda: select("evolution"),
    "d1ed6e1c839801d9f6cf5f69bdcdd067": lambda: select("bayes-opt"),
    "4fd1f4384b7213ef5a0c2e54b5092242": lambda: select("bayes-opt", start=5),
    "446495f5e8c6b5f17c529f296394e074": lambda: search("darts1"),
    "78ca6b08497995b5ed826844ef8dbb3a": lambda: search("darts2"),
    "9b922f4e04222fe70d36e1f2f9276be4": lambda: search("milenas"),
    "da7bd990156d181003a9063ab8bbdbd1": lambda: search("zo-darts"),
    "844dea01f5e5b87cfac2d4a0efa6b23e": lambda: search("zo-darts+"),
    "667c0f856a710051678e61c293fad3a3": lambda: search("zero-cost"),
    "41976f01d3b69dc41eca345f9d557f85": lambda: search("random"),
    "ea72907255467862415b16f405461bd4": lambda: search("resnet18"),
    "dc65f6be9096d7cbf08d7711f8ea3c64": lambda: search("zo-darts+", random_sign=True),
    "cb7498f4d00b89e94b1c4d478e3aafee": lambda: search("milenas", order=2),
    "a7ea16aafdb62d82e7fd053046367d2a": lambda: retrain(cells.MIXED),
    "e259d1c70cec5ae8ab1bc0d7b5761af4": lambda: retrain("resnet18"),
    "465fc68f9ea1cb2b03b9c22be64e11f7": lambda: retrain(cells.MIXED, recipe="fast"),
    "025dbd5997eb3067c781e7b9c314863e": lambda: retrain(
        cells.MIXED, recipe="fast", skeleton="compact", epoch_images=2
    ),
    "ce7f9463048d82d5d010e59280563748": lambda: grade(),
    "4cb6b98fdfaa345e11e76cb8c9d72de4": lambda: grade(recipe="fast", skeleton="compact"),
}


@pytest.mark.parametrize("key", KEYS)
def test_a_released_key_never_changes(key):
    assert list(map(digest, KEYS[key]().parameters())) == [key]


def test_a_fits_key_is_the_released_one_for_either_order_of_addition():
    """The route features hold a matrix product, whose last bit depends on the order in which NumPy adds.

    Both orders have been seen on one machine. Under the other order, a stored fit is computed again.
    """
    usual_order, left_to_right = "77ca053b30cf7631234bfba54db7d8d2", "65d90c45e5b25cc0aa47b434f750c836"
    (parameters,) = fit_on_features("gp").parameters()
    assert digest(parameters) in (usual_order, left_to_right)


@pytest.mark.parametrize(
    "method",
    [*(method for name, method in OPTIMIZERS.items() if name != "given"), RANKERS["parzc"], RANKERS["gp"]],
)
def test_a_new_option_is_in_the_key_only_away_from_its_default(method):
    class Later(method):
        new: int = 1

    assert Later().parameters() == method().parameters() != Later(new=2).parameters()


def test_the_same_holds_for_a_job():
    @dataclass(frozen=True, eq=False)
    class Later(Job):
        new: int = 1

    assert (
        Later(*SCHEDULE).parameters() == Job(*SCHEDULE).parameters() != Later(*SCHEDULE, new=2).parameters()
    )
