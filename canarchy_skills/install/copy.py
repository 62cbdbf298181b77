"""One folder as it is installed for an agent."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

from canarchy_skills.model.digest import File
from canarchy_skills.model.paths import join
from canarchy_skills.model.protocols import Read


class Copy(NamedTuple):
    """The files of that folder. Most are the package's own, and the others are in `written`."""

    name: str
    files: Sequence[File]
    top: str = ""
    """The folder in the package that the files' paths count from."""
    written: Mapping[str, bytes] = {}
    """The files that were generated or changed, by path."""
    unmended: Sequence[File] = ()
    """The files that `mending` replaced. Earlier releases and other installers wrote these."""

    def read(self, path: str, read_package: Read) -> bytes:
        """Returns the bytes of one of its files."""
        return self.written[path] if path in self.written else read_package(join(self.top, path))

    def with_files(self, written: Mapping[str, bytes], without: Collection[str] = ()) -> Self:
        """Returns it with these files, and less the paths in `without`.

        A file replaces whatever is at its path in any letter case, which is the same path on most Macs and on Windows.
        """
        replaced = tuple(f"{path.lower()}/" for path in written)
        kept = [file for file in self.files if not f"{file.path.lower()}/".startswith(replaced)]
        files = [file for file in kept if file.path not in without]
        files += [File.of(path, data) for path, data in written.items()]
        return self._replace(files=sorted(files), written={**self.written, **written})
