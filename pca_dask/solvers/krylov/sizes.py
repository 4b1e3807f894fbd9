"""How many vectors an iteration works with."""

from pca_dask.solvers.base import Goal, Precision

_LEAST_BLOCKS = 4
RANDOM_ROWS = 8
_LONG_VECTOR = 8192
_FEW_IN_A_COLUMN = 1000


def block_width(goal: Goal) -> int:
    spare = max(_spare_vectors(goal), goal.settings.min_spare)
    return min(-(-(goal.rank + spare) // 8) * 8, goal.layout.n_features)


def _spare_vectors(goal: Goal) -> int:
    """More of them save passes, and make each pass and the work between passes dearer."""
    rank = goal.rank
    usual = max(min(2 * rank + 4, 44), 22)
    if goal.layout.density is None:
        return max(usual, rank // 2)
    if _vectors_outweigh_entries(goal):
        return max(11, rank // 5)
    return max(min(usual, 28), rank // 2)  # reads are cheap there, and products dear


def _vectors_outweigh_entries(goal: Goal) -> bool:
    """As in word counts, which are best served by more and narrower blocks."""
    (n, d), density = goal.layout.shape, goal.layout.density
    return density is not None and d > _LONG_VECTOR and n * density < _FEW_IN_A_COLUMN


def n_guesses(goal: Goal) -> int:
    """The rest of the first block is random, to find what the guesses lack."""
    width = block_width(goal)
    return width - RANDOM_ROWS if width < goal.layout.n_features else 0


def basis_rows(goal: Goal, precision: Precision, spare_bytes: float = 0) -> int:
    """How many rows the basis holds before it must restart."""
    b, d = block_width(goal), goal.layout.n_features
    least, most = _basis_blocks(goal)
    blocks = min(least + int(spare_bytes / _block_bytes(goal, precision)), most)
    return min(blocks * b + goal.rank * (precision is Precision.FULL), d + b)


def basis_growth(goal: Goal, precision: Precision) -> float:
    """The spare bytes that the basis can use. At its least size it converges far more slowly."""
    least, most = _basis_blocks(goal)
    return (most - least) * _block_bytes(goal, precision)


def _basis_blocks(goal: Goal) -> tuple[int, int]:
    least = _LEAST_BLOCKS + _vectors_outweigh_entries(goal)
    return least, max(least, min(10, 600 // block_width(goal)))


def _block_bytes(goal: Goal, precision: Precision) -> float:
    b = block_width(goal)
    return b * (goal.layout.n_features * precision.dtype.itemsize + 1000 * b)
