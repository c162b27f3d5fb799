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
    """Whether it has a padded pooling layer that does not guard itself, or user code that may call one."""
    for module in network.modules():
        if not type(module).__module__.startswith(("torch.nn.", "harness.")):
            return True
        is_pooling = isinstance(module, nn.AvgPool1d | nn.AvgPool2d) and not isinstance(module, WindowMean)
        if is_pooling and module.padding not in (0, (0,), (0, 0)):
            return True
    return False


class ContiguousPooling(TorchFunctionMode):
    """Within it, every average pooling gets a contiguous input."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (functional.avg_pool1d, functional.avg_pool2d):
            if args:
                args = (args[0].contiguous(), *args[1:])
            else:
                kwargs = kwargs | {"input": kwargs["input"].contiguous()}
        return func(*args, **kwargs)
