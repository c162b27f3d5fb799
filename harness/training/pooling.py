"""Keeps channels-last tensors away from padded average pooling on a GPU.

CUDA's channels-last kernel misplaces that gradient in torch 2.11 (pytorch/pytorch#188344).
"""

from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from harness.spaces.layers import WindowMean


def may_pool_with_padding(network: nn.Module) -> bool:
    """Return whether the network has an unguarded padded average pooling, or user code that may call one.

    On a GPU such pooling needs a guard that makes its input contiguous, because CUDA's channels-last kernel
    misplaces the gradient.
    """
    for module in network.modules():
        is_user_code = not type(module).__module__.startswith(("torch.nn.", "harness."))
        if is_user_code:
            return True
        if isinstance(module, WindowMean):  # This layer avoids the faulty kernel by itself.
            continue
        if isinstance(module, nn.AvgPool1d | nn.AvgPool2d) and module.padding not in (0, (0,), (0, 0)):
            return True
    return False


class ContiguousPooling(TorchFunctionMode):
    """Inside this context, every call of torch's average pooling gets a contiguous input."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        """Run an intercepted torch call, and first make the input contiguous if it is average pooling.

        This avoids CUDA's channels-last kernel, which misplaces the gradient of padded pooling.
        """
        kwargs = kwargs or {}
        if func in (functional.avg_pool1d, functional.avg_pool2d):
            if args:
                args = (args[0].contiguous(), *args[1:])
            else:
                kwargs = kwargs | {"input": kwargs["input"].contiguous()}
        return func(*args, **kwargs)
