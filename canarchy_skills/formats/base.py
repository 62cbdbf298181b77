"""What a format is given, and what it gives back. A format touches no disk and no network."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple, Protocol, TypeVar

from canarchy_skills.model.digest import Pointer
from canarchy_skills.model.errors import Code, Problem
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Broken, Found, Package
from canarchy_skills.model.paths import join
from canarchy_skills.model.protocols import Entry, Packaging

Answer = TypeVar("Answer")


class Parsed(NamedTuple):
    """One file, read without regard to where it is, so that it can be cached by the file's id."""

    values: Mapping[str, Any]
    lines: Mapping[str, int] = {}
    """The line of each field, by its dotted path."""
    problems: Sequence[Problem] = ()
    is_irregular: bool = False
    """Whether it could be read only by going beyond its format's rules, as some agents do not."""

    @property
    def is_valid(self) -> bool:
        return not any(problem.code for problem in self.problems)

    def problem(self, field: str, message: str, hint: str, code: str | None = Code.MANIFEST_INVALID) -> Problem:
        """Returns a problem at the line of `field` or, if that is missing, of the nearest section around it."""
        nearest = field
        while nearest and nearest not in self.lines:
            nearest = nearest.rpartition(".")[0]
        return Problem(code, message, hint, field, self.lines.get(nearest, 1))

    def warning(self, field: str, message: str, hint: str) -> Problem:
        """Returns a problem with `field` that does not make the file invalid."""
        return self.problem(field, message, hint, code=None)

    def to_json(self) -> list[Any]:
        stored = [self.values, self.lines, [problem.to_json() for problem in self.problems]]
        return [*stored, True] if self.is_irregular else stored

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> Parsed:
        values, lines, problems, *irregular = stored
        return cls(values, lines, [Problem.from_json(problem) for problem in problems], any(irregular))


class Surroundings(Protocol):
    """The rest of the source, for manifests that point at other files."""

    @property
    def packaging(self) -> Packaging | None: ...

    def children(self, folder: str) -> Mapping[str, Entry]: ...

    def is_file(self, path: str) -> bool: ...

    def folder(self, format: str, path: str) -> Folder:
        """Returns a folder as one format sees it."""

    def every_folder(self, format: str) -> list[Folder]:
        """Returns each folder with a file that the format wants. This reads the whole source."""

    def once(self, question: Callable[[Surroundings], Answer]) -> Answer:
        """Returns `question(self)`, which is worked out only the first time that it is asked of this source."""


class Folder(NamedTuple):
    """One folder of a source, as one format sees it."""

    format: str
    path: str
    name: str
    parsed: Mapping[str, Parsed]
    """The files that this format wants and recognises, by their path in the folder."""
    source: Surroundings

    @property
    def subpath(self) -> str:
        """The folder as a pin names it."""
        return self.path or "."

    def children(self, path: str = "") -> Mapping[str, Entry]:
        """Returns the entries of this folder, or of one inside it."""
        return self.source.children(join(self.path, path))

    def has_file(self, path: str) -> bool:
        return self.source.is_file(join(self.path, path))

    def package(self, manifest: str, problems: Sequence[Problem], **fields: Any) -> Package:
        """Returns the package that is this whole folder. `fields` are those of `Package` that its manifest gives."""
        warnings = [problem.at(join(self.path, manifest)).text for problem in problems if not problem.code]
        layout = {"": self.path}
        return Package(
            format=self.format, subpath=self.subpath, layout=layout, manifest=manifest, warnings=warnings, **fields
        )

    def broken(self, name: object, manifest: str, problems: Sequence[Problem]) -> Broken:
        """Returns an invalid `manifest` with its errors. The folder's name stands in for a `name` that is no text."""
        if not name or not isinstance(name, str):
            name = self.name
        path = join(self.path, manifest)
        by_line = sorted(problems, key=lambda problem: problem.line)
        faults = [problem.at(path).fault() for problem in by_line if problem.code]
        return Broken(name, self.format, self.subpath, path, faults)


def common_metadata(
    folder: str, manifest: str, entry: str | None, description: str, tags: Sequence[str]
) -> dict[str, Any]:
    """Returns CANarchy's fields for a format that lacks them, so that scripts can read every skill alike."""
    return {
        "summary": description,
        "description": description,
        "tags": tags,
        "domains": [],
        "capabilities": [],
        "provider_kind": "repository",
        "source_ref": None,
        "revision": None,
        "manifest_path": join(folder, manifest),
        "entry_path": join(folder, entry) if entry else None,
        "entry_format": "markdown",
        "compatibility": {},
    }


def lfs_problems(data: bytes) -> Iterator[Problem]:
    """Yields an error for a file that Git LFS has not replaced by its content."""
    if Pointer.parse(data):
        hint = "Run `git lfs pull` in the checkout that it comes from."
        yield Problem(Code.FETCH_FAILED, "this is a Git LFS pointer, and not the file's content.", hint)


def spelling_of(wanted: str, names: Iterable[str]) -> str | None:
    """Returns the name that is `wanted` in any letter case. Of several, it is the first in sort order."""
    # The length is compared first because that is quicker, and a source may have a great many files.
    length = len(wanted)
    spellings = [name for name in names if len(name) == length and name.lower() == wanted.lower()]
    return min(spellings) if spellings else None


class Format(Protocol):
    """A module with these names is a format."""

    NAME: str

    def schema(self) -> dict[str, Any]:
        """Returns the manifest's JSON Schema."""

    def wants(self, names: Collection[str]) -> list[str]:
        """Returns the files to parse in a folder that has these names. The manifests come first."""

    def parse(self, name: str, data: bytes, limits: Limits) -> Parsed | None:
        """Reads one file. None means that it belongs to some other tool."""

    def unmarked(self, name: str, data: bytes, beside: Set[str], limits: Limits) -> Parsed | None:
        """Checks a file that looks like a manifest, and lacks the field that marks one. Any other gives None.

        Its specification rejects such a file. It never claims a folder, though: a pin of the `SKILL.md` beside it must
        keep its meaning. Other tools use the same file names, so only fields that are particular to the format count.
        `beside` has the names in its folder, in lower case, with a `/` after each folder's.
        """

    def build(self, folder: Folder) -> Sequence[Found]:
        """Returns the skills of a folder. A format that returns any claims the folder."""

    def review(self, folder: Folder, manifest: str) -> Sequence[Problem]:
        """Returns all that an author should put right in one manifest. This may ask more than `build` does."""
