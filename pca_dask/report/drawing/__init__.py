"""One file for each kind of picture. Each function draws on the axes that it is given."""

from pca_dask.report.extra import require_matplotlib

require_matplotlib()
