"""A model as facts for --json and as a table for people."""

import math
from typing import TYPE_CHECKING, Any

from pca_dask.cli.command import Outcome
from pca_dask.text import counted

if TYPE_CHECKING:
    from pca_dask.storage.model_file import SavedModel

_MOST_ROWS = 20


def describe(saved: "SavedModel", outcome: Outcome, *, whole: bool = False) -> None:
    model = saved.model
    error = float(model.error_estimate.max(initial=0))
    summary = {
        "estimator": saved.estimator,
        "n_samples": model.n_samples,
        "n_features": model.n_features,
        "n_components": model.n_components,
        "standardize": bool(saved.settings.standardize),
        "whiten": model.whiten,
        "solver": model.solver,
        "n_passes": model.n_passes,
        "error_estimate": None if math.isnan(error) else error,
        "explained_variance": [
            v if v < math.inf else None for v in model.explained_variance.tolist()
        ],
        "explained_variance_ratio": model.explained_variance_ratio.tolist(),
        "singular_values": model.singular_values.tolist(),
    }
    outcome.facts |= summary
    outcome.lines += [_table(summary, whole=whole), ""]


def _table(summary: dict[str, Any], *, whole: bool) -> str:
    ratios = summary["explained_variance_ratio"]
    passes = counted(summary["n_passes"], "pass")
    error = summary["error_estimate"]
    accuracy = "error not measured" if error is None else f"relative error about {error:.0e}"
    options = [name for name in ("standardize", "whiten") if summary[name]]
    verb = "explains" if len(ratios) == 1 else "explain"
    lines = [
        f"{counted(len(ratios), 'component')} of {summary['n_samples']:,} x "
        f"{summary['n_features']:,} {verb} {sum(ratios):.2%} of the variance",
        f"{summary['solver']}, {passes}, {accuracy}" + "".join(f", {name}" for name in options),
        "",
        f"{'component':>9}  {'variance':>12}  {'share':>8}  {'cumulative':>10}",
    ]
    rows, cumulative = [], 0.0
    for i, (variance, ratio) in enumerate(zip(summary["explained_variance"], ratios, strict=True)):
        cumulative += ratio
        shown = "inf" if variance is None else f"{variance:.6g}"
        rows.append(f"{i + 1:>9}  {shown:>12}  {ratio:>8.2%}  {cumulative:>10.2%}")
    if len(rows) > _MOST_ROWS and not whole:
        rows[_MOST_ROWS - 5 : -4] = [f"{'...':>9}"]
    return "\n".join(lines + rows)
