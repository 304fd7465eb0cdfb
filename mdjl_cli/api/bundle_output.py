"""Write the output directories of `fit`, `predict` and `explain`. Plotting is imported on demand."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.files import write_text
from mdjl_cli.formatting import RESEARCH_ONLY
from mdjl_cli.matching.feature_map import load_feature_map
from mdjl_cli.models.registry import get_registry_name
from mdjl_cli.patients import Study
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.explanation.contributions import build_contribution_table
from mdjl_cli.prediction.explanation.gene_sets import build_gene_set_table
from mdjl_cli.prediction.explanation.tables import (
    ExplanationTables,
    build_feature_table,
    build_view_table,
    build_withheld_notices,
)
from mdjl_cli.prediction.prediction import Prediction
from mdjl_cli.report.presentation import use_presentation
from mdjl_cli.scheduling.frontend import Frontend
from mdjl_cli.settings.commands.bundles import ExplanationSettings, NewPatientSettings
from mdjl_cli.storage.bundle_files import write_bundle
from mdjl_cli.storage.csv_files import write_csv

SIGNATURE_FILE = "signature.csv"


def build_signature_terms(bundle: Bundle) -> pd.DataFrame | None:
    """Return the terms of a signature model's formula, or None for any other model."""
    if get_registry_name(bundle.pipeline.model) != "signature":
        return None
    from mdjl_cli.models.linear.formula import build_signature_table

    return build_signature_table(bundle.pipeline.preprocessor, bundle.pipeline.model)  # type: ignore[arg-type]


def save_bundle(bundle: Bundle, directory: Path) -> None:
    """Write `bundle` into the locked `directory`; for a signature, also its formula."""
    write_bundle(bundle, directory)
    if bundle.treatment is not None:
        write_csv(pd.DataFrame(bundle.treatment), directory / "treatment.csv")
    if (signature := build_signature_terms(bundle)) is not None:
        from mdjl_cli.report.bundles.signature_page import write_signature_page

        write_csv(signature, directory / SIGNATURE_FILE)
        write_signature_page(bundle, signature, directory)


def predict_study(
    bundle: Bundle, study: Study, settings: NewPatientSettings, frontend: Frontend
) -> Prediction:
    """Score the patients of `study`, and write the results if `frontend` has an output directory."""
    prediction = Prediction.from_study(bundle, study, settings)
    unit = bundle.training.time_unit or "the unit of the training cohort"
    lines = [*prediction.coverage, f"Predicted survival is at times in {unit}."]
    if bundle.calibration.has_competing_events:
        lines.append(
            f"The probability of {bundle.training.event} is cumulative_incidence (CIF); survival is that of "
            "being free of the competing event too."
        )
    frontend.log_info("\n".join([study.data_check.short, *lines]))
    frontend.log_notices(prediction.notices)

    inputs = study.data_check.inputs | {"predictions": _hash_table(prediction.table)}
    identity: dict[str, object] = {"times": prediction.times.tolist(), "inputs": inputs}
    if settings.treatment:
        identity["treatment"] = settings.treatment
    with frontend.open_output(settings, "prediction", "prediction", identity) as directory:
        if directory is None:
            return prediction
        tables = {
            "predictions": prediction.table,
            "survival": prediction.survival,
            "curves": prediction.curves,
            "validation": prediction.validation,
            "treatment": prediction.treatment,
            "not_scored": prediction.not_scored if len(prediction.not_scored) else None,
        }
        _write_tables(tables, directory)
        notes = [study.data_check.long, *lines, *prediction.notices, RESEARCH_ONLY]
        write_text(directory / "data_check.txt", "\n".join(notes) + "\n")
        if settings.report:
            from mdjl_cli.report.bundles.figures import write_predicted_curves

            with use_presentation(settings):
                write_predicted_curves(prediction, directory)
        if settings.report and prediction.validated_outcomes is not None:
            from mdjl_cli.report.validation.page import write_validation_report
            from mdjl_cli.validation.result import Validation

            with use_presentation(settings):
                write_validation_report(
                    Validation.from_prediction(prediction, settings.standardise), directory
                )
    return prediction


def explain_bundle(
    bundle: Bundle, study: Study | None, settings: ExplanationSettings, frontend: Frontend
) -> ExplanationTables:
    """Explain the model and any `study`, and write the results if `frontend` has an output directory."""
    if settings.treatment:
        raise MdjlError("explain does not estimate treatment effects. Pass treatment to fit or predict.")
    views, features = build_view_table(bundle), build_feature_table(bundle)
    gene_sets, contributions, notices = None, None, build_withheld_notices(bundle)
    if settings.gene_sets is not None:
        feature_map = load_feature_map(settings.feature_map, settings.data_dir)
        gene_sets = build_gene_set_table(bundle, settings.gene_sets, feature_map)
    if study is not None:
        prediction = Prediction.from_study(bundle, replace(study, outcomes=None), settings)
        contributions = build_contribution_table(prediction.scores)
        if prediction.in_training.any():
            training_ids = prediction.scores.patients.ids[prediction.in_training]
            contributions["in_training"] = contributions["patient"].isin(training_ids)
        notices += [notice for notice in prediction.notices if notice != bundle.format_verdict()]
    explanation = ExplanationTables(
        bundle.format_verdict(), views, features, gene_sets, contributions, notices
    )

    tables = {"views": views, "features": features, "gene_sets": gene_sets, "contributions": contributions}
    identity = {"inputs": {name: _hash_table(table) for name, table in tables.items() if table is not None}}
    with frontend.open_output(settings, "explanation", "feature ranking", identity) as directory:
        if directory is None:
            return explanation
        _write_tables(tables, directory)
        write_text(
            directory / "summary.txt",
            "\n".join([explanation.verdict, *explanation.footnotes, RESEARCH_ONLY]) + "\n",
        )
        if settings.report:
            from mdjl_cli.report.bundles.figures import write_explanation_figures

            with use_presentation(settings):
                write_explanation_figures(bundle, explanation, directory)
    return explanation


def _write_tables(tables: dict[str, pd.DataFrame | None], directory: Path) -> None:
    for name, table in tables.items():
        if table is not None:
            write_csv(table, directory / f"{name}.csv")


def _hash_table(table: pd.DataFrame) -> str:
    return hashlib.sha256(pd.util.hash_pandas_object(table).to_numpy().tobytes()).hexdigest()
