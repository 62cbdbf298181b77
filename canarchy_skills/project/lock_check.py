"""Checks that the lock satisfies skills.toml. People review that file, and only skim the lock.

An entry must have the right source and commit, which its text shows, and pin the right skill, which may take a fetch.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from canarchy_skills.config import Settings
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, Failures, HttpStatusError, PluginRenamed, SkillError
from canarchy_skills.model.package import SKILLS, is_internal
from canarchy_skills.model.paths import legacy_slug, normalized, slug
from canarchy_skills.model.revision import Revision, is_commit_id
from canarchy_skills.model.source import STARTER
from canarchy_skills.project.failures import raise_if_any
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock, LockEntry, stale_error
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.paths import from_root, spells_out
from canarchy_skills.references.pin import Pin
from canarchy_skills.references.reference import Reference, parse


def require(session: ProjectSession, names: Collection[str]) -> None:
    """Raises unless these entries satisfy skills.toml. It is for commands that use pins without resolving."""
    raise_if_any(check(session, names).values())


def check(session: ProjectSession, names: Collection[str]) -> Failures[str]:
    """Raises if any of these entries is stale. Returns a failure for each that could not be checked."""
    stale, failures = stale_and_unchecked(session, names)
    if stale:
        raise stale_error(session.workspace, stale)
    return failures


def stale_and_unchecked(session: ProjectSession, names: Collection[str]) -> tuple[list[str], Failures[str]]:
    """Returns the entries that do not satisfy skills.toml, and a failure for each that could not be checked."""
    state = session.state
    skills = state.manifest.skills
    roots = {name: skills[name] for name in state.with_dependents(names, up_to=skills) if name in skills}
    satisfied, unchecked = satisfied_entries(session, roots)
    # An entry that could not be checked cannot vouch for its dependencies.
    failures = Failures[str]()
    for dependent, error in unchecked.items():
        reached = lockfile.reachable(state.lock, [dependent], without=satisfied)
        failures |= {name: error for name in reached if name in names}
    stale = set(names) - satisfied - failures.keys()

    to_fetch = [name for name in names if name in satisfied and not _is_spelled_out(session, name)]
    requests = {name: session.request(state.lock[name], allow_hidden_text=True) for name in to_fetch}
    pinned, unfetched = session.fetch_all(requests)
    stale.update(name for name, fetched in pinned.items() if not matches_entry(session, name, fetched))
    return sorted(stale), Failures(failures | unfetched)


def require_unchanged(state: State, new: Lock) -> None:
    """Raises if `new` differs from the lock, other than in how an earlier release listed members."""
    changed = state.lock.keys() ^ new.keys()
    for name in state.lock.keys() & new.keys():
        old = state.lock[name]
        entry = new[name]
        if old != entry and not _is_from_earlier_release(old, entry):
            changed.add(name)
    changed |= state.manifest.listed ^ {follow.label for follow in state.manifest.follows}
    if changed:
        raise stale_error(state.workspace, sorted(changed))


def _is_from_earlier_release(old: LockEntry, entry: LockEntry) -> bool:
    """Whether `old` is `entry` with fewer of a plugin's members, or with its members under legacy slugs."""
    fewer = tuple(member for member in entry.members if member in old.members or entry.kind.claims_folder)
    legacy = tuple(dict.fromkeys(map(legacy_slug, entry.members)))
    return old in (entry._replace(members=fewer), entry._replace(members=legacy))


def dependencies_to_record(workspace: Workspace, required: Collection[str], lock: Lock) -> dict[str, str]:
    """Returns the dependencies that skills.toml must name, as nothing else in it justifies their source."""
    refs = {}
    for dependent in lock.values():
        for name in dependent.dependencies:
            entry = lock[name]
            if name not in required and entry.source_ref != STARTER and not _is_beside(workspace, entry, dependent):
                refs[name] = entry.ref
    return refs


# The source and the commit


def satisfied_entries(
    session: ProjectSession, requirements: Mapping[str, Requirement], moving: Collection[str] = ()
) -> tuple[set[str], Failures[str]]:
    """Returns the entries that these requirements reach, and whose source and commit skills.toml allows.

    The skills in `moving` are about to get new pins. Their dependencies count as reached, but being in the
    same source as one of them does not satisfy a dependency. An entry that cannot be checked is a failure.
    """
    lock = session.state.lock
    reached = set(lockfile.reachable(lock, [*requirements, *moving])).difference(moving)
    written = dict(session.state.manifest.dependencies)
    written.update({name: requirement.ref for name, requirement in requirements.items()})
    queue = [name for name in reached if name in written or lock[name].source_ref == STARTER]
    satisfied = set()
    failures = Failures[str]()
    seen = set(queue)
    for name in queue:
        entry = lock[name]
        with failures.catching(name):
            if _has_source_and_commit(session, entry, written.get(name, entry.ref)):
                satisfied.add(name)
                unseen = reached.intersection(entry.dependencies) - seen
                beside = [other for other in unseen if _is_beside(session.workspace, lock[other], entry)]
                seen.update(beside)
                queue += beside
    return satisfied, failures


def _has_source_and_commit(session: ProjectSession, entry: LockEntry, written: str) -> bool:
    """Whether the entry's pin is one that the reference `written` could have led to."""
    if entry.ref != written and entry.ref != redact(written):
        return False
    ref = session.reference(written)
    is_raw_file = bool(ref.tail) and written == entry.named_source  # Its address was locked as that one file.
    is_allowed = is_raw_file or (_allows_source(session, ref, entry) and _allows_revision(session, ref, entry))
    return is_allowed and _has_true_route(session, session.pin(entry))


def _allows_source(session: ProjectSession, ref: Reference, entry: LockEntry) -> bool:
    """Whether the entry's route starts in the source of `ref`. A catalog may lead anywhere."""
    source = (_provider_source(session.library.settings, ref.provider) or ref).source
    if not source or source.kind == "catalog" or source.identity == session.pin(entry).start.source.identity:
        return True
    if ref.provider:
        session.warn(
            f"{ref.provider} is {source.address} here, and {entry.name} is locked to {entry.named_source}. "
            "Write the full source in skills.toml, so that every machine agrees."
        )
    return False


def _allows_revision(session: ProjectSession, ref: Reference, entry: LockEntry) -> bool:
    """Whether the entry's route starts at a revision that `ref` allows. A branch or a tag allows any."""
    rev = _revision_in(ref)
    if not rev:
        return True
    start = session.pin(entry).start
    if not start.revision or rev.text == start.revision or rev.abbreviates(start.revision):
        return True
    if rev.is_exact:
        return False
    if rev.kind == "range":
        return _is_in_range(entry.tag, rev)
    if not rev.may_be_commit:
        return True
    # Only the host can tell the tag 2024 from a short id. It is asked once on each machine.
    session.approvals.require_approval([start.source])
    is_branch_or_tag = session.library.open(start.source).is_branch_or_tag(rev)
    if is_branch_or_tag is None:  # The host is unreachable, or has the name no more. The pin may still be good.
        return rev.text.isdecimal()
    return is_branch_or_tag


def _has_true_route(session: ProjectSession, pin: Pin) -> bool:
    """Whether the start of a pin's route does lead to the pin."""
    if not pin.route:
        return True
    from canarchy_skills.library.hops import follow_pin

    session.approvals.require_approval([pin.start.source])
    try:
        return str(follow_pin(session.library, pin.start)) == str(pin)
    except SkillError as error:
        if error.code in (Code.NOT_FOUND, Code.REVISION_NOT_FOUND) and not isinstance(error, HttpStatusError):
            return False
        raise


def _is_beside(workspace: Workspace, dependency: LockEntry, dependent: LockEntry) -> bool:
    """Whether a dependency is in its dependent's source and, if that was asked for by a commit id, in that commit."""
    if not dependency.has_same_source(dependent, workspace):
        return False
    rev = _revision_in(workspace.parse(dependent.ref))
    if dependent.has_route or (rev and rev.abbreviates(dependent.revision)):
        return dependency.revision == dependent.revision
    return True


def _provider_source(settings: Settings, name: str | None) -> Reference | None:
    provider = settings.providers.get(name or "")
    if not provider:
        return None
    return parse(provider.source, base=str(settings.config_file.parent))


def _revision_in(ref: Reference) -> Revision | None:
    """Returns what follows `@`, or the commit id in a browser's URL."""
    if ref.rev:
        return ref.rev
    first = (ref.tail or "").partition("/")[0]
    return Revision.of(first) if is_commit_id(first) else None


def _is_in_range(tag: str, rev: Revision) -> bool:
    """Whether a locked tag is in a range. There is none where a real branch or tag has the range's name."""
    if not tag:
        return not any(character in rev.text for character in "^~* ")  # Git allows none of these in a name.
    from canarchy_skills.formats.releases import is_in_range  # `packaging` is slow to import.

    return is_in_range(tag, rev.text)


# The skill


def matches_requirement(session: ProjectSession, name: str, requirement: Requirement, pinned: Fetched) -> bool:
    """Whether a pin gave the skill that the requirement for `name` means."""
    if requirement.is_followed and not is_followable(name, pinned):
        return False
    return all(is_skill_of(session.library, pinned, ref) for ref in _checkable(session, requirement.ref))


def matches_entry(session: ProjectSession, name: str, pinned: Fetched) -> bool:
    """Whether a pin gave the skill that skills.toml, or else a dependent, means by this installed name."""
    if requirement := session.state.manifest.skills.get(name):
        return matches_requirement(session, name, requirement, pinned)
    refs = _references_for(session, name)
    return all(is_skill_of(session.library, pinned, ref) or _was_renamed(session.library, pinned, ref) for ref in refs)


def _was_renamed(library: Session, pinned: Fetched, ref: Reference) -> bool:
    """Whether `ref` is the name by which a dependent knows a plugin, and the pinned marketplace has renamed that."""
    package = pinned.package
    if package.kind.claims_folder or ref.source or not ref.skill:
        return False
    from canarchy_skills.library.locate import locate

    folder = package.kind.dependency(ref.skill, package.subpath, package.metadata).folder
    by_old_name = pinned.parsed_pin._replace(route=()).reference._replace(skill=folder, plugin=ref.skill)
    error = locate(library, by_old_name).error
    return isinstance(error, PluginRenamed) and slug(error.renamed_to) == slug(pinned.name)


def is_followable(name: str, fetched: Fetched) -> bool:
    """Whether following a source could bring this package under this name."""
    package = fetched.package
    return package.kind.namespace == SKILLS and slug(package.name) == name and not is_internal(package.metadata)


def _is_spelled_out(session: ProjectSession, name: str) -> bool:
    """Whether the project's files alone show that an entry pins the right skill, so that it need not be fetched."""
    pin = session.pin(session.state.lock[name])
    if (requirement := session.state.manifest.skills.get(name)) and requirement.is_followed:
        return False  # Only the lock gives its path, so skills.toml cannot confirm it.
    return not pin.route and all(spells_out(ref, pin) for ref in _references_for(session, name))


def _references_for(session: ProjectSession, name: str) -> list[Reference]:
    """Returns the references that a lock entry must match."""
    manifest = session.state.manifest
    if name in manifest.skills:
        return _checkable(session, manifest.skills[name].ref)
    if name in manifest.dependencies:
        return _checkable(session, manifest.dependencies[name])
    return [session.workspace.parse(session.state.lock[name].ref), Reference(name, skill=name)]


def _checkable(session: ProjectSession, text: str) -> list[Reference]:
    """Returns the reference, with its path from the source's root. One that may lead anywhere gives none."""
    ref = session.workspace.parse(text)
    origin = ref if ref.source else _provider_source(session.library.settings, ref.provider)
    if not origin or not origin.source or origin.source.kind == "catalog":
        return []
    return [ref if ref.source else from_root(ref, normalized(origin.skill or ""))]


def is_skill_of(library: Session, pinned: Fetched, ref: Reference) -> bool:
    """Whether a pin gave the skill that `ref` names. Most references spell that out, and need no source opened."""
    if pinned.package.kind.claims_folder and not pinned.parsed_pin.route and spells_out(ref, pinned.parsed_pin):
        return True
    from canarchy_skills.library import locate

    return locate.means(library, ref, pinned)
