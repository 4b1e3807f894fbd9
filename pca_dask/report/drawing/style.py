"""The look that all pictures share. It is set on their own axes, never in matplotlib's settings."""

from matplotlib.axes import Axes

BLUE, ORANGE, RED, INK, FAINT = "#2b6cb0", "#dd6b20", "#c53030", "#1a202c", "#e2e8f0"


def tidy(ax: Axes, grid: str | None = None) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    if grid:
        ax.grid(axis=grid, color=FAINT, linewidth=0.8)  # type: ignore[arg-type]
        ax.set_axisbelow(True)
