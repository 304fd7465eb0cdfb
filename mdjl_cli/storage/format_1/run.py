"""Migrate format-1 runs and manifests, which have no checksums and name models by class path."""

from dataclasses import replace
from typing import Any

import numpy as np

from mdjl_cli.evaluation.records import SplitResult

# Registry names by class name, which is the last part of `_target_`.
ESTIMATORS = {
    "ClinicalCox": "clinical_cox",
    "RidgeCox": "ridge_cox",
    "LassoCox": "lasso_cox",
    "MklCox": "mkl_cox",
    "Svm": "svm",
    "Ensemble": "ensemble",
    "Mdjl": "mdjl",
    "Dbn": "dbn",
    "CrossAe": "crossae",
    "DeepSurv": "deepsurv",
    "Dlmr": "dlmr",
    "Mdnnmd": "mdnnmd",
    "VaeCox": "vaecox",
}
NO_CLINICAL_COMPARISON_NOTE = (
    "To compare with the covariate-only model, repeat the run in a new output_dir: "
    "this run did not store the training risks that put the folds on a common scale"
)
CHANGED_DEFAULTS_NOTICE = (
    "This run was fitted by mdjl 0.1, which did not normalise counts or average features that share a name."
)


def migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Replace the model's class path in stored `settings` by its registry name.

    A setting that did not exist gets the current default, so that the same command finds its finished runs.
    """
    if "covariates" in settings:  # those of a run, a bundle or a reproduction
        settings = settings | {"repeated_features": "mean"}
    if "model" not in settings:
        return settings
    model = dict(settings["model"])
    model["estimator"] = ESTIMATORS[model.pop("_target_").rpartition(".")[2]]
    return settings | {"model": model}


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `RunRecord`. Format 1 recorded neither a `run_id` nor the endpoint."""
    event_column = record["settings"]["dataset"].get("event_column")
    endpoint = {"name": event_column, "event": "event"} if event_column else {}
    return record | {
        "settings": migrate_settings(record["settings"]),
        "notices": [*record["notices"], CHANGED_DEFAULTS_NOTICE],
        "endpoint": endpoint,
        "run_id": None,
    }


def migrate_splits(results: list[SplitResult], pooled: bool) -> list[SplitResult]:
    """Put the folds of a pooled run on a common scale if they have no training risks, as in format 1.

    Each risk becomes its difference from the fold's cutoff. This applies to every fold, including those
    that a later release added to an unfinished run. The covariate-only risks have no stored cutoff, so
    they are retained only if they equal the model's risks.
    """
    if not pooled or all(result.training_risk is not None for result in results):
        return results
    clinical_pairs = [(result.clinical_risk, result.risk) for result in results]
    is_clinical = all(
        clinical is not None and np.array_equal(clinical, risk) for clinical, risk in clinical_pairs
    )
    drops_clinical = not is_clinical and all(result.clinical_risk is not None for result in results)
    migrated = []
    for result in results:
        risk = result.risk.astype(float) - result.cutoff
        migrated.append(
            replace(
                result,
                risk=risk,
                cutoff=0.0,
                training_risk=None,
                clinical_risk=risk if is_clinical else None,
                clinical_training_risk=None,
                notes=[NO_CLINICAL_COMPARISON_NOTE, *result.notes] if drops_clinical else result.notes,
            )
        )
    return migrated
