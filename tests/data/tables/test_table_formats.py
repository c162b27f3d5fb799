"""These tests read users' tables as people really save them, and refuse those that are ambiguous."""

import gzip
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_files import CLEAN, CSV, NASLIB_TUPLES, ROWS, bytes_written_by, save, save_and_read, workbook

import harness
from harness.core.files import read_text
from harness.data.tables.formats import read_grids
from harness.data.tables.sheet import sheet_from_frame
from harness.data.tables.truth import read_truth

WITH_TUPLES = CLEAN.assign(arch=NASLIB_TUPLES)
WITH_NAMED_ORDER = WITH_TUPLES.rename(columns={"arch": "arch_naslib"})
BY_ARCH = CLEAN.set_index("arch")
UNTIDY_FILES = {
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
    "pandas.xlsx": bytes_written_by(CLEAN.to_excel),
    "typed.xlsx": workbook(
        about=[["Name", "runs"], ["Place", "lab"]], runs=[["März"], [], *([None, *row] for row in ROWS)]
    ),
    "lines.json": CLEAN.to_json(orient="records", lines=True),
    "lists.json": json.dumps(CLEAN.to_dict("list")),
    "scores by arch.json": BY_ARCH.accuracy.to_json(),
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
    "tuples with tabs and titles": "Runs, 2026\nBy A, B, C\n" + WITH_TUPLES.to_csv(index=False, sep="\t"),
    "a date beside the title.xlsx": workbook(runs=[["Train runs", None, None, "in March"], *ROWS]),
    "a setting called cell": CLEAN.rename(columns={"arch": "code"}).assign(params_cell=list("abab")).to_csv(),
    "spreads": CLEAN.assign(accuracy=[f"{value} ± 0.2" for value in CLEAN.accuracy]).to_csv(index=False),
    "t.csv.gz": gzip.compress(CSV.encode()),
    "joined twice": CSV + CSV,
    "tuples": WITH_TUPLES.to_csv(index=False),
    "two spellings": pd.concat([CLEAN, WITH_TUPLES]).to_csv(index=False),
    "other columns": CLEAN.assign(seed=1, loss=0.5, note="a, b").to_csv(index=False),
    "t.jsonl": WITH_NAMED_ORDER.to_json(orient="records", lines=True),
    "t.parquet": WITH_NAMED_ORDER.to_parquet(),
    "index.parquet": CLEAN.set_index("arch").to_parquet(),
}


@pytest.mark.parametrize("name", UNTIDY_FILES)
def test_every_untidy_file_gives_the_clean_table(name):
    truth = read_truth(save_and_read(UNTIDY_FILES[name], name if "." in name else "table.csv"))
    assert truth.space.name == "nb201"
    assert truth.accuracies.to_dict() == pytest.approx(CLEAN.set_index("arch").accuracy.to_dict(), rel=1e-14)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (CSV.partition("\n")[2], "no header"),
        ("arch,accuracy\n", "no rows"),
        (CSV.replace("94.25", "94,25"), "line 3: 3 fields under 2 headers"),
        (CSV.replace("94.25", "high"), "line 3: 'high' is not a number"),
        (CSV.replace("94.25", "0.9425"), "line 3: 0.9425 looks like a fraction"),
        (CSV.replace("94.25", "94.25%"), "percent sign"),
        (CSV.replace("94.25", "942.5"), "line 3: 942.5 is no accuracy"),
        (CSV.replace("accuracy", "error"), "no one column of accuracies"),
        (CLEAN.assign(val_acc=1, test_acc=2).drop(columns="accuracy").to_csv(), "--column"),
        (CSV + f'"{NASLIB_TUPLES[1]}",90\n', "line 6: the architecture of line 3 appears again"),
        (CSV + '"(1, 2, 3, 4, 5, 0)",90\n', "line 6: a NASLib tuple"),
        (CSV + ",90\n", "line 6: the architecture is missing"),
        ('arch,acc\na,"1,234"\nb,12\n', "could be a decimal mark"),
        (
            CLEAN.assign(parent=NASLIB_TUPLES[::-1]).rename(columns={"arch": "child"}).to_csv(),
            "child and parent",
        ),
        ("arch,acc,acc\na,1,2\n", "'acc' twice"),
        ("arch,acc\n" + "\n" * 1_100_000, "limit of 1,000,000 rows"),
        ("arch" + ",x" * 300 + "\n", "limit of 200 columns"),
        ("arch" + "," * 1_000_000, "line 1: over the limit of 1,000,000 characters"),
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
        (bytes_written_by(np.savez, np.ones(3)), "A table is read from .csv"),
        (np.arange(50.0).tobytes(), "is a binary file"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_an_ambiguous_table_is_refused_with_the_cause(content, message):
    with pytest.raises(harness.HarnessError) as refusal:
        read_truth(save_and_read(content))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "frame",
    [
        CLEAN.rename(columns={"arch": "user_attrs_arch"}),
        CLEAN.rename(columns={"arch": "encoding", "accuracy": "Test-Acc"}),
        CLEAN.rename(columns={"arch": "best cell"}).assign(name=list("abcd")),
        WITH_TUPLES.set_index("arch").rename_axis("encoding"),
        CLEAN.set_axis(list("abcd")),
        CLEAN.assign(seed=1).set_index(["seed", "arch"]),
        pd.concat([CLEAN, CLEAN]).groupby("arch").agg({"accuracy": ["mean", "std"]}),
        pd.concat({"test": BY_ARCH, "train": BY_ARCH / 2}, axis=1),
        CLEAN.set_axis(pd.MultiIndex.from_tuples([("params", "arch"), ("accuracy", "")]), axis=1),
    ],
    ids=range(9),
)
def test_a_dataframe_and_its_files_read_alike(frame):
    sheets = [
        sheet_from_frame(frame, "truth"),
        save_and_read(frame.to_csv()),
        save_and_read(bytes_written_by(frame.to_excel), "t.xlsx"),
    ]
    for sheet in sheets:
        assert read_truth(sheet).accuracies.to_dict() == BY_ARCH.accuracy.to_dict()


def test_arrays_and_ranges_inside_a_dataframes_dictionaries_are_written_as_json():
    arch = {"matrix": np.eye(2, k=1, dtype=int), "concat": range(2, 4), "folder": Path("runs")}
    (text,) = sheet_from_frame(pd.DataFrame({"arch": [arch], "acc": [90]}), "truth").architectures
    assert json.loads(text) == {"matrix": [[0, 1], [0, 0]], "concat": [2, 3], "folder": "runs"}


def test_names_that_look_alike_are_one():
    names = ["wide café", "wide\xa0cafe\u0301"]
    assert (
        list(read_truth(save_and_read("arch,acc\n" + ",50\n".join([*names, ""]))).accuracies.index)
        == names[:1]
    )


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "t.parquet", "t.json", "t.jsonl"])
def test_a_grid_keeps_each_fields_text_as_it_was_written(name):
    frame = pd.DataFrame({"file": ["007", "NA", "1e5"], "label": ["null", "1.0", "a, b"]})
    content = {
        "t.csv": lambda: "Scans; 2026\n" + frame.to_csv(index=False),
        "t.tsv": lambda: frame.to_csv(index=False, sep="\t"),
        "t.xlsx": lambda: workbook(labels=[list(frame), *frame.to_numpy().tolist()]),
        "t.parquet": frame.to_parquet,
        "t.json": lambda: json.dumps(frame.to_dict("records")),
        "t.jsonl": lambda: frame.to_json(orient="records", lines=True),
    }[name]()
    (grid,) = read_grids(save(content, name))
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
        ("t.json", "5", "holds no table"),
        ("t.parquet", "PAR1", "as Parquet"),
        ("t.csv.gz", gzip.compress(CSV.encode())[:-10], "cannot unpack"),
    ],
    ids=range(11),
)
def test_a_workbook_or_json_that_would_lose_a_row_is_refused(name, content, message):
    with pytest.raises(harness.HarnessError, match=message):
        save_and_read(content, name)


@given(st.text("äöüßéèñçµ°±–€ ab", max_size=12), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_text_is_read_as_it_was_written(tmp_path_factory, word, encoding):
    text = f"Run {word} one\n{CSV}"
    path = tmp_path_factory.getbasetemp() / "text.csv"
    path.write_bytes(text.encode(encoding))
    assert read_text(path, 1) == text


def test_text_outside_unicode_gives_a_warning_or_an_error(capsys):
    save_and_read(UNTIDY_FILES["cp1252"])
    assert "Windows-1252" in capsys.readouterr().err
    with pytest.raises(harness.HarnessError, match="UTF-8"):
        save_and_read(f"精度の結果、猫\n{CSV}".encode("cp932"))
