"""Detection of duplicate patients across cohorts, without false positives."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.matching.overlap import extract_global_id, find_shared_patients
from mdjl_cli.patients import Outcomes
from tests.matching.cohorts import build_patients, read_real_view, simulate_expression

TRANSFORMS = {
    "renamed": lambda x: x,
    "z-scored": lambda x: (x - x.mean()) / x.std(),
    "unlogged": lambda x: 2**x,
    "counts at other depths": lambda x: (2**x).mul(np.linspace(1, 3, len(x)), axis=0).round(),
    "measured again": lambda x: x + np.random.default_rng(5).normal(0, 0.35, x.shape),
    "other genes in another order": lambda x: x.iloc[:, :100:-1],
}


def find_duplicates(first, second):
    pairs = find_shared_patients(build_patients(mrna=first), build_patients(expression=second)).pairs
    return set(zip(pairs["first"], pairs["second"], strict=True))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tcga.02.0001.01C", "TCGA-02-0001"),
        ("TARGET-30-PAAPFA-01", "TARGET-30-PAAPFA"),
        ("GSM31819_tumour.CEL.gz", "GSM31819"),
        ("P1", None),
        ("AGSM1", None),
    ],
)
def test_global_id_is_extracted_from_sample_name(name, expected):
    assert extract_global_id(name) == expected


def test_only_global_ids_match_across_cohorts():
    first = simulate_expression(40).rename({"P3": "GSM1", "P4": "GSM2"})
    second = simulate_expression(30, seed=1).rename({"P7": "GSM1"})
    accessions = {"geo_accession": ["GSM2"] + [None] * 29, "reference": ["GSM1"] * 30}
    overlap = find_shared_patients(build_patients(mrna=first), build_patients(accessions, mrna=second))
    assert ["GSM2", "P0", "ID"] in overlap.pairs.to_numpy().tolist()
    assert find_duplicates(first, second) == {("GSM1", "GSM1")}
    assert np.flatnonzero(overlap.in_second).tolist() == [0, 7]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("n_distinct", [0, 60])
def test_duplicate_patient_is_detected_by_profile(transform, n_distinct):
    first = simulate_expression(80)
    second = pd.concat([first[:25].rename(str.lower), simulate_expression(n_distinct, seed=1, prefix="Q")])
    assert find_duplicates(first, TRANSFORMS[transform](second)) == {(f"P{i}", f"p{i}") for i in range(25)}


@pytest.mark.parametrize(("n", "p"), [(1, 300), (3, 300), (50, 8)])
def test_exact_duplicates_are_detected_with_few_patients_or_features(n, p):
    first = simulate_expression(60, p)
    second = pd.concat([first[:1].rename(str.lower), simulate_expression(n - 1, p, seed=1, prefix="Q")])
    assert find_duplicates(first, second) == {("P0", "p0")}


@pytest.mark.parametrize("p", [3, 10, 30, 60, 2000])
@pytest.mark.parametrize(("n", "m"), [(300, 300), (12, 12), (100, 2)])
def test_distinct_patients_do_not_match(n, m, p):
    assert not find_duplicates(simulate_expression(n, p), simulate_expression(m, p, seed=1))


def test_discrete_profiles_are_reported_as_not_compared():
    first, second = ((simulate_expression(80, seed=seed) > 12).astype(float) for seed in (0, 1))
    overlap = find_shared_patients(build_patients(mutations=first), build_patients(mutations=second))
    assert overlap.pairs.empty
    assert not overlap.profiles_compared


def test_missing_view_is_ignored_in_profile_comparison():
    mrna, mirna = simulate_expression(60), simulate_expression(60, 100, seed=2)
    mirna.iloc[25:35] = np.nan
    first = build_patients(mrna=mrna[:31], mirna=mirna[:31])
    second = build_patients(mrna=2 ** mrna[30:], mirna=mirna[30:])
    assert find_shared_patients(first, second).pairs.to_numpy().tolist() == [["P30", "P30", "profile"]]


def test_real_cohorts_match_only_on_inserted_duplicates(real_data):
    names = ("paad_cptac", "paad_dijk", "paad_moffitt", "paad_puleo")
    cohorts = [read_real_view(real_data / "independent" / name) for name in names]
    for first, second in combinations(cohorts, 2):
        assert not find_duplicates(first, second)
    with_duplicates = pd.concat([cohorts[3][150:], cohorts[3][:5].rename(str.lower)])
    assert len(find_duplicates(cohorts[3][:150], 2**with_duplicates)) == 5


def simulate_calls(n, p, frequency, seed, prefix="P"):
    calls = np.random.default_rng(seed).random((n, p)) < frequency
    return pd.DataFrame(calls, [f"{prefix}{i}" for i in range(n)], [f"G{j}" for j in range(p)], dtype=float)


def simulate_outcomes(n, seed, days_per_step=1):
    rng = np.random.default_rng([seed, 1])
    time = np.ceil(rng.exponential(900, n) / days_per_step) * days_per_step
    return Outcomes(time.clip(max=1500), (time < 1500) & (rng.random(n) < 0.7), "days")


def find_overlap(first, second, outcomes=(None, None)):
    return find_shared_patients(build_patients(calls=first), build_patients(calls=second), outcomes=outcomes)


@pytest.mark.parametrize(("p", "frequency"), [(400, 0.005), (400, 0.05), (8, 0.3)])
@pytest.mark.parametrize("renamed", [False, True])
def test_copy_of_a_discrete_cohort_overlaps_entirely(p, frequency, renamed):
    calls, outcomes = simulate_calls(150, p, frequency, 0), simulate_outcomes(150, 0)
    assert find_overlap(
        calls, calls.rename(lambda name: "X" * renamed + name), (outcomes, outcomes)
    ).in_second.all()


def test_equal_view_files_overlap_entirely_without_outcomes():
    calls = simulate_calls(150, 400, 0.005, 0)
    assert find_overlap(calls, calls).in_second.all()


def test_one_renamed_discrete_profile_is_detected():
    first, second = simulate_calls(150, 400, 0.03, 0), simulate_calls(100, 400, 0.03, 1, "Q")
    second.iloc[7] = first.iloc[3]
    assert find_overlap(first, second).pairs.to_numpy().tolist() == [["P3", "Q7", "profile"]]


def test_equal_ids_with_equal_outcomes_are_detected_in_another_unit():
    outcomes = simulate_outcomes(150, 0)
    in_months = Outcomes((outcomes.time[:40] / 30.4375).round(1), outcomes.event[:40], "months")
    overlap = find_overlap(
        simulate_calls(150, 30, 0.1, 0), simulate_calls(40, 30, 0.1, 1), (outcomes, in_months)
    )
    assert overlap.in_second.all()
    assert set(overlap.pairs["evidence"]) == {"ID and outcome"}


@pytest.mark.parametrize("days_per_step", [1, 30, 365])
def test_independent_discrete_cohorts_with_equal_local_ids_do_not_overlap(days_per_step):
    for seed in range(0, 16, 2):
        seeds, (p, frequency) = (seed, seed + 1), [(400, 0.003), (8, 0.3)][seed % 4 // 2]
        cohorts = [simulate_calls(150, p, frequency, value) for value in seeds]
        outcomes = tuple(simulate_outcomes(150, value, days_per_step) for value in seeds)
        assert find_overlap(*cohorts, outcomes).pairs.empty


def test_equal_copy_number_segments_count_once():
    first, second = (simulate_calls(150, 6, 0.3, seed, f"C{seed}_") for seed in (0, 1))
    genes = [pd.concat([arms.add_suffix(f"_{i}") for i in range(40)], axis=1) for arms in (first, second)]
    assert find_overlap(*genes).pairs.empty


def test_limitation_names_only_the_checks_that_were_made():
    first, second = simulate_calls(50, 30, 0.1, 0), simulate_calls(50, 30, 0.1, 1)
    assert "checked only by equal profiles:" in find_overlap(first, second).limitation
    assert "was not checked" in find_overlap(first, second.add_prefix("other")).limitation
