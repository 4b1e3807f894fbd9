"""Score every subset that is one feature away from the present one, from scatter matrices.

Adding a feature is a step of Cholesky elimination, and removing one is the same step on the
inverse. The diagonal that is left prices all candidates at once, so nothing is solved twice.
"""

import numpy as np
from scipy import linalg, special

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.tiles import column_squares
from pca_dask.solvers.filters.classes import ClassScatter, ClassSums
from pca_dask.solvers.filters.search import Evidence

_DEPENDENT = 1e-10  # a feature with less of its scatter left is a combination of the others
_SHRINK = 1e-10  # this share of the total scatter counts as within, so that scores are finite


def separation(sums: ClassSums) -> Evidence:
    """Each feature's scatter between the classes over that within them, and the F-test of it."""
    total, between = sums.total, column_squares(sums.between)
    varies = total > 0
    within = np.where(varies, np.maximum(total - between, _SHRINK * total), 1)
    ratios = np.where(varies, between / within, 0)
    return Evidence(ratios, _wilks_test(np.log1p(ratios), sums.counts, 0))


def _wilks_test(log_ratios: Array, counts: Array, n_others: int) -> Array:
    """The chance that a useless feature raises log(|total| / |within|) by so much."""
    spare = counts.sum() - len(counts) - n_others
    if spare <= 0:
        return np.ones_like(log_ratios)
    return special.betainc(spare / 2, (len(counts) - 1) / 2, np.exp(-np.maximum(log_ratios, 0)))


class _Elimination:
    """What is left of a symmetric matrix, and of rows beside it, as columns are eliminated."""

    def __init__(self, matrix: Array, border: Array | None = None) -> None:
        self.diagonal, self.border = matrix.diagonal().copy(), border
        self._matrix, self._factor, self._steps = matrix, np.empty(matrix.shape), 0

    def eliminate(self, column: int) -> None:
        done, root = self._factor[: self._steps], np.sqrt(self.diagonal[column])
        row = self._factor[self._steps] = (self._matrix[column] - done[:, column] @ done) / root
        self.diagonal -= row * row
        if self.border is not None:
            self.border -= np.outer(self.border[:, column] / root, row)
        self._steps += 1


def _invert(matrix: Array, kept: Array) -> Array:
    """Replace the matrix by the inverse of its kept part, and return that part's log volume."""
    matrix[~kept], matrix[:, ~kept] = 0, 0
    matrix[~kept, ~kept] = 1
    factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    volume = 2 * np.log(factor.diagonal()).sum()
    upper = linalg.lapack.dpotri(factor, overwrite_c=True)[0]
    matrix[:] = upper + np.triu(upper, 1).T
    return volume  # type: ignore[no-any-return]


def _independent(total: Array) -> Array:
    """A largest set of features of which none is a combination of the others."""
    _, order, rank, _ = linalg.lapack.dpstrf(total.T, tol=100 * _DEPENDENT)
    return np.isin(np.arange(len(total)), order[:rank] - 1)


def _scaled_matrices(found: ClassScatter) -> tuple[Array, list[Array], Array]:
    """The total scatter, those within, and the rows of that between, with unit total diagonal.

    The summary's own matrices are used up.
    """
    counts, between = found.sums.counts, found.sums.between
    matrices = [scatter.matrix for scatter in found.scatters]
    if len(matrices) == 1:
        total, within = matrices[0], [matrices[0] * (1 + _SHRINK)]
        add_product(within[0], between.T, between, alpha=-1.0)
    else:
        total, within = between.T @ between, matrices
        for matrix in within:
            total += matrix
        for matrix, count in zip(within, counts, strict=True):
            # One more row's worth of the total: a class may be constant, or have few rows.
            matrix *= counts.sum()
            matrix += total
            matrix /= count + 1
    varies = (found.sums.total > 0) & (total.diagonal() > 0)
    gain = varies / np.sqrt(np.where(varies, total.diagonal(), 1))
    for matrix in (total, *within):
        matrix *= gain
        matrix *= gain[:, None]
    return total, within, between * gain


class GaussianCriterion:
    """The mutual information of a subset, if the classes are Gaussian, or its separation.

    The first is half of log |total| less the mean of log |within|, and the second is the trace
    of inverse(within) between.
    """

    def __init__(self, found: ClassScatter, *, information: bool, backward: bool) -> None:
        total, within, between = _scaled_matrices(found)
        self._counts, self._information, self._backward = found.sums.counts, information, backward
        self._shares = np.ones(1) if len(within) == 1 else self._counts + 1
        self._shares /= self._shares.sum()
        self.score, self._open = 0.0, np.ones(len(total), bool)
        if backward:
            self._open = _independent(total)
            between = between * self._open
            volumes = np.array([_invert(matrix, self._open) for matrix in (total, *within)])
            border = between @ within[0]
            whole = volumes[0] - self._shares @ volumes[1:]
            self.score = float(whole / 2 if information else np.vdot(border, between))
            between = border
        self._total = _Elimination(total)
        self._within = [_Elimination(m, None if information else between) for m in within]

    def evidence(self) -> Evidence:
        """What each feature would add to the subset or, going backward, what it does add."""
        live, sign = self._live, -1 if self._backward else 1
        within = np.array([each.diagonal[live] for each in self._within])
        within = np.maximum(within, np.finfo(float).tiny)
        log_ratios = sign * (np.log(self._total.diagonal[live]) - self._shares @ np.log(within))
        gains, chances = np.zeros(len(live)), np.ones(len(live))
        chances[live] = self._test(np.maximum(log_ratios, 0))
        if (border := self._within[0].border) is None:
            gains[live] = np.maximum(log_ratios, 0) / 2
        else:
            gains[live] = column_squares(border)[live] / within[0]
        return Evidence(gains, chances)

    def step(self, feature: int, gain: float) -> None:
        if self._live[feature]:
            for each in (self._total, *self._within):
                each.eliminate(feature)
            self._open[feature] = False
        self.score = max(self.score + (-gain if self._backward else gain), 0)

    @property
    def _live(self) -> Array:
        """The candidates that make any difference."""
        return self._open if self._backward else self._open & (self._total.diagonal > _DEPENDENT)

    def _test(self, log_ratios: Array) -> Array:
        n_others = int(self._open.sum() - 1 if self._backward else (~self._open).sum())
        if len(self._within) == 1:
            return _wilks_test(log_ratios, self._counts, n_others)
        # Each class has its own mean, variance and covariances for the feature.
        dof = (len(self._counts) - 1) * (n_others + 2)
        return special.chdtrc(dof, self._counts.sum() * log_ratios)
