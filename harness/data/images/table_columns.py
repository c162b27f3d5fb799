"""This module decides which columns of a table about images hold the class, the split and the patient."""

import re

import numpy as np
import pandas as pd

from harness.data.images.splits import SPLIT_SPELLINGS
from harness.data.tables.headers import header_key

_ID = (
    "(id|uid|uuid|guid|identifier|identification|no|nr|num|number|nummer|name|code|key|ref|reference|index"
    "|idx|hash|barcode)s?"
)
_PREFIX = "(anon|anonymous|anonymi[sz]ed|deid|deidentified|hashed|unique|id|idof)?"
_PERSON = (
    "patient|patienten|paciente|paziente|pat|subject|subj|participant|person|individual|donor|volunteer"
    "|患者|病人"
)

# These patterns match a `header_key`, which is a header in lower case and without separators.
FILE_HEADER = re.compile(
    r"(file|image|img|picture|photo|scan)(s|name|path|file|id|index)?|fname|path|filepath|imagefilename"
)
CLASS_HEADER = re.compile(
    r"(label|class|category|target|diagnosis|finding)(s|es|name|labels|id)?|dx|groundtruth"
)
SPLIT_HEADER = re.compile(r"split|set|subset|partition|usage|phase")
GROUP_HEADERS = (
    re.compile(
        rf"{_PREFIX}({_PERSON})s?({_ID})*|.*(patient|subject|participant|donor)({_ID})+"
        rf"|(pt|sub|animal|mouse|medicalrecord)({_ID})+|pid|mrn"
    ),
    re.compile(
        rf"{_PREFIX}(case|study|lesion)s?({_ID})*"
        rf"|(exam|accession|slide|specimen|study|series|scene|video)(instance)?({_ID})+"
    ),
    re.compile(rf"groups?({_ID})*"),  # Beside a patient, it is likely a trial's arm.
)
"""These match the headers of patients, of parts of a patient such as lesions, and of unspecified groups.

A pattern's position is the *rank* of such a column. The lowest rank is preferred, as the widest and surest.
"""
PATIENT_RANK = 0
CASE_RANK = 1
ID_HEADER = re.compile(rf".*{_ID}")
DESCRIPTIVE_WORD = re.compile(
    r"\b(age|sex|gender|width|height|size|weight|x|y|date|time|year|site|hospital|scanner|camera|device"
    r"|modality|view|side|source|url|licen[cs]e|format|fold|notes?|comments?)\b"
)
"""A column with such a word in its header is neither the class nor the patient."""
MISSING_VALUES = (
    *("", "nan", "NaN", "NA", "<NA>", "N/A", "n/a", "null", "NULL"),
    *("#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"),
)
"""Only these exact spellings count as missing, since a class may well be called na or none."""
BINARY_VALUES = {"1": 1, "1.0": 1, "1,0": 1, "true": 1, "0": 0, "0.0": 0, "0,0": 0, "false": 0, "": 0}
MIN_PATIENTS = 8
MAX_IMAGES_PER_PATIENT = 20


def is_known_header(text: str) -> bool:
    """Tell whether the text is a recognised header for files, classes, splits or groups."""
    key = header_key(text)
    patterns = FILE_HEADER, CLASS_HEADER, SPLIT_HEADER, *GROUP_HEADERS
    return any(pattern.fullmatch(key) for pattern in patterns)


def is_file_header(text: str) -> bool:
    """Tell whether a column's header, such as "File name" or "image_id", announces image files."""
    return bool(FILE_HEADER.fullmatch(header_key(text)))


def is_class_header(text: str) -> bool:
    """Tell whether a column's header, such as "label" or "Diagnosis", announces the images' classes."""
    return bool(CLASS_HEADER.fullmatch(header_key(text)))


def is_id_header(text: str) -> bool:
    """Tell whether a column's header ends like that of an identifier, as in "id", "number" or "code"."""
    return bool(ID_HEADER.fullmatch(header_key(text)))


def is_patient_or_case_header(text: str) -> bool:
    """Tell whether a column's header announces patients, or parts of one such as cases or lesions.

    A header that only says "group" does not count, since it may mean the arm of a trial.
    """
    return group_rank(text) in (PATIENT_RANK, CASE_RANK)


def group_rank(header: str) -> int | None:
    """Return 0 for a header of patients, 1 for cases or lesions, 2 for other groups, and otherwise None."""
    key = header_key(header)
    for rank, pattern in enumerate(GROUP_HEADERS):
        if pattern.fullmatch(key):
            return rank
    return None


def split_into_words(name: str) -> list[str]:
    """Return the words of a name in lower case. Digits and signs separate words, and so does camelCase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def is_descriptive(header: str) -> bool:
    """Tell whether a header has a word such as age or width, so that it holds neither class nor patient."""
    return bool(DESCRIPTIVE_WORD.search(" ".join(split_into_words(header))))


def find_split_column(table: pd.DataFrame) -> str | None:
    """Return the header of the column that gives each row's split, or None if there is none.

    A column in which every entry names a split is preferred. Otherwise the header decides, so that a misspelt
    entry is reported, and does not make the column be ignored.
    """
    names_a_split = {header: table[header].str.lower().isin(SPLIT_SPELLINGS) for header in table}
    for header, is_split in names_a_split.items():
        if is_split.all():
            return header
    for header, is_split in names_a_split.items():
        key = header_key(header)
        if key == "split" or (SPLIT_HEADER.fullmatch(key) and is_split.any()):
            return header
    return None


def find_group_column(table: pd.DataFrame) -> str | None:
    """Return the header of the column of patients or other groups, or None if there is none.

    Of several, the one of the lowest rank wins, then the one with the fewest gaps, then the fewest groups.
    The rank comes from the header: 0 for patients, 1 for cases or lesions, and 2 for unspecified groups.
    """
    preferences = {}
    for header in table:
        rank = group_rank(header)
        if rank is not None:
            missing_count = table[header].isin(MISSING_VALUES).sum()
            preferences[header] = rank, missing_count, table[header].nunique()
    return min(preferences, key=preferences.__getitem__, default=None)


def find_class_columns(table: pd.DataFrame) -> list[str]:
    """Return the headers that announce classes. More than one means that the table is ambiguous.

    A column headed `label` overrules the others. A column that only renames the first one's classes, as
    `class_id` does beside `class`, is dropped.
    """
    keys = {header: header_key(header) for header in table if not table[header].isin(MISSING_VALUES).all()}
    headers = [header for header, key in keys.items() if key == "label"]
    if not headers:
        has_x = "x" in keys.values()  # Beside x, a column y is a coordinate and not the class.
        headers = [
            header for header, key in keys.items() if is_class_header(header) or (key == "y" and not has_x)
        ]
    if not headers:
        return []
    # Columns of ids sort last, because class names tell the user more than numbers.
    best, *others = sorted(headers, key=lambda header: keys[header].endswith("id"))
    return [best, *(header for header in others if not is_same_partition(table[header], table[best]))]


def is_same_partition(first: pd.Series, second: pd.Series) -> bool:
    """Tell whether two columns divide the rows into the same sets, whatever they call the sets."""
    distinct_pairs = set(zip(first, second, strict=True))
    return bool(first.nunique() == second.nunique() == len(distinct_pairs))


def binary_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of zeros and ones that may mark classes, as numbers.

    If some neighbouring columns are one-hot, with exactly one 1 in every row, the widest such run is
    returned alone. Descriptive columns, such as sex, are never returned.
    """
    numbers = {header: table[header].str.lower().map(BINARY_VALUES) for header in table}
    binary = pd.DataFrame(numbers, table.index).dropna(axis=1)
    # The sum of a row over the columns start:end is cumulative[:, end] - cumulative[:, start].
    cumulative = np.cumsum(np.column_stack([np.zeros(len(binary)), binary.to_numpy(float)]), axis=1)
    column_count = binary.shape[1]
    for width in range(column_count, 1, -1):
        for start in range(column_count - width + 1):
            end = start + width
            is_one_hot = (cumulative[:, end] - cumulative[:, start] == 1).all()
            if is_one_hot and not any(map(is_descriptive, binary.columns[start:end])):
                return binary.iloc[:, start:end]
    return binary[[header for header in binary if not is_descriptive(header)]]


def may_hold_patients(values: pd.Series, header: str, class_names: pd.Series) -> bool:
    """Tell whether a column with an unrecognised header could hold patients' ids.

    It must have many distinct values, some of which recur. Then it is enough that its header ends like an
    id's, that its values look like codes, or that each value belongs to a few images of a single class.

    Args:
        values: The column's entries.
        header: The column's header.
        class_names: The class of each row's image.
    """
    if is_descriptive(header):
        return False
    is_given = ~values.isin(MISSING_VALUES)
    values = values[is_given]
    class_names = class_names[is_given]
    distinct_count = values.nunique()
    has_many_values = distinct_count >= max(MIN_PATIENTS, 2 * class_names.nunique())
    values_recur = distinct_count <= 0.9 * len(values)
    if not (has_many_values and values_recur):
        return False

    are_codes = values.str.fullmatch(r"[^\W\d]+[-_ ]?\d[\w-]*").all()  # Examples are P17 and ab-3x.
    if is_id_header(header) or are_codes:
        return True
    each_value_has_one_class = len(set(zip(values, class_names, strict=True))) == distinct_count
    is_beyond_chance = len(values) - distinct_count >= MIN_PATIENTS
    each_value_has_few_images = len(values) <= MAX_IMAGES_PER_PATIENT * distinct_count
    return bool(each_value_has_one_class and is_beyond_chance and each_value_has_few_images)
