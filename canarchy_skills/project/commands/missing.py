"""Tells the user what an added skill uses and the project lacks, and which command brings it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache

from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.outside import Outside, Sibling, Use, position_of
from canarchy_skills.model.errors import SkillError
from canarchy_skills.model.package import PLUGINS, namespace_at
from canarchy_skills.model.paths import base, folders_of, join, parent, slug, within
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import agent_options, first_few
from canarchy_skills.project.files.manifest import is_name
from canarchy_skills.project.install.changes import Remedy
from canarchy_skills.project.resolution import Resolution
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.references.reference import format_reference

_OUTSIDE = MessageKind("skills use what is outside their folders")

_Advice = Remedy | str
"""The command that brings something, or a sentence on why there is none."""


def warn(
    session: ProjectSession, resolution: Resolution, added: Collection[str], agents: Sequence[str]
) -> list[Remedy]:
    """Warns of what each `added` skill lacks in the resolved project, with commands that name `agents`.

    Returns the remedies. Plugins are last, since they take in their skills.
    """
    installed = _Installed(resolution)
    options = session.options
    is_offered = options.confirm and not options.yes and not options.dry_run  # The question then lists the commands.
    remedies = []
    outside_of = cache(lambda source, snapshot_id: Outside(session.library.open(source).shared_tree(snapshot_id)))
    for name, fetched in tracked(sorted(installed.skills.items()), "Checking references", session.library.progress):
        if name not in added or fetched.package.kind.is_container:
            continue
        gaps: list[tuple[Use, _Advice]] = []
        with suppress(SkillError, OSError):  # This is advice, and must not stop an add.
            source, snapshot_id, _ = position_of(fetched)
            gaps += _gaps(fetched, outside_of(source, snapshot_id), installed)
        for advice, labels in _labels_by_advice(gaps).items():
            fact = f"{name} uses what is outside its folder: {first_few(list(labels))}."
            brief = ""
            if isinstance(advice, Remedy):
                remedies.append(advice)
                brief = fact if is_offered else ""
                advice = f"For that, run {session.workspace.command(*advice.arguments, *agent_options(agents))}."
            session.warn(KindedWarning(f"{fact} {advice}", _OUTSIDE, name, brief))
    return sorted(dict.fromkeys(remedies), key=lambda remedy: bool(remedy.plugins))


class _Installed:
    """What a project has."""

    def __init__(self, resolution: Resolution) -> None:
        resolved = resolution.skills
        entries = [resolution.lock[name] for name in resolution.enabled]
        self.skills = {entry.name: resolved[entry.name].fetched for entry in entries if entry.name in resolved}
        self.plugins = {entry.name for entry in entries if namespace_at(entry.subpath) == PLUGINS}
        self.names = {name for entry in entries for name in entry.members or [entry.name]}
        self._whole = {
            join(fetched.source.identity, path)
            for fetched in self.skills.values()
            for path in fetched.package.layout.values()
        }
        self._in_part = folders_of(self._whole)

    def has_path(self, identity: str, path: str) -> bool:
        """Whether a skill, a bundle or a plugin installs this file of a source, or anything in this folder."""
        path = join(identity, path)
        return path in self._in_part or not self._whole.isdisjoint({path, *folders_of([path])})

    def has_copy(self, name: str, path: str) -> bool:
        """Whether the skill of this name has `path`, whatever its source. A member or a skipped skill is not read."""
        if name not in self.skills:
            return name in self.names
        return any(within(file.path, path) is not None for file in self.skills[name].listing)


def _gaps(fetched: Fetched, outside: Outside, installed: _Installed) -> Iterator[tuple[Use, _Advice]]:
    """Yields each thing that a skill uses and the project lacks, with the advice for it."""
    source, _, folder = position_of(fetched)
    requested = fetched.parsed_pin.in_own_source(fetched.requested)
    revision = requested if source.kind == "git" else None  # A digest is of one skill.
    for use in outside.uses(fetched, folder):
        is_installed = installed.has_path(source.identity, use.path)
        if is_installed and not use.needs_plugin:
            continue
        sibling = None if use.needs_plugin else outside.skill_with(use.path)
        if sibling:
            name = _expected_name(sibling, folder)
            if name not in installed.names:
                ref = format_reference(source.address, sibling.subpath, revision)
                yield use, Remedy((ref,), name=None if name == sibling.name else name)
            elif not installed.has_copy(name, within(use.path, sibling.folder) or ""):
                yield use, f"The project's {name} is another skill or revision, which does not have that."
        elif plugin := outside.plugin_with(use.path, folder):
            if slug(plugin.name) not in installed.plugins:
                yield use, Remedy((format_reference(source.address, plugin.listed_in, revision),), (plugin.name,))
        elif not is_installed:
            yield use, "No command installs that: no plugin in its source includes it."


def _labels_by_advice(gaps: Sequence[tuple[Use, _Advice]]) -> dict[_Advice, dict[str, None]]:
    """Groups the distinct labels by their advice. Skills that need no option are added by one command."""
    remedies = [advice for _, advice in gaps if isinstance(advice, Remedy)]
    plain = {remedy: remedy.refs[0] for remedy in remedies if not remedy.plugins and not remedy.name}
    together = Remedy(tuple(plain.values()))
    labels: dict[_Advice, dict[str, None]] = defaultdict(dict)
    for use, advice in gaps:
        labels[together if advice in plain else advice][use.label] = None
    return labels


def _expected_name(sibling: Sibling, folder: str) -> str:
    """Returns the name to install a sibling under. A path from the `folder` beside it needs its folder's name."""
    name = base(sibling.folder)
    is_beside = parent(sibling.folder) == parent(folder)
    return name if is_beside and is_name(name) and name == slug(name) else sibling.name
