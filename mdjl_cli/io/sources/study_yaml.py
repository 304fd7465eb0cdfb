"""Read a dataset YAML, which lists a cohort's files, columns and units."""

import glob
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.sources import scverse
from mdjl_cli.io.study import Source, StudyTables, combine_sources, select_views
from mdjl_cli.io.tables.text import read_text
from mdjl_cli.settings.data import FileOptions
from mdjl_cli.settings.schema import Text, build_unknown_setting_error, validate_value

FILE_KEYS = ("name", "survival", "clinical", "samples", "follow_up", "views")
# The settings that name a file, and the keyword that each accepts instead.
PATH_SETTINGS = {"platform": "none", "sequenced": "all", "gene_panels": "ignore"}


class TextLoader(yaml.BaseLoader):
    """YAML loader that keeps scalars such as `01` and `yes` as strings, and rejects duplicate keys."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="duplicate key", problem_mark=node.start_mark)
        return {key: value for key, value in mapping.items() if value not in ("", "null", "~")}


def locate_yaml_tables(
    path: Path, overrides: Mapping[str, Any], views: Collection[str] | None, log: LoadLog
) -> StudyTables:
    """Locate the tables listed in the YAML at `path`. Command-line `overrides` take precedence."""
    try:
        content = yaml.load(read_text(path), TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise MdjlError(
            f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}. Correct the syntax."
        ) from error
    if not isinstance(content, dict) or not isinstance(content.get("views", {}), dict):
        raise MdjlError(f"{path} must have the form 'survival: FILE', then 'views: {{NAME: FILE}}'.")
    for key in content:
        if key not in (valid_keys := [*FILE_KEYS, *FileOptions.model_fields]):
            raise MdjlError(f"{path}: {build_unknown_setting_error(key, valid_keys)}")
    shared = {key: value for key, value in content.items() if key not in FILE_KEYS}
    log.record_input(Source(path), "dataset description", "names the files")

    def build_sources(entry: Any, key: str) -> list[Source]:
        """Build the sources of `entry`: a path or pattern, a mapping with `file`, or a list of either."""
        if isinstance(entry, list) and entry:
            return [source for item in entry for source in build_sources(item, key)]
        file_options = dict(entry) if isinstance(entry, dict) else {"file": entry}
        names = file_options.pop("file", None)
        options = {**shared, **file_options}
        for setting, keyword in PATH_SETTINGS.items():
            if isinstance(options.get(setting), str) and options[setting] != keyword:
                options[setting] = _resolve_single_path(path, options[setting])
        parsed_options = FileOptions.from_values(options | dict(overrides), f"{path}: {key}")
        return [
            Source(file, parsed_options)
            for name in (names if isinstance(names, list) and names else [names])
            for file in _resolve_paths(path, validate_value(name, Text, f"{path}: the file of {key}"))
        ]

    def build_view(name: str) -> Source:
        first, *others = (
            scverse.read_annotated(source.path).build_tables(source.options, [name]).views[name]
            if scverse.is_annotated_file(source.path)
            else source
            for source in build_sources(entries[name], name)
        )
        return replace(first, parts=tuple(others))

    def build_tables(key: str) -> list[Source]:
        tables = []
        for source in build_sources(content[key], key) if key in content else ():
            if scverse.is_annotated_file(source.path):
                tables += scverse.read_annotated(source.path).extract_observations(source.options)
            else:
                tables.append(source)
        return tables

    entries = content.get("views", {})
    return StudyTables(
        validate_value(content.get("name", path.stem), Text, f"{path}: name"),
        {name: build_view(name) for name in select_views(sorted(entries), views, path)},
        combine_sources(build_tables("survival")),
        build_tables("clinical") + build_tables("samples"),
        combine_sources(build_tables("follow_up")),
    )


def _resolve_paths(yaml_path: Path, name: str) -> list[Path]:
    """Resolve `name`, a path or glob pattern relative to the directory of `yaml_path`, to its files."""
    directory, pattern = yaml_path.parent, Path(name).expanduser()
    if (directory / pattern).exists():
        return [directory / pattern]
    matches = sorted(glob.glob(str(pattern), root_dir=directory))  # noqa: PTH207 (it may be an absolute path)
    if not matches:
        raise MdjlError(f"{yaml_path}: {name} is not found from {directory.resolve()}. Correct the path.")
    return [directory / match for match in matches]


def _resolve_single_path(yaml_path: Path, name: str) -> Path:
    paths = _resolve_paths(yaml_path, name)
    if len(paths) > 1:
        matches = format_examples([path.name for path in paths])
        raise MdjlError(f"{yaml_path}: {name} matches {matches}. Provide the path of one file.")
    return paths[0]
