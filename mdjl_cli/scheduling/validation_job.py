"""The work of `validate`: fit one model and score the external cohorts, alone or as a job of a sweep."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.models.factory import build_named_model
from mdjl_cli.models.registry import get_registry_name
from mdjl_cli.pipeline.fitting import count_fits
from mdjl_cli.pipeline.workload import MIN_PARALLEL_WORKLOAD, estimate_workload
from mdjl_cli.prediction.fitting import fit_bundle, plan_workers
from mdjl_cli.report.presentation import require_reference_levels
from mdjl_cli.scheduling.cohort_tuning import CohortTuning, tune_on_cohort
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.scheduling.job import Job
from mdjl_cli.settings.commands.validation import ValidateSettings
from mdjl_cli.storage.bundle_files import write_bundle
from mdjl_cli.storage.output_directory import lock_output_directory
from mdjl_cli.validation.cohorts import ExternalCohorts
from mdjl_cli.validation.plan import ValidationPlan
from mdjl_cli.validation.record import OUTPUT_KIND, RECORD_FILE, ValidationRecord
from mdjl_cli.validation.result import Validation

MIN_PREFLIGHT_WORKLOAD = 30 * MIN_PARALLEL_WORKLOAD
BUNDLE_DIRECTORY = "bundle"


class FittedValidation(NamedTuple):
    """A validation, with the tuning that selected its model, if any."""

    result: Validation
    tuning: CohortTuning | None

    def write_tables(self, directory: Path) -> None:
        """Write the tables, and last the record that marks the validation as finished."""
        self.result.write_tables(directory)
        if self.tuning:
            self.tuning.write_table(directory)
        ValidationRecord.from_validation(self.result).save(directory)

    def add_privacy_notice(self) -> Self:
        """Return a copy whose notices describe the patient data that its saved bundle contains."""
        notice = f"The model is saved in {BUNDLE_DIRECTORY}/. {self.result.bundle.format_privacy_notice()}"
        return self._replace(result=self.result.with_notice(notice))

    @property
    def has_storable_model(self) -> bool:
        """Whether the model can be saved as a bundle, which a custom estimator cannot."""
        return bool(get_registry_name(self.result.bundle.pipeline.model))


def plan_validation(
    external: ExternalCohorts, settings: ValidateSettings, trains_locally: bool = True
) -> ValidationPlan:
    """Validate `settings` against the cohorts. With `tune`, plan the candidate that uses the most views."""
    require_reference_levels(settings, external.training.patients.clinical_for_display)
    if settings.search_space is None:
        return ValidationPlan.from_settings(external, settings, trains_locally)
    plans = [
        ValidationPlan.from_settings(external, candidate.settings, trains_locally)
        for candidate in settings.search_space.candidates
    ]
    widest = max(plans, key=lambda plan: len(plan.shared.views))
    return replace(widest, settings=settings, tuned=settings.search_space.labels)


def run_validation(plan: ValidationPlan, frontend: Frontend) -> FittedValidation:
    """Tune and fit the model of `plan` on the training cohort, then score the external cohorts."""
    requested_workers, tuned, tuning = plan.settings.workers, plan.tuned, None
    if tuned:
        tuning = tune_on_cohort(plan.settings, plan.build_tuning_cohort(), frontend)
        assert tuning is not None
        plan = replace(ValidationPlan.from_settings(plan.external, tuning.settings), tuned=tuned)
    method, training, seed = plan.method, plan.shared.training, plan.settings.seed
    workers, n_fits = plan_workers(method, training, requested_workers), count_fits(method.model, True)
    analysis = plan.settings.model_copy(update={"treatment": None})  # analysed in the external cohorts only
    if estimate_workload(method, len(training), n_fits) > MIN_PREFLIGHT_WORKLOAD:
        # Validate a ridge fit first, so that an error in the external cohorts precedes the long fit.
        preflight = replace(method, model=build_named_model("ridge_cox"), device="cpu")
        plan.validate(fit_bundle(preflight, training, seed, workers=1, analysis=analysis))
    with frontend.track_progress(n_fits, n_fits, workers) as advance:
        bundle = fit_bundle(method, training, seed, workers, lambda: advance("Fitted", 1, 1), analysis)
    return FittedValidation(plan.validate(tuning.correct_bundle(bundle) if tuning else bundle), tuning)


class ExternalCohortCache:
    """Shares `ExternalCohorts`, or their error, between the requests of a sweep. It pickles as empty."""

    def __init__(self) -> None:
        self._entries: list[tuple[Cohort, list[Any], ExternalCohorts | MdjlError]] = []

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

    def load(self, training: Cohort, settings: ValidateSettings) -> ExternalCohorts:
        """Return the cohorts of `settings`, which are read once for each `training` object."""
        key = [settings.cohorts, settings.select, settings.feature_map]
        entry = next((entry for cohort, k, entry in self._entries if cohort is training and k == key), None)
        if entry is None:
            try:
                entry = ExternalCohorts.from_settings(training, settings)
            except MdjlError as error:
                entry = error
            self._entries.append((training, key, entry))
        if isinstance(entry, MdjlError):
            raise entry
        return entry


@dataclass(frozen=True)
class ValidationRequest:
    """The description of one model's validation in a sweep."""

    settings: ValidateSettings
    cache: ExternalCohortCache = field(default_factory=ExternalCohortCache)

    @property
    def candidates(self) -> list[ValidateSettings]:
        """The settings of each pipeline that the job may fit."""
        space = self.settings.search_space
        return [candidate.settings for candidate in space.candidates] if space else [self.settings]

    def with_workers(self, workers: int | None) -> Self:
        """Return this request: its single task runs in one process, whatever `workers` is."""
        return self

    def create_job(self, cohort: Cohort, trains_locally: bool) -> ValidationJob:
        """Validate the settings against the cohorts and construct the job."""
        plan = plan_validation(self.cache.load(cohort, self.settings), self.settings, trains_locally)
        return ValidationJob(self, plan, trains_locally)


class ValidationJob(Job[ValidationRecord]):
    """One task that fits and validates a model. It stores tables and the bundle, but no report."""

    output_kind = OUTPUT_KIND

    def __init__(self, request: ValidationRequest, plan: ValidationPlan, trains_locally: bool) -> None:
        method, training = plan.method, plan.shared.training
        self.request, self.plan, self.methods, self.identity = request, plan, [method], plan.identity
        self.summary = training.data_check.short
        n_external = sum(len(study.patients) for study in plan.external.studies)
        self.fit_workload = estimate_workload(method, len(training), count_fits(method.model, True))
        self.fit_workload += n_external * sum(method.feature_counts.values())
        self.max_workers = 1
        if trains_locally:
            self.max_workers = method.compute_max_workers(
                training.patients, len(training), 1, request.settings.workers
            )
        self._record: ValidationRecord | None = None

    @property
    def notices(self) -> list[str]:
        return []  # the comparison attributes each notice to its models

    @property
    def n_pending(self) -> int:
        return 1 - self.n_finished

    @property
    def n_finished(self) -> int:
        return int(self._record is not None)

    @contextmanager
    def open_directory(self, directory: Path) -> Iterator[None]:
        """Lock `directory`, and load the record if an earlier attempt finished."""
        with lock_output_directory(directory, self.output_kind, self.identity):
            self.output_directory = directory
            if (directory / RECORD_FILE).exists():
                self._record = ValidationRecord.load(directory)
            yield

    def create_tasks(self, shares_data: bool) -> Sequence[Callable[[], ValidationRecord]]:
        """Return the single task. It writes its own files, so that only the small record is sent back."""
        plan = replace(self.plan, settings=self.plan.settings.model_copy(update={"workers": 1}))
        return [partial(_run_job_task, plan, self.output_directory)] * self.n_pending

    def store_results(self, results: ValidationRecord) -> list[int]:
        self._record = results
        return [0]

    def format_fits(self, indices: list[int]) -> str:
        return "validation"

    def finish(self) -> ValidationRecord:
        """Return the record. One that another process computed is loaded from disk."""
        if self._record is None:
            assert self.output_directory is not None
            self._record = ValidationRecord.load(self.output_directory)
        return self._record


def _run_job_task(plan: ValidationPlan, directory: Path | None) -> ValidationRecord:
    fitted = run_validation(plan, Frontend())
    if directory:
        if fitted.has_storable_model:
            fitted = fitted.add_privacy_notice()
            write_bundle(fitted.result.bundle, directory / BUNDLE_DIRECTORY)
        fitted.write_tables(directory)
    return ValidationRecord.from_validation(fitted.result)
