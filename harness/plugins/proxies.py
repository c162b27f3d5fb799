"""Adapts a user's function to the `Proxy` contract."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import InstanceOf

from harness.core.errors import HarnessError
from harness.core.hashing import derive_seed
from harness.core.options import Configurable
from harness.plugins.function import PluginFunction
from harness.plugins.rankers import SUITE_KEYS
from harness.proxies import Need, Nodes, Proxy
from harness.proxies.base import NotApplicable
from harness.rankers import Raw

if TYPE_CHECKING:
    from torch import nn

    from harness.proxies.engine.probe import Probe

ARGUMENTS = ("model", "inputs", "targets")
OPTIONAL_ARGUMENTS = ("seed",)


def as_proxy(function: PluginFunction) -> Proxy:
    """Return the proxy that calls a user's function. Its name shows any options that are set.

    The function runs its own passes, so it needs nothing from the probe's. The proxy has values for nodes
    only if the function returns them.
    """
    function.require(*ARGUMENTS, optional=OPTIONAL_ARGUMENTS)
    source = Path(function.file).name
    compute = _PluginCompute(function)
    return Proxy(function.display_name, compute, Need.NOTHING, Nodes.IF_GIVEN, source, function.version)


class ProxyOptions(Configurable):
    """A ProxyOptions holds the options that a suite's entry gives to one proxy."""

    default_proxy: ClassVar[Proxy]

    def ranker(self) -> Raw:
        """Return the ranker that orders architectures by the proxy's score under these options.

        Only a plug-in proxy has options. If any are set, the ranker carries a copy of the proxy that passes
        them.
        """
        proxy = self.default_proxy
        if not (isinstance(proxy.compute, _PluginCompute) and self.parameters()):
            return Raw(proxy=proxy.name)
        # A score's key holds its proxy's name, so each setting of the options has its own stored scores.
        function = proxy.compute.function.configured_by(self)
        configured = replace(proxy, name=function.display_name, compute=_PluginCompute(function))
        return _ConfiguredRaw(proxy=configured.name, configured=configured)


def proxy_options(proxy: Proxy) -> type[ProxyOptions]:
    """Return the model that validates a proxy's options. A built-in proxy has none."""
    if not isinstance(proxy.compute, _PluginCompute):
        return ProxyOptions.variant(default_proxy=proxy)
    function = proxy.compute.function
    options = function.declared_options(len(ARGUMENTS), OPTIONAL_ARGUMENTS)
    return function.method_class(ProxyOptions, options, SUITE_KEYS, default_proxy=proxy)


class _ConfiguredRaw(Raw):
    """This ranker carries its proxy along, because the registry holds a proxy only at its default options."""

    configured: InstanceOf[Proxy]

    def inputs(self) -> list[Proxy]:
        """Return the proxy with the user's options set. The registry has it only at its defaults."""
        return [self.configured]


@dataclass(frozen=True)
class _PluginCompute:
    """This is the `compute` of a plug-in's proxy. It calls the function on a copy of the network."""

    function: PluginFunction

    def __call__(self, probe: Probe) -> np.ndarray:
        """Call the user's proxy on copies of the network and the batch, and return its number or numbers.

        The copy is in training mode, with zeroed gradients. A function that raises NotImplementedError says
        that the proxy does not apply to this network, which is no error.
        """
        import torch

        from harness.core.randomness import seeded_everywhere

        model = copy.deepcopy(probe.network.model).train()
        for parameter in model.parameters():
            if parameter.is_floating_point():
                parameter.requires_grad_()
                # Without this, a layer on a dead branch would keep a gradient of None.
                parameter.grad = torch.zeros_like(parameter)
        seed = probe.network.seed
        try:
            with seeded_everywhere(derive_seed("own proxy", seed), probe.inputs.device):
                returned = self.function(model, probe.inputs.clone(), probe.targets.clone(), seed=seed)
        except HarnessError as error:
            if isinstance(error.__cause__, NotImplementedError):
                raise NotApplicable(str(error.__cause__)) from None
            raise
        if isinstance(returned, Iterator):
            returned = list(returned)
        return self._as_array(returned, model)

    def _as_array(self, returned: Any, model: nn.Module) -> np.ndarray:
        """Convert what the function returned to one number, or to one number for each node of the model."""
        from harness.proxies.engine.traced_model import TracedModel

        if isinstance(returned, Mapping):
            return self._node_values(returned, model)
        is_sequence = isinstance(returned, list | tuple) or math.prod(getattr(returned, "shape", ())) != 1
        if not is_sequence:
            return np.array(self._as_number(returned))
        node_count = len(TracedModel(model, seed=0).weights)
        if len(returned) != node_count:
            raise self.function.error(
                f"returned {len(returned)} values for {node_count} convolutions and linear layers."
            )
        return np.array([self._as_number(value) for value in returned])

    def _node_values(self, value_of_layer: Mapping[Any, Any], model: nn.Module) -> np.ndarray:
        """Put each layer's value at its node's position. Layers that share a weight share a node."""
        from harness.proxies.engine.traced_model import TracedModel

        traced = TracedModel(model, seed=0)
        node_of_weight = {id(weight): node for node, weight in enumerate(traced.weights)}
        node_values = np.zeros(len(node_of_weight))
        for layer, value in value_of_layer.items():
            if layer not in traced.layers:
                raise self.function.error(
                    "must key its values by the model's convolutions and linear layers."
                )
            node_values[node_of_weight[id(layer.weight)]] += self._as_number(value)
        return node_values

    def _as_number(self, value: Any) -> float:
        try:
            return float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            found = type(value).__name__
            shape = tuple(getattr(value, "shape", ()))
            if shape:
                found += str(shape)
            raise self.function.error(f"returned {found} where one number belongs.") from None
