"""Similarity network fusion (Eq. 6-9), and attaching new patients to the fused graph.

Matrices are (..., M, N, N): M sources of similarity on N training patients. No gradient flows here.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mdjl_cli.models.kernel.kernels import compute_squared_distances
from mdjl_cli.nn import gpu

EPSILON = 2.220446049250313e-16  # SNFtool's lower bound on the kernel width
TIE_TOLERANCE = 2.0**-16  # the relative difference between similarities that counts as rounding error


class SparseKernel:
    """Eq. 7: each row's K largest entries, scaled to sum 1. A product with it costs K N^2, not N^3."""

    def __init__(self, similarity: Tensor, k: int) -> None:
        columns = _select_neighbours(similarity, k)
        weights = similarity.gather(-1, columns)
        *leading, n_rows, n_columns = similarity.shape
        first_row = torch.arange(math.prod(leading), device=columns.device).view(*leading, 1, 1) * n_columns
        self._rows, self._n_rows = (columns + first_row).flatten(), n_rows
        self._starts = torch.arange(0, len(self._rows), k, device=columns.device)
        self._weights = (weights / weights.sum(-1, keepdim=True)).flatten()

    def __matmul__(self, matrix: Tensor) -> Tensor:
        rows = matrix.flatten(0, -2).contiguous()
        product = embedding_bag(self._rows, rows, self._starts, mode="sum", per_sample_weights=self._weights)
        return product.view(*matrix.shape[:-2], self._n_rows, -1)


@dataclass(frozen=True)
class SimilarityFusion:
    """The fusion of M similarities between the same patients into one graph.

    Attributes:
        rule: `snf`, which symmetrises and applies Eq. 6 after every update, or `literal`.
        K: the number of neighbours in the sparse kernel.
        T: the number of diffusion iterations.
        mu: scales the width of the similarity kernel.
    """

    rule: str
    K: int
    T: int
    mu: float

    def compute_graph(self, sources: Sequence[Tensor]) -> Tensor:
        """Compute the (N, N) fused similarity from M `sources` of shape (N, any)."""
        return _StackedFusion.apply(_compute_distances(sources, sources), self)

    def attach_patients(
        self, sources: Sequence[Tensor], new: Iterable[Sequence[Tensor]]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the training graph and, per group of n `new` patients, their (n, N) similarity to it.

        A new patient's row undergoes the same updates as a training row, but only reads the training rows,
        so it changes neither those nor another new patient's row.
        """
        return self.fuse_distances(
            _compute_distances(sources, sources), (_compute_distances(group, sources) for group in new)
        )

    def fuse_distances(
        self, distances: Tensor, new_distances: Iterable[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """Like `attach_patients`, from (..., M, N, N) `distances` (overwritten) and (M, n, N) per group."""
        n_sources, k = distances.shape[-3], min(self.K, distances.shape[-1] - 1)
        snf = self.rule == "snf"
        _get_diagonal(distances).zero_()
        local_scale = distances.topk(k + 1, dim=-1, largest=False).values.sum(-1, keepdim=True) / k
        affinity = self.compute_affinity(distances, local_scale, local_scale.mT)
        p = affinity.clone()
        scale = _normalise_similarity(p, symmetric=snf)
        groups = [_NewPatientRows(self, matrix, k, local_scale, scale) for matrix in new_distances]
        if n_sources == 1:  # Eq. 8 has nothing to average
            return p.mean(-3), [group.rows.mean(-3) for group in groups]

        kernel = SparseKernel(p if snf else affinity, k)
        for _ in range(self.T):
            others = _average_other_sources(p)
            p = kernel @ (kernel @ others).mT  # the transpose of Eq. 8's S P S'
            if snf:
                scale = _normalise_similarity(p, symmetric=True)
            else:
                p = p.mT
            for group in groups:
                group.update_rows(kernel, others, scale if snf else None)

        graph, rows = p.mean(-3), [group.rows.mean(-3) for group in groups]
        if snf:
            scale = _normalise_similarity(graph, symmetric=True)
            rows = [_normalise_new_rows(matrix, scale) for matrix in rows]
        return graph, rows

    def compute_self_similarity(self, graph: Tensor) -> Tensor:
        """Return a new patient's diagonal entry: 1/2 for `snf`, and lower after `literal` updates."""
        return _get_diagonal(graph).mean()

    def compute_affinity(self, distances: Tensor, row_scale: Tensor, column_scale: Tensor) -> Tensor:
        """Compute SNF's Gaussian kernel, scaled by each patient's mean distance to K neighbours."""
        width = (self.mu / 3 * (row_scale + column_scale + distances)).clamp_min(EPSILON)
        return torch.exp(-0.5 * (distances / width).square()) / (width * math.sqrt(2 * math.pi))


def compute_fused_similarity(views: Sequence[np.ndarray], k: int, iterations: int, mu: float) -> np.ndarray:
    """Fuse the (N, any) `views` in float64 by SNFtool's rule, and return the (N, N) similarity."""
    sources = [torch.tensor(values, dtype=torch.float64) for values in views]
    return SimilarityFusion("snf", k, iterations, mu).compute_graph(sources).numpy()


class _NewPatientRows:
    """The (M, n, N) similarity `rows` of new patients, updated in step with the training matrices."""

    def __init__(
        self, fusion: SimilarityFusion, distances: Tensor, k: int, local_scale: Tensor, scale: Tensor
    ) -> None:
        new_local_scale = distances.topk(k, dim=-1, largest=False).values.mean(-1, keepdim=True)
        affinity = fusion.compute_affinity(distances, new_local_scale, local_scale.mT)
        if fusion.rule == "snf":
            self.rows = _normalise_new_rows(affinity, scale)
            to_others, to_self = self.rows, torch.full_like(new_local_scale, 0.5)
        else:
            self.rows = _normalise_new_rows(affinity, None)
            to_others, to_self = (
                affinity,
                fusion.compute_affinity(0 * new_local_scale, new_local_scale, new_local_scale),
            )
        # A patient is one of their own K neighbours.
        self._kernel = SparseKernel(to_others, max(k - 1, 1))
        self._self_weight = to_self / (to_self + to_others.topk(k - 1, dim=-1).values.sum(-1, keepdim=True))
        self._neighbour_weight = 1 - self._self_weight

    def update_rows(self, kernel: SparseKernel, others: Tensor, scale: Tensor | None) -> None:
        """Apply Eq. 8 with the training `kernel` and `others`, then Eq. 6 if the training `scale` is set."""
        from_self = self._self_weight * _average_other_sources(self.rows)
        from_neighbours = self._neighbour_weight * (self._kernel @ others)
        self.rows = (kernel @ (from_self + from_neighbours).mT).mT
        if scale is not None:
            self.rows = _normalise_new_rows(self.rows, scale)


def _select_neighbours(similarity: Tensor, k: int) -> Tensor:
    """Return the column indices of the `k` largest entries of each row of `similarity`.

    Where the k-th ties with the next, `topk` chooses by the row's dense ranks, in which entries within
    `TIE_TOLERANCE` are equal. That is its choice among exact ties, on which stored bundles' risks depend.
    """
    if gpu.is_gpu(similarity.device):  # a CUDA graph cannot branch on data
        return _compute_dense_ranks(similarity).topk(k, dim=-1).indices
    largest, columns = similarity.topk(min(k + 1, similarity.shape[-1]), dim=-1)
    columns = columns[..., :k]
    is_tied = (largest[..., k:] >= largest[..., k - 1 : k] * (1 - TIE_TOLERANCE)).any(-1)
    if is_tied.any():
        columns[is_tied] = _compute_dense_ranks(similarity[is_tied]).topk(k, dim=-1).indices
    return columns


def _compute_dense_ranks(similarity: Tensor) -> Tensor:
    ordered, order = similarity.sort(-1)
    starts_rank = ordered * (1 - TIE_TOLERANCE) > ordered.roll(1, -1)
    return torch.empty_like(order).scatter_(-1, order, starts_rank.cumsum(-1))


def _compute_distances(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
    pairs = zip(rows, columns, strict=True)
    return torch.stack([compute_squared_distances(a.detach(), b.detach()) for a, b in pairs]).sqrt()


def _get_diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(dim1=-2, dim2=-1)


def _average_other_sources(p: Tensor) -> Tensor:
    weight = 1 / (p.shape[-3] - 1)
    return torch.sub(p.sum(-3, keepdim=True).mul_(weight), p, alpha=weight)


def _compute_row_scale(matrix: Tensor) -> Tensor:
    return matrix.sum(-1, keepdim=True).clamp_min_(1e-30).reciprocal_().mul_(0.25)


def _normalise_similarity(p: Tensor, symmetric: bool) -> Tensor:
    """Apply Eq. 6 in place, averaged with the transpose if `symmetric`. Return half of each row's factor."""
    diagonal = _get_diagonal(p).zero_()
    scale = _compute_row_scale(p)
    p.mul_(scale + (scale.mT if symmetric else scale))
    diagonal.fill_(0.5)
    return scale


def _normalise_new_rows(rows: Tensor, training_scale: Tensor | None) -> Tensor:
    """Apply Eq. 6 to new patients' `rows`; symmetrise with `training_scale` if it is set."""
    scale = _compute_row_scale(rows)
    return rows * (scale + (scale if training_scale is None else training_scale.mT))


class _StackedFusion(torch.autograd.Function):
    """Fuses stacked splits along a leading axis, because vmap has no rule for `embedding_bag`."""

    @staticmethod
    def forward(distances: Tensor, fusion: SimilarityFusion) -> Tensor:
        return fusion.fuse_distances(distances)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def vmap(
        info: Any, in_dims: tuple[int, None], distances: Tensor, fusion: SimilarityFusion
    ) -> tuple[Tensor, int]:
        return fusion.fuse_distances(distances.movedim(in_dims[0], 0))[0], 0
