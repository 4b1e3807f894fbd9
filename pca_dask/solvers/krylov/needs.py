"""Which of the pending directions the next pass needs. Near the end that is only a few."""

import math
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array
from pca_dask.solvers.krylov.assessment import Assessment
from pca_dask.solvers.krylov.estimates import Estimates

_FOCUSED_PASSES = 2.25  # left, from which narrower ones lose less than they save
_DONE = 0.2  # of the allowed error
_NEIGHBOURS = 4


@dataclass(frozen=True)
class Needs:
    """The most needed first."""

    directions: Array  # columns of coordinates in the pending rows
    values: Array  # the eigenvalue that each is to correct

    def first(self, count: int) -> "Needs":
        return Needs(self.directions[:, :count], self.values[:count])


def passes_to_go(now: Assessment) -> float:
    return math.log(2 * now.distance + 1) / max(now.rate, 1e-3)


def n_needed(now: Assessment, most: int) -> int:
    pairs = _unfinished(now)
    is_far = bool(pairs) and passes_to_go(now) >= _FOCUSED_PASSES
    if is_far or now.too_coarse.any():  # locking needs every residual
        return most
    count = len(pairs) + (now.hidden > 1) * now.found.n_random
    return min(-(-count // 4) * 4, most) or most


def needs_of(now: Assessment, found: Estimates) -> Needs:
    """The unfinished pairs, the probe, and the later pairs. `found` may follow a restart."""
    pairs, residuals, ritz = _unfinished(now), found.residuals, found.ritz_values
    first, later = slice(pairs.start, pairs.stop), slice(pairs.stop, None)
    probe = found.folded_probe(now.n_settled, now.threshold) if now.hidden > 1 else residuals[:, :0]
    return Needs(
        np.hstack([residuals[:, first], probe, residuals[:, later]]),
        np.concatenate([ritz[first], np.full(probe.shape[1], now.threshold), ritz[later]]),
    )


def _unfinished(now: Assessment) -> range:
    """The pairs that need more work, and the next few, from which they must be told apart."""
    if now.mixing > 1:
        return range(now.wanted + _NEIGHBOURS)
    if (now.shortfall[: now.wanted] <= 1).all():
        return range(0)
    rough = (now.truncation > _DONE * now.allowed) | (now.shortfall > 1)
    return range(int(rough.argmax()), now.wanted + _NEIGHBOURS)
