"""Figures that are drawn on a given `Axes`, for both the reports and `mdjl.plots`."""
