"""These functions count the multiply-accumulates of one forward pass."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from harness.proxies.base import NotApplicable
from harness.proxies.engine.interception import LAYER_FUNCTIONS, intercept, watch_layers
from harness.proxies.engine.layers import OTHER_PRODUCT_TYPES, is_transposed_convolution, weight_uses
from harness.proxies.engine.trace import Step
from harness.proxies.engine.traced_model import TracedModel

UNCOUNTED_PRODUCTS = {"_trilinear", "addbmm", "mkldnn_rnn_layer", "_cudnn_rnn", "conv_tbc", "_sparse_addmm"}
"""These operations are neither convolutions nor products of two dense matrices, and have no formula here."""


class Product(NamedTuple):
    """A Product is one convolution or matrix product of a forward pass."""

    node: int | None
    """The product multiplies by this node's weight. Attention's products, for example, have no node."""
    multiply_accumulates: int


def count_multiply_accumulates(network: TracedModel, image: Tensor) -> np.ndarray:
    """Count each node's multiply-accumulates on a batch of one image.

    A product that has no node counts towards the node that ran before it. If the network has no nodes, the
    result is the total alone.
    """
    products: Iterable[Product]
    products = _watched_products(network, image) if network.is_builtin else _traced_products(network, image)
    counts = np.zeros(len(network.weights) if network.has_nodes else 1)
    current_node = 0
    for product in products:
        if product.node is not None:
            current_node = product.node
        counts[current_node] += product.multiply_accumulates
    return counts if network.has_nodes else np.array(counts[0])


def _watched_products(network: TracedModel, image: Tensor) -> list[Product]:
    """List the products of a built-in network by watching its layers and its attention.

    Such a network has no other products, and watching is quicker than tracing.
    """
    copies = network.copy_tensors()
    products = []

    def count_layer(node: int | None, weight: Tensor, output: Tensor) -> Tensor:
        fan_in = weight[0].numel()
        products.append(Product(node, output.numel() * fan_in))
        return output

    def count_attention(original: Any, query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        output = original(query, key, *args, **kwargs)
        # Each value of the query, and each value of the output, takes one multiplication per key token.
        products.append(Product(None, (query.numel() + output.numel()) * key.shape[-2]))
        return output

    with (
        watch_layers(network.subclassed_layers, network.weights_in(copies), count_layer),
        intercept([functional.scaled_dot_product_attention], count_attention),
    ):
        network.forward(copies, image, training=False)
    return products


def _traced_products(network: TracedModel, image: Tensor) -> Iterator[Product]:
    """Yield the products in a trace of a user's network. Raise NotApplicable if one cannot be counted."""
    for module in network.modules:
        if isinstance(module, OTHER_PRODUCT_TYPES):
            raise NotApplicable(f"the work of {type(module).__name__} is not counted")
    node_by_id = network.node_by_weight_id() if network.has_nodes else {}
    with network.explaining_failure(), network.tracing(image, training=False) as (trace, _):
        network.model(image)

    weight_by_step = {use.step: use.weight for use in weight_uses(trace)}
    for step in trace.steps:
        if (
            step.name in UNCOUNTED_PRODUCTS
            or is_transposed_convolution(step)
            or _is_foreign_layer(step, node_by_id)
        ):
            raise NotApplicable(f"the work of the operation {step.name} is not counted")
        if step in weight_by_step:
            parameter_ids = map(id, weight_by_step[step].parameters())
            node = next((node_by_id[key] for key in parameter_ids if key in node_by_id), None)
            yield Product(node, _multiply_accumulates(step))
        # A product of weights alone, as in spectral_norm, need not be repeated for each image.
        elif step.factors and (step.call.function in LAYER_FUNCTIONS or not step.from_weights_only):
            yield Product(None, _multiply_accumulates(step))


def _is_foreign_layer(step: Step, node_by_id: dict[int, int]) -> bool:
    """Return whether an operation from outside torch, named "library::name", uses a node's weight.

    Such an operation acts as a layer on the images, but there is no formula for its FLOPs.
    """
    if "::" not in step.name or not step.depends_on_images:
        return False
    return any(id(parent.before_rearranging.model_tensor) in node_by_id for parent in step.parents)


def _multiply_accumulates(step: Step) -> int:
    """Count the multiply-accumulates of one traced convolution or matrix product.

    `step.factors` are the two tensors that it multiplies, such as a convolution's input and kernel.
    """
    if not step.factors:  # It is written as the sum of an elementwise product.
        return step.parents[0].shape.numel()
    first, second = step.factors
    terms_per_output = second.shape[1:].numel() if step.name == "convolution" else first.shape[-1]
    return step.shape.numel() * terms_per_output
