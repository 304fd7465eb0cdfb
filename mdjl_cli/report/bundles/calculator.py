"""Write calculator.html, which applies a signature in a browser without a server."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mdjl_cli.files import write_text
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.checks.values import MAX_MISSING_FRACTION
from mdjl_cli.prediction.scoring import ALLOWED_MISSING_COUNT
from mdjl_cli.preprocessing.abundances import SCALE_NAMES
from mdjl_cli.report.bundles.signature_terms import Term
from mdjl_cli.report.formatting import get_simulation_watermark
from mdjl_cli.report.page import load_template
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.stats.groups import GROUP_NAMES
from mdjl_cli.stats.kaplan_meier import evaluate_step_function
from mdjl_cli.stats.risk_calibration import MAX_LOG_HAZARD, Calibration

CALCULATOR_FILE = "calculator.html"
MAX_Z_SCORE = 5  # a value further from the training mean gets a warning


def write_calculator(
    bundle: Bundle,
    terms: Sequence[Term],
    times: np.ndarray,
    cutoffs: Sequence[float],
    axis: TimeAxis,
    introduction: Sequence[str],
    output_directory: Path,
) -> None:
    """Write a page that computes a patient's risk, risk group and probabilities as `predict` does.

    Args:
        bundle: a fitted signature.
        terms: from `build_terms`.
        times: the horizons, in the training cohort's unit.
        cutoffs: the ascending cut-offs between the risk groups.
        axis: the training cohort's time unit and endpoint.
        introduction: paragraphs about the model.
        output_directory: the bundle's directory.
    """
    feature_counts = Counter(term.view for term in terms if term.view is not None)
    model = {
        "terms": [asdict(term) | {"label": term.label} for term in terms],
        "cutoffs": list(cutoffs),
        "groupNames": GROUP_NAMES[len(cutoffs) + 1],
        "maxMissing": {
            view: min(max(MAX_MISSING_FRACTION * count, ALLOWED_MISSING_COUNT), feature_counts.total() - 1)
            for view, count in feature_counts.items()
        },
        "maxZScore": MAX_Z_SCORE,
        **_serialize_calibration(bundle.calibration, times),
    }
    fieldsets: dict[str, list[tuple[int, Term, str]]] = {}
    for index, term in enumerate(terms):
        legend = "Covariates" if term.view is None else get_label(term.view)
        fieldsets.setdefault(legend, []).append((index, term, _format_hint(term)))
    page = load_template(CALCULATOR_FILE).render(
        title=f"Risk calculator of {get_label(bundle.training.dataset)}",
        watermark=get_simulation_watermark([bundle.training.simulated]),
        introduction=introduction,
        fieldsets=fieldsets.items(),
        strata=bundle.calibration.strata,
        outputs=[
            "Risk score",
            "Risk group",
            *(f"{axis.curve_label} at {axis.format_time(t)}" for t in times),
        ],
        model=model,
    )
    write_text(output_directory / CALCULATOR_FILE, page)


def _serialize_calibration(calibration: Calibration, times: np.ndarray) -> dict[str, Any]:
    """Evaluate the baseline hazards where the page needs them. No patient's event time is included."""
    grid = np.r_[-np.inf, times]
    if calibration.competing_time is not None:
        grid = np.unique(np.concatenate([grid, calibration.time, calibration.competing_time]))
        grid = grid[grid <= times.max()]

    def evaluate_baselines(time: Any, pooled: Any, by_stratum: np.ndarray | None) -> list[list[float]]:
        baselines = [pooled, *([] if by_stratum is None else by_stratum)]
        return [evaluate_step_function(time, baseline, grid, 0.0).tolist() for baseline in baselines]

    competing = None
    if calibration.competing_coefficients is not None:
        competing = {
            "slope": float(calibration.competing_coefficients[0]),
            "hazards": evaluate_baselines(
                calibration.competing_time, calibration.competing_hazard, calibration.competing_stratum_hazard
            ),
        }
    return {
        "centre": calibration.centre,
        "slope": calibration.slope,
        "maxLogHazard": MAX_LOG_HAZARD,
        "horizonSteps": np.searchsorted(grid, times).tolist(),
        "hazards": evaluate_baselines(calibration.time, calibration.hazard, calibration.stratum_hazard),
        "competing": competing,
    }


def _format_hint(term: Term) -> str:
    """Describe the scale of the input, which is the one that `predict` reads for a panel of features."""
    if term.levels:
        return ""
    if term.scale == "log":
        return f"unlogged; geometric mean {2**term.centre - 1:.3g}"
    scale = f"{SCALE_NAMES[term.scale]}; " * (term.scale != "as_given")
    return f"{scale}mean {term.centre:.3g}, SD {term.sd:.2g}"
