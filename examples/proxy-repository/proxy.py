"""This file holds the proxy that every pull request is checked on. Replace it with your own."""

import torch

import harness


@harness.proxy
def mine(model, inputs, targets):
    """Score a network by the largest norm among its convolutions' initial weights."""
    weights = [layer.weight for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)]
    return max(weight.norm() for weight in weights)
