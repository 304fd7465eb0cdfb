"""Helpers that read report output and create synthetic runs with complete settings."""

import pandas as pd

from mdjl_cli.pipeline.spec import serialize_settings
from mdjl_cli.settings.commands.training import TrainSettings
from tests.report.runs import make_run

SPECIAL_CHARACTER_NAME = r"=<script>a_b|c&$\frac{$%"


def read_report(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def read_table(directory, name):
    return pd.read_csv(directory / "tables" / f"{name}.csv", keep_default_na=False, na_values=[""])


def list_figures(directory):
    assert {p.stem for p in directory.glob("figures/*.png")} == {
        p.stem for p in directory.glob("figures/*.pdf")
    }
    return sorted(path.stem for path in directory.glob("figures/*.png"))


def make_run_with_settings(directory, **options):
    splits = "loo" if options.get("pooled") else "holdout"
    settings = serialize_settings(TrainSettings.from_values({"model": "ridge_cox", "splits": splits}))
    return make_run(directory, "ridge_cox", settings=settings, **options)
