import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

import mdjl_cli as mdjl
from mdjl_cli.evaluation.paired_comparison import compare_paired_runs
from mdjl_cli.patients import Outcomes, Patients, Study
from mdjl_cli.stats.metrics import METRICS
from tests.report.runs import make_run, simulate_outcomes


def simulate_clinical_cohort(n=90, seed=0):
    """Simulate a cohort in which only stage predicts risk; 62% are late stage."""
    time, event, log_hazard = simulate_outcomes(n, seed)
    rng, ids = np.random.default_rng([seed, 1]), [f"P{row:03d}" for row in range(n)]
    clinical = pd.DataFrame(
        {
            "stage": np.where(log_hazard > np.quantile(log_hazard, 0.38), "late", "early"),
            "sex": rng.choice(["female", "male"], n),
            "site": rng.choice(np.array(["Lyon", "Oslo", "Porto", None]), n, p=[0.45, 0.3, 0.2, 0.05]),
        },
        ids,
    )
    views, genes = {"mrna": rng.standard_normal((n, 20), np.float32)}, {"mrna": np.arange(20).astype(str)}
    patients = Patients(np.array(ids), views, genes, clinical[["stage"]], clinical)
    return mdjl.Cohort.from_study(Study("staged", patients, Outcomes(time, event)))


def compute_reference_c_index(rows):
    return concordance_index(rows["time"], -rows["risk"], rows["event"])


def test_leave_one_out_keeps_ties_and_compares_the_clinical_model_with_itself_as_zero():
    cohort = simulate_clinical_cohort()
    row = mdjl.evaluate(cohort, "clinical_cox", splits="loo", workers=1).row
    by_stage = concordance_index(cohort.time, cohort.clinical["stage"] == "early", cohort.event)
    assert row["c_index_mean"] == row["clinical_c_index_mean"] == pytest.approx(by_stage)
    assert row["omics_gain_low"] == row["omics_gain_mean"] == row["omics_gain_high"] == 0
    assert row["hazard_ratio_low"] > 1


def test_pooled_run_without_training_risks_has_omics_gain_only_for_the_clinical_model(tmp_path):
    def copy_risk_to_clinical(fields):
        fields |= {"clinical_risk": fields["risk"], "cutoff": fields["split"] / 2}

    assert make_run(tmp_path / "same", pooled=True, edit=copy_risk_to_clinical).row["omics_gain_mean"] == 0
    other = make_run(tmp_path / "other", pooled=True, edit=lambda f: f.update(clinical_risk=-f["risk"])).row
    assert "omics_gain_mean" not in other
    assert "repeat the run" in other["notes"]


def test_ties_at_the_median_leave_no_group_empty():
    run = mdjl.evaluate(simulate_clinical_cohort(), "clinical_cox", splits={"n": 4}, workers=1)
    assert run.predictions.groupby("split")["group"].nunique().eq(2).all()
    assert run.row["n_logrank_undefined"] == 0


def test_subgroups_are_scored_within_each_split(tmp_path):
    cohort = simulate_clinical_cohort(200)
    settings = {"splits": {"n": 4}, "subgroups": ["sex", "site"], "report": False, "calibrate": False}
    run = mdjl.evaluate(cohort, "ridge_cox", output_dir=tmp_path / "run", workers=1, **settings)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "run" / "subgroups.csv"), run.subgroups)
    assert run.subgroups["value"].tolist() == ["female", "male", "Lyon", "Oslo", "Porto"]
    for row in run.subgroups.itertuples():
        members = cohort.time.index[cohort.patients.metadata[row.column].to_numpy() == row.value]
        assert (row.n_patients, row.n_events) == (len(members), cohort.event[members].sum())
        predictions = run.predictions[run.predictions["patient"].isin(members)]
        assert row.c_index == pytest.approx(
            np.mean([compute_reference_c_index(rows) for _, rows in predictions.groupby("split")])
        )
        assert 0 < row.c_index_low < row.c_index < row.c_index_high < 1
        assert row.c_index_high - row.c_index_low > run.row["c_index_high"] - run.row["c_index_low"]


def test_a_subgroup_without_events_is_listed_without_a_score(tmp_path):
    labels = np.where(simulate_outcomes(120, 0)[1], "died", "lived").tolist()
    for pooled in (False, True):
        table = make_run(tmp_path / str(pooled), pooled=pooled, subgroups={"status": labels}).subgroups
        assert table["c_index_low"].isna().tolist() == [False, True]


def test_held_out_groups_are_named():
    cohort = simulate_clinical_cohort(200)
    run = mdjl.evaluate(cohort, "clinical_cox", splits={"kind": "groups", "column": "site"}, workers=1)
    assert run.splits["group_name"].tolist() == ["Lyon", "Oslo", "Porto"]
    sites = pd.Series(cohort.patients.metadata["site"].to_numpy(), cohort.time.index)
    assert run.predictions["group_name"].tolist() == sites[run.predictions["patient"]].tolist()
    assert run.row["c_index_mean"] == pytest.approx(run.splits["c_index"].mean())
    assert 0.5 < run.row["c_index_low"] < run.row["c_index_high"] < 0.85


@pytest.mark.parametrize("seed", range(6))
def test_intervals_stay_within_the_metric_range(tmp_path, seed):
    options = {"n": 24, "n_splits": 2, "cohort_seed": seed, "extras": ["curves", "horizon", "clinical"]}
    runs = {name: make_run(tmp_path / name, noise=noise, **options) for name, noise in [("a", 0.1), ("b", 9)]}
    for name in runs["a"].splits.columns.intersection(METRICS):
        lower, upper = METRICS[name].range
        for run in runs.values():
            assert not run.row[f"{name}_low"] < lower and not run.row[f"{name}_high"] > upper
        difference = compare_paired_runs(runs, metric=name).iloc[0]
        assert not difference["low"] < lower - upper and not difference["high"] > upper - lower


@pytest.mark.parametrize("pooled", [False, True])
def test_paired_test_is_significant_only_for_a_better_run(tmp_path, pooled):
    noises = {"good": 0, "identical": 0, "poor": 6}
    runs = {
        name: make_run(tmp_path / name, n=300, noise=noise, pooled=pooled) for name, noise in noises.items()
    }
    identical, poor, _ = compare_paired_runs(runs).itertuples()
    assert (identical.low, identical.difference, identical.high, identical.p) == (0, 0, 0, 1)
    assert poor.low > 0 and poor.p_holm < 0.01
