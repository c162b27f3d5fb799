"""Repeats a one-shot search from new weights, and averages what the repeats found.

In a short search, the luck of the starting weights moves α about as far as the operations' merits do.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from harness.core.console import ProgressCallback
from harness.core.hashing import derive_seed
from harness.optimizers.base import Found, SearchJob
from harness.optimizers.one_shot.discretisation import leading_cell
from harness.optimizers.one_shot.search_loop import SearchPlan, SupernetSearch
from harness.spaces.nb201.cell import KERNEL_SIZES, parse
from harness.training.checkpoint import load_checkpoint, save_checkpoint
from harness.training.jobs import Context


def search_with_restarts(plan: SearchPlan, job: SearchJob, context: Context, restarts: int) -> Found:
    """Run `restarts` searches under seeds derived from the job's, and return their average.

    The context's checkpoint holds the finished searches. The one in progress has a checkpoint beside it.
    """
    checkpoint = load_checkpoint(context.checkpoint)
    finished = [Found.model_validate(found) for found in checkpoint["finished"]] if checkpoint else []
    for restart in range(len(finished), restarts):
        restart_job = replace(job, seed=derive_seed("restart", job.seed, restart))
        restart_context = replace(
            context,
            checkpoint=context.checkpoint.with_stem(f"{context.checkpoint.stem}-{restart}"),
            update=partial(_report_progress, context.update, restart, restarts),
        )
        finished.append(SupernetSearch(plan, restart_job, restart_context).run())
        save_checkpoint(context.checkpoint, {"finished": [found.model_dump() for found in finished]})
        restart_context.checkpoint.unlink()
    return _average(finished)


def _report_progress(
    update: ProgressCallback, restart: int, restarts: int, done: int, total: int, status: str = ""
) -> None:
    update(restart * total + done, restarts * total, f"search {restart + 1}/{restarts}, {status}")


def _average(searches: list[Found]) -> Found:
    """Return the cell with the highest mean probability on each edge, at the cost of all the searches."""
    probabilities = np.mean([found.probabilities for found in searches], axis=0)
    cell_by_epoch = [leading_cell(mixture) for mixture in torch.from_numpy(probabilities)]
    return Found(
        architecture=cell_by_epoch[-1],
        epochs=len(probabilities),
        seconds=sum(found.seconds for found in searches),
        busy_core_seconds=sum(found.busy_core_seconds for found in searches),
        passes=sum(found.passes for found in searches),
        alpha_steps=sum(found.alpha_steps for found in searches),
        probabilities=probabilities.tolist(),
        parameter_free_edges=[
            sum(operation not in KERNEL_SIZES for operation in parse(cell)) for cell in cell_by_epoch
        ],
        timed_on=list(dict.fromkeys(conditions for found in searches for conditions in found.timed_on)),
    )
