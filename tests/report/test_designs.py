from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics import roc_curve

import mdjl_cli as mdjl
from mdjl_cli.patients import Outcomes
from mdjl_cli.report.curves import plot_kaplan_meier
from mdjl_cli.report.drawing.components import compute_batch_r_squared, compute_components
from mdjl_cli.report.drawing.roc import compute_roc_curve
from mdjl_cli.report.study.cox import fit_report_cox_table, write_cox_section
from mdjl_cli.report.time_axis import TimeAxis
from tests.report.cohorts import get_figure_texts, make_cohort, simulate_tables
from tests.report.pages import read_report, read_table


def simulate_outcomes(designs):
    views, time, status, clinical = simulate_tables(n=300)
    fields = {
        "entry": clinical["entry"].to_numpy(),
        "competing": (status == 2).to_numpy(),
        "stratum": clinical["site"].to_numpy(str),
    }
    outcomes = Outcomes(time.to_numpy(), (status == 1).to_numpy(), "months")
    return replace(outcomes, **{name: fields[name] for name in designs}), views["mrna"]["A"].to_numpy()


def plot_groups(outcomes, groups):
    axes = Figure().subplots()
    plot_kaplan_meier(axes, outcomes, groups, TimeAxis(outcomes.unit), "")
    return axes, next(line for line in axes.lines if line.get_label() == "High risk")


def test_competing_events_are_plotted_as_cumulative_incidence_and_not_as_censoring():
    # Without censoring before the end, the cumulative incidence is the proportion with the event.
    status = np.array([2, 1, 2, 1, 0] * 2)
    outcomes = Outcomes(np.tile([1.0, 2, 3, 4, 5], 2), status == 1, competing=status == 2)
    axes, curve = plot_groups(outcomes, np.arange(10) < 5)
    assert curve.get_ydata() == pytest.approx([0, 0, 0.2, 0.2, 0.4, 0.4])
    assert [line.get_xdata().tolist() for line in axes.lines if line.get_marker() == "|"] == [[5], [5]]
    assert axes.get_ylabel() == "Cumulative incidence of death"
    assert "cause-specific HR 1.00 (95% CI" in axes.get_title() and "Gray's p = 1.000" in axes.get_title()


def test_curves_and_numbers_at_risk_respect_delayed_entry():
    outcomes, risk = simulate_outcomes(["entry"])
    axes, curve = plot_groups(outcomes, risk > 0)
    high = outcomes.take(risk > 0)
    # lifelines counts a patient as at risk at the entry time itself.
    reference = KaplanMeierFitter().fit(high.time, high.event, entry=high.entry + 0.5)
    assert curve.get_ydata()[1:] == pytest.approx(reference.predict(np.unique(high.time)).to_numpy())
    counts = [int(text.get_text()) for text in axes.texts if text.get_text().isdigit()]
    months = 12 * axes.get_xticks()
    expected = [((high.entry < max(month, 0.5)) & (high.time >= month)).sum() for month in months]
    assert counts[: len(months)] == expected


@pytest.mark.parametrize(
    "designs", [[], ["entry"], ["competing"], ["stratum"], ["entry", "competing", "stratum"]]
)
def test_area_under_the_roc_curve_equals_the_reported_auc(designs):
    outcomes, risk = simulate_outcomes(designs)
    curve = compute_roc_curve(outcomes, risk.round(1), 36)
    area = np.trapezoid(curve.true_positive_rate, curve.false_positive_rate)
    assert area == pytest.approx(curve.auc.value, abs=2e-3 if "stratum" in designs else 1e-12)
    assert compute_roc_curve(outcomes, risk, 0.5) is None


def test_roc_curve_without_censoring_equals_scikit_learn():
    outcomes, risk = simulate_outcomes([])
    curve = compute_roc_curve(replace(outcomes, event=np.ones(len(risk), bool)), risk.round(1), 36)
    expected = roc_curve(outcomes.time <= 36, risk.round(1), drop_intermediate=False)
    assert np.array(curve[:2]) == pytest.approx(np.array(expected[:2]))


def test_principal_components_equal_scikit_learn_and_detect_a_batch_shift():
    rng = np.random.default_rng(0)
    batches = pd.Series(rng.choice(["a", "b"], 120))
    values = (rng.standard_normal((120, 30)) + 2 * (batches == "a").to_numpy()[:, None]).astype(np.float32)
    values[0] = np.nan
    components = compute_components(values)
    observed = values[1:]
    reference = PCA(2).fit(standardised := (observed - observed.mean(0)) / observed.std(0))
    assert components.rows.tolist() == list(range(1, 120))
    assert abs(components.scores) == pytest.approx(abs(reference.transform(standardised)), abs=0.05)
    assert components.variance_fractions == pytest.approx(reference.explained_variance_ratio_, abs=1e-4)
    first, second = (compute_batch_r_squared(scores, batches[1:]) for scores in components.scores.T)
    assert first > 0.9 and second < 0.05
    assert compute_components(np.ones((10, 5), np.float32)) is None


def test_failed_proportional_hazards_test_suggests_strata(tmp_path, saved_figures):
    rng = np.random.default_rng(0)
    er = rng.choice(["negative", "positive"], 400)
    outcomes = Outcomes(rng.weibull(np.where(er == "negative", 0.5, 3)), np.ones(400, bool))
    fit = fit_report_cox_table(pd.DataFrame({"age": rng.random(400), "er": er}), outcomes, {})
    assert "set strata=er and remove it from covariates" in write_cox_section({"a": fit}, tmp_path).text


def test_run_report_follows_every_design_setting(tmp_path, saved_figures):
    cohort = make_cohort(has_designs=True, n=240)
    settings = {"treatment": "arm", "risk_groups": 3, "times": [24, 48], "splits": {"n": 2}, "workers": 1}
    run = mdjl.evaluate(cohort, "ridge_cox", output_dir=tmp_path, **settings)
    texts = {name: " ".join(get_figure_texts(figure)) for name, figure in saved_figures.items()}
    assert all(
        text in texts["kaplan_meier"] for text in ["Intermediate risk", "stratified log-rank", "Gray's p"]
    )
    assert all(
        text in texts["calibration"] for text in ["2 years", "4 years", "cumulative incidence", "Aalen"]
    )
    assert f"4 years: {run.scores_at_times['auc'][1]:.2f}" in texts["roc"]
    assert "north" in texts["batches"] and len(saved_figures["batches"].axes) == 2

    # Each quintile's prediction is a cumulative incidence, so their mean is that of all test patients.
    line = next(line for line in saved_figures["calibration"].axes[0].lines if line.get_label() == "2 years")
    assert line.get_xdata().mean() == pytest.approx(run.cumulative_incidence([24]).mean(), abs=0.03)
    treatment = read_table(tmp_path, "treatment")
    assert treatment["hazard_ratio"].tolist() == pytest.approx(run.treatment["hazard_ratio"].tolist())
    table_one = read_table(tmp_path, "table1").set_index("Characteristic")["All patients"]
    assert table_one["Competing events"].startswith(f"{cohort.outcomes.competing.sum()} (")
    assert {"Entry time", "site", "arm"} <= set(table_one.index)
    methods = (tmp_path / "methods.txt").read_text()
    expected_phrases = [
        "Aalen-Johansen",
        "left truncation",
        "stratified by site",
        "Gray's",
        "hazard ratio of arm",
    ]
    assert all(phrase in methods for phrase in expected_phrases)
    assert "hazard ratios are cause-specific" in read_report(tmp_path)
