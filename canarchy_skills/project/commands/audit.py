"""`audit`: what a skill can do, and where its commit came from. It points at lines to read, and proves nothing safe."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import read_regular_file, walk
from canarchy_skills.install.generated import is_package
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.library.session import Session
from canarchy_skills.model.digest import File
from canarchy_skills.model.errors import Code, Fault, SkillError, disk_errors
from canarchy_skills.model.limits import MIB, Limits
from canarchy_skills.model.package import ENTRY, Package
from canarchy_skills.model.paths import slug
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.protocols import Warn
from canarchy_skills.model.source import Source
from canarchy_skills.model.warnings import NAMES, MessageKind
from canarchy_skills.project.commands import listing, pins
from canarchy_skills.project.commands.names import meaning_of
from canarchy_skills.project.failures import faults_for
from canarchy_skills.project.files import accepted_findings as accepted
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.reference import parse, parse_plugins
from canarchy_skills.security.autorun import autoruns
from canarchy_skills.security.findings import Finding, findings_in
from canarchy_skills.updates.change import Change

_MOST_BYTES = 32 * MIB

OpenProject = Callable[[], ProjectSession]


@dataclass(frozen=True)
class Audit:
    """The names of the skills that were audited, and what was found in them."""

    skills: Sequence[str]
    findings: Sequence[Finding]
    faults: Sequence[Fault] = field(repr=False)
    """One for each skill with severe findings, and for each installed one that could not be read or traced."""


class _Audited(NamedTuple):
    """One skill to audit."""

    installed_name: str
    """Empty for a reference that was typed."""
    request: Request


def audit(
    library: Session, open_project: OpenProject, refs: Sequence[str], plugins: Sequence[str], *, accept: bool
) -> Audit:
    """Audits references, installed names or the whole project. A reference is audited without reading the project."""
    names = []
    findings = []
    targets, faults = _targets(open_project, refs, plugins)
    installed_names = [target.installed_name for target in targets if target.installed_name]
    if accept and len(installed_names) < len(targets):
        raise _not_by_name_error(open_project(), refs, plugins)
    record = accepted.read(open_project().workspace) if installed_names or accept else {}
    results = fetch_each(library, [target.request._replace(allow_hidden_text=True) for target in targets])
    is_reachable = cache(partial(_is_reachable, library))  # Many skills may be pinned at one commit.
    for (installed_name, request), fetched in zip(tracked(targets, "Auditing", library.progress), results, strict=True):
        if isinstance(fetched, SkillError):
            faults += _unread_faults(open_project, installed_name, fetched)
            continue
        name = installed_name or fetched.name
        skill_findings = Change.adding(name, fetched, library.limits).findings
        try:
            skill_findings = [*_commit_findings(name, fetched, is_reachable), *skill_findings]
        except SkillError as error:
            faults += _unread_faults(open_project, installed_name, error)
        if request.allow_hidden_text:
            skill_findings = _with_hidden_text_allowed(skill_findings)
        if accept:
            record[name] = accepted.entries_for(skill_findings, fetched)
        if installed_name in record:
            skill_findings = accepted.marked(skill_findings, fetched, record[name])
        names.append(name)
        findings += skill_findings
        faults += _faults(name, skill_findings, open_project().workspace if installed_name else None)
    if accept:
        accepted.write(open_project().state, record)
    return Audit(names, findings, faults)


def audit_unmanaged(session: ProjectSession) -> Audit:
    """Audits the skills in the agents' folders that the lock does not install."""
    skills = listing.unmanaged_skills(session)
    namesakes = Counter(skill.name for skill in skills)
    folders = {skill.name if namesakes[skill.name] == 1 else str(skill.path): skill.path for skill in skills}
    findings = {name: _findings_in_folder(name, path, session.limits, session.warn) for name, path in folders.items()}
    faults = [fault for name, own in findings.items() for fault in _faults(name, own)]
    return Audit(list(findings), list(chain.from_iterable(findings.values())), faults)


def _with_hidden_text_allowed(findings: Sequence[Finding]) -> list[Finding]:
    return [finding._replace(severity="warning") if finding.kind == "hidden-text" else finding for finding in findings]


def _not_by_name_error(session: ProjectSession, refs: Sequence[str], plugins: Sequence[str]) -> SkillError:
    """Returns the error for `--accept` with references, which may be those of installed skills."""
    meaning = meaning_of(session, plugins or refs)
    hint = "Add the skill first."
    if meaning.skills and not meaning.unknown:
        hint = f"Run {session.workspace.command('audit', '--accept', *sorted(meaning.skills))}."
    return SkillError(Code.INVALID_ARGUMENTS, "--accept takes only the names of installed skills.", hint)


def _targets(
    open_project: OpenProject, refs: Sequence[str], plugins: Sequence[str]
) -> tuple[list[_Audited], list[Fault]]:
    """Returns what to audit, and the faults of the installed skills that cannot be."""
    if plugins:
        return [_Audited("", Request(ref)) for ref in parse_plugins(refs, plugins)], []
    if refs:
        return [_typed_target(open_project, ref) for ref in refs], []
    session = open_project()
    requests, failures = pins.in_use(session, session.state.in_use)
    faults = [fault for name, error in failures.items() for fault in _unread_faults(open_project, name, error)]
    return [_Audited(name, request) for name, request in requests.items()], faults


def _typed_target(open_project: OpenProject, text: str) -> _Audited:
    """Returns the installed skill of this name, if there is one, and else the skill that the reference means."""
    ref = parse(text)
    is_bare_name = not (ref.source or ref.provider or ref.rev)
    if is_bare_name and any(row.name == slug(text) for row in listing.installed(open_project())):
        [(name, request)] = pins.named(open_project(), [text]).items()
        return _Audited(name, request)
    return _Audited("", Request(ref))


def _unread_faults(open_project: OpenProject, installed_name: str, error: SkillError) -> list[Fault]:
    """Returns an error as the faults of an installed skill. For a reference that was typed, raises it."""
    if not installed_name:
        raise error
    state = open_project().state
    remove = state.workspace.command("remove", *state.with_dependents([installed_name]))
    hints: dict[str, str] = {
        Code.NOT_FOUND: f"If it is gone for good, run {remove}.",
        Code.POLICY_DENIED: f"Run {remove} to uninstall it.",
    }
    return [replace(fault, hint=hints.get(fault.code, fault.hint)) for fault in faults_for(installed_name, error)]


def _faults(name: str, findings: Sequence[Finding], workspace: Workspace | None = None) -> list[Fault]:
    """Returns one fault if any of a skill's findings is severe, and has not been accepted."""
    kinds = sorted({finding.kind for finding in findings if finding.severity == "severe" and not finding.is_accepted})
    if not kinds:
        return []
    message = f"{name} has severe findings: {', '.join(kinds)}."
    kind = MessageKind("skills have severe findings", _severe_hint(workspace, NAMES), is_severe=True)
    return [Fault(Code.UNSAFE, message, _severe_hint(workspace, name), {"skill": name}, names=[name], kind=kind)]


def _severe_hint(workspace: Workspace | None, name: str) -> str:
    if not workspace:
        return "Read those lines before you add it."
    return f"If those lines are safe, run {workspace.command('audit', '--accept', name)}."


def _commit_findings(name: str, fetched: Fetched, is_reachable: Callable[[Source, str], bool]) -> list[Finding]:
    """Returns a finding for the pinned commit, and for a remote entry's, if its repository does not reach it."""
    pin = fetched.parsed_pin
    findings = []
    for source, commit in dict.fromkeys([pin.end, (pin.source, pin.revision)]):
        if source.kind == "git" and not is_reachable(source, commit):
            detail = f"No branch or tag of {source.address} reaches {commit}. It may be from a fork."
            findings.append(Finding(name, "unreachable-commit", "severe", None, None, detail))
    return findings


def _is_reachable(library: Session, source: Source, commit: str) -> bool:
    if library.open(source).is_offline:
        library.warn(f"Offline: whether {source.address} has a branch or tag with the pinned commit was not checked.")
        return True
    return library.open(source).is_reachable(commit)


@disk_errors()
def _findings_in_folder(name: str, folder: Path, limits: Limits, warn: Warn) -> list[Finding]:
    """Returns the findings in every file but installed packages, and warns of anything that was not read."""

    def read(path: str) -> bytes:
        return read_regular_file(folder / path, _MOST_BYTES)

    files = []
    for path, entry in sorted(walk(folder, whole=is_package)):
        if is_package(path) or not entry.is_file():
            warn(f"{entry.path} was not read: it has installed packages, or is not a regular file.")
            continue
        status = os.stat(entry)
        if status.st_size > _MOST_BYTES:
            warn(f"Only the first {_MOST_BYTES // MIB} MiB of {entry.path} were read.")
        files.append(File.of(path, read(path), bool(status.st_mode & 0o100)))
    package = Package(name, "", "agent-skill", subpath=".", layout={}, manifest=ENTRY, entry=ENTRY, metadata={})
    return findings_in(name, package, files, read, autoruns(package, files, read, limits), limits)
