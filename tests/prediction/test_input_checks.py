import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from tests.prediction.cohorts import NEW, TRAINING, build_cohort, replace_patients, to_frames

IDS = NEW.patients.ids


def _corrupt_view(transform):
    def corrupt(tables, ids):
        tables["mrna"].loc[ids] = transform(tables["mrna"].loc[ids])

    return corrupt


def _corrupt_covariate(column, transform):
    def corrupt(tables, ids):
        tables["clinical"].loc[ids, column] = transform(tables["clinical"].loc[ids, column])

    return corrupt


CORRUPTIONS = {
    "unlogged": (_corrupt_view(lambda x: 2**x), "another scale"),
    "ten times": (_corrupt_view(lambda x: x * 10), "another scale"),
    "a tenth": (_corrupt_view(lambda x: x / 10), "another scale"),
    "shifted": (_corrupt_view(lambda x: x + 8), "another scale"),
    "all zero": (_corrupt_view(lambda x: x * 0), "same value"),
    "missing-value code": (_corrupt_view(lambda x: x.assign(noise_30=np.float32(-999))), "it is a code"),
    "age unknown": (_corrupt_covariate("age", lambda age: -999), "same unit"),
    "age of -1": (_corrupt_covariate("age", lambda age: -1), "same unit"),
    "age in days": (_corrupt_covariate("age", lambda age: age * 365), "same unit"),
    "age in months": (_corrupt_covariate("age", lambda age: age * 12), "same unit"),
    "unknown category": (_corrupt_covariate("sex", lambda sex: sex.str[0]), "Spell"),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_rejection_is_independent_of_the_batch(ridge, corruption):
    corrupt, reason = CORRUPTIONS[corruption]
    expected = ridge.predict(to_frames(NEW)).set_index("patient")
    for count in (1, 40, 99):
        tables = to_frames(NEW)
        corrupt(tables, IDS[:count])
        prediction = ridge.assess(tables)
        assert list(prediction.not_scored.patient) == list(IDS[:count])
        assert prediction.not_scored.reason.str.contains(reason).all()
        pd.testing.assert_frame_equal(prediction.table.set_index("patient"), expected.iloc[count:])
    with pytest.raises(mdjl.MdjlError, match=f"No patient can be scored. {IDS[0]} .*allow_shift=true"):
        ridge.predict({name: table.iloc[:1] for name, table in tables.items()})
    assert len(ridge.predict(tables, allow_shift=True)) == len(IDS)


def test_predict_warns_about_each_rejected_patient(ridge):
    tables = to_frames(NEW)
    tables["mirna"] = tables["mirna"].drop(IDS[3])
    tables["mrna"].iloc[5, :13] = np.nan
    tables["mrna"].iloc[6, :12] = np.nan
    with pytest.warns(UserWarning, match=f"{IDS[3]} lacks .* mirna.*{IDS[5]} lacks .* mrna"):
        assert len(ridge.predict(tables)) == 98
    assert len(ridge.predict(tables, keep_incomplete=True)) == 100


def test_imputed_covariate_is_reported(ridge):
    tables = to_frames(NEW)
    tables["clinical"].loc[IDS[2], "sex"] = None
    assert f"Scored on imputed values: {IDS[2]} has no sex." in ridge.predict(tables).attrs["notices"]


def test_age_in_years_is_rejected_by_a_model_fitted_on_days():
    in_days = replace_patients(
        TRAINING, clinical=TRAINING.patients.clinical.assign(age=lambda table: table.age * 365)
    )
    with pytest.raises(mdjl.MdjlError, match="same unit"):
        mdjl.fit(build_cohort(in_days), "clinical_cox").predict(to_frames(NEW))


def test_patient_without_mutations_is_scored():
    mutated = (np.random.default_rng(0).random((161, 40)) < 0.15).astype(np.float32)
    mutated[:160, 0] = mutated[:160].sum(1) == 0
    mutated[160] = 0
    names = {"mutations": np.array([f"gene_{number}" for number in range(40)])}
    model = mdjl.fit(
        build_cohort(replace_patients(TRAINING, views={"mutations": mutated[:160]}, features=names)),
        "ridge_cox",
    )
    new = replace_patients(NEW.take(np.array([0])), views={"mutations": mutated[160:]}, features=names)
    assert len(model.predict(build_cohort(new))) == 1


def test_cohort_level_shift_is_an_error_unless_allowed_or_standardised(ridge):
    tables = to_frames(NEW)
    tables["mrna"] += np.resize(np.float32([0.9, -0.9]), 60)
    with pytest.raises(mdjl.MdjlError, match=r"As a group, these patients differ.*standardise=true"):
        ridge.assess(tables)
    assert "As a group, these patients differ" in " ".join(ridge.assess(tables, allow_shift=True).notices)
    expected = ridge.predict(to_frames(NEW), standardise=True).risk
    np.testing.assert_allclose(ridge.predict(tables, standardise=True).risk, expected, atol=1e-4)
    assert not ridge.assess(to_frames(NEW)).notices


def test_covariate_whose_median_is_far_from_training_is_an_error(ridge):
    tables = to_frames(NEW)
    tables["clinical"]["age"] += 55
    with pytest.raises(mdjl.MdjlError, match="the median age is"):
        ridge.assess(tables)
