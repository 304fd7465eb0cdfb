import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from sklearn import metrics

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.curves import compute_brier_losses
from mdjl_cli.stats.groups import compute_lifelines_logrank_p, compute_logrank_p, hazard_ratio
from mdjl_cli.stats.kaplan_meier import KaplanMeier
from mdjl_cli.stats.labels import compute_class_scores
from mdjl_cli.stats.ranking import c_index, compute_jackknife_concordance, time_dependent_auc, uno_c
from tests.stats.samples import simulate_tied_outcomes


@pytest.mark.parametrize(
    ("cohort", "harrell", "p"),
    [("gbm", 0.6455164586, 1.425136353e-3), ("kirc", 0.6263365952, 4.734346297e-5)],
)
def test_c_index_and_logrank_match_r(real_data, cohort, harrell, p):
    survival, clinical = (
        pd.read_csv(real_data / "cohorts" / cohort / name, sep="\t", index_col=0)
        for name in ("survival.tsv", "clinical.tsv")
    )
    table = survival.join(clinical["age"]).dropna()
    outcomes = Outcomes(table["Survival"].to_numpy(), table["Death"].to_numpy(bool))
    risk = table["age"].to_numpy() / 50
    assert c_index(outcomes, risk).value == pytest.approx(harrell, abs=1e-9)
    assert compute_logrank_p(outcomes, risk > np.median(risk)).value == pytest.approx(p, rel=1e-7)


# scikit-survival 0.28.0: concordance_index_censored, concordance_index_ipcw(tau=47), the mean of
# cumulative_dynamic_auc, and integrated_brier_score; the first 200 patients are the training set.
@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (0, [0.7594119264, 0.7365764808, 0.8335547745, 0.1747267721]),
        (1, [0.7251157407, 0.7241282568, 0.7756612223, 0.1592266939]),
        (2, [0.7736468015, 0.7503266087, 0.8500632877, 0.1640574012]),
    ],
)
def test_time_dependent_metrics_match_scikit_survival(seed, expected):
    outcomes, risk = simulate_tied_outcomes(seed)
    reference = KaplanMeier(outcomes.take(np.arange(200)))
    test = outcomes.take(np.arange(200, 300)), risk[200:]
    times = np.arange(3.0, 50, 4)
    survival = np.exp(-np.outer(np.exp(risk[200:]), times) / 30)
    actual = [
        c_index(*test).value,
        uno_c(reference, *test, 47).value,
        time_dependent_auc(reference, *test, times).value,
        compute_brier_losses(reference, test[0], survival, times).mean(),
    ]
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_hazard_ratio_and_kaplan_meier_match_lifelines(seed):
    outcomes, risk = simulate_tied_outcomes(seed, 60)
    high = risk > 0
    cox = CoxPHFitter().fit(pd.DataFrame({"t": outcomes.time, "e": outcomes.event, "high": high}), "t", "e")
    expected = np.exp([cox.params_["high"], *cox.confidence_intervals_.loc["high"]])
    assert hazard_ratio(outcomes, high) == pytest.approx(expected, rel=1e-3)
    at = np.arange(0, 100, 0.5)
    assert KaplanMeier(outcomes).get_survival(at) == pytest.approx(
        KaplanMeierFitter().fit(outcomes.time, outcomes.event).predict(at).to_numpy()
    )


@pytest.mark.parametrize("n", [5, 12, 300])
def test_numpy_logrank_p_matches_lifelines(n):
    for seed in range(10):
        outcomes, risk = simulate_tied_outcomes(seed, n)
        actual, expected = (
            test(outcomes, risk > 0) for test in (compute_logrank_p, compute_lifelines_logrank_p)
        )
        assert actual.value == pytest.approx(expected.value, rel=1e-9, nan_ok=True)


def test_class_scores_match_scikit_learn_on_labelled_patients():
    rng = np.random.default_rng(0)
    labels = rng.choice([1, 0, -1], 200, p=[0.2, 0.5, 0.3])
    risk = np.round(rng.standard_normal(200) + (labels == 1), 1)
    truth, score = labels[labels >= 0], risk[labels >= 0]
    assert compute_class_scores(labels, risk, risk > 0) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, score > 0),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, score > 0),
            "auc": metrics.roc_auc_score(truth, score),
            "majority_rate": np.mean(truth == 0),
        }
    )


@pytest.mark.parametrize("n", [40, 1100])
def test_jackknife_concordance_matches_lifelines_c_index(n):
    sample = simulate_tied_outcomes(n, n)
    assert compute_jackknife_concordance(*sample).value == pytest.approx(c_index(*sample).value, abs=1e-12)
