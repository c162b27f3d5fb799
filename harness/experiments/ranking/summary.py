"""From an experiment's measurements to its table."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from harness.core.status import Status
from harness.execution.executor import Executor
from harness.execution.machine import count_cores
from harness.experiments.ranking.importance import importances
from harness.experiments.ranking.metrics import (
    Assessment,
    assess,
    changes_from_control,
    compare_pairs,
    noise_ceiling,
    plain_kendall,
)
from harness.experiments.ranking.node_spread import node_spreads
from harness.experiments.ranking.rows import Run
from harness.experiments.ranking.table import RankingTable
from harness.experiments.ranking.timing import seconds_per_arch
from harness.experiments.sample.experiment import SampleExperiment, sample_fields
from harness.experiments.sample.measuring import Measurements, Rankings
from harness.experiments.sample.settings import SampleSettings
from harness.experiments.sample.table import CHEAPER
from harness.proxies import Nodes
from harness.rankers import Ranker
from harness.report.layout import listed
from harness.stats.bootstrap import held_out_runs
from harness.stats.interval import defined


def tabulate_ranking(experiment: SampleExperiment, executor: Executor) -> RankingTable:
    settings, truth = experiment.suite.settings, experiment.truth
    measurements = Measurements(experiment, executor)
    rankings = measurements.rankings()
    seconds = seconds_per_arch(measurements)
    assessments = _assess(rankings, experiment.accuracies, measurements, seconds)
    sample = sample_fields(experiment, measurements.outcomes(rankings))
    sample["notes"] += _notes(rankings, executor.device.hardware)
    return RankingTable(
        **sample,
        timed_on=f"{executor.device.hardware} ({executor.device.kind}, 1 thread)",
        timed_architectures=min(settings.timed_architectures, len(experiment.architectures)),
        pairs=compare_pairs(assessments),
        rows=[assessment.row for assessment in assessments],
        ceiling=noise_ceiling(experiment.accuracies, truth.second_for(experiment.architectures)),
        second_training=truth.second_training,
        epochs=0 if experiment.curves is None else experiment.curves.shape[1],
        accuracies=dict(zip(experiment.architectures, experiment.accuracies, strict=True)),
        importances=list(importances(measurements)) if settings.importance else [],
        node_spreads=list(node_spreads(measurements))
        if settings.node_spread and experiment.space.has_networks
        else [],
    )


def _assess(
    all_rankings: list[Rankings],
    accuracies: np.ndarray,
    measurements: Measurements,
    seconds: dict[str, float],
) -> list[Assessment]:
    params, settings = measurements.parameter_counts(), measurements.experiment.suite.settings

    def assess_one(its: Rankings) -> Assessment:
        scores, held_out = (_crossed(x, settings) for x in np.broadcast_arrays(its.scores, its.held_out))
        return assess(its.method.label, scores, accuracies, params, held_out, its.labels)

    with ThreadPoolExecutor(count_cores()) as threads:
        assessments = dict(zip(all_rankings, threads.map(assess_one, all_rankings), strict=True))
    for rankings, own in assessments.items():
        method, row = rankings.method, own.row
        fit_seconds = [fit.value for fit in rankings.fits if fit.status is Status.OK]
        row.batch_size, row.not_applicable = method.batch_size, measurements.not_applicable(method)
        row.seconds_per_arch, row.coverage = defined(seconds[method.label]), rankings.coverage
        row.fit_seconds = float(np.mean(fit_seconds)) if fit_seconds else None
        row.split = method.split
        row.precision, row.skeleton = method.shortcuts
        row.shipped = measurements.is_shipped(method, rankings.fits)
        row.epochs, row.train_seconds = _training_seen(method.ranker, measurements.experiment)
        row.runs = _runs(rankings, accuracies, settings)
        for other, control in assessments.items():
            if other.method.runs_like(method.control()) and other.labels in (0, rankings.labels):
                row.control = other.method.label
                row.kendall_change, row.spearman_change = changes_from_control(own, control)
    return list(assessments.values())


def _training_seen(ranker: Ranker, experiment: SampleExperiment) -> tuple[int, float | None]:
    """The epochs, and their mean seconds for one architecture."""
    if experiment.curves is None or not (epochs := ranker.epochs_seen(length := experiment.curves.shape[1])):
        return 0, None
    return epochs, None if experiment.seconds is None else defined(
        experiment.seconds.mean() * epochs / length
    )


def _crossed(by_draw: np.ndarray, settings: SampleSettings) -> np.ndarray:
    """(draws, seeds, n) as (proxy seeds, seeds, batch seeds, n), so that each is resampled alone."""
    batches = min(len(settings.batch_seeds or [0]), len(by_draw))
    return by_draw.reshape(-1, batches, *by_draw.shape[1:]).swapaxes(1, 2)


def _runs(rankings: Rankings, accuracies: np.ndarray, settings: SampleSettings) -> list[Run]:
    ranker = rankings.method.ranker
    draws = [(seed, batch if settings.batch_seeds else None) for seed, batch in settings.draws]
    reads_seed = rankings.labels or getattr(ranker, "stochastic", False)
    cases = product(draws if ranker.inputs() else [(None, None)], settings.seeds if reads_seed else [None])
    return [
        Run(*draw, seed, plain_kendall(scores, accuracies[mask]))
        for (draw, seed), (scores, mask) in zip(
            cases, held_out_runs(rankings.scores, rankings.held_out), strict=True
        )
    ]


def _notes(all_rankings: list[Rankings], hardware: str) -> list[str]:
    notes = [rankings.method.ranker.caveat for rankings in all_rankings]
    read = [proxy for rankings in all_rankings for proxy in rankings.method.ranker.inputs()]
    if own := dict.fromkeys(proxy.name for proxy in read if proxy.nodes is Nodes.IF_GIVEN):
        notes.append(
            f"The seconds of the plug-ins ({listed(own)}) are not comparable with the built-in proxies'. "
            "A plug-in copies the network and uses torch's ordinary kernels, where they have faster ones."
        )
    if any(rankings.method.shortcuts.taken for rankings in all_rankings):
        notes.append(CHEAPER)
    fitted_on = {fit.hardware for rankings in all_rankings for fit in rankings.fits if fit.hardware}
    if fitted_on - {hardware}:
        notes.append(f"Fit times come from the store, and were measured on {'; '.join(sorted(fitted_on))}.")
    return [note for note in dict.fromkeys(notes) if note]
