"""A source of skills, and the sources on this machine. `references.web` has those at http(s) addresses."""

import os
import re
from typing import Literal, NamedTuple
from urllib.parse import SplitResult, unquote

from canarchy_skills.model.address import GITHUB_ORIGIN, origin_of

SourceKind = Literal["git", "folder", "archive", "catalog", "site"]

STARTER = "builtin:starter"
ARCHIVES = (".zip", ".skill", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz", ".md")
MANIFESTS = ("skill.yaml", "skill.yml", "manifest.json", "bundle.json")
REPOSITORY = r"([A-Za-z0-9][\w-]*/[\w.-]+?)(?:\.git)*"
"""Matches GitHub's `OWNER/REPO`. Its one group leaves out a `.git` at the end."""


class Source(NamedTuple):
    """Where skills come from. `address` is the `source_ref`: it has no secret."""

    kind: SourceKind
    address: str
    typed_url: str = ""
    """The address with its credentials or token, where it was given one. It goes to that host alone."""

    def __repr__(self) -> str:
        # Leaves out `typed_url`, so that a log or a traceback shows no secret.
        return f"Source({self.kind!r}, {self.address!r})"

    @property
    def url(self) -> str:
        """The address as a client takes it, without secrets."""
        if self.address.startswith("github:"):
            return f"{GITHUB_ORIGIN}/{self.address.removeprefix('github:')}"
        return re.sub(r"^(git|archive|catalog)\+", "", self.address)

    @property
    def identity(self) -> str:
        """What every spelling of this source has in common. Two sources are the same if this is equal."""
        path = self.path
        return os.path.realpath(path) if path else self.address.removesuffix(".git")

    @property
    def origin(self) -> str | None:
        """The scheme, host and port that serve it. A source on this machine has none."""
        return None if self.is_path else origin_of(self.url)

    @property
    def is_path(self) -> bool:
        """Whether it is read like any file, even offline. A `file://` repository counts as a host."""
        return self.address == STARTER or os.path.isabs(self.address)

    @property
    def path(self) -> str | None:
        """Where the source is on this machine, if it is."""
        if self.address.startswith("file://"):
            return file_path(self.address)
        return unescape(self.address) if os.path.isabs(self.address) else None


def on_disk(path: str) -> Source:
    """Returns the source at an absolute path."""
    return Source(_kind_on_disk(path), escape(path))


def _kind_on_disk(path: str) -> SourceKind:
    if os.path.isdir(path):
        is_bare_repository = all(os.path.exists(os.path.join(path, name)) for name in ("HEAD", "objects", "refs"))
        return "git" if is_bare_repository else "folder"
    if path.lower().endswith(".json"):
        return "catalog"
    if path.lower().endswith(ARCHIVES) or os.path.isfile(path):
        return "archive"
    return "folder"


def host_and_port(url: SplitResult) -> str:
    """Returns the `HOST[:PORT]` of a URL as it is written, without any credentials."""
    return url.netloc.rpartition("@")[2]


def escape(path: str) -> str:
    """Encodes the characters that would end a path in a reference."""
    return path.replace("%", "%25").replace("@", "%40").replace("#", "%23")


def unescape(path: str) -> str:
    """Undoes `escape`, and leaves any other `%` as it is."""
    return re.sub("%(25|40|23)", lambda match: chr(int(match[1], 16)), path)


def file_path(address: str) -> str:
    """Returns the path that a `file://` address names."""
    path = unquote(address.removeprefix("file://"))
    has_drive_letter = re.match(r"/[A-Za-z]:", path)
    if has_drive_letter:
        return path[1:]
    return path or "/"


def owner(source_ref: str) -> str | None:
    """Returns the account that a repository on GitHub belongs to, or None for any other source."""
    if not source_ref.startswith("github:"):
        return None
    return source_ref.removeprefix("github:").partition("/")[0]
