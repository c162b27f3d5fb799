"""This module gives torch's fused attention the second derivative that it lacks."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


class Attention(Function):
    """Attention computes softmax(QKᵀ/√d)·V, without a mask, and keeps no tokens × tokens matrix."""

    @staticmethod
    def forward(ctx: Any, *query_key_value: Tensor) -> Tensor:
        """Run the fused kernel on three tensors (B, heads, tokens, d), and keep its graph for `backward`."""
        ctx.save_for_backward(*query_key_value)
        leaves = [tensor.detach().requires_grad_() for tensor in query_key_value]
        query, key, value = leaves
        with torch.enable_grad(), sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
            output = scaled_dot_product_attention(query, key, value)
        ctx.fused_graph = (output, leaves)
        return output.detach()

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        """Return the gradients of the query, key and value, by a function that is itself differentiable."""
        return _AttentionBackward.apply(ctx.fused_graph, grad_output, *ctx.saved_tensors)


class _AttentionBackward(Function):
    """This is attention's backward pass as an autograd function, so that it can be differentiated again."""

    @staticmethod
    def forward(ctx: Any, fused_graph: Any, grad_output: Tensor, *query_key_value: Tensor) -> Any:
        """Return attention's first derivatives, from the graph that the fused kernel left."""
        ctx.save_for_backward(grad_output, *query_key_value)
        output, leaves = fused_graph
        return torch.autograd.grad(output, leaves, grad_output, retain_graph=True)

    @staticmethod
    def backward(ctx: Any, *grad_of_gradients: Tensor) -> Any:
        """Return attention's second derivatives, by autograd through the unfused formula.

        It takes one image at a time, so that the tokens × tokens matrices stay in the cache.
        """
        results_by_image = []
        for image in range(len(grad_of_gradients[0])):
            leaves = [tensor[image].detach().requires_grad_() for tensor in ctx.saved_tensors]
            grad_output, *query_key_value = leaves
            with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
                output = scaled_dot_product_attention(*query_key_value)
                gradients = torch.autograd.grad(output, query_key_value, grad_output, create_graph=True)
            incoming = [tensor[image] for tensor in grad_of_gradients]
            results_by_image.append(torch.autograd.grad(gradients, leaves, incoming))
        stacked = [torch.stack(results) for results in zip(*results_by_image, strict=True)]
        return None, *stacked
