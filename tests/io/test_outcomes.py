import re

import pytest

from mdjl_cli.cohort import load
from mdjl_cli.errors import MdjlError
from tests.io.studies import write_study


def format_outcome_table(header, dead, alive):
    """Format an outcome table: A, C and D die at 10, 30 and 40; B is censored at 20."""
    rows = [f"{name}|{(alive if name == 'B' else dead).format(t=10 * n)}" for n, name in enumerate("ABCD", 1)]
    return "\n".join([f"id|{header}", *rows])


@pytest.mark.parametrize(
    ("header", "dead", "alive", "dataset", "unit"),
    [
        ("OS_STATUS|OS_MONTHS|DFS_STATUS|DFS_MONTHS", "1:DECEASED|{t}|0|1", "0:LIVING|{t}|1|1", {}, "months"),
        ("OS|OS.time|OS.unit", "1|{t}|days", "0|{t}|days", {}, "days"),
        ("_OS_IND|_OS|_EVENT", "1|{t}|1", "0|{t}|0", {}, None),
        ("OS_STATUS|OS_MONTHS|OS_DAYS", "DECEASED|1|{t}", "LIVING|1|{t}", {}, "days"),
        ("vital_status|days_to_death|days_to_last_follow_up", "Dead|{t}|3", "Alive|'--|{t}", {}, "days"),
        ("Survival (years)|Dead", "{t}|TRUE", "{t}|FALSE", {}, "years"),
        ("time|status", "{t}|1.0", "{t}|0.0", {"time_unit": "months"}, "months"),
        ("time|status", "{t}|2", "{t}|1", {"event_value": 2}, None),
        ("time|censored", "{t}|false", "{t}|true", {"event_value": False}, None),
        ("time|censorship", "{t}|dead", "{t}|alive", {}, None),
        ("time|event|death", "{t}|1|yes", "{t}|0|no", {}, None),
        (
            "OS|OS.time|PFS_STATUS|PFS_MONTHS",
            "0|99|1:PROGRESSION|{t}",
            "1|99|0:CENSORED|{t}",
            {"time_column": "pfs_months", "event_column": "PFS_STATUS"},
            "months",
        ),
    ],
)
def test_conventional_outcome_columns_are_recognized(tmp_path, header, dead, alive, dataset, unit):
    cohort = load(write_study(tmp_path, survival=format_outcome_table(header, dead, alive)), **dataset)
    assert cohort.time.tolist() == [10, 20, 30, 40]
    assert cohort.event.tolist() == [True, False, True, True]
    assert cohort.outcomes.unit == unit
    assert f"4 patients, 3 {cohort.outcomes.endpoint.event}s, 1 censored" in cohort.data_check.short


@pytest.mark.parametrize(
    ("header", "dead", "alive", "dataset", "setting"),
    [
        ("time|status", "{t}|2", "{t}|1", {}, "event_value"),
        ("time|censored", "{t}|0", "{t}|1", {}, "event_value"),
        ("time|censorship", "{t}|0", "{t}|1", {}, "event_value"),
        ("time|alive", "{t}|0", "{t}|1", {"event_column": "alive"}, "event_value"),
        ("time|event|death", "{t}|1|0", "{t}|1|1", {}, "event_column"),
        ("time|survival|event", "{t}|5|1", "{t}|5|0", {}, "time_column"),
        ("PFS_MONTHS|PFS_STATUS", "{t}|1", "{t}|0", {}, "event_column"),
        ("OS|OS.time|PFI|PFI.time", "1|{t}|1|5", "0|{t}|1|5", {"event_column": "PFI"}, "time_column"),
        ("OS|OS.time|PFI|PFI.time", "1|{t}|1|5", "0|{t}|1|5", {"time_column": "PFI.time"}, "event_column"),
        ("vital_status|days_to_death|days_to_last_followup", "0|{t}|", "1||{t}", {}, "event_value"),
        ("os_months|os_status", "{t}|1", "{t}|0", {"time_unit": "days"}, "time_unit"),
    ],
)
def test_ambiguous_outcome_error_names_the_resolving_setting(tmp_path, header, dead, alive, dataset, setting):
    with pytest.raises(MdjlError, match=f"dataset.{setting}") as raised:
        load(write_study(tmp_path, survival=format_outcome_table(header, dead, alive)), **dataset)
    assert raised.value.setting == re.search(r"dataset\.\w+", str(raised.value))[0]


def test_zero_is_kept_and_negative_or_missing_times_are_reported(tmp_path):
    cohort = load(write_study(tmp_path, survival="id|time|event\nA|0|1\nB|-1|0\nC||1\nD|4|1\nD|4|1\n"))
    assert dict(zip(cohort.patients.ids, cohort.time, strict=True)) == {"A": 0, "D": 4}
    assert "time is negative\n      B" in cohort.data_check.long
    assert "is missing\n      C" in cohort.data_check.long
    assert "merged\n      D" in cohort.data_check.long


def test_transposed_table_with_text_in_first_row_is_parsed(tmp_path):
    write_study(tmp_path, survival="attrib|A|B|C|D\nvital_status|Dead|Alive|Dead|Dead\ntime|1|2|3|4\n")
    assert load(tmp_path).event.tolist() == [True, False, True, True]
