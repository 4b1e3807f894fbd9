"""Tell a spreadsheet's closing totals and means from rows of data that only have such a name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array
from pca_dask.readers.csv_head import Head

_NAME = re.compile(rb'(?i)(^|[,;\t| ])"?(totals?|sum|mean|average):?"?([,;\t| ]|$)')
_ROUNDING = 0.01  # a spreadsheet adds unrounded numbers
_CENTRAL = 0.1  # of a deviation: years or pressures are all within 1 % of their mean


def is_named_summary(text: bytes | bytearray) -> bool:
    return _NAME.search(text) is not None


def is_category(line: bytes | bytearray, head: Head, n_rows: int) -> bool:
    """Whether its name, such as the grade Average, also labels one of the rows of data."""
    cells = (cell.strip(b' "') for cell in line.split(head.separator.encode()))
    names = {cell.decode(errors="replace") for cell in cells if is_named_summary(cell)}
    return any(names.intersection(column[:n_rows]) for column in head.columns)


@dataclass(frozen=True)
class Sums:
    """Of each column, without its gaps."""

    totals: Array
    means: Array
    deviations: Array

    @classmethod
    def of(cls, blocks: Iterable[Array]) -> "Sums":
        with np.errstate(all="ignore"):
            powers = (
                np.array([(~np.isnan(block)).sum(0), np.nansum(block, 0), np.nansum(block**2, 0)])
                for block in blocks
            )
            counts, totals, squares = sum(powers, np.zeros((3, 1)))
            means = totals / counts
            return cls(totals, means, np.sqrt(np.fmax(squares / counts - means**2, 0)))

    def explain(self, row: Array) -> bool:
        """Whether most of its numbers are totals or means. One without any is no data either."""
        slack = np.fmin(_ROUNDING * np.abs(self.means), _CENTRAL * self.deviations)
        agrees = np.isclose(row, self.totals, _ROUNDING) | (np.abs(row - self.means) <= slack)
        # Any row agrees with the mean of a constant column.
        tells = (np.nan_to_num(row) != 0) & ~(
            np.isclose(row, self.means, 1e-9) & (self.deviations <= 1e-7 * np.abs(self.means))
        )
        return bool(np.isnan(row).all() or 2 * agrees[tells].sum() > tells.sum())
