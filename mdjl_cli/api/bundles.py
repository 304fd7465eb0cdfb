"""Fit a model on a whole cohort, save it, score new patients with it and explain it."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mdjl_cli.api.arguments import CohortLike, as_cohort, parse_call_settings
from mdjl_cli.api.bundle_output import build_signature_terms, explain_bundle, predict_study, save_bundle
from mdjl_cli.cohort import Cohort, build_data_values
from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import RESEARCH_ONLY, format_table_as_html, format_table_as_text
from mdjl_cli.models.base import get_external_sources
from mdjl_cli.patients import Study
from mdjl_cli.pipeline.fitting import count_fits
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.explanation.tables import ExplanationTables
from mdjl_cli.prediction.fitting import estimate_fit_memory, fit_bundle, plan_workers
from mdjl_cli.prediction.new_patients import read_for_bundle
from mdjl_cli.prediction.prediction import Prediction
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.scheduling.cohort_tuning import tune_on_cohort
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.settings.commands.bundles import ExplanationSettings, NewPatientSettings
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.storage.bundle_files import DESCRIPTION_FILE, hash_bundle, read_bundle, require_storable
from mdjl_cli.storage.checked_json import hash_json
from mdjl_cli.storage.output_directory import lock_output_directory

# A cohort, a path, or tables of patients by features under their views' names.
type NewPatients = CohortLike | Mapping[str, pd.DataFrame] | pd.DataFrame
CLINICAL_KEY = "clinical"


class FittedModel:
    """A model with its preprocessing and calibration, from `fit` or `open_bundle`.

    Wherever a method takes `new_patients`, they are one of:

    - a `Cohort`, with or without outcomes;
    - a path, as `load` takes it;
    - a dict of DataFrames of patients by features, one per view, with any covariates under "clinical";
    - a single DataFrame, for a model that needs one view and no covariate, or only covariates.

    Their `**settings` are those of `mdjl predict`, such as `allow_shift`, `feature_map` and `output_dir`,
    and for a path also those of `dataset`, such as `time_unit`.

    Attributes:
        bundle: the fitted state, as arrays.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    @property
    def features(self) -> dict[str, list[str]]:
        """Per view, the features that the model uses."""
        return {view: names.tolist() for view, names in self.bundle.pipeline.model.features_.items()}

    @property
    def covariates(self) -> list[str]:
        """The clinical columns that new patients must have."""
        return list(self.bundle.pipeline.preprocessor.encoder.columns_)

    @property
    def signature(self) -> pd.DataFrame | None:
        """For `model="signature"`, the table of signature.csv; otherwise None."""
        return build_signature_terms(self.bundle)

    @property
    def sources(self) -> pd.DataFrame:
        """The contribution of each `prior` or `borrow` source; empty if there is none."""
        return pd.DataFrame(get_external_sources(self.bundle.pipeline.model))

    @property
    def treatment(self) -> pd.DataFrame | None:
        """With `treatment=`, the table of treatment.csv, from out-of-fold risks; otherwise None."""
        return None if self.bundle.treatment is None else pd.DataFrame(self.bundle.treatment)

    @property
    def summary(self) -> pd.DataFrame:
        """One row: the model, its training cohort, and its out-of-fold C-index if recorded."""
        training, out_of_fold = self.bundle.training, self.bundle.out_of_fold
        row = {
            "model": self.bundle.name,
            "dataset": training.dataset,
            "endpoint": training.endpoint.name if training.endpoint else "not recorded",
            "n_patients": training.n_patients,
            "n_events": training.n_events,
            "n_features": sum(len(names) for names in self.bundle.pipeline.model.features_.values()),
            "out_of_fold_c_index": out_of_fold.c_index if out_of_fold else float("nan"),
        }
        return pd.DataFrame([row])

    def predict(self, new_patients: NewPatients, **settings: Any) -> pd.DataFrame:
        """Score new patients, each independently of the others unless `standardise` is set.

        Returns:
            The table of predictions.csv: `patient`, `risk` and `group`, then `time` and `event` if the
            patients have outcomes, and `in_training` if any is recognised as a training patient. Its
            `attrs["notices"]` has the warnings that `mdjl predict` prints.

        Warns:
            UserWarning: naming each patient who is out of range or incomplete, and so has no row.

        Raises:
            MdjlError: the model's features are missing, or no patient can be scored.
        """
        prediction = self.assess(new_patients, **settings)
        return _attach_notices(prediction.table, prediction)

    def predict_survival(
        self, new_patients: NewPatients, times: Iterable[float] | float = (), **settings: Any
    ) -> pd.DataFrame:
        """Predict each new patient's event-free probability. Warns and raises as `predict` does.

        Args:
            new_patients: see `FittedModel`.
            times: in the training cohort's unit; by default those of `fit`, or 1, 3 and 5 years.
            **settings: see `FittedModel`.

        Returns:
            The table of survival.csv: `patient`, `time` and `survival`. With competing events, `survival` is
            the probability of neither event, and `cumulative_incidence` that of the model's event.
        """
        prediction = self.assess(new_patients, times=times, **settings)
        return _attach_notices(prediction.survival, prediction)

    def assess(self, new_patients: NewPatients, **settings: Any) -> Prediction:
        """Return the outputs of `mdjl predict`: `table`, `survival`, `curves`, `validation`, `not_scored`."""
        validated, study = self._read_patients(NewPatientSettings, new_patients, settings)
        return predict_study(self.bundle, study, validated, Frontend())

    def explain(self, new_patients: NewPatients | None = None, **settings: Any) -> ExplanationTables:
        """Rank views and features by their effect on risk, as `mdjl explain` does.

        Args:
            new_patients: patients for whom to list the largest feature contributions.
            **settings: also `gene_sets`, the pathways to test: a GMT file, a long table, or a dict.

        Returns:
            The `verdict` on the model, and the tables `views`, `features`, `gene_sets` and `contributions`.
        """
        if new_patients is None:
            return explain_bundle(self.bundle, None, ExplanationSettings.from_values(settings), Frontend())
        validated, study = self._read_patients(ExplanationSettings, new_patients, settings)
        return explain_bundle(self.bundle, study, validated, Frontend())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a bundle to the directory `path`, which must be new, empty, or contain this same model.

        Raises:
            MdjlError: also for an estimator from another library, before anything is written.
        """
        directory, model_hash = Path(path).expanduser(), hash_bundle(self.bundle)
        if (directory / DESCRIPTION_FILE).exists() and hash_bundle(read_bundle(directory)) == model_hash:
            return
        with lock_output_directory(directory, "bundle", {"inputs": {"model": model_hash}}):
            save_bundle(self.bundle, directory)

    def __repr__(self) -> str:
        return format_table_as_text(self.summary, self._footnotes)

    def _repr_html_(self) -> str:
        return format_table_as_html(self.summary, self._footnotes)

    @property
    def _footnotes(self) -> list[str]:
        return [self.bundle.format_verdict(), *self.bundle.get_notices(), RESEARCH_ONLY]

    def _read_patients[Schema: NewPatientSettings](
        self, schema: type[Schema], new_patients: Any, keywords: Mapping[str, Any]
    ) -> tuple[Schema, Study]:
        prediction_settings = {
            key: value for key, value in keywords.items() if key in schema.model_fields and key != "dataset"
        }
        read_options = {key: value for key, value in keywords.items() if key not in prediction_settings}
        if isinstance(new_patients, str | os.PathLike):
            settings = schema.from_values(build_data_values(new_patients, read_options) | prediction_settings)
            return settings, read_for_bundle(self.bundle, settings)
        settings = schema.from_values(prediction_settings)
        cohort = (
            new_patients.with_settings(**read_options)
            if isinstance(new_patients, Cohort)
            else self._build_cohort(new_patients, read_options)
        )
        return settings, read_for_bundle(self.bundle, settings, cohort)

    def _build_cohort(self, frames: Any, read_options: Mapping[str, Any]) -> Cohort:
        views = list(self.bundle.pipeline.preprocessor.scalers)
        if isinstance(frames, pd.DataFrame) and len(views) + bool(self.covariates) <= 1:
            frames = {views[0] if views else CLINICAL_KEY: frames}
        if not isinstance(frames, Mapping):
            required_keys = ", ".join([*views, *([CLINICAL_KEY] if self.covariates else [])])
            raise MdjlError(
                f"new_patients must be a Cohort, a path, or a dict of DataFrames under the keys "
                f"{required_keys}; got a {type(frames).__name__}."
            )
        clinical = None if CLINICAL_KEY in views else frames.get(CLINICAL_KEY)
        if self.covariates and clinical is None:
            raise MdjlError(
                f'The model needs {", ".join(self.covariates)}. Pass them under the key "clinical".'
            )
        tables = {name: frame for name, frame in frames.items() if frame is not clinical}
        options = {"covariates": self.covariates, "keep_incomplete": True, **read_options}
        return Cohort(tables, clinical=clinical, name="the new cohort", **options)


def fit(cohort: CohortLike, model: Any = "mdjl", **settings: Any) -> FittedModel:
    """Fit a model on a whole cohort, as `mdjl fit` does.

    Five cross-validation refits calibrate and explain the model.

    Args:
        cohort: from `load` or `Cohort`; or a path or a dataset's name, to load.
        model: a model's name; a dict of its `name` and parameters; one of `mdjl_cli.models`; or any
            estimator with scikit-survival's `fit(X, y)` and `predict(X)`, which can predict but not be
            saved or explained. An object is never modified.
        **settings: those of `mdjl fit`, such as `seed` and `preprocess={"max_features": 5000}`. With
            `output_dir` the model is saved there; without it, nothing is written. `tune` takes a search
            space, and selects hyperparameters by cross-validation before the fit.

    Raises:
        MdjlError: for invalid settings or data.

    Example:
        >>> model = mdjl.fit(mdjl.load("simulated"), "ridge_cox")
        >>> model.predict(mdjl.load("simulated", seed=1))
    """
    validated = parse_call_settings(MethodSettings, model, settings)
    return fit_cohort(as_cohort(cohort, settings), validated, Frontend(), saves=bool(validated.output_dir))


def fit_cohort(cohort: Cohort, settings: MethodSettings, frontend: Frontend, saves: bool) -> FittedModel:
    """Run `fit` with validated `settings`. With `saves`, raise before fitting if it cannot be stored."""
    method = PipelineSpec.from_settings(settings, cohort)
    if saves:
        require_storable(method.model)
    workers = plan_workers(method, cohort, settings.workers)
    frontend.log_info("\n".join(filter(None, [cohort.data_check.short, method.device_reason])))
    if (gigabytes := workers * estimate_fit_memory(method, len(cohort)) / 1e9) >= 1:
        frontend.log_info(f"Fitting takes about {gigabytes:.1f} GB of memory in addition to the cohort.")
    frontend.log_notices([*cohort.data_check.notices, *method.notices])
    identity = (
        method.settings
        | settings.model_dump(include={"times", "risk_groups", "treatment"}, exclude_defaults=True)
        | {"inputs": method.inputs | {"patients": hash_json(cohort.patients.ids.tolist())}}
    )
    if settings.search_space is not None:
        identity["tune"] = [settings.search_space.labels, settings.search_space.n_trials]
    with frontend.open_output(
        settings, f"{cohort.name}_{method.name}_bundle", "bundle", identity
    ) as directory:
        if tuning := tune_on_cohort(settings, cohort, frontend):
            method = PipelineSpec.from_settings(tuning.settings, cohort)
            workers = plan_workers(method, cohort, settings.workers)
        n_fits = count_fits(method.model, calibrate=True)
        with frontend.track_progress(n_fits, n_fits, workers) as advance:
            bundle = fit_bundle(
                method, cohort, settings.seed, workers, lambda: advance("Fitted", 1, 1), settings
            )
        if tuning:
            bundle = tuning.correct_bundle(bundle)
        if directory and tuning:
            tuning.write_table(directory)
        if directory:
            with use_presentation(settings):
                save_bundle(bundle, directory)
    return FittedModel(bundle)


def open_bundle(path: str | os.PathLike[str]) -> FittedModel:
    """Open a bundle that `FittedModel.save` or `mdjl fit` wrote in any release, without executing code.

    Raises:
        MdjlError: `path` is not a bundle, or its files are corrupt or were edited.
    """
    return FittedModel(read_bundle(Path(path).expanduser()))


def _attach_notices(table: pd.DataFrame, prediction: Prediction) -> pd.DataFrame:
    if len(prediction.not_scored):
        warnings.warn(" ".join(prediction.scores.notices), stacklevel=3)
    table.attrs["notices"] = prediction.notices
    return table
