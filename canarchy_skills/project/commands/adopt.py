"""`add --unmanaged` and `add --from`: decides, skill by skill, which of other installers' skills are taken over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from canarchy_skills.disk.files import absolute, hash_file, is_link
from canarchy_skills.install.agents import AGENTS, agent_problem
from canarchy_skills.install.comparison import Ownership
from canarchy_skills.install.plan import Step
from canarchy_skills.library.fetch import Request, fetch_each
from canarchy_skills.library.fetched import Patch
from canarchy_skills.library.patching import files_of, require_patchable
from canarchy_skills.model.errors import Code, Failures, SkillError, unwrap
from canarchy_skills.model.paths import slug
from canarchy_skills.model.revision import short
from canarchy_skills.model.wording import counted, first_few
from canarchy_skills.project.commands import npx
from canarchy_skills.project.commands.adoption import Adopted, Adoption
from canarchy_skills.project.commands.candidates import Candidate, Selection
from canarchy_skills.project.commands.listing import unmanaged_folders
from canarchy_skills.project.commands.origins import NoMatch, Origin, compare_with, trace
from canarchy_skills.project.failures import with_skill_names
from canarchy_skills.project.files import patch_files
from canarchy_skills.project.files.lockfile import LockEntry
from canarchy_skills.project.files.manifest import is_name
from canarchy_skills.project.install.changes import Options, Takeover
from canarchy_skills.project.install.installation import Installation
from canarchy_skills.project.install.local_edits import edited_files, unsaved_files
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import Workspace
from canarchy_skills.references.reference import Reference
from canarchy_skills.updates import edits
from canarchy_skills.updates.review import ConsentRequired


def adopt(session: ProjectSession, selection: Selection, options: Options, *, allow_hidden_text: bool) -> Adoption:
    """Finds the origin of each skill, and asks. Nothing is written."""
    adopter = _Adopter(session, selection, options, allow_hidden_text)
    skills = adopter.skills()
    for name, error in adopter.failures.items():
        if selection.unmanaged and isinstance(error, NoMatch):
            session.warn(f"{name} stays as it is. {error.message} {error.hint}".strip())
    if not options.dry_run:
        skills = adopter.agreed(skills)

    report = [_taken(name, skill) for name, skill in skills.items()]
    faults = []
    for name, error in adopter.failures.items():
        report.append(Takeover(name, adopter.folders.get(name, []), None, [], error.message))
        if not (selection.unmanaged and isinstance(error, NoMatch)):  # Most users have skills of their own.
            faults += [with_skill_names(fault, [name]) for fault in error.faults]
    return Adoption(skills, sorted(report), faults)


def agents_with(session: ProjectSession, folders: Iterable[Path], preferred: Sequence[str]) -> list[str]:
    """Returns an agent for each of a skill's folders or, where no agent installs there, the name of that folder."""
    workspace = session.workspace
    top, prefix = (Path.home().resolve(), "~") if workspace.is_global else (workspace.root, ".")
    agents = []
    for folder in dict.fromkeys(path.parent for path in folders):
        spelled = f"{prefix}/{folder.relative_to(top).as_posix()}" if top in folder.parents else folder.as_posix()
        installing = (agent for agent in [*preferred, *AGENTS] if _installs_in(workspace, agent, folder))
        agents.append(next(installing, spelled))
    return agents


def _installs_in(workspace: Workspace, agent: str, folder: Path) -> bool:
    with suppress(SkillError):  # It is a link out of the project.
        return not agent_problem(agent, workspace.is_global) and workspace.agent_folders([agent])[0] == folder
    return False


class _Adopter:
    """One command's candidates. A skill that fails a step is in `failures`, and the others go on."""

    def __init__(self, session: ProjectSession, selection: Selection, options: Options, allow_hidden_text: bool):
        self._session = session
        self._options = options
        self._is_unmanaged = selection.unmanaged
        self._allow_hidden_text = allow_hidden_text
        self.failures = Failures[str]()
        self.folders: dict[str, list[Path]] = {}
        """The unmanaged folders by the name that they would be installed under, links last."""
        for path in unmanaged_folders(session):
            self.folders.setdefault(slug(path.name), []).append(path)

        lock_path = absolute(selection.adopt) if selection.adopt else npx.location(session.workspace)
        self._recorded = npx.read(lock_path) if selection.adopt or os.path.lexists(lock_path) else {}
        self._names = list(self.folders) if selection.unmanaged else []
        if selection.adopt:
            self._names += [name for name in self._recorded if name not in session.state.manifest.skills]

    def skills(self) -> dict[str, Adopted]:
        """Returns the skills that can be taken over."""
        library = self._session.library
        names = sorted(set(self._names))
        refs = self._recorded_refs(names)
        names = [name for name in names if name not in self.failures]
        copies = self.failures.map(self._copy_to_trace, {name: name for name in names})
        to_trace = {name: folder for name, folder in copies.items() if folder}

        recorded = {folder: refs.get(name) for name, folder in to_trace.items()}
        origins = trace(library, recorded, allow_hidden_text=self._allow_hidden_text)
        skills = {}
        for name, folder in to_trace.items():
            with self.failures.catching(name):
                skills[name] = self._adopted(name, folder, unwrap(origins[folder]), refs.get(name))
        absent = {name: Request(refs[name], None, self._allow_hidden_text) for name in copies if name not in to_trace}
        for name, result in zip(absent, fetch_each(library, list(absent.values())), strict=True):
            with self.failures.catching(name):
                skills[name] = Adopted(Candidate(refs[name], refs[name], name), unwrap(result))
        return skills

    def agreed(self, skills: Mapping[str, Adopted]) -> dict[str, Adopted]:
        """Returns those that the user agrees to. Naming a lock is consent to its skills, but not to any patch."""
        agrees = self._options.agrees
        items = {name: f"{name}: {_describe(skill)}" for name, skill in skills.items()}
        question = f"Take over {counted(len(skills), 'skill')}?"
        if self._is_unmanaged and skills and not agrees(question, list(items.values())):
            found = [_taken(name, skill) for name, skill in skills.items()]
            raise ConsentRequired(f"This takes over {first_few(list(skills))}.", "--dry-run shows them.", skills=found)
        patched = [name for name, skill in skills.items() if skill.patch]
        if not patched or agrees("Keep these edits as patches?", [items[name] for name in patched]):
            return dict(skills)
        for name in patched:
            message = f"It has edits in {first_few(skills[name].edits)}."
            hint = "Pass --yes to keep them as a patch."
            self.failures[name] = NoMatch(message, hint)
        return {name: skill for name, skill in skills.items() if name not in patched}

    def _recorded_refs(self, names: Sequence[str]) -> dict[str, Reference]:
        """Returns the references that the other installer's lock has for these skills, and that may be read."""
        approvals = self._session.approvals
        recorded = {name: self._recorded[name] for name in names if name in self._recorded}
        with suppress(SkillError):  # One question for all. Each refusal is raised again below.
            approvals.require_approval(ref.source for ref in recorded.values() if isinstance(ref, Reference))
        refs = {}
        for name, entry in recorded.items():
            with self.failures.catching(name):
                ref = unwrap(entry)
                approvals.require_approval([ref.source])
                refs[name] = ref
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
                raise NoMatch("It is a Git checkout, whose history an update would replace.", "`git pull` updates it.")
            return folders[0]
        if name not in self._recorded:
            raise NoMatch(f"It is a link to {os.path.realpath(folders[0])}.")
        return None

    def _adopted(self, name: str, folder: Path, origin: Origin, recorded: Reference | None) -> Adopted:
        """Returns a traced skill with its patch, and with those of its other folders that have the same files."""
        fetched = origin.fetched
        if folder.name != slug(fetched.name):  # Installing it under another name would rewrite its `SKILL.md`.
            message = f"It is {fetched.name} from {fetched.source_ref}, in a folder of another name."
            raise NoMatch(message, f"Rename {folder} to {slug(fetched.name)}, and run this again.")
        copies = [folder]
        for other in self.folders[name][1:]:
            is_same = Path(os.path.realpath(other)) in copies if is_link(other) else _has_same_files(other, origin)
            if is_same and other.name == name:
                copies.append(other)
            else:
                self._session.warn(f"{other} stays as it is. It differs from {folder}.")
        ref = recorded or fetched.parsed_pin.reference
        skill = Adopted(Candidate(ref, ref, name), fetched, copies, origin.edits)
        if left_out := sorted({file.path for file in fetched.listing} - origin.copy.paths):
            self._session.warn(f"{name} gains what `npx skills` leaves out: {first_few(left_out)}.")
        return self._with_patch(name, skill, origin) if origin.edits and not self._options.force else skill

    def _with_patch(self, name: str, skill: Adopted, origin: Origin) -> Adopted:
        """Returns a skill with its edits as `skills patch` would save them."""
        session = self._session
        folder, fetched, copy, comparison = origin
        if fetched.source.kind != "git":
            message = f"It differs from {fetched.source_ref}, which has no history, in {first_few(origin.edits)}."
            raise NoMatch(message, "--force moves the folder to a backup, and installs what the source has now.")
        if links := [path for path, file in comparison.files.items() if not file.is_regular]:
            message = f"It has links, which we would install as files: {first_few(links)}."
            raise NoMatch(message, "--force moves the folder to a backup, and installs it so.")
        require_patchable(fetched.package)
        entry = LockEntry(name, fetched.ref, fetched.source_ref, fetched.package.subpath)
        installation = Installation(
            wanted={folder: WantedFolder(entry, fetched, copy, copy)},
            owned={folder: Ownership.of_copy(name, copy)},
            disk={folder: comparison},
            steps=[Step("replace", folder, comparison.edits)],
            unmanaged=(),
        )
        old = files_of(fetched)
        new = edited_files(session.workspace, installation, name, session.limits) or old
        if unsaved := unsaved_files(installation, name):
            session.warn(f"Left out of the patch of {name}, as secret or ignored, and kept: {first_few(unsaved)}.")
        data = edits.as_patch(old, new)
        path = patch_files.free_path(session.workspace, name, session.state.manifest.patch_paths)
        session.limits.check("file_bytes", len(data), path)
        changed = sorted(file for file in {*old, *new} if old.get(file) != new.get(file))
        return skill._replace(edits=changed, patch=Patch(path, data) if data else None)


def _has_same_files(folder: Path, origin: Origin) -> bool:
    """Whether a second copy has what the traced one has. Added files are not hashed, so they are read here."""
    other = compare_with(folder, origin.fetched)
    first = origin.folder
    return other.edits == origin.edits and all(_hash(folder / path) == _hash(first / path) for path in other.edits)


def _hash(path: Path) -> str | None:
    return hash_file(path) if path.is_file() else None


def _describe(skill: Adopted) -> str:
    fetched = skill.fetched
    edited = f", with edits in {first_few(skill.edits)}" if skill.edits else ""
    backup = ", which go to a backup" if skill.edits and not skill.patch else ""
    return f"{fetched.source_ref} at {short(fetched.revision)}{edited}{backup}"


def _taken(name: str, skill: Adopted) -> Takeover:
    return Takeover(name, skill.folders, skill.fetched.pin, skill.edits if skill.patch else (), None)
