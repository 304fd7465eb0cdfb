"""Survival metrics, estimators and hypothesis tests. No module here reads or writes files."""
