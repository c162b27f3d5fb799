"""`Space` is the contract that every search space fulfils."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, cast, get_args

import numpy as np

from harness.core.errors import HarnessError, unknown_name_error
from harness.core.hashing import derive_seed
from harness.spaces.layout import Layout
from harness.spaces.sizes import Sizes
from harness.spaces.text import split_words

if TYPE_CHECKING:
    from torch import nn

Module: TypeAlias = "nn.Module"
Skeleton = Literal["paper", "compact"]
"""A skeleton is the fixed part of a network around its cells. The compact one is cheaper than the paper's."""
Init = Literal[
    "default", "kaiming_normal", "kaiming_uniform", "xavier_normal", "xavier_uniform", "orthogonal"
]
"""Weights are drawn in the space's default way, or by the function of this name in `torch.nn.init`."""
CANDIDATES_PER_KIND = 2000
"""`Space.candidates` proposes this many mutants, and as many random architectures."""


def check_init(name: str) -> Init:
    """Return the name of a weight initialisation, or raise a HarnessError that lists the valid ones."""
    if name not in get_args(Init):
        raise unknown_name_error("initialisation", name, get_args(Init))
    return cast(Init, name)


class TokenGraph(NamedTuple):
    """This is an architecture as a graph with one token, an operation's code, on each vertex."""

    operations: Sequence[int]
    """Each vertex has a code from 0 to 6. All architectures of a space have the same number of vertices."""
    links: Sequence[tuple[int, int]]
    """Each link is a pair of vertices, as (source, target)."""


class Space(ABC):
    """A search space is a family of networks.

    An architecture is its canonical text, so it can be hashed, sorted and stored as it is. A parameter named
    `arch` takes such a text, and one named `text` takes whatever a user wrote. To add a space, set the class
    attributes, implement the abstract methods, and list an instance in `SPACES`. Importing a space must not
    import torch: only its methods may.

    Example:
        >>> from harness.spaces import SPACES
        >>> space = SPACES["macro"]
        >>> arch = space.canonical("[0, 2, 0, 1, 2, 1, 0, 0]")
        >>> arch, space.sizes(arch, classes=10).params
        ('02012100', 890666)
    """

    name: str
    """Suites and commands ask for the space by this name."""
    description: str
    """The `list` command prints this line."""
    version: int | str
    """Raise the version when the networks change, so that stored scores are not reused."""
    image_size: int
    """The networks take three-channel images of this many pixels a side."""
    skeletons: tuple[Skeleton, ...] = ("paper",)
    """`network_for_images` can build these skeletons."""
    allows_strided_stem = False
    """If True, the networks also work with a stride of 2 in the first layer, as `build` may give them."""
    has_networks = True
    """This is False if the architectures are only names, from which nothing can be built."""
    is_builtin = True
    """This is False for a plug-in, whose networks may hold any code and so are checked before scoring."""
    undefined_proxies: Mapping[str, str] = {}
    """This maps the name of each proxy that would give only rounding noise on these networks to the reason.

    A built-in space must declare them, because its networks skip the checks that would find them.
    """

    # Reading architectures

    @abstractmethod
    def canonical(self, text: str) -> str:
        """Convert any spelling of an architecture to its one canonical text.

        Args:
            text: An architecture as a user or another library wrote it.

        Returns:
            The canonical text, which this method maps to itself.

        Raises:
            HarnessError: The text is no architecture of this space. The message says what is wrong.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].canonical("(0, 2, 0, 1, 2, 1, 0, 0)")
            '02012100'
        """

    def assumption(self, text: str) -> str:
        """Say what `canonical` has to assume in order to read a text.

        Args:
            text: An architecture in any spelling.

        Returns:
            A sentence to warn the user with, or "" if the text says everything.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["nb201"].assumption("42")
            "A number is read as NAS-Bench-201's official index."
        """
        return ""

    def assumptions(self, texts: Iterable[str]) -> list[str]:
        """Collect the warnings for many texts.

        Args:
            texts: Architectures in any spelling.

        Returns:
            Each sentence that `assumption` gives for any of them, once.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["nb201"].assumptions(["42", "43"])
            ["A number is read as NAS-Bench-201's official index."]
        """
        sentences = dict.fromkeys(self.assumption(text) for text in texts)
        return [sentence for sentence in sentences if sentence]

    def recognises(self, text: str) -> bool:
        """Tell whether a text surely belongs to this space, when the user has named no space.

        Args:
            text: Any text.

        Returns:
            True if `canonical` reads the text, and needs no assumption to do so.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].recognises("02012100"), SPACES["macro"].recognises("12")
            (True, False)
        """
        with suppress(HarnessError):
            return bool(self.canonical(text)) and not self.assumption(text)
        return False

    def recognises_table(self, texts: Sequence[str]) -> bool:
        """Tell whether a table's column holds architectures of this space.

        Args:
            texts: The first entries of the column.

        Returns:
            True if any entry is recognised. A fault in another entry then gets a message of its own.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["nb201"].recognises_table(["mistyped", "(4, 0, 3, 1, 4, 3)"])
            True
        """
        return any(self.recognises(text) for text in texts)

    def make_resolver(self, known: Collection[str]) -> Callable[[str], str]:
        """Make a function like `canonical` that may complete a partial text from known architectures.

        Args:
            known: Canonical texts, such as those of a benchmark. nds takes a bare genotype's size from them.

        Returns:
            A function from any spelling to a canonical text, which need not be a known one.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].make_resolver(["02012100"])("2012100")
            '02012100'
        """
        return self.canonical

    # Building networks

    @abstractmethod
    def network(self, arch: str, classes: int) -> Module:
        """Build an architecture's network, with weights from torch's global generator.

        Args:
            arch: The architecture.
            classes: The number of logits.

        Returns:
            A module from images (B, 3, image_size, image_size) to logits (B, classes). Its attribute `blocks`
            lists its cells or blocks in order, for az-nas.

        Example:
            >>> from harness.spaces import SPACES
            >>> len(SPACES["macro"].network("10000000", classes=10).blocks)
            3
        """

    def build(
        self, arch: str, classes: int, seed: int, init: Init = "default", skeleton: Skeleton = "paper"
    ) -> Module:
        """Build the network that proxies score. Its weights do not depend on what was built before.

        Args:
            arch: The architecture.
            classes: The number of logits.
            seed: The weights derive from this seed and the architecture.
            init: The way to draw the weights of convolutions and linear layers.
            skeleton: "compact" gives the first convolution a stride of 2, and needs `allows_strided_stem`.

        Returns:
            The module that `network` gives, with those changes.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].build("00000000", 10, seed=0, skeleton="compact").stem[0].stride
            (2, 2)
        """
        from harness.core.randomness import seeded
        from harness.spaces.layers import reinitialise, set_stem_stride

        with seeded(derive_seed("weights", self.name, arch, seed)):
            network = self.network(arch, classes)
            if skeleton == "compact":
                set_stem_stride(network, 2)
            if init != "default":
                reinitialise(network, init)
            return network

    def network_for_images(
        self, arch: str, shape: tuple[int, ...], classes: int, skeleton: Skeleton
    ) -> Module:
        """Build the network that is trained on a data set, whose images may have any size.

        Args:
            arch: The architecture.
            shape: The shape of an image, as (H, W, C).
            classes: The number of logits.
            skeleton: One of `skeletons`.

        Returns:
            A module from images (B, C, H, W) to logits. By default, it resizes the images for `network`.

        Example:
            >>> import torch
            >>> from harness.spaces import SPACES
            >>> model = SPACES["macro"].network_for_images("00000000", (8, 8, 1), 4, "paper")
            >>> model(torch.zeros(2, 1, 8, 8)).shape
            torch.Size([2, 4])
        """
        from harness.spaces.layers import InputAdapter

        return InputAdapter(self.network(arch, classes), self.image_size)

    # Describing architectures

    @abstractmethod
    def layout(self, arch: str) -> Layout:
        """Place the network's nodes on a grid of depth segments and slots, for rankers of per-node scores.

        Args:
            arch: The architecture.

        Returns:
            One place for each convolution and linear layer, in the order in which `network` registers them.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].layout("11000000").stages
            (1, 2, 1, 1, 1)
        """

    @abstractmethod
    def sizes(self, arch: str, classes: int) -> Sizes:
        """Count the network's parameters and multiply-accumulates. A built-in space builds nothing for this.

        Args:
            arch: The architecture.
            classes: The number of logits.

        Returns:
            The values that the proxies `params` and `flops` would measure on `network`.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["nb201"].sizes("|none~0|+|none~0|none~1|+|none~0|none~1|none~2|", classes=10)
            Sizes(params=73306, flops=7783040)
        """

    def sizes_of_many(self, archs: Iterable[str], classes: int) -> np.ndarray:
        """Count the sizes of many architectures. A large space overrides this with something faster.

        Args:
            archs: The architectures.
            classes: The number of logits.

        Returns:
            An (n, 2) array with the `sizes` of each architecture: its parameters and multiply-accumulates.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].sizes_of_many(["02012100", "00000000", "11111111"], classes=10).shape
            (3, 2)
        """
        return np.array([self.sizes(arch, classes) for arch in archs]).reshape(-1, 2)

    @abstractmethod
    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Estimate the memory that scoring the network takes. This limits the number of workers.

        Args:
            arch: The architecture.
            batch_size: The number of images in the proxies' batch.

        Returns:
            A rough figure for the peak, in megabytes.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].scoring_megabytes("02012100", batch_size=16)
            940
        """

    def equivalence_key(self, arch: str) -> str:
        """Return a key that equivalent architectures share: those that compute the same function.

        Args:
            arch: The architecture.

        Returns:
            A text that is only good for comparing. By default, it is the architecture itself.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].equivalence_key("00001000") == SPACES["macro"].equivalence_key("00010000")
            True
        """
        return arch

    def genes(self, arch: str) -> list[list[str]]:
        """List the architecture's choices, by which the distance between two architectures is measured.

        Args:
            arch: The architecture.

        Returns:
            Groups of choices. Two architectures are compared group by group, each from its start, so a group
            of varying length does not shift the others.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].genes("02012100")
            [['0', '2', '0', '1', '2', '1', '0', '0']]
        """
        return [split_words(arch)]

    def features(self, arch: str) -> Sequence[float]:
        """Describe the architecture's graph in numbers, such as counts of operations, for learned rankers.

        Args:
            arch: The architecture.

        Returns:
            The same number of features for every architecture of the space. By default, there are none.

        Example:
            >>> from harness.spaces import SPACES
            >>> len(SPACES["macro"].features("02012100"))
            35
        """
        return ()

    def flow(self, arch: str) -> Sequence[float]:
        """Describe how a signal propagates through the untrained network, for the ranker gp.

        Args:
            arch: The architecture.

        Returns:
            The same number of features for every architecture of the space. By default, there are none.

        Example:
            >>> from harness.spaces import SPACES
            >>> len(SPACES["nb201"].flow("|none~0|+|none~0|none~1|+|skip_connect~0|none~1|none~2|"))
            26
        """
        return ()

    def token_graph(self, arch: str) -> TokenGraph | None:
        """Describe the architecture as one small graph of operations, for the ranker parzc-graph.

        Args:
            arch: The architecture.

        Returns:
            The graph, or None if no such graph describes this space's architectures in full.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].token_graph("21120200").operations
            [2, 1, 1, 2, 0, 2, 0, 0]
        """
        return None

    # Searching

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> str:
        """Draw a random architecture.

        Args:
            rng: The only source of randomness.

        Returns:
            A canonical text.

        Example:
            >>> from harness.spaces import SPACES
            >>> len(SPACES["macro"].sample(np.random.default_rng(0)))
            8
        """

    @abstractmethod
    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Make one small random change to an architecture. Callers use `mutate`, which checks the result.

        Args:
            arch: The architecture.
            rng: The only source of randomness.

        Returns:
            A text in any spelling. It may be invalid, or the same architecture.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].perturb("00000000", np.random.default_rng(0)).count("0") >= 7
            True
        """

    def mutate(self, arch: str, rng: np.random.Generator) -> str:
        """Draw a neighbour of an architecture, by calling `perturb` until the result is valid and differs.

        Args:
            arch: The architecture.
            rng: The only source of randomness.

        Returns:
            A canonical text other than `arch`.

        Example:
            >>> from harness.spaces import SPACES
            >>> SPACES["macro"].mutate("00000000", np.random.default_rng(0)).count("0")
            7
        """
        while True:
            changed_text = self.perturb(arch, rng)
            with suppress(HarnessError):
                child = self.canonical(changed_text)
                if child != arch:
                    return child

    def candidates(self, best_archs: Sequence[str], rng: np.random.Generator) -> Sequence[str]:
        """List architectures among which a predictor may look for good ones.

        Args:
            best_archs: The best architectures that are known so far.
            rng: The only source of randomness.

        Returns:
            Mutants of each of those in turn, and random architectures. A small space returns all that it has.

        Example:
            >>> from harness.spaces import SPACES
            >>> len(SPACES["macro"].candidates(["02012100"], np.random.default_rng(0)))
            6561
        """
        parents = [best_archs[index % len(best_archs)] for index in range(CANDIDATES_PER_KIND)]
        mutants = [self.mutate(parent, rng) for parent in parents]
        samples = [self.sample(rng) for _ in range(CANDIDATES_PER_KIND)]
        return mutants + samples
