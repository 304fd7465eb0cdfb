"""Generators of small synthetic cohorts, and helpers that save and load them."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import build_data_values, load
from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.data import DataSettings

VIEW = "gene\tA\tB\tC\tD\ng1\t1\t2\t3\t4\ng2\t5\t7\t6\t8\n"
SURVIVAL = "id\ttime\tevent\nA\t10\t1\nB\t20\t0\nC\t30\t1\nD\t40\t1\n"


def write_study(directory, **files):
    """Write `NAME.tsv` per keyword into `directory`, with default view and outcomes; None skips a file."""
    for name, text in ({"survival": SURVIVAL, "mrna": VIEW} | files).items():
        if text is not None:
            (directory / f"{name}.tsv").write_text(text.replace("|", "\t"), encoding="utf-8")
    return directory


def build_settings(path, **keywords):
    return DataSettings.from_values(build_data_values(path, keywords))


def assert_load_raises(message, path, **keywords):
    with pytest.raises(MdjlError, match=message):
        load(path, **keywords)


def generate_tables(rng, ids=None):
    """Generate outcomes with covariates, and a view with one missing value, both with a row per patient."""
    patient_count = int(rng.integers(6, 15))
    ids = ids or [f"P-{index:03d}" for index in range(patient_count)]
    index = pd.Index(ids, name="patient_id")
    survival = pd.DataFrame(
        {
            "os_months": rng.integers(0, 9000, len(ids)) / 100,
            "os_status": np.resize([1, 0, 1], len(ids)),
            "age": rng.integers(300, 900, len(ids)) / 10,
            "site": rng.choice(["zürich", "liège, b", "são paulo"], len(ids)),
        },
        index,
    )
    columns = [f"gene {number}*" for number in range(int(rng.integers(6, 30)))]
    view = pd.DataFrame(rng.normal(0, 500, (len(ids), len(columns))).round(4), index, columns)
    view.iloc[rng.integers(len(ids)), rng.integers(len(columns))] = np.nan
    return survival, view


class SyntheticTrial:
    """A synthetic cohort (default: 40 patients) with noise features, saved as CSV files.

    Attributes:
        outcomes: the columns `time` and `event`, indexed by patient ID.
        genes: a patients-by-genes DataFrame.
    """

    def __init__(self, directory, ids=None, n_genes=12, seed=0):
        self.directory, self.rng = directory, np.random.default_rng(seed)
        index = pd.Index(ids or [f"K{number:03d}" for number in range(40)], name="patient")
        time = self.rng.choice(np.arange(30, 3000), len(index), replace=False)
        self.outcomes = pd.DataFrame({"time": time, "event": np.resize([1, 0, 0, 1, 0], len(index))}, index)
        self.genes = self.generate_noise(index, n_genes)
        self.save(survival=self.outcomes, mrna=self.genes.T)

    @property
    def time(self):
        return self.outcomes["time"]

    @property
    def dead(self):
        return self.outcomes["event"] == 1

    def generate_noise(self, index, n_genes=12):
        columns = pd.Index([f"G{number}" for number in range(n_genes)], name="gene")
        return pd.DataFrame(self.rng.normal(8, 2, (len(index), n_genes)).round(3), index, columns)

    def select_by_event(self, if_dead, if_alive):
        return pd.Series(if_dead, self.time.index).astype(object).where(self.dead, if_alive)

    def save(self, index=True, **tables):
        """Write each frame, or dict of columns, as NAME.csv; None removes the file."""
        for name, table in tables.items():
            if table is None:
                (self.directory / f"{name}.csv").unlink()
            else:
                pd.DataFrame(table).to_csv(self.directory / f"{name}.csv", index=index)
        return self

    def assert_round_trip(self, path="", **keywords):
        """Load the cohort and assert that outcomes and features are joined correctly, ignoring ID format."""
        cohort = load(self.directory / path, **keywords)
        order, expected = np.argsort(cohort.time.to_numpy()), np.argsort(self.time.to_numpy())
        np.testing.assert_array_equal(cohort.time.iloc[order], self.time.iloc[expected])
        np.testing.assert_array_equal(cohort.event.iloc[order], self.dead.iloc[expected])
        (view,) = cohort.views.values()
        assert list(view.columns) == list(self.genes.columns)
        np.testing.assert_allclose(view.iloc[order], self.genes.iloc[expected], rtol=1e-6)
        return cohort

    def assert_load_raises(self, message, **keywords):
        assert_load_raises(message, self.directory, **keywords)


def save_paired_samples(trial, column=None, tumour=None, other=None):
    """Save two samples per patient; the tumour sample is second in both ID order and file order."""
    patients = list(trial.genes.index)
    names = [f"s{number:02d}" for number in range(80)]
    values = pd.concat([trial.generate_noise(patients), trial.genes]).set_axis(names)
    samples = pd.DataFrame({"patient_id": 2 * patients}, pd.Index(names, name="sample_id"))
    if column:
        samples[column] = [other] * 40 + [tumour] * 40
    return trial.save(mrna=values.T, samples=samples), values
