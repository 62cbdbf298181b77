"""Finds what a skill uses from the rest of its source, by checking what its text mentions against the source's tree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.formats.contents import has_script_suffix, lenient_text
from canarchy_skills.formats.mentions import Mention, mentions_in
from canarchy_skills.library.discovery import Discovery
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.folder_finder import is_under_test_folder
from canarchy_skills.library.operation import Operation
from canarchy_skills.library.own_plugins import OwnPlugins
from canarchy_skills.library.tree import Tree
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, folders_of, follow, join, parent, slug, within
from canarchy_skills.model.plugin_path import MANIFEST_MARKS, MARKETPLACE_MARKS
from canarchy_skills.model.protocols import LIVE
from canarchy_skills.model.reference import format_reference
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.skill import ENTRY, Skill
from canarchy_skills.model.source import Source, escape

_DOCUMENTS = (".md", ".mdx", ".txt", ".yaml", ".yml", ".json", ".toml")
# These are about the skill, and are not instructions that an agent follows.
_NOT_INSTRUCTIONS = re.compile(
    r"(?i)(readme|changelog|licen[cs]e|notice|contributing|security|benchmark|skill-?card)(\.md|\.txt|\.yaml)?|evals/.*"
)
_PLUGIN_MARKS = MANIFEST_MARKS | MARKETPLACE_MARKS


class Sibling(NamedTuple):
    """Another skill of the same source."""

    ref: str
    name: str
    folder: str


class Use(NamedTuple):
    """One thing outside a skill that its text relies on."""

    label: str
    """What to call it for the user."""
    path: str
    """Where it is in the source."""
    installed_path: str | None = None
    """For a relative path, where it leads from the installed skill, counted from the agent's skills folder.
    It is `..` if it leaves that folder."""
    sibling: Sibling | None = None
    """The skill that it is part of."""
    needs_plugin: bool = False
    """Whether it can be reached only while the skill is loaded with its plugin."""
    is_component: bool = False
    """Whether it is a plugin's agent or command, which is called by name."""


class HoldingPlugin(NamedTuple):
    """A plugin that has something which a skill uses."""

    source: str
    name: str
    paths: Sequence[str]
    """The source's files and folders that it consists of."""
    has_skill: bool
    """Whether the skill itself is one of its members."""

    def has(self, use: Use) -> bool:
        return any(within(use.path, path) is not None or within(path, use.path) for path in self.paths)


class SkillInSource:
    """One skill and the source around it. A file there is read only once the skill is known to use something."""

    def __init__(self, operation: Operation, fetched: Fetched, own_plugins: OwnPlugins) -> None:
        self._fetched = fetched
        self._own_plugins = own_plugins
        requested = Revision.of(fetched.revision) if fetched.parsed_pin.via else fetched.requested
        self._revision = requested if fetched.source.kind == "git" else None  # A digest is of one skill.
        self._tree, self._top = _tree_around(operation, fetched)
        self._discovery = Discovery(self._tree)
        self._above = sorted({"", *folders_of([self._top])}, key=len, reverse=True)
        own_paths = [file.path for file in fetched.listing]
        self._own = {*own_paths, *folders_of(own_paths)}
        self._plugin_root = self._find_plugin_root()

    def uses(self) -> list[Use]:
        """Returns what the skill uses. What the cache and the host cannot confirm is left out."""
        uses: dict[tuple[str, str | None, bool], Use] = {}
        for folder, mention in dict.fromkeys(self._mentions()):
            try:
                use = self._use(folder, mention)
            except SkillError as error:
                if error.code == Code.CACHE_MISS:
                    continue
                break  # A host that has failed is not asked again for each mention.
            if use:
                uses.setdefault((use.path, use.installed_path, use.needs_plugin), use)
        return list(uses.values())

    def plugins(self) -> Iterable[HoldingPlugin]:
        """Returns the source's own plugins, those that have the skill first. A caller seldom needs the others."""
        marked = [folder for folder in (self._top, *self._above) if self._has_plugin_files(folder)]
        if not marked:
            return []
        top = marked[-1]
        source = format_reference(self._tree.address, top, self._revision)
        plugins = self._own_plugins.under(self._discovery, top)
        holding = plugins.by_member_folder.get(self._top, [])
        others = (plugin for plugin in plugins.in_order if self._top not in plugin.member_folders)
        return (
            HoldingPlugin(source, plugin.name, plugin.paths, has_skill=self._top in plugin.member_folders)
            for plugin in chain(holding, others)
        )

    def _mentions(self) -> Iterator[tuple[str, Mention]]:
        """Yields each mention with the folder of its file, those of the instructions first."""
        skill = self._fetched.skill
        for file in sorted(self._fetched.listing, key=lambda file: not skill.is_instruction(file.path)):
            is_text = file.path.lower().endswith(_DOCUMENTS) or has_script_suffix(file.path) or file.executable
            is_aside = _NOT_INSTRUCTIONS.fullmatch(file.path) or is_under_test_folder(file.path, "")
            if skill.is_instruction(file.path) or (is_text and not is_aside):
                for mention in mentions_in(lenient_text(self._fetched.read(file.path))):
                    yield parent(file.path), mention

    def _use(self, folder: str, mention: Mention) -> Use | None:
        kind, text = mention
        if kind == "relative":
            return self._relative(folder, text)
        if kind == "unanchored":
            return self._unanchored(folder, text)
        if kind == "qualified":
            return self._qualified(text)
        if kind == "plugin-root":
            path = follow(self._plugin_root, text)
            if path is None or not self._tree.find(path):
                return None
            return Use(join("${CLAUDE_PLUGIN_ROOT}", text), path, needs_plugin=True)
        if kind == "command" and slug(text) == slug(self._fetched.name):
            return None  # That is how the skill itself is started.
        return self._component(self._plugin_root, kind, text)

    def _relative(self, folder: str, text: str) -> Use | None:
        """Reads `../` from the file that has it, or else from the skill's top, as authors often mean it."""
        for start in dict.fromkeys([folder, ""]):
            if follow(start, text) in self._own:
                return None
            path = follow(join(self._top, start), text)
            if path is None or path in self._above or within(path, self._top) is not None:
                continue
            if self._tree.find(path) and not _is_about_the_skill(path):
                return _path_use(text, path, self._sibling_with(path), _installed_path(start, text))
        return self._misplaced(text)

    def _unanchored(self, folder: str, text: str) -> Use | None:
        """Reads a path from each folder above the skill.

        It may as well be about the user's project, so it counts only if it names a file, or leads into a skill.
        """
        if follow(folder, text) in self._own or follow("", text) in self._own:
            return None
        for start in self._above:
            path = follow(start, text)
            node = self._tree.find(path) if path else None
            if not node:
                continue
            if within(node.path, self._top) is not None:
                return None
            sibling = self._sibling_with(node.path)
            is_shared_file = node.entry.is_file and not text.startswith(".") and not _is_about_the_skill(text)
            if "/" in text and (sibling or is_shared_file):
                return _path_use(text, node.path, sibling)
        return self._misplaced(text)

    def _misplaced(self, text: str) -> Use | None:
        """Reads a path that leads nowhere, but ends in a sibling's name and one of its files.

        Publishers gather skills from several folders into one, and leave the links as they were.
        """
        beside = parent(self._top)
        names = text.split("/")
        for position, name in enumerate(names[:-1]):
            if name == base(self._top) or name not in self._tree.children(beside):
                continue
            path = follow(beside, "/".join(names[position:]))
            if path and self._tree.file(path) and (sibling := self._sibling_with(path)):
                return _path_use(text, path, sibling)
        return None

    def _qualified(self, text: str) -> Use | None:
        """Reads `PLUGIN:NAME`, for the skill's own plugin or one in the folder beside it."""
        plugin, _, name = text.partition(":")
        root = self._plugin_root
        if root and plugin in self._tree.children(parent(root)):
            root = join(parent(root), plugin)
        folder = join(root, f"skills/{name}")
        if folder == self._top:
            return None
        use = self._component(root, "agent", name) or self._component(root, "command", name)
        sibling = self._sibling_with(folder) if self._tree.find(folder) else None
        if sibling:
            use = Use(f"the skill {name}", folder, sibling=sibling)
        # A plugin is often published under another name than its text uses, and a compound name is no accident.
        if not use or "-" in name or plugin == base(root):
            return use
        return use if any(plugin == other.name for other in self.plugins()) else None

    def _component(self, root: str, kind: str, name: str) -> Use | None:
        """Returns the agent or the command of this name in the plugin at `root`."""
        path = join(root, f"{kind}s/{name}.md")
        if not self._tree.find(path):
            return None
        return Use(f"the {kind} {name}", path, needs_plugin=True, is_component=True)

    def _sibling_with(self, path: str) -> Sibling | None:
        """Returns the skill that has `path`, unless this skill is inside it too."""
        if within(path, self._top) is not None:
            return None
        for folder in sorted({path, *folders_of([path])}.difference(self._above), key=len, reverse=True):
            if not self._tree.children(folder):
                continue
            for found in self._discovery.at(folder):
                if isinstance(found, Skill) and not found.is_container:
                    ref = format_reference(self._tree.address, found.subpath, self._revision)
                    return Sibling(ref, slug(found.name), folder)
        return None

    def _find_plugin_root(self) -> str:
        """Returns the nearest folder that has a manifest, or that has the skill in its `skills`."""
        if self._has_plugin_files(self._top):
            return self._top
        for folder in self._above:
            if self._has_plugin_files(folder) or within(self._top, join(folder, "skills")):
                return folder
        return ""

    def _has_plugin_files(self, folder: str) -> bool:
        return not _PLUGIN_MARKS.isdisjoint(self._tree.children(folder))


def _path_use(text: str, path: str, sibling: Sibling | None, installed_path: str | None = None) -> Use:
    is_whole_skill = sibling and path in (sibling.folder, join(sibling.folder, ENTRY))
    label = f"the skill {sibling.name}" if sibling and is_whole_skill else text
    return Use(label, path, installed_path, sibling)


def _installed_path(folder: str, text: str) -> str:
    """Returns where `text` leads from a folder of an installed skill, as `Use.installed_path` has it."""
    path = follow(join("skills/-", folder), text)  # The dash stands for the skill's name.
    return within(path or "", "skills") or ".."


def _is_about_the_skill(path: str) -> bool:
    return bool(_NOT_INSTRUCTIONS.fullmatch(base(path)))


def _tree_around(operation: Operation, fetched: Fetched) -> tuple[Tree, str]:
    """Returns the tree that a skill is in, and its folder there.

    A local skill that was named by its own path is a whole source. Its tree then starts above its `skills` folder.
    """
    top = fetched.skill.layout.get("", parent(fetched.skill.manifest_in_source))
    if top or fetched.source.kind != "folder" or not fetched.source.path:
        return operation.shared_tree(fetched.source, fetched.snapshot_id), top
    folder = Path(fetched.source.path)
    root = folder.parent.parent if folder.parent.name == "skills" else folder.parent
    tree = operation.shared_tree(Source("folder", escape(root.as_posix())), LIVE)
    return tree, folder.relative_to(root).as_posix()
