import errno
import json
import shutil
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main
from mdjl_cli.files import sanitize_name
from mdjl_cli.storage import output_directory
from mdjl_cli.storage.run_tables import write_tables
from mdjl_cli.storage.serialization import join_arrays, split_arrays

STORED = Path(__file__).parents[1] / "stored"
STORED_RUNS = sorted(path.parent for path in STORED.rglob("run.json"))
# The arguments with which each run in stored/format_2/runs was trained, besides FORMAT_2_COMMON_ARGUMENTS.
FORMAT_2_ARGUMENTS = {
    "plain": ["model=ensemble", "splits.n=3", "subgroups=[sex]"],
    "pooled": ["model=ridge_cox", "splits=loo", "splits.n=3"],
    "tuned": ["-m", "model=ridge_cox", "preprocess.max_features=3,6", "tune=true", "splits.n=3"],
    "by_site": ["model=ridge_cox", "splits=groups", "splits.column=site"],
    "sweep": ["-m", "model=ridge_cox,svm,comd", "epochs=12", "splits.n=3"],
}
FORMAT_2_COMMON_ARGUMENTS = [
    "dataset=folder",
    "dataset.path=multisite_study",
    "covariates=[sex,age]",
    "workers=1",
]


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train_run(directory, model="ridge_cox"):
    cohort = mdjl.load("simulated", n_patients=50, features={"a": 8})
    return mdjl.evaluate(cohort, model, splits={"n": 2}, workers=1, report=False, output_dir=directory)


@pytest.mark.parametrize("directory", STORED_RUNS, ids=lambda path: str(path.relative_to(STORED)))
def test_stored_run_reproduces_its_predictions(directory):
    actual, expected = mdjl.open_run(directory), pd.read_csv(directory / "predictions.csv")
    stable_columns = ["split", "patient", "time", "event"] if actual.record.pooled else list(expected)
    pd.testing.assert_frame_equal(actual.predictions[stable_columns], expected[stable_columns])
    if not actual.record.pooled:
        summary = pd.read_csv(directory / "summary.csv").iloc[0]
        for name in ("c_index_mean", "c_index_sd", "hazard_ratio"):
            assert actual.row[name] == pytest.approx(summary[name])


def test_format_1_sweep_is_reported_and_resumed(capsys):
    shutil.copytree(STORED / "format_1/sweep", "sweep")
    shutil.copytree(STORED / "format_1/study", "study")
    assert main(["report", "runs=sweep", "output_dir=out"]) == 0
    assert sorted(pd.read_csv("out/tables/comparison.csv")["run"]) == ["comd", "ridge_cox", "svm"]
    arguments = ["dataset=folder", "dataset.path=study", "covariates=[sex,age]", "epochs=12", "splits.n=3"]
    models = "model=ridge_cox,svm,comd,clinical_cox"
    assert main(["train", "-m", models, *arguments, "workers=1", "output_dir=sweep"]) == 0
    assert "3 fits to do (9 already finished)" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["designs", "network"])
def test_format_3_run_reproduces_its_tables(name, tmp_path):
    stored = STORED / "format_3/runs" / name
    write_tables(mdjl.open_run(stored), tmp_path)
    recomputed = r"(^|_)(low|high)$|^(logrank|gray|omics)_p$|^differs$"
    for path in stored.glob("*.csv"):
        actual, expected = pd.read_csv(tmp_path / path.name), pd.read_csv(path)
        expected = expected.drop(columns=expected.filter(regex=recomputed).columns)
        pd.testing.assert_frame_equal(actual[expected.columns], expected, obj=path.name)


def read_split_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("splits/*.npz")}


@pytest.mark.parametrize("name", FORMAT_2_ARGUMENTS)
def test_a_format_2_run_is_reported(name):
    run_directory = shutil.copytree(STORED / "format_2/runs" / name, Path(name))
    assert main(["report", f"runs={name}", "output_dir=out"]) == 0
    assert Path("out/report.html").is_file()
    actual, expected = pd.read_csv("out/tables/comparison.csv"), pd.read_csv(run_directory / "summary.csv")
    assert sorted(actual["c_index"]) == pytest.approx(sorted(expected["c_index_mean"]))


@pytest.mark.parametrize("name", FORMAT_2_ARGUMENTS)
def test_the_finished_jobs_of_a_format_2_run_are_reused(name, capsys):
    stored = STORED / "format_2/runs" / name
    output_directory = shutil.copytree(stored, Path(name))
    shutil.copytree(STORED / "format_2/multisite_study", "multisite_study")
    assert main(["train", *FORMAT_2_ARGUMENTS[name], *FORMAT_2_COMMON_ARGUMENTS, f"output_dir={name}"]) == 0
    split_count = len(read_split_files(stored))
    assert f"({split_count} already finished)" in capsys.readouterr().out
    assert (output_directory / "report.html").is_file()
    assert read_split_files(output_directory) == read_split_files(stored)
    for path in stored.rglob("*.csv"):
        actual, expected = pd.read_csv(output_directory / path.relative_to(stored)), pd.read_csv(path)
        if path.name in ("summary.csv", "subgroups.csv"):
            # Run-level intervals and p-values are not stored: the current method computes them on opening.
            expected = expected.drop(columns=expected.filter(regex=r"_(low|high)$|^logrank_p$").columns)
        pd.testing.assert_frame_equal(actual[expected.columns], expected, obj=path.name)


def test_split_file_of_another_run_on_the_same_patients_is_rejected():
    train_run("ridge"), train_run("lasso", "lasso_cox")
    shutil.copy("lasso/splits/0001.npz", "ridge/splits")
    for attempt in (lambda: mdjl.open_run("ridge"), lambda: train_run("ridge")):
        with pytest.raises(mdjl.MdjlError, match=r"0001\.npz is damaged .*another run's file"):
            attempt()


@pytest.mark.parametrize("edit", [lambda x: x | {"risk": -x["risk"]}, lambda x: x | {"sha256": None}])
def test_edited_split_file_is_rejected(edit):
    train_run("out")
    with np.load("out/splits/0000.npz") as stored:
        arrays = edit(dict(stored))
    np.savez("out/splits/0000.npz", **{name: x for name, x in arrays.items() if x is not None})
    with pytest.raises(mdjl.MdjlError, match="damaged or was edited"):
        mdjl.open_run("out")


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("key", ["time", "event", "patients"])
def test_edited_record_is_rejected(stored, key):
    shutil.copytree(STORED / "format_1/run", "out") if stored else train_run("out")
    path = Path("out/run.json")
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content, indent=4))
    assert mdjl.open_run("out").record.n_splits
    path.write_text(json.dumps(content | {key: content[key][::-1]}))
    with pytest.raises(mdjl.MdjlError, match="damaged or was edited"):
        mdjl.open_run("out")


def test_newer_format_is_rejected_with_an_upgrade_hint():
    train_run("out")
    Path("out/run.json").write_text('{"format": 99}')
    with pytest.raises(mdjl.MdjlError, match="newer mdjl"):
        mdjl.open_run("out")


def test_rerun_backs_up_only_edited_files(caplog):
    train_run("out")
    original = Path("out/summary.csv").read_text()
    for note in ("first note", "second note"):
        Path("out/summary.csv").write_text(original + note)
        train_run("out")
    train_run("out")
    assert Path("out/summary.csv").read_text() == original
    backups = {path.name: path.read_text().removeprefix(original) for path in Path("out").glob("*edited*")}
    assert backups == {"summary.edited-1.csv": "first note", "summary.edited-2.csv": "second note"}
    assert "kept as summary.edited-2.csv" in caplog.text


def test_directories_created_in_the_same_second_differ(monkeypatch):
    monkeypatch.setattr(
        output_directory, "datetime", SimpleNamespace(now=lambda: datetime(2020, 2, 3, 4, 5, 6))
    )
    names = [output_directory.create_output_directory(Path("outputs"), "gbm_mdjl").name for _ in range(3)]
    assert names == [f"2020-02-03_04-05-06_gbm_mdjl{suffix}" for suffix in ("", "_2", "_3")]


def test_file_system_without_locks_raises_a_specific_error(monkeypatch):
    def raise_no_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", raise_no_locks)
    with pytest.raises(mdjl.MdjlError, match="does not support locks"):
        train_run("out")


def test_sanitized_names_are_unique_and_ascii():
    texts = ["a b", "a_b", "A_b", "a/b", "..", ".", "", "é", "è", "-1", "1", "x" * 300, "x" * 301]
    names = [sanitize_name(text) for text in texts]
    assert len({name.lower() for name in names}) == len(texts)
    assert all(
        name.isascii() and len(name) < 70 and name[0] not in ".-" and "/" not in name for name in names
    )


def test_tree_round_trips_through_json_and_arrays():
    tree = {
        "a/b": {"c": np.arange(3)},
        "a": {"b/c": np.ones(2)},
        "names": np.array(["x", "é"]),
        "n": [np.int64(1)],
    }
    content, arrays = split_arrays(tree)
    np.testing.assert_equal(join_arrays(json.loads(json.dumps(content)), arrays), tree)
