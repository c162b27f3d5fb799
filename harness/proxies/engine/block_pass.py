"""AZ-NAS's pass sends Gaussian images through the network, and a random gradient back through each block."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.kernels.convolution import GradientRequest, WeightGradient
from harness.proxies.base import NotApplicable
from harness.proxies.engine.fast_path import FastPath
from harness.proxies.engine.initialisations import kaiming_tensors
from harness.proxies.engine.interception import forward_hooks
from harness.proxies.engine.tensors import channels_last_copy
from harness.proxies.engine.traced_model import TracedModel


class BlockPass:
    """A BlockPass measures each module in the network's attribute `blocks`. It runs in the constructor.

    Only the shape and the type of `inputs` are used. The network gets Kaiming weights. As in the authors'
    code, a transformer keeps its weights instead, and its first block, the embedding, does not count.
    """

    def __init__(self, network: TracedModel, inputs: Tensor, fast: bool) -> None:
        """Run Gaussian images like `inputs` through the network, and measure each block for AZ-NAS.

        Hooks on the blocks fill the two lists. A transformer keeps its weights, as in the authors' code, and
        any other network gets new Kaiming weights. `fast` asks for the fast path.
        """
        blocks = network.blocks
        if len(blocks) < 2:
            raise NotApplicable("the network has no list of two or more blocks in an attribute `blocks`")
        self.entropies: list[Tensor] = []
        """These are the entropies of the features before the first counted block and after each one."""
        self.spectral_norms: list[Tensor] = []
        """These estimate the spectral norm of each block's Jacobian. An identity block has NaN."""
        self._network = network
        self._block_inputs: list[Tensor] = []

        gaussian_like = network.gaussian_sampler("az-nas", fast)
        if not network.is_builtin:
            self._require_known_layout()
        if network.is_transformer:
            copies = network.copy_tensors(channels_last_copy if fast else torch.clone)
        else:
            copies = kaiming_tensors(network, gaussian_like)
        fast_path = FastPath(network.weights_in(copies), GradientRequest(WeightGradient.SKIP))
        with (
            forward_hooks(blocks, before=self._before_block, after=self._after_block),
            fast_path if fast else nullcontext(),
        ):
            network.forward(copies, gaussian_like(inputs))

    def _require_known_layout(self) -> None:
        """Raise NotApplicable unless each block returns a tensor with the batch and channels as expected.

        AZ-NAS, the "it" of the message, reads a user's blocks in the way that it reads the built-in ones.
        """
        survey = self._network.survey()
        if survey.has_attention and not self._network.is_transformer:
            raise NotApplicable("it treats transformers apart, and knows one by a linear layer named qkv")
        if len(survey.block_outputs) < len(self._network.blocks):
            raise NotApplicable("each of the network's `blocks` must be called, and return one tensor")
        for output in survey.block_outputs:
            expected_axis = self._channel_axis(output.value)
            traced_axis = survey.channel_axes.get(output, expected_axis)
            is_batch_first = output.shape[:1] == (survey.trace.batch_size,)
            if not is_batch_first or traced_axis != expected_axis:
                raise NotApplicable(
                    "a block's output is not (B, channels, positions) or (B, tokens, channels)"
                )

    def _before_block(self, block: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Start a new autograd graph at the block's inputs, and return the arguments for the block."""
        if not any(map(_is_float_tensor, arguments)):
            raise NotApplicable(
                "each of the network's `blocks` must take its features as positional arguments"
            )
        self._block_inputs = []
        new_arguments = []
        for argument in arguments:
            if _is_float_tensor(argument):
                leaf = argument.detach().requires_grad_()
                self._block_inputs.append(leaf)
                new_arguments.append(leaf.clone())  # The block may write to its input.
            else:
                new_arguments.append(argument)
        return tuple(new_arguments)

    def _after_block(self, block: nn.Module, arguments: Any, output: Tensor) -> Tensor:
        """Measure a block, and detach its output so that only one block's activations are in memory.

        This forward hook records AZ-NAS's entropy of the features, and the spectral norm of the block's
        Jacobian. A transformer's first block is its embedding, of which only the output's entropy counts.
        """
        is_first_block = not self.entropies
        is_embedding = is_first_block and self._network.is_transformer
        if not is_embedding:
            if is_first_block:
                self.entropies.append(self._entropy(self._block_inputs[0]))
            self._record_spectral_norm(output)
        self.entropies.append(self._entropy(output))
        return output.detach()

    def _entropy(self, features: Tensor) -> Tensor:
        """Return the entropy of the normalised eigenvalues of the features' channel covariance."""
        rows = self._row_by_position(features.detach())
        centred = rows - rows.mean(0)
        eigenvalues = torch.linalg.eigvalsh((centred.T @ centred).double()).clamp(min=0)
        shares = eigenvalues / eigenvalues.sum()
        return -(shares * (shares + 1e-8).log()).sum()

    def _record_spectral_norm(self, output: Tensor) -> None:
        """Backpropagate random signs through the current block, and record its Jacobian's spectral norm."""
        axis = self._channel_axis(output)
        shape = output.movedim(axis, -1).shape
        bits = torch.randint(2, shape, generator=self._network.rng, dtype=torch.int8)
        signs = (2 * bits - 1).to(output).movedim(-1, axis)

        input_gradients: Sequence[Tensor]
        if output.requires_grad:
            input_gradients = torch.autograd.grad(output, self._block_inputs, signs, materialize_grads=True)
        else:
            input_gradients = [torch.zeros_like(block_input) for block_input in self._block_inputs]

        estimates = [self._estimate_spectral_norm(signs, gradient) for gradient in input_gradients]
        norms = [estimate for estimate in estimates if estimate is not None]
        if norms:  # The strongest of several inputs counts, since a cell need not read them all.
            self.spectral_norms.append(torch.stack(norms).max())

    def _estimate_spectral_norm(self, output_gradient: Tensor, input_gradient: Tensor) -> Tensor | None:
        """Estimate the spectral norm of a block's Jacobian from a gradient that was sent back through it.

        With one row per position, the Jacobian is about input_gradientᵀ · output_gradient / rows. The result
        is NaN for an identity, and None if the positions cannot be paired, as across PiT's pooling.
        """
        if output_gradient.shape == input_gradient.shape:
            is_identity = (output_gradient == input_gradient).all()
        else:
            is_identity = output_gradient.new_zeros((), dtype=torch.bool)

        if input_gradient.dim() == output_gradient.dim() == 4:
            input_height = input_gradient.shape[2]
            stride = input_height // output_gradient.shape[2]
            if stride > 1 and input_height % stride == 0:  # The positions that the block merges become one.
                input_gradient = functional.pixel_unshuffle(input_gradient, stride)

        output_rows = self._row_by_position(output_gradient)
        input_rows = self._row_by_position(input_gradient)
        if len(output_rows) != len(input_rows):
            return None
        jacobian = (input_rows.T @ output_rows).double() / len(output_rows)
        return torch.linalg.matrix_norm(jacobian, 2).where(~is_identity, math.nan)

    def _channel_axis(self, features: Tensor) -> int:
        """Return the axis of the channels: 2 for (B, tokens, channels), and otherwise 1.

        Features with three axes are taken for tokens, unless the network has one-dimensional convolutions.
        """
        network = self._network
        is_conv1d_network = (
            not network.is_transformer
            and network.has_nodes
            and any(weight.dim() == 3 for weight in network.weights)
        )
        return 2 if features.dim() == 3 and not is_conv1d_network else 1

    def _row_by_position(self, features: Tensor) -> Tensor:
        """Reshape features to (images × positions, channels)."""
        return features.movedim(self._channel_axis(features), -1).flatten(0, -2)


def _is_float_tensor(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.is_floating_point()
