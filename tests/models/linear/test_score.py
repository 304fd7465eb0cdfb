from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import zscore

import mdjl_cli as mdjl
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.factory import build_model, describe_model
from mdjl_cli.models.linear.formula import build_signature_table
from tests.models.linear.pipelines import fit_pipeline
from tests.preprocessing.counts import compute_log_cpm, simulate_count_study, with_view

WEIGHTS = {"noise_30": 0.25, "planted_up_0": -2.0}


def compute_expected_risk(values):
    return 0.25 * values[:, 30] - 2 * values[:, 0]


def with_scores(study, scores):
    metadata = study.patients.metadata.assign(score=scores)
    return replace(study, patients=replace(study.patients, metadata=metadata))


def test_score_column_is_not_sign_flipped():
    study = simulate(50, {"mrna": 5})
    study = with_scores(study, study.outcomes.time)
    fit = fit_pipeline(study.take(np.arange(30)), "score", column="score")
    np.testing.assert_array_equal(fit.predict_risk(study.patients), study.outcomes.time)
    assert not fit.preprocessor.scalers


def test_missing_scores_are_imputed_only_with_allow_missing():
    study = with_scores(simulate(5, {"mrna": 5}), [1, 2, 9, np.nan, 100])
    with pytest.raises(MdjlError, match=r"such as SIM-000003, have no score.*allow_missing"):
        fit_pipeline(study, "score", column="score")
    fit = fit_pipeline(study.take(np.arange(4)), "score", column="score", allow_missing=True)
    assert fit.predict_risk(study.patients).tolist() == [1, 2, 9, 2, 100]


@pytest.mark.parametrize(
    "text",
    [
        "feature,weight\nnoise_30,0.25\nplanted_up_0,-2\n",
        "Gene;HR;Coef\nnoise_30;1,28;0,25\nplanted_up_0;0,14;-2\n",
        "noise_30\t0.25\nplanted_up_0\t-2\n",
    ],
)
def test_restored_model_applies_weights_to_raw_values_without_the_file(tmp_path, text):
    study = simulate(50, {"mrna": 40})
    values = study.patients.views["mrna"] * np.arange(1, 41) + 5
    values[:30, 30] = 0  # constant in training, and still part of the score
    study = replace(study, patients=with_view(study.patients, values))
    (path := tmp_path / "weights.csv").write_text(text)
    fit = fit_pipeline(study.take(np.arange(30)), "score", {"max_features": 3}, weights=path)
    path.unlink()
    stored = build_model(describe_model(fit.model)).with_state(fit.model.get_state(), fit.model.features_, [])
    np.testing.assert_allclose(
        stored.predict(fit.preprocessor.transform(study.patients)), compute_expected_risk(values), atol=1e-4
    )


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("as_given", lambda x: x),
        ("log", lambda x: np.log2(1 + x)),
        ("log_cpm", compute_log_cpm),
        ("z_score", lambda x: zscore(compute_log_cpm(x), ddof=1)),
    ],
)
def test_counts_are_transformed_to_the_configured_scale_once(scale, expected):
    study = simulate_count_study(width=40)
    on_scale = expected(study.patients.views["mrna"])
    converted = replace(study, patients=with_view(study.patients, on_scale))
    for input_study in [study] if scale == "log" else [study, converted]:
        fit = fit_pipeline(input_study, "score", weights=WEIGHTS, scale=scale)
        np.testing.assert_allclose(
            fit.predict_risk(input_study.patients), compute_expected_risk(on_scale), atol=1e-4
        )


def test_explicit_log_scale_applies_to_values_that_look_logged():
    study = simulate(30, {"mrna": 40})
    with pytest.raises(MdjlError, match=r"has negative values.*model.scale=as_given"):
        fit_pipeline(study, "score", weights=WEIGHTS, scale="log")
    values = np.exp(study.patients.views["mrna"] / 2)
    study = replace(study, patients=with_view(study.patients, values))
    fit = fit_pipeline(study, "score", weights=WEIGHTS, scale="log")
    np.testing.assert_allclose(
        fit.predict_risk(study.patients), compute_expected_risk(np.log2(1 + values)), atol=1e-5
    )
    with pytest.raises(MdjlError, match=r"model.scale=as_given.*preprocess.counts"):
        fit_pipeline(study, "score", weights=WEIGHTS, scale="log_cpm")
    fit = fit_pipeline(study, "score", {"counts": ["mrna"]}, weights=WEIGHTS, scale="log_cpm")
    np.testing.assert_allclose(
        fit.predict_risk(study.patients), compute_expected_risk(compute_log_cpm(values)), atol=1e-4
    )


def test_exported_signature_table_reproduces_its_risks(tmp_path):
    study = simulate_count_study()
    study = replace(study, patients=replace(study.patients, clinical=study.patients.clinical[[]]))
    signature = fit_pipeline(study, "signature")
    build_signature_table(signature.preprocessor, signature.model).to_csv(
        tmp_path / "signature.csv", index=False
    )
    score = fit_pipeline(study, "score", weights=tmp_path / "signature.csv")
    np.testing.assert_allclose(
        score.predict_risk(study.patients), signature.predict_risk(study.patients), atol=1e-5
    )


def test_signature_is_not_cross_validated_on_its_training_cohort():
    cohort, other = (
        mdjl.load("simulated", n_patients=60, views=["mrna"], covariates=[], seed=seed) for seed in (0, 1)
    )
    fit = fit_pipeline(cohort.study, "signature", size=3)
    model = {"name": "score", "weights": build_signature_table(fit.preprocessor, fit.model)}
    with pytest.raises(MdjlError, match="Evaluating them here is leakage"):
        mdjl.evaluate(cohort, model, workers=1)
    assert len(mdjl.evaluate(other, model, splits={"n": 2}, workers=1).splits) == 2


def test_direct_fit_rejects_a_scale_that_it_cannot_apply():
    with pytest.raises(MdjlError, match="cannot apply scale='log'"):
        mdjl.models.Score(weights={"0": 1}, scale="log").fit(np.eye(2), {"time": [1, 2], "event": [1, 1]})


def test_missing_features_are_skipped_only_with_allow_missing():
    study = simulate(30, {"mrna": 40})
    with pytest.raises(MdjlError, match=r"is missing 1 of the 3 features of model.weights, such as TP53"):
        fit_pipeline(study, "score", weights=WEIGHTS | {"TP53": 1})
    fit = fit_pipeline(study, "score", weights=WEIGHTS | {"TP53": 1}, allow_missing=True)
    np.testing.assert_allclose(
        fit.predict_risk(study.patients), compute_expected_risk(study.patients.views["mrna"]), atol=1e-6
    )
    assert "TP53" in fit.model.notes_[0]


@pytest.mark.parametrize(
    ("study", "settings", "message"),
    [
        (simulate(30, {"mrna": 40}), {}, "either model.column=NAME or model.weights=FILE"),
        (simulate(30, {"mrna": 40}), {"column": "sex"}, "must hold numbers"),
        (simulate(30, {"mrna": 40}), {"weights": "absent.csv"}, "names no file absent.csv"),
        (simulate(30, {"mrna": 40}), {"weights": {"TP53": 1}}, "names no feature"),
        (simulate(30, {"a": 40, "b": 40}), {"weights": WEIGHTS}, "is in the views a, b"),
        (simulate_count_study(width=40), {"weights": WEIGHTS}, "specifies no scale"),
    ],
)
def test_invalid_score_settings_are_rejected(study, settings, message):
    with pytest.raises(MdjlError, match=message):
        fit_pipeline(study, "score", **settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,HR\nnoise_30,1.2\n", "hazard ratio is its logarithm"),
        ("gene,weight\nnoise_30,1\nnoise_31,\n", "no weight in the row noise_31"),
        ("gene,weight\nnoise_30,1\nnoise_30,2\n", "lists noise_30 twice"),
        ("gene,weight,scale\nnoise_30,1,ln\n", "specifies the scale ln"),
    ],
)
def test_invalid_weight_files_are_rejected(tmp_path, text, message):
    (path := tmp_path / "weights.csv").write_text(text)
    with pytest.raises(MdjlError, match=message):
        fit_pipeline(simulate(30, {"mrna": 40}), "score", weights=path)
