"""The report, figures and tables of one run."""

from mdjl_cli.report.run_report.page import write_run_report

__all__ = ["write_run_report"]
