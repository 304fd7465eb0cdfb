import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from lifelines.utils import concordance_index

from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.settings.overrides import format_override
from tests.cli.commands import (
    FAST_RUN,
    MDJL_COMMAND,
    SMALL_COHORT,
    get_fit_mtimes,
    read_csv_without_timings,
    run_process,
    write_cohort,
)

SUMMARY_COLUMNS = (
    "dataset model n_patients n_events n_splits c_index_mean c_index_sd c_index_low c_index_high"
)


def test_default_run_writes_documented_files(mdjl):
    assert "simulated" in mdjl("train", *SMALL_COHORT, "epochs=2", "splits.n=3", "workers=1")
    (directory,) = Path("outputs").iterdir()
    summary, splits, predictions = (
        pd.read_csv(directory / f"{n}.csv") for n in ("summary", "splits", "predictions")
    )
    assert {*SUMMARY_COLUMNS.split(), "logrank_p", "hazard_ratio"} <= set(summary)
    assert {"split", "n_train", "n_test", "c_index", "logrank_p", "hazard_ratio", "seconds"} <= set(splits)
    assert list(predictions)[:6] == ["split", "patient", "time", "event", "risk", "group"]
    expected = [
        concordance_index(rows.time, -rows.risk, rows.event) for _, rows in predictions.groupby("split")
    ]
    assert splits.c_index.tolist() == pytest.approx(expected)
    assert (summary.logrank_p[0] > 0.05) == (summary.hazard_ratio_low[0] < 1 < summary.hazard_ratio_high[0])
    for name in (
        "report.html",
        "config.yaml",
        "data_check.txt",
        "figures/kaplan_meier.png",
        "figures/c_index.pdf",
    ):
        assert (directory / name).stat().st_size
    assert not (directory / "survival.csv").exists()  # a network is not calibrated by default


def test_calibration_does_not_change_network_risks(mdjl):
    for flag in ("true", "false"):
        mdjl("train", *FAST_RUN, "model=deepsurv", f"calibrate={flag}", f"output_dir={flag}")
    assert read_csv_without_timings("true/predictions.csv") == read_csv_without_timings(
        "false/predictions.csv"
    )
    assert (pd.read_csv("true/survival.csv").iloc[:, 2:].diff(axis=1).fillna(0) <= 0).all(axis=None)


def test_sweep_jobs_equal_single_runs(mdjl):
    mdjl("train", *FAST_RUN, "model=comd", "fusion.K=5,10", "-m", "fusion.T=2,4", "output_dir=sweep")
    summary = pd.read_csv("sweep/summary.csv")
    assert summary[["fusion.K", "fusion.T"]].to_numpy().tolist() == [[5, 2], [5, 4], [10, 2], [10, 4]]
    assert len({read_csv_without_timings(path) for path in Path("sweep").glob("*/predictions.csv")}) == 4
    mdjl("train", *FAST_RUN, "model=comd", "fusion.K=10", "fusion.T=2", "output_dir=single")
    assert read_csv_without_timings("single/predictions.csv") == read_csv_without_timings(
        "sweep/fusion.K-10_fusion.T-2/predictions.csv"
    )


def test_a_sweep_over_preprocessing_never_reuses_the_wrong_data(mdjl):
    common = ["train", *FAST_RUN, "preprocess.max_features=5"]
    mdjl(*common[:-1], "-m", "model=svm,ridge_cox", "preprocess.max_features=8,5", "output_dir=sweep")
    mdjl(*common, "model=ridge_cox", "output_dir=single")
    assert read_csv_without_timings("single/predictions.csv") == read_csv_without_timings(
        "sweep/model-ridge_cox_preprocess.max_features-5/predictions.csv"
    )


def test_results_do_not_depend_on_workers_or_launcher():
    sweep = ["train", "-m", *FAST_RUN, "model=mdjl_compact,dbn,ensemble", "covariates=[age]"]
    execution_modes = {"one": "workers=1", "two": "workers=2", "submitit": "hydra/launcher=submitit_local"}
    for name, override in execution_modes.items():
        status, output = run_process(*sweep, override, f"output_dir={name}")
        assert status == 0, output
    for table in ("summary.csv", "model-mdjl_compact/predictions.csv", "model-dbn/predictions.csv"):
        assert len({read_csv_without_timings(f"{name}/{table}") for name in execution_modes}) == 1
    assert not list(Path("submitit").glob("model-*/.hydra"))


@pytest.mark.parametrize(("protocol", "n_splits", "n_predictions"), [("five_fold", 5, 51), ("loo", 60, 60)])
def test_dbn_protocols_predict_each_patient_at_most_once(mdjl, protocol, n_splits, n_predictions):
    mdjl(
        "train",
        *SMALL_COHORT,
        "model=svm",
        "workers=1",
        "report=false",
        f"splits={protocol}",
        "output_dir=out",
    )
    predictions = pd.read_csv("out/predictions.csv")
    assert (predictions.split.nunique(), len(predictions)) == (n_splits, n_predictions)
    assert predictions.patient.is_unique
    assert 0 < pd.read_csv("out/summary.csv").accuracy_mean[0] <= 1


def test_covariates_add_the_clinical_baseline(mdjl):
    mdjl("train", "-m", *FAST_RUN, "model=clinical_cox,ridge_cox", "covariates=[age,sex]", "output_dir=out")
    summary = pd.read_csv("out/summary.csv")
    assert summary.clinical_c_index_mean.tolist() == pytest.approx([summary.c_index_mean[0]] * 2)


def test_bic_has_enough_deaths_for_the_classifiers(mdjl, real_data):
    data = "dataset=bic", f"data_dir={format_override(real_data / 'snf')}", "views=[mirna]"
    mdjl("train", "-m", *data, "model=dbn,svm", "epochs=2", "workers=1", "report=false", "output_dir=out")
    assert pd.read_csv("out/summary.csv").n_splits.tolist() == [20, 20]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model=mdlj"], "Choose from: ciad, clinical_cox"),
        (["dataset=gmb"], "gbm"),
        (["fusion.k=5"], "fusion.K"),
        (["fusion.K=5,10"], "Add -m"),
        (["fusion.K=0"], "fusion.K must be an integer of at least 2"),
        (["epochs=0"], "an integer of at least 1"),
        (["splits.test_size=1"], "splits.test_size"),
        (["model.dropout=1"], "below 1"),
        (["model.encoder=[]"], "model.encoder"),
        (["views=[mirna]"], "comd, ridge_cox"),
        (["model=clinical_cox"], "needs covariates"),
        (["dataset.n_patients=5"], "Training needs"),
        (["dataset=folder", "dataset.path=my é"], "Quote"),
        (
            ["dataset.n_patients=200000", "dataset.features={mrna:1,methylation:1,mirna:1}", "splits.n=1"],
            "GB of memory",
        ),
        (["gbm"], "key=value"),
        (["preprocess.use_views=1"], "names no view 1"),
        (["preprocess=1"], "holds several settings"),
        (["model=mkl_cox", "model.penalty=0"], "model.penalty must be a number above 0"),
        (["model=ridge_cox", "model.fold=3"], "model.folds"),
        (["calibrate=maybe"], "true, false or auto"),
        (["splits=groups"], "Missing required setting splits.column="),
        (["subgroups=[er]"], "clinical column er"),
        (["tune=true"], "needs a grid"),
        (["hydra.run.dir=here"], "Use output_dir"),
    ],
)
def test_invalid_setting_prints_one_line_and_writes_nothing(mdjl, arguments, message):
    output = mdjl("train", *arguments, status=1)
    assert message in output
    assert output.count("\n") == 1
    assert not list(Path().iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_gpu_is_rejected(mdjl):
    assert "Use device=cpu" in mdjl("train", "device=cuda", status=1)


@pytest.mark.parametrize("command", ["fit", "check", "report"])
def test_launcher_is_rejected_by_unsupported_commands(mdjl, command):
    assert "runs on this machine" in mdjl(command, "hydra/launcher=slurm", status=1)


def test_cfg_prints_each_job_of_a_sweep_with_its_models_parameters(mdjl):
    jobs = list(yaml.safe_load_all(mdjl("train", "-m", "fusion.K=5,10", "epochs=3", "--cfg", "job")))
    assert [(job["model"]["fusion"]["K"], job["model"]["max_epochs"]) for job in jobs] == [(5, 3), (10, 3)]
    assert jobs[0]["model"]["encoder"] == [512, 128]


def test_a_sweep_without_a_report_writes_tables_only(mdjl):
    mdjl("train", "-m", *FAST_RUN, "model=svm,ridge_cox", "output_dir=out")
    assert {path.suffix for path in Path("out").rglob("[!.]*.*")} == {
        ".csv",
        ".json",
        ".npz",
        ".txt",
        ".yaml",
    }


def test_a_tuned_sweep_is_one_run_that_resumes(mdjl):
    command = (
        "train",
        "-m",
        *FAST_RUN,
        "model=comd",
        "fusion.K=3,9",
        "fusion.T=1,2",
        "tune=true",
        "output_dir=out",
    )
    assert "Chosen within the training patients of 3 splits: fusion.K=" in mdjl(*command)
    tuning = pd.read_csv("out/tuning.csv")
    best = tuning.loc[tuning.groupby("split").inner_c_index.idxmax()]
    assert (len(tuning), best.chosen.all(), tuning.chosen.sum()) == (12, True, 3)
    expected = read_csv_without_timings("out/predictions.csv")
    Path("out/splits/0001.npz").unlink()
    assert "1 fits to do (2 already finished)" in mdjl(*command)
    assert read_csv_without_timings("out/predictions.csv") == expected
    assert "other settings (tune was" in mdjl(*command, "fusion.K=3,8", status=1)


def test_tuning_leaves_other_swept_settings_as_separate_runs(mdjl):
    mdjl("train", "-m", *FAST_RUN, "model=svm,ridge_cox", "seed=0,1", "tune=true", "output_dir=out")
    assert pd.read_csv("out/summary.csv").seed.tolist() == [0, 1]
    assert len(get_fit_mtimes("out")) == 6


def test_unencodable_name_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    status, output = run_process("check", *write_cohort(simulate(60, {"protéines": 5}), "study"))
    assert (status, r"prot\xe9ines" in output) == (0, True)


def test_keep_incomplete_retains_patients_with_a_missing_view(mdjl):
    cohort = simulate(60, {"a": 20, "b": 10})
    cohort.patients.views["b"][:8] = np.nan
    for keep, n in (("false", 52), ("true", 60)):
        mdjl(
            "train",
            *write_cohort(cohort, "study"),
            *FAST_RUN[2:],
            "model=comd",
            f"keep_incomplete={keep}",
            f"output_dir={keep}",
        )
        assert pd.read_csv(f"{keep}/summary.csv").n_patients[0] == n


@pytest.mark.parametrize(
    ("arguments", "unloaded", "expected"),
    [
        (["--help"], "hydra", "mdjl_compact"),
        (["train", "--help"], "hydra", "Examples"),
        (["check"], "torch", "140 deaths"),
    ],
)
def test_light_commands_load_no_heavy_library(arguments, unloaded, expected):
    completed = subprocess.run(
        [sys.executable, "-X", "importtime", *MDJL_COMMAND[1:], *arguments], capture_output=True, text=True
    )
    assert expected in completed.stdout
    assert f" {unloaded}\n" not in completed.stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mdjl tr", "train"),
        ("mdjl train model=ri", "model=ridge_cox"),
        ("mdjl predict bun", "bundle="),
        ("mdjl train model=ridge_cox model.fo", "model.folds="),
        ("mdjl check dataset=folder dataset.pat", "dataset.path= dataset.patients_in="),
    ],
)
def test_shell_completion_lists_matching_arguments(monkeypatch, line, expected):
    monkeypatch.setenv("COMP_LINE", line)
    assert run_process("-sc", "query=bash") == (0, f"{expected}\n")


def test_swept_parameter_applies_only_to_models_that_have_it(mdjl):
    arguments = "train", "-m", *FAST_RUN, "model=signature,score", "model.column=age", "calibrate=false"
    mdjl(*arguments, "model.size=2,3", "report=true", "output_dir=out")
    assert pd.read_csv("out/summary.csv").model.tolist() == ["signature", "signature", "score"]
    assert "There is no setting model.sise" in mdjl(*arguments, "model.sise=2", status=1)


def test_sites_and_subgroups_are_shown_under_their_names(mdjl):
    study = simulate(120, {"a": 10})
    study.patients.clinical["site"] = np.resize(["north", "south", "west"], 120)
    study.patients.clinical["er"] = np.resize(["+", "-"], 120)
    arguments = "model=ridge_cox", "splits=groups", "splits.column=site", "subgroups=er", "report=false"
    output = mdjl("train", *write_cohort(study, "study"), *arguments, "workers=1", "output_dir=out")
    assert "group south done" in output
    assert f"{pd.read_csv('out/splits.csv').c_index[2]:.3f}" in output.rpartition("west")[2].splitlines()[0]
    assert "er: +" in output
    assert pd.read_csv("out/subgroups.csv").value.tolist() == ["+", "-"]
