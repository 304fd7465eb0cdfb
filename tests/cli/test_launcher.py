"""GPU allocation by launchers, with a mocked GPU count."""

import os
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from mdjl_cli.cli import launcher
from mdjl_cli.cli.launcher import HydraLauncher
from mdjl_cli.cli.main import main
from mdjl_cli.scheduling.training_job import RunRequest
from mdjl_cli.settings.commands.training import TrainSettings

submitit = pytest.importorskip("submitit")


def create_submissions(directory, *models, **settings):
    return [
        (RunRequest([TrainSettings.from_values({"model": name, **settings})]), directory / name)
        for name in models
    ]


@pytest.fixture
def sbatch(monkeypatch):
    """Mock Slurm to reject every job and record the submitted scripts."""
    scripts = []

    def reject_submissions(executor, submissions):
        scripts.append(executor._make_submission_file_text("command", "uid"))
        raise RuntimeError("the queue is closed")

    monkeypatch.setattr(submitit.SlurmExecutor, "affinity", classmethod(lambda cls: 2))
    monkeypatch.setattr(submitit.SlurmExecutor, "_internal_process_submissions", reject_submissions)
    return scripts


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["device=cuda"], ["#SBATCH --gpus-per-node=1"]),
        (["device=cuda", "hydra.launcher.gres=gpu:a100:1"], ["#SBATCH --gres=gpu:a100:1"]),
        (["device=auto"], []),
    ],
)
def test_login_node_without_gpu_submits_gpu_jobs(settings, expected, sbatch, tmp_path, capsys):
    small = ["dataset.n_patients=60", "dataset.features={a:9,b:9}", "model=deepsurv", "splits.n=2"]
    main(["train", *small, *settings, "hydra/launcher=slurm", f"output_dir={tmp_path / 'out'}"])
    assert "the queue is closed" in capsys.readouterr().err
    assert [line for line in sbatch[0].splitlines() if line.startswith("#SBATCH --g")] == expected


@pytest.mark.parametrize("visible", [None, "3,1"])
def test_local_submitit_job_inherits_visible_gpus(visible, tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "count_gpus", lambda: 2)
    monkeypatch.setattr(launcher, "_may_use_gpu", lambda request: True)  # in this process only
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    local = HydraLauncher(["hydra/launcher=submitit_local"], tmp_path)
    actual = local.launch(
        lambda *_: os.environ.get("CUDA_VISIBLE_DEVICES"), create_submissions(tmp_path, "ridge_cox")
    )
    assert actual == [visible]


@pytest.mark.parametrize(
    ("models", "device", "overrides", "n_jobs", "n_gpus"),
    [
        (["deepsurv"] * 5, "auto", [], 3, 3),
        (["deepsurv"] * 5, "cuda", ["hydra.launcher.n_jobs=4"], 4, 3),
        (["deepsurv"] * 5, "cpu", [], -1, 0),
        (["ridge_cox"] * 5, "auto", [], -1, 0),
    ],
)
def test_each_joblib_network_job_leases_a_gpu(
    models, device, overrides, n_jobs, n_gpus, tmp_path, monkeypatch
):
    from hydra_plugins.hydra_joblib_launcher import _core

    def create_sequential_executor(**options):
        started.append(options["n_jobs"])
        return lambda calls: [function(*args, **kwargs) for function, args, kwargs in calls]

    def lease_gpu(count, lock_directory):
        leases.append(count)
        return nullcontext()

    started, leases = [], []
    monkeypatch.setattr(_core, "Parallel", create_sequential_executor)
    monkeypatch.setattr(launcher, "count_gpus", lambda: 3)
    monkeypatch.setattr(launcher, "lease_gpu", lease_gpu)
    joblib = HydraLauncher(["hydra/launcher=joblib", *overrides], tmp_path)
    assert joblib.launch(lambda *_: None, create_submissions(tmp_path, *models, device=device)) == [None] * 5
    assert started == [n_jobs]
    assert leases == ([n_gpus] * 5 if n_gpus else [])


def test_a_killed_submitit_job_does_not_end_the_wait_for_the_others(tmp_path):
    def run_job(request, directory):
        if directory.name == "ridge_cox":
            os._exit(1)
        return "finished"

    local = HydraLauncher(["hydra/launcher=submitit_local"], tmp_path)
    killed, finished = local.launch(run_job, create_submissions(tmp_path, "ridge_cox", "lasso_cox"))
    assert "ended without a result" in killed
    assert finished == "finished"


def test_ctrl_c_cancels_every_submitit_job(tmp_path, monkeypatch):
    jobs = [Mock(**{"results.side_effect": KeyboardInterrupt}) for _ in range(2)]
    monkeypatch.setattr(submitit.AutoExecutor, "map_array", lambda *arguments: jobs)
    local = HydraLauncher(["hydra/launcher=submitit_local"], tmp_path)
    with pytest.raises(KeyboardInterrupt):
        local.launch(lambda *_: None, create_submissions(tmp_path, "ridge_cox", "lasso_cox"))
    assert [job.cancel.call_count for job in jobs] == [1, 1]
