"""Comparisons in which values that differ only by float32 rounding are equal.

The last bit of a value depends on the program that wrote it and on the CPU's `log2`. A rank, an order or a
test for integers that used exact equality would turn that bit into a step of the result.
"""

import numpy as np

RELATIVE_TOLERANCE = 2.0**-21  # four times the float32 epsilon
ZERO_TOLERANCE = float(np.finfo(np.float32).smallest_normal)  # the neighbours of 0 are subnormal
Z_SCORE_TOLERANCE = 2.0**-16  # for z-scores whose features' own tolerances are not known


def compute_tolerance(values: np.ndarray) -> np.ndarray:
    """Compute the largest difference from each of `values` that counts as rounding error."""
    return RELATIVE_TOLERANCE * np.abs(values) + ZERO_TOLERANCE


def snap_to_integers(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values` with those within rounding error of an integer rounded to it."""
    integers = np.rint(values)
    return np.where(np.abs(values - integers) <= compute_tolerance(integers), integers, values)


def argsort_with_ties(values: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Return the ascending order along the last axis, with tied values ordered by index.

    Args:
        values: without NaN.
        tolerance: of the same shape. A value ties with the next larger one if it is at most this much lower.
    """
    order = np.argsort(values, axis=-1, kind="stable")
    upper_bounds = np.take_along_axis(values + tolerance, order, -1)
    starts_group = np.take_along_axis(values, order, -1)[..., 1:] > upper_bounds[..., :-1]
    groups = np.zeros_like(order)
    np.cumsum(starts_group, axis=-1, out=groups[..., 1:])
    length = values.shape[-1]
    return np.sort(groups * length + order, axis=-1) % length
