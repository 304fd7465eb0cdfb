"""`mdjl report`: compare finished runs."""

from mdjl_cli.cli.frontend import Terminal
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message, print_notices, print_table


def run_command(invocation: Invocation) -> None:
    """Find the runs, write their comparison, and print its table."""
    settings = invocation.resolve_settings()

    from mdjl_cli.api.comparison import gather_runs, write_report
    from mdjl_cli.api.validation import gather_validations, write_comparison_output
    from mdjl_cli.cli.commands.validate import print_comparison
    from mdjl_cli.evaluation.overview import build_overview
    from mdjl_cli.evaluation.paired_comparison import rank_runs
    from mdjl_cli.evaluation.run_labels import label_runs

    if validations := gather_validations(settings.runs):
        directory = write_comparison_output(validations, settings, Terminal(invocation))
        print_comparison(validations)
        print_message(f"Results: {directory}/report.html")
        return
    runs, notices = gather_runs(settings.runs)
    print_notices(notices)
    directory = write_report(runs, notices, settings, Terminal(invocation))
    summaries = [
        finished_run.row | {"dataset": cohort, "model": label}
        for cohort, members in label_runs(runs).items()
        for label, finished_run in rank_runs(members).items()
    ]
    print_table(build_overview(summaries))
    if any(finished_run.record.simulated for finished_run in runs):
        print_message("This includes simulated data, which say nothing about any cancer.")
    print_message(f"Results: {directory}/report.html")
