"""Simulated patients whose true hazard is known."""

import numpy as np

from mdjl_cli.patients import Outcomes

BASE_RATE = 1 / 700


def simulate_outcomes(n, seed):
    """Return outcomes, about a third of them censored, and the true log hazard."""
    rng = np.random.default_rng(seed)
    log_hazard = rng.standard_normal(n)
    death, dropout = rng.exponential(np.exp(-log_hazard) / BASE_RATE), rng.uniform(0, 2500, n)
    return Outcomes(np.minimum(death, dropout), death <= dropout), log_hazard


def simulate_tied_outcomes(seed, n=300):
    """Return outcomes and risks, with many ties in both time and risk."""
    rng = np.random.default_rng(seed)
    risk = np.round(rng.standard_normal(n), 1)
    death, dropout = rng.exponential(30 * np.exp(-risk)), rng.uniform(0, 90, n)
    return Outcomes(np.ceil(np.minimum(death, dropout)), death <= dropout), risk
