"""Load external priors and source cohorts, match them to a cohort, and check them for leakage."""

from mdjl_cli.evidence.leakage import find_leaking_sources as find_leaking_sources
from mdjl_cli.evidence.loading import load_evidence as load_evidence
