"""How many vectors an iteration works with."""

from pca_dask.solvers.base import Goal, Precision

_LEAST_BLOCKS = 4
_RANDOM_ROWS = 8


def block_width(goal: Goal) -> int:
    spare = max(min(2 * goal.rank + 4, 44), 22, goal.rank // 2, goal.settings.min_spare)
    if goal.layout.density is not None:  # reads are cheap there, and products dear
        spare = max(min(spare, 28), goal.rank // 2, goal.settings.min_spare)
    return min(-(-(goal.rank + spare) // 8) * 8, goal.layout.n_features)


def n_guesses(goal: Goal) -> int:
    """The rest of the first block is random, to find what the guesses lack."""
    width = block_width(goal)
    return width - _RANDOM_ROWS if width < goal.layout.n_features else 0


def basis_rows(goal: Goal, precision: Precision, spare_bytes: float = 0) -> int:
    """How many rows the basis holds before it must restart."""
    b, d = block_width(goal), goal.layout.n_features
    affordable = _LEAST_BLOCKS + int(spare_bytes / (b * (d * precision.dtype.itemsize + 1000 * b)))
    blocks = min(affordable, max(_LEAST_BLOCKS, min(10, 600 // b)))
    return min(blocks * b + goal.rank * (precision is Precision.FULL), d + b)
