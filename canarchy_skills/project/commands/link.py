"""`link` puts an author's folder in a skill's place, and `unlink` takes it out. Neither changes the project's files."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from canarchy_skills.disk.files import StrPath, absolute, is_link
from canarchy_skills.gitconfig.work_tree import find_work_tree
from canarchy_skills.install.layout import needs
from canarchy_skills.install.link_records import Link
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.model.errors import Code, SkillError, did_you_mean, unwrap
from canarchy_skills.model.package import ENTRY, is_entry
from canarchy_skills.model.paths import DEFINING_MANIFESTS, slug
from canarchy_skills.model.wording import first_few
from canarchy_skills.project.files import history
from canarchy_skills.project.install.changes import Changes
from canarchy_skills.project.install.linked import linked_entry, refuse_overlap
from canarchy_skills.project.install.wanted import SourceFolders, WantedFolder
from canarchy_skills.project.pipeline import Pipeline, install
from canarchy_skills.project.resolution import Goal, essential
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.providers.ignores import Ignores
from canarchy_skills.updates.change import Change
from canarchy_skills.updates.review import review


def link(session: ProjectSession, path: StrPath) -> Changes:
    """Gives agents the skill at `path`, in place of any locked skill of its name."""
    state = session.state
    new = _link_at(state, path)
    result = session.linked(new)
    if isinstance(result, SkillError) and result.code == Code.AMBIGUOUS:
        raise result.amended(hint="Give the path of one skill's folder, or of a plugin.json.")
    fetched = unwrap(result)
    name = slug(fetched.name)
    refuse_overlap(name, new, state.known_agent_folders)
    _refuse_containing(new, [state.workspace.root, state.workspace.state_dir, fetched.path])

    folder_names = linked_entry(name, fetched).folder_names
    old_names = {old for old, other in state.links.items() if other == new and old != name}
    resolving = (_sharing(state, folder_names) | _replaced_by(state, old_names)) - {name}
    pipeline = Pipeline(session, _goal(state, {**dict.fromkeys(old_names), name: new}, resolving))
    folders = {folder.path: folder.wanted for folder in pipeline.plan().folders_of(name, or_linked=True)}
    _refuse_replacing_a_source(state, folders)
    _check_git(session, name, folders)
    _review(session, name, fetched)
    changes = pipeline.install()
    _warn_of_limits(session, name, fetched, list(folders.values()))
    return pipeline.finish(changes)


def unlink(session: ProjectSession, words: Sequence[str]) -> Changes:
    """Ends these links, and installs the locked skills that they stood in for."""
    state = session.state
    names = {_linked_name(state, word) for word in words}
    return install(session, _goal(state, dict.fromkeys(names), _replaced_by(state, names)))


def _replaced_by(state: State, names: Collection[str]) -> set[str]:
    """Returns the locked skills that these links stand in for."""
    symlinks = state.link_records.symlinks
    folder_names = {path.name for path, symlink in symlinks.items() if symlink.skill in names}
    folder_names |= {path.name for path, receipt in state.records.receipts.items() if receipt.skill in names}
    return _sharing(state, folder_names) | (state.lock.keys() & names)


def _link_at(state: State, path: StrPath) -> Link:
    named = absolute(path)
    if not str(path) or not named.exists():
        raise SkillError(Code.NOT_FOUND, f"There is no folder {path}.", "Give the skill's folder.", path=str(path))
    if named.is_dir():
        return Link(named.resolve())
    if is_entry(named.name):
        return Link(named.parent.resolve())
    if manifest := next((file for file in DEFINING_MANIFESTS if named.match(file)), None):
        return Link(named.parents[manifest.count("/")].resolve(), manifest)
    if named.suffix.lower() in (".yaml", ".yml", ".json"):
        return Link(named.parent.resolve(), named.name)
    hint = f"Run {state.workspace.command('add', str(named))} to install it."
    raise SkillError(Code.INVALID_ARGUMENTS, f"{path} is neither a skill's folder nor its manifest.", hint)


def _linked_name(state: State, word: str) -> str:
    if slug(word) in state.links:
        return slug(word)
    if target := state.unrecorded_link(slug(word)):
        message = f"{word} is a link to {target} that we have no record of, as after a project is moved."
        raise SkillError(Code.NOT_INSTALLED, message, f"Run {state.workspace.command('link', str(target))} first.")
    hint = did_you_mean(word, state.links) or f"Run {state.workspace.command('list')} to see the links."
    raise SkillError(Code.NOT_INSTALLED, f"{word} is not linked.", hint)


def _sharing(state: State, folder_names: Collection[str]) -> set[str]:
    """Returns the enabled skills that have a folder of one of these names."""
    return {name for name in state.enabled if not set(folder_names).isdisjoint(state.lock[name].folder_names)}


def _goal(state: State, linking: dict[str, Link | None], resolving: Collection[str]) -> Goal:
    """Returns a goal that changes these links, and reads no source but those of the skills in `resolving`."""
    if state.lock:
        state.require_manifest()
    skipped = state.manifest.skills.keys() - state.with_dependents(resolving)
    return Goal(state.manifest, frozen=True, skipped=skipped, roles=essential(resolving), linking=linking)


def _refuse_containing(new: Link, written: Sequence[Path]) -> None:
    for folder in written:
        if folder.resolve().is_relative_to(new.folder):
            message = f"{new.folder} cannot be linked, as it contains {folder}, where commands write."
            raise SkillError(Code.UNSAFE, message, "Link it from another project.")


def _refuse_replacing_a_source(state: State, folders: Collection[Path]) -> None:
    sources = SourceFolders(state.workspace, state.lock.values(), ())
    for path in folders:
        if path in sources and not is_link(path):
            message = f"{path} is the source of a locked skill, so a link cannot take its place."
            raise SkillError(Code.CONFLICT, message, "Edit it there: agents read it as it is.", path=str(path))


def _check_git(session: ProjectSession, name: str, folders: Collection[Path]) -> None:
    """Refuses to replace committed copies unless forced, and warns where a commit could take the link."""
    workspace = session.workspace
    if workspace.is_global or not find_work_tree(workspace.root):
        return
    unlink_command = workspace.command("unlink", name)
    shown = {path: path.relative_to(workspace.root).as_posix() for path in sorted(folders)}
    ignores = Ignores(workspace.root, session.limits)
    if committed := [shown[path] for path in shown if history.committed_files(workspace, path)]:
        if not session.options.force and name not in session.state.links:
            message = f"Git tracks {first_few(committed)}, so the next commit could replace the skill with your link."
            hint = "Pass --force to link it anyway."
            raise SkillError(Code.CONFLICT, message, hint, paths=committed)
        session.warn(f"Git sees {first_few(committed)} as changed. Run {unlink_command} before you commit.")
    elif exposed := [shown[path] for path in shown if not ignores.excludes(str(path), is_folder=False)]:
        session.warn(f"Git does not ignore {first_few(exposed)}. Do not commit the link.")


def _review(session: ProjectSession, name: str, fetched: Fetched) -> None:
    """Asks about the skill's autoruns. Consent covers later edits too, since agents see those without any command."""
    confirm = None if session.options.dry_run else session.options.agrees
    command = None if session.options.dry_run else session.workspace.command
    if refusal := review([Change.adding(name, fetched, session.limits)], session.warn, confirm, command):
        raise refusal.error


def _warn_of_limits(session: ProjectSession, name: str, fetched: Fetched, folders: Sequence[WantedFolder]) -> None:
    """Says what a link does not do: keep a copy current, and install dependencies."""
    state = session.state
    if copied := sorted({folder.copy.name for folder in folders if not folder.link_to}):
        again = state.workspace.command("sync")
        session.warn(
            f"Agents get a copy of {first_few(copied)}, as they need a generated {ENTRY} or other files. "
            f"Run {again} after each edit."
        )
    present = {*state.in_use, *(member for entry in state.lock.values() for member in entry.members)}
    if absent := [it for it in needs(fetched.package, fetched.read, session.limits) if slug(it) not in present]:
        session.warn(f"{name} needs {first_few(absent)}, which a link does not install.")
