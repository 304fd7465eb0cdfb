import re

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.io.sources.simulation import simulate

STUDY = simulate(200, {"mrna": 300})
RNG = np.random.default_rng(0)
MEANS = 2 ** (RNG.uniform(5, 10, 300) + 0.7 * STUDY.patients.views["mrna"]) * RNG.uniform(1, 3, (200, 1))
COUNTS = pd.DataFrame(RNG.poisson(MEANS), STUDY.patients.ids, STUDY.patients.features["mrna"])
LOG_CPM = np.log2(1 + 1e6 * COUNTS.div(COUNTS.sum(axis=1), axis=0))
COHORT = mdjl.Cohort.from_study(STUDY)


def build_cohort(values):
    return mdjl.Cohort(
        {"mrna": values}, COHORT.time[values.index], COHORT.event[values.index], time_unit="days"
    )


@pytest.fixture(scope="module")
def signature():
    return mdjl.fit(build_cohort(COUNTS[:140]), "signature", workers=1)


def test_count_model_accepts_any_library_size_but_only_counts():
    model = mdjl.fit(build_cohort(COUNTS[:140]), "ridge_cox", workers=1)
    np.testing.assert_allclose(
        model.predict(COUNTS[140:] * 20).risk, model.predict(COUNTS[140:]).risk, atol=1e-4
    )
    mixed = pd.concat([LOG_CPM[140:142], COUNTS[142:143] * 0, COUNTS[143:]])
    assert list(model.assess(mixed).not_scored.patient) == list(COUNTS.index[140:143])


def test_log_cpm_panel_gives_the_same_risks_as_full_counts(signature):
    genes = signature.features["mrna"]
    expected = signature.predict(COUNTS[140:]).risk
    np.testing.assert_allclose(signature.predict(LOG_CPM[genes][140:]).risk, expected, atol=1e-4)
    with pytest.raises(mdjl.MdjlError, match="CPM"):
        signature.predict(COUNTS[genes][140:])


def test_the_saved_formula_gives_the_risk_group_and_survival(signature, tmp_path):
    signature.save(tmp_path)
    terms, page = pd.read_csv(tmp_path / "signature.csv"), (tmp_path / "report.html").read_text()
    risk = (LOG_CPM[terms.feature][140:] - terms.centre.to_numpy()) @ terms.weight.to_numpy()
    predicted = signature.predict(COUNTS[140:])
    np.testing.assert_allclose(risk, predicted.risk, atol=1e-4)
    cutoff, slope, baseline = re.search(
        r"is above (\S+)\. .*exp\((\S+) \* risk.*?>365<.*?>(0\.\d+)<", page, re.S
    ).groups()
    np.testing.assert_array_equal(risk > float(cutoff), predicted.group == "high")
    survival = signature.predict_survival(COUNTS[140:], 365).survival
    np.testing.assert_allclose(float(baseline) ** np.exp(float(slope) * risk), survival, atol=1e-4)


def test_training_patients_in_a_log_cpm_panel_prevent_the_validation(signature):
    panel = signature.assess(build_cohort(LOG_CPM[signature.features["mrna"]][:140]))
    assert panel.validation is None
    assert signature.assess(build_cohort(COUNTS[:140])).validation is None
