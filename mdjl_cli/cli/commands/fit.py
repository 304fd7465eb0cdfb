"""`mdjl fit`: train on a whole cohort and save a bundle."""

import shlex

from mdjl_cli.cli.frontend import Terminal
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message, print_notices, print_table
from mdjl_cli.formatting import RESEARCH_ONLY
from mdjl_cli.settings.overrides import format_override


def run_command(invocation: Invocation) -> None:
    """Fit and save, then print whether the model beats chance and which patient values it stores."""
    settings, terminal = invocation.resolve_settings(), Terminal(invocation)

    from mdjl_cli.api.bundles import fit_cohort
    from mdjl_cli.cohort import read_cohort

    model = fit_cohort(read_cohort(settings), settings, terminal, saves=True)
    print_message(model.bundle.format_verdict(), None if model.bundle.beats_chance else "yellow")
    print_notices(model.bundle.get_notices())
    if len(model.sources):
        print_table(model.sources.drop(columns="dropped"))
    if model.signature is not None:
        print_table(model.signature)
        print_message(f"The formula: {invocation.output_directory}/report.html and signature.csv")
    if model.treatment is not None:
        print_table(model.treatment)
    print_message(model.bundle.format_privacy_notice())
    explain = shlex.quote(f"bundle={format_override(invocation.output_directory)}")
    print_message(f"{RESEARCH_ONLY}\nBundle: {invocation.output_directory}\nNext: mdjl explain {explain}")
