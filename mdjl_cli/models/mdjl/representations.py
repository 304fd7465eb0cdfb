"""The three patient representations of MDJL and its ablations."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mdjl_cli.nn.layers import Linear, build_dense_layers
from mdjl_cli.nn.net import Tree, apply_per_view, collect_layer_weights, collect_view_weights


class RepresentationOutput(NamedTuple):
    """The (n, d) `parts` of a representation, which are concatenated, and a `penalty` added to the loss."""

    parts: list[Tensor]
    penalty: Tensor | float = 0.0


class _Outer(torch.autograd.Function):
    """The row-wise (n, d, d) outer product, whose two gradients each read it once without copying."""

    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor) -> Tensor:
        return a[:, :, None] * b[:, None, :]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return torch.bmm(b[:, None], grad.mT)[:, 0], torch.bmm(a[:, None], grad)[:, 0]


class OuterProduct(nn.Module):
    """Eq. 3 and the affine map of Eq. 4, with all d^3 weights."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.project = Linear(d * d, d)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        if self.project.uses_bfloat16(len(a)):  # so that the largest array is never written in float32
            a, b = a.bfloat16(), b.bfloat16()
        return self.project(_Outer.apply(a, b).flatten(1))


class FactorisedProduct(nn.Module):
    """The same map with its tensor written as a sum of `rank` products of three vectors."""

    def __init__(self, d: int, rank: int) -> None:
        super().__init__()
        self.left, self.right = Linear(d, rank, bias=False), Linear(d, rank, bias=False)
        self.project = Linear(rank, d)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.project(self.left(a) * self.right(b))


class Representation(nn.Module):
    """The concatenated views, as in COMD. Subclasses override how views are encoded and joined.

    Attributes:
        widths: the width of each part.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        """Encode each view independently."""
        return list(views)

    def join_codes(self, codes: Sequence[Tensor]) -> RepresentationOutput:
        """Build the representation from the views' `codes`."""
        return RepresentationOutput(list(codes))

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        """See `Net.named_weights`."""
        return {}

    def forward(self, views: Sequence[Tensor]) -> RepresentationOutput:
        return self.join_codes(self.encode(views))


class Common(Representation):
    """CIAD: the mean of the views' codes, with a penalty on their pairwise squared distances."""

    def __init__(self, encoders: nn.ModuleList, d: int) -> None:
        super().__init__([d])
        self.encoders = encoders

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        return apply_per_view(self.encoders, views)

    def join_codes(self, codes: Sequence[Tensor]) -> RepresentationOutput:
        distances = torch.stack([(a - b).square().mean() for a, b in combinations(codes, 2)])
        return RepresentationOutput([torch.stack(list(codes)).mean(0)], distances.mean())

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {"encoders": collect_view_weights(self.encoders, views)}


class Pairwise(Representation):
    """Eq. 1-5: an encoder per view, and a network on the outer product of each pair of codes."""

    def __init__(self, encoders: nn.ModuleList, d: int, rank: int | None) -> None:
        pairs = list(combinations(range(len(encoders)), 2))
        super().__init__([d] * len(pairs))
        self.encoders, self.pairs = encoders, pairs
        self.products = nn.ModuleList(FactorisedProduct(d, rank) if rank else OuterProduct(d) for _ in pairs)
        self.norms = nn.ModuleList(nn.BatchNorm1d(d) for _ in pairs)

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        return apply_per_view(self.encoders, views)

    def join_codes(self, codes: Sequence[Tensor]) -> RepresentationOutput:
        layers = zip(self.pairs, self.products, self.norms, strict=True)
        return RepresentationOutput(
            [norm(product(codes[v], codes[u])).relu() for (v, u), product, norm in layers]
        )

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        pairs: dict[str, Tree] = {view: {} for view in views[:-1]}
        for (v, u), product, norm in zip(self.pairs, self.products, self.norms, strict=True):
            pairs[views[v]][views[u]] = collect_layer_weights(product) + collect_layer_weights(norm)
        return {"encoders": collect_view_weights(self.encoders, views), "pairs": pairs}


def build_view_encoders(widths: Sequence[int], sizes: Sequence[int], dropout: float) -> nn.ModuleList:
    """Build one encoder (Eq. 1-2) with layer `sizes` for each of the input `widths`."""
    return nn.ModuleList(build_dense_layers([width, *sizes], dropout=dropout) for width in widths)
