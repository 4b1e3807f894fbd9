"""What a model has been shown, in a form that adds up over batches and merges."""

from dataclasses import dataclass, replace

from pca_dask.blocks import Array
from pca_dask.features import Features


@dataclass(frozen=True)
class Intake:
    features: Features
    dtype: str
    present: Array | None  # None if no feature was left out
    n_samples: int
    weight: float
    dof: float
    n_passes: int

    def join(self, other: "Intake") -> "Intake":
        weight = self.weight + other.weight
        # weight - dof is 1 for counts, and sum(w^2) / sum(w) for other weights.
        correction = sum(part.weight / weight * (part.weight - part.dof) for part in (self, other))
        return replace(
            self,
            dtype=self.dtype if self.dtype == other.dtype else "float64",
            n_samples=self.n_samples + other.n_samples,
            weight=weight,
            dof=weight - correction,
            n_passes=max(self.n_passes, other.n_passes),
        )
