"""Build `Patients` from DataFrames for the matching tests."""

import numpy as np
import pandas as pd

from mdjl_cli.patients import Patients


def build_patients(metadata=None, **views):
    """Build patients from `views`, which are DataFrames with the same row index."""
    index = next(iter(views.values())).index
    empty = pd.DataFrame(index=range(len(index)))
    return Patients(
        index.to_numpy(object),
        {name: frame.to_numpy(np.float32) for name, frame in views.items()},
        {name: frame.columns.to_numpy(object) for name, frame in views.items()},
        empty,
        empty if metadata is None else pd.DataFrame(metadata),
    )


def simulate_expression(n, p=300, seed=0, prefix="P"):
    """Simulate (n, p) log expression with five subtype factors whose loadings do not depend on `seed`."""
    population_rng = np.random.default_rng(1000)
    level, loadings = population_rng.normal(7, 1.5, p), population_rng.normal(0, 0.4, (5, p))
    rng = np.random.default_rng(seed)
    values = level + rng.normal(size=(n, 5)) @ loadings + rng.normal(0, 0.7, (n, p))
    return pd.DataFrame(values, [f"{prefix}{i}" for i in range(n)], [f"G{j}" for j in range(p)])


def read_real_view(directory, view="mrna"):
    return pd.read_csv(directory / f"{view}.tsv.gz", sep="\t", index_col=0).T
