"""Pictures of a fitted model and of its scores, with matplotlib, for any number of rows.

Each function draws on `ax`, or on a new figure, and returns the axes. Components count from 0 in
arguments, as in `components_`, and from 1 in pictures.
"""

from pca_dask.plot.of_model import component, components, loadings, mean, variance
from pca_dask.plot.of_rows import directions, reconstructions, scores
from pca_dask.plot.page import report

__all__ = [
    "component",
    "components",
    "directions",
    "loadings",
    "mean",
    "reconstructions",
    "report",
    "scores",
    "variance",
]
