"""Inference for pooled out-of-fold predictions, as in leave-one-out cross-validation.

A fold's model is trained without the patient whom it predicts, so its deviation from the other folds'
models is negatively correlated with that patient's outcome. The C-index of pooled raw risks is therefore
biased downwards, on noise sometimes far below 0.5. Risks are put on a common scale, and a result below
chance is never significant.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from mdjl_cli.stats.groups import HazardRatio
from mdjl_cli.stats.ranking import compute_placements

# Any two patients each train the model that predicts the other, which up to doubles the variance of a
# pooled score. Models that select features need more; see scripts/bench_intervals.py.
POOL_INFLATION = 2.5
POOL_INFLATION_WITHOUT_SELECTION = 1.6
TIE_DECIMALS = 4


def get_pool_inflation(selects_features: bool) -> float:
    """Return the variance of a pooled statistic, as a multiple of that of independent predictions."""
    return POOL_INFLATION if selects_features else POOL_INFLATION_WITHOUT_SELECTION


def scale_fold_risks(risks: Sequence[np.ndarray], training_risks: Sequence[np.ndarray]) -> np.ndarray:
    """Standardise each fold's test `risks` by the mean and SD of its `training_risks`, and concatenate them.

    The median is unsuitable as the centre: where a model overfits, it depends on the outcome of the
    held-out patient.

    If the models give few distinct risks, as a model of stage alone does, the result is the fraction of
    training risks below the test risk, minus 0.5. This preserves ties between folds.
    """
    scaled_tests, scaled_trainings = [], []
    for risk, training in zip(risks, training_risks, strict=True):
        training = training.astype(float)
        centre, sd = training.mean(), training.std() if np.ptp(training) else np.inf
        scaled_tests.append((risk - centre) / sd)
        scaled_trainings.append(np.round((training - centre) / sd, TIE_DECIMALS))
    has_few_values = [1 < len(np.unique(training)) <= len(training) / 2 for training in scaled_trainings]
    if np.mean(has_few_values) > 0.5:
        pairs = zip(scaled_tests, scaled_trainings, strict=True)
        scaled_tests = [
            compute_placements(np.round(test, TIE_DECIMALS), training) - 0.5 for test, training in pairs
        ]
    return np.concatenate(scaled_tests)


def pooled_p(logrank_p: float, hazard_ratio: float) -> float:
    """Adjust `logrank_p` for the inflated variance of pooled predictions; 1 if `hazard_ratio` <= 1."""
    if hazard_ratio <= 1 and not np.isnan(logrank_p):
        return 1.0
    return float(2 * ndtr(ndtri(logrank_p / 2) / np.sqrt(POOL_INFLATION)))


def pooled_hazard_ratio(ratio: HazardRatio) -> HazardRatio:
    """Inflate the variance of a pooled `ratio`. The upper limit is at least that of a ratio of 1."""
    inflated = ratio.scale_error(np.sqrt(POOL_INFLATION))
    return inflated._replace(high=inflated.high / inflated.value) if 0 < inflated.value < 1 else inflated
