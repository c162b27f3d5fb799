"""Decides whether a user's network may take the fast path.

It may if every step of its pass is one that the fast path is known to reproduce. Any other network runs on
torch's own kernels, with plain autograd.
"""

from collections import Counter

import torch
from torch.nn import functional

from harness.proxies.engine.interception import DROPOUTS, LAYERS, POOLS
from harness.proxies.engine.trace import PRODUCTS, REARRANGEMENTS, Step, Trace

KNOWN_CALLS = {
    *LAYERS,
    *DROPOUTS,
    *(set(POOLS) - {torch.mean, torch.Tensor.mean}),
    *(functional.batch_norm, functional.scaled_dot_product_attention),
}
"""All of their steps are allowed."""
KNOWN_STEPS = {
    *PRODUCTS,
    *REARRANGEMENTS,
    *("add", "sub", "rsub", "mul", "div", "neg", "addcmul", "pow", "sqrt", "rsqrt", "exp", "clamp"),
    *("relu", "hardtanh", "leaky_relu", "gelu", "silu", "sigmoid", "tanh", "hardswish", "hardsigmoid"),
    *("elu", "mish", "softplus", "_prelu_kernel", "_softmax", "_log_softmax"),
    *("max_pool2d_with_indices", "adaptive_max_pool2d", "constant_pad_nd", "cat", "stack", "index", "roll"),
    *("zeros", "ones", "full", "zeros_like", "ones_like", "new_zeros", "new_empty", "empty", "lift_fresh"),
}
REDUCTIONS = {"mean", "sum", "amax", "var", "std", "linalg_vector_norm"}
NORMALISATIONS = {"native_layer_norm", "native_group_norm", "_fused_rms_norm"}


def is_allowed(trace: Trace) -> bool:
    """Whether all steps are known. If so, nothing but batch norm lets one image affect another."""
    readers = Counter[Step]()
    for step in trace.steps:
        if not _is_known(step, trace.batch_size) or (step.is_in_place and not _may_overwrite(step, readers)):
            return False
        if step.name != "clone":  # Autograd itself copies the input of an in-place SiLU or hardswish.
            readers.update(step.parents)
    return trace.is_differentiated_by_torch and not trace.is_transformed


def _is_known(step: Step, batch_size: int) -> bool:
    if step.from_images and step.value.dtype not in (torch.float32, torch.float64):
        return False
    if step.name == "_to_copy":
        return not step.from_images
    if step.call.function in KNOWN_CALLS or step.name in KNOWN_STEPS:
        return True
    if step.name == "bernoulli":  # A mask with one value an image is the same in any memory layout.
        return step.shape.numel() == batch_size
    if step.name in REDUCTIONS | NORMALISATIONS:
        return not step.from_images or _stays_within_images(step, batch_size)
    return False


def _stays_within_images(step: Step, batch_size: int) -> bool:
    shape = step.parents[0].shape
    if shape[:1] != (batch_size,):
        return False
    if step.name in NORMALISATIONS:
        return True
    axes = next((argument for argument in step.arguments if isinstance(argument, list)), [])
    return bool(axes) and all(axis % len(shape) for axis in axes)


def _may_overwrite(step: Step, readers: Counter[Step]) -> bool:
    """Whether writing to a tensor in place means the same on the fast path."""
    target = step.parents[0]
    if not target.from_images or step.call is target.call:
        return True
    if target.call.function in LAYERS:
        # The fast convolution keeps its output from before the bias.
        is_kept = target.call.function is torch.conv2d and "bias" not in target.call.arguments
        return not (is_kept or readers[target])
    # The memory layout decides whether a reshape is a view, which a write would pass through.
    return not (readers[target] or target.name in REARRANGEMENTS | {"overwritten"})
