"""These functions read a network's structure from its modules alone, without running it."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import nn

from harness.proxies.engine.isolation import Slot, unwrapped
from harness.proxies.engine.layers import BatchNormTensors


def registered_tensor_slots(modules: Sequence[nn.Module]) -> list[Slot]:
    """Return (dictionary, name, tensor) for every parameter and buffer that these modules have registered."""
    slots = []
    for module in modules:
        for tensors_by_name in (module._parameters, module._buffers):
            for name, tensor in tensors_by_name.items():
                if tensor is not None:
                    slots.append((tensors_by_name, name, tensor))
    return slots


def batch_norm_tensors(module: nn.Module) -> BatchNormTensors:
    """Return the parameters and running statistics of a batch norm module, or None for any it lacks."""
    tensors_by_name = module._parameters | module._buffers
    return BatchNormTensors(*(tensors_by_name.get(name) for name in BatchNormTensors._fields))


def find_attention_layers(modules: Sequence[nn.Module]) -> list[list[nn.Linear]]:
    """Return the linear layers of each attention module, known as in timm by a child named `qkv`."""
    groups = []
    for module in modules:
        qkv = module._modules.get("qkv")
        if qkv is not None and isinstance(unwrapped(qkv), nn.Linear):
            children = map(unwrapped, module.children())
            groups.append([child for child in children if isinstance(child, nn.Linear)])
    return groups


def find_blocks(model: nn.Module) -> list[nn.Module]:
    """Return the modules in the model's attribute `blocks`, if that is a Sequential or a ModuleList."""
    blocks = getattr(model, "blocks", None)
    if isinstance(blocks, nn.Module):
        blocks = unwrapped(blocks)
    return list(blocks) if isinstance(blocks, nn.Sequential | nn.ModuleList) else []


def count_parameters_by_node(model: nn.Module, node_by_weight_id: Mapping[int, int]) -> np.ndarray:
    """Count the trainable values in each node's weight, and in all that is registered before the next one."""
    counts = np.zeros(len(node_by_weight_id))
    node = 0
    for parameter in model.parameters():
        node = node_by_weight_id.get(id(parameter), node)
        if parameter.requires_grad:
            counts[node] += parameter.numel()
    return counts
