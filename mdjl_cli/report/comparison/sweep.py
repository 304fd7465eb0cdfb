"""The sections that a sweep adds to a comparison: a heat map of its grid and links to its jobs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_number
from mdjl_cli.report import plots
from mdjl_cli.report.page import REPORT_FILE, Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import create_panels, get_figure_path
from mdjl_cli.report.tables import format_table
from mdjl_cli.stats.metrics import METRICS

MAX_PANELS = 12
MAX_EXPANDED_JOBS = 12
MIN_COLOR_RANGE = 0.05  # keeps negligible C-index differences from spanning the whole colormap
MAX_HORIZONTAL_LABEL_LENGTH = 6  # longer tick labels are rotated


def write_sweep_sections(
    runs: Sequence[Run], swept: Sequence[Mapping[str, str]], output_directory: Path, watermark: str
) -> list[Section]:
    """Write the heat map, if two or more settings vary, and the job list; empty if `swept` is empty."""
    if not swept:
        return []
    grid = pd.DataFrame(list(swept)).fillna("")
    return [
        *_write_heat_map_section(runs, grid, output_directory, watermark),
        _build_jobs_section(runs, grid, output_directory),
    ]


def _write_heat_map_section(
    runs: Sequence[Run], grid: pd.DataFrame, output_directory: Path, watermark: str
) -> list[Section]:
    """Write figures/heat_map.

    The axes are the two settings with the most values, with `dataset` settings ranked last. Each
    combination of the remaining settings gets one panel.
    """
    varied_settings = [key for key in grid if grid[key].nunique() > 1]
    if len(varied_settings) < 2:
        return []
    preferred = sorted(varied_settings, key=lambda key: (key.startswith("dataset"), -grid[key].nunique()))
    row_setting, column_setting = (key for key in varied_settings if key in preferred[:2])
    panel_settings = [key for key in varied_settings if key not in (row_setting, column_setting)]
    titles = [" ".join(f"{key}={row[key]}" for key in panel_settings) for _, row in grid.iterrows()]
    table = grid.assign(panel=titles, score=[run.row["c_index_mean"] for run in runs])
    if table["panel"].nunique() > MAX_PANELS or table["score"].isna().all():
        return []

    rows, columns = grid[row_setting].unique(), grid[column_setting].unique()
    color_center = (table["score"].min() + table["score"].max()) / 2
    color_half_range = max(table["score"].max() - color_center, MIN_COLOR_RANGE / 2)
    rotate_labels = max(map(len, columns)) > MAX_HORIZONTAL_LABEL_LENGTH
    width = 2.2 + 0.07 * max(map(len, rows)) + 0.6 * len(columns)
    height = 1.1 + 0.4 * len(rows) + 0.04 * max(map(len, columns)) * rotate_labels
    path = get_figure_path(output_directory, "heat_map")
    with create_panels(path, table["panel"].nunique(), width, max(height, 2.2), watermark) as all_axes:
        for axes, (title, cells) in zip(all_axes, table.groupby("panel", sort=False), strict=True):
            scores = cells.pivot(index=row_setting, columns=column_setting, values="score")
            scores = scores.reindex(index=rows, columns=columns)
            limits = color_center - color_half_range, color_center + color_half_range
            image = plots.plot_heat_map(
                axes, scores.to_numpy(), scores.map(format_number).to_numpy(), "viridis", limits
            )
            axes.set_xticks(np.arange(len(columns)), columns, **_get_tick_options(rotate_labels))
            axes.set_yticks(np.arange(len(rows)), rows)
            axes.set(title=title or _get_common_cohort_name(runs), xlabel=column_setting, ylabel=row_setting)
        all_axes[0].figure.colorbar(image, ax=all_axes, label=METRICS["c_index"].title)
    text = (
        "Each job's mean C-index on the test sets. Check the paired differences below before interpreting "
        "a pattern. The best cell is optimistically biased by its selection; to report selected "
        "hyperparameters, repeat the sweep with tune=true, which uses nested cross-validation."
    )
    return [Section(f"{row_setting} by {column_setting}", text, [path])]


def _get_tick_options(rotate_labels: bool) -> dict[str, Any]:
    return {"rotation": 30, "ha": "right"} if rotate_labels else {}


def _get_common_cohort_name(runs: Sequence[Run]) -> str:
    names = {run.record.dataset for run in runs}
    return get_label(names.pop()) if len(names) == 1 else ""


def _build_jobs_section(runs: Sequence[Run], grid: pd.DataFrame, output_directory: Path) -> Section:
    job_paths = [run.folder.relative_to(output_directory).as_posix() if run.folder else "" for run in runs]
    scores = pd.DataFrame([run.row for run in runs])[["c_index_mean", "c_index_low", "c_index_high"]]
    table = pd.concat([grid, format_table(scores.set_axis(["c_index", "low", "high"], axis=1))], axis=1)
    links = {job_path: f"{job_path}/{REPORT_FILE}" for job_path in job_paths if job_path}
    links = {job_path: page for job_path, page in links.items() if (output_directory / page).exists()}
    text = "Each job has its own report. The links are relative to the sweep's output directory."
    return Section(
        "Jobs",
        text,
        tables=[table.assign(Job=job_paths)],
        collapsed=len(runs) > MAX_EXPANDED_JOBS,
        links=links,
    )
