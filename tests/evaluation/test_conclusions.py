import re
from dataclasses import replace

import numpy as np
import pytest

import mdjl_cli as mdjl
from mdjl_cli.evaluation.model_selection.splits import describe_splits, make_splits
from mdjl_cli.report.run_report.findings import describe_findings
from mdjl_cli.settings.splits import HoldoutSplits
from tests.evaluation.test_estimates import simulate_clinical_cohort
from tests.evaluation.test_refits import SETTINGS, simulate_cohort
from tests.report.runs import make_run

C_INDEX_AT_CHANCE = {"c_index_low": 0.48}
GROUPS_AT_CHANCE = {"logrank_p": 0.08, "hazard_ratio_low": 0.9}


@pytest.fixture(scope="module")
def significant_run(tmp_path_factory):
    ages = np.random.default_rng(3).normal(60, 10, 300).tolist()
    return make_run(
        tmp_path_factory.mktemp("run"), n=300, noise=0.2, extras=["clinical"], clinical={"age": ages}
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (GROUPS_AT_CHANCE, "Two groups keep less information"),
        (C_INDEX_AT_CHANCE, "borderline"),
        ({"omics_gain_low": -0.01}, "The model adds information .* less sensitive"),
        ({"omics_p": 0.3, "omics_gain_low": 0.01}, "not shown to add .* better fit of the covariates"),
        ({"omics_gain_high": -0.01}, "adds information .* ranks patients worse"),
    ],
)
def test_findings_explain_a_test_that_disagrees_with_an_interval(significant_run, changes, expected):
    assert not re.search(expected, " ".join(describe_findings(significant_run)))
    changed = replace(significant_run, summary=significant_run.summary.assign(**changes))
    assert re.search(expected, " ".join(describe_findings(changed)))


def test_headline_gives_the_within_batch_c_index_in_place_of_the_chance_comparison(significant_run):
    values = {"column": "plate", "c_index": 0.5, "c_index_low": 0.44, "c_index_high": 0.56}
    summary = significant_run.summary.assign(
        **{f"within_batch_{key}": value for key, value in values.items()}
    )
    headline = describe_findings(replace(significant_run, summary=summary))[0]
    assert "same plate, the C-index is 0.500" in headline and "strata=plate" in headline
    assert "That is better than chance" not in headline


def test_a_noise_view_adds_nothing_to_a_prognostic_covariate():
    row = mdjl.evaluate(simulate_clinical_cohort(200), "ridge_cox", **SETTINGS).row
    assert row["logrank_p"] < 0.01 and row["omics_p"] > 0.05


def test_only_models_that_may_select_features_get_the_wider_interval(tmp_path):
    widths = {}
    for estimator in ("ridge_cox", "lasso_cox", "custom.Model"):
        row = make_run(
            tmp_path / estimator / "run", noise=0, settings={"model": {"estimator": estimator}}
        ).row
        widths[estimator] = row["c_index_high"] - row["c_index_low"]
    assert widths["ridge_cox"] < widths["lasso_cox"] == widths["custom.Model"]


@pytest.mark.parametrize("n", [50, 300])
def test_expected_interval_width_matches_that_of_a_run_on_noise(n):
    cohort = simulate_cohort(n, 40, loading=0)
    text = describe_splits(cohort, make_splits(cohort, HoldoutSplits.from_values({"n": 10}), 0), False)
    row = mdjl.evaluate(cohort, "ridge_cox", **SETTINGS | {"splits": {"n": 10}}).row
    expected_width = float(re.search(r"about (0\.\d+) wide", text)[1])
    assert expected_width == pytest.approx(row["c_index_high"] - row["c_index_low"], rel=0.25)


def test_a_single_split_is_reported_without_an_interval():
    cohort = simulate_cohort()
    splits = make_splits(cohort, HoldoutSplits.from_values({"n": 1}), 0)
    assert "no confidence interval" in describe_splits(cohort, splits, False)
