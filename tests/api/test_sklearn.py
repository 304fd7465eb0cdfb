"""The estimators in scikit-learn's cross-validation, pipelines and searches."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import mdjl_cli as mdjl
from mdjl_cli import models
from mdjl_cli.models.factory import build_model
from mdjl_cli.models.sklearn_inputs import as_inputs, build_flat_table, build_structured_outcomes
from mdjl_cli.pipeline.fitting import PreprocessedTrainingSet, fit_pipelines
from tests.models.helpers import (
    MODELS,
    create_fast_model,
    create_preprocessor,
    fit_model,
    simulate_training_set,
)

# The other checks pass a one-dimensional y, which cannot hold a time and an event.
API_CHECKS = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_no_attributes_set_in_init",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_get_params_invariance",
    "check_estimators_unfitted",
]


@pytest.fixture(scope="module")
def training():
    return simulate_training_set(60, {"mrna": 12, "mirna": 8})


@pytest.fixture(scope="module")
def cohort():
    return mdjl.load("simulated", n_patients=80, covariates=["age", "sex"])


@pytest.mark.parametrize("name", models.__all__)
def test_estimator_passes_the_applicable_checks(name):
    for check in API_CHECKS:
        getattr(estimator_checks, check)(name, getattr(models, name)())


@pytest.mark.parametrize("name", [name for name in MODELS if name != "score"])
def test_flat_table_gives_the_same_fit_as_the_pipeline_inputs(name, training):
    model, table = create_fast_model(name, 1), build_flat_table(training.inputs)
    expected = fit_model(model, training).predict(training.inputs)
    model.fit(table, build_structured_outcomes(training.outcomes))
    np.testing.assert_allclose(model.predict(table.iloc[:, ::-1]), expected, atol=1e-5)


def test_grid_search_tunes_nested_fusion_parameters(training):
    model = models.Mdjl(encoder=[8, 4], epochs=1)
    assert model.get_params()["fusion__K"] == 20
    search = GridSearchCV(model, {"fusion__K": [3, 9]}, cv=2, error_score="raise")
    search.fit(build_flat_table(training.inputs), build_structured_outcomes(training.outcomes))
    assert search.best_params_["fusion__K"] == search.best_estimator_.fusion.K
    assert model.fusion.K == 20
    assert clone(model).set_params(fusion__K=4, fusion="literal").get_params()["fusion__rule"] == "literal"
    with pytest.raises(mdjl.MdjlError, match=r"no setting fusion\.k"):
        model.set_params(fusion__k=3)


def test_flat_table_may_have_raw_covariates(cohort):
    inputs = create_preprocessor(cohort.study).fit_transform(cohort.patients)
    features = build_flat_table(inputs).drop(columns=inputs.covariate_names)
    table = pd.concat([features, cohort.clinical], axis=1)
    y = pd.concat([cohort.time, cohort.event], axis=1)
    model = models.RidgeCox().fit(table, y[::-1])  # joined by patient ID
    np.testing.assert_allclose(
        model.predict(table), models.RidgeCox().fit(inputs, y).predict(inputs), atol=1e-5
    )
    assert cross_val_score(models.RidgeCox(), table, y, cv=2, error_score="raise").mean() > 0.5


def test_clinical_cox_fits_a_cohorts_clinical_table(cohort):
    y = {"time": cohort.time, "event": cohort.event}
    expected = mdjl.fit(cohort, "clinical_cox", workers=1).predict(cohort).risk
    np.testing.assert_allclose(
        models.ClinicalCox().fit(cohort.clinical, y).predict(cohort.clinical), expected, atol=1e-6
    )
    with pytest.raises(mdjl.MdjlError, match="no covariates"):
        models.ClinicalCox().fit(cohort.views, y)


def test_pipelines_preserve_the_covariates(training):
    def fit_pipeline(*steps):
        return fit_model(build_model({"estimator": make_pipeline(*steps, models.RidgeCox())}), training)

    expected = fit_model(models.RidgeCox(), training).predict(training.inputs)
    np.testing.assert_allclose(fit_pipeline().predict(training.inputs), expected)
    reduce = make_column_transformer(
        (PCA(3), models.get_feature_columns), remainder="passthrough", verbose_feature_names_out=False
    )
    for step in (StandardScaler(), reduce):
        assert fit_pipeline(step).estimator_[-1].covariate_names_ == training.inputs.covariate_names


@pytest.mark.parametrize("columns", [["chr1:100", "chr2:5", "X:9"], ["TP53", "t(9:22)", "ESR1"]])
def test_colons_in_feature_names_do_not_create_views(columns):
    inputs = as_inputs(pd.DataFrame(np.eye(3), columns=columns))
    assert inputs.features["features"].tolist() == columns


@pytest.mark.parametrize("name", ["ridge_cox", "ensemble"])
def test_survival_functions_equal_those_of_a_fitted_pipeline(name, training):
    method = SimpleNamespace(model=create_fast_model(name, 1), device="cpu")
    (result,) = fit_pipelines(method, [PreprocessedTrainingSet(None, training)], calibrate=True)
    table = build_flat_table(training.inputs)
    with pytest.raises(NotFittedError):
        method.model.predict_survival_function(table)
    model = method.model.fit(table, build_structured_outcomes(training.outcomes))
    times = np.quantile(training.outcomes.time, [0.2, 0.5, 0.8])
    expected = result.pipeline.calibration.predict_curves(model.predict(table)).compute_survival(times)
    functions = model.predict_survival_function(table)
    np.testing.assert_allclose([function(times) for function in functions], expected, atol=1e-4)
    assert functions[0](0) == 1
    np.testing.assert_array_equal(
        model.predict_survival_function(table, return_array=True)[3], functions[3](model.unique_times_)
    )


def test_every_type_in_the_api_reference_is_importable():
    page = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    names = set(re.findall(r"`(?:mdjl\.)?([A-Z][a-z]\w+)[`.]", page)) - {
        "Path",
        "UserWarning",
        "Axes",
        "DataFrame",
        "Categorical",
        "FloatDistribution",
        "IntDistribution",
    }
    assert [name for name in sorted(names) if not hasattr(mdjl, name) and not hasattr(models, name)] == []
