"""Write the forest plot and meta-analysis of a leave-one-cohort-out run."""

from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.results import Run
from mdjl_cli.report.formatting import format_estimate
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import get_figure_path
from mdjl_cli.report.tables import format_table, write_table
from mdjl_cli.report.validation.forest import C_INDEX_PANEL, write_forest
from mdjl_cli.stats.validation import estimate_c_index, pool
from mdjl_cli.validation.reading import POOLED

TITLE = "Each cohort held out"
TEXT = (
    "Each cohort is scored by a model that was trained on all the others, and its interval is conditional on "
    "that model. The pooled row is a random-effects meta-analysis. I² is the fraction of the variation "
    "between cohorts that exceeds sampling error, and tau the SD of their true C-indices, as logits."
)


def write_held_out_cohorts_section(
    run: Run, has_baseline: bool, output_directory: Path, watermark: str
) -> Section:
    """Write `figures/groups` and `tables/groups`; with `has_baseline`, also for the covariates alone."""
    test_sets, names = run.estimates.test_sets, [*run.record.split_names, POOLED]
    risks = {"c_index": [test_set.risk for test_set in test_sets]}
    if has_baseline:
        risks["clinical_c_index"] = [np.asarray(test_set.clinical_risk) for test_set in test_sets]
    estimates, pooled = {}, {}
    for metric, by_cohort in risks.items():
        pairs = zip(test_sets, by_cohort, strict=True)
        intervals = [estimate_c_index(test_set.outcomes, risk) for test_set, risk in pairs]
        pooled[metric] = pool(intervals, "proportion")
        rows = [interval[:3] for interval in (*intervals, pooled[metric].estimate)]
        estimates[metric] = pd.DataFrame(rows, columns=["estimate", "low", "high"]).assign(cohort=names)

    mean, n_cohorts, tau, i_squared = pooled["c_index"]
    heterogeneity = f"I² = {i_squared:.0%}, tau = {tau:.2f}" if n_cohorts > 1 else "no heterogeneity estimate"
    metrics = pd.concat(estimates, names=["metric", "row"]).reset_index("metric")
    panel = C_INDEX_PANEL._replace(title=f"Harrell's C, held out ({heterogeneity})")
    figure = write_forest(get_figure_path(output_directory, "groups"), metrics, names, [panel], watermark)

    sizes = [(len(test_set.outcomes), int(test_set.outcomes.event.sum())) for test_set in test_sets]
    table = pd.DataFrame([*sizes, np.sum(sizes, axis=0)], columns=["n_patients", "n_events"])
    table.insert(0, "group", names)
    table[["c_index", "low", "high"]] = estimates["c_index"][["estimate", "low", "high"]]
    if has_baseline:
        table["clinical_c_index"] = estimates["clinical_c_index"]["estimate"]
    display_table = format_table(table).rename(columns={"Group": "Cohort"})
    table.loc[len(sizes), ["tau", "i_squared"]] = tau, i_squared
    formatted = write_table(table, output_directory, "groups", TITLE, watermark, display_table)
    finding = (
        f"Pooled over {n_cohorts} held-out cohorts by random effects, Harrell's C of "
        f"{get_label(run.record.model)} is {format_estimate(*mean[:3])}; {heterogeneity}."
    )
    return Section(TITLE, f"{finding}\n\n{TEXT}", [figure], [formatted], findings=[finding])
