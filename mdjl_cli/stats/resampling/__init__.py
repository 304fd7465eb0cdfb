"""Inference from cross-validation: intervals and tests that account for overlapping splits."""

from mdjl_cli.stats.resampling.concordance import ChanceTest as ChanceTest
from mdjl_cli.stats.resampling.concordance import ResampledConcordance as ResampledConcordance
from mdjl_cli.stats.resampling.concordance import run_chance_test as run_chance_test
from mdjl_cli.stats.resampling.logrank import ResampledLogRank as ResampledLogRank
from mdjl_cli.stats.resampling.out_of_fold import pooled_hazard_ratio as pooled_hazard_ratio
from mdjl_cli.stats.resampling.out_of_fold import pooled_p as pooled_p
from mdjl_cli.stats.resampling.out_of_fold import scale_fold_risks as scale_fold_risks
from mdjl_cli.stats.resampling.splits import Estimate as Estimate
from mdjl_cli.stats.resampling.splits import apply_holm_correction as apply_holm_correction
from mdjl_cli.stats.resampling.splits import build_test_mask as build_test_mask
from mdjl_cli.stats.resampling.splits import compute_defined_median as compute_defined_median
from mdjl_cli.stats.resampling.splits import estimate_corrected_mean as estimate_corrected_mean
