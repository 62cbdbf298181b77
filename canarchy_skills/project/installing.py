"""A resolution meets the disk: gather what `plan` needs, settle its conflicts, and hand it to the journal."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canarchy_skills.disk.files import read_if_there, write_into
from canarchy_skills.formats.agent_copy import Copy, content, copies
from canarchy_skills.library import Library
from canarchy_skills.library.fetching import Fetched
from canarchy_skills.model.errors import Code, Fault, SkillError
from canarchy_skills.project import lock, pygpt
from canarchy_skills.project.journal import Rewrite, Swap
from canarchy_skills.project.lock import Locked
from canarchy_skills.project.plan import Step, differences, plan, receipt
from canarchy_skills.project.resolving import Resolution
from canarchy_skills.project.state import State, enabled
from canarchy_skills.project.survey import survey
from canarchy_skills.project.wishes import Wishes


class Wanted(NamedTuple):
    entry: Locked
    fetched: Fetched
    copy: Copy

    def build(self, folder: Path) -> None:
        for file in self.copy.files:
            write_into(folder, file.path, content(self.copy, file.path, self.fetched.read), file.executable)


class Installation:
    """The steps from the disk as it is to `resolution`. Making one changes nothing."""

    def __init__(self, library: Library, state: State, wishes: Wishes, resolution: Resolution) -> None:
        self._library, self._state, self._wishes, self._resolution = library, state, wishes, resolution
        workspace = state.workspace
        self._folders = workspace.agent_folders(workspace.default_agents() if wishes.agents is None else wishes.agents)
        self.wanted = self._wanted()
        # A receipt may be from before a link was put in its way.
        receipts = {
            path: files for path, files in state.memory.receipts.items() if path.parent.resolve() == path.parent
        }
        known = {path: {*files.items()} for path, files in receipts.items()}
        for path, copy in self._previous():
            known.setdefault(path, set()).update(receipt(copy.files).items())
        sources = [self._source(entry) for entry in (*state.lock.values(), *resolution.lock.values())]
        self.wanted = {p: w for p, w in self.wanted.items() if not _is_home_of(p, [self._source(w.entry)])}
        self._known = {path: pairs for path, pairs in known.items() if not _is_home_of(path, sources)}
        files = {path: wanted.copy.files for path, wanted in self.wanted.items()}
        self._disk = {
            path: survey(path, self._known.get(path, ()), receipt(files.get(path, ())).items())
            for path in {*files, *self._known}
        }
        self.steps = plan(files, self._known, self._disk)
        self._receipts = {path: receipt(listing) for path, listing in files.items()}

    def faults(self) -> list[Fault]:
        """Each folder that differs from the lock."""
        faults = []
        for step in self.steps:
            wanted = self.wanted.get(step.path)
            found = differences(wanted.copy.files, self._disk[step.path]) if wanted else ["it should not be there"]
            hint = "`skills sync --force` backs it up and restores it." if step.edits else "`skills sync` mends it."
            detail = {"path": str(step.path), "differences": found}
            faults.append(Fault(Code.INTEGRITY_MISMATCH, f"{step.path}: {_some(found)}.", hint, detail))
        return faults

    def settle(self, *, force: bool, everywhere: bool) -> None:
        """Refuse to touch the user's files. Unless `everywhere`, pass over those that the command is not about."""
        receipts = self._state.memory.receipts
        for step in [step for step in self.steps if step.edits and not everywhere and self._is_bystander(step.path)]:
            self._library.warn(f"{step.path} has your changes, and was left as it is.")
            self.steps.remove(step)
            self._receipts[step.path] = receipts.get(step.path, {})
        if not force and (conflicts := [step for step in self.steps if step.edits]):
            raise SkillError.of(self._conflict(step) for step in conflicts)

    def swaps(self) -> list[Swap]:
        backups = (
            self._library.settings.state_dir / "backups" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(2).hex()}"
        )
        return [
            Swap(
                step.path,
                self.wanted[step.path].build if step.path in self.wanted else None,
                self._receipts.get(step.path, {}),
                backups / f"{number}-{step.path.name}" if step.edits else None,
            )
            for number, step in enumerate(self.steps, 1)
        ]

    def rewrites(self, *, keep_lock: bool) -> list[Rewrite]:
        state, entries = self._state, self._resolution.lock
        rewrites = [
            Rewrite(state.wishes.file.path, state.wishes.file.raw, self._wishes.file.raw),
            Rewrite(state.memory.path, state.memory.raw, state.memory.rendered(self._receipts)),
            *self._pygpt_registry(),
        ]
        if not keep_lock and (entries != state.lock or state.lock_file.raw is None):
            rewrites.append(Rewrite(state.lock_file.path, state.lock_file.raw, lock.render(entries.values())))
        return [rewrite for rewrite in rewrites if rewrite.old != rewrite.new]

    def _wanted(self) -> dict[Path, Wanted]:
        by_name: dict[str, Wanted] = {}
        for name in enabled(self._wishes, self._resolution.lock):
            entry, fetched = self._resolution.lock[name], self._resolution.fetched[name]
            if (source := self._source(entry)) and any(folder.is_relative_to(source) for folder in self._folders):
                message = f"{name} is the folder {source}, which holds the place where it would be installed."
                raise SkillError(Code.CONFLICT, message, "Keep the skill in a folder of its own, or use --global.")
            for copy in self._copies(name, fetched):
                other = by_name.setdefault(copy.name, Wanted(entry, fetched, copy))
                if [*other.copy.files] != [*copy.files]:
                    message = f"{other.entry.name} and {name} would both install a skill named {copy.name}."
                    raise SkillError(Code.CONFLICT, message, "Disable one, or add it under another name with --as.")
        return {folder / name: wanted for folder in self._folders for name, wanted in by_name.items()}

    def _copies(self, name: str, fetched: Fetched) -> list[Copy]:
        return copies(fetched.skill, name, fetched.listing, fetched.read, self._library.settings.limits)

    def _previous(self) -> Iterator[tuple[Path, Copy]]:
        """What the old lock would have installed, for folders that came with a clone and have no receipt."""
        state, new = self._state, self._resolution
        staying = {wanted.entry.name for wanted in self.wanted.values()}
        for name in {*enabled(state.wishes, state.lock), *(state.lock.keys() - new.lock.keys())}:
            entry = state.lock[name]
            is_same = name in new.lock and new.lock[name].pin == entry.pin
            unexplained = [f for f in self._folders if f / name not in state.memory.receipts and (f / name).exists()]
            if (is_same and name in staying) or not (unexplained or entry.format in ("bundle", "")):
                continue
            request = state.request(entry)._replace(allow_hidden_text=True)
            yield from ((folder / name, Copy(name, (), "", {})) for folder in unexplained if entry.format != "bundle")
            with suppress(SkillError):  # Then the folder stays unexplained, and counts as the user's.
                fetched = new.fetched[name] if is_same else self._library.fetch_all(state.trusted([request]))[0]
                yield from ((f / copy.name, copy) for f in self._folders for copy in self._copies(name, fetched))

    def _source(self, entry: Locked) -> Path | None:
        """Where a skill is read from, if that is a folder on this machine."""
        source = self._state.workspace.parse(entry.pin).source
        return (
            Path(source.path, entry.subpath).resolve() if source and source.kind == "folder" and source.path else None
        )

    def _is_bystander(self, path: Path) -> bool:
        """Whether the folder's skill was there before this command, and is the same after it."""
        wanted, state = self.wanted.get(path), self._state
        if not wanted:
            return False
        if path in state.memory.receipts:
            return state.lock.get(wanted.entry.name) == wanted.entry
        was_enabled = (
            wanted.entry.name in enabled(state.wishes, state.lock) and state.wishes.agents == self._wishes.agents
        )
        return was_enabled and state.lock[wanted.entry.name] == wanted.entry

    def _conflict(self, step: Step) -> Fault:
        is_ours = step.path in self._known
        what = (
            f"has changes that we did not make: {_some(step.edits)}"
            if is_ours and "" not in step.edits
            else "is not a folder that we installed"
        )
        rename = "" if is_ours else ", or install under another name with --as"
        hint = f"Move it away{rename}. --force moves it to a backup, and goes on."
        return Fault(Code.CONFLICT, f"{step.path} {what}.", hint, {"path": str(step.path), "files": step.edits})

    def _pygpt_registry(self) -> Iterator[Rewrite]:
        if not self._state.workspace.is_global:
            return
        folder = pygpt.skills_folder().resolve()
        installed = {
            path.name: wanted.entry.source_ref for path, wanted in self.wanted.items() if path.parent == folder
        }
        removed = {path.name for path in self._known if path.parent == folder} - installed.keys()
        if installed or removed:
            old = read_if_there(path := folder / pygpt.REGISTRY)
            yield Rewrite(path, old, pygpt.registry(path, old, installed, removed))


def _is_home_of(folder: Path, sources: Sequence[Path | None]) -> bool:
    """Whether one of the skills is read from this very folder, which is then never ours to touch."""
    return any(source and source.is_relative_to(os.path.realpath(folder)) for source in sources)


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if items[3:] else "")
