import re
from dataclasses import replace
from pathlib import Path

import pytest

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.papers.datasets import read_datasets
from mdjl_cli.papers.plan import plan_runs, select_items
from mdjl_cli.settings.commands.papers import ReproduceSettings

PRESETS = ["gbm", "krccc", "lscc", "bic"]


def plan_paper(paper, views=("mrna", "mirna"), unit="days", **changes):
    """Return the paper's datasets, and its planned runs by item."""
    settings = ReproduceSettings.from_values({"paper": paper, **changes})
    study = simulate(200, dict.fromkeys(views, 3))
    study = replace(study, outcomes=replace(study.outcomes, unit=unit))

    def load_cohort(selector):
        return Cohort.from_study(
            replace(study, name=Path(selector.get("dataset.path", selector["dataset"])).name)
        )

    datasets = read_datasets(settings, load_cohort)
    items = select_items(settings.paper, settings.only)
    return datasets, {name: plan_runs(settings, item, datasets) for name, item in items.items()}


def group_by_directory(jobs):
    return {job.directory: job.changes for item_jobs in jobs.values() for job in item_jobs}


@pytest.mark.parametrize(("paper", "compact"), [("mdjl", False), ("mdjl", True), ("dbn", False)])
def test_run_directories_and_settings_map_one_to_one(paper, compact):
    views = ["a b", "a_b", "A_b", "a.b", "a", "b", "é/..", "x" * 300]
    _, jobs = plan_paper(paper, views, datasets=["one/study", "two/study", "lscc", "lscc"], compact=compact)
    all_jobs = [job for item_jobs in jobs.values() for job in item_jobs]
    directories = group_by_directory(jobs)
    assert all(job.changes == directories[job.directory] for job in all_jobs)
    assert len({str(sorted(settings.items())) for settings in directories.values()}) == len(directories)
    assert len({directory.lower() for directory in directories}) == len(directories)
    assert all(re.fullmatch(r"runs(/\w[\w.-]{0,120}){3}", directory, re.ASCII) for directory in directories)


def test_default_mdjl_plan_covers_five_cohorts_without_duplicate_runs():
    datasets, jobs = plan_paper("mdjl")
    assert [dataset.label for dataset in datasets] == [*PRESETS, "lscc (flag as distributed)"]
    assert datasets[-1].changes == {"dataset": "lscc", "dataset.death_flag": "as_distributed"}
    # 13 models on five cohorts; on two, 12 points minus the main run and the one that both curves share
    assert len(group_by_directory(jobs)) == 5 * 13 + 2 * 10
    audited = [directory for directory, settings in group_by_directory(jobs).items() if settings.get("audit")]
    assert audited == [job.directory for job in jobs["fig7"]]


@pytest.mark.parametrize("only", ["fig4", "fig8", "table3", "claims"])
def test_only_selects_a_subset_of_the_full_plan(only):
    subset = group_by_directory(plan_paper("mdjl", only=[only])[1])
    assert subset and subset.items() <= group_by_directory(plan_paper("mdjl")[1]).items()


def test_compact_covers_mdjl_and_its_ablations():
    _, jobs = plan_paper("mdjl", compact=True)
    for job in jobs["fig5"] + jobs["fig6"] + jobs["fig8"]:
        assert job.changes["model"] == "mdjl_compact" or job.changes["model.compact"]
    assert not any("compact" in job.directory for job in jobs["fig3"] if job.model != "mdjl")


def test_dbn_plan_expands_views_splits_and_horizons():
    views = ["cnv", "mirna", "rppa", "mrna", "methylation"]
    _, jobs = plan_paper("dbn", views, datasets=["x/KIRC", "other"], splits={"n": 5})
    assert [job.views for job in jobs["fig3"][:4]] == [
        ("methylation",),
        ("mirna",),
        ("mrna",),
        ("methylation",),
    ]
    assert (jobs["fig3"][0].changes["splits"], jobs["fig3"][0].changes["splits.n"]) == ("loo", 5)
    assert len(group_by_directory(jobs)) == 2 * (3 + 5 * 4 + 10)
    assert {job.cohort: job.changes.get("model.horizon") for job in jobs["table2"]} == {
        "KIRC": 1826.25,
        "other": None,
    }


def test_horizons_are_in_the_cohorts_own_unit_if_it_states_one():
    assert plan_paper("dbn", unit="months", datasets=["hnsc"])[0][0].horizon == 30
    assert plan_paper("dbn", unit=None, datasets=["hnsc"], time_unit="years")[0][0].horizon == 2.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "datasets="),
        ({"datasets": ["a"], "preprocess": {"use_views": ["mrna"]}}, "with views="),
        ({"datasets": ["a"], "compact": True}, "no compact form"),
        ({"datasets": ["a"], "only": ["fig9"]}, "table1, fig3"),
        ({"datasets": ["kirc"], "unit": None, "time_unit": "weeks"}, "days, months, years"),
    ],
)
def test_invalid_settings_are_rejected(changes, message):
    with pytest.raises(MdjlError, match=message):
        plan_paper("dbn", **changes)


@pytest.mark.parametrize(
    ("years", "message"), [(500, "exceeds the longest follow-up in a,"), ("soon", "a number")]
)
def test_invalid_horizon_is_rejected(years, message):
    with pytest.raises(MdjlError, match=message):
        plan_paper({"name": "dbn", "horizon_years": {"a": years}}, datasets=["a"])
