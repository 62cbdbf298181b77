"""Resolves skills.toml into a lock, keeping each pin that still satisfies its requirement."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from canarchy_skills.install.layout import needs
from canarchy_skills.library.fetch import Request, fetch_all
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.kinds import PLUGINS, SKILLS, Dependency
from canarchy_skills.model.paths import legacy_slug, lookup_names, slug
from canarchy_skills.model.revision import Revision, is_commit_id, is_range, short
from canarchy_skills.model.source import Source
from canarchy_skills.project.failures import SkillFailure, attribute_errors_to
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock, LockEntry, stale_error
from canarchy_skills.project.files.manifest import Requirement, is_name
from canarchy_skills.project.lock_check import LockCheck
from canarchy_skills.project.patches import with_patch
from canarchy_skills.project.resolution import (
    Goal,
    Resolution,
    ResolvedSkill,
    ResolvedSkills,
    locked_version,
    to_lock,
    with_description,
)
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.pin import format_pin
from canarchy_skills.references.reference import Reference, format_reference
from canarchy_skills.updates.advance import Gone, Moved, Outcome, Relocated, Tracked, Unchanged, advance, compare
from canarchy_skills.updates.change import PinnedVersion


def require_same_lock(workspace: Workspace, old: Lock, new: Lock) -> None:
    """Raises if a resolution would change the lock."""
    changed = [name for name in sorted({*old, *new}) if not _says_the_same(old.get(name), new.get(name))]
    if changed:
        raise stale_error(workspace, changed)


def _says_the_same(old: LockEntry | None, new: LockEntry | None) -> bool:
    """Whether two entries are equal, or differ only in that the old one lists its members by their legacy slugs."""
    if old == new:
        return True
    if not old or not new:
        return False
    return old == new._replace(members=tuple(dict.fromkeys(map(legacy_slug, new.members))))


class Resolver:
    """Resolves one goal. A skill is resolved once as the goal asks and, if its update fails, once at its pin."""

    def __init__(self, session: ProjectSession, goal: Goal) -> None:
        state = session.state
        self._state = state
        self._workspace = state.workspace
        self._old_lock = state.lock
        self._recorded_dependencies = state.manifest.dependencies
        self._session = session
        self._library = session.library
        self._goal = goal
        self._requirements = goal.requirements
        self._is_falling_back = False
        self._check = LockCheck(session)
        may_stay = self._requirements_but({*goal.added, *goal.skipped})
        self._satisfied, self._failures = self._check.satisfied(may_stay, moving=goal.added)

    def resolve(self) -> tuple[ResolvedSkills, list[SkillFailure]]:
        """Returns the required skills and their dependencies, and a failure for each that cannot be resolved."""
        goal = self._goal
        wanted = self._unaffected(self._requirements_but({*goal.added, *goal.skipped}))
        required = self._keep_pins([name for name in wanted if name not in goal.update])
        required |= self._look_up({name: self._requirements[name] for name in self._unaffected(wanted, required)})
        for name, latest in goal.added.items():
            with attribute_errors_to(name, self._failures):
                required[name] = self._lock_latest(name, self._requirements[name], latest, self._satisfied_entry(name))
        return self._with_dependencies(self._with_patches(required), {}), self._failures

    def fall_back(self, pruned: Resolution) -> tuple[ResolvedSkills, list[SkillFailure]]:
        """Fills the gaps that pruning has left with pins from the lock. Nothing is looked up."""
        self._goal = self._goal._replace(update=(), skipped=pruned.skipped, frozen=True)
        self._is_falling_back = True
        self._failures = []
        wanted = self._requirements_but({*pruned.skills, *pruned.skipped})
        required = self._keep_pins(wanted)
        for name in self._unaffected(wanted, required):
            self._failures.append(SkillFailure(name, stale_error(self._workspace, [name])))
        return self._with_dependencies(self._with_patches(required), pruned.skills), self._failures

    def _unaffected(self, names: Iterable[str], done: Collection[str] = ()) -> list[str]:
        """Returns the names that are not `done`, have not failed, and depend on nothing that has."""
        failed = [failure.name for failure in self._failures]
        affected = set(lockfile.with_dependents(self._state.required_by, failed))
        return [name for name in names if name not in affected and name not in done]

    def _keep_pins(self, names: Iterable[str]) -> dict[str, ResolvedSkill]:
        """Resolves those of these required skills whose pins still satisfy skills.toml."""
        staying = [name for name in names if name in self._satisfied]
        pinned = self._fetch_pins(staying)
        resolved = {}
        for name in self._unaffected(staying):
            with attribute_errors_to(name, self._failures):
                if self._check.matches_requirement(self._requirements[name], pinned[name]):
                    resolved[name] = self._keep_pin(name, self._requirements[name], pinned[name])
        return resolved

    def _with_patches(self, required: ResolvedSkills) -> ResolvedSkills:
        patched = {}
        for name, skill in required.items():
            with attribute_errors_to(name, self._failures):
                patched[name] = with_patch(self._session, self._goal, skill)
        return {name: patched[name] for name in self._unaffected(patched)}

    def _with_dependencies(self, required: ResolvedSkills, earlier: ResolvedSkills) -> ResolvedSkills:
        """Returns these skills and all that they depend on. Of the `earlier` ones, some may have lost a dependency."""
        resolved = {**earlier, **required}
        incomplete = [name for name, skill in earlier.items() if not earlier.keys() >= set(skill.entry.dependencies)]
        roots = [*required, *self._unaffected(incomplete)]
        # Skills that were looked up come first, so that a dependency which they share with others moves with them.
        stack = sorted(roots, key=lambda name: (not resolved[name].is_fresh, name), reverse=True)
        errors = {}
        while stack:
            name = stack.pop()
            try:
                self._add_dependencies(resolved, resolved[name], stack)
            except SkillError as error:
                if error.code == Code.LOCK_STALE:
                    raise
                errors[name] = error
        # A dependency whose own needs cannot be met is the failure of the required skills that lead to it.
        required_by = lockfile.dependents(to_lock(resolved))
        for name in errors:
            dependents = lockfile.with_dependents(required_by, [name], up_to=self._requirements)
            self._failures += [SkillFailure(root, errors[name]) for root in dependents if root in self._requirements]
        return resolved

    def _add_dependencies(self, resolved: dict[str, ResolvedSkill], dependent: ResolvedSkill, new: list[str]) -> None:
        """Lists in a skill's entry what it needs. What `resolved` lacks of that is added to it, and to `new`."""
        needs = set()
        for declared in self._declared_dependencies(resolved, dependent):
            name = _providing_skill(resolved, declared, dependent) or self._dependency_name(declared, dependent)
            if name not in resolved:
                if name in self._requirements or name in self._goal.skipped:
                    raise _missing_error(declared, dependent, f"Fix {name} first.")
                has_failed = any(failure.name == name for failure in self._failures)
                if not has_failed and (dependency := self._resolve_dependency(name, declared, dependent)):
                    resolved[name] = dependency
                    new.append(name)
            if name in resolved and resolved[name].fetched.package.is_mcp_connector:
                hint = "It is an MCP connector, which its host application must set up."
                raise _missing_error(declared, dependent, hint)
            needs.add(name)
        needs.discard(dependent.entry.name)
        entry = dependent.entry._replace(dependencies=tuple(sorted(needs)))
        resolved[entry.name] = dependent._replace(entry=entry)

    def _fetch_pins(self, staying: list[str]) -> dict[str, Fetched]:
        """Fetches these locked skills and their dependencies in one batch, so that each source is asked once."""
        others = {*self._requirements, *self._goal.update, *self._goal.skipped}.difference(staying)
        requests = {}
        for name in lockfile.reachable(self._old_lock, staying, without=others):
            if name in self._satisfied:
                # A dependency's text is judged later, by what its dependent allows.
                allowed = name not in self._requirements or self._requirements[name].allow_hidden_text
                requests[name] = self._session.request(self._old_lock[name], allow_hidden_text=allowed)
        pinned, failures = self._session.fetch_all(requests)
        self._failures += failures
        return pinned

    def _look_up(self, requirements: Mapping[str, Requirement]) -> dict[str, ResolvedSkill]:
        """Locks what these requirements mean today, less those that fail."""
        if self._goal.frozen and requirements:
            raise stale_error(self._workspace, sorted(requirements))
        moving = {name: self._entry_to_update(name, requirement) for name, requirement in requirements.items()}
        tracked = {
            name: Tracked(name, self._version(moving[name]), self._request(requirement))
            for name, requirement in requirements.items()
        }
        resolved = {}
        for name, outcome in advance(self._library, tracked, self._session.fetch_each).items():
            with attribute_errors_to(name, self._failures):
                resolved[name] = self._lock_outcome(name, requirements[name], outcome, moving[name])
        return resolved

    def _entry_to_update(self, name: str, requirement: Requirement) -> LockEntry | None:
        """Returns a skill's entry, if that is being updated and has a pin which follows this requirement."""
        old = self._satisfied_entry(name) if name in self._goal.update else None
        return old if old and old.revision and old.ref == redact(requirement.ref) else None

    def _version(self, entry: LockEntry | None) -> PinnedVersion | None:
        return locked_version(self._session, entry) if entry else None

    def _request(self, requirement: Requirement) -> Request:
        return Request(self._session.reference(requirement.ref), None, requirement.allow_hidden_text)

    def _lock_outcome(
        self, name: str, requirement: Requirement, outcome: Outcome | SkillError, old: LockEntry | None
    ) -> ResolvedSkill:
        """Writes what `advance` decided into a lock entry. `old` is the entry that it started from."""
        if isinstance(outcome, SkillError):
            raise outcome
        if isinstance(outcome, Gone):
            return self._keep_deleted(self._old_lock[name], requirement, outcome.successor)
        if isinstance(outcome, Relocated):
            return self._relocate(self._old_lock[name], requirement, outcome)
        latest = outcome.latest
        entry = self._entry(name, requirement, latest, self._workspace.portable(latest.source_ref, requirement.ref))
        is_same_source = old and old.has_same_source(entry, self._workspace)
        if old and is_same_source and (old.revision, old.via) != (entry.revision, entry.via):
            if latest.tag and not entry.via and old.tag == entry.tag:
                self._library.warn(
                    f"The tag {latest.tag} in {old.source_ref} has moved "
                    f"from {short(old.revision)} to {short(latest.revision)}. Tags should not move."
                )
            if isinstance(outcome, Unchanged):
                entry = entry._replace(revision=old.revision, via=old.via, tag=old.tag)
        reason = outcome.reason if isinstance(outcome, Moved) else None
        return ResolvedSkill(entry, latest, is_fresh=True, reason=reason)

    def _lock_latest(
        self, name: str, requirement: Requirement, latest: Fetched, old: LockEntry | None
    ) -> ResolvedSkill:
        """Locks a skill that is fetched already. The pin of `old`, which has the same requirement, may stay."""
        return self._lock_outcome(name, requirement, compare(self._library, self._version(old), latest), old)

    def _relocate(self, old: LockEntry, requirement: Requirement, relocated: Relocated) -> ResolvedSkill:
        """Locks a skill at its new path, which skills.toml must name from now on. Of several, the user chooses."""
        address = old.named_source
        source = self._session.reference(requirement.ref).source
        if source and source.typed_url and "#" in requirement.ref:
            address = requirement.ref.partition("#")[0]  # With its login, which the lock leaves out.
        if len(relocated.paths) > 1:
            choices = [redact(format_reference(old.named_source, path, relocated.rev)) for path in relocated.paths]
            commands = [self._workspace.command("add", choice, "--as", old.name, "--force") for choice in choices]
            message = f"{old.subpath} has moved, and {len(choices)} skills in {old.named_source} have its name."
            raise SkillError(Code.AMBIGUOUS, message, "\n  ".join(["Choose one:", *commands]), choices=choices)
        moved = requirement._replace(ref=format_reference(address, relocated.paths[0], relocated.rev))
        latest = self._session.fetch(self._request(moved))
        return self._lock_latest(old.name, moved, latest, old)._replace(new_ref=moved.ref)

    def _keep_deleted(self, old: LockEntry, requirement: Requirement, successor: Fetched | None) -> ResolvedSkill:
        """Keeps the pin of a skill that its source has no more, and says so. `successor` is what has its path now."""
        request = self._session.request(old, allow_hidden_text=requirement.allow_hidden_text)
        pinned = self._session.fetch(request)
        if not self._check.matches_entry(old.name, pinned):
            raise stale_error(self._workspace, [old.name])
        going = lockfile.with_dependents(lockfile.dependents(self._old_lock), [old.name])
        remove = self._workspace.command("remove", *sorted(self._requirements.keys() & going))
        instead = ""
        if successor and successor.package.subpath == old.subpath:
            instead = f": {old.subpath} now holds {successor.name}"
        self._library.warn(
            f"{old.name} is no longer in {old.source_ref}{instead}. "
            f"It stays at {short(old.revision)}. To drop it, run {remove}."
        )
        return self._keep_pin(old.name, requirement, pinned)

    def _requirements_but(self, names: Collection[str]) -> dict[str, Requirement]:
        return {name: requirement for name, requirement in self._requirements.items() if name not in names}

    def _satisfied_entry(self, name: str) -> LockEntry | None:
        return self._old_lock[name] if name in self._satisfied else None

    def _declared_dependencies(self, resolved: ResolvedSkills, skill: ResolvedSkill) -> list[Dependency]:
        """Returns a skill's own dependencies, and those of the bundle that it was taken out of."""
        if skill.entry.no_deps:
            return []
        package = skill.fetched.package
        names = needs(package, skill.fetched.read, self._library.settings.limits)
        own = [package.dependency(name) for name in names]
        if not skill.is_fresh:
            # A pin that stays gains no dependency, so its bundle is read only if the lock has more than its own.
            explained = {
                _providing_skill(resolved, declared, skill) or self._dependency_name(declared, skill)
                for declared in own
            }
            if explained.issuperset(self._old_lock[skill.entry.name].dependencies):
                return own
        return [*own, *map(Dependency, self._bundle_dependencies(skill.fetched))]

    def _bundle_dependencies(self, fetched: Fetched) -> Sequence[str]:
        from canarchy_skills.library.bundles import bundle_dependencies  # An idle sync reads no format.

        return bundle_dependencies(self._library, fetched)

    def _dependency_name(self, declared: Dependency, dependent: ResolvedSkill) -> str:
        """Returns the name to install a dependency under. While its dependent's pin stays, so does a legacy slug."""
        if not dependent.is_fresh and legacy_slug(declared.name) in self._old_lock[dependent.entry.name].dependencies:
            return legacy_slug(declared.name)
        return slug(declared.name)

    def _resolve_dependency(self, name: str, declared: Dependency, dependent: ResolvedSkill) -> ResolvedSkill | None:
        """Keeps a dependency's pin, unless it is new, or came from beside a dependent that has moved.

        Returns None if its own lookup failed.
        """
        allowed = dependent.entry.allow_hidden_text
        old = self._satisfied_entry(name)
        moves_along = dependent.is_fresh and self._was_locked_beside(name, dependent.entry.name)
        if old and not moves_along:
            requirement = Requirement(old.ref, allow_hidden_text=allowed)
            if name in self._goal.update:
                return self._look_up({name: requirement}).get(name)
            pinned = self._session.fetch(self._session.request(old, allow_hidden_text=allowed))
            if pinned.package.kind.namespace == declared.namespace and self._check.matches_entry(name, pinned):
                return self._keep_pin(name, requirement, pinned)
        if self._is_falling_back:
            message = f"{dependent.entry.name} would move {name}, which a skipped skill depends on too."
            hint = f"{self._workspace.command('update', dependent.entry.name)} moves them all the same."
            raise SkillError(Code.CONFLICT, message, hint)
        if self._goal.frozen:
            raise stale_error(self._workspace, [name])
        if name in self._recorded_dependencies and not moves_along:
            requirement = Requirement(self._recorded_dependencies[name], allow_hidden_text=allowed)
            return self._look_up({name: requirement}).get(name)
        found = self._find_beside(declared, dependent)
        if not found and old and moves_along and dependent.entry.name in self._goal.update:
            return self._keep_deleted(old, Requirement(old.ref, allow_hidden_text=allowed), None)
        ref, latest = found or self._find_in_providers(declared, dependent)
        requirement = Requirement(ref, allow_hidden_text=allowed)
        if old and old.ref != requirement.ref:
            old = None
        return self._lock_latest(name, requirement, latest, old)

    def _was_locked_beside(self, name: str, dependent_name: str) -> bool:
        """Whether the old lock has this dependency from the source of this dependent."""
        dependency = self._old_lock.get(name)
        dependent = self._old_lock.get(dependent_name)
        if not dependency or not dependent:
            return False
        sources = {self._session.pin(entry).source.identity for entry in (dependency, dependent)}
        return name in dependent.dependencies and len(sources) == 1

    def _find_beside(self, declared: Dependency, dependent: ResolvedSkill) -> tuple[str, Fetched] | None:
        """Returns a dependency's reference and skill, if its dependent's own commit has it."""
        if declared.is_from_elsewhere:
            return None
        revision = dependent.fetched.revision
        commit = Revision.of(revision) if is_commit_id(revision) else None
        beside = self._fetch_by_name(declared, dependent, dependent.fetched.source, commit)
        if not beside:
            return None
        self._session.require_approved(beside)
        followed = self._followed_revision(dependent) if commit else None
        tag = dependent.fetched.tag if dependent.is_fresh else dependent.entry.tag
        text = format_reference(dependent.entry.source_ref, beside.parsed_pin.start.path, followed)
        return text, replace(beside, requested=followed, tag=tag)

    def _find_in_providers(self, declared: Dependency, dependent: ResolvedSkill) -> tuple[str, Fetched]:
        """Returns the reference and skill that the active providers have for a dependency."""
        provided = self._fetch_by_name(declared, dependent)
        if provided:
            start = provided.parsed_pin.start
            address = self._workspace.portable(start.source.address, "")
            return format_reference(address, start.path, provided.requested), provided
        hint = "Add it to the project first, add a provider that has it, or pass --no-deps."
        raise _missing_error(declared, dependent, hint)

    def _followed_revision(self, skill: ResolvedSkill) -> Revision | None:
        """Returns the branch or tag that a skill follows, which the dependencies beside it follow too."""
        if skill.entry.via:  # Its own source has only the commit that the superproject records.
            return Revision.of(skill.fetched.revision if skill.is_fresh else skill.entry.revision)
        return skill.fetched.requested if skill.is_fresh else self._workspace.parse(skill.entry.ref).rev

    def _fetch_by_name(
        self, declared: Dependency, dependent: ResolvedSkill, source: Source | None = None, rev: Revision | None = None
    ) -> Fetched | None:
        """Returns the package with a dependency's name in a source, or else in the providers. None if there is none."""
        name = slug(declared.name)
        if not is_name(name):
            return None
        ref = Reference(declared.name, source, skill=name, rev=rev)
        if declared.namespace == PLUGINS:
            ref = ref._replace(skill=declared.folder if source else None, plugin=declared.name)
        try:
            [fetched] = fetch_all(self._library, [Request(ref, None, dependent.entry.allow_hidden_text)])
        except SkillError as error:
            if error.code == Code.NOT_FOUND:
                return None
            raise error.with_hint(f"{dependent.entry.name} depends on {ref.text}.") from None
        if fetched.package.kind.namespace != declared.namespace:
            return None
        return fetched if name in lookup_names(fetched.name, fetched.package.subpath) else None

    def _keep_pin(self, name: str, requirement: Requirement, pinned: Fetched) -> ResolvedSkill:
        entry = self._entry(name, requirement, pinned, self._old_lock[name].source_ref)
        return ResolvedSkill(entry._replace(tag=self._old_lock[name].tag), pinned, is_fresh=False)

    def _entry(self, name: str, requirement: Requirement, fetched: Fetched, source_ref: str) -> LockEntry:
        """Returns the lock entry for a fetched skill, as yet without its dependencies or its patch."""
        entry = LockEntry(
            name=name,
            ref=redact(requirement.ref),
            source_ref=source_ref,
            subpath=fetched.package.subpath,
            no_deps=requirement.no_deps,
            allow_hidden_text=requirement.allow_hidden_text,
        )
        requested = fetched.requested
        if is_range(requested) and fetched.tag and fetched.tag != str(requested):
            entry = entry._replace(tag=fetched.tag)
        if fetched.parsed_pin.via:
            start = fetched.parsed_pin.start
            address = self._workspace.portable(start.source.address, requirement.ref)
            entry = entry._replace(via=format_pin(address, start.subpath, start.revision))
        if fetched.source.kind == "folder" and self._workspace.contains(fetched.source):
            return entry  # The project's own folder is read again each time, so it gets no revision or digest.
        return with_description(entry._replace(revision=fetched.revision, sha256=fetched.sha256), fetched.package)


def _providing_skill(resolved: ResolvedSkills, declared: Dependency, dependent: ResolvedSkill) -> str | None:
    """Returns the skill that meets a dependency: by its installed name, by its own name, or by a member's."""
    dependency = slug(declared.name)
    if declared.namespace != SKILLS:
        for name in sorted(resolved):
            fetched = resolved[name].fetched
            if fetched.package.kind.namespace == declared.namespace and dependency in (name, slug(fetched.name)):
                return name
        if dependency in resolved:
            raise _missing_error(
                declared, dependent, "A skill has that plugin's name. Add the plugin first, with --as."
            )
        return None
    if dependency in resolved:
        return dependency
    for name in sorted(resolved):
        skill = resolved[name].fetched.package
        if dependency == slug(skill.name) or dependency in skill.members:
            return name
    return None


def _missing_error(declared: Dependency, dependent: ResolvedSkill, hint: str) -> SkillError:
    message = f"{dependent.entry.name} depends on {declared.name}, which is not available."
    return SkillError(
        Code.DEPENDENCY_MISSING, message, hint, dependency=declared.name, required_by=dependent.entry.name
    )
