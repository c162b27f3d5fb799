"""This module finds the header in a table about images, which may have titles, two headers, or none.

Every table here is a DataFrame of text. Its columns are numbered, and its index holds the file's row numbers.
"""

from pathlib import Path

import pandas as pd

from harness.data.images.image_files import IMAGE_SUFFIXES
from harness.data.images.table_columns import is_known_header
from harness.data.tables.grid import MAX_TITLE_ROWS


def find_header_rows(table: pd.DataFrame, key_column: int, first_data_position: int) -> pd.DataFrame:
    """Pick the header out of the top rows, among which there may also be titles and rows of absent images.

    Args:
        table: All the rows.
        key_column: The column that names the images or patients.
        first_data_position: The position of the first row whose image is in the folder.

    Returns:
        The header, followed by any second header just above or below it. It is empty if there is no header.
    """
    top_rows = table.iloc[: min(first_data_position, MAX_TITLE_ROWS)]
    data_rows = table.iloc[first_data_position:]
    data_values = {column: set(data_rows[column]) for column in table}
    known_counts = top_rows.map(is_known_header).sum(axis=1)
    filled_counts = (top_rows != "").sum(axis=1)

    def may_be_header(number: int) -> bool:
        """Tell whether the row with this number, which lies above the data, could be the header.

        `key_column` names the images or patients. `filled_counts` and `known_counts` count each row's entries
        and its recognised headers, and `data_values` holds each column's entries in the data.
        """
        row = top_rows.loc[number]
        if Path(row[key_column]).suffix.lower() in IMAGE_SUFFIXES:  # It is about an image that is absent.
            return False
        if is_known_header(row[key_column]):
            return True
        # A lone entry is a title, unless it is a known header after the empty one of an index column.
        is_title = filled_counts[number] <= 1 and not (known_counts[number] and not row.iloc[0])
        if is_title:
            return False
        has_data_value = any(entry and entry in data_values[column] for column, entry in row.items())
        is_repeated_below = data_rows.eq(row).all(axis=1).any()  # Files that were joined repeat the header.
        return bool(is_repeated_below or not has_data_value)

    candidates = [number for number in top_rows.index if may_be_header(number)]
    if not candidates:
        return top_rows[:0]
    # A title has fewer entries than the header, and lies above it.
    best = max(candidates, key=lambda number: (known_counts[number], filled_counts[number], number))
    second_headers = []
    for number in candidates:
        is_adjacent = abs(top_rows.index.get_loc(number) - top_rows.index.get_loc(best)) == 1
        if is_adjacent and known_counts[number]:
            second_headers.append(number)
    return top_rows.loc[[best, *second_headers]]


def column_headers(header_rows: pd.DataFrame) -> pd.Series:
    """Return the header of each column. Without a header row, they are "column 1", "column 2" and so on.

    A second header row fills the gaps in the first. If it is a complete header itself, its recognised names
    also replace unrecognised ones.
    """
    if len(header_rows) == 0:
        return pd.Series({column: f"column {column + 1}" for column in header_rows.columns}, dtype=object)
    first_row = header_rows.iloc[0]
    headers = first_row.copy()
    for _, row in header_rows.iloc[1:].iterrows():
        entries = row[row != ""]
        is_complete_header = len(entries) >= (first_row != "").sum() and entries.is_unique
        is_replaced = headers == ""
        if is_complete_header:
            is_replaced |= row.map(is_known_header) & ~headers.map(is_known_header)
        headers = headers.mask(is_replaced, row)
    return headers
