"""These tests check what commands print to files, pipes and full disks, with unusual names in it."""

import csv
import io
import os
import subprocess
import sys

import cells
import numpy as np
import pandas as pd
import pytest

import harness
from harness.cli import main
from harness.core.csv_escaping import to_csv


def test_any_text_is_one_field_of_a_csv_file_and_no_formula():
    rng = np.random.default_rng(0)
    texts = ["a\r=1+1.png", *("".join(rng.choice(list('a1=+-@,"\r\n\t '), 5)) for _ in range(500))]
    frame = pd.DataFrame({"a\r=1": texts, "number": -1.5})
    header, *rows = csv.reader(io.StringIO(to_csv(frame), newline=""))
    assert header == list(frame)
    assert [(text.removeprefix("'"), number) for text, number in rows] == [(text, "-1.5") for text in texts]
    assert [text for text, _ in rows if text.lstrip().startswith(tuple("=+-@"))] == []
    assert to_csv(frame[:1]) == '"a\r=1",number\n"a\r=1+1.png",-1.5\n'


@pytest.fixture
def print_to(monkeypatch):
    """Return a function that prints a method with a Japanese name to a stream, and returns the exit code."""
    pd.DataFrame({"arch": cells.ALL[-4:], "猫": [1, 2, 3, 4]}).to_csv("scores.csv", index=False)
    pd.DataFrame({"arch": cells.ALL[-4:], "accuracy": [50, 70, 60, 80]}).to_csv("truth.csv", index=False)

    def run(stream, *options):
        arguments = ["nas-harness", "evaluate", "scores.csv", "--truth", "truth.csv", *options]
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(sys, "argv", arguments)
            patch.setattr(sys, "stdout", stream)
            main()
        return stopped.value.code

    return run


@pytest.mark.parametrize("output_format", ["csv", "table"])
def test_a_file_or_pipe_gets_utf_8_under_any_code_page(print_to, output_format):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    assert print_to(stream, "--format", output_format) == 0
    assert "猫" in stream.buffer.getvalue().decode("utf-8")


@pytest.mark.parametrize("output_format", ["csv", "table"])
def test_a_closed_pipe_or_stream_gives_one_line_and_exit_2(print_to, output_format, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        for stream in (pipe, None):
            code = print_to(stream, "--format", output_format)
            errors = capsys.readouterr().err.splitlines()
            assert code == 2
            assert errors[-1].startswith("error: ")
            assert "standard output" in errors[-1]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_gives_one_line_and_exit_2_even_as_python_exits():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        arguments = [sys.executable, "-m", "harness", "--help"]
        ended = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert ended.returncode == 2
    assert ended.stderr.count("\n") == 1
    assert "standard output" in ended.stderr


def test_the_version_is_the_packages(command):
    assert command("--version")[:2] == (0, f"nas-harness {harness.__version__}\n")
