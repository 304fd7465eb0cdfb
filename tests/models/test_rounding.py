"""A change of one ulp in every input value moves no risk by more than rounding error, in any model."""

from dataclasses import replace

import numpy as np
import pytest

from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.training_set import TrainingSet
from tests.models.helpers import MODELS, create_fast_model, create_preprocessor, fit_model

TRAINING_COUNT = 60


def perturb_values(values, rng):
    directions = rng.choice(np.float32([-np.inf, np.inf]), values.shape)
    return np.nextafter(values, directions)


def simulate_tied_study(kind, rng):
    """Simulate views with a constant and a duplicate feature, duplicate patients and missing values."""
    study = simulate(80, {"mrna": 40, "mirna": 24}, signal=1.5)
    views = {}
    for view, values in study.patients.views.items():
        if kind == "low_counts":
            tied = rng.poisson(7 * np.exp(0.4 * values))
        elif kind == "tied_continuous":
            tied = values.round() * 0.3 + rng.choice([0, 0.1, 12.1], values.shape[1])
        else:
            tied = values > 0.8
        tied = tied.astype(np.float32)
        tied[:, 5], tied[:, 6] = tied[0, 5], 0
        tied[:TRAINING_COUNT, 1] = tied[:TRAINING_COUNT, 0]
        tied[[1, 2, 70]] = tied[0]
        tied[rng.integers(3, 80, 12), rng.integers(7, 24, 12)] = np.nan
        views[view] = tied
    return replace(study, patients=replace(study.patients, views=views))


def fit_predictor(name, study, patients, settings):
    rows = np.arange(TRAINING_COUNT)
    fitted_preprocessor, outcomes = create_preprocessor(study, **settings), study.outcomes.take(rows)
    training = TrainingSet(fitted_preprocessor.fit_transform(patients.take(rows)), outcomes, 0)
    model = fit_model(create_fast_model(name, 2), training)
    return lambda new_patients: model.predict(fitted_preprocessor.transform(new_patients))


@pytest.mark.parametrize("kind", ["low_counts", "tied_continuous", "binary"])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "score"])
def test_risk_is_stable_under_one_ulp_perturbations(name, kind):
    rng = np.random.default_rng(0)
    study = simulate_tied_study(kind, rng)
    views = {view: perturb_values(values, rng) for view, values in study.patients.views.items()}
    perturbed = replace(study.patients, views=views)
    settings = {"max_features": 30, "rank": [] if name == "signature" else ["mirna"]}

    predict_risk = fit_predictor(name, study, study.patients, settings)
    expected = predict_risk(study.patients)
    assert expected.std() > 0
    assert np.abs(predict_risk(perturbed) - expected).max() < 1e-4 * expected.std()
    refitted_risk = fit_predictor(name, study, perturbed, settings)(study.patients)
    # The Cox loss does not determine a constant that is added to all risks, so only differences count.
    assert np.ptp(refitted_risk - expected) < 1e-3 * expected.std()
