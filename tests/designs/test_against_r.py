"""Compare each estimator with R's survival (3.5.3) and cmprsk (2.2.11), on data with ties.

The stored values need no R: `simulated.csv` is in the repository, and lifelines ships survival's `heart`.
The examples whose licence does not allow a copy here are compared only where R is installed.
"""

import io
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.competing_risks import AalenJohansen, compute_gray_p, select_competing_events
from mdjl_cli.stats.cox import estimate_baseline_hazard, estimate_stratum_hazards, fit_cox
from mdjl_cli.stats.curves import Hazards, PredictedCurves
from mdjl_cli.stats.efron import fit_efron
from mdjl_cli.stats.groups import compute_logrank_p
from mdjl_cli.stats.kaplan_meier import KaplanMeier, evaluate_step_function
from mdjl_cli.stats.ranking import c_index
from mdjl_cli.stats.risk_sets import RiskSets
from mdjl_cli.stats.treatment import compute_interaction_p
from mdjl_cli.stats.validation import estimate_c_index

REFERENCE = Path(__file__).parent / "reference"


def run_r(*arguments, stdin=None):
    return subprocess.run(["Rscript", *arguments], input=stdin, capture_output=True, text=True, cwd=REFERENCE)


def load_heart():
    from lifelines.datasets import load_stanford_heart_transplants

    heart = load_stanford_heart_transplants()
    names = {"start": "entry", "stop": "time", "event": "status", "surgery": "stratum", "transplant": "arm"}
    return heart.rename(columns=names).assign(
        x1=heart["age"] / 10, x2=heart["year"], group=heart["transplant"]
    )


@cache
def load_reference(name):
    if name in ("simulated", "heart"):
        data = load_heart() if name == "heart" else pd.read_csv(REFERENCE / "simulated.csv")
        text = (REFERENCE / f"{name}_values.csv").read_text()
    else:
        if not shutil.which("Rscript") or run_r("-e", "find.package(c('survival', 'cmprsk'))").returncode:
            return None
        table = run_r("examples.R", name).stdout
        data, text = pd.read_csv(io.StringIO(table)), run_r("compute.R", "/dev/stdin", stdin=table).stdout
    rows = [line.rstrip(",").split(",") for line in text.splitlines()]
    return data, {key: np.array(values, float) for key, *values in rows}


def fit_hazards(x, outcomes):
    log_hazard = x @ fit_cox(x, RiskSets(outcomes), 1e-9)
    return Hazards(log_hazard, *estimate_baseline_hazard(log_hazard, outcomes))


def compute_values(data, outcomes, times):
    x, groups = data[["x1", "x2"]].to_numpy(), data["group"].to_numpy()
    efron, curve, risk_sets = fit_efron(x, outcomes), KaplanMeier(outcomes), RiskSets(outcomes)
    coefficients, hazards = fit_cox(x, risk_sets, 1e-9), fit_hazards(x, outcomes)
    baselines = [hazards.baseline]
    if outcomes.stratum is not None:
        baselines = estimate_stratum_hazards(hazards.log_hazard, outcomes)
    values = {
        "efron": [*efron.coefficients, *efron.errors, efron.log_likelihood],
        "zph": [
            efron.compute_proportional_hazards_p(mask) for mask in np.array([[1, 0], [0, 1], [1, 1]], bool)
        ],
        "breslow": [*coefficients, -risk_sets.loss(x @ coefficients)],
        "baseline": np.ravel([evaluate_step_function(hazards.time, row, times[:2], 0) for row in baselines]),
        "concordance": [c_index(outcomes, x[:, 0]).value, estimate_c_index(outcomes, x[:, 0]).error],
        "kaplan_meier": [
            *curve.get_survival(times),
            *curve.get_standard_error(times),
            *curve.count_at_risk(times),
        ],
        "interaction": [compute_interaction_p(outcomes, x[:, 0], data[["arm"]].to_numpy(bool))],
    }
    if outcomes.entry is None:  # survdiff and cuminc take no entry times
        values["logrank"] = [compute_logrank_p(outcomes, groups).value]
        if outcomes.competing is not None:
            values["gray"] = [compute_gray_p(outcomes, groups).value]
    if outcomes.competing is not None and outcomes.stratum is None:
        incidence = AalenJohansen(outcomes)
        values["aalen_johansen"] = [*incidence.get_incidence(times), *incidence.get_standard_error(times)]
        curves = PredictedCurves(hazards, fit_hazards(x, select_competing_events(outcomes)))
        values["cause_specific"] = curves.compute_incidence(times)[0]
    return values


@pytest.mark.parametrize("design", ["plain", "entry", "strata", "both"])
@pytest.mark.parametrize("name", ["simulated", "heart", "mgus2", "pbc"])
def test_estimators_match_r(name, design):
    data, expected = load_reference(name) or pytest.skip("R with survival and cmprsk is not installed")
    status = data["status"].to_numpy()
    outcomes = Outcomes(
        data["time"].to_numpy(float),
        status == 1,
        entry=data["entry"].to_numpy(float) if design in ("entry", "both") else None,
        competing=status == 2 if 2 in status else None,
        stratum=data["stratum"].to_numpy(str) if design in ("strata", "both") else None,
    )
    actual = compute_values(data, outcomes, expected["times"])
    assert {f"{design} {key}" for key in actual} == {key for key in expected if key.startswith(design)}
    for key, values in actual.items():
        tolerance = np.full(len(values), 1e-4 if key == "breslow" else 1e-5)  # fit_cox stops earlier than R
        if key == "aalen_johansen" and outcomes.entry is not None:
            tolerance[3:] = 0.02  # under delayed entry, the delta method only approximates R's jackknife
        np.testing.assert_array_less(np.abs(values / expected[f"{design} {key}"] - 1), tolerance, err_msg=key)
