"""Write tables as full-precision CSV and as rounded Markdown and LaTeX."""

import re
from pathlib import Path
from unicodedata import lookup

import pandas as pd

from mdjl_cli.files import write_text
from mdjl_cli.formatting import format_interval, format_number, format_p_value
from mdjl_cli.report.presentation import get_label
from mdjl_cli.stats.metrics import METRICS
from mdjl_cli.storage.csv_files import write_csv

HEADINGS = {
    **{name: metric.title for name, metric in METRICS.items()},
    "dataset": "Cohort",
    "sd": "SD",
    "hazard_ratio_low": "Hazard ratio 95% interval",
    "inner_c_index": "Mean inner C-index",
    "n_patients": "Patients",
    "n_events": "Events",
    "n_batches": "Batches",
    "n_train": "Training patients",
    "n_test": "Test patients",
    "median_follow_up": "Median follow-up",
    "low": "95% interval",
    "n_splits": "Splits",
    "logrank_p": "Log-rank p",
    "p": "p",
    "p_holm": "p (Holm)",
}
LABELED_HEADINGS = ("Cohort", "Variable", "Characteristic", "View", "Column", "Source")
INTERVAL_COLUMNS = {"low": "high", "hazard_ratio_low": "hazard_ratio_high"}
P_VALUE_COLUMNS = ("logrank_p", "p", "p_holm")
FORMAT_SPECS = {
    "difference": "+.3f",
    "hazard_ratio": ".2f",
    "hazard_ratio_low": ".2f",
    "horizon": ".6g",
    "median_time": ".6g",
    "median_follow_up": ".6g",
}
GREEK_LETTERS = ("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "theta", "kappa", "mu", "sigma", "tau")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # otherwise parsed as arguments of \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"≤": r"$\leq$", "≥": r"$\geq$"}  # like Greek letters: common in names, unsupported by pdflatex
    | {lookup(f"GREEK SMALL LETTER {name}"): f"$\\{name}$" for name in GREEK_LETTERS}
)
MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def format_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Format `frame` as strings under display headings, merging each `INTERVAL_COLUMNS` pair."""
    formatted = {}
    for name, column in frame.drop(columns=list(INTERVAL_COLUMNS.values()), errors="ignore").items():
        if name in INTERVAL_COLUMNS:
            spec = FORMAT_SPECS["difference"] if "difference" in frame else FORMAT_SPECS.get(name, ".3f")
            cells = [
                format_interval(low, high, spec)
                for low, high in zip(column, frame[INTERVAL_COLUMNS[name]], strict=True)
            ]
        elif column.dtype.kind == "f":
            cells = [
                format_p_value(value)
                if name in P_VALUE_COLUMNS
                else format_number(value, FORMAT_SPECS.get(name, ".3f"))
                for value in column
            ]
        else:
            cells = [_collapse_whitespace(cell) for cell in column]
        formatted[HEADINGS.get(name, name.replace("_", " ").capitalize())] = cells
    return _apply_labels(pd.DataFrame(formatted))


def _apply_labels(formatted: pd.DataFrame) -> pd.DataFrame:
    """Replace the names in the columns `LABELED_HEADINGS` by their `labels`."""
    return formatted.assign(
        **{name: formatted[name].map(get_label) for name in LABELED_HEADINGS if name in formatted}
    )


def render_markdown(formatted: pd.DataFrame, caption: str) -> str:
    """Render `formatted` as a Markdown pipe table below `caption`, escaping all text."""

    def escape_cell(cell: str) -> str:
        return MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\g<0>", cell)

    rows = [formatted.columns, ["---"] * formatted.shape[1], *formatted.to_numpy()]
    return f"{escape_cell(caption)}\n\n" + "".join(
        f"| {' | '.join(map(escape_cell, row))} |\n" for row in rows
    )


def render_latex(formatted: pd.DataFrame, caption: str) -> str:
    """Render `formatted` as a LaTeX table environment; requires booktabs and graphicx."""
    header, *body = [
        " & ".join(cell.translate(LATEX_ESCAPES) for cell in row) + r" \\"
        for row in [formatted.columns, *formatted.to_numpy()]
    ]
    column_spec = "".join(
        "p{0.4\\linewidth}" if any(len(cell) > 40 for cell in column) else "l"
        for column in formatted.to_numpy().T
    )
    lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{caption.translate(LATEX_ESCAPES)}}}"]
    lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
    lines += [rf"\begin{{tabular}}{{{column_spec}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}}", r"\end{table}", ""])


def clear_repeated_labels(formatted: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `formatted` with consecutive duplicates in the first column set to ""."""
    display_table, first_column = formatted.copy(), formatted.iloc[:, 0]
    display_table.iloc[:, 0] = first_column.where(first_column != first_column.shift(), "")
    return display_table


def write_table(
    frame: pd.DataFrame,
    output_directory: Path,
    name: str,
    caption: str,
    watermark: str = "",
    display_table: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Write `output_directory`/tables/`name` as CSV, Markdown and LaTeX.

    Args:
        frame: the contents of the CSV file, at full precision.
        output_directory: the report's directory.
        name: the file stem.
        caption: the Markdown and LaTeX caption.
        watermark: a caveat added to every format, such as "Simulated data".
        display_table: the Markdown and LaTeX contents; defaults to `format_table(frame)`.

    Returns:
        The string-valued display table, for a `Section`.
    """
    path = output_directory / "tables" / name
    formatted = (
        format_table(frame)
        if display_table is None
        else _apply_labels(display_table.astype(str))
        .map(_collapse_whitespace)
        .rename(columns=_collapse_whitespace)
    )
    caption = _collapse_whitespace(caption) + (f" ({watermark})" if watermark else "")
    write_csv(frame.assign(caveat=watermark) if watermark else frame, path.with_suffix(".csv"))
    write_text(path.with_suffix(".md"), render_markdown(formatted, caption))
    write_text(path.with_suffix(".tex"), render_latex(formatted, caption))
    return formatted


def _collapse_whitespace(value: object) -> str:
    return " ".join(str(value).split())
