"""Finds the images of a set that are copies or near-copies of one another.

No fixed likeness tells a second shot from a different image: two patients' X-rays can be more alike than two
noisy shots of one photograph. So near-copies are a cluster that stands apart: its images are far closer to
one another than to any other image. Distinct images that only form a chain have no such gap around them.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from scipy.cluster.hierarchy import DisjointSet

from harness.data.images.drawings import is_one_shape_moved

THUMBNAIL_SIDE = 32
MAX_DISTANCE = 0.3
"""A distance is one minus a correlation. Images that are further apart than this are never near-copies."""
MIN_DISTANCE = 2e-4
"""Smaller distances differ only by rounding."""
FALSE_PAIRS = 0.03
"""How many pairs of distinct images in a whole set may be expected to pass for near-copies."""
MIN_GAP, MAX_GAP = 1.7, 20
"""The bounds on how many times further than its own images a cluster's nearest outsider must be."""
MAX_CHAIN = 100
"""The most images in a cluster that has no gap around it."""
NEIGHBOURS = 5
"""How many images each of the three descriptors proposes for a close comparison with an image."""
TREES, LEAF_SIZE = 4, 2048
CHUNK = 512


class Criteria(NamedTuple):
    gap: float
    """A pair is a cluster if its nearest outsider is this many times further than its own distance."""
    close: float
    """Images this close are a cluster even without a gap, as neighbouring slices of a scan are."""


def find_copies(thumbnails: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Number the images so that near-copies share a number.

    `thumbnails` is uint8 (N, side, side). Noise, compression, a change of brightness or contrast, a shift of
    up to a seventh of the side, mirroring and quarter turns all leave an image a near-copy.
    """
    numbers = np.arange(len(thumbnails))
    textured = np.flatnonzero(np.ptp(thumbnails, axis=(1, 2)) > 0)
    if len(textured) < 3:
        return numbers
    details = np.concatenate([_detail(thumbnails[chunk]) for chunk in _chunks(textured)])
    pairs, distances = _close_pairs(details)
    # A cluster that holds most of a class is what that class looks like, as in drawn shapes.
    max_sizes = (np.bincount(labels)[labels] / 2)[textured]
    generous = _isolated_clusters(pairs, distances, max_sizes, Criteria(gap=1, close=0))
    criteria = _criteria_beyond_chance(details, np.unique(generous))
    numbers[textured] = textured[_isolated_clusters(pairs, distances, max_sizes, criteria)]
    for (positions,) in ndimage.value_indices(numbers).values():
        if (
            len(positions) > 1
            and len(set(labels[positions])) == 1
            and is_one_shape_moved(thumbnails[positions])
        ):
            numbers[positions] = positions
    return numbers


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, math.ceil(len(array) / CHUNK))


def _detail(thumbnails: np.ndarray) -> np.ndarray:
    """The images without the border that a shift fills in, without fine noise, and centred on zero."""
    side = thumbnails.shape[1]
    border = side // 14
    inner = thumbnails[:, border : side - border, border : side - border].astype(np.float32)
    smooth = ndimage.gaussian_filter(inner, (0, side / 26, side / 26), mode="nearest")
    return (smooth - smooth.mean((1, 2), keepdims=True)).astype(np.float16)


def _close_pairs(details: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs (M, 2) that may be near-copies, and their distances (M,)."""
    described = [_descriptors(chunk) for chunk in _chunks(details)]
    layouts, spectra, turned_spectra = (np.concatenate(parts) for parts in zip(*described, strict=True))
    upright = np.unique(np.concatenate([_nearest(layouts), _nearest(spectra)]), axis=0)
    turned = np.unique(_nearest(turned_spectra), axis=0)
    distances = [
        _distances(details[first], details[second]) for first, second in map(np.transpose, _chunks(upright))
    ]
    for first, second in map(np.transpose, _chunks(turned)):
        distances.append(_distances(details[first], _turned_to_match(details[second], details[first])))
    return np.concatenate([upright, turned]), np.concatenate(distances)


def _descriptors(details: np.ndarray) -> list[np.ndarray]:
    """Three short vectors an image: its coarse layout, one blind to shifts, and one blind to turns too."""
    images, side = details.astype(np.float32), details.shape[1]
    layout = fft.dctn(images, axes=(1, 2), norm="ortho")[:, :6, :6]
    window = np.hanning(side + 2)[1:-1].astype(np.float32) ** 0.5
    reach = min(6, (side - 1) // 2)
    low = np.arange(-reach, reach + 1)
    spectrum = np.sqrt(np.abs(fft.fft2(images * np.outer(window, window))[:, low[:, None], low]))
    turned = np.sum(_orientations(spectrum), axis=0)
    return [_unit(part) for part in (layout, spectrum[:, reach:], turned[:, reach:, reach:])]


def _unit(arrays: np.ndarray) -> np.ndarray:
    vectors = arrays.reshape(len(arrays), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _orientations(images: np.ndarray) -> list[np.ndarray]:
    return [np.rot90(face, turns, axes=(1, 2)) for face in (images, images[:, :, ::-1]) for turns in range(4)]


def _turned_to_match(images: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each image in the one of its eight orientations that is most like its target."""
    orientations = np.stack(_orientations(images.astype(np.float32)))
    best = np.einsum("onhw,nhw->on", orientations, targets.astype(np.float32)).argmax(0)
    return orientations[best, np.arange(len(images))]


def _nearest(vectors: np.ndarray) -> np.ndarray:
    """Pair each unit vector with its nearest. A large set is searched in the leaves of random trees."""
    random, count = np.random.RandomState(0), min(NEIGHBOURS, len(vectors) - 1)
    found, likeness = [], []
    for _ in range(TREES if len(vectors) > LEAF_SIZE else 1):
        found.append(np.empty((len(vectors), count), int))
        likeness.append(np.empty((len(vectors), count), np.float32))
        for leaf in _leaves(vectors, np.arange(len(vectors)), random):
            products, rows = vectors[leaf] @ vectors[leaf].T, np.arange(len(leaf))
            products[rows, rows] = -np.inf
            for rank in range(count):
                best = products.argmax(1)
                found[-1][leaf, rank], likeness[-1][leaf, rank] = leaf[best], products[rows, best]
                products[rows, best] = -np.inf
    others, alike = np.hstack(found), np.hstack(likeness)
    for column in range(1, others.shape[1]):  # Several trees find the same neighbour.
        alike[(others[:, :column] == others[:, [column]]).any(1), column] = -np.inf
    kept = np.take_along_axis(others, np.argsort(-alike, axis=1, kind="stable")[:, :count], axis=1)
    return np.sort(np.column_stack([np.repeat(np.arange(len(vectors)), count), kept.ravel()]), axis=1)


def _leaves(vectors: np.ndarray, members: np.ndarray, random: np.random.RandomState) -> list[np.ndarray]:
    """Halve the members along the line between two of them, until each part is small."""
    if len(members) <= LEAF_SIZE:
        return [members]
    start, end = vectors[random.choice(members, 2)]
    halves = np.array_split(members[np.argsort(vectors[members] @ (end - start), kind="stable")], 2)
    return [leaf for half in halves for leaf in _leaves(vectors, half, random)]


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One minus the correlation of each two images where they overlap, under the shift that fits best."""
    first, second, side = first.astype(np.float32), second.astype(np.float32), first.shape[1]
    reach = max(2, side // 6)
    shifts, padded = np.arange(-reach, reach + 1), (fft.next_fast_len(side + reach, real=True),) * 2
    products = fft.irfft2(fft.rfft2(first, padded) * fft.rfft2(second, padded).conj(), padded)
    # Row s marks the rows, or columns, of the first image that the second covers under shift s.
    positions = np.arange(side) - shifts[:, None]
    covered = ((positions >= 0) & (positions < side)).astype(np.float32)
    area = np.outer(covered.sum(1), covered.sum(1))

    def moments(images: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = mask @ images @ mask.T
        # The constant keeps two blank overlaps from counting as alike.
        return total, np.maximum(mask @ images**2 @ mask.T - total**2 / area, 0) + 0.01 * area

    (first_sum, first_spread), (second_sum, second_spread) = (
        moments(first, covered),
        moments(second, covered[::-1].copy()),
    )
    covariance = products[:, shifts[:, None], shifts] - first_sum * second_sum / area
    return np.maximum(1 - (covariance / np.sqrt(first_spread * second_spread)).max((1, 2)), MIN_DISTANCE)


def _criteria_beyond_chance(details: np.ndarray, distinct: np.ndarray) -> Criteria:
    """Find criteria that the distinct images of this set would rarely meet, from a sample of them.

    The logarithm of the gap from an image's nearest neighbour to its second is about exponential. Its mean,
    which is large for simple images such as digits, is found by Hill's estimator.
    """
    if len(distinct) < 4:
        return Criteria(MAX_GAP, close=0)
    sample = details[distinct[:: math.ceil(len(distinct) / 64)]]
    between = np.full((len(sample),) * 2, np.inf)
    for first, second in map(np.transpose, _chunks(np.transpose(np.triu_indices(len(sample), 1)))):
        between[first, second] = between[second, first] = _distances(sample[first], sample[second])
    nearest = np.log(np.sort(between, axis=1)[:, : min(6, len(sample) - 1)])
    mean_gap = np.median((nearest[:, -1:] - nearest[:, :-1]).mean(1))
    gap = min((len(distinct) / FALSE_PAIRS) ** float(mean_gap), MAX_GAP)
    close = math.exp(np.median(nearest[:, 0])) / MAX_GAP
    # With as few pixels as 8 × 8 digits have, distinct images come closer by chance.
    return Criteria(gap, close / 2 if details.shape[1] < 12 else close)


def _isolated_clusters(
    pairs: np.ndarray, distances: np.ndarray, max_sizes: np.ndarray, criteria: Criteria
) -> np.ndarray:
    """Give each image the index of the first image of its cluster.

    The closest pairs are joined first. A cluster is kept if the next link that joins it to another is much
    longer than its own longest: by the whole gap for a pair, and by less for more images, which chance
    isolates less often.
    """
    numbers = np.arange(len(max_sizes))
    clusters, longest = DisjointSet(range(len(numbers))), dict[int, float]()
    parts = [1] * len(numbers)  # By root. A cluster that was kept counts as one part from then on.

    def keep_if_isolated(root: int, outside: float) -> None:
        if root not in longest:
            return
        link, gap = longest.pop(root), max(MIN_GAP, criteria.gap ** (1 / math.sqrt(parts[root] - 1)))
        is_close = link <= criteria.close and clusters.subset_size(root) <= MAX_CHAIN
        if is_close or link <= min(outside / gap, MAX_DISTANCE):
            members = list(clusters.subset(root))
            if len(members) <= max(2, max_sizes[members].max()):
                numbers[members], parts[root] = min(members), 1

    order = np.argsort(distances, kind="stable")
    for (first, second), distance in zip(pairs[order].tolist(), distances[order].tolist(), strict=True):
        if not clusters.connected(first, second):
            roots = clusters[first], clusters[second]
            for root in roots:
                keep_if_isolated(root, distance)
            clusters.merge(first, second)
            longest[clusters[first]], parts[clusters[first]] = distance, sum(parts[root] for root in roots)
    for root in list(longest):  # No outsider was even proposed for these.
        keep_if_isolated(root, 1)
    return numbers
