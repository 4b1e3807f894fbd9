"""Builds and runs the Dask graphs: passes, lazy maps and writes."""
