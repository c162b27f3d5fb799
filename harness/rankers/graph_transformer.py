"""This module holds ParZC's hybrid network: a graph transformer that adds the mixer's output to its tokens.

The transformer follows PINAT (Lu et al., AAAI 2023). A token stands for one operation of the architecture.
"""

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
    """A GraphLayer passes messages along the graph's edges, beside a linear skip connection."""

    def __init__(self, in_features: int) -> None:
        """Make the maps of a graph layer: for the messages sent, for their sum, and for the skip path."""
        super().__init__()
        self.send = nn.Sequential(nn.Linear(in_features, WIDTH), nn.LeakyReLU(0.2))
        self.receive = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LeakyReLU(0.2))
        self.skip = nn.Linear(in_features, WIDTH)

    def forward(self, tokens: Tensor, adjacency: Tensor) -> Tensor:
        """Update each token of (B, tokens, features) from its message and those of its predecessors."""
        messages = self.send(tokens)
        return self.receive(messages + adjacency.mT @ messages) + self.skip(tokens)


class GraphEncoder(nn.ModuleList):
    """A GraphEncoder is three graph layers with an ELU between them."""

    def __init__(self, in_features: int) -> None:
        """Stack three message-passing layers, which bring each vertex from `in_features` to WIDTH."""
        super().__init__([GraphLayer(in_features), GraphLayer(WIDTH), GraphLayer(WIDTH)])

    def forward(self, tokens: Tensor, adjacency: Tensor) -> Tensor:
        """Pass the vertices' (B, tokens, features) through each graph layer, with an ELU between layers."""
        for depth, layer in enumerate(self):
            if depth > 0:
                tokens = functional.elu(tokens)
            tokens = layer(tokens, adjacency)
        return tokens


class EncoderLayer(nn.Module):
    """An EncoderLayer is a post-norm transformer layer with a graph encoder beside its self-attention."""

    def __init__(self) -> None:
        """Make a transformer layer whose self-attention has a graph encoder running beside it.

        The projection takes 2 × WIDTH features, because it merges the outputs of those two branches.
        """
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.graph = GraphEncoder(WIDTH)
        self.projection = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.Dropout(DROPOUT))
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT)
        )
        self.first_norm = nn.LayerNorm(WIDTH)
        self.second_norm = nn.LayerNorm(WIDTH)

    def forward(self, tokens: Tensor, adjacency: Tensor) -> Tensor:
        """Map (B, tokens, WIDTH) to the same shape, given the (B, tokens, tokens) adjacency matrices."""
        # Each of these three has shape (B, HEADS, tokens, WIDTH / HEADS).
        query, key, value = self.qkv(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        both_branches = torch.cat([attended, self.graph(tokens, adjacency)], dim=2)
        tokens = self.first_norm(tokens + self.projection(both_branches))
        return self.second_norm(tokens + self.mlp(tokens))


class HybridNetwork(Scorer):
    """A HybridNetwork scores the features of `ParzcGraph.encode`. With no depth segments it has no mixer."""

    def __init__(
        self, token_count: int, segment_count: int, segment_features: int, mixer: str, bayesian: bool
    ) -> None:
        """Make a graph transformer over an architecture's operations, with an MLP-Mixer for its node values.

        There are `token_count` operations, each a token. The node values come as `segment_count` rows of
        `segment_features`, and with no rows there is no MLP-Mixer. `mixer` names the kind of layer that mixes
        those rows, and `bayesian` gives the MLP-Mixer's embedding and head Gaussian weights.
        """
        super().__init__()
        self.token_count = token_count
        self.operation_embedding = nn.Linear(MAX_OPERATIONS, WIDTH)
        self.laplacian_embedding = nn.Linear(token_count, WIDTH)
        self.graph = GraphEncoder(MAX_OPERATIONS)
        self.positions = nn.Parameter(0.2 * torch.randn(token_count, WIDTH))
        self.mixer = (
            Mixer(segment_count, segment_features, mixer, bayesian, out_features=token_count * WIDTH)
            if segment_count
            else None
        )
        self.embedding_norm = nn.Sequential(nn.Dropout(DROPOUT), nn.LayerNorm(WIDTH))
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(DROPOUT), nn.Linear(WIDTH, 1))

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, tokens + segments, 1 + width) to (B,) scores.

        A token's row holds its operation and then its row of the adjacency matrix. A segment's row holds a
        zero and then its node values. A token is one operation of the architecture. The mixer, an MLP-Mixer
        over the segments, turns the node values into an offset for each token before the transformer layers
        run.
        """
        token_rows = features[:, : self.token_count]
        node_values = features[:, self.token_count :, 1:]
        operations = functional.one_hot(token_rows[..., 0].long(), MAX_OPERATIONS).float()
        adjacency = token_rows[..., 1 : 1 + self.token_count]
        laplacian = adjacency.sum(2).diag_embed() - adjacency
        tokens = (
            self.operation_embedding(operations)
            + self.laplacian_embedding(laplacian)
            + self.graph(operations, adjacency)
        )
        tokens = self.embedding_norm(tokens + self.positions)
        if self.mixer:
            tokens = tokens + self.mixer(node_values).view_as(tokens)
        for layer in self.layers:
            tokens = layer(tokens, adjacency)
        return self.head(tokens.mean(1)).squeeze(1)
