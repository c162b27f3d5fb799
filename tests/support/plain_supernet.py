"""A slow, plain supernet that tests check the fast one against. It runs each operation on its own."""

import torch
from torch.nn import functional as F

EDGES = [(0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3)]


def edge_kernel(layers, block, name, source, target):
    """Return one edge's kernel, cut from the wide kernel that all edges from its source share."""
    return layers[f"blocks.{block}.kernels.{name}_from_{source}"].chunk(3 - source)[target - source - 1]


def plain_logits(images, layers, probabilities):
    """Return the logits, given `Supernet.layers` and the (edges, candidates) operation weights."""

    def normalise(x, name=None):
        return F.batch_norm(x, None, None, layers.get(f"{name}.weight"), layers.get(f"{name}.bias"), True)

    def convolve(x, kernel, stride=1):
        return F.conv2d(x.contiguous(), kernel.contiguous(), stride=stride, padding=kernel.shape[-1] // 2)

    def cell(x, block):
        vertices = [x, 0, 0, 0]
        for (source, target), shares in zip(EDGES, probabilities, strict=True):
            x = vertices[source]
            kernels = [edge_kernel(layers, block, f"nor_conv_{k}x{k}", source, target) for k in (1, 3)]
            convolved = [normalise(convolve(x.relu(), kernel)) for kernel in kernels]
            outputs = [torch.zeros_like(x), x, *convolved, F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)]
            vertices[target] = vertices[target] + sum(
                share * y for share, y in zip(shares, outputs, strict=True)
            )
        return vertices[3]

    def reduction(x, name):
        y = x
        for unit, stride in ((f"{name}.residual.0", 2), (f"{name}.residual.1", 1)):
            y = normalise(convolve(y.relu(), layers[f"{unit}.1.weight"], stride), f"{unit}.2")
        return y + convolve(F.avg_pool2d(x, 2, ceil_mode=True), layers[f"{name}.shortcut.1.weight"])

    x = normalise(convolve(images, layers["stem.0.weight"]), "stem.1")
    for block in sorted({int(name.split(".")[1]) for name in layers if name.startswith("blocks")}):
        is_reduction = f"blocks.{block}.shortcut.1.weight" in layers
        x = reduction(x, f"blocks.{block}") if is_reduction else cell(x, block)
    pooled = normalise(x, "head.0").relu().mean((2, 3))
    return F.linear(pooled, layers["head.4.weight"], layers["head.4.bias"])
