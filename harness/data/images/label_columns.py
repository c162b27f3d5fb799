"""Decides which columns of a table about images hold the class, the split and the patient."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from harness.data.images.splits import SPLIT_NAMES
from harness.data.tables.headers import header_key

_ID = (
    "(id|uid|uuid|guid|identifier|identification|no|nr|num|number|nummer|name|code|key|ref|reference|index"
    "|idx|hash|barcode)s?"
)
_BEFORE = "(anon|anonymous|anonymi[sz]ed|deid|deidentified|hashed|unique|id|idof)?"
_PERSON = (
    "patient|patienten|paciente|paziente|pat|subject|subj|participant|person|individual|donor|volunteer"
    "|患者|病人"
)

FILE_HEADER = re.compile(
    r"(file|image|img|picture|photo|scan)(s|name|path|file|id|index)?|fname|path|filepath|imagefilename"
)
LABEL_HEADER = re.compile(
    r"(label|class|category|target|diagnosis|finding)(s|es|name|labels|id)?|dx|groundtruth"
)
SPLIT_HEADER = re.compile(r"split|set|subset|partition|usage|phase")
GROUP_HEADERS = (
    re.compile(
        rf"{_BEFORE}({_PERSON})s?({_ID})*|.*(patient|subject|participant|donor)({_ID})+"
        rf"|(pt|sub|animal|mouse|medicalrecord)({_ID})+|pid|mrn"
    ),
    re.compile(
        rf"{_BEFORE}(case|study|lesion)s?({_ID})*"
        rf"|(exam|accession|slide|specimen|study|series|scene|video)(instance)?({_ID})+"
    ),
    re.compile(rf"groups?({_ID})*"),  # Beside a patient, it is likely a trial's arm.
)
"""From the widest kind of group to the least certain. A patient may have several lesions."""
ID_HEADER = re.compile(rf".*{_ID}")
DESCRIPTIVE_WORD = re.compile(
    r"\b(age|sex|gender|width|height|size|weight|x|y|date|time|year|site|hospital|scanner|camera|device"
    r"|modality|view|side|source|url|licen[cs]e|format|fold|notes?|comments?)\b"
)
"""A column with such a word in its header is neither the class nor the patient."""
MISSING = (
    *("", "nan", "NaN", "NA", "<NA>", "N/A", "n/a", "null", "NULL"),
    *("#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"),
)
"""Only these spellings, since a class may well be called na or none."""
MARKS = {"1": 1, "1.0": 1, "1,0": 1, "true": 1, "0": 0, "0.0": 0, "0,0": 0, "false": 0, "": 0}
MIN_PATIENTS, MAX_IMAGES_A_PATIENT = 8, 20


def is_known_header(cell: str) -> bool:
    key = header_key(cell)
    return any(
        pattern.fullmatch(key) for pattern in (FILE_HEADER, LABEL_HEADER, SPLIT_HEADER, *GROUP_HEADERS)
    )


def group_rank(header: str) -> int | None:
    """The position of the first of `GROUP_HEADERS` that fits, if any does."""
    return next((n for n, pattern in enumerate(GROUP_HEADERS) if pattern.fullmatch(header_key(header))), None)


def is_patient_header(cell: str) -> bool:
    return group_rank(cell) in (0, 1)


def is_descriptive(header: str) -> bool:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower())
    return bool(DESCRIPTIVE_WORD.search(" ".join(words)))


def split_column(table: pd.DataFrame) -> str | None:
    is_split = {header: table[header].str.lower().isin(SPLIT_NAMES) for header in table}
    columns = [header for header in table if is_split[header].all()]
    for header in table:
        key = header_key(header)
        if key == "split" or (SPLIT_HEADER.fullmatch(key) and is_split[header].any()):
            columns.append(header)
    return next(iter(columns), None)


def group_column(table: pd.DataFrame) -> str | None:
    """Return the column of groups. Among those of one rank, the fullest wins, then the coarsest."""
    columns = [header for header in table if group_rank(header) is not None]

    def order(header: str) -> tuple[int, ...]:
        return group_rank(header) or 0, table[header].isin(MISSING).sum(), table[header].nunique()

    return min(columns, key=order, default=None)


def label_columns(table: pd.DataFrame) -> list[str]:
    """The columns that are headed as classes. Those that only repeat an earlier one's classes are dropped."""
    keys = {header: header_key(header) for header in table if not table[header].isin(MISSING).all()}
    columns = [header for header, key in keys.items() if key == "label"] or [
        header
        for header, key in keys.items()
        if LABEL_HEADER.fullmatch(key) or (key == "y" and "x" not in keys.values())
    ]
    columns.sort(key=lambda header: keys[header].endswith("id"))  # Names are better than numbers.
    return columns[:1] + [
        header for header in columns[1:] if not is_same_partition(table[header], table[columns[0]])
    ]


def is_same_partition(first: pd.Series, second: pd.Series) -> bool:
    return bool(first.nunique() == second.nunique() == len({*zip(first, second, strict=True)}))


def marks_of(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of zeros and ones, as numbers. If a run of them is one-hot, only that run."""
    marks = pd.DataFrame({header: table[header].str.lower().map(MARKS) for header in table}, table.index)
    marks = marks.dropna(axis=1)
    totals = np.cumsum(np.column_stack([np.zeros(len(marks)), marks.to_numpy(float)]), axis=1)
    spans = sorted(combinations(range(marks.shape[1] + 1), 2), key=lambda span: span[0] - span[1])
    for start, end in spans:
        run = marks.iloc[:, start:end]
        if (
            (totals[:, end] - totals[:, start] == 1).all()
            and not any(map(is_descriptive, run))
            and end - start > 1
        ):
            return run
    return marks[[header for header in marks if not is_descriptive(header)]]


def may_name_patients(values: pd.Series, header: str, labels: pd.Series) -> bool:
    """Whether a column of no known name has many values that recur, and is headed or behaves like an id."""
    is_given = ~values.isin(MISSING)
    values, labels = values[is_given], labels[is_given]
    count = values.nunique()
    if is_descriptive(header) or not max(MIN_PATIENTS, 2 * labels.nunique()) <= count <= 0.9 * len(values):
        return False
    settles_class = len({*zip(values, labels, strict=True)}) == count and len(values) - count >= MIN_PATIENTS
    is_code = values.str.fullmatch(r"[^\W\d]+[-_ ]?\d[\w-]*").all()
    is_small = len(values) <= MAX_IMAGES_A_PATIENT * count
    return bool(ID_HEADER.fullmatch(header_key(header)) or is_code or (settles_class and is_small))
