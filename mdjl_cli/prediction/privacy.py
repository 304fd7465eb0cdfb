"""Remove from a bundle the statistics from which one training patient's values can be recovered."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mdjl_cli.matching.carriers import MIN_CARRIERS, count_carriers
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.pipeline.fitted import Pipeline
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.outcomes import resolve_horizons
from mdjl_cli.prediction.rounding import round_outwards
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.stats.kaplan_meier import evaluate_step_function

KNOT_COUNT = 50
STEPS_PER_KNOT = 10  # the curves are step functions, so the lines between knots are stored as small steps


def find_rare_columns(preprocessor: Preprocessor, patients: Patients, inputs: Inputs) -> np.ndarray:
    """Return a mask of the features, then encoded covariates, of `inputs` that have too few carriers.

    Args:
        preprocessor: fitted on `patients`, which it transformed into `inputs`.
    """
    masks = [
        _is_rare(preprocessor.align_view(patients, view))[scaler.kept_]
        for view, scaler in preprocessor.scalers.items()
    ]
    counts = count_carriers(inputs.covariates, ignore_zeros=True)
    return np.concatenate([*masks, (counts > 0) & (counts < MIN_CARRIERS)])


def _is_rare(values: np.ndarray) -> np.ndarray:
    """Test each column. One that is constant over enough patients describes none of them."""
    counts, observed_counts = count_carriers(values), len(values) - np.isnan(values).sum(axis=0)
    return (counts < MIN_CARRIERS) & ((counts > 0) | (observed_counts < MIN_CARRIERS))


def anonymise_signature(bundle: Bundle, patients: Patients, outcomes: Outcomes) -> Bundle:
    """Remove the event times, the longest follow-up, small strata and rare features' library shares.

    Risks and groups are unchanged, and so are the baseline hazards at the default horizons.
    """
    horizons, end = resolve_horizons(bundle, []), bundle.training.longest_follow_up
    settings = bundle.settings
    if not settings["times"] and np.isin(horizons, outcomes.time).all():  # quartiles of the event times
        horizons = np.unique([round_outwards(time, time)[0] for time in horizons])
    settings = settings | {"times": horizons.tolist()}
    if np.count_nonzero(outcomes.time == end) < MIN_CARRIERS:
        end = max(round_outwards(end, end)[0], float(horizons.max()))
    knots = np.union1d(np.linspace(0, end, KNOT_COUNT + 1), horizons)
    pipeline = _resample_baselines(_drop_small_strata(bundle.pipeline, outcomes), knots)
    return replace(
        bundle,
        settings=settings,
        training=replace(bundle.training, longest_follow_up=end),
        pipeline=replace(pipeline, preprocessor=_pool_rare_shares(pipeline.preprocessor, patients)),
        clinical=bundle.clinical
        and _resample_baselines(_drop_small_strata(bundle.clinical, outcomes), knots),
        has_time_grid=True,
    )


def _drop_small_strata(pipeline: Pipeline, outcomes: Outcomes) -> Pipeline:
    """Drop the baselines that would show the outcomes of a few patients. Those strata get the pooled one."""
    calibration = pipeline.calibration
    if calibration is None or calibration.strata is None:
        return pipeline
    sizes = [np.count_nonzero(outcomes.stratum == name) for name in calibration.strata]
    is_kept = np.array(sizes) >= MIN_CARRIERS
    event, competing = (
        None if hazard is None else hazard[is_kept]
        for hazard in (calibration.stratum_hazard, calibration.competing_stratum_hazard)
    )
    strata = list(compress(calibration.strata, is_kept))
    return replace(
        pipeline,
        calibration=replace(
            calibration, strata=strata, stratum_hazard=event, competing_stratum_hazard=competing
        ),
    )


def _resample_baselines(pipeline: Pipeline, knots: np.ndarray) -> Pipeline:
    """Evaluate every cumulative baseline hazard at `knots`, and interpolate linearly between them."""
    if (calibration := pipeline.calibration) is None:
        return pipeline
    indices = np.arange(STEPS_PER_KNOT * (len(knots) - 1) + 1) / STEPS_PER_KNOT
    grid = np.interp(indices, np.arange(len(knots)), knots)

    def resample(time: np.ndarray, hazard: np.ndarray) -> np.ndarray:
        if hazard.ndim > 1:
            return np.array([resample(time, row) for row in hazard]).reshape(-1, len(grid))
        return np.interp(grid, knots, evaluate_step_function(time, hazard, knots, 0.0))

    changes = {}
    for prefix in ("", "competing_"):
        if (time := getattr(calibration, f"{prefix}time")) is None:
            continue
        changes[f"{prefix}time"] = grid
        for name in (f"{prefix}hazard", f"{prefix}stratum_hazard"):
            if (hazard := getattr(calibration, name)) is not None:
                changes[name] = resample(time, hazard)
    return replace(pipeline, calibration=replace(calibration, **changes))


def _pool_rare_shares(preprocessor: Preprocessor, patients: Patients) -> Preprocessor:
    """Give the rare features of a view of counts their mean share of the library, which keeps the sum."""
    scalers = dict(preprocessor.scalers)
    for view, scaler in scalers.items():
        if scaler.shares_ is not None and (rare := _is_rare(preprocessor.align_view(patients, view))).any():
            shares = scaler.shares_.copy()
            shares[rare] = shares[rare].mean()
            scalers[view] = replace(scaler, shares_=shares)
    return replace(preprocessor, scalers=scalers)
