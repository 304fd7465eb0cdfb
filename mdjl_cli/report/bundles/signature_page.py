"""Write the report from which a signature can be applied without mdjl."""

from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.formatting import RESEARCH_ONLY, format_list
from mdjl_cli.models.linear.formula import describe_formula, format_spreadsheet_formula
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.outcomes import resolve_horizons
from mdjl_cli.report.bundles import nomogram
from mdjl_cli.report.bundles.calculator import CALCULATOR_FILE, write_calculator
from mdjl_cli.report.bundles.figures import get_bundle_axis
from mdjl_cli.report.bundles.signature_terms import build_terms
from mdjl_cli.report.formatting import get_simulation_watermark
from mdjl_cli.report.page import Section, write_page
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import create_panels, get_figure_path

NUMBER_FORMAT = ".8g"
NOMOGRAM_CAPTION = (
    "Read each value's points off the top scale, add them, and read down from the total points. Numeric "
    f"scales span up to {nomogram.SD_RANGE} training SDs on each side of the mean."
)
COMPETING_CAPTION = (
    " The cumulative incidence also depends on the covariates through the competing event, so the nomogram "
    "ends at the risk score; the calculator gives the probabilities."
)


def write_signature_page(bundle: Bundle, signature: pd.DataFrame, output_directory: Path) -> None:
    """Write report.html with the formula of `signature`, and its nomogram and calculator.html."""
    training, dataset = bundle.training, get_label(bundle.training.dataset)
    endpoint = training.endpoint.name if training.endpoint else "survival"
    n_features = sum(len(names) for names in bundle.pipeline.model.features_.values())
    findings = [
        f"This signature of {n_features} features predicts {endpoint}. It was fitted on the "
        f"{training.n_patients} patients of {dataset}, with {training.n_events} {training.event}s.",
        f"{bundle.format_verdict()} Feature selection was repeated within each fold.",
    ]
    spreadsheet_text = (
        "Open signature.csv, type a patient's values into column F beside their rows, and enter this in any "
        f"cell of column G: {format_spreadsheet_formula(signature)}"
    )
    terms, times, axis = build_terms(bundle), resolve_horizons(bundle, []), get_bundle_axis(bundle)
    cutoffs = bundle.get_cutoffs(bundle.settings["risk_groups"]).tolist()
    write_calculator(bundle, terms, times, cutoffs, axis, findings, output_directory)

    watermark = get_simulation_watermark([training.simulated])
    scales = nomogram.build_scales(bundle, terms, times, axis)
    path = get_figure_path(output_directory, "nomogram")
    with create_panels(path, 1, *nomogram.compute_nomogram_size(scales), watermark) as (axes,):
        nomogram.plot_scales(axes, scales)
    caption = NOMOGRAM_CAPTION + COMPETING_CAPTION * (not nomogram.has_probability_scales(bundle))
    formula_table = signature.assign(
        view=signature["view"].map(get_label), feature=signature["feature"].map(get_label)
    )
    sections = [
        Section("Formula", describe_formula(signature), tables=[_format_numbers(formula_table)]),
        Section("Spreadsheet formula", spreadsheet_text),
        _build_probability_section(bundle, times, cutoffs, endpoint),
        Section("Nomogram", caption, [path]),
        Section(
            "Calculator",
            "One file that applies the signature in a browser, without a network.",
            tables=[pd.DataFrame({"File": [CALCULATOR_FILE]})],
            links={CALCULATOR_FILE: CALCULATOR_FILE},
        ),
    ]
    title = f"Signature of {dataset}"
    write_page(output_directory, title, watermark, [*findings, RESEARCH_ONLY], bundle.get_notices(), sections)


def _build_probability_section(
    bundle: Bundle, times: np.ndarray, cutoffs: list[float], endpoint: str
) -> Section:
    calibration = bundle.calibration
    text = f"A patient is high-risk if their risk score is above {cutoffs[-1]:{NUMBER_FORMAT}}"
    text += f", and low-risk if it is at most {cutoffs[0]:{NUMBER_FORMAT}}." if len(cutoffs) > 1 else "."
    if calibration.has_competing_events:
        text += " With competing events, the cumulative incidence has no closed form; use the calculator."
        return Section("Risk group and cumulative incidence", text)
    text += (
        f" Their {endpoint} is the baseline survival to the power of "
        f"exp({calibration.slope:{NUMBER_FORMAT}} * risk)."
    )
    strata = calibration.strata or []
    if strata:
        text += f" Patients of {format_list(strata)} use the baseline of their stratum."
    curves = calibration.predict_curves(np.zeros(1 + len(strata)), stratum=np.array([None, *strata]))
    headings = ["baseline survival", *(f"in stratum {name}" for name in strata)]
    baseline = pd.DataFrame(curves.compute_survival(times).T, columns=headings)
    baseline.insert(0, f"time ({bundle.training.time_unit or 'unit not stated'})", times)
    return Section("Risk group and survival probability", text, tables=[_format_numbers(baseline)])


def _format_numbers(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda value: value if isinstance(value, str) else format(value, NUMBER_FORMAT))
