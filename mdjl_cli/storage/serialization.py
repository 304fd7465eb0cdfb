"""Serialise nested state as JSON and a flat dict of arrays, without pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np

ARRAY, TEXTS = "$array", "$texts"


def split_arrays(tree: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Extract the numeric arrays from nested dicts and lists.

    Returns:
        The tree as JSON content, with each array replaced by a reference; and the arrays, each named by
        the keys that lead to it.
    """
    arrays: dict[str, np.ndarray] = {}

    def encode_node(node: Any, path: list[str]) -> Any:
        if isinstance(node, Mapping):
            return {key: encode_node(child, [*path, key]) for key, child in node.items()}
        if isinstance(node, list | tuple):
            return [encode_node(child, [*path, str(index)]) for index, child in enumerate(node)]
        if isinstance(node, np.ndarray) and node.dtype.kind in "UO":
            return {TEXTS: node.tolist()}
        if isinstance(node, np.ndarray):
            name = "/".join(key.replace("%", "%25").replace("/", "%2F") for key in path)
            arrays[name] = np.asarray(node, order="C")
            return {ARRAY: name}
        return node.item() if isinstance(node, np.generic) else node

    return encode_node(tree, []), arrays


def join_arrays(content: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild the tree from the result of `split_arrays`."""
    if isinstance(content, list):
        return [join_arrays(child, arrays) for child in content]
    if not isinstance(content, dict):
        return content
    if list(content) == [ARRAY]:
        return arrays[content[ARRAY]]
    if list(content) == [TEXTS]:
        return np.array(content[TEXTS], dtype=str)
    return {key: join_arrays(child, arrays) for key, child in content.items()}
