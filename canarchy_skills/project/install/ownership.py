"""Works out who owns each folder in the agents' folders, and whether it is edited.

A receipt in the user's state folder proves that files are ours, and so do the same bytes from a pin, which can be
fetched again. The checkout's own record and a bare digest could be a stranger's, so they only claim it: such a folder
goes to a backup. A new kind of evidence is a function in `_EVIDENCE`.

An idle sync never reads Git's history, so `history` is imported where it is used.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from canarchy_skills.disk.files import is_link
from canarchy_skills.install.comparison import UNOWNED, Comparison, Ownership, compare, files_with_digest
from canarchy_skills.install.copy import Copy, hashes
from canarchy_skills.library.fetched import Fetched
from canarchy_skills.project.files.lockfile import Lock, LockEntry, by_folder_name
from canarchy_skills.project.install import checkout_record
from canarchy_skills.project.install.wanted import InstallTarget, SourceFolders, folders_of_skill
from canarchy_skills.project.resolution import to_lock
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.project.workspace import overlap

_MOST_PINS = 3
"""How many pins from Git's history are fetched to compare one folder with."""


class Survey:
    """The owners of a project's folders, by all the evidence. A pin is fetched only for a folder that is in doubt."""

    def __init__(self, session: ProjectSession, target: InstallTarget) -> None:
        self.state = session.state
        self.target = target
        self.owned: dict[Path, Ownership] = {}
        self.source_entries = [*session.state.lock.values(), *to_lock(target.resolution.skills).values()]
        """The entries whose local sources are never ours."""
        self.session = session
        self._source_skills = [skill.fetched for skill in target.resolution.skills.values()]
        for evidence in _EVIDENCE:
            for path, ours in evidence(self):
                self.owned[path] = self.owned[path].combined_with(ours) if path in self.owned else ours
        source_folders = SourceFolders(session.workspace, self.source_entries, self._source_skills)
        self.owned = {path: ours for path, ours in self.owned.items() if ours.link_to or path not in source_folders}
        for link in target.resolution.links.values():
            self.owned = {path: ours for path, ours in self.owned.items() if not overlap(link.folder, path)}

    def comparison(self, path: Path) -> Comparison | None:
        """Returns what is in a folder. It is read again only for new evidence, or for another wanted version."""
        copy = self.target.wanted[path].copy if path in self.target.wanted else None
        ours = self.owned.get(path, UNOWNED)
        wanted_files = tuple(tuple(form.files) for form in (copy, *copy.other_forms)) if copy else None
        key = (path, wanted_files, ours.files, ours.proven, len(ours.copies), ours.link_to)
        if key not in self.session.comparisons:
            self.session.comparisons[key] = compare(path, copy, ours)
        return self.session.comparisons[key]

    def is_unverified(self, path: Path) -> bool:
        comparison = self.comparison(path)
        return comparison is not None and comparison.has_unverified_files

    def agent_folders(self, entry: LockEntry) -> list[Path]:
        """Returns the agents' folders of a locked skill, after the change and before it."""
        after = self.target.resolution.agent_folders.get(entry.name, [])
        return list(dict.fromkeys(after + self.state.agent_folders[entry.name]))

    def folders_of(self, entry: LockEntry) -> list[Path]:
        """Returns the folders that the lock says an entry has."""
        return [folder / name for folder in self.agent_folders(entry) for name in entry.folder_names]

    def copies(self, entry: LockEntry, fetched: Fetched, agent_folders: Sequence[Path]) -> dict[Path, Copy]:
        """Returns what installing a skill would have written in each of its folders."""
        folders = folders_of_skill(self.session, entry, fetched, agent_folders, self.state.neighbours)
        return {path: folder.copy for path, folder in folders.items()}

    @cached_property
    def locked_pins(self) -> list[tuple[LockEntry, Fetched | None]]:
        """The lock's entries that receipts do not account for, each with its skill unless that is unavailable."""
        pins = [(entry, self.session.try_fetch(entry)) for entry in self.state.lock.values() if self._needs_pin(entry)]
        self._source_skills += [fetched for _, fetched in pins if fetched]
        return pins

    @cached_property
    def last_installed(self) -> Lock:
        return checkout_record.read_lock(self.state.workspace)

    def other_folders(self) -> list[Path]:
        """Returns the folders, and links to folders, that are in the agents' folders and not ours so far."""
        return [path for path in self._unwanted_folders if path not in self.owned]

    def in_doubt(self) -> list[Path]:
        """Returns the folders that are still worth a search for an earlier pin."""
        others = self.other_folders()
        if others and self.last_installed == self.state.lock:  # Those that were the user's then still are.
            others = [path for path in others if path not in self.state.records.unmanaged]
        unverified = sorted(filter(self.is_unverified, {*self.target.wanted, *self.owned}))
        folders = [path for path in (*unverified, *others) if not is_link(path)]
        return [path for path in folders if not self.target.skips(path, self.owned.get(path, UNOWNED))]

    @cached_property
    def _unwanted_folders(self) -> list[Path]:
        paths = set()
        for folder in self.target.agent_folders:
            with suppress(OSError):  # It may not have been made yet.
                names = set(os.listdir(folder)).difference(self.target.skipped_folder_names)
                paths |= {folder / name for name in names if not name.startswith(".")}
        return sorted(filter(os.path.isdir, paths - self.target.wanted.keys()))

    def _needs_pin(self, entry: LockEntry) -> bool:
        if entry.name in self.target.staying or entry.name in self.target.skipped:
            return False
        present = list(filter(os.path.lexists, self.folders_of(entry)))
        source = entry.parsed_pin(self.state.workspace).source
        if source.path:  # It costs no request, and the lock lacks the members of a project's own folder.
            return bool(present) or not entry.revision
        is_claimed = all(entry.name in self.owned.get(path, UNOWNED).skills for path in present)
        return not is_claimed or any(map(self.is_unverified, present))


_Evidence = Iterator[tuple[Path, Ownership]]


def _symlinks(survey: Survey) -> _Evidence:
    """What this user linked."""
    for path, symlink in survey.state.link_records.symlinks.items():
        is_as_made = is_link(path) and os.path.realpath(path) == os.path.realpath(symlink.target)
        if is_as_made and survey.state.may_install_in(path.parent):
            yield path, Ownership(frozenset([symlink.skill]), link_to=Path(os.path.realpath(path)))


def _receipts(survey: Survey) -> _Evidence:
    """What this user installed."""
    for path, receipt in survey.state.records.receipts.items():
        if survey.state.may_install_in(path.parent):
            yield path, Ownership.of_hashes(receipt.skill, receipt.files.items(), is_proof=True)


def _checkout_receipts(survey: Survey) -> _Evidence:
    """What the checkout's record says that someone installed."""
    for path, receipt in checkout_record.read_receipts(survey.state).items():
        files = [(name, file_hash) for name, file_hash in receipt.files.items() if file_hash]
        yield path, Ownership.of_hashes(receipt.skill, files, is_proof=False)


def _wanted_pins(survey: Survey) -> _Evidence:
    """The wanted pin, as another release or installer has written it."""
    for path, wanted in survey.target.wanted.items():
        others = wanted.copy.in_any_form - hashes(wanted.copy.files) if wanted.copy.other_forms else ()
        comparison = survey.comparison(path) if others else None
        if comparison and any((name, file.sha256) in others for name, file in comparison.files.items()):
            yield path, Ownership.of_copy(wanted.entry.name, wanted.copy)


def _locked_pins(survey: Survey) -> _Evidence:
    """The pin in the lock or, if that is unavailable, its digest."""
    for entry, fetched in survey.locked_pins:
        if fetched:
            copies = survey.copies(entry, fetched, survey.agent_folders(entry))
            found = {path: Ownership.of_copy(entry.name, copy) for path, copy in copies.items()}
        else:
            is_proof = entry.name in survey.target.leaving
            found = {path: _by_digest(entry, path, is_proof=is_proof) for path in survey.folders_of(entry)}
        for path, ours in found.items():
            # The user may have put something else in a disabled skill's place.
            if entry.name in survey.state.enabled or _accounts_for(path, ours):
                yield path, ours


def _committed_files(survey: Survey) -> _Evidence:
    """What HEAD has of a skill that is leaving, and unavailable. Git may have converted it, and so its digest."""
    for entry, fetched in survey.locked_pins:
        if not fetched and entry.name in survey.target.leaving:
            from canarchy_skills.project.files import history

            for path in filter(survey.is_unverified, survey.folders_of(entry)):
                files = history.committed_files(survey.state.workspace, path)
                yield path, Ownership.of_hashes(entry.name, files, is_proof=False)


def _last_installed_pins(survey: Survey) -> _Evidence:
    """The pin that the checkout's record says was installed, as before a pull."""
    folders = survey.in_doubt()
    entries = by_folder_name(survey.last_installed) if folders else {}
    for path in folders:
        if path.name in entries:
            yield from _earlier_pin(survey, path, [entries[path.name]])


def _pins_in_history(survey: Survey) -> _Evidence:
    """A pin that an earlier commit's lock has, as after only the lock is reverted."""
    folders = survey.in_doubt()
    if not folders or survey.state.workspace.is_global:
        return
    from canarchy_skills.project.files import history

    # Git knows nothing of an ignored folder, which the user may have filled since. A record would have listed it.
    has_record = checkout_record.exists(survey.state.workspace)
    entries: dict[Path, list[LockEntry]] = {}
    for earlier in history.earlier_entries(survey.state.workspace, folders):
        if earlier.is_committed or not has_record:
            entries.setdefault(earlier.folder, []).append(earlier.entry)
    for path, candidates in entries.items():
        yield from _earlier_pin(survey, path, candidates)


_EVIDENCE = (
    _symlinks,
    _receipts,
    _checkout_receipts,
    _wanted_pins,
    _locked_pins,
    _committed_files,
    _last_installed_pins,
    _pins_in_history,
)
"""The cheapest first. Those that fetch or read history look only at what the ones before have left in doubt."""


def _earlier_pin(survey: Survey, path: Path, candidates: Iterable[LockEntry]) -> _Evidence:
    """Yields the first pin, other than the lock's, of which a folder is an unedited copy."""
    lock = survey.state.lock
    by_pin: dict[str, LockEntry] = {}
    for entry in candidates:
        current = lock.get(entry.name)
        is_current = current and (current.pin, current.patch_sha256) == (entry.pin, entry.patch_sha256)
        if entry.revision and not is_current:
            by_pin.setdefault(entry.pin, entry)
    for entry in list(by_pin.values())[:_MOST_PINS]:
        if fetched := survey.session.try_fetch(entry):
            copy = survey.copies(entry, fetched, [path.parent]).get(path)
            ours = Ownership.of_copy(entry.name, copy) if copy else UNOWNED
        else:
            ours = _by_digest(entry, path, is_proof=False)
        if ours.files and _accounts_for(path, ours):
            survey.source_entries.append(entry)
            yield path, ours
            return


def _by_digest(entry: LockEntry, folder: Path, *, is_proof: bool) -> Ownership:
    return Ownership.of_hashes(entry.name, files_with_digest(folder, entry.sha256), is_proof=is_proof)


def _accounts_for(folder: Path, ours: Ownership) -> bool:
    """Whether this evidence alone leaves no edit in a folder."""
    comparison = compare(folder, ours=ours)
    return comparison is None or not comparison.edits
