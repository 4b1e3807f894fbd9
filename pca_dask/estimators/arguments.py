"""Read the arguments that are accepted for the sake of scikit-learn and dask-ml programs."""

from typing import Any

import numpy as np

from pca_dask.settings import check_count


def seed_from(random_state: Any) -> int:
    """None is a fixed seed, so that reruns agree."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(4), "little")
    if random_state is not None:
        check_count("random_state", random_state, least=0)
    return int(random_state or 0)


def extra_work(name: str, iterations: Any, n_oversamples: Any) -> dict[str, Any]:
    """They set a floor under Krylov's passes and spare vectors, never a ceiling."""
    iterations = 0 if isinstance(iterations, str) and iterations == "auto" else iterations
    check_count(name, iterations, least=0)
    check_count("n_oversamples", n_oversamples, least=0)
    return {"min_passes": int(iterations), "min_spare": int(n_oversamples)}
