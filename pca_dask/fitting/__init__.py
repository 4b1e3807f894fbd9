"""Whole jobs, from a source to a model or to results. The estimators and the CLI share them."""
