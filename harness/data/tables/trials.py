"""This module leaves the unfinished trials out of a tuner's log, since their accuracies are not final.

Its helpers return *reasons*: a Series with an entry for each row, which says why that trial is unfinished and
is NaN if nothing speaks against the trial.
"""

import re
from dataclasses import replace

import pandas as pd

from harness.core.errors import HarnessError
from harness.data.tables.headers import header_key, is_setting, unprefixed_key
from harness.data.tables.number_text import simplify_number
from harness.data.tables.numbers import read_numbers
from harness.data.tables.sheet import Sheet

FINISHED_STATES = {
    *("complete", "completed", "finished", "succeeded", "success", "successful", "ok", "done", "trained"),
    *("converged", "terminated"),  # Ray Tune's word is for any trial that ended without an error.
}
UNFINISHED_STATES = {
    *("waiting", "pending", "scheduled", "queued", "running", "inprogress", "paused", "stopping", "stopped"),
    *("pruned", "earlystopped", "killed", "aborted", "interrupted", "preempting", "preempted", "timeout"),
    *("canceled", "cancelled", "usercanceled", "syscanceled", "incomplete", "unfinished", "unknown"),
    *("fail", "failed", "failure", "error", "errored", "crashed", "diverged", "degenerate"),
    *("oom", "outofmemory", "abandoned", "timedout"),
}
KNOWN_STATES = FINISHED_STATES | UNFINISHED_STATES
STATE_HEADERS = {f"{owner}{word}" for owner in ("", "trial", "run", "job") for word in ("state", "status")}
FLAG_OF_UNFINISHED_TRIAL = {
    **dict.fromkeys(("done", "finished", "complete", "completed"), False),
    **dict.fromkeys(("pruned", "failed", "crashed"), True),
}
"""This maps the name of each column of true and false to the value that an unfinished trial has there."""
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ENUM_PREFIX = re.compile(r"^\w+\.(?=\w)")
"""This matches the class's name in a printed state, such as TrialState.PRUNED."""


def keep_finished_trials(sheet: Sheet) -> Sheet:
    """Keep the last row of each finished trial, and add a note that counts the other trials by reason.

    The sheet may be the log of a tuner such as Optuna, in which a pruned or failed trial has no final
    accuracy. `reasons` says for each row why it is unfinished, and is NaN for the others. Columns of a
    trial's settings, such as `config/lr`, are not consulted.
    """
    sheet, reasons = _keep_last_reports(sheet)
    for header in sheet.headers:
        if not is_setting(header):
            # A trial keeps the first reason that is found against it.
            is_still_kept = reasons.isna()
            reasons = reasons.where(~is_still_kept, _reasons_from_column(sheet, header, is_still_kept))
    is_finished = reasons.isna()
    if is_finished.all():
        return sheet
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.value_counts().items())
    if not is_finished.any():
        raise HarnessError(f"{sheet.name} has no finished trial, and so no final accuracy: {counts:.300}.")
    note = f"Unfinished trials of {sheet.name} are left out: {reasons.count():,} ({counts:.300})."
    return replace(sheet.select_rows(is_finished), notes=(*sheet.notes, note))


def _no_reasons(sheet: Sheet) -> pd.Series:
    """Return NaN for each row, which means that there is no reason to take its trial as unfinished."""
    return pd.Series(None, sheet.columns.index, object)


def _keep_last_reports(sheet: Sheet) -> tuple[Sheet, pd.Series]:
    """Keep each trial's last row, and give a reason against each trial that got less far than the longest.

    Ray Tune and Syne Tune may write a row for each epoch, and their states do not show which trials a
    scheduler stopped early. A log that does not count steps is returned as it is.

    A reason is a phrase that says why a trial is unfinished, and is NaN for the others. Syne Tune's logs are
    known by their column `st_status`.
    """
    trial_header = sheet.find_column("trial_id")
    step_header = sheet.find_column("training_iteration")
    is_syne_tune = trial_header is not None and sheet.find_column("st_status") is not None
    if is_syne_tune:
        result_headers = (header for header in sheet.headers if not is_setting(header))
        step_header = next((header for header in result_headers if header_key(header) == "epoch"), None)
    if step_header:
        steps, _ = read_numbers(sheet, step_header)
    elif is_syne_tune:
        steps = sheet.columns.groupby(trial_header).cumcount() + 1  # Each row of a trial is one step.
    else:
        return sheet, _no_reasons(sheet)
    if trial_header:
        trial_ids = sheet.columns[trial_header]
        rows_by_step = steps.sort_values(kind="stable", na_position="first").index
        is_last_report = ~trial_ids[rows_by_step].duplicated(keep="last")
        sheet = sheet.select_rows(is_last_report.reindex(trial_ids.index) | (trial_ids == ""))
    last_step = steps.max()
    stopped_early = steps[sheet.columns.index].fillna(-1) < last_step
    reason = f"stopped before {step_header or 'report'} {last_step:g}"
    return sheet, pd.Series(reason, sheet.columns.index, object).where(stopped_early)


def _reasons_from_column(sheet: Sheet, header: str, is_still_kept: pd.Series) -> pd.Series:
    """Return what one column says against each trial. `is_still_kept` marks the trials not yet left out.

    The result has a phrase for each row of a tuner's log that the column shows to be unfinished, and NaN for
    the others. The column's name decides whether it is read as true and false, or as states such as PRUNED.
    """
    key = unprefixed_key(header)
    if key == "ststatus":
        # Syne Tune writes the state at the time of the report, so even a trial's last row is in progress.
        return _no_reasons(sheet)
    if key in FLAG_OF_UNFINISHED_TRIAL:
        return _reasons_from_flags(sheet, header, is_still_kept)
    if key in STATE_HEADERS:
        return _reasons_from_states(sheet, header)
    return _reasons_from_unnamed_states(sheet, header)


def _reasons_from_flags(sheet: Sheet, header: str, is_still_kept: pd.Series) -> pd.Series:
    """Return the reasons against trials from a column of true and false, such as `done` or `pruned`.

    A reason is a phrase such as "with pruned True" for an unfinished trial, and NaN for any other.
    `is_still_kept` marks the trials that nothing has yet shown to be unfinished.
    """
    fields = sheet.columns[header]
    key = unprefixed_key(header)
    flags = fields.str.lower().str.removesuffix(".0").map(BOOLEANS)
    is_unfinished = flags == FLAG_OF_UNFINISHED_TRIAL[key]
    # Ray Tune never marks the last report of a training function as done.
    if key == "done" and sheet.find_column("training_iteration") and is_unfinished[is_still_kept].all():
        return _no_reasons(sheet)
    return (f"with {header} " + fields).where(is_unfinished)


def _reasons_from_states(sheet: Sheet, header: str) -> pd.Series:
    """Return the reasons against trials from a column that is called `state` or `status`.

    A column with no known state means something else, and is ignored. An unknown word among known states is
    refused.

    A reason is the state of an unfinished trial, such as PRUNED, and is NaN for a finished one.
    """
    fields = sheet.columns[header]
    states = {field: _state_key(field) for field in set(fields) - {""}}
    unknown_fields = {field for field, state in states.items() if state not in KNOWN_STATES}
    if len(unknown_fields) == len(states):
        return _no_reasons(sheet)
    if unknown_fields:
        row_number = fields.isin(unknown_fields).idxmax()
        raise sheet.row_error(
            row_number,
            f"it is not clear whether a trial whose {header} is {fields[row_number]!r:.60} has finished. "
            "Write finished or failed there.",
        )
    finished_fields = {field for field, state in states.items() if state in FINISHED_STATES}
    # Some people mark only the trials that went wrong, and leave the field empty for the others.
    is_finished = fields.isin(finished_fields) if finished_fields else fields == ""
    return fields.replace("", f"with no {header}").where(~is_finished)


def _reasons_from_unnamed_states(sheet: Sheet, header: str) -> pd.Series:
    """Return the reasons against trials from a column of any other name, such as `outcome` or `error`.

    The column counts only if it holds nothing but known states, and does not condemn every trial.

    A reason is the state of an unfinished trial, such as `failed`, and is NaN for any other. The word
    "unknown" is no reason here, since in such a column it need not describe the trial's progress.
    """
    fields = sheet.columns[header]
    distinct_fields = set(fields) - {""}
    if not 0 < len(distinct_fields) <= len(KNOWN_STATES):
        return _no_reasons(sheet)
    states = {field: _state_key(field) for field in distinct_fields}
    if not set(states.values()) <= KNOWN_STATES:
        return _no_reasons(sheet)
    is_unfinished = fields.map(states).isin(UNFINISHED_STATES - {"unknown"})
    return _no_reasons(sheet) if is_unfinished.all() else fields.where(is_unfinished)


def _state_key(field: str) -> str:
    """Reduce a state such as `TrialState.EARLY_STOPPED` to the form of the known ones: `earlystopped`."""
    return header_key(_ENUM_PREFIX.sub("", simplify_number(field)))
