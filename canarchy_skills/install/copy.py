"""One folder of a skill as we write it: for an agent, or for `fetch --to` and `load --into`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from canarchy_skills.disk.files import StrPath, write_into
from canarchy_skills.model.digest import File
from canarchy_skills.model.package import Package, is_entry
from canarchy_skills.model.paths import join
from canarchy_skills.model.protocols import Read

HIDING_SUFFIX = ".txt"
"""What is added to the name of a `SKILL.md` that agents must not list."""

Hashes = frozenset[tuple[str, str]]
"""Files, each as its path and its SHA-256. A path may come with several hashes."""


def hashes(files: Iterable[File]) -> Hashes:
    return frozenset((file.path, file.sha256) for file in files)


class Copy(NamedTuple):
    """The files of that folder. Most are the package's own, and the others are in `written`."""

    package: Package
    files: Sequence[File]
    read_package: Read
    name: str = ""
    """Its name in an agent's folder."""
    top: str = ""
    """The folder in the package that the files' paths count from."""
    written: Mapping[str, bytes] = {}
    """The files that were generated or changed, by path."""
    other_forms: Sequence["Copy"] = ()
    """What another release or installer may have written for this same version."""

    @property
    def in_any_form(self) -> Hashes:
        return hashes(file for form in (self, *self.other_forms) for file in form.files)

    @property
    def paths(self) -> set[str]:
        return {file.path for file in self.files}

    @property
    def hash_by_path(self) -> dict[str, str]:
        return {file.path: file.sha256 for file in self.files}

    def read(self, path: str) -> bytes:
        """Returns the bytes of one of its files."""
        return self.written[path] if path in self.written else self.read_package(join(self.top, path))

    def with_files(self, written: Mapping[str, bytes], without: Collection[str] = ()) -> Self:
        """Returns it with these files, and less the paths in `without`.

        A file replaces whatever is at its path in any letter case, which is the same path on most Macs and on Windows.
        """
        replaced = tuple(f"{path.lower()}/" for path in written)
        kept = [file for file in self.files if not f"{file.path.lower()}/".startswith(replaced)]
        files = [file for file in kept if file.path not in without]
        files += [File.of(path, data) for path, data in written.items()]
        return self._replace(files=sorted(files), written={**self.written, **written})

    def fixed(self, written: Mapping[str, bytes], without: Collection[str] = ()) -> Self:
        """Returns `with_files`, with this copy among its `other_forms`."""
        if not written and not without:
            return self
        return self.with_files(written, without).replacing(self)

    def replacing(self, other: "Copy") -> Self:
        """Returns it with every form of `other` among its own."""
        forms = {tuple(form.files): form for form in (*self.other_forms, *other.other_forms, other)}
        return self._replace(other_forms=[form for files, form in forms.items() if files != tuple(self.files)])

    def listing_only(self, entries: Collection[str]) -> Self:
        """Returns it with every other `SKILL.md` hidden. An agent that looks deep would list each as a skill."""
        others = {file.path for file in self.files if is_entry(file.path) and file.path not in entries}
        return self.fixed({path + HIDING_SUFFIX: self.read(path) for path in others}, without=others)

    def showing(self, paths: Collection[str]) -> Self:
        """Returns it with each hidden entry under its own name, if `paths` have it only under that one."""
        hidden = {path for path in self.written if path not in paths and path.removesuffix(HIDING_SUFFIX) in paths}
        shown = {path.removesuffix(HIDING_SUFFIX): self.read(path) for path in hidden}
        return self.with_files(shown, without=hidden) if hidden else self

    def write_to(self, folder: StrPath, without: Collection[str] = ()) -> None:
        """Fills a new folder that nothing else can see yet."""
        for file in self.files:
            if file.path not in without:
                write_into(folder, file.path, self.read(file.path), file.executable)
