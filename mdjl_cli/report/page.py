"""Render the self-contained report.html."""

import base64
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import jinja2
import pandas as pd

from mdjl_cli.files import write_text
from mdjl_cli.report.presentation import get_output_state

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Section:
    """One section of a report, rendered in the order `title`, `text`, `figures`, `tables`.

    Attributes:
        text: paragraphs separated by blank lines.
        figures: the paths of figures that `create_figure` saved.
        tables: string-valued tables, as returned by `write_table` and `format_table`.
        collapsed: whether only the title is visible until it is clicked.
        findings: sentences for the summary at the top of the report.
        links: maps the text of a table cell to a link target, relative to the report.
    """

    title: str
    text: str = ""
    figures: list[Path] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)
    collapsed: bool = False
    findings: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


def _encode_data_uri(path: Path) -> str:
    content = get_output_state().previews.get(path) or path.read_bytes()
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


@cache
def load_template(name: str) -> jinja2.Template:
    """Load the file `name` of `templates/`, with HTML escaping."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mdjl_cli.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template(name)


def write_page(
    output_directory: Path,
    title: str,
    watermark: str,
    findings: list[str],
    notices: list[str],
    sections: list[Section],
) -> None:
    """Write report.html into `output_directory`. All text is HTML-escaped.

    Args:
        output_directory: the report's directory.
        title: the top-level heading.
        watermark: a caveat below the heading, such as "Simulated data"; empty for none.
        findings: the summary paragraphs, primary result first.
        notices: warnings shown below the summary; duplicates are dropped.
        sections: the report body.
    """
    page = load_template(REPORT_FILE).render(
        title=title,
        watermark=watermark,
        findings=findings,
        notices=list(dict.fromkeys(notices)),
        sections=sections,
        encode_data_uri=_encode_data_uri,
    )
    write_text(output_directory / REPORT_FILE, page)
