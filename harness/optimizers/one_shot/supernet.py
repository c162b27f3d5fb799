"""NAS-Bench-201's network with every operation on every edge, as a function of one flat weight vector."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, replace_all_batch_norm_modules_

from harness.kernels.mixed_cell import Fan, MixedCell
from harness.kernels.mixed_operations import OPERATIONS
from harness.spaces.nb201.cell import CANDIDATES, EDGES, KERNEL_SIZES
from harness.spaces.nb201.network import Network

SOURCES = range(3)


class Supernet:
    """It has no state: batch norm always uses the batch at hand, and the caller holds the weights."""

    def __init__(self, channels: int, classes: int, cells_per_stage: int = 3, stride: int = 1) -> None:
        self._network = replace_all_batch_norm_modules_(
            _Network(_Cell, cells_per_stage, channels, classes, stride)
        )
        self._shapes = {name: _as_stored(weight).shape for name, weight in self._network.named_parameters()}

    def initial_weights(self) -> Tensor:
        """torch's defaults, drawn when the supernet was made."""
        return torch.cat([_as_stored(weight.detach()).flatten() for weight in self._network.parameters()])

    def layers(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of the flat vector, by parameter name."""
        parts = weights.split([shape.numel() for shape in self._shapes.values()])
        return {
            name: part.view(shape).movedim(-1, 1) if len(shape) == 4 else part.view(shape)
            for (name, shape), part in zip(self._shapes.items(), parts, strict=True)
        }

    def __call__(
        self, images: Tensor, weights: Tensor, probabilities: Tensor, skip_zeros: bool = False
    ) -> Tensor:
        """Logits. `probabilities` is (edges, candidates); `skip_zeros` leaves out operations at zero."""
        return functional_call(
            self._network, self.layers(weights), (images, *_fans(probabilities, skip_zeros))
        )


class _Network(Network):
    def forward(self, images: Tensor, *mixture: Any) -> Tensor:
        x = self.stem(images)
        for block in self.blocks:
            x = block(x, *mixture) if isinstance(block, _Cell) else block(x)
        return self.head(x)


class _Cell(nn.Module):
    """The edges that leave a vertex share one wide kernel. A bias would be cancelled by batch norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.kernels = nn.ParameterDict()
        for source, (name, size) in product(SOURCES, KERNEL_SIZES.items()):
            edges = len(SOURCES) - source
            self.kernels[f"{name}_from_{source}"] = nn.Conv2d(width, edges * width, size, bias=False).weight

    def forward(self, x: Tensor, fans: Sequence[Fan], probabilities: Tensor) -> Tensor:
        return MixedCell.apply(x, fans, probabilities, *map(self._kernel, fans))

    def _kernel(self, fan: Fan) -> Tensor | None:
        if fan.operation not in KERNEL_SIZES:
            return None
        kernel = self.kernels[f"{fan.operation}_from_{fan.source}"]
        if len(kernel) == len(fan.targets) * self.width:
            return kernel
        by_edge = kernel.split(self.width)
        return torch.cat([by_edge[target - fan.source - 1] for target in fan.targets])


def _fans(probabilities: Tensor, skip_zeros: bool) -> tuple[list[Fan], Tensor]:
    """What to compute, which never includes `none`, and the probabilities in that order."""
    skipped = (probabilities == 0).tolist() if skip_zeros else [[False] * len(CANDIDATES)] * len(EDGES)
    fans, positions = [], []
    for source, name in product(SOURCES, OPERATIONS):
        column = CANDIDATES.index(name)
        if rows := [row for row, edge in enumerate(EDGES) if edge[0] == source and not skipped[row][column]]:
            fans.append(Fan(name, source, tuple(EDGES[row][1] for row in rows)))
            positions += [row * len(CANDIDATES) + column for row in rows]
    return fans, probabilities.flatten()[positions]


def _as_stored(weight: Tensor) -> Tensor:
    """Kernels lie in the vector channels-last, as the convolutions read them."""
    return weight.movedim(1, -1) if weight.dim() == 4 else weight
