"""Errors and warnings. Each derives from the built-in class that a caller would catch."""


class DataError(ValueError):
    """The input is not a matrix that can be decomposed."""


class NonFiniteError(DataError):
    """The input holds NaN, infinity or a masked entry."""

    def __init__(
        self, value: float, row: int, column: int, context: str = "", feature: str = ""
    ) -> None:
        """`context` follows the row's number, and `feature` stands for the column's."""
        super().__init__(value, row, column, context, feature)
        self.value, self.row, self.column = value, row, column
        self.context, self.feature = context, feature

    def __str__(self) -> str:
        where = f"at row {self.row}{self.context}, column {self.column} (counting from 0)"
        if self.feature:
            where = f"at row {self.row}{self.context} (counting from 0), {self.feature}"
        if self.value == self.value:
            return f"The input has {self.value} {where}. Drop that row or replace the value."
        return (
            f"The input has NaN or a masked entry {where}. Drop or fill it, or fit with "
            "missing='mean' (--missing mean) to use the column's mean."
        )


class BudgetError(ValueError):
    """The work cannot fit in the memory limit."""


class AccuracyError(ValueError):
    """No solver that fits in memory reaches the tolerance."""


class StorageError(OSError):
    """A store is missing, damaged or not safe to write."""


class ConvergenceWarning(UserWarning):
    """`max_passes` stopped a fit before it reached the tolerance."""


class InputWarning(UserWarning):
    """The input was read, and something about it is worth knowing."""
