"""Several models on the same external patients: sweeps, paired tests and the selection-adjusted winner."""

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main
from mdjl_cli.patients import Outcomes
from mdjl_cli.settings.overrides import format_override
from mdjl_cli.stats.validation import estimate_c_index_gain
from mdjl_cli.stats.validation.selection import adjust_for_selection
from mdjl_cli.validation import cohorts
from mdjl_cli.validation.comparison.paired import compute_concordances
from tests.validation.studies import COVARIATES, FIRST, SECOND, TRAINING, validate

NOISE_SCORE = {"name": "score", "weights": {"G50": 1.0, "G51": 1.0}}


def test_sweep_reads_each_cohort_once_resumes_and_can_be_reported_again(tmp_path, monkeypatch, capsys):
    library = tmp_path / "published.csv"
    rows = [
        ("good", "G0", 1),
        ("good", "G1", 1),
        ("good", "absent", 1),
        ("noise", "G50", 1),
        ("lost", "x", 1),
    ]
    pd.DataFrame(rows, columns=["signature", "feature", "weight"]).to_csv(library, index=False)
    output = tmp_path / "out"
    arguments = [
        *["validate", "-m", "dataset=folder", "model=ridge_cox,score", "covariates=[age,stage]", "workers=1"],
        f"dataset.path={format_override(TRAINING.save(tmp_path))}",
        f"cohorts={format_override([FIRST.save(tmp_path), SECOND.save(tmp_path)])}",
        f"model.weights={format_override(library)}",
        f"output_dir={format_override(output)}",
    ]
    overlap_calls, find_shared_patients = [], cohorts.find_shared_patients
    monkeypatch.setattr(
        cohorts, "find_shared_patients", lambda *args: overlap_calls.append(1) or find_shared_patients(*args)
    )
    assert main([*arguments, "report=false"]) == 0
    assert len(overlap_calls) == 3
    assert "signature-lost failed" in " ".join("".join(capsys.readouterr()).split())

    ranking = pd.read_csv(output / "ranking.csv").set_index("model")
    assert list(ranking.index) == ["ridge_cox", "good", "noise"]
    assert ranking["coverage"].tolist()[1:] == pytest.approx([2 / 3, 1])
    summary = pd.read_csv(output / "summary.csv")
    expected = validate(FIRST, SECOND, covariates=COVARIATES).summary.drop(columns="notes")
    pd.testing.assert_frame_equal(
        summary.query("model == 'ridge_cox'")[expected.columns], expected, rtol=1e-4
    )

    monkeypatch.setattr("mdjl_cli.scheduling.validation_job.fit_bundle", lambda *_: pytest.fail("refitted"))
    assert main(arguments) == 0
    pd.testing.assert_frame_equal(pd.read_csv(output / "summary.csv"), summary)
    assert (output / "figures/heat_map.png").exists()
    assert str(tmp_path) not in (output / "tables/paired.csv").read_text()
    np.testing.assert_allclose(mdjl.compare([output])["c_index"], ranking["c_index"])
    assert main([text.replace("ridge_cox,", "clinical_cox,") for text in arguments]) == 1
    assert "holds another sweep" in " ".join("".join(capsys.readouterr()).split())

    for name in ("validation.json", "covariates.csv"):  # releases before 0.3 wrote neither
        (output / "model-ridge_cox" / name).unlink()
    np.testing.assert_allclose(mdjl.compare(output)["c_index"], ranking["c_index"])


def test_models_are_compared_on_the_patients_that_all_scored():
    mrna = FIRST.mrna.copy()
    mrna.iloc[:10, 60:] = np.nan
    results = [
        validate(FIRST.with_changes(mrna=mrna), SECOND, model=model, covariates=COVARIATES)
        for model in ("ridge_cox", NOISE_SCORE)
    ]
    assert [result.summary["n_patients"][0] for result in results] == [110, 120]
    comparison = validate(
        FIRST.with_changes(mrna=mrna), SECOND, model=["ridge_cox", NOISE_SCORE], covariates=COVARIATES
    )
    expected = validate(FIRST.with_changes(mrna=mrna[10:]), SECOND, model=NOISE_SCORE, covariates=COVARIATES)
    actual = comparison.summary.query("model == 'score'").reset_index()[expected.summary.columns]
    pd.testing.assert_frame_equal(actual, expected.summary, check_dtype=False)
    assert "first: left out 10 patients that only some models scored." in comparison.notices

    ridge, score = (result.predictions.query("cohort == 'second'") for result in results)
    outcomes = Outcomes(ridge["time"].to_numpy(), ridge["event"].to_numpy(bool))
    gain = estimate_c_index_gain(outcomes, ridge["risk"].to_numpy(), score["risk"].to_numpy())
    paired = mdjl.paired_differences(results).set_index("cohort")
    assert paired.loc["second", ["difference", "low", "high", "p"]].tolist() == pytest.approx(
        [*gain[:3], gain.p]
    )
    c_indices = [concordance_index(rows["time"], -rows["risk"], rows["event"]) for rows in (ridge, score)]
    assert gain.value == pytest.approx(c_indices[0] - c_indices[1])
    weights = comparison.summary["n_events"][:2]
    assert paired.loc["pooled", "difference"] == pytest.approx(
        np.average(paired["difference"][:2], weights=weights)
    )


def test_validations_with_different_outcomes_are_not_paired():
    reversed_times = FIRST.with_changes(time=FIRST.time.set_axis(FIRST.time.index[::-1]))
    results = [validate(cohort, model=NOISE_SCORE) for cohort in (FIRST, reversed_times)]
    with pytest.raises(mdjl.MdjlError, match="no cohort with the same name, patients and outcomes"):
        mdjl.compare(results)
    assert mdjl.compare(results, paired=False)["c_index"].isna().all()


def test_adjusted_winner_is_unbiased_on_noise():
    rng = np.random.default_rng(0)
    best, adjusted = [], []
    for _ in range(100):
        outcomes = Outcomes(rng.exponential(size=100), rng.random(100) < 0.7)
        risks = rng.normal(size=(12, 100)) + 0.5 * rng.normal(size=100)
        values, covariance, _ = compute_concordances(outcomes, list(risks))
        best.append(values.max())
        adjusted.append(adjust_for_selection(values, covariance).estimate)
    table = pd.DataFrame(adjusted)
    assert np.mean(best) > 0.55
    assert table["value"].mean() == pytest.approx(0.5, abs=0.012)
    assert (table["low"] > 0.5).mean() <= 0.07
    assert ((table["p"] < 0.05) == (table["low"] > 0.5)).all()


def test_clear_winner_keeps_its_estimate():
    winner, estimate = adjust_for_selection(np.array([0.5, 0.7, 0.52]), 0.02**2 * np.eye(3))
    assert (winner, estimate.value) == (1, pytest.approx(0.7))
    assert estimate.high - estimate.low == pytest.approx(2 * 2.388 * 0.02, rel=0.03)  # the Sidak quantile
