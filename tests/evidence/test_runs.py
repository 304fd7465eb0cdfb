import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from tests.evidence.studies import (
    as_cohort,
    compute_z_scores,
    load_test_evidence,
    simulate_cohort,
    simulate_tables,
)


def test_a_run_records_its_sources():
    target, source = simulate_cohort(120, seed=0), simulate_cohort(100, seed=1, name="other")
    prior = compute_z_scores(target).to_frame("leaking").assign(clean=compute_z_scores(source))
    run = mdjl.evaluate(target, "ensemble", prior=prior, borrow=[source], splits={"n": 2}, workers=1)
    assert "Column leaking of the prior table was dropped" in run.summary["notes"].item()
    assert "prior/table" in run.record.inputs
    assert any(name.startswith("borrow/other/") for name in run.record.inputs)
    assert any(notice.startswith("Borrowing from other") for notice in run.record.notices)


def test_a_prior_that_leaks_in_only_some_splits_gives_no_result(tmp_path):
    """Two sites leak with opposite signs, which cancel in the whole cohort but not in a training set."""
    values, time = simulate_tables(240, seed=0, effect=0)
    site = pd.DataFrame({"site": np.repeat(["a", "b", "c"], [100, 100, 40])}, time.index)
    cohort = mdjl.Cohort({"mrna": values}, time, time > 0, site, covariates=[])
    first, second = (compute_z_scores(cohort.take(np.arange(start, start + 100))) for start in (0, 100))
    prior = (first - second).rename("sites")
    assert load_test_evidence(cohort, prior=prior).prior.leaking == []
    splits = {"kind": "groups", "column": "site"}
    with pytest.raises(mdjl.MdjlError, match=r"leaks the outcomes of one training set.*sites"):
        mdjl.evaluate(
            cohort,
            {"name": "ensemble", "members": 8},
            prior=prior,
            splits=splits,
            calibrate=False,
            workers=1,
            output_dir=tmp_path / "run",
        )
    assert not (tmp_path / "run/summary.csv").exists()
    with pytest.raises(mdjl.MdjlError, match="unfinished"):
        mdjl.open_run(tmp_path / "run")


def test_borrowing_a_discrete_cohort_from_itself_is_rejected():
    values, time = simulate_tables(80, seed=0, effect=0)
    mutations = (values > 1.5).astype(float)
    renamed = [table.add_prefix("copy", axis=0) for table in (mutations, time)]
    for source in (as_cohort(mutations, time, "same"), as_cohort(*renamed, "renamed")):
        with pytest.raises(mdjl.MdjlError, match="too few to learn from"):
            load_test_evidence(as_cohort(mutations, time), borrow=[source])
