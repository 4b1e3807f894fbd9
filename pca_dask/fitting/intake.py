"""What a model has been shown, in a form that adds up over batches and merges."""

from dataclasses import dataclass, replace

from pca_dask.blocks import Array
from pca_dask.features import Features


@dataclass(frozen=True)
class Intake:
    features: Features
    dtype: str
    present: Array | None  # None if no feature was left out
    n_rows: int  # that have any weight
    weight: float
    concentration: float  # sum(w^2) / sum(w)
    are_counts: bool  # whether every weight is a whole number
    n_passes: int

    @property
    def n_samples(self) -> int:
        return round(self.weight) if self.are_counts else self.n_rows

    @property
    def dof(self) -> float:
        return self.weight - (1 if self.are_counts else self.concentration)

    def join(self, other: "Intake") -> "Intake":
        weight = self.weight + other.weight
        return replace(
            self,
            dtype=self.dtype if self.dtype == other.dtype else "float64",
            n_rows=self.n_rows + other.n_rows,
            weight=weight,
            concentration=sum(part.weight / weight * part.concentration for part in (self, other)),
            are_counts=self.are_counts and other.are_counts,
            n_passes=max(self.n_passes, other.n_passes),
        )
