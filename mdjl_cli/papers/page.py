"""Write the report of a paper's tables and figures."""

from collections.abc import Callable, Mapping
from pathlib import Path

from mdjl_cli.evaluation.results import Run
from mdjl_cli.papers import claims, cohort_items, dbn_items, mdjl_items
from mdjl_cli.papers.datasets import PaperDataset
from mdjl_cli.papers.departures import list_departures
from mdjl_cli.papers.item import Item
from mdjl_cli.papers.plan import PlannedRun
from mdjl_cli.report import formatting
from mdjl_cli.report.page import Section, write_page
from mdjl_cli.report.run_report.findings import collect_run_notices
from mdjl_cli.settings.commands.papers import ReproduceSettings

# Keyed by `ItemPlan.kind`.
ITEM_WRITERS: dict[str, Callable[[Item], Section]] = {
    "cohorts": cohort_items.write_cohort_table,
    "survival_times": cohort_items.write_survival_times,
    "claims": claims.write_claims,
    "models": mdjl_items.write_model_comparison,
    "risk_groups": mdjl_items.write_risk_groups,
    "graphs": mdjl_items.write_similarity_graphs,
    "sensitivity": mdjl_items.write_sensitivity,
    "timing": mdjl_items.write_timing,
    "audit": mdjl_items.write_audit,
    "pooled_groups": dbn_items.write_pooled_groups,
    "accuracy_boxes": dbn_items.write_accuracy_boxes,
    "accuracy": dbn_items.write_accuracy_tables,
    "view_pairs": dbn_items.write_view_pairs,
}


def write_paper(
    settings: ReproduceSettings,
    datasets: list[PaperDataset],
    planned: Mapping[str, list[PlannedRun]],
    runs: Mapping[str, Run],
    output_directory: Path,
) -> list[str]:
    """Write the items in `planned` from `runs`, keyed by run directory, and return the findings."""
    paper, watermark = settings.paper, _build_watermark(settings, datasets)

    def build_item(name: str) -> Item:
        spec = paper.items[name]
        item_runs = [(plan, runs[plan.directory]) for plan in planned[name]]
        needs = [build_item(dependency) for dependency in spec.needs]
        return Item(name, spec, item_runs, needs, datasets, paper, output_directory, watermark)

    sections = [ITEM_WRITERS[paper.items[name].kind](build_item(name)) for name in planned]
    findings = [line for section in sections for line in section.findings]
    notices = [notice for dataset in datasets for notice in dataset.cohort.data_check.notices]
    notices += [notice for run in runs.values() for notice in collect_run_notices(run)]
    notices += [
        f"{dataset.label} has no stated time unit; its horizon assumes {settings.time_unit}."
        for dataset in datasets
        if dataset.horizon and not dataset.cohort.outcomes.unit
    ]
    if runs:
        sections.append(Section("Statistics", formatting.INTERVAL_CAPTION))
    write_page(output_directory, paper.title, watermark, findings, notices, sections)
    return [line for line in [watermark, *findings] if line]


def _build_watermark(settings: ReproduceSettings, datasets: list[PaperDataset]) -> str:
    """Build a watermark that lists every deviation from the paper's experiment."""
    simulation = formatting.get_simulation_watermark(dataset.cohort.simulated for dataset in datasets)
    return "; ".join(filter(None, [simulation, *list_departures(settings)]))
