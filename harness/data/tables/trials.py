"""Leaves the unfinished trials out of a log, since their accuracies are not final."""

import re
from dataclasses import replace

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.headers import header_key, is_setting, own_key
from harness.data.tables.numbers import read_numbers
from harness.data.tables.sheet import Sheet
from harness.data.tables.spelling import plain

FINISHED = {
    *("complete", "completed", "finished", "succeeded", "success", "successful", "ok", "done", "trained"),
    *("converged", "terminated"),  # Ray Tune's word is for any trial that ended without an error.
}
UNFINISHED = {
    *("waiting", "pending", "scheduled", "queued", "running", "inprogress", "paused", "stopping", "stopped"),
    *("pruned", "earlystopped", "killed", "aborted", "interrupted", "preempting", "preempted", "timeout"),
    *("canceled", "cancelled", "usercanceled", "syscanceled", "incomplete", "unfinished", "unknown"),
    *("fail", "failed", "failure", "error", "errored", "crashed", "diverged", "degenerate"),
    *("oom", "outofmemory", "abandoned", "timedout"),
}
STATE_HEADERS = {f"{owner}{word}" for owner in ("", "trial", "run", "job") for word in ("state", "status")}
FLAG_HEADERS = {"done": True, "finished": True, "complete": True, "completed": True} | dict.fromkeys(
    ("pruned", "failed", "crashed"), False
)
"""The columns of true and false, each with the value that a finished trial has."""
_ENUM_NAME = re.compile(r"^\w+\.(?=\w)")
"""The start of a printed state, such as TrialState.PRUNED."""
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def finished_trials(sheet: Sheet) -> Sheet:
    """Return the last report of each finished trial, with a note that counts the others by reason."""
    sheet, reasons = _last_reports(sheet)
    for column in sheet.cells:
        if not is_setting(column):
            reasons = reasons.where(reasons.notna(), _reasons_in(sheet, column, reasons.isna()))
    if reasons.isna().all():
        return sheet
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.value_counts().items())
    if reasons.notna().all():
        raise HarnessError(f"{sheet.name} has no finished trial, and so no final accuracy: {counts:.300}.")
    note = f"Unfinished trials of {sheet.name} are left out: {reasons.count():,} ({counts:.300})."
    return replace(sheet.select(reasons.isna()), notes=(*sheet.notes, note))


def _last_reports(sheet: Sheet) -> tuple[Sheet, pd.Series]:
    """Keep each trial's last row, and give a reason for each trial that got less far than the longest.

    Ray Tune and Syne Tune may write a row for each epoch, and their states do not show which trials a
    scheduler stopped early.
    """
    trial, progress = sheet.find("trial_id"), sheet.find("training_iteration")
    is_syne_tune = trial is not None and sheet.find("st_status") is not None
    if is_syne_tune:
        results = [header for header in sheet.cells if not is_setting(header)]
        progress = next((header for header in results if header_key(header) == "epoch"), None)
    if progress:
        steps, _ = read_numbers(sheet, progress)
    elif is_syne_tune:
        steps, progress = sheet.cells.groupby(trial).cumcount() + 1, "report"
    else:
        return sheet, pd.Series(None, sheet.cells.index, object)
    if trial:
        trials = sheet.cells[trial]
        is_last = ~trials[steps.sort_values(kind="stable", na_position="first").index].duplicated(keep="last")
        sheet = sheet.select(is_last.reindex(trials.index) | (trials == ""))
    reasons = pd.Series(f"stopped before {progress} {steps.max():g}", sheet.cells.index, object)
    return sheet, reasons.where(steps[reasons.index].fillna(-1) < steps.max())


def _reasons_in(sheet: Sheet, column: str, is_open: pd.Series) -> pd.Series:
    """Return what the column says against each trial, or NaN. `is_open` marks those not yet left out."""
    cells, key = sheet.cells[column], own_key(column)
    nothing = pd.Series(None, cells.index, object)
    # Syne Tune writes the state at the time of the report, so even a trial's last row is in progress.
    if key == "ststatus":
        return nothing
    if key in FLAG_HEADERS:
        is_finished = cells.str.lower().str.removesuffix(".0").map(BOOLEANS) != (not FLAG_HEADERS[key])
        # Ray Tune never marks the last report of a training function as done.
        if key == "done" and sheet.find("training_iteration") and not is_finished[is_open].any():
            return nothing
        return (f"with {column} " + cells).where(~is_finished)
    written = set(cells) - {""}
    if key not in STATE_HEADERS and len(written) > len(FINISHED | UNFINISHED):
        return nothing
    states = {cell: header_key(_ENUM_NAME.sub("", plain(cell))) for cell in written}
    finished = {cell for cell, state in states.items() if state in FINISHED}
    strange = {cell for cell, state in states.items() if state not in FINISHED | UNFINISHED}
    if strange == written:
        return nothing
    if key not in STATE_HEADERS:
        # Under another name, the column must hold only states, and must tell some trials from others.
        is_unfinished = cells.map(states).isin(UNFINISHED - {"unknown"})
        return nothing if strange or is_unfinished.all() else cells.where(is_unfinished)
    if strange:
        number = cells.isin(strange).idxmax()
        raise sheet.error(
            number,
            f"it is not clear whether a trial whose {column} is {cells[number]!r:.60} has finished. "
            "Write finished or failed there.",
        )
    # Some people mark only the trials that went wrong.
    is_finished = cells.isin(finished) if finished else cells == ""
    return cells.replace("", f"with no {column}").where(~is_finished)
