"""This module lists the built-in benchmarks. A new one needs a pinned file, a reader and an entry."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from harness.core.registry import Registry
from harness.data.benchmarks import files, nb201_validation, readers
from harness.data.benchmarks.benchmark import Benchmark, Measures, SecondTraining
from harness.data.benchmarks.nb201_tasks import CELL_COUNT, FULL_EPOCHS, NB201_TASKS
from harness.data.benchmarks.nds import NdsFile
from harness.data.benchmarks.transnas import transnas_benchmarks
from harness.data.space_scores import NB201_PROXIES, NB201_SCORES, SHIPPED_PREFIX, read_score_columns
from harness.spaces.nds.genotype import ASSUMED_SIZE

__all__ = ["BENCHMARKS", "Benchmark"]

NB201_DEVICE_COSTS = Measures(
    files.HW_NAS_BENCH,
    readers.read_hw_nas_bench,
    names=(
        *(f"{device}_latency" for device in ("edgegpu", "raspi4", "edgetpu", "pixel3", "eyeriss", "fpga")),
        *(f"{device}_energy" for device in ("edgegpu", "eyeriss", "fpga")),
    ),
)
NB201_SHIPPED_SCORES = Measures(
    NB201_SCORES, read_score_columns, names=tuple(SHIPPED_PREFIX + proxy for proxy in NB201_PROXIES)
)
NDS_FAMILIES = ("DARTS", "NASNet", "ENAS", "PNAS", "Amoeba", "DARTS_fix-w-d", "ENAS_fix-w-d", "PNAS_fix-w-d")


def _nb201(task_name: str) -> Benchmark:
    """Define NAS-Bench-201's official table for one of its three tasks.

    A task is an image set, such as cifar10. Only CIFAR-10 has an independent retraining, AnalogNAS-Bench's,
    to give the noise ceiling. `training_images` is the cost of one full training, in images seen.
    """
    task = NB201_TASKS[task_name]
    second_training = None
    if task_name == "cifar10":
        second_training = SecondTraining(
            "nb201/cifar10-analog", files.ANALOG_NAS_BENCH, readers.read_analog_nas_bench, "cifar10"
        )
    return Benchmark(
        name=f"nb201/{task_name}",
        description=(
            f"NAS-Bench-201's {task.title} test accuracy after 200 epochs, mean of its runs (Dong et al.)"
        ),
        space="nb201",
        images=task.proxy_images,
        source=files.NATS_BENCH,
        read=readers.read_nats_bench,
        column=task_name,
        size=CELL_COUNT,
        second_training=second_training,
        measures=_nb201_measures(task_name),
        classes=task.classes,
        countable_sizes=task.countable_sizes,
        training_images=FULL_EPOCHS * task.images_per_epoch,
    )


def _nb201_measures(task_name: str) -> tuple[Measures, ...]:
    """List the files that give a task's validation accuracies, training times and device costs.

    A task is one of NAS-Bench-201's image sets. `prefix` picks its columns in a file that serves all three,
    and the measures that end in `_12` are of the short, 12-epoch training.
    """
    prefix = f"{task_name}/"
    accuracy_name = nb201_validation.EXPORTED_TASKS[task_name].accuracy_name
    full_training = Measures(
        files.NB201_VALIDATION, nb201_validation.read_nb201_validation, (accuracy_name, "seconds"), prefix
    )
    if task_name == "cifar10":
        # Only CIFAR-10 has an export with the seconds of the short training, and only it has device costs.
        short_training = Measures(
            files.NB201_CIFAR10_SHORT_TRAINING,
            readers.read_nb201_cifar10_short_training,
            ("validation_12", "seconds_12"),
        )
        return full_training, short_training, NB201_DEVICE_COSTS, NB201_SHIPPED_SCORES
    short_training = Measures(
        files.NB201_SHORT_VALIDATION, readers.read_nb201_short_validation, ("validation_12",), prefix
    )
    return full_training, short_training


def _nb201_analog() -> Benchmark:
    """Define the independent retraining of NAS-Bench-201 that pip installs, and so needs no download.

    For the same reason, its proxy batches come from scikit-learn's digits and not from CIFAR-10. The official
    table serves as the second training, which gives the noise ceiling.
    """
    return Benchmark(
        name="nb201/cifar10-analog",
        description=(
            "AnalogNAS-Bench's CIFAR-10 accuracy under ordinary training, not NAS-Bench-201's official table"
        ),
        space="nb201",
        images="digits",
        source=files.ANALOG_NAS_BENCH,
        read=readers.read_analog_nas_bench,
        column="cifar10",
        size=CELL_COUNT,
        second_training=SecondTraining("nb201/cifar10", files.NATS_BENCH, readers.read_nats_bench, "cifar10"),
        measures=(NB201_DEVICE_COSTS, NB201_SHIPPED_SCORES),
        # It borrows NAS-Bench-201's schedule as its unit of cost, so that costs on both tables compare.
        training_images=FULL_EPOCHS * NB201_TASKS["cifar10"].images_per_epoch,
    )


def _nb201_organamnist() -> Benchmark:
    """Define the table that this project trained, and ships in baselines/.

    It holds 300 NAS-Bench-201 cells, trained on the medical image set OrganAMNIST by the suite `truth`.
    """
    source, read = files.ORGANAMNIST_TRUTH, readers.read_shipped_truth
    return Benchmark(
        name="nb201/organamnist",
        description=(
            "our own OrganAMNIST test accuracy of the compact network after 2,048 steps of the fast recipe, "
            "under one seed"
        ),
        space="nb201",
        images="organamnist",
        source=source,
        read=read,
        column="accuracy",
        size=300,
        second_training=SecondTraining("its second seed", source, read, "accuracy_2"),
        measures=(
            Measures(source, read, ("validation", "seconds", "params")),
            Measures(files.ORGANAMNIST_RUNS, readers.read_shipped_curves, ("curve",)),
        ),
        countable_sizes=(),  # The space counts the paper's skeleton, and the compact one was trained.
        training_images=8 * 8192,  # It took 8 epochs of 8,192 images.
    )


def _nb201_with_curves() -> Benchmark:
    """Define the part of NAS-Bench-201's CIFAR-10 table for which learning curves are available.

    `subset` keeps only the cells that the file of curves lists.
    """
    whole = _nb201("cifar10")
    curves = Measures(files.NB201_CURVES, readers.read_nb201_curves, ("curve",))
    return replace(
        whole,
        name="nb201/cifar10-curves",
        description=f"{whole.description}, for the 200 cells whose learning curves have been exported",
        size=200,
        measures=(*whole.measures, curves),
        subset=curves,
    )


def _metaqnn() -> Benchmark:
    """Define MetaQNN's table of learning curves. Its architectures are only names, so it has no space.

    Without a space no network can be built, so no proxy is scored and no size can be counted. `images`, the
    set for proxy batches, is required all the same, and "digits" is a placeholder that needs no download.
    """
    return Benchmark(
        name="metaqnn/cifar10",
        description="MetaQNN's CIFAR-10 validation accuracy after 20 epochs, with its curves (Baker et al.)",
        space="",
        images="digits",
        source=files.METAQNN,
        read=readers.read_metaqnn,
        column="cifar10",
        size=1000,
        measures=(Measures(files.METAQNN, readers.read_metaqnn, ("params", "curve")),),
        countable_sizes=(),
    )


def _nb101() -> Benchmark:
    """Define NAS-Bench-101's table of CIFAR-10 accuracies.

    `size` counts its architectures, and `training_images` the images that one full training sees.
    """
    return Benchmark(
        name="nb101/cifar10",
        description=(
            "NAS-Bench-101's CIFAR-10 test accuracy after 108 epochs, mean of three runs (Ying et al.)"
        ),
        space="nb101",
        images="cifar10",
        source=files.NAS_BENCH_101,
        read=readers.read_nas_bench_101,
        column="cifar10",
        size=423_624,
        training_images=108 * 40_000,  # The other 10,000 training images are held out for validation.
    )


def _nas_bench_macro() -> Benchmark:
    """Define NAS-Bench-Macro's table of CIFAR-10 accuracies.

    `size` counts its architectures, and `training_images` the images that one full training sees.
    """
    return Benchmark(
        name="macro/cifar10",
        description="NAS-Bench-Macro's CIFAR-10 test accuracy, mean of three runs (Su et al.)",
        space="macro",
        images="cifar10",
        source=files.NAS_BENCH_MACRO,
        read=readers.read_nas_bench_macro,
        column="cifar10",
        size=6561,
        training_images=50 * 50_000,  # The authors' script trains for 50 epochs on all training images.
    )


def _nds(family: str) -> Benchmark:
    """Define the benchmark of one family of cells in Network Design Spaces (NDS), such as DARTS.

    A family whose name ends in `_fix-w-d` has a fixed width and depth. `size` is None because only the file
    tells how many architectures there are.
    """
    file = NdsFile(family)
    if family.endswith("_fix-w-d"):
        networks = f"{family.removesuffix('_fix-w-d')} cells at one width and depth"
    else:
        networks = f"{family} cells"
    return Benchmark(
        name=file.benchmark_name,
        description=f"NDS's last CIFAR-10 test accuracy for {networks} (Radosavovic et al.)",
        space="nds",
        images="cifar10",
        source=file,
        read=file.read,
        column="cifar10",
        size=None,
    )


def _swap_darts() -> Benchmark:
    """Define the table of random DARTS cells that SWAP-NAS's authors trained.

    The space `nds` (Network Design Spaces) builds DARTS networks, though these accuracies are not from NDS.
    """
    description = (
        "SWAP-NAS's CIFAR-10 accuracy of random DARTS cells (Peng et al.), which is not NDS. The size that "
        "was trained is not published; we assume width {width} and depth {depth}"
    )
    return Benchmark(
        name="darts/swap",
        description=description.format(**ASSUMED_SIZE),
        space="nds",
        images="cifar10",
        source=files.SWAP_CELLS,
        read=readers.read_swap_cells,
        column="cifar10",
        size=1000,
    )


def _vit_bench() -> Iterator[Benchmark]:
    """Define ViT-Bench-101 for each space, task and kind of training.

    All take their proxy batches from CIFAR-100, so the six benchmarks of a space share their scores.
    """
    sources = {"autoformer": files.VIT_BENCH_AUTOFORMER, "pit": files.VIT_BENCH_PIT}
    # A task has our name, a title, the file's name for it, and its classes if they are not CIFAR-100's.
    tasks = [
        ("cifar100", "CIFAR-100", "c100", None),
        ("flowers", "Flowers", "flower", 102),
        ("chaoyang", "Chaoyang", "chaoyang", 4),
    ]
    # A training has the suffix of our name, a title, and the file's name for it.
    trainings = [("", "plain training", "base"), ("-kd", "distillation", "kd")]
    for space, task, training in product(sources, tasks, trainings):
        task_name, task_title, task_in_file, classes = task
        suffix, training_title, training_in_file = training
        yield Benchmark(
            name=f"{space}/{task_name}{suffix}",
            description=f"ViT-Bench-101's {task_title} accuracy under {training_title} (Wei et al.)",
            space=space,
            images="cifar100",
            source=sources[space],
            read=partial(readers.read_vit_bench, space),
            column=f"{task_in_file}_{training_in_file}_acc",
            size=100,
            classes=classes,
        )


BENCHMARKS: Registry[Benchmark] = Registry(
    "benchmark",
    *map(_nb201, NB201_TASKS),
    _nb201_analog(),
    _nb201_organamnist(),
    _nb101(),
    _nas_bench_macro(),
    *map(_nds, NDS_FAMILIES),
    _swap_darts(),
    *_vit_bench(),
    *transnas_benchmarks(),
    _nb201_with_curves(),
    _metaqnn(),
)
