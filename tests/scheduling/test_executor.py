import pytest

import mdjl_cli as mdjl
from mdjl_cli.scheduling.executor import choose_worker_count
from mdjl_cli.scheduling.training_job import RunRequest
from mdjl_cli.settings.commands.training import TrainSettings


@pytest.mark.parametrize(
    ("n_features", "settings", "expected"),
    [
        (20, {"model": "ridge_cox", "splits": {"n": 3}}, 1),
        (20, {"model": "ridge_cox", "splits": {"n": 3}, "workers": 2}, 2),
        (20, {"model": "ridge_cox", "splits": {"n": 20}}, 2),
        (30_000, {"model": "ridge_cox", "splits": {"n": 3}}, 2),
        (20, {"model": "clinical_cox", "splits": {"n": 20}}, 1),
        (20, {"model": "deepsurv", "splits": {"n": 3}, "epochs": 2}, 1),
        (20, {"model": "deepsurv", "splits": {"n": 3}}, 2),
    ],
)
def test_workers_start_only_for_large_workloads_or_on_request(n_features, settings, expected, monkeypatch):
    monkeypatch.setattr("mdjl_cli.pipeline.spec.PROCESS_BYTES", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    cohort = mdjl.load("simulated", n_patients=80, features={"mrna": n_features}, covariates=["age"])
    request = RunRequest([TrainSettings.from_values(settings | {"device": "cpu"})])
    assert choose_worker_count([request.create_job(cohort, trains_locally=True)]) == expected
