"""An item is one entry of the lock: a skill, or a bundle of skills."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from canarchy_skills.formats import agent_skill
from canarchy_skills.install.copy import Copy
from canarchy_skills.install.layout import member_names
from canarchy_skills.install.writable import update_working_copy
from canarchy_skills.library.fetch import fetch_each
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, SkillError, did_you_mean
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import follow, join, parent, slug
from canarchy_skills.model.text import as_text, hidden_line
from canarchy_skills.project.commands import listing, pins
from canarchy_skills.project.commands.listing import Installed
from canarchy_skills.project.failures import faults_for
from canarchy_skills.project.session import ProjectSession

BASE_DIR = "{baseDir}"


class WorkingCopies(NamedTuple):
    """The folder in which items get writable copies, and where a sandbox sees it."""

    folder: Path
    mount: str | None


@dataclass(frozen=True)
class Item:
    """An installed item, with its files in the cache."""

    session: ProjectSession
    copies: WorkingCopies | None
    name: str
    fetched: Fetched
    allows_hidden_text: bool
    member: str | None = None
    """The skill in a bundle that was asked for."""

    @property
    def package(self) -> Package:
        return self.fetched.package

    @property
    def top(self) -> str:
        """The folder that the skill's own paths count from."""
        return parent(self.package.members[self.member]) if self.member else ""

    @property
    def is_namesake(self) -> bool:
        """Whether it is the skill that has its plugin's name."""
        return self.member == self.name

    @cached_property
    def folder(self) -> Path:
        """Where this machine has its files. If it is to have a working copy, asking for this makes that."""
        if not self.copies:
            return self.fetched.path
        folder = self.copies.folder / self.name
        copy = Copy(self.package, self.fetched.listing, self.fetched.read)
        update_working_copy(folder, copy, self.session.library.settings.state_dir, self.session.warn)
        return folder

    def base_dir(self, top: str) -> str:
        """Returns its folder `top` as the agent sees it."""
        host_dir = self.folder / top
        mount = self.copies and self.copies.mount
        return str(PurePosixPath(mount, join(self.name, top)) if mount else host_dir)

    def with_folders(self, text: str, top: str) -> str:
        """Returns instructions with folders in place of `{baseDir}`, and of the variable for a plugin's root."""
        for variable, folder in ((BASE_DIR, top), (self.package.kind.root_variable, "")):
            if variable and variable in text:
                text = text.replace(variable, self.base_dir(folder))
        return text

    def text(self, path: str) -> str | None:
        """Returns a file's text, or None if it is binary."""
        return as_text(self.fetched.read(path))

    def hidden_line(self, text: str) -> int | None:
        """Returns the first line of a file's text that has hidden text, unless the project allows that."""
        return None if self.allows_hidden_text else hidden_line(text)

    def mounts(self) -> dict[str, str]:
        """Returns the text of each file that loading reads, in order."""
        paths = [*self.package.mounts, *self.package.optional_mounts]
        if self.member:
            paths = [self.package.members[self.member]]
        texts = {}
        for path in dict.fromkeys(paths):
            text = self.text(path) if self.existing(path) == path else None
            if text is None:
                self.session.warn(f"{path} in {self.name} is missing or is not UTF-8 text, and was not mounted.")
            else:
                texts[path] = text
        return texts

    def frontmatter(self, path: str) -> Mapping[str, Any]:
        """Returns the fields of the `SKILL.md` at `path`."""
        return agent_skill.read(self.fetched.read(path), self.session.limits).values

    def is_explicit_only(self, path: str) -> bool:
        """Whether the skill whose `SKILL.md` is at `path` may be used only when the user asks for it."""
        policy: Mapping[str, Any] = {}
        if file := self.existing(join(parent(path), agent_skill.CODEX_POLICY)):
            policy = agent_skill.parse(agent_skill.CODEX_POLICY, self.fetched.read(file), self.session.limits).values
        return agent_skill.is_explicit_only(self.frontmatter(path), policy)

    def existing(self, path: str) -> str | None:
        """Returns this file as the item spells it, if it has it. Bundles ignore case, and authors mistake it."""
        return self._paths.get(path) or self._paths.get(path.casefold())

    def file(self, typed: str, *, is_link: bool) -> str:
        """Returns the file that a path or a Markdown link means. It never leaves the item.

        Where a plugin and its skill share a name, the path may count from either. For a link the plugin comes first,
        since the links that we write count from there.
        """
        if not self.is_namesake:
            return self._file(typed)
        plugin = replace(self, member=None)
        if is_link:
            first, second = plugin, self
        else:
            first, second = self, plugin
        with suppress(SkillError):
            return first._file(typed)
        return second._file(typed)

    def _file(self, typed: str) -> str:
        """Returns the file that `typed` means, counted from `top`."""
        relative = typed.removeprefix(f"{BASE_DIR}/")
        variable = self.package.kind.root_variable
        if variable and typed.startswith(f"{variable}/"):
            relative = posixpath.relpath(typed.removeprefix(variable), f"/{self.top}")
        path = follow(self.top, relative)
        if path is None:
            raise SkillError(Code.UNSAFE, f"{typed} leads out of {self.name}.", "Give a path inside the skill.")
        as_link = follow(self.top, unquote(relative.partition("#")[0])) or ""
        if existing := self.existing(path) or self.existing(as_link):
            return existing
        load = self.session.workspace.command("load", self.member or self.name)
        hint = did_you_mean(path, self._paths.values()) or f"Run {load} to list its files."
        raise SkillError(Code.NOT_FOUND, f"{self.member or self.name} has no file {typed}.", hint, path=typed)

    @cached_property
    def _paths(self) -> dict[str, str]:
        """Each file's path, by itself and by its case-folded form."""
        folded = {file.path.casefold(): file.path for file in self.fetched.listing}
        exact = {file.path: file.path for file in self.fetched.listing}
        return folded | exact


def find(
    session: ProjectSession,
    copies: WorkingCopies | None,
    name: str,
    *,
    or_disabled: bool = False,
    or_needed: bool = False,
) -> Item:
    """Returns the installed item of this name, or the bundle that has a skill of this name.

    Where a plugin and one of its skills share the name, it means that skill.
    `or_needed` allows a disabled item that an enabled one depends on, since that one's context links to it.
    """
    state = session.state
    # Any item may have a member of this name.
    concerned = state.with_dependents([slug(name)]) if slug(name) in state.in_use else None
    rows = {row.name: row for row in listing.installed(session, concerned)}
    bundle = _bundle_with(rows, slug(name))
    [(installed_as, pin)] = pins.named(session, [bundle or name]).items()
    row = rows[installed_as]
    is_needed = or_needed and any(rows[other].enabled for other in state.with_dependents([row.name]))
    if not (row.enabled or or_disabled or is_needed):
        hint = f"Run {session.workspace.command('enable', row.name)}."
        raise SkillError(Code.DISABLED, f"{row.name} is disabled.", hint)
    [fetched] = fetch_each(session.library, [pin])
    if isinstance(fetched, SkillError):
        raise SkillError.of(faults_for(installed_as, fetched))
    member = None
    if bundle or not fetched.package.kind.claims_folder:
        member = member_names(fetched.package, installed_as).get(slug(name))
    return Item(session, copies, installed_as, fetched, pin.allow_hidden_text, member)


def _bundle_with(rows: Mapping[str, Installed], name: str) -> str | None:
    """Returns the bundle with this member, an enabled one if possible. None if an item itself has the name."""
    bundles = [row for row in rows.values() if name in row.holds]
    if name in rows or not bundles:
        return None
    return max(bundles, key=lambda row: row.enabled).name
