"""A direct float64 reference implementation of MDJL's equations."""

from itertools import combinations

import numpy as np
import torch


def normalise_rows(w):
    off_diagonal = w - np.diag(np.diag(w))
    return off_diagonal / (2 * off_diagonal.sum(1, keepdims=True)) + np.eye(len(w)) / 2


def build_sparse_kernel(w, k):
    neighbours = np.where(w >= np.sort(w, 1)[:, [-k]], w, 0)
    return neighbours / neighbours.sum(1, keepdims=True)


def compute_affinity(x, k, mu=0.5):
    d = np.linalg.norm(x[:, None] - x, axis=2)
    local_scale = np.sort(d, 1)[:, 1 : k + 1].mean(1)
    width = mu * (local_scale[:, None] + local_scale + d) / 3
    return np.exp(-(d**2) / (2 * width**2)) / (width * np.sqrt(2 * np.pi))


def fuse_networks(sources, k, t, rule):
    """Fuse `sources` by Eq. 6-9."""
    normalise = (lambda q: (normalise_rows(q) + normalise_rows(q).T) / 2) if rule == "snf" else (lambda q: q)
    w = [compute_affinity(x, k) for x in sources]
    p = [normalise(matrix) if rule == "snf" else normalise_rows(matrix) for matrix in w]
    if len(p) == 1:
        return p[0]
    s = [build_sparse_kernel(matrix, k) for matrix in (p if rule == "snf" else w)]
    for _ in range(t):
        p = [normalise(s[m] @ ((sum(p) - p[m]) / (len(p) - 1)) @ s[m].T) for m in range(len(p))]
    return normalise(sum(p) / len(p))


def compute_loss(weights, views, covariates, outcomes, name, k, t):
    """Compute Eq. 1-12 in training mode without dropout, for MDJL or the ablation `name`."""

    def apply_layer(x, affine, norm):
        x = x @ weights[f"{affine}.weight"].T + weights[f"{affine}.bias"]
        x = (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()
        return (x * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]).relu()

    def encode_view(v):
        prefix = f"represent.encoders.{v}"
        return apply_layer(apply_layer(views[v], f"{prefix}.0", f"{prefix}.1"), f"{prefix}.4", f"{prefix}.5")

    parts, penalty = views, 0
    if name != "comd":
        pairs = list(combinations(codes := [encode_view(v) for v in range(len(views))], 2))
    if name == "ciad":
        parts, penalty = [sum(codes) / len(codes)], sum(((a - b) ** 2).mean() for a, b in pairs) / len(pairs)
    elif name != "comd":
        outer = [torch.einsum("ni,nj->nij", a, b).flatten(1) for a, b in pairs]
        parts = [
            apply_layer(x, f"represent.products.{m}.project", f"represent.norms.{m}")
            for m, x in enumerate(outer)
        ]

    z = torch.cat(list(parts), 1)
    if name == "mdjl_si":
        for i in (0, 2):
            z = (z @ weights[f"head.layers.{i}.weight"].T + weights[f"head.layers.{i}.bias"]).relu()
        beta = weights["head.layers.4.weight"][0]
    else:
        sources = [x.detach().numpy() for x in (parts if name == "mdjl" else views)]
        adjacency = torch.tensor(fuse_networks(sources, k, t, "snf") + np.eye(len(z)))
        d = torch.diag(adjacency.sum(1) ** -0.5)
        for i in (0, 1):
            z = (d @ adjacency @ d @ z @ weights[f"head.layers.{i}.lin.weight"].T).relu()
        beta = weights["head.beta.weight"][0]
    risk = z @ beta + covariates @ weights["clinical"]
    time, event = outcomes.time, outcomes.event
    terms = [risk[i] - risk[time >= time[i]].exp().sum().log() for i in np.flatnonzero(event)]
    return penalty - sum(terms) / len(terms)
