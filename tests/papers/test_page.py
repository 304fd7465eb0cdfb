from dataclasses import replace

import pandas as pd
import pytest

from mdjl_cli.cohort import Cohort
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.papers.datasets import read_datasets
from mdjl_cli.papers.page import write_paper
from mdjl_cli.papers.plan import plan_runs
from mdjl_cli.patients import Outcomes
from mdjl_cli.settings.commands.papers import ReproduceSettings
from tests.report.runs import make_run, simulate_outcomes


def write_synthetic_paper(directory, paper, datasets, noise, views=("mrna", "mirna")):
    """Write all items from synthetic runs; `noise` maps a planned run to its risk's noise SD."""
    settings = ReproduceSettings.from_values(
        {"paper": paper, "datasets": datasets, "splits": {"n": 6}, "epochs": 2}
    )
    time, event, _ = simulate_outcomes(300, 0)
    study = replace(simulate(300, dict.fromkeys(views, 3)), outcomes=Outcomes(time, event), name=datasets[0])
    paper_datasets = read_datasets(settings, lambda _: Cohort.from_study(study))
    jobs = {name: plan_runs(settings, item, paper_datasets) for name, item in settings.paper.items.items()}
    runs = {
        run_directory: make_run(
            directory / run_directory,
            job.model,
            noise=noise(job),
            n=300,
            n_splits=6,
            pooled=job.changes["splits"] == "loo",
            extras=["audit"] if job.changes.get("audit") else ["horizon"] if job.views else [],
        )
        for run_directory, job in {
            job.directory: job for item_jobs in jobs.values() for job in item_jobs
        }.items()
    }
    findings = write_paper(settings, paper_datasets, jobs, runs, directory)
    return findings, {path.stem: pd.read_csv(path) for path in directory.glob("tables/*.csv")}, runs


def test_mdjl_paper_report_matches_its_runs(tmp_path):
    findings, tables, runs = write_synthetic_paper(
        tmp_path, "mdjl", ["gbm"], lambda job: 50 if job.model in ("mdjl", "comd") else 0
    )
    assert {path.stem for path in tmp_path.glob("figures/*.pdf")} == {f"fig{n}" for n in range(2, 9)}
    assert findings[0] == "Simulated data; At most 2 epochs; 6 splits"
    assert all((table["caveat"] == findings[0]).all() for table in tables.values())
    claims = tables["claims"].set_index(["dataset", "claim"])
    assert claims.loc[("gbm", "mdjl beats the paper's baselines"), "paper"] == "by 4.4%"
    assert claims.loc[("gbm", "mdjl beats the paper's baselines"), "verdict"] == "not supported"
    assert claims.loc[("gbm", "mdjl beats ciad"), "verdict"] == "not supported"
    assert claims.loc[("gbm", "mdjl beats comd"), "verdict"] == "undecided"
    assert (claims.loc["bic", "verdict"] == "not run").all()
    point = tables["fig8"].query("varied == 'K' and value == 5")
    assert point["c_index"].item() == pytest.approx(runs["runs/gbm/holdout/mdjl-K5-T50"].row["c_index_mean"])
    assert "c_index" not in tables["audit"]


def test_dbn_paper_report_matches_its_runs(tmp_path):
    def get_noise_sd(job):
        return 0 if "mrna" in job.views and job.model != "svm" else 50

    _, tables, _ = write_synthetic_paper(tmp_path, "dbn", ["hnsc"], get_noise_sd)
    assert {path.stem for path in tmp_path.glob("figures/*.pdf")} == {"fig3", "fig4", "fig5"}
    time, event, _ = simulate_outcomes(300, 0)
    is_before_horizon = time < 2.5 * 365.25
    counts = [
        (~is_before_horizon).sum(),
        (is_before_horizon & event).sum(),
        (is_before_horizon & ~event).sum(),
    ]
    assert tables["table1"].loc[0, ["survived", "died", "unlabelled"]].tolist() == counts
    gains = tables["fig5_paired"].set_index("against")["difference"]
    assert gains["mirna"] > 0.1 and gains["mrna"] == 0
    differences = tables["table2_paired"].set_index("against")["difference"]
    assert differences["mrna: svm"] > 0.1 and differences["mrna: lapsvm"] == 0
    assert "its horizon assumes days" in (tmp_path / "report.html").read_text(encoding="utf-8")
