"""Feature selection by minimum redundancy and maximum relevance (Peng's difference form)."""

import numpy as np
from scipy.special import xlogy

from mdjl_cli.models.strata import centre_within_strata, get_stratum_indices
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Outcomes
from mdjl_cli.preprocessing.ties import Z_SCORE_TOLERANCE
from mdjl_cli.stats.labels import UNLABELLED, make_horizon_labels
from mdjl_cli.stats.risk_sets import RiskSets

BIN_EDGE = 0.7  # in training SDs
CANDIDATE_COUNT = 1000


def discretise_scores(scores: np.ndarray) -> np.ndarray:
    """Map z-scores to bins 0, 1 and 2. A score within rounding error of an edge is in the outer bin."""
    edge = BIN_EDGE - Z_SCORE_TOLERANCE
    return (scores > -edge).astype(np.int8) + (scores >= edge)


def _encode_one_hot(bins: np.ndarray) -> np.ndarray:
    return np.stack([bins == level for level in range(3)]).astype(np.float32)


def _compute_mutual_information(features: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Compute the mutual information in nats between (3, n, p) and (3, n) indicators."""
    joint = (other @ features).astype(float) / other.shape[1]
    rows, columns = joint.sum(0), joint.sum(1)
    return xlogy(joint, joint).sum((0, 1)) - xlogy(rows, rows).sum(0) - xlogy(columns, columns).sum(0)


def select_by_mrmr(scores: np.ndarray, label: np.ndarray, count: int) -> np.ndarray:
    """Select `count` columns of the (n, p) z-scores for a 0/1 `label`; return indices in selection order.

    Candidates are the `CANDIDATE_COUNT` most relevant features. Ties are broken by relevance.
    """
    features = _encode_one_hot(discretise_scores(scores))
    relevance = _compute_mutual_information(features, _encode_one_hot(label)).round(12)
    candidates = np.argsort(-relevance, kind="stable")[: max(CANDIDATE_COUNT, count)]
    features, relevance = np.ascontiguousarray(features[:, :, candidates]), relevance[candidates]
    selected, redundancy = [0], np.zeros(len(candidates))
    while len(selected) < min(count, len(candidates)):
        redundancy += _compute_mutual_information(features, features[:, :, selected[-1]].copy())
        criterion = (relevance - redundancy / len(selected)).round(12)
        criterion[selected] = -np.inf
        selected.append(int(criterion.argmax()))
    return candidates[selected]


def compute_median_event_time(training: TrainingSet) -> float:
    """Compute the median time of the training patients who had the event."""
    return float(np.median(training.outcomes.time[training.outcomes.event]))


def make_median_labels(outcomes: Outcomes) -> np.ndarray:
    """Label the patients by an event before the median event time.

    With delayed entry or strata, follow-up times are not comparable. Each patient's time is then the
    cumulative baseline hazard of their stratum while at risk, which has the same distribution for all
    patients if no feature has an effect.
    """
    time = outcomes.time
    if outcomes.entry is not None or outcomes.stratum is not None:
        time = RiskSets(outcomes).expected(np.zeros(len(outcomes))).round(12)
    return make_horizon_labels(Outcomes(time, outcomes.event), float(np.median(time[outcomes.event])))


def select_features(
    training: TrainingSet, counts: dict[str, int], label: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return, per view, the column indices that mRMR selects, in selection order.

    Args:
        training: the patients to select on.
        counts: per view, the maximum number of features.
        label: (n,) classes; patients with -1 are excluded. Defaults to `make_median_labels`.
    """
    if label is None:
        label = make_median_labels(training.outcomes)
    is_labelled, strata = label != UNLABELLED, get_stratum_indices(training.outcomes)
    selected = {}
    for view, values in training.inputs.views.items():
        scores = values if strata is None else centre_within_strata(values, strata)
        selected[view] = select_by_mrmr(scores[is_labelled], label[is_labelled], counts[view])
    return selected
