"""ParZC's hybrid: a graph transformer after PINAT's (Lu et al., AAAI 2023), with the mixer in its tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.rankers.fitting import Scorer
from harness.rankers.mixer import Mixer

WIDTH = 32
LAYERS = 1
HEADS = 2
DROPOUT = 0.1
MAX_OPERATIONS = 8


class GraphLayer(nn.Module):
    """Each token sums itself and those that feed it, beside a linear skip."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.send = nn.Sequential(nn.Linear(inputs, WIDTH), nn.LeakyReLU(0.2))
        self.receive = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LeakyReLU(0.2))
        self.skip = nn.Linear(inputs, WIDTH)

    def forward(self, h: Tensor, adjacency: Tensor) -> Tensor:
        sent = self.send(h)
        return self.receive(sent + adjacency.mT @ sent) + self.skip(h)


class GraphLayers(nn.ModuleList):
    def __init__(self, inputs: int) -> None:
        super().__init__(map(GraphLayer, (inputs, WIDTH, WIDTH)))

    def forward(self, h: Tensor, adjacency: Tensor) -> Tensor:
        for depth, layer in enumerate(self):
            h = layer(functional.elu(h) if depth else h, adjacency)
        return h


class EncoderLayer(nn.Module):
    """Self-attention beside graph layers, and then an MLP. Layer norm follows each."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.graph = nn.Linear(WIDTH, 3 * WIDTH, bias=False), GraphLayers(WIDTH)
        self.projection = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.Dropout(DROPOUT))
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT)
        )
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, h: Tensor, adjacency: Tensor) -> Tensor:
        heads = self.qkv(h).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        h = self.first_norm(h + self.projection(torch.cat([attended, self.graph(h, adjacency)], 2)))
        return self.second_norm(h + self.mlp(h))


class Hybrid(Scorer):
    """Features as `ParzcGraph.encode` lays them out. With no segments, it is the graph transformer alone."""

    def __init__(self, tokens: int, segments: int, inputs: int, mixer: str, bayesian: bool) -> None:
        super().__init__()
        self.tokens = tokens
        self.operation, self.laplacian = nn.Linear(MAX_OPERATIONS, WIDTH), nn.Linear(tokens, WIDTH)
        self.graph = GraphLayers(MAX_OPERATIONS)
        self.positions = nn.Parameter(0.2 * torch.randn(tokens, WIDTH))
        self.mixer = Mixer(segments, inputs, mixer, bayesian, tokens * WIDTH) if segments else None
        self.entry = nn.Sequential(nn.Dropout(DROPOUT), nn.LayerNorm(WIDTH))
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT), nn.Linear(WIDTH, 1))

    def forward(self, features: Tensor) -> Tensor:
        graph, segments = features[:, : self.tokens], features[:, self.tokens :, 1:]
        one_hot = functional.one_hot(graph[..., 0].long(), MAX_OPERATIONS).float()
        adjacency = graph[..., 1 : 1 + self.tokens]
        laplacian = adjacency.sum(2).diag_embed() - adjacency
        h = self.operation(one_hot) + self.laplacian(laplacian) + self.graph(one_hot, adjacency)
        h = self.entry(h + self.positions)
        if self.mixer:
            h = h + self.mixer(segments).view_as(h)
        for layer in self.layers:
            h = layer(h, adjacency)
        return self.head(h.mean(1)).squeeze(1)
