"""This backward pass of a 3 × 3, stride-1, padded convolution takes a quarter of the multiplications.

Winograd's F(4 × 4, 3 × 3) (Lavin and Gray, CVPR 2016) writes each 4 × 4 tile of the output as
y = Aᵀ[(G W Gᵀ) ⊙ (Bᵀ x B)]A, where x is a 6 × 6 tile of the input. The matrices A, B and G take the output,
the input and the weight to a domain in which convolution is an elementwise product.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

OUTPUT_TILE = 4
INPUT_TILE = 6
MIN_CHANNELS = 64
"""The transforms pay off only on layers that are at least this wide."""
POINTS = (0, 1, -1, 0.5, -2)
"""With infinity, these are the six points of interpolation. They round less than the common 0, ±1, ±2."""


def is_faster(input: Tensor, weight: Tensor) -> bool:
    """Return whether Winograd's algorithm beats torch's backward pass on this convolution and processor."""
    is_wide = min(weight.shape[:2]) >= MIN_CHANNELS
    # The last tile along each side must be whole, or lack only one pixel.
    fills_tiles = all(-side % OUTPUT_TILE <= 1 for side in input.shape[2:])
    return input.is_cpu and input.dtype.itemsize >= 4 and is_wide and fills_tiles and not _has_slow_matmul()


@cache
def _has_slow_matmul() -> bool:
    """Return whether the processor is an AMD Zen 5 or later, which two of its capabilities show.

    There, MKL's matrix products reach only half the rate of oneDNN's convolutions.
    """
    if not hasattr(torch.cpu, "get_capabilities"):
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("sse4a") and capabilities.get("avx512_vp2intersect"))


def backward(
    grad_output: Tensor, input: Tensor, weight: Tensor, for_input: bool, for_weight: bool
) -> tuple[Tensor | None, Tensor | None]:
    """Return the gradients of a 3 × 3 convolution's input x and weight W, with None for one not wanted.

    With Winograd's matrices A, B and G, and D = A·grad_output·Aᵀ for each tile, the gradients are
    B[(G W Gᵀ) ⊙ D]Bᵀ for the input, and Gᵀ[(Bᵀ x B) ⊙ D]G for the weight.
    """
    batch, in_channels, height, width = input.shape
    a_vertical, b_vertical = _image_transforms(height, input.dtype)
    a_horizontal, b_horizontal = _image_transforms(width, input.dtype)
    g_both_sides = _weight_transform(input.dtype)
    gradient_tiles = _transform_tiles(grad_output, a_vertical, a_horizontal)

    grad_input = grad_weight = None
    if for_input:
        flat_kernels = weight.permute(2, 3, 0, 1).reshape(9, -1)
        weight_tiles = (g_both_sides @ flat_kernels).view(INPUT_TILE**2, -1, in_channels)
        # One matrix product for each of a tile's 36 positions gives ⊙, summed over the output channels.
        tiles_down = len(b_vertical) // INPUT_TILE
        tiles_across = len(b_horizontal) // INPUT_TILE
        tiles = (gradient_tiles @ weight_tiles).view(INPUT_TILE, INPUT_TILE, tiles_down, tiles_across, -1)
        # Transform back to pixels, first along the width and then along the height.
        columns = b_horizontal.T @ tiles.transpose(1, 2).reshape(len(b_vertical), len(b_horizontal), -1)
        pixels = (b_vertical.T @ columns.flatten(1)).view(height, width, batch, in_channels)
        grad_input = pixels.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
    if for_weight:
        products = gradient_tiles.mT @ _transform_tiles(input, b_vertical, b_horizontal)
        grad_weight = (g_both_sides.T @ products.flatten(1)).view(3, 3, -1, in_channels).permute(2, 3, 0, 1)
    return grad_input, grad_weight


def _transform_tiles(images: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """Take each tile of (B, C, H, W) to Winograd's 6 × 6 domain, which gives (36, tiles × B, C).

    `vertical` and `horizontal` are the matrices that transform all the tiles along the height and the width.
    """
    _, channels, height, width = images.shape
    rows = vertical @ images.permute(2, 3, 0, 1).reshape(height, -1)
    transformed = horizontal @ rows.view(len(vertical), width, -1)
    tiles = transformed.view(INPUT_TILE, len(vertical) // INPUT_TILE, INPUT_TILE, -1)
    return tiles.transpose(1, 2).reshape(INPUT_TILE**2, -1, channels)


def _evaluation_matrix(terms: int) -> np.ndarray:
    """Return the (6, terms) matrix that takes a polynomial's coefficients to its values at the six points.

    The value at infinity is the leading coefficient. The points are those at which Winograd's convolution
    interpolates: the five POINTS, and infinity.
    """
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


@cache
def _weight_transform(dtype: torch.dtype) -> Tensor:
    """Return the (36, 9) matrix that takes a flattened 3 × 3 kernel W to Winograd's G W Gᵀ."""
    return torch.tensor(np.kron(_evaluation_matrix(3), _evaluation_matrix(3)), dtype=dtype)


@cache
def _image_transforms(side: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return Winograd's A, for the output, and Bᵀ, for the input, for all the tiles along one side.

    Each has the shape (6 × tiles, side), so one product both cuts a line of pixels into tiles and transforms
    them. The padding is built in.
    """
    tile_count = math.ceil(side / OUTPUT_TILE)
    for_output = np.zeros((INPUT_TILE, tile_count, tile_count * OUTPUT_TILE))
    for_input = np.zeros((INPUT_TILE, tile_count, tile_count * OUTPUT_TILE + 2))
    for tile, start in enumerate(range(0, side, OUTPUT_TILE)):
        for_output[:, tile, start : start + OUTPUT_TILE] = _evaluation_matrix(OUTPUT_TILE)
        for_input[:, tile, start : start + INPUT_TILE] = np.linalg.inv(_evaluation_matrix(INPUT_TILE)).T
    # Padding is zero, so the columns that would multiply it are dropped.
    output_transform = torch.tensor(for_output[..., :side], dtype=dtype).flatten(0, 1)
    input_transform = torch.tensor(for_input[..., 1 : side + 1], dtype=dtype).flatten(0, 1)
    return output_transform, input_transform
