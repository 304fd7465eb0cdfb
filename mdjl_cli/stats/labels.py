"""Binary class labels at a time horizon, and classification metrics."""

import numpy as np

from mdjl_cli.patients import Outcomes

DIED, SURVIVED, UNLABELLED = 1, 0, -1


def make_horizon_labels(outcomes: Outcomes, horizon: float | np.ndarray) -> np.ndarray:
    """Return (n,) int8 labels: 1 for an event before `horizon`, -1 for an earlier censoring, else 0."""
    label_before_horizon = np.select(
        [outcomes.event.astype(bool), outcomes.has_any_event], [DIED, SURVIVED], UNLABELLED
    )
    return np.where(outcomes.time >= horizon, SURVIVED, label_before_horizon).astype(np.int8)


def compute_class_scores(
    labels: np.ndarray, risk: np.ndarray, predicted_event: np.ndarray
) -> dict[str, float]:
    """Compute classification metrics on the labelled patients; NaN where a required class is absent.

    `majority_rate` is the proportion of the larger class, the accuracy of the best constant prediction.
    """
    from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

    is_labelled = labels != UNLABELLED
    died = labels[is_labelled] == DIED
    scores = dict.fromkeys(["accuracy", "balanced_accuracy", "auc", "majority_rate"], np.nan)
    if is_labelled.any():
        scores["accuracy"] = accuracy_score(died, predicted_event[is_labelled])
        scores["majority_rate"] = max(died.mean(), 1 - died.mean())
    if died.any() and not died.all():
        scores["balanced_accuracy"] = balanced_accuracy_score(died, predicted_event[is_labelled])
        scores["auc"] = roc_auc_score(died, risk[is_labelled])
    return scores
