"""These tests choose the columns of a user's table that hold the truth and the further measures."""

import pandas as pd
import pytest
from table_files import save_and_read

import harness
from harness.data.tables.truth import read_truth


def truth_with_columns(headers, column=None):
    """Read a table of two rows under these comma-separated headers.

    The first column holds 1 and 2, the next 11 and 12, and so on, so the values show which column was read.
    """
    table = pd.DataFrame({"arch": ["a", "b"]})
    for position, header in enumerate(headers.split(",")):
        table[header] = [10 * position + 1, 10 * position + 2]
    return read_truth(save_and_read(table.to_csv(index=False)), column=column)


@pytest.mark.parametrize(
    "headers",
    [
        "latency",
        "mean,acc_std",
        "train_acc,test_score",
        "train_accuracy",
        "accuracy_drop",
        "AccVariance",
        "macc",
        "mem_access",
        "top5_acc",
        "predicted_acc",
        "top1_err",
        "seed",
        "score,latency",
        "best_acc_epoch,test_score",
        "tr_acc",
        "acc_iqr,median",
        "1-acc",
        "100 - accuracy",
        "top3_acc",
        "acc±",
    ],
)
def test_no_column_is_guessed_to_be_the_accuracy(headers):
    with pytest.raises(harness.HarnessError, match=f"among: {headers.replace(',', ', ')}.*--column"):
        truth_with_columns(headers)


@pytest.mark.parametrize(
    ("headers", "column"),
    [
        ("acc_std,acc_mean", "acc_mean"),
        ("train_acc,test_acc", "test_acc"),
        ("Acc@5,Acc@1", "Acc@1"),
        ("top5,top-1", "top-1"),
        ("flops,CIFAR10TestAccuracy200Epochs", "CIFAR10TestAccuracy200Epochs"),
        ("latency,valacc", "valacc"),
        ("loss,score", "score"),
        ("latency,acc_after_pruning", "acc_after_pruning"),
        ("test_acc,acc", "acc"),
    ],
)
def test_a_name_that_means_accuracy_is_taken(headers, column):
    truth = truth_with_columns(headers)
    assert (truth.column, list(truth.accuracies)) == (column, [11, 12])
    is_a_guess = column in ("score", "acc_after_pruning", "acc")
    assert bool(truth.notes) == is_a_guess


def test_a_minus_negates_a_column_and_a_plus_does_not():
    falling = truth_with_columns("latency,accuracy,accuracy_2", "-latency")
    rising = truth_with_columns("latency,accuracy,accuracy_2", "+latency")
    assert (falling.metric.name, rising.metric.name) == ("negative latency", "latency")
    assert "percent" not in falling.metric.label
    assert (list(falling.accuracies), falling.notes) == ([-1, -2], ())
    assert (list(rising.accuracies), rising.notes) == ([1, 2], ())
    assert falling.second_accuracies is rising.second_accuracies is None


@pytest.mark.parametrize(
    "header", ["latency", "top1_err", "acc_rank", "GFLOPs", "peak_memory", "loss_at_top1"]
)
def test_an_error_or_a_cost_needs_a_sign(header):
    with pytest.raises(harness.HarnessError, match=f"-{header} if lower is better"):
        truth_with_columns(header, header)


@pytest.mark.parametrize("header", ["acc_at_best_loss", "test_time_aug_acc"])
def test_an_accuracy_needs_no_sign_whatever_else_its_name_says(header):
    assert list(truth_with_columns(header, header).accuracies) == [1, 2]


def test_a_plus_takes_any_unit_but_leaves_an_accuracy_in_percent():
    sheet = save_and_read("arch,throughput,acc\na,0.5,0.5\nb,2500,0.75")
    with pytest.raises(harness.HarnessError, match=r"\+throughput if higher"):
        read_truth(sheet, column="throughput")
    assert list(read_truth(sheet, column="+throughput").accuracies) == [0.5, 2500]
    assert list(read_truth(sheet, column="+acc").accuracies) == [50, 75]


def test_accuracies_on_two_data_sets_are_not_pooled():
    with pytest.raises(harness.HarnessError, match="several data sets: cifar10, cifar100"):
        read_truth(save_and_read("arch,dataset,accuracy\na,cifar10,85\nb,cifar100,73"))


def test_an_error_is_not_ranked_upside_down():
    with pytest.raises(harness.HarnessError, match=r"-Test Error if lower is better, or \+Test Error"):
        truth_with_columns("Test Error", "test_error")
    assert list(truth_with_columns("Test Error", "-test_error").accuracies) == [-1, -2]
    assert list(truth_with_columns("Test Error", "+test_error").accuracies) == [1, 2]


@pytest.mark.parametrize(
    ("header", "measure", "expected"),
    [
        *((header, "seconds", 11) for header in ("Seconds", "train_time_s", "Time (sec)", "time_total_s")),
        ("Training time [min]", "seconds", 660),
        *((header, "validation", 11) for header in ("VAL_ACC", "eval/val_top1", "user_attrs_valid_accuracy")),
        ("Latency MS", "latency_ms", 11),
        ("Learning Curve", "curve", [11]),
    ],
)
def test_a_further_figure_is_found_under_its_common_names(header, measure, expected):
    assert truth_with_columns(f"accuracy,{header}").measures[measure]()["a"] == expected


def test_a_figure_is_not_guessed():
    assert not {"seconds", "validation"} & {
        *truth_with_columns("acc,time,latency_s,val_loss,val_acc_std").measures
    }
    truth = truth_with_columns("accuracy,val_acc,best_val_acc,wall_seconds,train_hours")
    for measure, candidates in (
        ("validation", "val_acc or best_val_acc"),
        ("seconds", "wall_seconds or train_hours"),
    ):
        with pytest.raises(harness.HarnessError, match=f"{candidates}. Call the right one {measure}"):
            truth.measures[measure]()
    assert truth_with_columns("accuracy,val_acc,Validation").measures["validation"]()["a"] == 21
    by_task = truth_with_columns("cifar10_val_acc,cifar100_val_acc,cifar100_test_acc", "cifar100_test_acc")
    assert by_task.measures["validation"]()["a"] == 11
