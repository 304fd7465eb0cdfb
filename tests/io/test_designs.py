"""Reading competing events, delayed entry, strata and numeric ranges."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import Cohort, load
from mdjl_cli.errors import MdjlError
from tests.io.studies import SyntheticTrial

CAUSES = np.resize([1, 0, 2, 1, 0], 40)


def save_causes(trial, name, censored, event, competing):
    trial.save(survival={"time": trial.time, name: np.array([censored, event, competing])[CAUSES]})
    return trial


def draw_entry_times(trial):
    return (trial.time * trial.rng.uniform(0, 0.9, 40)).astype(int)


@pytest.mark.parametrize(
    ("name", "codes", "settings", "endpoint"),
    [
        ("status", (0, 1, 2), {"competing_value": [2]}, "status = 1"),
        ("status", (0, 2, 1), {"event_value": 2, "competing_value": 1}, "status = 2"),
        (
            "status",
            (0, 1, 2),
            {"competing_value": 2, "event_column": "status", "endpoint": "dss"},
            "disease-",
        ),
        ("status", ("Living", "Died of Disease", "Died of Other Causes"), {"endpoint": "dss"}, "disease-"),
        ("status", ("NED", "DOD", "DOC"), {"event_value": "DOD"}, "disease-specific survival"),
        ("status", ("alive", "relapse", "dead"), {"event_value": "relapse"}, "status = relapse"),
        ("status", ("alive", "dead", "transplant"), {"competing_value": "transplant"}, "overall survival"),
    ],
)
def test_third_status_is_a_competing_event(tmp_path, name, codes, settings, endpoint):
    cohort = save_causes(SyntheticTrial(tmp_path), name, *codes).assert_round_trip(**settings)
    np.testing.assert_array_equal(cohort.outcomes.competing, CAUSES == 2)
    assert cohort.outcomes.endpoint.name.startswith(endpoint)
    assert "8 competing events, 16 censored" in cohort.data_check.short


def test_third_code_of_unknown_meaning_names_the_setting(tmp_path):
    trial = save_causes(SyntheticTrial(tmp_path), "status", 0, 1, 2)
    trial.assert_load_raises("dataset.event_value.*dataset.competing_value")
    trial.assert_load_raises("'2' may be censoring or a competing.*competing_value", event_value=1)
    trial.assert_load_raises("never '3'", event_value=1, competing_value=3)
    trial.assert_load_raises("both the event and a competing", event_value=1, competing_value=[1, 2])
    assert trial.assert_round_trip(event_value=1, competing_value=[]).outcomes.competing is None


def test_overall_survival_counts_every_cause_and_a_censored_cause_is_not_overall_survival(tmp_path):
    trial = save_causes(
        SyntheticTrial(tmp_path), "status", "Living", "Died of Disease", "Died of Other Causes"
    )
    overall = load(tmp_path)
    assert (overall.event.sum(), overall.outcomes.competing) == (24, None)
    outcomes = trial.assert_round_trip(event_value="Died of Disease", competing_value=[]).outcomes
    assert (outcomes.endpoint.name, outcomes.competing) == ("disease-specific survival", None)


@pytest.mark.parametrize("has_time_of_death", [True, False])
def test_disease_specific_flag_beside_vital_status_gives_competing_deaths(tmp_path, has_time_of_death):
    trial = SyntheticTrial(tmp_path)
    vital_status = {"vital_status": pd.Series(np.where(CAUSES, "Dead", "Alive"), trial.time.index)}
    times = {"os_months": (trial.time / 30.4375).round(1)} if has_time_of_death else {}
    trial.save(survival={"dss_days": trial.time, "dss": trial.dead}, clinical=vital_status | times)
    cohort = trial.assert_round_trip(endpoint="dss")
    np.testing.assert_array_equal(cohort.outcomes.competing, CAUSES == 2)
    assert cohort.with_settings(competing_value=[]).outcomes.competing is None


def test_generic_event_that_omits_deaths_needs_its_endpoint(tmp_path):
    trial = SyntheticTrial(tmp_path)
    trial.save(clinical={"vital_status": pd.Series(np.where(CAUSES, "Dead", "Alive"), trial.time.index)})
    trial.assert_load_raises("dead in 'vital_status'.*dataset.event_column=event.*endpoint=dss.*endpoint=os")
    outcomes = trial.assert_round_trip(event_column="event", endpoint="dss").outcomes
    np.testing.assert_array_equal(outcomes.competing, CAUSES == 2)
    assert trial.assert_round_trip(endpoint="os").outcomes.competing is None


def test_death_after_censoring_does_not_compete(tmp_path):
    trial = SyntheticTrial(tmp_path)
    is_later = np.arange(40) < 20
    columns = {
        "PFI.time": trial.time,
        "PFI": trial.dead,
        "OS": CAUSES > 0,
        "OS.time": trial.time + 90 * is_later,
    }
    outcomes = trial.save(survival=columns).assert_round_trip(endpoint="pfi").outcomes
    np.testing.assert_array_equal(outcomes.competing, (CAUSES == 2) & ~is_later)


def test_metabric_has_its_published_causes_of_death(real_data, tmp_path):
    shutil.copy(next((real_data / "native/metabric").iterdir()), tmp_path / "clinical.tsv.gz")
    outcomes = load(tmp_path, views=[], endpoint="dss").outcomes
    assert (len(outcomes), outcomes.event.sum(), outcomes.competing.sum()) == (1980, 646, 497)


@pytest.mark.parametrize("name", ["entry", "tstart", "days_to_sequencing", "Time of enrolment"])
@pytest.mark.parametrize("table", ["survival", "clinical"])
def test_entry_column_must_be_used_or_ignored(tmp_path, name, table):
    trial = SyntheticTrial(tmp_path)
    entry = draw_entry_times(trial)
    trial.save(**{table: (dict(trial.outcomes) if table == "survival" else {}) | {name: entry}})
    trial.assert_load_raises("dataset.entry_column.*dataset.ignore")
    assert trial.assert_round_trip(ignore=[name]).outcomes.entry is None
    np.testing.assert_array_equal(trial.assert_round_trip(entry_column=name).outcomes.entry, entry)


def test_columns_that_do_not_truncate_follow_up_are_not_entry_times(tmp_path):
    trial = SyntheticTrial(tmp_path)
    columns = {"entry": trial.rng.permutation(trial.time), "age_at_entry": 60, "tstart": 0}
    trial.save(survival=trial.outcomes.assign(**columns)).assert_round_trip()


def test_entry_of_a_single_table_is_not_a_feature(tmp_path):
    trial = SyntheticTrial(tmp_path)
    trial.save(survival=None, mrna=trial.outcomes.assign(entry=draw_entry_times(trial)).join(trial.genes))
    trial.assert_load_raises("entry_column")
    assert trial.assert_round_trip(entry_column="entry").outcomes.entry.max() > 0


def test_entry_dates_and_other_units_are_put_on_the_time_scale(tmp_path):
    trial = SyntheticTrial(tmp_path)
    entry, origin = draw_entry_times(trial), pd.Timestamp("2010-03-01")
    dates = {
        "diagnosis_date": origin,
        "enrolment_date": origin + pd.to_timedelta(entry, "D"),
        "last_contact_date": origin + pd.to_timedelta(trial.time, "D"),
    }
    trial.save(survival=dates | {"status": trial.dead})
    trial.assert_load_raises("entry_column", start_column="diagnosis_date")
    np.testing.assert_array_equal(
        trial.assert_round_trip(entry_column="enrolment_date").outcomes.entry, entry
    )
    trial.save(survival={"os_days": trial.time, "os": trial.dead, "entry_years": entry / 365.25})
    np.testing.assert_allclose(trial.assert_round_trip(entry_column="entry_years").outcomes.entry, entry)


def test_patients_who_are_never_at_risk_are_counted(tmp_path):
    trial = SyntheticTrial(tmp_path)
    entry = draw_entry_times(trial).astype(float)
    entry.iloc[:5] = [np.nan, trial.time.iloc[1], trial.time.iloc[2] + 1, -2, 0]
    cohort = load(trial.save(survival=trial.outcomes.assign(entry=entry)).directory, entry_column="entry")
    assert cohort.data_check.flow[1:] == [
        ("whose entry time is missing", 1),
        ("whose follow-up does not extend past entry", 2),
    ]
    assert cohort.outcomes.entry[0] == 0
    assert "Delayed entry: 35 patients" in cohort.data_check.short
    trial.save(survival=trial.outcomes.assign(entry=trial.time + 5))
    trial.assert_load_raises("40 of 40 patients", entry_column="entry")


def test_strata_are_case_insensitive_levels_and_counted(tmp_path):
    trial = SyntheticTrial(tmp_path)
    site = pd.Series(np.resize(["Oslo", "oslo", "Rome", "Rome"], 40), trial.time.index).mask(
        np.arange(40) == 3
    )
    trial.save(clinical={"Site": site, "age": pd.Series(np.arange(40) + 30, site.index)})
    cohort = load(tmp_path, strata="site")
    assert list(cohort.outcomes.stratum[:4]) == ["oslo", "oslo", "rome", "oslo"]
    assert cohort.data_check.flow[1:] == [("whose stratum (site) is missing", 1)]
    assert "Strata: 2; oslo (20 patients, 8 deaths), rome (19 patients, 7 deaths)" in cohort.data_check.short
    assert cohort.for_model({}, {}).outcomes.stratum[3] == ""
    assert cohort.for_model({}, {}, strata="absent").outcomes.stratum is None
    trial.assert_load_raises("'centre' is absent.*'Site'", strata="centre")
    trial.assert_load_raises("40 values among 40 patients", strata="age")
    trial.assert_load_raises("constant within each stratum", strata="site", covariates=["site"])
    assert set(load("simulated", n_patients=30, strata="sex").outcomes.stratum) == {"female", "male"}


def test_data_frames_take_every_design_setting(tmp_path):
    trial = SyntheticTrial(tmp_path)
    clinical = pd.DataFrame(
        {"entry": draw_entry_times(trial), "batch": np.resize([1, 2], 40), "age": range(40)}
    )
    event = pd.Series(CAUSES, trial.time.index)
    cohort = Cohort(
        {"mrna": trial.genes}, trial.time, event, clinical, competing_value=2, entry_column="entry"
    )
    assert list(cohort.clinical) == ["batch", "age"]
    stratified = cohort.with_settings(strata="batch")
    assert list(stratified.clinical) == ["age"]
    for outcomes in (stratified.outcomes, stratified.for_model({}, {}).outcomes):
        np.testing.assert_array_equal(outcomes.competing, CAUSES == 2)
        np.testing.assert_array_equal(outcomes.entry, clinical["entry"])
        np.testing.assert_array_equal(outcomes.stratum, clinical["batch"].astype(str))
    with pytest.raises(MdjlError, match="entry_column"):
        cohort.with_settings(entry_column=None)


@pytest.mark.parametrize(
    ("accepted", "ages"),
    [
        ("40..49", range(40, 50)),
        ("40-49", range(40, 50)),
        ("60..", range(60, 70)),
        (">60", range(61, 70)),
        (["<=35", ">= 68.5", 50], [*range(30, 36), 50, 69]),
    ],
)
def test_select_takes_numeric_ranges(tmp_path, accepted, ages):
    trial = SyntheticTrial(tmp_path)
    trial.save(survival=trial.outcomes.assign(age=range(30, 70)))
    assert list(load(tmp_path, covariates=["age"], select={"age": accepted}).clinical["age"]) == list(ages)


def test_select_matches_a_level_that_resembles_a_range(tmp_path):
    trial = SyntheticTrial(tmp_path)
    trial.save(survival=trial.outcomes.assign(band=np.resize(["<50", "50-70"], 40), age=range(30, 70)))
    assert len(load(tmp_path, select={"band": "50-70"})) == 20
    trial.assert_load_raises("range from 30 to 69", select={"age": ">90"})


def test_categorical_of_numbers_stays_categorical(tmp_path):
    trial = SyntheticTrial(tmp_path)
    numeric = pd.DataFrame({"centre": np.resize([1, 2, 7], 40)}, trial.time.index)
    first, second = (
        Cohort({}, trial.time, trial.dead, frame) for frame in (numeric, numeric.astype("category"))
    )
    assert list(second.clinical["centre"][:3]) == ["1", "2", "7"]
    assert first.clinical["centre"].dtype == float
    assert first.data_check.inputs != second.data_check.inputs


def test_views_cannot_be_assigned(tmp_path):
    cohort = SyntheticTrial(tmp_path).assert_round_trip()
    frame = cohort.views["mrna"].iloc[:, :3]
    with pytest.raises(MdjlError, match="read-only"):
        cohort.views["mrna"] = frame
    assert Cohort(cohort.views | {"mrna": frame}, cohort.time, cohort.event).views["mrna"].shape == (40, 3)
    assert list(pickle.loads(pickle.dumps(cohort.views))) == ["mrna"]
