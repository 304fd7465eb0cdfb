"""Fit models on one cohort, validate them on external cohorts, and compare validations."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from mdjl_cli.api.arguments import CohortLike, as_cohort, parse_call_settings
from mdjl_cli.api.bundle_output import save_bundle
from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.pipeline.spec import configure_model
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.scheduling.validation_job import BUNDLE_DIRECTORY, plan_validation, run_validation
from mdjl_cli.scheduling.validation_sweep import (
    plan_validation_jobs,
    run_validation_sweep,
    write_validation_comparison,
)
from mdjl_cli.settings.commands.training import ReportSettings
from mdjl_cli.settings.commands.validation import ValidateSettings
from mdjl_cli.storage.output_directory import require_same_output
from mdjl_cli.storage.run_directory import RECORD_FILE as RUN_FILE
from mdjl_cli.validation.cohorts import ExternalCohorts
from mdjl_cli.validation.comparison.labels import label_records
from mdjl_cli.validation.comparison.result import ValidationComparison
from mdjl_cli.validation.record import OUTPUT_KIND, ValidationRecord, find_validations
from mdjl_cli.validation.result import Validation

type ExternalSources = Sequence[CohortLike | Mapping[str, Any]] | CohortLike


@overload
def validate(
    cohort: CohortLike | Sequence[CohortLike], cohorts: ExternalSources, model: list[Any], **settings: Any
) -> ValidationComparison: ...


@overload
def validate(
    cohort: CohortLike | Sequence[CohortLike],
    cohorts: ExternalSources,
    model: object = "mdjl",
    **settings: Any,
) -> Validation: ...


def validate(
    cohort: Any, cohorts: ExternalSources, model: Any = "mdjl", **settings: Any
) -> Validation | ValidationComparison:
    """Fit one model on `cohort` and test it on `cohorts`, from any platform, as `mdjl validate` does.

    The model is fitted once, on the features that all cohorts share. A cohort on another scale is
    standardised by its own values, and any patient in the training cohort is excluded.

    Args:
        cohort: to fit on: from `load` or `Cohort`; or a path or a dataset's name, to load. A list is pooled.
        cohorts: to test on, in the same forms; or a dict of a `path` and the keywords of `load`.
        model: a model's name; a dict of its `name` and parameters; one of `mdjl_cli.models`; or any
            estimator with scikit-survival's `fit(X, y)` and `predict(X)`. An object is never modified.
            A list of models is compared on the same patients, as by `mdjl validate -m`; a `score` in it
            may have many signatures in its `weights`.
        **settings: those of `mdjl validate`, such as `covariates`, `feature_map` and `times`. With
            `output_dir` the tables, the report and the model are written there; otherwise nothing is.
            `tune={SETTING: values}` chooses among the values by cross-validation within `cohort`.

    Returns:
        The result, whose `summary`, `metrics`, `predictions`, `excluded` and `matching` are DataFrames.
        `mdjl.FittedModel(result.bundle)` is the model that was tested. For a list of models, a
        `ValidationComparison`, with `summary`, `ranking` and `paired`.

    Raises:
        MdjlError: for invalid settings or data.

    Example:
        >>> others = [mdjl.load("simulated", seed=seed) for seed in (1, 2)]
        >>> mdjl.validate(mdjl.load("simulated"), others, "ridge_cox").summary
    """
    keywords = settings | {"cohorts": cohorts}
    if not isinstance(model, list | tuple):
        validated = parse_call_settings(ValidateSettings, model, keywords)
        return validate_cohort(as_cohort(cohort, settings), validated, Frontend())
    if not model:
        raise MdjlError("model is an empty list. Pass at least one model.")
    grid, names = [], []
    for entry in model:
        validated = parse_call_settings(ValidateSettings, entry, keywords)
        names.append(name := configure_model(validated)[0])
        grid.append(({"model": name + f"_{names.count(name)}" * (names.count(name) > 1)}, validated))
    training = as_cohort(cohort, settings)
    comparison, queue = run_validation_sweep(plan_validation_jobs(grid), Frontend(), lambda _: training)
    queue.raise_failures()
    return comparison


def validate_cohort(cohort: Cohort, settings: ValidateSettings, frontend: Frontend) -> Validation:
    """Run `validate` with validated `settings`. The output directory is created only for a result."""
    plan = plan_validation(ExternalCohorts.from_settings(cohort, settings), settings)
    frontend.log_info("\n".join(filter(None, [cohort.data_check.short, plan.method.device_reason])))
    if settings.output_dir and not settings.overwrite:
        require_same_output(Path(settings.output_dir).expanduser(), OUTPUT_KIND, plan.identity)
    fitted = run_validation(plan, frontend)

    label = f"{cohort.name}_{plan.method.name}_validation"
    with frontend.open_output(settings, label, OUTPUT_KIND, plan.identity) as directory:
        if directory is None:
            return fitted.result
        with use_presentation(settings):
            if fitted.has_storable_model:
                fitted = fitted.add_privacy_notice()
                save_bundle(fitted.result.bundle, directory / BUNDLE_DIRECTORY)
            fitted.write_tables(directory)
            if settings.report:
                from mdjl_cli.report.validation.page import write_validation_report

                write_validation_report(fitted.result, directory)
    return fitted.result


def gather_validations(sources: Iterable[Any]) -> ValidationComparison | None:
    """Compare the validations in `sources` and its directories; None if it has none, or has any run."""
    records: list[ValidationRecord] = []
    for source in sources:
        if isinstance(source, Validation):
            records.append(ValidationRecord.from_validation(source))
        elif isinstance(source, ValidationComparison):
            records += source.records.values()
        elif isinstance(source, str | os.PathLike):
            root = Path(source).expanduser()
            if any(root.rglob(RUN_FILE)) or not (directories := find_validations(root)):
                return None
            records += map(ValidationRecord.load, directories)
        else:
            return None
    return ValidationComparison(label_records(records)) if records else None


def write_comparison_output(
    comparison: ValidationComparison, settings: ReportSettings, frontend: Frontend
) -> Path | None:
    """Write `comparison` to the output directory of `frontend`, if any, and return that directory."""
    if settings.paired:
        comparison.require_paired()
    with frontend.open_output(settings, "report", "report") as directory:
        if directory:
            write_validation_comparison(comparison, directory, settings)
    return directory
