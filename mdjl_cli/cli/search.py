"""Convert Hydra's sweep syntax to the axes of a hyperparameter search."""

from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from mdjl_cli.errors import MdjlError


def parse_axis(override: Override, samples_ranges: bool) -> Any:
    """Return the values of a swept `override` as override strings, or an Optuna distribution.

    With `samples_ranges`, an ascending integer `range()` is a distribution, so that Optuna uses its order.
    """
    sweep = override.value()
    is_log = "log" in getattr(sweep, "tags", ())
    is_integer_range = isinstance(sweep, RangeSweep) and all(
        isinstance(number, int) for number in (sweep.start, sweep.stop, sweep.step)
    )
    if not isinstance(sweep, IntervalSweep) and not (is_integer_range and (samples_ranges or is_log)):
        if is_log:
            raise MdjlError(
                f"{override.input_line}: tag(log, ...) takes an interval() or an integer range()."
            )
        return list(dict.fromkeys(override.sweep_string_iterator()))

    from optuna.distributions import FloatDistribution, IntDistribution

    try:
        if isinstance(sweep, IntervalSweep):
            distribution = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
            return distribution(sweep.start, sweep.end, log=is_log)  # type: ignore[arg-type]
        assert isinstance(sweep, RangeSweep)
        values = range(sweep.start, sweep.stop, sweep.step)  # type: ignore[arg-type]
        return IntDistribution(min(values), max(values), log=is_log, step=abs(values.step))
    except ValueError as error:
        raise MdjlError(f"{override.input_line} is not a valid range: {error}") from None
