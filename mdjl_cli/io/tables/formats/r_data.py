"""Read the data frames and matrices of R's .rds and .RData files, which the rdata package parses.

Columns are converted one by one, because rdata's data frames lose dates and repeated column names.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import files
from mdjl_cli.io.tables.formats.arrow import ArrowFile

SIGNATURES = (b"RDX2\n", b"RDX3\n", b"X\n\0\0\0")
MEMORY_FACTOR = 4  # peak bytes per byte of the decompressed file
RObject = Any  # rdata.parser.RObject; the package is slow to import


def open_r_data(source: Source, content: bytes) -> ArrowFile:
    """Open the only table in `content`, or the one that `dataset.sheet` names."""
    from rdata.parser import parse_data

    files.check_memory(source.path, MEMORY_FACTOR * len(content))
    try:
        with warnings.catch_warnings(action="ignore"):  # rdata warns about file extensions and classes
            root = parse_data(content).object
            return ArrowFile(source, _convert_table(source, _select_table(source, list(_find_tables(root)))))
    except MdjlError, MemoryError:
        raise
    except Exception as error:  # rdata raises arbitrary exception types for corrupt files
        raise files.make_corruption_error(source.path, error) from error


def _iter_pairs(node: RObject | None) -> Iterator[tuple[str, RObject]]:
    """Iterate over the names and values of a pairlist, such as a workspace or an attribute list."""
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag and (node.tag.referenced_object or node.tag)
        value, node = node.value
        yield (_decode_string(symbol.value) or "") if symbol else "", value


def _decode_string(node: RObject) -> str | None:
    from rdata.conversion import convert_char

    text = convert_char(node, default_encoding="utf-8")
    return text.decode("cp1252") if isinstance(text, bytes) else text


def _get_strings(node: RObject | None) -> list[str]:
    is_strings = node is not None and node.info.type.name == "STR"
    return [_decode_string(item) or "" for item in node.value] if node and is_strings else []


def _find_tables(node: RObject, name: str = "") -> Iterator[tuple[str, RObject]]:
    """Yield the data frames and matrices in `node` and its nested lists, named as in `list$element`."""
    attributes = dict(_iter_pairs(node.attributes))
    children: list[tuple[str, RObject]] = []
    if "data.frame" in _get_strings(attributes.get("class")) or (
        "dim" in attributes and len(attributes["dim"].value) == 2 and node.info.type.name != "VEC"
    ):
        yield name, node
    elif node.info.type.name == "LIST":
        children = list(_iter_pairs(node))
    elif node.info.type.name == "VEC":
        names = _get_strings(attributes.get("names")) or [""] * len(node.value)
        children = list(zip(names, node.value, strict=True))
    for position, (child_name, child) in enumerate(children, 1):
        yield from _find_tables(child, f"{name}${child_name or position}".removeprefix("$"))


def _select_table(source: Source, tables: list[tuple[str, RObject]]) -> RObject:
    if not tables:
        raise MdjlError(
            f"{source.path} holds no data frame or matrix. In R, save the table with "
            "saveRDS(as.data.frame(table), FILE), or exclude the file with dataset.ignore.",
            setting="dataset.ignore",
        )
    requested = source.options.sheet
    matches = [
        table
        for name, table in tables
        if requested is None or not name or requested in (name, name.rpartition("$")[2])
    ]
    if len(matches) != 1:
        raise MdjlError(
            f"{source.path} holds the tables {format_examples([name for name, _ in tables], 12)}. Select one "
            "with dataset.sheet, or with `sheet` for this file in a dataset YAML.",
            setting="dataset.sheet",
        )
    return matches[0]


def _convert_table(source: Source, node: RObject) -> pa.Table:
    """Convert a data frame or matrix. Row names, unless they are R's default, become the first column."""
    attributes = dict(_iter_pairs(node.attributes))
    if "dim" in attributes:
        row_count, column_count = map(int, attributes["dim"].value)
        row_node, column_node = attributes["dimnames"].value if "dimnames" in attributes else (None, None)
        values = _convert_vector(node)
        columns = [values.slice(column * row_count, row_count) for column in range(column_count)]
    else:
        row_node, column_node = attributes["row.names"], attributes.get("names")
        columns = list(map(_convert_vector, node.value))
    names = _get_strings(column_node)
    if not names or len(set(map(len, columns))) != 1:
        raise MdjlError(
            f"{source.path} has no column names, or a column that is a matrix. In R, set colnames(), and "
            "give each vector a column of its own."
        )
    files.check_shape(source.path, len(columns[0]), len(columns))
    if row_node is not None and row_node.value is not None:
        row_names = _convert_vector(row_node)
        if len(row_names) == len(columns[0]) and not row_names.null_count:  # the default is c(NA, -n)
            names, columns = ["", *names], [row_names, *columns]
    return pa.table(columns, names=names)


def _convert_vector(node: RObject) -> pa.Array:
    """Convert an atomic vector, factor or date. NA becomes null or NaN."""
    if node.info.type.name == "STR":
        return pa.array(map(_decode_string, node.value), pa.string())
    if node.info.type.name not in ("REAL", "INT", "LGL"):  # a list column holds no usable value
        return pa.nulls(len(node.value))
    attributes = dict(_iter_pairs(node.attributes))
    classes = _get_strings(attributes.get("class"))
    values = pa.array(np.ma.getdata(node.value), mask=np.ma.getmaskarray(node.value))
    if "factor" in classes:
        return pa.array(["", *_get_strings(attributes["levels"])]).take(values)
    if "integer64" in classes:  # bit64 stores integers in the bits of doubles, and NA as the minimum
        integers = np.asarray(node.value).view(np.int64)
        return pa.array(integers, mask=integers == np.iinfo(np.int64).min)
    if "Date" in classes or "POSIXct" in classes:
        seconds = values.to_numpy(zero_copy_only=False) * (86_400.0 if "Date" in classes else 1.0)
        timestamps = pa.array(seconds.astype("datetime64[s]"), from_pandas=True)
        return timestamps.cast(pa.date32()) if "Date" in classes else timestamps
    return values
