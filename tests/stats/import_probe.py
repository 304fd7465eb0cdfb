"""Run in a new interpreter, to find the slow libraries that the validation statistics import."""

import sys

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.cox import fit_clinical_cox
from mdjl_cli.stats.groups import compute_logrank_p, hazard_ratio
from mdjl_cli.stats.resampling import run_chance_test
from mdjl_cli.stats.validation import estimate_c_index, estimate_hazard_ratio_per_sd


def list_slow_imports():
    time = np.arange(1.0, 41)
    outcomes, risk = Outcomes(time, time % 3 > 0), np.sin(time)
    fit_clinical_cox(risk[:, None], outcomes)
    estimate_c_index(outcomes, risk)
    hazard_ratio(outcomes, risk > 0)
    compute_logrank_p(outcomes, risk > 0)
    estimate_hazard_ratio_per_sd(outcomes, risk)
    run_chance_test(outcomes, risk, time % 4)
    return {"lifelines", "sklearn", "scipy.stats", "scipy.optimize"} & set(sys.modules)
