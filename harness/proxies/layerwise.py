"""The proxies that give one value per node, that is, per convolution or linear layer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harness.proxies.base import NotApplicable

if TYPE_CHECKING:
    from harness.proxies.engine.probe import Probe


def params(probe: Probe) -> np.ndarray:
    """Count each node's trainable parameters. A normalisation layer counts towards the node before it."""
    return probe.network.parameter_counts()


def flops(probe: Probe) -> np.ndarray:
    """Count each node's multiply-accumulates for one image, as NAS-Bench-201 does, and add attention's."""
    return probe.multiply_accumulates()


def l2_norm(probe: Probe) -> np.ndarray:
    """Return the Euclidean norm of each node's weight."""
    return probe.to_array(weight.double().norm() for weight in probe.network.weights)


def plain(probe: Probe) -> np.ndarray:
    """Return Σ W ⊙ ∂loss/∂W for each node's weight W."""
    return probe.to_array((weight * gradient).sum() for weight, gradient in probe.batch.weights_and_gradients)


def grad_norm(probe: Probe) -> np.ndarray:
    """Return the Euclidean norm of ∂loss/∂W for each node's weight W."""
    return probe.to_array(gradient.double().norm() for _, gradient in probe.batch.weights_and_gradients)


def snip(probe: Probe) -> np.ndarray:
    """Return Σ |W ⊙ ∂loss/∂W| for each node's weight W."""
    pairs = probe.batch.weights_and_gradients
    return probe.to_array((weight * gradient).abs().sum() for weight, gradient in pairs)


def grasp(probe: Probe) -> np.ndarray:
    """Return −Σ W ⊙ Hg for each node's weight W, where H is the Hessian of the loss and g its gradient."""
    return -probe.to_array(probe.batch.curvatures)


def fisher(probe: Probe) -> np.ndarray:
    """Return fan-in · Σ_channels ½ mean_images (Σ_positions a ⊙ ∂loss/∂a)² for each node's output a."""
    values = []
    for weight, saliences in zip(probe.network.weights, probe.batch.channel_saliences, strict=True):
        fan_in = weight[0].numel()
        values.append(fan_in * 0.5 * saliences.double().square().mean(0).sum())
    return probe.to_array(values)


def synflow(probe: Probe) -> np.ndarray:
    """Return Σ |W ⊙ ∂R/∂W| for each node's weight W.

    R is the sum of the logits for an image of ones, with every weight made positive and batch norm removed.
    """
    pairs = probe.synflow_gradients(keep_batch_norm=False)
    return probe.to_array((weight * gradient).abs().sum() for weight, gradient in pairs)


def synflow_bn(probe: Probe) -> np.ndarray:
    """Return synflow with batch norm left in the network, which is the form that ParZC's features use."""
    pairs = probe.synflow_gradients(keep_batch_norm=True)
    return probe.to_array((weight * gradient).abs().sum() for weight, gradient in pairs)


def zico(probe: Probe) -> np.ndarray:
    """Return ln Σ mean|g| / std(g) for each node, over the gradients g on the two halves of the batch.

    A weight whose two gradients are equal adds nothing to the sum. A node whose sum is zero scores zero.
    """
    node_sums = []
    for first, second in probe.gradients_by_half():
        # For two samples, the mean and the standard deviation both have a factor ½, which cancels.
        ratios = (first.abs() + second.abs()) / (first - second).abs()
        node_sums.append(ratios.where(first != second, 0).sum())
    sums = probe.to_array(node_sums)
    return np.log(np.where(sums == 0, 1, sums))


def dss(probe: Probe) -> np.ndarray:
    """Return each node's DSS indicator, a variant of synflow for transformers.

    With synflow's objective R, an attention layer scores ‖W‖·‖∂R/∂W‖ in nuclear norms. Any other linear layer
    scores its synflow, and a convolution scores zero.
    """
    attention_groups = probe.network.attention_layers
    if not attention_groups:
        raise NotApplicable("the network has no attention with a linear layer named qkv")
    if any(len(group) != 2 for group in attention_groups):
        raise NotApplicable("the output projection must be the only linear layer beside the one named qkv")
    attention_ids = {id(layer._parameters.get("weight")) for group in attention_groups for layer in group}
    is_attention = [id(weight) in attention_ids for weight in probe.network.weights]

    values = []
    for node, (weight, gradient) in enumerate(probe.synflow_gradients(keep_batch_norm=False)):
        if is_attention[node]:
            values.append(weight.norm("nuc") * gradient.norm("nuc"))
        elif weight.dim() == 2:
            values.append((weight * gradient).abs().sum())
        else:
            values.append(weight.new_zeros(()))
    return probe.to_array(values)
