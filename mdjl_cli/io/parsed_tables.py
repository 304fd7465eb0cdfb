"""Parse the tables of a study, before they are joined."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from mdjl_cli.io.checks.leakage import reject_outcome_names
from mdjl_cli.io.checks.row_numbers import reject_row_number_ids
from mdjl_cli.io.covariates import Categories, Column, read_column, read_metadata
from mdjl_cli.io.identifiers.columns import is_row_number_column
from mdjl_cli.io.identifiers.registry import Registry
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes.combining import read_study_outcomes
from mdjl_cli.io.outcomes.names import is_entry_name, is_outcome_name
from mdjl_cli.io.outcomes.reading import OutcomeTable
from mdjl_cli.io.sources.portals import gdc, geo
from mdjl_cli.io.study import Source, StudyTables
from mdjl_cli.io.tables.cells import is_row_number_sequence, normalize_name
from mdjl_cli.io.tables.files import check_memory
from mdjl_cli.io.tables.sheet import (
    Sheet,
    concatenate_sheets,
    convert_frame_to_rows,
    make_sheet,
    match_columns,
    read_file_rows,
)
from mdjl_cli.io.tables.table import Table, open_file
from mdjl_cli.io.views.formats.long_table import MIN_ROWS_PER_SAMPLE, find_long_columns
from mdjl_cli.io.views.reading import Expectations, View, read_view
from mdjl_cli.io.views.single_table import split_feature_columns
from mdjl_cli.settings.data import DataSettings

JOIN_MEMORY_FACTOR = 3  # the aligned and the filtered copy of the values, and masks


@dataclass(frozen=True)
class ModelInputs:
    """The inputs of a fitted model, used to interpret the tables of new patients.

    Attributes:
        features: the feature names per view.
        categories: the categorical covariates; None without a model.
    """

    features: Mapping[str, Collection[str]] = field(default_factory=dict)
    categories: Categories | None = None


@dataclass(frozen=True)
class ParsedTables:
    """The parsed tables of a study.

    Attributes:
        covariates: the covariate columns, keyed by their configured names.
        selection: the columns of the `select` setting, keyed likewise.
        metadata: the other clinical columns, keyed by header.
        listed: the patient IDs of the first clinical table.
    """

    outcomes: OutcomeTable | None
    views: dict[str, View]
    covariates: dict[str, Column]
    selection: dict[str, Column]
    metadata: dict[str, Column]
    clinical_ids: set[str]


def parse_tables(
    tables: StudyTables, settings: DataSettings, model: ModelInputs, log: LoadLog
) -> ParsedTables:
    """Parse `tables`. Clinical tables come first, because their IDs determine each view's orientation."""
    registry = Registry()
    survival, visits = (
        source.list_files() if source else [] for source in (tables.survival, tables.follow_up)
    )
    view_files = {name: source.list_files() for name, source in tables.views.items()}
    sheets = [
        _read_patient_table(source, view_files, settings, model, registry, log)
        for source in [*survival, *tables.clinical, *visits]
    ]
    sheets = [gdc.clear_other_diagnoses(sheet.resolve_ids(registry)) for sheet in sheets]
    sheets, visit_sheets = sheets[: len(sheets) - len(visits)], sheets[len(sheets) - len(visits) :]
    follow_up = concatenate_sheets(visit_sheets) if visits else None
    outcomes = read_study_outcomes(sheets, follow_up, len(survival), log)
    for index, sheet in enumerate([*sheets, *visit_sheets]):
        holds_outcomes = index < len(survival) or (outcomes is not None and sheet.source is outcomes.source)
        role = "outcomes" if holds_outcomes else "visits" if index >= len(sheets) else "clinical data"
        log.record_input(sheet.source, role, sheet.describe())

    outcome_columns = outcomes.columns if outcomes else []
    trusted = [name for sheet in sheets for name in sheet.source.options.trust]
    reject_outcome_names("covariates", settings.covariates, outcome_columns, trusted)
    reject_outcome_names("select", settings.select, outcome_columns, trusted)
    listed = set(sheets[0].patients) if sheets else set()
    sheets = [*sheets[len(survival) :], *sheets[: len(survival)]]  # clinical tables take precedence
    covariates = {
        name: read_column(name, "covariates", sheets, model.categories, log) for name in settings.covariates
    }
    selection = {name: read_column(name, "select", sheets, None, log) for name in settings.select}
    metadata = read_metadata(sheets, excluded_names=[*outcome_columns, *covariates])

    views = {}
    for name, (first, *others) in view_files.items():
        numbered = settings.repeated_features == "numbered"
        expected = Expectations(set(model.features.get(name, ())), outcome_columns, numbered, sheets)
        views[name] = read_view(name, replace(first, parts=tuple(others)), registry, expected, log)
    value_bytes = sum(view.values.nbytes for view in views.values())
    check_memory(f"the views of {tables.name}", JOIN_MEMORY_FACTOR * value_bytes)
    _check_ids(sheets, views)
    log.record_change(
        "IDs",
        "column",
        "read as sample types, unless in dataset.ignore",
        dict.fromkeys(registry.type_columns),
    )
    log.record_change("IDs", "name", "matched to a patient after normalization", registry.matched_variants)
    return ParsedTables(outcomes, views, covariates, selection, metadata, listed)


def _read_patient_table(
    source: Source,
    view_files: dict[str, list[Source]],
    settings: DataSettings,
    model: ModelInputs,
    registry: Registry,
    log: LoadLog,
) -> Sheet:
    """Read `source`. If it is also one of `view_files`, its feature columns move to that entry."""
    configured_columns = _list_configured_columns(source, settings)
    sheet, is_series = _read_sheet(source, configured_columns, registry)
    action = "of totals or averages, excluded (dataset.trust restores them)"
    log.record_change(source.path.name, "row", action, sheet.summary_rows)
    for name, files in view_files.items():
        for index, view in enumerate(files):
            features = model.features.get(name, ())
            if (
                _is_same_table(view, source)
                and not is_series
                and not _is_long_table(sheet, registry, features)
            ):
                clinical = [*configured_columns, *source.options.ignore, *filter(is_entry_name, sheet.header)]
                sheet, frame = split_feature_columns(sheet, clinical, features, log)
                files[index] = replace(view, frame=frame)
                return sheet
    return sheet


def _is_long_table(sheet: Sheet, registry: Registry, features: Collection[str]) -> bool:
    if len(sheet.cells) < MIN_ROWS_PER_SAMPLE * len(set(sheet.cells[:, sheet.id_column])):
        return False
    return find_long_columns(Table(open_file(sheet.source)), registry, features) is not None


def _check_ids(sheets: list[Sheet], views: dict[str, View]) -> None:
    """Raise `MdjlError` if no table has `dataset.id_column`, or a sheet has row numbers for IDs."""
    names = [name for sheet in sheets for name in sheet.header]
    names += [name for view in views.values() for name in view.labels]
    for sheet in sheets:
        configured_name, ids = sheet.source.options.id_column, sheet.cells[:, sheet.id_column]
        if configured_name and not match_columns(names, configured_name):
            sheet.find_column(configured_name, "dataset.id_column")
        reference_ids = [
            view.file_patients for view in views.values() if view.source.path != sheet.source.path
        ]
        reference_ids += [other.patients for other in sheets if other is not sheet]
        name = sheet.header[sheet.id_column]
        if (
            reference_ids
            and name != configured_name
            and is_row_number_column(name, ids)
            and is_row_number_sequence(ids)
        ):
            reject_row_number_ids(sheet.source, sheet.patients, reference_ids[0])


def _list_configured_columns(source: Source, settings: DataSettings) -> list[str]:
    options = source.options
    outcome = [*(options.time_column or []), options.event_column, options.start_column, options.entry_column]
    return [*settings.covariates, *settings.select, *filter(None, [*outcome, settings.strata])]


def _is_same_table(view: Source, other: Source) -> bool:
    return view.frame is None and (view.path, view.options.sheet) == (other.path, other.options.sheet)


def _read_sheet(source: Source, configured_columns: list[str], registry: Registry) -> tuple[Sheet, bool]:
    """Return the parsed sheet, and whether it comes from the header of a GEO series matrix."""
    normalized_names = set(map(normalize_name, configured_columns))

    def is_expected_column(name: str) -> bool:
        return normalize_name(name) in normalized_names or is_outcome_name(name)

    if source.frame is not None:
        categorical = [*source.options.categorical, *map(str, source.frame.select_dtypes("category"))]
        options = source.options.model_copy(update={"decimal": "point", "categorical": categorical})
        source = replace(source, options=options)
        return make_sheet(
            source, convert_frame_to_rows(source.frame), "", is_expected_column, registry
        ), False
    file = open_file(source)
    fields = geo.parse_series_fields(file)
    sheet = make_sheet(
        source,
        fields or read_file_rows(file, is_expected_column),
        file.separator,
        is_expected_column,
        registry,
    )
    return sheet, fields is not None
