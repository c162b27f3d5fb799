"""One small residual network, and many ways to write each of its parts.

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
    """A function as a module."""

    def __init__(self, function):
        super().__init__()
        self.forward = function


class Loose(nn.Module):
    """Holds a module's parameters and buffers as its own, and computes function(self, x)."""

    def __init__(self, module, function):
        super().__init__()
        self.function = function
        for name, parameter in module.named_parameters():
            self.register_parameter(name, parameter)
        for name, buffer in module.named_buffers():
            self.register_buffer(name, buffer)

    def forward(self, x):
        return self.function(self, x)


class Around(nn.Module):
    """Holds a module, and computes function(module, x) without calling it."""

    def __init__(self, module, function):
        super().__init__()
        self.module, self.function = module, function

    def forward(self, x):
        return self.function(self.module, x)


def loose(function):
    return lambda module: Loose(module, function)


def around(function):
    return lambda module: Around(module, function)


def call(function):
    return lambda module: Call(function)


def checkpointed(reentrant):
    def wrap(module):
        forward = module.forward
        module.forward = lambda x: checkpoint(forward, x, use_reentrant=reentrant)
        return module

    return wrap


def by_hook(module):
    """The layer doubles its output, and a hook halves it in place."""
    forward = module.forward
    module.forward = lambda x: 2 * forward(x)
    module.register_forward_hook(lambda _, __, output: output.div_(2))
    return module


def by_closure(module):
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
    "functional": around(convolve),
    "loose": loose(convolve),
    "separate bias": loose(convolve_then_add),
    "unfolded": around(convolve_by_unfolding),
    "hook": by_hook,
    "closure": by_closure,
    "weight_norm": parametrizations.weight_norm,
    "checkpoint": checkpointed(False),
    "parallel": nn.DataParallel,
    "vmap": around(lambda layer, x: torch.vmap(layer)(x)),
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
    rows = functional.instance_norm(x.transpose(0, 1)[None], weight=norm.weight, bias=norm.bias)
    return rows[0].transpose(0, 1)


NORMS = {
    "functional": around(normalise),
    "loose": loose(normalise),
    "torch": loose(normalise_by_torch),
    "by hand": loose(normalise_by_hand),
    "one instance": loose(normalise_as_one_instance),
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
    """It keeps its sigmoid, so torch's second derivative of it is wrong."""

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
        "custom": call(CustomRelu.apply),
        "absolute": call(lambda x: (x + x.abs()) / 2),
        "negated": call(lambda x: -(-x).clamp(max=0)),
        "assigned": call(zero_the_negatives),
    },
    nn.LeakyReLU: {
        "maximum": call(lambda x: torch.maximum(x, 0.01 * x)),
        "two relus": call(lambda x: x.relu() - 0.01 * (-x).relu()),
    },
    nn.SiLU: {"product": call(lambda x: x * x.sigmoid()), "custom": call(CustomSilu.apply)},
    nn.GELU: {"erf": call(lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))))},
    nn.Hardswish: {"relu6": call(lambda x: x * functional.relu6(x + 3) / 6)},
    nn.ELU: {"relu": call(lambda x: x.relu() + x.clamp(max=0).expm1())},
}

POOLINGS = {
    "mean": call(lambda x: x.mean((2, 3), keepdim=True)),
    "window": call(lambda x: functional.avg_pool2d(x, x.shape[2:])),
    "flattened": call(lambda x: x.flatten(2).mean(2)),
    "twice": call(lambda x: x.mean(3).mean(2)),
    "sum, then mean": call(lambda x: (x.sum(3) / x.shape[3]).mean(2)),
    "sum": call(lambda x: x.sum((2, 3)) / x[0, 0].numel()),
}

HEADS = {
    "loose": loose(lambda layer, x: functional.linear(x, layer.weight, layer.bias)),
    "matmul": around(lambda layer, x: x @ layer.weight.T + layer.bias),
    "einsum": loose(lambda layer, x: torch.einsum("bi,oi->bo", x, layer.weight) + layer.bias),
    "addmm": loose(lambda layer, x: torch.addmm(layer.bias, x, layer.weight.t())),
    "broadcast": loose(lambda layer, x: (x[:, None] * layer.weight).sum(2) + layer.bias),
}

ENDS = {
    "sigmoid": lambda module: nn.Sigmoid(),
    "sigmoid by exp": call(lambda x: 1 / (1 + torch.exp(-x))),
    "sigmoid by tanh": call(lambda x: 0.5 + 0.5 * torch.tanh(x / 2)),
    "log-sigmoid by softplus": call(lambda x: -functional.softplus(-x)),
    "log-softmax by hand": call(lambda x: x - x.logsumexp(1, keepdim=True)),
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
        self.blocks = nn.Sequential(
            *(Block(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), activation()) for _ in "12")
        )
        self.dropout, self.pooling = nn.Dropout(0.1), nn.AdaptiveAvgPool2d(1)
        self.head, self.end = nn.Linear(WIDTH, CLASSES), nn.Identity()

    def forward(self, x):
        return self.end(self.head(self.pooling(self.dropout(self.blocks(self.stem(x)))).flatten(1)))


def plain_network(activation=nn.ReLU, seed=0):
    torch.manual_seed(seed)
    return Network(activation).double()


def spellings_of(activation):
    """For the name of each part of the network, the other ways to write it."""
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
    """A copy in which each part that `choices` names is written in the named way."""
    network = copy.deepcopy(network)
    spellings = spellings_of(type(network.blocks[0].activation))
    for part, name in choices.items():
        network.set_submodule(part, spellings[part][name](network.get_submodule(part)))
    return network
