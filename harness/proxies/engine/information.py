"""VKDNW's pass: the Fisher information that Gaussian images give on the first value of each parameter."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.proxies.base import NotApplicable
from harness.proxies.engine.fast_path import fast_pooling
from harness.proxies.engine.initialisations import kaiming
from harness.proxies.engine.interception import LAYERS, watch
from harness.proxies.engine.traced_model import TracedModel

MAX_PARAMETERS = 128
SMOOTHING = 0.05
NORMS = (functional.batch_norm, functional.group_norm, functional.layer_norm)
CHANNELS_LAST = (functional.linear, functional.layer_norm)
Affine = Callable[[Tensor | None, Tensor | None], Tensor]
"""A layer's call, as a function of its weight and its bias."""


def fisher_information(subject: TracedModel, like: Tensor, fast: bool) -> np.ndarray:
    """The mean over images of Jᵀ(diag p − ppᵀ)J, with p the smoothed softmax and J the logits' Jacobian.

    That is Σₖ gₖgₖᵀ with gₖ = Jᵀ√pₖ(eₖ − p), so it takes one backward pass a class.
    """
    if not subject.ordinary and not subject.survey(training=False).keeps_batch_first:
        raise NotApplicable("a layer's output does not have the batch as its first axis")
    gaussian = subject.gaussians("vkdnw", fast)
    state, images = kaiming(subject, gaussian), gaussian(like)
    parameters = [state[id(its)] for its in subject.model.parameters() if its.is_floating_point()]
    chosen = [its.requires_grad_() for its in parameters[:MAX_PARAMETERS]]
    by_image = _GradientsByImage(chosen, images)
    with fast_pooling(subject.is_plain), watch(LAYERS, by_image.layer), watch(NORMS, by_image.norm):
        output = subject.forward(state, images, training=False)
    logits = subject.logits(output, training=False)
    if logits.dim() != 2 or len(logits) != len(images) or (classes := logits.shape[1]) < 2:
        raise NotApplicable("it needs one row of two or more logits for each image")
    p = (1 - SMOOTHING) * logits.detach().softmax(1) + SMOOTHING / classes
    information = torch.zeros(len(chosen), len(chosen), dtype=torch.float64)
    for one_hot, root in zip(torch.eye(classes).to(p), p.T.sqrt(), strict=True):
        by_image.gradients.zero_()
        weighted = (logits * root[:, None] * (one_hot - p)).sum()
        unseen = subject.differentiate(state, weighted, [*chosen, *by_image.starts])[: len(chosen)]
        if any(gradient.any() for gradient in unseen):
            raise NotApplicable("a parameter is used outside a convolution, linear layer or normalisation")
        rows = by_image.gradients.cpu().double()
        information += rows @ rows.T
    return information.numpy() / len(images)


class _GradientsByImage:
    """Each value acts on one channel of one output, so its gradient is read there, image by image."""

    def __init__(self, chosen: list[Tensor], images: Tensor) -> None:
        self._row_of = {id(tensor): row for row, tensor in enumerate(chosen)}
        self.gradients = images.new_zeros(len(chosen), len(images))
        """Backward passes add to it."""
        self.starts: list[Tensor] = []
        """The outputs at which the graph begins."""

    def layer(
        self, call: Any, input: Tensor, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Tensor:
        return self._watch(call, lambda w, b: call(input, w, b, *args, **kwargs), weight, bias)

    def norm(
        self, call: Any, *args: Any, weight: Tensor | None, bias: Tensor | None, **kwargs: Any
    ) -> Tensor:
        if kwargs.get("training"):
            raise NotApplicable("a batch norm keeps no running statistics")
        return self._watch(call, lambda w, b: call(*args, weight=w, bias=b, **kwargs), weight, bias)

    def _watch(self, call: Any, affine: Affine, weight: Tensor | None, bias: Tensor | None) -> Tensor:
        rows, axis = self._row_of, -1 if call in CHANNELS_LAST else 1
        output = affine(
            *(its.detach() if its is not None and id(its) in rows else its for its in (weight, bias))
        )
        slopes = {}
        if bias is not None and id(bias) in rows:
            slopes[rows[id(bias)]] = _first_alone(bias)[..., :1]
        if weight is not None and id(weight) in rows:
            with torch.no_grad():
                slopes[rows[id(weight)]] = affine(_first_alone(weight), None).narrow(axis, 0, 1).clone()
        if not slopes:
            return output
        if output.dim() < 2 or len(output) != self.gradients.shape[1]:
            raise NotApplicable("a layer's output does not have the batch as its first axis")
        if not output.requires_grad:
            self.starts.append(output.requires_grad_())
        if output.is_leaf or output._is_view():  # It may yet be changed in place.
            output = output.clone()
        output.register_hook(partial(_add, self.gradients, slopes, axis))
        return output


def _first_alone(like: Tensor) -> Tensor:
    unit = torch.zeros_like(like)
    unit[(0,) * unit.dim()] = 1
    return unit


def _add(gradients: Tensor, slopes: dict[int, Tensor], axis: int, of_output: Tensor) -> None:
    channel = of_output.narrow(axis, 0, 1)
    for row, slope in slopes.items():
        gradients[row] += (channel * slope).flatten(1).sum(1)
