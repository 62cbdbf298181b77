"""Decides which origins get unscoped credentials: an `http.extraHeader` with no URL, and askpass answers.

Those are the same for every host, so an origin gets them only if the user chose it. How a source was reached plays
no part: whatever a catalog, a submodule or a project's files name is untrusted, unless the user chose it too.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from canarchy_skills.config import PRESETS, Settings
from canarchy_skills.model.address import origin_of
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.protocols import Confirm
from canarchy_skills.references.reference import parse

if TYPE_CHECKING:
    from canarchy_skills.gitconfig.settings import Config

_QUESTION = "This host asks for credentials, and you never named it. Send it your http.extraHeader or askpass answers?"


class TrustedOrigins:
    """The origins that the user typed, agreed to or configured, and that of the Git remote of `project`.

    `chosen` has those that this process has added, for when the state folder cannot be written.
    """

    def __init__(self, settings: Settings, project: Path, chosen: set[str]) -> None:
        self._settings = settings
        self._project = project
        self._chosen = chosen
        self._declined: set[str] = set()
        self._confirm: Confirm | None = None
        self._asking = threading.Lock()

    def add_typed(self, reference: str) -> None:
        """Trusts, from now on, the origin of a reference that the user typed."""
        if origin := _origin_of_reference(reference):
            self._add(origin)

    def includes(self, url: str, git_config: Config) -> bool:
        origin = origin_of(url)
        if not origin:
            return False
        if origin in self._chosen or os.path.exists(self._record(origin)):
            return True
        return origin in self._providers or origin in _mirrors(git_config) or origin == self._remote

    @contextmanager
    def asking(self, confirm: Confirm) -> Iterator[None]:
        """Lets `ask` put its question to `confirm` during the block. At other times the answer is no."""
        previous = self._confirm
        self._confirm = confirm
        try:
            yield
        finally:
            self._confirm = previous

    def ask(self, url: str) -> bool:
        """Returns whether the user agrees to trust the origin of `url`. Each origin is asked about once."""
        origin = origin_of(url)
        with self._asking:
            if origin in self._chosen:
                return True
            if not origin or not self._confirm or origin in self._declined:
                return False
            if not self._confirm(_QUESTION, [origin]):
                self._declined.add(origin)
                return False
            self._add(origin)
            return True

    def _add(self, origin: str) -> None:
        self._chosen.add(origin)
        record = self._record(origin)
        with suppress(OSError):  # A fetch works with a read-only home.
            if not record.exists():
                record.parent.mkdir(parents=True, exist_ok=True)
                record.touch()

    def _record(self, origin: str) -> Path:
        return self._settings.state_dir / "trusted-origins/v1" / quote(origin, safe="")

    @cached_property
    def _providers(self) -> set[str | None]:
        """The origins of the user's providers. A preset counts once it is active."""
        providers = self._settings.providers.values()
        return {_origin_of_reference(each.source) for each in providers if each.active or each.name not in PRESETS}

    @cached_property
    def _remote(self) -> str | None:
        # A cached source needs neither of these.
        from canarchy_skills.gitconfig.reader import default_remote_url
        from canarchy_skills.gitconfig.work_tree import find_work_tree

        with suppress(SkillError, OSError):  # A fetch works inside a broken repository too.
            if work_tree := find_work_tree(Path(os.path.realpath(self._project))):
                return origin_of(default_remote_url(work_tree.root) or "")
        return None


def _origin_of_reference(text: str) -> str | None:
    """Returns the origin of a reference over http(s). No other transport carries these credentials."""
    try:
        source = parse(text).source
    except SkillError:
        return None
    return source.origin if source and source.url.startswith(("https://", "http://")) else None


def _mirrors(git_config: Config) -> set[str | None]:
    """The origin of each `url.<base>.insteadOf`."""
    keys = [setting.key for setting in git_config.settings]
    rewrites = [key for key in keys if key.startswith("url.") and key.endswith(".insteadof")]
    return {origin_of(key.removeprefix("url.").removesuffix(".insteadof")) for key in rewrites}
