"""AZ-NAS's pass: Gaussian images through the network, one block at a time, and a random gradient back."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.kernels.convolution import Demand, WeightGradient
from harness.proxies.base import NotApplicable
from harness.proxies.engine.fast_path import FastPath
from harness.proxies.engine.initialisations import kaiming
from harness.proxies.engine.interception import hooked
from harness.proxies.engine.traced_model import TracedModel, channels_last


class BlockPass:
    """Runs when made. The blocks are those in the network's attribute `blocks`.

    As in the authors' code, a transformer keeps its own weights, and its embedding does not count.
    """

    def __init__(self, subject: TracedModel, like: Tensor, fast: bool) -> None:
        if len(blocks := subject.blocks) < 2:
            raise NotApplicable("the network has no list of two or more blocks in an attribute `blocks`")
        self.entropies: list[Tensor] = []
        """Of the channel covariance's spectrum, at the stem and after each block."""
        self.gains: list[Tensor] = []
        """Estimates of the spectral norm of each block's Jacobian. NaN for an identity."""
        self._subject, gaussian = subject, subject.gaussians("az-nas", fast)
        if not subject.ordinary:
            self._require_known_layout()
        if subject.is_transformer:
            state = subject.state(channels_last if fast else torch.clone)
        else:
            state = kaiming(subject, gaussian)
        fast_path = FastPath(subject.weights_in(state), Demand(WeightGradient.SKIP))
        with hooked(blocks, self._enter, self._leave), fast_path if fast else nullcontext():
            subject.forward(state, gaussian(like))

    def _require_known_layout(self) -> None:
        survey = self._subject.survey()
        if survey.has_attention and not self._subject.is_transformer:
            raise NotApplicable("it treats transformers apart, and knows one by a linear layer named qkv")
        if len(survey.block_outputs) < len(self._subject.blocks):
            raise NotApplicable("each of the network's `blocks` must be called, and return one tensor")
        for output in survey.block_outputs:
            axis = self._channel_axis(output.value)
            if (
                output.shape[:1] != (survey.trace.batch_size,)
                or survey.channel_axes.get(output, axis) != axis
            ):
                raise NotApplicable(
                    "a block's output is not (B, channels, positions) or (B, tokens, channels)"
                )

    def _enter(self, block: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        if not any(map(_is_features, arguments)):
            raise NotApplicable(
                "each of the network's `blocks` must take its features as positional arguments"
            )
        leaves = [x.detach().requires_grad_() if _is_features(x) else x for x in arguments]
        self._inputs = list(filter(_is_features, leaves))
        return tuple(x.clone() if _is_features(x) else x for x in leaves)

    def _leave(self, block: nn.Module, arguments: Any, output: Tensor) -> Tensor:
        """Cuts the graph, so that only one block's activations are in memory."""
        if self.entropies or not self._subject.is_transformer:
            if not self.entropies:
                self.entropies.append(self._entropy(self._inputs[0]))
            self._send_back(output)
        self.entropies.append(self._entropy(output))
        return output.detach()

    def _entropy(self, features: Tensor) -> Tensor:
        rows = self._rows(features.detach())
        centred = rows - rows.mean(0)
        spectrum = torch.linalg.eigvalsh((centred.T @ centred).double()).clamp(min=0)
        shares = spectrum / spectrum.sum()
        return -(shares * (shares + 1e-8).log()).sum()

    def _send_back(self, output: Tensor) -> None:
        """With u random ±1 and v its gradient at the input: the largest singular value of vᵀu / rows."""
        axis = self._channel_axis(output)
        bits = torch.randint(
            2, output.movedim(axis, -1).shape, generator=self._subject.generator, dtype=torch.int8
        )
        u = (2 * bits - 1).to(output).movedim(-1, axis)
        gradients: Sequence[Tensor] = [torch.zeros_like(x) for x in self._inputs]
        if output.requires_grad:
            gradients = torch.autograd.grad(output, self._inputs, u, materialize_grads=True)
        # Of several inputs the strongest counts, since a cell need not read them all.
        if gains := [gain for v in gradients if (gain := self._gain(u, v)) is not None]:
            self.gains.append(torch.stack(gains).max())

    def _gain(self, u: Tensor, v: Tensor) -> Tensor | None:
        """None if the positions cannot be paired, as across PiT's pooling."""
        is_identity = (u == v).all() if u.shape == v.shape else u.new_zeros((), dtype=torch.bool)
        if v.dim() == u.dim() == 4 and (stride := v.shape[2] // u.shape[2]) > 1 and not v.shape[2] % stride:
            v = functional.pixel_unshuffle(v, stride)
        u, v = self._rows(u), self._rows(v)
        if len(u) != len(v):
            return None
        return torch.linalg.matrix_norm((v.T @ u).double() / len(u), 2).where(~is_identity, math.nan)

    def _channel_axis(self, features: Tensor) -> int:
        """Three axes are (B, tokens, channels), unless they are a one-dimensional convolution's."""
        subject = self._subject
        convolved = (
            not subject.is_transformer and subject.has_nodes and any(w.dim() == 3 for w in subject.weights)
        )
        return 2 if features.dim() == 3 and not convolved else 1

    def _rows(self, features: Tensor) -> Tensor:
        """(images × positions, channels)"""
        return features.movedim(self._channel_axis(features), -1).flatten(0, -2)


def _is_features(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.is_floating_point()
