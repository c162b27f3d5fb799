"""The example notebook runs in a real Jupyter kernel, with real workers."""

from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup

nbclient = pytest.importorskip("nbclient", reason="needs `pip install nbclient ipykernel`")
nbformat = pytest.importorskip("nbformat")

ROOT = Path(__file__).parent.parent
NOTEBOOK = ROOT / "examples/notebook.ipynb"
ONE_PROCESS_FOR_ALL_CALLS = """
from harness.execution.machine import Device
from harness.execution.worker import Worker

shared_worker = Worker(Device("cpu", "a processor"))
shared_process = shared_worker._running_process()
Worker._running_process = lambda worker: shared_process
"""
"""Each call of the notebook would start a worker of its own, and import torch there."""
PROGRESS_WITH_MARKUP = """
from harness.core.console import progress, warn

with progress("<i>[red]title") as update:
    for done in range(1, 1001):
        update(done, 1000, "<i>status")
warn("<i>[red]warning")
"""


@pytest.fixture
def execute(monkeypatch, tmp_path):
    """Return a function that runs the notebook in a new kernel, and gives each code cell's outputs."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "jupyter"))

    def run(first_cell="", last_cell=""):
        notebook = nbformat.read(NOTEBOOK, as_version=4)
        notebook.cells.insert(0, nbformat.v4.new_code_cell(first_cell))
        notebook.cells.append(nbformat.v4.new_code_cell(last_cell))
        nbclient.NotebookClient(notebook, timeout=600).execute()
        return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]

    return run


def as_page(output):
    return BeautifulSoup(output.data["text/html"], "html.parser")


def stored_scores():
    is_the_notebooks = 'parameters.str.contains(\'"proxy": "gradient_size"\')'
    return pd.read_parquet(".nas-harness/store").query(is_the_notebooks, engine="python")


def test_the_notebook_is_shipped_without_outputs():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_notebook_runs_and_displays_its_tables_and_progress(execute):
    outputs = execute(ONE_PROCESS_FOR_ALL_CALLS, PROGRESS_WITH_MARKUP + "shared_worker.close()")
    *_, scored, first_run, second_run, (bar, warning) = outputs
    assert [output.text for cell in outputs for output in cell if output.output_type == "stream"] == []
    assert len(as_page(scored[-1]).select("tbody tr")) == 3
    assert sum("3/3" in as_page(output).text for output in scored) == 1
    for run in (first_run, second_run):
        assert "gradient_size" in as_page(run[-1]).table.text

    stored = stored_scores()
    assert (len(stored), set(stored.status)) == (20, {"ok"})
    assert stored.value.nunique() > 10  # The change of POWER reached the worker.

    assert all(text in as_page(bar).text for text in ("<i>[red]title", "1000/1000", "<i>status"))
    assert "<i>[red]warning" in as_page(warning).text


@pytest.mark.slow
def test_a_new_kernel_finds_the_notebooks_results_in_the_store(execute):
    execute()
    before = stored_scores()
    execute()
    assert len(stored_scores()) == len(before) == 20
