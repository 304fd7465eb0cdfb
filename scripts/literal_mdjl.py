"""The baseline of the benchmarks: an unoptimized MDJL built from standard modules and dense matrices."""

import math
from itertools import combinations

import torch
from torch import Tensor, nn

K, T, MU = 20, 30, 0.5


def normalize_similarity(w: Tensor) -> Tensor:
    eye = torch.eye(len(w), device=w.device)
    off_diagonal = w * (1 - eye)
    p = off_diagonal / (2 * off_diagonal.sum(1, keepdim=True)) + eye / 2
    return (p + p.T) / 2


@torch.no_grad()
def fuse_similarities(sources: list[Tensor]) -> Tensor:
    full, local = [], []
    for x in sources:
        d = torch.cdist(x, x)
        local_scale = d.topk(K + 1, largest=False).values[:, 1:].mean(1)
        width = MU * (local_scale[:, None] + local_scale + d) / 3
        full.append(
            normalize_similarity(torch.exp(-((d / width) ** 2) / 2) / (width * math.sqrt(2 * math.pi)))
        )
        values, columns = full[-1].topk(K)
        local.append(torch.zeros_like(d).scatter(1, columns, values / values.sum(1, keepdim=True)))
    for _ in range(T):
        total = sum(full)
        full = [
            normalize_similarity(s @ ((total - p) / (len(full) - 1)) @ s.T)
            for s, p in zip(local, full, strict=True)
        ]
    return normalize_similarity(sum(full) / len(full))


def build_block(fan_in: int, fan_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(fan_in, fan_out), nn.BatchNorm1d(fan_out), nn.ReLU())


class LiteralMdjl(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(build_block(p, 512), nn.Dropout(), build_block(512, 128)) for p in widths
        )
        self.pairs = nn.ModuleList(build_block(128**2, 128) for _ in combinations(widths, 2))
        self.layers = nn.ModuleList(nn.Linear(p, 32, bias=False) for p in (128 * len(self.pairs), 32))
        self.beta = nn.Linear(32, 1, bias=False)

    def forward(self, views: list[Tensor]) -> Tensor:
        codes = [encoder(view) for encoder, view in zip(self.encoders, views, strict=True)]
        outer = [torch.einsum("ni,nj->nij", a, b).flatten(1) for a, b in combinations(codes, 2)]
        pair_codes = [pair(x) for pair, x in zip(self.pairs, outer, strict=True)]
        z = torch.cat(pair_codes, 1)
        adjacency = fuse_similarities(pair_codes) + torch.eye(len(z), device=z.device)
        scale = adjacency.sum(1).rsqrt()
        for layer in self.layers:
            z = ((scale[:, None] * adjacency * scale) @ layer(z)).relu()
        return self.beta(z)[:, 0]


def train_network(views: list[Tensor], time: Tensor, event: Tensor, epochs: int) -> float:
    """Train for `epochs` and return the final loss."""
    net = LiteralMdjl([view.shape[1] for view in views]).to(time.device)
    adam, at_risk = torch.optim.Adam(net.parameters(), 1e-4), (time >= time[:, None]).float().log()
    for _ in range(epochs):
        adam.zero_grad()
        risk = net(views)
        loss = (((risk + at_risk).logsumexp(1) - risk) * event).sum() / event.sum()
        loss.backward()
        adam.step()
    return loss.item()
