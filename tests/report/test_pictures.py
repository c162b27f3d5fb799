"""These tests check the files of figures, and how figures show long or non-Latin names."""

import warnings
from itertools import combinations
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import pytest
from tables import ranking, row

from harness.experiments.ranking import scatters
from harness.experiments.ranking.rows import Pair
from harness.report.pictures import Picture, figure_style, figure_with_axes, short_label, text_width
from harness.stats.interval import Interval

TITLE = """L 0.123 </text> 'a' & "b" #1 100% $τ$"""


def svg_texts(picture):
    """Return every piece of text in a picture's SVG file."""
    return [element.text for element in ElementTree.fromstring(picture.files["svg"]).findall(".//{*}text")]


def small_picture():
    with figure_style():
        figure, axes = figure_with_axes(TITLE, height=2)
        axes.plot([0, 1, 2], [0.3, -0.2, 0.7], "o", rasterized=True)
        return Picture.of(figure, "small", "")


def test_a_figure_is_repeatable_and_its_data_url_holds_it_and_cannot_end_an_attribute():
    picture = small_picture()
    assert picture.files == small_picture().files
    assert TITLE in svg_texts(picture)
    assert unquote_to_bytes(picture.data_url.removeprefix("data:image/svg+xml,")) == picture.files["svg"]
    assert not set(picture.data_url) & set("'&#\n")


def test_names_in_any_script_give_no_warning_and_stay_text(caplog):
    names = ["勾配ノルム", "梯度范数", "기울기", "विधि 🚀", "bell\a", "長い名前" * 30]
    rows = [row(name, 0.5, scores=[1, 3, 2]) for name in names]
    table = ranking(rows, benchmark="精度.csv", accuracies={"a": 1, "b": 2, "c": 3})
    with figure_style(), warnings.catch_warnings(action="error"):
        pictures = table.figures("own")
    assert len(pictures) == 3
    assert caplog.text == ""
    for picture in pictures:
        assert {*names[:4], "bell "} <= set(svg_texts(picture))


@pytest.mark.parametrize("name", ["x" * 99 + "[a=1]", "名" * 99 + "[a=1]"])
def test_a_long_name_keeps_both_its_ends(name):
    label = short_label(name, 24)
    assert label[0] == name[0]
    assert label[-5:] == "[a=1]"
    assert 18 <= text_width(label) <= 24


@pytest.mark.parametrize(("methods", "numbers"), [(4, 6), (25, 0)])
def test_a_large_heat_map_has_every_colour_and_no_numbers(methods, numbers):
    rows = [row(f"method {number}", 0.5) for number in range(methods)]
    no_difference = Interval(value=0, low=0, high=0)
    pairs = [
        Pair(rows=(first, second), difference=no_difference, p=1, p_holm=1, agreement=first / 100)
        for first, second in combinations(range(methods), 2)
    ]
    axes = scatters.agreement_map(ranking(rows, pairs=pairs), rows).axes[0]
    assert len(axes.texts) == numbers
    assert axes.images[0].get_array()[-1].tolist() == [first / 100 for first in range(methods - 1)]
