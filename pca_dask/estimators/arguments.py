"""Turn an estimator's arguments, the peers' names for them included, into settings."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from pca_dask.settings import Settings, check_count

_FLOORS = {"iterated_power": "min_passes", "n_iter": "min_passes", "n_oversamples": "min_spare"}


def seed_from(random_state: Any) -> int:
    """None is a fixed seed, so that reruns agree."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(4), "little")
    if random_state is not None:
        check_count("random_state", random_state, least=0)
    return int(random_state or 0)


def settings_from(arguments: Mapping[str, Any]) -> Settings:
    chosen = {
        field.name: arguments[field.name] for field in fields(Settings) if field.name in arguments
    }
    if "algorithm" in arguments:
        chosen["svd_solver"] = arguments["algorithm"]
    # These set a floor under Krylov's passes and spare vectors, never a ceiling.
    for theirs, ours in _FLOORS.items():
        if (value := arguments.get(theirs, "auto")) != "auto":
            check_count(theirs, value, least=0)
            chosen[ours] = int(value)
    return Settings(**chosen, seed=seed_from(arguments["random_state"]))
