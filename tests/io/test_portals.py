"""Files in the formats that the data portals distribute, and the example YAML files."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.io.saved_splits import read_splits
from tests.io.studies import VIEW, assert_load_raises, write_study

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def count_patients_and_events(cohort):
    return len(cohort.time), int(cohort.event.sum())


def copy_example(name, directory):
    return Path(shutil.copy(EXAMPLES / f"{name}.yaml", directory))


def test_cbioportal_selects_the_least_processed_profile_per_view(tmp_path):
    patients = (
        "#Patient\tStatus\tMonths\nPATIENT_ID\tOS_STATUS\tOS_MONTHS\nP1\t1:DECEASED\t3\nP2\t1:DECEASED\t4\n"
    )
    samples = "PATIENT_ID\tSAMPLE_ID\tGRADE\nP1\tA\tG1\nP2\tC\tG2\n"
    for name, kind, datatype, text in [
        ("patient", "CLINICAL", "PATIENT_ATTRIBUTES", patients),
        ("sample", "CLINICAL", "SAMPLE_ATTRIBUTES", samples),
        ("mrna_z", "MRNA_EXPRESSION", "Z-SCORE", VIEW + "g3\t1\t2\t3\t4\n"),
        ("mrna", "MRNA_EXPRESSION", "CONTINUOUS", VIEW),
        ("mirna", "MRNA_EXPRESSION", "Z-SCORE", VIEW),
        ("fusions", "STRUCTURAL_VARIANT", "SV", "anything"),
        ("cna", "COPY_NUMBER_ALTERATION", "DISCRETE", None),
    ]:
        meta = f"genetic_alteration_type: {kind}\ndatatype: {datatype}\nstable_id: {name}\n"
        (tmp_path / f"meta_{name}.txt").write_text(f"{meta}data_filename: data_{name}.txt\n")
        if text:
            (tmp_path / f"data_{name}.txt").write_text(text)
    cohort = load(tmp_path, covariates=["grade"])
    assert list(cohort.patients.views) == ["mirna", "mrna"]
    assert cohort.patients.views["mrna"].tolist() == [[1, 5], [3, 6]]
    assert cohort.patients.clinical["grade"].tolist() == ["g1", "g2"]
    for name in ("mrna_z", "fusions", "cna"):
        assert f"data_{name}.txt: skipped" in cohort.data_check.long


def test_cbioportal_kirc_has_the_expected_counts(real_data):
    cohort = load(real_data / "native/cbioportal/kirc_tcga_pan_can_atlas_2018")
    assert (count_patients_and_events(cohort), list(cohort.patients.views), cohort.outcomes.unit) == (
        (455, 159),
        ["protein"],
        "months",
    )


def test_xena_example_yaml_loads(real_data, tmp_path):
    shutil.copytree(
        real_data / "native/xena/tcga_hub_KIRC", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    tmp_path.chmod(0o700)
    clinical = pd.read_csv(tmp_path / "KIRC_clinicalMatrix.gz", sep="\t").rename(
        columns={"sampleID": "sample"}
    )
    clinical[["sample", "_PATIENT", "OS", "OS.time"]].to_csv(
        tmp_path / "KIRC_survival.txt", sep="\t", index=False
    )
    cohort = load(copy_example("xena", tmp_path), covariates=["age_at_initial_pathologic_diagnosis"])
    assert "in every view: 238 (72 deaths)" in cohort.data_check.long
    assert 200 < len(cohort.time) <= 238
    assert np.isnan(cohort.patients.views["mirna"]).mean(axis=1).max() <= 0.2


def test_firehose_example_yaml_matches_pandas(real_data, tmp_path):
    for path in (real_data / "native/firehose").iterdir():
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path, filter="data")
    cohort = load(copy_example("firehose", tmp_path), covariates=["years_to_birth", "pathologic_stage"])
    patient = cohort.patients.ids[0]
    view = pd.read_csv(next(tmp_path.glob("*/*.data.txt")), sep="\t", header=[0, 1], index_col=0)
    expected = (
        view.xs("reads_per_million_miRNA_mapped", axis=1, level=1).filter(like=f"{patient}-01").iloc[:, 0]
    )
    np.testing.assert_allclose(
        cohort.patients.views["mirna"][0], expected[cohort.patients.features["mirna"]], 1e-6
    )
    clinical = pd.read_csv(next(tmp_path.glob("*/*picked.txt")), sep="\t", index_col=0).T
    clinical = clinical.rename(index=str.upper).loc[cohort.patients.ids]
    np.testing.assert_array_equal(cohort.event, clinical["vital_status"] == "1")
    days = clinical["days_to_death"].astype(float).fillna(clinical["days_to_last_followup"].astype(float))
    np.testing.assert_array_equal(cohort.time, days)
    assert_load_raises("read_count.*dataset.measure", tmp_path / "firehose.yaml", measure="other")


def test_linkedomics_example_yaml_matches_pandas(real_data, tmp_path):
    """The example view and outcomes cover different patients, so the view's columns are relabelled."""
    directory = real_data / "native/linkedomics"
    clinical = pd.read_csv(shutil.copy(directory / "HS_CPTAC_ACC_CLI.tsi", tmp_path), sep="\t", index_col=0).T
    view = pd.read_csv(directory / "miRNA.cct.gz", sep="\t", index_col=0).iloc[:, : len(clinical)]
    view.set_axis(clinical.index, axis=1).to_csv(tmp_path / "ACC_miRNA.cct.gz", sep="\t")
    cohort = load(copy_example("linkedomics", tmp_path), covariates=["years_to_birth"])
    expected = (
        clinical[["overall_survival", "status"]].apply(pd.to_numeric, errors="coerce").dropna().sort_index()
    )
    np.testing.assert_array_equal(np.c_[cohort.time, cohort.event], expected)


@pytest.mark.parametrize(
    ("file", "dataset", "covariate", "expected"),
    [
        ("geo/GSE62564_series_matrix.txt", {}, "sex", (498, 105)),
        ("xena/gdc_hub_LUAD/TCGA-LUAD.survival.tsv", {}, None, (509, 183)),
        ("cbioportal/nbl_target/data_clinical_patient.txt", {}, "inss_stage", (1072, 397)),
        ("cbioportal/study_es_0_testfixture/data_clinical_patients.txt", {}, None, (808, 87)),
        ("gdc/clinical_lihc.tsv.gz", {}, "age_at_diagnosis", (376, 132)),
        ("biotab/clinical_patient_brca.txt.gz", {}, "age_at_diagnosis", (1095, 104)),
        ("icgc/donor.tsv", {}, "donor_sex", (40, 8)),
        ("linkedomics/HS_CPTAC_HNSCC_CLI.tsi", {"event_column": "overall_free_status"}, "age", (104, 16)),
    ],
)
def test_portal_outcome_tables_have_the_expected_counts(
    real_data, tmp_path, file, dataset, covariate, expected
):
    """The expected counts were computed with pandas, from the columns named by each portal."""
    shutil.copy(real_data / "native" / file, tmp_path / "survival.txt")
    cohort = load(tmp_path, **dataset, views=[], covariates=[covariate] if covariate else [])
    assert count_patients_and_events(cohort) == expected


def test_real_gdc_cart_and_maf_match_pandas(real_data):
    cart = real_data / "native/gdc/cart"
    cohort = load(cart)
    sheet = pd.read_csv(next(cart.glob("gdc_sample_sheet*")), sep="\t")
    tumours = sheet[(sheet["Sample Type"] == "Primary Tumor") & sheet["Case ID"].isin(cohort.patients.ids)]
    assert len(tumours) == len(cohort) == 37
    for _, entry in tumours.iterrows():
        read_counts = pd.read_csv(
            cart / entry["File ID"] / entry["File Name"], sep="\t", header=1, index_col=0
        )
        assert cohort.views["mrna"].loc[entry["Case ID"]].to_dict() == read_counts["unstranded"][1:].to_dict()
    mutations = load(real_data / "native/maf").views["mutations"]
    calls = pd.read_csv(real_data / "native/maf/mutations.maf.gz", sep="\t").query("Hugo_Symbol == 'NPM1'")
    assert set(mutations.index[mutations["NPM1"] == 1]) == set(calls["Tumor_Sample_Barcode"]) & set(
        mutations.index
    )


def test_every_real_cohort_loads_with_all_its_covariates(real_data):
    for directory in sorted([*real_data.glob("independent/*"), *real_data.glob("external/*")]):
        clinical = directory / "clinical.tsv"
        covariates = pd.read_csv(clinical, sep="\t").columns[1:] if clinical.exists() else []
        outcomes = pd.read_csv(directory / "survival.tsv", sep="\t", index_col=0).rename(index=str)
        cohort = load(directory, covariates=covariates)
        assert len(cohort) >= 0.9 * len(outcomes)
        np.testing.assert_array_equal(np.c_[cohort.time, cohort.event], outcomes.loc[cohort.patients.ids])


def test_command_line_overrides_the_dataset_yaml(tmp_path):
    path = write_study(tmp_path) / "my study.yml"
    path.write_text("survival: survival.tsv\ntime_unit: days\nviews: {rna: {file: mrna.tsv}}\n")
    assert (load(path).name, load(path).outcomes.unit) == ("my study", "days")
    assert load(path, time_unit="Years", event_value=None).outcomes.unit == "years"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gbm", (166, 154)),
        ("kirc", (305, 86)),
        ("hnsc", (410, 195)),
        ("lihc", (327, 110)),
        ("seqc_nb", (249, 54)),
    ],
)
def test_benchmark_cohorts_have_the_expected_counts_and_splits(real_data, name, expected):
    directory = real_data / "cohorts" / name
    cohort = load(directory, covariates=["age", "sex"])
    assert count_patients_and_events(cohort) == expected
    saved = pd.read_csv(directory / "splits.tsv", sep="\t", index_col=0).loc[cohort.patients.ids]
    np.testing.assert_array_equal(
        read_splits(directory / "splits.tsv", cohort.patients.ids, 99), saved.T == "test"
    )


@pytest.mark.parametrize(("name", "patients"), [("hnsc", 410), ("blca", 369)])
def test_partial_view_excludes_patients_unless_keep_incomplete_is_set(real_data, tmp_path, name, patients):
    for file in ("survival.tsv", "mirna.tsv.gz", "partial/rppa.tsv.gz"):
        shutil.copy(real_data / "cohorts" / name / file, tmp_path)
    measured = pd.read_csv(tmp_path / "rppa.tsv.gz", sep="\t", index_col=0).columns
    assert set(load(tmp_path).patients.ids) == set(measured)
    all_patients = load(tmp_path, keep_incomplete=True).patients
    assert np.isnan(all_patients.views["rppa"]).all(axis=1).sum() == patients - len(measured)
