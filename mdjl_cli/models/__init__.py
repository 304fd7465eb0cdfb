"""Survival models as scikit-learn-style estimators: `from mdjl_cli.models import RidgeCox`."""

from importlib import import_module
from typing import Any

from mdjl_cli.models.registry import ESTIMATORS, load_estimator_class

_REGISTRY_NAME_BY_CLASS_NAME = {
    import_path.partition(":")[2]: name for name, import_path in ESTIMATORS.items()
}
_MODULES = {
    "Model": "base",
    "Effects": "base",
    "SurvivalFunction": "survival_functions",
    "get_covariate_columns": "sklearn_inputs",
    "get_feature_columns": "sklearn_inputs",
}
__all__ = list(_REGISTRY_NAME_BY_CLASS_NAME)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name not in _REGISTRY_NAME_BY_CLASS_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return load_estimator_class(_REGISTRY_NAME_BY_CLASS_NAME[name])
