"""Padded average pooling never gets a channels-last tensor off the CPU. The meta device stands for a GPU."""

from types import SimpleNamespace

import cells
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from harness.training.classifier import Classifier
from harness.training.pooling import may_pool_with_padding


class FunctionalPooling(nn.Module):
    def forward(self, images):
        return functional.avg_pool2d(input=images, kernel_size=3, stride=1, padding=1)


@pytest.mark.parametrize(
    "pooling", [nn.AvgPool2d(3, 1, 1), nn.AvgPool2d((1, 3), 1, (0, 1)), FunctionalPooling()]
)
def test_a_users_padded_pooling_gets_its_gradient_from_the_contiguous_kernel(pooling):
    contiguous = []

    class RecordLayouts(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func is torch.ops.aten.avg_pool2d_backward.default:
                contiguous.append(args[1].is_contiguous())
            return func(*args, **kwargs or {})

    space = SimpleNamespace(
        name="mine", is_builtin=False, network_for_images=lambda *_: nn.Sequential(pooling)
    )
    model = Classifier("any", (8, 8, 3), 2, space)
    for device in ("cpu", "meta"):
        images = torch.zeros(2, 3, 8, 8, device=device).to(memory_format=torch.channels_last)
        total = model(images.requires_grad_()).sum()
        with RecordLayouts():
            total.backward()
    assert contiguous == [False, True]


def test_networks_that_are_safe_are_not_slowed_by_the_guard():
    assert not may_pool_with_padding(Classifier(cells.MIXED, (8, 8, 1), 2).network)
    assert not may_pool_with_padding(nn.Sequential(nn.AvgPool2d(2), nn.MaxPool2d(3, 1, 1)))
