import tarfile

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.preprocessing.abundances import detect_scale
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.views import ViewScaler
from tests.models.helpers import create_model, create_preprocessor, fit_model
from tests.preprocessing.counts import compute_log_cpm, simulate_count_study, with_view

SHAPE = (80, 300)


def draw_abundances(rng):
    return rng.lognormal(rng.normal(3, 2, SHAPE[1]), 0.8, SHAPE)


def draw_copy_numbers(rng):
    return np.where(rng.random(SHAPE) < 0.005, rng.integers(10, 150, SHAPE), rng.poisson(2.3, SHAPE))


def draw_heterogeneous_measurements(rng):
    return rng.lognormal(np.r_[12, rng.normal(3, 1, SHAPE[1] - 1)], np.r_[1.0, [0.2] * (SHAPE[1] - 1)], SHAPE)


VIEW_CASES = {
    "counts": ("log_cpm", lambda rng: rng.poisson(draw_abundances(rng))),
    "a panel of 25 counts": ("log_cpm", lambda rng: rng.poisson(draw_abundances(rng))[:, :25]),
    "low counts": ("log_cpm", lambda rng: rng.poisson(9, SHAPE)),
    "sparse counts": ("log_cpm", lambda rng: rng.poisson(draw_abundances(rng)) * (rng.random(SHAPE) < 0.1)),
    "FPKM": ("log_cpm", draw_abundances),
    "batch-corrected abundances": ("log_cpm", lambda rng: draw_abundances(rng) - 0.1),
    "intensities with missing values": (
        "log_cpm",
        lambda rng: np.where(rng.random(SHAPE) < 0.3, np.nan, draw_abundances(rng)),
    ),
    "a few skewed markers": ("log", lambda rng: rng.lognormal([3, 5, 1, 4], 1, (80, 4))),
    "vital signs": ("as_given", lambda rng: rng.normal([120, 25, 250, 14], [15, 4, 50, 2], (80, 4)).round()),
    "many heterogeneous measurements": ("as_given", draw_heterogeneous_measurements),
    "mutations": ("as_given", lambda rng: rng.random(SHAPE) < 0.05),
    "mutations per gene": ("as_given", lambda rng: rng.poisson(rng.lognormal(-2, 1.5, (80, 1)), SHAPE)),
    "GISTIC": ("as_given", lambda rng: rng.integers(-2, 3, SHAPE)),
    "copy numbers": ("as_given", draw_copy_numbers),
    "beta values": ("as_given", lambda rng: rng.beta(0.3, 0.6, SHAPE)),
    "methylation in percent": ("as_given", lambda rng: (100 * rng.beta(0.3, 0.6, SHAPE)).round()),
    "low methylation in percent": ("as_given", lambda rng: 100 * rng.beta(0.4, 3, SHAPE)),
    "heavy-tailed z-scores": ("as_given", lambda rng: 50 * zscore(draw_abundances(rng))),
    "logs": ("as_given", lambda rng: np.log2(1 + draw_abundances(rng))),
    "log intensities": ("as_given", lambda rng: rng.normal(27, 3, SHAPE)),
    "zeros": ("as_given", lambda rng: np.zeros(SHAPE)),
    "all missing": ("as_given", lambda rng: np.full(SHAPE, np.nan)),
}


@pytest.mark.parametrize("kind", VIEW_CASES)
def test_scale_is_detected_for_each_view_type(kind):
    expected, draw = VIEW_CASES[kind]
    assert {detect_scale(draw(np.random.default_rng(seed)).astype(np.float32)) for seed in range(5)} == {
        expected
    }


@pytest.mark.parametrize(
    ("settings", "scale", "notice"),
    [
        ({}, compute_log_cpm, True),
        ({"log": ["mrna"]}, compute_log_cpm, True),
        ({"counts": ["mrna"]}, compute_log_cpm, False),
        ({"not_counts": ["mrna"]}, lambda x: x, False),
        ({"not_counts": ["mrna"], "log": ["mrna"]}, np.log1p, False),
    ],
)
def test_counts_become_log_cpm_unless_overridden(settings, scale, notice):
    study = simulate_count_study()
    counts = study.patients.views["mrna"].copy()
    steps = create_preprocessor(study, **settings)
    scores = steps.fit_transform(study.patients).views["mrna"]
    np.testing.assert_allclose(scores, zscore(scale(counts), ddof=1), atol=2e-5)
    assert any("log2(1 + CPM)" in text for text in steps.format_notices()) == notice
    stored = Preprocessor.from_state(steps.get_state())
    np.testing.assert_array_equal(stored.transform(study.patients.take([3])).views["mrna"], scores[[3]])
    np.testing.assert_array_equal(study.patients.views["mrna"], counts)


def test_conflicting_count_settings_raise():
    with pytest.raises(MdjlError, match="Keep one"):
        create_preprocessor(simulate_count_study(), counts=["mrna"], not_counts=["mrna"])


@pytest.mark.parametrize("settings", [{}, {"log": ["mrna"]}, {"rank": ["mrna"]}, {"max_features": 50}])
def test_risk_is_invariant_to_sequencing_depth(settings):
    study = simulate_count_study()
    steps = create_preprocessor(study, **settings)
    inputs = steps.fit_transform(study.patients)
    ensemble = fit_model(create_model("ensemble"), TrainingSet(inputs, study.outcomes, 0))
    shallow = with_view(study.patients, study.patients.views["mrna"] / 2)
    np.testing.assert_allclose(
        ensemble.predict(steps.transform(shallow)), ensemble.predict(inputs), atol=1e-6
    )


def test_absent_features_do_not_inflate_the_others():
    study = simulate_count_study()
    counts = study.patients.views["mrna"]
    scaler = ViewScaler("mrna")
    scaler.fit_transform(counts)
    largest = counts.mean(0) > np.quantile(counts.mean(0), 0.95)
    assert counts[:, largest].sum() > 0.2 * counts.sum()
    shift = scaler.convert_to_scale(np.where(largest, np.nan, counts)) - compute_log_cpm(counts)
    assert abs(np.nanmean(shift)) < 0.03


def test_min_reads_zeroes_low_count_features():
    study = simulate_count_study()
    counts = 20 * study.patients.views["mrna"]
    counts[:, 0] = np.arange(120) % 3
    counts[:, 1] = 30 * (np.arange(120) % 5 == 0)
    patients = with_view(study.patients, counts)
    steps = create_preprocessor(study, min_reads=10)
    assert steps.fit_transform(patients).views["mrna"][:, :3].any(0).tolist() == [False, True, True]
    assert not steps.transform(patients).views["mrna"][:, 0].any()
    assert create_preprocessor(study).fit_transform(patients).views["mrna"][:, 0].any()


def test_scale_errors_are_reported_per_patient():
    counts = simulate_count_study().patients.views["mrna"]
    scaler = ViewScaler("mrna")
    scaler.fit_transform(counts)
    patient = counts[0]
    panel = np.where(np.arange(200) < 10, patient, np.nan)
    new = np.array(
        [patient, patient * np.nan, 0 * patient, np.log2(1 + patient), zscore(patient), panel], np.float32
    )
    reasons = scaler.find_scale_errors(new)
    assert reasons[0] == reasons[1] == ""
    for reason, words in zip(reasons[2:], ["above 0", "look logged", "negative", "too few"], strict=True):
        assert words in reason
    assert np.isfinite(scaler.transform(new)).all()


def test_refit_standardises_on_external_scale():
    counts = simulate_count_study().patients.views["mrna"]
    scaler = ViewScaler("mrna")
    scores = scaler.fit_transform(counts)
    log_ratios = (0.5 * compute_log_cpm(counts) - 6).astype(np.float32)
    np.testing.assert_allclose(
        scaler.refit_standardisation(log_ratios).transform(log_ratios), scores, atol=1e-4
    )
    assert scaler.scale_ == "log_cpm"


def test_processed_real_views_are_not_detected_as_counts(real_data):
    paths = [*real_data.glob("cohorts/*/*.tsv.gz"), *real_data.glob("snf/*/*Expression.txt")]
    assert len(paths) > 20
    for path in paths:
        values = pd.read_csv(path, sep="\t", index_col=0, nrows=500).to_numpy(np.float32).T
        assert detect_scale(values) == "as_given", path


def test_thinning_real_counts_preserves_mean_score(real_data):
    with tarfile.open(next(real_data.glob("native/firehose/*mirnaseq*.tar.gz"))) as archive:
        member = next(entry for entry in archive if entry.name.endswith("data.txt"))
        table = pd.read_csv(archive.extractfile(member), sep="\t", header=[0, 1], index_col=0)
    counts = table.xs("read_count", axis=1, level=1).to_numpy().T
    thinned = np.random.default_rng(0).binomial(counts, 0.5)

    def measure_shift(scaler):
        scores = scaler.fit_transform(counts.astype(np.float32))
        return (scaler.transform(thinned.astype(np.float32)) - scores)[:, scaler.varies_].mean()

    assert measure_shift(ViewScaler("mirna", log=True, counts=False)) < -0.4
    assert abs(measure_shift(ViewScaler("mirna"))) < 0.05
