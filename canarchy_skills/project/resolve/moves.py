"""Finds a locked skill again, after its author has moved it, deleted it, or put another in its place."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from canarchy_skills.library import Library
from canarchy_skills.library.fetch import Request
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import base, slug
from canarchy_skills.model.plugin_path import PLUGIN
from canarchy_skills.model.reference import Reference, format_reference
from canarchy_skills.model.revision import Revision
from canarchy_skills.model.text.secrets import redact
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.pin import Pin


def has_left(fetcher: Fetcher, old: LockEntry, found: Fetched | SkillError) -> bool:
    """Whether a locked skill has left its place, given what its reference leads to now."""
    ref = fetcher.reference(old.ref)
    if isinstance(found, Fetched):
        # A path that is gone may be read as a name, or as the folder above a skill, and so lead somewhere else.
        has_lost_its_path = ref.source is not None and ref.skill == old.subpath != found.skill.subpath
        return has_lost_its_path or not is_later_version(old, found, fetcher.try_fetch)
    if ref.source and found.code == Code.AMBIGUOUS:  # Its folder holds several skills now.
        return "revisions" not in found.detail and ref.source.kind not in ("catalog", "site")
    return found.code == Code.NOT_FOUND and bool(ref.source or ref.provider)


def is_later_version(old: LockEntry, latest: Fetched, try_fetch: Callable[[LockEntry], Fetched | None]) -> bool:
    """Whether `latest` is a later version of a locked skill. An author may have renamed it where it is."""
    if latest.skill.is_plugin != (old.format == PLUGIN):
        return False
    name = slug(latest.name)
    if name == old.name or latest.sha256 == old.sha256:
        return True
    if old.subpath == "." == latest.skill.subpath or name == slug(base(old.subpath)):
        return True
    pinned = try_fetch(old)
    if not pinned:
        return False
    return slug(pinned.name) == name or pinned.skill.description == latest.skill.description


def follow(
    workspace: Workspace, fetcher: Fetcher, old: LockEntry, requirement: Requirement
) -> tuple[str, Fetched] | None:
    """Returns the new reference to a skill that left its path, and the skill. None if its source has it no more."""
    ref = fetcher.reference(requirement.ref)
    if not ref.source or ref.source.kind in ("catalog", "site"):
        return None  # These list skills by name, and have been asked for it.
    pinned = fetcher.try_fetch(old)
    same_kind = ref._replace(plugin=old.name) if old.format == PLUGIN else ref
    for name in _possible_names(fetcher, ref, old, pinned):
        rev, named = fetcher.library.skills_named(same_kind, name)
        subpaths = [subpath for subpath in named if not _was_another_skill(fetcher, old, subpath, name)]
        if not subpaths and pinned and old.via:
            subpaths = _paths_in_submodule(fetcher.library, pinned.parsed_pin, name, rev)
        if subpaths:
            break
    else:
        return None
    if len(subpaths) > 1:
        raise _several_error(workspace, old, subpaths, rev)
    address = old.named_source
    if ref.source.typed_url and "#" in requirement.ref:
        address = requirement.ref.partition("#")[0]  # With its login, which the lock leaves out.
    new_ref = format_reference(address, subpaths[0], rev)
    request = Request(fetcher.reference(new_ref), None, requirement.allow_hidden_text)
    return new_ref, fetcher.fetch({old.name: request})[old.name]


def _possible_names(fetcher: Fetcher, ref: Reference, old: LockEntry, pinned: Fetched | None) -> Iterator[str]:
    """Yields the names that a skill may have now, the likeliest first."""
    library = fetcher.library
    name = pinned.name if pinned else old.name
    yield name
    yield base(fetcher.pin(old).path)  # Authors who tidy their folders often rename each skill after its folder too.
    if old.format == PLUGIN:
        [found] = library.fetch_each([Request(ref._replace(skill=None, plugin=name), allow_hidden_text=True)])
        if isinstance(found, SkillError) and "renamed_to" in found.detail:  # Its marketplace says so.
            yield found.detail["renamed_to"]
    elif pinned and pinned.skill.description and pinned.source.kind == "git":
        # Skills may share a description, as from a template. Only a commit can show that this one's was its own.
        before = _described_as(library, fetcher.pin(old)._replace(route=()).reference, pinned.skill.description)
        now = _described_as(library, ref, pinned.skill.description)
        if len(before) == len(now) == 1:
            yield from now


def _described_as(library: Library, ref: Reference, description: str) -> set[str]:
    """Returns the names of the skills in the source of `ref` that have this description."""
    try:
        offered = library.offered(ref._replace(skill=None))
    except SkillError:  # The source has no skills left.
        return set()
    return {result.name for result, _ in offered if result.metadata.get("summary") == description}


def _paths_in_submodule(library: Library, pin: Pin, name: str, rev: Revision | None) -> list[str]:
    """Returns the path from the superproject at `rev` to the skill `name` in the same submodule, if it has one."""
    ref = pin._replace(subpath=slug(name) or ".").following(rev)
    [found] = library.fetch_each([Request(ref, allow_hidden_text=True)])
    if isinstance(found, SkillError):
        if found.code != Code.NOT_FOUND:
            raise found
        return []
    if not found.parsed_pin.via or slug(found.name) != slug(name):
        return []
    return [found.parsed_pin.start.subpath]


def _was_another_skill(fetcher: Fetcher, old: LockEntry, subpath: str, name: str) -> bool:
    """Whether a namesake was at `subpath` all along, as when two plugins each have a `review`."""
    before = fetcher.try_fetch(old._replace(subpath=subpath, sha256=""))
    if not before or before.skill.subpath != subpath:
        return False
    return slug(before.name) == slug(name) and before.sha256 != old.sha256


def _several_error(workspace: Workspace, old: LockEntry, subpaths: list[str], rev: Revision | None) -> SkillError:
    choices = [redact(format_reference(old.named_source, subpath, rev)) for subpath in subpaths]
    commands = [workspace.command("add", choice, "--as", old.name, "--force") for choice in choices]
    message = f"{old.subpath} has moved, and {len(choices)} skills in {old.named_source} have its name."
    return SkillError(Code.AMBIGUOUS, message, "\n  ".join(["Choose one:", *commands]), choices=choices)
