from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import mdjl_cli as mdjl
from mdjl_cli.evaluation.model_selection.refit_task import draw_training_subset
from mdjl_cli.evaluation.model_selection.splits import Split
from mdjl_cli.evaluation.permutations import assign_permutation_blocks, draw_permutation
from mdjl_cli.patients import Outcomes, Patients, Study
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.report.run_report.learning_curve import write_learning_curve_section
from mdjl_cli.storage.run_tables import load_run
from tests.report.runs import simulate_outcomes

SETTINGS = {"workers": 1, "calibrate": False, "report": False, "splits": {"n": 3}}


class CorrelationModel(BaseEstimator):
    """Weights each feature by its covariance with a short time to the event."""

    def fit(self, X, y):
        residual = y["event"] - y["time"] * y["event"].sum() / y["time"].sum()
        self.coef_ = residual @ np.asarray(X)
        return self

    def predict(self, X):
        return np.asarray(X) @ self.coef_


def simulate_cohort(n=120, n_features=5, loading=1.0, stratified=False):
    """Simulate a view that measures the log hazard, or only a prognostic stratum if `stratified`."""
    time, event, log_hazard = simulate_outcomes(n, 0)
    ids, site = [f"P{row:03d}" for row in range(n)], np.where(log_hazard > 0, "a", "b")
    signal = 3.0 * (site == "a") if stratified else log_hazard
    values = np.random.default_rng(1).standard_normal((n, n_features)) + loading * signal[:, None]
    clinical = pd.DataFrame({"site": site.astype(object)}, ids)
    views, features = {"mrna": values.astype(np.float32)}, {"mrna": np.arange(n_features).astype(str)}
    patients = Patients(np.array(ids), views, features, clinical[[]], clinical)
    outcomes = Outcomes(time, event, stratum=site if stratified else None)
    return mdjl.Cohort.from_study(Study("study", patients, outcomes))


@pytest.mark.parametrize("splits", [{"n": 3}, {"kind": "pooled", "n": 3}])
def test_strong_signal_gets_the_smallest_permutation_p_and_the_same_predictions(splits):
    cohort, settings = simulate_cohort(), SETTINGS | {"splits": splits}
    run = mdjl.evaluate(cohort, CorrelationModel(), permutations=24, **settings)
    assert run.row["logrank_p"] == 1 / 25
    plain = mdjl.evaluate(cohort, CorrelationModel(), **settings)
    pd.testing.assert_frame_equal(run.predictions, plain.predictions)


def test_each_permutation_repeats_the_fit_and_reuses_the_preprocessing(monkeypatch):
    cohort, calls, fit_transform = simulate_cohort(), [], Preprocessor.fit_transform
    monkeypatch.setattr(Preprocessor, "fit_transform", lambda *args: calls.append(1) or fit_transform(*args))
    run = mdjl.evaluate(cohort, CorrelationModel(), permutations=4, **SETTINGS)
    assert len(calls) == 3
    assert "cannot be significant" in run.record.notices[-1]
    permutation = draw_permutation(np.zeros(120, int), 0, 2)
    for result in run.results:
        x, outcomes = cohort.patients.views["mrna"], cohort.outcomes.take(permutation[result.train])
        x = (x - x[result.train].mean(axis=0)) / x[result.train].std(axis=0)
        risk = CorrelationModel().fit(x[result.train], vars(outcomes)).predict(x[result.test])
        assert (result.permuted_rows[2] == permutation[result.test]).all()
        assert (result.permuted_high[2] == (risk > np.median(risk))).all()


def test_permutations_resume_and_are_stored(tmp_path):
    settings = SETTINGS | {"permutations": 9, "output_dir": tmp_path}
    cohort = simulate_cohort(loading=0)
    first = mdjl.evaluate(cohort, CorrelationModel(), **settings)
    kept, removed = tmp_path / "splits" / "0000.npz", tmp_path / "splits" / "0002.npz"
    modification_time = kept.stat().st_mtime_ns
    removed.unlink()
    resumed = mdjl.evaluate(cohort, CorrelationModel(), **settings)
    assert kept.stat().st_mtime_ns == modification_time
    assert (resumed.results[2].permuted_high == first.results[2].permuted_high).all()
    assert resumed.row["logrank_p"] == first.row["logrank_p"] == load_run(tmp_path).row["logrank_p"]


def test_outcomes_are_permuted_within_strata():
    cohort = simulate_cohort(stratified=True)
    run = mdjl.evaluate(cohort, "ridge_cox", permutations=2, **SETTINGS)
    for result in run.results:
        assert (cohort.outcomes.stratum[result.permuted_rows] == cohort.outcomes.stratum[result.test]).all()
        assert (result.permuted_rows != result.test).mean() > 0.9


def test_blocks_separate_strata_and_held_out_groups():
    outcomes = Outcomes(np.ones(12), np.ones(12, bool), stratum=np.array(["a", "b"] * 6))
    blocks = assign_permutation_blocks(outcomes, [np.arange(4), np.arange(4, 8)])
    assert len(set(blocks)) == 6
    permutation = draw_permutation(blocks, 0, 0)
    assert sorted(permutation) == list(range(12)) and (blocks[permutation] == blocks).all()


def test_tuning_is_repeated_for_each_permutation(monkeypatch):
    from mdjl_cli.evaluation.model_selection import split_task

    seen_times, select = set(), split_task.select_candidate

    def record_selection(candidates, patients, outcomes, *args):
        seen_times.add(outcomes.time.tobytes())
        return select(candidates, patients, outcomes, *args)

    monkeypatch.setattr(split_task, "select_candidate", record_selection)
    settings = SETTINGS | {"splits": {"n": 1}, "tune": {"preprocess.max_features": [2, 5]}}
    mdjl.evaluate(simulate_cohort(), CorrelationModel(), permutations=3, **settings)
    assert len(seen_times) == 4


def test_training_subsets_are_nested_and_keep_the_event_fraction():
    outcomes = Outcomes(np.ones(130), np.arange(130) % 5 == 0)
    split = Split(0, np.arange(100), np.arange(100, 130), np.zeros(100, bool))
    quarter, half = (draw_training_subset(split, outcomes, fraction, 0) for fraction in (0.25, 0.5))
    assert set(quarter.train) < set(half.train) < set(split.train)
    assert (len(half.train), outcomes.event[half.train].sum()) == (50, 10)
    assert (half.test == split.test).all()
    other = draw_training_subset(replace(split, index=1), outcomes, 0.5, 0)
    assert set(other.train) != set(half.train)


def test_learning_curve_rises_to_the_score_of_the_run(tmp_path):
    settings = SETTINGS | {"splits": {"n": 10}, "output_dir": tmp_path}
    run = mdjl.evaluate(simulate_cohort(400, 600, 0.08), CorrelationModel(), learning_curve=True, **settings)
    curve = pd.read_csv(tmp_path / "learning_curve.csv")
    pd.testing.assert_frame_equal(curve, load_run(tmp_path).learning_curve)
    assert curve["n_train"].tolist() == [70, 140, 210, 280]
    assert curve["c_index"].is_monotonic_increasing
    assert curve["c_index"].iloc[-1] == pytest.approx(run.row["c_index_mean"])
    assert (curve["c_index"] + curve["gain"])[:3].tolist() == pytest.approx([run.row["c_index_mean"]] * 3)
    assert "from 140 to 280" in write_learning_curve_section(run, tmp_path, "").text
    assert (tmp_path / "figures" / "learning_curve.png").exists()


def test_a_subset_that_is_too_small_is_left_empty_with_a_note():
    run = mdjl.evaluate(simulate_cohort(20), CorrelationModel(), learning_curve=True, **SETTINGS)
    assert run.learning_curve["n_splits"].tolist() == [0, 3, 3, 3]
    assert "The fit to 25% of the training patients failed" in run.row["notes"]
