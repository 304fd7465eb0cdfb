from dataclasses import replace

import pytest

from mdjl_cli.evaluation.paired_comparison import compare_paired_runs
from mdjl_cli.papers.claims import check_gain_claim, check_groups_claim, check_order_claim, check_range_claim
from tests.report.runs import make_run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """True C-indices: about 0.73 for perfect and replicate, 0.5 for noise and 0.27 for reversed."""
    directory = tmp_path_factory.mktemp("runs")
    noise = {"perfect": 0.2, "replicate": 0.2, "noise": 100}
    runs_by_name = {
        name: make_run(directory / name, n=400, n_splits=20, noise=noise_sd)
        for name, noise_sd in noise.items()
    }
    reversed_run = make_run(
        directory / "b", n=400, n_splits=20, noise=0, edit=lambda f: f.update(risk=-f["risk"])
    )
    return runs_by_name | {"reversed": reversed_run}


@pytest.mark.parametrize(
    ("mdjl", "baselines", "percent", "expected"),
    [
        ("perfect", ["noise"], 7, "supported"),
        ("perfect", ["noise"], 90, "not supported"),
        ("perfect", ["noise", "replicate"], 7, "not supported"),
        ("perfect", ["noise", "replicate"], None, "undecided"),
        ("noise", ["perfect"], None, "not supported"),
    ],
)
def test_gain_claim_requires_the_claimed_gain_over_every_baseline(runs, mdjl, baselines, percent, expected):
    measured, actual = check_gain_claim(runs | {"mdjl": runs[mdjl]}, baselines, percent)
    assert actual == expected
    assert f"against {baselines[-1]}" in measured
    assert ("(95% interval " if len(baselines) == 1 else "(97.5% interval, widened for 2") in measured


@pytest.mark.parametrize(
    ("name", "published", "expected"),
    [
        ("perfect", 0.02, "supported"),
        ("reversed", None, "not supported"),
        ("noise", 3e-5, "not supported"),
        ("noise", None, "undecided"),
    ],
)
def test_groups_claim_depends_on_direction_and_published_p_value(runs, name, published, expected):
    assert check_groups_claim(runs[name], published)[1] == expected


def test_groups_claim_is_not_refuted_for_a_model_that_beats_chance(runs):
    run = replace(runs["noise"], summary=runs["noise"].summary.assign(c_index_low=0.51))
    assert check_groups_claim(run, 3e-5)[1] == "undecided"


def test_few_splits_do_not_refute_a_p_value(tmp_path):
    assert check_groups_claim(make_run(tmp_path, noise=100), 3e-5)[1] == "undecided"


def test_order_claim_follows_the_sign_of_a_significant_difference(runs):
    tests = compare_paired_runs(runs, [("perfect", "noise"), ("noise", "perfect"), ("perfect", "replicate")])
    assert [check_order_claim(test)[1] for _, test in tests.iterrows()] == [
        "supported",
        "not supported",
        "undecided",
    ]


@pytest.mark.parametrize(
    ("other", "expected"), [("replicate", "supported"), ("noise", "undecided"), ("reversed", "not supported")]
)
def test_range_claim_compares_intervals_with_the_claimed_range(runs, other, expected):
    assert check_range_claim({name: runs[name] for name in ("perfect", other)}, 0.2)[1] == expected


def test_a_setting_without_effect_does_not_support_insensitivity(runs):
    assert check_range_claim({"T=10": runs["perfect"], "T=50": runs["perfect"]}, 0.2)[1] == "not tested"
