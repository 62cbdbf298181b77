"""Finds what a skill uses from the rest of its source: other skills that go with it, and the files that it mentions.

A mention counts only if the source has what it names.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.discovery.tree import Tree, is_under_test_folder
from canarchy_skills.formats import bundle
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.digest import File, cached_by_hash
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.package import Package
from canarchy_skills.model.paths import (
    MANIFEST_MARKS,
    MARKETPLACE_MARKS,
    base,
    folders_of,
    follow,
    has_script_suffix,
    join,
    parent,
    slug,
    within,
)
from canarchy_skills.model.protocols import LIVE
from canarchy_skills.model.source import Source, escape
from canarchy_skills.model.text import lenient_text

_PATH_FROM_ROOT = re.compile(r"""PLUGIN_ROOT(?::-[^}\n]{0,80})?[}%"]{0,2}[/\\](\w[\w./\\-]*)""")
_RELATIVE_PATH = re.compile(r"\.\./[\w./%-]+")
_AGENT = re.compile(r"(?:\w:|agent_type\W{1,6}|@agent-)([\w-]+)|`([\w-]+)` (?:sub-?)?agent")
_NOT_INSTRUCTIONS = re.compile(
    r"(?i)(readme|changelog|licen[cs]e|notice|contributing|security|benchmark|skill-?card)(\.md|\.txt)?"
)
_PLUGIN_MARKS = MANIFEST_MARKS | MARKETPLACE_MARKS


class Use(NamedTuple):
    """A file or folder of the source that a skill relies on."""

    label: str
    path: str
    needs_plugin: bool
    """Whether it can be reached only while the skill is loaded with its plugin."""


class MentionedPaths(NamedTuple):
    """The paths in a file that may lead out of its skill."""

    from_root: Sequence[str] = ()
    """Those that count from its plugin's root."""
    relative: Sequence[str] = ()


class Sibling(NamedTuple):
    """Another skill of the same source."""

    name: str
    subpath: str
    folder: str


class OwnPlugin(NamedTuple):
    """A plugin whose files are in the source that lists it."""

    name: str
    listed_in: str
    """The folder to name when adding it."""
    paths: Sequence[str]
    """The source's files and folders that it consists of."""


class Position(NamedTuple):
    """Where a skill's folder is."""

    source: Source
    snapshot_id: str
    folder: str


def bundle_dependencies(session: Session, fetched: Fetched) -> Sequence[str]:
    """Returns the dependencies of the bundle that a skill is a member of, if there is one."""
    folder = bundle.folder_around(fetched.package.subpath)
    if folder is None or fetched.package.kind.is_container:
        return ()
    try:
        tree = session.open(fetched.source).shared_tree(fetched.snapshot_id)
        manifests = bundle.wants(tree.children(folder))
    except SkillError:  # A cached pin outlives its source, and most skills are in no bundle.
        return ()
    if not manifests:
        return ()
    for found in Discovery(tree).at(folder):
        if isinstance(found, Package) and found.format == bundle.NAME:
            return found.dependencies
    return ()


def skills_elsewhere(session: Session, fetched: Fetched) -> list[str]:
    """Returns the paths of the skills that a plugin has beyond its own files, in the source that has those."""
    source, revision = fetched.parsed_pin.end
    if fetched.package.kind.claims_folder or not revision:
        return []
    try:
        discovery = Discovery(session.open(fetched.source).shared_tree(fetched.snapshot_id))
        tree = discovery.tree if fetched.parsed_pin.has_own_files else session.open(source).shared_tree(revision)
        return discovery.finder(fetched.package.kind).skills_elsewhere(fetched.package, tree)
    except SkillError:  # A cached pin outlives its source, and most plugins have all of their skills.
        return []


def position_of(fetched: Fetched) -> Position:
    """Returns where a skill is. One that was named by its own local path is seen from above its `skills` folder."""
    top = fetched.package.layout.get("", parent(fetched.package.manifest_in_source))
    if top or fetched.source.kind != "folder" or not fetched.source.path:
        return Position(fetched.source, fetched.snapshot_id, top)
    folder = Path(fetched.source.path)
    root = folder.parent.parent if folder.parent.name == "skills" else folder.parent
    return Position(Source("folder", escape(root.as_posix())), LIVE, folder.relative_to(root).as_posix())


class Outside:
    """One source, as its skills see it from their folders. Its files are read only once a skill uses something."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._discovery = Discovery(tree)
        self._plugins_by_member = cache(self._read_plugins)

    def uses(self, fetched: Fetched, folder: str) -> list[Use]:
        """Returns what the skill in `folder` uses: paths from its plugin's root, agents, and relative paths."""
        root = self._plugin_root(folder)
        uses: list[Use] = []
        has_agents = bool(self._tree.children(join(root, "agents")))
        for file in _followed_files(fetched):
            paths = mentioned_paths(file, fetched.read)
            uses += self._paths_from_root(paths.from_root, root)
            if not has_script_suffix(file.path):  # A script's paths count from wherever it is run.
                uses += self._agents(fetched, file, root) if has_agents else ()
                uses += self._relative_paths(paths.relative, parent(join(folder, file.path)), folder)
        return [use for use in dict.fromkeys(uses) if self._tree.find(use.path)]

    def skill_with(self, path: str) -> Sibling | None:
        """Returns the innermost skill that has `path`."""
        for folder in _upwards(path):
            if self._tree.children(folder):
                for found in self._discovery.at(folder):
                    if isinstance(found, Package) and not found.kind.is_container:
                        return Sibling(slug(found.name), found.subpath, folder)
        return None

    def plugin_with(self, path: str, member: str) -> OwnPlugin | None:
        """Returns a plugin that has both `path` and the skill in the folder `member`."""
        marked = [folder for folder in _upwards(member) if self._has_plugin_files(folder)]
        for plugin in self._plugins_by_member(marked[-1])[member] if marked else ():
            if any(within(path, own) is not None or within(own, path) for own in plugin.paths):
                return plugin
        return None

    def _paths_from_root(self, paths: Sequence[str], root: str) -> Iterator[Use]:
        for written in paths:
            if path := follow(root, written):
                yield Use(f"${{CLAUDE_PLUGIN_ROOT}}/{written}", path, needs_plugin=True)

    def _agents(self, fetched: Fetched, file: File, root: str) -> Iterator[Use]:
        for name in map("".join, _AGENT.findall(lenient_text(fetched.read(file.path)))):
            yield Use(f"the agent {name}", join(root, f"agents/{name}.md"), needs_plugin=True)

    def _relative_paths(self, paths: Sequence[str], start: str, skill_folder: str) -> Iterator[Use]:
        for written in paths:
            path = follow(start, written)
            is_outside = path and within(path, skill_folder) is None and within(skill_folder, path) is None
            if path and is_outside and not _NOT_INSTRUCTIONS.fullmatch(base(path)):
                yield Use(written, path, needs_plugin=False)

    def _plugin_root(self, skill_folder: str) -> str:
        """Returns the nearest folder that has a manifest, or that has the skill in its `skills`."""
        for folder in _upwards(skill_folder):
            if self._has_plugin_files(folder) or within(skill_folder, join(folder, "skills")):
                return folder
        return ""

    def _has_plugin_files(self, folder: str) -> bool:
        children = self._tree.children(folder)  # It may have thousands of skills, and each of them asks.
        return any(mark in children for mark in _PLUGIN_MARKS)

    def _read_plugins(self, top: str) -> defaultdict[str, list[OwnPlugin]]:
        """Returns the plugins under `top`, by the folder of each of their skills."""
        by_member = defaultdict(list)
        for name, paths, member_folders in self._discovery.parts(top):
            for folder in member_folders:
                by_member[folder].append(OwnPlugin(name, top, paths))
        return by_member


@cached_by_hash
def mentioned_paths(data: bytes) -> MentionedPaths:
    if b"../" not in data and b"PLUGIN_ROOT" not in data:  # Most files need not be decoded.
        return MentionedPaths()
    text = lenient_text(data)
    from_root = [path.replace("\\", "/").rstrip("./") for path in _PATH_FROM_ROOT.findall(text)]
    return MentionedPaths(from_root, [unquote(path).removesuffix(".") for path in _RELATIVE_PATH.findall(text)])


def _followed_files(fetched: Fetched) -> Iterator[File]:
    """Yields each file that an agent follows or runs."""
    for file in fetched.listing:
        is_text = file.path.lower().endswith(".md") or has_script_suffix(file.path)
        if fetched.package.is_instruction(file.path) or (is_text and not _is_about_the_skill(file.path)):
            yield file


def _is_about_the_skill(path: str) -> bool:
    return bool(_NOT_INSTRUCTIONS.fullmatch(base(path)) or within(path, "evals")) or is_under_test_folder(path, "")


def _upwards(path: str) -> list[str]:
    """Returns `path` and each folder above it, the root last."""
    return sorted({path, "", *folders_of([path])}, key=len, reverse=True)
