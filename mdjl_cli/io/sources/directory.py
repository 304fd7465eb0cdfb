"""Locate the tables of a user's cohort: a directory, a single file, a portal download or a dataset YAML."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from mdjl_cli.errors import MdjlError, SettingNotice
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.sources import scverse
from mdjl_cli.io.sources.portals import gdc, geo
from mdjl_cli.io.sources.portals.cbioportal import (
    is_panel_definition,
    is_panel_table,
    locate_cbioportal_tables,
    read_meta_files,
)
from mdjl_cli.io.sources.single_file import (
    TABLE,
    build_single_file_study,
    get_table_name,
    has_outcomes,
    is_mostly_features,
)
from mdjl_cli.io.sources.study_yaml import locate_yaml_tables
from mdjl_cli.io.study import Source, StudyTables, combine_sources, select_views
from mdjl_cli.io.tables.files import translate_read_errors
from mdjl_cli.io.tables.table import open_file
from mdjl_cli.settings.data import DataSettings, FileOptions, FolderDataset

NOT_DATA = re.compile(r"(readme|licen[cs]e|manifest|notes?|changelog)\b.*|gdc.manifest.*", re.I)
NOT_A_TABLE = re.compile(
    r"[^.]*|.+\.(md|pdf|docx?|pptx?|html?|png|jpe?g|svg|ya?ml|json|log|py|r|rmd|sh|ipynb)", re.I
)
ROLES = ("survival", "clinical", "samples", "follow_up", "splits")
# File name patterns of the portals' patient tables, such as KIRC_survival.txt.
PORTAL_NAMES = {
    "samples": re.compile(r".*clinical.samples?([\W_].*)?", re.I),
    "follow_up": re.compile(r"(.*[\W_])?follow.?ups?([\W_].*)?", re.I),
    "survival": re.compile(r"(.*[\W_])?(survival|outcomes?)([\W_].*)?", re.I),
    "clinical": re.compile(r"(.*[\W_])?(clinical(matrix)?|cli|donor|pheno(type)?s?)([\W_].*)?", re.I),
}
Tables = dict[str, Source]


def locate_dataset_tables(dataset: FolderDataset, settings: DataSettings, log: LoadLog) -> StudyTables:
    """Locate the tables at `dataset.path`."""
    if dataset.path is None:
        raise MdjlError("dataset=folder needs dataset.path: a directory of tables, or a dataset YAML.")
    if isinstance(dataset.path, list):
        raise MdjlError(
            "dataset.path lists several cohorts, which are pooled only for training. Score one at a time, or "
            "use mdjl validate."
        )
    path = Path(dataset.path).expanduser()
    overrides = dataset.model_dump(exclude={"kind", "path"}, exclude_defaults=True)
    options = FileOptions.from_values(overrides)
    with translate_read_errors(path):
        if not path.exists():
            raise MdjlError(f"dataset.path: {path} does not exist. Set it to a directory of tables.")
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
            return locate_yaml_tables(path, overrides, settings.views, log)
        if not path.is_dir():
            return build_single_file_study(Source(path, options), settings)
        files = sorted(file for file in path.iterdir() if not file.name.startswith((".", "~$")))
        if metas := read_meta_files(files):
            return locate_cbioportal_tables(path, metas, options, settings.views, log)
        return _build_directory_study(path, _collect_tables(path, files, options, log), settings, log)


def _collect_tables(directory: Path, files: list[Path], options: FileOptions, log: LoadLog) -> Tables:
    """Collect the tables among `files`, keyed by role or else by file name."""
    platforms = [file for file in files if geo.PLATFORM_FILE.fullmatch(file.name) and file.is_file()]
    platforms = [file for file in platforms if file.name not in options.ignore]
    if options.platform and (directory / options.platform).is_file():
        options = options.model_copy(update={"platform": str(directory / options.platform)})
    tables: Tables = {}
    unread_notices: list[str] = []
    for setting in ("sequenced", "gene_panels"):
        if (value := getattr(options, setting)) and (directory / value).is_file():
            options = options.model_copy(update={setting: str(directory / value)})
    panel_tables = [file for file in files if file.name not in options.ignore and is_panel_table(file)]
    if panel_tables and not options.gene_panels:
        options = options.model_copy(update={"gene_panels": str(panel_tables[0])})
    configured = [
        Path(value) for value in (options.platform, options.sequenced, options.gene_panels) if value
    ]
    if subdirectories := [file.name for file in files if file.is_dir()]:
        log.record_skipped_file(format_examples(subdirectories), "subdirectories are not read")
    for file in files:
        name = get_table_name(file)
        if file.is_dir() or file in platforms or file in configured:
            continue
        if file.name in options.ignore or name in options.ignore:
            log.record_skipped_file(file.name, "in dataset.ignore")
        elif file in panel_tables or is_panel_definition(file):
            log.record_skipped_file(file.name, "describes gene panels, and is not a view")
        elif NOT_DATA.fullmatch(file.name) or NOT_A_TABLE.fullmatch(file.name):
            log.record_skipped_file(file.name, "not a table")
        elif not TABLE.fullmatch(file.name) or name.endswith(".tar"):
            unread_notices.append(
                f"{file.name} was not read. To use it, extract it or save it as TSV or xlsx."
            )
        else:
            name = name.lower() if name.lower() in ROLES else name
            if name in tables:
                raise MdjlError(
                    f"{tables[name].path} and {file.name} are both {name!r}. List one in dataset.ignore.",
                    setting="dataset.ignore",
                )
            tables[name] = Source(file, options)
    if not tables:
        raise MdjlError(
            f"{directory} has no table directly in it. "
            + (
                unread_notices[0]
                if unread_notices
                else "Set dataset.path to the directory of survival.tsv and the views."
            )
        )
    log.notices += unread_notices
    if platforms and not options.platform:
        _assign_platforms(tables, platforms, log)
    return tables


def _assign_platforms(tables: Tables, platforms: list[Path], log: LoadLog) -> None:
    """Give each series matrix the platform in its file name, or else the only one of `platforms`."""
    for name in [name for name in tables if geo.is_series_file(tables[name].path)] or list(tables):
        accessions = set(geo.PLATFORM_ACCESSION.findall(name.upper()))
        matches = [
            path
            for path in platforms
            if not accessions or accessions.intersection(geo.PLATFORM_ACCESSION.findall(path.name.upper()))
        ]
        if len(matches) == 1:
            options = tables[name].options.model_copy(update={"platform": str(matches[0])})
            tables[name] = replace(tables[name], options=options)
        elif name not in ROLES:
            log.notices.append(
                SettingNotice(
                    f"The probes of {name} were not mapped, since {len(matches)} platform tables match "
                    "it. Set dataset.platform.",
                    "dataset.platform",
                )
            )


def _build_directory_study(
    directory: Path, tables: Tables, settings: DataSettings, log: LoadLog
) -> StudyTables:
    name = directory.resolve().name
    if splits := tables.pop("splits", None):
        log.record_skipped_file(splits.path.name, "saved splits are used only when splits.file names them")
    for table_key in [
        table_key for table_key, source in tables.items() if gdc.is_auxiliary_table(table_key, source)
    ]:
        log.record_skipped_file(tables.pop(table_key).path.name, "another table of a GDC export")
    cart = _pop_cart(directory, tables, log)
    if not cart and (study := _build_single_table_study(tables, settings)):
        return replace(study, name=name)

    _assign_roles(tables, settings.views or ())
    roles = {role: tables.pop(role) for role in ROLES if role in tables}
    observations = _expand_annotated_files(tables)
    series = {view: source for view, source in tables.items() if geo.is_series_file(source.path)}
    clinical = [
        file for role in ("clinical", "samples") if role in roles for file in roles[role].list_files()
    ]
    if "survival" in roles or "clinical" in roles:
        clinical = [*clinical, *observations, *series.values()]
    else:
        clinical = [*observations, *filter(has_outcomes, tables.values()), *clinical]
    for view, source in series.items():
        if not geo.has_values(open_file(source)):
            del tables[view]
    if cart:
        clinical.append(cart.samples)
    views = _select_view_sources(directory, tables, cart, settings.views, log)
    return StudyTables(name, views, roles.get("survival"), clinical, roles.get("follow_up"))


def _select_view_sources(
    directory: Path, tables: Tables, cart: gdc.Cart | None, requested_views: list[str] | None, log: LoadLog
) -> Tables:
    available = sorted({*tables, *(cart.files if cart else ())})
    if not available and requested_views is None:
        hint = next(iter(log.notices), "If one table has outcomes and features, set dataset.path to it.")
        raise MdjlError(f"{directory} has no view. Add a table of measurements, or set 'views=[]'. {hint}")
    selected = select_views(available, requested_views, directory)
    for view, source in tables.items():
        if view not in selected:
            log.record_skipped_file(source.path.name, "not in views")
    return {view: cart.read_view(view) if cart and view not in tables else tables[view] for view in selected}


def _build_single_table_study(tables: Tables, settings: DataSettings) -> StudyTables | None:
    """Build the study of a directory with a single table; return None if that is only a patient table."""
    if len(tables) != 1:
        return None
    ((name, source),) = tables.items()
    if scverse.is_annotated_file(source.path):
        return build_single_file_study(source, settings)
    is_named_clinical = any(pattern.fullmatch(name) for pattern in PORTAL_NAMES.values())
    if name in ROLES or (is_named_clinical and not is_mostly_features(source)):
        return None
    study = build_single_file_study(source, settings)
    if not study.clinical:  # a view without clinical columns is always named after its file
        select_views([name], settings.views, source.path.parent)
    return study


def _assign_roles(tables: Tables, views: Collection[str]) -> None:
    """Assign roles by `PORTAL_NAMES`, unless a table is already named survival or clinical."""
    if "survival" in tables or "clinical" in tables:
        return
    for role, pattern in PORTAL_NAMES.items():
        matches = [name for name in tables if name not in (*ROLES, *views) and pattern.fullmatch(name)]
        matches = [name for name in matches if not scverse.is_annotated_file(tables[name].path)]
        if len(matches) > 1 and role == "clinical":  # a view may have such a name too
            matches = [name for name in matches if not is_mostly_features(tables[name])]
        if role not in tables and (source := combine_sources([tables.pop(name) for name in matches])):
            tables[role] = source


def _pop_cart(directory: Path, tables: Tables, log: LoadLog) -> gdc.Cart | None:
    """Remove a GDC sample sheet and its files from `tables`, add its clinical export, and return the cart."""
    name = next(filter(gdc.SAMPLE_SHEET.fullmatch, tables), None)
    if name is None:
        return None
    sheet = tables.pop(name)
    cart = gdc.read_cart(sheet, log)
    if cart is None or not cart.files:
        if tables.setdefault("samples", sheet) is not sheet:
            log.record_skipped_file(sheet.path.name, f"{tables['samples'].path.name} is the table of samples")
        return None
    cart_paths = {path for files in cart.files.values() for _, path in files}
    for name in [name for name, source in tables.items() if source.path in cart_paths]:
        del tables[name]
    for role in ("clinical", "follow_up"):
        for path in sorted(directory.glob(f"clinical*/{role}.tsv"))[-1:]:
            tables.setdefault(role, Source(path, sheet.options))
    return cart


def _expand_annotated_files(tables: Tables) -> list[Source]:
    """Replace AnnData and MuData files in `tables` with their views, and return their `obs` tables."""
    observations = []
    for name, source in list(tables.items()):
        if scverse.is_annotated_file(source.path):
            data = scverse.read_annotated(tables.pop(name).path)
            for view in data.modalities:
                view_name = view if hasattr(data.data, "mod") else name
                if view_name in tables:
                    raise MdjlError(
                        f"{tables[view_name].path} and {source.path.name} both have a view {view_name!r}. "
                        "List one in dataset.ignore.",
                        setting="dataset.ignore",
                    )
                tables[view_name] = data.extract_view(view, source.options)
            observations += data.extract_observations(source.options)
    return observations
