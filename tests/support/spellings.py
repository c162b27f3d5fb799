"""This module has one small residual network, and many ways to write each of its parts.

Each spelling takes torch's own module for the part, and returns a module that computes the same function.
"""

import copy
import math

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

WIDTH, CLASSES = 4, 3


class Call(nn.Module):
    """This module has no weights, and only calls a function."""

    def __init__(self, function):
        super().__init__()
        self.forward = function


class BareParameters(nn.Module):
    """This module takes over a layer's parameters and buffers, and computes function(self, x)."""

    def __init__(self, module, function):
        super().__init__()
        self.function = function
        for name, parameter in module.named_parameters():
            self.register_parameter(name, parameter)
        for name, buffer in module.named_buffers():
            self.register_buffer(name, buffer)

    def forward(self, x):
        return self.function(self, x)


class Wrapper(nn.Module):
    """This module holds a layer, and computes function(layer, x) in place of calling the layer."""

    def __init__(self, module, function):
        super().__init__()
        self.module = module
        self.function = function

    def forward(self, x):
        return self.function(self.module, x)


def with_bare_parameters(function):
    """Return a spelling that computes function(layer, x) with the layer's weights as bare parameters."""
    return lambda module: BareParameters(module, function)


def with_wrapper(function):
    """Return a spelling that keeps the layer as a submodule, but computes function(layer, x)."""
    return lambda module: Wrapper(module, function)


def with_function(function):
    """Return a spelling that replaces a module without weights by function(x)."""
    return lambda module: Call(function)


def checkpointed(reentrant):
    """Return a spelling that runs the module under gradient checkpointing."""

    def wrap(module):
        forward = module.forward
        module.forward = lambda x: checkpoint(forward, x, use_reentrant=reentrant)
        return module

    return wrap


def by_hook(module):
    """Make the layer double its output, and add a hook that halves the output in place."""
    forward = module.forward
    module.forward = lambda x: 2 * forward(x)
    module.register_forward_hook(lambda _, __, output: output.div_(2))
    return module


def by_closure(module):
    """Make the convolution read its weights from a closure, and not from its attributes."""
    weight, bias = module.weight, module.bias
    module.forward = lambda x: functional.conv2d(x, weight, bias, padding=1)
    return module


def convolve(layer, x):
    return functional.conv2d(x, weight=layer.weight, bias=layer.bias, padding=1)


def convolve_then_add(layer, x):
    return functional.conv2d(x, layer.weight, padding=1) + layer.bias[:, None, None]


def convolve_by_unfolding(layer, x):
    columns = functional.unfold(x, 3, padding=1)
    return (layer.weight.flatten(1) @ columns + layer.bias[:, None]).unflatten(2, x.shape[2:])


CONVOLUTIONS = {
    "functional": with_wrapper(convolve),
    "loose": with_bare_parameters(convolve),
    "separate bias": with_bare_parameters(convolve_then_add),
    "unfolded": with_wrapper(convolve_by_unfolding),
    "hook": by_hook,
    "closure": by_closure,
    "weight_norm": parametrizations.weight_norm,
    "checkpoint": checkpointed(False),
    "parallel": nn.DataParallel,
    "vmap": with_wrapper(lambda layer, x: torch.vmap(layer)(x)),
}


def normalise(norm, x):
    return functional.batch_norm(
        x, norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training
    )


def normalise_by_torch(norm, x):
    tensors = norm.weight, norm.bias, norm.running_mean, norm.running_var
    return torch.batch_norm(x, *tensors, norm.training, 0.1, 1e-5, False)


def normalise_by_hand(norm, x):
    variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
    return (x - mean) * (variance + 1e-5).rsqrt() * norm.weight[:, None, None] + norm.bias[:, None, None]


def normalise_as_one_instance(norm, x):
    """Compute a batch norm as the instance norm of one volume, in which the images are stacked."""
    rows = functional.instance_norm(x.transpose(0, 1)[None], weight=norm.weight, bias=norm.bias)
    return rows[0].transpose(0, 1)


NORMS = {
    "functional": with_wrapper(normalise),
    "loose": with_bare_parameters(normalise),
    "torch": with_bare_parameters(normalise_by_torch),
    "by hand": with_bare_parameters(normalise_by_hand),
    "one instance": with_bare_parameters(normalise_as_one_instance),
}


class CustomRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clamp(min=0)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (ctx.saved_tensors[0] > 0)


class CustomSilu(torch.autograd.Function):
    """This SiLU saves its sigmoid for the backward pass, so torch's second derivative of it is wrong."""

    @staticmethod
    def forward(ctx, x):
        gate = x.sigmoid()
        ctx.save_for_backward(x, gate)
        return x * gate

    @staticmethod
    def backward(ctx, gradient):
        x, gate = ctx.saved_tensors
        return gradient * gate * (1 + x * (1 - gate))


def zero_the_negatives(x):
    x[x < 0] = 0
    return x


ACTIVATIONS = {
    nn.ReLU: {
        "in place": lambda module: nn.ReLU(inplace=True),
        "custom": with_function(CustomRelu.apply),
        "absolute": with_function(lambda x: (x + x.abs()) / 2),
        "negated": with_function(lambda x: -(-x).clamp(max=0)),
        "assigned": with_function(zero_the_negatives),
    },
    nn.LeakyReLU: {
        "maximum": with_function(lambda x: torch.maximum(x, 0.01 * x)),
        "two relus": with_function(lambda x: x.relu() - 0.01 * (-x).relu()),
    },
    nn.SiLU: {"product": with_function(lambda x: x * x.sigmoid()), "custom": with_function(CustomSilu.apply)},
    nn.GELU: {"erf": with_function(lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))))},
    nn.Hardswish: {"relu6": with_function(lambda x: x * functional.relu6(x + 3) / 6)},
    nn.ELU: {"relu": with_function(lambda x: x.relu() + x.clamp(max=0).expm1())},
}

POOLINGS = {
    "mean": with_function(lambda x: x.mean((2, 3), keepdim=True)),
    "window": with_function(lambda x: functional.avg_pool2d(x, x.shape[2:])),
    "flattened": with_function(lambda x: x.flatten(2).mean(2)),
    "twice": with_function(lambda x: x.mean(3).mean(2)),
    "sum, then mean": with_function(lambda x: (x.sum(3) / x.shape[3]).mean(2)),
    "sum": with_function(lambda x: x.sum((2, 3)) / x[0, 0].numel()),
}

HEADS = {
    "loose": with_bare_parameters(lambda layer, x: functional.linear(x, layer.weight, layer.bias)),
    "matmul": with_wrapper(lambda layer, x: x @ layer.weight.T + layer.bias),
    "einsum": with_bare_parameters(lambda layer, x: torch.einsum("bi,oi->bo", x, layer.weight) + layer.bias),
    "addmm": with_bare_parameters(lambda layer, x: torch.addmm(layer.bias, x, layer.weight.t())),
    "broadcast": with_bare_parameters(lambda layer, x: (x[:, None] * layer.weight).sum(2) + layer.bias),
}

ENDS = {
    "sigmoid": lambda module: nn.Sigmoid(),
    "sigmoid by exp": with_function(lambda x: 1 / (1 + torch.exp(-x))),
    "sigmoid by tanh": with_function(lambda x: 0.5 + 0.5 * torch.tanh(x / 2)),
    "log-sigmoid by softplus": with_function(lambda x: -functional.softplus(-x)),
    "log-softmax by hand": with_function(lambda x: x - x.logsumexp(1, keepdim=True)),
}
"""The proxies look through these, so each must score as no end at all does."""


class Block(nn.Module):
    def __init__(self, convolution, norm, activation):
        super().__init__()
        self.convolution, self.norm, self.activation = convolution, norm, activation

    def forward(self, x):
        return x + self.activation(self.norm(self.convolution(x)))


class Network(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU())
        self.blocks = nn.Sequential()
        for _ in range(2):
            convolution = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
            self.blocks.append(Block(convolution, nn.BatchNorm2d(WIDTH), activation()))
        self.dropout = nn.Dropout(0.1)
        self.pooling = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Linear(WIDTH, CLASSES)
        self.end = nn.Identity()

    def forward(self, x):
        feature_maps = self.dropout(self.blocks(self.stem(x)))
        logits = self.head(self.pooling(feature_maps).flatten(1))
        return self.end(logits)


def plain_network(activation=nn.ReLU, seed=0):
    """Build the network from torch's own modules, in float64."""
    torch.manual_seed(seed)
    return Network(activation).double()


def spellings_of(activation):
    """Return the other ways to write each part of the network, by the part's name."""
    return {
        "blocks.0.convolution": CONVOLUTIONS,
        "blocks.0.norm": NORMS,
        "blocks.0.activation": ACTIVATIONS[activation],
        "blocks.1": {"checkpoint": checkpointed(False), "reentrant checkpoint": checkpointed(True)},
        "pooling": POOLINGS,
        "head": HEADS,
        "end": ENDS,
    }


def rewritten(network, choices):
    """Return a copy of the network with some parts respelt. `choices` maps a part to a spelling's name."""
    network = copy.deepcopy(network)
    spellings = spellings_of(type(network.blocks[0].activation))
    for part, name in choices.items():
        respell = spellings[part][name]
        network.set_submodule(part, respell(network.get_submodule(part)))
    return network
