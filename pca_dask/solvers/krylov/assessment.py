"""How near the eigenpairs in a basis are to the true ones, and how fast they are getting there."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.linalg import norm

from pca_dask.blocks import Array
from pca_dask.moments import EPS
from pca_dask.solvers.base import Goal
from pca_dask.solvers.krylov.estimates import TIED, Estimates
from pca_dask.solvers.rounding import FLOAT32_FLOOR


@dataclass(frozen=True)
class Assessment:
    """Errors are relative, and have one entry for each value that is not yet locked."""

    goal: Goal
    found: Estimates
    locked_values: Array
    count: int  # of components to keep, the locked ones included
    width: int  # of the newest block, which is narrower once it has lost rank
    cancelled: Array  # how much larger each value was in the products, before centring
    is_first: bool  # whether one pass has been made since the last start
    float32_slip: float | None  # the rounding seen in the products, if they are float32

    @property
    def wanted(self) -> int:
        return max(self.count - len(self.locked_values), 0)

    @property
    def values(self) -> Array:
        return np.concatenate([self.locked_values, self.found.values])

    @property
    def _edge(self) -> int:
        return min(self.width, len(self.found.ritz_values)) - 1

    @cached_property
    def truncation(self) -> Array:
        """The error from stopping here."""
        values, outside = np.maximum(self.found.values, 1e-200), self.found.outside
        # What the basis has not caught is about as large as the value one block down, and that
        # value may itself still rise. Guesses that mislead fill the block with smaller ones.
        beyond = max(values[self._edge], self.found.largest_pending)
        reach = beyond * (1 + outside[self._edge])
        errors = outside**2 * beyond / np.maximum(values - reach, 1e-250)
        errors *= 1 + 4 * np.minimum(beyond / values, 1) ** 3  # less sure on a flat spectrum
        if self.is_first:  # poor guesses can make that value anything
            errors = np.maximum(errors, outside**2)
        errors = np.minimum(errors, outside)
        if self.goal.tol < 1e-10:  # to rounding: the vectors too
            errors = np.maximum(errors, outside * beyond / values / 100)
        return errors

    @cached_property
    def rounding(self) -> Array:
        values = np.maximum(self.found.values, 1e-200)
        errors = 8 * EPS * (values[0] + self.cancelled) / values
        if len(self.locked_values):  # the products still pass through the unprojected data
            errors += EPS * np.sqrt(self.locked_values[0] * values[0]) / values
        if self.float32_slip is not None:
            errors += self.found.asymmetry / values
            errors += (self.float32_slip + FLOAT32_FLOOR) * (1 + self.cancelled / values)
        return errors

    @cached_property
    def allowed(self) -> Array:
        return self.goal.allowed_error(np.sqrt(self.values))[len(self.locked_values) :]

    @property
    def shortfall(self) -> Array:
        """Each error over what is allowed."""
        return (self.truncation + self.rounding) / self.allowed

    @property
    def too_coarse(self) -> Array:
        """Which wanted values rounding alone would spoil."""
        return (self.rounding > 0.7 * self.allowed)[: self.wanted]

    @property
    def n_settled(self) -> int:
        """The leading values that count as found, wanted or not."""
        unsettled = np.append((self.shortfall > 1) | (self.found.outside > 0.03), True)
        return max(int(unsettled.argmax()), self.wanted)

    @cached_property
    def ceilings(self) -> Array:
        """For each wanted value, how large the true one may be."""
        count = max(self.wanted, 1)
        margins = 1 + np.minimum(self.allowed[:count], 1)
        return self.found.values[:count] * margins + (16 * EPS) ** 2 * self.values.max()

    @property
    def threshold(self) -> float:
        """An unfound eigenvalue above this would make the result wrong."""
        return float(self.ceilings[-1])

    @cached_property
    def hidden(self) -> float:
        """Over 1 while a larger value than the last wanted one may not have been found."""
        return self.found.hidden_overlap(self.n_settled, self.threshold)

    @cached_property
    def mixing(self) -> float:
        """Over 1 while a wanted value may be only a mixture of a cluster's members.

        r random rows find r mixtures of a wider cluster, which look settled if it is tight. A
        member that is larger by g leaves a residual of about g over the mixture's overlap with
        those rows. That g must be within tol, or the r / 2 next values must be further off.
        """
        found, half = self.found, self.found.n_random // 2
        count = min(self.wanted, len(found.ritz_values) - half)
        if count <= 0:
            return 0.0
        pulls = norm(found.residuals, axis=0) * norm(found.overlaps, axis=1)
        pulls[self.n_settled :] = 0
        nearby = norm(sliding_window_view(pulls, half + 1)[:count], axis=1)
        gaps = np.maximum(self.ceilings[:count] - found.ritz_values[half:][:count], 1e-100)
        return float((nearby / gaps)[self.allowed[:count] < 1].max(initial=0))

    @property
    def distance(self) -> float:
        """At most 1 once the wanted values are accurate and no larger one can be hidden."""
        if self.only_rounding_is_left:
            return 0
        doubt = min(max(self.hidden, self.mixing), 1e3)
        return float(max(self.shortfall[: self.wanted].max(initial=0), doubt**2))

    @property
    def only_rounding_is_left(self) -> bool:
        return bool(self.found.values[0] < (16 * EPS) ** 2 * self.locked_values.max(initial=0))

    @property
    def rate(self) -> float:
        """The log of Chebyshev's gain in one pass, for the gap below the last wanted value."""
        last, beyond = self.found.values[[max(self.wanted, 1) - 1, self._edge]]
        return 2 * math.acosh(max(2 * (last + 1e-200) / (beyond + 1e-200) - 1, 1))

    def cluster_end(self, size: int) -> int:
        """Where the first `size` values that are too close to be told apart end, or else all do."""
        values = self.found.values[: self.wanted]
        if not 1 < size <= len(values):
            return len(self.found.values)
        # A mixture of a wider cluster's members would have too large a residual to pass.
        gaps = values[: 1 - size] / (self.found.values[self._edge] + 1e-200) - 1
        near = self.allowed[: len(gaps)]
        spread = np.clip(10 * np.sqrt(near * np.maximum(gaps, 0)), 10 * near, 0.02)
        close = (values[size - 1 :] > (1 - spread) * values[: 1 - size]) & (near < 1)
        return int(close.argmax()) + size if close.any() else len(self.found.values)

    def has_tie(self, size: int) -> bool:
        """Whether `size` wanted values are equal but for rounding, and a smaller one follows."""
        values = self.found.values[: self.wanted]
        if not 1 < size < len(values):
            return False
        least = (1 - TIED) * values[: 1 - size]
        return bool(((values[size - 1 :] > least) & (values[-1] < least)).any())

    def errors_if_copies_lack(self, size: int) -> Array:
        """Unfound members of a cluster of `size` would take the places of the values after it."""
        values, end = self.found.values[: self.wanted], self.cluster_end(size)
        if end >= len(values):
            return np.zeros(len(values))
        return np.maximum(1 - values / max(values[end - 1], 1e-200), 0)
