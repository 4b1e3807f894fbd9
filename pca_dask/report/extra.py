"""The optional library that all drawing needs."""

from importlib import import_module


def require_matplotlib() -> None:
    try:
        import_module("matplotlib")
    except ImportError as error:
        raise ImportError(
            "Plots and reports need matplotlib. Install it with: pip install 'pca-dask[plot]'"
        ) from error
