"""`overwrite=true` replaces what mdjl wrote, and nothing else."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main

COHORT = mdjl.load("simulated", n_patients=50, features={"a": 8})
ARGUMENTS = ["dataset.n_patients=50", "dataset.features={a:8}", "splits.n=2", "workers=1", "report=false"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate_ridge(n_splits, output_dir="out", **settings):
    return mdjl.evaluate(
        COHORT,
        "ridge_cox",
        splits={"n": n_splits},
        workers=1,
        report=False,
        output_dir=output_dir,
        **settings,
    )


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in Path(directory).rglob("[!.]*.*")}


def test_other_settings_need_overwrite():
    evaluate_ridge(3)
    with pytest.raises(mdjl.MdjlError, match="overwrite=true"):
        evaluate_ridge(2)
    evaluate_ridge(2, calibrate=False, overwrite=True)
    evaluate_ridge(2, "fresh", calibrate=False)
    assert list_files("out") == list_files("fresh")
    assert mdjl.open_run("out").record.n_splits == 2


def test_user_files_copies_edits_and_nested_runs_survive():
    evaluate_ridge(3)
    evaluate_ridge(3, "out/nested")
    shutil.copy("out/summary.csv", "out/summary_copy.csv")
    Path("out/splits/notes.txt").write_text("mine")
    Path("out/splits.csv").write_text("edited")
    evaluate_ridge(2, overwrite=True)
    assert Path("out/splits/notes.txt").read_text() == "mine"
    assert Path("out/splits.edited-1.csv").read_text() == "edited"
    assert Path("out/summary_copy.csv").exists()
    assert mdjl.open_run("out/nested").record.n_splits == 3


def test_identical_settings_reuse_the_finished_splits():
    first, second = evaluate_ridge(2), evaluate_ridge(2, overwrite=True)
    assert first.splits["seconds"].tolist() == second.splits["seconds"].tolist()


def test_invalid_settings_delete_nothing():
    evaluate_ridge(3)
    with pytest.raises(mdjl.MdjlError, match="names no view"):
        evaluate_ridge(2, overwrite=True, preprocess={"log": ["absent"]})
    assert mdjl.open_run("out").record.n_splits == 3


def test_another_kind_of_output_is_never_replaced():
    mdjl.fit(COHORT, "ridge_cox", output_dir="out")
    with pytest.raises(mdjl.MdjlError, match="holds a bundle"):
        evaluate_ridge(2, overwrite=True)


def test_a_bundle_is_replaced():
    mdjl.fit(COHORT, "ridge_cox", output_dir="out")
    mdjl.fit(COHORT, "lasso_cox", output_dir="out", overwrite=True)
    assert mdjl.open_bundle("out").bundle.name == "lasso_cox"


def test_a_file_with_a_stored_name_that_mdjl_did_not_write_is_kept():
    Path("out").mkdir()
    Path("out/run.json").write_text("mine")
    with pytest.raises(mdjl.MdjlError, match="did not write"):
        evaluate_ridge(2, overwrite=True)
    assert Path("out/run.json").read_text() == "mine"


def test_a_sweep_removes_the_jobs_that_it_no_longer_has():
    assert main(["train", "-m", "model=ridge_cox", "seed=0,1", *ARGUMENTS, "output_dir=out"]) == 0
    replacement = ["model=lasso_cox", "seed=1,2", "overwrite=true"]
    assert main(["train", "-m", *replacement, *ARGUMENTS, "output_dir=out"]) == 0
    assert sorted(path.name for path in Path("out").glob("seed-*")) == ["seed-1", "seed-2"]
    assert pd.read_csv("out/summary.csv")["model"].tolist() == ["lasso_cox"] * 2
