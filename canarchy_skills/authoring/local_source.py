"""An author's file, folder or archive, opened as the people who fetch it will see it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from canarchy_skills.discovery.packages import Discovery
from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.gitconfig.work_tree import find_work_tree
from canarchy_skills.library.session import Session
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.package import Found, is_entry
from canarchy_skills.model.paths import DEFINING_MANIFESTS, MARKETPLACES, parent
from canarchy_skills.model.source import Source, escape
from canarchy_skills.providers.ignores import Ignores
from canarchy_skills.security.policy import Policy


class LocalSource(NamedTuple):
    """The source around a path that an author named."""

    discovery: Discovery
    root: Path
    """The source on disk: a repository's work tree, a folder or an archive."""
    scope: str
    """The folder or manifest in it that the author named."""
    in_repository: bool = False

    @property
    def is_file(self) -> bool:
        """Whether the author named a manifest, and not a folder."""
        return self.discovery.tree.file(self.scope) is not None

    def skills(self) -> list[Found]:
        """Returns the skills that an index of the scope would list, valid or not."""
        if self.is_file:
            return self.discovery.folders.at(self.scope)
        return list(self.discovery.folders.under(self.scope).packages)

    def display_path(self, path: str) -> str:
        """Returns a path in the source, as an editor started in the working folder would open it."""
        is_lone_file = not self.discovery.tree.snapshot.packaging and self.root.is_file()
        on_disk = self.root if is_lone_file else self.root / path
        if on_disk.is_relative_to(Path.cwd()):
            on_disk = on_disk.relative_to(Path.cwd())
        return on_disk.as_posix()

    def no_skill_error(self) -> SkillError:
        manifests = "SKILL.md, NAME.skill.yaml, MANIFEST.json or bundle.json"
        hint = "Give a skill's folder, such as one that `skills init` made."
        path = self.display_path(self.scope)
        message = f"There is no skill in {path}: it has no {manifests} that Git does not ignore."
        return SkillError(Code.NOT_FOUND, message, hint, path=path)


def open_local_source(session: Session, path: StrPath) -> LocalSource:
    """Opens `path`. A folder is read as part of its repository, since paths and links count from that root."""
    named = absolute(path)
    if not named.exists():
        raise SkillError(Code.NOT_FOUND, f"There is no file or folder {path}.", "Check the path.", path=str(path))
    if named.is_dir():
        folder = named.resolve()
        manifest = ""
    elif defining := next(filter(named.match, (*DEFINING_MANIFESTS, *MARKETPLACES)), None):
        folder = named.parents[defining.count("/")].resolve()
        manifest = defining
    elif is_entry(named.name) or named.suffix.lower() in (".yaml", ".yml", ".json"):
        folder = named.parent.resolve()
        manifest = named.name
    else:
        archive = Source("archive", escape(str(named)))
        return LocalSource(_discover(session, archive), named, "")
    work_tree = find_work_tree(folder)
    # An ignored folder, such as a build folder, is no part of its repository, so it is read by itself.
    if work_tree and not Ignores(folder, session.limits).is_folder_ignored:
        root = work_tree.root
        repository = Source("folder", escape(str(root)))
        discovery = _discover(session, repository)
        scope = "/".join((folder / manifest).relative_to(root).parts)
        if discovery.tree.find(parent(scope) if manifest else scope):
            return LocalSource(discovery, root, scope, in_repository=True)
    alone = Source("folder", escape(str(folder)))
    return LocalSource(_discover(session, alone), folder, manifest)


def _discover(session: Session, source: Source) -> Discovery:
    """Returns the packages in a source as it is now."""
    # The policy is about using skills. An author may always validate and pack one.
    opened = session.cleanup.enter_context(session.nested(policy=Policy())).open(source)
    return opened.discovery(opened.resolve().snapshot_id)
