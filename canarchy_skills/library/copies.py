"""`fetch --to`: which revisions a folder may be a copy of, and where each of several skills goes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from canarchy_skills.cache.records import Records
from canarchy_skills.disk.files import may_write_in
from canarchy_skills.install import writable
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.link_records import refuse_writing_through
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import slug
from canarchy_skills.references.pin import Pin


class Copier:
    """Makes writable copies. One may replace an unedited revision that the cache has, or that its receipt names.

    Receipts are in the state folder, so they outlast a cache that is pruned or thrown away.
    """

    def __init__(self, session: Session) -> None:
        self._cache = session.cache
        self._state_dir = session.settings.state_dir
        home = self._state_dir / "copied" / "v1"
        self._receipts = Records[Any](home / "receipts", home / "tmp", may_write_in(home))

    def copy(self, fetched: Fetched, folder: Path) -> Fetched:
        """Makes `folder` a copy of the skill, and returns the skill with `copied_to` set."""
        writable.write(writable.followed(folder), _as_copy(fetched), self._policy(fetched, folder))
        receipt = {"skill": _receipt_keys(fetched), "files": [file.to_row() for file in fetched.listing]}
        with suppress(OSError):  # The copy is made. Without a receipt, only the cache can vouch for it.
            self._receipts.put(os.path.realpath(folder), receipt)
        return replace(fetched, copied_to=folder)

    def copy_each(self, skills: Sequence[Fetched], into: Path) -> list[Fetched]:
        """Copies each skill to `into`/NAME. If one cannot go there, none is copied."""
        folders = [into / (slug(fetched.name) or "skill") for fetched in skills]
        by_folder: dict[Path, Fetched] = {}
        for folder, fetched in zip(folders, skills, strict=True):
            first = by_folder.setdefault(folder, fetched)
            if first.sha256 != fetched.sha256:
                message = f"{first.ref} and {fetched.ref} would both be copied to {folder}."
                raise SkillError(Code.CONFLICT, message, "Fetch one of them separately.", path=str(folder))
            refuse_if_taken = self._policy(fetched, folder)
            refuse_if_taken(writable.followed(folder), _as_copy(fetched))
        for folder, fetched in by_folder.items():
            self.copy(fetched, folder)
        return [replace(fetched, copied_to=folder) for folder, fetched in zip(folders, skills, strict=True)]

    def _policy(self, fetched: Fetched, folder: Path) -> writable.EditPolicy:
        refuse_writing_through(folder, self._state_dir)
        return partial(writable.refusing_edits, revisions=partial(self._revisions, fetched, folder))

    def _revisions(self, fetched: Fetched, folder: Path) -> list[Sequence[File]]:
        """Returns the files of each revision from the skill's source that has its place or its name."""
        pin = fetched.parsed_pin
        if pin.source.path and folder.resolve() == Path(pin.source.path, fetched.package.in_source("")).resolve():
            return []  # The source itself is never replaced.
        keys = _keys(pin.source.identity, pin, fetched.package)
        revisions = [files for key in keys for files in self._cached.get(key, ())]
        receipt = self._receipts.get(os.path.realpath(folder))
        if receipt and set(_receipt_keys(fetched)).intersection(receipt["skill"]):
            revisions.append([File.from_row(row) for row in receipt["files"]])
        return revisions

    @cached_property
    def _cached(self) -> dict[str, list[Sequence[File]]]:
        revisions: dict[str, list[Sequence[File]]] = {}
        for _, record in self._cache.pins.items():
            pin = record.parsed_pin
            for key in _keys(pin.source.identity, pin, record.package):
                revisions.setdefault(key, []).append(record.files)
        return revisions


def _as_copy(fetched: Fetched) -> Copy:
    return Copy(fetched.package, fetched.listing, fetched.read)


def _keys(source: str, pin: Pin, package: Package) -> list[str]:
    return [f"{source} at {pin.path}", f"{source} named {package.name}"]


def _receipt_keys(fetched: Fetched) -> list[str]:
    """Returns the keys in a receipt's own spelling, in which a local source is not resolved."""
    return _keys(fetched.source_ref.removesuffix(".git"), fetched.parsed_pin, fetched.package)
