"""Optuna searches are nested, seeded and resumable, and a tuned fit reports an unbiased score."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from optuna.distributions import IntDistribution

import mdjl_cli as mdjl
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.main import main

KEY = "preprocess.max_features"
SEARCH = {"tune": {KEY: IntDistribution(1, 30, log=True)}, "tune_trials": 4, "workers": 1}
ARGUMENTS = ["model=ridge_cox", "dataset.n_patients=60", "dataset.features={a:30}", "workers=1"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_trials_depend_on_the_training_patients_only(tmp_path):
    cohort = mdjl.load("simulated", n_patients=60, features={"a": 30})
    sides = np.where(np.arange(60) % 3, "train", "test")
    pd.DataFrame({"patient": cohort.patients.ids, "split_0": sides}).to_csv("splits.csv", index=False)
    time = np.where(sides == "test", cohort.outcomes.time[::-1], cohort.outcomes.time)
    changed = mdjl.Cohort.from_study(replace(cohort.study, outcomes=replace(cohort.outcomes, time=time)))
    settings = SEARCH | {"splits": {"file": "splits.csv", "n": 1}, "calibrate": False, "tune_trials": 13}
    first, second = (mdjl.evaluate(data, "ridge_cox", **settings) for data in (cohort, changed))
    pd.testing.assert_frame_equal(first.tuning, second.tuning)
    np.testing.assert_array_equal(first.results[0].risk, second.results[0].risk)

    best = first.tuning.loc[first.tuning["inner_c_index"].idxmax()]
    assert best["chosen"]
    fixed = {"splits": settings["splits"], "calibrate": False, KEY: int(best[KEY])}
    np.testing.assert_array_equal(
        mdjl.evaluate(cohort, "ridge_cox", **fixed).results[0].risk, first.results[0].risk
    )


def test_the_command_line_resumes_the_search_that_the_api_runs(capsys):
    search = [f"{KEY}=tag(log,int(interval(1,30)))", "tune=true", "tune_trials=4"]
    command = ["train", *ARGUMENTS, *search, "splits.n=2", "calibrate=false", "output_dir=out"]
    assert main([*command, "report=false"]) == 0
    Path("out/splits/0001.npz").unlink()
    assert main(command) == 0
    assert "1 fits to do (1 already finished)" in capsys.readouterr().out
    cohort = mdjl.load("simulated", n_patients=60, features={"a": 30})
    expected = mdjl.evaluate(cohort, "ridge_cox", splits={"n": 2}, calibrate=False, **SEARCH).tuning
    pd.testing.assert_frame_equal(mdjl.open_run("out").tuning, expected)
    assert len(expected) == 8
    assert main(
        [argument.replace("tag(log,int(interval(1,30)))", "int(interval(1,30))") for argument in command]
    )


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("model.dropout=interval(0,0.5)", "interval(0.0,0.5)"),
        ("model.learning_rate=tag(log,interval(1e-5,0.01))", "tag(log,interval(1e-05,0.01))"),
        ("fusion.K=range(5,30,5)", "range(5,26,5)"),
        ("fusion.K=choice(5,20)", "choice(5,20)"),
    ],
)
def test_sweep_syntax_becomes_a_search_space(override, expected):
    settings = Invocation("train", [override, "tune=true", "tune_trials=3"]).resolve_settings()
    assert settings.search_space.labels == [{override.partition("=")[0]: expected}]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["-m", "model.dropout=interval(0,0.5)"], "Only tune=true can search"),
        (["model=deepsurv", "model.dropout=interval(0,2)", "tune=true"], "model.dropout must be"),
        (["model.dropout=tag(log,interval(0,0.5))", "tune=true"], "not a valid range"),
        (["tune_trials=5"], "Add tune=true"),
        (["-m", "hydra/sweeper=optuna", "model.dropout=interval(0,0.5)"], "use tune=true"),
    ],
)
def test_an_invalid_search_is_rejected(overrides, message, capsys):
    assert main(["train", *ARGUMENTS, *overrides]) == 1
    assert message in " ".join(capsys.readouterr().err.split())


def test_a_tuned_fit_reports_the_nested_score_and_not_the_selected_one():
    selected, nested = [], []
    for seed in range(6):
        features = dict.fromkeys("abcdefghij", 1)
        cohort = mdjl.load("simulated", n_patients=80, features=features, signal=0, seed=seed)
        tune = {"preprocess.use_views": [[view] for view in features]}
        model = mdjl.fit(cohort, "ridge_cox", tune=tune, workers=1, output_dir=f"out{seed}")
        selected.append(pd.read_csv(f"out{seed}/tuning.csv").query("chosen")["inner_c_index"].item())
        nested.append(model.bundle.out_of_fold.c_index)
    assert np.mean(nested) < 0.53 < np.mean(selected)
