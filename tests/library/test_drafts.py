"""Skills of one name may be stored at the same time, as by two sources' threads."""

from canarchy_skills.cache import Cache
from canarchy_skills.model.digest import File


def test_a_skill_that_is_stored_meanwhile_does_not_take_anothers_folder(tmp_path):
    folders = Cache(tmp_path).folders
    first = [File.of("first.md", b"first")]
    second = [File.of("second.md", b"second")]

    def store_the_second_meanwhile(file):
        folders.add("pdf", second, lambda file: b"second")
        return b"first"

    folders.add("pdf", first, store_the_second_meanwhile)
    assert folders.is_intact(first) and folders.is_intact(second)
