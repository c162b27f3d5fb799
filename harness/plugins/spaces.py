"""Adapts a user's function to the `Space` contract."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.plugins.function import PluginFunction, blamed
from harness.proxies import PROXIES, Score
from harness.spaces.base import Module, Space
from harness.spaces.layout import Layout
from harness.spaces.sizes import Sizes

MAX_IMAGE_SIZE = 1024


class PluginSpace(Space):
    """A PluginSpace builds networks with a user's function, and measures their sizes and layers on them.

    It cannot draw or mutate an architecture, because it knows nothing of the text's grammar.
    """

    is_builtin = False

    def __init__(self, function: PluginFunction, image_size: int, canonical: Callable[[str], str]) -> None:
        """Make a space of a user's `function(arch, classes)`, which builds a network from a text.

        `image_size` is the side of its input images, and `canonical` gives every spelling of an architecture
        the same text. The version is a hash of the plug-in's source.
        """
        function.require("arch", "classes")
        if not (isinstance(image_size, int) and 1 <= image_size <= MAX_IMAGE_SIZE):
            raise function.error(f"needs an image_size from 1 to {MAX_IMAGE_SIZE:,}, not {image_size!r}.")
        self.name = function.name
        self.description = function.description
        self.version = function.version
        self.image_size = image_size
        self._function = function
        self._canonical = canonical

    def canonical(self, text: str) -> str:
        """Apply the user's `canonical`. An exception becomes an error that names the line in their file."""
        with blamed(self._function.file):
            return str(self._canonical(text))

    def sample(self, rng: np.random.Generator) -> str:
        """Raise an error, because the grammar of a user's architectures is unknown, so none can be drawn."""
        raise self._function.error("only builds networks. List its architectures, or give a table of them.")

    def perturb(self, arch: str, rng: np.random.Generator) -> str:
        """Raise the same error as `sample`, because a text of unknown grammar cannot be mutated either."""
        return self.sample(rng)

    def recognises(self, text: str) -> bool:
        """Claim no text, so that a plug-in's space is never guessed, and is used only when it is named."""
        return False

    def layout(self, arch: str) -> Layout:
        """Lay the nodes out as a chain, one to a segment, because the network's structure is unknown.

        A stage is a run of segments, and networks of different depths are aligned stage by stage. The last
        node gets a stage to itself, so that all networks' heads align. The proxy `params` serves only to
        count the nodes, for which any number of classes will do.
        """
        # Only a forward pass reveals weights that the network uses through torch.nn.functional.
        (params,) = self._score(arch, classes=2, proxy_names=["params"])
        node_count = 1 if params.nodes is None else len(params.nodes)
        # A segment lists the slots that it fills, and here there is only slot 0.
        segment = [0]
        body = [segment] * (node_count - 1)
        return Layout.from_stages([body, [segment]], slots=1)

    def sizes(self, arch: str, classes: int) -> Sizes:
        """Count the network's parameters and FLOPs, by running the two proxies of those names on it."""
        params, flops = self._score(arch, classes, ["params", "flops"])
        return Sizes(params.value, flops.value)

    def _score(self, arch: str, classes: int, proxy_names: Sequence[str]) -> list[Score]:
        """Return the named proxies' scores of the architecture's network on one blank image."""
        import torch

        from harness.proxies.engine import score_network

        inputs = torch.zeros(1, 3, self.image_size, self.image_size)
        targets = torch.zeros(1, dtype=torch.long)
        proxies = [PROXIES[name] for name in proxy_names]
        network = self.build(arch, classes, seed=0)
        return list(score_network(network, inputs, targets, proxies, seed=0).values())

    def scoring_megabytes(self, arch: str, batch_size: int) -> int:
        """Guess the peak memory of scoring, which limits the workers. The network's size is not known."""
        return 1000 + 40 * batch_size

    def network(self, arch: str, classes: int) -> Module:
        """Build the network with the user's function, under the seed that the caller gave torch."""
        import torch

        from harness.core.randomness import seeded_everywhere

        # `build` seeds only torch, and the user's function may draw from NumPy or Python too.
        with seeded_everywhere(torch.initial_seed()):
            model = self._function(arch, classes)
        if not isinstance(model, torch.nn.Module):
            raise self._function.error(f"must return a torch.nn.Module, not a {type(model).__name__}.")
        return model
