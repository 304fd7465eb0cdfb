"""Adapt third-party scikit-survival-style estimators to the `Model` interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Effects, Model
from mdjl_cli.models.sklearn_inputs import PIPELINE_COVARIATES, build_flat_table, build_structured_outcomes
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.preprocessing.inputs import Inputs


@dataclass(kw_only=True, eq=False)
class SklearnAdapter(Model):
    """An adapter for an object with scikit-survival's `fit(X, y)` and `predict(X)`.

    X is a DataFrame of z-scores, with the columns `VIEW:FEATURE` followed by the encoded covariates, which
    `X.attrs["covariates"]` lists. y is a structured array with the fields `event` and `time`. A higher
    prediction must mean a higher risk. Each fit uses a clone in which every `random_state` that is None is
    set to the split's seed.

    Args:
        estimator: the wrapped object, which is never modified.
    """

    is_explainable: ClassVar[bool] = False

    estimator: Any = None

    estimator_: Any = field(init=False, repr=False)

    @classmethod
    def from_estimator(cls, estimator: Any, parameters: dict[str, Any]) -> Self:
        """Wrap a clone of `estimator`, overriding its `parameters`."""
        from sklearn.base import clone

        methods = (getattr(estimator, name, None) for name in ("fit", "predict"))
        if isinstance(estimator, type) or not all(map(callable, methods)):
            raise MdjlError(
                f"model must be a name, or an object with fit(X, y) and predict(X), not {estimator!r}."
            )
        estimator = clone(estimator, safe=False)
        if parameters:
            try:
                estimator.set_params(**parameters)
            except (AttributeError, ValueError) as error:
                raise _wrap_error(estimator, "set_params", error) from error
        return cls(estimator=estimator)

    def describe(self) -> dict[str, Any]:
        """Serialize the wrapped class and its parameters to JSON-compatible values.

        Equal estimators give equal results.
        """
        estimator_type = type(self.estimator)
        parameters = _get_parameters(self.estimator) or getattr(self.estimator, "__dict__", {})
        serialized = {name: _serialize_parameter(value) for name, value in parameters.items()}
        return {**serialized, "estimator": f"{estimator_type.__module__}.{estimator_type.__qualname__}"}

    def get_unsupported_designs(self) -> list[str]:
        """Return entry and strata, which y cannot express, unless a built-in model is the final step.

        Competing events are censored in y, so the estimator fits the cause-specific hazard.
        """
        model = _find_built_in_model(self.estimator)
        return model.get_unsupported_designs() if model else ["entry", "stratum"]

    def _fit(self, training: TrainingSet) -> None:
        from sklearn.base import clone

        self.estimator_ = clone(self.estimator, safe=False)
        for name, value in _get_parameters(self.estimator_).items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                self.estimator_.set_params(**{name: training.seed})
        X, y = build_flat_table(training.inputs), build_structured_outcomes(training.outcomes)
        try:
            with self._preserve_column_names():
                self.estimator_.fit(X, y)
        except Exception as error:
            raise _wrap_error(self.estimator, "fit", error) from error

    def _predict(self, inputs: Inputs) -> np.ndarray:
        try:
            with self._preserve_column_names():
                predicted = self.estimator_.predict(build_flat_table(inputs))
            predicted = np.asarray(predicted, dtype=float).reshape(len(inputs))
        except Exception as error:
            raise _wrap_error(self.estimator, "predict", error) from error
        # scikit-survival sets `_predict_risk_score` to False on models that predict survival time.
        return predicted if getattr(self.estimator_, "_predict_risk_score", True) else -predicted

    def _effects(self, inputs: Inputs) -> Effects:
        raise MdjlError(f"Only built-in models can be explained, not {type(self.estimator).__name__}.")

    @contextmanager
    def _preserve_column_names(self) -> Iterator[None]:
        """Declare the covariates, and make transformers return DataFrames if a built-in model follows."""
        from sklearn import config_context

        transform_output = None if _find_built_in_model(self.estimator) is None else "pandas"
        with (
            config_context(transform_output=transform_output),
            PIPELINE_COVARIATES.set(self.covariate_names_),
        ):
            yield


def _find_built_in_model(estimator: Any) -> Model | None:
    """Return the built-in model that ends a `Pipeline` or that a hyperparameter search wraps, if any."""
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        return _find_built_in_model(estimator[-1])
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        return _find_built_in_model(estimator.estimator)
    return estimator if isinstance(estimator, Model) else None


def _get_parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _serialize_parameter(value: Any) -> Any:
    """Serialize a parameter value. A nested estimator becomes its class name.

    `get_params` lists the nested estimator's parameters separately.
    """
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [_serialize_parameter(item) for item in value]
    if callable(value) and hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "get_params"):
        return type(value).__name__
    from joblib import hash as content_hash

    return f"{type(value).__name__}-{content_hash(value)}"


def _wrap_error(estimator: Any, method: str, error: Exception) -> MdjlError:
    reason = " ".join(str(error).split())
    return MdjlError(f"{type(estimator).__name__}.{method} failed ({type(error).__name__}): {reason}")
