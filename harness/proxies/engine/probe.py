"""What proxies read: one network, one batch, and the passes over them."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList
from torch.utils.weak import WeakIdKeyDictionary

from harness.core.errors import is_out_of_memory
from harness.core.randomness import seeded
from harness.proxies.base import Degenerate, Need, NotApplicable, Precision
from harness.proxies.engine.activations import Patterns, add_to_each
from harness.proxies.engine.batch_pass import BatchPass
from harness.proxies.engine.block_pass import BlockPass
from harness.proxies.engine.failures import UnsupportedPass
from harness.proxies.engine.fast_path import fast_pooling
from harness.proxies.engine.information import fisher_information
from harness.proxies.engine.initialisations import absolute, redrawn
from harness.proxies.engine.interception import POOLS, ends_in_one_value_a_channel, hooked, watch
from harness.proxies.engine.isolation import State, wrapped_module
from harness.proxies.engine.model_checks import ModelChecks, require_flow, require_gradient
from harness.proxies.engine.products import count_products
from harness.proxies.engine.rectifiers import watch_rectifiers
from harness.proxies.engine.replacements import InFloat64, for_one_image, without_batch_norm
from harness.proxies.engine.survey import NO_POOLING
from harness.proxies.engine.traced_model import TracedModel

Pass = TypeVar("Pass")

FALLBACKS: Counter[str] = Counter()
"""By cause: this process's passes that the fast kernels failed, and torch's own completed."""
_log = logging.getLogger("harness.kernels")


class Probe:
    """`needs` is the union of the needs of the proxies that will read it."""

    def __init__(
        self,
        subject: TracedModel,
        inputs: Tensor,
        targets: Tensor,
        needs: Need,
        precision: Precision = "float32",
    ) -> None:
        self.subject, self.inputs, self.targets = subject, inputs.detach(), targets
        self._needs, self._precautions = needs, ModelChecks(subject, self.inputs)
        self._batch_pass = partial(BatchPass, subject, self._precautions, precision)

    @staticmethod
    def collect(values: Iterable[Tensor]) -> np.ndarray:
        """Scalars as one float64 array, in a single transfer from the device."""
        return torch.stack([value.double() for value in values]).detach().cpu().numpy()

    @cached_property
    def batch(self) -> BatchPass:
        return self.fast_or_plain(partial(self._batch_pass, self.inputs, self.targets, self._needs))

    @cached_property
    def blocks(self) -> BlockPass:
        self._precautions.require_images()
        self._precautions.require_known_norms()
        return self.fast_or_plain(partial(BlockPass, self.subject, self.inputs))

    def information(self) -> np.ndarray:
        self._precautions.require_images()
        self._precautions.require_known_norms()
        return self.fast_or_plain(partial(fisher_information, self.subject, self.inputs))

    def lone_cell_patterns(self, draws: int) -> Iterator[np.ndarray]:
        """For each draw of Gaussian weights: each unit's on-off pattern in the network's `lone_cell()`."""
        if not (build := getattr(self.subject.model, "lone_cell", None)):
            raise NotApplicable("it is defined on a reduction cell of the space nds")
        with seeded(0):  # Building it draws weights.
            cell = TracedModel(build().to(self.inputs), self.subject.seed, ordinary=True)
        gaussian = cell.gaussians("swap", fast=False)
        for _ in range(draws):
            patterns = Patterns(Need.UNIT_PATTERNS, len(self.inputs))
            with watch_rectifiers(partial(add_to_each, [patterns]), ordinary=True, weights=()):
                cell.forward(redrawn(cell, gaussian), self.inputs)
            yield np.concatenate(patterns.read())

    def gradients_by_half(self) -> list[tuple[Tensor, Tensor]]:
        """For each node, ∂loss/∂W on each half of the batch alone."""
        if len(self.inputs) < 2:
            raise Degenerate("it compares two halves of the batch, which has only one image")
        halves = zip(self.inputs.tensor_split(2), self.targets.tensor_split(2), strict=True)
        passes = (self.fast_or_plain(partial(self._batch_pass, *its, Need.GRADIENTS)) for its in halves)
        first, second = ([g for _, g in gradients] for gradients in map(attrgetter("gradients"), passes))
        return list(zip(first, second, strict=True))

    def feature_maps(self, summarise: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """For each module call on the first image: summarise(its output as (channels, positions))."""
        self._precautions.require_known_norms()
        maps: list[Tensor] = []
        called: set[nn.Module] = set()
        known = WeakIdKeyDictionary()  # A container's output is often that of its last layer.

        def record(module: nn.Module, inputs: Any, output: Any) -> None:
            called.add(module)
            if isinstance(output, Tensor) and output.dim() > 2:
                by_version, version = known.setdefault(output, {}), output._version
                if version not in by_version:
                    by_version[version] = output.clone()
                maps.append(by_version[version])

        # A parametrisation's modules return weights.
        weighing = {
            part
            for its in self.subject.modules
            if isinstance(its, ParametrizationList)
            for part in its.modules()
        }
        modules = [m for m in self.subject.modules if m not in weighing and wrapped_module(m) is None]
        with fast_pooling(self.subject.is_plain), for_one_image(), hooked(modules, None, record):
            self.subject.forward(self.subject.state(), self.inputs[:1].clone())
        self._precautions.require_layers_as_modules(called)
        if any(len(feature_map) != 1 for feature_map in maps):
            raise NotApplicable("a module's output does not have the batch as its first axis")
        # Afterwards, since every operation within the pass goes through its function modes.
        values = {its: summarise(its.transpose(0, 1).flatten(1)) for its in set(maps)}
        return [values[its] for its in maps]

    def products(self) -> np.ndarray:
        return count_products(self.subject, self.inputs[:1].clone())

    def synaptic_flow(self, batch_norm: bool) -> list[tuple[Tensor, Tensor]]:
        """(|W|, ∂R/∂|W|) for each node. It takes float64, because R passes 10⁴⁰ on NAS-Bench-201."""
        self._precautions.require_images()
        self._precautions.require_known_norms()
        self._precautions.require_signal()
        state, is_users = absolute(self.subject), not self.subject.ordinary
        weights = [weight.requires_grad_() for weight in self.subject.weights_in(state)]
        ones = self.inputs.new_ones((1, *self.inputs.shape[1:]), dtype=torch.float64)
        spreadless: list[int] = []
        with (
            fast_pooling(self.subject.is_plain),
            self.subject.tracing(state) as of_weights,
            for_one_image(lambda: spreadless.append(1))
            if batch_norm
            else without_batch_norm(of_weights, copy=is_users),
            InFloat64() if is_users else nullcontext(),
        ):
            output = self.subject.forward(state, ones)
        total = self.subject.logits(output).sum()
        require_gradient(total)
        gradients = self.subject.differentiate(state, total, weights)
        flows = [(w.detach(), g) for w, g in zip(weights, gradients, strict=True)]
        if is_users:
            require_flow(flows, batch_norm and bool(self.subject.norms), bool(spreadless))
        return flows

    def gaussian_network(self, draw: Callable[[Tensor], Tensor]) -> State:
        """The network's tensors with draw(W) for each weight, for a pass on Gaussian images."""
        self._precautions.require_images()
        self._precautions.require_known_norms()
        return redrawn(self.subject, draw)

    def last_feature_map(self, state: State, images: Tensor) -> Tensor:
        """The input of the global average pooling that the logits are computed from."""
        subject, pooled = self.subject, list[Tensor]()
        wanted = None if subject.ordinary else subject.survey().last_pooling
        positions = itertools.count()

        def record(pool: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            output = pool(input, *args, **kwargs)
            if wanted in (next(positions), None) and ends_in_one_value_a_channel(input.shape, output.shape):
                pooled.append(input if subject.is_plain else input.clone())
            return output

        with fast_pooling(subject.is_plain), watch(POOLS, record):
            subject.forward(state, images)
        is_as_surveyed = subject.ordinary or next(positions) == len(subject.survey().trace.calls_of(*POOLS))
        if not (pooled and is_as_surveyed and len(pooled[-1]) == len(images)):
            raise NotApplicable(NO_POOLING)
        return pooled[-1]

    def fast_or_plain(self, run: Callable[[bool], Pass]) -> Pass:
        """run(fast=True) on the CPU, for a network that the allow-list admits; otherwise run(fast=False)."""
        if not (self.inputs.is_cpu and self.subject.is_plain):
            return run(False)
        try:
            return run(True)
        except (RuntimeError, UnsupportedPass) as error:
            # A score must not depend on how much memory happened to be free.
            if is_out_of_memory(error):
                raise
            cause = str(error.__cause__ or error).partition("\n")[0]
        done = run(False)
        FALLBACKS[cause] += 1
        level = logging.WARNING if FALLBACKS[cause] == 1 else logging.DEBUG
        _log.log(level, "scoring with torch's own kernels, which is slower but as right: %s", cause)
        return done
