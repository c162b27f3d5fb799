"""The network under study, run on stand-in tensors so that the caller's own are never changed."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from harness.core.hashing import derive_seed
from harness.core.randomness import seeded
from harness.proxies.base import NotApplicable
from harness.proxies.engine.objective import (
    Objective,
    ambiguous,
    candidates,
    cross_entropy,
)
from harness.proxies.engine.stand_ins import FromWeights
from harness.proxies.engine.unsquashing import Unsquashing

NODE_TYPES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear)
COMPUTED = (
    "a layer computes its weight, as under weight_norm or pruning; make that permanent first, "
    "with remove_parametrizations or prune.remove"
)
State = dict[int, Tensor]
"""Stand-ins for a network's parameters and buffers, by the `id` of the original."""


class Subject:
    """A network and its nodes: the distinct weights of its convolutions and linear layers."""

    def __init__(
        self, model: nn.Module, seed: int, objective: Objective | None = None, ordinary: bool = False
    ) -> None:
        self.model, self.objective = model, objective or Objective()
        self.seed, self.ordinary, self.generator = seed, ordinary, torch.Generator()
        self.modules, self._unsquashing = list(model.modules()), Unsquashing()
        # (table, name, tensor) for every place where the network holds a tensor.
        self._holders = [
            (table, name, tensor)
            for module in self.modules
            for table in (module._parameters, module._buffers)
            for name, tensor in table.items()
            if tensor is not None
        ]
        self.layers = [module for module in self.modules if isinstance(module, NODE_TYPES)]
        self.norms = [module for module in self.modules if isinstance(module, _BatchNorm)]
        # Not `layer.weight`: under spectral_norm, reading it changes the layer.
        weights = [layer._parameters.get("weight") for layer in self.layers]
        self._weights: list[Tensor] = list({id(w): w for w in weights if w is not None}.values())
        self.has_nodes = bool(weights) and all(weight is not None for weight in weights)

    @property
    def weights(self) -> list[Tensor]:
        """One a node, in the order of registration."""
        if not self.layers:
            raise NotApplicable("the network has no convolution or linear layer")
        if not self.has_nodes:
            raise NotApplicable(COMPUTED)
        return self._weights

    @cached_property
    def own_forwards(self) -> dict[nn.Module, int]:
        """The node of each layer that is not one of torch's classes, and so may alter its weight in use."""
        node_of = {id(weight): node for node, weight in enumerate(self._weights)} if self.has_nodes else {}
        return {
            its: node_of[id(its.weight)] for its in self.layers if node_of and type(its) not in NODE_TYPES
        }

    def name_of(self, node: int) -> str:
        name = next(name for name, its in self.model.named_parameters() if its is self.weights[node])
        return f"the layer {name.removesuffix('.weight')}"

    @cached_property
    def attention_layers(self) -> list[nn.Linear]:
        """Each linear layer named `qkv`, as in timm, and those beside it."""
        parents = [module for module in self.modules if isinstance(module._modules.get("qkv"), nn.Linear)]
        return [layer for parent in parents for layer in parent.children() if isinstance(layer, nn.Linear)]

    @property
    def is_transformer(self) -> bool:
        return bool(self.attention_layers)

    def parameter_counts(self) -> np.ndarray:
        """Trainable values a node, with those registered before the next node. With no nodes, their sum."""
        if not self.has_nodes:
            return np.array(sum(its.numel() for its in self.model.parameters() if its.requires_grad))
        node_of = {id(weight): node for node, weight in enumerate(self.weights)}
        counts, node = np.zeros(len(node_of)), 0
        for parameter in self.model.parameters():
            node = node_of.get(id(parameter), node)
            counts[node] += parameter.numel() * parameter.requires_grad
        return counts

    def state(self, convert: Callable[[Tensor], Tensor] = torch.clone) -> State:
        """Detached copies of all tensors; `convert` makes those of the floating-point ones."""
        return {
            id(tensor): (convert if tensor.is_floating_point() else torch.clone)(tensor.detach())
            for _, _, tensor in self._holders
        }

    def absolute(self) -> State:
        """In float64. A buffer that is never saved, such as a mask, is no weight and keeps its sign."""
        state = self.state(lambda tensor: tensor.abs().double())
        for module in self.modules:
            for buffer in map(module._buffers.get, module._non_persistent_buffers_set):
                if buffer is not None and buffer.is_floating_point():
                    state[id(buffer)] = buffer.detach().double().clone()
        return state

    def redrawn(self, draw: Callable[[Tensor], Tensor]) -> State:
        """With draw(W) for each node's weight, no biases, and batch norms as they are when new."""
        state = self.state()
        for weight in self.weights:
            state[id(weight)] = draw(weight)
        for module in [*self.layers, *self.norms]:
            if any(
                name not in module._parameters and getattr(module, name) is not None
                for name in ("weight", "bias")
            ):
                raise NotApplicable(COMPUTED)
            for name in ("bias", "running_mean", "num_batches_tracked"):
                if (tensor := getattr(module, name, None)) is not None:
                    state[id(tensor)].zero_()
        for norm in self.norms:
            for tensor in (norm.weight, norm.running_var):
                if tensor is not None:
                    state[id(tensor)].fill_(1)
        return state

    def kaiming(self, gaussian: Callable[[Tensor], Tensor]) -> State:
        """Redrawn, with a variance of 2/fan-in."""
        return self.redrawn(lambda weight: gaussian(weight) * math.sqrt(2 / weight[0].numel()))

    def gaussians(self, purpose: str, fast: bool) -> Callable[[Tensor], Tensor]:
        """One stream of N(0, 1) draws, each like a given tensor; channels-last if `fast`."""
        self.generator.manual_seed(derive_seed(purpose, self.seed))
        arrange = channels_last if fast else torch.clone
        return lambda like: arrange(
            torch.randn(like.shape, generator=self.generator, dtype=torch.float32).to(like)
        )

    def weights_in(self, state: State) -> list[Tensor]:
        return [state[id(weight)] for weight in self.weights]

    def tracing(self, state: State) -> AbstractContextManager[Container[Tensor]]:
        """Gives the tensors that are computed from `state` alone, and so from no image."""
        return nullcontext(()) if self.ordinary else FromWeights(state.values())

    def forward(self, state: State, inputs: Tensor, *, training: bool = True) -> Any:
        """The output under `state`. Dropout draws the same masks on every call."""
        with (
            self._holding(state, training),
            seeded(derive_seed("dropout", self.seed), inputs.device),
            nullcontext() if self.ordinary else self._unsquashing,
        ):
            return self.objective.select(self.model(inputs))

    def logits(self, output: Any, inputs: Tensor, *, for_loss: bool = False) -> Tensor:
        """Those in an output, before any last softmax or sigmoid. `inputs` is any batch that it takes."""
        parts = candidates(output)
        logits = parts[next(iter(parts)) if len(parts) == 1 else self._last_part(inputs)]
        return logits if self.ordinary else self._unsquashing.logits(logits, for_loss)

    def loss(self, state: State, output: Any, inputs: Tensor, targets: Tensor) -> Tensor:
        if self.objective.loss is None:
            return cross_entropy(self.logits(output, inputs, for_loss=True), targets)
        with self._holding(state, training=True):  # A penalty may read the network's weights.
            return self.objective.own_loss(output, targets)

    def _last_part(self, inputs: Tensor) -> Any:
        """The part of the output that reads all the others' parameters and more, as logits do."""
        state = self.state()
        leaves = [state[id(p)].requires_grad_() for p in self.model.parameters() if p.is_floating_point()]
        output, reached = self.forward(state, inputs.detach().clone()), {}
        with self._holding(state, training=True):
            for key, part in candidates(output).items():
                gradients = (
                    torch.autograd.grad(part.sum(), leaves, retain_graph=True, allow_unused=True)
                    if part.requires_grad
                    else ()
                )
                reached[key] = {position for position, g in enumerate(gradients) if g is not None}
        for key, own in reached.items():
            if all(own > others for other, others in reached.items() if other != key):
                return key
        raise ambiguous(output)

    def differentiate(
        self, state: State, output: Tensor, inputs: Sequence[Tensor], *, create_graph: bool = False
    ) -> list[Tensor]:
        """∂output/∂input for each input, zero where there is no path. The graph is kept for the next pass."""
        if not output.requires_grad:
            return [torch.zeros_like(tensor) for tensor in inputs]
        # A checkpointed block runs forward again in here.
        with nullcontext() if self.ordinary else self._holding(state, training=True):
            gradients = torch.autograd.grad(
                output, inputs, retain_graph=True, create_graph=create_graph, allow_unused=True
            )
        # Not `materialize_grads`: under create_graph its zeros would ask for gradients of their own.
        return [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, gradients, strict=True)]

    @contextmanager
    def _holding(self, state: State, training: bool) -> Iterator[None]:
        """torch.func.functional_call swaps tensors too, but slowly, and restores no other attribute."""
        switched = any(module.training != training for module in self.modules)
        at_risk = self.modules if switched or not self.ordinary else []
        attributes = [vars(module).copy() for module in at_risk]
        try:
            for table, name, tensor in self._holders:
                table[name] = state[id(tensor)]  # type: ignore[assignment]
            if switched:
                self.model.train(training)
            yield
        finally:
            for table, name, tensor in self._holders:
                table[name] = tensor  # type: ignore[assignment]
            for module, saved in zip(at_risk, attributes, strict=True):
                vars(module).clear()
                vars(module).update(saved)


def channels_last(tensor: Tensor) -> Tensor:
    """A copy in the layout in which convolutions and pooling run fastest."""
    return tensor.clone(memory_format=torch.channels_last if tensor.dim() == 4 else torch.preserve_format)
