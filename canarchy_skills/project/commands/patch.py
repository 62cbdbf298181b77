"""`patch`: saves the edits of an installed skill, drops them, or takes them through an update that clashes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from canarchy_skills.formats.patch import Files
from canarchy_skills.library.fetched import Patch
from canarchy_skills.library.patching import files_of, patched, require_patchable
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.paths import slug
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.commands.names import installed_name
from canarchy_skills.project.files import lockfile, patch_files
from canarchy_skills.project.files.manifest import Requirement
from canarchy_skills.project.install.changes import Changes, Options, SavedFile
from canarchy_skills.project.install.local_edits import edited_files, name_change_error, unsaved_files
from canarchy_skills.project.patches import require_pinned
from canarchy_skills.project.pipeline import Pipeline
from canarchy_skills.project.resolution import Goal
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.updates import edits


def save(session: ProjectSession, typed: str, options: Options) -> Changes:
    """Saves all that differs between a skill's pin and its folders as its patch."""
    name = _named(session, typed)
    state = session.state
    workspace = state.workspace
    others = _others(state, name)
    related = {name, *state.manifest.skills} - others
    pipeline = Pipeline(session, Goal(state.manifest, frozen=True, skipped=others, essential=related))
    skill = pipeline.resolution.skills[name]
    require_pinned(skill.entry)
    require_patchable(skill.fetched.package)
    installation = pipeline.plan()
    files = edited_files(workspace, installation, name, session.limits)
    if unsaved := unsaved_files(installation, name):
        session.warn(f"Left out of the patch, as secret or ignored, and kept in place: {first_few(unsaved)}.")
    if files is None:
        session.warn(f"{name} has no new edits. Edit its files in an agent's folder, and run this again.")
        return _change(session, name, {}, options)

    requirement = state.requirement_for(name)  # A dependency gains a line of its own, to name its patch.
    unpatched = skill.fetched.unpatched or skill.fetched
    original = files_of(unpatched)
    data = edits.as_patch(original, files)
    if not data:
        return _change(session, name, {name: requirement._replace(patch="")}, options)
    path = requirement.patch or patch_files.free_path(workspace, name, state.manifest.patch_paths)
    session.limits.check("file_bytes", len(data), path)
    patch = Patch(path, data)
    if patched(session.library, unpatched, patch, allow_hidden_text=True).package.name != skill.fetched.package.name:
        raise name_change_error(name)
    requirements = {name: requirement._replace(patch=path)}
    saved = _saved_files(original, files)
    return _change(session, name, requirements, options, new_patches={name: patch}, saved=saved)


def drop(session: ProjectSession, typed: str, options: Options) -> Changes:
    """Goes back to the skill as its pin has it."""
    name = _named(session, typed)
    return _change(session, name, {name: _patched_requirement(session.state, name)._replace(patch="")}, options)


def update(session: ProjectSession, typed: str, options: Options) -> Changes:
    """Updates a patched skill, and keeps the patch's lines where they clash with the author's."""
    name = _named(session, typed)
    requirements = {name: _patched_requirement(session.state, name)}
    return _change(session, name, requirements, options, is_update=True)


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


def _change(
    session: ProjectSession,
    name: str,
    requirements: Mapping[str, Requirement],
    options: Options,
    *,
    new_patches: Mapping[str, Patch] = {},
    saved: Sequence[SavedFile] = (),
    is_update: bool = False,
) -> Changes:
    """Puts `requirements` in skills.toml, and installs. An error in the skill `name` ends the command."""
    goal = Goal(
        session.state.manifest.changed(requirements),
        update=[name] if is_update else (),
        new_patches=new_patches,
        patches_win=is_update,
        essential=[name],
    )
    pipeline = Pipeline(session, goal)
    return pipeline.finish(replace(pipeline.install(options, about=requirements), saved=saved))
