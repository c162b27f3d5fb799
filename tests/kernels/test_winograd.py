"""These tests compare Winograd's backward pass with autograd's."""

import pytest
import torch

from harness.kernels import winograd


@pytest.mark.parametrize("shape", [(2, 8, 8, 8), (3, 7, 3, 12)])
def test_the_gradients_equal_autograds(shape):
    images = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(6, shape[1], 3, 3, dtype=torch.float64, requires_grad=True)
    output = torch.conv2d(images, weight, padding=1)
    grad_output = torch.randn_like(output)
    expected = torch.autograd.grad(output, (images, weight), grad_output)
    actual = winograd.backward(grad_output, images, weight, for_input=True, for_weight=True)
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-10)
