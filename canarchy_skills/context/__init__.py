"""What an agent reads: a line for each skill, a skill's instructions when needed, and its files on demand.

Everything comes from the cache by the lock's pins. Nothing here installs, enables or runs anything.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from canarchy_skills.context import assembly
from canarchy_skills.context.assembly import Assembled
from canarchy_skills.context.items import BASE_DIR, Item, find
from canarchy_skills.context.working_copy import working_copy
from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.model.errors import Code, SkillError, disk_errors
from canarchy_skills.model.paths import join, within
from canarchy_skills.model.text import as_text, hidden_line, without_hidden
from canarchy_skills.project import Project

DEFAULT_BUDGET = 80_000
"""Characters: about 20,000 tokens, which is within what MCP clients take from one tool call."""


@dataclass(frozen=True)
class Resource:
    path: str
    size: int
    binary: bool


@dataclass(frozen=True)
class Loaded:
    """Scripts are to be run from `base_dir`, which this machine sees as `host_dir`."""

    name: str
    instructions: str
    mounted: Sequence[str]
    base_dir: str
    host_dir: Path
    resources: Sequence[Resource]


@dataclass(frozen=True)
class Read:
    path: str
    binary: bool
    text: str | None


class Context:
    """A project's skills, for an agent.

    With `into`, a skill gets a writable copy at `into/NAME`. `mount` is where a sandbox sees `into`.
    """

    def __init__(self, project: Project | None = None, *, into: StrPath | None = None, mount: str | None = None):
        if mount and not into:
            raise SkillError(Code.INVALID_ARGUMENTS, "--mount says where a sandbox sees --into.", "Give both.")
        self.project = project or Project()
        self._library, self._into, self._mount = self.project.library, absolute(into) if into else None, mount

    @disk_errors()
    def load(self, name: str) -> Loaded:
        """An enabled skill's instructions, and a list of its other files. `name` may be one in a bundle."""
        with self._library.session():
            item = find(self.project, name)
            host_dir, base_dir = self._folders(item, item.top)
            mounts = item.mounts(self._library.warn)
            instructions = assembly.joined(mounts)
            if item.skill.members and not item.member:
                instructions = "\n".join(filter(None, [instructions, assembly.offers(item, item.skill.members)]))
            resources = [
                Resource(path, file.size, as_text(item.fetched.read(file.path)) is None)
                for file in item.fetched.listing
                if (path := within(file.path, item.top)) and file.path not in mounts
            ]
        mounted = [within(path, item.top) or path for path in mounts]
        instructions = instructions.replace(BASE_DIR, base_dir)
        return Loaded(item.member or item.name, instructions, mounted, base_dir, host_dir, resources)

    @disk_errors()
    def read(self, name: str, path: str | None = None) -> Read:
        """One of a skill's files. Without `path`, `name` is a link: `NAME:PATH`."""
        if path is None:
            name, _, path = name.partition(":")
        if not path:
            raise SkillError(Code.INVALID_ARGUMENTS, "Name a file to read.", "Write NAME PATH, or NAME:PATH.")
        with self._library.session():
            item = find(self.project, name, or_needed=True)
            real = item.file(path)
            data = item.fetched.read(real)
        shown, text = within(real, item.top) or real, as_text(data)
        if text is not None:
            self._library.settings.limits.check("entry_bytes", len(data), f"{shown}, as text for an agent,")
            if not item.allows_hidden_text and (line := hidden_line(text)):
                self._library.warn(f"{shown}:{line} has hidden text, which was taken out.")
                text = without_hidden(text)
        return Read(shown, text is None, text)

    def index(self, *, budget: int = DEFAULT_BUDGET) -> Assembled:
        """One line for each enabled skill that a model may choose by itself."""
        rows = [row for row in self.project.skills() if row.enabled and not row.explicit_only]
        parts = [assembly.Part(row.name, "line", assembly.line(row.name, row.description)) for row in rows]
        return assembly.within_budget(parts, budget, "", self._library.warn)

    @disk_errors()
    def assemble(self, names: Sequence[str], *, budget: int = DEFAULT_BUDGET, disabled: bool = True) -> Assembled:
        """These items and all that they depend on. Without `disabled`, only a dependency may be disabled."""
        with self._library.session():
            asked = [find(self.project, name, or_disabled=disabled) for name in names]
            pins = self.project.pins([item.name for item in asked], with_dependencies=True)
            parts = []
            for (name, pin), fetched in zip(pins.items(), self._library.fetch_all([*pins.values()]), strict=True):
                item = Item(name, fetched, pin.allow_hidden_text, self._library.settings.limits)
                chosen = {one.member for one in asked if one.name == name and one.member}
                text = assembly.contribution(item, chosen, self._base_dir, self._library.warn)
                parts.append(assembly.Part(name, item.kind, text))
        return assembly.within_budget(parts, budget, "\n", self._library.warn)

    def _base_dir(self, item: Item, top: str) -> str:
        return self._folders(item, top)[1]

    def _folders(self, item: Item, top: str) -> tuple[Path, str]:
        """The folder `top` of an item, as this machine sees it and as the agent does."""
        host = working_copy(item.fetched, self._into / item.name, self._library) if self._into else item.fetched.path
        return host / top, str(PurePosixPath(self._mount, join(item.name, top)) if self._mount else host / top)
