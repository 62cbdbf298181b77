"""An index's checksum is checked in parts."""

import random
import zlib

import pytest

from canarchy_skills.cache.checksum import append_checksum, is_intact


@pytest.mark.parametrize("mebibytes", [1, 9, 33])
def test_a_changed_or_lost_byte_is_noticed_in_every_part(tmp_path, mebibytes):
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
