"""MaxQuant, Olink, long tables and deconvolution results."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.io.load import read_new_patients
from tests.io.studies import build_settings


def save_protein_groups(trial, rename=str):
    intensities = pd.concat(
        [trial.genes, trial.generate_noise(trial.genes.index, 3).add_prefix("X")], axis=1
    ).T
    table = pd.concat(
        [
            pd.DataFrame({"Peptide counts (all)": "5;2", "Score": 7, "Intensity": 9}, intensities.index),
            (2 * intensities).add_prefix("Intensity "),
            intensities.add_prefix("LFQ intensity "),
        ],
        axis=1,
    )
    for protein, flag in zip(
        table.index[-3:], ["Reverse", "Potential contaminant", "Only identified by site"], strict=True
    ):
        table[flag] = np.where(table.index == protein, "+", "")
    return trial.save(mrna=None, proteins=table.rename_axis(rename("Protein IDs")).rename(columns=rename))


@pytest.mark.parametrize("rename", [str, lambda name: name.replace(" ", ".")])
def test_maxquant_requires_a_measure_and_excludes_flagged_rows(trial, rename):
    save_protein_groups(trial, rename).assert_load_raises("'Intensity', 'LFQ.intensity'.*dataset.measure")
    report = trial.assert_round_trip(measure="LFQ intensity").data_check.long
    assert "1 protein group flagged in 'Reverse', excluded (dataset.trust" in report
    view = load(trial.directory, measure="intensity", trust=["XG0", rename("Potential contaminant")]).views[
        "proteins"
    ]
    assert list(view.columns[-2:]) == ["XG0", "XG1"]
    np.testing.assert_allclose(view.iloc[:, :12], 2 * trial.genes, rtol=1e-6)


def test_maxquant_zeros_are_missing_values(trial):
    trial.genes.iloc[3, 2] = 0
    save_protein_groups(trial).assert_round_trip(measure="LFQ intensity", missing_values={"proteins": []})
    trial.genes.iloc[3, 2] = np.nan
    assert "1 zero" in trial.assert_round_trip(measure="LFQ intensity").data_check.notices[0]


def test_decoy_prefixes_are_excluded_from_any_table(trial):
    view = trial.genes.assign(REV__P1=trial.genes["G0"] ** 2, CON__P2=trial.genes["G1"] ** 2)
    assert "2 rows of decoys" in trial.save(mrna=view.T).assert_round_trip().data_check.long


@pytest.mark.parametrize(
    "statistics", [["P-value", "Correlation", "RMSE"], ["P.value"], ["RMSE", "Absolute score (sig.score)"]]
)
def test_deconvolution_fit_statistics_are_excluded(trial, statistics):
    trial.genes = trial.genes.div(trial.genes.sum(axis=1), axis=0)
    noise = trial.generate_noise(trial.genes.index, len(statistics)).set_axis(statistics, axis=1)
    trial.save(mrna=trial.genes.join(noise).rename_axis("Mixture"))
    assert "deconvolution fit statistics" in trial.assert_round_trip().data_check.long
    assert list(load(trial.directory, trust=statistics).views["mrna"].columns[12:]) == statistics


def test_radiomics_features_named_like_statistics_are_kept(trial):
    trial.genes.columns = ["Correlation", "Mean", "Median", "Sum", *trial.genes.columns[4:]]
    trial.save(mrna=trial.genes).assert_round_trip()


def melt_genes(trial, sample="patient", feature="gene", value="value"):
    return trial.genes.rename_axis(index=sample, columns=feature).stack().rename(value).reset_index()


@pytest.mark.parametrize(
    "names", [("patient", "gene", "value"), ("Sample_Id", "Hugo_Symbol", "TPM"), ("who", "what", "level")]
)
@pytest.mark.parametrize("by_feature", [False, True])
def test_long_table_is_pivoted(trial, names, by_feature):
    trial.genes.iloc[5, 7] = np.nan
    table = melt_genes(trial, *names).dropna()
    if by_feature:
        table = table.sort_values(names[1], key=lambda genes: genes.str[1:].astype(int)).iloc[:, [1, 2, 0]]
    trial.save(mrna=table, index=by_feature).assert_round_trip()


def test_total_row_of_a_long_table_is_not_a_feature(trial):
    table = melt_genes(trial)
    table.loc[len(table)] = ["Total", "", table["value"].sum()]
    cohort = trial.save(mrna=table, index=False).assert_round_trip()
    assert cohort.as_read.patients.views["mrna"].shape == (40, 12)


def test_long_table_with_outcomes_is_a_whole_cohort(trial):
    table = melt_genes(trial, value="level").join(trial.outcomes, on="patient")
    trial.save(mrna=None, survival=None).save(cohort=table, index=False).assert_round_trip("cohort.csv")


def test_long_table_with_several_measures_requires_one(trial):
    table = melt_genes(trial, value="tpm").assign(counts=lambda rows: 3 * rows["tpm"], plate=1)
    trial.save(mrna=table, index=False).assert_load_raises(
        "values 'tpm', 'counts'. Choose one with dataset.measure"
    )
    trial.assert_round_trip(measure="tpm")


def test_long_table_with_repeated_pairs_requires_a_policy(trial):
    table = melt_genes(trial)
    repeated = pd.concat([table.assign(value=table["value"] + offset) for offset in (-0.5, 0.5)])
    trial.save(mrna=repeated, index=False).assert_load_raises("several samples of unknown type")
    trial.assert_round_trip(several_samples="mean")
    typed = pd.concat([table.assign(value=0.5, tissue="Normal"), table.assign(tissue="Tumor")])
    assert (
        "40 samples excluded by 'tissue'"
        in trial.save(mrna=typed, index=False).assert_round_trip().data_check.long
    )


def test_sample_type_selects_the_rows_of_one_visit(trial):
    table = melt_genes(trial).assign(visit="baseline")
    trial.save(mrna=pd.concat([table.assign(visit="week 6", value=0.5), table]), index=False)
    trial.assert_load_raises("dataset.sample_type")
    trial.assert_round_trip(sample_type="Baseline")


def test_long_table_of_one_new_patient_is_pivoted(trial):
    trial.save(survival=None).save(mrna=melt_genes(trial)[:12], index=False)
    patients = read_new_patients(build_settings(trial.directory), {"mrna": list(trial.genes)}, []).patients
    np.testing.assert_allclose(patients.views["mrna"], trial.genes[:1], rtol=1e-6)


def test_olink_long_export_excludes_controls_and_separates_panels(trial):
    table = melt_genes(trial, "SampleID", "OlinkID", "NPX").assign(SampleType="SAMPLE", QC_Warning="PASS")
    table["Assay"] = table["OlinkID"].replace({"G0": "IL6", "G1": "IL6"})
    table["LOD"] = trial.rng.random(len(table))
    table.loc[:11, "QC_Warning"] = "WARN"
    control_assay = table[::12].assign(Assay="Extension control 1", OlinkID="OID9")
    control_sample = table[:12].assign(SampleID="PC1", SampleType="PLATE_CONTROL")
    trial.save(mrna=pd.concat([table, control_assay, control_sample]), index=False)
    trial.genes = trial.genes.rename(columns={"G0": "IL6|G0", "G1": "IL6|G1"})
    report = trial.assert_round_trip().data_check.long
    for line in (
        "1 control assay excluded",
        "1 sample excluded by 'SampleType'",
        "1 sample with a QC warning",
    ):
        assert line in report


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_olink_wide_export_has_only_samples_and_assays(trial, suffix):
    rows = [
        ["project", "NPX Signature 2"],
        ["NPX data"],
        ["Panel", *["Oncology"] * 14],
        ["Assay", *trial.genes.columns, "QC Warning", "QC Deviation from median"],
        ["Uniprot ID", *(f"P{index}" for index in range(12))],
        ["OlinkID", *(f"OID{index}" for index in range(12))],
        [],
        *([patient, *values, "Pass", 0.01] for patient, values in trial.genes.iterrows()),
        [],
        ["LOD", *[0.3] * 12],
        ["Missing Data freq.", *["2%"] * 12],
        ["Normalization", *["Intensity"] * 12],
    ]
    frame = pd.DataFrame(rows)
    (frame.to_excel if suffix == "xlsx" else frame.to_csv)(
        trial.directory / f"npx.{suffix}", header=False, index=False
    )
    assert "3 rows of assay statistics" in trial.save(mrna=None).assert_round_trip().data_check.long
    new = read_new_patients(
        build_settings(trial.save(survival=None).directory), {"npx": ["G1", "G2"]}, []
    ).patients
    np.testing.assert_allclose(new.views["npx"], trial.genes, rtol=1e-6)
