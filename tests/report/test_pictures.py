"""The figures' files."""

import warnings
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import numpy as np
import pytest
from tables import ranking, row

from harness.kinds.ranking.scatters import MAX_METHODS
from harness.report.pictures import Picture, canvas, heat_map, short_label, style, text_width

TITLE = """L 0.123 </text> 'a' & "b" #1 100% $τ$"""


def texts(picture):
    return [element.text for element in ElementTree.fromstring(picture.files["svg"]).findall(".//{*}text")]


def small_picture():
    with style():
        figure, axes = canvas(TITLE, height=2)
        axes.plot([0, 1, 2], [0.3, -0.2, 0.7], "o", rasterized=True)
        return Picture.of(figure, "small", "")


def test_a_figure_is_repeatable_and_its_address_holds_it_and_cannot_end_an_attribute():
    picture = small_picture()
    assert picture.files == small_picture().files
    assert TITLE in texts(picture)
    assert unquote_to_bytes(picture.data_address.removeprefix("data:image/svg+xml,")) == picture.files["svg"]
    assert not set(picture.data_address) & set("'&#\n")


def test_names_in_any_script_give_no_warning_and_stay_text(caplog):
    names = ["勾配ノルム", "梯度范数", "기울기", "विधि 🚀", "bell\a", "長い名前" * 30]
    rows = [row(name, 0.5, scores=[1, 3, 2]) for name in names]
    table = ranking(rows, benchmark="精度.csv", accuracies={"a": 1, "b": 2, "c": 3})
    with style(), warnings.catch_warnings(action="error"):
        pictures = table.figures("own")
    assert (len(pictures), caplog.text) == (3, "")
    for picture in pictures:
        assert {*names[:4], "bell "} <= set(texts(picture))


@pytest.mark.parametrize("name", ["x" * 99 + "[a=1]", "名" * 99 + "[a=1]"])
def test_a_long_name_keeps_both_its_ends(name):
    label = short_label(name, 24)
    assert (label[0], label[-5:], 18 <= text_width(label) <= 24) == (name[0], "[a=1]", True)


@pytest.mark.parametrize(("side", "numbers"), [(3, 9), (MAX_METHODS, 0)])
def test_a_large_heat_map_has_every_colour_and_no_numbers(side, numbers):
    names = list(map(str, range(side)))
    axes = heat_map(np.eye(side), [names] * side, names, names, "τ", inches_a_column=0.3).axes[0]
    assert (len(axes.texts), axes.images[0].get_array().tolist()) == (numbers, np.eye(side).tolist())
