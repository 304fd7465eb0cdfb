"""`mdjl predict`: score new patients with a bundle."""

from mdjl_cli.cli.frontend import Terminal
from mdjl_cli.cli.invocation import Invocation
from mdjl_cli.cli.terminal import print_message, print_table
from mdjl_cli.formatting import RESEARCH_ONLY


def run_command(invocation: Invocation) -> None:
    """Score the patients who pass input validation, and validate the model on those with outcomes."""
    settings, terminal = invocation.resolve_settings(), Terminal(invocation)

    from mdjl_cli.api.bundle_output import predict_study
    from mdjl_cli.api.bundles import open_bundle
    from mdjl_cli.prediction.new_patients import read_for_bundle

    bundle = open_bundle(settings.bundle).bundle
    prediction = predict_study(bundle, read_for_bundle(bundle, settings), settings, terminal)
    print_table(prediction.build_preview())
    print_message(prediction.format_counts())
    if prediction.validation is not None:
        print_message(
            f"Validation on {prediction.validation_mask.sum()} patients with an outcome. Exclude any who "
            "were trained on: a bundle recognises at most those whose values or outcomes are unchanged."
        )
        print_table(prediction.validation)
    if prediction.treatment is not None:
        print_table(prediction.treatment)
    main_file = "report.html" if settings.report and prediction.validation is not None else "predictions.csv"
    print_message(f"{RESEARCH_ONLY}\nResults: {invocation.output_directory}/{main_file}")
