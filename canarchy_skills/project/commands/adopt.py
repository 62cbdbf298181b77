"""`add --unmanaged` and `add --from`: takes over other installers' skills, each of which fails by itself."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import absolute, hash_file, is_link
from canarchy_skills.install.agents import AGENTS, agent_problem
from canarchy_skills.install.comparison import Ownership
from canarchy_skills.install.plan import Step
from canarchy_skills.library.fetch import Request, fetch_by_key
from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.library.patching import require_patchable
from canarchy_skills.model.errors import Code, ConsentRequired, Failures, SkillError, unwrap
from canarchy_skills.model.paths import slug
from canarchy_skills.model.revision import short
from canarchy_skills.model.warnings import KindedWarning, MessageKind
from canarchy_skills.model.wording import counted, first_few
from canarchy_skills.project.commands import npx
from canarchy_skills.project.commands.add import Additions
from canarchy_skills.project.commands.candidates import Candidate
from canarchy_skills.project.commands.origins import NoMatch, Origin, compare_with, trace
from canarchy_skills.project.failures import faults_for
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.files.manifest import is_name
from canarchy_skills.project.install.changes import Changes, Takeover
from canarchy_skills.project.install.installation import SkillFolder
from canarchy_skills.project.install.local_edits import warn_of_unsaved
from canarchy_skills.project.install.patch_draft import Draft
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.inventory import Inventory
from canarchy_skills.project.resolution import Role
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.reference import Reference

_NOT_TAKEN_OVER = MessageKind("skills stay unmanaged", "Add --json for each one's reason.")
_GAINS_FILES = MessageKind("skills gain files that `npx skills` leaves out")


class _Adopted(NamedTuple):
    """A skill to take over."""

    ref: Reference
    fetched: Fetched
    folders: Sequence[Path] = ()
    """Its copies, and the links to them. A lock may have a skill that is not installed."""
    edits: Sequence[str] = ()
    patch: Patch | None = None

    def __str__(self) -> str:
        edited = f", with edits in {first_few(self.edits)}" if self.edits else ""
        backup = ", which go to a backup" if self.edits and not self.patch else ""
        return f"{self.fetched.source_ref} at {short(self.fetched.revision)}{edited}{backup}"


def add_and_adopt(additions: Additions) -> Changes:
    """Finds the origin of each skill, asks, and installs those skills along with any others that `add` was given."""
    session = additions.session
    dry_run = session.options.dry_run
    adopter = _Adopter(additions)
    skills = adopter.skills()
    adopter.warn_of_unmanaged(adopter.failures)
    if not dry_run:
        skills = adopter.agreed(skills)
    failed = adopter.failures.items()
    left = [Takeover(name, adopter.folders.get(name, []), None, [], error.message) for name, error in failed]
    report = sorted([*_takeovers(skills), *left])
    faults = [fault for name, error in failed if not adopter.is_users_own(name) for fault in faults_for(name, error)]

    adopted = {name: skill for name, skill in skills.items() if name not in additions.fetched}
    for name, skill in adopted.items():
        _include(additions, name, skill)
    patches = {name: skill.patch for name, skill in adopted.items() if skill.patch}
    goal = additions.goal()
    roles = {name: Role.ADOPTED if name in adopted else role for name, role in goal.roles.items()}
    goal = goal._replace(roles=roles, new_patches=patches, faults=[*goal.faults, *faults])
    if not additions.fetched:  # No project is started.
        if faults:
            raise SkillError.of(faults)
        return Changes(session.workspace.root, dry_run, (), (), (), (), len(session.state.enabled), takeovers=report)
    pipeline, changes = additions.install(goal)
    reasons = {name: cause.error.message for cause in pipeline.resolution.causes for name in cause.affected}
    report = [it._replace(pin=None, edits=(), reason=reasons[it.name]) if it.name in reasons else it for it in report]
    return pipeline.finish(replace(changes, takeovers=report))


def _summary(skills: Mapping[str, _Adopted]) -> list[str]:
    """Returns the lines of a question about these skills. Those with the same origin and edits share a line."""
    by_origin: dict[str, list[str]] = {}
    for name, skill in skills.items():
        by_origin.setdefault(str(skill), []).append(name)
    return [f"{first_few(names)}: {origin}" for origin, names in by_origin.items()]


def _takeovers(skills: Mapping[str, _Adopted]) -> list[Takeover]:
    return [
        Takeover(name, it.folders, it.fetched.pin, it.edits if it.patch else (), None) for name, it in skills.items()
    ]


def _include(additions: Additions, name: str, skill: _Adopted) -> None:
    """Makes a requirement of a skill, at the commit that the user has. It stays with the agents that have it."""
    additions.include(Candidate(skill.ref, skill.ref, name), skill.fetched)
    if name not in additions.fetched:
        return
    additions.new_pins[name] = skill.fetched
    requirement = additions.requirements[name]._replace(patch=skill.patch.path if skill.patch else "")
    if skill.folders:
        workspace = additions.session.workspace
        agents = [_agent_for(workspace, folder.parent, additions.agents) for folder in skill.folders]
        agents += additions.asked_agents
        if set(workspace.agent_folders(agents)) != set(workspace.agent_folders(additions.agents)):
            requirement = requirement._replace(agents=tuple(dict.fromkeys(agents)))
    additions.requirements[name] = requirement


def _agent_for(workspace: Workspace, folder: Path, preferred: Sequence[str]) -> str:
    """Returns an agent that installs in a folder or, if none does, the folder as skills.toml names it."""
    for agent in [*preferred, *AGENTS]:
        with suppress(SkillError):  # It is a link out of the project.
            if not agent_problem(agent, workspace.is_global) and workspace.agent_folders([agent]) == [folder]:
                return agent
    top, prefix = (Path.home().resolve(), "~") if workspace.is_global else (workspace.root, ".")
    return f"{prefix}/{folder.relative_to(top).as_posix()}" if top in folder.parents else folder.as_posix()


class _Adopter:
    """One command's candidates. A skill that fails a step is in `failures`, and the others go on."""

    def __init__(self, additions: Additions) -> None:
        self._session = additions.session
        self._options = additions.session.options
        self._selection = additions.selection
        self._allow_hidden_text = additions.selection.allow_hidden_text
        self.failures = Failures[str]()
        self.folders: dict[str, list[Path]] = {}
        """The unmanaged folders by the name that they would be installed under, links last."""
        for path in Inventory(self._session).unmanaged_folders():
            self.folders.setdefault(slug(path.name), []).append(path)
        named_lock = self._selection.adopt
        lock = absolute(named_lock) if named_lock else npx.location(self._session.workspace)
        self._recorded = npx.read(lock) if named_lock or os.path.lexists(lock) else {}

    def is_users_own(self, name: str) -> bool:
        """Whether a skill failed only by matching nothing. For `--unmanaged` that is no fault: most users have some."""
        return self._selection.unmanaged and isinstance(self.failures[name], NoMatch)

    def warn_of_unmanaged(self, failed: Iterable[str]) -> None:
        """Says why each of these skills stays unmanaged, unless that is reported as an error."""
        for name in filter(self.is_users_own, failed):
            error = self.failures[name]
            text = f"{name} stays unmanaged. {error.message} {error.hint}".strip()
            self._session.warn(KindedWarning(text, _NOT_TAKEN_OVER, name))

    def skills(self) -> dict[str, _Adopted]:
        """Returns the skills that can be taken over."""
        library = self._session.library
        names = set(self.folders) if self._selection.unmanaged else set()
        if self._selection.adopt:
            names |= self._recorded.keys() - self._session.state.manifest.skills.keys()
        refs = self._recorded_refs(sorted(names))
        copies = self.failures.map(self._copy_to_trace, {name: name for name in sorted(names - self.failures.keys())})
        to_trace = {name: folder for name, folder in copies.items() if folder}

        recorded = {folder: refs.get(name) for name, folder in to_trace.items()}
        command = self._session.workspace.command
        origins = trace(library, recorded, command, allow_hidden_text=self._allow_hidden_text)
        skills = {}
        for name, folder in to_trace.items():
            with self.failures.catching(name):
                skills[name] = self._adopted(name, unwrap(origins[folder]), refs.get(name))
        absent = {name: Request(refs[name], None, self._allow_hidden_text) for name in copies if name not in to_trace}
        for name, result in fetch_by_key(library, absent).items():
            with self.failures.catching(name):
                skills[name] = _Adopted(refs[name], unwrap(result))
        return skills

    def agreed(self, skills: dict[str, _Adopted]) -> dict[str, _Adopted]:
        """Returns those that the user agrees to. Naming a lock is consent to its skills, but not to any patch."""
        agrees = self._options.agrees
        question = f"Take over {counted(len(skills), 'skill')}?"
        if self._selection.unmanaged and skills and not agrees(question, _summary(skills)):
            message = f"This takes over {first_few(list(skills))}."
            raise ConsentRequired(message, skills=_takeovers(skills))
        patched = {name: skill for name, skill in skills.items() if skill.patch}
        if not patched or agrees("Keep these edits as patches?", _summary(patched)):
            return skills
        hint = "" if self._options.confirm else "Pass --yes to keep them as a patch."
        for name in patched:
            message = f"It has edits in {first_few(skills[name].edits)}."
            self.failures[name] = NoMatch(message, hint)
        self.warn_of_unmanaged(patched)
        return {name: skill for name, skill in skills.items() if name not in patched}

    def _recorded_refs(self, names: Sequence[str]) -> dict[str, Reference]:
        """Returns the references that the other installer's lock has for these skills, and that may be read."""
        approve = self._session.approvals.require_approval
        refs = self.failures.map(unwrap, {name: self._recorded[name] for name in names if name in self._recorded})
        with suppress(SkillError):  # One question for all. Each refusal is raised again below.
            approve(ref.source for ref in refs.values())
        self.failures.map(approve, {name: [ref.source] for name, ref in refs.items()})
        return refs

    def _copy_to_trace(self, name: str) -> Path | None:
        """Returns the folder whose origin decides, or None for a recorded skill that has no copy."""
        state = self._session.state
        if name in state.manifest.skills or (name in state.lock and name not in self._recorded):
            raise NoMatch("A skill of that name is managed already.")
        if not is_name(name):
            raise SkillError(Code.UNSAFE, f"{name!r} is not a safe name for a skill.", "Add it with --as.")
        folders = self.folders.get(name, [])
        if folders and not is_link(folders[0]):
            if os.path.lexists(folders[0] / ".git"):
                message = "It is a Git checkout, whose history an update would replace."
                raise NoMatch(message, "Update it with `git pull`.")
            return folders[0]
        if name not in self._recorded:
            raise NoMatch(f"It is a link to {os.path.realpath(folders[0])}.")
        return None

    def _adopted(self, name: str, origin: Origin, recorded: Reference | None) -> _Adopted:
        """Returns a traced skill with its patch, and with those of its other folders that have the same files."""
        folder, fetched, copy, _ = origin
        if folder.name != slug(fetched.name):  # Installing it under another name would rewrite its `SKILL.md`.
            message = f"It is {fetched.name} from {fetched.source_ref}, in a folder of another name."
            raise NoMatch(message, f"Rename {folder} to {slug(fetched.name)} first.")
        copies = [folder]
        for other in self.folders[name][1:]:
            is_same = Path(os.path.realpath(other)) in copies if is_link(other) else _has_same_files(other, origin)
            if is_same and other.name == name:
                copies.append(other)
            else:
                self._session.warn(f"{other} stays as it is. It differs from {folder}.")
        if left_out := sorted({file.path for file in fetched.listing} - copy.paths):
            text = f"{name} gains what `npx skills` leaves out: {first_few(left_out)}."
            self._session.warn(KindedWarning(text, _GAINS_FILES, name))
        ref = recorded or fetched.parsed_pin.reference
        if not origin.edits or self._options.force:
            return _Adopted(ref, fetched, copies, origin.edits)
        if draft := _draft(self._session, name, origin):
            return _Adopted(ref, fetched, copies, [file.path for file in draft.files], draft.patch)
        return _Adopted(ref, fetched, copies)


def _draft(session: ProjectSession, name: str, origin: Origin) -> Draft | None:
    """Returns a folder's edits as `skills patch` would save them."""
    folder, fetched, copy, comparison = origin
    if fetched.source.kind != "git":
        message = f"It differs from {fetched.source_ref}, which has no history, in {first_few(origin.edits)}."
        raise NoMatch(message, "Pass --force to back up the folder and install what the source has now.")
    if links := [path for path, file in comparison.files.items() if not file.is_regular]:
        message = f"It has links, which we would install as files: {first_few(links)}."
        raise NoMatch(message, "Pass --force to back up the folder and install files in place of the links.")
    require_patchable(fetched.package)
    entry = LockEntry(name, fetched.ref, fetched.source_ref, fetched.package.subpath)
    wanted = WantedFolder(entry, fetched, copy, copy)
    step = Step("replace", folder, comparison.edits)
    folders = [SkillFolder(folder, wanted, Ownership.of_copy(name, copy), comparison, step)]
    warn_of_unsaved(session, folders)
    return Draft.of_edits(session, folders)


def _has_same_files(folder: Path, origin: Origin) -> bool:
    """Whether a second copy has what the traced one has. Added files are not hashed, so they are read here."""
    other = compare_with(folder, origin.fetched)
    first = origin.folder
    return other.edits == origin.edits and all(_hash(folder / path) == _hash(first / path) for path in other.edits)


def _hash(path: Path) -> str | None:
    return hash_file(path) if path.is_file() else None
