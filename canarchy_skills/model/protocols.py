"""The contracts of a back end and of a store, for layers that do not import each other."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, Self

from canarchy_skills.model.digest import File
from canarchy_skills.model.revision import TAGS, Revision
from canarchy_skills.model.warnings import KindedWarning

EntryKind = Literal["file", "executable", "link", "folder", "submodule"]

LIVE = "live"
"""The snapshot id of a local folder, which is read as it is."""


class Entry(NamedTuple):
    """One item in a source's folder. Only the back end that gave it knows what its id means."""

    kind: EntryKind
    id: str

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "executable")


class Packaging(NamedTuple):
    """How an archive was put together, which the GPT format has rules for."""

    filename: str
    is_zip: bool
    wrapper: str
    """The one folder around everything, which paths leave out."""
    has_backslashes: bool


class Resolved(NamedTuple):
    """What a revision of a source came to."""

    snapshot_id: str
    """Names one state of the source: a commit id, or whatever the back end can open again."""
    ref: str | None = None
    """The full name of the branch or tag that led there."""
    path: str | None = None
    """What was left of a browser's `REV/PATH`."""
    download_sha256: str | None = None
    """The hash of the one file that the source is, for a catalog that declares it."""
    garbled_name: str | None = None
    """The first of a ZIP's names that is not UTF-8, as the snapshot spells it. It is not stored."""

    @property
    def tag(self) -> str | None:
        """The short name of the tag that led there, if one did."""
        return self.ref.removeprefix(TAGS) if self.ref and self.ref.startswith(TAGS) else None

    def to_json(self) -> list[str | None]:
        return [self.snapshot_id, self.ref, self.path, self.download_sha256]

    @classmethod
    def from_json(cls, value: Any) -> Self:
        snapshot_id, ref, path, download_sha256 = value
        return cls(snapshot_id, ref, path, download_sha256)


OnArrival = Callable[[Entry], None]


class Snapshot(NamedTuple):
    """One state of a source."""

    root: Entry
    name: str
    """Stands in for the root folder's name."""
    commit: str | None = None
    packaging: Packaging | None = None


class Backend(Protocol):
    """Reads one source. Folders are listed one at a time, so a small skill in a huge source is cheap.

    The defaults suit a source that is all at hand, and has nothing to load or close.
    """

    ids_are_hashes: bool = False
    """Whether equal ids mean equal bytes for good, so that what is parsed from them can be kept."""
    downloaded: bool = False

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        """Asks the source what `rev`, or a browser's `REV/PATH`, means now."""
        return Resolved(LIVE)

    def open(self, snapshot_id: str, /) -> Snapshot: ...

    def children(self, folder: Entry) -> Mapping[str, Entry]: ...

    def load(self, entries: Collection[Entry], skills: int | None = None, on_arrival: OnArrival | None = None) -> None:
        """Gets ready to `read` these, in one request. They are the files of at most `skills` skills.

        `on_arrival` may be called with any of them while the others are still on their way, and may `read` that one.
        """
        return

    def read(self, entry: Entry) -> bytes: ...

    def hashed(self, entry: Entry) -> File | None:
        """Returns a file, without a path, if it was hashed as it arrived."""
        return None

    def is_private(self, file: Entry, path: str) -> bool:
        """Whether a file, which a skill would have at `path`, is a secret of the user's that nobody has published."""
        return False

    def close(self) -> None:
        return


class Store(Protocol):
    """Opaque bytes by key. A value may vanish or be damaged, so its reader checks it."""

    def get(self, key: str) -> bytes | None: ...

    def missing(self, keys: Collection[str]) -> set[str]: ...

    def put(self, key: str, value: bytes) -> None: ...


Warn = Callable[[str | KindedWarning], None]
Progress = Callable[[str], None]
Confirm = Callable[[str, Sequence[str]], bool]
"""Puts a question about a list of things to the user, and returns whether they agree."""
Read = Callable[[str], bytes]
"""Returns one of a skill's files, by its path in the skill."""
