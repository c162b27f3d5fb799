"""The adjoints of a 3 × 3, stride-1, padded convolution with a quarter of the multiplications.

Winograd's F(4 × 4, 3 × 3) (Lavin and Gray, CVPR 2016) writes each 4 × 4 tile of the output as
y = Aᵀ[(G W Gᵀ) ⊙ (Bᵀ x B)]A. With D = A dy Aᵀ, the adjoints are then
dx = B[(G W Gᵀ) ⊙ D]Bᵀ and dW = Gᵀ[(Bᵀ x B) ⊙ D]G. The transforms only pay off on wide layers.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

TILE, SPAN = 4, 6
MIN_CHANNELS = 64
# With infinity, six points of interpolation. These round less than the usual 0, ±1, ±2.
POINTS = (0, 1, -1, 0.5, -2)


def pays_off(x: Tensor, weight: Tensor) -> bool:
    """On wide layers whose last tile is whole, or lacks one pixel."""
    wide = min(weight.shape[:2]) >= MIN_CHANNELS
    whole = all(-side % TILE <= 1 for side in x.shape[2:])
    return x.is_cpu and x.dtype.itemsize >= 4 and wide and whole and not _products_lag()


@cache
def _products_lag() -> bool:
    """From AMD's Zen 5 on, MKL's matrix products reach half the rate of oneDNN's convolutions."""
    flags: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(flags.get("sse4a") and flags.get("avx512_vp2intersect"))


def adjoints(dy: Tensor, x: Tensor, weight: Tensor, of_x: bool, of_weight: bool) -> tuple[Tensor | None, ...]:
    """(dx, dW), with None for one that is not asked for."""
    batch, inputs, height, width = x.shape
    (a_high, b_high), (a_wide, b_wide) = (_image_transforms(side, x.dtype) for side in (height, width))
    g = _weight_transform(x.dtype)
    d = _to_tiles(dy, a_high, a_wide)
    dx = dw = None
    if of_x:
        filters = (g @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(SPAN**2, -1, inputs)
        tiles = (d @ filters).view(SPAN, SPAN, len(b_high) // SPAN, len(b_wide) // SPAN, -1).transpose(1, 2)
        columns = b_wide.T @ tiles.reshape(len(b_high), len(b_wide), -1)
        dx = (b_high.T @ columns.flatten(1)).view(height, width, batch, inputs).permute(2, 3, 0, 1)
        dx = dx.contiguous(memory_format=torch.channels_last)
    if of_weight:
        products = d.mT @ _to_tiles(x, b_high, b_wide)
        dw = (g.T @ products.flatten(1)).view(3, 3, -1, inputs).permute(2, 3, 0, 1)
    return dx, dw


def _to_tiles(x: Tensor, high: Tensor, wide: Tensor) -> Tensor:
    """(B, C, H, W) to (36, tiles × B, C)."""
    _, channels, height, width = x.shape
    rows = high @ x.permute(2, 3, 0, 1).reshape(height, -1)
    tiles = (wide @ rows.view(len(high), width, -1)).view(SPAN, len(high) // SPAN, SPAN, -1)
    return tiles.transpose(1, 2).reshape(SPAN**2, -1, channels)


def _evaluation(terms: int) -> np.ndarray:
    """(6, terms): takes a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


@cache
def _weight_transform(dtype: torch.dtype) -> Tensor:
    return torch.tensor(np.kron(_evaluation(3), _evaluation(3)), dtype=dtype)


@cache
def _image_transforms(side: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """A and Bᵀ for all tiles along one side, each (6 × tiles, side), with the padding built in."""
    tiles = math.ceil(side / TILE)
    a, b = np.zeros((SPAN, tiles, tiles * TILE)), np.zeros((SPAN, tiles, tiles * TILE + 2))
    for tile, start in enumerate(range(0, side, TILE)):
        a[:, tile, start : start + TILE] = _evaluation(TILE)
        b[:, tile, start : start + SPAN] = np.linalg.inv(_evaluation(SPAN)).T
    a, b = a[..., :side], b[..., 1 : side + 1]
    return torch.tensor(a, dtype=dtype).flatten(0, 1), torch.tensor(b, dtype=dtype).flatten(0, 1)
