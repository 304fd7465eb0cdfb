"""Plan a `validate` grid as one job per model or published signature, and compare the results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.models.linear.signature_library import expand_signatures
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.scheduling.queue import JobQueue
from mdjl_cli.scheduling.sweep import PlannedJob, Sweep, format_job_name, run_sweep
from mdjl_cli.scheduling.validation_job import ExternalCohortCache, ValidationRequest
from mdjl_cli.settings.commands.validation import ValidateSettings
from mdjl_cli.settings.data import DataSettings
from mdjl_cli.settings.presentation import PresentationSettings
from mdjl_cli.validation.comparison.labels import label_records
from mdjl_cli.validation.comparison.result import ValidationComparison
from mdjl_cli.validation.record import ValidationRecord

SIGNATURE_KEY = "signature"


class ValidationSweep(NamedTuple):
    """The comparison of the finished jobs, and the queue whose `raise_failures` reports the others."""

    comparison: ValidationComparison
    queue: JobQueue[ValidationRecord]


def plan_validation_jobs(
    grid: Sequence[tuple[dict[str, str], ValidateSettings]],
) -> list[PlannedJob[ValidationRequest]]:
    """Plan a job per grid point; a point whose `model.weights` has many signatures gets a job for each."""
    cache, jobs = ExternalCohortCache(), []
    for swept, settings in grid:
        signatures = expand_signatures(settings.model)
        if signatures and settings.search_space:
            raise MdjlError("tune=true cannot choose among the signatures of model.weights. Remove tune.")
        if not signatures:
            jobs.append(PlannedJob(swept, ValidationRequest(settings, cache)))
        for name, model in signatures.items():
            request = ValidationRequest(settings.model_copy(update={"model": model}), cache)
            jobs.append(PlannedJob(swept | {SIGNATURE_KEY: name}, request))
    return jobs


def run_validation_sweep(
    planned: Sequence[PlannedJob[ValidationRequest]],
    frontend: Frontend,
    load_cohort: Callable[[DataSettings], Cohort] | None = None,
) -> ValidationSweep:
    """Run the `planned` jobs, and write their comparison to any output directory.

    A published signature that cannot be scored, for example because no cohort measures its genes, is reported
    in a notice and does not fail the sweep.

    Raises:
        MdjlError: no job finished.
    """
    settings = planned[0].request.settings
    comparisons: list[ValidationComparison] = []

    def write_summary(sweep: Sweep[ValidationRecord], directory: Path) -> None:
        comparisons.append(_compare_jobs(sweep))
        write_validation_comparison(comparisons[0], directory, settings, settings.report)

    sweep = run_sweep(planned, frontend, write_summary, load_cohort)
    if not sweep.results:
        sweep.queue.raise_failures()
    comparison = comparisons[0] if comparisons else _compare_jobs(sweep)
    for job in planned:
        name = format_job_name(job.swept)
        if SIGNATURE_KEY in job.swept and isinstance(sweep.queue.failures.get(name), MdjlError):
            del sweep.queue.failures[name]
    return ValidationSweep(comparison, sweep.queue)


def write_validation_comparison(
    comparison: ValidationComparison, directory: Path, settings: PresentationSettings, report: bool = True
) -> None:
    """Write the tables of `comparison` into the locked `directory`, and with `report` its page."""
    comparison.write_tables(directory)
    if report:
        from mdjl_cli.report.validation.comparison import write_comparison_report

        with use_presentation(settings):
            write_comparison_report(comparison, directory)


def _compare_jobs(sweep: Sweep[ValidationRecord]) -> ValidationComparison:
    notices = [
        f"Job {name} failed, and is not in these results. {error}"
        for name, error in sweep.queue.failures.items()
    ]
    return ValidationComparison(label_records(sweep.results), notices)
