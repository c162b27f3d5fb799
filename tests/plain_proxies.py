"""Every proxy, one at a time on its own copy of the network, written straight from its definition.

Slow on purpose. It shares no code with the engine, only the name of zen's random stream.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from harness.hashing import derive_seed


def layers(model):
    return [m for m in model.modules() if isinstance(m, nn.Conv1d | nn.Conv2d | nn.Linear)]


def batch_norms(model):
    return [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]


def weight_gradients(output, model, **options):
    weights = [layer.weight for layer in layers(model)]
    gradients = torch.autograd.grad(output, weights, materialize_grads=True, **options)
    return list(zip(weights, gradients, strict=True))


def params(model, x, y):
    return sum(p.numel() for p in model.parameters() if p.requires_grad)


def flops(model, x, y):
    counts = dict.fromkeys(layers(model), 0)

    def count(layer, _, output):
        if isinstance(layer, nn.Linear):
            counts[layer] += output[0].numel() * layer.in_features
        else:
            counts[layer] += (
                output[0].numel() * layer.in_channels // layer.groups * np.prod(layer.kernel_size)
            )

    for layer in counts:
        layer.register_forward_hook(count)
    model(x)
    return list(counts.values())


def l2_norm(model, x, y):
    return [layer.weight.square().sum().sqrt().item() for layer in layers(model)]


def plain(model, x, y, gain=1):
    """`gain` scales the loss and is divided out again, so it changes nothing but the rounding."""
    return [
        (w * g).sum().item() / gain for w, g in weight_gradients(gain * cross_entropy(model(x), y), model)
    ]


def grad_norm(model, x, y):
    return [g.square().sum().sqrt().item() for _, g in weight_gradients(cross_entropy(model(x), y), model)]


def snip(model, x, y):
    return [(w * g).abs().sum().item() for w, g in weight_gradients(cross_entropy(model(x), y), model)]


def grasp(model, x, y, gain=1):
    fixed = weight_gradients(gain * cross_entropy(model(x), y), model)
    live = weight_gradients(gain * cross_entropy(model(x), y), model, create_graph=True)
    alignment = sum((a * b).sum() for (_, a), (_, b) in zip(fixed, live, strict=True))
    return [-(w * hg).sum().item() / gain**2 for w, hg in weight_gradients(alignment, model)]


def fisher(model, x, y):
    outputs = {layer: [] for layer in layers(model)}

    def keep(layer, _, output):
        output.retain_grad()
        outputs[layer].append(output)
        return output.clone()

    for layer in outputs:
        layer.register_forward_hook(keep)
    cross_entropy(model(x), y).backward()
    values = []
    for layer, calls in outputs.items():
        products = [(a * a.grad).reshape(len(a), a.shape[1], -1) for a in calls if a.grad is not None]
        channels = sum(0.5 * p.sum(2).square().mean(0).sum().item() for p in products)
        values.append(layer.weight.numel() / len(layer.weight) * channels)
    return values


def synflow_bn(model, x, y):
    model.double()
    for tensor in model.state_dict().values():
        tensor.abs_()
    total = model(torch.ones_like(x[:1]).double()).sum()
    return [(w * g).abs().sum().item() for w, g in weight_gradients(total, model)]


def synflow(model, x, y):
    for norm in batch_norms(model):
        norm.forward = lambda features: features
    return synflow_bn(model, x, y)


def jacobian(model, x):
    x = x.clone().requires_grad_()
    (rows,) = torch.autograd.grad(model(x).sum(), x, materialize_grads=True)
    return rows.flatten(1).double().numpy()


def jacov(model, x, y):
    correlations = np.corrcoef(jacobian(model, x))
    if not np.isfinite(correlations).all():
        return np.nan
    return -sum(np.log(v + 1e-5) + 1 / (v + 1e-5) for v in np.linalg.eigvalsh(correlations))


def epe_nas(model, x, y):
    rows = jacobian(model, x)
    groups = [rows[y.numpy() == label] for label in set(y.tolist())]
    sums = [(np.log(np.abs(np.corrcoef(group)) + 1e-5).sum(), len(group)) for group in groups]
    if model(x).shape[1] <= 100:
        return sum(abs(s) for s, _ in sums)
    means = [s / count for s, count in sums if count > 1]
    return sum(abs(a - b) for a in means for b in means) / len(means)


def nwot(model, x, y):
    kernel = np.zeros((len(x), len(x)))

    def add(_, inputs):
        on = (inputs[0] > 0).flatten(1).double().numpy()
        kernel[:] += on @ on.T + (1 - on) @ (1 - on).T

    for module in model.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_pre_hook(add)
    model(x)
    return np.linalg.slogdet(kernel)[1] if np.linalg.matrix_rank(kernel) == len(x) else np.nan


@torch.no_grad()
def zen(model, x, y):
    generator = torch.Generator().manual_seed(derive_seed("zen", 0))
    for layer in layers(model):
        layer.weight.copy_(torch.randn(layer.weight.shape, generator=generator))
        if layer.bias is not None:
            layer.bias.zero_()
    for norm in batch_norms(model):
        norm.reset_parameters()
    x, noise = (torch.randn(x.shape, generator=generator).to(x) for _ in range(2))
    features = []
    pool = [m for m in model.modules() if isinstance(m, nn.AdaptiveAvgPool2d)][-1]
    pool.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))
    model(x)
    model(x + 0.01 * noise)
    distance = (features[0] - features[1]).abs().flatten(1).sum(1).mean()
    return (distance.log() + sum(norm.running_var.mean().sqrt().log() for norm in batch_norms(model))).item()


def compute(name, model, x, y, **options):
    """One value a node, or a 0-d array for a whole-network proxy and for params. Not finite on failure."""
    with np.errstate(all="ignore"):
        return np.asarray(globals()[name](copy.deepcopy(model).train(), x, y, **options), dtype=float)
