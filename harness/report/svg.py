"""Matplotlib's SVG at about half its size, since a report holds every figure twice."""

import re
from urllib.parse import quote
from xml.etree import ElementTree

NAMESPACES = {"": "http://www.w3.org/2000/svg", "xlink": "http://www.w3.org/1999/xlink"}
COORDINATES = ("x", "y", "d", "transform")


def compact(svg: bytes) -> bytes:
    """The same drawing, with one class for each style, no idle group, and coordinates to 0.1 point."""
    root = ElementTree.fromstring(svg)
    classes: dict[str, str] = {}
    for element in root.iter():
        element.tag, element.tail = element.tag.partition("}")[2], None
        if element.tag not in ("text", "tspan", "style"):
            element.text = None
        for name in COORDINATES:
            if shorter := _shorten(element.attrib.pop(name, "")):
                element.set(name, shorter)
        if link := element.attrib.pop(f"{{{NAMESPACES['xlink']}}}href", None):
            element.set("xlink:href", link)
        if style := element.attrib.pop("style", None):
            element.set("class", classes.setdefault(style, f"s{len(classes)}"))

    sheet = ElementTree.Element("style")
    sheet.text = "".join(f".{name}{{{style}}}" for style, name in classes.items())
    root[:] = [sheet, *(child for child in _ungrouped(root) if child.tag != "metadata")]
    root.attrib |= {f"xmlns:{prefix}".rstrip(":"): address for prefix, address in NAMESPACES.items()}
    return ElementTree.tostring(root, encoding="unicode").replace(" />", "/>").encode()


def data_address(svg: bytes) -> str:
    """Safe between single quotes in HTML, and a quarter shorter than base64."""
    return "data:image/svg+xml," + quote(svg, safe=' "<>=/:;,(){}*')


def _shorten(coordinates: str) -> str:
    unturned = re.sub(r"rotate\(-?0( [^)]*)?\)", "", coordinates)
    # A scale's error would grow with the distance, so it is left as it is.
    pattern = r"(?P<factors>(scale|matrix)\([^)]*\))|-?\d+\.\d+"
    rounded = re.sub(pattern, lambda found: found["factors"] or f"{round(float(found[0]), 1):g}", unturned)
    return re.sub(r" ?\b([MLQCz])\b ?", r"\1", " ".join(rounded.split()))


def _ungrouped(parent: ElementTree.Element) -> list[ElementTree.Element]:
    """Its children, with each group that only has a name replaced by what it holds."""
    children = []
    for child in parent:
        child[:] = _ungrouped(child)
        children += list(child) if child.tag == "g" and child.attrib.keys() <= {"id"} else [child]
    return children
