from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.design_columns import find_batch_columns, is_batch_name
from mdjl_cli.patients import Patients
from mdjl_cli.stats.competing_risks import estimate_curve
from tests.designs.samples import simulate_batch_cohort, simulate_design_cohort, simulate_treatment_cohort


def evaluate(cohort, model="ridge_cox", **settings):
    return mdjl.evaluate(cohort, model, **{"splits": {"n": 3}, "workers": 1, "report": False} | settings)


def test_all_designs_give_calibrated_tables_that_reopen(tmp_path):
    cohort = simulate_design_cohort(0, 700, entry=True, competing=True, strata="ward")
    run = evaluate(cohort, times=[8, 2], risk_groups=3, treatment="therapy", output_dir=tmp_path)
    curves = pd.read_csv(tmp_path / "survival.csv")
    assert list(curves)[2:] == [
        "survival_at_2",
        "survival_at_8",
        "cumulative_incidence_at_2",
        "cumulative_incidence_at_8",
    ]
    assert (curves["survival_at_8"] + curves["cumulative_incidence_at_8"] < 1).all()
    scores = pd.read_csv(tmp_path / "times.csv")
    observed = estimate_curve(cohort.outcomes).get_incidence(np.array([2, 8]))
    np.testing.assert_allclose(scores["predicted"], observed, atol=0.05)
    np.testing.assert_allclose(run.predictions["group"].value_counts(normalize=True), [1 / 3] * 3, atol=0.08)
    assert pd.read_csv(tmp_path / "treatment.csv")["group"].tolist() == ["low", "intermediate", "high"]
    assert run.row["gray_p"] < 0.05
    assert run.row["brier_mean"] < run.row["brier_km_mean"]
    reopened = mdjl.open_run(tmp_path)
    pd.testing.assert_frame_equal(reopened.summary, run.summary)
    np.testing.assert_array_equal(reopened.cumulative_incidence([8]), run.cumulative_incidence([8]))


def test_confounded_batch_is_reported_and_removed_by_strata():
    row = evaluate(simulate_batch_cohort(0)).row
    assert row["c_index_mean"] > 0.6
    assert row["within_batch_column"] == "seq_batch"
    assert row["within_batch_c_index_low"] < 0.5 < row["within_batch_c_index_high"]
    stratified = evaluate(simulate_batch_cohort(0, strata="seq_batch")).row
    assert stratified["c_index_low"] < 0.5 < stratified["c_index_high"]
    assert "within_batch_column" not in evaluate(simulate_batch_cohort(0, confounded=False)).row


def test_batch_columns_are_recognised_by_name():
    names = ["Batch", "plate_id", "seqCenter", "SITE", "site_id", "Cohort", "tissue_source_site", "hospital"]
    others = [
        "platelets",
        "primary_site",
        "tumor_tissue_site",
        "site_of_resection",
        "label",
        "clinical_stage",
    ]
    assert [name for name in names + others if is_batch_name(name)] == names


def test_tcga_source_site_is_read_from_barcodes():
    ids = np.array([f"TCGA-{site}-000{index}" for site in ("02", "A6") for index in range(3)])
    table = pd.DataFrame(index=ids)
    batches = find_batch_columns(Patients(ids, {}, {}, table, table))
    assert batches == {"TCGA tissue source site": ["02"] * 3 + ["A6"] * 3}


def test_treatment_interaction_is_found_and_the_reference_can_change(tmp_path):
    cohort = simulate_treatment_cohort(0, interaction=-0.7, prognostic=1.0)
    settings = {
        "treatment": "therapy",
        "splits": {"kind": "folds", "n": 5, "validation_size": 0},
        "output_dir": tmp_path,
    }
    run = evaluate(cohort, **settings)
    low, high = run.treatment["hazard_ratio"]
    assert run.row["interaction_p"] < 0.01
    assert high < 0.6 < low
    assert run.treatment[["n_treated", "n_reference"]].to_numpy().sum() == len(cohort)
    evaluate(cohort, **settings, reference_levels={"therapy": "chemo"})
    np.testing.assert_allclose(mdjl.open_run(tmp_path).treatment["hazard_ratio"], [1 / low, 1 / high])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"times": [1e6]}, "longest follow-up"),
        ({"treatment": "absent"}, "clinical column absent"),
        ({"treatment": "therapy", "reference_levels": {"therapy": "x"}}, "expected chemo, none"),
    ],
)
def test_invalid_analysis_settings_are_rejected(settings, message):
    with pytest.raises(MdjlError, match=message):
        evaluate(simulate_treatment_cohort(0, n=60), **settings)


@pytest.mark.parametrize(
    ("model", "phases"),
    [("vaecox", ["pretraining", "training"]), ("dbn", ["gaussian_rbm", "binary_rbm", "training"])],
)
def test_network_run_writes_its_history(tmp_path, model, phases):
    evaluate(simulate_design_cohort(0, 80), model, epochs=4, device="cpu", output_dir=tmp_path)
    history = pd.read_csv(tmp_path / "history.csv")
    expected = [[split, phase, epoch] for split in range(3) for phase in phases for epoch in range(1, 5)]
    assert history[["split", "phase", "epoch"]].to_numpy().tolist() == expected
    assert (history["loss"] > 0).all()


@pytest.mark.parametrize("model", ["deepsurv", "comd"])
def test_networks_train_under_all_designs(model):
    cohort = simulate_design_cohort(0, 200, entry=True, competing=True, strata="ward")
    run = evaluate(cohort, {"name": model, "learning_rate": 0.003}, epochs=25, device="cpu", splits={"n": 2})
    assert run.row["c_index_mean"] > 0.62


def test_manual_example_runs():
    page = (Path(__file__).parents[2] / "docs/designs.md").read_text(encoding="utf-8")
    namespace = {}
    exec(page.split("```python\n")[1].split("```")[0], namespace)
    assert namespace["run"].row["c_index_mean"] > 0.65
    assert namespace["incidence"].shape == (len(namespace["run"].predictions), 1)
