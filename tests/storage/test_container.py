import io

import numpy as np
import pytest

from knnd.storage.failures import FormatError
from knnd.storage.format import container
from knnd.storage.format.container import Section

SECTIONS = [
    Section({"note": "é"}, {"empty": np.empty((0, 3)), "scalar": np.array(2.5), "text": np.array(["why"])}),
    Section({}, {"strided": np.arange(12, dtype=np.int32).reshape(3, 4).T, "flags": np.array([True, False])}),
]
FILE = b"".join(container.encode(b"snap", SECTIONS))


def decode(data, kind=b"snap"):
    return list(container.decode(kind, io.BytesIO(data)))


def test_sections_read_back_with_arrays_that_kernels_can_use():
    for written, read in zip(SECTIONS, decode(FILE), strict=True):
        assert read.fields == written.fields
        assert read.arrays.keys() == written.arrays.keys()
        for name, array in read.arrays.items():
            np.testing.assert_array_equal(array, written.arrays[name], strict=True)
            assert array.flags.carray


def test_every_flipped_bit_is_noticed():
    for position in range(len(FILE)):
        for bit in range(8):
            with pytest.raises(FormatError):
                decode(FILE[:position] + bytes([FILE[position] ^ 1 << bit]) + FILE[position + 1 :])


def test_every_other_length_is_noticed():
    for data in (*(FILE[:length] for length in range(len(FILE))), FILE + b"\0"):
        with pytest.raises(FormatError):
            decode(data)


def test_a_missing_section_is_noticed():
    ending = 8
    one, two, three = (b"".join(container.encode(b"snap", SECTIONS[:1] * count)) for count in (1, 2, 3))
    with pytest.raises(FormatError, match="checksum"):
        decode(one[:-ending] + three[len(two) - ending :])


def test_another_kind_or_version_is_named():
    with pytest.raises(FormatError, match="not in knnd's format"):
        decode(FILE, b"srch")
    with pytest.raises(FormatError, match="has format version 3; this release reads up to version 2"):
        decode(FILE[:8] + b"\3" + FILE[9:])


class Claimed(np.ndarray):
    """Announces a shape that its bytes do not have."""

    shape = (1 << 40, 1 << 20)


def test_an_announced_size_is_not_believed():
    with pytest.raises(FormatError, match="cut short"):
        decode(b"".join(container.encode(b"snap", [Section({}, {"huge": np.zeros(1).view(Claimed)})])))


@pytest.mark.parametrize("dtype", [">f8", "V8", "M8[s]"])
def test_only_plain_little_endian_arrays_are_read(dtype):
    with pytest.raises(FormatError, match="makes no sense"):
        decode(b"".join(container.encode(b"snap", [Section({}, {"odd": np.zeros(1, dtype)})])))
