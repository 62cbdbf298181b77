"""Turns a command's failures into the faults that it reports, each with the command that fixes it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from canarchy_skills.model.address import redact
from canarchy_skills.model.errors import Code, Fault, HashMismatch, HttpStatusError, InvalidPatch, SkillError
from canarchy_skills.model.warnings import MessageKind
from canarchy_skills.project.failures import MOST_NAMED, LocalEdits, identity, with_skill_names
from canarchy_skills.project.files import lockfile, patch_files
from canarchy_skills.project.pruning import is_left_out
from canarchy_skills.project.resolution import Resolution, Role
from canarchy_skills.project.state import State

_NOT_FOUND = (Code.NOT_FOUND, Code.REVISION_NOT_FOUND, Code.PROVIDER_NOT_FOUND)


class _SharedFault(NamedTuple):
    """One of an error's faults, and all the skills that it affected."""

    fault: Fault
    error: SkillError
    names: set[str]


def faults_of(state: State, resolution: Resolution) -> list[Fault]:
    """Returns each distinct fault once, with the skills that it affected."""
    faults = list(resolution.goal.faults)
    distinct: dict[object, _SharedFault] = {}
    for cause in resolution.causes:
        for fault in cause.error.faults:
            if not is_left_out(resolution.goal, cause):
                shared = distinct.setdefault(identity(fault), _SharedFault(fault, cause.error, set()))
                shared.names.update(cause.affected)
            elif len(cause.affected) > 1:  # Its path names the skill, but not those that depend on it.
                faults.append(with_skill_names(fault, sorted(cause.affected)))
            else:
                faults.append(fault)

    groups: dict[object, list[_SharedFault]] = {}
    for shared in distinct.values():
        fault = shared.fault
        groups.setdefault((type(shared.error), fault.code, fault.kind or fault.hint), []).append(shared)
    fixes = _Fixes(state, resolution)
    return faults + [fault for group in groups.values() for fault in fixes.added_to(group)]


class _Fixes:
    """Knows which command fixes an error in this project. An empty hint means that the error's own is better."""

    def __init__(self, state: State, resolution: Resolution) -> None:
        self._state = state
        self._command = state.workspace.command
        self._goal = resolution.goal
        self._required = resolution.manifest.skills
        self._skipped = resolution.skipped
        self._gone = state.no_longer_followed(resolution.goal.manifest)

    def added_to(self, alike: Sequence[_SharedFault]) -> Iterator[Fault]:
        """Yields like faults, each with its own fix, and with a kind that has one fix for them all."""
        first = alike[0]
        everyone = sorted({name for shared in alike for name in shared.names})
        kind = first.fault.kind or MessageKind("", first.fault.hint)
        kind = kind._replace(hint=self._hint(first.error, everyone) or kind.hint)
        for fault, error, names in alike:
            hint = self._hint(error, sorted(names)) or fault.hint
            fault = replace(fault, hint=hint, kind=kind if len(everyone) > 1 else None)
            fault = with_skill_names(fault, sorted(names))
            if fault.code in _NOT_FOUND and (edited := self._hand_edited(names)):
                at_its_line = self._state.manifest.file.invalid(fault.message, "skills", edited)
                fault = replace(fault, message=at_its_line.message)
            yield fault

    def _hint(self, error: SkillError, names: Sequence[str]) -> str:
        if Role.ADOPTED in map(self._goal.roles.get, names):  # They stay unmanaged, so no other command would fix them.
            return ""
        required = [name for name in names if name in self._required]
        if isinstance(error, LocalEdits) and not error.can_be_kept:
            return self._force_hint(names)
        if error.code == Code.CONFIRMATION_REQUIRED:
            return self._consent_hint(names)
        if isinstance(error, InvalidPatch) and len(required) == 1 and (patch := self._required[required[0]].patch):
            return patch_files.recovery_hint(self._state.workspace, required[0], patch)
        if not required or self._hand_edited(required):
            return ""
        return self._pin_hint(error, required) or self._removal_hint(error, required)

    def _force_hint(self, names: Sequence[str]) -> str:
        force = self._retry(names, "--force")
        if not self._gone.isdisjoint(names):
            return f"It has left its source. Run {force} to back up your edits and remove it."
        what = "that folder and replace it" if len(names) == 1 else "those folders and replace them"
        return f"Run {force} to back up {what}."

    def _consent_hint(self, names: Sequence[str]) -> str:
        if len(names) > MOST_NAMED and self._goal.update and self._state.lock.keys() <= set(self._goal.update):
            return f"To agree, run {self._command('update', '--yes')}."  # It asks the same question, in fewer words.
        return f"To agree, run {self._retry(names, '--yes')}."

    def _retry(self, names: Sequence[str], option: str) -> str:
        """Returns the command that tries these skills again, with one more option."""
        if updating := [name for name in names if self._needs_update(name)]:
            return self._command("update", *self._state.in_few_words(updating), option)
        return self._command("sync", "--locked", option) if self._goal.frozen else self._command("sync", option)

    def _needs_update(self, name: str) -> bool:
        """Whether `sync` would not do. It moves no pin, and sees no skill come to a followed source or leave it."""
        if name not in self._required or name in self._gone:
            return name in self._gone
        return bool(self._goal.update) if name in self._state.lock else self._required[name].is_followed

    def _pin_hint(self, error: SkillError, required: Sequence[str]) -> str:
        """Returns the hint for pins that the source no longer matches."""
        workspace = self._state.workspace
        pinned = [name for name in required if name in self._state.lock and name not in self._goal.update]
        if not pinned:
            return ""
        is_edited = isinstance(error, HashMismatch) and all(map(self._is_from_local_files, pinned))
        if isinstance(error, HashMismatch) and not is_edited and workspace.git_tracks(lockfile.FILENAME):
            return f"Run {workspace.git_command('log', '-p', lockfile.FILENAME)} to see who changed the hash."
        is_followed = any(map(self._is_from_followed_source, required))
        if is_edited or error.code == Code.REVISION_NOT_FOUND or (error.code == Code.NOT_FOUND and is_followed):
            return f"Run {self._command('update', *self._state.in_few_words(pinned))} to take what the source has now."
        return ""

    def _is_from_local_files(self, name: str) -> bool:
        """Whether a locked skill is from a folder or an archive on this machine, which keeps no earlier version."""
        source = self._state.lock[name].parsed_pin(self._state.workspace).source
        return bool(source.path) and source.kind != "git"

    def _is_from_followed_source(self, name: str) -> bool:
        """Whether a skill comes from a followed source, other than a local one that has been deleted."""
        requirement = self._required[name]
        follow = self._goal.manifest.follow_of(requirement.ref) if requirement.is_followed else None
        return follow is not None and (not follow.source.path or os.path.exists(follow.source.path))

    def _removal_hint(self, error: SkillError, required: Sequence[str]) -> str:
        """Returns the hint for skills that are refused or gone."""
        locked = [name for name in required if name in self._state.lock]
        if error.code == Code.POLICY_DENIED and not self._skipped.isdisjoint(locked):  # Not only a newer revision.
            return f"Run {self._remove(locked)}, as agents can still read any copy that is installed."
        if error.code == Code.NOT_FOUND:
            return f"If it is gone for good, run {self._remove(required)}."
        if isinstance(error, HttpStatusError) and error.code != Code.AUTH_FAILED:
            return f"If it is gone for good, and not just private, run {self._remove(required)}."
        return ""

    def _remove(self, names: Sequence[str]) -> str:
        return self._command("remove", *self._state.in_few_words(names))

    def _hand_edited(self, names: Collection[str]) -> str | None:
        """Returns the first skill whose reference in skills.toml is not the locked one, and so may have a typo."""
        lock = self._state.lock
        for name in sorted(names):
            line = self._state.manifest.skills.get(name)
            if line and not line.is_followed and (name not in lock or lock[name].ref != redact(line.ref)):
                return name
        return None
