import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mdjl_cli as mdjl
from mdjl_cli.patients import Endpoint
from mdjl_cli.report import plots
from mdjl_cli.report.comparison import write_comparison
from mdjl_cli.report.run_report import write_run_report
from tests.report.cohorts import get_figure_texts
from tests.report.pages import (
    SPECIAL_CHARACTER_NAME,
    list_figures,
    make_run_with_settings,
    read_report,
    read_table,
)


def test_run_report_is_self_contained_and_starts_with_findings(tmp_path):
    run = make_run_with_settings(
        tmp_path,
        dataset=SPECIAL_CHARACTER_NAME,
        n=300,
        simulated=True,
        notices=["Flag <corrected>."],
        extras=["curves"],
    )
    write_run_report(run)
    html = read_report(tmp_path)
    assert list_figures(tmp_path) == ["c_index", "calibration", "kaplan_meier", "kaplan_meier_all", "roc"]
    assert html.index(f"{run.row['c_index_mean']:.3f}") < html.index("<img")
    assert re.findall(r'(?:src|href)="(.{5})', html) == ["data:"] * 5
    assert "<script" not in html
    assert all(text in html for text in ["Simulated data", "Flag &lt;corrected&gt;.", "better than chance"])
    assert html.count("clinical decisions") == 1


def test_reversed_risk_is_reported_as_worse_than_chance(tmp_path):
    write_run_report(
        make_run_with_settings(tmp_path, n=300, noise=0, edit=lambda f: f.update(risk=-f["risk"]))
    )
    assert "worse than chance" in read_report(tmp_path)
    assert "wrong direction" in read_report(tmp_path)
    assert "Simulated" not in read_report(tmp_path)


def test_reports_are_written_for_a_run_without_finite_risks(tmp_path):
    run = make_run_with_settings(tmp_path, n_splits=1, edit=lambda fields: fields["risk"].fill(np.nan))
    write_run_report(run)
    assert "not finite" in read_report(tmp_path)
    write_comparison([run], tmp_path / "compared")
    assert "no run has a split that can be scored" in read_report(tmp_path / "compared")


def test_kaplan_meier_shows_split_zero_with_censoring_marks_and_numbers_at_risk(tmp_path):
    run = make_run_with_settings(tmp_path)
    axes = Figure().subplots()
    plots.plot_risk_groups(axes, run, "")
    first_split = run.predictions.query("split == 0")
    censoring_marks = np.concatenate([line.get_xdata() for line in axes.lines if line.get_marker() == "|"])
    assert sorted(censoring_marks * 365.25) == pytest.approx(sorted(first_split.query("event == 0")["time"]))
    counts = [int(text.get_text()) for text in axes.texts if text.get_text().isdigit()]
    assert counts == [
        ((first_split["group"] == g) & (first_split["time"] >= t * 365.25)).sum()
        for g in ("high", "low")
        for t in axes.get_xticks()
    ]
    assert f"HR {run.splits['hazard_ratio'][0]:.2f}" in axes.get_title()


def test_reversed_pooled_risk_is_reported_as_not_significant(tmp_path):
    run = make_run_with_settings(
        tmp_path, n=300, noise=0, pooled=True, edit=lambda f: f.update(risk=-f["risk"])
    )
    axes = Figure().subplots()
    plots.plot_risk_groups(axes, run, "")
    assert "p = 1.000" in axes.get_title()
    write_run_report(run)
    assert "not significantly different from chance" in read_report(tmp_path)
    assert "wrong direction" not in read_report(tmp_path)


def test_progression_endpoint_is_not_labeled_as_death(tmp_path, saved_figures):
    endpoint = Endpoint("progression-free interval", "progression")
    extras = ["curves", "horizon"]
    write_run_report(make_run_with_settings(tmp_path, endpoint=endpoint, time_unit="months", extras=extras))
    labels = [text for figure in saved_figures.values() for text in get_figure_texts(figure)]
    assert not re.search("death|died|overall", " ".join([read_report(tmp_path), *labels]), re.I)
    assert "progressions" in read_report(tmp_path)
    assert {"Progression-free interval", "Time (years)"} <= set(
        get_figure_texts(saved_figures["kaplan_meier"])
    )
    assert "Accuracy at 58.3 years" in read_report(tmp_path)


def test_c_index_figure_includes_the_covariate_only_baseline(tmp_path, saved_figures):
    run = make_run_with_settings(tmp_path, n=300, noise=0, extras=["clinical"])
    write_run_report(run)
    (axes,) = saved_figures["c_index"].axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["ridge_cox", "Covariates alone"]
    diamonds = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "D"]
    assert diamonds == [run.row["c_index_mean"], run.row["clinical_c_index_mean"]]
    assert f"{run.row['omics_gain_mean']:+.3f} (95% interval" in read_report(tmp_path)
    assert f"{run.row['hazard_ratio_low']:.2f} to {run.row['hazard_ratio_high']:.2f}" in read_report(tmp_path)


def test_tertile_figure_plots_each_patient_once_without_inference(tmp_path, saved_figures):
    run = make_run_with_settings(tmp_path, n_splits=3)
    write_run_report(run)
    (axes,) = saved_figures["kaplan_meier_all"].axes
    initial_counts = [
        int(text.get_text()) for text in axes.texts if text.get_text().isdigit() and not text.xy[0]
    ]
    n_tested = run.predictions["patient"].nunique()
    assert sum(initial_counts) == n_tested and max(initial_counts) - min(initial_counts) <= 1
    assert not axes.collections and "p =" not in axes.get_title()
    assert f"Not shown: {120 - n_tested} patients" in read_report(tmp_path)


def test_sites_subgroups_and_tuning_are_shown_by_name(tmp_path, saved_figures):
    simulated = mdjl.load("simulated", n_patients=120, features={"mrna": 20}, covariates=["age", "sex"])
    sites = pd.Series(["oslo", SPECIAL_CHARACTER_NAME, "lyon"] * 39 + [None] * 3, simulated.time.index)
    clinical = simulated.clinical.assign(site=sites)
    cohort = mdjl.Cohort(simulated.views, simulated.time, simulated.event, clinical)
    options = {"subgroups": ["sex"], "calibrate": False, "workers": 1}
    splits = {"kind": "groups", "column": "site"}
    run = mdjl.evaluate(
        cohort, "ridge_cox", splits=splits, tune={"preprocess.max_features": [1, 20]}, **options
    )
    write_run_report(replace(run, record=replace(run.record, flow=[("found", 120)]), folder=tmp_path))

    by_site = read_table(tmp_path, "groups")
    assert by_site["group"].tolist() == [f"'{SPECIAL_CHARACTER_NAME}", "lyon", "oslo"]
    assert by_site["c_index"].tolist() == pytest.approx(run.splits["c_index"].tolist())
    assert by_site["clinical_c_index"].tolist() == pytest.approx(run.splits["clinical_c_index"].tolist())
    assert [axes.get_title("left").split("\n")[0] for axes in saved_figures["kaplan_meier"].axes][1:] == [
        "site lyon",
        "site oslo",
    ]
    assert read_table(tmp_path, "subgroups")["low"].tolist() == pytest.approx(
        run.subgroups["c_index_low"].tolist()
    )
    assert read_table(tmp_path, "flow").iloc[-2].tolist()[1:] == [3, 117]
    assert read_table(tmp_path, "table1").loc[0, ["All patients", "site oslo"]].tolist() == ["117", "39"]
    chosen = run.tuning.groupby("preprocess.max_features")["chosen"].sum()
    assert read_table(tmp_path, "tuning")["times_chosen"].tolist() == chosen.tolist()
    assert saved_figures["tuning"].axes[0].lines[0].get_ydata().tolist() == [
        result.chosen for result in run.results
    ]
    assert "<script" not in read_report(tmp_path)


def test_optuna_search_is_reported_per_split(tmp_path, saved_figures):
    cohort = mdjl.load("simulated", n_patients=60, features={"mrna": 20})
    options = {"splits": {"n": 2}, "calibrate": False, "workers": 1, "output_dir": tmp_path}
    run = mdjl.evaluate(
        cohort, "ridge_cox", tune={"preprocess.max_features": [1, 5, 10, 20]}, tune_trials=3, **options
    )
    best_scores = run.tuning.groupby("split")["inner_c_index"].max().tolist()
    assert read_table(tmp_path, "tuning")["inner_c_index"].tolist() == pytest.approx(best_scores)
    assert [line.get_ydata()[-1] for line in saved_figures["tuning"].axes[0].lines[:2]] == best_scores
    assert "Parzen estimator sampled 3 trials" in (tmp_path / "methods.txt").read_text()


def test_external_evidence_is_averaged_over_the_splits(tmp_path, saved_figures):
    def add_sources(fields):
        used_source = {
            "n_features": 30,
            "c_index_alone": 0.6 + fields["split"] / 10,
            "probability_right": 0.9,
        }
        dropped_source = {
            "n_features": 0,
            "c_index_alone": None,
            "probability_right": None,
            "log_hazard_ratio": None,
        }
        fields["sources"] = [
            {"source": "source_cohort", "dropped": [], "log_hazard_ratio": np.log(2), **used_source},
            {"source": "prior", "dropped": ["KIRC"] * fields["split"], **dropped_source},
        ]

    write_run_report(make_run_with_settings(tmp_path, n_splits=2, edit=add_sources))
    source_cohort, prior = read_table(tmp_path, "evidence").itertuples()
    assert (source_cohort.c_index_alone, source_cohort.hazard_ratio) == pytest.approx((0.65, 2))
    assert np.isnan(prior.hazard_ratio) and prior.dropped == "KIRC (1 of 2 splits)"


@pytest.mark.parametrize("model", ["svm", "comd", "ridge_cox"])
def test_format_1_report_omits_sections_without_stored_data(tmp_path, saved_figures, model):
    stored = mdjl.open_run(Path(__file__).parents[1] / "stored" / "format_1" / "sweep" / f"model-{model}")
    write_run_report(replace(stored, folder=tmp_path))
    assert sorted(path.stem for path in tmp_path.glob("tables/*.csv")) == ["table1"]
    assert "mdjl 0.1.0" in read_report(tmp_path) and "The covariates alone reach" in read_report(tmp_path)


def test_report_does_not_change_global_matplotlib_state(tmp_path):
    script = f"""
import sys, matplotlib, mdjl_cli as mdjl
matplotlib.rcParams.update({{"font.size": 30, "figure.autolayout": True}})
before = matplotlib.rcParams.copy()
mdjl.evaluate(
    mdjl.load("simulated", n_patients=40, features={{"mrna": 5}}), "ridge_cox", splits={{"n": 2}},
    calibrate=False, workers=1, output_dir={str(tmp_path)!r},
)
assert dict.__eq__(before, matplotlib.rcParams) and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert list_figures(tmp_path)
