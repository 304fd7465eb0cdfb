"""Detection and standardisation of a cohort on a different scale."""

import numpy as np
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.scale import find_shifted_views, standardise_views
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.preprocessing import PreprocessSettings
from tests.matching.cohorts import build_patients, read_real_view, simulate_expression

SCALES = {
    "logs": lambda x: x,
    "natural logs": lambda x: x * np.log(2),
    "z-scores": lambda x: (x - x.mean()) / x.std() * 3,
    "log ratios": lambda x: x - x.mean(),
    "counts": lambda x: (2**x).mul(np.linspace(5, 15, len(x)), axis=0).round(),
}


def fit_preprocessor(frame, **settings):
    preprocessor = Preprocessor.from_settings(PreprocessSettings.from_values(settings), ["mrna"])
    preprocessor.fit_transform(build_patients(mrna=frame))
    return preprocessor


@pytest.mark.parametrize("settings", [{}, {"rank": ["mrna"]}, {"max_features": 100}])
@pytest.mark.parametrize("training_scale", ["logs", "log ratios", "counts"])
@pytest.mark.parametrize("new_scale", SCALES)
def test_standardisation_recovers_the_training_scale_inputs(training_scale, new_scale, settings):
    preprocessor = fit_preprocessor(SCALES[training_scale](simulate_expression(150)), **settings)
    new = simulate_expression(120, seed=1)
    reference, new_patients = (
        build_patients(mrna=SCALES[scale](new)) for scale in (training_scale, new_scale)
    )
    expected = preprocessor.transform(reference).views["mrna"]

    shifted = find_shifted_views(preprocessor, new_patients)
    assert bool(shifted) == (training_scale != new_scale)
    inputs = (
        standardise_views(preprocessor, new_patients, shifted, "new").transform(new_patients).views["mrna"]
    )
    assert np.corrcoef(inputs.ravel(), expected.ravel())[0, 1] > 0.95
    assert (inputs.mean(), inputs.std()) == pytest.approx((0, 1), abs=0.1)
    np.testing.assert_array_equal(preprocessor.transform(reference).views["mrna"], expected)


@pytest.mark.parametrize("n", [1, 2, 5, 20, 500])
def test_same_population_is_not_reported_as_shifted(n):
    preprocessor = fit_preprocessor(simulate_expression(60))
    for seed in range(1, 21):
        assert not find_shifted_views(preprocessor, build_patients(mrna=simulate_expression(n, seed=seed)))


def test_shift_in_a_minority_of_features_is_detected():
    new = simulate_expression(50, seed=1)
    new.iloc[:, :30] += 4
    assert (
        "30 of its 300 features"
        in find_shifted_views(fit_preprocessor(simulate_expression(60)), build_patients(mrna=new))["mrna"]
    )


def test_single_unlogged_row_does_not_affect_standardisation():
    preprocessor, clean = fit_preprocessor(simulate_expression(60)), simulate_expression(50, seed=1)
    mixed = clean.copy()
    mixed.iloc[0] = 2 ** mixed.iloc[0]
    assert not find_shifted_views(preprocessor, build_patients(mrna=mixed))
    inliers = build_patients(mrna=clean[1:] - 7)
    actual = standardise_views(preprocessor, build_patients(mrna=mixed - 7), ["mrna"], "new").transform(
        inliers
    )
    np.testing.assert_allclose(actual.views["mrna"].std(axis=0, ddof=1), 1, rtol=1e-4)


def test_standardising_a_small_cohort_is_rejected():
    patients = build_patients(mrna=simulate_expression(19, seed=1) - 7)
    preprocessor = fit_preprocessor(simulate_expression(60))
    with pytest.raises(MdjlError, match="geo has 19 patients with mrna, too few"):
        standardise_views(preprocessor, patients, find_shifted_views(preprocessor, patients), "geo")


def test_real_data_is_shifted_only_between_platforms(real_data):
    discovery = fit_preprocessor(read_real_view(real_data / "external/seqc_nb_discovery", "gene"))
    assert not find_shifted_views(
        discovery, build_patients(mrna=read_real_view(real_data / "cohorts/seqc_nb", "gene"))
    )
    dijk, puleo = (read_real_view(real_data / "independent" / name) for name in ("paad_dijk", "paad_puleo"))
    genes = dijk.columns.intersection(puleo.columns)
    assert find_shifted_views(fit_preprocessor(dijk[genes]), build_patients(mrna=puleo[genes]))
