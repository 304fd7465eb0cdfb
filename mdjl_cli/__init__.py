"""Cancer survival prediction from multi-omics data.

    import mdjl_cli as mdjl

    cohort = mdjl.load("my_study", covariates=["age"])
    result = mdjl.evaluate(cohort, "ensemble")
    result.summary

Each name is imported when it is first used, so that importing the package loads no dependency.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from mdjl_cli import models as models
    from mdjl_cli import plots as plots
    from mdjl_cli.api.bundles import FittedModel as FittedModel
    from mdjl_cli.api.bundles import fit as fit
    from mdjl_cli.api.bundles import open_bundle as open_bundle
    from mdjl_cli.api.comparison import compare as compare
    from mdjl_cli.api.comparison import open_run as open_run
    from mdjl_cli.api.comparison import paired_differences as paired_differences
    from mdjl_cli.api.training import evaluate as evaluate
    from mdjl_cli.api.validation import validate as validate
    from mdjl_cli.cohort import Cohort as Cohort
    from mdjl_cli.cohort import load as load
    from mdjl_cli.errors import MdjlError as MdjlError
    from mdjl_cli.evaluation.results import Run as Run
    from mdjl_cli.models.similarity_network import fuse_similarity_networks as fuse_similarity_networks
    from mdjl_cli.patients import DataCheck as DataCheck
    from mdjl_cli.patients import Outcomes as Outcomes
    from mdjl_cli.patients import Patients as Patients
    from mdjl_cli.patients import Study as Study
    from mdjl_cli.prediction.explanation.tables import ExplanationTables as ExplanationTables
    from mdjl_cli.prediction.prediction import Prediction as Prediction
    from mdjl_cli.preprocessing.inputs import Inputs as Inputs
    from mdjl_cli.validation.comparison.result import ValidationComparison as ValidationComparison
    from mdjl_cli.validation.result import Validation as Validation

_MODULES = {
    "Cohort": "cohort",
    "FittedModel": "api.bundles",
    "MdjlError": "errors",
    "Run": "evaluation.results",
    "compare": "api.comparison",
    "evaluate": "api.training",
    "fit": "api.bundles",
    "load": "cohort",
    "open_bundle": "api.bundles",
    "open_run": "api.comparison",
    "paired_differences": "api.comparison",
    "validate": "api.validation",
    "DataCheck": "patients",
    "ExplanationTables": "prediction.explanation.tables",
    "Inputs": "preprocessing.inputs",
    "Outcomes": "patients",
    "Patients": "patients",
    "Prediction": "prediction.prediction",
    "Study": "patients",
    "Validation": "validation.result",
    "ValidationComparison": "validation.comparison.result",
    "fuse_similarity_networks": "models.similarity_network",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in ("models", "plots"):
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "models", "plots", "__version__"]
