"""Run a queue of jobs locally or through a launcher, and report their progress."""

import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mdjl_cli.cohort import Cohort, read_cohort
from mdjl_cli.compute.workers import call_capturing_error, keep_freed_memory
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_count
from mdjl_cli.scheduling.executor import choose_worker_count, execute_jobs, sum_pending_workload
from mdjl_cli.scheduling.frontend import Frontend, Launcher
from mdjl_cli.scheduling.job import Job, JobRequest
from mdjl_cli.scheduling.loggers import log_run, require_logger
from mdjl_cli.settings.commands.training import TrainSettings
from mdjl_cli.settings.data import DataSettings
from mdjl_cli.storage.output_directory import lock_output_directory

SINGLE_JOB_NAME = ""  # this job writes to the output directory itself, not to a subdirectory


class CohortReader:
    """Reads each cohort once, however many jobs use it. Read errors are cached too."""

    def __init__(self) -> None:
        self._cache: dict[str, Cohort | MdjlError] = {}

    def __call__(self, settings: DataSettings) -> Cohort:
        """Return the cohort that the data fields of `settings` describe."""
        data_settings = DataSettings.model_construct(
            **{key: getattr(settings, key) for key in DataSettings.model_fields}
        )
        key = data_settings.model_dump_json()
        if key not in self._cache:
            try:
                self._cache[key] = read_cohort(data_settings)
            except MdjlError as error:
                self._cache[key] = error
        if isinstance(cached := self._cache[key], MdjlError):
            raise cached
        return cached


@dataclass
class JobQueue[Result]:
    """Jobs by name. All are validated before the first starts, and a failure does not stop the others.

    Attributes:
        load_cohort: returns the cohort for a job's settings.
        results: the result of each finished job.
        failures: the error of each failed job.
    """

    frontend: Frontend
    load_cohort: Callable[[DataSettings], Cohort] = field(default_factory=CohortReader)
    jobs: dict[str, Job[Result]] = field(default_factory=dict)
    results: dict[str, Result] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)

    def add_requests(self, requests: Mapping[str, JobRequest[Result]]) -> None:
        """Read the data and validate the settings of each request, without writing any file."""
        for name, request in requests.items():
            try:
                if isinstance(request.settings, TrainSettings):
                    require_logger(request.settings.logger)
                cohort = self.load_cohort(request.settings)
                self.jobs[name] = request.create_job(cohort, not self.frontend.uses_launcher)
            except MdjlError as error:
                self._record_failure(name, error)

    def run_jobs(self, directory: Path | None) -> None:
        """Run the pending fits. With a `directory`, each job writes to the subdirectory of its name."""
        launcher = self.frontend.create_launcher(directory)
        with ExitStack() as locks:
            if directory:
                for name, job in self.jobs.items():
                    if error := call_capturing_error(partial(_open_job, job, directory / name, locks)):
                        self._record_failure(name, error)
            jobs = {name: job for name, job in self.jobs.items() if name not in self.failures}
            self._log_plan(list(jobs.values()), directory)
            if launcher:
                locks.close()  # each launched job locks its own directory
                self._run_with_launcher(launcher, jobs)
            else:
                self._run_locally(jobs)
        self.results = {name: self.results[name] for name in self.jobs if name in self.results}

    def raise_failures(self) -> None:
        """Raise the error of a single job, or an error that lists all failed jobs."""
        if SINGLE_JOB_NAME in self.failures:
            raise self.failures[SINGLE_JOB_NAME]
        if self.failures:
            lines = [
                f"\n  {name}: {_format_error(error).splitlines()[-1]}"
                for name, error in self.failures.items()
            ]
            n_jobs = len(self.failures.keys() | self.jobs.keys())
            raise MdjlError(f"{len(self.failures)} of {n_jobs} jobs failed:{''.join(lines)}")

    def _log_plan(self, jobs: list[Job[Result]], directory: Path | None) -> None:
        if not jobs:
            return
        for summary in dict.fromkeys(job.summary for job in jobs):
            self.frontend.log_info(summary)
        self.frontend.log_notices(list(dict.fromkeys(notice for job in jobs for notice in job.notices)))
        for reason in dict.fromkeys(method.device_reason for job in jobs for method in job.methods):
            if reason:
                self.frontend.log_info(reason)
        n_pending, n_finished = sum(job.n_pending for job in jobs), sum(job.n_finished for job in jobs)
        text = f"{n_pending} fits to do" + (f" ({n_finished} already finished)" if n_finished else "")
        if n_pending:
            text += self._format_hardware(jobs)
            self.frontend.mark_resumable()
        self.frontend.log_info(f"{text}. Output: {directory}")

    def _format_hardware(self, jobs: list[Job[Result]]) -> str:
        if self.frontend.uses_launcher:
            return ""
        if any(job.on_gpu for job in jobs):
            return ", with networks on the GPU"
        return f" on {format_count(choose_worker_count(jobs), 'CPU core')}"

    def _run_locally(self, jobs: dict[str, Job[Result]]) -> None:
        for name, job in jobs.items():
            if not job.n_pending:
                self._finish_job(name, job)
        names = {job: name for name, job in jobs.items() if job.n_pending}
        pending = list(names)
        progress = self.frontend.track_progress(
            sum(job.n_pending for job in pending), sum_pending_workload(pending), choose_worker_count(pending)
        )
        with progress as advance, closing(execute_jobs(pending)) as events:
            for job, result in events:
                if isinstance(result, Exception):
                    self._record_failure(names[job], result)
                    continue
                advance(f"{names[job]} {job.format_fits(result)} done".strip(), len(result), job.fit_workload)
                if not job.n_pending:
                    self._finish_job(names[job], job)

    def _run_with_launcher(self, launcher: Launcher, jobs: dict[str, Job[Result]]) -> None:
        pending = {
            name: (job.request, job.output_directory)
            for name, job in jobs.items()
            if job.n_pending and job.output_directory
        }
        errors = dict(zip(pending, launcher.launch(_run_launched_job, list(pending.values())), strict=True))
        for name, job in jobs.items():
            if error := errors.get(name):
                self._record_failure(name, MdjlError(error))
            else:
                self._finish_job(name, job)

    def _finish_job(self, name: str, job: Job[Result]) -> None:
        try:
            result = self.results[name] = job.finish()
            if isinstance(result, Run) and isinstance(job.request.settings, TrainSettings):
                log_run(result, job.request.settings.logger, name)
        except MdjlError as error:
            self._record_failure(name, error)

    def _record_failure(self, name: str, error: Exception) -> None:
        self.failures[name] = error
        if name != SINGLE_JOB_NAME:
            self.frontend.log_failure(f"Job {name} failed: {_format_error(error)}")


def _open_job(job: Job, directory: Path, locks: ExitStack) -> None:
    if job.request.settings.overwrite:
        with lock_output_directory(directory, job.output_kind, job.identity, overwrite=True):
            pass  # locking has deleted any results with another identity
    locks.enter_context(job.open_directory(directory))


def _format_error(error: Exception) -> str:
    """Format an `MdjlError` as its message, and any other exception, which is a bug, with its traceback."""
    return str(error) if isinstance(error, MdjlError) else "".join(traceback.format_exception(error)).strip()


def _run_launched_job(request: JobRequest, directory: Path) -> str | None:
    """Run one job in a launcher's process and return its error, if any. The submitter writes the tables."""
    keep_freed_memory()
    try:
        job = request.create_job(CohortReader()(request.settings), trains_locally=True)
        with job.open_directory(directory), closing(execute_jobs([job])) as events:
            errors = [result for _, result in events if isinstance(result, Exception)]
    except Exception as error:
        errors = [error]
    return _format_error(errors[0]) if errors else None
