"""Block Krylov iteration: one read a step, stopped by its own error estimate.

For a few components of input that is large both ways, wide in chunks of rows, or sparse. Its
memory is of the order of k times the columns. On a flat spectrum the exact solvers are faster,
and it hands over to them.
"""
