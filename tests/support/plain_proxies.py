"""Every proxy, one at a time on its own copy of the network, written straight from its definition.

Slow on purpose. It shares no code with the engine, only the names of the random streams.
Each returns None where it has no meaning.
"""

import copy
import math

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy

import harness
from harness.core.hashing import derive_seed
from harness.proxies import PROXIES

# The twin of vkdnw takes a pass for each image and class, so it has tests of its own.
QUICK = tuple(name for name in PROXIES if name != "vkdnw")


def layers(model):
    return [m for m in model.modules() if isinstance(m, nn.Conv1d | nn.Conv2d | nn.Linear)]


def batch_norms(model):
    return [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]


def attentions(model):
    return [m for m in model.modules() if hasattr(m, "qkv")]


def channels_first(model, features):
    return features.mT if attentions(model) and features.dim() == 3 else features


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

    def count_products(layer, inputs):
        _, tokens, width = inputs[0].shape
        counts[layer] += 2 * tokens * tokens * width

    for attention in attentions(model):
        attention.qkv.register_forward_pre_hook(count_products)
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
        products = [channels_first(model, a * a.grad) for a in calls if a.grad is not None]
        products = [p.reshape(len(p), p.shape[1], -1) for p in products]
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
    if not kernel.any():
        return None
    return np.linalg.slogdet(kernel)[1] if np.linalg.matrix_rank(kernel) == len(x) else np.nan


@torch.no_grad()
def zen(model, x, y):
    if attentions(model):
        return None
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


def zico(model, x, y):
    middle = (len(x) + 1) // 2
    halves = [
        weight_gradients(cross_entropy(model(x[s]), y[s]), model)
        for s in (slice(middle), slice(middle, None))
    ]
    values = []
    for (_, first), (_, second) in zip(*halves, strict=True):
        both = np.stack([first.flatten(), second.flatten()])
        spread = both.std(0)
        total = (np.abs(both).mean(0)[spread > 0] / spread[spread > 0]).sum()
        values.append(np.log(total) if total else 0)
    return values


def dss(model, x, y):
    if not attentions(model):
        return None
    values = dict(zip(layers(model), synflow(model, x, y), strict=True))
    model(torch.ones_like(x[:1]).double()).sum().backward()
    for attention in attentions(model):
        for layer in (attention.qkv, attention.projection):
            matrices = layer.weight.detach(), layer.weight.grad
            values[layer] = np.prod([np.linalg.svd(matrix, compute_uv=False).sum() for matrix in matrices])
    return [value if isinstance(layer, nn.Linear) else 0 for layer, value in values.items()]


def meco(model, x, y):
    if attentions(model):
        return None
    values = []

    def add(module, inputs, output):
        maps = output.detach()[0]
        correlations = np.corrcoef(maps.reshape(len(maps), -1).double().numpy()) if maps[0].numel() > 1 else 0
        values.append(np.linalg.eigvalsh(np.atleast_2d(np.nan_to_num(correlations)))[0])

    for module in model.modules():
        module.register_forward_hook(add)
    model(x[:1])
    return sum(values) if sum(values) > 1e-9 else np.nan


def swap(model, x, y):
    patterns = set()
    for module in model.modules():
        if isinstance(module, nn.ReLU | nn.GELU):
            module.register_forward_hook(
                lambda _, __, output: patterns.update(
                    map(bytes, np.packbits(output.flatten(1).T > 0, axis=1))
                )
            )
    model(x)
    return len(patterns) if len(patterns) < 2 ** len(x) else np.nan


def kaiming(model, generator, like):
    for layer in layers(model):
        scale = np.sqrt(2 / layer.weight[0].numel())
        layer.weight.data = torch.randn(layer.weight.shape, generator=generator).to(like) * scale
        if layer.bias is not None:
            layer.bias.data.zero_()
    for norm in batch_norms(model):
        norm.reset_parameters()


def az_nas(model, x):
    """Entropies and spectral norms, from one graph through the whole network."""
    generator = torch.Generator().manual_seed(derive_seed("az-nas", 0))
    if not attentions(model):
        kaiming(model, generator, x)
    calls = []
    for block in model.blocks:
        block.register_forward_pre_hook(lambda _, inputs: tuple(f.clone().requires_grad_() for f in inputs))
        block.register_forward_hook(lambda _, inputs, output: calls.append((inputs, output)))
    model(torch.randn(x.shape, generator=generator).to(x))
    calls = calls[1:] if attentions(model) else calls

    def rows(features):
        return channels_first(model, features.detach()).movedim(1, -1).flatten(0, -2).double().numpy()

    spectra = [
        np.linalg.eigvalsh(np.cov(rows(f).T)).clip(0) for f in [calls[0][0][0], *(f for _, f in calls)]
    ]
    entropies = np.array([-np.sum(s / s.sum() * np.log(s / s.sum() + 1e-8)) for s in spectra])
    norms = []
    for inputs, after in calls:
        axis = -1 if attentions(model) else 1
        u = 2 * torch.randint(2, after.movedim(axis, -1).shape, generator=generator, dtype=torch.int8) - 1
        u = u.to(x).movedim(-1, axis)
        own = []
        for before in inputs:
            (v,) = torch.autograd.grad((after * u).sum() + 0 * before.sum(), before, retain_graph=True)
            if torch.equal(u, v):
                own.append(np.nan)
            elif v.dim() == 4 or v.shape[1] == u.shape[1]:
                v = nn.PixelUnshuffle(v.shape[2] // u.shape[2])(v) if v.dim() == 4 else v
                own.append(np.linalg.norm(rows(v).T @ rows(u), 2) / len(rows(u)))
        norms += [np.max(own)] if own else []
    return entropies, np.array(norms)


def az_expressivity(model, x, y):
    return az_nas(model, x)[0].sum() if hasattr(model, "blocks") else None


def az_progressivity(model, x, y):
    return np.diff(az_nas(model, x)[0]).min() if hasattr(model, "blocks") and not attentions(model) else None


def az_trainability(model, x, y):
    return (
        np.mean([2 - s - 1 / (s + 1e-6) for s in az_nas(model, x)[1]]) if hasattr(model, "blocks") else None
    )


def vkdnw(model, x, y):
    """The whole Jacobian of each image, and the Fisher matrix as its definition has it."""
    if attentions(model):
        return None
    generator = torch.Generator().manual_seed(derive_seed("vkdnw", 0))
    kaiming(model, generator, x)
    parameters, information = list(model.eval().parameters()), 0
    chosen = [its.requires_grad_() for its in parameters[:128]]
    for image in torch.randn(x.shape, generator=generator).to(x):
        logits = model(image[None])[0]
        rows = (torch.autograd.grad(its, chosen, retain_graph=True, materialize_grads=True) for its in logits)
        jacobian = np.array([[its.flatten()[0].item() for its in row] for row in rows])
        p = 0.95 * logits.detach().double().softmax(0).numpy() + 0.05 / len(logits)
        information += jacobian.T @ (np.diag(p) - np.outer(p, p)) @ jacobian / len(x)
    spectrum = np.linalg.svd(information, compute_uv=False)
    deciles = np.percentile(spectrum * (spectrum > 1e-14 * spectrum[0]), range(10, 100, 10))
    return len(parameters) - sum(t * np.log(t) for t in deciles / (deciles.sum() + 1e-10) if t)


def swap_cell(model, x, y):
    if not hasattr(model, "lone_cell"):
        return None
    generator, counts = torch.Generator().manual_seed(derive_seed("swap", 0)), []
    for _ in range(32):
        cell = model.lone_cell().to(x)
        for layer in layers(cell):
            layer.weight.data = torch.randn(layer.weight.shape, generator=generator).to(x)
        counts.append(swap(cell, x, y))
    return np.mean(counts)


def compute(name, model, x, y, **options):
    """One value a node, or a 0-d array for a whole-network proxy and for params. Not finite on failure."""
    with np.errstate(all="ignore"), sdpa_kernel(SDPBackend.MATH):
        values = globals()[name](copy.deepcopy(model).train(), x, y, **options)
    return None if values is None else np.asarray(values, dtype=float)


def assert_equals_plain(model, x, y, tolerance, names=QUICK):
    scores = harness.score_model(model, x, y, names)
    for name, score in scores.items():
        plain = compute(name, model, x, y)
        if plain is None:
            assert score.status == "not applicable", name
            continue
        if not np.isfinite(plain).all():
            assert (score.status, math.isnan(score.value)) == ("degenerate", True), name
            continue
        assert score.status == "ok", (name, score.reason)
        if name == "zico":
            # A node's sum is led by its two nearest gradients, whose difference float32 barely resolves.
            # So a few nodes carry the total away, while a fault would move the median node too.
            assert np.median(np.abs(score.nodes - plain)) <= 20 * tolerance
            np.testing.assert_allclose(score.value, plain.sum(), rtol=50 * tolerance)
            np.testing.assert_allclose(score.nodes, plain, rtol=min(1000 * tolerance, 0.5))
            continue
        floor = 0
        if name in ("plain", "grasp"):
            # Their terms all but cancel, so the reference has rounding noise of its own. Allow for that.
            floor = 3 * np.abs(plain - compute(name, model, x, y, gain=3)).sum()
        np.testing.assert_allclose(score.value, plain.sum(), rtol=tolerance, atol=floor, err_msg=name)
        if plain.ndim:
            floor += 1e-6 * tolerance * np.abs(plain).max()
            np.testing.assert_allclose(score.nodes, plain, rtol=tolerance, atol=floor, err_msg=name)
