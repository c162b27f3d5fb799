"""What every search space provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, cast, get_args

import numpy as np
from pydantic import Field

from harness.core.errors import HarnessError, unknown
from harness.core.hashing import derive_seed
from harness.core.options import Strict
from harness.spaces.text import words

if TYPE_CHECKING:
    from torch import nn

Module: TypeAlias = "nn.Module"
Skeleton = Literal["paper", "compact"]
"""What surrounds the cells of a network."""
Init = Literal[
    "default", "kaiming_normal", "kaiming_uniform", "xavier_normal", "xavier_uniform", "orthogonal"
]
"""How the weights of convolutions and linear layers are drawn: the space's way, or by torch's function."""
CANDIDATES = 2000
Stage = list[list[int]]
"""For each segment, the slots that its nodes fill."""


def check_init(name: str) -> Init:
    if name not in get_args(Init):
        raise unknown("initialisation", name, get_args(Init))
    return cast(Init, name)


@dataclass(frozen=True)
class Layout:
    """Where a network's nodes (its convolutions and linear layers) sit on a depth × slot grid.

    All networks of a space have the same number of stages, by which those of different depths are aligned.
    """

    stages: tuple[int, ...]
    """How many segments each has."""
    slots: int
    places: tuple[tuple[int, int, int], ...]
    """One (stage, segment within it, slot) a node, in the order in which the network registers its layers."""

    @classmethod
    def of(cls, stages: list[Stage], slots: int) -> Layout:
        places = tuple(
            (stage, segment, slot)
            for stage, segments in enumerate(stages)
            for segment, filled in enumerate(segments)
            for slot in filled
        )
        return cls(tuple(map(len, stages)), slots, places)


def align(layouts: Sequence[Layout]) -> tuple[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]]:
    """A (segments, slots) grid with each stage at its longest, and where each layout's nodes lie on it."""
    *starts, length = np.cumsum([0, *np.max([layout.stages for layout in layouts], axis=0)])
    columns = (np.array(layout.places).T for layout in layouts)
    places = [(np.take(starts, stages) + within, slots) for stages, within, slots in columns]
    return (length, max(layout.slots for layout in layouts)), places


class Sizes(NamedTuple):
    """The values of the proxies of these names."""

    params: float
    flops: float


def sizes_of(convolutions: Sequence[tuple[int, int, int]], head_width: int, classes: int) -> Sizes:
    """Of convolutions, each a (fan-in, width, side) with a batch norm, and a linear head."""
    return Sizes(
        (head_width + 1) * classes + sum((fan_in + 2) * width for fan_in, width, _ in convolutions),
        head_width * classes + sum(fan_in * width * side**2 for fan_in, width, side in convolutions),
    )


class Tokens(NamedTuple):
    """An architecture as a graph with an operation on each vertex. All of a space's have as many vertices."""

    operations: Sequence[int]
    """Codes from 0 to 6."""
    links: Sequence[tuple[int, int]]
    """(source, target)"""


class Limits(Strict):
    max_params: float | None = Field(default=None, gt=0)
    max_flops: float | None = Field(default=None, gt=0)

    def allow(self, sizes: Sizes) -> bool:
        return all(most is None or size <= most for size, (_, most) in zip(sizes, self, strict=True))


class Space(ABC):
    """A family of networks. An architecture is its canonical text, so it hashes, sorts and stores as is.

    Importing a space must not import torch: only its methods may.
    """

    name: str
    description: str
    version: int | str
    """Raise it when the networks change, so that stored scores are not reused."""
    image_size: int
    """The side, in pixels, of the three-channel images that its networks take."""
    skeletons: tuple[Skeleton, ...] = ("paper",)
    """Those that `for_images` can build."""
    strided_stem = False
    """Whether its networks work with a stride of 2 in their first layer: the proxies' compact skeleton."""
    has_networks = True
    ordinary = True
    """Whether its networks are as plain as the shipped ones, so that the engine can skip its precautions."""

    @abstractmethod
    def canonical(self, text: str) -> str:
        """The one spelling of the architecture in `text`, or a HarnessError that says what is wrong."""

    def recognises(self, text: str) -> bool:
        """Whether the text is surely one of its architectures, and says all about it."""
        with suppress(HarnessError):
            return bool(self.canonical(text)) and not self.assumption(text)
        return False

    def recognises_table(self, texts: Sequence[str]) -> bool:
        """From a column's first rows. One is enough: a fault in another then gets a message of its own."""
        return any(map(self.recognises, texts))

    def assumption(self, text: str) -> str:
        """What `canonical` takes for granted in reading such a text, as a sentence. Mostly nothing."""
        return ""

    def assumptions(self, texts: Iterable[str]) -> list[str]:
        return list(filter(None, dict.fromkeys(map(self.assumption, texts))))

    def finder(self, known: Collection[str]) -> Callable[[str], str]:
        """`canonical`, which may complete a text from the architectures that are known."""
        return self.canonical

    @abstractmethod
    def layout(self, arch: str) -> Layout: ...

    @abstractmethod
    def sizes(self, arch: str, classes: int) -> Sizes: ...

    @abstractmethod
    def megabytes(self, arch: str, batch_size: int) -> int:
        """Roughly the most memory that scoring takes. It limits the worker count."""

    @abstractmethod
    def network(self, arch: str, classes: int) -> Module:
        """A freshly initialised network that maps images to logits. az-nas reads its `blocks`."""

    @abstractmethod
    def sample(self, random: np.random.Generator) -> str: ...

    @abstractmethod
    def vary(self, arch: str, random: np.random.Generator) -> str:
        """After a small random change, which may come to nothing or be invalid."""

    def mutate(self, arch: str, random: np.random.Generator) -> str:
        """A valid architecture near `arch`, and not the same."""
        while True:
            varied = self.vary(arch, random)
            with suppress(HarnessError):
                if (child := self.canonical(varied)) != arch:
                    return child

    def candidates(self, leaders: Sequence[str], random: np.random.Generator) -> Sequence[str]:
        """To predict: random ones, and neighbours of the best that are known. A small space gives all."""
        neighbours = [self.mutate(leaders[number % len(leaders)], random) for number in range(CANDIDATES)]
        return [*neighbours, *(self.sample(random) for _ in range(CANDIDATES))]

    def genes(self, arch: str) -> list[list[str]]:
        """Strands of choices. Two architectures are compared strand by strand, each from its start."""
        return [words(arch)]

    def for_images(self, arch: str, shape: tuple[int, ...], classes: int, skeleton: Skeleton) -> Module:
        """The network that is trained on images of (H, W, C) `shape`."""
        from harness.spaces.layers import Adapted

        return Adapted(self.network(arch, classes), self.image_size)

    def features(self, arch: str) -> Sequence[float]:
        """Figures of its graph, for gp: as many for every architecture."""
        return ()

    def flow(self, arch: str) -> Sequence[float]:
        """Return figures that describe how a signal passes through the architecture. gp reads them."""
        return ()

    def token_graph(self, arch: str) -> Tokens | None:
        """For parzc-graph, if one small graph says all about it."""
        return None

    def function(self, arch: str) -> str:
        """The same text for architectures that compute the same function."""
        return arch

    def build(
        self, arch: str, classes: int, seed: int, init: Init = "default", skeleton: Skeleton = "paper"
    ) -> Module:
        """The network, with weights that depend on the architecture and the seed alone."""
        from harness.core.randomness import seeded
        from harness.spaces.layers import initialise, stride_stem

        with seeded(derive_seed("weights", self.name, arch, seed)):
            network = self.network(arch, classes)
            network = stride_stem(network) if skeleton == "compact" else network
            return network if init == "default" else initialise(network, init)
