"""Preprocessing, model and calibration, fitted by the same code for every command."""
