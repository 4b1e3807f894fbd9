"""A few rows F with F'F close to the scatter matrix, and a bound on what they have lost.

It is exact until it has to drop rows. It serves streams that are too wide for a scatter matrix,
and gathers small batches for those that are not.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pca_dask.blocks import Array, Block
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.lapack import weighted_sums
from pca_dask.kernels.rows import multiply, row_products
from pca_dask.kernels.tiles import column_norms, norm, root_weights, rough_mean, shift_into, spans
from pca_dask.moments import EPS, Centre, Moments
from pca_dask.solvers import spectrum
from pca_dask.solvers.base import Goal, Solution, rounding_error


@dataclass(frozen=True)
class Sketch:
    centre: Centre
    rows: Array
    norms: Array  # of the columns of all the data, centred
    lost: Array  # scatter - F'F lies between 0 and the diagonal matrix of this squared

    @classmethod
    def empty(cls, n_features: int) -> "Sketch":
        zeros = np.zeros(n_features)
        return cls(Centre(0.0, zeros, zeros), np.zeros((0, n_features)), zeros, zeros)

    @classmethod
    def of_rows(cls, centre: Centre, rows: Array) -> "Sketch":
        return cls(centre, rows, column_norms(rows), np.zeros(rows.shape[1]))

    @classmethod
    def of_block(cls, block: Block) -> "Sketch":
        shift, roots = rough_mean(block), root_weights(block, np.float64)
        rows = shift_into(np.empty(block.values.shape), block.values, shift, roots)
        roots = np.ones(len(rows)) if roots is None else roots
        centre = Centre.from_sums(block.weight, shift, weighted_sums(roots, rows))
        if not np.isfinite(centre.offset).all():
            require_finite(block)
        rows -= centre.offset if block.weights is None else np.outer(roots, centre.offset)
        return cls.of_rows(centre, rows if len(rows) > 1 else rows[:0])

    @property
    def moments(self) -> Moments:
        return Moments(self.centre.weight, self.centre.mean, self.norms)

    def join(self, other: "Sketch") -> "Sketch":
        if not self.centre.weight or not other.centre.weight:
            return self if self.centre.weight else other
        centre, between = self.centre.join(other.centre)
        norms = column_norms(np.stack([self.norms, other.norms, between]))
        lost = column_norms(np.stack([self.lost, other.lost]))
        return Sketch(centre, np.vstack([self.rows, between, other.rows]), norms, lost)

    def reweighted(self, factor: float) -> "Sketch":
        """As if every row so far had counted `factor` times."""
        if factor == 1:
            return self
        root, centre = np.sqrt(factor), replace(self.centre, weight=self.centre.weight * factor)
        return Sketch(centre, self.rows * root, self.norms * root, self.lost * root)

    def unit_gain(self, goal: Goal) -> Array:
        """The goal's gain, divided so that the whole matrix has length 1 and can be squared."""
        gain = goal.gain(self.moments)
        return gain / (norm(self.norms * gain) or 1)

    def truncated(self, size: int, goal: Goal) -> "Sketch":
        if len(self.rows) <= size:
            return self
        gain = self.unit_gain(goal)
        squares, turn = row_products(self.rows * gain)
        dropped = np.sqrt(max(squares[-size - 1], 0) + 8 * EPS * squares[-1])
        lost = np.hypot(self.lost, dropped / np.where(gain > 0, gain, np.inf))
        return replace(self, rows=multiply(turn[:, : -size - 1 : -1].T, self.rows), lost=lost)


@dataclass(frozen=True)
class SketchPass:
    goal: Goal
    size: int  # rows that survive a truncation; there are never more than about three times as many

    def summarize(self, blocks: Iterable[Block]) -> Sketch:
        sketch = Sketch.empty(self.goal.layout.n_features)
        for block in blocks:
            for rows in spans(block.values.shape[0], self.size):
                sketch = self.merge(sketch, Sketch.of_block(block.part(rows)))
        return sketch

    def merge(self, a: Sketch, b: Sketch) -> Sketch:
        joint = a.join(b)
        return joint.truncated(self.size, self.goal) if len(joint.rows) > 1.5 * self.size else joint


def decompose(sketch: Sketch, goal: Goal) -> Solution:
    """With fewer rows than components, the rest get a variance of 0."""
    moments, gain = sketch.moments, goal.gain(sketch.moments)
    rows = np.zeros((max(len(sketch.rows), goal.rank, 1), len(gain)))
    np.multiply(sketch.rows, gain, out=rows[: len(sketch.rows)])
    vectors, values = spectrum.singular_triplets(rows.T)[:2]
    count = spectrum.choose_count(goal, moments, values)
    count = min(count, goal.rank)
    kept, total = values[:count], norm(goal.norms(moments))
    lost = (sketch.lost * gain).max()
    rest = norm(values[count:])
    if lost or norm(values) < total * (1 - 1e-12):
        rest = total * np.sqrt(max(1 - (norm(kept) / total) ** 2, 0))
    errors = rounding_error(kept) + (lost / np.maximum(kept, lost or 1)) ** 2
    return Solution(moments, kept, vectors.T[:count], kept, rest, errors)
