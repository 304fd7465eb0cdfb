"""Load the prior and the source cohorts that the settings request."""

from mdjl_cli.cohort import Cohort, load
from mdjl_cli.errors import MdjlError
from mdjl_cli.evidence.priors import load_prior
from mdjl_cli.evidence.source_cohorts import fit_source_cohort
from mdjl_cli.matching.feature_map import load_feature_map
from mdjl_cli.models.ensemble.sources import Evidence
from mdjl_cli.settings.data import SourceSettings
from mdjl_cli.settings.evidence import EvidenceSettings


def load_evidence(
    settings: EvidenceSettings, cohort: Cohort, data_settings: SourceSettings
) -> Evidence | None:
    """Load the external sources and match them to `cohort`.

    The outcomes of `cohort` are used only to exclude leaking columns and patients, once for all splits.

    Args:
        settings: the settings that name the sources.
        cohort: all training and test patients.
        data_settings: the settings whose `data_dir` is the download directory.

    Returns:
        The value of a model's `evidence` parameter, or None if neither `prior` nor `borrow` is set.

    Raises:
        MdjlError: a source is unreadable or unusable, or a required setting is missing.
    """
    if settings.prior is None and (settings.prior_views or settings.prior_independent):
        raise MdjlError("prior_views and prior_independent need a prior. Add prior=pan_cancer or prior=FILE.")
    if settings.prior is None and not settings.borrow:
        return None
    data_dir = data_settings.data_dir
    feature_map = load_feature_map(settings.feature_map, data_dir)
    evidence = Evidence(inputs=dict(feature_map.inputs))
    if settings.prior is not None:
        evidence = evidence.merge(load_prior(settings, cohort, feature_map, data_dir))
    for source in settings.borrow:
        source_cohort = source if isinstance(source, Cohort) else _load_source_cohort(source, data_dir)
        name = source_cohort.name
        while name in evidence.names:
            name += "'"
        evidence = evidence.merge(fit_source_cohort(source_cohort, name, cohort, feature_map))
    return evidence


def _load_source_cohort(source: str, data_dir: str | None) -> Cohort:
    try:
        return load(source, data_dir=data_dir)
    except MdjlError as error:
        raise MdjlError(
            f"In borrow={source}: {error} The command's dataset settings do not apply to a borrowed cohort: "
            "write its settings to a dataset YAML file, and set borrow to that file.",
            setting=error.setting,
        ) from error
