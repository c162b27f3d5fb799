"""These reference implementations compute each proxy straight from its definition, one at a time.

They are slow on purpose, and share no code with the engine, only the names of the random streams.
Each takes a private copy of the network, which it may change. It returns None where the proxy has no meaning,
and NaN where the proxy is degenerate.
"""

import copy
import math

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy

import harness
from harness.core.hashing import derive_seed
from harness.proxies import PROXIES

# The reference for vkdnw takes a pass for each image and class, so separate tests cover it.
ALL_BUT_VKDNW = tuple(name for name in PROXIES if name != "vkdnw")


def layers(model):
    return [module for module in model.modules() if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear)]


def batch_norms(model):
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]


def attentions(model):
    return [module for module in model.modules() if hasattr(module, "qkv")]


def channels_first(model, features):
    """Turn a transformer's (B, tokens, channels) into (B, channels, tokens), and leave other features."""
    return features.mT if attentions(model) and features.dim() == 3 else features


def weight_gradients(output, model, **options):
    """Return the pair (W, ∂output/∂W) for each layer's weight W."""
    weights = [layer.weight for layer in layers(model)]
    gradients = torch.autograd.grad(output, weights, materialize_grads=True, **options)
    return list(zip(weights, gradients, strict=True))


def loss_gradients(model, images, targets, loss_scale=1, **options):
    """Return the pair (W, ∂loss/∂W) for each layer's weight W, with the cross-entropy as the loss."""
    return weight_gradients(loss_scale * cross_entropy(model(images), targets), model, **options)


def params(model, images, targets):
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def flops(model, images, targets):
    """Count each layer's multiply-accumulates for one image. Attention's count towards its `qkv` layer."""
    counts = dict.fromkeys(layers(model), 0)

    def count_layer(layer, inputs, output):
        if isinstance(layer, nn.Linear):
            fan_in = layer.in_features
        else:
            fan_in = layer.in_channels // layer.groups * np.prod(layer.kernel_size)
        counts[layer] += output[0].numel() * fan_in

    def count_attention(qkv, inputs):
        _, tokens, width = inputs[0].shape
        counts[qkv] += 2 * tokens * tokens * width

    for layer in counts:
        layer.register_forward_hook(count_layer)
    for attention in attentions(model):
        attention.qkv.register_forward_pre_hook(count_attention)
    model(images)
    return list(counts.values())


def l2_norm(model, images, targets):
    return [layer.weight.square().sum().sqrt().item() for layer in layers(model)]


def plain(model, images, targets, loss_scale=1):
    """Return Σ W ⊙ ∂loss/∂W by layer. `loss_scale` is divided out again, so it changes only the rounding."""
    pairs = loss_gradients(model, images, targets, loss_scale)
    return [(weight * gradient).sum().item() / loss_scale for weight, gradient in pairs]


def grad_norm(model, images, targets):
    return [gradient.square().sum().sqrt().item() for _, gradient in loss_gradients(model, images, targets)]


def snip(model, images, targets):
    pairs = loss_gradients(model, images, targets)
    return [(weight * gradient).abs().sum().item() for weight, gradient in pairs]


def grasp(model, images, targets, loss_scale=1):
    """Return −Σ W ⊙ Hg by layer. Hg is the gradient of ⟨g, g⟩, with one g held constant."""
    constant = loss_gradients(model, images, targets, loss_scale)
    differentiable = loss_gradients(model, images, targets, loss_scale, create_graph=True)
    inner_product = sum(
        (first * second).sum() for (_, first), (_, second) in zip(constant, differentiable, strict=True)
    )
    pairs = weight_gradients(inner_product, model)
    return [-(weight * hessian_product).sum().item() / loss_scale**2 for weight, hessian_product in pairs]


def fisher(model, images, targets):
    """Return fan-in · Σ_channels ½ mean_images (Σ_positions a ⊙ ∂loss/∂a)² for each layer's outputs a."""
    outputs_by_layer = {layer: [] for layer in layers(model)}

    def keep_output(layer, inputs, output):
        output.retain_grad()
        outputs_by_layer[layer].append(output)
        return output.clone()

    for layer in outputs_by_layer:
        layer.register_forward_hook(keep_output)
    cross_entropy(model(images), targets).backward()

    values = []
    for layer, outputs in outputs_by_layer.items():
        total = 0
        for output in outputs:
            if output.grad is not None:
                product = channels_first(model, output * output.grad)
                saliences = product.reshape(len(product), product.shape[1], -1).sum(2)
                total += 0.5 * saliences.square().mean(0).sum().item()
        fan_in = layer.weight.numel() / len(layer.weight)
        values.append(fan_in * total)
    return values


def synflow_bn(model, images, targets):
    """Return Σ |W ⊙ ∂R/∂W| by layer, with R the summed logits of the positive network on an image of ones."""
    model.double()
    for tensor in model.state_dict().values():
        tensor.abs_()
    logit_sum = model(torch.ones_like(images[:1]).double()).sum()
    return [(weight * gradient).abs().sum().item() for weight, gradient in weight_gradients(logit_sum, model)]


def synflow(model, images, targets):
    for norm in batch_norms(model):
        norm.forward = lambda features: features
    return synflow_bn(model, images, targets)


def jacobian(model, images):
    """Return the gradient of the summed logits with respect to the images, with one row per image."""
    images = images.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(model(images).sum(), images, materialize_grads=True)
    return gradient.flatten(1).double().numpy()


def jacov(model, images, targets):
    correlations = np.corrcoef(jacobian(model, images))
    if not np.isfinite(correlations).all():
        return np.nan
    eigenvalues = np.linalg.eigvalsh(correlations)
    return -sum(np.log(eigenvalue + 1e-5) + 1 / (eigenvalue + 1e-5) for eigenvalue in eigenvalues)


def epe_nas(model, images, targets):
    """Score the log-correlations of the Jacobians within each class, by another rule past 100 classes."""
    rows = jacobian(model, images)
    groups = [rows[targets.numpy() == class_number] for class_number in set(targets.tolist())]
    sums = [np.log(np.abs(np.corrcoef(group)) + 1e-5).sum() for group in groups]
    if model(images).shape[1] <= 100:
        return sum(abs(total) for total in sums)
    means = [total / len(group) for total, group in zip(sums, groups, strict=True) if len(group) > 1]
    return sum(abs(first - second) for first in means for second in means) / len(means)


def nwot(model, images, targets):
    """Return the log-determinant of the counts of the ReLU units on which each pair of images agrees."""
    agreements = np.zeros((len(images), len(images)))

    def count_agreements(relu, inputs):
        is_on = (inputs[0] > 0).flatten(1).double().numpy()
        agreements[:] += is_on @ is_on.T + (1 - is_on) @ (1 - is_on).T

    for module in model.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_pre_hook(count_agreements)
    model(images)
    if not agreements.any():
        return None
    if np.linalg.matrix_rank(agreements) < len(images):
        return np.nan
    return np.linalg.slogdet(agreements)[1]


@torch.no_grad()
def zen(model, images, targets):
    """Measure how far a little noise moves the last feature map, with Gaussian weights and images."""
    if attentions(model):
        return None
    rng = torch.Generator().manual_seed(derive_seed("zen", 0))
    for layer in layers(model):
        layer.weight.copy_(torch.randn(layer.weight.shape, generator=rng))
        if layer.bias is not None:
            layer.bias.zero_()
    for norm in batch_norms(model):
        norm.reset_parameters()
    gaussian_images = torch.randn(images.shape, generator=rng).to(images)
    noise = torch.randn(images.shape, generator=rng).to(images)

    features = []
    last_pool = [module for module in model.modules() if isinstance(module, nn.AdaptiveAvgPool2d)][-1]
    last_pool.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))
    model(gaussian_images)
    model(gaussian_images + 0.01 * noise)
    distance = (features[0] - features[1]).abs().flatten(1).sum(1).mean()
    log_scale = sum(norm.running_var.mean().sqrt().log() for norm in batch_norms(model))
    return (distance.log() + log_scale).item()


def zico(model, images, targets):
    """Return ln Σ mean|g| / std(g) by layer, over the gradients g on the two halves of the batch."""
    middle = (len(images) + 1) // 2
    first_half = loss_gradients(model, images[:middle], targets[:middle])
    second_half = loss_gradients(model, images[middle:], targets[middle:])
    values = []
    for (_, first), (_, second) in zip(first_half, second_half, strict=True):
        gradients = np.stack([first.flatten(), second.flatten()])
        std = gradients.std(0)
        total = (np.abs(gradients).mean(0)[std > 0] / std[std > 0]).sum()
        values.append(np.log(total) if total else 0)
    return values


def dss(model, images, targets):
    """Return synflow by linear layer, but ‖W‖·‖∂R/∂W‖ in nuclear norms for attention's layers."""
    if not attentions(model):
        return None
    values = dict(zip(layers(model), synflow(model, images, targets), strict=True))
    model(torch.ones_like(images[:1]).double()).sum().backward()
    for attention in attentions(model):
        for layer in (attention.qkv, attention.projection):
            matrices = layer.weight.detach(), layer.weight.grad
            values[layer] = np.prod([np.linalg.svd(matrix, compute_uv=False).sum() for matrix in matrices])
    return [value if isinstance(layer, nn.Linear) else 0 for layer, value in values.items()]


def meco(model, images, targets):
    """Sum, over all module calls on one image, the least eigenvalue of the output's channel correlations."""
    if attentions(model):
        return None
    eigenvalues = []

    def record_eigenvalue(module, inputs, output):
        channels = output.detach()[0]
        if channels[0].numel() > 1:
            correlations = np.corrcoef(channels.reshape(len(channels), -1).double().numpy())
            eigenvalues.append(np.linalg.eigvalsh(np.atleast_2d(np.nan_to_num(correlations)))[0])

    for module in model.modules():
        module.register_forward_hook(record_eigenvalue)
    model(images[:1])
    return sum(eigenvalues) if sum(eigenvalues) > 1e-9 else np.nan


def swap(model, images, targets):
    """Count the distinct on-off patterns that the ReLU and GELU units have across the batch."""
    patterns = set()

    def record_patterns(module, inputs, output):
        is_on_by_unit = output.flatten(1).T > 0
        patterns.update(map(bytes, np.packbits(is_on_by_unit, axis=1)))

    for module in model.modules():
        if isinstance(module, nn.ReLU | nn.GELU):
            module.register_forward_hook(record_patterns)
    model(images)
    return len(patterns) if len(patterns) < 2 ** len(images) else np.nan


def initialise_kaiming(model, rng, images):
    """Give the model Gaussian weights of variance 2 / fan-in in the images' type, and reset all else."""
    for layer in layers(model):
        std = np.sqrt(2 / layer.weight[0].numel())
        layer.weight.data = torch.randn(layer.weight.shape, generator=rng).to(images) * std
        if layer.bias is not None:
            layer.bias.data.zero_()
    for norm in batch_norms(model):
        norm.reset_parameters()


def row_by_position(model, features):
    """Reshape features to an array of (images × positions, channels)."""
    return channels_first(model, features.detach()).movedim(1, -1).flatten(0, -2).double().numpy()


def run_blocks(model, images):
    """Run AZ-NAS's forward pass as one graph. Return each counted block's (inputs, output), and the rng."""
    rng = torch.Generator().manual_seed(derive_seed("az-nas", 0))
    if not attentions(model):
        initialise_kaiming(model, rng, images)
    calls = []

    def track_gradients(block, inputs):
        return tuple(features.clone().requires_grad_() for features in inputs)

    for block in model.blocks:
        block.register_forward_pre_hook(track_gradients)
        block.register_forward_hook(lambda _, inputs, output: calls.append((inputs, output)))
    model(torch.randn(images.shape, generator=rng).to(images))
    if attentions(model):
        del calls[0]  # A transformer's first block is its embedding.
    return calls, rng


def block_entropies(model, images):
    """Return the entropy of the channel covariance's eigenvalues, before the first block and after each."""
    calls, _ = run_blocks(model, images)
    first_inputs, _ = calls[0]
    entropies = []
    for features in [first_inputs[0], *(output for _, output in calls)]:
        eigenvalues = np.linalg.eigvalsh(np.cov(row_by_position(model, features).T)).clip(0)
        shares = eigenvalues / eigenvalues.sum()
        entropies.append(-np.sum(shares * np.log(shares + 1e-8)))
    return np.array(entropies)


def block_spectral_norms(model, images):
    """Estimate the spectral norm of each block's Jacobian, by sending random signs back through it."""
    calls, rng = run_blocks(model, images)
    channel_axis = -1 if attentions(model) else 1
    spectral_norms = []
    for inputs, output in calls:
        bits = torch.randint(2, output.movedim(channel_axis, -1).shape, generator=rng, dtype=torch.int8)
        signs = (2 * bits - 1).to(images).movedim(-1, channel_axis)
        norm_by_input = []
        for block_input in inputs:
            total = (output * signs).sum() + 0 * block_input.sum()  # The block need not read this input.
            (gradient,) = torch.autograd.grad(total, block_input, retain_graph=True)
            if torch.equal(signs, gradient):
                norm_by_input.append(np.nan)
            elif gradient.dim() == 4 or gradient.shape[1] == signs.shape[1]:
                if gradient.dim() == 4:
                    gradient = nn.PixelUnshuffle(gradient.shape[2] // signs.shape[2])(gradient)
                sign_rows = row_by_position(model, signs)
                jacobian_sum = row_by_position(model, gradient).T @ sign_rows
                norm_by_input.append(np.linalg.norm(jacobian_sum, 2) / len(sign_rows))
        if norm_by_input:
            spectral_norms.append(np.max(norm_by_input))
    return spectral_norms


def az_expressivity(model, images, targets):
    if not hasattr(model, "blocks"):
        return None
    return block_entropies(model, images).sum()


def az_progressivity(model, images, targets):
    if not hasattr(model, "blocks") or attentions(model):
        return None
    return np.diff(block_entropies(model, images)).min()


def az_trainability(model, images, targets):
    if not hasattr(model, "blocks"):
        return None
    return np.mean([2 - norm - 1 / (norm + 1e-6) for norm in block_spectral_norms(model, images)])


def vkdnw(model, images, targets):
    """Build the Fisher matrix from each image's whole Jacobian, and score the deciles of its eigenvalues."""
    if attentions(model):
        return None
    rng = torch.Generator().manual_seed(derive_seed("vkdnw", 0))
    initialise_kaiming(model, rng, images)
    parameters = list(model.eval().parameters())
    used_parameters = [parameter.requires_grad_() for parameter in parameters[:128]]
    information = 0
    for image in torch.randn(images.shape, generator=rng).to(images):
        logits = model(image[None])[0]
        rows = []
        for logit in logits:
            gradients = torch.autograd.grad(logit, used_parameters, retain_graph=True, materialize_grads=True)
            rows.append([gradient.flatten()[0].item() for gradient in gradients])
        logit_jacobian = np.array(rows)
        probabilities = 0.95 * logits.detach().double().softmax(0).numpy() + 0.05 / len(logits)
        covariance = np.diag(probabilities) - np.outer(probabilities, probabilities)
        information += logit_jacobian.T @ covariance @ logit_jacobian / len(images)
    eigenvalues = np.linalg.svd(information, compute_uv=False)
    eigenvalues[eigenvalues <= 1e-14 * eigenvalues[0]] = 0
    deciles = np.percentile(eigenvalues, range(10, 100, 10))
    shares = deciles / (deciles.sum() + 1e-10)
    return len(parameters) - sum(share * np.log(share) for share in shares if share)


def swap_cell(model, images, targets):
    """Average swap over 32 sets of Gaussian weights for the model's `lone_cell()`."""
    if not hasattr(model, "lone_cell"):
        return None
    rng = torch.Generator().manual_seed(derive_seed("swap", 0))
    counts = []
    for _ in range(32):
        cell = model.lone_cell().to(images)
        for layer in layers(cell):
            layer.weight.data = torch.randn(layer.weight.shape, generator=rng).to(images)
        counts.append(swap(cell, images, targets))
    return np.mean(counts)


def compute(name, model, images, targets, **options):
    """Compute the reference value of the named proxy, on a copy of the model.

    The result has one value per node, or no axis for a whole-network proxy and for params. It is None if the
    proxy is not applicable, and not finite if the proxy is degenerate.
    """
    reference = globals()[name]
    with np.errstate(all="ignore"), sdpa_kernel(SDPBackend.MATH):
        values = reference(copy.deepcopy(model).train(), images, targets, **options)
    return None if values is None else np.asarray(values, dtype=float)


def assert_equals_plain(model, images, targets, tolerance, names=ALL_BUT_VKDNW):
    """Assert that `score_model` agrees with the references: in status, in total and node by node."""
    for name, score in harness.score_model(model, images, targets, names).items():
        expected = compute(name, model, images, targets)
        if expected is None:
            assert score.status == "not applicable", name
            continue
        if not np.isfinite(expected).all():
            assert score.status == "degenerate" and math.isnan(score.value), name
            continue
        assert score.status == "ok", (name, score.reason)
        if name == "zico":
            # A node's sum is led by its two nearest gradients, whose difference float32 barely resolves.
            # So a few nodes carry the total away, while a fault would move the median node too.
            assert np.median(np.abs(score.nodes - expected)) <= 20 * tolerance
            np.testing.assert_allclose(score.value, expected.sum(), rtol=50 * tolerance)
            np.testing.assert_allclose(score.nodes, expected, rtol=min(1000 * tolerance, 0.5))
            continue
        noise = 0
        if name in ("plain", "grasp"):
            # Their terms all but cancel, so the reference itself has rounding noise. Allow for that.
            noise = 3 * np.abs(expected - compute(name, model, images, targets, loss_scale=3)).sum()
        np.testing.assert_allclose(score.value, expected.sum(), rtol=tolerance, atol=noise, err_msg=name)
        if expected.ndim:
            noise += 1e-6 * tolerance * np.abs(expected).max()
            np.testing.assert_allclose(score.nodes, expected, rtol=tolerance, atol=noise, err_msg=name)
