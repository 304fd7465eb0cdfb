"""Helpers for the model steps that use strata outside the partial likelihood."""

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.risk_sets import encode_strata


def get_stratum_indices(outcomes: Outcomes) -> np.ndarray | None:
    """Return each patient's (n,) zero-based stratum index, or None if `outcomes` is unstratified."""
    return None if outcomes.stratum is None else encode_strata(outcomes)


def centre_within_strata(values: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Return a copy of the (n, ...) `values` minus their mean per stratum, or their overall mean."""
    if strata is None:
        return values - values.mean(axis=0)
    centred = values.copy()
    for stratum in np.unique(strata):
        centred[strata == stratum] -= values[strata == stratum].mean(axis=0)
    return centred
