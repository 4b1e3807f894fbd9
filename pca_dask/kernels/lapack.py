"""Four BLAS and LAPACK routines, called in place and without the GIL.

SciPy's Python wrappers hold the GIL, which would serialise the lanes, and NumPy cannot add a
product into an existing matrix. SciPy publishes the same routines as C function pointers.
NumPy has a BLAS of its own, whose threads spin against SciPy's, so a lane keeps to these.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from pca_dask.blocks import Array
from pca_dask.kernels.tiles import spans

# From about 12,000 columns OpenBLAS's threaded syrk overruns its buffer and kills the process.
_MOST_SYRK_COLUMNS = 4096

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str) -> Any:
    capsule = cython_blas.__pyx_capi__.get(name) or cython_lapack.__pyx_capi__[name]
    return ctypes.CFUNCTYPE(None)(_capsule_pointer(capsule, _capsule_name(capsule)))


def _by_reference(argument: Any, real: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, float):
        return ctypes.byref(real(argument))
    # Little-endian, so this reads the same whether SciPy was built for 32 or 64-bit integers.
    return ctypes.byref(ctypes.c_int64(argument))


def _call(name: str, dtype: np.dtype[Any], *arguments: Any) -> None:
    prefix, real = {"f": ("s", ctypes.c_float), "d": ("d", ctypes.c_double)}[dtype.char]
    _routine(prefix + name)(*[_by_reference(argument, real) for argument in arguments])


def _as_fortran(matrix: Array) -> tuple[bool, int]:
    """Whether Fortran sees the matrix transposed, and its leading dimension."""
    (rows, columns), size = matrix.shape, matrix.itemsize
    down, across = matrix.strides
    if (columns == 1 or across == size) and (rows == 1 or down >= columns * size):
        return True, columns if rows == 1 else down // size
    if (rows == 1 or down == size) and (columns == 1 or across >= rows * size):
        return False, rows if columns == 1 else across // size
    raise ValueError("BLAS needs contiguous rows or contiguous columns")


def add_scatter(out: Array, tile: Array, *, alpha: float = 1.0, beta: float = 1.0) -> None:
    """Set the lower triangle of C-ordered `out` to alpha tile' tile + beta out."""
    assert out.flags.c_contiguous and out.dtype == tile.dtype and len(out) == tile.shape[1]
    for columns in spans(len(out), _MOST_SYRK_COLUMNS):
        panel, corner = tile[:, columns], out[columns, columns]
        transposed, lead = _as_fortran(panel)
        shape = b"U", b"N" if transposed else b"T", len(corner), len(tile)
        _call("syrk", out.dtype, *shape, alpha, panel, lead, beta, corner, len(out))
        if columns.start:
            left = slice(columns.start)
            add_product(out[columns, left], panel.T, tile[:, left], alpha=alpha, beta=beta)


def add_product(out: Array, a: Array, b: Array, *, alpha: float = 1.0, beta: float = 1.0) -> None:
    """Set `out` to alpha a b + beta out."""
    assert out.dtype == a.dtype == b.dtype and a.shape[1] == len(b)
    assert out.shape == (len(a), b.shape[1])
    if not out.size:
        return
    if not len(b):
        out[...] = beta * out if beta else 0
        return
    c_order, lead = _as_fortran(out)
    if not c_order:
        out, a, b = out.T, b.T, a.T
    (a_plain, a_lead), (b_plain, b_lead) = map(_as_fortran, (a, b))
    forms = [b"N" if plain else b"T" for plain in (b_plain, a_plain)]
    sizes = out.shape[1], len(out), len(b)
    _call("gemm", out.dtype, *forms, *sizes, alpha, b, b_lead, a, a_lead, beta, out, lead)


def weighted_sums(weights: Array, rows: Array) -> Array:
    """The sum of the rows, each times its weight."""
    assert len(weights) == len(rows)
    weights, sums = np.ascontiguousarray(weights, rows.dtype), np.zeros(rows.shape[1], rows.dtype)
    transposed, lead = _as_fortran(rows)
    shape = (b"N", *rows.shape[::-1]) if transposed else (b"T", *rows.shape)
    _call("gemv", rows.dtype, *shape, 1.0, rows, lead, weights, 1, 0.0, sums, 1)
    return sums


def add_rows_to_triangle(triangle: Array, tile: Array) -> None:
    """Replace `triangle` by the R of itself stacked on `tile`, and destroy `tile`.

    Both are float64 with contiguous columns.
    """
    size = len(triangle)
    assert triangle.flags.f_contiguous and triangle.dtype == tile.dtype == np.float64
    assert tile.shape[1] == size and (len(tile) == 1 or tile.strides[0] == 8)
    lead = max(len(tile), tile.strides[1] // 8)
    panel = min(size, 8 if size <= 128 else 32)
    factors, work = np.empty((2, panel * size))
    matrices = triangle, size, tile, lead, factors, panel
    _call("tpqrt", tile.dtype, len(tile), size, 0, panel, *matrices, work, 0)
