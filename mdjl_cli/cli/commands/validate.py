"""`mdjl validate`: fit on one cohort and test on others; with -m, compare several models."""

from typing import TYPE_CHECKING

from mdjl_cli.cli.frontend import Terminal
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message, print_notices, print_table
from mdjl_cli.errors import MdjlError

if TYPE_CHECKING:
    from mdjl_cli.validation.comparison.result import ValidationComparison
    from mdjl_cli.validation.result import Validation

N_MAIN_COLUMNS = 5  # the comparison with the covariates is a separate table, to fit 80 columns


def run_command(invocation: Invocation) -> None:
    """Validate the settings before importing the numerical libraries, then fit and test the models."""
    terminal, grid = Terminal(invocation), invocation.expand_grid()

    from mdjl_cli.api.validation import validate_cohort
    from mdjl_cli.cohort import read_cohort
    from mdjl_cli.scheduling.validation_sweep import plan_validation_jobs, run_validation_sweep

    planned = plan_validation_jobs(grid)
    settings = planned[0].request.settings
    main_file = "report.html" if settings.report else "summary.csv"
    if len(planned) == 1 and not planned[0].swept:
        if terminal.uses_launcher:
            raise MdjlError(
                "A launcher runs one job per model of a sweep, as in -m model=ridge_cox,ensemble. To run a "
                "single validation on a cluster, submit this command itself, for example with srun."
            )
        _print_validation(validate_cohort(read_cohort(settings), settings, terminal))
        print_message(f"Results: {invocation.output_directory}/{main_file}")
        return
    comparison, queue = run_validation_sweep(planned, terminal)
    print_comparison(comparison)
    print_message(f"Results: {invocation.output_directory}/{main_file}")
    queue.raise_failures()


def print_comparison(comparison: ValidationComparison) -> None:
    """Print the notices, the ranking and the selection-adjusted winner."""
    from mdjl_cli.validation.result import SIMULATION_NOTICE

    print_notices(comparison.notices)
    print_table(comparison.build_preview())
    for message in filter(None, [comparison.describe_winner(), SIMULATION_NOTICE * comparison.simulated]):
        print_message(message)


def _print_validation(result: Validation) -> None:
    from mdjl_cli.report.validation.findings import describe_added_value, describe_miscalibration
    from mdjl_cli.validation.result import SIMULATION_NOTICE

    print_notices(result.notices)
    overview = result.build_preview()
    print_table(overview.iloc[:, :N_MAIN_COLUMNS])
    if overview.shape[1] > N_MAIN_COLUMNS:
        print_table(overview.drop(columns=overview.columns[1:N_MAIN_COLUMNS]))
    messages = [describe_added_value(result, overview["Cohort"].iloc[-1]), *describe_miscalibration(result)]
    for message in filter(None, [*messages, SIMULATION_NOTICE * any(result.simulated)]):
        print_message(message)
