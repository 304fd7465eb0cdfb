import numpy as np
import pytest
from lifelines import KaplanMeierFitter

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.kaplan_meier import KaplanMeier, compute_median_follow_up
from tests.stats.samples import simulate_tied_outcomes


@pytest.mark.parametrize("seed", range(4))
def test_curve_band_and_numbers_at_risk_match_lifelines(seed):
    outcomes, _ = simulate_tied_outcomes(seed, 60)
    actual, expected = KaplanMeier(outcomes), KaplanMeierFitter().fit(outcomes.time, outcomes.event)
    at = expected.timeline
    assert actual.get_survival(at) == pytest.approx(expected.survival_function_.to_numpy()[:, 0])
    assert np.transpose(actual.compute_band(at)) == pytest.approx(expected.confidence_interval_.to_numpy())
    assert actual.count_at_risk(at).tolist() == expected.event_table["at_risk"].tolist()
    assert actual.find_median() == expected.median_survival_time_
    assert (
        compute_median_follow_up(outcomes)
        == KaplanMeierFitter().fit(outcomes.time, ~outcomes.event).median_survival_time_
    )


def test_early_events_do_not_shorten_the_follow_up():
    time = np.array([1.0, 2, 3, 4, 50, 60, 70])
    assert compute_median_follow_up(Outcomes(time, time < 10)) == 60
    assert np.isnan(compute_median_follow_up(Outcomes(time, time > 0)))
