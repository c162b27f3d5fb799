"""The weights that some proxies give a network in place of its own."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from harness.proxies.base import NotApplicable
from harness.proxies.engine.isolation import State
from harness.proxies.engine.layers import COMPUTED, biases_by_use, weight_uses
from harness.proxies.engine.traced_model import TracedModel


def absolute(subject: TracedModel) -> State:
    """The absolute values, in float64. A tensor that is never saved, such as a mask, keeps its sign."""
    saved = {
        id(tensor)
        for module in subject.modules
        for table in (module._parameters, module._buffers)
        for name, tensor in table.items()
        if name not in module._non_persistent_buffers_set
    }
    state = subject.state(lambda tensor: tensor.to(torch.float64, copy=True))
    for key, tensor in state.items():
        if key in saved and tensor.is_floating_point():
            tensor.abs_()
    return state


def redrawn(subject: TracedModel, draw: Callable[[Tensor], Tensor]) -> State:
    """With draw(W) for each node's weight, no biases, and batch norms as they are when new."""
    state = subject.state()
    for weight in subject.weights:
        state[id(weight)] = draw(weight)
    zeroed = [tensor for norm in subject.norms for tensor in (norm.bias, norm.running_mean)]
    for module in [*subject.layers, *subject.norm_modules]:
        if any(
            name not in module._parameters and getattr(module, name) is not None
            for name in ("weight", "bias")
        ):
            raise NotApplicable(COMPUTED)
        zeroed += [module._parameters.get("bias"), module._buffers.get("num_batches_tracked")]
    if not subject.ordinary:
        _require_known_fan_in(subject)
        zeroed += biases_by_use(subject.survey().trace)
    for tensor in zeroed:
        if tensor is not None:
            state[id(tensor)].zero_()
    for norm in subject.norms:
        for tensor in (norm.weight, norm.running_var):
            if tensor is not None:
                state[id(tensor)].fill_(1)
    return state


def _require_known_fan_in(subject: TracedModel) -> None:
    """A weight is drawn as (outputs, inputs, ...), which is certain for a module or a layer's call."""
    unknown = {id(weight): node for node, weight in enumerate(subject.weights)}
    for layer in subject.layers:
        unknown.pop(id(layer.weight), None)
    for use in weight_uses(subject.survey().trace) if unknown else ():
        if use.is_layer_call and use.weight.name not in ("t", "transpose", "permute"):
            for parameter in use.weight.parameters():
                if parameter.shape == use.weight.shape:
                    unknown.pop(id(parameter), None)
    if unknown:
        raise NotApplicable(
            f"it draws new weights, and the inputs of {subject.node_names[min(unknown.values())]} cannot be "
            "told from its outputs; write it with nn.Linear or functional.linear"
        )


def kaiming(subject: TracedModel, gaussian: Callable[[Tensor], Tensor]) -> State:
    """Redrawn, with a variance of 2/fan-in."""
    return redrawn(subject, lambda weight: gaussian(weight) * math.sqrt(2 / weight[0].numel()))
