from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.ensemble.sources import Evidence, Prior
from mdjl_cli.models.linear.formula import build_signature_table, describe_formula, format_spreadsheet_formula
from mdjl_cli.models.linear.signature import select_forward
from mdjl_cli.stats.ranking import c_index
from tests.models.helpers import create_model, fit_model, simulate_training_set, with_outcomes
from tests.models.linear.pipelines import fit_pipeline
from tests.preprocessing.counts import compute_log_cpm, simulate_count_study, with_view


def get_selected_features(fit):
    return [str(name) for names in fit.model.features_.values() for name in names]


def compute_reference_risk(table, patients, scale):
    """Evaluate the formula as the manual defines it."""
    risk = np.zeros(len(patients))
    for row in table.itertuples():
        if row.view != "clinical":
            value = scale(patients.views[row.view])[:, list(patients.features[row.view]).index(row.feature)]
        elif ": " in row.feature:
            column, level = row.feature.split(": ")
            value = (patients.clinical[column] == level).to_numpy(float)
        else:
            value = patients.clinical[row.feature].to_numpy()
        risk += np.nan_to_num(row.weight * (value - row.centre))
    return risk


def test_a_signature_finds_the_planted_features_and_ranks_new_patients():
    study = simulate(400, {"mrna": 200, "mirna": 40})
    new = study.take(np.arange(200, 400))
    fit = fit_pipeline(study.take(np.arange(200)), "signature", size=6)
    assert len(get_selected_features(fit)) == 6
    assert all(name.startswith("planted") for name in get_selected_features(fit))
    assert c_index(new.outcomes, fit.predict_risk(new.patients)).value > 0.68


def test_prior_determines_the_selection_when_events_are_few():
    training = simulate_training_set(60, {"mrna": 400})
    training = with_outcomes(training, event=training.outcomes.event & (np.arange(60) < 4))
    names = training.inputs.features["mrna"]
    z_scores = pd.DataFrame({"study": np.where(np.arange(400) < 40, np.resize([3.0, -3], 400), 0)}, names)
    evidence = Evidence(Prior("earlier", {"mrna": z_scores}, independent=["study"]))
    without_prior, with_prior = (
        fit_model(create_model("signature", evidence=candidate), training) for candidate in (None, evidence)
    )
    n_without_prior, n_with_prior = (
        np.isin(candidate.features_["mrna"], names[:40]).sum() for candidate in (without_prior, with_prior)
    )
    assert n_without_prior < 5 < n_with_prior
    assert [row["source"] for row in with_prior.sources_] == ["earlier"]


def test_selection_penalises_redundancy_and_skips_duplicates():
    a, b = np.tile([[1.0, -1, 1, -1], [1, 1, -1, -1]], 5)
    x = np.c_[a, -a, 0.96 * a + 0.28 * b, b]
    assert select_forward(x, np.array([0.5, -0.5, 0.48, 0.45]), 4) == [0, 3, 2]


@pytest.mark.parametrize("size", [5, 100])
def test_formula_equals_the_risk_with_missing_values_and_covariates(size):
    study = simulate(100, {"mrna": 40, "mirna": 20})
    for values in study.patients.views.values():
        values *= np.arange(1, values.shape[1] + 1)
        values += 7
        values[np.random.default_rng(0).random(values.shape) < 0.05] = np.nan
    fit = fit_pipeline(study, "signature", size=size)
    table = build_signature_table(fit.preprocessor, fit.model)
    assert len(table) == min(size, 60) + 3
    np.testing.assert_allclose(
        compute_reference_risk(table, study.patients, lambda x: x),
        fit.predict_risk(study.patients),
        atol=1e-5,
    )
    assert fit.preprocessor.patient_values() == fit.model.patient_values() == []


def test_raw_counts_and_a_panel_in_log_cpm_both_give_the_formula():
    study = simulate_count_study()
    patients = study.patients
    counts, names = patients.views["mrna"], patients.features["mrna"]
    fit = fit_pipeline(study, "signature")
    table = build_signature_table(fit.preprocessor, fit.model)
    assert "log2(1 + CPM)" in describe_formula(table)
    assert format_spreadsheet_formula(table) == "=SUMPRODUCT(C2:C14*(F2:F14-D2:D14)*ISNUMBER(F2:F14))"
    is_selected = np.isin(names, get_selected_features(fit))
    scaler = fit.preprocessor.scalers["mrna"]
    panel = with_view(patients, compute_log_cpm(counts)[:, is_selected], names[is_selected])
    for input_patients in (
        patients,
        with_view(patients, counts / 2),
        with_view(patients, compute_log_cpm(counts)),
        panel,
    ):
        np.testing.assert_allclose(
            fit.predict_risk(input_patients),
            compute_reference_risk(table, patients, compute_log_cpm),
            atol=1e-5,
        )
        assert not any(scaler.find_scale_errors(fit.preprocessor.align_view(input_patients, "mrna")))
    raw_panel = with_view(patients, counts[:, is_selected], names[is_selected])
    shallow_panel = with_view(patients, 1 + counts[:, is_selected] % 15, names[is_selected])
    for input_patients in (raw_panel, shallow_panel, with_view(patients, np.log2(1 + counts))):
        assert all(scaler.find_scale_errors(fit.preprocessor.align_view(input_patients, "mrna")))


@pytest.mark.parametrize(
    "text",
    [
        None,
        "noise_30\nplanted_up_0\nTP53\n",
        "gene\r\nnoise_30\r\nplanted_up_0\r\nTP53",
        "rank,Gene\n1,noise_30\n2,planted_up_0\n3,TP53\n",
    ],
)
def test_candidates_come_from_a_list_or_a_file(tmp_path, text):
    candidates = ["noise_30", "planted_up_0", "TP53"]
    if text:
        candidates = tmp_path / "genes.txt"
        candidates.write_text(text)
    fit = fit_pipeline(simulate(60, {"mrna": 40}), "signature", candidates=candidates)
    assert get_selected_features(fit) == ["planted_up_0", "noise_30"]
    assert "1 candidate(s) are not among the features, such as TP53" in fit.model.notes_[0]


def test_constant_features_give_an_empty_signature():
    study = simulate(40, {"mrna": 5})
    study = replace(study, patients=with_view(study.patients, np.ones((40, 5))))
    fit = fit_pipeline(study, "signature")
    assert set(build_signature_table(fit.preprocessor, fit.model).view) == {"clinical"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"candidates": "absent.txt"}, "absent.txt is neither"),
        ({"preprocess": {"rank": ["mrna"]}}, "Remove mrna from preprocess.rank"),
    ],
)
def test_invalid_signature_settings_are_rejected(settings, message):
    with pytest.raises(MdjlError, match=message):
        fit_pipeline(simulate(40, {"mrna": 5}), "signature", **settings)
