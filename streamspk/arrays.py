"""Array types, and the matrix product whose result does not depend on how audio was cut."""

from typing import TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Samples: TypeAlias = NDArray[np.float32]  # 16 kHz mono, nominally in [-1, 1]
Ints: TypeAlias = NDArray[np.intp]
T = TypeVar("T")

_CACHE_LINE_BYTES = 64
UNPACKED_PRODUCTS = 1_000_000  # up to this m*n*k, OpenBLAS multiplies without copying the operands


def aligned(matrix: Floats) -> Floats:
    """A copy that starts on a cache line."""
    raw = np.empty(matrix.size * 4 + _CACHE_LINE_BYTES, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE_BYTES
    out = raw[skip : skip + matrix.size * 4].view(np.float32).reshape(matrix.shape)
    out[:] = matrix
    return out


class BlockProduct:
    """Multiplies rows by a small fixed matrix, `rows` at a time.

    BLAS rounds differently for different row counts. Taking the product block by block gives
    the same bits whether a stream arrives one block or one hour at a time.
    """

    def __init__(self, matrix: Floats, rows: int) -> None:
        self._matrix = aligned(matrix)
        self._blocks = (-1, rows, len(matrix))

    def __call__(self, inputs: Floats) -> Floats:
        """(n * rows, inner) -> (n * rows, columns)."""
        products = inputs.reshape(self._blocks) @ self._matrix
        return products.reshape(len(inputs), self._matrix.shape[1])


def unit_rows(vectors: Floats) -> Floats:
    """The vectors at length 1."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / (lengths + 1e-12), np.float32)


def as_record(numbers: T) -> T:
    """A dataclass or struct of numbers as a NumPy record, whose fields numba reads by name."""
    names = list(type(numbers).__annotations__)
    values = tuple(getattr(numbers, name) for name in names)
    return cast(T, np.array(values, [(name, np.float32) for name in names])[()])
