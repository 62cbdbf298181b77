from pathlib import Path

import pytest

from canarchy_skills import Library, SkillError
from tests.support import write_files


class Desk:
    """Writes sources to a disk, and fetches from them."""

    def __init__(self, folders):
        self._folders = folders
        self.warnings = []
        self.library = Library(warn=self.warnings.append)

    def write(self, files):
        return files if isinstance(files, Path) else write_files(self._folders.mktemp("source") / "notes", files)

    def show(self, files, skill=None):
        return self.library.show(str(self.write(files)), skill=skill)

    def faults(self, files, skill=None):
        with pytest.raises(SkillError) as raised:
            self.show(files, skill)
        return raised.value.faults

    def refusal(self, files, skill=None):
        """The code and the field of each fault."""
        return [(fault.code, fault.detail.get("field")) for fault in self.faults(files, skill)]


@pytest.fixture
def desk(home, tmp_path_factory):
    return Desk(tmp_path_factory)
