"""Candid covariance-free incremental PCA (Weng, Zhang and Hwang, 2003), a block at a time.

One read, and memory of the order of k times the columns. It approximates, and does not check
itself: use PCA where the data can be read again, and IncrementalPCA for a bound on the error.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array, Block
from pca_dask.kernels.rows import inner, multiply
from pca_dask.kernels.tiles import column_norms, norm
from pca_dask.solvers import sketch
from pca_dask.solvers.base import Goal, Solution
from pca_dask.solvers.sketch import Sketch

_FRESH_ROWS = 4  # of each batch, tried as directions that the vectors may lack


def n_vectors(goal: Goal) -> int:
    return min(goal.rank + goal.settings.n_spare, goal.layout.n_features)


def batch_rows(goal: Goal) -> int:
    """1,000 rows, or fewer where they would take far more memory than the vectors."""
    affordable = max(n_vectors(goal), 2_000_000 // goal.layout.n_features)
    return goal.settings.batch_size or min(1000, affordable)


def is_wengs(goal: Goal) -> bool:
    return goal.settings.batch_size == 1 and not goal.settings.n_spare


@dataclass(frozen=True)
class Update:
    """Each row of the state is a vector, with its variance times the weight as squared length."""

    goal: Goal

    def advance(self, state: Sketch, blocks: Iterable[Block]) -> Sketch:
        for block in blocks:
            start, length = 0, block.values.shape[0]
            while start < length:
                # Early vectors are poor, so early batches are small and refine them often.
                grown = max(n_vectors(self.goal), int(state.centre.weight / 4))
                stop = min(start + min(grown, batch_rows(self.goal)), length)
                batch = Sketch.of_block(block.part(slice(start, stop)))
                state, start = self._absorb(state, batch) if batch.centre.weight else state, stop
        return state

    def _absorb(self, state: Sketch, batch: Sketch) -> Sketch:
        before, added = state.centre.weight, batch.centre.weight
        share = _share_of_past(before, added, self.goal.settings.amnesic)
        if share is not None:
            state = state.reweighted(share * (before + added) / before)
            batch = batch.reweighted((1 - share) * (before + added) / added)
        joint = state.join(batch)
        if is_wengs(self.goal):
            row = np.sqrt(batch.centre.weight) * (batch.centre.mean - joint.centre.mean)
            return replace(joint, rows=self._one_row(state.rows, row, joint.unit_gain(self.goal)))
        if len(joint.rows) <= n_vectors(self.goal):
            return joint
        rows = _power_step(joint.rows, len(state.rows), joint.unit_gain(self.goal))
        return replace(
            replace(joint, rows=rows).truncated(n_vectors(self.goal), self.goal), lost=joint.lost
        )

    def _one_row(self, rows: Array, row: Array, gain: Array) -> Array:
        """Weng's update, on n v instead of v. An empty vector takes the first row to reach it."""
        vectors = np.zeros((self.goal.rank, len(row)))
        vectors[: len(rows)], row = rows * gain, row * gain
        for vector in vectors:
            length = np.linalg.norm(vector)
            along = row @ vector / length if length else np.linalg.norm(row)
            vector[:] = length * vector + along * row
            if not (variance := np.linalg.norm(vector)):
                break
            row = (row - (row @ vector / variance**2) * vector) * bool(length)
            vector /= np.sqrt(variance)
        return vectors / np.where(gain > 0, gain, np.inf)


def _share_of_past(before: float, added: float, amnesic: float) -> float | None:
    """The product of (n - 1 - l) / n over the new rows, or None while l is taken to be 0."""
    if not amnesic or before < 2 * (1 + amnesic):
        return None
    from scipy.special import gammaln

    after = before + added
    log_share = gammaln(after - amnesic) - gammaln(before - amnesic)
    return float(np.exp(log_share - gammaln(after + 1) + gammaln(before + 1)))


def _power_step(stack: Array, n_old: int, gain: Array) -> Array:
    """The vectors times the scatter of themselves and the batch, deflated by a QR."""
    fresh = np.unique(np.linspace(n_old + 1, len(stack) - 1, _FRESH_ROWS).astype(int))
    rows = np.vstack([stack[: n_old + 1], stack[fresh[fresh < len(stack)]]])
    for _ in range(2):
        directions = rows * gain
        lengths = column_norms(directions.T)
        directions *= gain / np.where(lengths > 0, lengths, 1)[:, None]
        scores = inner(directions, stack).T
        rows = multiply(linalg.qr(scores, mode="economic", check_finite=False)[0].T, stack)
        # Once is enough, unless the batch lies largely outside the old vectors.
        before, known = (lengths[:n_old] ** 2).sum(), (scores[:, :n_old] ** 2).sum()
        if ((rows * gain) ** 2).sum() - known < (known - before) / 4:
            break
    return rows


def decompose(state: Sketch, goal: Goal) -> Solution:
    solution = sketch.decompose(state, goal)
    if is_wengs(goal) and len(state.rows):  # its own vectors and lengths, made orthonormal
        rows = state.rows * goal.gain(state.moments)
        lengths = column_norms(rows.T)
        order = np.argsort(-lengths, kind="stable")
        values, components = lengths[order], linalg.qr(rows.T, mode="economic")[0].T[order]
        total = norm(goal.norms(state.moments))
        rest = total * np.sqrt(max(1 - (norm(values) / (total or 1)) ** 2, 0))
        solution = Solution(state.moments, values, components, values, rest, solution.errors)
    return replace(solution, errors=np.full_like(solution.errors, np.nan))
