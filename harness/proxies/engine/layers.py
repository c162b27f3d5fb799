"""Finds a network's layers: those that are modules, and those that it writes as calls on its parameters."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvTransposeNd

from harness.proxies.base import NotApplicable
from harness.proxies.engine.interception import LAYERS
from harness.proxies.engine.trace import Step, Trace

NODE_TYPES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear)
OTHER_PRODUCT_TYPES = (nn.MultiheadAttention, nn.RNNBase, nn.RNNCellBase, nn.Bilinear, _ConvTransposeNd)
"""These multiply by weights too, but the proxies' definitions count only convolutions and linear layers."""
SCALING_TYPES = (_NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.PReLU)
COMPUTED = (
    "a layer computes its weight, as under weight_norm or pruning; make that permanent first, "
    "with remove_parametrizations or prune.remove"
)


class BatchNorm(NamedTuple):
    """The network's tensors that one batch norm reads."""

    weight: Tensor | None
    bias: Tensor | None
    running_mean: Tensor | None
    running_var: Tensor | None


class WeightUse(NamedTuple):
    """A step that multiplies features by a weight."""

    step: Step
    weight: Step
    is_layer_call: bool
    """Whether it is a call of a convolution or of `linear`, whose output and bias are plain to see."""


def loose_parameters(modules: Sequence[nn.Module]) -> dict[int, Tensor]:
    """The parameters that belong to none of torch's layers, by `id`. Only a pass shows what they are for."""
    loose: dict[int, Tensor] = {}
    taken = set()
    for module in modules:
        for name, parameter in module._parameters.items():
            is_layers_own = isinstance(module, NODE_TYPES + SCALING_TYPES) and name in ("weight", "bias")
            if is_layers_own or isinstance(module, OTHER_PRODUCT_TYPES):
                taken.add(id(parameter))
            elif parameter is not None:
                loose[id(parameter)] = parameter
    return {key: parameter for key, parameter in loose.items() if key not in taken}


def weight_uses(trace: Trace) -> Iterator[WeightUse]:
    for step in trace.steps:
        if step.factors and not is_transposed_convolution(step):
            if step.call.function in LAYERS:
                if not step.call.arguments["weight"].from_images:
                    yield WeightUse(step, step.call.arguments["weight"], is_layer_call=True)
            elif step.from_images:
                for factor in step.factors:
                    if not factor.from_images:
                        yield WeightUse(step, factor, is_layer_call=False)
        elif step.name == "sum" and step.from_images and (product := step.parents[0]).name == "mul":
            # A matrix product can be written as (x[:, None] * weight).sum(-1).
            for factor in product.parents:
                if not factor.from_images and _is_matrix(factor) and _spreads_features(product):
                    yield WeightUse(step, factor, is_layer_call=False)


def is_transposed_convolution(step: Step) -> bool:
    return step.name == "convolution" and step.arguments[6]


def _is_matrix(step: Step) -> bool:
    return sum(size > 1 for size in step.shape) > 1


def _spreads_features(product: Step) -> bool:
    return product.image_parents[0].shape.numel() < product.shape.numel()


def weights_by_use(trace: Trace, layer_weights: Sequence[Tensor], loose: dict[int, Tensor]) -> list[Tensor]:
    """The layers' weights, and each loose parameter that the pass uses as one.

    Layers keep the order of registration. Loose weights have no such place among them, so a network that has
    any lists all of its weights in the order of first use.
    """
    known = {id(weight): weight for weight in layer_weights}
    used: dict[int, Tensor] = {}
    for use in weight_uses(trace):
        parameters = use.weight.parameters()
        weights = [parameter for parameter in parameters if id(parameter) in known]
        if not weights and (weights := [parameter for parameter in parameters if id(parameter) in loose]):
            is_scaled_or_masked = len(parameters) == 1
            if not is_scaled_or_masked:
                raise NotApplicable(COMPUTED)
        used |= {id(weight): weight for weight in weights}
    return list(layer_weights) if used.keys() <= known.keys() else list((used | known).values())


def separate_biases(trace: Trace) -> list[Tensor]:
    """The parameters that are added to each channel of a layer's output after its call, as in x @ W + b."""
    outputs = {use.step for use in weight_uses(trace)}
    biases: list[Tensor] = []
    for step in trace.steps:
        adds_constant = step.name == "add" and len(step.parents) == 2 and len(step.image_parents) == 1
        if adds_constant and step.call.function not in LAYERS:
            bias, features = sorted(step.parents, key=lambda parent: parent.from_images)
            is_vector = bias.shape.numel() in features.shape[1:] and not _is_matrix(bias)
            if features.source in outputs and is_vector and isinstance(bias.source.held, nn.Parameter):
                biases.append(bias.source.held)
    return biases


def biases_by_use(trace: Trace) -> list[Tensor]:
    """The parameters that the pass uses as layers' biases."""
    arguments = [call.arguments["bias"] for call in trace.calls_of(*LAYERS) if "bias" in call.arguments]
    passed = [parameter for bias in arguments if not bias.from_images for parameter in bias.parameters()]
    return passed + separate_biases(trace)


def batch_norms_by_use(trace: Trace) -> list[BatchNorm]:
    """Those that normalise features. A call on a weight standardises a kernel, and is no layer."""
    calls = [
        call for call in trace.calls_of(functional.batch_norm) if not call.arguments["input"].from_weights
    ]
    norms = []
    for call in calls:
        steps = map(call.arguments.get, BatchNorm._fields)
        norms.append(BatchNorm(*(None if step is None else step.source.held for step in steps)))
    return norms
