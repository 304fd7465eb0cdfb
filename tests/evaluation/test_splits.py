import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mdjl_cli import Cohort, MdjlError, evaluate, load
from mdjl_cli.evaluation.model_selection.splits import make_splits
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.training_set import assign_inner_folds
from mdjl_cli.settings.commands.training import TrainSettings

STORED = Path(__file__).parents[1] / "stored" / "format_1"
BY_SITE = {"kind": "groups", "column": "site"}


def create_splits(study, splits="holdout", seed=0):
    return make_splits(Cohort.from_study(study), TrainSettings.from_values({"splits": splits}).splits, seed)


def with_sites(study, sites):
    metadata = study.patients.metadata.assign(site=np.resize(np.array(sites, object), len(study.patients)))
    return replace(study, patients=replace(study.patients, metadata=metadata))


@pytest.mark.parametrize("protocol", ["holdout", "repeats", "five_fold", "loo"])
@pytest.mark.parametrize("seed", range(5))
def test_splits_are_disjoint_complete_and_stratified(protocol, seed):
    rng = np.random.default_rng(seed)
    study = simulate(n := int(rng.integers(30, 120)), {"a": 1}, censoring=rng.uniform(0, 0.8))
    event = study.outcomes.event
    for split in create_splits(study, protocol, seed):
        assert sorted([*split.train, *split.test]) == list(range(n))
        assert abs(event[split.test].sum() - event.mean() * len(split.test)) < 1.5


def test_splits_depend_on_seed_and_are_a_prefix_of_more_splits():
    study = simulate(100, {"a": 1})
    many, few, other = (
        [tuple(split.test) for split in splits]
        for splits in (create_splits(study), create_splits(study, {"n": 5}), create_splits(study, seed=1))
    )
    assert few == many[:5]
    assert len({*many, *other}) == 40
    assert len(many[0]) == 30


@pytest.mark.parametrize(
    ("run", "splits"), [("sweep/model-svm", {"n": 3}), ("pooled", {"kind": "loo", "n": 3})]
)
def test_splits_are_those_of_the_first_release(run, splits):
    cohort = load(STORED / "study")
    released = json.loads((STORED / run / "run.json").read_text())["splits_hash"]
    assert [split.compute_digest(cohort) for split in create_splits(cohort.study, splits)] == released


def test_split_without_training_events_is_rejected():
    study = simulate(50, {"a": 1})
    with pytest.raises(MdjlError, match="with 0 deaths"):
        create_splits(replace(study, outcomes=replace(study.outcomes, event=np.zeros(50, bool))))


def test_each_site_is_tested_once_and_unlabelled_patients_are_excluded():
    study = with_sites(simulate(120, {"a": 10}), ["Oslo", "Lund", "Graz", None])
    run = evaluate(Cohort.from_study(study), "ridge_cox", splits=BY_SITE, workers=1)
    site = study.patients.metadata["site"].to_numpy()
    assert run.record.split_names == ["Graz", "Lund", "Oslo"]
    for name, result in zip(run.record.split_names, run.results, strict=True):
        assert list(site[result.test]) == [name] * 30
        assert set(site[result.train]) == {"Graz", "Lund", "Oslo"} - {name}
    assert "30 patient(s) have no site" in repr(run)


@pytest.mark.parametrize(
    ("sites", "column", "message"),
    [
        (["one"], "site", "two or more"),
        (list(range(60)), "site", "too many"),
        ("ab", "centre", "age, sex, site"),
    ],
)
def test_invalid_group_column_is_rejected(sites, column, message):
    with pytest.raises(MdjlError, match=message):
        create_splits(with_sites(simulate(60, {"a": 1}), list(sites)), BY_SITE | {"column": column})


@pytest.mark.parametrize("seed", range(10))
def test_inner_folds_keep_groups_whole_and_each_has_an_event(seed):
    rng = np.random.default_rng(seed)
    groups, event = rng.integers(rng.integers(2, 12), size=80).astype(str), rng.random(80) < 0.3
    fold = assign_inner_folds(event, groups, 5, rng)
    assert all(len(set(fold[groups == group])) == 1 for group in set(groups))
    assert set(fold[event]) == set(fold) == set(range(min(5, len(set(groups[event])))))
