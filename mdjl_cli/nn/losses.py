"""The Cox loss, computed from the index arrays of `RiskSets`."""

import numpy as np
import torch
from torch import Tensor

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.risk_sets import RiskSets


def build_risk_set_indices(outcomes: Outcomes) -> np.ndarray:
    """Stack the index arrays of `RiskSets` that `cox_loss` reads into one int64 array.

    It is (2, n) for nested risk sets, and (3, n) with delayed entry or strata.
    """
    risk_sets = RiskSets(outcomes)
    spans = [risk_sets.last_at_risk] if risk_sets.is_nested else risk_sets.spans
    return np.array([risk_sets.order, *spans], dtype=np.int64)


def cox_loss(risk: Tensor, risk_sets: Tensor, event: Tensor) -> Tensor:
    """Compute the negative log partial likelihood per event (Eq. 11, Breslow ties); 0 without events.

    Args:
        risk: (n,) log hazard ratios.
        risk_sets: the result of `build_risk_set_indices` for the same patients in the same order.
        event: (n,) 1 where the event was observed.
    """
    if risk.ndim != 1 or event.shape != risk.shape or risk_sets.shape not in [(2, len(risk)), (3, len(risk))]:
        raise ValueError(
            "Expected risk and event of shape (n,) and risk_sets of shape (2 or 3, n), got "
            f"{tuple(risk.shape)}, {tuple(event.shape)} and {tuple(risk_sets.shape)}."
        )
    if len(risk_sets) == 2:
        order, last_at_risk = risk_sets.unbind()
        log_totals = torch.logcumsumexp(risk.gather(0, order), 0).gather(0, last_at_risk)
    else:  # an (n, n) mask has a static shape, as graph capture requires, and no sum cancels
        _, start, stop = risk_sets.unbind()
        is_at_risk = (start <= start[:, None]) & (start[:, None] < stop)
        log_totals = torch.where(is_at_risk, risk, -torch.inf).logsumexp(1)
    event = event.to(risk.dtype)
    return ((log_totals - risk) * event).sum() / event.sum().clamp_min(1)
