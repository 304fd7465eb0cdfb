"""Build estimators from model settings, and serialize them back to settings."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Model
from mdjl_cli.models.registry import get_registry_name, load_estimator_class
from mdjl_cli.models.sklearn_adapter import SklearnAdapter
from mdjl_cli.settings.presets import load_preset
from mdjl_cli.settings.schema import Settings


def build_model(settings: Mapping[str, Any]) -> Model:
    """Build the validated, unfitted model that the `model` section of the settings describes.

    Args:
        settings: `estimator` is a registry name or an estimator object, which is not modified. If it is
            absent, `name` is the registry name. All other entries are hyperparameters.
    """
    parameters = {key: value for key, value in settings.items() if key not in ("name", "estimator")}
    estimator = settings.get("estimator", settings.get("name"))
    if estimator is None:
        raise MdjlError('model needs a name, as in {"name": "ridge_cox", "folds": 3}.')
    if isinstance(estimator, str):
        estimator = load_estimator_class(estimator)()
    if not isinstance(estimator, Model):
        return SklearnAdapter.from_estimator(estimator, parameters)
    return estimator.clone_unfitted().set_params(**parameters).clone_unfitted()


def build_named_model(name: str, **parameters: Any) -> Model:
    """Build the preset `model=NAME`, overriding its `parameters`."""
    return build_model(load_preset("model", name) | parameters)


def get_model_name(model: Model) -> str:
    """Return the name that identifies a model object in results."""
    return (
        get_registry_name(model)
        or type(model.estimator if isinstance(model, SklearnAdapter) else model).__name__
    )


def describe_model(model: Model) -> dict[str, Any]:
    """Serialize the `estimator` name and the parameters to JSON-compatible values.

    For built-in models, this is the inverse of `build_model`.
    """
    if isinstance(model, SklearnAdapter):
        return model.describe()
    parameters = {
        name: _serialize_parameter(getattr(model, name)) for name in model.get_stored_parameter_names()
    }
    return {"estimator": get_model_name(model), **parameters}


def _serialize_parameter(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.model_dump(mode="json")
    return to_jsonable_python(value, fallback=repr)
