"""The two spaces of TransNAS-Bench-101 differ in what they vary, and share their network."""

import re
from abc import abstractmethod
from contextlib import suppress

from harness.core.errors import HarnessError
from harness.spaces.base import Module, Space
from harness.spaces.layout import Layout, Stage
from harness.spaces.printed import read_printed, with_integers
from harness.spaces.sizes import Sizes, convnet_sizes
from harness.spaces.transnas.backbone import OFFICIAL_WIDTH, Backbone

WIDTHS = (16, 32, OFFICIAL_WIDTH)
OFFICIAL_STRING = re.compile(r"([0-9]{1,4})-([0-9]+)-(\w+)")


class TransNasSpace(Space):
    """A TransNasSpace builds the official backbone under the linear head of the classification tasks."""

    version = 1
    undefined_proxies = dict.fromkeys(
        ("jacov", "epe_nas", "synflow_bn"),
        "the head pools a batch norm's output, which fixes the sum of the logits and so cancels its gradient",
    )
    slots: int
    """A block has this many slots for its convolutions."""
    form: str
    """This sentence tells a user how to write an architecture."""

    @abstractmethod
    def from_digits(self, digits: str) -> Backbone:
        """Return the backbone of the official width for the digits that this space varies, valid or not."""

    @abstractmethod
    def contains(self, backbone: Backbone) -> bool:
        """Tell whether the backbone's modules and cell belong to this space."""

    def canonical(self, text: str) -> str:
        """Return the official string, given that, the part of it that varies, or NASLib's tuple of digits."""
        if match := OFFICIAL_STRING.fullmatch(text.strip().strip("'\"")):
            backbone = Backbone(int(match[1]), match[2], match[3])
        else:
            backbone = self.from_digits(_digits_of(text))
        if not self.contains(backbone):
            raise HarnessError(f"{text[:200]!r} is not a {self.name} architecture. {self.form}")
        if backbone.width not in WIDTHS:
            raise HarnessError(f"the width of {backbone} must be 16, 32 or the benchmark's {OFFICIAL_WIDTH}.")
        return str(backbone)

    def recognises(self, text: str) -> bool:
        """Accept only an official string, since bare digits and tuples may belong to other spaces."""
        with suppress(HarnessError):
            return self.canonical(text) == text.strip()
        return False

    def layout(self, arch: str) -> Layout:
        """Give the stem, each block and the head a segment."""
        backbone = Backbone.of(arch)
        stem: Stage = [[0, 1]]
        head: Stage = [[0]]
        blocks = [list(backbone.convolutions_by_slot(block, side=1)) for block in backbone.blocks]
        return Layout.from_stages([stem, blocks, head], self.slots)

    def sizes(self, arch: str, classes: int) -> Sizes:
        """Add up the backbone's convolutions and the linear layer."""
        backbone = Backbone.of(arch)
        return convnet_sizes(backbone.convolutions(self.image_size), backbone.output_width, classes)

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Estimate the peak memory. Most of it is copies of the weights, of which there are many."""
        params = self.sizes(arch, classes=10).params
        return 300 + int(40 * params / 1e6) + 25 * batch_size

    def network(self, arch: str, classes: int) -> Module:
        from harness.spaces.transnas.network import Network

        return Network(Backbone.of(arch), classes)


def _digits_of(text: str) -> str:
    """Return the digits of a text such as "1_30_321" or "(1, 2, 4, 2, 0, 0)", or "" for any other text."""
    if re.fullmatch(r"[0-9]+|[0-9]_[0-9]{2}_[0-9]{3}", text.strip()):
        return text.strip().replace("_", "")
    values = with_integers(read_printed(text))
    if isinstance(values, list) and all(value in range(10) for value in values):
        return "".join(map(str, values))
    return ""
