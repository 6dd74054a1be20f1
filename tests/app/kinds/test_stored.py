from dataclasses import dataclass

import numpy as np
import pytest

from app.kinds.stored import FloatArray, IntArray, Stored


@dataclass(frozen=True)
class Part:
    values: np.ndarray
    scale: float


class Sample(Stored):
    matrix: FloatArray
    codes: IntArray
    parts: list[Part]
    limits: dict[str, float]


SAMPLE = Sample(
    matrix=np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    codes=np.array([], np.int64),
    parts=[Part(np.array([True, False, True]), 0.1), Part(np.array([7], np.int32), -np.inf)],
    limits={"array": np.inf, "mapping": 1e-320},
)


def test_values_come_back_exactly():
    copy = Sample.from_bytes(SAMPLE.to_bytes())
    np.testing.assert_equal(copy.model_dump(), SAMPLE.model_dump())
    assert [part.values.dtype for part in copy.parts] == [np.bool_, np.int32]
    assert copy.matrix.flags.writeable
    assert copy.parts[1].values.flags.aligned


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"[2,3]", b"[9,9]"),
        (b"float64", b"object_"),
        (b'"int64"', b'"int32"'),
        (b"codes", b"other"),
    ],
)
def test_altered_bytes_are_refused(old, new):
    with pytest.raises(ValueError):  # noqa: PT011
        Sample.from_bytes(SAMPLE.to_bytes().replace(old, new))
