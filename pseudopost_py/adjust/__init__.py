"""Adjustments of a pseudo-posterior: influences, bread, dependence, estimators, checks."""
