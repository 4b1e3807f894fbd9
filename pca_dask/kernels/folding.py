"""Make long rows short, and keep their products with one another."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.threads import side_by_side, team_size
from pca_dask.kernels.tiles import shares


def folded(values: Array, factors: Array, width: int) -> Array:
    """Add up the columns that lie `width` apart, each times its factor and a random sign.

    A product of two rows errs by about their lengths over the root of `width`. Unlike a choice of
    columns, this cannot miss the few that hold most of the variance.
    """
    (n, d), rng = values.shape, np.random.default_rng(0)
    factors = np.where(rng.integers(2, size=d, dtype=bool), factors, -factors)
    whole = d // width * width
    out = np.empty((n, width), np.result_type(values.dtype, factors.dtype))

    def fold(rows: slice) -> None:
        layers = values[rows, :whole].reshape(-1, d // width, width)
        np.einsum("ijk,jk->ik", layers, factors[:whole].reshape(-1, width), out=out[rows])
        out[rows, : d - whole] += values[rows, whole:] * factors[whole:]

    side_by_side(fold, shares(n, team_size()))
    return out
