"""Simulated cohorts of independent features with a known log hazard."""

import numpy as np
import pandas as pd

from mdjl_cli.models.sklearn_inputs import as_inputs
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Outcomes


def simulate_cohort(log_hazard, n=700, width=300, seed=0):
    """Return a training set and its true log hazard, which depends only on the view "signal"."""
    rng = np.random.default_rng(seed)
    views = {name: rng.standard_normal((n, width), np.float32) for name in ("signal", "noise")}
    true_risk = log_hazard(views["signal"])
    inputs = as_inputs({name: pd.DataFrame(values).add_prefix(name) for name, values in views.items()})
    return TrainingSet(
        inputs, Outcomes(rng.exponential(np.exp(-true_risk)), np.ones(n, bool)), seed
    ), true_risk


def compute_dense_hazard(x):
    return (x[:, ::2] - x[:, 1::2]).sum(1) / 6


def compute_null_hazard(x):
    return np.zeros(len(x))
