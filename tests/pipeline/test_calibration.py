import numpy as np
import pytest

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.risk_calibration import Calibration, combine_out_of_fold_risks

RNG = np.random.default_rng(0)
TRUE_LOG_HAZARD = RNG.normal(size=4000)
TIME, EVENT = RNG.exponential(np.exp(-TRUE_LOG_HAZARD)), np.ones(4000, bool)
HELD_OUT = [np.arange(4000) % 3 == fold for fold in range(3)]


def predict_survival(risk, refit):
    out_of_fold = combine_out_of_fold_risks(HELD_OUT, [refit(mask) for mask in HELD_OUT])
    return Calibration.fit(risk, out_of_fold, Outcomes(TIME, EVENT)).predict_survival(risk, np.array([0.5]))[
        :, 0
    ]


def test_calibration_recovers_true_curves_from_overconfident_risk():
    assert predict_survival(40 * TRUE_LOG_HAZARD + 7, lambda _: 9 * TRUE_LOG_HAZARD) == pytest.approx(
        np.exp(-0.5 * np.exp(TRUE_LOG_HAZARD)), abs=0.03
    )


def test_overfitted_model_gets_marginal_curve_and_keeps_ranking():
    memorised = -np.log(TIME)
    actual = predict_survival(memorised, lambda mask: np.where(mask, -memorised, memorised))
    assert actual == pytest.approx(np.mean(TIME > 0.5), abs=0.01)
    assert (np.diff(actual[np.argsort(memorised)]) <= 0).all()
