"""The interface contract of every model in configs/model. New models are discovered automatically."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from mdjl_cli import Cohort, MdjlError, models
from mdjl_cli.evaluation.model_selection.split_task import SplitTask
from mdjl_cli.evaluation.model_selection.splits import Split
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.registry import ESTIMATORS, get_registry_name, load_estimator_class
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.stats.ranking import c_index
from tests.models.helpers import FEATURE_COUNTS, MODELS, create_fast_model, fit_model, simulate_training_set

TRAINABLE_MODELS = [name for name in MODELS if name != "score"]  # `score` fits no coefficients
parametrize_trainable = pytest.mark.parametrize("name", TRAINABLE_MODELS)


def run_split(name, study, n_train, epochs, preprocess=None, **options):
    rows = np.arange(len(study.patients))
    split = Split(0, rows[:n_train], rows[n_train:], np.zeros(n_train, bool))
    settings = {
        "model": {"estimator": create_fast_model(name, epochs)},
        "preprocess": preprocess or {},
        "device": "cpu",
    }
    method = PipelineSpec.from_settings(MethodSettings.from_values(settings), Cohort.from_study(study))
    return SplitTask(study.patients, study.outcomes, [split], [method], 0, **options)()[0]


def with_patients(study, **changes):
    return replace(study, patients=replace(study.patients, **changes))


def compute_held_out_c_index(study, n_train, risk):
    return c_index(study.outcomes.take(slice(n_train, None)), risk).value


@parametrize_trainable
def test_a_prediction_ignores_test_outcomes_and_other_test_patients(name):
    rng = np.random.default_rng(0)
    study = simulate(70, FEATURE_COUNTS)
    study.patients.views["mrna"][rng.random((70, 60)) < 0.03] = np.nan
    study.patients.views["mirna"][[3, 60]] = np.nan
    settings = 50, 3, {"max_features": 55, "rank": [] if name == "signature" else ["mirna"]}
    before = run_split(name, study, *settings, calibrate=True)

    time, event = study.outcomes.time.copy(), study.outcomes.event.copy()
    time[50:], event[50:] = rng.integers(1, 9000, 20), ~event[50:]
    other_outcomes = replace(study, outcomes=replace(study.outcomes, time=time, event=event))
    after = run_split(name, other_outcomes, *settings, calibrate=True, audit=True)
    assert before.log_hazard is not None
    for stored in ("risk", "cutoff", "log_hazard", "baseline_hazard", "clinical_risk"):
        np.testing.assert_array_equal(getattr(after, stored), getattr(before, stored))

    views = {view: values.copy() for view, values in study.patients.views.items()}
    for values in views.values():
        values[52:] = rng.normal(5, 30, values[52:].shape)
    clinical = study.patients.clinical.copy()
    clinical.loc[52:, ["age", "sex"]] = 200.0, "unknown"
    changed = run_split(name, with_patients(study, views=views, clinical=clinical), *settings)
    np.testing.assert_array_equal(changed.risk[:2], before.risk[:2])
    assert not np.allclose(changed.risk[2:], before.risk[2:])

    single_patient = run_split(name, study.take(np.arange(51)), *settings)
    np.testing.assert_allclose(single_patient.risk, before.risk[:1], rtol=1e-9, atol=1e-12)


@parametrize_trainable
def test_a_planted_signal_is_learned_and_shuffled_outcomes_are_not(name):
    study = simulate(720, {"mrna": 100, "methylation": 80, "mirna": 60}, signal=1.5)
    clinical_only = name == "clinical_cox"
    if not clinical_only:
        study = with_patients(study, clinical=study.patients.clinical[[]])
    shuffled = replace(study, outcomes=study.outcomes.take(np.random.default_rng(0).permutation(720)))
    epochs = 300 if name == "dbn" else 100
    planted, noise = (
        compute_held_out_c_index(x, 120, run_split(name, x, 120, epochs).risk) for x in (study, shuffled)
    )
    assert planted > (0.54 if clinical_only else 0.65)
    assert noise == pytest.approx(0.5, abs=0.045)


@parametrize_trainable
def test_prognostic_covariate_is_used(name):
    study = simulate(400, FEATURE_COUNTS, signal=0)
    score = -np.log(study.outcomes.time) + np.random.default_rng(0).normal(0, 0.5, 400)
    study = with_patients(study, clinical=study.patients.clinical.assign(score=score))
    assert compute_held_out_c_index(study, 100, run_split(name, study, 100, 3).risk) > 0.7


@parametrize_trainable
def test_degenerate_training_sets_give_finite_risks(name):
    """Cover constant and one-feature views, duplicate samples, time 0 and a final mini-batch of one."""
    study = simulate(40, {"a": 12, "constant": 4, "single": 1})
    study.patients.views["constant"][:] = 7
    for values in study.patients.views.values():
        values[1] = values[0]
    study.outcomes.time[2] = 0
    assert np.isfinite(run_split(name, study, 33, 2).risk).all()


@parametrize_trainable
def test_effects_have_one_gradient_per_feature(name):
    training = simulate_training_set()
    model = fit_model(create_fast_model(name, 2), training)
    effects = model.effects(training.inputs)
    assert {view: len(x) for view, x in effects.views.items()} == {
        v: len(x) for v, x in model.features_.items()
    }
    slopes = np.concatenate([*effects.views.values(), effects.covariates])
    assert len(effects.covariates) == 3
    assert np.isfinite(slopes).all()
    assert slopes.any()


@pytest.mark.parametrize("name", ["ridge_cox", "mkl_cox", "svm", "lapsvm", "crossae"])
def test_effects_match_finite_differences(name):
    training = simulate_training_set()
    model, inputs = fit_model(create_fast_model(name, 2), training), training.inputs
    slopes = model.effects(inputs).views["mrna"]
    step = np.where(np.arange(60) == np.abs(slopes).argmax(), 1e-5, 0)
    perturbed = replace(inputs, views=inputs.views | {"mrna": inputs.views["mrna"] + step})
    change = (model.predict(perturbed) - model.predict(inputs)).mean()
    assert change == pytest.approx(slopes @ step, rel=1e-2)


@parametrize_trainable
def test_refitted_model_equals_a_fitted_clone(name):
    """Only the first training set has more features than patients, which triggers the compact form."""
    first, second = simulate_training_set(30, seed=1), simulate_training_set(70)
    model = create_fast_model(name, 2)
    parameters = model.get_params()
    model.fit(first.inputs, first.outcomes).predict(first.inputs)
    copy = clone(model)
    with pytest.raises(MdjlError, match="not fitted"):
        copy.predict(first.inputs)
    for estimator in (model, copy):
        estimator.fit(second.inputs, second.outcomes)
    np.testing.assert_array_equal(model.predict(second.inputs), copy.predict(second.inputs))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(second.inputs), copy.predict(second.inputs)
    )
    assert all(model.get_params()[key] is value for key, value in parameters.items())


@parametrize_trainable
def test_views_features_and_covariates_are_matched_by_name(name):
    training = simulate_training_set()
    model, inputs = fit_model(create_fast_model(name, 2), training), training.inputs
    reversed_inputs = replace(
        inputs,
        views={view: inputs.views[view][:, ::-1] for view in reversed(inputs.views)},
        features={view: inputs.features[view][::-1] for view in reversed(inputs.views)},
        covariates=inputs.covariates[:, ::-1],
        covariate_names=inputs.covariate_names[::-1],
    )
    np.testing.assert_allclose(model.predict(reversed_inputs), model.predict(inputs), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_registered_class_has_its_defaults_in_python(name):
    model = load_estimator_class(name)()
    assert get_registry_name(clone(model)) == name
    assert getattr(models, type(model).__name__) is type(model)
    assert type(model).__doc__


def test_grid_search_tunes_a_model_on_a_dataframe():
    study = simulate(120, {"mrna": 30}, signal=1.5)
    table = pd.DataFrame(study.patients.views["mrna"], columns=study.patients.features["mrna"])
    y = np.array(
        list(zip(study.outcomes.event, study.outcomes.time, strict=True)), [("dead", "?"), ("days", "f8")]
    )
    search = GridSearchCV(models.RidgeCox(), {"folds": [3, 4]}, cv=2).fit(table, y)
    assert search.best_score_ > 0.65
    with pytest.raises(MdjlError, match="planted_up_0, which is not given"):
        search.predict(table.iloc[:, 1:])


@pytest.mark.parametrize("name", ["os.system", "mdjl_cli.models.linear.cox.RidgeCox", "linear.cox:RidgeCox"])
def test_only_registry_names_are_resolved(name):
    with pytest.raises(MdjlError, match="not a model"):
        load_estimator_class(name)
