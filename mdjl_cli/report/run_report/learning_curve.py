"""The report section of `learning_curve=true`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_interval, format_number
from mdjl_cli.report.formatting import format_estimate
from mdjl_cli.report.page import Section
from mdjl_cli.report.plots import format_run_title
from mdjl_cli.report.style import BLUE, GRAY, create_panels, get_figure_path
from mdjl_cli.report.tables import write_table

HALF_SIZE_ROW = 1  # the row of the subsets with half of the training patients


def write_learning_curve_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `figures/learning_curve` and `tables/learning_curve`; return None without the setting."""
    curve = run.learning_curve
    if curve.empty:
        return None
    path = get_figure_path(output_directory, "learning_curve")
    with create_panels(path, 1, 4.6, 3.1, watermark) as (axes,):
        _plot_learning_curve(axes, curve)
        axes.set_title(format_run_title(run))
    text = (
        "Each split's model was fitted again to nested random subsets of its training patients, and scored "
        "on the same test patients. Bars are 95% confidence intervals. The gains are paired, so they are "
        "more precise than the bars suggest."
    )
    caption = "C-index by the number of training patients"
    table = write_table(curve, output_directory, "learning_curve", caption, watermark, _format_curve(curve))
    return Section("Learning curve", f"{describe_learning_curve(curve)} {text}", [path], [table])


def describe_learning_curve(curve: pd.DataFrame) -> str:
    """Describe the gain in the C-index from the last doubling of the training patients."""
    half = curve.iloc[HALF_SIZE_ROW]
    if np.isnan(half["gain"]):
        return "No model could be fitted to half of the training patients."
    if half["gain_low"] > 0:
        conclusion = " The curve is rising, so more patients would probably help."
    elif half["gain_high"] > 0:
        conclusion = " That does not show whether more patients would help."
    else:
        conclusion = ""
    gain = format_estimate(half["gain"], half["gain_low"], half["gain_high"], "+.3f")
    return (
        f"Doubling the training patients from {half['n_train']:.0f} to {curve['n_train'].iloc[-1]} changes "
        f"the C-index by {gain}.{conclusion}"
    )


def _plot_learning_curve(axes: Axes, curve: pd.DataFrame) -> None:
    sizes = curve["n_train"]
    axes.vlines(sizes, curve["c_index_low"], curve["c_index_high"], color=BLUE, linewidth=1)
    axes.plot(sizes, curve["c_index"], "o-", color=BLUE)
    axes.axhline(0.5, color=GRAY, linestyle=":", linewidth=1)
    axes.set(xlabel="Training patients", ylabel="Harrell's C-index", xticks=sizes, xlim=(0, None))


def _format_curve(curve: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Training patients": str(row["n_train"]),
            "Harrell's C-index": format_number(row["c_index"]),
            "95% interval": format_interval(row["c_index_low"], row["c_index_high"]),
            "Gain from training on all": format_number(row["gain"], "+.3f"),
            "Gain 95% interval": format_interval(row["gain_low"], row["gain_high"], "+.3f"),
        }
        for row in curve.to_dict("records")
    ]
    return pd.DataFrame(rows)
