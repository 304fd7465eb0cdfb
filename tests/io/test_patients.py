"""IDs, exclusions, covariates, new patients and saved splits."""

import itertools
import shutil

import numpy as np
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.load import read_new_patients
from mdjl_cli.io.saved_splits import read_splits
from tests.io.studies import assert_load_raises, build_settings, write_study

CLINICAL = "id|Age|stage|grade|pfs\nD|71|4S|2|1\nA|50.5|1|1|2\nB|NA|1|[Not Available]|3\n"


def test_barcode_sample_selection_is_independent_of_column_order(tmp_path):
    samples = {
        "TCGA-24-1850-11A": 9,
        "TCGA-24-1850-06A": 8,
        "TCGA-24-1850-01B": 7,
        "TCGA-24-1850-01A-01R-1567-13": 1,
        "tcga_24_0002_02": 2,
        "TCGA-24-0003-11": 3,
    }
    survival = "id|time|event\nTCGA.24.1850|5|1\ntcga-24-0002|6|1\nTCGA-24-0003|7|1\n"
    for order in itertools.islice(itertools.permutations(samples), 0, None, 90):
        view = "|".join(["gene", *order]) + "\n" + "|".join(["g", *(str(samples[name]) for name in order)])
        cohort = load(write_study(tmp_path, survival=survival, mrna=view))
        assert list(cohort.patients.ids) == ["TCGA-24-0002", "TCGA-24-1850"]
        assert cohort.patients.views["mrna"].ravel().tolist() == [2, 1]
        assert "2 samples excluded: normal tissue" in cohort.data_check.long


def test_duplicate_id_policy_is_independent_of_column_order(tmp_path):
    selected_values = set()
    for first, second in ((1, 9), (9, 1)):
        write_study(tmp_path, mrna=f"gene|A|A|C|D\ng|{first}|{second}|3|4\n")
        assert_load_raises("dataset.several_samples", tmp_path)
        selected_values.add(load(tmp_path, several_samples="first").patients.views["mrna"][0, 0])
        assert load(tmp_path, several_samples="mean").patients.views["mrna"][0, 0] == 5
    assert len(selected_values) == 1


def test_numeric_ids_keep_leading_zeros(tmp_path):
    write_study(tmp_path, survival="id|time|event\n007|5|1\n7|6|1\n", mrna="id|g1|g2\n7|1|2\n007|3|4\n")
    patients = load(tmp_path).patients
    assert list(patients.ids) == ["007", "7"]
    assert patients.views["mrna"].tolist() == [[3, 4], [1, 2]]


def test_numeric_labels_on_both_axes_require_orientation(tmp_path):
    write_study(tmp_path, survival="id|time|event\n1|5|1\n2|6|1\n", mrna="id|1|2\n1|10|20\n2|30|40\n")
    assert_load_raises("dataset.patients_in", tmp_path)
    assert load(tmp_path, patients_in="columns").patients.views["mrna"].tolist() == [
        [10, 30],
        [20, 40],
    ]


def test_sample_table_maps_samples_to_patients(tmp_path):
    samples = "sample_id|patient_id|sample_type\ns1|A|Metastasis\ns2|A|Primary\ns3|C|Primary\ns4|D|Normal\n"
    write_study(tmp_path, samples=samples, mrna="gene|s1|s2|s3|s4\ng|1|2|3|4\n")
    patients = load(tmp_path).patients
    assert dict(zip(patients.ids, patients.views["mrna"].ravel(), strict=True)) == {"A": 2, "C": 3}
    assert_load_raises("'s1' has two patients", write_study(tmp_path, samples=samples + "s1|B|Primary\n"))
    assert_load_raises(
        "both a sample and another patient", write_study(tmp_path, samples=samples + "A|B|Primary\n")
    )


def test_missingness_filter_drops_features_first_and_keeps_20_percent(tmp_path):
    survival = "id|time|event\n" + "".join(f"{name}|5|1\n" for name in "ABCDE")
    view = "gene|A|B|C|D|E\nsparse1|||1|2|3\nsparse2|||1|2|3\nflat|1|1|1|1|1\n"
    view += "g1||2|3|4|5\ng2|1|2|3|4|\ng3|1|2|3|4|\ng4|1|2|3|4|5\n"
    cohort = load(write_study(tmp_path, survival=survival, mrna=view))
    assert list(cohort.patients.ids) == list("ABCD")
    assert list(cohort.patients.features["mrna"]) == ["g1", "g2", "g3", "g4"]
    assert np.isnan(cohort.patients.views["mrna"][0, 0])
    for line in (
        "over 20% missing\n      sparse1, sparse2",
        "over 20% missing in mrna (to keep them: keep_incomplete=true)\n      E",
        "constant\n      flat",
    ):
        assert line in cohort.data_check.long


def test_patients_with_missing_view_are_excluded_by_default(tmp_path):
    write_study(tmp_path, rppa="protein|D|A|C\np|1|2|3\n")
    cohort = load(tmp_path, views=["rppa", "mrna"])
    assert list(cohort.patients.views) == ["mrna", "rppa"]
    assert list(cohort.patients.ids) == ["A", "C", "D"]
    assert "Excluded: 1 patient " in cohort.data_check.short
    kept = load(tmp_path, keep_incomplete=True).patients
    np.testing.assert_array_equal(kept.views["rppa"].ravel(), [2, np.nan, 3, 1])
    assert len(load(tmp_path, views=[]).time) == 4


def test_input_hashes_depend_on_content_and_not_on_path(tmp_path):
    (tmp_path / "a").mkdir()
    shutil.copytree(write_study(tmp_path / "a"), tmp_path / "b")
    assert load(tmp_path / "a").data_check.inputs == load(tmp_path / "b").data_check.inputs
    write_study(tmp_path / "b", mrna="gene|A|C\ng|1|2\n")
    assert (
        load(tmp_path / "a").data_check.inputs["mrna.tsv"]
        != load(tmp_path / "b").data_check.inputs["mrna.tsv"]
    )


def test_covariates_are_parsed_and_validated(tmp_path):
    write_study(tmp_path, clinical=CLINICAL)
    clinical = load(tmp_path, covariates=["age", "stage", "grade"]).patients.clinical
    np.testing.assert_array_equal(clinical["age"], [50.5, np.nan, np.nan, 71])
    assert clinical["stage"].tolist() == ["1", "1", None, "4s"]
    assert clinical["grade"].dtype == float
    coded = load(tmp_path, categorical=["grade"], covariates=["grade"]).patients.clinical
    assert coded["grade"].tolist() == ["1", None, None, "2"]
    assert_load_raises("'stag' is not in .*Choose from 'stage'", tmp_path, covariates=["stag"])
    assert_load_raises(
        "shares no patient ID", write_study(tmp_path, clinical="id|age\nX|1\nY|2\n"), covariates=["age"]
    )
    assert_load_raises(
        "two values of 'age'", write_study(tmp_path, clinical="id|age\nA|1\nA|2\n"), covariates=["age"]
    )


def test_text_cell_in_numeric_covariate_is_rejected(tmp_path):
    ages = "".join(f"X{age}|{age}\n" for age in range(40, 60))
    assert_load_raises(
        "'age' of A: 'old'", write_study(tmp_path, clinical=f"id|age\n{ages}A|old\n"), covariates=["age"]
    )


@pytest.mark.parametrize("name", ["time", "pfs", "OS_MONTHS", "vital_status", "days_to_last_followup", "EFS"])
def test_outcome_is_rejected_as_covariate(tmp_path, name):
    assert_load_raises("is an outcome", write_study(tmp_path, clinical=CLINICAL), covariates=[name])


def test_configured_outcome_column_is_rejected_as_covariate_or_feature(tmp_path):
    write_study(tmp_path, survival="id|t1|e1\nA|1|1\nB|2|1\n")
    columns = {"time_column": "t1", "event_column": "e1"}
    assert_load_raises("is an outcome", tmp_path, **columns, covariates=["T1"])
    assert_load_raises(
        "holds outcomes", write_study(tmp_path, survival=None, mrna="id|g|t1\nA|1|1\nB|2|2\n"), **columns
    )


def test_simulated_view_selection_preserves_values():
    dataset = {"n_patients": 30, "features": {"b": 4, "gone": 0, "a": 3, "c": 2}}
    full = load("simulated", **dataset).patients
    subset = load("simulated", **dataset, views=["a", "b"], covariates=["sex"]).patients
    assert (list(full.views), list(full.clinical)) == (["b", "a", "c"], [])
    assert (list(subset.views), list(subset.clinical)) == (["b", "a"], ["sex"])
    np.testing.assert_array_equal(subset.views["a"], full.views["a"])


@pytest.mark.parametrize(
    "view", ["gene|N1\ng1|1\ng2|NA\ng3|3\n", "id|g1|g2|g3\nN1|1||3\n", "N1\ng1|1\ng2|NA\ng3|3\n"]
)
def test_single_new_patient_without_outcomes_is_loaded(tmp_path, view):
    write_study(tmp_path, survival=None, mrna=view, clinical="id|grade\nN1|2.0\n")
    data_settings = build_settings(tmp_path, views=["mrna"], covariates=["grade"])
    study = read_new_patients(data_settings, {"mrna": np.array(["g1", "g2"])}, ["grade"])
    assert (list(study.patients.ids), study.outcomes) == (["N1"], None)
    np.testing.assert_array_equal(study.patients.views["mrna"], [[1, np.nan, 3]])
    assert study.patients.clinical["grade"].tolist() == ["2"]
    assert "1 patient, no outcomes" in study.data_check.short


def test_new_patients_may_have_partial_outcomes(tmp_path):
    write_study(tmp_path, survival="id|time|event\nB|5|0\nC||1\nZ|3|1\n")
    study = read_new_patients(build_settings(tmp_path), {"mrna": ["g1"]}, [])
    assert list(study.patients.ids) == list("ABCD")
    np.testing.assert_array_equal(study.outcomes.time, [np.nan, 5, np.nan, np.nan])
    other_ids = read_new_patients(build_settings(tmp_path), {"mrna": ["ENSG1"]}, [])
    assert list(other_ids.patients.features["mrna"]) == ["g1", "g2"]


def test_clinical_table_with_only_ids_is_accepted(tmp_path):
    assert len(load(write_study(tmp_path, clinical="patient\nA\nB\nC\nD\n"))) == 4


def test_saved_splits_are_aligned_by_id_and_validated(tmp_path):
    path = tmp_path / "splits.csv"
    path.write_text("id,s1,s2,s3\nC,test,train,x\nA,train,Test,train\nZ,test,test,test\nB,train,train,test\n")
    ids = np.array(list("ABC"))
    assert read_splits(path, ids, 2).tolist() == [[False, False, True], [True, False, False]]
    for patient_ids, n, message in (
        ("ABC", 9, "'s3' of C: 'x'"),
        ("ABD", 1, "is missing 1 patient.*'D'"),
        ("AB", 1, "both"),
    ):
        with pytest.raises(MdjlError, match=message):
            read_splits(path, np.array(list(patient_ids)), n)
