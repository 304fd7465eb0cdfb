"""Validation statistics of one cohort with one prediction per patient, and their meta-analysis."""

from mdjl_cli.stats.validation.calibration import compute_calibration_groups as compute_calibration_groups
from mdjl_cli.stats.validation.calibration import compute_net_benefit as compute_net_benefit
from mdjl_cli.stats.validation.calibration import estimate_brier_scores as estimate_brier_scores
from mdjl_cli.stats.validation.calibration import estimate_calibration_slope as estimate_calibration_slope
from mdjl_cli.stats.validation.calibration import (
    estimate_observed_to_expected as estimate_observed_to_expected,
)
from mdjl_cli.stats.validation.discrimination import estimate_auc as estimate_auc
from mdjl_cli.stats.validation.discrimination import estimate_c_index as estimate_c_index
from mdjl_cli.stats.validation.discrimination import estimate_c_index_gain as estimate_c_index_gain
from mdjl_cli.stats.validation.meta_analysis import Pooled as Pooled
from mdjl_cli.stats.validation.meta_analysis import pool as pool
from mdjl_cli.stats.validation.regression import CoxTable as CoxTable
from mdjl_cli.stats.validation.regression import estimate_hazard_ratio_per_sd as estimate_hazard_ratio_per_sd
from mdjl_cli.stats.validation.regression import fit_cox_table as fit_cox_table
