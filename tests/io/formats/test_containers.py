"""R data files, polars frames, AnnData, workbooks and GDC carts."""

import bz2
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import Cohort, load
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.identifiers.sample_types import Rank, classify_labels
from mdjl_cli.io.tables import read_frame
from tests.io.studies import SyntheticTrial, assert_load_raises

R_SCRIPT = """
genes <- as.matrix(read.csv("mrna.csv", row.names = 1))
outcomes <- read.csv("survival.csv")
dir.create("study")
saveRDS(genes, "study/mrna.rds")
save(outcomes, file = "study/survival.RData", compress = "xz")
cohort <- data.frame(ID = outcomes$patient, OS.time = outcomes$time, OS = outcomes$event, t(genes))
rownames(cohort) <- NULL
cohorts <- list(Dataset1 = cohort, Dataset2 = cohort[cohort$OS.time > 500, ])
save(cohorts, file = "mime.Rdata", compress = "bzip2")
types <- data.frame(
  id = c("a", "\\u00e9"), stage = factor(c("II", NA), c("I", "II")), day = as.Date(c("2020-02-03", NA)),
  flag = c(TRUE, NA), count = c(NA, 2L), x = c(0.5, NA), x = c(NA, "b"), check.names = FALSE
)
saveRDS(types, "types.rds", compress = FALSE, version = 2)
saveRDS(1:3, "vector.rds")
"""


@pytest.fixture(scope="module")
def r_trial(tmp_path_factory):
    if shutil.which("Rscript") is None:
        pytest.skip("R is not installed")
    trial = SyntheticTrial(tmp_path_factory.mktemp("r"))
    (trial.directory / "write.R").write_text(R_SCRIPT)
    subprocess.run(["Rscript", "write.R"], cwd=trial.directory, check=True)
    return trial


def test_r_matrix_and_data_frame_are_read(r_trial):
    r_trial.assert_round_trip("study")


def test_r_list_of_cohorts_requires_a_selection(r_trial):
    path = r_trial.directory / "mime.Rdata"
    assert_load_raises(r"'cohorts\$Dataset1', 'cohorts\$Dataset2'. Select one with dataset.sheet", path)
    r_trial.assert_round_trip(path, sheet="Dataset1")
    assert load(path, sheet="cohorts$Dataset2").time.to_dict() == r_trial.time[r_trial.time > 500].to_dict()


def test_r_column_types_and_repeated_names_are_preserved(r_trial):
    frame = read_frame(r_trial.directory / "types.rds")
    assert list(frame.columns) == ["id", "stage", "day", "flag", "count", "x", "x"]
    assert frame.to_numpy().tolist() == [
        ["a", "II", "2020-02-03", "True", "", "0.5", ""],
        ["é", "", "", "", "2", "", "b"],
    ]
    assert_load_raises("holds no data frame or matrix", r_trial.directory / "vector.rds")


def test_rds_written_without_r_is_read(trial):
    import rdata

    table = trial.outcomes.join(trial.genes).reset_index().set_axis(pd.RangeIndex(1, 41))
    rdata.write_rds(trial.directory / "cohort.rds", table)
    trial.assert_round_trip("cohort.rds")


def test_bzip2_text_is_read(trial):
    path = trial.directory / "mrna.csv"
    path.rename(path.with_suffix(".csv.bz2")).write_bytes(bz2.compress(trial.genes.to_csv().encode()))
    trial.assert_round_trip()


def test_polars_frames_are_joined_by_their_id_column(trial):
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(trial.outcomes.assign(age=np.arange(40, 80)).reset_index())
    views = {"mrna": polars.from_pandas(trial.genes[::-1].reset_index()).lazy()}
    for cohort in (
        Cohort(
            views,
            table.select("patient", "time"),
            table.select("event", "patient"),
            table.select("patient", "age"),
        ),
        Cohort(views, table["time"], table["event"], table, covariates=["age"]),
    ):
        assert cohort.time.to_dict() == trial.time.to_dict()
        assert cohort.clinical.to_dict("list") == {"age": list(range(40, 80))}
        np.testing.assert_allclose(cohort.views["mrna"], trial.genes, rtol=1e-6)
    with pytest.raises(MdjlError, match="time must have patient IDs"):
        Cohort(views, table["time"].reverse(), table["event"], table)
    numbered = polars.from_pandas(trial.genes.assign(code=range(100, 140)))
    with pytest.raises(MdjlError, match="no column of patient IDs"):
        Cohort({"mrna": numbered})
    assert Cohort({"mrna": numbered}, id_column="code").views["mrna"].index[0] == "100"


def test_anndata_raw_and_obs_columns_with_a_colon_are_read(trial):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(trial.genes, trial.outcomes.assign(**{"age:ch1": np.arange(40, 80)}))
    data.raw = data.copy()
    cohort = load(data[:, :3].copy(), measure="raw", covariates="age:ch1")
    np.testing.assert_allclose(cohort.views["mrna"], trial.genes, rtol=1e-6)
    assert cohort.clinical.iloc[:, 0].tolist() == list(range(40, 80))


def test_workbook_with_a_small_second_table_requires_a_sheet(trial):
    with pd.ExcelWriter(trial.save(mrna=None).directory / "mrna.xlsx") as workbook:
        pd.DataFrame({"note": ["exported", "checked"], "by": "lab"}).to_excel(
            workbook, sheet_name="notes", index=False
        )
        trial.genes.to_excel(workbook, sheet_name="all")
    trial.assert_round_trip()
    with pd.ExcelWriter(trial.directory / "mrna.xlsx", mode="a") as workbook:
        trial.genes.iloc[:, :2].to_excel(workbook, sheet_name="final")
    trial.assert_load_raises("all, final. Select one with dataset.sheet")


@pytest.mark.parametrize(
    "label", ["Next Generation Cancer Model", "Expanded Next Generation Cancer Model", "3D Neurosphere"]
)
def test_gdc_cultured_models_are_not_tumours(label):
    assert classify_labels(["Tumor", "Primary", label]) == Rank.CULTURE


def test_gdc_measure_of_mrna_leaves_mirna_at_its_default(trial):
    entries = []
    for patient, values in trial.genes.iterrows():
        for kind, columns in (
            ("Gene", ["unstranded", "fpkm_uq_unstranded"]),
            ("miRNA", ["read_count", "other"]),
        ):
            name = f"{patient}.{kind}.tsv"
            pd.DataFrame(dict(zip(columns, [values, 2 * values], strict=True))).to_csv(
                trial.directory / name, sep="\t"
            )
            entries.append([name, f"{kind} Expression Quantification", patient, f"{patient}-1"])
    sheet = pd.DataFrame(entries, columns=["File Name", "Data Type", "Case ID", "Sample ID"])
    views = load(
        trial.save(mrna=None, index=False, gdc_sample_sheet=sheet).directory, measure="fpkm_uq_unstranded"
    ).views
    np.testing.assert_allclose(views["mrna"], 2 * trial.genes, rtol=1e-6)
    np.testing.assert_allclose(views["mirna"], trial.genes, rtol=1e-6)
