"""The lock's pins, for commands that use them without installing, such as `load`, `audit` and `cache export`."""

from __future__ import annotations

from collections.abc import Sequence

from canarchy_skills.library.fetch import Request
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, Failures, SkillError, unwrap
from canarchy_skills.model.paths import slug
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.project import lock_check
from canarchy_skills.project.commands.listing import Installed, matching
from canarchy_skills.project.commands.names import installed_name
from canarchy_skills.project.failures import raise_if_any
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.session import ProjectSession


def named(
    session: ProjectSession, words: Sequence[str] | None = None, *, with_dependencies: bool = False
) -> dict[str, Request]:
    """Returns the requests for the skills with these names, or for all that are locked or linked."""
    state = session.state
    names = state.in_use
    if words is not None:
        names = [slug(word) if slug(word) in state.links else installed_name(session, word) for word in words]
        if absent := [name for name in names if name not in state.in_use]:
            hint = f"Run {session.workspace.command('sync')}."
            raise SkillError(Code.NOT_INSTALLED, f"{absent[0]} is not installed yet.", hint)
    if with_dependencies:
        names = list(dict.fromkeys([*names, *lockfile.reachable(state.lock, names)]))
    requests, failures = in_use(session, names)
    raise_if_any(failures.values())
    return requests


def in_use(session: ProjectSession, names: Sequence[str]) -> tuple[dict[str, Request], Failures[str]]:
    """Like `_checked`, except that a linked skill is read from its author's folder."""
    links = session.state.links
    requests, failures = _checked(session, [name for name in names if name not in links])
    requests |= {name: session.link_request(link) for name, link in links.items()}
    return {name: requests[name] for name in names if name in requests}, failures


def to_export(session: ProjectSession) -> list[Request]:
    """Returns every pin but those of the project's own folders. Patches travel with the project's files."""
    state = session.state
    state.require_manifest()
    own_folders = {name for name, entry in state.lock.items() if not entry.revision}
    requests, failures = _checked(session, sorted({*state.lock, *state.manifest.skills} - own_folders))
    raise_if_any(failures.values())
    return [request._replace(patch=None) for request in requests.values()]


def _checked(session: ProjectSession, names: Sequence[str]) -> tuple[dict[str, Request], Failures[str]]:
    """Returns the request for each pin that satisfies skills.toml and has an approved source, and the failures."""
    failures = lock_check.check(session, names)
    requests = _requests(session, names, failures)
    session.approvals.require_approval(request.ref.source for request in requests.values())
    return requests, failures


def available(session: ProjectSession, names: Sequence[str]) -> tuple[dict[str, Fetched], Failures[str]]:
    """Fetches these skills in one batch. One that is stale, unapproved or unavailable is a failure of its own."""
    links = session.state.links
    locked = [name for name in names if name not in links]
    stale, failures = lock_check.stale_and_unchecked(session, locked)
    failures |= {name: lockfile.stale_error(session.workspace, [name]) for name in stale}
    skills, unfetched = session.fetch_all(_requests(session, locked, failures))
    for name in (name for name in names if name in links):
        with failures.catching(name):
            skills[name] = unwrap(session.linked(links[name]))
    return dict(sorted(skills.items())), Failures(failures | unfetched)


def _requests(session: ProjectSession, names: Sequence[str], failures: Failures[str]) -> dict[str, Request]:
    """Returns the request for each skill that has not failed. A stale patch is added to `failures`."""
    entries = {name: session.state.lock[name] for name in names if name not in failures}
    return failures.map(session.patched_request, entries)


def refused_by_policy(session: ProjectSession) -> set[str]:
    """Warns of each locked skill that the policy refuses, and returns their names."""
    if session.library.policy.is_empty:
        return set()
    refused = set()
    for name, entry in sorted(session.state.lock.items()):
        if error := session.refusal(entry):
            going = sorted(session.state.with_dependents([name]))
            remove = session.workspace.command("remove", *going)
            kind = MessageKind("skills are refused by the policy", f"Run {session.workspace.command('verify')}.")
            session.warn(KindedWarning(f"{name}: {error.message} Run {remove} to uninstall it.", kind, name))
            refused.add(name)
    return refused


def usable(session: ProjectSession, query: str = "") -> list[Installed]:
    """Returns the skills that an agent may be offered: those that match `query`, are enabled, and are not refused."""
    refused = refused_by_policy(session)
    return [row for row in matching(session, query) if row.enabled and row.name not in refused]
