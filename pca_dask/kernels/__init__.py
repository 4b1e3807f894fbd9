"""Arithmetic on one block at a time. Nothing here knows of files, Dask or estimators."""
