"""A simulated cohort with every clinical design, and helpers that read figures."""

import numpy as np
import pandas as pd
from matplotlib.text import Text

import mdjl_cli as mdjl

DESIGN_SETTINGS = {"event_value": 1, "competing_value": [2], "entry_column": "entry", "strata": "site"}


def simulate_tables(n=160, seed=0):
    """Return the views, time in months, status (2 is a competing event) and clinical table."""
    rng = np.random.default_rng(seed)
    ids = [f"S{seed}-{row:03d}" for row in range(n)]
    values = rng.standard_normal((n, 8))
    clinical = pd.DataFrame(
        {
            "age": rng.normal(60, 10, n).round(1),
            "stage": rng.choice(["I", "II", "III"], n, p=[0.55, 0.25, 0.2]),
            "site": rng.choice(["north", "south"], n),
            "arm": rng.choice(["no", "yes"], n),
        },
        ids,
    )
    log_hazard = (
        values[:, 0] - 0.7 * values[:, 4] + 2 * (clinical["stage"] == "III") + (clinical["site"] == "north")
    )
    cause_times = np.column_stack(
        [
            rng.uniform(20, 150, n),
            rng.exponential(150 * np.exp(-log_hazard)),
            rng.exponential(150 * np.exp((60 - clinical["age"]) / 15)),
        ]
    )
    time = pd.Series(np.ceil(cause_times.min(axis=1)), ids)
    clinical["entry"] = np.floor(rng.random(n) ** 3 * time / 2)
    views = {
        "mrna": pd.DataFrame(values[:, :4], ids, ["A", "B", "C", "D"]),
        "protein": pd.DataFrame(np.exp(3 + 1.5 * values[:, 4:]), ids, ["</script>", "F", "G", "H"]),
    }
    return views, time, pd.Series(cause_times.argmin(axis=1), ids), clinical


def make_cohort(has_designs=False, n=160, seed=0, name="study"):
    views, time, status, clinical = simulate_tables(n, seed)
    options = {"covariates": ["age", "stage"], "time_unit": "months", "name": name}
    if has_designs:
        return mdjl.Cohort(views, time, status, clinical, **DESIGN_SETTINGS, **options)
    return mdjl.Cohort(views, time, status == 1, clinical.drop(columns="entry"), **options)


def get_figure_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]
