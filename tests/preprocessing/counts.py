"""Simulated read counts whose sequencing depth varies between patients."""

from dataclasses import replace

import numpy as np

from mdjl_cli.io.sources.simulation import simulate


def with_view(patients, values, features=None, view="mrna"):
    features = patients.features[view] if features is None else features
    views = patients.views | {view: np.asarray(values, np.float32)}
    return replace(patients, views=views, features=patients.features | {view: features})


def simulate_count_study(n=120, width=200, seed=0):
    study = simulate(n, {"mrna": width}, seed=seed)
    rng = np.random.default_rng(seed)
    expression = np.exp(rng.normal(6, 1.2, width) + 0.4 * study.patients.views["mrna"])
    counts = rng.poisson(expression * rng.lognormal(0, 0.5, (n, 1)))
    return replace(study, patients=with_view(study.patients, counts))


def compute_log_cpm(counts):
    counts = counts.astype(float)
    return np.log2(1 + 1e6 * counts / counts.sum(1, keepdims=True))
