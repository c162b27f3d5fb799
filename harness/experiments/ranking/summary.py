"""This module runs a ranking experiment, and turns its measurements into a table."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from harness.core.status import Status
from harness.execution.executor import Executor
from harness.execution.machine import count_cores
from harness.experiments.ranking.importance import measure_importances
from harness.experiments.ranking.metrics import (
    Assessment,
    assess,
    changes_from_control,
    compare_pairs,
    noise_ceiling,
    plain_kendall,
)
from harness.experiments.ranking.node_spread import measure_node_spreads
from harness.experiments.ranking.rows import Row, Run
from harness.experiments.ranking.table import RankingTable
from harness.experiments.ranking.timing import seconds_per_arch
from harness.experiments.sample.experiment import SampleExperiment, sample_fields
from harness.experiments.sample.measuring import Measurements, Rankings
from harness.experiments.sample.settings import SampleSettings
from harness.experiments.sample.table import SHORTCUTS_NOTE
from harness.proxies import Nodes
from harness.rankers import Ranker, TrainingFree
from harness.report.layout import comma_list
from harness.stats.bootstrap import held_out_runs
from harness.stats.interval import nan_to_none


def tabulate_ranking(experiment: SampleExperiment, executor: Executor) -> RankingTable:
    """Score, fit and time every method of a ranking suite on one benchmark.

    Args:
        experiment: The suite's methods, with the sample of architectures and its ground truth.
        executor: Runs the tasks, or answers them from the store.

    Returns:
        A table with a row for each method and label count, and the paired tests between the rows.
    """
    settings = experiment.suite.settings
    measurements = Measurements(experiment, executor)
    all_rankings = measurements.rankings()
    seconds = seconds_per_arch(measurements)
    assessments = _assess_all(all_rankings, measurements)
    for rankings, assessment in assessments.items():
        _fill_in_protocol_and_costs(assessment.row, rankings, measurements, seconds[rankings.method.label])
    _fill_in_changes_from_controls(assessments)
    pairs = compare_pairs(list(assessments.values()))

    sample = sample_fields(experiment, measurements.named_results(all_rankings))
    sample["notes"] += _notes(all_rankings, executor.device.hardware)
    second_accuracies = experiment.truth.second_accuracies_of(experiment.architectures)
    wants_node_spreads = settings.node_spread and experiment.space.has_networks
    return RankingTable(
        **sample,
        timed_on=f"{executor.device.hardware} ({executor.device.kind}, 1 thread)",
        timed_architectures=min(settings.timed_architectures, len(experiment.architectures)),
        pairs=pairs,
        rows=[assessment.row for assessment in assessments.values()],
        ceiling=noise_ceiling(experiment.accuracies, second_accuracies),
        second_training=experiment.truth.second_training,
        epochs=0 if experiment.curves is None else experiment.curves.shape[1],
        accuracies=dict(zip(experiment.architectures, experiment.accuracies, strict=True)),
        importances=list(measure_importances(measurements)) if settings.importance else [],
        node_spreads=list(measure_node_spreads(measurements)) if wants_node_spreads else [],
    )


def _assess_all(all_rankings: list[Rankings], measurements: Measurements) -> dict[Rankings, Assessment]:
    """Compute the correlations of each method at each label count, in parallel threads.

    Each `Rankings` holds one method's scores under every draw and seed. The draws are split into an axis for
    weights and one for batches, so that the bootstrap can resample each kind of seed separately.
    """
    experiment = measurements.experiment
    params = measurements.parameter_counts()

    def assess_one(rankings: Rankings) -> Assessment:
        scores, held_out = np.broadcast_arrays(rankings.scores, rankings.held_out)
        scores = _split_draw_axis(scores, experiment.suite.settings)
        held_out = _split_draw_axis(held_out, experiment.suite.settings)
        return assess(rankings.method.label, scores, experiment.accuracies, params, held_out, rankings.labels)

    with ThreadPoolExecutor(count_cores()) as threads:
        return dict(zip(all_rankings, threads.map(assess_one, all_rankings), strict=True))


def _fill_in_protocol_and_costs(
    row: Row, rankings: Rankings, measurements: Measurements, seconds: float
) -> None:
    """Set the fields of `row` that say how its method was run, what that cost, and how each run did."""
    method = rankings.method
    experiment = measurements.experiment
    row.batch_size = method.batch_size
    row.split = method.split
    row.precision, row.skeleton = method.shortcuts
    row.not_applicable = measurements.not_applicable(method)
    row.shipped = measurements.is_shipped(method, rankings.fits)
    row.seconds_per_arch = nan_to_none(seconds)
    fit_seconds = [fit.value for fit in rankings.fits if fit.status is Status.OK]
    row.fit_seconds = float(np.mean(fit_seconds)) if fit_seconds else None
    row.epochs, row.train_seconds = _training_seen(method.ranker, experiment)
    row.coverage = rankings.coverage
    row.runs = _runs(rankings, experiment.accuracies, experiment.suite.settings)


def _fill_in_changes_from_controls(assessments: dict[Rankings, Assessment]) -> None:
    """Give each row whose method has a control in the table its paired change from that control's row.

    A learned control has several rows, of which the one with the same label count is used.
    """
    for rankings, assessment in assessments.items():
        control = rankings.method.control()
        row = assessment.row
        for candidate, candidate_assessment in assessments.items():
            if candidate.method.runs_like(control) and candidate.labels in (0, rankings.labels):
                row.control = candidate.method.label
                row.kendall_change, row.spearman_change = changes_from_control(
                    assessment, candidate_assessment
                )


def _training_seen(ranker: Ranker, experiment: SampleExperiment) -> tuple[int, float | None]:
    """Return how many epochs of each curve the ranker sees, and their mean seconds for one architecture."""
    if experiment.curves is None:
        return 0, None
    total_epochs = experiment.curves.shape[1]
    epochs_seen = ranker.epochs_seen(total_epochs)
    if not epochs_seen or experiment.seconds is None:
        return epochs_seen, None
    return epochs_seen, nan_to_none(experiment.seconds.mean() * epochs_seen / total_epochs)


def _split_draw_axis(array: np.ndarray, settings: SampleSettings) -> np.ndarray:
    """Reshape (draws, seeds, n) to (proxy seeds, seeds, batch seeds, n).

    The bootstrap can then resample each kind of seed separately. A method that reads no proxy has one draw.
    """
    batch_seed_count = min(len(settings.batch_seeds or [0]), len(array))
    return array.reshape(-1, batch_seed_count, *array.shape[1:]).swapaxes(1, 2)


def _runs(rankings: Rankings, accuracies: np.ndarray, settings: SampleSettings) -> list[Run]:
    """Return the τ of each run of one method, with the seeds that the method uses and None for the others.

    A run is one draw with one seed. A ranker's `inputs` are the proxies that it reads, so one with none has
    no draw. The seed chooses a learned ranker's labels, or a stochastic ranker's order.
    """
    ranker = rankings.method.ranker
    draws: list[tuple[int | None, int | None]] = [(None, None)]
    if ranker.inputs():
        draws = [
            (proxy_seed, batch_seed if settings.batch_seeds else None)
            for proxy_seed, batch_seed in settings.draws
        ]
    uses_seed = rankings.labels > 0 or (isinstance(ranker, TrainingFree) and ranker.stochastic)
    seeds: list[int | None] = list(settings.seeds) if uses_seed else [None]
    scored_runs = held_out_runs(rankings.scores, rankings.held_out)
    runs = []
    for (draw, seed), (scores, mask) in zip(product(draws, seeds), scored_runs, strict=True):
        runs.append(Run(*draw, seed, kendall=plain_kendall(scores, accuracies[mask])))
    return runs


def _notes(all_rankings: list[Rankings], hardware: str) -> list[str]:
    """Return the table's notes without repeats: the rankers' caveats, and cautions on scores and timings."""
    methods = [rankings.method for rankings in all_rankings]
    notes = [method.ranker.caveat for method in methods if method.ranker.caveat]
    proxies = [proxy for method in methods for proxy in method.ranker.inputs()]
    # Only a plug-in leaves open whether it gives node values.
    plugin_names = dict.fromkeys(proxy.name for proxy in proxies if proxy.nodes is Nodes.IF_GIVEN)
    if plugin_names:
        notes.append(
            f"The seconds of the plug-ins ({comma_list(plugin_names)}) are not comparable with those of the "
            "built-in proxies. A plug-in copies the network and uses torch's ordinary kernels, whereas the "
            "built-in proxies use faster ones."
        )
    if any(method.shortcuts.taken for method in methods):
        notes.append(SHORTCUTS_NOTE)
    fit_hardware = {fit.hardware for rankings in all_rankings for fit in rankings.fits if fit.hardware}
    if fit_hardware - {hardware}:
        notes.append(
            f"Fit times come from the store, and were measured on {'; '.join(sorted(fit_hardware))}."
        )
    return list(dict.fromkeys(notes))
