"""Submit jobs to a Hydra launcher plugin, such as submitit for Slurm."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hydra import initialize_config_module
from hydra._internal.callbacks import Callbacks
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from mdjl_cli.cli.terminal import print_message
from mdjl_cli.compute.devices import choose_device, count_gpus, lease_gpu
from mdjl_cli.compute.resources import count_available_cores
from mdjl_cli.errors import MdjlError
from mdjl_cli.pipeline.spec import configure_model
from mdjl_cli.scheduling.frontend import JobFunction, Submission
from mdjl_cli.scheduling.job import JobRequest
from mdjl_cli.settings.overrides import format_override
from mdjl_cli.settings.presets import CONFIG_PACKAGE

ALL_CORES = -1  # joblib's default number of jobs


@dataclass(frozen=True)
class GpuPool:
    """The local GPUs that launched jobs share.

    Attributes:
        count: 0 on a cluster, whose scheduler allocates each job's GPUs.
        visible_devices: the command's CUDA_VISIBLE_DEVICES, if set.
        lock_directory: the directory of the GPUs' lock files.
    """

    count: int
    visible_devices: str | None
    lock_directory: Path

    def restore_visible_devices(self) -> None:
        """Restore CUDA_VISIBLE_DEVICES, which submitit's local executor clears, before a job uses CUDA."""
        if self.count:
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            os.environ.update({"CUDA_VISIBLE_DEVICES": self.visible_devices} if self.visible_devices else {})


@dataclass(frozen=True)
class HydraLauncher:
    """A launcher that writes Hydra's files to the hidden `directory`, separate from the runs."""

    overrides: list[str]
    directory: Path

    def launch(self, job_function: JobFunction, submissions: list[Submission]) -> list[str | None]:
        """Call `job_function` for each submission in a separate job, and return each error or None."""
        if not submissions:
            return []
        with initialize_config_module(CONFIG_PACKAGE, version_base="1.3"):
            loader = GlobalHydra.instance().config_loader()
            config = self._load_configuration(loader)
            gpus, workers = self._allocate_resources(
                config.hydra.launcher, [request for request, _ in submissions]
            )
            submissions = [(request.with_workers(workers), directory) for request, directory in submissions]
            HydraConfig.instance().set_config(config)
            plugin = Plugins.instance().instantiate_launcher(
                hydra_context=HydraContext(loader, Callbacks(config)),
                task_function=partial(_run_submission, job_function, submissions, gpus),
                config=config,
            )
            try:
                with _supervise_jobs(config.hydra.launcher):
                    job_returns = plugin.launch(
                        [[f"+request={index}"] for index in range(len(submissions))], 0
                    )
            except Exception as error:  # plugins share no base class for their errors
                raise MdjlError(f"The launcher failed; any logs are in {self.directory}.\n{error}") from None
        return [
            job_return.return_value
            if job_return.status == JobStatus.COMPLETED
            else "The launched job failed."
            for job_return in job_returns
        ]

    def _load_configuration(self, loader: ConfigLoader) -> DictConfig:
        logging_overrides = ["hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null"]
        directory_overrides = [f"hydra.sweep.dir={format_override(self.directory)}", "hydra.sweep.subdir=."]
        try:
            return loader.load_configuration(
                None, [*self.overrides, *logging_overrides, *directory_overrides], RunMode.MULTIRUN
            )
        except HydraException as error:
            raise MdjlError(
                f"{str(error).splitlines()[0]}\nLaunchers are slurm, submitit_local and joblib; install "
                "them with the package's cluster extra: pip install '.[cluster]'."
            ) from None

    def _allocate_resources(
        self, launcher: DictConfig, requests: list[JobRequest]
    ) -> tuple[GpuPool, int | None]:
        """Return the shared GPUs and the cores per job, and complete the `launcher` settings in place.

        A cluster job derives its core count from its CPU affinity, so the count is None there.
        """
        gpu_requests = [request for request in requests if _may_use_gpu(request)]
        if "Slurm" in launcher["_target_"]:
            if any(
                request.settings.device.name == "cuda" for request in gpu_requests
            ) and not _specifies_gpus(launcher):
                launcher.gpus_per_node = 1
            return GpuPool(0, None, self.directory), None
        count = count_gpus() if gpu_requests else 0
        if launcher.get("gpus_per_node") is not None:
            count = min(count, launcher.gpus_per_node)
        if count and launcher.get("n_jobs") == ALL_CORES:
            launcher.n_jobs = count  # every process that has used a GPU retains some of its memory
        limit = launcher.get("n_jobs", ALL_CORES)
        n_concurrent = min(len(requests), limit) if limit > 0 else len(requests)
        gpus = GpuPool(count, os.environ.get("CUDA_VISIBLE_DEVICES"), self.directory)
        return gpus, max(1, count_available_cores() // n_concurrent)


def _supervise_jobs(launcher: DictConfig) -> AbstractContextManager[None]:
    if "submitit_folder" not in launcher:
        return nullcontext()
    from mdjl_cli.cli.submitit_jobs import supervise_submitit_jobs

    return supervise_submitit_jobs()


def _may_use_gpu(request: JobRequest) -> bool:
    return any(
        candidate.device.name != "cpu" and configure_model(candidate)[1].is_network
        for candidate in request.candidates
    )


def _specifies_gpus(slurm: DictConfig) -> bool:
    """Return whether any of Slurm's options specifies a GPU count."""
    standard_options = (slurm.gpus_per_node, slurm.gpus_per_task, slurm.gres)
    additional_options = (key.startswith(("gpus", "gres")) for key in slurm.additional_parameters)
    return any(value is not None for value in standard_options) or any(additional_options)


def _run_submission(
    job_function: JobFunction, submissions: list[Submission], gpus: GpuPool, config: DictConfig
) -> str | None:
    """Run one job in the launcher's process."""
    request, directory = submissions[config.request]
    gpus.restore_visible_devices()
    if not _may_use_gpu(request):
        return job_function(request, directory)
    with lease_gpu(gpus.count, gpus.lock_directory):
        if reason := choose_device("auto").reason:
            print_message(f"{directory.name}: {reason}")
        return job_function(request, directory)
