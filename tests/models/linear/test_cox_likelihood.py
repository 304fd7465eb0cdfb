import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import KaplanMeierFitter

from mdjl_cli.nn.losses import build_risk_set_indices, cox_loss
from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.cox import estimate_baseline_hazard, fit_cox
from mdjl_cli.stats.risk_sets import RiskSets
from tests.models.helpers import simulate_training_set


def compute_reference_loss(risk, time, event):
    return -sum(risk[i] - np.log(np.exp(risk[time >= time[i]]).sum()) for i in np.flatnonzero(event))


@pytest.mark.parametrize(
    ("name", "likelihood", "coefficients"),
    [
        ("gbm", -634.251614284, [0.03089582223, -0.25210187462]),
        ("kirc", -425.175145756, [0.04004541373, -0.14236919718]),
    ],
)
def test_likelihood_and_coefficients_match_r_survival(real_data, name, likelihood, coefficients):
    tables = (
        pd.read_csv(real_data / "cohorts" / name / f"{n}.tsv", sep="\t") for n in ("survival", "clinical")
    )
    table = pd.merge(*tables, on="PatientID").dropna(subset="age")
    risk, time, event = (column.to_numpy(float) for column in (table.age / 50, table.Survival, table.Death))
    outcomes = Outcomes(time, event.astype(bool))
    loss = cox_loss(*map(torch.tensor, (risk, build_risk_set_indices(outcomes), event)))
    assert -float(loss) * event.sum() == pytest.approx(likelihood, abs=1e-8)
    risk_sets = RiskSets(outcomes)
    assert -risk_sets.loss(risk) == pytest.approx(likelihood, abs=1e-8)
    assert fit_cox(np.c_[table.age, table.sex == "male"], risk_sets, 0.0) == pytest.approx(
        coefficients, abs=1e-6
    )


@pytest.mark.parametrize("seed", range(20))
def test_loss_with_ties_matches_the_reference_for_every_event_dtype(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 15)
    time, risk = rng.choice([0.0, 5, 5, 5, 8], n), rng.normal(0, 2, n)
    event = (rng.random(n) < 0.5) | (np.arange(n) == 0)
    expected, tensor = compute_reference_loss(risk, time, event), torch.tensor(risk, requires_grad=True)
    outcomes = Outcomes(time, event)
    indices = torch.tensor(build_risk_set_indices(outcomes))
    for dtype in (bool, int, float):
        loss = cox_loss(tensor, indices, torch.tensor(event.astype(dtype))) * event.sum()
        assert loss.item() == pytest.approx(expected)
    risk_sets = RiskSets(outcomes)
    assert risk_sets.loss(risk + 2000) == pytest.approx(expected, abs=1e-9)
    np.testing.assert_allclose(
        risk_sets.expected(risk) - event, torch.autograd.grad(loss, tensor)[0], atol=1e-10
    )


def test_cox_loss_rejects_broadcastable_shapes():
    indices = torch.tensor(build_risk_set_indices(Outcomes(np.arange(4.0), np.ones(4, bool))))
    with pytest.raises(ValueError, match="shape"):
        cox_loss(torch.ones(4), indices, torch.ones(4, 1))


def test_cox_loss_has_zero_gradient_without_events():
    risk = torch.ones(4, requires_grad=True)
    indices = torch.tensor(build_risk_set_indices(Outcomes(np.arange(4.0), np.zeros(4, bool))))
    assert not torch.autograd.grad(cox_loss(risk, indices, torch.zeros(4)), risk)[0].any()


def test_baseline_hazard_at_zero_risk_equals_nelson_aalen():
    training = simulate_training_set(80)
    times, hazard = estimate_baseline_hazard(np.zeros(80), training.outcomes)
    table = KaplanMeierFitter().fit(training.outcomes.time, training.outcomes.event).event_table
    np.testing.assert_allclose(hazard, (table.observed / table.at_risk).cumsum().loc[times])
