"""`mdjl reproduce`: a paper's tables and figures."""

from mdjl_cli.cli.frontend import Terminal
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message


def run_command(invocation: Invocation) -> None:
    """Reproduce the paper, and print its findings."""
    settings, terminal = invocation.resolve_settings(), Terminal(invocation)

    from mdjl_cli.api.reproduction import reproduce

    for finding in reproduce(settings, terminal):
        print_message(finding)
    print_message(f"Results: {invocation.output_directory}/report.html")
