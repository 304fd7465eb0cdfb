"""Every model honours delayed entry and strata, or rejects them before any fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import mdjl_cli as mdjl
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.classifier import Classifier
from mdjl_cli.models.factory import build_model
from mdjl_cli.models.sklearn_adapter import SklearnAdapter
from mdjl_cli.models.sklearn_inputs import as_inputs
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Outcomes
from tests.models.helpers import (
    MODELS,
    create_fast_model,
    create_model,
    fit_model,
    simulate_training_set,
    with_outcomes,
)

CLASSIFIERS = [name for name in MODELS if isinstance(create_model(name), Classifier)]
COX_MODELS = [name for name in MODELS if name not in (*CLASSIFIERS, "score")]
FEATURE_MODELS = ["ridge_cox", "lasso_cox", "mkl_cox", "ensemble", "signature"]


def predict_training_risks(model, training):
    return fit_model(model, training).predict(training.inputs)


@pytest.mark.parametrize("name", COX_MODELS)
def test_fit_depends_on_entry_and_strata_only_through_risk_sets(name):
    """Two strata have the same risk sets as two eras that delayed entry separates, in either order."""
    training = simulate_training_set(40, {"mrna": 12, "mirna": 8})
    model = create_fast_model(name, 2, **({"members": 16} if name == "ensemble" else {}))
    time, is_second = training.outcomes.time, np.arange(40) % 2 == 1
    stratum, offset = np.where(is_second, "b", "a"), np.ceil(time.max()) + 1

    def predict(**changes):
        return predict_training_risks(model, with_outcomes(training, **changes))

    stratified = predict(stratum=stratum)
    np.testing.assert_allclose(
        predict(stratum=stratum, time=time * (1 + 9 * is_second)), stratified, atol=1e-4
    )
    early, late = (
        predict(time=time + offset * mask, entry=offset * mask) for mask in (is_second, ~is_second)
    )
    np.testing.assert_allclose(early, late, atol=1e-4)
    plain = predict()
    assert not np.array_equal(stratified, plain)
    assert not np.array_equal(early, plain)


def simulate_confounded_training(design):
    """Feature 0 has a log hazard ratio of 0.7. Features 1 to 5 only mark a stratum or late entry."""
    rng = np.random.default_rng(0)
    values, is_marked = rng.standard_normal((400, 20)), np.arange(400) % 2 == 1
    values[:, 1:6] += 3 * is_marked[:, None]
    time = rng.exponential(np.exp(-0.7 * values[:, 0]))
    if design == "stratum":
        outcomes = Outcomes(time * (1 + 9 * is_marked), time > 0, stratum=np.where(is_marked, "b", "a"))
    else:  # the exponential distribution is memoryless, so this is left truncation
        entry = is_marked * rng.uniform(0.5, 1.5, 400)
        outcomes = Outcomes(entry + time, time > 0, entry=entry)
    table = pd.DataFrame((values - values.mean(0)) / values.std(0))
    return TrainingSet(as_inputs(table), outcomes, 0), is_marked


@pytest.mark.parametrize("design", ["stratum", "entry"])
@pytest.mark.parametrize("name", FEATURE_MODELS)
def test_features_confounded_with_the_design_get_no_effect(name, design):
    training, is_marked = simulate_confounded_training(design)
    training, is_marked = training.take(slice(240)), is_marked[:240]
    model = create_model(
        name,
        **{
            "ensemble": {"members": 32},
            "mkl_cox": {"features": 3, "rounds": 3},
            "signature": {"size": 2},
        }.get(name, {}),
    )
    signal = training.inputs.views["features"][:, 0]

    def estimate_effects(candidate):
        x = np.column_stack([signal, is_marked, np.ones(len(signal))])
        return np.linalg.lstsq(x, predict_training_risks(model, candidate))[0][:2]

    signal_effect, marker_effect = estimate_effects(training)
    _, naive_marker_effect = estimate_effects(with_outcomes(training, **{design: None}))
    assert signal_effect > 0.35
    assert abs(marker_effect) < 0.4 < -naive_marker_effect


def test_clinical_cox_matches_lifelines_with_entry_and_strata():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "x": rng.standard_normal(500),
            "stratum": rng.choice(["a", "b"], 500),
            "entry": rng.uniform(0, 1, 500),
        }
    )
    table["time"] = table.entry + rng.exponential(
        np.exp(-0.5 * table.x) * np.where(table.stratum == "a", 1, 4)
    )
    table["event"] = rng.random(500) < 0.8
    expected = CoxPHFitter().fit(table, "time", "event", entry_col="entry", strata="stratum").params_["x"]
    model = mdjl.models.ClinicalCox().fit(table[["x"]], table.drop(columns="x"))
    assert model.covariate_coef_[0] / table.x.std() == pytest.approx(expected, rel=0.01)  # ridge penalty of 1


@pytest.mark.parametrize(
    ("design", "values", "message"),
    [
        ("entry", np.zeros(40), "delayed entry"),
        ("stratum", np.repeat(["a", "b"], 20), "strata"),
        ("competing", np.zeros(40, bool), "competing risks"),
    ],
)
@pytest.mark.parametrize("model", [*CLASSIFIERS, Ridge()], ids=str)
def test_unsupported_design_is_rejected_before_any_fit(monkeypatch, model, design, values, message):
    study = simulate(40, {"mrna": 12, "mirna": 8})
    outcomes = replace(study.outcomes, **{design: values})
    if design == "competing" and not isinstance(model, str):
        assert "competing" not in SklearnAdapter(estimator=model).get_unsupported_designs()
        return
    monkeypatch.setattr("mdjl_cli.models.base.Model._initialize_fit", lambda *_: pytest.fail("a fit started"))
    with pytest.raises(mdjl.MdjlError, match=f"does not support {message}.*model=ensemble"):
        mdjl.evaluate(mdjl.Cohort.from_study(replace(study, outcomes=outcomes)), model, workers=1)


def test_pipeline_that_ends_in_a_built_in_model_honours_the_design():
    training = with_outcomes(
        simulate_training_set(), stratum=np.repeat(["a", "b"], 25), entry=np.full(50, 1e-3)
    )
    pipeline = build_model({"estimator": make_pipeline(mdjl.models.RidgeCox())})
    np.testing.assert_allclose(
        predict_training_risks(pipeline, training), predict_training_risks(mdjl.models.RidgeCox(), training)
    )
