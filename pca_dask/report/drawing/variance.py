"""The share of the variance that each component explains."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pca_dask.model import Model
from pca_dask.report.drawing.style import BLUE, ORANGE, tidy
from pca_dask.report.words import percent

_MOST_BARS = 60


def draw_variance(ax: Axes, model: Model) -> None:
    shares = model.explained_variance_ratio
    numbers, total = np.arange(1, len(shares) + 1), np.cumsum(shares)
    if len(shares) <= _MOST_BARS:
        ax.bar(numbers, shares, color=BLUE, label="each component")
    else:
        edges = np.arange(len(shares) + 1) + 0.5
        ax.stairs(shares, edges, fill=True, color=BLUE, label="each component")
    marker = "o" if len(shares) <= _MOST_BARS / 2 else None
    label = f"cumulative, to {percent(total[-1])}"
    ax.plot(numbers, total, color=ORANGE, marker=marker, markersize=4, label=label, clip_on=False)
    ax.set(xlabel="component", ylabel="variance explained", ylim=(0, 1.04 * (total[-1] or 1)))
    margin = max(0.8, 0.02 * len(shares))
    ax.set_xlim(1 - margin, len(shares) + margin)
    ticks = MaxNLocator(integer=True, steps=[1, 2, 5, 10]).tick_values(1, max(len(shares), 2))
    ax.set_xticks(sorted({max(tick, 1) for tick in ticks if tick <= len(shares)}))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    tidy(ax, "y")
