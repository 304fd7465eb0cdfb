import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from mdjl_cli.patients import Outcomes
from mdjl_cli.report.run_report.held_out import compute_held_out_risk, fit_run_cox, split_tertiles
from mdjl_cli.report.study.cox import write_cox_section
from mdjl_cli.report.study.flow import build_flow_table
from mdjl_cli.report.study.table_one import build_table_one
from mdjl_cli.report.tables import render_latex, write_table
from mdjl_cli.stats.validation import fit_cox_table
from tests.report.pages import SPECIAL_CHARACTER_NAME, read_table
from tests.report.runs import make_run, simulate_outcomes


def test_user_text_is_escaped_in_every_table_format(tmp_path):
    write_table(
        pd.DataFrame({"run": [SPECIAL_CHARACTER_NAME], "c_index": 0.61234}),
        tmp_path,
        "t",
        "5% of\nall",
        "Simulated data",
    )
    written = {kind: (tmp_path / "tables" / f"t.{kind}").read_text() for kind in ("csv", "md", "tex")}
    assert f"'{SPECIAL_CHARACTER_NAME},0.61234,Simulated data" in written["csv"]
    assert r"| =\<script\>a_b\|c\&\$\\frac{\$% | 0.612 |" in written["md"]
    escaped = r"=\textless{}script\textgreater{}a\_b\textbar{}c\&\$\textbackslash{}frac\{\$\% & 0.612 \\"
    assert escaped in written["tex"]
    assert r"\caption{5\% of all (Simulated data)}" in written["tex"]


def test_latex_converts_greek_letters_and_inequality_signs():
    assert r"ER$\alpha$ $\geq$1\%" in render_latex(pd.DataFrame({"Level": ["ER\u03b1 \u22651%"]}), "")


def test_flow_table_subtracts_each_exclusion():
    flow = build_flow_table([("found", 100), ("no outcome", 7), ("a negative time", 0), ("no mRNA", 3)])
    assert flow.to_numpy().tolist() == [
        ["Found", 0, 100],
        ["No outcome", 7, 93],
        ["No mRNA", 3, 90],
        ["Analysed", 0, 90],
    ]


def test_table_one_matches_a_worked_example():
    clinical = pd.DataFrame(
        {"age": [40.5, 50, 60, 70], "stage": [10, 2, 2, np.nan], "er": ["+", "-", None, "+"]}
    )
    first = Outcomes(np.array([12.0, 24, 36, 48]), np.array([True, True, False, False]), "months")
    second = Outcomes(np.array([5.0, 7]), np.array([False, False]))
    rows = (
        build_table_one({"a": (clinical, first), "b": (clinical[["er"]].head(2), second)}).to_numpy().tolist()
    )
    assert rows == [
        ["Patients", "", "4", "2"],
        ["Deaths", "", "2 (50%)", "0 (0%)"],
        ["Follow-up", "median", "3 years", "5"],
        ["Time to death", "median", "2 years", "not reached"],
        ["age", "median (quartiles)", "55 (47.6 to 62.5)", "not recorded"],
        ["stage", "2", "2 (50%)", "not recorded"],
        ["stage", "10", "1 (25%)", "not recorded"],
        ["stage", "missing", "1 (25%)", "not recorded"],
        ["er", "+", "2 (50%)", "1 (50%)"],
        ["er", "-", "1 (25%)", "1 (50%)"],
        ["er", "missing", "1 (25%)", "0 (0%)"],
    ]


def test_cox_section_names_the_variable_with_non_proportional_hazards(tmp_path):
    rng = np.random.default_rng(0)
    crossing = rng.random(400) < 0.5
    time = rng.weibull(np.where(crossing, 0.6, 3))
    variables = pd.DataFrame({"arm": np.where(crossing, "a", "b"), "age": rng.normal(size=400)})
    section = write_cox_section(
        {"study": fit_cox_table(variables, Outcomes(time, np.ones(400, bool)))}, tmp_path
    )
    assert "not proportional, in particular for arm:" in section.text
    assert read_table(tmp_path, "cox")["variable"].tolist() == ["arm", "arm", "age", "Whole model"]
    assert "reference" in (tmp_path / "tables" / "cox.tex").read_text()


def test_held_out_risk_does_not_depend_on_each_models_scale(tmp_path):
    def rescale(fields):
        fields["risk"] = 10.0 ** fields["split"] * fields["risk"] + 7 * fields["split"]

    unscaled_run = make_run(tmp_path / "a", noise=0)
    risk = compute_held_out_risk(unscaled_run)
    assert np.isfinite(risk).sum() == unscaled_run.predictions["patient"].nunique()
    assert compute_held_out_risk(make_run(tmp_path / "b", noise=0, edit=rescale)) == pytest.approx(
        risk, nan_ok=True
    )
    assert pd.Series(risk).corr(pd.Series(simulate_outcomes(120, 0)[2])) > 0.97


def test_tied_risks_share_a_tertile():
    tertile_masks = split_tertiles(np.array([1, 1, 1, 1, 1, 2, np.nan]))
    assert {name: np.flatnonzero(mask).tolist() for name, mask in tertile_masks.items()} == {
        "High": [5],
        "Intermediate": [0, 1, 2, 3, 4],
    }


def test_risk_collinear_with_a_covariate_has_no_estimate(tmp_path):
    run = make_run(tmp_path, noise=0, clinical={"truth": simulate_outcomes(120, 0)[2].tolist()})
    covariate, risk = fit_run_cox(run, with_risk=True, is_learned=True).table.itertuples()
    assert covariate.low > 1.5 and np.isnan(risk.hazard_ratio) and "collinear" in risk.note


def test_fixed_score_uses_the_uncorrected_cox_model(tmp_path):
    time, event, true_log_hazard = simulate_outcomes(120, 0)
    age = true_log_hazard + np.random.default_rng(1).standard_normal(120)
    run = make_run(tmp_path, noise=0, pooled=True, clinical={"age": age.tolist()})
    frame = pd.DataFrame(
        {"age": age, "risk": true_log_hazard / true_log_hazard.std(ddof=1), "time": time, "event": event}
    )
    expected = CoxPHFitter().fit(frame, "time", "event").summary
    actual = fit_run_cox(run, with_risk=True, is_learned=False).table
    assert actual["hazard_ratio"].tolist() == pytest.approx(expected["exp(coef)"].tolist(), rel=1e-3)
    assert actual["low"].tolist() == pytest.approx(expected["exp(coef) lower 95%"].tolist(), rel=1e-3)
    assert fit_run_cox(run, with_risk=True, is_learned=True).table["p"].iloc[-1] < 0.01


def test_only_the_corrected_risk_test_controls_type_1_error(tmp_path):
    """The model is the sum of features, each weighted by its covariance with the training outcomes."""
    n, uncorrected, corrected = 80, [], []
    for seed in range(150):
        time, event, _ = simulate_outcomes(n, seed)
        features = np.random.default_rng([seed, 1]).standard_normal((n, 100))
        target = event - (time[:, None] >= time[event]) @ (1 / (time >= time[event, None]).sum(axis=1))

        def fit_risk(fields, features=features, target=target):
            train = fields["train"]
            fields["risk"] = features[fields["test"]] @ features[train].T @ target[train]

        run = make_run(tmp_path / str(seed), n=n, pooled=True, seed=seed, cohort_seed=seed, edit=fit_risk)
        corrected.append(fit_run_cox(run, with_risk=True, is_learned=True).table["p"].item())
        uncorrected.append(
            fit_cox_table(pd.DataFrame({"risk": compute_held_out_risk(run)}), run.record.outcomes)
            .table["p"]
            .item()
        )
    assert np.mean(np.less(corrected, 0.05)) <= 0.05
    assert np.mean(np.less(uncorrected, 0.05)) > 0.1


def test_fold_specific_covariate_weights_leave_no_residual_risk(tmp_path):
    age = simulate_outcomes(120, 0)[2]

    def set_fold_risk(fields):
        fields["risk"] = fields["clinical_risk"] = (1 + fields["split"] / 10) * age[fields["test"]]

    run = make_run(tmp_path, pooled=True, edit=set_fold_risk, clinical={"age": age.tolist()})
    assert np.isnan(fit_run_cox(run, with_risk=True, is_learned=True).table["hazard_ratio"].iloc[-1])
