"""`skills.toml`, `skills.lock`, dependencies, and the folders where agents look."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from canarchy_skills.disk.files import StrPath, absolute
from canarchy_skills.disk.locks import locked
from canarchy_skills.library import Library
from canarchy_skills.library.fetching import Fetched, Request
from canarchy_skills.model.errors import Code, Fault, SkillError, disk_errors
from canarchy_skills.project import journal, lock
from canarchy_skills.project.changes import Changes, Options, change, resolver, trust
from canarchy_skills.project.installing import Installation
from canarchy_skills.project.state import State
from canarchy_skills.project.wishes import Wish, agent_hint
from canarchy_skills.project.workspace import Workspace

if TYPE_CHECKING:
    from canarchy_skills.project.adding import Choose
    from canarchy_skills.project.listing import Installed
    from canarchy_skills.project.preview import Outdated, SkillDiff

_DEFAULT = Options()


@dataclass(frozen=True)
class Verification:
    skills: Sequence[Installed]
    faults: Sequence[Fault] = field(repr=False)


class Project:
    """One project's skills, or the user's global ones. Every call reads the files afresh."""

    @disk_errors()
    def __init__(self, folder: StrPath | None = None, *, is_global: bool = False, library: Library | None = None):
        self.library = library or Library()
        self._workspace = Workspace.find(self.library.settings, folder, is_global)

    @property
    def root(self) -> Path:
        return self._workspace.root

    def add(
        self,
        refs: Sequence[str] = (),
        *,
        take_all: bool = False,
        agents: Sequence[str] = (),
        name: str | None = None,
        no_deps: bool = False,
        allow_hidden_text: bool = False,
        adopt: StrPath | None = None,
        choose: Choose | None = None,
        options: Options = _DEFAULT,
    ) -> Changes:
        """Fetch, record and install. `adopt` names a `skills-lock.json` to take skills from as well."""
        from canarchy_skills.project import adding

        for agent in agents:
            if problem := self._workspace.agent_problem(agent):
                raise SkillError(Code.INVALID_ARGUMENTS, f"{problem}.", agent_hint(agent))
        with self._changing(options) as state:
            found = [one for text in refs for one in adding.candidates(self.library, state, text, take_all, choose)]
            if name and len(found) != 1:
                raise SkillError(Code.INVALID_ARGUMENTS, "--as names one skill.", "Add the others separately.")
            found = [one._replace(name=name or one.name) for one in found]
            adopted = list(adding.from_npx_lock(absolute(adopt))) if adopt else []
            trust(state, options, [one.ref for one in adopted])
            found += adopted
            allowed = {key for key, wish in state.wishes.skills.items() if wish.allow_hidden_text}
            fetched = self.library.fetch_all(
                [Request(one.ref, None, allow_hidden_text or one.name in allowed) for one in found]
            )
            new = adding.as_wishes(
                state,
                list(zip(found, fetched, strict=True)),
                Wish("", True, no_deps, allow_hidden_text),
                options.force,
            )
            # Whoever typed a local source has confirmed it.
            state.memory.confirmed.update(
                state.unconfirmed(self._workspace.parse(wish.ref) for wish, _ in new.values())
            )
            known = state.wishes.agents
            if known is None and (not agents or state.lock):
                known = self._workspace.default_agents()
            put = {key: wish for key, (wish, _) in new.items()}
            wishes = (
                state.wishes.changed(put, agents=list(dict.fromkeys([*(known or ()), *agents])))
                if put
                else state.wishes
            )
            return change(self.library, state, wishes, options, fresh={key: one for key, (_, one) in new.items()})

    def sync(self, *, locked: bool = False, options: Options = _DEFAULT) -> Changes:
        """Make the agents' folders match the lock. With `locked`, fail rather than change the lock."""
        with self._changing(options) as state:
            return change(self.library, _existing(state), state.wishes, options, frozen=locked, everywhere=True)

    def update(self, names: Sequence[str] = (), *, options: Options = _DEFAULT) -> Changes:
        with self._changing(options) as state:
            return change(self.library, _existing(state), state.wishes, options, update=_these_or_all(state, names))

    def remove(self, names: Sequence[str], *, options: Options = _DEFAULT) -> Changes:
        with self._changing(options) as state:
            going = {state.named(name) for name in names}
            staying = lock.reachable(state.lock, state.wishes.skills.keys() - going, without=going)
            for name in sorted(going):
                if needers := [other for other in staying if name in state.lock[other].dependencies]:
                    message = f"{name} is needed by {', '.join(sorted(needers))}."
                    raise SkillError(Code.CONFLICT, message, "Remove them together.", required_by=sorted(needers))
            return change(
                self.library,
                _existing(state),
                state.wishes.changed(drop=going & {*state.wishes.skills}),
                options,
            )

    def set_enabled(self, names: Sequence[str], enabled: bool, *, options: Options = _DEFAULT) -> Changes:
        """A disabled skill stays locked, and leaves the agents' folders."""
        with self._changing(options) as state:
            put = {}
            for name in map(state.named, names):
                entry = state.lock.get(name)
                wish = state.wishes.skills.get(name) or (
                    entry and Wish(entry.ref, allow_hidden_text=entry.allow_hidden_text)
                )
                assert wish
                put[name] = wish._replace(enabled=enabled)
            return change(self.library, _existing(state), state.wishes.changed(put), options)

    def skills(self, query: str = "") -> list[Installed]:
        from canarchy_skills.project.listing import installed, matches

        with self._reading() as state:
            scored = [(matches(query, row.name, row.description), row) for row in installed(self.library, state)]
        return [row for score, row in sorted(scored, key=lambda pair: -pair[0]) if score]

    def verify(self) -> Verification:
        """Compare the agents' folders with the lock's pins. See the result's `faults`."""
        with self._reading() as state:
            resolution = resolver(self.library, _existing(state), _DEFAULT).resolve(state.wishes.skills, frozen=True)
            return Verification(self.skills(), Installation(self.library, state, state.wishes, resolution).faults())

    def outdated(self, names: Sequence[str] = ()) -> list[Outdated]:
        from canarchy_skills.project import preview

        with self._reading() as state:
            return [item for item, _ in preview.outdated(self.library, _existing(state), _these_or_all(state, names))]

    def diff(self, names: Sequence[str] = ()) -> list[SkillDiff]:
        from canarchy_skills.project import preview

        with self._reading() as state:
            return preview.diff(self.library, _existing(state), _these_or_all(state, names))

    def pins(self, names: Sequence[str] | None = None, *, with_dependencies: bool = False) -> dict[str, Request]:
        """What fetches these locked skills, or all of them, by installed name."""
        with self._reading() as state:
            wanted = list(state.lock) if names is None else [state.named(name) for name in names]
            if unlocked := [name for name in wanted if name not in state.lock]:
                raise SkillError(Code.NOT_INSTALLED, f"{unlocked[0]} is not installed yet.", "Run `skills sync`.")
            wanted = lock.reachable(state.lock, wanted) if with_dependencies else wanted
            return dict(zip(wanted, state.trusted([state.request(state.lock[name]) for name in wanted]), strict=True))

    def locked_pins(self) -> list[Request]:
        """What another machine needs from this one to sync: every pin but those of the project's own folders."""
        with self._reading() as state:
            return _existing(state).trusted([state.request(entry) for entry in state.lock.values() if entry.revision])

    def fetch(self, names: Sequence[str] | None = None, *, with_dependencies: bool = False) -> dict[str, Fetched]:
        """These locked skills, or all of them, from the cache. Nothing is installed."""
        pins = self.pins(names, with_dependencies=with_dependencies)
        return dict(zip(pins, self.library.fetch_all(list(pins.values())), strict=True))

    @contextmanager
    def _changing(self, options: Options) -> Iterator[State]:
        with (
            disk_errors(),
            nullcontext() if options.dry_run else self._alone(),
            self._reading(options.dry_run) as state,
        ):
            yield state

    @contextmanager
    def _reading(self, may_wait: bool = True) -> Iterator[State]:
        with disk_errors():
            if may_wait and self._workspace.journal.exists():
                with self._alone():
                    pass
            with self.library.session():
                yield State(self._workspace)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Hold the project's lock, once any change that was cut short is undone."""
        with locked(self._workspace.state / "lock", lambda: self.library.progress("Waiting for another command")):
            journal.recover(self._workspace.journal)
            yield


def _existing(state: State) -> State:
    """Without skills.toml, every locked skill would look unwanted."""
    if state.wishes.file.raw is None:
        message = f"There is no {state.wishes.file.path}."
        raise SkillError(Code.CONFIG_INVALID, message, "`skills add REF` starts one. --project DIR names another.")
    return state


def _these_or_all(state: State, names: Sequence[str]) -> set[str]:
    return {state.named(name) for name in names} or {*state.lock}
