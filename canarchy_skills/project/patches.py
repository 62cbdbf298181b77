"""The resolver's step that gives each skill its patch, and carries the patch over when the skill's pin moves."""

from canarchy_skills.formats.patch import applied
from canarchy_skills.library.fetched import Fetched, Patch
from canarchy_skills.library.patching import files_of, patched
from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.revision import short
from canarchy_skills.model.warnings import NAMES, KindedWarning, MessageKind
from canarchy_skills.project.files import patch_files
from canarchy_skills.project.files.lockfile import LockEntry, stale_patch_error
from canarchy_skills.project.resolution import Goal, ResolvedSkill, with_description
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.updates import edits

_KEPT = MessageKind("skills have your lines in place of the author's, where they conflict", hint="")


def with_patch(session: ProjectSession, goal: Goal, skill: ResolvedSkill) -> ResolvedSkill:
    """Returns a required skill with the patch that skills.toml names."""
    name = skill.entry.name
    path = goal.manifest.skills[name].patch
    require_pinned(skill.entry)
    patch = goal.new_patches.get(name) or patch_files.read(session.workspace, name, path, session.limits)
    if goal.frozen and patch.sha256 != session.state.lock[name].patch_sha256:
        raise stale_patch_error(session.workspace, name)

    old = _made_for(session.state, name, patch)
    has_moved = old and old.revision and old.sha256 != skill.entry.sha256
    # If a forced push has taken the old version away, the patch may still fit the new one as it is.
    base = session.try_fetch(old) if old and has_moved else None
    if base:
        patch = _carried_over(session, patch, base.unpatched or base, skill, goal)
        if not patch.data:
            session.warn(f"The new version of {name} has all the edits of {patch.path}, so the patch is removed.")
            return skill
    fetched = patched(session.library, skill.fetched, patch, allow_hidden_text=skill.entry.allow_hidden_text)
    entry = with_description(skill.entry._replace(patch=patch.path, patch_sha256=patch.sha256), fetched.package)
    return skill._replace(entry=entry, fetched=fetched)


def require_pinned(entry: LockEntry) -> None:
    if not entry.revision:
        message = f"{entry.name} is a folder in this project, so it needs no patch."
        raise SkillError(Code.INVALID_ARGUMENTS, message, f"Edit {entry.pin} itself.").amended(subject=entry.name)


def _made_for(state: State, name: str, patch: Patch) -> LockEntry | None:
    """Returns the entry that a patch was written against. In a merge, that may be the side whose pin lost."""
    for entry in [state.lock.get(name), *(state.merged_entries or ())]:
        if entry and entry.name == name and entry.patch_sha256 == patch.sha256:
            return entry
    return state.lock.get(name)


def _carried_over(session: ProjectSession, patch: Patch, base: Fetched, skill: ResolvedSkill, goal: Goal) -> Patch:
    """Returns the patch that makes the same edits to `skill` as `patch` makes to `base`."""
    before = files_of(base)
    theirs = files_of(skill.fetched)
    try:
        ours = applied(patch.path, patch.data, before, session.limits)
    except SkillError as error:
        if error.code != Code.CONFLICT:
            raise
        return patch  # Someone has rewritten it, and perhaps for the new version.
    merged = edits.merge(before, ours, theirs)
    if merged.clashes:
        problem = f"{patch.path} conflicts with {short(skill.entry.revision)} in {', '.join(merged.clashes)}"
        _report_clash(session, goal, skill.entry, problem, path=patch.path, clashes=merged.clashes)
    return Patch(patch.path, edits.as_patch(theirs, merged.files))


def _report_clash(session: ProjectSession, goal: Goal, entry: LockEntry, problem: str, **detail: object) -> None:
    """Raises or warns, as the goal says, of a patch that conflicts with the skill's new version."""
    name = entry.name
    if goal.on_patch_conflict == "keep":
        session.warn(KindedWarning(f"{problem}. Your lines replace the author's there.", _KEPT, name))
        return
    hint = f"Run {_how_to_keep(session, name)}."
    kind = MessageKind("skills' patches conflict with their new versions", f"Run {_how_to_keep(session, NAMES)}.")
    if goal.on_patch_conflict == "preview":
        session.warn(KindedWarning(f"{problem}, so `update` will skip {name}. {hint}", kind, name))
        return
    written = session.state.manifest.skills.get(name)
    if written and redact(written.ref) != entry.ref:  # `add` asked for it, and has written nothing.
        hint = f"Set its ref to {entry.ref} in skills.toml, so that you can run {_how_to_keep(session, name)}."
        kind = kind._replace(hint=f"Set their refs in skills.toml, so that you can run {_how_to_keep(session, NAMES)}.")
    raise SkillError(Code.CONFLICT, f"{problem}.", hint, **detail).amended(kind=kind)


def _how_to_keep(session: ProjectSession, name: str) -> str:
    return f"{session.workspace.command('patch', name, '--update')} to keep your lines in place of the author's"
