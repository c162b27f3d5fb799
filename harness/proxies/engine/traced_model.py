"""The network under study, run on copies of its tensors so that the caller's own are never changed."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.batchnorm import _BatchNorm

from harness.core.hashing import derive_seed
from harness.core.randomness import seeded, seeded_everywhere
from harness.proxies.base import NotApplicable
from harness.proxies.engine.failures import UnsupportedPass, blaming, is_networks_own
from harness.proxies.engine.interception import hooked
from harness.proxies.engine.isolation import Sandbox, State, Substitution, unwrapped
from harness.proxies.engine.layers import (
    COMPUTED,
    NODE_TYPES,
    BatchNorm,
    batch_norms_by_use,
    loose_parameters,
    weights_by_use,
)
from harness.proxies.engine.logits import Unsquashing
from harness.proxies.engine.objective import Objective, candidates, cross_entropy, require_class_targets
from harness.proxies.engine.replacements import FromWeights, standard_calls
from harness.proxies.engine.survey import Survey
from harness.proxies.engine.trace import Step, Trace


class TracedModel:
    """A network and its nodes: the distinct weights of its convolutions and linear layers.

    A network that is not `ordinary` is surveyed on a few of the `inputs`. Without `inputs`, only its modules
    can be read.
    """

    def __init__(
        self,
        model: nn.Module,
        seed: int,
        objective: Objective | None = None,
        ordinary: bool = False,
        inputs: Tensor | None = None,
    ) -> None:
        self.model, self.objective = unwrapped(model), objective or Objective()
        self.seed, self.ordinary, self.generator = seed, ordinary, torch.Generator()
        self.modules, self._inputs = list(self.model.modules()), inputs
        self._unsquashing, self._surveys = Unsquashing(), dict[bool, Survey]()
        self.layers = [module for module in self.modules if isinstance(module, NODE_TYPES)]
        self.norm_modules = [module for module in self.modules if isinstance(module, _BatchNorm)]

    @cached_property
    def _sandbox(self) -> Sandbox:
        return Sandbox(self.model)

    @cached_property
    def _holders(self) -> list[tuple[Any, Any, Tensor]]:
        """(container, key, tensor) for every place where the network holds a tensor."""
        if not self.ordinary:
            return self._sandbox.tensors
        return [
            (table, name, tensor)
            for module in self.modules
            for table in (module._parameters, module._buffers)
            for name, tensor in table.items()
            if tensor is not None
        ]

    def survey(self, training: bool = True) -> Survey:
        """What a traced pass shows. A network that takes only the batch's own size is traced on all of it."""
        if training not in self._surveys:
            assert self._inputs is not None
            # Two sizes of batch tell its axis from any other that happens to be as long.
            size = 3 if len(self._inputs) == 2 else 2
            try:
                survey = self._take_survey(self.first_images(size), training)
            except Exception as error:
                if not is_networks_own(error):
                    raise
                with blaming("the network") if training else self.explaining_failure():
                    survey = self._take_survey(self._inputs, training)
            self._surveys[training] = survey
        return self._surveys[training]

    def first_images(self, count: int) -> Tensor:
        """A copy of the first images of the batch, which repeats if it is too small."""
        assert self._inputs is not None
        return self._inputs.detach()[torch.arange(count) % len(self._inputs)].contiguous()

    @property
    def is_plain(self) -> bool:
        """Whether the fast path is known to reproduce the network."""
        return self.ordinary or self.survey().is_plain

    @cached_property
    def _weights(self) -> list[Tensor] | str:
        """The nodes' weights, or the reason why there are none."""
        # Not `layer.weight`: under spectral_norm, reading it changes the layer.
        found = [layer._parameters.get("weight") for layer in self.layers]
        if any(weight is None for weight in found):
            return COMPUTED
        weights: list[Tensor] = list({id(w): w for w in found if w is not None}.values())
        if not self.ordinary and self._inputs is not None and (loose := loose_parameters(self.modules)):
            try:
                weights = weights_by_use(self.survey().trace, weights, loose)
            except NotApplicable as reason:
                return str(reason)
        return weights or "the network has no convolution or linear layer"

    @property
    def has_nodes(self) -> bool:
        return not isinstance(self._weights, str)

    @property
    def weights(self) -> list[Tensor]:
        """One a node, in the order of registration."""
        if isinstance(self._weights, str):
            raise NotApplicable(self._weights)
        return self._weights

    @cached_property
    def norms(self) -> list[BatchNorm]:
        """The batch norms, whether they are modules or calls."""
        norms = [
            BatchNorm(*map((module._parameters | module._buffers).get, BatchNorm._fields))
            for module in self.norm_modules
        ]
        if not self.ordinary:
            norms += batch_norms_by_use(self.survey().trace)
        return list({tuple(map(id, norm)): norm for norm in norms}.values())

    @cached_property
    def own_forwards(self) -> dict[nn.Module, int]:
        """The node of each layer that is not one of torch's classes, and so may alter its weight in use."""
        if not self.has_nodes:
            return {}
        node_of = {id(weight): node for node, weight in enumerate(self.weights)}
        return {layer: node_of[id(layer.weight)] for layer in self.layers if type(layer) not in NODE_TYPES}

    @cached_property
    def node_names(self) -> list[str]:
        """How a message names each node."""
        names = {id(parameter): name for name, parameter in self.model.named_parameters()}
        return [f"the layer {names[id(weight)].removesuffix('.weight')}" for weight in self.weights]

    @cached_property
    def attention_layers(self) -> list[list[nn.Linear]]:
        """For each linear layer named `qkv`, as in timm: that layer and those beside it."""
        groups = []
        for module in self.modules:
            if (qkv := module._modules.get("qkv")) is not None and isinstance(unwrapped(qkv), nn.Linear):
                children = map(unwrapped, module.children())
                groups.append([child for child in children if isinstance(child, nn.Linear)])
        return groups

    @property
    def is_transformer(self) -> bool:
        return bool(self.attention_layers)

    @property
    def blocks(self) -> list[nn.Module]:
        """The modules in the network's attribute `blocks`."""
        blocks = getattr(self.model, "blocks", None)
        blocks = unwrapped(blocks) if isinstance(blocks, nn.Module) else None
        return list(blocks) if isinstance(blocks, nn.Sequential | nn.ModuleList) else []

    def parameter_counts(self) -> np.ndarray:
        """Trainable values a node, with those registered before the next node. With no nodes, their sum."""
        if not self.has_nodes:
            return np.array(sum(p.numel() for p in self.model.parameters() if p.requires_grad))
        node_of = {id(weight): node for node, weight in enumerate(self.weights)}
        counts, node = np.zeros(len(node_of)), 0
        for parameter in self.model.parameters():
            node = node_of.get(id(parameter), node)
            counts[node] += parameter.numel() * parameter.requires_grad
        return counts

    def state(self, convert: Callable[[Tensor], Tensor] = torch.clone) -> State:
        """Detached copies of all tensors; `convert` makes those of the floating-point ones."""
        return State(
            (id(tensor), (convert if tensor.is_floating_point() else torch.clone)(tensor.detach()))
            for _, _, tensor in self._holders
        )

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
        if self.ordinary or not self.survey().computes_weights:
            return nullcontext(())
        return FromWeights(state.values())

    def forward(self, state: State, inputs: Tensor, *, training: bool = True) -> Any:
        """The output under `state`, or the part that the user picks. Dropout always draws the same masks."""
        if self.ordinary:
            with self._swapping(state, training), seeded(derive_seed("dropout", self.seed), inputs.device):
                return self.objective.select(self.model(inputs))
        survey = self.survey(training)
        with (
            self.explaining_failure(),
            self._sandbox.running(state, training, self.objective.loss is not None or not survey.is_plain),
            seeded_everywhere(derive_seed("dropout", self.seed), inputs.device),
            standard_calls(),
            self._unsquashing if survey.ends_in_squash else nullcontext(),
            nullcontext() if survey.is_plain else Substitution(state),
        ):
            return self._select(self.model(inputs), training)

    def logits(self, output: Any, *, training: bool = True, for_loss: bool = False) -> Tensor:
        """Those in an output, before any last softmax or sigmoid."""
        parts = candidates(output)
        if self.ordinary:
            return parts[None]
        survey = self.survey(training)
        if (logits := parts.get(survey.logits_key)) is None:
            raise NotApplicable("the output's parts change with the batch; name the logits with `output`")
        if not training and self.survey().returns_parts and not survey.reads_parameters_of(self.survey()):
            raise NotApplicable("in evaluation mode the network does not return the logits that it trains")
        if not survey.hides_logits and (before := self._unsquashing.before(logits)) is not None:
            return before
        if for_loss and survey.returns_log_probabilities:  # Cross-entropy is the same for them as for logits.
            return logits
        raise NotApplicable("the output is made of probabilities; remove the last softmax or sigmoid")

    def loss(self, state: State, output: Any, targets: Tensor) -> Tensor:
        if self.objective.loss is not None:
            with (
                self._sandbox.resuming(state),
                Substitution(state),
            ):  # A penalty may read the network's weights.
                return self.objective.own_loss(output, targets)
        logits = self.logits(output, for_loss=True)
        if not self.ordinary:
            survey = self.survey()
            class_axis = survey.channel_axes.get(survey.logits) if logits.dim() > 2 else 1
            require_class_targets(logits, targets, class_axis)
        return cross_entropy(logits, targets)

    def differentiate(
        self, state: State, output: Tensor, inputs: Sequence[Tensor], *, create_graph: bool = False
    ) -> list[Tensor]:
        """∂output/∂input for each input, zero where there is no path. The graph is kept for the next pass."""
        if not output.requires_grad:
            return [torch.zeros_like(tensor) for tensor in inputs]
        with (
            nullcontext() if self.ordinary else self.explaining_failure(),
            nullcontext()
            if self.is_plain
            else self._sandbox.resuming(state),  # A custom function may run a layer.
        ):
            gradients = torch.autograd.grad(
                output, inputs, retain_graph=True, create_graph=create_graph, allow_unused=True
            )
        if not self.is_plain and any(x.is_leaf and x.grad is not None for x in state.values()):
            raise NotApplicable(
                "a custom autograd function calls backward() itself, which hides its layers' gradients; "
                "use torch.utils.checkpoint"
            )
        # Not `materialize_grads`: under create_graph its zeros would ask for gradients of their own.
        return [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, gradients, strict=True)]

    @contextmanager
    def tracing_steps(self, images: Tensor, training: bool) -> Iterator[tuple[Trace, Substitution]]:
        """Within `with`, a call of the model on `images` is traced."""
        state = self.state()
        held = {id(state[id(tensor)]): tensor for _, _, tensor in self._holders}
        for parameter in self.model.parameters():
            state[id(parameter)].requires_grad_(parameter.is_floating_point())
        trace, substitution = Trace(images, held), Substitution(state)
        with (
            self._sandbox.running(state, training, resumable=False),
            seeded_everywhere(derive_seed("dropout", self.seed), images.device),
            sdpa_kernel(SDPBackend.MATH),  # Its products are steps of their own.
            trace.recording(),
            standard_calls(),
            substitution,
        ):
            yield trace, substitution

    def _take_survey(self, images: Tensor, training: bool) -> Survey:
        images, unsquashing, block_outputs = contiguous(images.detach()), Unsquashing(), list[Step]()

        def record_block(block: nn.Module, inputs: Any, output: Any) -> None:
            if isinstance(output, Tensor):
                block_outputs.append(trace.step_of(output))

        if not training:
            self.survey()  # `_select` reads it.
        with (
            hooked(self.blocks, None, record_block),
            self.tracing_steps(images, training) as (trace, substitution),
            unsquashing,
        ):
            whole = self.model(images)
            output = self._select(whole, training)
        has_hooks = any(module._backward_hooks or module._backward_pre_hooks for module in self.modules)
        is_self_contained = not (has_hooks or substitution.was_needed)
        returns_parts = not isinstance(whole, Tensor)
        return Survey(trace, output, unsquashing, block_outputs, returns_parts, is_self_contained)

    def _select(self, output: Any, training: bool) -> Any:
        """Many networks return auxiliary outputs in training only. The user's choice is among those."""
        if not training and isinstance(output, Tensor) and self.survey().returns_parts:
            return output
        return self.objective.select(output)

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """For a pass that alters the weights, the images or the mode, which a sound network need not bear."""
        try:
            yield
        except Exception as error:
            if not is_networks_own(error):
                raise
            self.survey()  # This raises if the network fails as it is.
            raise UnsupportedPass(error) from error

    @contextmanager
    def _swapping(self, state: State, training: bool) -> Iterator[None]:
        """The quick way for an ordinary network. torch.func.functional_call swaps tensors too, but slowly."""
        switched = [module for module in self.modules if module.training != training]
        try:
            for table, name, tensor in self._holders:
                table[name] = state[id(tensor)]
            for module in switched:
                module.training = training
            yield
        finally:
            for table, name, tensor in self._holders:
                table[name] = tensor
            for module in switched:
                module.training = not training


def channels_last(tensor: Tensor) -> Tensor:
    """A copy in the layout in which convolutions and pooling run fastest."""
    return tensor.clone(memory_format=torch.channels_last if tensor.dim() == 4 else torch.preserve_format)


def contiguous(tensor: Tensor) -> Tensor:
    """A copy in torch's usual layout. A sparse tensor has no other."""
    is_dense = tensor.layout is torch.strided
    return tensor.clone(memory_format=torch.contiguous_format) if is_dense else tensor.clone()
