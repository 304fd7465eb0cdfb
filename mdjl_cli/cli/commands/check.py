"""`mdjl check`: report how the input files were parsed, without importing PyTorch."""

from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message


def run_command(invocation: Invocation) -> None:
    """Print the cohort's summary, load log and splits. Truncated lists are written in full to a file."""
    settings = invocation.resolve_settings()

    from mdjl_cli.cli.frontend import Terminal
    from mdjl_cli.cohort import read_cohort
    from mdjl_cli.evaluation.model_selection.splits import describe_splits, make_splits
    from mdjl_cli.files import write_text

    cohort = read_cohort(settings)
    data_check = cohort.data_check
    print_message(data_check.overview)
    if settings.output_dir or data_check.overview != data_check.long:
        with Terminal(invocation).open_output(settings, f"{cohort.name}_check", "data check") as directory:
            assert directory is not None
            write_text(directory / "data_check.txt", data_check.long + "\n")
        print_message(f"\nThe complete lists are in {directory / 'data_check.txt'}")
    if cohort.study.outcomes is None:
        print_message("\nWithout outcomes, these patients can be scored but not used for training.")
    else:
        splits = make_splits(cohort, settings.splits, settings.seed)
        print_message("\n" + describe_splits(cohort, splits, pooled=settings.splits.kind == "pooled"))
