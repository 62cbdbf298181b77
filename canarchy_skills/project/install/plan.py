"""Works out what to do to the agents' folders. This is pure: it reads nothing and writes nothing.

A folder is replaced or deleted only if each file in it is one that we may have written: it is in the
wanted skill, in the skill that the old lock named, or on a receipt. Anything else is the user's.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from canarchy_skills.model.digest import File
from canarchy_skills.project.install.installed import NOT_A_FOLDER, FolderContents, Hashes, hashes


class Step(NamedTuple):
    """What happens to one skill's folder."""

    action: Literal["install", "replace", "repair", "remove"]
    path: Path
    edits: Sequence[str] = ()
    """The user's files in it. A step with any is a conflict, unless the folder is backed up first."""

    def to_json(self) -> dict[str, Any]:
        return {"action": self.action, "path": self.path, "edits": self.edits}


def plan(
    wanted: Mapping[Path, Sequence[File]], known: Mapping[Path, Hashes], disk: Mapping[Path, FolderContents | None]
) -> list[Step]:
    """Returns the steps. `known` is what the receipts and the old lock say of each folder, and `disk` covers both."""
    steps = []
    for path, contents in sorted(disk.items()):
        files = wanted.get(path, ())
        if contents is None:
            if files:
                steps.append(Step("install", path))
        elif contents.link_to and contents.link_to in disk and contents.link_to != path:
            # Other installers link one agent's folder to another's. Such a link has no bytes to lose.
            if not files:
                steps.append(Step("remove", path))
            elif contents.link_to not in wanted or contents.link_to.name != path.name:
                steps.append(Step("replace", path))
        elif contents.is_broken_link:  # Another installer has left it, and it has no bytes to lose either.
            steps.append(Step("replace" if files else "remove", path))
        elif not files or differences(files, contents):
            steps.append(_overwriting_step(path, files, known.get(path), contents))
    return steps


def differences(files: Sequence[File], contents: FolderContents | None) -> list[str]:
    """Returns how a folder differs from a skill, in words."""
    if contents is None:
        return ["the folder is missing"]
    if NOT_A_FOLDER in contents.files:
        return ["it is not a real folder"]
    added = contents.files.keys() - {file.path for file in files}
    phrases = [f"{path} was added" for path in sorted(added)]
    for file in files:
        on_disk = contents.files.get(file.path)
        if on_disk is None:
            if file.path not in contents.generated:
                phrases.append(f"{file.path} is missing")
        elif on_disk.sha256 != file.sha256:
            phrases.append(f"{file.path} differs")
        elif on_disk.executable not in (None, file.executable):
            phrases.append(f"{file.path} has the wrong mode")
    return phrases


def _overwriting_step(path: Path, files: Sequence[File], known: Hashes | None, contents: FolderContents) -> Step:
    wanted = hashes(files)
    if known is None:
        known = wanted
    edits = contents.files_not_in(wanted | known)
    if not files:
        return Step("remove", path, edits)
    if not edits and known == wanted:
        return Step("repair", path, edits)
    return Step("replace", path, edits)
