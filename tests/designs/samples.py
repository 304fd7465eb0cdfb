"""Simulated cohorts with competing events, delayed entry, batches and a treatment."""

import numpy as np
import pandas as pd

import mdjl_cli as mdjl
from mdjl_cli.evaluation.design_analyses import average_held_out_risks
from mdjl_cli.evaluation.records import SplitResult
from mdjl_cli.evaluation.scoring import Predictions
from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.cox import fit_cox
from mdjl_cli.stats.risk_sets import RiskSets
from mdjl_cli.stats.treatment import compute_interaction_p


def simulate_outcomes(seed, n=200, entry=False, competing=False, strata=False, resolution=None):
    """Return outcomes whose event hazard is exp(x) / 10, and x. The competing hazard is 0.08."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    event_time = rng.exponential(10 * np.exp(-x))
    competing_time = rng.exponential(12.5, n) if competing else np.full(n, np.inf)
    entry_time = rng.uniform(0, 8, n) * (rng.random(n) < 0.8) * entry
    time = np.minimum.reduce([event_time, competing_time, entry_time + rng.exponential(20, n)])
    causes = time == event_time, time == competing_time
    is_enrolled = time > entry_time
    if resolution:
        time, entry_time = np.ceil(time / resolution) * resolution, entry_time // resolution * resolution
    outcomes = Outcomes(
        time,
        causes[0],
        entry=entry_time if entry else None,
        competing=causes[1] if competing else None,
        stratum=rng.choice(["a", "b", "c"], n) if strata else None,
    )
    return outcomes.take(is_enrolled), x[is_enrolled]


def build_cohort(features, time, status, clinical, **settings):
    ids = pd.Index([f"P{index:05d}" for index in range(len(time))])
    view = pd.DataFrame(features, ids, [f"g{index}" for index in range(features.shape[1])])
    settings = {"covariates": [], "time_unit": "years"} | settings
    return mdjl.Cohort(
        {"mrna": view},
        pd.Series(time, ids),
        pd.Series(np.asarray(status, int), ids),
        pd.DataFrame(clinical, ids) if clinical else None,
        **settings,
    )


def simulate_batch_cohort(seed, n=240, confounded=True, **settings):
    """Return features without prognostic value, shifted by a batch that may also shift the hazard."""
    rng = np.random.default_rng(seed)
    batch = rng.integers(2, size=n)
    features = rng.normal(size=(n, 20)) + batch[:, None] * rng.normal(size=20)
    time, censoring = rng.exponential(10 * np.exp(-1.5 * batch * confounded)), rng.exponential(20, n)
    clinical = {"seq_batch": np.array(["A", "B"])[batch]}
    return build_cohort(features, np.minimum(time, censoring), time <= censoring, clinical, **settings)


def simulate_treatment_data(seed, n=300, prognostic=0.7, interaction=0.0, confounding=0.0):
    """Return features of a factor x, outcomes, and a treatment with log HR -0.4 + `interaction` x."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    features = rng.normal(size=(n, 20)) + x[:, None] * (np.arange(20) < 8)
    treated = confounding * x + rng.logistic(size=n) > 0
    time = rng.exponential(10 * np.exp(-prognostic * x - treated * (interaction * x - 0.4)))
    censoring = rng.exponential(25, n)
    return features, Outcomes(np.minimum(time, censoring), time <= censoring), treated


def simulate_treatment_cohort(seed, **parameters):
    features, outcomes, treated = simulate_treatment_data(seed, **parameters)
    return build_cohort(
        features, outcomes.time, outcomes.event, {"therapy": np.where(treated, "chemo", "none")}
    )


def simulate_interaction_p(seed, split_count=10, **parameters):
    """Test the interaction over overlapping 70/30 splits of a Cox model with a fixed ridge penalty."""
    features, outcomes, treated = simulate_treatment_data(seed, **parameters)
    rng, test_sets = np.random.default_rng([seed, 1]), []
    for split in range(split_count):
        test, train = np.split(rng.permutation(len(features)), [round(0.3 * len(features))])
        risk = features[test] @ fit_cox(features[train], RiskSets(outcomes.take(train)), 300.0)
        test_sets.append(Predictions([SplitResult(split, train, test, risk, np.nan, 0.0)], outcomes, False))
    rows, risk, _ = average_held_out_risks(test_sets)
    return compute_interaction_p(outcomes.take(rows), risk, treated[rows, None])


def simulate_design_cohort(seed, n, entry=False, competing=False, **settings):
    outcomes, x = simulate_outcomes(seed, n, entry, competing)
    rng = np.random.default_rng([seed, 1])
    features = x[:, None] + 0.5 * rng.normal(size=(len(x), 6))
    clinical = {"ward": rng.choice(["a", "b", "c"], len(x)), "therapy": rng.choice(["no", "yes"], len(x))}
    if entry:
        clinical["entry"], settings["entry_column"] = outcomes.entry, "entry"
    if competing:
        settings |= {"event_value": 1, "competing_value": [2]}
    status = outcomes.event + 2 * (outcomes.has_any_event & ~outcomes.event)
    return build_cohort(features, outcomes.time, status, clinical, **settings)
