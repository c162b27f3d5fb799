"""A user's function as a search space. What the built-in spaces work out, it reads off the network."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.plugins.function import PluginFunction, blamed
from harness.proxies import PROXIES, Score
from harness.spaces.base import Layout, Module, Sizes, Space


class PluginSpace(Space):
    ordinary = False

    def __init__(self, own: PluginFunction, image_size: int, canonical: Callable[[str], str]) -> None:
        own.require("arch", "classes")
        if not (isinstance(image_size, int) and 1 <= image_size <= 1024):
            raise own.error(f"needs an image_size from 1 to 1,024, not {image_size!r}.")
        self.name, self.description, self.version = own.name, own.description, own.version
        self.image_size, self._own, self._canonical = image_size, own, canonical

    def canonical(self, text: str) -> str:
        with blamed(self._own.file):
            return str(self._canonical(text))

    def sample(self, random: np.random.Generator) -> str:
        raise self._own.error("only builds networks. List its architectures, or give a table of them.")

    def vary(self, arch: str, random: np.random.Generator) -> str:
        return self.sample(random)

    def recognises(self, text: str) -> bool:
        return False

    def layout(self, arch: str) -> Layout:
        """A segment a layer, with the last in a stage of its own, so that the heads line up."""
        (params,) = self._score(arch, 2, ["params"])  # Only a pass shows weights that are used functionally.
        nodes = 1 if params.nodes is None else len(params.nodes)
        return Layout.of([[[0]] * (nodes - 1), [[0]]], slots=1)

    def sizes(self, arch: str, classes: int) -> Sizes:
        return Sizes(*(score.value for score in self._score(arch, classes, Sizes._fields)))

    def _score(self, arch: str, classes: int, names: Sequence[str]) -> list[Score]:
        import torch

        from harness.proxies.engine import score_network

        batch = torch.zeros(1, 3, self.image_size, self.image_size), torch.zeros(1, dtype=torch.long)
        proxies = [PROXIES[name] for name in names]
        return list(score_network(self.build(arch, classes, seed=0), *batch, proxies, seed=0).values())

    def megabytes(self, arch: str, batch_size: int) -> int:
        return 1000 + 40 * batch_size

    def network(self, arch: str, classes: int) -> Module:
        import torch

        from harness.core.randomness import seeded_everywhere

        with seeded_everywhere(torch.initial_seed()):  # `build` seeds torch alone.
            model = self._own(arch, classes)
        if not isinstance(model, torch.nn.Module):
            raise self._own.error(f"must return a torch.nn.Module, not a {type(model).__name__}.")
        return model
