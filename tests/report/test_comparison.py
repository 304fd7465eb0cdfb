import re

import pandas as pd
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.run_labels import label_runs
from mdjl_cli.report.comparison import write_comparison
from tests.report.pages import read_report
from tests.report.runs import make_run


def test_labels_name_only_what_differs(tmp_path):
    def make_labeled_run(name, model, dataset=None, cohort_seed=0, **model_settings):
        settings = {"model": {"estimator": model, **model_settings}, "dataset": dataset or {"flag": "right"}}
        return make_run(tmp_path / name, model, n_splits=2, cohort_seed=cohort_seed, settings=settings)

    runs = [
        make_labeled_run("a", "mdjl", fusion={"K": 5, "T": 30}, rate=1),
        make_labeled_run("b", "mdjl", fusion={"K": 20, "T": 30}, rate=1),
        make_labeled_run("c", "deepsurv", rate=2),
        make_labeled_run("d", "deepsurv", rate=2),
        make_labeled_run("e", "mdjl", {"flag": "wrong"}, cohort_seed=1),
    ]
    assert {cohort: list(members) for cohort, members in label_runs(runs).items()} == {
        "study flag=right": ["mdjl fusion.K=5", "mdjl fusion.K=20", "deepsurv (c)", "deepsurv (d)"],
        "study flag=wrong": ["mdjl"],
    }


def test_comparison_pairs_by_split_within_each_cohort(tmp_path):
    runs = [
        make_run(tmp_path / f"{model}{cohort}", model, f"cohort{cohort}", noise, 300, 10, cohort_seed=cohort)
        for cohort in range(2)
        for model, noise in [("poor", 20), ("good", 0)]
    ]
    write_comparison(runs, tmp_path)
    tests = pd.read_csv(tmp_path / "tables" / "paired.csv")
    assert tests[["dataset", "run", "against"]].to_numpy().tolist() == [
        [f"cohort{i}", "good", "poor"] for i in range(2)
    ]
    differences = runs[1].splits["c_index"] - runs[0].splits["c_index"]
    assert (tests["difference"][0], tests["sd"][0]) == pytest.approx((differences.mean(), differences.std()))
    assert "good has the highest C-index" in read_report(tmp_path)
    assert "significant in 1 of 1" in read_report(tmp_path)
    assert pd.read_csv(tmp_path / "tables" / "overall.csv")["cohorts_led"].tolist() == [2, 0]
    assert not (tmp_path / "summary.csv").exists()


def test_runs_with_different_splits_are_never_paired(tmp_path):
    runs = [make_run(tmp_path / f"{m}{seed}", m, seed=seed) for m, seed in [("a", 0), ("b", 0), ("a", 1)]]
    with pytest.raises(MdjlError, match="splits differ"):
        write_comparison(runs, tmp_path)
    assert not (tmp_path / "tables").exists()
    assert len(write_comparison(runs, tmp_path, strict=False)) == 3
    (test,) = pd.read_csv(tmp_path / "tables" / "paired.csv").itertuples()
    assert {test.run, test.against} == {"a seed=0", "b seed=0"}


def test_sweep_report_has_a_heat_map_and_links_to_existing_reports(tmp_path, saved_figures):
    swept = [{"fusion.K": k, "fusion.T": t} for k in ("5", "20") for t in ("10", "50", "100")][:-1]
    runs = [make_run(tmp_path / f"job {index}", noise=index, n_splits=3) for index in range(5)]
    for run in runs[1:]:
        (run.folder / "report.html").touch()
    write_comparison(runs, tmp_path, swept=swept)
    axes = saved_figures["heat_map"].axes[0]
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("fusion.K", "fusion.T")
    assert [label.get_text() for label in axes.get_xticklabels()] == ["10", "50", "100"]
    assert [text.get_text() for text in axes.texts] == [
        *(f"{r.row['c_index_mean']:.3f}" for r in runs),
        "n/a",
    ]
    assert re.findall('href="(.*?)"', read_report(tmp_path)) == [
        f"job%20{n}/report.html" for n in range(1, 5)
    ]


def test_heat_map_layout_depends_on_the_number_of_swept_settings(tmp_path, saved_figures):
    swept = [{"dataset": d, "model": m, "seed": s} for d in "xy" for m in "ab" for s in "01"]
    runs = [make_run(tmp_path / str(index), n_splits=2, n=40) for index in range(8)]
    write_comparison(runs[:2], tmp_path, swept=swept[:2])
    assert "heat_map" not in saved_figures
    write_comparison(runs, tmp_path, swept=swept)
    assert [axes.get_title("left") for axes in saved_figures["heat_map"].axes[:2]] == [
        "dataset=x",
        "dataset=y",
    ]
