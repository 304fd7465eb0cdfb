"""Validate a joined study before training."""

from dataclasses import replace

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.checks.leakage import detect_outcome_copy, find_outcome_copies
from mdjl_cli.io.checks.missing_codes import reject_sentinel_values
from mdjl_cli.io.checks.replicates import find_replicates
from mdjl_cli.io.join import apply_exclusions
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.parsed_tables import ParsedTables
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import normalize_name
from mdjl_cli.patients import Study

MIN_EVENTS = 2


class TooFewEventsError(MdjlError):
    """The study has too few events for training, but is valid for prediction.

    Attributes:
        as_read: the unfiltered study.
    """

    as_read: Study


def require_events(study: Study, as_read: Study) -> None:
    """Raise `TooFewEventsError`, carrying `as_read`, if `study` has fewer than `MIN_EVENTS` events."""
    assert study.outcomes is not None
    noun, event_count = study.outcomes.endpoint.event, int(study.outcomes.event.sum())
    if event_count < MIN_EVENTS:
        error = TooFewEventsError(
            f"Too few {noun}s: {study.name} has {event_count} among "
            f"{format_count(len(study.patients), 'patient')}, and a survival model requires at least "
            f"{MIN_EVENTS}. Check the IDs and dataset.event_value, or use a larger cohort.",
            setting="dataset.event_value",
        )
        error.as_read = as_read
        raise error


def require_covariates(study: Study) -> None:
    """Raise `MdjlError` if a covariate of `study` is missing for all patients."""
    for name, column in study.patients.clinical.items():
        if column.isna().all():
            raise MdjlError(
                f"The covariate {name!r} has no value for any patient. Remove it from covariates."
            )


def check_sentinel_values(study: Study, contents: ParsedTables) -> None:
    """Raise `MdjlError` if a view or covariate has an undeclared sentinel value such as -999."""
    for name, values in study.patients.views.items():
        reject_sentinel_values(contents.views[name].source, name, values)
    for name, column in contents.covariates.items():
        if column.values.dtype != object:
            header = column.sheet.header[column.position]
            reject_sentinel_values(column.sheet.source, header, study.patients.clinical[name].to_numpy())


def check_outcome_leakage(study: Study, contents: ParsedTables) -> None:
    """Raise `MdjlError` if a feature or covariate outside `dataset.trust` duplicates the outcome."""
    assert study.outcomes is not None
    for view, values in study.patients.views.items():
        source = contents.views[view].source
        for column, role in find_outcome_copies(values, study.outcomes):
            if (name := str(study.patients.features[view][column])) not in source.options.trust:
                raise MdjlError(
                    f"{source.path}: {name!r} is a near-exact copy of the {role}, which would leak the "
                    "outcome. List it or the file in dataset.ignore; if it is measured at diagnosis, list "
                    "it in dataset.trust.",
                    setting="dataset.ignore",
                )
    for name, covariate in contents.covariates.items():
        copied_role = detect_outcome_copy(study.patients.clinical[name], study.outcomes)
        if copied_role and normalize_name(name) not in map(
            normalize_name, covariate.sheet.source.options.trust
        ):
            raise MdjlError(
                f"Covariate {name!r} is a near-exact copy of the {copied_role}, which would leak the "
                "outcome. Remove it from covariates; if it is known at diagnosis, list it in dataset.trust.",
                setting="dataset.trust",
            )


def drop_leaking_metadata(study: Study) -> Study:
    """Drop the metadata columns that are not covariates and duplicate the outcome."""
    assert study.outcomes is not None
    patients, has_outcome = study.patients, ~np.isnan(study.outcomes.time)
    outcomes = study.outcomes.take(has_outcome)
    non_covariates = patients.metadata.drop(columns=patients.clinical.columns)[has_outcome]
    copies = [name for name, column in non_covariates.items() if detect_outcome_copy(column, outcomes)]
    return replace(study, patients=replace(patients, metadata=patients.metadata.drop(columns=copies)))


def resolve_replicates(study: Study, source: Source, log: LoadLog) -> Study:
    """Apply the `dataset.replicates` policy to replicate samples; raise if it is needed but unset."""
    assert study.outcomes is not None
    policy = source.options.replicates
    groups = [] if policy == "distinct" else find_replicates(study.patients, study.outcomes)
    if groups and policy is None:
        raise MdjlError(
            f"{source.path}: {format_count(len(groups), 'group')} of IDs, such as "
            f"{format_examples(groups[0])}, with identical outcomes and a common stem or nearly identical "
            "features. "
            "Replicates of the same patient leak information between training and test sets. Map them to "
            "patients in samples.tsv, or set dataset.replicates=keep_one; if they are different patients, "
            "set dataset.replicates=distinct.",
            setting="dataset.replicates",
        )
    log.exclude_patients(
        "as a replicate of another",
        [name for group in groups for name in group[1:]],
        "dataset.replicates=distinct",
    )
    return apply_exclusions(study, log)
