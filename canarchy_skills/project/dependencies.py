"""Reads what a skill depends on, and finds each dependency: among the resolved skills, beside it, or in a provider."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from canarchy_skills.install.layout import needs
from canarchy_skills.library.fetch import Request, fetch_all
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, PluginRenamed, SkillError
from canarchy_skills.model.package import PLUGINS, SKILLS, Dependency
from canarchy_skills.model.paths import legacy_slug, lookup_names, normalized, slug, within
from canarchy_skills.model.revision import Revision, is_commit_id
from canarchy_skills.model.source import Source
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.files.manifest import Requirement, is_name
from canarchy_skills.project.resolution import ResolvedSkill, ResolvedSkills
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, format_reference


class Need(NamedTuple):
    """A dependency, and the skill that declares it."""

    declared: Dependency
    dependent: ResolvedSkill
    found: Fetched | None = None
    """The dependency, if it was declared by its place and not by its name."""

    def installed_name(self, resolved: ResolvedSkills, old_lock: Lock) -> str:
        """Returns the name of the resolved skill that meets this need, or else the name to install it under."""
        if name := self._met_by(resolved):
            return name
        legacy = legacy_slug(self.declared.name)
        if not self.dependent.is_fresh and legacy in old_lock[self.dependent.entry.name].dependencies:
            return legacy  # It stays for as long as its dependent's pin does.
        return slug(self.declared.name)

    def _met_by(self, resolved: ResolvedSkills) -> str | None:
        """Returns the skill that has the declared name as its installed name, its own name, or a member's."""
        wanted = slug(self.declared.name)
        namespace = self.declared.namespace
        if namespace == SKILLS and wanted in resolved:
            return wanted
        for name in sorted(resolved):
            fetched = resolved[name].fetched
            package = fetched.package
            if namespace == SKILLS and (wanted == slug(package.name) or wanted in package.members):
                return name
            if namespace == package.kind.namespace and wanted in (name, slug(fetched.name)):
                return name
        if wanted in resolved:
            hint = f"Add the plugin first, with --as {wanted}-plugin, since a skill is called {wanted}."
            raise self.missing_error(hint)
        return None

    def requirement(self, ref: str) -> Requirement:
        """Returns the requirement for the dependency at `ref`, which may have hidden text if its dependent may."""
        return Requirement(ref, allow_hidden_text=self.dependent.entry.allow_hidden_text)

    def missing_error(self, hint: str) -> SkillError:
        name = self.dependent.entry.name
        message = f"{name} depends on {self.declared.name}, which is not available, and --no-deps was not given."
        error = SkillError(Code.DEPENDENCY_MISSING, message, hint, dependency=self.declared.name, required_by=name)
        return error.amended(subject=name)


def needs_of(session: ProjectSession, skill: ResolvedSkill, resolved: ResolvedSkills) -> list[Need]:
    """Returns a skill's own dependencies, those of the bundle around it, and a plugin's skills beyond its files."""
    if skill.entry.no_deps:
        return []
    package = skill.fetched.package
    own = [Need(package.dependency(name), skill) for name in needs(package, skill.fetched.read, session.limits)]
    if not skill.is_fresh:
        # A pin that stays gains no dependency, so its bundle is read only if the lock has more than its own.
        lock = session.state.lock
        if {need.installed_name(resolved, lock) for need in own}.issuperset(lock[skill.entry.name].dependencies):
            return own
    from canarchy_skills.library.outside import bundle_dependencies, skills_elsewhere  # An idle sync reads no format.

    own += [Need(Dependency(name), skill) for name in bundle_dependencies(session.library, skill.fetched)]
    for path in skills_elsewhere(session.library, skill.fetched):
        own += _found_at(session, skill, path) if skill.is_fresh else _locked_at(session, skill, path)
    return own


def _found_at(session: ProjectSession, plugin: ResolvedSkill, path: str) -> list[Need]:
    """Returns a need for each skill at a path in the source of a plugin's files."""
    from canarchy_skills.library.locate import locate
    from canarchy_skills.library.offers import offered

    source, revision = plugin.fetched.parsed_pin.end
    place = Pin(source, f"./{path}", revision if is_commit_id(revision) else "").reference
    try:
        refs = locate(session.library, place, prefetch=True).refs
        if len(refs) > 1:
            refs = [offer.ref for offer in offered(session.library, place)]
        found = fetch_all(session.library, [Request(ref, None, plugin.entry.allow_hidden_text) for ref in refs])
    except SkillError as error:
        message = f"{error.message} {plugin.entry.name} needs the skills in {path}, unless it is added with --no-deps."
        raise error.amended(message) from None
    skills = [fetched for fetched in found if fetched.package.kind.namespace == SKILLS]
    return [Need(Dependency(fetched.name), plugin, fetched) for fetched in skills]


def _locked_at(session: ProjectSession, plugin: ResolvedSkill, path: str) -> list[Need]:
    """Returns a plugin's locked dependencies that are at this path, or that the project has for another reason."""
    state = session.state
    needs = []
    for name in state.lock[plugin.entry.name].dependencies:
        is_shared = name in state.manifest.skills or len(state.required_by[name]) > 1
        if is_shared or within(normalized(session.pin(state.lock[name]).start.subpath), path) is not None:
            needs.append(Need(Dependency(name), plugin))
    return needs


def find_beside(session: ProjectSession, need: Need) -> tuple[str, Fetched] | None:
    """Returns a dependency's reference and skill, if its dependent's own commit has it."""
    if need.declared.is_from_elsewhere:
        return None
    dependent = need.dependent
    revision = dependent.fetched.revision
    commit = Revision.of(revision) if is_commit_id(revision) else None
    beside = need.found or _fetch_by_name(session, need, dependent.fetched.source, commit)
    if not beside:
        return None
    session.approvals.require_approval(beside.parsed_pin.sources)  # It may be in a submodule, or a remote plugin.
    if need.found and not dependent.fetched.parsed_pin.has_own_files:  # The marketplace chooses that commit.
        return str(beside.parsed_pin.start), beside
    followed = _followed_revision(session, dependent) if commit else None
    tag = dependent.fetched.tag if dependent.is_fresh else dependent.entry.tag
    text = format_reference(dependent.entry.source_ref, beside.parsed_pin.start.path, followed)
    return text, replace(beside, requested=followed, tag=tag)


def find_in_providers(session: ProjectSession, need: Need) -> tuple[str, Fetched]:
    """Returns the reference and skill that the active providers have for a dependency."""
    provided = _fetch_by_name(session, need)
    if not provided:
        raise need.missing_error(f"Add {need.declared.name} to the project first.")
    start = provided.parsed_pin.start
    address = session.workspace.portable(start.source.address, "")
    return format_reference(address, start.path, provided.requested), provided


def _followed_revision(session: ProjectSession, skill: ResolvedSkill) -> Revision | None:
    """Returns the branch or tag that a skill follows, which the dependencies beside it follow too."""
    requested = skill.fetched.requested if skill.is_fresh else session.workspace.parse(skill.entry.ref).rev
    return skill.fetched.parsed_pin.in_own_source(requested)


def _fetch_by_name(
    session: ProjectSession,
    need: Need,
    source: Source | None = None,
    rev: Revision | None = None,
    may_be_renamed: bool = True,
) -> Fetched | None:
    """Returns the package with a dependency's name in a source, or else in the providers. None if there is none."""
    declared, dependent, _ = need
    name = slug(declared.name)
    if not is_name(name):
        return None
    ref = Reference(declared.name, source, skill=name, rev=rev)
    if declared.namespace == PLUGINS:
        ref = ref._replace(skill=declared.folder if source else None, plugin=declared.name)
    try:
        [fetched] = fetch_all(session.library, [Request(ref, None, dependent.entry.allow_hidden_text)])
    except SkillError as error:
        if isinstance(error, PluginRenamed) and may_be_renamed:
            renamed = need._replace(declared=declared._replace(name=error.renamed_to))
            return _fetch_by_name(session, renamed, source, rev, may_be_renamed=False)
        if error.code == Code.NOT_FOUND:
            return None
        raise error.amended(f"{dependent.entry.name} depends on {ref.text}. {error.message}") from None
    if fetched.package.kind.namespace != declared.namespace:
        return None
    return fetched if name in lookup_names(fetched.name, fetched.package.subpath) else None
