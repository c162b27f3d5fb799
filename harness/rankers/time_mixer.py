"""This module holds TimeMixer++ (Wang et al., ICLR 2025), cut to one block that scores one short series.

The network looks at a series at several time scales. It folds each scale at the series' strongest periods
into an image, in which a row is one cycle. Patterns along a row are seasons, and along a column are trends.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.rankers.fitting import Scorer

WIDTH = 8
MAX_SCALES = 3
MAX_PERIODS = 2
MIN_SCALE_LENGTH = 4
"""A shorter series has only one frequency."""


def amplitudes(series: Tensor) -> Tensor:
    """Map (B, T, channels) to (B, frequencies) mean Fourier amplitudes. Index k stands for k cycles."""
    return torch.fft.rfft(series, dim=1).abs().mean(2)


def strongest_frequencies(series: Tensor) -> list[int]:
    """Return the MAX_PERIODS frequencies above zero that are strongest on average over the whole batch.

    A series of length one has only the frequency 0, which is then returned.
    """
    above_zero = amplitudes(series).mean(0)[1:]
    if len(above_zero) == 0:
        return [0]
    strongest = above_zero.topk(min(MAX_PERIODS, len(above_zero))).indices
    return (strongest + 1).tolist()


def fold(series: Tensor, period: int) -> Tensor:
    """Fold (B, T, channels) into an image (B, cycles, period, channels), with zeros after the end."""
    padding = -series.shape[1] % period
    return functional.pad(series, (0, 0, 0, padding)).unflatten(1, (-1, period))


class AxisAttention(nn.Module):
    """AxisAttention is residual self-attention along one axis of an image (B, cycles, period, WIDTH)."""

    def __init__(self, axis: int) -> None:
        """Make self-attention along one `axis` of a series that is folded to (B, cycles, period, WIDTH)."""
        super().__init__()
        self.axis = axis
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, image: Tensor) -> Tensor:
        """Add self-attention along `axis` to a series that is folded to (B, cycles, period, WIDTH)."""
        query, key, value = self.qkv(image.movedim(self.axis, 2)).chunk(3, dim=-1)
        attended = (query @ key.mT / WIDTH**0.5).softmax(-1) @ value
        return image + attended.movedim(2, self.axis)


class AcrossScales(nn.Module):
    """AcrossScales passes information from each time scale's image to that of the next scale."""

    def __init__(self, resample: nn.Module) -> None:
        """Take the convolution that halves or doubles an image's cycles, so that it fits the next scale."""
        super().__init__()
        self.layers = nn.Sequential(resample, nn.GELU(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1))

    def forward(self, images: list[Tensor]) -> list[Tensor]:
        """Add to each image but the first a resampled copy of the result before it.

        Each image is the series at one time scale, folded to (B, cycles, period, WIDTH). Resampling halves or
        doubles the cycles to fit the next scale, and any surplus is cut off.
        """
        mixed = [images[0]]
        for image in images[1:]:
            channels_first = mixed[-1].movedim(3, 1)
            resampled = self.layers(channels_first).movedim(1, 3)
            cycles = image.shape[1]
            mixed.append(image + resampled[:, :cycles])
        return mixed


class MixerBlock(nn.Module):
    """A MixerBlock mixes seasons from fine to coarse time scales, and trends from coarse to fine ones."""

    def __init__(self) -> None:
        """Make TimeMixer++'s block, which reads a series at several time scales, each folded into an image.

        An image is (B, cycles, period, WIDTH). Seasons are patterns within a cycle, and pass from fine scales
        to coarse ones. Trends are patterns across the cycles, and pass the other way.
        """
        super().__init__()
        self.season_attention = AxisAttention(axis=2)
        self.trend_attention = AxisAttention(axis=1)
        self.fine_to_coarse = AcrossScales(nn.Conv2d(WIDTH, WIDTH, 3, stride=(2, 1), padding=1))
        self.coarse_to_fine = AcrossScales(
            nn.ConvTranspose2d(WIDTH, WIDTH, 3, stride=(2, 1), padding=1, output_padding=(1, 0))
        )
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, scales: list[Tensor], frequencies: list[int]) -> list[Tensor]:
        """Add to each scale its seasons and trends at each frequency, weighted by that frequency's amplitude.

        `scales` holds a (B, T, WIDTH) series for each time scale, from fine to coarse, and so does the
        result. `frequencies` count the cycles in the coarsest series. Each series is folded into an image
        with one cycle in each row. Seasons are the patterns within a cycle, and trends are those across the
        cycles.
        """
        coarsest = scales[-1]
        frequency_weights = amplitudes(coarsest)[:, frequencies].softmax(1)
        outputs = list(scales)
        for frequency, weight in zip(frequencies, frequency_weights.T, strict=True):
            period = coarsest.shape[1] // max(1, frequency)
            images = [fold(series, period) for series in scales]
            seasons = self.fine_to_coarse([self.season_attention(image) for image in images])
            trends = self.coarse_to_fine([self.trend_attention(image) for image in reversed(images)])
            for scale, (season, trend) in enumerate(zip(seasons, reversed(trends), strict=True)):
                length = scales[scale].shape[1]
                unfolded = (season + trend).flatten(1, 2)[:, :length]
                outputs[scale] = outputs[scale] + weight[:, None, None] * unfolded
        return [self.norm(output) for output in outputs]


class TimeMixerNetwork(Scorer):
    """A TimeMixerNetwork maps series (B, T) to scores (B,)."""

    def __init__(self, labelled: np.ndarray) -> None:
        """Size the network for the (labels, T) training series.

        The frequencies are found once, from those series, so that no score depends on the rest of its batch.
        Each series is the start of a learning curve. It is halved repeatedly into time scales, and each scale
        has its own head. The block folds the scales at the periods of the strongest frequencies.
        """
        super().__init__()
        lengths = _scale_lengths(labelled.shape[1])
        self.downsamplers = nn.ModuleList(_convolution(out_channels=1, stride=2) for _ in lengths[1:])
        self.embedding = _convolution(out_channels=WIDTH)
        self.block = MixerBlock()
        self.heads = nn.ModuleList(nn.Linear(length * WIDTH, 1) for length in lengths)
        coarsest = self._embed_scales(torch.tensor(labelled, dtype=torch.float32))[-1]
        self.frequencies = strongest_frequencies(coarsest)

    def forward(self, series: Tensor) -> Tensor:
        """Score each time scale with its linear head, and average the scores."""
        scales = self.block(self._embed_scales(series), self.frequencies)
        scores = [head(scale.flatten(1)) for head, scale in zip(self.heads, scales, strict=True)]
        return torch.cat(scores, dim=1).mean(1)

    def _embed_scales(self, series: Tensor) -> list[Tensor]:
        """Halve the (B, T) series repeatedly, and embed each scale as (B, length, WIDTH), finest first."""
        scales = [series[:, None]]
        for downsample in self.downsamplers:
            scales.append(downsample(scales[-1]))
        return [self.embedding(scale).mT for scale in scales]


def _scale_lengths(length: int) -> list[int]:
    """Return a series' length at each time scale. It is halved, rounding up, while enough remains."""
    lengths = [length]
    while len(lengths) < MAX_SCALES:
        halved = (lengths[-1] + 1) // 2
        if halved < MIN_SCALE_LENGTH:
            break
        lengths.append(halved)
    return lengths


def _convolution(out_channels: int, stride: int = 1) -> nn.Module:
    """Return a convolution over a one-channel series, which is padded by repeating its end values."""
    return nn.Conv1d(1, out_channels, kernel_size=3, stride=stride, padding=1, padding_mode="replicate")
