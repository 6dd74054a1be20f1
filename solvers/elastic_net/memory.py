"""Padded and aligned arrays, and how much memory a fit takes."""

import io
import math
import tempfile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from solvers.arrays import Floats
from solvers.elastic_net.kernels.simd import LANES
from solvers.threads import thread_count

# What may be spent on the folds' Gram matrices or filled copies, beyond the size of the design.
CACHE_BYTES = 160_000_000
# Beyond this, the folds' paths wait in temporary files: seldom is more than a lambda or two read.
MOST_FOLD_BYTES = 64 << 20


def factor_capacity(stored_values: int) -> int:
    """The most variables whose Hessian is factored. A large design has room for more."""
    return min(max(math.isqrt(stored_values), 2048), 3072)


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 2048:  # not worth the time that aligning takes
        return np.zeros(shape, dtype)
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.__array_interface__["data"][0] % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)


class Shelf:
    """Doubles that are written in parts and read as one array, from memory or `on_disk`."""

    def __init__(self, on_disk: bool) -> None:
        self._file = tempfile.TemporaryFile() if on_disk else io.BytesIO()  # noqa: SIM115

    def __enter__(self) -> "Shelf":
        return self

    def __exit__(self, *_: object) -> None:
        if not isinstance(self._file, io.BytesIO):
            self._file.close()

    def add(self, values: Floats) -> None:
        self._file.write(values.ravel().data)

    def array(self) -> Floats:
        """Flat. It outlives the shelf, and from disk takes memory only where it is read."""
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getbuffer())
        self._file.flush()
        return np.asarray(np.memmap(self._file, np.float64, "c"))


def peak_bytes(
    n_rows: int,
    n_columns: int,
    stored_values: int | None,
    width: int = 1,
    nfolds: int = 10,
    nlambda: int = 100,
    en_alpha: float = 1.0,
    relax: bool = False,
) -> int:
    """About the most memory that one cross-validated fit takes, its input included."""
    design = 8 * n_rows * n_columns if stored_values is None else 12 * stored_values
    # A lasso has about as many active columns as rows, at most. A ridge has them all.
    active = n_columns if 2 * n_rows >= en_alpha * n_columns else int(2 * n_rows / en_alpha)
    path = 8 * nlambda * active * width * (1 + relax)
    factor = 8 * min(n_columns * width, factor_capacity(design // 8)) ** 2
    workspace = 8 * width * (20 * n_rows + 40 * n_columns) + factor + 3 * path
    grams = min(8 * (nfolds + 1) * n_columns**2, CACHE_BYTES + design // 2)
    threads = min(thread_count(), nfolds + 1)
    fold_paths = min(nfolds * path, MOST_FOLD_BYTES)
    return int(2.4 * design) + grams + path + fold_paths + threads * workspace
