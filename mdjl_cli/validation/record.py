"""The stored form of a validation: what a comparison of several models needs, without the model itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes
from mdjl_cli.storage.checked_json import read_json, translate_corruption_errors, write_json
from mdjl_cli.storage.csv_files import FORMULA, write_csv
from mdjl_cli.storage.output_directory import MANIFEST_FORMAT
from mdjl_cli.storage.removal import MANIFEST_FILE
from mdjl_cli.validation.result import Validation

OUTPUT_KIND = "validation"
RECORD_FILE, RECORD_FORMAT = "validation.json", 1
COVARIATES_FILE = "covariates.csv"
TEXT_COLUMNS = ["cohort", "patient", "group", "stratum", "notes"]
REPAIR_HINT = "Restore it, or repeat mdjl validate with a new output_dir."


@dataclass(frozen=True, eq=False)
class ValidationRecord:
    """One model's validation.

    Attributes:
        settings: the JSON-serializable settings that affect the result.
        summary, predictions: see `Validation`.
        covariates: a row per row of `predictions`; None if they were not stored.
        training: the training cohort's name; empty if it was not stored.
        coverage: for published weights, how many of their features were used, and their total.
    """

    settings: dict[str, Any]
    summary: pd.DataFrame
    predictions: pd.DataFrame
    covariates: pd.DataFrame | None = None
    training: str = ""
    simulated: bool = False
    coverage: Sequence[int] | None = None
    notices: list[str] = field(default_factory=list)

    @classmethod
    def from_validation(cls, result: Validation) -> Self:
        """Extract the record of `result`."""
        covariates = [cohort.clinical for cohort in result.reported_cohorts]
        return cls(
            settings=result.settings,
            summary=result.summary,
            predictions=result.predictions,
            covariates=pd.concat(covariates, ignore_index=True) if covariates else pd.DataFrame(),
            training=result.bundle.training.dataset,
            simulated=any(result.simulated),
            coverage=result.coverage,
            notices=result.notices,
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the validation in `directory`. Releases before 0.3 wrote no `RECORD_FILE`."""
        with translate_corruption_errors(directory, REPAIR_HINT, FileNotFoundError):
            settings = read_json(directory / MANIFEST_FILE, MANIFEST_FORMAT)[1]["identity"]
            summary = _read_table(directory / "summary.csv", TEXT_COLUMNS)
            summary["notes"] = summary["notes"].fillna("")
            predictions = _read_table(directory / "predictions.csv", TEXT_COLUMNS)
            fields: dict[str, Any] = {"simulated": "simulated" in summary}
            if (directory / RECORD_FILE).exists():
                fields = read_json(directory / RECORD_FILE, RECORD_FORMAT)[1]
                categorical = fields.pop("categorical")
                fields["covariates"] = pd.DataFrame(index=predictions.index)
                if fields.pop("has_covariates"):
                    fields["covariates"] = _read_table(directory / COVARIATES_FILE, categorical)
        settings.pop("inputs", None)
        return cls(settings, summary.drop(columns="simulated", errors="ignore"), predictions, **fields)

    def save(self, directory: Path) -> None:
        """Add the record to the tables in `directory`. `RECORD_FILE` marks the validation as finished."""
        assert self.covariates is not None
        if has_covariates := bool(len(self.covariates.columns)):
            write_csv(self.covariates, directory / COVARIATES_FILE)
        content = {
            "training": self.training,
            "simulated": self.simulated,
            "coverage": self.coverage and [int(count) for count in self.coverage],
            "notices": self.notices,
            "has_covariates": has_covariates,
            "categorical": list(self.covariates.select_dtypes(exclude="number")),
        }
        write_json(directory / RECORD_FILE, RECORD_FORMAT, content)

    @property
    def model(self) -> str:
        """The model's display name."""
        return str(self.settings["model"]["name"])


def extract_outcomes(predictions: pd.DataFrame) -> Outcomes:
    """Rebuild the outcomes of one cohort's rows of `Validation.predictions`."""

    def get_column(name: str, dtype: type) -> np.ndarray | None:
        is_used = name in predictions and predictions[name].notna().any()
        return predictions[name].fillna("" if dtype is str else 0).to_numpy(dtype) if is_used else None

    return Outcomes(
        predictions["time"].to_numpy(float),
        predictions["event"].to_numpy(bool),
        entry=get_column("entry", float),
        competing=get_column("competing", bool),
        stratum=get_column("stratum", str),
    )


def find_validations(root: Path) -> list[Path]:
    """Return the directories of the finished validations at or below `root`."""
    directories = []
    for manifest in sorted(root.rglob(MANIFEST_FILE)):
        if all(
            (manifest.parent / name).exists() for name in ("metrics.csv", "predictions.csv", "matching.csv")
        ):
            with translate_corruption_errors(manifest, REPAIR_HINT):
                if read_json(manifest, MANIFEST_FORMAT)[1]["kind"] == OUTPUT_KIND:
                    directories.append(manifest.parent)
    return directories


def _read_table(path: Path, text_columns: Sequence[str]) -> pd.DataFrame:
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(text_columns, object),
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
        float_precision="round_trip",
    )
    for name in table.columns.intersection(list(text_columns)):
        table[name] = table[name].map(_unescape_formula).astype(object)
    return table


def _unescape_formula(cell: Any) -> Any:
    is_escaped = isinstance(cell, str) and cell.startswith("'") and FORMULA.match(cell[1:])
    return cell[1:] if is_escaped else cell
