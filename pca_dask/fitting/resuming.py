"""Tie a checkpoint to one input and one set of settings."""

from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.engine.schedule import Resources
from pca_dask.readers.source import Source
from pca_dask.settings import Settings
from pca_dask.storage.checkpoint import Checkpoint
from pca_dask.storage.records import digest


def identity(
    checkpoint: Checkpoint, source: Source, settings: Settings, weights: Any, owner: str
) -> dict[str, Any]:
    """By name, so that a refusal can say what differs. The memory limit may."""
    stamp = source.fingerprint()
    if stamp is None and checkpoint.key is None:
        raise ValueError(
            "A checkpoint cannot tell whether this input is the same when the fit resumes. Pass a "
            "path, or a checkpoint_key of your own that changes whenever the data does."
        )
    layout = source.layout
    plain = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in vars(settings).items()
        if name not in ("memory_limit", "feature_weights")
    }
    return plain | {
        "estimator": owner,
        "input": ", ".join(source.paths),
        "checkpoint_key": checkpoint.key,
        "shape": f"{layout.n_samples} x {layout.n_features} {layout.dtype}",
        "the data": digest((stamp, layout.chunk_shape)),
        "the sample_weight": digest(weights),
        "the feature_weights": digest(settings.feature_weights),
    }


def as_before(checkpoint: Checkpoint, resources: Resources, settings: Settings) -> Resources:
    """Free memory is never the same twice, and the same plan is needed to use the saved passes."""
    before = checkpoint.note("budget", resources.memory)
    usable = settings.memory_limit is None and before <= 1.6 * resources.memory
    return replace(resources, memory=before) if usable else resources
