"""`mdjl explain`: rank a bundle's views and features, test pathways, and explain new patients' risks."""

from mdjl_cli.cli.frontend import Terminal
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message, print_table
from mdjl_cli.formatting import RESEARCH_ONLY

MAX_PRINTED_ROWS = 11


def run_command(invocation: Invocation) -> None:
    """Print first whether the model beats chance, since the rankings may otherwise be noise."""
    settings, terminal = invocation.resolve_settings(), Terminal(invocation)

    from mdjl_cli.api.bundle_output import explain_bundle
    from mdjl_cli.api.bundles import open_bundle
    from mdjl_cli.prediction.new_patients import read_for_bundle

    bundle = open_bundle(settings.bundle).bundle
    study = read_for_bundle(bundle, settings) if "dataset" in settings.model_fields_set else None
    explanation = explain_bundle(bundle, study, settings, terminal)
    print_message(explanation.verdict, None if bundle.beats_chance else "yellow")
    print_table(explanation.views)
    print_table(explanation.build_preview())
    if explanation.gene_sets is not None:
        print_table(
            explanation.gene_sets[["gene_set", "view", "direction", "q", "selected"]].head(MAX_PRINTED_ROWS)
        )
    if explanation.contributions is not None:
        print_table(
            explanation.contributions[["patient", "feature", "value", "contribution"]].head(MAX_PRINTED_ROWS)
        )
    print_message(
        "\n".join([*explanation.footnotes, RESEARCH_ONLY, f"Results: {invocation.output_directory}"])
    )
