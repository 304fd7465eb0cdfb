"""`mdjl train`: one run, or with -m a sweep."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from mdjl_cli.cli.frontend import Terminal
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message, print_table

if TYPE_CHECKING:
    from mdjl_cli.evaluation.results import Run


def run_command(invocation: Invocation) -> None:
    """Validate the settings before importing the numerical libraries, then run the jobs."""
    terminal, grid = Terminal(invocation), invocation.expand_grid()

    from mdjl_cli.api.training import run_single_job
    from mdjl_cli.scheduling.queue import JobQueue
    from mdjl_cli.scheduling.sweep import PlannedJob, run_sweep
    from mdjl_cli.scheduling.training_sweep import create_run_request, write_sweep_summary

    planned = [PlannedJob(swept, create_run_request(settings)) for swept, settings in grid]
    first_request = planned[0].request
    main_file = "report.html" if first_request.settings.report else "summary.csv"
    if not invocation.multirun or (first_request.tuned and len(planned) == 1):
        finished_run = run_single_job(first_request, JobQueue(terminal))
        _print_results([finished_run], [{}])
        print_message(f"Results: {invocation.output_directory}/{main_file}")
        return
    sweep = run_sweep(planned, terminal, partial(write_sweep_summary, settings=first_request.settings))
    if sweep.results:
        _print_results(sweep.results, sweep.swept)
        print_message(f"Results: {sweep.output_directory}/{main_file}")
    sweep.queue.raise_failures()


def _print_results(runs: Sequence[Run], swept: Sequence[dict[str, str]]) -> None:
    from mdjl_cli.evaluation.overview import (
        SIMULATED,
        build_group_overview,
        build_overview,
        build_subgroup_overview,
        describe_batch_effect,
        format_tuning_choices,
    )

    print_table(build_overview([finished_run.row for finished_run in runs], swept))
    if len(runs) == 1:
        for table in (build_group_overview(runs[0].splits), build_subgroup_overview(runs[0].subgroups)):
            if len(table):
                print_table(table)
    for finished_run in runs:
        name = f"{finished_run.folder.name}: " if finished_run.folder and len(runs) > 1 else ""
        if finished_run.record.candidates:
            print_message(name + format_tuning_choices(finished_run.record, finished_run.results))
        if batch_effect := describe_batch_effect(finished_run.row):
            print_message(name + batch_effect, "yellow")
        if notes := finished_run.row["notes"]:
            print_message(name + notes, "yellow")
    if any(finished_run.record.simulated for finished_run in runs):
        print_message(SIMULATED)
