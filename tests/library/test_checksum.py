"""An index's checksum covers the whole file."""

import random
import zlib

import pytest

from canarchy_skills.search.index import append_checksum, is_intact


@pytest.mark.parametrize("mebibytes", [1, 9])
def test_a_changed_or_lost_byte_is_noticed_anywhere(tmp_path, mebibytes):
    path = tmp_path / "index"
    content = random.Random(1).randbytes(mebibytes * 2**20 + 512)
    path.write_bytes(content)
    append_checksum(path)
    assert is_intact(path)
    whole = path.read_bytes()
    assert whole[-4:] == zlib.crc32(content).to_bytes(4, "little")

    quarters = [len(content) * number // 4 for number in range(1, 5)]
    for at in [0, *quarters, *(at - 1 for at in quarters), len(whole) - 1]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert not is_intact(path), at
    for length in (0, len(content), len(whole) - 1, len(whole) - 512):
        path.write_bytes(whole[:length])
        assert not is_intact(path), length


def test_an_index_with_the_checksums_of_its_parts_as_0_2_0_wrote_them_is_intact(tmp_path):
    content = random.Random(1).randbytes(9 * 2**20)
    checksums = [zlib.crc32(part).to_bytes(4, "little") for part in (content[: len(content) // 2], content)]
    (tmp_path / "index").write_bytes(b"".join([content, *checksums]))
    assert is_intact(tmp_path / "index")
