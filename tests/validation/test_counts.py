"""A library size is the total over the entire view, including features that the model does not use."""

import numpy as np
import pytest

import mdjl_cli as mdjl
from tests.validation.studies import FIRST, TRAINING, validate

PANEL = list(TRAINING.mrna.columns[:12])


def to_counts(tables, depth_sd=0.0):
    depth = np.exp(np.random.default_rng(0).normal(0, depth_sd, (len(tables.mrna), 1)))
    abundance = np.exp2(tables.mrna - tables.mrna.mean() + 13)
    return tables.with_changes(mrna=(abundance * depth).round())


def to_log_cpm(tables):
    return tables.with_changes(mrna=np.log2(1 + 1e6 * tables.mrna.div(tables.mrna.sum(axis=1), axis=0)))


def select_panel(tables):
    return tables.with_changes(mrna=tables.mrna[PANEL])


def validate_risks(external, training, model, standardise="auto"):
    result = validate(external, training=training.to_cohort(), model=model, standardise=standardise)
    return result.predictions["risk"].to_numpy()


@pytest.mark.parametrize("training, model", [(TRAINING, "signature"), (select_panel(TRAINING), "ridge_cox")])
def test_counts_are_normalised_before_feature_selection(training, model):
    external = to_counts(FIRST, depth_sd=1)
    assert validate_risks(external, training, model) == pytest.approx(
        validate_risks(to_log_cpm(external), training, model), abs=1e-3
    )


@pytest.mark.parametrize("model", ["signature", "ridge_cox"])
def test_training_counts_are_normalised_before_restriction_to_a_panel(model):
    training, external = to_counts(TRAINING, depth_sd=1), select_panel(to_log_cpm(to_counts(FIRST)))
    expected = validate_risks(external, to_log_cpm(training), model, standardise=True)
    assert validate_risks(external, training, model, standardise=True) == pytest.approx(expected, abs=1e-3)


def test_model_uses_only_shared_features():
    result = validate(
        select_panel(FIRST), training=to_counts(TRAINING).to_cohort(), preprocess={"max_features": 8}
    )
    features = mdjl.FittedModel(result.bundle).features["mrna"]
    assert len(features) == 8
    assert set(features) < set(PANEL)


def test_weights_for_log_cpm_are_validated_on_a_panel_of_that_scale():
    external = select_panel(to_log_cpm(to_counts(FIRST)))
    model = {"name": "score", "weights": {PANEL[0]: 1.0, PANEL[1]: 0.5}, "scale": "log_cpm"}
    expected = external.mrna[PANEL[0]] + 0.5 * external.mrna[PANEL[1]]
    result = validate(external, training=to_counts(TRAINING).to_cohort(), model=model).predictions.set_index(
        "patient"
    )
    assert result["risk"].to_numpy() == pytest.approx(expected[result.index].to_numpy(), abs=1e-4)


def test_predict_standardises_counts_with_full_library_sizes():
    model, external = mdjl.fit(TRAINING.to_cohort(), "signature", workers=1), to_counts(FIRST, depth_sd=1)
    actual, expected = (
        model.predict(tables.to_cohort(), standardise=True) for tables in (external, to_log_cpm(external))
    )
    assert actual["risk"].to_numpy() == pytest.approx(expected["risk"].to_numpy(), abs=1e-3)

    actual, expected = (
        model.explain(tables.mrna, standardise=True).contributions
        for tables in (external, to_log_cpm(external))
    )
    assert actual["contribution"].to_numpy() == pytest.approx(expected["contribution"].to_numpy(), abs=1e-3)
