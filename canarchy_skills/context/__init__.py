"""What an agent reads: a line for each skill, a skill's instructions when needed, and its files on demand.

Everything comes from the cache by the lock's pins. Nothing here installs, enables or runs anything.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.context import assembly
from canarchy_skills.context.assembly import Assembled
from canarchy_skills.context.items import Item, WorkingCopies, find
from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.library import Strings, as_list
from canarchy_skills.library.fetch import fetch_all
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import slug, within
from canarchy_skills.model.text import as_text, without_hidden
from canarchy_skills.project import Project, read_project
from canarchy_skills.project.commands import listing, pins

if TYPE_CHECKING:
    from canarchy_skills.library.show import Shown

DEFAULT_BUDGET = 80_000
"""Characters: about 20,000 tokens, which is within what MCP clients take from one tool call."""


@dataclass(frozen=True)
class Resource:
    """One of a skill's files, which `read` opens."""

    path: str
    size: int
    binary: bool


@dataclass(frozen=True)
class Loaded:
    """A skill's instructions. Scripts are to be run from `base_dir`, which this machine sees as `host_dir`."""

    name: str
    instructions: str
    mounted: Sequence[str]
    base_dir: str
    host_dir: Path
    resources: Sequence[Resource]


@dataclass(frozen=True)
class Read:
    """A file's content. A binary file has no text."""

    path: str
    binary: bool
    text: str | None


class Context:
    """A project's skills, for an agent.

    With `into`, a skill gets a writable copy at `into/NAME`. `mount` is where a sandbox sees `into`.
    """

    def __init__(self, project: Project | None = None, *, into: StrPath | None = None, mount: str | None = None):
        if mount and not into:
            raise SkillError(Code.INVALID_ARGUMENTS, "--mount needs --into.", "Give both.")
        self.project = project or Project()
        self._warn = self.project.library.warn
        self._copies = WorkingCopies(absolute(into), mount) if into else None

    def load(self, name: str) -> Loaded:
        """Returns an enabled skill's instructions, and a list of its other files. `name` may be one in a bundle."""
        with read_project(self.project) as session:
            item = find(session, self._copies, name)
            host_dir = item.folder / item.top
            mounts = item.mounts()
            instructions = assembly.join_files(mounts)
            others = [member for member in item.package.members if member != item.member]
            if others and (not item.member or item.is_namesake):
                member_list = assembly.member_list(item, others)
                instructions = f"{instructions}\n{member_list}" if instructions else member_list
            resources = []
            for file in item.fetched.listing:
                path = within(file.path, item.top)
                if path and file.path not in mounts:
                    resources.append(Resource(path, file.size, binary=item.text(file.path) is None))
        return Loaded(
            name=item.member or item.name,
            instructions=item.with_folders(instructions, item.top),
            mounted=[within(path, item.top) or path for path in mounts],
            base_dir=item.base_dir(item.top),
            host_dir=host_dir,
            resources=resources,
        )

    def read(self, name: str, path: str | None = None) -> Read:
        """Returns one of a skill's files. Without `path`, `name` is a link: `NAME:PATH`."""
        is_link = path is None
        if is_link:
            name, _, path = name.partition(":")
        if not path:
            raise SkillError(Code.INVALID_ARGUMENTS, "Name a file to read.", "Give its path after the skill's name.")
        with read_project(self.project) as session:
            item = find(session, self._copies, name, or_needed=True)
            path_in_item = item.file(path, is_link=is_link)
            data = item.fetched.read(path_in_item)
        shown = within(path_in_item, item.top) or path_in_item
        text = as_text(data)
        if text is None:
            return Read(shown, binary=True, text=None)
        session.limits.check("entry_bytes", len(data), f"{shown}, as text for an agent,")
        if line := item.hidden_line(text):
            self._warn(f"{shown}:{line} has hidden text, which was taken out.")
            text = without_hidden(text)
        return Read(shown, binary=False, text=text)

    def show(self, name: str) -> Shown | None:
        """Returns an installed skill at its locked version, with its patch. None if `name` is not installed."""
        from canarchy_skills.library.show import shown

        with read_project(self.project) as session:
            if not any(slug(name) in (row.name, *row.holds) for row in listing.installed(session)):
                return None
            item = find(session, self._copies, name, or_disabled=True)
            return shown(session.library, item.fetched, item.member)

    def index(self, *, budget: int = DEFAULT_BUDGET) -> Assembled:
        """Returns one line for each enabled skill that a model may choose by itself."""
        with read_project(self.project) as session:
            rows = [row for row in pins.usable(session) if not row.explicit_only]
        parts = [assembly.Part(row.name, "line", assembly.index_line(row.name, row.description)) for row in rows]
        return assembly.within_budget(parts, budget, "", self._warn)

    def assemble(self, names: Strings, *, budget: int = DEFAULT_BUDGET, disabled: bool = True) -> Assembled:
        """Returns the text of these items and their dependencies. `disabled` lets `names` include disabled ones."""
        with read_project(self.project) as session:
            asked = [find(session, self._copies, name, or_disabled=disabled) for name in as_list(names)]
            requests = pins.named(session, [item.name for item in asked], with_dependencies=True)
            skills = fetch_all(session.library, list(requests.values()))
            parts = []
            for name, fetched in zip(requests, skills, strict=True):
                item = Item(session, self._copies, name, fetched, requests[name].allow_hidden_text)
                asked_members = {other.member for other in asked if other.name == name and other.member}
                parts.append(assembly.Part(name, item.package.category, assembly.item_text(item, asked_members)))
        return assembly.within_budget(parts, budget, "\n", self._warn)
