"""The report that compares several runs, such as the jobs of a sweep."""

from mdjl_cli.report.comparison.page import write_comparison

__all__ = ["write_comparison"]
