"""The logs of tuners and trackers as ground truth. Each has the columns that its program exports."""

import json
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.data.tables.formats import read_sheet
from harness.data.tables.scores import read_scores
from harness.data.tables.sheet import sheet_of
from harness.data.tables.truth import read_truth
from harness.spaces import SPACES

A, B, C, D = (SPACES["nb201"].canonical(str(index)) for index in range(4))
FINAL = {A: 75, B: 87.5}
# The first trial fails before it has an architecture, and B's first attempt is cut short.
ARCHS, ACCURACIES = [None, B, A, B, C], [None, 0.25, 0.75, 0.875, 0.5]


def log(arch, accuracy, state, failed, cut, finished, running, **others):
    states = [failed, cut, finished, finished, running]
    return pd.DataFrame({**others, accuracy: ACCURACIES, arch: ARCHS, state: states})


def epochs(arch, **others):
    """A row for each epoch, from trials that ran side by side. C and D were stopped after the first."""
    rows = {"trial_id": [0, 1, 2, 0, 3, 1], arch: [A, B, C, A, D, B]}
    return pd.DataFrame(rows | {"accuracy": [0.25, 0.5, 0.125, 0.75, 0.125, 0.875]} | others)


STEPS, SECONDS = [1, 1, 1, 2, 1, 2], [30, 45, 30, 60, 30, 90]
OPTUNA = log(
    *("user_attrs_arch", "value", "state", "FAIL", "PRUNED", "COMPLETE", "RUNNING"),
    number=range(5),
    duration=pd.to_timedelta([1, 30, 60, 90, None], "s"),
    params_lr=0.1,
)
RAY = epochs("config/arch", training_iteration=STEPS, time_total_s=SECONDS, time_this_iter_s=30)
LOGS = {
    "optuna": OPTUNA,
    "ray's epochs": RAY.assign(done=False),
    "ray's results": RAY.iloc[2:].assign(done=True).set_index("trial_id"),
    "syne tune": epochs("config_arch", st_status="InProgress", st_worker_time=SECONDS),
    "syne tune with epochs": epochs(
        "config_arch", st_status="InProgress", epoch=STEPS, st_worker_time=SECONDS
    ),
    "nni": log("arch", "reward", "status", "FAILED", "EARLY_STOPPED", "SUCCEEDED", "USER_CANCELED"),
    "w&b": log("arch", "val/acc", "State", "crashed", "killed", "finished", "running", Name=list("vwxyz")),
    "mlflow": log("params.arch", "metrics.accuracy", "status", "FAILED", "KILLED", "FINISHED", "RUNNING"),
    "mlflow's page": log(
        *("arch", "acc", "Status", "FAILED", "KILLED", "FINISHED", "RUNNING"),
        Duration=["5ms", "30.0s", "1.0min", "1.5min", ""],
    ),
    "printed states": log(
        "arch",
        "acc",
        "outcome",
        *(f"TrialState.{name}" for name in ("FAIL", "PRUNED", "COMPLETE", "WAITING")),
    ),
    "only the failures marked": log("arch", "acc", "Status", "OOM", "timeout", "", "diverged"),
    "a column of errors": log("arch", "acc", "error", "OOM", "timeout", "", "killed"),
    "a flag": log("arch", "acc", "finished", False, False, True, False),
}


@pytest.mark.parametrize("name", LOGS)
def test_only_finished_trials_count(name):
    frame = LOGS[name]
    frame.to_csv("results.csv.zip")
    frame.to_parquet("results.parquet")
    for sheet in (sheet_of(frame, "log"), *map(read_sheet, Path().glob("results.*"))):
        truth = read_truth(sheet, column="value" if name == "optuna" else None)
        assert (truth.space.name, truth.accuracies.to_dict()) == ("nb201", FINAL)
        assert f"are left out: {2 if name.startswith(('ray', 'syne')) else 3} (" in " ".join(truth.notes)
        if name.startswith(("optuna", "ray", "syne", "mlflow's")):
            assert truth.measures["seconds"]().to_dict() == {A: 60, B: 90}


def test_a_loggers_dictionaries_become_columns():
    nni = [
        {
            "parameter": {"arch": arch},
            "value": json.dumps({"default": 1, "accuracy": value}),
            "trialJobId": "Ab1",
        }
        for arch, value in FINAL.items()
    ]
    Path("nni.json").write_text(json.dumps(nni))
    summaries = [{"acc": value, "loss": float("nan"), "note": "epoch 1 2"} for value in FINAL.values()]
    wandb = pd.DataFrame({"summary": summaries, "config": [{"arch": A}, {"arch": B}], "name": ["x", "y"]})
    wandb.to_csv("wandb.csv")
    for sheet in (read_sheet(Path("nni.json")), read_sheet(Path("wandb.csv")), sheet_of(wandb, "log")):
        assert read_truth(sheet).accuracies.to_dict() == FINAL


def test_a_state_is_not_guessed():
    frame = pd.DataFrame({"arch": [A, B], "acc": [75, 87.5]})
    assert read_truth(sheet_of(frame.assign(status=["baseline", "new"]), "log")).accuracies.to_dict() == FINAL
    with pytest.raises(harness.HarnessError, match=r"row 2: .*'rerun' has finished"):
        read_truth(sheet_of(frame.assign(status=["failed", "rerun"]), "log"))
    with pytest.raises(harness.HarnessError, match=r"no finished trial.*2 PRUNED"):
        read_truth(sheet_of(frame.assign(state="PRUNED"), "log"))


def test_a_failed_score_stays_in_its_table():
    frame = pd.DataFrame(
        {"arch": [A, B], "x": [1, None], "status": ["ok", "failed"], "run_id": ["12e3", "a1"]}
    )
    scores, _ = read_scores(sheet_of(frame, "scores"), str, "")
    assert scores.isna().to_dict() == {"x": {A: False, B: True}}
