"""Recognize clinical endpoints by name."""

import re

from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.outcomes import names
from mdjl_cli.patients import Endpoint

OVERALL_SURVIVAL = Endpoint()
DISEASE_SPECIFIC_SURVIVAL = Endpoint("disease-specific survival", "death")
# Keys match the abbreviation, the full name and, if there is one, the name of the event.
STANDARD_ENDPOINTS = {
    "os|overall(survival)?|death": OVERALL_SURVIVAL,
    "dss|css|(disease|cancer)(specific(survival)?|(specific|related)?death)"
    "|(death|died|dead)(of|from)(disease|cancer)": DISEASE_SPECIFIC_SURVIVAL,
    "dfs|diseasefree(survival)?": Endpoint("disease-free survival", "event"),
    "dfi|diseasefreeinterval": Endpoint("disease-free interval", "event"),
    "pfs|progressionfree(survival)?|progress(ion|ed)": Endpoint("progression-free survival", "event"),
    "pfi|progressionfreeinterval": Endpoint("progression-free interval", "event"),
    "rfs|(relapse|recurrence)(free(survival)?)?|relapsed": Endpoint("relapse-free survival", "event"),
    "efs|eventfree(survival)?": Endpoint("event-free survival", "event"),
    "dmfs|distantmetastasisfree(survival)?": Endpoint("distant metastasis-free survival", "event"),
}
ROLE_AFFIX = re.compile(f"^timeto|({names.TIME_WORD}|{names.EVENT_WORD}|flag)$")
ROLE_PREFIX = re.compile(f"^(survival|censor(ed|ship|ing)?|{names.TIME_WORD}|{names.EVENT_WORD})+")


def match_endpoint(name: str) -> Endpoint | None:
    """Return the standard endpoint that `name`, such as `PFS_MONTHS`, denotes, or None."""
    stem = names.strip_time_unit(name)
    variants = (normalize_header(name), ROLE_AFFIX.sub("", stem), ROLE_PREFIX.sub("", stem))
    for pattern, endpoint in STANDARD_ENDPOINTS.items():
        if any(re.fullmatch(pattern, variant) for variant in variants):
            return endpoint
    return None


def parse_endpoint(text: str) -> Endpoint:
    """Parse `text`, the value of `dataset.endpoint`, as a standard or custom endpoint."""
    return match_endpoint(text) or Endpoint(text, "event")
