"""`skills.toml`, `skills.lock`, dependencies, and the folders where agents look.

Every change edits the manifest, and then takes the steps of `pipeline`, which make all of its changes or none.
Each module of `commands` is imported by the method that uses it, to keep an idle `sync` quick.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.disk.files import StrPath, has_home, may_write_in
from canarchy_skills.disk.locks import locked, locked_folder
from canarchy_skills.install import journal
from canarchy_skills.library import Library, Strings, as_list, for_project
from canarchy_skills.model.errors import Code, SkillError, disk_errors
from canarchy_skills.model.paths import slug
from canarchy_skills.project.files.lockfile import Choices, ChoosePin
from canarchy_skills.project.files.manifest import ProjectManifest
from canarchy_skills.project.install.changes import Changes, Options
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.state import State
from canarchy_skills.project.workspace import Workspace

if TYPE_CHECKING:
    from canarchy_skills.install.loaders.base import AgentListing
    from canarchy_skills.library.results import SearchResult
    from canarchy_skills.project.commands.audit import Audit
    from canarchy_skills.project.commands.candidates import Choose
    from canarchy_skills.project.commands.diff import ChangeReport, SkillDiff
    from canarchy_skills.project.commands.listing import Installed, Unmanaged
    from canarchy_skills.project.commands.suggest import Suggestions
    from canarchy_skills.project.commands.update import OutdatedSkills
    from canarchy_skills.project.commands.verify import Verification
    from canarchy_skills.project.status import Status

_DEFAULT = Options()


class Project:
    """One project's skills, or the user's global ones. Every call reads the files afresh.

    A call that skips some skills does the others, and then raises `PartialFailure`, which has its result.
    """

    @disk_errors()
    def __init__(self, folder: StrPath | None = None, *, is_global: bool = False, library: Library | None = None):
        library = library or Library()
        self._workspace = Workspace.find(library.settings, folder, is_global)
        self.library = for_project(library, self.root, is_global=is_global, command=self._workspace.command)

    @property
    def root(self) -> Path:
        """The folder that has skills.toml and skills.lock."""
        return self._workspace.root

    def add(
        self,
        refs: Strings = (),
        *,
        skills: Strings = (),
        plugins: Strings = (),
        take_all: bool = False,
        follow: bool = False,
        agents: Strings = (),
        name: str | None = None,
        no_deps: bool = False,
        allow_hidden_text: bool = False,
        adopt: StrPath | None = None,
        unmanaged: bool = False,
        choose: Choose | None = None,
        options: Options = _DEFAULT,
    ) -> Changes:
        """Fetches, records and installs skills.

        With `skills` or `plugins`, the one reference is the source that has them. `adopt` names a `skills-lock.json`
        whose skills to take over, and `unmanaged` takes over those in the agents' folders.
        `follow` is `take_all`, now and at every `update`.
        """
        from canarchy_skills.project.commands.add import Additions, add
        from canarchy_skills.project.commands.candidates import Selection

        selection = Selection(
            refs=as_list(refs),
            skills=as_list(skills),
            plugins=as_list(plugins),
            take_all=take_all,
            follow=follow,
            name=name,
            adopt=adopt,
            choose=choose,
            unmanaged=unmanaged,
            agents=as_list(agents),
            no_deps=no_deps,
            allow_hidden_text=allow_hidden_text,
        )
        with self._changing(options, typed=selection.refs) as session:
            additions = Additions(session, selection)
            if adopt or unmanaged:
                from canarchy_skills.project.commands.adopt import add_and_adopt

                return add_and_adopt(additions)
            return add(additions)

    def offered(self, source: str, *, agents: Strings = ()) -> list[SearchResult]:
        """Returns the skills that `add` would take from a source with `take_all`."""
        from canarchy_skills.project.commands.candidates import offered_in

        with self._reading(typed=source) as session:
            return offered_in(session, source, as_list(agents))

    def suggest(self) -> Suggestions:
        """Returns up to ten skills for what the project is built with, leaving out those that it has."""
        from canarchy_skills.project.commands.suggest import suggest

        with self._reading() as session:
            return suggest(session)

    def sync(
        self,
        *,
        locked: bool = False,
        keep: Strings = (),
        choose_pin: ChoosePin | None = None,
        options: Options = _DEFAULT,
    ) -> Changes:
        """Makes the agents' folders match the lock. With `locked`, it fails rather than change the lock.

        It merges a lock that Git left in conflict. Where both sides moved a skill, `keep` says which pin stays,
        as `NAME@REVISION`, or else `choose_pin` does.
        """
        from canarchy_skills.project.commands.sync import sync

        with self._changing(options, None if locked else Choices(as_list(keep), choose_pin)) as session:
            return sync(session, locked=locked)

    def update(self, names: Strings = (), *, options: Options = _DEFAULT) -> Changes:
        """Moves the pins of these skills, or of all, to the latest that skills.toml allows."""
        from canarchy_skills.project.commands import update

        with self._changing(options) as session:
            return update.update(session, as_list(names))

    def remove(self, names: Strings, *, agents: Strings = (), options: Options = _DEFAULT) -> Changes:
        """Removes these skills, and the dependencies that nothing else needs. `agents` limits that to some agents."""
        from canarchy_skills.project.commands import remove

        with self._changing(options) as session:
            return remove.remove(session, as_list(names), as_list(agents))

    def set_enabled(self, names: Strings, on: bool, *, options: Options = _DEFAULT) -> Changes:
        """Enables or disables skills. A disabled skill stays locked, and leaves the agents' folders."""
        from canarchy_skills.project.commands import remove

        with self._changing(options) as session:
            return remove.set_enabled(session, as_list(names), on)

    def patch(self, name: Strings, *, drop: bool = False, update: bool = False, options: Options = _DEFAULT) -> Changes:
        """Saves the edits of one or several installed skills as their patches. `*` means all that have any.

        `drop` removes the patch instead. `update` updates the skill, and keeps the patch's lines where they clash.
        """
        from canarchy_skills.project.commands import patch

        if drop and update:
            raise SkillError(Code.INVALID_ARGUMENTS, "--drop and --update exclude each other.", "Give one.")
        with self._changing(options) as session:
            if drop:
                return patch.drop(session, as_list(name))
            if update:
                return patch.update(session, as_list(name))
            return patch.save(session, as_list(name))

    def link(self, path: StrPath, *, options: Options = _DEFAULT) -> Changes:
        """Gives agents the skill in a folder as it is edited. skills.toml and the lock do not change."""
        from canarchy_skills.project.commands import link

        with self._changing(options) as session:
            return link.link(session, path)

    def unlink(self, names: Strings, *, options: Options = _DEFAULT) -> Changes:
        """Ends these links, and puts the locked skills back."""
        from canarchy_skills.project.commands import link

        with self._changing(options) as session:
            return link.unlink(session, as_list(names))

    def skills(self, query: str = "") -> list[Installed]:
        """Returns the installed skills, or those that match `query`, best first."""
        from canarchy_skills.project.commands import listing

        with self._reading() as session:
            return listing.matching(session, query)

    def unmanaged(self) -> list[Unmanaged]:
        """Returns the skills in the agents' folders that the lock does not install."""
        from canarchy_skills.project.commands.listing import unmanaged_skills

        with self._reading() as session:
            return unmanaged_skills(session)

    def status(self) -> Status:
        """Returns what each agent loads from this project and from the home, and the problems. It uses no network."""
        from canarchy_skills.project.status import status

        with ExitStack() as stack:
            sessions = []
            for project in self._with_global():
                session = stack.enter_context(project._reading())
                offline = stack.enter_context(session.library.nested(offline=True, quiet=True))
                sessions.append(ProjectSession(session.state, offline, _DEFAULT))
            return status(sessions, self.library.warn)

    def verify(self) -> Verification:
        """Compares the agents' folders with the lock's pins. See the result's `faults`."""
        from canarchy_skills.project.commands import verify

        with self._reading() as session:
            return verify.verify(session)

    def audit(self, refs: Strings = (), *, plugins: Strings = (), accept: bool = False) -> Audit:
        """Audits references and installed names or, given none, the whole project. Nothing is installed.

        With `plugins`, the one reference is the source that has them. With `accept`, the project records the findings
        of its skills as read, and they are no faults from then on.
        """
        from canarchy_skills.project.commands import audit

        refs = as_list(refs)
        with self.library.session(typed=refs) as library, ExitStack() as stack:
            open_project = cache(lambda: stack.enter_context(self._reading()))
            return audit.audit(library, open_project, refs, as_list(plugins), accept=accept)

    def audit_unmanaged(self) -> Audit:
        """Audits the skills in the agents' folders that the lock does not install."""
        from canarchy_skills.project.commands import audit

        with self._reading() as session:
            return audit.audit_unmanaged(session)

    def outdated(self, names: Strings = ()) -> OutdatedSkills:
        """Returns the skills that `update` would change."""
        from canarchy_skills.project.commands import update

        with self._reading() as session:
            return update.outdated(session, as_list(names))

    def diff(self, names: Strings = ()) -> list[SkillDiff]:
        """Returns what `update` would change in each file."""
        from canarchy_skills.project.commands import diff

        with self._reading() as session:
            return diff.of_update(session, as_list(names))

    def diff_local(self, names: Strings = ()) -> list[ChangeReport]:
        """Returns the edits in the agents' folders that are not in a patch yet."""
        from canarchy_skills.project.commands import diff

        with self._reading() as session:
            return diff.local(session, as_list(names))

    def diff_base(self, revision: str, names: Strings = ()) -> list[ChangeReport]:
        """Returns what the lock's change since a revision of the project's Git repository does."""
        from canarchy_skills.project.commands import diff

        with self._reading() as session:
            return diff.since(session, revision, {slug(name) for name in as_list(names)})

    def _with_global(self) -> list[Project]:
        """Returns the projects whose skills an agent loads here: this one, and the user's global skills."""
        if self._workspace.is_global or not has_home():
            return [self]
        return [self, Project(is_global=True, library=self.library)]

    @contextmanager
    def _changing(
        self, options: Options, merging: Choices | None = None, typed: Strings = ()
    ) -> Iterator[ProjectSession]:
        """Reads the project, and keeps other commands from changing it meanwhile."""
        exclusive = nullcontext() if options.dry_run else self._exclusive()
        with disk_errors(), exclusive, ExitStack() as reading:
            session = reading.enter_context(self._reading(options, merging, typed))
            with session.library.trusted_origins.asking(options.agrees, session.library.warn, dry_run=options.dry_run):
                yield session
            with suppress(SkillError):  # The change is made. The cache's last writes would only save a download.
                reading.close()

    @contextmanager
    def _reading(
        self, options: Options = _DEFAULT, merging: Choices | None = None, typed: Strings = ()
    ) -> Iterator[ProjectSession]:
        """Reads the project, once any change that is under way has ended or been undone."""
        with disk_errors():
            if journal.is_open(self._workspace.state_dir):
                with self._exclusive():
                    pass
            with self.library.session(typed=typed) as library:
                yield ProjectSession(State(self._workspace, merging), library, options)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Takes the project's file lock, and undoes any change that was cut short."""
        state_dir = self._workspace.state_dir
        if not may_write_in(state_dir) and not journal.is_open(state_dir):
            yield  # The journal will refuse any change, so no lock is needed.
            return
        waiting = partial(self.library.progress, "Waiting for another command")
        # Each user has a state folder of their own, so a checkout that they share is locked at its root too.
        with locked(state_dir / "lock", waiting), locked_folder(self.root, waiting):
            journal.recover(state_dir, self.library.warn, self.library.progress)
            yield


def read_project(project: Project) -> AbstractContextManager[ProjectSession]:
    """Opens a session on a project's files as they are now, for the packages that build on `commands`."""
    return project._reading()


@disk_errors()
def agent_listings(project: Project) -> list[AgentListing]:
    """Returns what each agent loads, as `status` does, without reading the lock."""
    from canarchy_skills.project.status import listings_for

    manifests = [ProjectManifest.read(each._workspace) for each in project._with_global()]
    return listings_for(manifests, project.library.settings.limits)


def project_command(project: Project, *arguments: str) -> str:
    """Returns a `skills` command for a hint, with the option that makes it act on this project."""
    return project._workspace.command(*arguments)
