"""Rules that reinterpret or exclude data fire only on evidence in the values."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import Cohort, load
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.checks.leakage import find_outcome_copies
from mdjl_cli.io.checks.missing_codes import reject_sentinel_values
from mdjl_cli.io.checks.replicates import find_replicates
from mdjl_cli.io.study import Source
from mdjl_cli.patients import Outcomes, Patients
from tests.io.studies import SyntheticTrial


@pytest.mark.parametrize(
    ("time", "event"), [("survival_months_dss", "event_dss"), ("time.css", "status.css")]
)
def test_endpoint_is_recognized_as_a_suffix(tmp_path, time, event):
    trial = SyntheticTrial(tmp_path)
    trial.save(
        survival={
            "time": trial.time,
            "event": trial.dead | (trial.time < 900),
            time: trial.time,
            event: trial.dead,
        }
    )
    assert trial.assert_round_trip(endpoint="dss").outcomes.endpoint.name == "disease-specific survival"


@pytest.mark.parametrize(("event", "endpoint"), [("event", "dss"), ("vital_status", "time to graft loss")])
def test_requested_endpoint_must_be_evidenced_or_named(tmp_path, event, endpoint):
    trial = SyntheticTrial(tmp_path)
    trial.save(survival={"time": trial.time, event: trial.dead})
    trial.assert_load_raises("dataset.time_column and dataset.event_column", endpoint=endpoint)
    trial.assert_round_trip(endpoint=endpoint, time_column="time", event_column=event)


def test_requested_endpoint_is_found_in_the_clinical_table(tmp_path):
    trial = SyntheticTrial(tmp_path)
    trial.save(
        survival=trial.outcomes.assign(time=trial.time + 9),
        clinical={"PFS_DAYS": trial.time, "PFS_STATUS": trial.dead},
    )
    trial.assert_round_trip(endpoint="pfs")


def test_outcomes_and_covariates_of_several_tables_are_combined(tmp_path):
    trial = SyntheticTrial(tmp_path)
    table = trial.outcomes.rename(columns={"time": "os_days"}).assign(age=range(30, 70))
    second = table[25:].assign(os_days=table["os_days"] / 365.25).rename(columns={"os_days": "os_years"})
    trial.save(survival=None, clinical=table[:30], samples=second)
    cohort = load(tmp_path, covariates=["age"])
    np.testing.assert_allclose(cohort.time, trial.time)
    assert (
        list(cohort.clinical["age"]) == list(load(tmp_path).patients.metadata["age"]) == list(range(30, 70))
    )
    trial.save(samples=second.assign(os_years=second["os_years"] + 1))
    trial.assert_load_raises("different outcomes for 5 patients")
    assert len(load(tmp_path, outcome_conflicts="leave_out")) == 35
    trial.save(samples=trial.outcomes[30:])
    trial.assert_load_raises("dataset.time_unit=days")
    trial.assert_round_trip(time_unit="days")


@pytest.mark.parametrize("table", ["survival", "clinical"])
def test_margin_column_excludes_nobody(tmp_path, table):
    trial = SyntheticTrial(tmp_path)
    columns = trial.outcomes.assign(margin=np.resize(["normal", "tumor", "tumor", "tumor"], 40))
    trial.save(**{table: columns if table == "survival" else columns[["margin"]]})
    assert "'margin' labels 10 patients as normal" in trial.assert_round_trip().data_check.notices[0]
    assert len(load(tmp_path, sample_type="tumor")) == 30


def test_normal_tissue_with_a_tumours_outcome_is_excluded_and_restorable(tmp_path):
    trial = SyntheticTrial(tmp_path)
    normals = trial.outcomes[:12].set_axis([f"Z{number}" for number in range(100, 112)])
    survival = pd.concat([trial.outcomes.assign(group="Tumor"), normals.assign(group="Normal")])
    trial.save(survival=survival, mrna=pd.concat([trial.genes, trial.generate_noise(normals.index)]).T)
    data_check = trial.assert_round_trip().data_check
    assert data_check.flow[1:] == [("as normal tissue in 'group', with a tumour's outcome", 12)]
    assert "'dataset.ignore=[group]' dataset.replicates=distinct" in data_check.long
    assert len(load(tmp_path, ignore=["group"], replicates="distinct")) == 52


@pytest.mark.parametrize(
    ("low", "high", "codes"),
    [
        (30, 90, [-88]),
        (30, 90, [-5]),
        (-3, 3, [-999.25] * 2),
        (0, 20, [777]),
        (0, 9, [5000] * 3),
        (0, 5, [-9, -99]),
    ],
)
def test_missing_value_code_is_found_without_a_list(tmp_path, low, high, codes):
    trial = SyntheticTrial(tmp_path)
    score = np.r_[codes, trial.rng.uniform(low, high, 40 - len(codes)).round(1)]
    trial.save(survival=trial.outcomes.assign(score=score))
    with pytest.raises(MdjlError, match="missing_values") as raised:
        load(tmp_path, covariates=["score"])
    suggested = str(raised.value).partition("{score:[")[2].partition("]")[0].split(",")
    assert sorted(map(float, suggested)) == sorted(set(codes))
    cohort = load(tmp_path, covariates=["score"], missing_values={"score": suggested})
    assert cohort.clinical["score"].isna().sum() == len(codes)
    assert load(tmp_path, covariates=["score"], missing_values={"score": []}).clinical["score"].notna().all()


def test_skewed_and_floored_measurements_are_not_missing_value_codes(tmp_path):
    rng = np.random.default_rng(0)
    floored = np.where(rng.random(200) < 0.2, np.log2(1e-6), rng.normal(5, 2, 200))
    counts = [rng.lognormal(2, 2, 200).round() for _ in range(200)]
    for values in (floored, np.resize([-2.0, 0, 1, 2], 200), np.resize([0.0, 2, 60], 200), *counts):
        assert reject_sentinel_values(Source(tmp_path), "score", values) is None


@pytest.mark.parametrize(("factor", "decimals"), [(1, 0), (1 / 30.4375, 1), (1 / 30, 0), (1 / 365.25, 2)])
def test_another_endpoint_is_found_among_the_censored_in_any_unit(factor, decimals):
    rng = np.random.default_rng(1)
    time, event = rng.exponential(1500, 200).round() + 30, rng.random(200) < 0.85
    has_progressed = event | (rng.random(200) < 0.2)
    other_time = (time * np.where(has_progressed, rng.uniform(0.2, 1, 200), 1) * factor).round(decimals)
    noise = np.c_[
        rng.exponential(1500, (200, 500)),
        rng.poisson(20, (200, 500)),
        2020 - time // 365 + event * rng.integers(-9, 0, 200),
    ]
    values = np.c_[other_time, noise].astype(np.float32)
    assert set(find_outcome_copies(values, Outcomes(time, event))) == {(0, "time")}


@pytest.mark.parametrize("pattern", ["{}_b", "{}-rep2", "{}b", "rerun.{}"])
def test_replicates_with_a_common_stem_are_found_however_noisy(tmp_path, pattern):
    trial = SyntheticTrial(tmp_path)
    outcomes = pd.concat([trial.outcomes, trial.outcomes[:6].rename(pattern.format)])
    arguments = {"mrna": trial.generate_noise(outcomes.index)}, outcomes["time"], outcomes["event"]
    with pytest.raises(MdjlError, match=r"6 groups of IDs.*replicates=keep_one"):
        Cohort(*arguments)
    assert [len(Cohort(*arguments, replicates=policy)) for policy in ("keep_one", "distinct")] == [40, 46]


def test_sites_with_tied_times_are_not_replicates():
    rng = np.random.default_rng(2)
    ids = np.array([f"S{row // 2}-{row % 2}" for row in range(60)])
    patients = Patients(ids, {}, {}, pd.DataFrame(), pd.DataFrame())
    for _ in range(100):
        assert not find_replicates(patients, Outcomes(rng.integers(1, 5, 60) * 1.0, rng.random(60) < 0.3))


@pytest.mark.parametrize(("pattern", "unit"), [("{} days", "days"), ("{}d", "days"), ("{} Months", "months")])
def test_times_may_state_their_unit(tmp_path, pattern, unit):
    trial = SyntheticTrial(tmp_path)
    trial.save(survival=trial.outcomes.assign(time=trial.time.map(pattern.format)))
    assert trial.assert_round_trip().outcomes.unit == unit


def test_times_in_several_units_are_converted(tmp_path):
    trial = SyntheticTrial(tmp_path)
    trial.save(survival=trial.outcomes.assign(time=np.resize(["2 years", "7 months"], 40)))
    assert list(load(tmp_path).time[:2]) == [24, 7]
    trial.save(survival=trial.outcomes.assign(time=np.resize(["2 years", "7 months", "5"], 40)))
    trial.assert_load_raises("dataset.time_unit")
    assert list(load(tmp_path, time_unit="months").time[:3]) == [24, 7, 5]


def test_plus_sign_marks_a_censored_time(tmp_path):
    trial = SyntheticTrial(tmp_path)
    marked = trial.select_by_event(trial.time, trial.time.map("{}+".format))
    trial.save(survival={"OS (days)": marked}).assert_round_trip()
    trial.save(survival={"time": marked, "status": trial.dead}).assert_round_trip()
    trial.save(survival={"time": marked, "status": ~trial.dead}).assert_load_raises("marked as censored")
    trial.assert_round_trip(event_value=False)


def write_series_matrix(path, outcomes, genes):
    rows = [
        ["!Series_title", "A study"],
        ["!Sample_geo_accession", *outcomes.index],
        *(
            ["!Sample_characteristics_ch1", *(f"{name}: {value}" for value in outcomes[name])]
            for name in outcomes
        ),
        ["!series_matrix_table_begin"],
        ["ID_REF", *genes.index],
        *([gene, *map(str, genes[gene])] for gene in genes),
        ["!series_matrix_table_end"],
    ]
    path.write_text("\n".join("\t".join(row) for row in rows) + "\n")


def test_series_matrix_of_each_platform_adds_its_outcomes_unless_a_table_curates_them(tmp_path):
    trial = SyntheticTrial(tmp_path, ids=[f"GSM{number}" for number in range(100, 140)])
    trial.save(survival=None, mrna=None)
    table = trial.outcomes.assign(age=range(30, 70))
    for platform, rows in (("GPL1", slice(25)), ("GPL2", slice(25, None))):
        write_series_matrix(tmp_path / f"GSE1-{platform}_series_matrix.txt", table[rows], trial.genes[rows])
    cohort = load(tmp_path, keep_incomplete=True, covariates=["age"])
    assert (list(cohort.time), list(cohort.clinical["age"])) == (list(trial.time), list(range(30, 70)))
    trial.save(clinical=trial.outcomes[10:30])
    assert len(load(tmp_path, keep_incomplete=True)) == 20
