"""What proxies read: one network, one batch, and the passes over them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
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
from harness.proxies.engine.activations import Patterns
from harness.proxies.engine.batch_pass import BatchPass
from harness.proxies.engine.block_pass import BlockPass
from harness.proxies.engine.fast_path import fast_pooling
from harness.proxies.engine.information import fisher_information
from harness.proxies.engine.interception import POOLS, hooked, watch, watch_layers
from harness.proxies.engine.precautions import Precautions, require_flow, require_gradient
from harness.proxies.engine.products import count_products
from harness.proxies.engine.rectifiers import watch_rectifiers
from harness.proxies.engine.stand_ins import for_one_image, without_batch_norm
from harness.proxies.engine.subject import State, Subject

Pass = TypeVar("Pass")

FALLBACKS: Counter[str] = Counter()
"""By cause: this process's passes that the fast kernels failed, and torch's own completed."""
_log = logging.getLogger("harness.kernels")


class Probe:
    """`needs` is the union of the needs of the proxies that will read it."""

    def __init__(
        self, subject: Subject, inputs: Tensor, targets: Tensor, needs: Need, precision: Precision = "float32"
    ) -> None:
        self.subject, self.inputs, self.targets = subject, inputs.detach(), targets
        self._needs, self._precautions = needs, Precautions(subject, self.inputs)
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
        return self.fast_or_plain(partial(BlockPass, self.subject, self.inputs))

    def information(self) -> np.ndarray:
        return self.fast_or_plain(partial(fisher_information, self.subject, self.inputs))

    def lone_cell_patterns(self, draws: int) -> Iterator[np.ndarray]:
        """For each draw of Gaussian weights: each unit's on-off pattern in the network's `lone_cell()`."""
        if not (build := getattr(self.subject.model, "lone_cell", None)):
            raise NotApplicable("it is defined on a reduction cell of the space nds")
        with seeded(0):  # Building it draws weights.
            cell = Subject(build().to(self.inputs), self.subject.seed, ordinary=True)
        gaussian = cell.gaussians("swap", fast=False)
        for _ in range(draws):
            patterns = Patterns(Need.UNIT_PATTERNS, len(self.inputs))
            with watch_rectifiers([patterns], ordinary=True, weights=()):
                cell.forward(cell.redrawn(gaussian), self.inputs)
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
        maps: list[Tensor] = []
        known = WeakIdKeyDictionary()  # A container's output is often that of its last layer.

        def record(module: nn.Module, inputs: Any, output: Any) -> None:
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
        modules = [module for module in self.subject.modules if module not in weighing]
        with fast_pooling(), for_one_image(), hooked(modules, None, record):
            self.subject.forward(self.subject.state(), self.inputs[:1].clone())
        # Afterwards, since every operation within the pass goes through its function modes.
        values = {its: summarise(its.transpose(0, 1).flatten(1)) for its in set(maps)}
        return [values[its] for its in maps]

    def products(self) -> np.ndarray:
        return count_products(self.subject, self.inputs[:1].clone())

    def synaptic_flow(self, batch_norm: bool) -> list[tuple[Tensor, Tensor]]:
        """(|W|, ∂R/∂|W|) for each node. It takes float64, because R passes 10⁴⁰ on NAS-Bench-201."""
        self._precautions.require_signal()
        state = self.subject.absolute()
        weights = [weight.requires_grad_() for weight in self.subject.weights_in(state)]
        ones = self.inputs.new_ones((1, *self.inputs.shape[1:]), dtype=torch.float64)
        spreadless: list[int] = []
        with (
            fast_pooling(),
            self.subject.tracing(state) as of_weights,
            for_one_image(lambda: spreadless.append(1)) if batch_norm else without_batch_norm(of_weights),
        ):
            output = self.subject.forward(state, ones)
        total = self.subject.logits(output, self.inputs).sum()
        require_gradient(total)
        gradients = self.subject.differentiate(state, total, weights)
        flows = [(w.detach(), g) for w, g in zip(weights, gradients, strict=True)]
        if not self.subject.ordinary:
            require_flow(flows, batch_norm and bool(self.subject.norms), bool(spreadless))
        return flows

    def last_feature_map(self, state: State, images: Tensor) -> Tensor:
        """The input of the last pooling that leaves one value a channel. No layer after it has positions."""
        pooled: list[Tensor] = []

        def forget(_: int | None, weight: Tensor, output: Tensor) -> Tensor:
            if output.numel() > len(images) * len(weight):
                pooled.clear()
            return output

        def record(pool: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            output = pool(input, *args, **kwargs)
            if (
                input not in of_weights
                and input.dim() > 2
                and output.shape[:2] == input.shape[:2]
                and output[0, 0].numel() == 1
            ):
                pooled.append(input)
            return output

        with (
            fast_pooling(),
            self.subject.tracing(state) as of_weights,
            watch(POOLS, record),
            watch_layers({}, [], forget),
        ):
            self.subject.forward(state, images)
        if not pooled:
            raise NotApplicable("the network does not end in an average pooling of (B, channels, positions)")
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
