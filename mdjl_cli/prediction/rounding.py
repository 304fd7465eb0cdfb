"""Round the limits that a bundle stores, so that none equals a training patient's value."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

SIGNIFICANT_DIGITS = 2


def round_outwards(low: float, high: float) -> list[float]:
    """Round `low` down and `high` up to `SIGNIFICANT_DIGITS`."""
    return [
        float(Context(SIGNIFICANT_DIGITS, rounding).create_decimal(f"{value:.6g}"))
        for value, rounding in ((low, ROUND_FLOOR), (high, ROUND_CEILING))
    ]
