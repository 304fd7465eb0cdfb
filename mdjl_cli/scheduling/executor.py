"""Run the tasks of several jobs on one pool of worker processes."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

from mdjl_cli.compute.workers import call_capturing_error, run_tasks
from mdjl_cli.pipeline.workload import needs_worker_processes
from mdjl_cli.scheduling.job import Job

type TaskEvent = tuple[Job, list[int] | Exception]


def sum_pending_workload(jobs: Sequence[Job]) -> int:
    """Return the total workload of the pending fits of `jobs`."""
    return sum(job.n_pending * job.fit_workload for job in jobs)


def choose_worker_count(jobs: Sequence[Job]) -> int:
    """Return the process count for the CPU jobs: 1 for a small workload, unless `workers` is set."""
    pending = [job for job in jobs if job.n_pending and not job.on_gpu]
    is_configured = any(job.request.settings.workers for job in pending)
    if not is_configured and not needs_worker_processes(sum_pending_workload(pending)):
        return 1
    return min(sum(job.n_pending for job in pending), *(job.max_workers for job in pending))


def execute_jobs(jobs: Sequence[Job]) -> Generator[TaskEvent]:
    """Run the pending fits. Yield a job with each task's fit indices once stored, or with its first error.

    A failed job starts no further tasks; other jobs continue. GPU tasks run sequentially in this process.
    """
    try:
        yield from _execute_on_pool([job for job in jobs if not job.on_gpu], choose_worker_count(jobs))
        yield from _execute_on_pool([job for job in jobs if job.on_gpu], 1)
    finally:
        for job in jobs:
            job.clear_cache()


def _execute_on_pool(jobs: list[Job], workers: int) -> Generator[TaskEvent]:
    job_counts = Counter(job.data_key for job in jobs if job.data_key)
    queue = [(job, task) for job in jobs for task in job.create_tasks(job_counts[job.data_key or ""] > 1)]
    failed: set[Job] = set()
    results = run_tasks([task for _, task in queue], workers, lambda index: queue[index][0] not in failed)
    with closing(results):
        for index, result in results:
            job, _ = queue[index]
            stored = (
                result
                if isinstance(result, Exception)
                else call_capturing_error(partial(job.store_results, result))
            )
            if not isinstance(stored, Exception):
                yield job, stored
            elif job not in failed:
                failed.add(job)
                yield job, stored
