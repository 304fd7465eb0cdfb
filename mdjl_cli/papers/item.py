"""One table or figure of a paper, with the runs that it is computed from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mdjl_cli.evaluation.results import Run
from mdjl_cli.papers.datasets import PaperDataset
from mdjl_cli.papers.plan import PlannedRun
from mdjl_cli.report.page import Section
from mdjl_cli.report.style import get_figure_path
from mdjl_cli.report.tables import write_table
from mdjl_cli.settings.commands.papers import ItemPlan, PaperPlan


@dataclass(frozen=True)
class Item:
    """A table or figure: `spec` is its entry in the paper's plan, and `needs` the items it depends on."""

    name: str
    spec: ItemPlan
    runs: list[tuple[PlannedRun, Run]]
    needs: list[Item]
    datasets: list[PaperDataset]
    paper: PaperPlan
    output_directory: Path
    watermark: str

    @property
    def figure_path(self) -> Path:
        """The path of the item's PNG."""
        return get_figure_path(self.output_directory, self.name)

    def group_runs(
        self, label: Callable[[PlannedRun], str] = lambda plan: plan.model
    ) -> dict[str, dict[str, Run]]:
        """Group the runs by cohort, then by `label`."""
        grouped: dict[str, dict[str, Run]] = defaultdict(dict)
        for plan, run in self.runs:
            grouped[plan.cohort][label(plan)] = run
        return dict(grouped)

    def write_table(self, frame: pd.DataFrame, paired: bool = False) -> pd.DataFrame:
        """Write the item's table, or its paired differences if `paired`; return the formatted table."""
        name, caption = self.name, self.spec.title
        if paired:
            name, caption = f"{name}_paired", f"{caption.rstrip('?')}: paired differences"
        return write_table(frame, self.output_directory, name, caption, self.watermark)

    def build_section(
        self, text: str, *tables: pd.DataFrame, has_figure: bool = False, findings: Sequence[str] = ()
    ) -> Section:
        """Build the item's report section, including its figure if `has_figure`."""
        return Section(
            self.spec.title, text, [self.figure_path] * has_figure, list(tables), findings=list(findings)
        )
