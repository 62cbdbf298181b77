"""What the server was started with, and what a model may ask of it."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.config import Settings
from canarchy_skills.context import Context
from canarchy_skills.library import Library
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import normalized, within
from canarchy_skills.project import Project, read_project
from canarchy_skills.project.commands import pins
from canarchy_skills.references.reference import Reference, parse


class Setup(NamedTuple):
    """The options of `skills mcp`."""

    root: Path
    is_global: bool
    cache_dir: Path
    offline: bool
    into: str | None
    mount: str | None
    allow_source: bool

    def open(self, warn: Callable[[str], None]) -> Context:
        """Reads the config and the project afresh, so that each call sees what was added since the last."""
        settings = Settings.load(cache_dir=self.cache_dir, offline=self.offline)
        library = Library(settings._replace(working_folder=self.root), warn=warn).for_untrusted_input()
        project = Project(None if self.is_global else self.root, is_global=self.is_global, library=library)
        working_copies = library.settings.state_dir / "working-copies" / sha256(os.fsencode(self.root))[:12]
        return Context(project, into=self.into or working_copies, mount=self.mount)

    def permitted(self, project: Project, text: str) -> str:
        """Returns `text` if it names a provider, a part of a provider's source or a project's pin. Else raises."""
        ref = parse(text)
        if self.allow_source or not ref.source:
            return text
        if _is_in_a_provider(project.library, ref) or _is_pinned(project, ref):
            return text
        message = f"{ref.text} is not among the providers or this project's pins, and the server lacks --allow-source."
        raise SkillError(Code.UNSAFE, message, "Use a reference that skills_search gives.")


def _is_in_a_provider(library: Library, ref: Reference) -> bool:
    """Whether `ref` is inside the source of a provider. A page's path is unknown until fetched, so it never is."""
    if ref.tail:
        return False
    path = normalized(ref.skill or "")
    for provider in library.providers():
        if not provider.registered:
            continue
        scope = parse(provider.source_ref)
        if scope.source == ref.source and not scope.tail and within(path, scope.skill or "") is not None:
            return True
    return False


def _is_pinned(project: Project, ref: Reference) -> bool:
    """Whether `ref` is one of the project's pins, however it is spelled."""
    with suppress(SkillError), read_project(project) as session:
        return any(pin.ref._replace(text="") == ref._replace(text="") for pin in pins.named(session).values())
    return False
