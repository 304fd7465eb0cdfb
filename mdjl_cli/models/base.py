"""The base class and interface of all models.

Models follow scikit-learn's conventions, so `clone` and hyperparameter searches accept them. They do not
inherit from `BaseEstimator`, because importing it takes longer than most commands that use a model.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.sklearn_inputs import TableLayout, as_inputs, as_outcomes, is_single_table
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.schema import Natural, Settings, build_unknown_setting_error, validate_value

NON_STATE_FIELDS = ("features_", "covariate_names_", "notes_")
UNSTRATIFIED_NOTICE = (
    "This model's loss is not stratified by cohort, so its training also compares patients of different "
    "cohorts. Its inputs are standardised, and its C-index is computed, within cohorts."
)
# Per optional field of `Outcomes`: its description, and how to analyse the cohort without it.
DESIGNS = {
    "entry": ("delayed entry (dataset.entry_column)", ""),
    "stratum": ("strata", ""),
    "competing": ("competing risks", ", or censor competing events with 'dataset.competing_value=[]'"),
}

# Called during training with the index of the training set, the epoch and the current model.
EpochCallback = Callable[[int, int, "Model"], None]


class Effects(NamedTuple):
    """The mean gradient of the risk: (p,) per view for its features, and (c,) for the covariates."""

    views: dict[str, np.ndarray]
    covariates: np.ndarray


class ModelOutputs(NamedTuple):
    """The outputs of a fitted model for n patients.

    Attributes:
        risk: (n,) risk scores.
        effects: the mean gradients, if an explanation was requested.
        permuted_risks: the result of `Model.predict_permuted`, if an explanation was requested.
    """

    risk: np.ndarray
    effects: Effects | None = None
    permuted_risks: np.ndarray | None = None


@dataclass(kw_only=True, eq=False)
class Model(ABC):
    """Base class of the estimators that predict risk from views and covariates.

    A subclass is a dataclass that implements `_fit`, `_predict` and `_effects`. Its hyperparameters are
    fields with a type from `settings.schema` and a default. Its learned attributes are fields with
    `init=False` whose names end in `_`. Bundles store them under those names, so each must be an array, a
    number, a string or None, or lists and dicts of those.

    Args:
        random_state: the seed of every fit. None uses the seed of each split, or 0 outside a run.

    Attributes:
        features_: per view, the names of the features that `predict` requires.
        covariate_names_: the names of the encoded covariates that `predict` requires.
        notes_: warnings from the fit, such as a hyperparameter candidate that was skipped.
    """

    min_views: ClassVar[int] = 1
    stack_size: ClassVar[int] = 1  # the number of training sets that one CPU process fits as a batch
    is_network: ClassVar[bool] = False
    is_explainable: ClassVar[bool] = True  # whether `effects` is available
    uses_views: ClassVar[bool] = True  # if false, the unprefixed columns of a table `X` are covariates

    random_state: Natural | None = None

    features_: dict[str, np.ndarray] = field(init=False, repr=False)
    covariate_names_: list[str] = field(init=False, repr=False)
    notes_: list[str] = field(init=False, repr=False)

    @abstractmethod
    def _fit(self, training: TrainingSet) -> None:
        """Set the learned attributes. `self` is a new instance with validated parameters."""

    @abstractmethod
    def _predict(self, inputs: Inputs) -> np.ndarray:
        """Return the (n,) float64 risk for `inputs`, whose columns are in training order.

        Each patient's risk must be independent of the other rows.
        """

    @abstractmethod
    def _effects(self, inputs: Inputs) -> Effects:
        """Compute `effects` for `inputs`, whose columns are in training order."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model on `X` and `y`, discarding any previous fit.

        Args:
            X: a table of patients by features; a flat table with the columns `VIEW:FEATURE`, then the
                covariates; or a mapping of view names to tables. Features must be z-scores without missing
                values, which `mdjl.fit` and `mdjl.evaluate` compute. Covariates are encoded here.
            y: a table or structured array with the fields `time` and `event`, and optionally `entry`,
                `stratum` and `competing`, in the row order of `X`.
        """
        layout = TableLayout.from_table(X, self.uses_views) if is_single_table(X) else None
        inputs = layout.build_inputs(X) if layout else as_inputs(X)
        outcomes = as_outcomes(y, inputs.metadata.index)
        if len(inputs) != len(outcomes) or not outcomes.event.any():
            raise MdjlError(
                f"y must have one row per row of X ({len(inputs)}) and at least one event, but has "
                f"{len(outcomes)} row(s) and {outcomes.event.sum()} event(s)."
            )
        if len(inputs.views) < self.min_views:
            raise MdjlError(
                f"{type(self).__name__} needs {self.min_views} views, but X has {len(inputs.views)}. "
                "Name the columns VIEW:FEATURE, or pass X as a dict of tables."
            )
        training = TrainingSet(inputs, outcomes, seed=0)
        (fitted,) = self.fit_many([training])
        parameters = self.get_params(deep=False)  # keep the unconverted parameter objects
        vars(self).update(vars(fitted) | parameters, _layout=layout, _training=training, _calibration=None)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the (n,) risk of each row of `X`; higher is worse.

        Views and features are matched by name.
        """
        return self._predict(self._align_inputs(X))

    def predict_survival_function(
        self, X: Any, return_array: bool = False, stratum: ArrayLike | None = None
    ) -> np.ndarray:
        """Predict each patient's probability of having had no event, as in scikit-survival.

        The curves are calibrated on out-of-fold risks, so the first call refits the model five times. For
        that, an estimator retains the `X` and `y` of `fit`.

        Args:
            X: as in `predict`.
            return_array: return the probabilities at `unique_times_` instead of functions.
            stratum: each patient's stratum. By default, the baseline hazard is that of all training patients.

        Returns:
            (n,) callables that map times to probabilities, or an (n, times) array.
        """
        from mdjl_cli.models.survival_functions import SurvivalFunction, fit_calibration

        inputs, times = self._convert_inputs(X), self.unique_times_
        if vars(self)["_calibration"] is None:
            vars(self)["_calibration"] = fit_calibration(self, vars(self)["_training"])
        covariates = inputs.select({}, vars(self)["_training"].inputs.covariate_names).covariates
        strata = None if stratum is None else np.asarray(stratum)
        curves = vars(self)["_calibration"].predict_curves(self.predict(inputs), covariates, strata)
        survival = curves.compute_survival(times)
        return survival if return_array else np.array([SurvivalFunction(times, row) for row in survival])

    @property
    def unique_times_(self) -> np.ndarray:
        """The distinct follow-up times of the `y` of `fit`."""
        if "_training" not in vars(self):
            from mdjl_cli.models.sklearn_errors import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} has no training outcomes. Call fit first.")
        return np.unique(vars(self)["_training"].outcomes.time)

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's concordance index of the predictions for `X` against the outcomes `y`."""
        from mdjl_cli.stats.ranking import c_index

        inputs = self._align_inputs(X)
        return c_index(as_outcomes(y, inputs.metadata.index), self.predict(inputs)).value

    def fit_many(
        self, trainings: Sequence[TrainingSet], device: str = "cpu", observer: EpochCallback | None = None
    ) -> list[Self]:
        """Return one fitted copy per training set, without modifying `self`."""
        models = []
        for training in trainings:
            model, training = self._initialize_fit(training)
            model._fit(training)
            models.append(model)
        return models

    def compute_refit_outputs(
        self, training: TrainingSet, held_out: Sequence[np.ndarray]
    ) -> list[ModelOutputs]:
        """Refit without each mask in `held_out`, and return each refit's outputs for all of `training`."""
        refits = self.fit_many([training.take(~mask) for mask in held_out])
        return [refit.compute_outputs(training.inputs) for refit in refits]

    def effects(self, X: Any) -> Effects:
        """Return the mean gradient of the risk over the rows of `X`, per feature and covariate."""
        return self._effects(self._align_inputs(X))

    def predict_permuted(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Predict with one input block at a time permuted by `rows`, for permutation importance.

        Returns:
            (blocks, n) risks: one row per view, then one for the covariates if there are any.
        """
        risks = [
            self.predict(replace(inputs, views=inputs.views | {view: values[rows]}))
            for view, values in inputs.views.items()
        ]
        if inputs.covariate_names:
            risks.append(self.predict(replace(inputs, covariates=inputs.covariates[rows])))
        return np.reshape(risks, (-1, len(inputs)))

    def compute_outputs(self, inputs: Inputs, permutation: np.ndarray | None = None) -> ModelOutputs:
        """Compute the risks of `inputs` and, given a row `permutation`, the effects and permuted risks."""
        risk = self.predict(inputs)
        if permutation is None:
            return ModelOutputs(risk)
        return ModelOutputs(risk, self.effects(inputs), self.predict_permuted(inputs, permutation))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the hyperparameters by name; with `deep`, also nested ones such as `fusion__K`."""
        parameters = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.init}
        nested = {
            f"{name}__{key}": value
            for name, section in parameters.items()
            if deep and isinstance(section, Settings)
            for key, value in section
        }
        return parameters | nested

    def get_stored_parameter_names(self) -> list[str]:
        """Return the names of the parameters that are settings.

        Fields with the metadata `stored: False` hold data and are excluded.
        """
        return [spec.name for spec in fields(self) if spec.init and spec.metadata.get("stored", True)]

    def set_params(self, **parameters: Any) -> Self:
        """Set hyperparameters by name, such as `folds` or `fusion__K`. `fit` validates plain ones."""
        for path in sorted(parameters, key=lambda path: "__" in path):  # sections before their entries
            name, _, key = path.partition("__")
            if name not in self.get_params(deep=False):
                raise build_unknown_setting_error(name, self.get_stored_parameter_names(), "model.")
            value = self._replace_entry(name, key, parameters[path]) if key else parameters[path]
            setattr(self, name, value)
        return self

    def clone_unfitted(self) -> Self:
        """Return an unfitted copy whose parameters are validated and converted to their declared types."""
        parameters = {
            spec.name: validate_value(getattr(self, spec.name), spec.type, f"model.{spec.name}")
            for spec in fields(self)
            if spec.init
        }
        model = type(self)(**parameters)
        model._check_params()
        return model

    def get_state(self) -> dict[str, Any]:
        """Return the learned attributes, keyed by name without the trailing `_`."""
        return {name.removesuffix("_"): getattr(self, name) for name in self._get_state_names()}

    def with_state(
        self, state: dict[str, Any], features: dict[str, np.ndarray], covariate_names: list[str]
    ) -> Self:
        """Return a fitted copy from the result of `get_state` and the names of the inputs."""
        model = self.clone_unfitted()
        model.features_, model.covariate_names_, model.notes_ = features, covariate_names, []
        for name in self._get_state_names():
            setattr(model, name, state[name.removesuffix("_")])
        return model

    def adapt_preprocessor(self, preprocessor: Preprocessor, patients: Patients) -> Preprocessor:
        """Return the unfitted `preprocessor` configured for this model; by default unchanged.

        `patients` includes test patients. To avoid leakage, use it only to validate names and values early.
        """
        return preprocessor

    def get_unsupported_designs(self) -> list[str]:
        """Return the keys of `DESIGNS` that the model cannot honour. A Cox loss honours all."""
        return []

    def check_design(self, outcomes: Outcomes, name: str, cohorts: np.ndarray | None = None) -> None:
        """Raise `MdjlError` if `outcomes` has a design that this model, called `name`, cannot honour.

        Strata that are just the pooled `cohorts` are accepted: a model without strata is fitted across them.
        """
        if self._ignores_cohort_strata(outcomes, cohorts):
            outcomes = replace(outcomes, stratum=None)
        for design in self.get_unsupported_designs():
            if getattr(outcomes, design) is not None:
                description, alternative = DESIGNS[design]
                raise MdjlError(
                    f"model={name} does not support {description}. Use a built-in model with a Cox loss, "
                    f"such as model=ensemble or model=ridge_cox{alternative}."
                )

    def _ignores_cohort_strata(self, outcomes: Outcomes, cohorts: np.ndarray | None) -> bool:
        if cohorts is None or outcomes.stratum is None:
            return False
        return "stratum" in self.get_unsupported_designs() and np.array_equal(outcomes.stratum, cohorts)

    def check_evaluation(self) -> None:  # noqa: B027
        """Raise `MdjlError` if splits of the cohort of `adapt_preprocessor` would leak test outcomes."""

    def get_loss_history(self) -> dict[str, np.ndarray]:
        """Return each epoch's training loss by phase; empty except for a network."""
        return {}

    def get_input_files(self) -> list[str]:
        """Return the paths of the files that the parameters reference and the results depend on."""
        return []

    def get_metadata_columns(self) -> list[str]:
        """Return the clinical columns that this model requires in `Inputs.metadata`."""
        return []

    def patient_values(self) -> list[str]:
        """Describe the patient-level training data that the fitted model retains."""
        return []

    def get_parameter_warnings(self, n_views: int) -> list[str]:
        """Return warnings about the parameters, such as one that has no effect with `n_views` views."""
        return []

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Estimate the peak bytes of one fit, excluding the input data.

        `feature_counts` has one entry per view. The default assumes (n, n) work matrices.
        """
        return 160 * n_patients**2

    def load_libraries(self) -> None:  # noqa: B027
        """Import the libraries that `fit` requires, so that timings exclude the imports."""

    def compute_graphs(self, training: TrainingSet) -> dict[str, np.ndarray]:
        """Return the `raw_graph` and `learned_graph` of `training`, if the model learns a patient graph."""
        return {}

    def _check_params(self) -> None:  # noqa: B027
        """Raise `MdjlError` for an invalid combination of individually valid parameters."""

    def _initialize_fit(self, training: TrainingSet) -> tuple[Self, TrainingSet]:
        """Return an unfitted copy with its input names set, and `training` with the effective seed."""
        self.check_design(training.outcomes, type(self).__name__, training.inputs.cohorts)
        model = self.clone_unfitted()
        model.features_ = training.inputs.features
        model.covariate_names_ = training.inputs.covariate_names
        model.notes_ = []
        if self._ignores_cohort_strata(training.outcomes, training.inputs.cohorts):
            training = replace(training, outcomes=replace(training.outcomes, stratum=None))
            model.notes_.append(UNSTRATIFIED_NOTICE)
        if model.random_state is not None:
            training = replace(training, seed=model.random_state)
        return model, training

    def _replace_entry(self, name: str, key: str, value: Any) -> Settings:
        """Return a validated copy of the settings in the parameter `name`, with `key` set to `value`."""
        (kind,) = (spec.type for spec in fields(self) if spec.name == name)
        section = validate_value(getattr(self, name), kind, f"model.{name}")
        if not isinstance(section, Settings):
            raise MdjlError(f"model.{name} is {section!r} and has no nested parameter {key}.")
        return section.from_values(dict(section) | {key: value}, name)

    def _align_inputs(self, X: Any) -> Inputs:
        return self._convert_inputs(X).select(self.features_, self.covariate_names_)

    def _convert_inputs(self, X: Any) -> Inputs:
        if not self.__sklearn_is_fitted__():
            from mdjl_cli.models.sklearn_errors import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit first.")
        if is_single_table(X):
            layout = vars(self).get("_layout") or TableLayout.from_names(
                self.features_, self.covariate_names_
            )
            X = layout.build_inputs(X)
        return as_inputs(X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "features_")

    def _get_state_names(self) -> list[str]:
        return [spec.name for spec in fields(self) if not spec.init and spec.name not in NON_STATE_FIELDS]

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))


@dataclass(kw_only=True, eq=False)
class SharedRefitModel(Model):
    """A model whose cross-validation refits reuse most of the computation of the full fit."""

    @abstractmethod
    def fit_with_refits(
        self, training: TrainingSet, held_out: Sequence[np.ndarray], permutation: np.ndarray | None = None
    ) -> tuple[Self, list[ModelOutputs]]:
        """Fit on all of `training`, and refit without the outcomes of each mask in `held_out`.

        Returns:
            The full fit, and `compute_outputs(training.inputs, permutation)` of the full fit followed by that
                of each refit.
        """

    def compute_refit_outputs(
        self, training: TrainingSet, held_out: Sequence[np.ndarray]
    ) -> list[ModelOutputs]:
        """Compute the outputs of the refits with shared computation."""
        return self.fit_with_refits(training, held_out)[1][1:]


@runtime_checkable
class HasExternalSources(Protocol):
    """A fitted model that records the contribution of each prior and source cohort."""

    sources_: list[dict[str, Any]]


def get_external_sources(model: object) -> list[dict[str, Any]]:
    """Return one `SourceRow` per external source of the fitted `model`, or an empty list."""
    return model.sources_ if isinstance(model, HasExternalSources) else []
