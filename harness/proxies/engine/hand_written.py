"""Notices activations that are written out as arithmetic, which the proxies would otherwise misread."""

from itertools import compress

import torch
from torch import Tensor

from harness.proxies.engine.rectifiers import RELUS, SUSPECTS, cuts_at_zero, rectifies
from harness.proxies.engine.trace import REARRANGEMENTS, Step, Trace, ancestors

ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "neg", "addcmul", "pow", "clone", "_to_copy", "detach"}
COMPARISONS = {"gt", "ge", "lt", "le", "heaviside", "sign"}
SMOOTH = {
    *("sigmoid", "tanh", "erf", "erfc", "exp", "expm1", "log", "log1p", "reciprocal", "softplus"),
    *("gelu", "silu", "mish", "special_ndtr", "hardsigmoid"),
}
"""Functions with no kink at zero."""
NAMED_ACTIVATIONS = RELUS | {
    *("tanh", "hardtanh", "hardsigmoid", "hardswish", "softplus", "gelu", "silu", "mish", "elu"),
}
ELEMENTWISE = ARITHMETIC | SMOOTH | NAMED_ACTIVATIONS | SUSPECTS
KEEP_LOGITS = {
    *REARRANGEMENTS,
    *RELUS,
    *("add", "sub", "rsub", "neg", "mean", "sum", "cat", "stack", "index", "amax", "max", "overwritten"),
    *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "max_pool2d_with_indices", "adaptive_max_pool2d"),
    *("upsample_nearest2d", "upsample_bilinear2d", "constant_pad_nd", "as_strided", "gelu", "silu"),
    *("native_batch_norm", "cudnn_batch_norm", "native_layer_norm", "native_group_norm", "native_dropout"),
}
"""No softmax or sigmoid can be made of these operations."""


def may_be_squashed(output: Step) -> bool:
    """Whether the steps after the last layer could be a softmax, a sigmoid or the logarithm of one."""
    values = output.value
    if output.source.name in NAMED_ACTIVATIONS or not values.numel():
        return False
    tail = ancestors([output], stop=lambda step: bool(step.factors) or not step.from_images)
    if all(step.name in KEEP_LOGITS or step.name == "images" or step.is_scaling for step in tail):
        return False
    return bool(((values.min() >= 0) & (values.max() <= 1)) | (values.max() <= 0))


def has_unknown_activation(trace: Trace, smooth_counts: bool) -> bool:
    """Whether the count of rectifiers could be wrong, or that of GELUs and SiLUs if `smooth_counts`.

    An activation is a function of one tensor, value by value, that is positive just where its input is.
    """
    if any(map(_is_uncounted_rectifier, _non_negative_steps(trace))):
        return True
    # For each step: the chain of steps that every path to it passes, since the last one that mixed values.
    chains: dict[Step, list[Step]] = {}
    for step in trace.steps:
        if not (step.from_images and _is_elementwise(step)):
            continue
        if _is_named_rectifier(step) and _is_shifted(step.parents[0]):
            return True  # It is part of a hardsigmoid or a hardswish.
        if cuts_at_zero(step.name, step.arguments) and len(step.shape) < 2:
            return True  # The images cannot be told apart in it.
        if _keeps_negative_part(step):
            return True  # It is part of a rectifier, as in -(-x).clamp(max=0), or of an ELU.
        paths = [chains.get(parent, [parent]) for parent in dict.fromkeys(step.image_parents)]
        shared = [steps[0] for steps in zip(*paths, strict=False) if len(set(steps)) == 1]
        chains[step] = [*shared, step]
        if len(paths) > 1 and shared and _is_miscounted(shared[-1], step, smooth_counts):
            return True
    return False


def _non_negative_steps(trace: Trace) -> list[Step]:
    """Return the steps that compute features with no negative value. A GPU is waited for only once."""
    steps = [
        step
        for step in trace.steps
        if step.from_images and step.name not in REARRANGEMENTS
        if step.value.is_floating_point() and step.value.numel()
    ]
    if not steps:
        return []
    device = steps[0].value.device
    flags = torch.stack([(step.value.min() >= 0).to(device) for step in steps]).tolist()
    return list(compress(steps, flags))


def _is_uncounted_rectifier(step: Step) -> bool:
    """Whether a non-negative step gives max(x, 0) of earlier features x, and no step between is counted."""
    values = step.value
    if _is_counted(step):
        return False
    if _tests_signs(step) and any(torch.equal(x.value, values) for x in step.image_parents):
        return True  # Its input has no negative value, so the values do not show what it does.
    if values.min() > 0:
        return False
    uncounted = ancestors([step], stop=lambda x: bool(x.factors) or not x.from_images or _is_counted(x))
    inputs = {x for later in uncounted for x in later.image_parents}
    if any(_is_counted(x) and torch.equal(x.value, values) for x in inputs):
        return False  # It only passes a rectifier's output on, as a sum with DARTS's zero operation does.
    return any(rectifies(x.value, values) for x in inputs)


def _tests_signs(step: Step) -> bool:
    """Whether it takes a maximum with zeros, or masks features by a comparison of those same features."""
    if step.name in ("maximum", "fmax", "clamp", "clamp_min"):
        return any(not (parent.from_images or parent.value.any()) for parent in step.parents)
    if step.name not in SUSPECTS:
        return False
    features = {x.source for x in step.image_parents if x.value.is_floating_point()}
    mask = ancestors(step.parents, stop=lambda x: not (x.from_images and _is_elementwise(x)))
    return any(x.name in COMPARISONS and x.parents[0].source in features for x in mask)


def _is_miscounted(start: Step, end: Step, smooth_counts: bool) -> bool:
    between = ancestors([end], stop=lambda step: step is start or not step.from_images)
    functions = {step.name for step in between} - ARITHMETIC
    if not (functions and _same_signs(start.value, end.value) and (start.value < 0).any()):
        return False
    if functions <= SMOOTH:
        return smooth_counts
    counted = [step for step in between if _is_counted(step)]
    return bool(functions & SMOOTH) or len(counted) != 1 or not _same_signs(start.value, counted[0].value)


def _is_elementwise(step: Step) -> bool:
    is_elementwise = step.is_pointwise or step.name in ELEMENTWISE
    return is_elementwise and all(parent.shape == step.shape for parent in step.image_parents)


def _is_named_rectifier(step: Step) -> bool:
    return step.name in RELUS or cuts_at_zero(step.name, step.arguments)


def _is_counted(step: Step) -> bool:
    """Whether `watch_rectifiers` takes this step for a rectifier."""
    if _is_named_rectifier(step):
        return True
    return step.name in SUSPECTS and any(rectifies(x.value, step.value) for x in step.image_parents)


def _keeps_negative_part(step: Step) -> bool:
    cuts = step.name in ("clamp", "clamp_max", "minimum", "fmin")
    return cuts and any(rectifies(-x.value, -step.value) for x in step.image_parents)


def _is_shifted(step: Step) -> bool:
    """Whether a number was added to the features, as in relu6(x + 3)."""
    while step.is_scaling:
        (step,) = step.image_parents
    if step.name not in ("add", "sub") or len(step.parents) != 1:
        return False
    return any(isinstance(argument, int | float) and argument != 0 for argument in step.arguments)


def _same_signs(first: Tensor, second: Tensor) -> bool:
    return torch.equal(first > 0, second > 0)
