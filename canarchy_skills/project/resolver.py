"""Resolves skills.toml into a lock, keeping each pin that still satisfies its requirement."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from canarchy_skills.library.fetch import Request
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError, unwrap
from canarchy_skills.model.revision import is_range, short
from canarchy_skills.model.warnings import NAMES, KindedWarning, MessageKind
from canarchy_skills.project import lock_check
from canarchy_skills.project.dependencies import Need, find_beside, find_in_providers, needs_of
from canarchy_skills.project.failures import SkillFailure
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import LockEntry, stale_error
from canarchy_skills.project.files.manifest import Requirement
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
from canarchy_skills.references.reference import format_reference
from canarchy_skills.updates.advance import Gone, Moved, Outcome, Relocated, Tracked, Unchanged, advance, compare
from canarchy_skills.updates.change import PinnedVersion

_Result = tuple[ResolvedSkills, list[SkillFailure]]


class Resolver:
    """Resolves one goal. A skill is resolved once as the goal asks and, if its update fails, once at its pin."""

    def __init__(self, session: ProjectSession, goal: Goal) -> None:
        self._session = session
        self._state = session.state
        self._workspace = session.workspace
        self._old_lock = session.state.lock
        self._goal = goal
        self._requirements = goal.manifest.skills
        self._is_falling_back = False
        self._may_stay = self._requirements_but({*goal.added, *goal.skipped})
        satisfied, self._failures = lock_check.satisfied_entries(session, self._may_stay, moving=goal.added)
        self._satisfied = {name: self._old_lock[name] for name in satisfied}
        """The old entries whose source and commit skills.toml still allows."""

    def resolve(self) -> _Result:
        """Returns the required skills and their dependencies, and a failure for each that cannot be resolved."""
        wanted = self._unaffected(self._may_stay)
        required = self._keep_pins([name for name in wanted if name not in self._goal.update])
        required |= self._look_up({name: self._requirements[name] for name in self._unaffected(wanted, required)})
        for name, latest in self._goal.added.items():
            with self._failures.catching(name):
                required[name] = self._lock_latest(name, self._requirements[name], latest, self._satisfied.get(name))
        return self._with_dependencies(self._with_patches(required), {})

    def fall_back(self, pruned: Resolution) -> _Result:
        """Fills the gaps that pruning has left with pins from the lock. Nothing is looked up."""
        self._goal = self._goal._replace(update=(), skipped=pruned.skipped, frozen=True)
        self._is_falling_back = True
        self._failures.clear()
        wanted = self._requirements_but({*pruned.skills, *pruned.skipped})
        required = self._keep_pins(wanted)
        for name in self._unaffected(wanted, required):
            self._failures[name] = stale_error(self._workspace, [name])
        return self._with_dependencies(self._with_patches(required), pruned.skills)

    def _requirements_but(self, names: Collection[str]) -> dict[str, Requirement]:
        return {name: requirement for name, requirement in self._requirements.items() if name not in names}

    def _unaffected(self, names: Iterable[str], done: Collection[str] = ()) -> list[str]:
        """Returns the names that are not `done`, have not failed, and depend on nothing that has."""
        affected = set(self._state.with_dependents(self._failures))
        return [name for name in names if name not in affected and name not in done]

    def _keep_pins(self, names: Iterable[str]) -> dict[str, ResolvedSkill]:
        """Resolves those of these required skills whose pins still satisfy skills.toml."""
        staying = [name for name in names if name in self._satisfied]
        pinned = self._fetch_pins(staying)
        resolved = {}
        for name in self._unaffected(staying):
            with self._failures.catching(name):
                if lock_check.matches_requirement(self._session, name, self._requirements[name], pinned[name]):
                    resolved[name] = self._keep_pin(name, self._requirements[name], pinned[name])
        return resolved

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
        self._failures |= failures
        return pinned

    def _look_up(self, requirements: Mapping[str, Requirement]) -> dict[str, ResolvedSkill]:
        """Locks what these requirements mean today, less those that fail."""
        if self._goal.frozen and requirements:
            raise stale_error(self._workspace, sorted(requirements))
        tracked = {}
        for name, requirement in requirements.items():
            old = self._entry_to_update(name, requirement)
            tracked[name] = Tracked(name, self._version(old), self._request(requirement))
        resolved = {}
        for name, outcome in advance(self._session.library, tracked, self._session.fetch_each).items():
            with self._failures.catching(name):
                resolved[name] = self._lock_outcome(name, requirements[name], unwrap(outcome))
        return resolved

    def _entry_to_update(self, name: str, requirement: Requirement) -> LockEntry | None:
        """Returns a skill's entry, if that is being updated and has a pin which follows this requirement."""
        old = self._satisfied.get(name) if name in self._goal.update else None
        return old if old and old.revision and old.ref == redact(requirement.ref) else None

    def _version(self, entry: LockEntry | None) -> PinnedVersion | None:
        return locked_version(self._session, entry) if entry else None

    def _request(self, requirement: Requirement) -> Request:
        return Request(self._session.reference(requirement.ref), None, requirement.allow_hidden_text)

    def _lock_outcome(self, name: str, requirement: Requirement, outcome: Outcome) -> ResolvedSkill:
        """Locks a skill as `advance` has decided."""
        if isinstance(outcome, Gone):
            return self._keep_deleted(self._old_lock[name], requirement, outcome.successor)
        if isinstance(outcome, Relocated):
            return self._relocate(self._old_lock[name], requirement, outcome)
        return self._lock(name, requirement, outcome, self._entry_to_update(name, requirement))

    def _lock_latest(
        self, name: str, requirement: Requirement, latest: Fetched, old: LockEntry | None
    ) -> ResolvedSkill:
        """Locks a skill that is fetched already. The pin of `old`, which has the same requirement, may stay."""
        return self._lock(name, requirement, compare(self._session.library, self._version(old), latest), old)

    def _lock(
        self, name: str, requirement: Requirement, outcome: Unchanged | Moved, old: LockEntry | None
    ) -> ResolvedSkill:
        """Locks the latest version or, if that is unchanged, the revision of `old`."""
        latest = outcome.latest
        if requirement.is_followed:
            self._require_followed(name, latest)
        entry = self._entry(name, requirement, latest, self._workspace.portable(latest.source_ref, requirement.ref))
        if old and old.has_same_source(entry, self._workspace):
            if latest.tag and not latest.parsed_pin.route and old.tag == entry.tag and old.revision != entry.revision:
                self._session.warn(
                    f"The tag {latest.tag} in {old.source_ref} has moved "
                    f"from {short(old.revision)} to {short(latest.revision)}. Tags should not move."
                )
            if isinstance(outcome, Unchanged):
                entry = entry.at_revisions_of(old)
        reason = outcome.reason if isinstance(outcome, Moved) else None
        return ResolvedSkill(entry, latest, is_fresh=True, reason=reason)

    def _require_followed(self, name: str, latest: Fetched) -> None:
        """Raises unless a followed source has this skill under this name. Only a new listing can say where it went."""
        is_covered = self._goal.manifest.follow_of(latest.parsed_pin.following(None).text)
        if not is_covered or not lock_check.is_followable(name, latest):
            message = f"{latest.pin} is not a skill that a followed source offers as {name}."
            hint = f"Run {self._workspace.command('update', name)} to look for it again."
            raise SkillError(Code.CONFLICT, message, hint)

    def _relocate(self, old: LockEntry, requirement: Requirement, relocated: Relocated) -> ResolvedSkill:
        """Locks a skill at its new path, which skills.toml must name from now on. Of several, the user chooses."""
        address = old.named_source
        source = self._session.reference(requirement.ref).source
        if source and source.typed_url and "#" in requirement.ref:
            address = requirement.ref.partition("#")[0]  # With its credentials, which the lock leaves out.
        if len(relocated.paths) > 1:
            choices = [redact(format_reference(old.named_source, path, relocated.rev)) for path in relocated.paths]
            to_type = map(self._workspace.to_type, choices)
            commands = [self._workspace.command("add", choice, "--as", old.name, "--force") for choice in to_type]
            message = f"{old.subpath} has moved, and {len(choices)} skills in {old.named_source} have its name."
            raise SkillError(Code.AMBIGUOUS, message, "\n  ".join(["Choose one:", *commands]), choices=choices)
        moved = requirement._replace(ref=format_reference(address, relocated.paths[0], relocated.rev))
        latest = self._session.fetch(self._request(moved))
        return self._lock_latest(old.name, moved, latest, old)._replace(new_ref=moved.ref)

    def _keep_deleted(self, old: LockEntry, requirement: Requirement, successor: Fetched | None) -> ResolvedSkill:
        """Keeps the pin of a skill that its source has no more, and says so. `successor` is what has its path now."""
        request = self._session.request(old, allow_hidden_text=requirement.allow_hidden_text)
        pinned = self._session.fetch(request)
        if not lock_check.matches_entry(self._session, old.name, pinned):
            raise stale_error(self._workspace, [old.name])
        going = self._state.with_dependents([old.name])
        remove = self._workspace.command("remove", *sorted(self._requirements.keys() & going))
        instead = ""
        if successor and successor.package.subpath == old.subpath:
            instead = f": {old.subpath} now has {successor.name}"
        text = (
            f"{old.name} is no longer in {old.source_ref}{instead}. "
            f"It stays at {short(old.revision)}. To drop it, run {remove}."
        )
        hint = f"To drop them, run {self._workspace.command('remove', NAMES)}."
        kind = MessageKind("skills are gone from their sources, and stay at their pins", hint)
        is_removable_alone = self._requirements.keys() & going == {old.name}
        self._session.warn(KindedWarning(text, kind, old.name) if is_removable_alone else text)
        return self._keep_pin(old.name, requirement, pinned)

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
            followed=requirement.is_followed,
            no_deps=requirement.no_deps,
            allow_hidden_text=requirement.allow_hidden_text,
        )
        requested = fetched.requested
        if is_range(requested) and fetched.tag and fetched.tag != str(requested):
            entry = entry._replace(tag=fetched.tag)
        if fetched.parsed_pin.route:
            start = fetched.parsed_pin.start
            entry = entry.with_start(self._workspace.portable(start.source.address, requirement.ref), start)
        if fetched.source.kind == "folder" and self._workspace.contains(fetched.source):
            return entry  # The project's own folder is read again each time, so it gets no revision or digest.
        return with_description(entry._replace(revision=fetched.revision, sha256=fetched.sha256), fetched.package)

    def _with_patches(self, required: ResolvedSkills) -> ResolvedSkills:
        patched = dict(required)
        for name in required:
            if self._requirements[name].patch:
                from canarchy_skills.project.patches import with_patch  # Most projects have none.

                with self._failures.catching(name):
                    patched[name] = with_patch(self._session, self._goal, required[name])
        return {name: patched[name] for name in self._unaffected(patched)}

    def _with_dependencies(self, required: ResolvedSkills, earlier: ResolvedSkills) -> _Result:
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
                resolved[name] = self._meet_needs(resolved[name], resolved, stack)
            except SkillError as error:
                if error.code == Code.LOCK_STALE:
                    raise
                errors[name] = error
        # A dependency whose own needs cannot be met is the failure of the required skills that lead to it.
        required_by = lockfile.dependents(to_lock(resolved))
        failures = list(self._failures.items())
        for name in errors:
            dependents = lockfile.with_dependents(required_by, [name], up_to=self._requirements)
            failures += [(root, errors[name]) for root in dependents if root in self._requirements]
        return resolved, failures

    def _meet_needs(self, skill: ResolvedSkill, resolved: dict[str, ResolvedSkill], new: list[str]) -> ResolvedSkill:
        """Returns a skill with its dependencies in its entry. Those that `resolved` lacks go there, and in `new`."""
        names = set()
        for need in needs_of(self._session, skill, resolved):
            name = need.installed_name(resolved, self._old_lock)
            if name not in resolved and (dependency := self._resolve_dependency(name, need)):
                resolved[name] = dependency
                new.append(name)
            if name in resolved and resolved[name].fetched.package.is_mcp_connector:
                raise need.missing_error("It is an MCP connector, which its host application must set up.")
            names.add(name)
        names.discard(skill.entry.name)
        return skill._replace(entry=skill.entry._replace(dependencies=tuple(sorted(names))))

    def _resolve_dependency(self, name: str, need: Need) -> ResolvedSkill | None:
        """Keeps a dependency's pin, unless it is new, or came from beside a dependent that has moved.

        Returns None if the dependency has a failure of its own.
        """
        if name in self._requirements and name in self._satisfied and self._goal.update:
            return None  # It may yet fall back on its pin.
        if name in self._requirements or name in self._goal.skipped:
            raise need.missing_error(f"Fix {name} first.")
        if name in self._failures:
            return None
        dependent = need.dependent.entry
        old = self._satisfied.get(name)
        moves_along = need.dependent.is_fresh and (bool(need.found) or self._was_locked_beside(name, dependent.name))
        if old and not moves_along:
            if name in self._goal.update:
                return self._look_up({name: need.requirement(old.ref)}).get(name)
            pinned = self._session.fetch(self._session.request(old, allow_hidden_text=dependent.allow_hidden_text))
            is_same_kind = pinned.package.kind.namespace == need.declared.namespace
            if is_same_kind and lock_check.matches_entry(self._session, name, pinned):
                return self._keep_pin(name, need.requirement(old.ref), pinned)
        if self._is_falling_back:
            message = f"{dependent.name} would move {name}, which a skipped skill depends on too."
            hint = f"Run {self._workspace.command('update', dependent.name)} to move them anyway."
            raise SkillError(Code.CONFLICT, message, hint).amended(subject=dependent.name)
        if self._goal.frozen:
            raise stale_error(self._workspace, [name])
        if not moves_along and (recorded := self._state.manifest.dependencies.get(name)):
            return self._look_up({name: need.requirement(recorded)}).get(name)
        found = find_beside(self._session, need)
        if not found and old and moves_along and dependent.name in self._goal.update:
            return self._keep_deleted(old, need.requirement(old.ref), None)
        ref, latest = found or find_in_providers(self._session, need)
        return self._lock_latest(name, need.requirement(ref), latest, old if old and old.ref == ref else None)

    def _was_locked_beside(self, name: str, dependent_name: str) -> bool:
        """Whether the old lock has this dependency from the source of this dependent."""
        dependency = self._old_lock.get(name)
        dependent = self._old_lock.get(dependent_name)
        if not dependency or not dependent:
            return False
        return name in dependent.dependencies and dependency.has_same_source(dependent, self._workspace)
