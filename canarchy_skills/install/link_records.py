"""`links.json` in a project's state folder: the skills that the user has linked. No clone can write there."""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import read_if_there
from canarchy_skills.model.errors import Code, SkillError

FILENAME = "links.json"
_VERSION = 1


class Link(NamedTuple):
    """A skill that is used from its author's folder."""

    folder: Path
    """A real path. Nothing in it is ever written or deleted."""
    manifest: str = ""
    """The file in it that the user named, if any."""

    @property
    def path(self) -> Path:
        return self.folder / self.manifest


class Symlink(NamedTuple):
    """A symbolic link that we made in an agent's folder."""

    skill: str
    target: Path


class LinkRecords(NamedTuple):
    """The file as it was read."""

    raw: bytes | None
    links: Mapping[str, Link]
    """By installed name."""
    symlinks: Mapping[Path, Symlink]


def read(folder: Path) -> LinkRecords:
    """Returns the records in a folder. A file that is missing, damaged or of another version has none."""
    raw = read_if_there(folder / FILENAME)
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        document = json.loads(raw or b"")
        if document["version"] == _VERSION:
            links = {name: Link(Path(path), str(file)) for name, (path, file) in document["links"].items()}
            symlinks = {Path(at): Symlink(str(name), Path(to)) for at, (name, to) in document["symlinks"].items()}
            return LinkRecords(raw, links, symlinks)
    return LinkRecords(raw, {}, {})


def render(links: Mapping[str, Link], symlinks: Mapping[Path, Symlink]) -> bytes:
    document = {"version": _VERSION, "links": links, "symlinks": {str(path): to for path, to in symlinks.items()}}
    return json.dumps(document, sort_keys=True, default=str).encode()


def make_symlink(path: str, target: Path) -> None:
    """Links to a folder. On Windows that is a junction, which needs no privilege."""
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(str(target), path)
    else:
        os.symlink(target, path)


def refuse_writing_through(folder: Path, state_dir: Path) -> None:
    """Raises if `folder` leads through a link into a folder that any of the user's projects has linked."""
    real = Path(os.path.realpath(folder))
    if real == folder:
        return
    on_the_way = {Path(os.path.realpath(path.parent), path.name) for path in (folder, *folder.parents)}
    for file in state_dir.glob(f"projects/*/{FILENAME}"):
        for path, symlink in read(file.parent).symlinks.items():
            if path in on_the_way and real.is_relative_to(symlink.target):
                message = f"{path} is linked to {symlink.target}, which is never written to."
                raise SkillError(Code.CONFLICT, message, "Name another folder.", path=str(folder))
