"""Runs reach real local TensorBoard and MLflow stores once, without patient data."""

from pathlib import Path

import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main
from mdjl_cli.scheduling import loggers

SWEEP = [
    *("train", "-m", "model=deepsurv", "seed=0,1", "epochs=3", "splits.n=2", "device=cpu", "workers=1"),
    *("dataset.n_patients=50", "dataset.features={a:8}", "report=false", "output_dir=out"),
]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


def run_sweep_twice(logger):
    """Return the first job's C-index and the losses of its split 0."""
    assert [main([*SWEEP, f"logger={logger}"]) for _ in range(2)] == [0, 0]
    stored = b"".join(path.read_bytes() for path in Path("outputs").rglob("*") if path.is_file())
    assert not [
        patient for patient in mdjl.open_run("out/seed-0").record.patients if patient.encode() in stored
    ]
    losses = pd.read_csv("out/seed-0/history.csv").query("split == 0")["loss"].tolist()
    assert len(losses) == 3
    return pd.read_csv("out/seed-0/summary.csv")["c_index_mean"].item(), losses


def test_tensorboard_gets_one_run_per_job():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    c_index, losses = run_sweep_twice("tensorboard")
    first, _ = sorted(Path("outputs/tensorboard").iterdir())
    events = EventAccumulator(str(first)).Reload()
    assert [event.value for event in events.Scalars("summary/c_index_mean")] == pytest.approx([c_index])
    (tag,) = (name for name in events.Tags()["scalars"] if name.endswith("split_0"))
    assert [event.value for event in events.Scalars(tag)] == pytest.approx(losses)


def test_mlflow_gets_one_run_per_job():
    c_index, losses = run_sweep_twice("mlflow")
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path('outputs/mlflow.db').resolve()}")
    runs = client.search_runs([client.get_experiment_by_name("mdjl").experiment_id])
    first, _ = sorted(runs, key=lambda run: run.data.params["seed"])
    assert first.data.params["model.name"] == "deepsurv"
    assert first.data.metrics["summary/c_index_mean"] == pytest.approx(c_index)
    (key,) = (name for name in first.data.metrics if name.endswith("split_0"))
    history = sorted(client.get_metric_history(first.info.run_id, key), key=lambda metric: metric.step)
    assert [metric.value for metric in history] == pytest.approx(losses)


def test_a_missing_extra_is_reported_before_any_fit(monkeypatch, capsys):
    monkeypatch.setattr(loggers, "find_spec", lambda name: None)
    assert main([*SWEEP, "logger=mlflow"]) == 1
    assert "pip install '.[mlflow]'" in capsys.readouterr().err
    assert not Path("out").exists()
