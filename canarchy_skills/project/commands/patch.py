"""`patch`: saves the edits of an installed skill, drops them, or takes them through an update that clashes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from canarchy_skills.formats.patch import Files
from canarchy_skills.library.fetched import Patch
from canarchy_skills.library.patching import checked, files_of, require_patchable
from canarchy_skills.model.errors import Code, Failures, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.progress import tracked
from canarchy_skills.model.secret_files import HOW_TO_MOVE, secrets_in_text
from canarchy_skills.project.commands.names import installed_name
from canarchy_skills.project.failures import faults_for, raise_if_any
from canarchy_skills.project.files import lockfile, patch_files
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.project.install.changes import Changes, SavedFile
from canarchy_skills.project.install.installation import SkillFolder
from canarchy_skills.project.install.local_edits import edited_files, is_behind, warn_of_unsaved
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.patches import require_pinned
from canarchy_skills.project.pipeline import Pipeline, install
from canarchy_skills.project.resolution import Goal, ResolvedSkill, essential
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.updates import edits


class Draft(NamedTuple):
    """The patch that a skill's edits make. `patch` saves it, `add` offers it, and `status` asks if it is valid."""

    wanted: WantedFolder
    patch: Patch | None
    """None if the edits bring back the files of the pin."""
    files: Sequence[SavedFile]
    is_merged: bool = False
    """Whether some edits were made to an earlier version than the locked one."""

    @classmethod
    def of_edits(cls, session: ProjectSession, folders: Sequence[SkillFolder]) -> Self | None:
        """Returns all that differs between a skill's pin and its folders, or None if they have no new edits."""
        new = edited_files(session, folders)
        if new is None:
            return None
        wanted = folders[0].wanted
        name = wanted.entry.name
        old = files_of(wanted.fetched.unpatched or wanted.fetched)
        _refuse_new_secrets(name, old, new)
        data = edits.as_patch(old, new)
        if not data:
            return cls(wanted, None, ())
        manifest = session.state.manifest
        path = manifest.skills[name].patch if name in manifest.skills else ""
        path = path or patch_files.free_path(session.workspace, name, manifest.patch_paths)
        session.limits.check("file_bytes", len(data), path)
        return cls(wanted, Patch(path, data), _saved_files(old, new), any(map(is_behind, folders)))

    def check(self, session: ProjectSession, *, allow_hidden_text: bool) -> None:
        """Raises unless the patch gives a valid skill of the same name."""
        if not self.patch:
            return
        fetched = self.wanted.fetched
        _, new = checked(session.library, fetched.unpatched or fetched, self.patch, allow_hidden_text=allow_hidden_text)
        if new.package.name != fetched.package.name:
            message = f"The name of {self.wanted.entry.name} was edited, and only `add --as` can rename a skill."
            raise SkillError(Code.CONFLICT, message, "Undo your edit of its `name` line.")


def save(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Saves all that differs between each skill's pin and its folders as its patch. `*` means every edited skill."""
    state = session.state
    named = _all_named(session, words)
    names = sorted({*named, *(state.lock.keys() - state.links.keys() if "*" in words else ())})
    drafts, failures = _drafts(session, names, named)
    if not drafts:
        raise_if_any(failures.values())
        return install(session, Goal(state.manifest, roles=essential(named)))

    patches = {name: draft.patch for name, draft in drafts.items() if draft.patch}
    paths = {name: draft.patch.path if draft.patch else "" for name, draft in drafts.items()}
    # A dependency gains a line of its own, to name its patch.
    goal = _goal(state, {name: state.requirement_for(name)._replace(patch=path) for name, path in paths.items()})
    faults = [fault for name, error in failures.items() for fault in faults_for(name, error)]
    merged = [name for name, draft in drafts.items() if draft.is_merged]
    pipeline = Pipeline(session, goal._replace(new_patches=patches, merged=merged, faults=faults))
    saved = [
        file._replace(path=f"{name}/{file.path}") if len(names) > 1 else file
        for name, draft in drafts.items()
        for file in draft.files
    ]
    return pipeline.finish(replace(pipeline.install(about=drafts), saved=saved))


def _drafts(
    session: ProjectSession, names: Sequence[str], named: Sequence[str]
) -> tuple[dict[str, Draft], Failures[str]]:
    """Returns the new patch of each of these skills that has edits. Those that the user `named` must take one."""
    state = session.state
    related = {*named, *state.manifest.skills} - _others(state, named)
    goal = Goal(state.manifest, frozen=True, skipped=_others(state, names), roles=essential(related))
    pipeline = Pipeline(session, goal)
    for name in named:
        _require_patchable(pipeline.resolution.skills[name])
    installation = pipeline.plan()
    drafts = {}
    failures = Failures[str]()
    for name in tracked(names, "Reading edits", session.library.progress):
        folders = installation.folders_of(name)
        if name not in named and not any(folder.step and folder.step.edits for folder in folders):
            continue
        with failures.catching(name):
            _require_patchable(pipeline.resolution.skills[name])
            warn_of_unsaved(session, folders)
            if draft := Draft.of_edits(session, folders):
                draft.check(session, allow_hidden_text=draft.wanted.entry.allow_hidden_text)
                drafts[name] = draft
            else:
                session.warn(f"{name} has no new edits. Edit its files in an agent's folder first.")
    return drafts, failures


def drop(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Goes back to each skill as its pin has it."""
    unpatched = {name: requirement._replace(patch="") for name, requirement in _patched(session, words).items()}
    return install(session, _goal(session.state, unpatched), about=unpatched)


def update(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Updates patched skills, and keeps each patch's lines where they clash with the author's."""
    patched = _patched(session, words)
    goal = _goal(session.state, patched)
    return install(session, goal._replace(update=list(patched), on_patch_conflict="keep"), about=patched)


def _require_patchable(skill: ResolvedSkill) -> None:
    require_pinned(skill.entry)
    require_patchable(skill.fetched.package)


def _patched(session: ProjectSession, words: Sequence[str]) -> dict[str, Requirement]:
    """Returns the requirements of these skills, which must have patches. `*` means every one that has."""
    names = _all_named(session, words)
    if "*" in words:
        names += [_named(session, name) for name, skill in session.state.manifest.skills.items() if skill.patch]
    return {name: _patched_requirement(session.state, name) for name in names}


def _all_named(session: ProjectSession, words: Sequence[str]) -> list[str]:
    session.state.require_manifest()
    return [_named(session, typed) for typed in words if typed != "*"]


def _named(session: ProjectSession, typed: str) -> str:
    if link := session.state.links.get(slug(typed)):
        hint = f"Run {session.workspace.command('unlink', slug(typed))} first."
        raise SkillError(Code.CONFLICT, f"{slug(typed)} is linked to {link.path}.", hint)
    return installed_name(session, typed)


def _refuse_new_secrets(name: str, old: Files, new: Files) -> None:
    """Raises for a token or a private key that the user wrote. One that the pin has anywhere is public already."""
    changed = {path: secrets_in_text(file.data) for path, file in new.items() if file != old.get(path)}
    if not any(changed.values()):
        return
    public = {secret for file in old.values() for secret in secrets_in_text(file.data)}
    for path, secrets in sorted(changed.items()):
        if lines := [line for secret, line in secrets.items() if secret not in public]:
            message = f"{path}:{lines[0]} in {name} has a token or a private key, and a patch is for committing."
            raise SkillError(Code.CONFLICT, message, HOW_TO_MOVE, path=path, line=lines[0])


def _saved_files(old: Files, new: Files) -> list[SavedFile]:
    saved = [SavedFile(path, "added") for path in new.keys() - old.keys()]
    saved += [SavedFile(path, "deleted") for path in old.keys() - new.keys()]
    saved += [SavedFile(path, "changed") for path in old.keys() & new.keys() if old[path] != new[path]]
    return sorted(saved)


def _patched_requirement(state: State, name: str) -> Requirement:
    requirement = state.manifest.skills.get(name)
    if not requirement or not requirement.patch:
        hint = f"To save your edits as one, run {state.workspace.command('patch', name)}."
        raise SkillError(Code.INVALID_ARGUMENTS, f"{name} has no patch.", hint)
    return requirement


def _others(state: State, names: Sequence[str]) -> set[str]:
    """Returns the required skills that have nothing to do with `names`, whose failures must not stand in the way."""
    above = state.with_dependents(names, up_to=state.manifest.skills)
    return state.manifest.skills.keys() - {*names, *lockfile.reachable(state.lock, above)}


def _goal(state: State, requirements: Mapping[str, Requirement]) -> Goal:
    return Goal(state.manifest.changed(requirements), unpatching=requirements, roles=essential(requirements))
