"""Inverted event indicators, dates, visits, missing times and endpoints."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from tests.io.studies import SyntheticTrial


@pytest.mark.parametrize(
    ("name", "if_dead", "if_alive"),
    [
        ("last_status", "DOD", "NED"),
        ("Patient's fate", "Died of other causes", "Alive with disease"),
        ("deceased_flag", "2 = dead", "1 = alive"),
        ("cause of death", "cancer", None),
        ("year_of_death", 2015, None),
        ("Date of death", "2019-03-04", None),
    ],
)
@pytest.mark.parametrize("table", ["survival", "clinical"])
def test_inverted_event_is_detected_from_vital_status_columns(trial, table, name, if_dead, if_alive):
    tables = {"survival": {"os_time": trial.time, "os_event": trial.select_by_event(0, 1)}}
    tables.setdefault(table, {})[name] = trial.select_by_event(if_dead, if_alive)
    trial.save(**tables).assert_load_raises("inverted.*dataset.event_value=0")
    trial.assert_round_trip(event_value=0)
    tables["survival"]["os_event"] = trial.select_by_event(1, 0)
    trial.save(**tables).assert_round_trip()


@pytest.mark.parametrize("seed", range(10))
def test_relatives_and_other_endpoints_do_not_trigger_inversion_check(tmp_path, seed):
    trial = SyntheticTrial(tmp_path, seed=seed)
    father = trial.rng.choice(["alive", "dead"], 40)
    trial.save(clinical=pd.DataFrame({"father": father}, trial.time.index)).assert_round_trip()
    died = (trial.rng.random(40) < np.where(trial.dead, 0.2, 0.3)).astype(int)
    trial.save(survival={"rfs_time": trial.time, "rfs_event": trial.select_by_event(1, 0), "dead": died})
    assert trial.assert_round_trip(endpoint="rfs").outcomes.endpoint.name == "relapse-free survival"


def test_inverted_event_of_another_endpoint_is_rejected(trial):
    status = trial.select_by_event("Dead", "Alive").where(np.arange(40) > 4, "Alive")
    trial.save(survival={"pfs_days": trial.time, "pfs": trial.select_by_event(0, 1), "vital_status": status})
    trial.assert_load_raises("'pfs' seems inverted", endpoint="pfs")


@pytest.mark.parametrize(
    ("name", "if_dead", "if_alive"),
    [
        ("OS_CNSR", 0, 1),
        ("os", "N", "Y"),
        ("Overall Survival", 0, 1),
        ("vital status", "no", "yes"),
        ("os.censored", False, True),
    ],
)
def test_ambiguous_event_header_requires_event_value(trial, name, if_dead, if_alive):
    trial.save(survival={"os_days": trial.time, name: trial.select_by_event(if_dead, if_alive)})
    trial.assert_load_raises("dataset.event_value")
    trial.assert_round_trip(event_value=if_dead)


def test_unknown_status_code_is_not_treated_as_censored(trial):
    trial.save(
        survival=trial.outcomes.assign(event=trial.select_by_event(2, 1).mask(trial.time.index == "K001", 9))
    )
    trial.assert_load_raises("9 may mean unknown", event_value=2)
    assert len(load(trial.directory, event_value=2, missing_values={"event": [9]})) == 39


def generate_dates(trial, format_dates):
    start = pd.Timestamp("2005-01-01") + pd.to_timedelta(trial.rng.integers(0, 2000, 40), "D")
    start = pd.Series(start, trial.time.index)
    end = start + pd.to_timedelta(trial.time, "D")
    return format_dates(start), format_dates(end)


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%Y%m%d", None]
)
def test_dates_are_converted_to_days(trial, date_format):
    def format_dates(dates):
        return dates.dt.strftime(date_format) if date_format else (dates - pd.Timestamp("1970-01-01")).dt.days

    start, end = generate_dates(trial, format_dates)
    table = {
        "Surgery date": start,
        "Death date": trial.select_by_event(end, None),
        "Last follow-up date": trial.select_by_event(None, end),
        "status": trial.select_by_event("dead", "alive"),
    }
    assert trial.save(survival=table).assert_round_trip().outcomes.unit == "days"


def test_serial_dates_require_start_column(trial):
    start, end = generate_dates(trial, lambda dates: (dates - pd.Timestamp("1899-12-30")).dt.days)
    trial.save(survival={"t0": start, "time": end, "event": trial.select_by_event(1, 0)})
    trial.assert_load_raises("are dates.*dataset.start_column")
    trial.assert_round_trip(start_column="t0")
    assert load(trial.directory, time_unit="days").time.min() > 30_000


def test_ambiguous_start_column_and_date_order_require_settings(trial):
    table = {"dx_date": "01/02/2010", "date_of_death": "03/04/2010", "event": trial.select_by_event(1, 1)}
    trial.save(survival=table).assert_load_raises("dataset.date_order")
    assert set(load(trial.directory, date_order="dmy").time) == {61}
    assert set(load(trial.directory, date_order="mdy").time) == {61}
    trial.save(survival=table | {"surgery_date": "02/02/2010"})
    trial.assert_load_raises("dataset.start_column", date_order="dmy")
    assert set(load(trial.directory, date_order="dmy", start_column="surgery_date").time) == {60}
    assert set(load(trial.directory, date_order="mdy", start_column="surgery_date").time) == {30}


@pytest.mark.parametrize("names", [("months_to_death", "months_to_last_contact"), ("t_end", "t_seen")])
def test_alive_status_with_death_time_requires_conflict_policy(trial, names):
    death = trial.select_by_event(trial.time, None)
    death["K001"] = 5000
    trial.save(
        survival={names[0]: death, names[1]: trial.time, "status": trial.select_by_event("Dead", "Alive")}
    )
    trial.assert_load_raises("K001.*dataset.outcome_conflicts", time_column=names)
    trial.assert_round_trip(time_column=names, outcome_conflicts="alive")
    dead = load(trial.directory, time_column=names, outcome_conflicts="dead")
    assert (dead.time["K001"], dead.event["K001"]) == (5000, True)
    filtered = load(trial.directory, time_column=names, outcome_conflicts="leave_out")
    assert filtered.data_check.flow[1:] == [("with outcomes that contradict each other", 1)]


def test_visits_are_reduced_to_one_outcome_per_patient(trial):
    earlier = trial.outcomes.assign(time=trial.time // 2, event=0)
    visits = pd.concat([earlier, trial.outcomes]).sample(frac=1, random_state=0)
    trial.save(survival=visits).assert_round_trip()
    for time, event, message in ((7, 1, "K000 has different outcomes"), (9000, 0, "as alive despite")):
        conflicting_visit = pd.DataFrame({"time": time, "event": event}, pd.Index(["K000"], name="patient"))
        trial.save(survival=pd.concat([visits, conflicting_visit])).assert_load_raises(message)


@pytest.mark.parametrize("affects_events", [True, False])
def test_outcome_dependent_missing_times_are_rejected(trial, affects_events):
    is_missing = (trial.dead == affects_events) & (np.arange(40) < 28)
    trial.save(survival=trial.outcomes.assign(time=trial.time.mask(is_missing)))
    trial.assert_load_raises(f"missing for {is_missing.sum()} of .*dataset.missing_times")
    assert len(load(trial.directory, missing_times="leave_out")) == 40 - is_missing.sum()
    trial.save(survival=trial.outcomes.assign(time=trial.time.mask(np.arange(40) < 15)))
    assert len(load(trial.directory)) == 25


def test_gdc_censoring_times_come_from_follow_up_table(trial):
    clinical = pd.DataFrame(
        {
            "demographic.days_to_death": trial.select_by_event(trial.time, "'--"),
            "demographic.vital_status": trial.select_by_event("Dead", "Alive"),
            "diagnoses.days_to_last_follow_up": "'--",
        }
    ).rename_axis("cases.submitter_id")
    trial.save(survival=None, clinical=pd.concat([clinical, clinical])).assert_load_raises("follow_up.tsv")
    visits = [trial.time // 3, trial.time.map(lambda _: "'--"), trial.time, trial.time // 2]
    table = pd.concat(visits).rename("follow_ups.days_to_follow_up").rename_axis("cases.submitter_id")
    trial.save(follow_up=table).assert_round_trip()
    keys = pd.Index(
        [f"{number:08d}-0000-4000-8000-00000000000a" for number in range(40)], name="cases.case_id"
    )
    trial.save(clinical=clinical.reset_index().set_axis(keys))
    assert list(trial.assert_round_trip().patients.ids) == list(trial.time.index)


@pytest.mark.parametrize(
    ("time", "event", "name", "noun"),
    [
        ("time", "status", "overall survival", "death"),
        ("PFI.time", "PFI", "progression-free interval", "event"),
        ("Disease Free (Months)", "Disease Free Status", "disease-free survival", "event"),
        ("dss_mo", "dss_event", "disease-specific survival", "death"),
        ("t", "relapse", "relapse-free survival", "event"),
        ("t", "graft loss", "graft loss", "event"),
    ],
)
def test_endpoint_is_inferred_from_column_names(trial, time, event, name, noun):
    trial.save(survival={time: trial.time, event: trial.select_by_event(1, 0)})
    cohort = trial.assert_round_trip(time_column=time, event_column=event)
    assert (cohort.outcomes.endpoint.name, cohort.outcomes.endpoint.event) == (name, noun)
    assert f"16 {noun}s, 24 censored\nEndpoint: {name}" in cohort.data_check.short


def test_configured_endpoint_selects_or_labels_columns(trial):
    assert (
        trial.assert_round_trip(endpoint="time to graft loss").outcomes.endpoint.name == "time to graft loss"
    )
    overall = {"OS_DAYS": trial.time + 9, "OS_STATUS": trial.select_by_event(1, 0)}
    trial.save(survival=overall).assert_load_raises("none recognized as progression-free", endpoint="pfs")
    trial.save(survival=overall | {"PFS_DAYS": trial.time, "PFS_STATUS": trial.select_by_event(1, 0)})
    trial.assert_round_trip(endpoint="progression-free survival")
    rows = [trial.outcomes.assign(PARAMCD="PFS"), trial.outcomes.assign(PARAMCD="OS", time=5000)]
    trial.save(survival=pd.concat(rows)).assert_round_trip(endpoint="pfs")
    assert set(load(trial.directory).time) == {5000}


def test_median_follow_up_uses_reverse_kaplan_meier(real_data):
    from lifelines import KaplanMeierFitter

    cohort = load(real_data / "cohorts/kirc", views=[])
    median = KaplanMeierFitter().fit(cohort.time, ~cohort.event).median_survival_time_
    assert median > 1.2 * cohort.time.median()
    assert f"median {median:g} (reverse Kaplan-Meier)" in cohort.data_check.short
