"""Proxies with one value a node. W is a layer's weight and g the loss's gradient with respect to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harness.proxies.base import NotApplicable

if TYPE_CHECKING:
    from torch import Tensor

    from harness.proxies.engine.probe import Probe


def params(probe: Probe) -> np.ndarray:
    """Trainable values. Those of a normalisation layer count towards the node before it."""
    return probe.subject.parameter_counts()


def flops(probe: Probe) -> np.ndarray:
    """Multiply-accumulates for one image, as NAS-Bench-201 counts them, and those of attention."""
    return probe.products()


def l2_norm(probe: Probe) -> np.ndarray:
    """‖W‖₂"""
    return probe.collect(w.double().norm() for w in probe.subject.weights)


def plain(probe: Probe) -> np.ndarray:
    """Σ W ⊙ g"""
    return probe.collect((w * g).sum() for w, g in probe.batch.gradients)


def grad_norm(probe: Probe) -> np.ndarray:
    """‖g‖₂"""
    return probe.collect(g.double().norm() for _, g in probe.batch.gradients)


def snip(probe: Probe) -> np.ndarray:
    """Σ |W ⊙ g|"""
    return probe.collect((w * g).abs().sum() for w, g in probe.batch.gradients)


def grasp(probe: Probe) -> np.ndarray:
    """−Σ W ⊙ Hg, with H the Hessian of the loss."""
    return -probe.collect(probe.batch.curvatures)


def fisher(probe: Probe) -> np.ndarray:
    """fan-in · Σ_channels ½ mean_images (Σ_positions a ⊙ ∂loss/∂a)², with a the layer's output."""
    layers = zip(probe.subject.weights, probe.batch.channel_saliences, strict=True)
    return probe.collect(w[0].numel() * 0.5 * s.double().square().mean(0).sum() for w, s in layers)


def synflow(probe: Probe) -> np.ndarray:
    """Σ |W ⊙ ∂R/∂W|, with R the summed logits of |network| on an image of ones, without batch norm."""
    return probe.collect((w * g).abs().sum() for w, g in probe.synaptic_flow(batch_norm=False))


def synflow_bn(probe: Probe) -> np.ndarray:
    """synflow with batch norm left on, as ParZC's features have it."""
    return probe.collect((w * g).abs().sum() for w, g in probe.synaptic_flow(batch_norm=True))


def zico(probe: Probe) -> np.ndarray:
    """ln Σ mean|g| / std(g) over the two halves of the batch. A weight with no spread adds nothing."""
    sums = probe.collect(
        ((a.abs() + b.abs()) / (a - b).abs()).where(a != b, 0).sum() for a, b in probe.gradients_by_half()
    )
    return np.log(np.where(sums == 0, 1, sums))


def dss(probe: Probe) -> np.ndarray:
    """With synflow's R: ‖W‖·‖∂R/∂W‖ in nuclear norms for attention, synflow for other linear layers."""
    if not (groups := probe.subject.attention_layers):
        raise NotApplicable("the network has no attention with a linear layer named qkv")
    if any(len(group) != 2 for group in groups):
        raise NotApplicable("the output projection must be the only linear layer beside the one named qkv")
    attention = {id(layer._parameters.get("weight")) for group in groups for layer in group}

    def value(original: Tensor, w: Tensor, g: Tensor) -> Tensor:
        if id(original) in attention:
            return w.norm("nuc") * g.norm("nuc")
        return (w * g).abs().sum() * (w.dim() == 2)

    flow = zip(probe.subject.weights, probe.synaptic_flow(batch_norm=False), strict=True)
    return probe.collect(value(original, w, g) for original, (w, g) in flow)
