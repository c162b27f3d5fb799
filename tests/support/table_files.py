"""These helpers write users' tables to files, for the tests of the table readers."""

import io
from pathlib import Path

import openpyxl
import pandas as pd

from harness.data.tables.formats import read_sheet
from harness.spaces.nb201.cell import from_naslib

NASLIB_TUPLES = [(4, 0, 3, 1, 4, 3), (2, 2, 0, 2, 2, 3), (3, 1, 0, 2, 1, 4), (0, 0, 1, 1, 4, 0)]
CLEAN = pd.DataFrame({"arch": list(map(from_naslib, NASLIB_TUPLES)), "accuracy": [88.5, 94.25, 91.0, 9.75]})
"""The tests write this table in many untidy ways, and expect to read it back."""
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
ROWS = [list(CLEAN), *CLEAN.to_numpy().tolist()]


def save(content, name="table.csv"):
    """Write text or bytes to a file, and return its path."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def save_and_read(content, name="table.csv"):
    """Write text or bytes to a file, and read it as a sheet."""
    return read_sheet(save(content, name))


def workbook(**rows_by_title):
    """Return the bytes of an Excel workbook, with a worksheet for each keyword."""
    book = openpyxl.Workbook()
    for title, rows in rows_by_title.items():
        worksheet = book.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    return bytes_written_by(book.save)


def bytes_written_by(write, *arguments):
    """Return what `write(file, *arguments)` writes to the file."""
    file = io.BytesIO()
    write(file, *arguments)
    return file.getvalue()
