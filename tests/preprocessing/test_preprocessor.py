import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, rankdata, zscore
from sklearn.impute import KNNImputer

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.preprocessing.covariates import CovariateEncoder
from mdjl_cli.preprocessing.imputation import impute_missing_values
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.views import ViewScaler
from tests.models.helpers import create_preprocessor
from tests.preprocessing.counts import with_view


def create_scaler(log=False, rank=False, max_features=None, neighbours=5):
    return ViewScaler("view", log, rank, max_features, neighbours)


def draw_counts(seed=0):
    return np.random.default_rng(seed).poisson(np.arange(2, 14), (30, 12)).astype(np.float32)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, lambda x: x),
        ({"log": True}, np.log1p),
        ({"rank": True}, lambda x: norm.ppf(rankdata(x, axis=0) / (len(x) + 1))),
        ({"max_features": 3}, lambda x: x[:, np.sort(np.argsort(-x.var(0))[:3])]),
    ],
)
def test_transforms_match_scipy(options, expected):
    scaler = create_scaler(**options)
    scores = scaler.fit_transform(draw_counts())
    np.testing.assert_allclose(scores, zscore(expected(draw_counts()), ddof=1), atol=1e-5)
    np.testing.assert_array_equal(scaler.transform(draw_counts()[:4]), scores[:4])


def test_constant_training_feature_transforms_to_zero():
    scaler, values = create_scaler(), draw_counts()
    values[:, 0], values[:, 1] = 0.1, np.nan
    assert not scaler.fit_transform(values)[:, :2].any()
    assert not scaler.transform(draw_counts(1))[:, :2].any()


@pytest.mark.parametrize("seed", range(8))
def test_imputation_matches_knn_imputer(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(60, 40)).astype(np.float32)
    values[rng.random(values.shape) < rng.uniform(0, 0.98, 40)] = np.nan
    donors, new = values[:45], values[45:]
    donors[0], values[:, 0] = np.nan, np.nan
    imputer = KNNImputer(n_neighbors=seed + 1, keep_empty_features=True).fit(donors.astype(float))
    np.testing.assert_allclose(
        impute_missing_values(new, donors, seed + 1), imputer.transform(new.astype(float)), atol=1e-6
    )


def test_complete_training_data_uses_mean_imputation():
    scaler, values = create_scaler(), draw_counts()
    scores = scaler.fit_transform(values)
    values[0, 1] = np.nan
    assert scaler.donors_ is None
    np.testing.assert_array_equal(scaler.transform(values)[0, :2], [scores[0, 0], 0])


def test_features_are_matched_by_name():
    study = simulate(20, {"mrna": 6})
    steps = create_preprocessor(study)
    scores = steps.fit_transform(study.patients).views["mrna"]
    reordered = with_view(
        study.patients, study.patients.views["mrna"][:, :0:-1], study.patients.features["mrna"][:0:-1]
    )
    np.testing.assert_array_equal(steps.transform(reordered).views["mrna"], scores * (np.arange(6) > 0))


@pytest.mark.parametrize("settings", [{}, {"rank": ["mrna"]}, {"max_features": 20}])
def test_restricted_copy_reproduces_scores_without_donors(settings):
    study = simulate(40, {"mrna": 30, "mirna": 5})
    values, names = study.patients.views["mrna"], study.patients.features["mrna"]
    values[:5, ::2] = np.nan
    steps = create_preprocessor(study, **settings)
    inputs = steps.fit_transform(study.patients)
    selected = inputs.features["mrna"][3:12]
    restricted = Preprocessor.from_state(steps.restrict_features({"mrna": selected}).get_state())
    panel = with_view(study.patients, values[:, np.isin(names, selected)], selected)
    actual = restricted.transform(panel).views
    assert list(actual) == ["mrna"]
    np.testing.assert_allclose(actual["mrna"][5:], inputs.views["mrna"][5:, 3:12], atol=1e-5)
    assert any("for imputation" in text for text in steps.patient_values())
    assert not any("for imputation" in text for text in restricted.patient_values())


def test_missing_view_stays_zero_after_imputation():
    scaler, values = create_scaler(), draw_counts()
    values[0], values[1, 2] = np.nan, np.nan
    assert not scaler.fit_transform(values)[0].any()
    assert not scaler.transform(values[:1]).any()


def test_log_refuses_what_is_not_draw_counts():
    with pytest.raises(MdjlError, match="negative"):
        create_scaler(log=True).fit_transform(draw_counts() - 3)


def test_missing_and_unseen_covariate_values_encode_as_training_mean():
    training = pd.DataFrame({"age": [50, 60, 70, np.nan], "stage": ["I", "I", "II", None]})
    new = pd.DataFrame({"age": [80, np.nan], "stage": ["II", "IV"]})
    encoded = CovariateEncoder().fit(training).transform(new, 2)
    np.testing.assert_allclose(encoded, [[2, -2 / 3, 2 / 3], [0, 0, 0]], atol=1e-6)


def test_simulation_has_requested_censoring_and_tied_times():
    outcomes = simulate(500, {"a": 3}, censoring=0.4).outcomes
    assert outcomes.event.sum() == 300
    assert len(np.unique(outcomes.time)) < 500
