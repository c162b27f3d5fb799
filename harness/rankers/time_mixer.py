"""TimeMixer++ (Wang et al., ICLR 2025) with one block, for one short series and one number to predict."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.rankers.fitting import Scorer

WIDTH = 8
MAX_SCALES = 3
MAX_PERIODS = 2
SHORTEST_SCALE = 4
"""Any shorter has only one frequency."""


def amplitudes(series: Tensor) -> Tensor:
    """(B, T, channels) to (B, frequencies), from 0 cycles a series upwards."""
    return torch.fft.rfft(series, dim=1).abs().mean(2)


def strongest_frequencies(series: Tensor) -> list[int]:
    """Over the whole batch, and but for the constant. A series of one value has only that."""
    varying = amplitudes(series).mean(0)[1:]
    return (varying.topk(min(MAX_PERIODS, len(varying))).indices + 1).tolist() or [0]


def fold(series: Tensor, period: int) -> Tensor:
    """(B, T, channels) to an image (B, cycles, period, channels), with zeros after the end."""
    return functional.pad(series, (0, 0, 0, -series.shape[1] % period)).unflatten(1, (-1, period))


class AxisAttention(nn.Module):
    """Along one axis of an image, added to it."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis, self.qkv = axis, nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, image: Tensor) -> Tensor:
        q, k, v = self.qkv(image.movedim(self.axis, 2)).chunk(3, -1)
        return image + ((q @ k.mT / WIDTH**0.5).softmax(-1) @ v).movedim(2, self.axis)


class AcrossScales(nn.Module):
    """Adds each image, with its cycles halved or doubled by `resample`, to the next."""

    def __init__(self, resample: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(resample, nn.GELU(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1))

    def forward(self, images: list[Tensor]) -> list[Tensor]:
        mixed = images[:1]
        for image in images[1:]:
            carried = self.layers(mixed[-1].movedim(3, 1)).movedim(1, 3)
            mixed.append(image + carried[:, : image.shape[1]])
        return mixed


class MixerBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.season, self.trend = AxisAttention(2), AxisAttention(1)
        self.coarsen = AcrossScales(nn.Conv2d(WIDTH, WIDTH, 3, (2, 1), 1))
        self.refine = AcrossScales(nn.ConvTranspose2d(WIDTH, WIDTH, 3, (2, 1), 1, output_padding=(1, 0)))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, scales: list[Tensor], frequencies: list[int]) -> list[Tensor]:
        """`scales` are (B, T, WIDTH), from fine to coarse. `frequencies` are the coarsest's."""
        shares, totals = amplitudes(scales[-1])[:, frequencies].softmax(1), list(scales)
        for frequency, share in zip(frequencies, shares.T, strict=True):
            images = [fold(series, scales[-1].shape[1] // max(1, frequency)) for series in scales]
            seasons = self.coarsen(list(map(self.season, images)))
            trends = self.refine(list(map(self.trend, images[::-1])))[::-1]
            for scale, (season, trend) in enumerate(zip(seasons, trends, strict=True)):
                series = (season + trend).flatten(1, 2)[:, : scales[scale].shape[1]]
                totals[scale] = totals[scale] + share[:, None, None] * series
        return list(map(self.norm, totals))


class TimeMixerNetwork(Scorer):
    """Series (B, T) to scores (B,). The periods are those of `labelled`, so no score depends on its batch."""

    def __init__(self, labelled: np.ndarray) -> None:
        super().__init__()
        lengths = [labelled.shape[1]]
        while len(lengths) < MAX_SCALES and (half := (lengths[-1] + 1) // 2) >= SHORTEST_SCALE:
            lengths.append(half)
        self.halvings = nn.ModuleList(_convolution(1, stride=2) for _ in pairwise(lengths))
        self.embedding, self.block = _convolution(WIDTH), MixerBlock()
        self.heads = nn.ModuleList(nn.Linear(length * WIDTH, 1) for length in lengths)
        self.frequencies = strongest_frequencies(
            self._scales(torch.tensor(labelled, dtype=torch.float32))[-1]
        )

    def forward(self, series: Tensor) -> Tensor:
        mixed = self.block(self._scales(series), self.frequencies)
        return torch.cat([head(its.flatten(1)) for head, its in zip(self.heads, mixed, strict=True)], 1).mean(
            1
        )

    def _scales(self, series: Tensor) -> list[Tensor]:
        scales = [series[:, None]]
        for halve in self.halvings:
            scales.append(halve(scales[-1]))
        return [self.embedding(its).mT for its in scales]


def _convolution(outputs: int, stride: int = 1) -> nn.Module:
    return nn.Conv1d(1, outputs, 3, stride, 1, padding_mode="replicate")
