"""These tests compare the fused convolutions, up to their second derivatives, with autograd in float64."""

import pytest
import torch

from harness.kernels import fused_convolution
from harness.kernels.convolution import Convolution, GradientRequest
from harness.kernels.convolution_settings import SAME_SIZE_3X3, ConvolutionSettings
from harness.kernels.exact_convolution import convolve_exactly
from harness.kernels.features import Features, repeat_along_row

pytestmark = pytest.mark.usefixtures("one_thread")
SETTINGS = {1: ConvolutionSettings((1, 1), (0, 0), (1, 1), groups=1), 3: SAME_SIZE_3X3}


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def random_images(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= 1e-5 * expected.abs().max()


def derivatives(output, images, weight, grad_output, directions):
    """Return both gradients, and then backpropagate `directions` from them to grad_output and the images."""
    gradients = torch.autograd.grad(output, (images, weight), grad_output, create_graph=True)
    return *gradients, *torch.autograd.grad(gradients, (grad_output, images), directions)


SHAPES = [
    ((2, 16, 8, 8), 16),
    ((3, 32, 5, 11), 16),
    ((29, 16, 7, 3), 48),
    ((1, 16, 1, 1), 32),
    ((1, 16, 2, 201), 16),
]


@pytest.mark.parametrize(
    ("shape", "outputs", "kernel", "stride", "padding"),
    [
        *[(*case, (side, side), (1, 1), (side // 2, side // 2)) for case in SHAPES for side in (1, 3)],
        ((3, 16, 8, 7), 32, (3, 3), (2, 2), (1, 1)),
        ((2, 16, 9, 2), 16, (4, 2), (3, 1), (0, 0)),
        ((5, 32, 6, 9), 16, (1, 5), (1, 2), (2, 3)),
        ((2, 16, 5, 5), 16, (1, 1), (2, 2), (0, 0)),
    ],
    ids=str,
)
def test_a_convolution_with_its_relu_equals_autograds(shape, outputs, kernel, stride, padding):
    settings = ConvolutionSettings(stride, padding, (1, 1), groups=1)
    images = random_images(*shape).requires_grad_()
    weight = random_images(outputs, shape[1], *kernel).requires_grad_()
    grad_output = random_images(*settings.output_shape(images.shape, weight.shape)).requires_grad_()
    directions = (torch.randn_like(images), torch.randn_like(weight))
    assert fused_convolution.reads_features(settings, images, weight)

    # The formula stands for a batch norm, so the gradient is that of the normalised images.
    gain, offset = torch.randn(2, shape[1], 1, 1)
    formula = repeat_along_row(images, gain.flatten(), offset.flatten(), torch.zeros(shape[1]))
    normalised = (images.double() * gain + offset).detach().requires_grad_()
    output = Convolution.apply(
        images, weight, settings, GradientRequest(), Features.of(images).with_formula(formula)
    )
    expected_output = settings.convolve(normalised.relu(), weight.double())

    assert_close(output, expected_output)
    actual = derivatives(output, images, weight, grad_output, directions)
    expected = derivatives(expected_output, normalised, weight, grad_output, directions)
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize(("kernel", "inputs", "outputs"), [(1, 32, 16), (3, 16, 32), (3, 67, 85)])
@pytest.mark.parametrize("wanted", [(True, False), (False, True), (True, True)])
def test_only_the_wanted_gradients_are_returned(kernel, inputs, outputs, wanted):
    tensors = random_images(2, outputs, 6, 5), random_images(2, inputs, 6, 5)
    weight = random_images(outputs, inputs, kernel, kernel)
    actual = fused_convolution.backward(SETTINGS[kernel], *tensors, weight, *wanted)
    expected = SETTINGS[kernel].backward(*(tensor.double() for tensor in (*tensors, weight)), True, True)
    for gradient, expected_gradient, is_wanted in zip(actual, expected, wanted, strict=True):
        if is_wanted:
            assert_close(gradient, expected_gradient)
        else:
            assert gradient is None


@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel", "stride", "padding"),
    [
        (3, 16, (3, 3), 1, 1),
        (16, 16, (3, 3), 1, 1),
        (32, 64, (3, 3), 2, 1),
        (24, 16, (3, 5), 2, 0),
        (16, 24, (3, 3), 1, 1),
    ],
)
def test_the_forward_pass_rounds_as_torchs_contiguous_kernel(inputs, outputs, kernel, stride, padding):
    settings = ConvolutionSettings((stride, 1), (padding, padding), (1, 1), groups=1)
    images, weight = random_images(4, inputs, 9, 7), random_images(outputs, inputs, *kernel)
    expected = settings.convolve(images.relu().contiguous(), weight.contiguous())
    assert torch.equal(convolve_exactly(settings, Features.of(images).rectified(), weight), expected)


def test_features_whose_source_was_overwritten_are_refused():
    images = random_images(1, 2, 3, 3)
    features = Features.of(images).rectified()
    images.neg_()
    with pytest.raises(RuntimeError, match="writes to the input"):
        features.evaluate()


@pytest.mark.parametrize("channels", [2, 4, 7])
def test_a_narrow_strided_projection_has_its_gradients_and_does_not_crash(channels):
    settings = ConvolutionSettings((2, 2), (0, 0), (1, 1), groups=1)
    input, weight = random_images(4, channels, 16, 16), random_images(2 * channels, channels, 1, 1)
    grad_output = random_images(4, 2 * channels, 8, 8)
    grad_input, grad_weight = settings.backward(grad_output, input, weight, True, True)
    expected_weight = torch.einsum("bohw,bihw->oi", grad_output, input[..., ::2, ::2])
    assert_close(grad_weight[..., 0, 0], expected_weight)
    assert_close(grad_input[..., ::2, ::2], torch.einsum("bohw,oi->bihw", grad_output, weight[..., 0, 0]))
