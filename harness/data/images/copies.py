"""This module finds the images of a set that are copies or near-copies of one another.

No fixed distance tells a second shot from a different image: two patients' X-rays can be more alike than two
noisy shots of one photograph. So near-copies are a cluster that stands apart: its images are far closer to
one another than to any other image. Distinct images that only form a chain have no such gap around them.

A cluster's *gap* is the distance to the nearest image outside it, divided by the longest link within it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from harness.data.images.plain_shapes import is_one_shape_in_many_places
from harness.data.images.similarity import chunks, closest_pairs, image_distances, normalize, pair_chunks

THUMBNAIL_SIDE = 32
MAX_DISTANCE = 0.3
"""Images that are further apart than this are never near-copies. A distance is one minus a correlation."""
EXPECTED_FALSE_PAIRS = 0.03
"""In a whole set, this many pairs of distinct images may be expected to pass for near-copies."""
# The gap that a cluster needs always lies between these bounds.
MIN_GAP = 1.7
MAX_GAP = 20
MAX_SIZE_WITHOUT_GAP = 100
"""A cluster that is very close, but has no gap around it, may have at most this many images."""
CALIBRATION_SAMPLE_SIZE = 64


class Thresholds(NamedTuple):
    """Thresholds say when a cluster of images counts as near-copies. It must meet one of the two.

    Attributes:
        pair_gap: The gap that a cluster of two images needs. A larger cluster needs less.
        close_distance: Images this close need no gap, as the neighbouring slices of a scan have none.
    """

    pair_gap: float
    close_distance: float


def find_copies(thumbnails: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Give each image a picture id, which it shares with its copies and near-copies.

    Noise, compression, a change of brightness or contrast, a shift of up to a seventh of the side, mirroring
    and quarter turns all leave an image a near-copy. An image of one flat colour is a copy of nothing.

    Args:
        thumbnails: The images in grey, as uint8 (N, side, side).
        targets: The class number of each image, (N,).

    Returns:
        For each image, the index of the first image of the same picture, (N,).

    Example:
        >>> thumbnails = np.random.default_rng(0).integers(200, size=(8, 16, 16), dtype=np.uint8)
        >>> thumbnails[5] = thumbnails[2] + 30
        >>> find_copies(thumbnails, targets=np.arange(8) % 2).tolist()
        [0, 1, 2, 3, 4, 2, 6, 7]
    """
    picture_ids = np.arange(len(thumbnails))
    non_flat = np.flatnonzero(np.ptp(thumbnails, axis=(1, 2)) > 0)
    if len(non_flat) < 3:
        return picture_ids
    images = np.concatenate([normalize(thumbnails[chunk]) for chunk in chunks(non_flat)])
    pairs, distances = closest_pairs(images)
    # A cluster that holds most of a class is what that class looks like, as in a set of drawn shapes.
    class_sizes = np.bincount(targets)[targets]
    max_cluster_sizes = (class_sizes / 2)[non_flat]

    # A lenient first pass leaves one image of each picture. Those show how close distinct images come.
    lenient = Thresholds(pair_gap=1, close_distance=0)
    distinct = np.unique(_cluster(pairs, distances, max_cluster_sizes, lenient))
    thresholds = _calibrate_thresholds(images, distinct)
    picture_ids[non_flat] = non_flat[_cluster(pairs, distances, max_cluster_sizes, thresholds)]

    for (members,) in ndimage.value_indices(picture_ids).values():
        is_cluster_of_one_class = len(members) > 1 and len(set(targets[members])) == 1
        if is_cluster_of_one_class and is_one_shape_in_many_places(thumbnails[members]):
            picture_ids[members] = members
    return picture_ids


def _calibrate_thresholds(images: np.ndarray, distinct: np.ndarray) -> Thresholds:
    """Find thresholds that distinct images of this set would rarely meet by chance.

    `distinct` holds the indices of images that are no copies of one another, of which a sample is used. The
    logarithm of the gap from an image's nearest neighbour to its second is about exponential. Its mean, which
    is large for simple images such as digits, is found by Hill's estimator. The thresholds say when images
    count as near-copies: `pair_gap` is how many times further all other images must be from a pair than its
    two are from each other, and images within `close_distance` need no such gap. `images` are normalized
    thumbnails (N, side, side).
    """
    if len(distinct) < 4:
        return Thresholds(MAX_GAP, close_distance=0)
    sample = images[distinct[:: math.ceil(len(distinct) / CALIBRATION_SAMPLE_SIZE)]]
    distances = np.full((len(sample), len(sample)), np.inf)
    all_pairs = np.transpose(np.triu_indices(len(sample), 1))
    for first, second in pair_chunks(all_pairs):
        distances[first, second] = distances[second, first] = image_distances(sample[first], sample[second])

    neighbour_count = min(6, len(sample) - 1)
    log_distances = np.log(np.sort(distances, axis=1)[:, :neighbour_count])
    hill_estimates = (log_distances[:, -1:] - log_distances[:, :-1]).mean(1)
    mean_log_gap = float(np.median(hill_estimates))
    # An image exceeds the gap g with probability g ** (-1 / mean_log_gap).
    pair_gap = min((len(distinct) / EXPECTED_FALSE_PAIRS) ** mean_log_gap, MAX_GAP)

    close_distance = math.exp(np.median(log_distances[:, 0])) / MAX_GAP
    if images.shape[1] < 12:  # With as few pixels as 8 × 8 digits have, distinct images come closer.
        close_distance /= 2
    return Thresholds(pair_gap, close_distance)


def _cluster(
    pairs: np.ndarray, distances: np.ndarray, max_cluster_sizes: np.ndarray, thresholds: Thresholds
) -> np.ndarray:
    """Cluster the images by single linkage, and accept the clusters that meet the thresholds.

    The closest pairs are linked first. Just before a cluster is linked to another, the length of that link
    shows its gap, and it is judged. A cluster's gap is its distance to the nearest image outside it, divided
    by its longest link. An accepted cluster counts as near-copies of one picture.

    Args:
        pairs: The indices of the images that may be linked, (M, 2).
        distances: The distance of each pair, (M,).
        max_cluster_sizes: The size of the largest cluster that each image may be in, (N,).
        thresholds: When a cluster is accepted.

    Returns:
        For each image, the lowest index in the largest accepted cluster that holds it, or else its own index.
    """
    image_count = len(max_cluster_sizes)
    picture_ids = np.arange(image_count)
    clusters = DisjointSet(range(image_count))
    # Both of these are indexed by a cluster's root. An accepted cluster counts as one part from then on.
    longest_links: dict[int, float] = {}
    part_counts = [1] * image_count

    def accept_if_isolated(root: int, distance_to_outside: float) -> None:
        """Give a cluster's images one picture id, if they stand apart from the rest or are very close.

        The id marks them as near-copies. `root` identifies the cluster, whose parts are single images or
        clusters that were accepted before.
        """
        if root not in longest_links:  # It is a single image.
            return
        longest_link = longest_links.pop(root)
        # Chance isolates many images less often than two, so a cluster of more parts needs a smaller gap.
        needed_gap = max(MIN_GAP, thresholds.pair_gap ** (1 / math.sqrt(part_counts[root] - 1)))
        has_gap = longest_link <= min(distance_to_outside / needed_gap, MAX_DISTANCE)
        is_very_close = (
            longest_link <= thresholds.close_distance and clusters.subset_size(root) <= MAX_SIZE_WITHOUT_GAP
        )
        if has_gap or is_very_close:
            members = list(clusters.subset(root))
            if len(members) <= max(2, max_cluster_sizes[members].max()):
                picture_ids[members] = min(members)
                part_counts[root] = 1

    closest_first = np.argsort(distances, kind="stable")
    links = zip(pairs[closest_first].tolist(), distances[closest_first].tolist(), strict=True)
    for (first, second), distance in links:
        first_root, second_root = clusters[first], clusters[second]
        if first_root == second_root:
            continue
        accept_if_isolated(first_root, distance)
        accept_if_isolated(second_root, distance)
        clusters.merge(first, second)
        merged_root = clusters[first]
        longest_links[merged_root] = distance
        part_counts[merged_root] = part_counts[first_root] + part_counts[second_root]
    for root in list(longest_links):  # No pair leads out of these, so all other images count as uncorrelated.
        accept_if_isolated(root, distance_to_outside=1)
    return picture_ids
