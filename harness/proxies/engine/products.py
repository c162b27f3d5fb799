"""Counts the multiply-accumulates of one forward pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from harness.proxies.engine.interception import watch, watch_layers
from harness.proxies.engine.subject import Subject

MATRIX_PRODUCTS = (
    *(
        getattr(home, name)
        for home in (torch, Tensor)
        for name in ("matmul", "mm", "bmm", "addmm", "baddbmm")
    ),
    *(torch.einsum, Tensor.__matmul__, Tensor.__rmatmul__),
)


def count_products(subject: Subject, image: Tensor) -> np.ndarray:
    """For each node, with the products that belong to no node and follow it. With no nodes, their sum."""
    state = subject.state()
    weights = subject.weights_in(state) if subject.has_nodes else []
    counts, last = np.zeros(max(1, len(weights))), 0

    def layer(node: int | None, weight: Tensor, output: Tensor) -> Tensor:
        nonlocal last
        last = last if node is None else node
        counts[last] += output.numel() * weight[0].numel()
        return output

    def attention(original: Any, query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        output = original(query, key, *args, **kwargs)
        counts[last] += (query.numel() + output.numel()) * key.shape[-2]
        return output

    def product(original: Any, *args: Any, **kwargs: Any) -> Tensor:
        with FlopCounterMode(display=False) as counter:
            output = original(*args, **kwargs)
        counts[last] += counter.get_total_flops() // 2
        return output

    with (
        watch_layers(subject.own_forwards, weights, layer),
        watch([functional.scaled_dot_product_attention], attention),
        watch(MATRIX_PRODUCTS, product),
    ):
        subject.forward(state, image, training=False)
    return counts if weights else np.array(counts[0])
