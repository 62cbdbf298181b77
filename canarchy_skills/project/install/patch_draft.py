"""Makes a patch of the edits in a skill's folders, and checks it. Nothing is written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

from canarchy_skills.formats.patch import Files
from canarchy_skills.library.fetched import Patch
from canarchy_skills.library.patching import checked, files_of
from canarchy_skills.model.errors import Code, SkillError
from canarchy_skills.model.secret_files import HOW_TO_MOVE, secrets_in_text
from canarchy_skills.project.files import patch_files
from canarchy_skills.project.install.changes import SavedFile
from canarchy_skills.project.install.installation import SkillFolder
from canarchy_skills.project.install.local_edits import edited_files, is_behind
from canarchy_skills.project.install.wanted import WantedFolder
from canarchy_skills.project.session import ProjectSession
from canarchy_skills.updates import edits


class Draft(NamedTuple):
    """The patch that a skill's edits make. `patch` saves it, `add` offers it, and hints ask if it is valid."""

    wanted: WantedFolder
    patch: Patch | None
    """None if the edits bring back the files of the pin."""
    files: Sequence[SavedFile]
    is_merged: bool = False
    """Whether some edits were made to an earlier version than the locked one."""

    @classmethod
    def of_edits(cls, session: ProjectSession, folders: Sequence[SkillFolder]) -> Self | None:
        """Returns all that differs between a skill's pin and its folders, or None if they have no new edits."""
        new = edited_files(session, folders)
        if new is None:
            return None
        wanted = folders[0].wanted
        name = wanted.entry.name
        old = files_of(wanted.fetched.unpatched or wanted.fetched)
        _refuse_new_secrets(name, old, new)
        data = edits.as_patch(old, new)
        if not data:
            return cls(wanted, None, ())
        manifest = session.state.manifest
        path = manifest.skills[name].patch if name in manifest.skills else ""
        path = path or patch_files.free_path(session.workspace, name, manifest.patch_paths)
        session.limits.check("file_bytes", len(data), path)
        return cls(wanted, Patch(path, data), _saved_files(old, new), any(map(is_behind, folders)))

    def check(self, session: ProjectSession, *, allow_hidden_text: bool) -> None:
        """Raises unless the patch gives a valid skill of the same name."""
        if not self.patch:
            return
        fetched = self.wanted.fetched
        _, new = checked(session.library, fetched.unpatched or fetched, self.patch, allow_hidden_text=allow_hidden_text)
        if new.package.name != fetched.package.name:
            message = f"The name of {self.wanted.entry.name} was edited, and only `add --as` can rename a skill."
            raise SkillError(Code.CONFLICT, message, "Undo your edit of its `name` line.")


def _refuse_new_secrets(name: str, old: Files, new: Files) -> None:
    """Raises for a token or a private key that the user wrote. One that the pin has anywhere is public already."""
    changed = {path: secrets_in_text(file.data) for path, file in new.items() if file != old.get(path)}
    if not any(changed.values()):
        return
    public = {secret for file in old.values() for secret in secrets_in_text(file.data)}
    for path, secrets in sorted(changed.items()):
        if lines := [line for secret, line in secrets.items() if secret not in public]:
            message = f"{path}:{lines[0]} in {name} has a token or a private key, and a patch is for committing."
            raise SkillError(Code.CONFLICT, message, HOW_TO_MOVE, path=path, line=lines[0])


def _saved_files(old: Files, new: Files) -> list[SavedFile]:
    saved = [SavedFile(path, "added") for path in new.keys() - old.keys()]
    saved += [SavedFile(path, "deleted") for path in old.keys() - new.keys()]
    saved += [SavedFile(path, "changed") for path in old.keys() & new.keys() if old[path] != new[path]]
    return sorted(saved)
