"""Estimators and hypothesis tests that the analyses of all tasks share."""
