"""Roles with several files, GEO's formats, and rows of totals."""

import gzip

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from tests.io.studies import SyntheticTrial


def test_outcomes_in_several_files_of_a_directory_are_all_read(trial):
    outcomes = trial.outcomes.assign(age=np.arange(40, 80))
    trial.save(survival=None, survival_a=outcomes[:25], survival_b=outcomes[25:])
    assert trial.assert_round_trip(covariates="age").clinical["age"].tolist() == list(range(40, 80))


@pytest.mark.parametrize(
    "entry", ["[a.csv, b.csv]", "'?.csv'", "{file: [a.csv, b.csv]}", "[a.csv, {file: b.csv}]"]
)
@pytest.mark.parametrize("split_axis", ["patients", "features"])
def test_yaml_roles_take_several_files(trial, entry, split_axis):
    genes = trial.genes
    first, second = (
        (genes[:9], genes.iloc[9:, ::-1])
        if split_axis == "patients"
        else (genes.iloc[:, :5], genes.iloc[::-1, 5:])
    )
    trial.save(a=first.T, b=second, os1=trial.outcomes[:15], os2=trial.outcomes[15:])
    (trial.directory / "study.yaml").write_text(f"survival: os*.csv\nviews: {{mrna: {entry}}}")
    trial.assert_round_trip("study.yaml")


def test_follow_up_in_several_files_is_concatenated(trial):
    outcomes = {
        "vital_status": trial.select_by_event("Dead", "Alive"),
        "days_to_death": trial.time.where(trial.dead),
    }
    visits = trial.time[~trial.dead].to_frame("days_to_last_followup")
    trial.save(
        survival=outcomes | {"days_to_last_followup": trial.select_by_event("", 1)},
        v1=visits[:9],
        v2=visits[9:],
    )
    (trial.directory / "study.yaml").write_text(
        "survival: survival.csv\nfollow_up: v?.csv\nviews: {mrna: mrna.csv}"
    )
    trial.assert_round_trip("study.yaml")
    trial.save(v2=visits[9:].add_suffix("_2")).assert_load_raises(
        "differ in their columns", dataset={"path": str(trial.directory / "study.yaml")}
    )


def write_series_matrix(path, trial, rows, characteristics=()):
    fields = [[f"{name}: {value}" for value in column[rows]] for name, column in trial.outcomes.items()]
    fields += [[text] * len(fields[0]) for text in characteristics]
    lines = [
        ["!Sample_geo_accession", *trial.genes.index[rows]],
        *(["!Sample_characteristics_ch1", *cells] for cells in fields),
    ]
    values = trial.genes[rows].T.rename_axis("ID_REF").to_csv(sep="\t")
    path.write_text("".join("\t".join(cells) + "\n" for cells in lines) + values)


def test_series_matrix_per_platform_keeps_all_outcomes_and_its_own_probe_map(trial):
    directory = trial.save(survival=None, mrna=None).directory
    for platform, rows in (("GPL1", slice(25)), ("GPL12", slice(25, 40))):
        write_series_matrix(directory / f"GSE1-{platform}_series_matrix.txt", trial, rows)
        symbols = pd.Series(
            [f"{platform}{probe}" for probe in trial.genes], trial.genes.columns, name="Symbol"
        )
        symbols.to_csv(directory / f"{platform}.txt", sep="\t")
    cohort = load(directory, keep_incomplete=True)
    assert cohort.time.to_dict() == trial.time.to_dict()
    assert sorted(view.columns[0] for view in cohort.views.values()) == ["GPL12G0", "GPL1G0"]
    (directory / "study.yaml").write_text("survival: '*matrix.txt'\nviews: {mrna: '*matrix.txt'}")
    trial.assert_round_trip("study.yaml")


def test_repeated_characteristics_and_an_id_field_are_all_kept(trial):
    path = trial.save(survival=None, mrna=None).directory / "GSE1_series_matrix.txt"
    write_series_matrix(path, trial, slice(40), ["drug: a", "drug: b", "id: x", "site: c", "site: c"])
    cohort = trial.assert_round_trip()
    assert list(cohort.time.index) == list(trial.time.index)
    assert cohort.patients.metadata.iloc[0].to_dict() == {
        "drug_1": "a",
        "drug_2": "b",
        "id:ch1": "x",
        "site": "c",
    }


def build_soft_text(trial, platforms):
    lines = ["^DATABASE = GeoMiame", "^SERIES = GSE1", "!Series_type = Expression profiling by array"]
    for platform in sorted(set(platforms)):
        lines += [
            f"^PLATFORM = {platform}",
            "#ID = probe",
            "!platform_table_begin",
            "ID\tGB_ACC\tGene Symbol",
        ]
        lines += [*(f"{gene}_at\tNM_1\t{gene}" for gene in trial.genes), "!platform_table_end"]
    for index, (patient, values) in enumerate(trial.genes.iterrows()):
        lines += [
            f"^SAMPLE = {patient}",
            f"!Sample_title = tumor {index}",
            f"!Sample_platform_id = {platforms[index]}",
        ]
        lines += [
            f"!Sample_characteristics_ch1 = {name}: {value}"
            for name, value in trial.outcomes.loc[patient].items()
        ]
        rows = [f"{gene}_at\t{value}\tP" for gene, value in values.items()]
        lines += [
            "!sample_table_begin",
            "ID_REF\tVALUE\tABS_CALL",
            *rows[:: -1 if index % 2 else 1],
            "!sample_table_end",
        ]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_family_soft_file_gives_outcomes_and_genes(trial, newline):
    path = trial.save(survival=None, mrna=None).directory / "GSE1_family.soft.gz"
    text = build_soft_text(trial, ["GPL1"] * 40).replace("\n", newline)
    path.write_bytes(gzip.compress(text.encode()))
    assert list(trial.assert_round_trip().views) == list(trial.assert_round_trip(path.name).views) == ["mrna"]
    assert load(path, platform="none").views["mrna"].columns[0] == "G0_at"
    path.write_text(text[:-40])
    trial.assert_load_raises("corrupt or truncated")
    path.write_text(build_soft_text(trial, ["GPL1"] * 25 + ["GPL2"] * 15))
    trial.assert_load_raises("'GPL1', 'GPL2'. Select one with dataset.sheet")
    np.testing.assert_allclose(
        load(path, sheet="GPL2").views["mrna"][trial.genes.columns], trial.genes[25:], rtol=1e-6
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_patients_named_like_summaries_are_kept(tmp_path, transposed):
    trial = SyntheticTrial(
        tmp_path, ["SUM", *(f"K{number}" for number in range(36)), "Mean", "Median", "Total"]
    )
    trial.save(mrna=trial.genes.T if transposed else trial.genes).assert_round_trip()
    assert len(load(trial.save(survival=None).directory)) == 40


def test_outdated_total_with_its_label_in_the_last_column_is_excluded(trial):
    total = pd.DataFrame({"time": [trial.time.sum() + 900], "event": [17], "patient": ["Total"]})
    trial.save(index=False, survival=pd.concat([total[:0], trial.outcomes.reset_index(), total]))
    assert trial.assert_round_trip().data_check.flow == [("found in the files", 40)]


def test_clinical_rows_that_start_with_a_summary_name_are_kept(trial):
    resection = np.resize(["Total", "Subtotal", "None"], 40)
    clinical = pd.DataFrame({"resection": resection, "patient": trial.genes.index, "smoker": 1})
    cohort = trial.save(index=False, clinical=clinical).assert_round_trip(covariates="resection")
    assert cohort.clinical["resection"].tolist() == resection.tolist()


@pytest.mark.parametrize("transposed", [False, True])
def test_totals_over_patients_are_excluded_and_counted(trial, transposed):
    def append_summaries(table, decimals):
        table = pd.concat([table, table.agg(["sum", "mean", "median"]).round(decimals)]).rename_axis(
            "patient"
        )
        return table.T if transposed else table

    trial.save(survival=append_summaries(trial.outcomes, 1), mrna=append_summaries(trial.genes, 2))
    check = trial.assert_round_trip().data_check
    assert check.flow == [("found in the files", 40)]
    assert "survival.csv: 3 rows of totals or averages" in check.long
    assert "of totals or averages over patients" in check.long
    assert "mean" in load(trial.save(survival=None).directory, trust="mean").patients.ids
