import csv

import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index
from scipy.stats import chi2

from mdjl_cli.errors import MdjlError
from mdjl_cli.stats.metrics import AUDIT_COLUMN
from mdjl_cli.storage.csv_files import write_csv
from mdjl_cli.storage.run_directory import get_split_path
from mdjl_cli.storage.run_tables import build_sweep_summary, load_run, select_round_times, write_tables
from tests.report.runs import BASE_RATE, make_run, simulate_outcomes

REQUIRED_COLUMNS = {
    "summary": "dataset model n_patients n_events n_splits c_index_mean c_index_sd c_index_low c_index_high "
    "logrank_p hazard_ratio hazard_ratio_low hazard_ratio_high",
    "splits": "split n_train n_test c_index logrank_p hazard_ratio seconds",
    "predictions": "split patient time event risk group",
}


def compute_reference_scores(rows):
    high, low = rows[rows["group"] == "high"], rows[rows["group"] == "low"]
    p = logrank_test(high["time"], low["time"], high["event"], low["event"]).p_value
    return concordance_index(rows["time"], -rows["risk"], rows["event"]), p


@pytest.mark.parametrize("pooled", [False, True])
def test_tables_begin_with_the_documented_columns(tmp_path, pooled):
    write_tables(make_run(tmp_path, pooled=pooled), tmp_path)
    for name, columns in REQUIRED_COLUMNS.items():
        assert list(pd.read_csv(tmp_path / f"{name}.csv"))[: len(columns.split())] == columns.split()
    assert not (tmp_path / "survival.csv").exists()


def test_statistics_follow_from_the_written_predictions(tmp_path):
    write_tables(make_run(tmp_path), tmp_path)
    summary, splits, predictions = (pd.read_csv(tmp_path / f"{name}.csv") for name in REQUIRED_COLUMNS)
    c, p = np.transpose([compute_reference_scores(rows) for _, rows in predictions.groupby("split")])
    assert splits["c_index"].to_numpy() == pytest.approx(c)
    assert splits["logrank_p"].to_numpy() == pytest.approx(p)
    assert summary["logrank_p"].item() < np.median(p)
    assert summary["c_index_mean"].item() == pytest.approx(c.mean())
    assert summary["hazard_ratio"].item() == pytest.approx(splits["hazard_ratio"].median())
    assert summary.eval("0 < hazard_ratio_low < hazard_ratio < hazard_ratio_high").item()
    assert (predictions["group"] == "high").mean() == 0.5
    assert (
        predictions["time"] == simulate_outcomes(120, 0)[0][predictions["patient"].str[1:].astype(int)]
    ).all()


def test_pooled_run_without_training_risks_is_centred_on_each_fold_cutoff(tmp_path):
    def shift_risks(fields):
        fields["cutoff"] = 10.0 * fields["split"]
        fields["risk"] += fields["cutoff"]

    run = make_run(
        tmp_path, pooled=True, n_splits=120, noise=0, edit=shift_risks, extras=["horizon", "curves"]
    )
    rows = run.predictions.sort_values("patient")
    truth = simulate_outcomes(120, 0)[2]
    assert rows["risk"].to_numpy() == pytest.approx(truth)
    assert ((rows["group"] == "high") == (truth > 0)).all()
    c_index, uncorrected_p = compute_reference_scores(rows)
    assert run.row["c_index_mean"] == pytest.approx(c_index)
    assert chi2.isf(run.row["logrank_p"], 1) == pytest.approx(chi2.isf(uncorrected_p, 1) / 2.5)
    assert run.row["c_index_low"] < run.row["c_index_mean"] < run.row["c_index_high"]
    assert run.splits[["c_index", "logrank_p", "hazard_ratio"]].isna().all(axis=None)


def test_undefined_split_is_counted_and_excluded_from_the_mean(tmp_path):
    def keep_only_censored(fields):
        if fields["split"] == 1:
            test = np.flatnonzero(~simulate_outcomes(120, 0)[1])[:5]
            fields |= {"test": test, "risk": np.arange(5.0), "notes": ["Dropped a candidate"]}

    run = make_run(tmp_path, edit=keep_only_censored)
    assert run.splits["c_index"].isna().tolist() == [False, True, False, False, False]
    assert "outlived" in run.splits["undefined"][1]
    assert run.row["n_undefined"] == 1
    assert run.row["c_index_mean"] == pytest.approx(run.splits["c_index"].dropna().mean())
    assert "outlived another's event (1 of 5 splits)" in run.row["notes"]
    assert "Dropped a candidate (1 of 5 splits)" in run.row["notes"]


def test_constant_risks_produce_a_warning(tmp_path):
    run = make_run(tmp_path, edit=lambda fields: fields["risk"].fill(1))
    assert run.row["c_index_mean"] == 0.5
    assert np.isnan(run.row["logrank_p"])
    assert "constant" in run.row["notes"]


def test_optional_metrics_follow_from_the_stored_predictions(tmp_path):
    run = make_run(tmp_path, n=400, noise=0, extras=["curves", "horizon", "clinical"])
    row = run.row
    assert row["brier_mean"] < row["brier_km_mean"]
    assert row["omics_gain_mean"] == pytest.approx(row["c_index_mean"] - row["clinical_c_index_mean"])
    first = run.predictions.query("split == 0 and (event == 1 or time >= 700)")
    assert run.splits["accuracy"][0] == pytest.approx(((first["risk"] > 0) == (first["time"] < 700)).mean())
    write_tables(run, tmp_path)
    expected = np.exp(-365.25 * BASE_RATE * np.exp(run.predictions["risk"].to_numpy()))
    assert pd.read_csv(tmp_path / "survival.csv")["survival_at_365.25"].to_numpy() == pytest.approx(
        expected, abs=0.02
    )
    assert np.isnan(run.survival(np.array([1e6]))).all()


def test_audit_does_not_affect_the_c_index(tmp_path):
    time = simulate_outcomes(120, 0)[0]
    unaudited = make_run(tmp_path / "a" / "run")
    audited = make_run(
        tmp_path / "b" / "run", edit=lambda f: f.update(epoch_risks=np.array([-time[f["test"]], f["risk"]]))
    )
    assert audited.row["c_index_mean"] == unaudited.row["c_index_mean"]
    assert audited.row[f"{AUDIT_COLUMN}_mean"] == pytest.approx(1 - unaudited.row["c_index_mean"], abs=0.005)
    assert AUDIT_COLUMN not in unaudited.splits


def test_unfinished_run_is_rejected(tmp_path):
    make_run(tmp_path)
    get_split_path(tmp_path, 3).unlink()
    with pytest.raises(MdjlError, match="1 of its 5 splits are missing"):
        load_run(tmp_path)


def test_a_sweep_lists_its_settings_once(tmp_path):
    runs = [make_run(tmp_path / "a"), make_run(tmp_path / "b", "svm", extras=["horizon"])]
    table = build_sweep_summary(runs, [{"model": "mdjl", "fusion.K": "5"}, {"model": "svm", "fusion.K": "9"}])
    assert list(table)[:4] == ["dataset", "model", "fusion.K", "n_patients"]
    assert table["fusion.K"].tolist() == ["5", "9"]
    assert table["accuracy_mean"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("longest", "unit", "expected"),
    [(40, "months", [6, 12, 18, 24, 30, 36]), (700, None, np.arange(100, 701, 100))],
)
def test_survival_times_are_round(longest, unit, expected):
    assert select_round_times(longest, unit) == pytest.approx(expected)


def test_formula_like_text_is_escaped(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+x", "-x", " =x", "\tx", "-0.5", "007", "é,x"]
    write_csv(pd.DataFrame({"=name": cells, "value": -1.5}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "value"]
    assert rows == [[f"'{cell}", "-1.5"] for cell in cells[:6]] + [[cell, "-1.5"] for cell in cells[6:]]
