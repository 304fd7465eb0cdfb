"""Load a `Study` and its `DataCheck` from data settings."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io import join
from mdjl_cli.io.checks import cohort as checks
from mdjl_cli.io.checks.missing_times import check_missing_time_bias
from mdjl_cli.io.checks.normal_samples import exclude_matched_normals
from mdjl_cli.io.covariates import Categories, Column, build_clinical_frame
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.parsed_tables import ModelInputs, ParsedTables, parse_tables
from mdjl_cli.io.selection import apply_selection
from mdjl_cli.io.sources.directory import locate_dataset_tables
from mdjl_cli.io.sources.memory import Frames
from mdjl_cli.io.sources.scverse import AnnotatedData
from mdjl_cli.io.sources.simulated import load_simulated_study
from mdjl_cli.io.sources.snf import correct_death_flag, locate_snf_tables
from mdjl_cli.io.strata import assign_strata, validate_strata
from mdjl_cli.io.study import StudyTables
from mdjl_cli.io.summary import format_study_summary
from mdjl_cli.patients import Patients, Study
from mdjl_cli.settings.data import DataSettings, FileOptions, FolderDataset, SimulatedDataset, SnfDataset

MAX_UNMATCHED_FRACTION = 0.1
InMemorySource = Frames | AnnotatedData


def read_study(settings: DataSettings, objects: InMemorySource | None = None) -> tuple[Study, Study]:
    """Load the filtered study for training and the unfiltered study for prediction.

    Args:
        settings: the dataset, views, covariates and patient selection.
        objects: in-memory tables to use instead of `dataset.path`.

    Returns:
        (filtered, unfiltered); the same object twice if there are no outcomes.
    """
    if isinstance(settings.dataset, SimulatedDataset):
        simulated = load_simulated_study(settings.dataset, settings)
        checks.require_events(simulated, simulated)
        validate_strata(simulated, settings, LoadLog())
        return simulated, simulated
    name, contents, log = _load_tables(settings, objects, ModelInputs())
    unfiltered_log = log.copy()
    joined = _join_tables(name, contents, settings, unfiltered_log)
    as_read = _build_unfiltered_study(joined, contents, unfiltered_log)
    outcomes = contents.outcomes
    if outcomes is None:
        return as_read, as_read
    if outcomes.usable.empty:
        raise MdjlError(
            f"{outcomes.source.path}: no patient has both a non-negative time and an event status in "
            f"{format_examples(outcomes.columns)}. Add the values, or select other columns with "
            "dataset.time_column.",
            setting="dataset.time_column",
        )
    check_missing_time_bias(outcomes, as_read.patients.ids)

    _warn_about_unmatched_ids(_collect_measured_ids(contents), set(outcomes.table.index), log)
    log.start_flow(_collect_measured_ids(contents).union(outcomes.table.index))
    log.exclude_patients("not in the table of outcomes", log.remaining.difference(outcomes.table.index))
    for reason, patients in outcomes.unusable.items():
        log.exclude_patients(reason, patients)
    log.overlap.append(f"with a usable outcome: {len(log.remaining)}")
    _filter_patients(contents, settings, log)
    validate_strata(as_read, settings, log)
    study = exclude_matched_normals(join.apply_exclusions(joined, log), contents, log)
    if contents.views:
        events = format_count(int(outcomes.table["event"][study.patients.ids].sum()), outcomes.endpoint.event)
        log.overlap.append(
            f"in {'any' if settings.keep_incomplete else 'every'} view: {len(study.patients)} ({events})"
        )
    checks.require_events(study, as_read)
    checks.check_sentinel_values(study, contents)
    checks.check_outcome_leakage(study, contents)
    study = join.filter_missing_values(study, settings.keep_incomplete, log)
    study = checks.resolve_replicates(study, outcomes.source, log)
    study = _attach_data_check(study, contents, log)
    checks.require_events(study, as_read)
    checks.require_covariates(study)
    return study, as_read


def read_new_patients(
    settings: DataSettings,
    known_features: Mapping[str, Collection[str]],
    categorical: Categories,
    objects: InMemorySource | None = None,
) -> Study:
    """Load unfiltered patients for prediction. The time is NaN for a patient without an outcome.

    Args:
        settings: the dataset, views, covariates and patient selection.
        known_features: the model's feature names per view, used to infer each table's orientation.
        categorical: the model's categorical covariates, preferably as a mapping from name to levels.
        objects: in-memory tables to use instead of `dataset.path`.
    """
    if isinstance(settings.dataset, SimulatedDataset):
        return load_simulated_study(settings.dataset, settings)
    name, contents, log = _load_tables(settings, objects, ModelInputs(known_features, categorical))
    study = _build_unfiltered_study(_join_tables(name, contents, settings, log), contents, log)
    if contents.outcomes:
        check_missing_time_bias(contents.outcomes, study.patients.ids)
    return study


def _load_tables(
    settings: DataSettings, objects: InMemorySource | None, model: ModelInputs
) -> tuple[str, ParsedTables, LoadLog]:
    log = LoadLog()
    tables = _find_tables(settings, objects, log)
    contents = parse_tables(tables, settings, model, log)
    if contents.outcomes and isinstance(settings.dataset, SnfDataset):
        contents = replace(contents, outcomes=correct_death_flag(tables, contents.outcomes, log))
    return tables.name, contents, log


def _find_tables(settings: DataSettings, objects: InMemorySource | None, log: LoadLog) -> StudyTables:
    dataset = settings.dataset
    if isinstance(dataset, SnfDataset):
        if settings.names_clinical_columns:
            raise MdjlError(
                "covariates, select and strata require clinical data, but the SNF cohorts have no clinical "
                "data. Use dataset=folder."
            )
        return locate_snf_tables(dataset, settings.data_dir, settings.views, log)
    assert isinstance(dataset, FolderDataset)
    if objects is None:
        return locate_dataset_tables(dataset, settings, log)
    if dataset.path:
        raise MdjlError(
            f"An in-memory cohort has no path, but path={dataset.path!r} was passed. To read files, use "
            "mdjl.load."
        )
    return objects.build_tables(
        FileOptions.from_values(dataset.model_dump(exclude={"kind", "path"})), settings.views
    )


def _collect_measured_ids(contents: ParsedTables) -> set[str]:
    """Return the patient IDs of all views or, without views, of the first clinical table."""
    if not contents.views:
        return set(contents.clinical_ids)
    return {patient for view in contents.views.values() for patient in view.file_patients}


def _warn_about_unmatched_ids(view_ids: set[str], outcome_ids: set[str], log: LoadLog) -> None:
    """Warn if views and outcomes both have many unmatched IDs, which suggests two ID schemes."""
    view_only_ids, outcome_only_ids = sorted(view_ids - outcome_ids), sorted(outcome_ids - view_ids)
    if min(len(view_only_ids), len(outcome_only_ids)) > MAX_UNMATCHED_FRACTION * len(view_ids & outcome_ids):
        log.notices.append(
            f"{format_count(len(view_only_ids), 'ID')} of the views ({format_examples(view_only_ids)}) and "
            f"{len(outcome_only_ids)} of the outcomes ({format_examples(outcome_only_ids)}) are unmatched. "
            "If they identify the same patients, map them to each other in samples.tsv."
        )


def _filter_patients(contents: ParsedTables, settings: DataSettings, log: LoadLog) -> None:
    """Exclude the patients who fail `settings.select`, then those with a missing view."""
    for name, accepted_values in settings.select.items():
        apply_selection(name, contents.selection[name].values, accepted_values, log)
    if settings.select and not log.remaining:
        raise MdjlError("No patient is left: none has all the values in select. Select by fewer columns.")
    population = format_count(len(log.remaining), "selected patient" if settings.select else "patient")
    for name, view in contents.views.items():
        shared_count = len(log.remaining.intersection(view.rows))
        log.overlap.append(f"{name}: {format_count(len(view.rows), 'patient')}, {shared_count} of these")
    for (reason, setting), patients in join.find_patients_without_views(
        contents.views, log.remaining, settings.keep_incomplete
    ).items():
        log.exclude_patients(reason, patients, setting)
    if not log.remaining:
        raise join.build_empty_cohort_error(contents.views, population, settings.keep_incomplete)


def _join_tables(name: str, contents: ParsedTables, settings: DataSettings, log: LoadLog) -> Study:
    """Join all selected patients who have the views, with or without an outcome."""
    log.start_flow(_collect_measured_ids(contents))
    log.overlap.append(f"with data: {len(log.remaining)}")
    _filter_patients(contents, settings, log)
    patient_ids = sorted(log.remaining)
    ids = np.array(patient_ids)
    for column in contents.covariates.values():
        if log.remaining.isdisjoint(column.sheet.patients):
            raise MdjlError(
                f"{column.sheet.source.path} shares no patient ID with the cohort: it has "
                f"{format_examples(column.sheet.patients)}, and the cohort has {format_examples(ids)}. Use "
                "the same IDs, or set dataset.id_column.",
                setting="dataset.id_column",
            )
    clinical_columns = contents.covariates | contents.metadata
    patients = Patients(
        ids,
        views={view_name: join.align_view(view, patient_ids) for view_name, view in contents.views.items()},
        features={view_name: view.features.astype(str) for view_name, view in contents.views.items()},
        clinical=_build_frame(contents.covariates, ids),
        metadata=_build_frame(
            {header: column.with_display_levels() for header, column in clinical_columns.items()}, ids
        ),
    )
    study = Study(name, patients, None)
    if outcomes := contents.outcomes:
        aligned = outcomes.align(ids)
        if not np.isnan(aligned.time).all():
            study = checks.drop_leaking_metadata(replace(study, outcomes=aligned))
            study = assign_strata(study, settings.strata)
        elif len(outcomes.usable):
            log.notices.append(
                "No patient has an outcome: the outcome table has the IDs "
                f"{format_examples(outcomes.usable.index)}, and the cohort has {format_examples(ids)}."
            )
    return study


def _build_unfiltered_study(study: Study, contents: ParsedTables, log: LoadLog) -> Study:
    return _attach_data_check(exclude_matched_normals(study, contents, log), contents, log)


def _build_frame(columns: dict[str, Column], ids: np.ndarray) -> pd.DataFrame:
    return build_clinical_frame({name: column.get_values(ids) for name, column in columns.items()}, len(ids))


def _attach_data_check(study: Study, contents: ParsedTables, log: LoadLog) -> Study:
    """Reset the clinical frames' indexes and attach the `DataCheck` built from `log`."""
    outcomes = study.outcomes
    if outcomes is not None and outcomes.competing is not None and not outcomes.competing.any():
        study = replace(study, outcomes=replace(outcomes, competing=None))  # all were excluded
    patients = study.patients
    clinical, metadata = patients.clinical.reset_index(drop=True), patients.metadata.reset_index(drop=True)
    for name, column in clinical.items():
        log.record_change(
            str(name), "patient", "kept with a missing value in this covariate", patients.ids[column.isna()]
        )
    study = replace(study, patients=replace(patients, clinical=clinical, metadata=metadata))
    coding = [contents.outcomes.coding] if contents.outcomes else []
    return replace(study, data_check=log.build_data_check([*format_study_summary(study), *coding]))
