"""Combine the files of one view."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.files import check_view_memory


class Block(NamedTuple):
    """The (samples, features) float32 `values` of one file, or of several."""

    samples: list[str]
    features: list[str]
    values: np.ndarray


def stack_blocks(source: Source, blocks: list[Block]) -> Block:
    """Combine `blocks`: by sample name if they share no feature, else by feature name, with NaN if absent."""
    if len(blocks) == 1:
        return blocks[0]
    feature_sets = [set(block.features) for block in blocks]
    if len(set().union(*feature_sets)) < sum(map(len, feature_sets)):
        keys = iter(_number_repetitions([name for block in blocks for name in block.samples]))
        return _join_blocks(source, blocks, [[next(keys) for _ in block.samples] for block in blocks])
    return _join_blocks(source, blocks, [_number_repetitions(block.samples) for block in blocks])


def merge_alterations(source: Source, blocks: list[Block], genes: list[str]) -> Block:
    """Merge lists of alterations by sample name into the columns `genes`, with 0 for an absent entry."""
    samples = list(dict.fromkeys(name for block in blocks for name in block.samples))
    rows, columns = ({name: index for index, name in enumerate(names)} for names in (samples, genes))
    check_view_memory(source.path, len(samples) * len(genes))
    values = np.zeros((len(samples), len(genes)), np.float32)
    for block in blocks:
        for row, column in zip(*np.nonzero(block.values), strict=True):
            values[rows[block.samples[row]], columns[block.features[column]]] = block.values[row, column]
    return Block(samples, genes, values)


def _join_blocks(source: Source, blocks: list[Block], sample_keys: list[list[tuple[str, int]]]) -> Block:
    feature_keys = [_number_repetitions(block.features) for block in blocks]
    columns = _index_keys(feature_keys)
    rows = _index_keys(sample_keys)
    check_view_memory(source.path, len(rows) * len(columns))
    values = np.full((len(rows), len(columns)), np.nan, np.float32)
    for block, samples, features in zip(blocks, sample_keys, feature_keys, strict=True):
        values[np.ix_([rows[key] for key in samples], [columns[key] for key in features])] = block.values
    return Block([name for name, _ in rows], [name for name, _ in columns], values)


def _number_repetitions(names: list[str]) -> list[tuple[str, int]]:
    counts, keys = Counter[str](), []
    for name in names:
        keys.append((name, counts[name]))
        counts[name] += 1
    return keys


def _index_keys(key_lists: list[list[tuple[str, int]]]) -> dict[tuple[str, int], int]:
    distinct = dict.fromkeys(key for keys in key_lists for key in keys)
    return {key: index for index, key in enumerate(distinct)}
