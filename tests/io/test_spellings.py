"""Valid and invalid input in the conventions of different tools and locales."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import Cohort, load
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.model_selection.splits import make_splits
from mdjl_cli.preprocessing.covariates import CovariateEncoder
from mdjl_cli.settings.splits import GroupSplits
from tests.io.studies import SyntheticTrial, save_paired_samples


def test_levels_display_most_frequent_spelling_and_encode_in_lower_case(trial):
    sites = pd.Series(np.resize(["OSLO", "Oslo", "Oslo", "bergen", "Ås  I", "Ås I", "ÅS I", "bergen"], 40))
    sites.index = trial.time.index
    expected_levels = np.resize(
        ["Oslo", "Oslo", "Oslo", "bergen", "Ås I", "Ås I", "Ås I", "bergen"], 40
    ).tolist()
    for rows in (sites, sites[::-1]):
        cohort = trial.save(clinical={"site": rows, "origin": rows}).assert_round_trip(covariates=["site"])
        assert (
            cohort.clinical["site"].tolist() == cohort.patients.metadata["origin"].tolist() == expected_levels
        )
    encoder = CovariateEncoder().fit(cohort.patients.clinical)
    assert encoder.names == ["site: bergen", "site: oslo", "site: ås i"]
    assert len(load(trial.directory, select={"site": ["oSLO"]})) == 15
    splits = make_splits(cohort, GroupSplits(kind="groups", column="site"), seed=0)
    assert [split.name for split in splits] == ["bergen", "Oslo", "Ås I"]


def test_equally_common_spellings_do_not_depend_on_the_order_of_rows(trial):
    arms = pd.Series(np.resize(["chemo", "Chemo"], 40), trial.time.index)
    for rows in (arms, arms[::-1]):
        assert set(load(trial.save(clinical={"arm": rows}).directory).patients.metadata["arm"]) == {"Chemo"}


@pytest.mark.parametrize(
    ("name", "dead", "alive"),
    [
        ("Status (0=dead, 1=alive)", 0, 1),
        ("status [1: alive; 2: dead]", 2, 1),
        ("event (0=death)", 0, 1),
        ("OS status (censored=1)", 0, 1),
        ("Death (1=yes)", 1, 0),
        ("dead (1=yes, 2=no)", 1, 2),
        ("surv_status", 1, 0),
    ],
)
def test_event_coding_is_parsed_from_column_header(trial, name, dead, alive):
    trial.save(survival={"fu_days": trial.time, name: trial.select_by_event(dead, alive)}).assert_round_trip()


@pytest.mark.parametrize("name", ["no_event", "Zensiert", "censored (1=yes)", "state (0=bad, 1=good)"])
def test_configured_event_column_with_ambiguous_name_requires_event_value(trial, name):
    trial.save(survival={"time": trial.time, name: trial.select_by_event(0, 1)})
    trial.assert_load_raises("dataset.event_value", event_column=name, time_column="time")
    trial.assert_round_trip(event_column=name, time_column="time", event_value=0)


def test_series_named_alive_requires_event_value(trial):
    frames = {"views": {"mrna": trial.genes}, "time": trial.time, "event": (~trial.dead).rename("alive")}
    with pytest.raises(MdjlError, match="'alive' holds"):
        Cohort(**frames)
    assert Cohort(**frames, event_value=False).event.tolist() == trial.dead.tolist()


@pytest.mark.parametrize(
    ("name", "dead", "alive"),
    [
        ("COD", "cancer", ""),
        ("DOD", "2015-03-01", ""),
        ("Todesdatum", "01.03.2015", ""),
        ("Date de décès", "01/03/2015", ""),
        ("mortality", 1, 0),
        ("DSS_event", 1, 0),
    ],
)
def test_inverted_event_is_detected_from_death_related_columns(trial, name, dead, alive):
    trial.save(clinical={name: trial.select_by_event(dead, alive)}).assert_round_trip()
    trial.save(survival={"time": trial.time, "event": trial.select_by_event(0, 1)}).assert_load_raises(
        "seems inverted"
    )
    trial.assert_round_trip(event_value=0)


def test_geo_field_name_may_contain_colons(trial):
    lines = {
        "!Sample_geo_accession": trial.time.index,
        "!Sample_characteristics_ch1\t": [f"os days: {time}" for time in trial.time],
        "!Sample_characteristics_ch1": [
            f"status (0:dead; 1:alive): {code}" for code in trial.select_by_event(0, 1)
        ],
    }
    comments = "".join("\t".join([name.strip(), *cells]) + "\n" for name, cells in lines.items())
    table = trial.genes.T.to_csv(sep="\t", index_label="ID_REF")
    (trial.directory / "GSE1_series_matrix.txt").write_text(comments + table)
    trial.save(survival=None, mrna=None).assert_round_trip()


@pytest.mark.parametrize(("first_day", "ticks"), [(13_000, 86_400), (154_000, 86_400), (13_000, 86_400_000)])
def test_timestamps_are_converted_to_days(trial, first_day, ticks):
    start = pd.Series(first_day + 7 * np.arange(40), trial.time.index)
    dates = {"surgery_date": start * ticks, "last_followup": (start + trial.time) * ticks}
    trial.save(survival={**dates, "event": trial.outcomes["event"]}).assert_round_trip()


def test_dates_with_different_epochs_are_rejected(trial):
    dates = {"surgery_date": "2005-01-01", "last_followup": (154_300 + trial.time) * 86_400}
    trial.save(survival={**dates, "event": trial.outcomes["event"]}).assert_load_raises("over 120 years")


def test_calendar_years_are_rejected_as_durations(trial):
    trial.save(survival=trial.outcomes.assign(time=2005 + trial.time // 365)).assert_load_raises(
        "calendar years"
    )
    assert load(trial.directory, time_unit="days").time.min() == 2005


@pytest.mark.parametrize(("placeholder", "n_kept"), [(0, 40), (-1, 16)])
def test_placeholder_censoring_time_is_rejected(trial, placeholder, n_kept):
    trial.save(survival=trial.outcomes.assign(time=trial.time.where(trial.dead, placeholder)))
    trial.assert_load_raises("missing or at most 0 for 24 of 24 censored")
    assert len(load(trial.directory, missing_times="leave_out")) == n_kept


def test_minus_one_is_a_sentinel_in_ages_but_not_in_log_values(trial):
    clinical = {"age": np.r_[-1, 40:79], "log_psa": np.r_[-1, np.log2(trial.rng.permutation(39) + 1.5)]}
    trial.save(clinical=pd.DataFrame(clinical, trial.time.index))
    trial.assert_load_raises("'age' has -1 in 1 cell", covariates=["age"])
    cohort = trial.assert_round_trip(covariates=["age", "log_psa"], missing_values={"age": [-1]})
    np.testing.assert_array_equal(cohort.clinical.iloc[0], [np.nan, -1])


def test_time_of_another_endpoint_is_rejected_as_feature(trial):
    progression = trial.time.where(np.arange(40) % 2 == 0, trial.rng.integers(1, 30, 40))
    trial.save(mrna=trial.genes.assign(TTP=progression).T).assert_load_raises(
        "'TTP' is a near-exact copy of the time"
    )
    trial.assert_round_trip(ignore=["TTP"])


@pytest.mark.parametrize(
    ("column", "tumour", "other"),
    [
        ("type", "Primary", "Metastasis"),
        ("type", "Tumor", "PDX"),
        ("sample_type", "Diagnosis", "Relapse"),
        ("tissue", "normal karyotype AML", "normal skin"),
    ],
)
def test_primary_tumour_sample_is_selected(trial, column, tumour, other):
    save_paired_samples(trial, column, tumour, other)[0].assert_round_trip()


@pytest.mark.parametrize(
    ("column", "tumour", "other"),
    [
        ("Gewebe", "Tumor", "Normalgewebe"),
        ("is_tumor", "1", "0"),
        ("tissue", "tumor", "tumor-free margin"),
        ("sample_type", "day 0", "relapse"),
    ],
)
def test_ambiguous_sample_types_require_sample_type_setting(trial, column, tumour, other):
    save_paired_samples(trial, column, tumour, other)[0].assert_load_raises("several samples of unknown type")
    trial.assert_round_trip(sample_type=[tumour])


def test_unknown_suffix_is_selected_over_normal_suffix(trial):
    normal = trial.generate_noise(trial.genes.index + "_NAT")
    trial.save(
        mrna=pd.concat([normal, trial.genes.set_axis(trial.genes.index + "_CA")]).T
    ).assert_round_trip()


def test_readr_row_number_header_keeps_first_patient(tmp_path):
    trial = SyntheticTrial(tmp_path)
    numbered = trial.outcomes.reset_index().set_axis(pd.RangeIndex(1, 41, name="...1"))
    trial.save(survival=numbered).assert_round_trip()


def test_event_column_with_empty_censored_cells_requires_event_value(trial):
    trial.save(survival={"time": trial.time, "death": trial.select_by_event(1, "")}).assert_load_raises(
        "empty for 24 of 40"
    )
    trial.assert_round_trip(event_value=1)
    assert len(load(trial.directory, missing_times="leave_out")) == 16
    all_dead = trial.outcomes.assign(event=["", *["1"] * 39])
    assert len(load(trial.save(survival=all_dead).directory)) == 39


def test_invasion_of_adjacent_organs_is_not_normal_tissue(trial):
    extent = np.resize(["tumor confined", "tumor invades adjacent organs"], 40)
    trial.save(survival=trial.outcomes.assign(extent=extent)).assert_round_trip()


@pytest.mark.parametrize(
    "columns", [("cases.case_id", "cases.submitter_id"), ("case_id", "case_submitter_id")]
)
def test_the_other_tables_of_a_gdc_export_are_not_views(trial, columns):
    table = pd.DataFrame({**dict.fromkeys(columns, trial.time.index), "pack_years_smoked": "'--"})
    for name, rows in (("exposure", table), ("family_history", table), ("pathology_detail", table[:0])):
        rows.to_csv(trial.directory / f"{name}.tsv", sep="\t", index=False)
    assert "exposure.tsv" in trial.assert_round_trip().data_check.long
