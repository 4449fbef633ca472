"""Honest errors: fitting with held-out rows, cross-validation, tuning and calibration."""
