"""What proxies read: one network, one batch, and the passes over them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

from harness.core.errors import is_out_of_memory
from harness.proxies.base import Degenerate, Need, NotApplicable
from harness.proxies.engine.batch_pass import BatchPass
from harness.proxies.engine.block_pass import BlockPass
from harness.proxies.engine.fast_path import fast_pooling
from harness.proxies.engine.interception import POOLS, hooked, watch, watch_layers, without_batch_norm
from harness.proxies.engine.subject import State, Subject

Pass = TypeVar("Pass")

FALLBACKS: Counter[str] = Counter()
"""By cause: this process's passes that the fast kernels failed, and torch's own completed."""
_log = logging.getLogger("harness.kernels")


class LayerCall(NamedTuple):
    node: int | None
    """None for a weight that is no layer's own."""
    outputs: int
    attention: list[tuple[Tensor, Tensor, Tensor]]
    """The queries, keys and output of each attention between this call and the next."""


class Probe:
    """`needs` is the union of the needs of the proxies that will read it."""

    def __init__(self, subject: Subject, inputs: Tensor, targets: Tensor, needs: Need) -> None:
        self.subject, self.inputs, self.targets = subject, inputs.detach(), targets
        self._needs = needs

    @staticmethod
    def collect(values: Iterable[Tensor]) -> np.ndarray:
        """Scalars as one float64 array, in a single transfer from the device."""
        return torch.stack([value.double() for value in values]).detach().cpu().numpy()

    @cached_property
    def batch(self) -> BatchPass:
        return self.fast_or_plain(partial(BatchPass, self.subject, self.inputs, self.targets, self._needs))

    @cached_property
    def blocks(self) -> BlockPass:
        return self.fast_or_plain(partial(BlockPass, self.subject, self.inputs))

    def gradients_by_half(self) -> list[tuple[Tensor, Tensor]]:
        """For each node, ∂loss/∂W on each half of the batch alone."""
        if len(self.inputs) < 2:
            raise Degenerate("it compares two halves of the batch, which has only one image")
        halves = zip(self.inputs.tensor_split(2), self.targets.tensor_split(2), strict=True)
        passes = (
            self.fast_or_plain(partial(BatchPass, self.subject, *its, Need.GRADIENTS)) for its in halves
        )
        first, second = ([g for _, g in gradients] for gradients in map(attrgetter("gradients"), passes))
        return list(zip(first, second, strict=True))

    def feature_maps(self, summarise: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """For each module call on the first image: summarise(its output as (channels, positions))."""
        values: list[Tensor] = []
        known = WeakIdKeyDictionary()  # A container's output is often that of its last layer.

        def record(module: nn.Module, inputs: Any, output: Any) -> None:
            if isinstance(output, Tensor) and output.dim() > 2:
                by_version = known.setdefault(output, {})
                if output._version not in by_version:
                    channels = output.transpose(0, 1).flatten(1)
                    by_version[output._version] = summarise(channels)
                values.append(by_version[output._version])

        with fast_pooling(), hooked(self.subject.modules, None, record):
            self.subject.forward(self.subject.state(), self.inputs[:1].clone())
        return values

    def layer_calls(self) -> list[LayerCall]:
        """The convolution and linear calls on the first image, after one that stands for the input."""
        state, calls = self.subject.state(), [LayerCall(0, 0, [])]

        def record(node: int | None, output: Tensor, _: int) -> Tensor:
            calls.append(LayerCall(node, output.numel(), []))
            return output

        def attend(original: Any, query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            calls[-1].attention.append((query, key, output := original(query, key, *args, **kwargs)))
            return output

        weights = self.subject.weights_in(state)
        with watch_layers(weights, record), watch([functional.scaled_dot_product_attention], attend):
            self.subject.forward(state, self.inputs[:1].clone(), training=False)
        return calls

    def synaptic_flow(self, batch_norm: bool) -> list[tuple[Tensor, Tensor]]:
        """(|W|, ∂R/∂|W|) for each node. It takes float64, because R passes 10⁴⁰ on NAS-Bench-201."""
        state = self.subject.state(lambda tensor: tensor.abs().double())
        weights = [weight.requires_grad_() for weight in self.subject.weights_in(state)]
        ones = self.inputs.new_ones((1, *self.inputs.shape[1:]), dtype=torch.float64)
        with fast_pooling(), nullcontext() if batch_norm else without_batch_norm():
            output = self.subject.forward(state, ones)
        total = self.subject.logits(output, self.inputs).sum()
        gradients = self.subject.differentiate(state, total, weights)
        return [(w.detach(), g) for w, g in zip(weights, gradients, strict=True)]

    def last_feature_map(self, state: State, images: Tensor) -> Tensor:
        """The input of the last pooling that leaves one value a channel."""
        pooled = []

        def record(pool: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            output = pool(input, *args, **kwargs)
            if input.dim() > 2 and output.shape[:2] == input.shape[:2] and output[0, 0].numel() == 1:
                pooled.append(input)
            return output

        with fast_pooling(), watch(POOLS, record):
            self.subject.forward(state, images)
        if not pooled:
            raise NotApplicable("the network has no global average pooling")
        return pooled[-1]

    def fast_or_plain(self, run: Callable[[bool], Pass]) -> Pass:
        """run(fast=True) on the CPU; run(fast=False) on a GPU, or if the network cannot take the fast way."""
        if not self.inputs.is_cpu:
            return run(False)
        try:
            return run(True)
        except RuntimeError as error:
            # A score must not depend on how much memory happened to be free.
            if is_out_of_memory(error):
                raise
            cause = str(error).partition("\n")[0]
        done = run(False)
        FALLBACKS[cause] += 1
        level = logging.WARNING if FALLBACKS[cause] == 1 else logging.DEBUG
        _log.log(level, "scoring with torch's own kernels, which is slower but as right: %s", cause)
        return done
