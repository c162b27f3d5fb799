"""These tools watch or replace the operations of a forward pass.

They use torch's function modes. A mode sees `torch.relu(x)` as well as `nn.ReLU`, and leaves no hook on the
user's network.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

Handler = Callable[..., Any]
"""A Handler runs in place of a torch function. It gets that function, and then the call's arguments."""

LAYER_FUNCTIONS = (torch.conv1d, torch.conv2d, torch.conv3d, functional.linear)
POOLING_FUNCTIONS = (
    *(functional.adaptive_avg_pool1d, functional.adaptive_avg_pool2d, functional.adaptive_avg_pool3d),
    *(functional.avg_pool1d, functional.avg_pool2d, functional.avg_pool3d),
    *(torch.mean, Tensor.mean),
)
DROPOUT_FUNCTIONS = (functional.dropout, functional.alpha_dropout)


class EagerDispatchMode(TorchDispatchMode):
    """This mode sees torch's basic (ATen) operations, for code that is never compiled."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Tell torch not to shield this mode from its compiler, which would mean importing that."""
        return False


def operation_name(operation: Any) -> str:
    """Return one name for all forms of a basic operation, such as "add" for aten.add_.Tensor.

    An operation from outside torch is named "library::name".
    """
    name = operation.__name__.partition(".")[0].removesuffix("_")
    return name if operation.namespace == "aten" else f"{operation.namespace}::{name}"


def is_global_pooling(input_shape: torch.Size, output_shape: torch.Size) -> bool:
    """Return whether a pooling between these shapes leaves one value for each image and channel."""
    return len(input_shape) > 2 and output_shape[:2] == input_shape[:2] and output_shape[2:].numel() == 1


class Interceptor(TorchFunctionMode):
    """Within `with`, a call of a torch function goes to its handler, if it has one.

    The calls that a handler makes go to the enclosing mode.
    """

    def __init__(self, handlers: Mapping[Any, Handler]) -> None:
        """Take, for each torch function to replace, a handler that gets that function and its arguments."""
        super().__init__()
        self.handlers = handlers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Send one call of a torch function to its handler, or run it unchanged."""
        kwargs = kwargs or {}
        handler = self.handlers.get(func)
        if handler is None:
            return func(*args, **kwargs)
        return handler(func, *args, **kwargs)


def intercept(functions: Iterable[Any], handler: Handler) -> Interceptor:
    """Return a context in which one handler runs in place of each of these torch functions."""
    return Interceptor(dict.fromkeys(functions, handler))


@contextmanager
def watch_layers(
    subclassed_layers: Mapping[nn.Module, int],
    weights: Sequence[Tensor],
    record: Callable[[int | None, Tensor, Tensor], Tensor],
) -> Iterator[None]:
    """Pass the output of each convolution and linear call through record(node, weight, output).

    `node` is the position in `weights` of the call's weight. A subclassed layer may call with a weight that
    it has derived, by standardising it for example, so `subclassed_layers` gives the node of each such layer.
    For any other call, `node` is None.
    """
    node_by_id = {id(weight): node for node, weight in enumerate(weights)}
    running_nodes: list[int] = []  # This is a stack of the subclassed layers whose forward() is under way.

    def run_and_record(original: Any, input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        node = node_by_id.get(id(weight))
        if node is None and running_nodes and weights[running_nodes[-1]].shape == weight.shape:
            node = running_nodes[-1]
        output = original(input, weight, *args, **kwargs)
        return record(node, weight, output)

    def enter_layer(layer: nn.Module, inputs: Any) -> None:
        running_nodes.append(subclassed_layers[layer])

    def leave_layer(layer: nn.Module, inputs: Any, output: Any) -> None:
        running_nodes.pop()

    with (
        forward_hooks(subclassed_layers, before=enter_layer, after=leave_layer),
        intercept(LAYER_FUNCTIONS, run_and_record),
    ):
        yield


def output_channel_axis(weight: Tensor, output: Tensor) -> int:
    """Return the axis of a layer's output channels, which comes just before any spatial axes."""
    spatial_axes = weight.dim() - 2
    return output.dim() - 1 - spatial_axes


@contextmanager
def forward_hooks(
    modules: Iterable[nn.Module], *, before: Callable[..., Any] | None = None, after: Callable[..., Any]
) -> Iterator[None]:
    """Within `with`, each module has `before` as a forward pre-hook, and `after` as a forward hook."""
    with ExitStack() as hooks:
        for module in dict.fromkeys(modules):
            if before:
                hooks.enter_context(module.register_forward_pre_hook(before))
            hooks.enter_context(module.register_forward_hook(after))
        yield
