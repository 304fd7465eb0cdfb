import pytest

from mdjl_cli.papers.departures import list_departures
from mdjl_cli.settings.commands.papers import ReproduceSettings
from mdjl_cli.settings.presets import apply_overrides


def list_departures_for(paper, changes):
    values = apply_overrides(ReproduceSettings, {"paper": paper}, changes)
    return list_departures(ReproduceSettings.from_values(values))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"preprocess.max_features": 500}, "preprocess.max_features=500"),
        ({"preprocess.rank": ["mrna"]}, "preprocess.rank=[mrna]"),
        ({"views": ["mirna"]}, "views=[mirna]"),
        ({"keep_incomplete": True}, "keep_incomplete=true"),
        ({"precision": "bfloat16"}, "precision=bfloat16"),
        ({"fusion.mu": 0.3}, "fusion.mu=0.3"),
        ({"fusion.K": 5}, "fusion.K=5"),
        ({"strata": "site"}, "strata=site"),
        ({"paper.splits": "five_fold"}, "paper.splits=five_fold"),
        ({"select": {"sex": "female"}}, "Selected patients"),
        ({"epochs": 3}, "At most 3 epochs"),
    ],
)
def test_each_result_affecting_setting_is_marked(changes, expected):
    assert list_departures_for("mdjl", changes) == [expected]


@pytest.mark.parametrize("paper", ["mdjl", "dbn"])
def test_execution_and_display_settings_are_not_marked(paper):
    changes = {"workers": 1, "device": "cpu", "output_dir": "out", "only": ["fig3"], "figures.dpi": 300}
    assert list_departures_for(paper, changes) == []


def test_a_changed_horizon_is_marked_and_an_added_one_is_not():
    changes = {"paper.horizon_years.kirc": 3, "paper.horizon_years.my_study": 3}
    assert list_departures_for("dbn", changes) == ["paper.horizon_years.kirc=3.0"]
