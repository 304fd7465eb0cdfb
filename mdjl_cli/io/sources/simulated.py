"""Apply the common data settings to the simulated cohort."""

from dataclasses import replace

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.checks.leakage import reject_outcome_names
from mdjl_cli.io.join import apply_exclusions
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.selection import apply_selection
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.io.strata import assign_strata
from mdjl_cli.io.study import select_views
from mdjl_cli.io.summary import format_study_summary
from mdjl_cli.io.tables.files import MAX_CELLS
from mdjl_cli.patients import Study
from mdjl_cli.settings.data import DataSettings, SimulatedDataset


def load_simulated_study(dataset: SimulatedDataset, settings: DataSettings) -> Study:
    """Simulate a study, and keep the selected views, covariates and patients."""
    feature_counts = {
        view: feature_count for view, feature_count in dataset.features.items() if feature_count
    }
    if dataset.n_patients * sum(feature_counts.values()) > MAX_CELLS:
        raise MdjlError(
            f"A simulated cohort is limited to {MAX_CELLS:,} values. Reduce dataset.n_patients or "
            "dataset.features.",
            setting="dataset.n_patients",
        )
    study = simulate(dataset.n_patients, feature_counts, dataset.signal, dataset.censoring, dataset.seed)
    patients = study.patients
    reject_outcome_names("covariates", settings.covariates)
    for name in [*settings.covariates, *settings.select]:
        if name not in patients.clinical:
            raise MdjlError(
                f"The simulated cohort has no covariate {name!r}; it has {', '.join(patients.clinical)}."
            )
    selected = select_views(patients.views, settings.views, "The simulated cohort")
    patients = replace(
        patients,
        views={view: patients.views[view] for view in selected},
        features={view: patients.features[view] for view in selected},
        clinical=patients.clinical[settings.covariates],
    )
    log = LoadLog()
    log.start_flow(patients.ids.tolist())
    for name, requested_values in settings.select.items():
        apply_selection(name, patients.metadata[name].set_axis(patients.ids), requested_values, log)
    if not log.remaining:
        raise MdjlError("No simulated patient has all the values in select. Select by fewer columns.")
    study = assign_strata(apply_exclusions(replace(study, patients=patients), log), settings.strata)
    summary = [*format_study_summary(study), "These data are simulated, with a planted signal."]
    return replace(study, data_check=log.build_data_check(summary))
