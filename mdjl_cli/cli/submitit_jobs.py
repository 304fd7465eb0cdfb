"""Supervise the jobs of the submitit plugin, which by itself stops at the first failure and cancels none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import submitit
from hydra.core.utils import JobReturn, JobStatus
from submitit.core.utils import UncompletedJobError


@dataclass(frozen=True)
class _TolerantJob:
    """A submitit job whose failure is its return value, so that the plugin waits for the other jobs."""

    job: submitit.Job[JobReturn]

    def results(self) -> list[JobReturn]:
        try:
            return self.job.results()
        except UncompletedJobError:  # the base class of FailedJobError
            failure = JobReturn(status=JobStatus.COMPLETED)
            failure.return_value = (
                f"The launched job {self.job.job_id} ended without a result, for example by a timeout or "
                f"for lack of memory. See {self.job.paths.stderr}, then repeat the command to resume."
            )
            return [failure]


@contextmanager
def supervise_submitit_jobs() -> Iterator[None]:
    """Wait for every job that is submitted in the block, and cancel them all on Ctrl-C.

    The plugin keeps its jobs in a local variable, so they are intercepted at submission.
    """
    jobs: list[submitit.Job[JobReturn]] = []
    map_array = submitit.AutoExecutor.map_array

    def submit_jobs(executor: submitit.AutoExecutor, *arguments: Any) -> list[_TolerantJob]:
        submitted = map_array(executor, *arguments)
        jobs.extend(submitted)
        return [_TolerantJob(job) for job in submitted]

    with patch.object(submitit.AutoExecutor, "map_array", submit_jobs):
        try:
            yield
        except KeyboardInterrupt:
            for job in jobs:
                job.cancel(check=False)
            raise
