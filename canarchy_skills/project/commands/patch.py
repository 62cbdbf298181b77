"""`patch`: saves the edits of an installed skill, drops them, or takes them through an update that clashes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from canarchy_skills.formats.patch import Files
from canarchy_skills.library.fetched import Patch
from canarchy_skills.library.patching import checked, files_of, require_patchable
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.project.commands.names import installed_name
from canarchy_skills.project.files import lockfile, patch_files
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.project.install.changes import Changes, SavedFile
from canarchy_skills.project.install.installation import SkillFolder
from canarchy_skills.project.install.local_edits import edited_files
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.patches import require_pinned
from canarchy_skills.project.pipeline import Pipeline, install
from canarchy_skills.project.resolution import Goal, essential
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.updates import edits


class Draft(NamedTuple):
    """The patch that a skill's edits make. `patch` saves it, `add` offers it, and `status` asks if it is valid."""

    wanted: WantedFolder
    patch: Patch | None
    """None if the edits bring back the files of the pin."""
    files: Sequence[SavedFile]

    @classmethod
    def of_edits(cls, session: ProjectSession, folders: Sequence[SkillFolder]) -> Self | None:
        """Returns all that differs between a skill's pin and its folders, or None if they have no new edits."""
        new = edited_files(session, folders)
        if new is None:
            return None
        wanted = folders[0].wanted
        name = wanted.entry.name
        old = files_of(wanted.fetched.unpatched or wanted.fetched)
        data = edits.as_patch(old, new)
        if not data:
            return cls(wanted, None, ())
        manifest = session.state.manifest
        path = manifest.skills[name].patch if name in manifest.skills else ""
        path = path or patch_files.free_path(session.workspace, name, manifest.patch_paths)
        session.limits.check("file_bytes", len(data), path)
        return cls(wanted, Patch(path, data), _saved_files(old, new))

    def check(self, session: ProjectSession, *, allow_hidden_text: bool) -> None:
        """Raises unless the patch gives a valid skill of the same name."""
        if not self.patch:
            return
        fetched = self.wanted.fetched
        _, new = checked(session.library, fetched.unpatched or fetched, self.patch, allow_hidden_text=allow_hidden_text)
        if new.package.name != fetched.package.name:
            message = f"The name of {self.wanted.entry.name} was edited, and it must match its folder's."
            raise SkillError(Code.CONFLICT, message, "Put its `name` line back, as only `add --as` renames a skill.")


def save(session: ProjectSession, typed: str) -> Changes:
    """Saves all that differs between a skill's pin and its folders as its patch."""
    name = _named(session, typed)
    state = session.state
    others = _others(state, name)
    related = {name, *state.manifest.skills} - others
    pipeline = Pipeline(session, Goal(state.manifest, frozen=True, skipped=others, roles=essential(related)))
    skill = pipeline.resolution.skills[name]
    require_pinned(skill.entry)
    require_patchable(skill.fetched.package)
    draft = Draft.of_edits(session, pipeline.plan().folders_of(name))
    if not draft:
        session.warn(f"{name} has no new edits. Edit its files in an agent's folder, and run this again.")
        return install(session, Goal(state.manifest, roles=essential([name])))

    draft.check(session, allow_hidden_text=True)
    patch = draft.patch
    requirement = state.requirement_for(name)  # A dependency gains a line of its own, to name its patch.
    goal = _goal(state, name, requirement._replace(patch=patch.path if patch else ""))
    pipeline = Pipeline(session, goal._replace(new_patches={name: patch} if patch else {}))
    return pipeline.finish(replace(pipeline.install(about=[name]), saved=draft.files))


def drop(session: ProjectSession, typed: str) -> Changes:
    """Goes back to the skill as its pin has it."""
    name = _named(session, typed)
    goal = _goal(session.state, name, _patched_requirement(session.state, name)._replace(patch=""))
    return install(session, goal, about=[name])


def update(session: ProjectSession, typed: str) -> Changes:
    """Updates a patched skill, and keeps the patch's lines where they clash with the author's."""
    name = _named(session, typed)
    goal = _goal(session.state, name, _patched_requirement(session.state, name))
    return install(session, goal._replace(update=[name], patches_win=True), about=[name])


def _named(session: ProjectSession, typed: str) -> str:
    session.state.require_manifest()
    if link := session.state.links.get(slug(typed)):
        hint = f"Run {session.workspace.command('unlink', slug(typed))} first."
        raise SkillError(Code.CONFLICT, f"{slug(typed)} is linked to {link.path}.", hint)
    return installed_name(session, typed)


def _saved_files(old: Files, new: Files) -> list[SavedFile]:
    saved = [SavedFile(path, "added") for path in new.keys() - old.keys()]
    saved += [SavedFile(path, "deleted") for path in old.keys() - new.keys()]
    saved += [SavedFile(path, "changed") for path in old.keys() & new.keys() if old[path] != new[path]]
    return sorted(saved)


def _patched_requirement(state: State, name: str) -> Requirement:
    requirement = state.manifest.skills.get(name)
    if not requirement or not requirement.patch:
        hint = f"{state.workspace.command('patch', name)} saves your edits as one."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{name} has no patch.", hint)
    return requirement


def _others(state: State, name: str) -> set[str]:
    """Returns the required skills that have nothing to do with `name`, whose failures must not stand in the way."""
    above = state.with_dependents([name], up_to=state.manifest.skills)
    return state.manifest.skills.keys() - {name, *lockfile.reachable(state.lock, above)}


def _goal(state: State, name: str, requirement: Requirement) -> Goal:
    return Goal(state.manifest.changed({name: requirement}), unpatching=[name], roles=essential([name]))
