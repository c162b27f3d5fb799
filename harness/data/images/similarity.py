"""This module measures how alike images are, and finds each image's closest neighbours in a large set.

The distance between two images is one minus their correlation, under the small shift that fits best.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import fft, ndimage

MIN_DISTANCE = 2e-4
"""Smaller distances differ only by rounding, so they are raised to this one."""
NEIGHBOURS = 5
"""Each of the three descriptors proposes this many neighbours of an image, whose distances are measured."""
TREES = 4
LEAF_SIZE = 2048
CHUNK_SIZE = 512
"""Images and pairs are processed this many at a time, to bound the memory."""


def chunks(array: np.ndarray) -> list[np.ndarray]:
    """Split an array along its first axis into parts of at most CHUNK_SIZE rows."""
    return np.array_split(array, math.ceil(len(array) / CHUNK_SIZE))


def pair_chunks(pairs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the first and the second indices of the pairs (M, 2), a chunk at a time."""
    for chunk in chunks(pairs):
        yield chunk[:, 0], chunk[:, 1]


def normalize(thumbnails: np.ndarray) -> np.ndarray:
    """Prepare uint8 thumbnails (N, side, side) for comparison, and return them as float16.

    The border that a shift would fill in is cropped, fine noise is blurred away, and the mean is subtracted.
    """
    side = thumbnails.shape[1]
    border = side // 14
    cropped = thumbnails[:, border : side - border, border : side - border].astype(np.float32)
    blurred = ndimage.gaussian_filter(cropped, (0, side / 26, side / 26), mode="nearest")
    return (blurred - blurred.mean((1, 2), keepdims=True)).astype(np.float16)


def closest_pairs(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each normalized image with its likely nearest neighbours, also if they are turned or mirrored.

    The pairs are candidates for near-copies. Neighbours are sought by three short descriptors of each image:
    its coarse arrangement, one that ignores shifts, and one that also ignores turns and mirroring.

    Returns:
        The indices of the pairs (M, 2), and their distances (M,). A pair may be listed twice: once as the
        images are, and once with the second turned to match the first.
    """
    descriptors_by_chunk = [_descriptors(chunk) for chunk in chunks(images)]
    layouts, shift_invariants, turn_invariants = (
        np.concatenate(parts) for parts in zip(*descriptors_by_chunk, strict=True)
    )
    upright_pairs = np.concatenate([_nearest_neighbours(layouts), _nearest_neighbours(shift_invariants)])
    upright_pairs = np.unique(upright_pairs, axis=0)
    turned_pairs = np.unique(_nearest_neighbours(turn_invariants), axis=0)

    distances = []
    for first, second in pair_chunks(upright_pairs):
        distances.append(image_distances(images[first], images[second]))
    for first, second in pair_chunks(turned_pairs):
        turned = _turn_to_match(images[second], references=images[first])
        distances.append(image_distances(images[first], turned))
    return np.concatenate([upright_pairs, turned_pairs]), np.concatenate(distances)


def image_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distance (N,) from each image in `first` to its partner in `second`, both (N, side, side).

    It is one minus the Pearson correlation of the pixels where the two overlap, under the best of all shifts
    by up to a sixth of the side.
    """
    first = first.astype(np.float32)
    second = second.astype(np.float32)
    side = first.shape[1]
    max_shift = max(2, side // 6)
    shifts = np.arange(-max_shift, max_shift + 1)

    # The FFT gives the sum of the overlapping pixels' products under all shifts at once.
    padded_side = fft.next_fast_len(side + max_shift, real=True)
    padded_shape = padded_side, padded_side
    cross_spectrum = fft.rfft2(first, padded_shape) * fft.rfft2(second, padded_shape).conj()
    product_sums = fft.irfft2(cross_spectrum, padded_shape)[:, shifts[:, None], shifts]

    # Row s of the mask marks the rows, or columns, of the first image that the second covers under shift s.
    positions = np.arange(side) - shifts[:, None]
    overlap_mask = ((positions >= 0) & (positions < side)).astype(np.float32)
    overlap_area = np.outer(overlap_mask.sum(1), overlap_mask.sum(1))
    first_sum, first_scatter = _sum_and_scatter(first, overlap_mask, overlap_area)
    second_sum, second_scatter = _sum_and_scatter(second, overlap_mask[::-1].copy(), overlap_area)

    covariance = product_sums - first_sum * second_sum / overlap_area
    correlations = covariance / np.sqrt(first_scatter * second_scatter)
    return np.maximum(1 - correlations.max((1, 2)), MIN_DISTANCE)


def _sum_and_scatter(
    images: np.ndarray, overlap_mask: np.ndarray, overlap_area: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of the pixels in each overlap, and the sum of their squared deviations from the mean.

    `overlap_mask` is (shifts, side), and marks the rows or columns in the overlap under each shift.
    `overlap_area` is (shifts, shifts), and both results are (N, shifts, shifts).
    """
    total = overlap_mask @ images @ overlap_mask.T
    scatter = overlap_mask @ images**2 @ overlap_mask.T - total**2 / overlap_area
    # The small addition keeps two blank overlaps from counting as alike.
    return total, np.maximum(scatter, 0) + 0.01 * overlap_area


def _descriptors(images: np.ndarray) -> list[np.ndarray]:
    """Describe each image by three short unit vectors, which are close together for similar images.

    The first is the coarse layout: the lowest frequencies of the cosine transform. The second is the
    magnitude of the low Fourier frequencies, which a shift leaves as it is. The third is that magnitude
    summed over all eight orientations, which turning and mirroring leave as it is too.
    """
    images = images.astype(np.float32)
    side = images.shape[1]
    layout = fft.dctn(images, axes=(1, 2), norm="ortho")[:, :6, :6]

    window = np.hanning(side + 2)[1:-1].astype(np.float32) ** 0.5
    max_frequency = min(6, (side - 1) // 2)
    frequencies = np.arange(-max_frequency, max_frequency + 1)
    spectrum = fft.fft2(images * np.outer(window, window))[:, frequencies[:, None], frequencies]
    magnitude = np.sqrt(np.abs(spectrum))
    summed_magnitude = np.sum(_eight_orientations(magnitude), axis=0)

    # By symmetry, half of the magnitude holds all its information, and a quarter of the sum does.
    shift_invariant = magnitude[:, max_frequency:]
    turn_invariant = summed_magnitude[:, max_frequency:, max_frequency:]
    return [_unit_vectors(descriptor) for descriptor in (layout, shift_invariant, turn_invariant)]


def _unit_vectors(arrays: np.ndarray) -> np.ndarray:
    """Flatten each of the N arrays, and scale it to length 1."""
    vectors = arrays.reshape(len(arrays), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _eight_orientations(images: np.ndarray) -> list[np.ndarray]:
    """Return the images (N, side, side) under each of four quarter turns, plain and then mirrored."""
    mirrored = images[:, :, ::-1]
    return [np.rot90(batch, turns, axes=(1, 2)) for batch in (images, mirrored) for turns in range(4)]


def _turn_to_match(images: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return each image in the one of its eight orientations that is most like its reference image."""
    orientations = np.stack(_eight_orientations(images.astype(np.float32)))
    dot_products = np.einsum("onhw,nhw->on", orientations, references.astype(np.float32))
    return orientations[dot_products.argmax(0), np.arange(len(images))]


def _nearest_neighbours(vectors: np.ndarray) -> np.ndarray:
    """Pair each unit vector with its NEIGHBOURS nearest. Return the pairs (M, 2), the lower index first.

    A small set is searched exactly. A large one is searched within the leaves of several random trees.
    """
    rng = np.random.RandomState(0)
    neighbour_count = min(NEIGHBOURS, len(vectors) - 1)
    tree_count = TREES if len(vectors) > LEAF_SIZE else 1
    searches = [_search_one_tree(vectors, neighbour_count, rng) for _ in range(tree_count)]
    candidates = np.hstack([neighbours for neighbours, _ in searches])
    similarities = np.hstack([tree_similarities for _, tree_similarities in searches])

    for column in range(1, candidates.shape[1]):
        was_found_before = (candidates[:, :column] == candidates[:, [column]]).any(1)
        similarities[was_found_before, column] = -np.inf
    best_columns = np.argsort(-similarities, axis=1, kind="stable")[:, :neighbour_count]
    neighbours = np.take_along_axis(candidates, best_columns, axis=1)
    pairs = np.column_stack([np.repeat(np.arange(len(vectors)), neighbour_count), neighbours.ravel()])
    return np.sort(pairs, axis=1)


def _search_one_tree(
    vectors: np.ndarray, neighbour_count: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Find each unit vector's nearest neighbours within its leaf of one random tree.

    Returns:
        The indices of the neighbours and their dot products with the vector, both (N, neighbour_count).
    """
    neighbours = np.empty((len(vectors), neighbour_count), int)
    similarities = np.empty((len(vectors), neighbour_count), np.float32)
    for leaf in _random_tree_leaves(vectors, np.arange(len(vectors)), rng):
        dot_products = vectors[leaf] @ vectors[leaf].T
        rows = np.arange(len(leaf))
        dot_products[rows, rows] = -np.inf  # No vector is its own neighbour.
        for rank in range(neighbour_count):
            nearest = dot_products.argmax(1)
            neighbours[leaf, rank] = leaf[nearest]
            similarities[leaf, rank] = dot_products[rows, nearest]
            dot_products[rows, nearest] = -np.inf
    return neighbours, similarities


def _random_tree_leaves(
    vectors: np.ndarray, indices: np.ndarray, rng: np.random.RandomState
) -> list[np.ndarray]:
    """Halve the `indices` along the line between two random vectors, until no part exceeds LEAF_SIZE."""
    if len(indices) <= LEAF_SIZE:
        return [indices]
    start, end = vectors[rng.choice(indices, 2)]
    projections = vectors[indices] @ (end - start)
    lower_half, upper_half = np.array_split(indices[np.argsort(projections, kind="stable")], 2)
    return _random_tree_leaves(vectors, lower_half, rng) + _random_tree_leaves(vectors, upper_half, rng)
