"""Simulated cohorts of one cancer, as tables that a test can modify before loading them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import mdjl_cli as mdjl
from tests.matching.cohorts import simulate_expression


@dataclass(frozen=True)
class Tables:
    name: str
    mrna: pd.DataFrame
    time: pd.Series
    event: pd.Series
    clinical: pd.DataFrame

    def with_changes(self, **changes):
        return replace(self, **changes)

    def with_patients_of(self, other, n, rename=str):
        parts = ("mrna", "time", "event", "clinical")
        joined = {
            part: pd.concat([getattr(self, part), getattr(other, part)[:n].rename(rename)]) for part in parts
        }
        return replace(self, **joined)

    def to_cohort(self, views=None, **settings):
        settings = {"time_unit": "days", "covariates": [], **settings}
        views = views or {"mrna": self.mrna}
        return mdjl.Cohort(views, self.time, self.event, self.clinical, self.name, **settings)

    def save(self, parent, time_column="os_days", event_column="os_event", view="mrna"):
        directory = parent / self.name
        directory.mkdir(parents=True)
        self.mrna.T.to_csv(directory / f"{view}.csv")
        outcomes = pd.DataFrame({time_column: self.time, event_column: self.event.astype(int)})
        outcomes.to_csv(directory / "survival.csv", index_label="patient")
        self.clinical.to_csv(directory / "clinical.csv", index_label="patient")
        return directory


def simulate_tables(name, seed, n=120):
    """Simulate a cohort whose hazard increases with age, stage and a factor of the first ten genes."""
    rng = np.random.default_rng([seed, 1])
    mrna = simulate_expression(n, 100, seed)
    factor, age, is_late = rng.normal(size=n), rng.normal(60, 10, n).round(), rng.random(n) < 0.4
    mrna.iloc[:, :10] += factor[:, None]
    event_time = rng.exponential(1200, n) * np.exp(-factor - 0.03 * (age - 60) - 0.6 * is_late)
    censoring_time = rng.uniform(300, 3000, n)
    clinical = pd.DataFrame({"age": age, "stage": np.where(is_late, "late", "early")}, mrna.index)
    time = pd.Series(np.ceil(np.minimum(event_time, censoring_time)), mrna.index)
    return Tables(name, mrna, time, pd.Series(event_time <= censoring_time, mrna.index), clinical)


TRAINING, FIRST, SECOND = (
    simulate_tables("home", 0),
    simulate_tables("first", 1),
    simulate_tables("second", 2, n=90),
)
COVARIATES = ["age", "stage"]


def validate(*cohorts, training=None, model="ridge_cox", **settings):
    external = [cohort.to_cohort() if isinstance(cohort, Tables) else cohort for cohort in cohorts]
    return mdjl.validate(training or TRAINING.to_cohort(), external, model, workers=1, **settings)
