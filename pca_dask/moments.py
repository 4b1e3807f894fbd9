"""Counts, means and spreads that merge without losing digits."""

from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array

EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Centre:
    """A mean held as shift + offset: one float64 near 1e12 could not resolve a spread of 1."""

    weight: float
    shift: Array
    offset: Array

    @classmethod
    def from_sums(cls, weight: float, shift: Array, sums: Array) -> "Centre":
        return cls(weight, shift.astype(np.float64), sums / (weight or 1))

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    def join(self, other: "Centre") -> tuple["Centre", Array]:
        """The joint centre, and the row whose outer product the joint scatter gains."""
        if not self.weight or not other.weight:
            return self if self.weight else other, np.zeros_like(self.shift)
        weight = self.weight + other.weight
        delta = (other.shift - self.shift) + (other.offset - self.offset)
        share = other.weight / weight
        joint = Centre(weight, self.shift, self.offset + share * delta)
        return joint, np.sqrt(self.weight * share) * delta


@dataclass(frozen=True)
class Moments:
    """Each column's mean, and its length once centred."""

    weight: float
    mean: Array
    norms: Array

    @property
    def deviation(self) -> Array:
        return self.norms / np.sqrt(self.weight)

    @property
    def scale(self) -> Array:
        """What standardising divides by: 1 for a column that is constant but for rounding."""
        deviation = self.deviation
        return np.where(deviation > 16 * EPS * np.abs(self.mean), deviation, 1.0)
