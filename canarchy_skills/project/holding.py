"""Lets a command go on without the skills that are in trouble.

Nothing is written until every step of a command has passed. So when a step raises `Trouble`, those skills are held
back, with all that depend on them, and the steps run again. A skill that was being updated first falls back on its
pin. If that fails too, or nothing was to move, its lock entry and its folders are left as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from canarchy_skills.model.errors import Code, Fault, PartialFailure, SkillError
from canarchy_skills.project.fetcher import Fetcher
from canarchy_skills.project.files import lockfile
from canarchy_skills.project.files.lockfile import Lock
from canarchy_skills.project.resolution import Goal, Resolution, to_lock
from canarchy_skills.project.resolve.resolver import resolve
from canarchy_skills.project.state import State
from canarchy_skills.project.trouble import PASS_YES, Trouble, with_skill_names
from canarchy_skills.project.workspace import Workspace

T = TypeVar("T")

_SOURCE_CODES = (Code.FETCH_FAILED, Code.AUTH_FAILED, Code.NOT_FOUND, Code.REVISION_NOT_FOUND)
_CONTENT_CODES = (
    Code.MANIFEST_INVALID,
    Code.SCHEMA_UNSUPPORTED,
    Code.ENTRY_UNSUPPORTED,
    Code.DEPENDENCY_MISSING,
    Code.LIMIT_EXCEEDED,
)


def as_far_as_possible(
    state: State, fetcher: Fetcher, goal: Goal, finish: Callable[[Resolution], T], essential: Collection[str] = ()
) -> T:
    """Resolves the goal, and returns what `finish` makes of that.

    If any skill was held back, raises `PartialFailure` with that result instead. An error in an `essential` skill,
    or in its dependencies, ends the whole command.
    """
    held = _HeldBack(state.workspace, state.lock, goal)
    while True:
        attempted: Lock = {}
        try:
            resolution = resolve(state, fetcher, goal._replace(update=held.moving, left_alone=held.left_alone))
            attempted = to_lock(resolution.skills)
            held.check_shared_dependencies(attempted)
            result = finish(resolution)
            break
        except Trouble as trouble:
            held.hold(trouble, attempted, essential)
    if faults := held.faults():
        raise PartialFailure(faults, result)
    return result


class _HeldBack:
    """Which skills a command has given up moving or installing so far, and why."""

    def __init__(self, workspace: Workspace, lock: Lock, goal: Goal) -> None:
        self.moving = set(goal.update)
        self.left_alone: set[str] = set()
        self._is_update = bool(goal.update)
        self._workspace = workspace
        self._lock = lock
        self._requirements = goal.requirements
        self._staying: set[str] = set()
        """The skills that are held back, and the dependencies that came with them."""
        self._causes: list[tuple[Fault, set[str]]] = []
        """Each fault, and the skills that it holds back."""
        self._reported: set[str] = set()

    def hold(self, trouble: Trouble, attempted: Lock, essential: Collection[str]) -> None:
        """Holds back the skills in trouble and their dependents. `attempted` is the new lock, if it came to one."""
        groups = self._with_dependents(trouble.by_skill, attempted)
        fatal = {name: trouble.by_skill[name] for name, group in groups.items() if not group.isdisjoint(essential)}
        if fatal:
            raise SkillError.of(Trouble(fatal).faults) from None
        if self.left_alone.issuperset(trouble.by_skill):  # Another attempt would end the same way.
            raise SkillError.of(trouble.faults) from None

        were_moving = set(self.moving)
        for name, group in groups.items():
            if name not in self._reported:
                self._reported.add(name)
                for fault in trouble.by_skill[name]:
                    self._record(fault, group)
            with_dependencies = self._with_dependencies(group)
            self._staying |= with_dependencies
            is_edited = any(map(is_about_edits, trouble.by_skill[name]))  # Its old pin would meet the same edits.
            if is_edited or with_dependencies.isdisjoint(were_moving):
                self.left_alone |= group
        self.moving -= self._staying

    def check_shared_dependencies(self, new_lock: Lock) -> None:
        """Raises for each skill that would move a dependency from under one that is held back."""
        moved = {name for name in self._staying & new_lock.keys() if self._has_other_bytes(name, new_lock)}
        by_skill = {}
        for name, entry in new_lock.items():
            shared = sorted(moved.intersection(entry.dependencies))
            if shared and name not in self._staying:
                message = f"{name} would move {', '.join(shared)}, which a skill that is held back depends on too."
                hint = f"{self._workspace.command('update', name)} moves them all the same."
                by_skill[name] = [Fault(Code.CONFLICT, message, hint, {})]
        if by_skill:
            raise Trouble(by_skill)

    def faults(self) -> list[Fault]:
        """Returns one fault for each cause, which names the skills that it held back."""
        return [self._for_skills(fault, sorted(names)) for fault, names in self._causes]

    def _with_dependents(self, names: Iterable[str], attempted: Lock) -> dict[str, set[str]]:
        """Returns each of these skills with all that depend on it, in the old lock or in the attempted one."""
        old = lockfile.dependents(self._lock)
        new = lockfile.dependents(attempted)
        return {name: set(lockfile.with_dependents(new, lockfile.with_dependents(old, [name]))) for name in names}

    def _with_dependencies(self, group: set[str]) -> set[str]:
        """Returns these skills with those of their locked dependencies that skills.toml does not name."""
        needed = [dependency for name in group if name in self._lock for dependency in self._lock[name].dependencies]
        return group.union(lockfile.reachable(self._lock, needed, without=self._requirements))

    def _has_other_bytes(self, name: str, new_lock: Lock) -> bool:
        return name in self._lock and self._lock[name].sha256 != new_lock[name].sha256

    def _record(self, fault: Fault, group: set[str]) -> None:
        for known, names in self._causes:
            if known == fault:
                names.update(group)
                return
        self._causes.append((fault, set(group)))

    def _for_skills(self, fault: Fault, names: Sequence[str]) -> Fault:
        hint = f"{fault.hint.removesuffix(PASS_YES).rstrip()} {self._advice(fault, names)}".rstrip()
        return with_skill_names(fault._replace(hint=hint), names)

    def _advice(self, fault: Fault, names: Sequence[str]) -> str:
        """Returns a sentence with the command that mends a fault, or nothing if its own hint is all there is to say."""
        command = self._workspace.command
        named = [name for name in names if name in self._requirements]
        locked = [name for name in named if name in self._lock]
        again = ["update", *locked] if self._is_update and locked else ["sync"]
        if is_about_edits(fault):
            return f"For that, run {command(*again, '--force')}."
        if fault.code == Code.CONFIRMATION_REQUIRED:
            return f"To agree, run {command(*again, '--yes')}."
        if fault.code in _CONTENT_CODES:
            return f"Once that is mended, run {command(*again)}."
        if fault.code == Code.REVISION_NOT_FOUND and locked and not self._is_update:
            return f"{command('update', *locked)} takes what the source has now."
        if fault.code == Code.POLICY_DENIED and self.left_alone.intersection(locked):  # Not only a newer revision.
            return f"Agents can read any copy that is installed until you run {command('remove', *locked)}."
        if fault.code in _SOURCE_CODES and named:
            return f"If it is gone for good, run {command('remove', *named)}."
        return ""


def is_about_edits(fault: Fault) -> bool:
    """Whether a fault is that the user's files are in a skill's folder."""
    return fault.code == Code.CONFLICT and "files" in fault.detail
