"""Where a project is, which folders we may write to, and which local sources it may read."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from canarchy_skills.config import Settings, nearest_project
from canarchy_skills.disk.files import StrPath, absolute, has_home
from canarchy_skills.install import receipts
from canarchy_skills.install.agents import AGENTS, agent_problem, is_folder
from canarchy_skills.model.digest import sha256
from canarchy_skills.model.errors import Code, ConsentRequired, SkillError
from canarchy_skills.model.limits import Limits
from canarchy_skills.model.package import Kind
from canarchy_skills.model.paths import is_safe
from canarchy_skills.model.protocols import Confirm
from canarchy_skills.model.source import Source, escape
from canarchy_skills.model.wording import command_hint, shell_word
from canarchy_skills.references.reference import Reference, parse

RECORD_FOLDER = ".canarchy-skills"
_ADDRESS_PREFIXES = ("github:", "https://", "http://", "ssh://", "git://", "file://")
_parse_address = lru_cache(maxsize=16384)(parse)


@dataclass(frozen=True)
class Workspace:
    """A project's root or, for global skills, the folder of the user's config."""

    root: Path
    state_dir: Path
    """This project's folder in the user's state folder, which no repository can write to."""
    is_global: bool

    @classmethod
    def find(cls, settings: Settings, folder: StrPath | None, is_global: bool) -> Workspace:
        """Returns the global workspace, the one at `folder`, or else the one around the current folder."""
        if folder and is_global:
            raise SkillError(Code.INVALID_ARGUMENTS, "--project and --global exclude each other.", "Give one.")
        if folder and not absolute(folder).is_dir():
            raise SkillError(Code.INVALID_ARGUMENTS, f"There is no folder {folder}.", "Check the path.")
        if is_global and not has_home():
            message = "Global skills go in the home folder, and this user has none."
            raise SkillError(Code.CONFIG_INVALID, message, "Set HOME.")
        if is_global:
            root = _real(settings.config_file.parent)
        elif folder:
            root = _real(absolute(folder))
        else:
            root = _nearest_root()
        return cls(root, settings.state_dir / "projects" / state_folder_name(root), is_global)

    def file(self, name: str) -> Path:
        """Returns the path of a file at the root. A link that leads out of the project is refused."""
        path = self.root / name
        self._real_inside(path)
        return path

    def agent_folders(self, agents: Iterable[str]) -> list[Path]:
        """Returns real paths, so a folder that two agents share through a link is listed once."""
        folders = {agent: self._real_inside(self._agent_folder(agent)) for agent in agents}
        for agent in filter(is_folder, folders):
            self._refuse_nesting(folders[agent], {*folders.values(), *self.all_agent_folders})
        return list(dict.fromkeys(folders.values()))

    def may_install_in(self, folder: Path) -> bool:
        """Whether a real folder could be an agent's. In a project that is any of its own, as skills.toml may say."""
        if folder in self.all_agent_folders:
            return True
        return not self.is_global and self._may_write(folder) and is_real_path(folder)

    @property
    def is_home(self) -> bool:
        """Whether this is a project whose root is the user's home folder."""
        return not self.is_global and has_home() and self.root == _real(Path.home())

    def current_folder(self) -> Path:
        """Returns the real current folder if that is in the project, and else the root."""
        here = Path.cwd().resolve()
        return here if here.is_relative_to(self.root) else self.root

    def loads_whole(self, kind: Kind, folder: Path) -> bool:
        """Whether a real folder is that of the agent which loads this kind whole, and is not the shared one too."""
        if not kind.agent:
            return False
        return _real(self._agent_folder(kind.agent)) == folder != _real(self._agent_folder("agents"))

    @cached_property
    def all_agent_folders(self) -> set[Path]:
        """The real folder of every agent, chosen or not, that we may write to."""
        folders = {self._agent_folder(agent) for agent in AGENTS if not agent_problem(agent, self.is_global)}
        return {real for real in map(_real, folders) if self._may_write(real)}

    def command(self, *arguments: str) -> str:
        """Returns a `skills` command for a hint, with the option that makes it act on this project."""
        if self.is_global:
            return command_hint(*arguments, "--global")
        with suppress(FileNotFoundError):  # The current folder may have been deleted.
            if self.root == _nearest_root():
                return command_hint(*arguments)
        return command_hint(*arguments, "--project", self.root)

    def to_type(self, ref: str) -> str:
        """Returns a reference from the project's files as it must be typed in the current folder."""
        if not ref.startswith("."):
            return ref
        root = self.root
        with suppress(OSError, ValueError):  # The current folder may have been deleted, or be on another drive.
            root = Path(os.path.relpath(root))
        path = posixpath.normpath(f"{escape(root.as_posix())}/{ref}")
        return path if root.is_absolute() or path.startswith(("../", "./")) else f"./{path}"

    def restore_hint(self, path: str) -> str:
        """Returns the hint to have Git restore one of the project's files, or nothing if Git does not have it."""
        return f"Run {self.git_command('restore', path)}." if self.git_tracks(path) else ""

    def git_tracks(self, path: str) -> bool:
        from canarchy_skills.providers.ignores import Ignores  # It imports dulwich, and only an error needs it.

        with suppress(SkillError, OSError):
            return not self.is_global and Ignores(self.root, Limits()).tracks(str(self.root / path))
        return False

    def git_command(self, *arguments: str) -> str:
        """Returns a `git` command for a hint, whose paths count from the root."""
        folder = ["-C", str(self.root)]
        with suppress(OSError):  # The current folder may have been deleted.
            folder = [] if self.root.samefile(os.curdir) else folder
        return f"`git {' '.join(map(shell_word, [*folder, *arguments]))}`"

    def parse(self, ref: str) -> Reference:
        """Parses a reference from the project's files, where a local path counts from the root."""
        # What a local path means depends on what is there now, so only addresses are remembered.
        if ref.startswith(_ADDRESS_PREFIXES):
            return _parse_address(ref)
        return parse(ref, base=str(self.root))

    def contains(self, source: Source) -> bool:
        """Whether a source is one of the project's own files or folders."""
        if self.is_global or not source.path:
            return False
        return _real(source.path).is_relative_to(self.root)

    def portable(self, source_ref: str, typed: str) -> str:
        """Returns a source as the project's files should name it: a local path stays as relative as it can."""
        source = Source("folder", source_ref)
        if not source.is_path or not source.path:
            return source_ref
        if self.contains(source) or (typed.startswith(".") and not self.is_global):
            relative = Path(os.path.relpath(_real(source.path), self.root)).as_posix()
            if relative.split("/")[0] in (".", ".."):
                return escape(relative)
            return escape(f"./{relative}")
        if typed.startswith("~/") and has_home() and Path(source.path).is_relative_to(Path.home()):
            return escape(f"~/{Path(source.path).relative_to(Path.home()).as_posix()}")
        return source_ref

    def _refuse_nesting(self, folder: Path, others: Iterable[Path]) -> None:
        """Raises if a folder is in, or contains, one of the `others` or one of our own files."""
        own_files = {self.root / name for name in (RECORD_FOLDER, "skills.toml", "skills.lock")}
        for other in sorted(own_files | ({*others} - {folder})):
            if overlap(folder, other):
                message = f"Skills cannot go in {folder}, as it overlaps {other}."
                example = "~/.tool/skills" if self.is_global else "./tools/skills"
                raise SkillError(Code.UNSAFE, message, f"Name a folder of its own, such as {example}.")

    def _agent_folder(self, name: str) -> Path:
        if is_folder(name):
            return absolute(name) if self.is_global else self.root / name
        agent = AGENTS[name]
        if self.is_global or agent.project_folder is None:
            return agent.global_folder()
        return self.root / agent.project_folder

    def _real_inside(self, path: Path) -> Path:
        real = _real(path)
        if not self._may_write(real):
            message = f"{path} leads to {real}, which is not in the project's own files."
            hint = "Use --agent to name only agents whose folders are in the project."
            raise SkillError(Code.UNSAFE, message, hint)
        return real

    def _may_write(self, real: Path) -> bool:
        # A cloned project's links are a stranger's. Under --global they are the user's own.
        if self.is_global:
            return True
        return real.is_relative_to(self.root) and is_safe(real.relative_to(self.root).as_posix())


def state_folder_name(root: Path) -> str:
    return sha256(os.fsencode(root))[:32]


def is_real_path(path: Path) -> bool:
    """Whether no part of an absolute path is a link. It need not exist."""
    return _real(path) == path


def overlap(first: Path, second: Path) -> bool:
    """Whether either path is in the other. Most Macs take a path in any letter case."""
    first, second = (Path(str(path).lower()) for path in (first, second))
    return first.is_relative_to(second) or second.is_relative_to(first)


def _nearest_root() -> Path:
    return _real(nearest_project() or Path.cwd())


def _real(path: StrPath) -> Path:
    return Path(os.path.realpath(path))


class SourceApprovals:
    """The sources on this machine and outside the project that the user lets it read. It may be a stranger's."""

    def __init__(self, workspace: Workspace, confirm: Confirm) -> None:
        self._workspace = workspace
        self._confirm = confirm
        self.granted: set[str] = set()
        """The paths approved during this command, which a change adds to the records."""
        self._refused: set[str] = set()

    def require_approval(self, sources: Iterable[Source | None]) -> None:
        """Asks about the sources that are not approved yet, and raises unless the user agrees."""
        paths = self.unapproved(sources)
        question = "This project names sources outside itself. Read them?"
        if paths and (self._refused.issuperset(paths) or not self._confirm(question, paths)):
            self._refused.update(paths)
            message = f"This project names {', '.join(paths)}, which is on this machine and outside the project."
            sync = self._workspace.command("sync", "--yes")
            hint = f"If you trust the project with it, run {sync}."
            raise ConsentRequired(message, hint, Code.UNSAFE, sources=paths)
        self.granted.update(paths)

    def approve(self, sources: Iterable[Source]) -> None:
        """Approves, with no question, sources that the user typed or that the user's own providers led to."""
        self.granted.update(self.unapproved(sources))

    def unapproved(self, sources: Iterable[Source | None]) -> list[str]:
        """Returns the paths that need a question. They are real, so a link turned elsewhere is asked about again."""
        if self._workspace.is_global:
            return []
        outside = set()
        for source in set(sources):
            if source and source.path and not self._workspace.contains(source):
                outside.add(os.path.realpath(source.path))
        return sorted(path for path in outside - self.granted if path not in self._approved_earlier)

    @cached_property
    def _approved_earlier(self) -> frozenset[str]:
        return receipts.read(self._workspace.state_dir).approved_sources
