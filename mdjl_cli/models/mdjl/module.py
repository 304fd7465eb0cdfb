"""MDJL's module: a representation, a patient graph and a head."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from mdjl_cli.models.mdjl.fusion import SimilarityFusion
from mdjl_cli.models.mdjl.representations import Representation
from mdjl_cli.nn.layers import Linear
from mdjl_cli.nn.net import Batch, Net, Tree, collect_layer_weights
from mdjl_cli.nn.runtime import import_quietly


class GraphHead(nn.Module):
    """The graph convolutions and linear output of Eq. 10 and 12."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        convolution = import_quietly("torch_geometric.nn").DenseGCNConv
        self.layers: Any = nn.ModuleList(convolution(a, b, bias=False) for a, b in pairwise(sizes))
        self.beta = Linear(sizes[-1], 1, bias=False)

    def forward(self, features: Tensor, graph: Tensor) -> Tensor:
        adjacency = _add_self_loops(graph)
        for layer in self.layers:
            # The layer's self-loops would overwrite the diagonal with 1, where Eq. 10 adds 1 to it.
            features = layer(features, adjacency, add_loop=False)[0].relu()
        return self.beta(features)[:, 0]

    def predict_attached(
        self,
        training: Tensor,
        graph: Tensor,
        new: Tensor,
        rows: Tensor,
        self_similarity: Tensor,
    ) -> Tensor:
        """Apply Eq. 10 to `new` patients, which read but do not change the `training` activations."""
        adjacency = _add_self_loops(graph)
        degree = rows.sum(1, keepdim=True) + self_similarity + 1
        edges = rows * degree.rsqrt() * adjacency.sum(1).rsqrt()
        for layer in self.layers:
            new = ((self_similarity + 1) / degree * layer.lin(new) + edges @ layer.lin(training)).relu()
            training = layer(training, adjacency, add_loop=False)[0].relu()
        return self.beta(new)[:, 0]


class DenseHead(nn.Module):
    """MDJL-SI: fully connected layers of the same sizes."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        hidden = [layer for a, b in pairwise(sizes) for layer in (Linear(a, b), nn.ReLU())]
        self.layers = nn.Sequential(*hidden, Linear(sizes[-1], 1, bias=False))

    def forward(self, features: Tensor, graph: Tensor | None = None) -> Tensor:
        return self.layers(features)[:, 0]


class MdjlNet(Net):
    """MDJL's network. With a `fusion`, the head uses a patient graph of the `raw` views or learned codes."""

    graph: Tensor

    def __init__(
        self,
        represent: Representation,
        head: Sequence[int],
        fusion: SimilarityFusion | None,
        raw: bool,
        n_patients: int,
    ) -> None:
        super().__init__()
        self.represent, self.fusion, self.raw = represent, fusion, raw
        sizes = [sum(represent.widths), *head]
        self.head = GraphHead(sizes) if fusion else DenseHead(sizes)
        self.register_buffer(
            "graph", torch.zeros((n_patients, n_patients) if fusion else 0), persistent=False
        )

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        return self.represent.encode(views)

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        """Compute the omics term. With a graph, `codes` must be those of the training patients."""
        return self.head(torch.cat(self.represent.join_codes(codes).parts, 1), self.graph)

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {**self.represent.named_weights(views), "head": collect_layer_weights(self.head)}

    def compute_loss_on_cached_graph(self, batch: Batch) -> Tensor:
        """Compute the loss with the most recently fused graph."""
        parts, penalty = self.represent(batch.views)
        return self._compute_loss(parts, batch) + penalty

    def compute_loss_on_new_graph(self, batch: Batch) -> Tensor:
        """Rebuild the graph and compute the loss."""
        parts, penalty = self.represent(batch.views)
        if self.fusion:
            self.graph.copy_(self.fusion.compute_graph(batch.views if self.raw else parts))
        return self._compute_loss(parts, batch) + penalty

    def _compute_loss(self, parts: list[Tensor], batch: Batch) -> Tensor:
        return self.compute_cox_loss_from_omics(self.head(torch.cat(parts, 1), self.graph), batch)


def _add_self_loops(graph: Tensor) -> Tensor:
    return graph + torch.eye(len(graph), dtype=graph.dtype, device=graph.device)
