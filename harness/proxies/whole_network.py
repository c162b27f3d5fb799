"""Proxies with one value for the whole network."""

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
SWAP_DRAWS = 32


def jacov(probe: Probe) -> float:
    """−Σ [ln(λ + ε) + 1/(λ + ε)] over the eigenvalues λ of the Jacobian's image × image correlations."""
    shifted = np.linalg.eigvalsh(probe.batch.jacobian_correlations) + EPSILON
    return -np.sum(np.log(shifted) + 1 / shifted)


def epe_nas(probe: Probe) -> float:
    """Σ_classes |s|, with s = Σ ln(|P| + ε) over the Jacobian correlations P among a class's images.

    Past 100 classes: the summed differences between classes of s per image, over the class count.
    """
    labels = probe.targets.cpu().numpy().ravel()
    if len(labels) != len(probe.inputs) or (labels != labels.astype(int)).any():
        raise NotApplicable("it groups images by class, and the targets are not one class number an image")
    logs = np.log(np.abs(probe.batch.jacobian_correlations) + EPSILON)
    classes, counts = np.unique(labels, return_counts=True)
    sums = np.array([logs[np.ix_(labels == label, labels == label)].sum() for label in classes])
    if probe.batch.logits.dim() < 2 or probe.batch.logits.shape[1] <= 100:
        return np.abs(sums).sum()
    means = (sums / counts)[counts > 1]
    if not means.size:
        raise Degenerate("no two images of the batch share a class")
    return np.abs(means[:, None] - means).sum() / means.size


def nwot(probe: Probe) -> float:
    """ln det M, where M[i, j] counts the ReLU units that are in the same state for images i and j."""
    eigenvalues = np.linalg.eigvalsh(probe.batch.relu_agreements)
    # Rounding leaves a singular matrix a tiny determinant, whose logarithm would pass for a score.
    if eigenvalues[0] <= eigenvalues[-1] * len(eigenvalues) * np.finfo(float).eps:
        raise Degenerate("the ReLU patterns do not tell the images apart")
    return np.log(eigenvalues).sum()


def zen(probe: Probe) -> float:
    """ln mean_images ‖f(x) − f(x + 0.01 e)‖₁ + Σ_batch-norms ½ ln mean(running variance).

    The weights, x and e are Gaussian, and f is the feature map that enters global pooling.
    """
    if probe.subject.is_transformer:
        raise NotApplicable("a transformer pools no feature map")
    if any(norm.running_var is None for norm in probe.subject.norms):
        raise NotApplicable("a batch norm keeps no running statistics")
    return probe.fast_or_plain(partial(_zen, probe))


def meco(probe: Probe) -> float:
    """Σ over module calls of the smallest eigenvalue of the output's channel correlations, on one image."""
    if probe.subject.is_transformer:
        raise NotApplicable("layer norm and few tokens leave a transformer's correlations singular")
    if not (by_call := probe.feature_maps(_smallest_eigenvalue)):
        raise NotApplicable("no module returns a feature map")
    eigenvalues = probe.collect(by_call)
    if eigenvalues.max() < 1e-10:  # Rounding leaves a singular matrix a tiny one.
        raise Degenerate("the correlations of every feature map are singular")
    return eigenvalues.sum()


def swap(probe: Probe) -> float:
    """How many distinct on-off patterns across the batch the network's units have."""
    return _count_distinct(probe.batch.unit_patterns, len(probe.inputs))


def swap_cell(probe: Probe) -> float:
    """swap as its authors' script takes it: of one small cell, as a mean over draws of Gaussian weights."""
    return fmean(_count_distinct(its, len(probe.inputs)) for its in probe.lone_cell_patterns(SWAP_DRAWS))


def vkdnw(probe: Probe) -> float:
    """The count of parameter tensors, plus the entropy of the nine deciles of a Fisher matrix's spectrum."""
    from scipy.special import entr

    if not np.isfinite(information := probe.information()).all():
        raise Degenerate("the Fisher matrix overflows")
    spectrum = np.linalg.eigvalsh(information)
    spectrum[spectrum < spectrum[-1] * len(spectrum) * np.finfo(float).eps] = 0  # Those are rounding.
    deciles = np.quantile(spectrum, np.arange(1, 10) / 10)
    return len(list(probe.subject.model.parameters())) + entr(deciles / (deciles.sum() + 1e-10)).sum()


def az_expressivity(probe: Probe) -> float:
    """Σ over blocks of H, the entropy of the spectrum of the output's channel covariance."""
    return _entropies(probe).sum()


def az_progressivity(probe: Probe) -> float:
    """The smallest rise of H from one block to the next."""
    if probe.subject.is_transformer:
        raise NotApplicable("AZ-NAS leaves it out for transformers")
    return np.diff(_entropies(probe)).min()


def az_trainability(probe: Probe) -> float:
    """The mean over blocks of 2 − s − 1/(s + 10⁻⁶), with s the spectral norm of the block's Jacobian."""
    if not probe.blocks.gains:
        raise NotApplicable("no block keeps its positions, or divides them evenly")
    gains = probe.collect(probe.blocks.gains)
    if np.isnan(gains).any():
        raise Degenerate("a block is the identity")
    return np.mean(2 - gains - 1 / (gains + 1e-6))


def _count_distinct(patterns: np.ndarray, batch_size: int) -> float:
    patterns = np.sort(patterns)
    distinct = 1 + np.count_nonzero(patterns[1:] != patterns[:-1])
    if int(distinct) == 2**batch_size:
        raise Degenerate("every pattern that this batch allows occurs; raise the batch size")
    return float(distinct)


def _zen(probe: Probe, fast: bool) -> float:
    draw = probe.subject.gaussians("zen", fast)
    state, x, noise = probe.gaussian_network(draw), draw(probe.inputs), draw(probe.inputs)
    first, second = (probe.last_feature_map(state, images) for images in (x, x + 0.01 * noise))
    if not (distance := (first - second).abs().double().sum().item() / len(x)):
        raise Degenerate("the features do not depend on the input")
    keys = dict.fromkeys(id(norm.running_var) for norm in probe.subject.norms)
    variances = [state[key].mean() for key in keys]
    return np.log(distance) + (0.5 * np.log(probe.collect(variances)).sum() if variances else 0)


def _smallest_eigenvalue(channels: Tensor) -> Tensor:
    """Of the Pearson matrix of (channels, positions). It is 0 where that matrix must be singular."""
    import torch

    if channels.shape[1] <= len(channels) or (channels.amax(1) == channels.amin(1)).any():
        return channels.new_zeros((), dtype=torch.float64)
    return torch.linalg.eigvalsh(torch.atleast_2d(torch.corrcoef(channels.double())))[0]


def _entropies(probe: Probe) -> np.ndarray:
    entropies = probe.collect(probe.blocks.entropies)
    if np.isnan(entropies).any():
        raise Degenerate("a block's output is constant")
    return entropies
