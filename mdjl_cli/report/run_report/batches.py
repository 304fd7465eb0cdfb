"""The report section on batch effects: the within-batch C-index and each view's principal components."""

from pathlib import Path

import pandas as pd

from mdjl_cli.evaluation.results import Run
from mdjl_cli.patients import Patients
from mdjl_cli.report.drawing.components import MAX_FEATURES, MAX_PATIENTS, compute_components, plot_components
from mdjl_cli.report.formatting import get_strata_column
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import create_panels, get_figure_path
from mdjl_cli.report.tables import format_table, write_table

TABLE_CAPTION = (
    "The C-index over pairs of test patients in the same batch, for each column that looks like a batch or a "
    "site. If it is below the overall C-index, the model partly predicts the batch; strata=COLUMN then "
    "trains and scores within batches."
)
FIGURE_CAPTION = (
    f"Two principal components of each view (of at most {MAX_FEATURES:,} most variable features and "
    f"{MAX_PATIENTS:,} patients), with their share of the variance. The adjusted R² is the share of a "
    "component that lies between batches. The largest batches are coloured. The figure is descriptive; no "
    "model uses these components."
)


def write_batches_section(
    run: Run, output_directory: Path, watermark: str, patients: Patients | None
) -> Section | None:
    """Write `tables/batches` and, given the cohort's `patients`, `figures/batches`; None without batches."""
    record, paragraphs, tables, figures = run.record, [], [], []
    if not run.batches.empty:
        table = run.batches.rename(columns={"c_index_low": "low", "c_index_high": "high"})
        display_table = format_table(table[["column", "n_batches", "c_index", "low", "high"]]).assign(
            **{"Difference from overall": [f"{value:+.3f}" for value in table["difference"]]}
        )
        tables.append(
            write_table(
                table, output_directory, "batches", "C-index within batches", watermark, display_table
            )
        )
        paragraphs.append(TABLE_CAPTION)
        column = table["column"].iloc[table["difference"].abs().fillna(0).argmax()]
        batches = pd.Series(record.batches[column], dtype=object)
    elif record.stratum is not None:
        column, batches = get_strata_column(run), pd.Series(record.stratum, dtype=object)
    else:
        return None
    views = {
        view: components
        for view in record.views
        if patients is not None and (components := compute_components(patients.views[view]))
    }
    if views:
        figures.append(get_figure_path(output_directory, "batches"))
        with create_panels(figures[0], len(views), 3.2, 3.3, watermark, columns=3) as all_axes:
            for axes, (view, components) in zip(all_axes, views.items(), strict=True):
                plot_components(axes, components, batches)
                axes.set_title(get_label(view))
            handles, labels = all_axes[0].get_legend_handles_labels()
            all_axes[0].figure.legend(
                handles,
                labels,
                title=get_label(column),
                loc="outside lower center",
                ncols=2 * min(len(views), 3),
                markerscale=2,
            )
        paragraphs.append(FIGURE_CAPTION)
    return Section("Batches", "\n\n".join(paragraphs), figures, tables) if paragraphs else None
