"""Every setting that an error offers resolves it, when pasted into a shell."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from mdjl_cli.cohort import load
from mdjl_cli.errors import MdjlError
from tests.io.studies import SyntheticTrial

SUGGESTED_SETTING = re.compile(r"""'dataset\.\w+=(?:[^']|'"'"')*'|dataset\.\w+=[\w-]+""")
EVERY_TENTH = np.arange(40) % 10 == 0


def build_dates(trial, pattern):
    start = pd.Series(pd.Timestamp("2001-02-03"), trial.time.index)
    return {
        "begin": start.dt.strftime(pattern),
        "time": (start + pd.DateOffset(years=2)).dt.strftime(pattern),
    }


# name: (changed outcome columns, settings that raise, remedies that the message names without a value)
CASES = {
    "sentinel": (
        lambda t: {"Age (at dx)": np.where(EVERY_TENTH, -88, range(40, 80))},
        {"covariates": ["Age (at dx)"]},
        [],
    ),
    "second sentinel": (
        lambda t: {"age": np.r_[-88, 999, 42:80], "size": np.r_[777, 1:40]},
        {"covariates": ["age", "size"], "missing_values": {"size": [777]}},
        [],
    ),
    "sentinel beside shared codes": (
        lambda t: {"age": np.r_[-88, 999, 42:80]},
        {"covariates": ["age"], "missing_values": [999]},
        [],
    ),
    "unknown status": (lambda t: {"event": np.where(EVERY_TENTH, 9, t.dead)}, {"event_value": 1}, []),
    "third status": (
        lambda t: {"event": np.where(EVERY_TENTH, 2, t.dead)},
        {"event_value": 1},
        [{"competing_value": 2}],
    ),
    "entry": (lambda t: {"Patient's entry time (days)": t.time // 2}, {}, []),
    "only events": (lambda t: {"event": t.select_by_event("Died, any cause", None)}, {}, []),
    "inverted": (
        lambda t: {"event": 1 - t.dead, "cause_of_death": t.select_by_event("cancer", None)},
        {},
        [],
    ),
    "categories": (
        lambda t: {"Ki-67 (%)": [*range(39), "high"]},
        {"covariates": ["Ki-67 (%)"]},
        [{"missing_values": ["high"]}],
    ),
    "missing times": (
        lambda t: {"time": t.time.where(t.dead | EVERY_TENTH[::-1]), "span": t.time},
        {},
        [{"time_column": "span"}],
    ),
    "calendar years": (
        lambda t: {"time": 1990 + t.time % 30, "span": t.time},
        {},
        [{"time_unit": "days"}, {"time_column": "span"}],
    ),
    "large durations": (
        lambda t: {"time": t.time + 9000, "begin": 9000},
        {},
        [{"time_unit": "days"}, {"start_column": "begin"}],
    ),
    "start date": (lambda t: build_dates(t, "%Y-%m-%d"), {"time_unit": "days"}, [{"start_column": "begin"}]),
    "date order": (lambda t: build_dates(t, "%d/%m/%Y"), {"start_column": "begin"}, []),
    "wrong unit": (lambda t: {"os_days": t.time}, {"time_unit": "years"}, [{"time_unit": None}]),
    "two times": (lambda t: {"duration": t.time + 1}, {}, [{"time_column": "duration"}]),
    "outcome name": (
        lambda t: {"prior_relapse": EVERY_TENTH},
        {"covariates": ["prior_relapse"]},
        [{"trust": ["prior_relapse"]}],
    ),
    "outcome copy": (lambda t: {"score": t.time * 2}, {"covariates": ["score"]}, [{"trust": ["score"]}]),
    "conflict": (
        lambda t: {
            "days_to_death": t.time.where(t.dead | EVERY_TENTH[::-1]),
            "days_to_last_followup": t.time,
        },
        {},
        [
            {"outcome_conflicts": "alive"},
            {"outcome_conflicts": "leave_out"},
            {"event_value": 1, "outcome_conflicts": "dead"},
        ],
    ),
}


def write_workbook(trial):
    with pd.ExcelWriter(trial.save(mrna=None).directory / "mrna.xlsx") as workbook:
        trial.genes.to_excel(workbook, sheet_name="raw")
        (trial.genes + 1).to_excel(workbook, sheet_name="scaled")


# name: (a function that saves the faulty view, remedies that the message names without a value)
VIEW_CASES = {
    "text cell": (
        lambda t: t.save(mrna=t.genes.assign(G3=t.genes["G3"].astype(object).mask(EVERY_TENTH, "failed"))),
        [{"missing_values": ["failed"]}],
    ),
    "text column": (
        lambda t: t.save(mrna=t.genes.assign(kit=np.resize(["a", "b"], 40))),
        [{"ignore": ["kit"]}],
    ),
    "no shared ID": (
        lambda t: t.save(other=t.genes.set_axis([f"q{c}z" for c in range(40)])),
        [{"ignore": ["other.csv"]}],
    ),
    "no number": (lambda t: t.save(other={"kit": t.select_by_event("a", "b")}), [{"ignore": ["other.csv"]}]),
    "two files of one name": (
        lambda t: t.genes.to_csv(t.directory / "mrna.tsv", sep="\t"),
        [{"ignore": ["mrna.tsv"]}],
    ),
    "outcome in a view": (
        lambda t: t.save(mrna=t.genes.assign(os_months=t.generate_noise(t.time.index)["G0"])),
        [{"ignore": ["os_months"]}, {"trust": ["os_months"]}],
    ),
    "two sheets": (write_workbook, [{"sheet": "scaled"}]),
    "unknown sample types": (
        lambda t: t.save(
            mrna=pd.concat([t.genes.rename("{}_left".format), (t.genes + 1).rename("{}_right".format)])
        ),
        [{"sample_type": "left"}, {"several_samples": "mean"}, {"several_samples": "first"}],
    ),
}


def parse_suggested_settings(message):
    """Parse the `dataset.NAME=VALUE` arguments in `message` as a shell and Hydra would."""
    arguments = [shlex.split(match)[0] for match in SUGGESTED_SETTING.findall(message)]
    overrides = OverridesParser.create().parse_overrides(arguments)
    return [{override.key_or_group.removeprefix("dataset."): override.value()} for override in overrides]


def assert_remedies_resolve_error(directory, settings, named_remedies):
    with pytest.raises(MdjlError) as raised:
        load(directory, **settings)
    message = str(raised.value)
    remedies = [*parse_suggested_settings(message), *named_remedies]
    assert {key for fix in remedies for key in fix} == set(re.findall(r"dataset\.(\w+)", message)), message
    for fix in remedies:
        assert load(directory, **settings | fix).event.any()


@pytest.mark.parametrize("case", CASES)
def test_every_suggested_setting_loads_the_outcomes(tmp_path, case):
    build_columns, settings, named_remedies = CASES[case]
    trial = SyntheticTrial(tmp_path)
    trial.save(survival=trial.outcomes.assign(**build_columns(trial)))
    assert_remedies_resolve_error(tmp_path, settings, named_remedies)


@pytest.mark.parametrize("case", VIEW_CASES)
def test_every_suggested_setting_loads_the_views(tmp_path, case):
    save_view, named_remedies = VIEW_CASES[case]
    save_view(SyntheticTrial(tmp_path))
    assert_remedies_resolve_error(tmp_path, {}, named_remedies)


def test_an_undetected_separator_is_resolved_for_one_file_or_for_all(tmp_path):
    trial = SyntheticTrial(tmp_path)
    trial.genes.to_csv(tmp_path / "other.txt", sep="|")
    trial.assert_load_raises("if all files share it")
    trial.assert_round_trip(ignore=["other.txt"])
    (tmp_path / "study.yaml").write_text(
        "survival: survival.csv\nviews: {mrna: {file: other.txt, separator: pipe}}"
    )
    trial.assert_round_trip("study.yaml")
    (tmp_path / "study.yaml").unlink()
    trial.save(mrna=None).outcomes.to_csv(tmp_path / "survival.csv", sep="|")
    trial.assert_round_trip(separator="pipe")
