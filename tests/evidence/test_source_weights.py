import numpy as np
import pandas as pd
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.ensemble.model import Ensemble
from mdjl_cli.stats.ranking import compute_jackknife_concordance
from tests.evidence.studies import (
    as_cohort,
    build_training_set,
    compute_z_scores,
    fit_ensemble,
    load_test_evidence,
    simulate_cohort,
    simulate_tables,
)


@pytest.fixture(scope="module")
def target():
    return simulate_cohort(900, seed=0)


@pytest.fixture(scope="module")
def sources():
    effects = {"concordant": 0.7, "null": 0, "reversed": -0.7}
    return {
        name: simulate_cohort(300, seed, name, effect=effect)
        for seed, (name, effect) in enumerate(effects.items(), 1)
    }


def build_settings(kind, source):
    return {"borrow": [source]} if kind == "borrow" else {"prior": compute_z_scores(source)}


def compute_mean_c_index(target, evidence):
    """Average the C-index on 500 test patients over eight fits on 50 patients each."""
    training = build_training_set(target)
    test = training.take(np.arange(400, 900))
    models = Ensemble(evidence=evidence).fit_many(
        [training.take(rows) for rows in np.arange(400).reshape(8, 50)]
    )
    return np.mean(
        [compute_jackknife_concordance(test.outcomes, item.predict(test.inputs)).value for item in models]
    )


@pytest.mark.parametrize("kind", ["prior", "borrow"])
def test_concordant_source_raises_the_c_index_and_others_barely_lower_it(target, sources, kind):
    baseline = compute_mean_c_index(target, None)
    gain = {
        name: compute_mean_c_index(target, load_test_evidence(target, **build_settings(kind, item)))
        - baseline
        for name, item in sources.items()
    }
    assert gain["concordant"] > 0.015
    assert gain["null"] > -0.015
    assert gain["reversed"] > -0.015


def test_source_weights_follow_the_training_outcomes(target, sources):
    (concordant,) = fit_ensemble(
        target, load_test_evidence(target, borrow=[sources["concordant"]]), slice(300)
    ).sources_
    (inverted,) = fit_ensemble(
        target, load_test_evidence(target, borrow=[sources["reversed"]]), slice(300)
    ).sources_
    assert (concordant["source"], concordant["n_features"], concordant["dropped"]) == ("concordant", 400, [])
    assert concordant["c_index_alone"] > 0.6 > 0.4 > inverted["c_index_alone"]
    assert concordant["probability_right"] > 0.9 > 0.1 > inverted["probability_right"]
    assert concordant["log_hazard_ratio"] > 0.3 > -0.3 > inverted["log_hazard_ratio"]


def test_columns_that_cancel_when_pooled_contribute_individually(target, sources):
    z = compute_z_scores(sources["concordant"])
    evidence = load_test_evidence(target, prior=pd.DataFrame({"one": z, "its opposite": -z}))
    assert compute_mean_c_index(target, evidence) > compute_mean_c_index(target, None) + 0.005


def test_reported_log_hazard_ratio_matches_the_predictions(sources):
    """With uninformative outcomes, the posterior equals the prior, which is mostly the source's score."""
    target = simulate_cohort(200, seed=5)
    evidence = load_test_evidence(target, borrow=[sources["concordant"]])
    training = build_training_set(target)
    training.outcomes.event[:] = training.outcomes.time == training.outcomes.time.max()
    (model,) = Ensemble(evidence=evidence).fit_many([training])
    (row,) = model.sources_
    assert row["probability_right"] == pytest.approx(0.6, abs=0.02)
    assert model.predict(training.inputs).std() == pytest.approx(row["log_hazard_ratio"], rel=0.05)


def test_transfer_is_invariant_to_source_scale_and_column_order(target):
    values, time = simulate_tables(100, seed=7)
    rescaled = (3 * values - 5).iloc[:, ::-1]
    reference, other = (
        fit_ensemble(target, load_test_evidence(target, borrow=as_cohort(item, time)), slice(60))
        for item in (values, rescaled)
    )
    inputs = build_training_set(target).inputs
    np.testing.assert_allclose(reference.predict(inputs), other.predict(inputs), atol=1e-4)


def test_predictions_need_no_source(target, sources):
    model = fit_ensemble(
        target,
        load_test_evidence(
            target, prior=compute_z_scores(sources["concordant"]), borrow=[sources["concordant"]]
        ),
        slice(60),
    )
    stored = Ensemble().with_state(model.get_state(), model.features_, model.covariate_names_)
    inputs = build_training_set(target).inputs
    np.testing.assert_array_equal(stored.predict(inputs), model.predict(inputs))


def test_source_without_matching_features_adds_a_warning(target, sources):
    evidence = load_test_evidence(target, prior=compute_z_scores(sources["concordant"])[:30])
    training = build_training_set(target).take(slice(60))
    uncovered_inputs = training.inputs.select(
        {"mrna": np.array([f"G{number}" for number in range(30, 400)])}, []
    )
    model = Ensemble(evidence=evidence).fit(uncovered_inputs, training.outcomes)
    assert model.notes_ == ["table added nothing: it has none of the model's input features."]


def test_source_counts_are_normalised_over_all_features():
    values, time = simulate_tables(150, seed=8)
    depth = np.exp(np.random.default_rng(0).standard_normal((150, 1)))
    counts = (2000 * depth * np.exp(values)).round()
    log_cpm = np.log2(1 + 1e6 * counts.div(counts.sum(axis=1), axis=0))
    target_values, target_time = simulate_tables(60, seed=0)
    panel = as_cohort(target_values.iloc[:, :8], target_time)
    from_counts, from_logs = (
        load_test_evidence(panel, borrow=as_cohort(item, time)).source_cohorts[0].coefficients["mrna"]
        for item in (counts, log_cpm)
    )
    np.testing.assert_allclose(from_counts, from_logs, atol=1e-3)


def test_source_cohort_load_error_names_the_borrow_setting(target, tmp_path):
    with pytest.raises(MdjlError, match=r"In borrow=.*absent"):
        load_test_evidence(target, borrow=tmp_path / "absent")
