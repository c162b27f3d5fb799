"""A compacted figure is the figure that matplotlib drew."""

import io
import re
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import pytest

from harness.report.pictures import canvas, style
from harness.report.svg import compact, data_address

TITLE = """L 0.123 </text> 'a' & "b" #1 100% τ"""
NUMBER = r"-?\d+(?:\.\d+)?"


@pytest.fixture(scope="module")
def drawn():
    with style():
        figure, axes = canvas(TITLE, height=3)
        axes.plot([0, 1, 2], [0.3, -0.2, 0.7], "o--")
        axes.set_ylabel("turned\nand in two lines")
        figure.colorbar(axes.pcolormesh([[0, 1], [2, 3]]))
        figure.savefig(buffer := io.BytesIO(), format="svg")
    return buffer.getvalue()


def shapes(svg):
    """What is painted, in order: each shape's kind, style, clip, text and path commands; and its numbers."""
    classes = dict(re.findall(r"\.(s\d+)\{(.*?)\}", svg.decode()))

    def walk(element, clip):
        kind, clip = element.tag.partition("}")[2], element.get("clip-path", clip)
        if kind in ("path", "use", "text", "rect", "image"):
            place = " ".join(element.get(name, "") for name in ("x", "y", "d", "transform"))
            place = re.sub(r"rotate\(-0\b[^)]*\)", "", place)
            look = element.get("style") or classes.get(element.get("class"))
            link = element.get("{http://www.w3.org/1999/xlink}href")
            commands = re.sub(rf"{NUMBER}|\s", "", place)
            yield (kind, look, clip, link, element.text, commands), re.findall(NUMBER, place)
        for child in element:
            yield from walk(child, clip)

    kinds, numbers = zip(*walk(ElementTree.fromstring(svg), None), strict=True)
    return kinds, [float(number) for its in numbers for number in its]


def test_every_shape_keeps_its_look_and_its_place(drawn):
    (kinds, numbers), (short_kinds, short_numbers) = shapes(drawn), shapes(compact(drawn))
    assert short_kinds == kinds
    assert short_numbers == pytest.approx(numbers, abs=0.0501)
    assert TITLE in [text for *_, text, _ in short_kinds]
    assert len(compact(drawn)) < 0.6 * len(drawn)


def test_a_data_address_holds_the_figure_and_cannot_end_its_attribute(drawn):
    address = data_address(svg := compact(drawn))
    assert unquote_to_bytes(address.removeprefix("data:image/svg+xml,")) == svg
    assert not set(address) & set("'&#\n")
