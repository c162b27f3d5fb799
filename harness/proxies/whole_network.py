"""The proxies that give one value for the whole network."""

from __future__ import annotations

from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from harness.proxies.base import Degenerate, NotApplicable

if TYPE_CHECKING:
    from torch import Tensor

    from harness.proxies.engine.probe import Probe

EPSILON = 1e-5
SWAP_INITIALISATIONS = 32
"""swap_cell averages over this many sets of random weights."""


def jacov(probe: Probe) -> float:
    """Return −Σ [ln(λ + ε) + 1/(λ + ε)], which is high if the images' Jacobians are uncorrelated.

    The λ are the eigenvalues of the image × image matrix of the correlations between those Jacobians.
    """
    shifted_eigenvalues = np.linalg.eigvalsh(probe.batch.jacobian_correlations) + EPSILON
    return -np.sum(np.log(shifted_eigenvalues) + 1 / shifted_eigenvalues)


def epe_nas(probe: Probe) -> float:
    """Return Σ_classes |s|, where s = Σ ln(|P| + ε) over the Jacobian correlations P among a class's images.

    With more than 100 classes, each s is first divided by the class's number of images. The score is then the
    sum of the absolute differences between all pairs of classes, divided by the number of classes.
    """
    targets = probe.targets.cpu().numpy().ravel()
    if len(targets) != len(probe.inputs) or (targets != targets.astype(int)).any():
        raise NotApplicable("it groups images by class, and the targets are not one class number an image")
    log_correlations = np.log(np.abs(probe.batch.jacobian_correlations) + EPSILON)
    classes, class_sizes = np.unique(targets, return_counts=True)
    class_masks = [targets == class_number for class_number in classes]
    class_sums = np.array([log_correlations[np.ix_(mask, mask)].sum() for mask in class_masks])

    logits = probe.batch.logits
    if logits.dim() < 2 or logits.shape[1] <= 100:
        return np.abs(class_sums).sum()
    class_means = (class_sums / class_sizes)[class_sizes > 1]
    if not class_means.size:
        raise Degenerate("no two images of the batch share a class")
    return np.abs(class_means[:, None] - class_means).sum() / class_means.size


def nwot(probe: Probe) -> float:
    """Return ln det M, where M[i, j] counts the ReLU units that are in the same state for images i and j."""
    eigenvalues = np.linalg.eigvalsh(probe.batch.relu_agreements)
    # Rounding leaves a singular matrix a tiny determinant, whose logarithm would pass for a score.
    rounding_error = eigenvalues[-1] * len(eigenvalues) * np.finfo(float).eps
    if eigenvalues[0] <= rounding_error:
        raise Degenerate("the ReLU patterns do not tell the images apart")
    return np.log(eigenvalues).sum()


def zen(probe: Probe) -> float:
    """Return ln mean_images ‖f(x) − f(x + 0.01 e)‖₁ + Σ_batch-norms ½ ln mean(running variance).

    The weights, the images x and the noise e are Gaussian. f is the feature map that enters global pooling.
    """
    if probe.network.is_transformer:
        raise NotApplicable("a transformer pools no feature map")
    if any(norm.running_var is None for norm in probe.network.batch_norms):
        raise NotApplicable("a batch norm keeps no running statistics")
    return probe.run_with_fallback(partial(_compute_zen, probe))


def meco(probe: Probe) -> float:
    """Sum, over all module calls on one image, the least eigenvalue of the output's channel correlations."""
    if probe.network.is_transformer:
        raise NotApplicable("layer norm and few tokens leave a transformer's correlations singular")
    eigenvalue_by_call = probe.summarise_feature_maps(_smallest_correlation_eigenvalue)
    if not eigenvalue_by_call:
        raise NotApplicable("no module returns a feature map")
    eigenvalues = probe.to_array(eigenvalue_by_call)
    if eigenvalues.max() < 1e-10:  # Rounding leaves a singular matrix a tiny eigenvalue.
        raise Degenerate("the correlations of every feature map are singular")
    return eigenvalues.sum()


def swap(probe: Probe) -> float:
    """Count the distinct on-off patterns that the network's activation units have across the batch."""
    return _count_distinct_patterns(probe.batch.unit_patterns, len(probe.inputs))


def swap_cell(probe: Probe) -> float:
    """Return swap as its authors' script computes it: on one small cell, averaged over Gaussian weights.

    swap counts the distinct on-off patterns that the activation units have across the batch.
    """
    batch_size = len(probe.inputs)
    pattern_sets = probe.single_cell_patterns(SWAP_INITIALISATIONS)
    return fmean(_count_distinct_patterns(patterns, batch_size) for patterns in pattern_sets)


def vkdnw(probe: Probe) -> float:
    """Return the number of parameter tensors, plus the entropy of a Fisher matrix's eigenvalue deciles."""
    from scipy.special import entr

    fisher_matrix = probe.fisher_information()
    if not np.isfinite(fisher_matrix).all():
        raise Degenerate("the Fisher matrix overflows")
    eigenvalues = np.linalg.eigvalsh(fisher_matrix)
    rounding_error = eigenvalues[-1] * len(eigenvalues) * np.finfo(float).eps
    eigenvalues[eigenvalues < rounding_error] = 0
    deciles = np.quantile(eigenvalues, np.arange(1, 10) / 10)
    entropy = entr(deciles / (deciles.sum() + 1e-10)).sum()
    return len(list(probe.network.model.parameters())) + entropy


def az_expressivity(probe: Probe) -> float:
    """Sum, over the blocks, the entropy of the eigenvalues of the output's channel covariance."""
    return _block_entropies(probe).sum()


def az_progressivity(probe: Probe) -> float:
    """Return the smallest rise, from one block to the next, of the entropy that az_expressivity sums."""
    if probe.network.is_transformer:
        raise NotApplicable("AZ-NAS leaves it out for transformers")
    return np.diff(_block_entropies(probe)).min()


def az_trainability(probe: Probe) -> float:
    """Return the mean over blocks of 2 − s − 1/(s + 10⁻⁶), with s the spectral norm of a block's Jacobian.

    It is highest where s is 1, so that gradients neither vanish nor explode.
    """
    if not probe.blocks.spectral_norms:
        raise NotApplicable("no block keeps its positions, or divides them evenly")
    spectral_norms = probe.to_array(probe.blocks.spectral_norms)
    if np.isnan(spectral_norms).any():
        raise Degenerate("a block is the identity")
    return np.mean(2 - spectral_norms - 1 / (spectral_norms + 1e-6))


def _count_distinct_patterns(patterns: np.ndarray, batch_size: int) -> float:
    """Count the distinct values in `patterns`, each of which packs one unit's state for every image.

    That is the score of the proxy swap. If all possible patterns occur, it cannot tell networks apart.
    """
    patterns = np.sort(patterns)
    distinct_count = 1 + np.count_nonzero(patterns[1:] != patterns[:-1])
    if int(distinct_count) == 2**batch_size:
        raise Degenerate("every pattern that this batch allows occurs; raise the batch size")
    return float(distinct_count)


def _compute_zen(probe: Probe, fast: bool) -> float:
    """Compute the Zen score, which measures how far a little noise moves the last feature map.

    `fast` says whether the tensors take the channels-last layout. The score is the logarithm of that
    distance, plus ½ ln of each batch norm's mean running variance.
    """
    gaussian_like = probe.network.gaussian_sampler("zen", fast)
    copies = probe.reinitialised_tensors(gaussian_like)
    images = gaussian_like(probe.inputs)
    # This comes before the first pass, because the network may write to its input.
    perturbed_images = images + 0.01 * gaussian_like(probe.inputs)
    features = probe.last_feature_map(copies, images)
    perturbed_features = probe.last_feature_map(copies, perturbed_images)
    distance = (features - perturbed_features).abs().double().sum().item() / len(images)
    if not distance:
        raise Degenerate("the features do not depend on the input")

    # The two passes have updated the copies of the running variances. A shared one counts once.
    variance_ids = dict.fromkeys(id(norm.running_var) for norm in probe.network.batch_norms)
    variances = [copies[variance_id].mean() for variance_id in variance_ids]
    log_scale = 0.5 * np.log(probe.to_array(variances)).sum() if variances else 0
    return np.log(distance) + log_scale


def _smallest_correlation_eigenvalue(feature_map: Tensor) -> Tensor:
    """Return the smallest eigenvalue of the correlations between the rows of a (channels, positions) map.

    It is exactly 0 where that matrix must be singular.
    """
    import torch

    channels, positions = feature_map.shape
    if positions <= channels or (feature_map.amax(1) == feature_map.amin(1)).any():
        return feature_map.new_zeros((), dtype=torch.float64)
    correlations = torch.atleast_2d(torch.corrcoef(feature_map.double()))
    return torch.linalg.eigvalsh(correlations)[0]


def _block_entropies(probe: Probe) -> np.ndarray:
    """Return AZ-NAS's entropy of the features before the first block and after each block."""
    entropies = probe.to_array(probe.blocks.entropies)
    if np.isnan(entropies).any():
        raise Degenerate("a block's output is constant")
    return entropies
