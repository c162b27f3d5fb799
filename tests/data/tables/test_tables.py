"""Users' scores and ground truth, as people really save them."""

import gzip
import io
import json
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.core.files import read_text
from harness.data.tables.formats import read_grids, read_sheet
from harness.data.tables.scores import read_scores
from harness.data.tables.sheet import sheet_of
from harness.data.tables.truth import read_truth
from harness.spaces import SPACES
from harness.spaces.nb201.cell import from_naslib

CODES = [(4, 0, 3, 1, 4, 3), (2, 2, 0, 2, 2, 3), (3, 1, 0, 2, 1, 4), (0, 0, 1, 1, 4, 0)]
CLEAN = pd.DataFrame({"arch": list(map(from_naslib, CODES)), "accuracy": [88.5, 94.25, 91.0, 9.75]})
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
TUPLES = CLEAN.assign(arch=CODES)
LISTS = TUPLES.rename(columns={"arch": "arch_naslib"})


def saved(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sheet(Path(name))


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def written(write, *arguments):
    write(file := io.BytesIO(), *arguments)
    return file.getvalue()


ROWS, BY_ARCH = [list(CLEAN), *CLEAN.to_numpy().tolist()], CLEAN.set_index("arch")
SPELLINGS = {
    "cp1252": f"Läufe im März – 2026\n{CSV}".encode("cp1252"),
    "net": CSV.replace("arch", "net"),
    "net after an index": CLEAN.rename(columns={"arch": "Net"}).to_csv(),
    "a note of two lines": CLEAN.assign(note='again,\nwith "care"').to_csv(index=False),
    "a traceback": CLEAN.assign(err='Traceback:\n  File "a.py", line 3, in f\nError: slow, hot').to_csv(
        index=False
    ),
    "a cell among the values": CLEAN.rename(columns={"arch": "name"}).assign(type="cell").to_csv(index=False),
    "row numbers": CLEAN.rename(columns={"arch": "encoding"}).reset_index().to_csv(index=False),
    "net by index.json": CLEAN.rename(columns={"arch": "net"}).to_json(orient="index"),
    "pandas.xlsx": written(CLEAN.to_excel),
    "typed.xlsx": workbook(
        about=[["Name", "runs"], ["Place", "lab"]], runs=[["März"], [], *([None, *row] for row in ROWS)]
    ),
    "lines.json": CLEAN.to_json(orient="records", lines=True),
    "lists.json": json.dumps(CLEAN.to_dict("list")),
    "wrapped.json": json.dumps({"results": CLEAN.to_dict("records")}),
    **{
        f"{orient}.json": CLEAN.to_json(orient=orient, indent=1)
        for orient in ("records", "columns", "index", "split", "table")
    },
    **{f"by arch, {orient}.json": BY_ARCH.to_json(orient=orient) for orient in ("columns", "index", "split")},
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "three decimals": CLEAN.to_csv(index=False, sep=";", decimal=",", float_format="%.3f"),
    "quoted commas": CLEAN.to_csv(index=False, decimal=","),
    "excel's hint": "sep=;\n" + CSV.replace(",", ";"),
    "header": CSV.replace("arch,accuracy", " Architecture , Test Accuracy (%) "),
    "title": f"Architecture\nMy runs, 2026;\n\n{CSV}",
    "empty rows and columns": CSV.replace("\n", ",,\n,,,\n\n"),
    "index": CLEAN.to_csv(),
    "index twice": pd.read_csv(io.StringIO(CLEAN.to_csv())).to_csv(),
    "unnamed index": CLEAN.set_index("arch").rename_axis(None).to_csv(),
    "percent signs": CLEAN.assign(accuracy=[f"{a} %" for a in CLEAN.accuracy]).to_csv(index=False),
    "fractions": CLEAN.assign(accuracy=CLEAN.accuracy / 100).to_csv(index=False),
    "a row of units": CSV.replace("accuracy\n", "accuracy\n,%\n"),
    "a row of types": CSV.replace("accuracy\n", "accuracy\nstring,float\n"),
    "a row of dashes": CSV.replace("accuracy\n", "accuracy\n----,----\n"),
    "a row of groups": f"Network,Results\n{CSV}",
    "a mean and a comment below": f"{CSV}Mean,70.875\n# 4 runs, all on one GPU\n",
    "a code fence": f"```csv\n{CSV}```\n",
    "old mac.jsonl": CLEAN.to_json(orient="records", lines=True).replace("\n", "\r"),
    "a family's name": CLEAN.rename(columns={"arch": "code"}).assign(architecture="CNN").to_csv(index=False),
    "tuples with tabs and titles": "Runs, 2026\nBy A, B, C\n" + TUPLES.to_csv(index=False, sep="\t"),
    "a date beside the title.xlsx": workbook(runs=[["Train runs", None, None, "in March"], *ROWS]),
    "a setting called cell": CLEAN.rename(columns={"arch": "code"}).assign(params_cell=list("abab")).to_csv(),
    "spreads": CLEAN.assign(accuracy=[f"{value} ± 0.2" for value in CLEAN.accuracy]).to_csv(index=False),
    "t.csv.gz": gzip.compress(CSV.encode()),
    "joined twice": CSV + CSV,
    "tuples": TUPLES.to_csv(index=False),
    "two spellings": pd.concat([CLEAN, TUPLES]).to_csv(index=False),
    "other columns": CLEAN.assign(seed=1, loss=0.5, note="a, b").to_csv(index=False),
    "t.jsonl": LISTS.to_json(orient="records", lines=True),
    "t.parquet": LISTS.to_parquet(),
    "index.parquet": CLEAN.set_index("arch").to_parquet(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_clean_table(name):
    truth = read_truth(saved(SPELLINGS[name], name if "." in name else "table.csv"))
    assert truth.space.name == "nb201"
    assert truth.accuracies.to_dict() == pytest.approx(CLEAN.set_index("arch").accuracy.to_dict(), rel=1e-14)


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (['"1,234.5"', "999", "−2e-3"], ",", [1234.5, 999, -0.002]),
        (["1.234,5", "999", "1.000"], ";", [1234.5, 999, 1000]),
        (["1,234,567", "1,234", "N/A"], "\t", [1234567, 1234, np.nan]),
        (["1.234", "-inf", "0.30000000000000004"], ";", [1.234, -np.inf, 0.1 + 0.2]),
    ],
)
def test_numbers(cells, delimiter, expected):
    rows = [f"{name}{delimiter}{cell}" for name, cell in zip("abc", cells, strict=True)]
    scores, _ = read_scores(saved("\n".join([f"arch{delimiter}x", *rows])), str, "")
    np.testing.assert_array_equal(scores.x, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (CSV.partition("\n")[2], "no header"),
        ("arch,accuracy\n", "no rows"),
        (CSV.replace("94.25", "94,25"), "line 3: 3 cells under 2 headers"),
        (CSV.replace("94.25", "high"), "line 3: 'high' is not a number"),
        (CSV.replace("94.25", "0.9425"), "line 3: 0.9425 looks like a fraction"),
        (CSV.replace("94.25", "94.25%"), "percent sign"),
        (CSV.replace("94.25", "942.5"), "line 3: 942.5 is no accuracy"),
        (CSV.replace("accuracy", "error"), "no one column of accuracies"),
        (CLEAN.assign(val_acc=1, test_acc=2).drop(columns="accuracy").to_csv(), "--column"),
        (CSV + f'"{CODES[1]}",90\n', "line 6: the architecture of line 3 again"),
        (CSV + '"(1, 2, 3, 4, 5, 0)",90\n', "line 6: a NASLib tuple"),
        (CSV + ",90\n", "line 6: the architecture is missing"),
        ('arch,acc\na,"1,234"\nb,12\n', "could be a decimal mark"),
        (CLEAN.assign(parent=CODES[::-1]).rename(columns={"arch": "child"}).to_csv(), "child and parent"),
        ("arch,acc,acc\na,1,2\n", "'acc' twice"),
        ("arch,acc\n" + "\n" * 1_100_000, "limit of 1,000,000 rows"),
        ("arch" + ",x" * 300 + "\n", "limit of 200 columns"),
        ("arch" + "," * 30_000_000, "line 1: over the limit of 1,000,000 characters"),
        ("arch;acc;b\nx;1.234;1,5\ny;2.345;2", "line 2: the point of 1.234 in acc could be"),
        ("arch;acc;b\nx;1,234;1.5\ny;2,345;2", "ambiguous as b has the other mark"),
        ("arch\tacc\tb\nx\t1.234\t1,500\ny\t2.345\t2", "ambiguous as b has the other mark"),
        ('arch,acc,note\na,1,\nc,4,"rerun\nd,5,\ne,6,\n', "line 3: a quote opens here"),
        ('arch,acc,note\na,1,slow\nb,2,"\nc,3,\nd,4,"\ne,5,\n', "line 3: a quote opens here"),
        ('arch,acc,note\nc,3,"rerun\nd,1,x\nf,2,"slow" (gpu)', "line 2: a quote opens here"),
        ('arch,acc,note,by\nd,1,"\ne,2,x\nf,3,"', "line 2: a quote opens here"),
        ('arch,acc,note\nd,1,"rerun\ne,2\nf,3,5"', "line 2: a quote opens here"),
        ("net,acc,t\na,1,2\n,3,4\nb,5,6", "line 3: the architecture is missing"),
        (pickle.dumps(CLEAN), "not text"),
        (written(np.savez, np.ones(3)), "A table is read from .csv"),
        (np.arange(50.0).tobytes(), "is a binary file"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_an_ambiguous_table_is_refused_with_the_cause(content, message):
    with pytest.raises(harness.HarnessError) as refusal:
        read_truth(saved(content))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "percents",
    [
        [0.83, 46.5],
        [0.05, 0.05, 0.03, 6.8, 91.0, 95.4],
        [0.05, 0.05, 95.4],
        [0.1, 0.12, 69.8, 76.1],
        [1.0, 73.5],
    ],
)
def test_chance_on_many_classes_is_not_taken_for_a_fraction(percents):
    frame = pd.DataFrame({"arch": list("abcdef")[: len(percents)], "acc": percents, "curve": percents})
    truth = read_truth(saved(frame.to_csv(index=False)))
    assert list(truth.accuracies) == list(np.concatenate(truth.measures["curve"]().to_list())) == percents


@pytest.mark.parametrize("values", [[0.1, 0.93, 91.0, 92.0], [0.55, 88, 91, 93], [0.11, 0.12, 0.15, 94]])
def test_fractions_among_percents_are_refused_until_signs_settle_it(values):
    rows = [f"{name},{value}" for name, value in zip("abcd", values, strict=True)]
    with pytest.raises(harness.HarnessError, match=r"looks like a fraction.*percent sign"):
        read_truth(saved("\n".join(["arch,acc", *rows])))
    assert list(read_truth(saved("arch,acc\n" + "%\n".join([*rows, ""]))).accuracies) == values


@pytest.mark.parametrize(
    "number",
    [
        torch.tensor(91.25),
        torch.tensor([91.25], dtype=torch.float64),
        torch.tensor(45.625, requires_grad=True) * 2,
        "tensor(91.2500, device='cuda:0')",
        "tensor(9.1250e+01)",
        "tf.Tensor(91.25, shape=(), dtype=float32)",
        np.float32(91.25),
        np.array([[91.25]], np.float32),
        [np.float64(91.25)],
        (91.25,),
        Decimal("91.25"),
    ],
    ids=repr,
)
def test_a_number_is_read_as_libraries_print_it(number):
    for cell in [number] if isinstance(number, str) else [number, str(number), repr(number)]:
        cells = pd.Series(np.fromiter([cell, 1.5, "tensor(nan)"], object))
        frame = pd.DataFrame({"arch": list("abc"), "x": cells})
        for sheet in (sheet_of(frame, "scores"), saved(f"arch;x\na;{cell}\nb;1.5\nc;nan")):
            np.testing.assert_array_equal(read_scores(sheet, str, "")[0].x, [91.25, 1.5, np.nan])


def test_a_tensor_in_a_dataframe_keeps_the_digits_that_it_does_not_print():
    values = torch.tensor([0.123456789, 0.123457891], dtype=torch.float64)
    scores, _ = read_scores(sheet_of(pd.DataFrame({"arch": ["a", "b"], "x": list(values)}), "s"), str, "")
    assert list(scores.x) == values.tolist()


@pytest.mark.parametrize(
    "frame",
    [
        CLEAN.rename(columns={"arch": "user_attrs_arch"}),
        CLEAN.rename(columns={"arch": "encoding", "accuracy": "Test-Acc"}),
        CLEAN.rename(columns={"arch": "best cell"}).assign(name=list("abcd")),
        TUPLES.set_index("arch").rename_axis("encoding"),
        CLEAN.set_axis(list("abcd")),
        CLEAN.assign(seed=1).set_index(["seed", "arch"]),
        pd.concat([CLEAN, CLEAN]).groupby("arch").agg({"accuracy": ["mean", "std"]}),
        pd.concat({"test": BY_ARCH, "train": BY_ARCH / 2}, axis=1),
        CLEAN.set_axis(pd.MultiIndex.from_tuples([("params", "arch"), ("accuracy", "")]), axis=1),
    ],
    ids=range(9),
)
def test_a_dataframe_and_its_files_read_alike(frame):
    sheets = [sheet_of(frame, "truth"), saved(frame.to_csv()), saved(written(frame.to_excel), "t.xlsx")]
    for sheet in sheets:
        assert read_truth(sheet).accuracies.to_dict() == BY_ARCH.accuracy.to_dict()


def test_fractions_under_a_heading_of_percents_are_named():
    truth = read_truth(saved("arch,Accuracy (%)\na,0.5\nb,0.75"))
    assert list(truth.accuracies) == [50, 75]
    assert "read as fractions" in truth.notes[0]


def test_names_that_look_alike_are_one():
    names = ["wide café", "wide\xa0cafe\u0301"]
    assert list(read_truth(saved("arch,acc\n" + ",50\n".join([*names, ""]))).accuracies.index) == names[:1]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "t.parquet", "t.json", "t.jsonl"])
def test_any_table_is_served_as_it_was_written(name):
    frame = pd.DataFrame({"file": ["007", "NA", "1e5"], "label": ["null", "1.0", "a, b"]})
    content = {
        "t.csv": lambda: "Scans; 2026\n" + frame.to_csv(index=False),
        "t.tsv": lambda: frame.to_csv(index=False, sep="\t"),
        "t.xlsx": lambda: workbook(labels=[list(frame), *frame.to_numpy().tolist()]),
        "t.parquet": frame.to_parquet,
        "t.json": lambda: json.dumps(frame.to_dict("records")),
        "t.jsonl": lambda: frame.to_json(orient="records", lines=True),
    }[name]()
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (grid,) = read_grids(Path(name))
    assert list(grid.rows.values())[-4:] == [list(frame), *frame.to_numpy().tolist()]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xlsx", workbook(first=ROWS, second=ROWS), "tables on the sheets first, second"),
        ("t.xlsx", workbook(runs=[*ROWS, ["x", "=B2+1"]]), "row 6: a formula has no value yet"),
        ("t.xlsx", workbook(runs=ROWS)[:-200], "as a workbook"),
        ("t.json", '{"a": 1, "b": 2, "a": 3}', "the key 'a' comes twice"),
        ("t.json", '[{"arch": "a", "acc": 1}, 5]', "record 2: not a JSON object"),
        ("t.jsonl", '{"arch": "a", "acc": 1}\n{"arch": "b"', "line 2: not a JSON object"),
        ("t.json", '{"columns": ["arch"], "data": [["a"], ["b"]], "index": [0]}', "one entry for each row"),
        ("t.json", "[" * 100_000, "is not JSON"),
    ],
    ids=range(8),
)
def test_a_workbook_or_json_loses_no_row_unsaid(name, content, message):
    with pytest.raises(harness.HarnessError, match=message):
        saved(content, name)


@given(st.text("äöüßéèñçµ°±–€ ab", max_size=12), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_text_is_read_as_it_was_written(tmp_path_factory, word, encoding):
    text, path = f"Run {word} one\n{CSV}", tmp_path_factory.getbasetemp() / "text.csv"
    path.write_bytes(text.encode(encoding))
    assert read_text(path, 1) == text


def test_text_outside_unicode_is_never_read_unsaid(capsys):
    saved(SPELLINGS["cp1252"])
    assert "Windows-1252" in capsys.readouterr().err
    with pytest.raises(harness.HarnessError, match="UTF-8"):
        saved(f"精度の結果、猫\n{CSV}".encode("cp932"))


def truth_under(headers, column=None):
    """The first column holds 1 and 2, the next 11 and 12, and so on."""
    rows = [
        ",".join([arch, *(str(n + 10 * k) for k in range(headers.count(",") + 1))])
        for n, arch in ((1, "a"), (2, "b"))
    ]
    return read_truth(saved("\n".join([f"arch,{headers}", *rows])), column=column)


@pytest.mark.parametrize(
    "headers",
    [
        *(
            "latency",
            "mean,acc_std",
            "train_acc,test_score",
            "train_accuracy",
            "accuracy_drop",
            "AccVariance",
        ),
        *("macc", "mem_access", "top5_acc", "predicted_acc", "top1_err", "seed", "score,latency"),
        *(
            "best_acc_epoch,test_score",
            "tr_acc",
            "acc_iqr,median",
            "1-acc",
            "100 - accuracy",
            "top3_acc",
            "acc±",
        ),
    ],
)
def test_no_column_is_guessed_to_be_the_accuracy(headers):
    with pytest.raises(harness.HarnessError, match=f"among: {headers.replace(',', ', ')}.*--column"):
        truth_under(headers)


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
    truth = truth_under(headers)
    assert (truth.column, list(truth.accuracies), bool(truth.notes)) == (
        column,
        [11, 12],
        column in ("score", "acc_after_pruning", "acc"),
    )


def test_a_minus_turns_a_column_round():
    falling, rising = (
        truth_under("latency,accuracy,accuracy_2", column) for column in ("-latency", "+latency")
    )
    assert (list(falling.accuracies), falling.notes) == ([-1, -2], ())
    assert (list(rising.accuracies), rising.notes) == ([1, 2], ())
    assert falling.second is rising.second is None


@pytest.mark.parametrize(
    "header", ["latency", "top1_err", "acc_rank", "GFLOPs", "peak_memory", "loss_at_top1"]
)
def test_a_figure_that_may_fall_needs_a_sign(header):
    with pytest.raises(harness.HarnessError, match=f"-{header} if lower is better"):
        truth_under(header, header)


@pytest.mark.parametrize("header", ["acc_at_best_loss", "test_time_aug_acc"])
def test_an_accuracy_needs_no_sign_whatever_else_its_name_says(header):
    assert list(truth_under(header, header).accuracies) == [1, 2]


def test_a_plus_takes_any_unit_but_leaves_an_accuracy_in_percent():
    sheet = saved("arch,throughput,acc\na,0.5,0.5\nb,2500,0.75")
    with pytest.raises(harness.HarnessError, match=r"\+throughput if higher"):
        read_truth(sheet, column="throughput")
    assert list(read_truth(sheet, column="+throughput").accuracies) == [0.5, 2500]
    assert list(read_truth(sheet, column="+acc").accuracies) == [50, 75]


def test_accuracies_on_two_data_sets_are_not_pooled():
    with pytest.raises(harness.HarnessError, match="several data sets: cifar10, cifar100"):
        read_truth(saved("arch,dataset,accuracy\na,cifar10,85\nb,cifar100,73"))


@pytest.mark.parametrize(
    ("header", "numbers"), [("id", [0, 1, 2, 3]), ("index", [4, 0, 3, 1]), ("model", [101, 102, 103, 104])]
)
def test_row_numbers_are_not_taken_for_the_official_index(header, numbers):
    table, space = pd.DataFrame({header: numbers, "accuracy": CLEAN.accuracy}), SPACES["nb201"]
    with pytest.raises(
        harness.HarnessError, match=f"{header} of scores may only number its rows.*arch_index"
    ):
        read_scores(sheet_of(table, "scores"), space.canonical, "nb201/cifar10")
    assert set(read_truth(sheet_of(table, "names")).accuracies.index) == set(map(str, numbers))
    named = read_truth(sheet_of(table.rename(columns={header: "arch_index"}), "truth"), "nb201")
    assert named.accuracies[space.canonical(str(numbers[0]))] == CLEAN.accuracy[0]


def test_a_loop_over_the_whole_official_index_is_no_row_counter():
    assert not sheet_of(pd.DataFrame({"index": range(15625), "score": 1.0}), "scores").counter


def test_an_error_is_not_ranked_upside_down():
    with pytest.raises(harness.HarnessError, match=r"-Test Error if lower is better, or \+Test Error"):
        truth_under("Test Error", "test_error")
    assert list(truth_under("Test Error", "-test_error").accuracies) == [-1, -2]
    assert list(truth_under("Test Error", "+test_error").accuracies) == [1, 2]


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
def test_a_further_figure_is_found_under_its_usual_names(header, measure, expected):
    assert truth_under(f"accuracy,{header}").measures[measure]()["a"] == expected


def test_a_figure_is_not_guessed():
    assert not {"seconds", "validation"} & {*truth_under("acc,time,latency_s,val_loss,val_acc_std").measures}
    truth = truth_under("accuracy,val_acc,best_val_acc,wall_seconds,train_hours")
    for measure, rivals in (
        ("validation", "val_acc or best_val_acc"),
        ("seconds", "wall_seconds or train_hours"),
    ):
        with pytest.raises(harness.HarnessError, match=f"{rivals}. Call the right one {measure}"):
            truth.measures[measure]()
    assert truth_under("accuracy,val_acc,Validation").measures["validation"]()["a"] == 21
    by_task = truth_under("cifar10_val_acc,cifar100_val_acc,cifar100_test_acc", "cifar100_test_acc")
    assert by_task.measures["validation"]()["a"] == 11


@pytest.mark.parametrize(
    "curve",
    [
        "tensor([0.2500, 0.5000], device='cuda:0')",
        "array([0.25, 0.5 ], dtype=float32)",
        "[tensor(0.2500, grad_fn=<MeanBackward0>), np.float32(0.5)]",
        "[0.25 0.5 ]",
        '["0.25", "0.5"]',
    ],
)
def test_a_curve_is_read_as_libraries_print_it(curve):
    truth = read_truth(saved(f"arch\tacc\tcurve\na\t0.5\t{curve}"))
    assert list(truth.measures["curve"]()["a"]) == [0.25, 0.5]


def test_each_benchmark_gets_its_own_rows():
    sheet = saved("Arch,Benchmark,x\na,NB201/CIFAR-10,1\na,nb201/cifar100,2")
    assert read_scores(sheet, str, "nb201/cifar10")[0].to_dict() == {"x": {"a": 1}}


def test_an_empty_column_is_no_method_but_one_of_failures_is():
    scores, notes = read_scores(saved("arch,x,note,y\na,1,,nan\nb,2,,nan"), str, "")
    assert (list(scores), notes) == (["x", "y"], ["The column note holds no numbers, and is left out."])


def test_suite_zeros_nesting_gives_each_benchmark_its_task():
    def task(sign):
        return {
            str(codes): {"id": n, "snip": {"score": sign * n, "time": 9}, "val_accuracy": 50 + sign * n}
            for n, codes in enumerate(CODES)
        }

    sheet = saved(json.dumps({"cifar10": task(1), "ImageNet16-120": task(-1)}), "zc.json")
    for benchmark, sign in (
        ("nb201/cifar10", 1),
        ("nb201/imagenet16", -1),
        ("zc.json:cifar10/val_accuracy", 1),
    ):
        scores, _ = read_scores(sheet, SPACES["nb201"].canonical, benchmark)
        assert scores.to_dict() == {"snip": {arch: sign * n for n, arch in enumerate(CLEAN.arch)}}
    with pytest.raises(harness.HarnessError, match="nb201/cifar100 is none of them"):
        read_scores(sheet, str, "nb201/cifar100")
    assert read_truth(sheet, column="ImageNet16-120/val_accuracy").accuracies[CLEAN.arch[3]] == 47


def test_a_dataframes_row_numbers_are_not_taken_for_the_official_index():
    with pytest.raises(harness.HarnessError, match="no column named arch"):
        saved(CLEAN[["accuracy"]].to_csv())
    assert read_truth(saved("arch,acc\n0,50\n1,60")).space is None
