"""New patients whose inputs differ from training in coding, measurement or scale get an error."""

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from tests.prediction.cohorts import NEW, TRAINING, build_cohort, drop_covariates, replace_patients, to_frames


def encode_covariates(study, offset=0):
    clinical = study.patients.clinical
    male = (clinical.sex == "male").astype(float)
    return replace_patients(
        study, clinical=pd.DataFrame({"male": male + offset, "grade": clinical.age.rank() % 4 // 1})
    )


@pytest.fixture(scope="module")
def coded():
    return mdjl.fit(build_cohort(encode_covariates(TRAINING)), "clinical_cox")


def test_shifted_binary_codes_are_an_error(coded):
    assert len(coded.predict(build_cohort(encode_covariates(NEW)))) == 100
    with pytest.raises(mdjl.MdjlError, match=r"male was coded from 0 to 1 .* from 1 to 2 here"):
        coded.predict(build_cohort(encode_covariates(NEW, offset=1)))


def test_shifted_ordinal_codes_are_an_error(coded):
    clinical = to_frames(encode_covariates(NEW))["clinical"]
    with pytest.raises(mdjl.MdjlError, match="grade was coded from 0 to 3"):
        coded.predict(clinical.assign(grade=clinical.grade + 1))
    assert len(coded.predict(clinical.assign(grade=clinical.grade.replace(3, 4)))) == 100


def test_third_code_of_a_binary_covariate_rejects_that_patient(coded):
    clinical = to_frames(encode_covariates(NEW))["clinical"]
    clinical.iloc[4, 0] = 2
    assert list(coded.assess(clinical).not_scored.patient) == [clinical.index[4]]


@pytest.fixture(scope="module", params=[0, 12], ids=["centred", "log expression"])
def panel(request):
    def shift(study):
        views, features = {"mrna": study.patients.views["mrna"] + request.param}, study.patients.features
        return replace_patients(drop_covariates(study), views=views, features={"mrna": features["mrna"]})

    model = mdjl.fit(build_cohort(shift(TRAINING)), "signature", workers=1)
    return model, to_frames(shift(NEW))["mrna"][list(model.signature.feature)]


def test_main_gene_that_is_zero_in_every_patient_is_an_error(panel):
    model, values = panel
    with pytest.raises(mdjl.MdjlError, match=f"{values.columns[0]}.*probably not measured"):
        model.predict(values.assign(**{values.columns[0]: 0.0}))


def test_single_zero_far_below_training_is_rejected(panel):
    model, values = panel
    values, is_centred = values.copy(), values.mean().max() < 4
    values.iloc[3, 0] = 0
    assert len(model.assess(values).not_scored) == (0 if is_centred else 1)


@pytest.mark.parametrize("count", [1, 100])
def test_unlogged_panel_is_never_scored(panel, count):
    model, values = panel
    for start in range(0, 100, max(count, 10)):
        with pytest.raises(mdjl.MdjlError, match="another scale"):
            model.predict(2 ** values[start : start + count])


def test_panel_with_an_offset_needs_an_explicit_scale(panel):
    model, values = panel
    with pytest.raises(mdjl.MdjlError, match="same_scale=true"):
        model.predict(values + 1)
    assert len(model.assess(values + 1, same_scale=True).table) > 90


def test_panel_on_the_training_scale_needs_no_setting(panel):
    model, values = panel
    risks = [model.predict(values[row : row + 1]).risk.item() for row in range(10)]
    np.testing.assert_allclose(risks, model.predict(values).risk[:10], atol=1e-6)
