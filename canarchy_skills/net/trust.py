"""How far each origin is trusted. `net/access.py` says what a request carries at each level.

Unscoped credentials are an `http.extraHeader` with no URL, and askpass answers. Those are the same for every host, so
an origin gets them only if the user chose it. How a source was reached plays no part: whatever a catalog, a submodule
or a project's files name is untrusted, unless the user chose it too.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from canarchy_skills.config import PRESETS, Settings
from canarchy_skills.model.address import origin_of, redact
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.protocols import Confirm, Warn
from canarchy_skills.model.revision import exact_text
from canarchy_skills.references.reference import Reference, parse

if TYPE_CHECKING:
    from canarchy_skills.gitconfig.settings import Config

_QUESTION = "This host asks for credentials, and you never named it. Send it your http.extraHeader or askpass answers?"


class Trust(Enum):
    """Which of the user's credentials an origin may get."""

    ANONYMOUS = auto()
    """No credential is looked up or prompted for, and neither a client certificate nor SSH is used."""
    SCOPED = auto()
    """Those that are stored for that origin."""
    FULL = auto()
    """The unscoped ones too."""


class TrustedOrigins:
    """The origins that the user typed, agreed to or configured, and that of the Git remote of `project`.

    `chosen` has those that this process has added, for when the state folder cannot be written.
    `default` is the trust in every other origin.
    """

    def __init__(self, settings: Settings, project: Path, chosen: set[str], default: Trust = Trust.SCOPED) -> None:
        self.default = default
        self._settings = settings
        self._project = project
        self._chosen = chosen
        self._agrees: Callable[[str], bool] = lambda origin: False
        self._asking = threading.Lock()

    def anonymous(self) -> TrustedOrigins:
        """Returns the trust for a session in which every origin, chosen or not, is `Trust.ANONYMOUS`."""
        return TrustedOrigins(self._settings, self._project, set(), Trust.ANONYMOUS)

    def add_typed(self, reference: str) -> None:
        """Trusts, from now on, the origin of a reference that the user typed.

        A pin in a source that was first reached indirectly does not count: it was pasted from what we printed.
        """
        ref = _http_reference(reference)
        if not ref or not ref.source or not ref.source.origin:
            return
        is_pasted = exact_text(ref.rev) and os.path.exists(self._indirect_record(ref.source.url))
        if not is_pasted:
            self._add(ref.source.origin)

    def trust_in(self, url: str, git_config: Config) -> Trust:
        """Returns the trust in the origin of a repository."""
        origin = origin_of(url)
        if self.default is Trust.ANONYMOUS or not origin:
            return self.default
        if origin in self._chosen or os.path.exists(self._record(origin)):
            return Trust.FULL
        is_configured = origin in self._providers or origin in _mirrors(git_config) or origin == self._remote
        return Trust.FULL if is_configured else self.default

    def record_indirect(self, url: str) -> None:
        """Records that a repository is contacted though the user never chose its origin. See `add_typed`."""
        _touch(self._indirect_record(url))

    @contextmanager
    def asking(self, confirm: Confirm, warn: Warn, *, dry_run: bool) -> Iterator[None]:
        """Lets `ask` put its question to `confirm` during the block. At other times the answer is no."""

        def agrees(origin: str) -> bool:
            if not confirm(_QUESTION, [origin]):
                return False
            warn(f"{origin} asked for credentials, and is sent your http.extraHeader or askpass answers.")
            if not dry_run:
                self._add(origin)
            return True

        previous = self._agrees
        self._agrees = cache(agrees)
        try:
            yield
        finally:
            self._agrees = previous

    def ask(self, url: str) -> bool:
        """Returns whether the user agrees to trust the origin of `url`. Each origin is asked about once."""
        origin = origin_of(url)
        with self._asking:
            return origin is not None and (origin in self._chosen or self._agrees(origin))

    def _add(self, origin: str) -> None:
        self._chosen.add(origin)
        _touch(self._record(origin))

    def _record(self, origin: str) -> Path:
        return self._settings.state_dir / "trusted-origins/v1" / quote(origin, safe="")

    def _indirect_record(self, url: str) -> Path:
        name = sha256(redact(url).removesuffix(".git").encode())
        return self._settings.state_dir / "trusted-origins/indirect" / name

    @cached_property
    def _providers(self) -> set[str | None]:
        """The origins of the user's providers. A preset counts once it is active."""
        providers = self._settings.providers.values()
        refs = [_http_reference(each.source) for each in providers if each.active or each.name not in PRESETS]
        return {ref.source.origin for ref in refs if ref and ref.source}

    @cached_property
    def _remote(self) -> str | None:
        # A cached source needs neither of these.
        from canarchy_skills.gitconfig.reader import default_remote_url
        from canarchy_skills.gitconfig.work_tree import find_work_tree

        with suppress(SkillError, OSError):  # A fetch works inside a broken repository too.
            if work_tree := find_work_tree(Path(os.path.realpath(self._project))):
                return origin_of(default_remote_url(work_tree.root) or "")
        return None


def _http_reference(text: str) -> Reference | None:
    """Parses a reference to a source over http(s). No other transport carries these credentials."""
    try:
        ref = parse(text)
    except SkillError:
        return None
    return ref if ref.source and ref.source.url.startswith(("https://", "http://")) else None


def _touch(record: Path) -> None:
    with suppress(OSError):  # A fetch works with a read-only home.
        if not record.exists():
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()


def _mirrors(git_config: Config) -> set[str | None]:
    """The origin of each `url.<base>.insteadOf`."""
    keys = [setting.key for setting in git_config.settings]
    rewrites = [key for key in keys if key.startswith("url.") and key.endswith(".insteadof")]
    return {origin_of(key.removeprefix("url.").removesuffix(".insteadof")) for key in rewrites}
