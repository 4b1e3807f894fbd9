"""A few rows of the first blocks, as many as are worth decomposing."""

import numpy as np

from pca_dask.blocks import Block
from pca_dask.solvers import gram
from pca_dask.solvers.base import Goal

NARROW = 1024  # columns, up to which a sample is decomposed by its scatter matrix
_REHEARSED = 30_000  # rows, from which rehearsals make up for a smaller sample
GRAM_RUNS = 4
FOLDED_COLUMNS = 6144


def folds(goal: Goal, wants_start: bool) -> bool:
    """A start gains from more rows than it would pay to multiply at their full length."""
    layout = goal.layout
    return wants_start and layout.density is None and layout.n_features >= 2 * FOLDED_COLUMNS


def wanted_rows(goal: Goal, wants_start: bool = True) -> int:
    """Few enough to cost little beside the fit."""
    n, d = goal.layout.shape
    if d <= NARROW:
        return 4096
    cheap = (
        0.35 * n if folds(goal, wants_start) else min(n * (goal.layout.density or 1) / 8, 4e7 / d)
    )
    most = 400 if n >= _REHEARSED and goal.layout.density is None else 600
    return max(int(min(most, cheap)), _least_rows(goal))


def _least_rows(goal: Goal) -> int:
    return max(min(2 * goal.rank, 640), 32)


def _most_rows(goal: Goal, wants_start: bool) -> int:
    """A folded row is cheap enough that a few more beat leaving out every second one."""
    return int(wanted_rows(goal, wants_start) * (1.5 if folds(goal, wants_start) else 1))


def survey_bytes(goal: Goal) -> float:
    """The most that decomposing a sample for a start takes, which may be in float64."""
    n, d = goal.layout.shape
    rows = min(_most_rows(goal, True), n)
    if d <= NARROW:
        return 16 * rows * d
    tiles = 2 * min(d, gram.tile_columns(rows))
    return 8 * rows * (FOLDED_COLUMNS * folds(goal, True) + GRAM_RUNS * (tiles + 2 * rows))


def draw(blocks: list[Block], goal: Goal, wants_start: bool, spare_bytes: float) -> list[Block]:
    """Views of evenly spaced rows of as few blocks as have enough. Column bands are not joined."""
    most = _most_rows(goal, wants_start)
    if spare_bytes < (wanted_bytes := survey_bytes(goal)):
        affordable = min(most, goal.layout.shape[0]) * spare_bytes / wanted_bytes
        most = max(int(affordable), _least_rows(goal))
    blocks = [block for block in blocks if block.column == blocks[0].column]
    heights = np.cumsum([block.values.shape[0] for block in blocks])
    enough = np.searchsorted(heights, min(wanted_rows(goal, wants_start), most)) + 1
    return thinned(blocks[:enough], most)


def shape_of(sample: list[Block]) -> tuple[int, int]:
    return sum(part.values.shape[0] for part in sample), sample[0].values.shape[1]


def thinned(blocks: list[Block], most_rows: int) -> list[Block]:
    share = -(-most_rows // len(blocks))
    return [b.part(slice(0, None, -(-b.values.shape[0] // share))) for b in blocks]
