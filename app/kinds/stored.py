"""Fitted models as JSON and arrays, never a pickle."""

import math
from typing import Annotated, Any, Self

import numpy as np
import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict
from scipy.sparse import csc_array

from solvers.arrays import Bools, Floats, Ints, Matrix

_DTYPES = {"float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool"}
_ALIGNMENT = 8

# The encoded document never holds a bare object, so users' keys cannot pass for these tags.
_ARRAY, _MAPPING, _NOT_FINITE = "array", "mapping", "number"


def _of_type(dtype: type) -> AfterValidator:
    def check(array: np.ndarray) -> np.ndarray:
        if array.dtype != dtype:
            raise ValueError(f"expected an array of {np.dtype(dtype)}, got {array.dtype}")
        return array

    return AfterValidator(check)


FloatArray = Annotated[Floats, _of_type(np.float64)]
IntArray = Annotated[Ints, _of_type(np.int64)]
BoolArray = Annotated[Bools, _of_type(np.bool_)]


class Stored(BaseModel):
    """Fields may be JSON values, numpy arrays, dataclasses of those, and other `Stored` models.

    Field names are the stored format. Imported files come through `from_bytes` too, so validators
    check whatever a kernel would trust: shapes that agree and indexes in range.
    """

    model_config = ConfigDict(
        extra="forbid", arbitrary_types_allowed=True, frozen=True, defer_build=True
    )

    def to_bytes(self) -> bytes:
        """The length of a JSON document, the document, then the arrays that it points into."""
        arrays = _Arrays()
        document = orjson.dumps(_encode(self.model_dump(), arrays))
        document += b" " * (-len(document) % _ALIGNMENT)
        return b"".join([len(document).to_bytes(8, "little"), document, *arrays.parts])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` wrote. Anything else raises `ValueError`."""
        end = 8 + int.from_bytes(data[:8], "little")
        # A copy that can be written to: numba compiles anew for read-only arrays.
        arrays = bytearray(memoryview(data)[end:])
        try:
            return cls.model_validate(_decode(orjson.loads(data[8:end]), arrays))
        except (TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
            raise ValueError("the stored model is malformed") from error


class SparseArray(Stored):
    """Compressed columns, with unchecked indexes: only for records, which are never imported."""

    n_rows: int
    values: FloatArray
    rows: IntArray
    starts: IntArray


def stored_matrix(x: Matrix) -> Floats | SparseArray:
    if isinstance(x, np.ndarray):
        return x
    rows, starts = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return SparseArray(n_rows=x.shape[0], values=x.data, rows=rows, starts=starts)


def matrix_of(stored: Floats | SparseArray) -> Matrix:
    if isinstance(stored, np.ndarray):
        return stored
    shape = stored.n_rows, len(stored.starts) - 1
    return csc_array((stored.values, stored.rows, stored.starts), shape)


class _Arrays:
    """Arrays to go end to end, each aligned. None is copied until they are joined."""

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self._size = 0

    def add(self, array: np.ndarray) -> int:
        """Give the offset that it will have."""
        offset, padding = self._size, bytes(-array.nbytes % _ALIGNMENT)
        self.parts += [np.ascontiguousarray(array, array.dtype.newbyteorder("<")), padding]
        self._size += array.nbytes + len(padding)
        return offset


def _encode(value: Any, arrays: _Arrays) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype.name not in _DTYPES:
            raise TypeError(f"arrays of {value.dtype} cannot be stored")
        return {_ARRAY: [value.dtype.name, value.shape, arrays.add(value)]}
    if isinstance(value, dict):
        return {_MAPPING: {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _encode(item, arrays) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {_NOT_FINITE: str(value)}
    return value


def _decode(value: Any, arrays: bytearray) -> Any:
    if isinstance(value, list):
        return [item if type(item) is str else _decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if _MAPPING in value:
        return {key: _decode(item, arrays) for key, item in value[_MAPPING].items()}
    if _NOT_FINITE in value:
        return float(value[_NOT_FINITE])
    dtype, shape, offset = value[_ARRAY]
    if dtype not in _DTYPES or min(shape, default=0) < 0 or offset % _ALIGNMENT:
        raise ValueError("an array is malformed")
    little_endian = np.dtype(dtype).newbyteorder("<")
    return np.frombuffer(arrays, little_endian, math.prod(shape), offset).reshape(shape)
