"""The back end for a ZIP or tar archive, or a lone `SKILL.md`, from a path or a URL."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import SEEK_END
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import unquote, urlsplit

from canarchy_skills.disk import archives
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import is_entry
from canarchy_skills.model.paths import follow, is_os_junk, unsafe_path_error, within
from canarchy_skills.model.protocols import Entry, Packaging, Resolved
from canarchy_skills.model.revision import Revision
from canarchy_skills.net.errors import fetch_error
from canarchy_skills.providers import stored

_BOM_AND_BLANKS = b"\xef\xbb\xbf \t\r\n"
# What macOS adds to an archive, and the repository that was packed along with a work tree.
_NOT_CONTENT = re.compile(r"(^|/)(__MACOSX|\.git)/|(^|/)\._")


class ArchiveBackend(stored.StoredBackend):
    """Unpacks the whole file into the store each time that it is resolved."""

    def resolve(self, rev: Revision | None, tail: str | None) -> Resolved:
        path = Path(self._source.path or unquote(urlsplit(self._source.url).path))
        with self._open_file() as file:
            start = file.read(512).lstrip(_BOM_AND_BLANKS).lower()
            if start.startswith((b"<!doctype html", b"<html")):
                hint = "Use the file's direct download address, with credentials if the host needs them."
                raise fetch_error(self._source.address, "it is a web page", hint)
            file.seek(0)
            if path.suffix.lower() == ".md" or start.startswith(b"---"):
                resolved = Resolved(self._store_lone_file(file, path))
            else:
                with archives.readable(self._source.address):
                    resolved = self._store_archive(file, path.name)
            file.seek(0)
            hasher = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]  # `IO` omits `readinto`.
            return resolved._replace(download_sha256=hasher.hexdigest())

    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        """Opens the source, after downloading it if it is a URL."""
        if path := self._local_file():
            with open(path, "rb") as file:
                yield file
        else:
            client = self._network.client_for(self._source)
            self.downloaded = True
            with TemporaryFile() as file:
                self._network.download(self._source, client, client.url, file, check=None)
                yield file

    def _store_lone_file(self, file: IO[bytes], path: Path) -> str:
        """Stores the file as a whole skill. What lies beside it may be anything, as in a Downloads folder."""
        size = file.seek(0, SEEK_END)
        self._network.limits.check("entry_bytes", size, self._source.address)
        file.seek(0)
        entry = Entry("file", stored.put(self._store, file.read()))
        name = path.parent.name if is_entry(path.name) else path.stem
        return stored.put_listing(self._store, name, {"SKILL.md": entry})

    def _store_archive(self, file: IO[bytes], filename: str) -> Resolved:
        """Stores the archive's files and their listing, and returns its snapshot."""
        limits = self._network.limits
        is_zip = archives.is_zip(file)
        has_backslashes = False
        garbled_name = None
        files: dict[str, Entry] = {}
        for member in archives.members(file, self._source.address, limits):
            if "\\" in member.name:
                has_backslashes = True
            path = _member_path(member.name, is_zip)
            if member.kind == "folder" or _NOT_CONTENT.search(path) or is_os_junk(path):
                continue
            _check_path_size(path, limits)
            if member.is_garbled and not garbled_name:
                garbled_name = path
            if member.same_as is not None:  # A hard link, to an earlier member.
                original = files.get(_member_path(member.same_as, is_zip))
                if original is None or not original.is_file:
                    continue
                id = original.id
            elif member.size > limits.file_bytes:
                id = stored.TOO_LARGE
            else:
                id = stored.put(self._store, member.read())
            entry = Entry(member.kind, id)
            if not path or (path in files and files[path] != entry):
                raise stored.path_conflict_error(path)
            files[path] = entry
        wrapper = _wrapper(files)
        unwrapped = {within(path, wrapper) or "": entry for path, entry in files.items()}
        name = wrapper or re.sub(r"(\.tar)?\.\w+$", "", filename)
        packaging = Packaging(filename, is_zip, wrapper, has_backslashes)
        return Resolved(stored.put_listing(self._store, name, unwrapped, packaging), garbled_name=garbled_name)


def _member_path(name: str, is_zip: bool) -> str:
    """A member's name as a plain relative path. One that could lead out of the archive is refused."""
    # Some Windows tools write a ZIP with backslashes between the folders.
    with_slashes = name.replace("\\", "/") if is_zip else name
    path = follow("", with_slashes)
    if path is None or ".." in with_slashes.split("/"):
        raise unsafe_path_error(name)
    return path


def _check_path_size(path: str, limits: Limits) -> None:
    """Applies the limits on a path in a skill, with room for a wrapper and for the folders above the skill."""
    subject = f"The path {path[:80]}"
    limits.check("path_depth", path.count("/") // 2, subject)
    limits.check("path_bytes", len(path) // 3, subject)


def _wrapper(paths: Collection[str]) -> str:
    """The one folder that all the paths are in, or "" if there is none."""
    top_names = {path.partition("/")[0] for path in paths}
    if len(top_names) == 1 and all("/" in path for path in paths):
        return top_names.pop()
    return ""
