"""Text for a terminal."""

from typing import Any

_MOST_ROWS = 20


def printable(text: str) -> str:
    """Paths and names come from users, and must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def model_text(summary: dict[str, Any], *, whole: bool = False) -> str:
    ratios = summary["explained_variance_ratio"]
    passes = f"{summary['n_passes']} pass" + "es" * (summary["n_passes"] != 1)
    options = [name for name in ("standardize", "whiten") if summary[name]]
    lines = [
        f"{len(ratios):,} components of {summary['n_samples']:,} x {summary['n_features']:,} "
        f"explain {sum(ratios):.2%} of the variance",
        f"{summary['solver']}, {passes}, relative error about {summary['error_estimate']:.0e}"
        + "".join(f", {name}" for name in options),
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
