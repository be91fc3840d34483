import numpy as np
import pytest

from knnd.errors import InvalidInputError
from knnd.model.packed import DTYPES, frame_start, pack, read_frame, unpack

ONE_TWO = {"dtype": "float32", "shape": [1, 2], "data": "AACAPwAAAEA="}


def test_the_wire_form_is_little_endian_base64():
    assert pack(np.array([[1, 2]], ">f4")) == ONE_TWO
    assert unpack(ONE_TWO).tolist() == [[1, 2]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [0, 1, 7])
def test_any_layout_reads_back(dtype, rows):
    array = np.arange(rows * 6).astype(dtype).reshape(6, rows).T[:, ::2]
    back = unpack(pack(array), dtypes=DTYPES)
    assert back.dtype == dtype and back.flags.writeable and back.flags.c_contiguous
    np.testing.assert_array_equal(back, array)


@pytest.mark.parametrize("largest", [10, 2**31 - 1, 2**31, -(2**31) - 1])
def test_a_frame_reads_back(largest):
    arrays = {"ids": np.array([0, 10, largest]), "none": np.empty((0, 3)), "distances": np.array([[0.5], [1e300]])}
    frame = b"".join([*frame_start(arrays), b'{"exact":true}'])
    np.testing.assert_equal(read_frame(frame), arrays | {"exact": True})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dtype": "int64"}, "dtype must be float32 or float64"),
        ({"dtype": ["float32"]}, "dtype must be"),
        ({"shape": [2]}, "shape must be a list of 2"),
        ({"shape": [-1, 2]}, "shape must be"),
        ({"shape": [True, 2]}, "shape must be"),
        ({"shape": [0, 2**62], "data": ""}, "shape must be"),
        ({"shape": [2, 2]}, "holds 8 bytes; .* needs 16"),
        ({"data": "AACAPwAA\nAEA="}, "not base64"),
        ({"data": "é"}, "not base64"),
        ({"data": None}, "must be a base64 string"),
        ({"order": "F"}, "exactly the fields"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(InvalidInputError, match=f"^vectors.*{cause}"):
        unpack(ONE_TWO | change)
