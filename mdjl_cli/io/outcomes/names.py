"""Recognize outcome columns by their names."""

import re
from collections.abc import Iterable

from mdjl_cli.io.identifiers.columns import normalize_header

OS = "(os|overallsurvival)"
TIME_WORD = "(time|delay|duration|length)"
EVENT_WORD = "(status|event|ind|bin|cens|censor(ed|ship|ing)?|cnsr)"
# Patterns are ordered from specific to generic; the first match is used.
TIME_NAMES = (
    re.compile(f"{OS}{TIME_WORD}?"),
    re.compile("(survival|surv|followup|fu|event)?time|survival|surv|followup|fu|timetoevent|duration"),
)
EVENT_NAMES = (
    re.compile(f"{OS}{EVENT_WORD}?"),
    re.compile(
        "(vital|surv(ival)?|death|event)?status|(death|event)(observed)?|deathevent|dead|deceased|died|fustat"
        "|cens(or(ed|ship|ing)?)?|cnsr"
    ),
)
DEATH_TIME = re.compile("(time)?todeath|deathto|deathtime")
LAST_CONTACT = (
    re.compile("(time|intervalof)?(to)?last(followup|contact)(to|time)?|followup(time)?"),
    re.compile("(time)?to(followup|lastknownalive)"),
)
DEATH_DATE = re.compile("(date|dt)(of)?death|death(date|dt)|dthdt")
LAST_DATE = re.compile(
    "date(of)?(last)?(followup|fu)|(date(of)?)last(contact|seen|visit|news|knownalive)"
    "|(last(contact|seen|visit|knownalive)|(last)?(followup|fu))(date|dt)"
)
START = (
    "(initial)?(diagnosis|dx|surgery|operation|randomi[sz]ation|enroll?ment|entry|inclusion|start|baseline)"
)
START_DATE = re.compile(f"date(of)?{START}|{START}(date|dt)")
ENTRY_WORD = re.compile("entry|enrol|trunc|sequenc|recruit|inclusion|accrual")
ENTRY_TIME = re.compile("(delayed|study|t)?(entry|enter|start)(time)?|(left)?trunc(ation)?|timestart")
ENDPOINT = re.compile(
    "(?P<endpoint>os|dss|dfs|dfi|pfs|pfi|rfs|efs|dmfs|(overall|(disease|progression|relapse|recurrence|event)"
    f"(free|specific))(survival)?)({TIME_WORD}|{EVENT_WORD})?"
)
ANY_OUTCOME = re.compile(
    "|".join(
        names.pattern
        for names in (*TIME_NAMES, *EVENT_NAMES, DEATH_TIME, *LAST_CONTACT, DEATH_DATE, LAST_DATE, ENDPOINT)
    )
)
AFTER_BASELINE = re.compile(
    "death|deceased|surviv(?!in(?!g))|vitalstat|censor|follow(ed)?up|lastcontact|alive|recurr|relaps"
    "|progression|newtumou?r|firstevent|(cancer|tumou?r)status|outcome|lastknown|^(stime|scens)$"
)
LEGEND = re.compile(r"[(\[][^()\[\]=:]*[=:][^()\[\]]*[)\]]")
UNIT = re.compile("(?:in)?(day|month|year)s?")


def strip_time_unit(name: str) -> str:
    """Normalize `name` and remove its time unit: `Overall survival (months)` gives `overallsurvival`."""
    return UNIT.sub("", normalize_header(name)) or ("time" if parse_time_unit(name) else "")


def strip_legend(name: str) -> str:
    """Normalize `name` and remove its code legend: `Status (1=dead, 0=alive)` gives `status`."""
    return normalize_header(LEGEND.sub("", name))


def parse_time_unit(name: str) -> str | None:
    """Return the time unit in `name`, or None."""
    unit = UNIT.search(normalize_header(name))
    return f"{unit[1]}s" if unit else None


def is_time_name(name: str, pattern: re.Pattern[str]) -> bool:
    """Return whether `name` matches `pattern` after its time unit is removed."""
    # `year` and `day` denote dates, whereas `years` and `days` denote durations. FU is also fluorouracil.
    return pattern.fullmatch(strip_time_unit(name)) is not None and normalize_header(name) not in (
        "day",
        "month",
        "year",
        "fu",
    )


def is_event_name(name: str) -> bool:
    """Return whether `name` is a conventional name of the overall survival event column."""
    return any(pattern.fullmatch(strip_legend(name)) for pattern in EVENT_NAMES)


def is_entry_name(name: str, is_age_scale: bool = False) -> bool:
    """Return whether `name` suggests a time of entry. An age qualifies only if `is_age_scale`."""
    header = normalize_header(name)
    if ENTRY_TIME.fullmatch(strip_time_unit(name)):
        return True
    if not ENTRY_WORD.search(header):
        return False
    if re.search("^age|age$", strip_time_unit(name)):
        return is_age_scale
    return re.search(f"{TIME_WORD}|date|days|months|years", header) is not None


def is_outcome_name(name: str) -> bool:
    """Return whether `name` unambiguously denotes an outcome. EFS is also a gene symbol."""
    return is_time_name(name, ANY_OUTCOME) and normalize_header(name) != "efs"


def has_outcome_names(names: Iterable[str]) -> bool:
    """Return whether at least two of `names` denote outcomes; a single match may be a gene symbol."""
    return sum(map(is_outcome_name, names)) >= 2


def is_leaking_name(name: str) -> bool:
    """Return whether the clinical column `name` is an outcome or is known only after follow-up."""
    return is_outcome_name(name) or bool(
        ENDPOINT.fullmatch(strip_time_unit(name)) or AFTER_BASELINE.search(normalize_header(name))
    )
