"""These tests read the logs of tuners and trackers as ground truth, with the columns that each exports."""

import json
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.data.tables.formats import read_sheet
from harness.data.tables.scores import read_scores
from harness.data.tables.sheet import sheet_from_frame
from harness.data.tables.truth import read_truth
from harness.spaces import SPACES

A, B, C, D = (SPACES["nb201"].canonical(str(index)) for index in range(4))
FINAL_ACCURACIES = {A: 75, B: 87.5}


def trial_log(arch_header, accuracy_header, state_header, failed, cut_short, finished, running, **columns):
    """Return a log with a row for each of five trials, under a tuner's headers and with its words for states.

    The first trial fails before it has an architecture, B's first attempt is cut short, and C still runs.
    """
    columns[accuracy_header] = [None, 0.25, 0.75, 0.875, 0.5]
    columns[arch_header] = [None, B, A, B, C]
    columns[state_header] = [failed, cut_short, finished, finished, running]
    return pd.DataFrame(columns)


def epoch_log(arch_header, **columns):
    """Return a log with a row for each epoch of four trials. C and D were stopped after the first."""
    trials = {"trial_id": [0, 1, 2, 0, 3, 1], arch_header: [A, B, C, A, D, B]}
    return pd.DataFrame(trials | {"accuracy": [0.25, 0.5, 0.125, 0.75, 0.125, 0.875]} | columns)


STEPS = [1, 1, 1, 2, 1, 2]
SECONDS = [30, 45, 30, 60, 30, 90]
OPTUNA = trial_log(
    *("user_attrs_arch", "value", "state", "FAIL", "PRUNED", "COMPLETE", "RUNNING"),
    number=range(5),
    duration=pd.to_timedelta([1, 30, 60, 90, None], "s"),
    params_lr=0.1,
)
RAY = epoch_log("config/arch", training_iteration=STEPS, time_total_s=SECONDS, time_this_iter_s=30)
LOGS = {
    "optuna": OPTUNA,
    "ray's epochs": RAY.assign(done=False),
    "ray's results": RAY.iloc[2:].assign(done=True).set_index("trial_id"),
    "syne tune": epoch_log("config_arch", st_status="InProgress", st_worker_time=SECONDS),
    "syne tune with epochs": epoch_log(
        "config_arch", st_status="InProgress", epoch=STEPS, st_worker_time=SECONDS
    ),
    "nni": trial_log("arch", "reward", "status", "FAILED", "EARLY_STOPPED", "SUCCEEDED", "USER_CANCELED"),
    "w&b": trial_log(
        "arch", "val/acc", "State", "crashed", "killed", "finished", "running", Name=list("vwxyz")
    ),
    "mlflow": trial_log(
        "params.arch", "metrics.accuracy", "status", "FAILED", "KILLED", "FINISHED", "RUNNING"
    ),
    "mlflow's page": trial_log(
        *("arch", "acc", "Status", "FAILED", "KILLED", "FINISHED", "RUNNING"),
        Duration=["5ms", "30.0s", "1.0min", "1.5min", ""],
    ),
    "printed states": trial_log(
        "arch",
        "acc",
        "outcome",
        *(f"TrialState.{name}" for name in ("FAIL", "PRUNED", "COMPLETE", "WAITING")),
    ),
    "only the failures marked": trial_log("arch", "acc", "Status", "OOM", "timeout", "", "diverged"),
    "a column of errors": trial_log("arch", "acc", "error", "OOM", "timeout", "", "killed"),
    "a flag": trial_log("arch", "acc", "finished", False, False, True, False),
}


@pytest.mark.parametrize("name", LOGS)
def test_only_finished_trials_count(name):
    frame = LOGS[name]
    frame.to_csv("results.csv.zip")
    frame.to_parquet("results.parquet")
    for sheet in (sheet_from_frame(frame, "log"), *map(read_sheet, Path().glob("results.*"))):
        truth = read_truth(sheet, column="value" if name == "optuna" else None)
        assert (truth.space.name, truth.accuracies.to_dict()) == ("nb201", FINAL_ACCURACIES)
        unfinished_trials = 2 if name.startswith(("ray", "syne")) else 3
        assert f"are left out: {unfinished_trials} (" in " ".join(truth.notes)
        if name.startswith(("optuna", "ray", "syne", "mlflow's")):
            assert truth.measures["seconds"]().to_dict() == {A: 60, B: 90}


def test_a_loggers_dictionaries_become_columns():
    nni = [
        {
            "parameter": {"arch": arch},
            "value": json.dumps({"default": 1, "accuracy": value}),
            "trialJobId": "Ab1",
        }
        for arch, value in FINAL_ACCURACIES.items()
    ]
    Path("nni.json").write_text(json.dumps(nni))
    summaries = [
        {"acc": value, "loss": float("nan"), "note": "epoch 1 2"} for value in FINAL_ACCURACIES.values()
    ]
    wandb = pd.DataFrame({"summary": summaries, "config": [{"arch": A}, {"arch": B}], "name": ["x", "y"]})
    wandb.to_csv("wandb.csv")
    for sheet in (
        read_sheet(Path("nni.json")),
        read_sheet(Path("wandb.csv")),
        sheet_from_frame(wandb, "log"),
    ):
        assert read_truth(sheet).accuracies.to_dict() == FINAL_ACCURACIES


def test_a_state_is_not_guessed():
    frame = pd.DataFrame({"arch": [A, B], "acc": [75, 87.5]})
    assert (
        read_truth(sheet_from_frame(frame.assign(status=["baseline", "new"]), "log")).accuracies.to_dict()
        == FINAL_ACCURACIES
    )
    with pytest.raises(harness.HarnessError, match=r"row 2: .*'rerun' has finished"):
        read_truth(sheet_from_frame(frame.assign(status=["failed", "rerun"]), "log"))
    with pytest.raises(harness.HarnessError, match=r"no finished trial.*2 PRUNED"):
        read_truth(sheet_from_frame(frame.assign(state="PRUNED"), "log"))


def test_a_failed_score_stays_in_its_table():
    frame = pd.DataFrame(
        {"arch": [A, B], "x": [1, None], "status": ["ok", "failed"], "run_id": ["12e3", "a1"]}
    )
    scores, _ = read_scores(sheet_from_frame(frame, "scores"), str, "")
    assert scores.isna().to_dict() == {"x": {A: False, B: True}}
