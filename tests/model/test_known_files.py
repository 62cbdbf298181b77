"""A file's recorded size makes reading it faster, and never changes what is read."""

import pytest

from canarchy_skills.disk.files import read_known_file


@pytest.mark.parametrize("data", [b"", b"one\r\ntwo\x1a\n"])
@pytest.mark.parametrize("size", [0, 9, 10, 11, 1000])
def test_the_whole_file_is_read_whatever_size_was_expected(tmp_path, data, size):
    (tmp_path / "file").write_bytes(data)
    assert read_known_file(str(tmp_path / "file"), size) == data
