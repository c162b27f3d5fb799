"""One forward pass over the batch, and the backward passes that share its graph."""

from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from harness.kernels.convolution import Demand, WeightGradient
from harness.proxies.base import Degenerate, Need, NotApplicable, Precision
from harness.proxies.engine.activations import Patterns, add_to_each, require_pairs
from harness.proxies.engine.fast_path import FastPath
from harness.proxies.engine.interception import channel_axis, watch_layers
from harness.proxies.engine.model_checks import ModelChecks, require_gradient
from harness.proxies.engine.rectifiers import watch_rectifiers
from harness.proxies.engine.replacements import twice_differentiable
from harness.proxies.engine.second_derivatives import CustomFunctions, require_second_derivatives
from harness.proxies.engine.traced_model import TracedModel, channels_last, contiguous

WEIGHT_NEEDS = Need.GRADIENTS | Need.OUTPUT_GRADIENTS | Need.CURVATURE
PATTERN_NEEDS = Need.RELU_PATTERNS | Need.UNIT_PATTERNS


class LayerOutput(NamedTuple):
    node: int
    value: Tensor
    channel_axis: int
    version: int
    """torch's count of writes to `value`, when the layer returned it."""


class BatchPass:
    """Runs the forward pass, in training mode, when made. Each backward pass runs when first read.

    The `fast` way uses the channels-last layout and `kernels`, and is only for the networks that the
    allow-list admits. The other way is plain autograd, and takes any network.
    """

    def __init__(
        self,
        subject: TracedModel,
        precautions: ModelChecks,
        precision: Precision,
        inputs: Tensor,
        targets: Tensor,
        needs: Need,
        fast: bool,
    ) -> None:
        # The fast way records layers' outputs without copying them.
        fast = fast and (subject.ordinary or not subject.survey().overwrites_layer_outputs)
        self._precautions = precautions
        self._needs, self._targets, self._fast = needs, targets, fast
        self._demand = Demand()
        self._outputs: list[LayerOutput] = []
        self._has_unknown_layer = False
        self._custom_functions = CustomFunctions()
        self._patterns = {need: Patterns(need, len(inputs)) for need in needs & PATTERN_NEEDS}

        copy = channels_last if fast else contiguous
        arrange = (lambda tensor: copy(tensor.bfloat16())) if precision == "bf16" else copy
        self._state = state = subject.state(arrange)
        self._subject, self._differentiate = subject, partial(subject.differentiate, state)
        self._weights = subject.weights_in(state) if subject.has_nodes else []
        for weight in self._weights:
            weight.requires_grad_(bool(needs & WEIGHT_NEEDS))
        self._inputs = arrange(inputs).requires_grad_(Need.JACOBIAN in needs and inputs.is_floating_point())
        self._fed = self._inputs.clone()  # The network may write to its input.
        patterns = list(self._patterns.values())
        record_units = partial(add_to_each, patterns)
        with (
            sdpa_kernel(SDPBackend.MATH),  # The fused kernels have no second derivative.
            FastPath(self._weights, self._demand) if fast else nullcontext(),
            nullcontext() if subject.ordinary else twice_differentiable(),
            watch_layers(subject.own_forwards, self._weights, self._record_output),
            subject.tracing(state) if patterns else nullcontext(()) as of_weights,
            watch_rectifiers(record_units, subject.ordinary, of_weights) if patterns else nullcontext(),
        ):
            self._output = subject.forward(state, self._fed)
        if any(output.value._version != output.version for output in self._outputs):
            raise RuntimeError("the network writes to a layer's output")

    @cached_property
    def logits(self) -> Tensor:
        self._precautions.require_signal()
        return self._subject.logits(self._output)

    @property
    def gradients(self) -> list[tuple[Tensor, Tensor]]:
        """(W, ∂loss/∂W) for each node."""
        gradients, _ = self._loss_backward
        return [(_widened(w), _widened(g)) for w, g in zip(self._weights, gradients, strict=True)]

    @property
    def channel_saliences(self) -> list[Tensor]:
        """For each node, (B, channels) of Σ_positions a ⊙ ∂loss/∂a. Each call adds its own channels."""
        gradients, saliences = self._loss_backward
        self._precautions.require_visible_outputs()
        if self._has_unknown_layer:
            raise NotApplicable("a layer is called with a weight computed outside it; snip reads weights")
        for node, (calls, gradient) in enumerate(zip(saliences, gradients, strict=True)):
            if not calls and gradient.any():
                name = self._subject.node_names[node]
                raise NotApplicable(f"the output of {name} is hidden; snip reads weights")
        size = len(self._inputs)
        for output in self._outputs:
            if len(output.value) % size:
                name = self._subject.node_names[output.node]
                raise NotApplicable(f"{name} has no output for each image; snip reads weights")
        self._precautions.require_batch_first({output.value.shape for output in self._outputs}, None)
        return [torch.cat(calls, 1) if calls else gradients[0].new_zeros(1, 1) for calls in saliences]

    @cached_property
    def curvatures(self) -> list[Tensor]:
        """Σ W ⊙ Hg for each node, with H the Hessian of the loss and g its gradient."""
        gradients, _ = self._loss_backward
        if not self._subject.ordinary:
            require_second_derivatives(gradients, self._custom_functions)
        alignment = torch.stack([(g * g.detach()).sum() for g in gradients]).sum()
        self._ask_for(WeightGradient.RADIAL)
        products = self._differentiate(alignment, self._weights)
        return [(_widened(w) * product).sum() for w, product in zip(self._weights, products, strict=True)]

    @cached_property
    def jacobian_correlations(self) -> np.ndarray:
        """(B, B) Pearson correlations between the images' gradients of the summed logits."""
        require_pairs(len(self._inputs))
        if not self._inputs.requires_grad:
            raise NotApplicable("integer inputs have no gradient")
        self._ask_for(WeightGradient.SKIP, images=True)
        (jacobian,) = self._differentiate(self.logits.sum(), [self._inputs])
        rows = jacobian.flatten(1).double()
        if not (rows.std(1) > 0).all():
            raise Degenerate("the logits do not depend on the input")
        if not self._subject.ordinary and (self._subject.norms or not self._subject.is_plain):
            # The gradient of a sum that batch norm holds fixed is rounding noise. That of one image's is not.
            (single,) = self._differentiate(torch.atleast_1d(self.logits)[0].sum(), [self._inputs])
            if jacobian.norm() < single.norm() * torch.finfo(jacobian.dtype).eps ** 0.5:
                raise Degenerate("a batch norm before the head fixes the sum of the logits; score without it")
        return torch.corrcoef(rows).cpu().numpy()

    @property
    def relu_agreements(self) -> np.ndarray:
        """(B, B) counts of the ReLU units that are on for both images, or off for both."""
        return torch.stack(self._read(Need.RELU_PATTERNS)).sum(0).cpu().numpy()

    @property
    def unit_patterns(self) -> np.ndarray:
        """For each unit of each ReLU, GELU or SiLU: the images for which it is on, as one value."""
        return np.concatenate(self._read(Need.UNIT_PATTERNS))

    def _read(self, need: Need) -> list[Any]:
        self._precautions.require_known_activations(need)
        records = self._patterns[need].read()
        self._precautions.require_batch_first(self._patterns[need].shapes, need)
        return records

    @cached_property
    def _loss_backward(self) -> tuple[list[Tensor], list[list[Tensor]]]:
        saliences: list[list[Tensor]] = [[] for _ in self._subject.weights]

        def record_salience(output: LayerOutput, gradient: Tensor) -> None:
            dots = _channel_dots(output.value, gradient, output.channel_axis)
            if len(dots) > len(self._inputs) and not len(dots) % len(self._inputs):  # Windows of each image.
                dots = dots.unflatten(0, (len(self._inputs), -1)).sum(1)
            saliences[output.node].append(dots)

        self._precautions.require_signal()
        loss = self._subject.loss(self._state, self._output, self._targets)
        require_gradient(loss)
        watched = self._outputs if Need.OUTPUT_GRADIENTS in self._needs else []
        hooks = [output.value.register_hook(partial(record_salience, output)) for output in watched]
        needs_gradients = self._needs & (Need.GRADIENTS | Need.CURVATURE)
        twice = Need.CURVATURE in self._needs
        if twice and not self._fast and not self._subject.ordinary:
            hooks += self._custom_functions.watch(loss)
        self._ask_for(WeightGradient.FULL if needs_gradients else WeightGradient.SKIP)
        try:
            return self._differentiate(loss, self._weights, create_graph=twice), saliences
        finally:
            for hook in hooks:
                hook.remove()

    def _ask_for(self, weights: WeightGradient, images: bool = False) -> None:
        self._demand.weight_gradient, self._demand.unwanted = weights, None if images else self._fed

    def _record_output(self, node: int | None, weight: Tensor, output: Tensor) -> Tensor:
        if node is not None and output.requires_grad:
            self._outputs.append(LayerOutput(node, output, channel_axis(weight, output), output._version))
        self._has_unknown_layer |= node is None and weight.requires_grad
        return output if self._fast else output.clone()


def _widened(tensor: Tensor) -> Tensor:
    """Detached, and in float32 at least, so that sums of it do not tie."""
    return tensor.detach().to(torch.promote_types(tensor.dtype, torch.float32))


def _channel_dots(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """(B, channels) of Σ_positions a ⊙ b."""
    a, b = (tensor.detach().movedim(axis, -1) for tensor in (a, b))
    if a.is_cpu and a.dim() == 4 and a.dtype is torch.float32:  # One sweep, and no product kept in memory.
        product = torch.from_numpy(np.einsum("bhwc,bhwc->bwc", a.numpy(), b.numpy()))
    else:
        product = a * b
    return product.reshape(len(a), -1, a.shape[-1]).sum(1)
