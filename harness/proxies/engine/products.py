"""Counts the multiply-accumulates of one forward pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from harness.proxies.base import NotApplicable
from harness.proxies.engine.interception import LAYERS, watch, watch_layers
from harness.proxies.engine.layers import OTHER_PRODUCT_TYPES, is_transposed_convolution, weight_uses
from harness.proxies.engine.trace import Step
from harness.proxies.engine.traced_model import TracedModel

UNCOUNTED = {"_trilinear", "addbmm", "mkldnn_rnn_layer", "_cudnn_rnn", "conv_tbc", "_sparse_addmm"}
"""Products other than convolutions and those of two dense matrices."""
Product = tuple[int | None, int]
"""The node whose weight it multiplies by, if any, and its multiply-accumulates."""


def count_products(subject: TracedModel, image: Tensor) -> np.ndarray:
    """For each node, with the products that belong to no node and follow it. With no nodes, their sum."""
    products = _of_layers(subject, image) if subject.ordinary else _of_traced_steps(subject, image)
    counts, last = np.zeros(len(subject.weights) if subject.has_nodes else 1), 0
    for node, count in products:
        last = last if node is None else node
        counts[last] += count
    return counts if subject.has_nodes else np.array(counts[0])


def _of_layers(subject: TracedModel, image: Tensor) -> list[Product]:
    """An ordinary network has no products but its layers' and attention's, which are quicker to watch."""
    state, products = subject.state(), list[Product]()

    def layer(node: int | None, weight: Tensor, output: Tensor) -> Tensor:
        products.append((node, output.numel() * weight[0].numel()))
        return output

    def attention(original: Any, query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        output = original(query, key, *args, **kwargs)
        products.append((None, (query.numel() + output.numel()) * key.shape[-2]))
        return output

    with (
        watch_layers(subject.own_forwards, subject.weights_in(state), layer),
        watch([functional.scaled_dot_product_attention], attention),
    ):
        subject.forward(state, image, training=False)
    return products


def _of_traced_steps(subject: TracedModel, image: Tensor) -> Iterator[Product]:
    for module in subject.modules:
        if isinstance(module, OTHER_PRODUCT_TYPES):
            raise NotApplicable(f"the work of {type(module).__name__} is not counted")
    node_of = {id(weight): node for node, weight in enumerate(subject.weights)} if subject.has_nodes else {}
    with subject.explaining_failure(), subject.tracing_steps(image, training=False) as (trace, _):
        subject.model(image)
    weights = {use.step: use.weight for use in weight_uses(trace)}
    for step in trace.steps:
        if step.name in UNCOUNTED or is_transposed_convolution(step) or _hides_a_layer(step, node_of):
            raise NotApplicable(f"the work of the operation {step.name} is not counted")
        # A product of weights alone, as in spectral_norm, need not be repeated for each image.
        if step in weights or (step.factors and (step.call.function in LAYERS or not step.from_weights)):
            parameters = weights[step].parameters() if step in weights else []
            yield next((node_of[id(p)] for p in parameters if id(p) in node_of), None), _count(step)


def _hides_a_layer(step: Step, node_of: dict[int, int]) -> bool:
    """Whether an operation from outside torch combines features with a layer's weight."""
    return "::" in step.name and step.from_images and any(id(x.source.held) in node_of for x in step.parents)


def _count(step: Step) -> int:
    if not step.factors:  # It is the sum of an elementwise product.
        return step.parents[0].shape.numel()
    first, second = step.factors
    terms = second.shape[1:].numel() if step.name == "convolution" else first.shape[-1]
    return step.shape.numel() * terms
