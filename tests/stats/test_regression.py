import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.datasets import load_lung

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.validation import estimate_hazard_ratio_per_sd, fit_cox_table
from tests.stats.samples import simulate_outcomes, simulate_tied_outcomes


def fit_lifelines_cox(columns, outcomes):
    fitted = CoxPHFitter().fit(
        columns.assign(t=outcomes.time, e=outcomes.event), "t", "e", fit_options={"r_precision": 1e-14}
    )
    return fitted.summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]].to_numpy()


def simulate_staged_cohort(seed=0):
    outcomes, risk = simulate_tied_outcomes(seed, 200)
    rng = np.random.default_rng(seed + 100)
    stage = np.array(["I", "II", "III"], object)[np.digitize(risk + rng.standard_normal(200), [-0.7, 0])]
    return pd.DataFrame({"risk": risk, "age": rng.normal(60, 10, 200), "stage": stage}), outcomes


@pytest.mark.parametrize("seed", range(2))
def test_hazard_ratios_match_lifelines(seed):
    variables, outcomes = simulate_staged_cohort(seed)
    table = fit_cox_table(variables, outcomes).table
    assert table["level"].tolist() == ["", "", "I", "II", "III"]
    assert table["note"].tolist() == ["", "", "", "", "reference"]
    columns = pd.get_dummies(variables, dtype=float)
    expected = fit_lifelines_cox(columns.iloc[:, :4], outcomes)
    assert table[["hazard_ratio", "low", "high", "p"]].to_numpy()[:4] == pytest.approx(expected, rel=1e-3)

    risk = variables["risk"]
    adjusted = estimate_hazard_ratio_per_sd(outcomes, risk.to_numpy(), columns.iloc[:, 1:].to_numpy())
    assert adjusted[:3] == pytest.approx(expected[0, :3] ** risk.std(), rel=1e-3)
    unadjusted = fit_lifelines_cox((risk / risk.std()).to_frame(), outcomes)
    assert estimate_hazard_ratio_per_sd(outcomes, risk.to_numpy())[:3] == pytest.approx(
        unadjusted[0, :3], rel=1e-3
    )


# R's survival 3.8.12: cox.zph(coxph(Surv(time, status) ~ ..., lung)), with ph.ecog as a factor.
@pytest.mark.parametrize(
    ("by_variable", "overall"),
    [
        ({"age": 0.4761184765, "sex": 0.1103700117, "wt.loss": 0.9043481903}, 0.3908465535),
        ({"age": 0.6055969564, "ph.ecog": 0.1813685518}, 0.2959258576),
    ],
)
def test_proportional_hazards_match_r_on_the_lung_data(by_variable, overall):
    lung = load_lung().astype({"ph.ecog": "category"})
    model = fit_cox_table(
        lung[list(by_variable)], Outcomes(lung["time"].to_numpy(), lung["status"].to_numpy(bool))
    )
    assert model.n_patients == len(lung[list(by_variable)].dropna())
    assert model.table.groupby("variable")["ph_p"].first().to_dict() == pytest.approx(by_variable, abs=1e-6)
    assert model.ph_p == pytest.approx(overall, abs=1e-6)


def test_crossing_hazards_fail_the_proportional_hazards_test():
    rng = np.random.default_rng(0)
    arm = np.arange(300) % 2
    time = rng.weibull(np.where(arm, 0.7, 2))
    table = fit_cox_table(
        pd.DataFrame({"arm": arm, "noise": rng.standard_normal(300)}), Outcomes(time, time > 0)
    ).table
    assert table["ph_p"][0] < 1e-6 < 0.01 < table["ph_p"][1]


def test_separated_and_collinear_terms_do_not_affect_other_rows():
    variables, outcomes = simulate_staged_cohort()
    censored_rows = np.flatnonzero(~outcomes.event)[:6]
    other_rows = np.setdiff1d(np.arange(len(outcomes)), censored_rows)
    expected = fit_cox_table(variables.iloc[other_rows], outcomes.take(other_rows)).table.set_index(
        ["variable", "level"]
    )
    variables.loc[censored_rows, "stage"] = "in situ"
    variables = variables.assign(months=12 * variables["age"], constant=0.1)
    table = fit_cox_table(variables, outcomes).table.set_index(["variable", "level"])
    numbers = ["hazard_ratio", "low", "high", "p"]
    pd.testing.assert_frame_equal(table.loc[expected.index, numbers], expected[numbers], rtol=1e-3)
    degenerate_rows = table.drop(expected.index)
    assert degenerate_rows["hazard_ratio"].isna().all()
    assert [note.split()[0] for note in degenerate_rows["note"]] == ["too", "constant,", "constant,"]


@pytest.mark.parametrize("n", [3, 10, 300])
def test_a_perfect_risk_has_an_infinite_hazard_ratio(n):
    time = np.sort(simulate_outcomes(n, 0)[0].time)
    assert estimate_hazard_ratio_per_sd(Outcomes(time, time > 0), -time).value == np.inf
    assert estimate_hazard_ratio_per_sd(Outcomes(time, time > 0), time).value == 0


def test_a_risk_collinear_with_the_covariates_has_no_adjusted_ratio():
    variables, outcomes = simulate_staged_cohort()
    covariates = pd.get_dummies(variables, dtype=float).to_numpy()
    risk = (covariates @ np.arange(5)).astype(np.float32)
    assert np.isnan(estimate_hazard_ratio_per_sd(outcomes, risk, covariates)).all()


@pytest.mark.parametrize("n", [0, 1, 2, 4, 7, 12])
def test_any_small_cohort_gives_a_table(n):
    for seed in range(20):
        variables, outcomes = simulate_staged_cohort(seed)
        table = fit_cox_table(variables[:n], outcomes.take(np.arange(n))).table
        assert (table["low"].notna() | (table["note"] != "")).all()
