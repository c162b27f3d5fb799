"""A user's function as a proxy."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.plugins.function import PluginFunction
from harness.proxies import Need, Nodes, Proxy
from harness.proxies.base import NotApplicable

if TYPE_CHECKING:
    from torch import nn

    from harness.proxies.engine.probe import Probe


def as_proxy(own: PluginFunction) -> Proxy:
    own.require("model", "inputs", "targets")
    return Proxy(own.name, _Compute(own), Need.NOTHING, Nodes.IF_GIVEN, Path(own.file).name, own.version)


@dataclass(frozen=True)
class _Compute:
    own: PluginFunction

    def __call__(self, probe: Probe) -> np.ndarray:
        import torch

        from harness.core.randomness import seeded_everywhere

        model = copy.deepcopy(probe.subject.model).train()
        for parameter in model.parameters():
            if parameter.is_floating_point():  # A layer on a dead branch would keep a gradient of None.
                parameter.requires_grad_().grad = torch.zeros_like(parameter)
        seed = derive_seed("own proxy", probe.subject.seed)
        try:
            with seeded_everywhere(seed, probe.inputs.device):
                value = self.own(model, probe.inputs.clone(), probe.targets.clone(), seed=probe.subject.seed)
        except HarnessError as error:
            if isinstance(error.__cause__, NotImplementedError):
                raise NotApplicable(str(error.__cause__)) from None
            raise
        return self._values(list(value) if isinstance(value, Iterator) else value, model)

    def _values(self, value: Any, model: nn.Module) -> np.ndarray:
        from harness.proxies.engine.traced_model import TracedModel

        if isinstance(value, Mapping):
            subject = TracedModel(model, seed=0)
            node_of = {id(weight): node for node, weight in enumerate(subject.weights)}
            nodes = np.zeros(len(node_of))
            for layer, part in value.items():
                if layer not in subject.layers:
                    raise self.own.error("must key its values by the model's convolutions and linear layers.")
                nodes[node_of[id(layer.weight)]] += self._number(part)
            return nodes
        if not isinstance(value, list | tuple) and math.prod(getattr(value, "shape", ())) == 1:
            return np.array(self._number(value))
        if len(value) != (count := len(TracedModel(model, seed=0).weights)):
            raise self.own.error(f"returned {len(value)} values for {count} convolutions and linear layers.")
        return np.array([self._number(part) for part in value])

    def _number(self, value: Any) -> float:
        try:
            return float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            shape = tuple(getattr(value, "shape", ())) or ""
            raise self.own.error(
                f"returned {type(value).__name__}{shape} where one number belongs."
            ) from None
