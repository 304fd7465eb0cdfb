"""Report sections with survival curves: risk groups and held-out risk tertiles."""

from pathlib import Path

import numpy as np

from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_count
from mdjl_cli.report import plots
from mdjl_cli.report.curves import KAPLAN_MEIER_SIZE, describe_curves, plot_survival_curves
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.run_report.held_out import compute_held_out_risk, split_tertiles
from mdjl_cli.report.style import create_panels, get_figure_path

MAX_PANELS = 6
CURVE_CAPTION = "Ticks mark censored patients; bands are 95% confidence intervals."
THREE_GROUP_CAPTION = (
    "The cut-offs are the tertiles of the training patients' risks, and a figure's hazard ratio is of high "
    "against low risk. The results at the top of the page are still those of two groups."
)
AGGREGATION_CAPTION = "The p-value at the top combines all splits, and the hazard ratio is their median."


def write_risk_groups_section(run: Run, output_directory: Path, watermark: str) -> Section:
    """Write `figures/kaplan_meier` for split 0, each held-out group, or the pooled predictions."""
    record = run.record
    panel_count = min(record.n_splits, MAX_PANELS) if record.split_names else 1
    has_three_groups = len(run.estimates.test_sets[0].group_names) > 2
    if record.pooled:
        sentences = ["Each patient's group comes from the model that scored them."]
        if not has_three_groups:
            sentences.append("The test is corrected for the overlap between training sets.")
    else:
        subject = "The test set of the first split"
        if record.split_names:
            column = get_label(record.settings["splits"]["column"])
            subset = column if record.n_splits <= MAX_PANELS else f"of the first {MAX_PANELS}"
            subject = f"Each {subset} as a test set"
        grouping = "in three groups" if has_three_groups else "dichotomised at its median risk"
        sentences = [f"{subject}, {grouping}, with its own log-rank test.", AGGREGATION_CAPTION]
    sentences += [THREE_GROUP_CAPTION * has_three_groups, CURVE_CAPTION, describe_curves(record.outcomes)]
    path = get_figure_path(output_directory, "kaplan_meier")
    size = KAPLAN_MEIER_SIZE if panel_count > 1 else (5.5, 4.2)
    with create_panels(path, panel_count, *size, watermark) as all_axes:
        for split, axes in enumerate(all_axes):
            plots.plot_risk_groups(axes, run, plots.format_test_set_title(run, split), split)
    return Section("Risk groups", " ".join(filter(None, sentences)), [path])


def write_held_out_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `figures/kaplan_meier_all`: each patient once, by held-out risk tertile, without a test."""
    record = run.record
    risk = compute_held_out_risk(run)
    tertile_masks = split_tertiles(risk)
    if not tertile_masks:
        return None
    n_tested = int(np.isfinite(risk).sum())
    path = get_figure_path(output_directory, "kaplan_meier_all")
    with create_panels(path, 1, 5.5, 4.2, watermark) as (axes,):
        plot_survival_curves(axes, record.outcomes, tertile_masks, plots.get_time_axis(run), show_bands=False)
        axes.set_title(f"{plots.format_run_title(run)}\n{n_tested} patients by their held-out risk")
    text = (
        "Each patient appears once, by tertile of the held-out risk: their risk, standardised within each "
        "test set and averaged over the test sets that contain them. The curves are descriptive. They have "
        "no confidence bands or test, because each patient's outcome was in the training data behind the "
        "other patients' risks."
    )
    if n_tested < len(risk):
        text += f" Not shown: {format_count(len(risk) - n_tested, 'patient')} in no test set."
    return Section(
        "All patients by held-out risk", f"{text} {describe_curves(record.outcomes)}".strip(), [path]
    )
