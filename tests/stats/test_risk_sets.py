import numpy as np
import pytest

from mdjl_cli.stats.risk_sets import RiskSets
from tests.stats.samples import simulate_tied_outcomes


@pytest.fixture(params=range(3))
def outcomes(request):
    return simulate_tied_outcomes(request.param, 60)[0]


def test_index_arrays_select_the_patients_at_risk(outcomes):
    risk_sets = RiskSets(outcomes)
    for time, last in zip(outcomes.time, risk_sets.last_at_risk, strict=True):
        assert sorted(risk_sets.order[: last + 1]) == np.flatnonzero(outcomes.time >= time).tolist()


def test_sums_match_dense_matrix_products(outcomes):
    risk_sets, rng = RiskSets(outcomes), np.random.default_rng(0)
    event_times = outcomes.time[risk_sets.event_rows]
    is_at_risk, is_tied = outcomes.time >= event_times[:, None], event_times == event_times[:, None]
    patient_values, event_values = rng.random((len(outcomes), 2)), rng.random(len(event_times))
    assert risk_sets.sum_at_risk(patient_values) == pytest.approx(is_at_risk @ patient_values)
    assert risk_sets.sum_over_events(event_values) == pytest.approx(event_values @ is_at_risk)
    assert risk_sets.sum_tied(event_values) == pytest.approx(is_tied @ event_values)
    assert risk_sets.tie_fractions == pytest.approx(np.tril(is_tied, -1).sum(axis=1) / is_tied.sum(axis=1))
